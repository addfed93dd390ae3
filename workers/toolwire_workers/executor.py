"""For executors: typed envelopes from the workers' output topic."""

import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, suppress
from typing import Literal, Self

import anyio
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from anyio.from_thread import BlockingPortal, start_blocking_portal

from toolwire.library.decoding import (
    Envelope,
    NewerFormatError,
    Numbers,
    check_numbers,
    decode_envelope,
)
from toolwire_workers.errors import RunError
from toolwire_workers.kafka.client import broker_call, connect_patiently
from toolwire_workers.kafka.options import KafkaOptions, checked_options, client_arguments

__all__ = ["KafkaOptions", "Reader", "RunError"]

_COMMIT_SECONDS = 1.0

logger = logging.getLogger("toolwire.executor")


class Reader:
    """Use it in `with` and `for`, or in `async with` and `async for`. Raises `RunError`.

    In a `group`, readers share the partitions, and an envelope counts as handled once the loop
    asks for the next. After a crash some come again, so run each envelope `id` once.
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
        self._arguments = {
            "group_id": group,
            "auto_offset_reset": start,
            "enable_auto_commit": False,
            "isolation_level": "read_committed" if read_committed else "read_uncommitted",
            "max_poll_interval_ms": int(max_handling_seconds * 1000),
            "fetch_max_wait_ms": 100,
        }
        self._consumer: AIOKafkaConsumer | None = None
        self._in_hand: dict[TopicPartition, int] = {}
        self._handled: dict[TopicPartition, int] = {}
        self._committed_at = 0.0
        self._portal: BlockingPortal | None = None
        self._blocking = ExitStack()

    async def __aenter__(self) -> Self:
        async with connect_patiently(self._options) as cluster:
            topic = await cluster.await_topic(self._topic)
        consumer = AIOKafkaConsumer(**client_arguments(self._options), **self._arguments)
        self._consumer = consumer
        try:
            with broker_call(f"read {self._topic}", self._options.broker_timeout_seconds):
                await consumer.start()
                if self._group:
                    consumer.subscribe([self._topic])
                else:
                    await self._take_all_partitions(consumer, topic.partitions)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            if consumer := self._consumer:
                await self._commit(consumer)
                self._consumer, self._in_hand = None, {}
                seconds = self._options.broker_timeout_seconds
                # `stop` can raise a cancellation of one of the consumer's own tasks.
                with anyio.move_on_after(seconds), suppress(anyio.get_cancelled_exc_class()):
                    await consumer.stop()

    def __aiter__(self) -> AsyncIterator[Envelope]:
        return self

    async def __anext__(self) -> Envelope:
        while (envelope := await self._poll()) is None:
            pass
        return envelope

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
        while self._portal:
            if (envelope := self._portal.call(self._poll)) is not None:
                return envelope
        raise RuntimeError("use `for` on a Reader inside `with`")

    async def _take_all_partitions(self, consumer: AIOKafkaConsumer, count: int) -> None:
        """The positions are fixed now, so that `latest` misses nothing that is caused later."""
        partitions = [TopicPartition(self._topic, number) for number in range(count)]
        consumer.assign(partitions)
        for partition in partitions:
            await consumer.position(partition)

    async def _poll(self) -> Envelope | None:
        if (consumer := self._consumer) is None:
            raise RuntimeError("use `async for` on a Reader inside `async with`")
        self._handled |= self._in_hand
        self._in_hand = {}
        if time.monotonic() - self._committed_at > _COMMIT_SECONDS:
            await self._commit(consumer)
        with broker_call(f"read {self._topic}", float("inf")):
            batches = await consumer.getmany(timeout_ms=200, max_records=1)
        for partition, (record,) in batches.items():
            try:
                envelope = self._decode(record)
            except NewerFormatError as error:
                consumer.seek(partition, record.offset)  # skipping it might lose a call
                raise RunError(f"{self._place(record)}: {error}") from None
            self._in_hand = {partition: record.offset + 1}
            return envelope
        return None

    def _decode(self, record: ConsumerRecord) -> Envelope | None:
        try:
            return decode_envelope(record.value or b"", numbers=self._numbers)
        except NewerFormatError:
            raise
        except ValueError:
            self.skipped += 1
            logger.warning("%s is not an envelope, and is skipped", self._place(record))
            return None

    async def _commit(self, consumer: AIOKafkaConsumer) -> None:
        """A commit that fails costs only repeats."""
        handled, self._handled, self._committed_at = self._handled, {}, time.monotonic()
        offsets = {p: offset for p, offset in handled.items() if p in consumer.assignment()}
        if self._group and offsets:
            try:
                with broker_call("commit offsets", self._options.broker_timeout_seconds):
                    await consumer.commit(offsets)
            except RunError as error:
                logger.warning("%s; some envelopes may come again", error)

    def _place(self, record: ConsumerRecord) -> str:
        return f"{self._topic}[{record.partition}] at offset {record.offset}"
