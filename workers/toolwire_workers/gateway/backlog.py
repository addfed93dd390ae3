"""The records that wait for the broker, and the thread that sends them."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Condition, RLock, Thread

import anyio
from aiokafka import AIOKafkaProducer
from msgspec import Struct

from toolwire_workers.errors import BrokerError, RefusedError, RunError, UsageError
from toolwire_workers.kafka.client import connect
from toolwire_workers.kafka.failures import broker_call
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.producer import deliver_each, open_producer
from toolwire_workers.kafka.records import Header, Outgoing, headers_size, record_size

_RECORD_OVERHEAD = 200
_BATCH_BYTES = 1 << 20
_EXPIRED_AT_ONCE = 500  # streams wait for the lock meanwhile
_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 3.0
_LINGER_SECONDS = 0.005
_STOP_SECONDS = 5.0

logger = logging.getLogger("toolwire.gateway")


class Counts(Struct, frozen=True):
    """Records so far: acknowledged by the broker, given up, and neither yet."""

    published: int
    lost: int
    waiting: int


class LossCounter:
    """One stream's losses."""

    def __init__(self) -> None:
        self.lost = 0


class Waiting(Struct):
    key: bytes
    value: bytes
    losses: LossCounter
    since: float
    headers: Sequence[Header]

    @property
    def size(self) -> int:
        size = len(self.value) + _RECORD_OVERHEAD
        return size + headers_size(self.headers) if self.headers else size


class Backlog:
    """Any thread adds, and waits only for a lock. One takes the `oldest`, then `settle`s them."""

    def __init__(self, max_bytes: int, max_seconds: float) -> None:
        self.wake: Callable[[], object] | None = None  # called once, for the next record
        self._max_bytes, self.max_seconds = max_bytes, max_seconds
        # Reentrant, because the collector may end an abandoned stream at any allocation.
        self._changed = Condition(RLock())
        self._records: deque[Waiting] = deque()
        self._bytes = self._published = self._lost = 0
        self._closed = False

    @property
    def counts(self) -> Counts:
        with self._changed:
            return Counts(self._published, self._lost, len(self._records))

    def add(
        self,
        key: bytes,
        value: bytes,
        losses: LossCounter,
        *,
        last: bool = False,
        headers: Sequence[Header] = (),
    ) -> None:
        """A stream's `last` record has room kept for it, so that a worker hears of its losses."""
        record = Waiting(key, value, losses, time.monotonic(), headers)
        limit = self._max_bytes if last else self._max_bytes * 7 // 8
        with self._changed:
            if self._closed or self._bytes + record.size > limit:
                self.count_loss(losses)
                return
            self._records.append(record)
            self._bytes += record.size
            if wake := self.wake:
                self.wake = None
                wake()

    def count_loss(self, losses: LossCounter) -> None:
        with self._changed:
            losses.lost += 1
            self._lost += 1

    def oldest(self, seconds: float, wake: Callable[[], object]) -> list[Waiting]:
        """A batch of records that came within `seconds`. It stays here until it is settled.

        With none, `wake` is told of the next record.
        """
        batch: list[Waiting] = []
        size = 0
        with self._changed:
            while size < _BATCH_BYTES and len(batch) < len(self._records):
                record = self._records[len(batch)]
                if batch and record.since > batch[0].since + seconds:
                    break
                batch.append(record)
                size += record.size
            self.wake = None if batch or self._closed else wake
        return batch

    def settle(self, outcomes: Sequence[bool | None]) -> None:
        """Whether each of the oldest records was published. With `None`, it goes on waiting."""
        kept = []
        with self._changed:
            for published in outcomes[: len(self._records)]:
                record = self._records.popleft()
                if published is None:
                    kept.append(record)
                    continue
                self._bytes -= record.size
                if published:
                    self._published += 1
                else:
                    self.count_loss(record.losses)
            self._records.extendleft(reversed(kept))
            self._changed.notify_all()

    def expire(self) -> None:
        """Give up what has waited too long: a call that comes late may no longer be wanted."""
        due = time.monotonic() - self.max_seconds
        while self._expire_some(due):
            time.sleep(0)  # a lock is not fair, so give a waiting stream its turn

    def flush(self, seconds: float) -> bool:
        """Wait for the records that are here now, and say whether all were published."""
        with self._changed:
            wanted = {record.losses: record.losses.lost for record in list(self._records)}
            now = time.monotonic()
            gone = self._changed.wait_for(
                lambda: not self._records or self._records[0].since > now, seconds
            )
            return gone and all(losses.lost == lost for losses, lost in wanted.items())

    def close(self) -> None:
        with self._changed:
            self._closed, self.wake = True, None
            self.settle([False] * len(self._records))

    def _expire_some(self, due: float) -> bool:
        with self._changed:
            count, most = 0, min(_EXPIRED_AT_ONCE, len(self._records))
            while count < most and self._records[count].since < due:
                count += 1
            self.settle([False] * count)
        return count == _EXPIRED_AT_ONCE


