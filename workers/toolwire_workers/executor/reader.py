"""Typed envelopes from a topic, and a group's place in it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, suppress
from threading import Lock
from typing import Any, Literal, Self

import anyio
from aiokafka import ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from anyio.from_thread import BlockingPortal, start_blocking_portal

from toolwire.library.decoding import (
    Envelope,
    NewerFormatError,
    Numbers,
    check_numbers,
    decode_envelope,
)
from toolwire_workers.errors import RunError
from toolwire_workers.kafka.adapters import Consumer
from toolwire_workers.kafka.client import connect_patiently
from toolwire_workers.kafka.failures import broker_call
from toolwire_workers.kafka.options import KafkaOptions, checked_options

_COMMIT_SECONDS = 1.0
_MAX_OUTSTANDING_BYTES = 64 << 20
_ROOM_SECONDS, _ROOM_CHECKS = 0.005, 100

logger = logging.getLogger("toolwire.executor")


class _Progress:
    """One partition, from its assignment until the next rebalance."""

    def __init__(self) -> None:
        self.outstanding: dict[int, None] = {}  # offsets, oldest first
        self.read_to = self.committed = -1
        self.revoked = False


class Delivery:
    """An envelope with its record's `value`, `headers` and `timestamp` (Unix milliseconds)."""

    def __init__(
        self,
        envelope: Envelope,
        record: ConsumerRecord,
        progress: _Progress,
        settle: Callable[[], None],
    ) -> None:
        self.envelope = envelope
        self.value: bytes = record.value
        self.headers: dict[str, bytes | None] = dict(record.headers)
        self.timestamp: int = record.timestamp
        self._progress, self._settle = progress, settle

    @property
    def revoked(self) -> bool:
        """The group has rebalanced, so the envelope comes again, here or at another reader."""
        return self._progress.revoked

    def ack(self) -> None:
        """Say that it is handled. Any thread or task may, in any order, and more than once."""
        self._settle()


class Deliveries:
    """What `Reader.deliveries` gives, for `for` or `async for`."""

    def __init__(self, reader: "Reader", limit: int) -> None:
        self._reader, self._limit = reader, limit

    def __aiter__(self) -> AsyncIterator[Delivery]:
        return self

    async def __anext__(self) -> Delivery:
        while (delivery := await self._reader._poll(self._limit)) is None:
            pass
        return delivery

    def __iter__(self) -> Iterator[Delivery]:
        return self

    def __next__(self) -> Delivery:
        while portal := self._reader._portal:
            if (delivery := portal.call(self._reader._poll, self._limit)) is not None:
                return delivery
        raise RuntimeError("use `for` on a Reader inside `with`")


