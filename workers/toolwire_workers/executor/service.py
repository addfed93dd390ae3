"""The executor as a whole: start, hand each envelope to a task of its own, and drain."""

import asyncio
import logging
import signal
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import msgspec
from prometheus_client import generate_latest

from toolwire.envelopes import CallEnvelope, EndEnvelope
from toolwire.library.decoding import decode_envelope
from toolwire_workers.errors import BrokerError, RunError, UsageError
from toolwire_workers.executor.approval import ApprovalRules
from toolwire_workers.executor.background import in_thread
from toolwire_workers.executor.calls import AbandonedError, Calls, Job
from toolwire_workers.executor.claims import Claims
from toolwire_workers.executor.functions import Functions, function_hosts
from toolwire_workers.executor.group import GroupReader
from toolwire_workers.executor.hosts import JsonSource, add_servers, connected, require
from toolwire_workers.executor.metrics import Metrics
from toolwire_workers.executor.options import ExecutorOptions
from toolwire_workers.executor.reader import Delivery
from toolwire_workers.executor.results import ResultsTopic
from toolwire_workers.executor.store import Store
from toolwire_workers.executor.tools import Router
from toolwire_workers.kafka.client import connect_patiently
from toolwire_workers.kafka.options import KafkaOptions, checked_options
from toolwire_workers.kafka.records import SOURCE_TIMESTAMP_HEADER, check_message_limit
from toolwire_workers.kafka.topics import ensure_topic
from toolwire_workers.monitoring import STUCK_TIMEOUTS, serve_probes
from toolwire_workers.outage import Outage
from toolwire_workers.tracing import trace_of

_HELD_CHECK_SECONDS = 0.5

logger = logging.getLogger("toolwire.executor")