class Sender:
    """Takes a backlog to the broker, and goes on trying when that fails.

    It has its own event loop, so it serves sync and async callers alike and holds up neither.
    """

    def __init__(self, options: KafkaOptions, topic: str, backlog: Backlog) -> None:
        self._options, self._topic, self._backlog = options, topic, backlog
        self._unanswered = f"cannot write to topic {topic}: no acknowledgement comes"
        self._trouble: str | None = None
        self._pause = _FIRST_RETRY_SECONDS
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._serve())
        self._thread = Thread(target=self._run, name="toolwire-publisher", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        with suppress(RuntimeError):  # its loop is closed already
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(_STOP_SECONDS)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._task]))

    async def _serve(self) -> None:
        while not self._task.cancelling():
            try:
                limit = await self._message_limit()
                async with open_producer(self._options, limit, patient=True) as producer:
                    await self._send(producer, limit)
            except Exception as error:  # nobody awaits this thread, so it must outlive any fault
                self._report(error)
            self._backlog.expire()
            await asyncio.sleep(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_RETRY_SECONDS)

    async def _message_limit(self) -> int:
        async with connect(self._options) as cluster:
            if await cluster.find_topic(self._topic) is None:
                raise RefusedError(f"topic {self._topic} does not exist")
            return (await cluster.topic_config(self._topic)).max_message_bytes

    async def _send(self, producer: AIOKafkaProducer, limit: int) -> None:
        more = asyncio.Event()
        while True:
            more.clear()
            self._backlog.expire()
            batch = self._backlog.oldest(
                self._options.broker_timeout_seconds,
                lambda: self._loop.call_soon_threadsafe(more.set),
            )
            if not batch:
                await more.wait()
                await asyncio.sleep(_LINGER_SECONDS)
                continue
            await self._deliver(producer, batch, limit)
            if self._trouble:
                self._trouble, self._pause = None, _FIRST_RETRY_SECONDS
                logger.warning(
                    "publishing again; %s records lost so far", self._backlog.counts.lost
                )

    async def _deliver(self, producer: AIOKafkaProducer, batch: list[Waiting], limit: int) -> None:
        """One producer keeps the batch through an outage, until all of it is overdue.

        A broker drops a producer's own repeats, but not those of its successor, and a worker takes
        a copy that follows a stream's end for a reused id. So only what was refused is sent anew.
        """
        records = (Outgoing(self._topic, w.key, w.value, [*w.headers]) for w in batch)
        fitting = {n: record for n, record in enumerate(records) if record_size(record) <= limit}
        if len(fitting) < len(batch):
            logger.warning("an event is over the %s bytes that %s takes", limit, self._topic)
        overdue = batch[-1].since + self._backlog.max_seconds
        seconds = max(overdue - time.monotonic(), self._options.broker_timeout_seconds)
        arrived: set[int] = set()
        watching = asyncio.create_task(self._watch_outage())
        try:
            with (
                anyio.move_on_after(seconds) as deadline,
                broker_call(f"write to topic {self._topic}", math.inf),
            ):
                await deliver_each(producer, self._topic, fitting, arrived)
        finally:
            watching.cancel()
            self._backlog.settle(
                [n in arrived or (None if n in fitting else False) for n in range(len(batch))]
            )
        if deadline.cancelled_caught:
            raise BrokerError(self._trouble or self._unanswered)

    async def _watch_outage(self) -> None:
        """The producer tries again in silence, so a new connection looks for the cause."""
        while True:
            await asyncio.sleep(self._options.broker_timeout_seconds)
            try:
                await self._message_limit()
            except Exception as error:
                self._report(error)
            else:
                self._report(BrokerError(self._unanswered))

    def _report(self, error: Exception) -> None:
        """Once for each cause, however long it lasts."""
        if str(error) != self._trouble:
            self._trouble = str(error)
            expected = isinstance(error, RunError | UsageError)
            logger.warning("not publishing: %s", error, exc_info=None if expected else error)
