"""Step through a response in any of the forms in which SDKs and HTTP clients give it.

Each item goes to `sink` before it is yielded; with `tap`, the bytes under it go there instead.
A source that is left before its end is closed. `abort` is called if the source ends as though it
were whole and is not.
"""

from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import AsyncExitStack, aclosing, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any
from weakref import ref

from toolwire.library.objects import has_fields
from toolwire_codecs.finish_reasons import Outcome, outcome_of, plain_reason
from toolwire_codecs.records import UnreadableError

Sink = Callable[[Any], object]
Abort = Callable[[], object]

_END = object()


def pull(source: Any, sink: Sink, abort: Abort, *, tap: bool) -> Generator[Any, None, None]:
    must_enter = hasattr(source, "__enter__") and not _is_readable(source)
    with source if must_enter else nullcontext(source) as opened:
        items = _items(opened)
        if not isinstance(items, Iterable):
            raise TypeError(_complaint(opened, items))
        listener = _listener(opened, sink) if tap else None
        iterator, finish = iter(items), FinishCheck()
        try:
            for item in listener.steps(iterator) if listener else iterator:
                if not listener:
                    sink(item)
                finish.note(item)
                yield item
        except BaseException:
            if close := getattr(items, "close", None):
                close()
            raise
        if finish.is_invented(opened):
            abort()


async def async_pull(
    source: Any, sink: Sink, abort: Abort, *, tap: bool
) -> AsyncGenerator[Any, None]:
    async with AsyncExitStack() as stack:
        if hasattr(source, "__await__") and not _is_readable(source):
            source = await source
        if hasattr(source, "__aenter__") and not _is_readable(source):
            source = await stack.enter_async_context(source)
        response = getattr(source, "http_response", source)
        items = response.aiter_bytes() if hasattr(response, "aiter_bytes") else _items(source)
        if hasattr(items, "__aiter__"):
            steps = _async_steps(items, sink, _listener(source, sink) if tap else None)
            finish = FinishCheck()
            async for item in await stack.enter_async_context(aclosing(steps)):
                finish.note(item)
                yield item
            if finish.is_invented(source):
                abort()
        else:
            plain_steps = pull(source, sink, abort, tap=tap)
            stack.callback(plain_steps.close)
            for item in plain_steps:
                yield item


async def _async_steps(items: Any, sink: Sink, listener: "Tap | None") -> AsyncGenerator[Any, None]:
    iterator = items.__aiter__()
    try:
        while True:
            if listener:
                with listener.listening():
                    item = await anext(iterator, _END)
            else:
                item = await anext(iterator, _END)
            if item is _END:
                return
            if listener:
                listener.check()
            else:
                sink(item)
            yield item
    except BaseException:
        close = getattr(items, "aclose", None) or getattr(items, "close", None)
        if close and hasattr(closing := close(), "__await__"):
            await closing
        raise


def _items(source: Any) -> Any:
    if isinstance(source, Mapping) and "ResponseMetadata" in source:
        # What boto3's `converse_stream` returns, and its two `invoke_model` methods.
        return source.get("stream") or source.get("body") or [source]
    if isinstance(source, str | bytes | bytearray | memoryview) or has_fields(source):
        return [source]
    if hasattr(source, "iter_bytes"):
        return source.iter_bytes()
    if hasattr(source, "iter_content"):  # requests
        return source.iter_content(None)
    if hasattr(source, "http_response"):  # an SDK's `with_raw_response`
        return source.http_response.iter_bytes()
    return source


def _is_readable(source: Any) -> bool:
    return has_fields(source) or any(
        hasattr(source, name) for name in ("__iter__", "__aiter__", "iter_bytes")
    )


def _listener(source: Any, sink: Sink) -> "Tap":
    listener = Tap(sink)
    listener.attach(source)
    return listener


def _complaint(source: Any, items: Any) -> str:
    name = type(source).__name__
    if any(hasattr(items, method) for method in ("__aiter__", "__aenter__", "__await__")):
        return f"{name} is asynchronous: use `async for`"
    return f"expected a response, or a stream of its events or bytes, not {name}"


_listening: ContextVar["Tap | None"] = ContextVar("toolwire_tap", default=None)

_NOT_TAPPED = (
    "tap=True, but this stream's bytes cannot be seen: pass a stream that has not been read from, "
    "and for google-genai add toolwire.tap_response to the httpx client's response hooks"
)