class Executor:
    """Runs each `ok` call of the output topic once, and publishes every call's result.

    The tools are `functions`, sync or async, and those of the MCP `servers`. `servers` and
    `approve` are JSON files, or what they would hold. `settings` are those of `toolwire execute`:
    `output_topic`, `results_topic` and `executor_group` are required. Raises `ValueError`.
    """

    def __init__(
        self,
        kafka: str | KafkaOptions,
        *,
        functions: Functions = (),
        servers: JsonSource | None = None,
        approve: JsonSource | None = None,
        **settings: Any,
    ) -> None:
        if "store" in settings:
            settings["store"] = str(settings["store"])
        self._options = options = msgspec.convert(settings, ExecutorOptions)
        self._kafka = checked_options(kafka, options.output_topic)
        self._metrics = metrics = Metrics()
        self._router = router = Router()
        # A server's own log may quote arguments.
        stderr = sys.stderr if options.log_level == "debug" else subprocess.DEVNULL
        try:
            self._servers = (
                []
                if servers is None
                else add_servers(router, servers, options.connect_seconds, stderr)
            )
            self._rules = ApprovalRules({} if approve is None else approve)
            self._claims = Claims(Store(options.store), options, metrics)
        except UsageError as error:
            raise ValueError(str(error)) from None
        # Twice the slots, so that a few threads which hang do not keep a function from its calls.
        for host in function_hosts(functions, 2 * options.concurrency):
            router.hosts.append(host)
            router.learn(host)
        if not router.hosts:
            raise ValueError("an executor needs at least one server or function")
        self._write_outage = Outage(options.outage_seconds, metrics, {})
        self._cluster_outage = Outage(options.outage_seconds, metrics, {})
        self._reader: GroupReader | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stopping = asyncio.Event()
        self._failure: Exception | None = None
        self._jobs: set[asyncio.Task[None]] = set()
        self._ticked_at = time.monotonic()
        metrics.ready.set_function(lambda: self.readiness() is None)
        metrics.pending.set_function(lambda: len(self._jobs))
        for server in self._servers:
            metrics.server_up.labels(server.name).set_function(server.ready.is_set)

    def serve(self) -> None:
        """Block until SIGTERM or SIGINT, and drain. Call it from the main thread."""

        async def main() -> None:
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self.stop)
            await self.run()

        asyncio.run(main())

    async def run(self) -> None:
        """Work until `stop`, and drain. Raises `RunError`, or `ValueError` for a bad tool name."""
        if self._loop:
            raise RuntimeError("an executor runs only once")
        self._loop = asyncio.get_running_loop()
        metrics = partial(generate_latest, self._metrics.registry)
        with serve_probes(self._options, metrics, self.health, self.readiness):
            async with anyio.create_task_group() as self._tasks:
                self._spawn(self._tick)
                self._spawn(self._work)
                await self._stopping.wait()
                if self._reader is None:
                    self._tasks.cancel_scope.cancel()
        with anyio.move_on_after(1):
            await in_thread(self._claims.store.close)
        if isinstance(self._failure, UsageError):
            raise ValueError(str(self._failure))
        if self._failure:
            raise self._failure
        logger.info("stopped")

    def stop(self) -> None:
        """Start no more calls, and have `run` return when the running ones end. Any thread may."""
        if self._loop is None:
            self._stopping.set()
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._stopping.set)

    def health(self) -> str | None:
        """An outage is not ill health: a restart would not help."""
        stale = time.monotonic() - STUCK_TIMEOUTS * self._kafka.broker_timeout_seconds
        return "the event loop is stuck" if self._ticked_at < stale else None

    def readiness(self) -> str | None:
        """What keeps it from running calls, or None. One tool server's absence does not."""
        if self._stopping.is_set():
            return "draining"
        if self._write_outage.ongoing or self._cluster_outage.ongoing:
            return "the cluster does not answer"
        if not (self._reader and self._reader.joined):
            return "not yet in the group"
        return None if self._claims.answering else "the store does not answer"

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        """The first failure becomes the executor's own, and is raised after a drain."""
        try:
            await work()
        except Exception as error:
            self._failure = self._failure or error
            self._stopping.set()

    def _spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        self._tasks.start_soon(self._guarded, work)

    def _start_job(self, work: Callable[[], Awaitable[None]]) -> None:
        task = asyncio.create_task(self._guarded(work))
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)

    async def _tick(self) -> None:
        while True:
            self._ticked_at = time.monotonic()
            await anyio.sleep(1)

    async def _work(self) -> None:
        options, claims = self._options, self._claims
        try:
            async with connected(self._servers):
                await self._check_tools()
                identity = await claims.ask(
                    claims.store.identity, self._kafka.broker_timeout_seconds
                )
                self._results = await self._prepare_topics()
                self._calls = Calls(
                    options, claims, self._router, self._rules, self._metrics, self._results.room
                )
                watch = partial(self._cluster_outage.watch, self._kafka, options.output_topic)
                for task in (*claims.tasks, self._results.run, watch):
                    self._spawn(task)
                await self._run_calls(GroupReader(self._kafka, options, identity))
        finally:
            self._stopping.set()
            self._tasks.cancel_scope.cancel()

    async def _check_tools(self) -> None:
        """A server that is away holds up no other. With no tool at all, there is nothing to do."""
        options, router = self._options, self._router
        require([server for server in self._servers if server.cannot_start])
        with anyio.move_on_after(options.connect_seconds):
            while all(host.definitions is None for host in router.hosts):  # noqa: ASYNC110
                await anyio.sleep(0.1)
        if all(host.definitions is None for host in router.hosts):
            require(self._servers)
        deadline = anyio.current_time() + options.connect_seconds
        for name in (*self._rules.schemas, *options.repeatable_tools):
            await router.find(name, deadline)
        router.check({"approve": self._rules.schemas, "repeatable_tools": options.repeatable_tools})

    async def _prepare_topics(self) -> ResultsTopic:
        options = self._options
        async with connect_patiently(self._kafka) as cluster:
            for name in (options.output_topic, options.results_topic):
                await ensure_topic(cluster, name, options)
            config = await cluster.topic_config(options.results_topic)
        if config.compacted:
            logger.warning("the results topic is compacted: it keeps one record of each stream")
        check_message_limit(options.results_topic, config.max_message_bytes)
        limit = config.write_limit
        return ResultsTopic(self._kafka, options.results_topic, limit, self._write_outage)

    async def _run_calls(self, reader: GroupReader) -> None:
        options = self._options
        try:
            async with reader:
                self._reader = reader
                async with anyio.create_task_group() as intake:
                    intake.start_soon(self._guarded, partial(self._read, reader))
                    intake.start_soon(self._guarded, self._watch_held_calls)
                    await self._stopping.wait()
                    self._calls.draining = True
                    intake.cancel_scope.cancel()
                logger.info("draining")
                deadline = anyio.current_time() + options.drain_seconds
                # Staying lets the offsets pass the last calls, but a slow one must not keep the
                # partitions idle. Their next owner waits for its claim.
                await self._await_jobs(min(options.session_timeout_seconds, options.drain_seconds))
            if not await self._await_jobs(deadline - anyio.current_time()):
                self._failure = self._failure or RunError(
                    f"some calls were not finished in {options.drain_seconds:g} s; "
                    "the next executor will give them their outcome"
                )
        finally:
            for job in self._jobs:
                job.cancel()

    async def _await_jobs(self, seconds: float) -> bool:
        def are_over() -> bool:
            # Without a store, only an outcome that would be lost is worth waiting for.
            stuck = not self._claims.answering and not self._calls.started
            return stuck or len(self._jobs) <= self._calls.waiting

        with anyio.move_on_after(seconds):
            while not are_over():  # noqa: ASYNC110
                await anyio.sleep(0.02)
        return are_over()

    async def _read(self, reader: GroupReader) -> None:
        while True:
            try:
                async for delivery in reader.deliveries(self._options.max_pending_calls):
                    self._start_job(partial(self._answer, delivery))
            except BrokerError as error:
                await self._cluster_outage.pause(error)

    async def _answer(self, delivery: Delivery) -> None:
        envelope, trace = delivery.envelope, trace_of(delivery.headers)
        try:
            if isinstance(envelope, EndEnvelope):
                await self._results.publish_end(envelope, delivery.value, trace)
            elif isinstance(envelope, CallEnvelope):
                row = await self._calls.settle(Job(envelope, trace, delivery, _born(delivery)))
                if row and row.result:
                    await self._results.publish_result(envelope.stream, row.result, trace)
        except AbandonedError:
            if not delivery.revoked:
                return
        delivery.ack()

    async def _watch_held_calls(self) -> None:
        claims, route = self._claims, self._options.route
        taken: set[str] = set()
        while True:
            for call_id in await claims.ask(partial(claims.store.due, route)):
                if call_id not in taken:
                    taken.add(call_id)
                    self._start_job(partial(self._answer_held, call_id, taken))
            self._metrics.held.set(await claims.ask(partial(claims.store.count_undecided, route)))
            await anyio.sleep(_HELD_CHECK_SECONDS)

    async def _answer_held(self, call_id: str, taken: set[str]) -> None:
        """Its offset is long committed, so the store owes the result until it is published."""
        claims = self._claims
        with suppress(AbandonedError):
            if held := await claims.ask(partial(claims.store.held_call, call_id)):
                call = decode_envelope(held.envelope, numbers="decimal")
                assert isinstance(call, CallEnvelope)
                job = Job(call, msgspec.json.decode(held.trace), None)
                row = await self._calls.settle(job)
                if row and row.result and row.owed_to and (row.owner == job.owner or row.lapsed):
                    await self._results.publish_result(call.stream, row.result, job.trace)
                    await claims.ask(partial(claims.store.mark_published, call_id))
        taken.discard(call_id)


def _born(delivery: Delivery) -> float:
    """When its stream's last input record was written, or else when the envelope was."""
    given = delivery.headers.get(SOURCE_TIMESTAMP_HEADER) or b""
    return (int(given) if given.isdigit() and len(given) < 15 else delivery.timestamp) / 1000
