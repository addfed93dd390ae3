"""The thread that sends a backlog's records."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from threading import Thread

import anyio

from toolwire_workers.errors import BrokerError, RefusedError, RunError, UsageError
from toolwire_workers.gateway.backlog import Backlog, Waiting
from toolwire_workers.kafka.adapters import Producer
from toolwire_workers.kafka.client import connect
from toolwire_workers.kafka.failures import broker_call
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.producer import deliver_each, open_producer
from toolwire_workers.kafka.records import Outgoing, record_size

_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 3.0
_SHORTEST_REST_SECONDS = 0.005
_STOP_SECONDS = 5.0

logger = logging.getLogger("toolwire.gateway")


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
                limit = await self._write_limit()
                async with open_producer(self._options, limit, patient=True) as producer:
                    await self._send(producer, limit)
            except Exception as error:  # nobody awaits this thread, so it must outlive any fault
                self._report(error)
            try:
                self._backlog.expire()
            except Exception as error:  # it reads the chunks that wait in batches
                self._report(error)
            await asyncio.sleep(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_RETRY_SECONDS)

    async def _write_limit(self) -> int:
        async with connect(self._options) as cluster:
            if await cluster.find_topic(self._topic) is None:
                raise RefusedError(f"topic {self._topic} does not exist")
            return (await cluster.topic_config(self._topic)).write_limit

    async def _send(self, producer: Producer, limit: int) -> None:
        self._backlog.fit_batches(limit)
        with broker_call(f"write to topic {self._topic}", math.inf):
            while True:
                self._backlog.expire()
                if records := self._backlog.oldest(self._options.broker_timeout_seconds):
                    await self._deliver(producer, records, limit)
                    self._report_recovery()
                await self._rest()

    async def _rest(self) -> None:
        """Each request costs much the same, so under load it lets records gather for a moment."""
        rested = asyncio.Event()
        seconds = self._backlog.rest(lambda: self._loop.call_soon_threadsafe(rested.set))
        if seconds == 0:
            return
        alarm = self._loop.call_later(seconds, rested.set) if seconds else None
        began = time.monotonic()
        await rested.wait()
        if alarm:
            alarm.cancel()
        if (early := began + _SHORTEST_REST_SECONDS - time.monotonic()) > 0:
            await asyncio.sleep(early)

    async def _deliver(self, producer: Producer, taken: list[Waiting], limit: int) -> None:
        """One producer keeps the records through an outage, until all of them are overdue.

        A broker drops a producer's own repeats, but not those of its successor, and a worker takes
        a copy that follows a stream's end for a reused id. So only what was refused is sent anew.
        """
        records = (Outgoing(self._topic, w.key, w.value, [*w.headers]) for w in taken)
        fitting = {n: record for n, record in enumerate(records) if record_size(record) <= limit}
        if len(fitting) < len(taken):
            logger.warning("a record is over the %s bytes that %s takes", limit, self._topic)
        overdue = taken[-1].since + self._backlog.max_seconds
        seconds = max(overdue - time.monotonic(), self._options.broker_timeout_seconds)
        arrived: set[int] = set()
        watching = asyncio.create_task(self._watch_outage())
        try:
            with anyio.move_on_after(seconds) as deadline:
                await deliver_each(producer, self._topic, fitting, arrived)
        finally:
            watching.cancel()
            self._backlog.settle(
                [n in arrived or (None if n in fitting else False) for n in range(len(taken))]
            )
        if deadline.cancelled_caught:
            raise BrokerError(self._trouble or self._unanswered)

    async def _watch_outage(self) -> None:
        """The producer tries again in silence, so a new connection looks for the cause."""
        while True:
            await asyncio.sleep(self._options.broker_timeout_seconds)
            try:
                await self._write_limit()
            except Exception as error:
                self._report(error)
            else:
                self._report(BrokerError(self._unanswered))

    def _report_recovery(self) -> None:
        if self._trouble:
            self._trouble, self._pause = None, _FIRST_RETRY_SECONDS
            logger.warning("publishing again; %s records lost so far", self._backlog.counts.lost)

    def _report(self, error: Exception) -> None:
        """Once for each cause, however long it lasts."""
        if str(error) != self._trouble:
            self._trouble = str(error)
            expected = isinstance(error, RunError | UsageError)
            logger.warning("not publishing: %s", error, exc_info=None if expected else error)
