"""For agents: wait until a stream's calls have their results."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager
from typing import Literal, Self

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal

from toolwire.envelopes import CallEnvelope, EndEnvelope, ResultEnvelope
from toolwire.library.decoding import Envelope, Numbers
from toolwire_workers.errors import BrokerError, RunError
from toolwire_workers.executor.reader import Reader
from toolwire_workers.kafka.options import KafkaOptions

_ENVELOPE_OVERHEAD = 500
_RETRY_SECONDS = 1.0


class ResultsTimeoutError(TimeoutError):
    """`envelopes` is what has come so far. The rest may still come: a call may be held or slow."""

    def __init__(self, message: str, envelopes: list[Envelope]) -> None:
        super().__init__(message)
        self.envelopes = envelopes


class _Stream:
    """Calls and results are kept by `id`, since either may come twice."""

    def __init__(self) -> None:
        self.calls: dict[str, CallEnvelope] = {}
        self.results: dict[str, ResultEnvelope] = {}
        self.end: EndEnvelope | None = None
        self.size = self.waiters = 0
        self.over = asyncio.Event()

    def add(self, envelope: Envelope) -> None:
        if isinstance(envelope, CallEnvelope):
            self.calls.setdefault(envelope.id, envelope)
        elif isinstance(envelope, ResultEnvelope):
            self.results.setdefault(envelope.id, envelope)
        elif isinstance(envelope, EndEnvelope):
            self.end = self.end or envelope
        if self.is_complete():
            self.over.set()

    def is_complete(self) -> bool:
        if self.end is None or min(len(self.calls), len(self.results)) < self.end.calls:
            return False
        return self.calls.keys() <= self.results.keys()

    def envelopes(self) -> list[Envelope]:
        results = sorted(self.results.values(), key=lambda result: (result.choice, result.index))
        return [*self.calls.values(), *filter(None, [self.end]), *results]


class Results:
    """One for a process, in `with` or `async with`, shared by all its threads and tasks.

    It reads both topics from when it opens, or with `start="earliest"` from their beginning, and
    keeps the newest `max_buffered_bytes` of them. So a wait may begin after its results have come.
    """

    def __init__(
        self,
        kafka: str | KafkaOptions,
        output_topic: str,
        results_topic: str,
        *,
        start: Literal["earliest", "latest"] = "latest",
        numbers: Numbers = "lossless",
        max_buffered_bytes: int = 64 << 20,
    ) -> None:
        self._calls = Reader(kafka, output_topic, start=start, numbers=numbers)
        self._results = Reader(kafka, results_topic, start=start, numbers=numbers)
        self._room = max_buffered_bytes
        self._unawaited: OrderedDict[str, _Stream] = OrderedDict()
        self._awaited: dict[str, _Stream] = {}
        self._failure: RunError | None = None
        self._portal: BlockingPortal | None = None
        self._opened = ExitStack()

    def wait(self, stream: str, timeout: float = 120.0) -> list[Envelope]:
        """The stream's calls, its end, and a result for each call, as `append_response` takes them.

        Raises `ResultsTimeoutError` after `timeout` seconds, and `RunError` if it cannot read on.
        """
        return self._begin(stream, timeout).result()

    async def wait_async(self, stream: str, timeout: float = 120.0) -> list[Envelope]:  # noqa: ASYNC109
        """`wait`, for a task."""
        return await asyncio.wrap_future(self._begin(stream, timeout))

    def __enter__(self) -> Self:
        """It has its own event loop, so it reads on whatever its callers do."""
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(portal.wrap_async_context_manager(self._reading()))
            self._portal, self._opened = portal, stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._portal = None
        self._opened.close()

    async def __aenter__(self) -> Self:
        return await anyio.to_thread.run_sync(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self.__exit__)

    def _begin(self, name: str, seconds: float) -> Future[list[Envelope]]:
        if self._portal is None:
            raise RuntimeError("wait on Results inside `with` or `async with`")
        return self._portal.start_task_soon(self._wait, name, seconds)

    async def _wait(self, name: str, seconds: float) -> list[Envelope]:
        stream = self._awaited.get(name) or self._unawaited.pop(name, None) or _Stream()
        self._awaited[name] = stream
        stream.waiters += 1
        try:
            with anyio.move_on_after(0 if self._failure else seconds):
                await stream.over.wait()
        finally:
            stream.waiters -= 1
            if not stream.waiters and self._awaited.pop(name).size:
                self._unawaited[name] = stream
        if stream.is_complete():
            return stream.envelopes()
        if self._failure:
            raise self._failure
        due = f"{len(stream.results)} of {stream.end.calls} results" if stream.end else "no end"
        message = f"stream {name} has {due} after {seconds:g} s"
        raise ResultsTimeoutError(message, stream.envelopes())

    @asynccontextmanager
    async def _reading(self) -> AsyncIterator[None]:
        async with self._calls, self._results, anyio.create_task_group() as tasks:
            tasks.start_soon(self._read, self._calls)
            tasks.start_soon(self._read, self._results)
            yield
            self._fail(RunError("the results client was closed"))
            tasks.cancel_scope.cancel()

    async def _read(self, reader: Reader) -> None:
        while True:
            try:
                async for delivery in reader.deliveries():
                    delivery.ack()
                    # The results topic's copy of an end may have been shortened.
                    if reader is self._calls or isinstance(delivery.envelope, ResultEnvelope):
                        self._keep(delivery.envelope, len(delivery.value) + _ENVELOPE_OVERHEAD)
            except BrokerError:
                await anyio.sleep(_RETRY_SECONDS)
            except RunError as error:
                return self._fail(error)

    def _keep(self, envelope: Envelope, size: int) -> None:
        name = envelope.stream
        stream = self._awaited.get(name) or self._unawaited.get(name)
        if stream is None:
            stream = self._unawaited[name] = _Stream()
        stream.add(envelope)
        stream.size += size
        self._room -= size
        while self._room < 0 and self._unawaited:
            self._room += self._unawaited.popitem(last=False)[1].size

    def _fail(self, error: RunError) -> None:
        self._failure = self._failure or error
        for stream in self._awaited.values():
            stream.over.set()