class _Done:
    """httpx awaits the hooks of an async client, and only those."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


def tap_response(response: Any) -> Any:
    """An httpx response hook, for sync and async clients, that lets `tap=True` see the bytes."""
    if response.is_success and "iter_bytes" not in vars(response):
        # A weak reference, because SDKs count on a dropped response being closed at once.
        kind, weak = type(response), ref(response)
        response.iter_bytes = lambda *a, **k: _copied(kind.iter_bytes(weak(), *a, **k))
        response.aiter_bytes = lambda *a, **k: _async_copied(kind.aiter_bytes(weak(), *a, **k))
    return _Done()


class Tap:
    """Hands the bytes under an SDK's stream, which are exact where its objects are not, to `sink`.

    A tapped response gives each chunk to whoever is waiting for the SDK's next event in the same
    thread or task, so one client can serve many streams at once.
    """

    def __init__(self, sink: Callable[[bytes], object]) -> None:
        self._sink = sink
        self._body: object = None

    def attach(self, stream: Any) -> None:
        """The openai and anthropic streams show their response, and so need no hook."""
        for name in ("response", "_response"):
            response = getattr(stream, name, None)
            if hasattr(response, "aiter_bytes"):
                tap_response(response)

    @contextmanager
    def listening(self) -> Iterator[None]:
        token = _listening.set(self)
        try:
            yield
        finally:
            _listening.reset(token)

    def steps(self, items: Iterator[Any]) -> Iterator[Any]:
        while True:
            with self.listening():
                item = next(items, _END)
            if item is _END:
                return
            self.check()
            yield item

    def check(self) -> None:
        """An event has come, so its bytes must have."""
        if self._body is None:
            raise ValueError(_NOT_TAPPED)

    def hear(self, body: object, chunk: bytes, *, first: bool) -> None:
        if first and self._body is not None:
            raise UnreadableError("a tapped stream must be one HTTP response, and a second began")
        if first:
            self._body = body
        if body is self._body:
            self._sink(chunk)


def _copied(chunks: Iterator[bytes]) -> Iterator[bytes]:
    for number, chunk in enumerate(chunks):
        if tap := _listening.get():
            tap.hear(chunks, chunk, first=not number)
        yield chunk


async def _async_copied(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    first = True
    async for chunk in chunks:
        if tap := _listening.get():
            tap.hear(chunks, chunk, first=first)
        first = False
        yield chunk


class FinishCheck:
    """LiteLLM ends a dropped stream with a clean finish reason, and turns some errors into one.

    Believing it would turn arguments that never began into `{}`. `note` each item of any source,
    and ask `is_invented` once that is exhausted. LiteLLM is not imported.
    """

    def __init__(self) -> None:
        self._has_text: dict[tuple[str, str], bool] = {}  # by the index of choice and call
        self._passed_on: object = None  # the last finish reason among the items

    def note(self, item: Any) -> None:
        if type(item).__name__ != "ModelResponseStream":
            return
        for choice in _choices([item]):
            self._passed_on = getattr(choice, "finish_reason", None) or self._passed_on
            for call in _calls(choice):
                place = str(getattr(choice, "index", 0)), str(getattr(call, "index", 0))
                text = getattr(getattr(call, "function", None), "arguments", None)
                self._has_text[place] = self._has_text.get(place, False) or bool(text)

    def is_invented(self, source: Any) -> bool:
        if not self._has_text:
            return False
        lacks_text = not all(self._has_text.values())
        # LiteLLM's own record holds only a finish reason that really came.
        if reason := (
            getattr(source, "received_finish_reason", None)
            or getattr(source, "intermittent_finish_reason", None)
        ):
            real = outcome_of(plain_reason(reason))
            if real is Outcome.CLEAN or outcome_of(plain_reason(self._passed_on)) > Outcome.UNKNOWN:
                return False
            return real >= Outcome.FILTERED or lacks_text
        recorded = _choices(getattr(source, "chunks", None) or ())
        if any(getattr(choice, "finish_reason", None) for choice in recorded):
            return False
        # A router or a callback may hide that record. Then a call with no JSON text is in doubt.
        return any(map(_calls, recorded)) or lacks_text


def _choices(chunks: Iterable[Any]) -> list[Any]:
    return [choice for chunk in chunks for choice in getattr(chunk, "choices", None) or ()]


def _calls(choice: Any) -> list[Any]:
    delta = getattr(choice, "delta", None)
    return list(getattr(delta, "tool_calls", None) or ())
