"""The worker process: one runner for each assigned partition, until a signal or a fatal error."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress

import anyio
from prometheus_client import generate_latest

from toolwire.settings import Settings
from toolwire_workers.engine_options import Setup
from toolwire_workers.errors import BrokerError, RunError, UsageError
from toolwire_workers.kafka.client import connect_patiently
from toolwire_workers.kafka.group import Membership
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.monitoring import STUCK_TIMEOUTS, serve_probes
from toolwire_workers.outage import Outage
from toolwire_workers.worker.limits import share_memory
from toolwire_workers.worker.monitoring import Metrics
from toolwire_workers.worker.options import WorkerOptions
from toolwire_workers.worker.outbox import RecordBuilder, is_own_header
from toolwire_workers.worker.runner import Runner
from toolwire_workers.worker.scheduler import Scheduler
from toolwire_workers.worker.topics import check_names, prepare_topics, read_limits

logger = logging.getLogger(__name__)


class Worker:
    def __init__(self, kafka: KafkaOptions, options: WorkerOptions, setup: Setup) -> None:
        check_names(options)
        for name in filter(is_own_header, options.pass_headers):
            raise UsageError(f"pass_headers: {name} is a header that toolwire sets itself")
        self._kafka = kafka
        self._options = options
        self._setup = setup
        self._metrics = metrics = Metrics(options.max_tool_labels)
        self._membership = Membership(
            kafka, options.group, options.input_topic, options.session_timeout_seconds, self._assign
        )
        self._group_outage = Outage(options.outage_seconds, metrics, {"group": options.group})
        self._cluster_outage = Outage(options.outage_seconds, metrics, {})
        self._scheduler = Scheduler()
        self._runners: dict[int, Runner] = {}
        self._running = 0
        self._joined = self._draining = self._has_garbage = False
        self._ticked_at = time.monotonic()
        self._failure: RunError | UsageError | None = None
        metrics.ready.set_function(lambda: self.readiness() is None)
        metrics.partitions.set_function(lambda: len(self._runners))

    def health(self) -> str | None:
        """An outage is not ill health: a restart would not help."""
        stale = time.monotonic() - STUCK_TIMEOUTS * self._kafka.broker_timeout_seconds
        if self._ticked_at < stale:
            return "the event loop is stuck"
        for number, runner in self._runners.items():
            # One that waits for a thread is held up by another, which answers for it.
            should_move = (runner.working or runner.computing) and not runner.queued
            if should_move and max(runner.stepped_at, runner.moved_at) < stale:
                return f"partition {number} is stuck"
        return None

    def readiness(self) -> str | None:
        if self._draining:
            return "draining"
        if self._cluster_outage.ongoing:
            return "the cluster does not answer"
        if not self._joined:
            return "not yet in the group"
        for number, runner in self._runners.items():
            if not runner.working:
                return f"partition {number} is recovering"
        return None

    async def run(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as got, self._serve_probes():
            async with anyio.create_task_group() as self._tasks:
                self._spawn(self._tick)
                self._spawn(self._start)
                await anext(got)
                await self._drain()
                self._tasks.cancel_scope.cancel()
        if self._failure:
            raise self._failure
        logger.info("stopped")

    def _serve_probes(self) -> AbstractContextManager[None]:
        loop = asyncio.get_running_loop()

        def metrics() -> bytes:
            # Gauges look into the engines, and only the loop knows when one is at rest.
            return asyncio.run_coroutine_threadsafe(self._render_metrics(), loop).result(30)

        return serve_probes(self._options, metrics, self.health, self.readiness)

    async def _render_metrics(self) -> bytes:
        return generate_latest(self._metrics.registry)

    def _spawn(self, job: Callable[[], Awaitable[None]]) -> None:
        """The first fatal error stops every task, and becomes the worker's own."""

        async def guarded() -> None:
            try:
                await job()
            except (RunError, UsageError) as error:
                self._failure = self._failure or error
                self._tasks.cancel_scope.cancel()

        self._tasks.start_soon(guarded)

    async def _tick(self) -> None:
        while True:
            self._ticked_at = time.monotonic()
            # Those who wait because a broker has asked them to are not stuck.
            if self._runners and self._cluster.client.write_throttle():
                for runner in self._runners.values():
                    runner.moved_at = self._ticked_at
            if self._has_garbage:
                self._has_garbage = False
                gc.collect()
            await anyio.sleep(1)

    def _note_garbage(self) -> None:
        """A dropped partition's open streams are cycles, and old ones are seldom collected."""
        self._has_garbage = True

    async def _start(self) -> None:
        async with connect_patiently(self._kafka) as self._cluster:
            await prepare_topics(self._cluster, self._options)
            limits = await read_limits(self._cluster, self._options)
            fitting = RecordBuilder(self._options, 0, limits).max_envelope_bytes
            if fitting < self._setup.settings.max_envelope_bytes:
                facts = {"max_envelope_bytes": fitting}
                logger.warning("the output topic's max.message.bytes limits envelopes", extra=facts)
            self._report_share(limits.input_partitions)
            self._spawn(self._attend_group)
            self._spawn(self._watch_cluster)
            await anyio.sleep_forever()

    def _report_share(self, partitions: int) -> None:
        shared = share_memory(self._setup.settings, self._options, partitions)
        self._metrics.buffer_limit.set(shared.max_buffered_bytes)
        if shared != self._setup.settings:
            facts = {
                "max_buffered_bytes": shared.max_buffered_bytes,
                "max_remembered_streams": shared.max_remembered_streams,
            }
            chosen = self._setup.settings.max_buffered_bytes != Settings().max_buffered_bytes
            lowered = shared.max_buffered_bytes < self._setup.settings.max_buffered_bytes
            log = logger.warning if chosen and lowered else logger.info
            log("max_worker_bytes limits each partition", extra=facts)

    async def _attend_group(self) -> None:
        while True:
            try:
                await self._membership.attend(self._group_outage.end)
            except BrokerError as error:
                await self._group_outage.pause(error)

    async def _watch_cluster(self) -> None:
        topic = self._options.input_topic
        await self._cluster_outage.watch(self._kafka, topic, self._refresh_lags)

    async def _refresh_lags(self) -> None:
        """A partition that cannot be asked about reports that failure itself."""
        async with anyio.create_task_group() as asking:

            async def refresh(runner: Runner) -> None:
                with suppress(RunError):
                    await runner.refresh_lag()

            for runner in self._runners.values():
                if not runner.knows_lag:
                    asking.start_soon(refresh, runner)

    def _assign(self, numbers: set[int]) -> None:
        if self._draining or self._tasks.cancel_scope.cancel_called:
            return
        logger.info("assigned", extra={"partitions": sorted(numbers)})
        self._metrics.rebalances.inc()
        for number in self._runners.keys() - numbers:
            self._runners[number].stop()
            self._metrics.forget(number)
        # A new dict, because the probes' thread may be reading the old one.
        self._runners = {n: self._runners.get(n) or self._launch(n) for n in sorted(numbers)}
        self._joined = True

    def _launch(self, number: int) -> Runner:
        runner = Runner(
            number,
            self._cluster,
            self._options,
            self._setup,
            self._metrics,
            self._scheduler,
            lambda: self._membership.settled,
            self._note_garbage,
        )

        async def run() -> None:
            try:
                await runner.run()
            finally:
                self._running -= 1

        self._running += 1
        self._metrics.watch(number, runner)
        self._spawn(run)
        return runner

    async def _drain(self) -> None:
        """Finish the transactions first: leaving the group then hands the partitions on at once."""
        logger.info("draining")
        self._draining = True
        for runner in self._runners.values():
            runner.stop()
        with anyio.move_on_after(self._options.drain_seconds):
            while self._running:  # noqa: ASYNC110
                await anyio.sleep(0.02)
        if self._running:
            self._failure = RunError(
                f"the last commits did not finish in {self._options.drain_seconds:g} s; "
                "the partitions' next owners will redo that work"
            )