class Reader:
    """Use it in `with` and `for`, or in `async with` and `async for`. Raises `RunError`.

    In a `group`, readers share the partitions, and an envelope counts as handled once the loop
    asks for the next; to handle several at once, loop over `deliveries()`. After a crash some come
    again, so run each envelope `id` once.
    Without a group, it reads every partition. `start` applies where no offset is committed.
    """

    def __init__(
        self,
        kafka: str | KafkaOptions,
        topic: str,
        *,
        group: str | None = None,
        start: Literal["earliest", "latest"] = "earliest",
        numbers: Numbers = "lossless",
        read_committed: bool = True,
        max_handling_seconds: float = 300.0,
    ) -> None:
        check_numbers(numbers)
        if start not in ("earliest", "latest"):
            raise ValueError(f"start must be earliest or latest, not {start!r}")
        self.skipped = 0  # records that were not envelopes
        self._options, self._topic = checked_options(kafka, topic), topic
        self._group, self._numbers = group, numbers
        self._arguments: dict[str, Any] = {
            "group_id": group,
            "auto_offset_reset": start,
            "enable_auto_commit": False,
            "isolation_level": "read_committed" if read_committed else "read_uncommitted",
            "max_poll_interval_ms": int(max_handling_seconds * 1000),
            "fetch_max_wait_ms": 100,
        }
        self._consumer: Consumer | None = None
        self._committing: asyncio.Task[None] | None = None
        self._offset_metadata = ""
        self._lock = Lock()  # for `ack`
        self._progress: dict[TopicPartition, _Progress] = {}
        self._outstanding = self._outstanding_bytes = 0
        self._newly_assigned: set[TopicPartition] | None = None
        self._in_hand: Delivery | None = None
        self._portal: BlockingPortal | None = None
        self._blocking = ExitStack()

    def deliveries(self, max_outstanding: int = 100) -> Deliveries:
        """Envelopes that count as handled only at their `ack`.

        The group's offset stays below the oldest that has none. While `max_outstanding` have none,
        or 64 MiB of them, the loop waits.
        """
        if max_outstanding < 1:
            raise ValueError("max_outstanding must be at least 1")
        return Deliveries(self, max_outstanding)

    async def __aenter__(self) -> Self:
        async with connect_patiently(self._options) as cluster:
            topic = await cluster.await_topic(self._topic)
        consumer = Consumer(self._options, **self._arguments)
        self._consumer = consumer
        try:
            # Time for one request to be lost at a leader that has just frozen.
            with broker_call(f"read {self._topic}", 2 * self._options.broker_timeout_seconds):
                await consumer.start()
                if self._group:
                    consumer.subscribe([self._topic], listener=_Rebalances(self))
                    self._committing = asyncio.create_task(self._keep_committing())
                else:
                    await self._take_all_partitions(consumer, topic.partitions)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            if self._committing:
                self._committing.cancel()
                await asyncio.wait([self._committing])
            if consumer := self._consumer:
                await self._commit(self._progress)
                self._revoke_all()
                self._consumer = self._committing = None
                await consumer.leave()

    def __aiter__(self) -> AsyncIterator[Envelope]:
        return self

    async def __anext__(self) -> Envelope:
        self._ack_in_hand()
        self._in_hand = await anext(self.deliveries())
        return self._in_hand.envelope

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(self._portal.wrap_async_context_manager(self))
            self._blocking = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._portal = None
        self._blocking.close()

    def __iter__(self) -> Iterator[Envelope]:
        return self

    def __next__(self) -> Envelope:
        self._ack_in_hand()
        self._in_hand = next(self.deliveries())
        return self._in_hand.envelope

    def _ack_in_hand(self) -> None:
        if self._in_hand:
            self._in_hand.ack()

    async def _take_all_partitions(self, consumer: Consumer, count: int) -> None:
        """The positions are fixed now, so that `latest` misses nothing that is caused later."""
        partitions = [TopicPartition(self._topic, number) for number in range(count)]
        consumer.assign(partitions)
        self._progress = {partition: _Progress() for partition in partitions}
        for partition in partitions:
            await consumer.position(partition)

    async def _accept(self, consumer: Consumer, partitions: set[TopicPartition]) -> None:
        """Runs after each assignment, before any of its records is given out."""

    async def _poll(self, limit: int) -> Delivery | None:
        if (consumer := self._consumer) is None:
            raise RuntimeError("use `async for` on a Reader inside `async with`")
        if (assigned := self._newly_assigned) is not None:
            await self._accept(consumer, assigned)
            if assigned is self._newly_assigned:
                self._newly_assigned = None
                self._progress = {partition: _Progress() for partition in assigned}
        has_room = await self._wait_for_room(limit)
        # A reader that is full asks all the same, or the group would take it for dead.
        with broker_call(f"read {self._topic}", float("inf")):
            batches = await consumer.getmany(timeout_ms=200, max_records=1)
        for partition, (record,) in batches.items():
            if has_room and partition in self._progress:
                return self._deliver(consumer, partition, record)
            consumer.seek(partition, record.offset)
        return None

    async def _wait_for_room(self, limit: int) -> bool:
        for _ in range(_ROOM_CHECKS):
            if self._outstanding < limit and self._outstanding_bytes < _MAX_OUTSTANDING_BYTES:
                return True
            await anyio.sleep(_ROOM_SECONDS)
        return False

    def _deliver(
        self, consumer: Consumer, partition: TopicPartition, record: ConsumerRecord
    ) -> Delivery | None:
        progress = self._progress[partition]
        offset, size = record.offset, len(record.value or b"")
        try:
            envelope = decode_envelope(record.value or b"", numbers=self._numbers)
        except NewerFormatError as error:
            consumer.seek(partition, offset)  # skipping it might lose a call
            raise RunError(f"{self._place(record)}: {error}") from None
        except ValueError:
            self.skipped += 1
            logger.warning("%s is not an envelope, and is skipped", self._place(record))
            progress.read_to = offset + 1
            return None

        def settle() -> None:
            with self._lock:
                if offset in progress.outstanding:
                    del progress.outstanding[offset]
                    self._outstanding -= 1
                    self._outstanding_bytes -= size

        with self._lock:
            progress.outstanding[offset], progress.read_to = None, offset + 1
            self._outstanding += 1
            self._outstanding_bytes += size
        return Delivery(envelope, record, progress, settle)

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_SECONDS)
            await self._commit(dict(self._progress))

    def _revoke_all(self) -> dict[TopicPartition, _Progress]:
        given_up, self._progress, self._newly_assigned = self._progress, {}, None
        for progress in given_up.values():
            progress.revoked = True
        return given_up

    async def _commit(self, partitions: dict[TopicPartition, _Progress]) -> None:
        """A commit that fails costs only repeats."""
        if not self._group or (consumer := self._consumer) is None:
            return
        offsets = {}
        try:
            with broker_call("commit offsets", self._options.broker_timeout_seconds):
                for partition in partitions.keys() & consumer.assignment():
                    offset = await self._handled_to(consumer, partition, partitions[partition])
                    if offset > partitions[partition].committed:
                        offsets[partition] = (offset, self._offset_metadata)
                if offsets:
                    await consumer.commit(offsets)
        except RunError as error:
            logger.warning("%s; some envelopes may come again", error)
        else:
            for partition, (offset, _) in offsets.items():
                partitions[partition].committed = offset

    async def _handled_to(
        self, consumer: Consumer, partition: TopicPartition, progress: _Progress
    ) -> int:
        """Transaction markers after the last envelope count too, or they would show as lag."""
        position = progress.read_to
        with suppress(TimeoutError), anyio.fail_after(_ROOM_SECONDS):
            position = await consumer.position(partition)
        with self._lock:
            # After a rebalance, the consumer's position is that of another assignment.
            handled = progress.read_to if progress.revoked else position
            return next(iter(progress.outstanding), handled)

    def _place(self, record: ConsumerRecord) -> str:
        return f"{self._topic}[{record.partition}] at offset {record.offset}"


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    async def on_partitions_revoked(self, revoked: Any) -> None:
        await self._reader._commit(self._reader._revoke_all())

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._reader._newly_assigned = set(assigned)
