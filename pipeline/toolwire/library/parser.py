"""One response through the engine: `Parser` is pushed to, and `parse` pulls from a source."""

from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import aclosing, closing
from functools import lru_cache
from typing import Any, Literal

import msgspec

from toolwire.engine import Engine
from toolwire.envelopes import EndEnvelope, ProgressEnvelope
from toolwire.library.decoding import Envelope, Numbers, check_numbers, decode_envelope
from toolwire.library.digest_names import digest_name
from toolwire.library.intake import Intake, Numbering, check_stream_name, encode_meta
from toolwire.library.sources import Sink, async_pull, pull
from toolwire.library.tools import Tools
from toolwire.outputs import DeadLetter, Emitted
from toolwire.probe import Probe
from toolwire.progress import keep_newest, watch_progress
from toolwire.schemas import ToolLoader
from toolwire.settings import Settings
from toolwire_codecs.findings import Diagnostic
from toolwire_codecs.framing import too_long
from toolwire_codecs.records import EventText, Record, UnreadableError, is_stream_name

_DEFAULTS = Settings()
_UNUSED_LOADER = ToolLoader()  # no record here carries tools
_OVER = "this response is over; use a new Parser for each one"
_MAX_EVENTS_BEFORE_ID = 16
_BATCH_BYTES = 64_000  # only progress shows before the end, so without it input may wait


class UnreadableEventError(ValueError):
    """An event could not be read, so no call of its response is `ok`.

    `envelopes` holds the rejected calls and the end.
    """

    def __init__(self, message: str, envelopes: list[Envelope] | None = None) -> None:
        super().__init__(message)
        self.envelopes = envelopes or []


class Parser:
    """`parse` for callers with a loop of their own: `feed` each event, then `close` or `abort`."""

    def __init__(
        self,
        *,
        tools: Any = None,
        settings: Settings | None = None,
        stream: str | None = None,
        meta: Any = None,
        progress: bool = False,
        turns: bool = False,
        numbers: Numbers = "lossless",
    ) -> None:
        check_numbers(numbers)
        settings = _DEFAULTS if settings is None else _checked_once(settings)
        if turns:
            settings = msgspec.structs.replace(settings, turns=True)
        if not (tools is None or isinstance(tools, Tools)):
            tools = Tools(tools)
        self._news: list[ProgressEnvelope] = []
        self._engine = Engine(
            settings,
            tools=None if tools is None else tools._toolbox,
            loader=_UNUSED_LOADER,
            watch=watch_progress if progress else None,
        )
        self._meta = encode_meta(meta)
        self._numbers = numbers
        self._intake = Intake()
        self._batch_bytes = 0 if progress else _BATCH_BYTES
        self._numbering: Numbering | None = None
        self._unnamed: list[EventText] = []
        self._events = 0
        self._problem: str | None = None
        self._emitted: list[bytes] = []
        self._closed = False
        if stream is not None:
            if not is_stream_name(check_stream_name(stream), settings.max_envelope_bytes):
                raise ValueError("stream must be at most a quarter of max_envelope_bytes")
            self._begin(stream)

    def feed(self, event: Any) -> list[ProgressEnvelope]:
        """Take an SDK's event, a dict, or any chunk of the body. Calls wait for `close`."""
        if self._closed:
            raise RuntimeError(_OVER)
        if self._intake.add(event) < self._batch_bytes:
            return []
        self._apply(self._intake.take())
        return self._take_news()

    def close(self) -> list[Envelope]:
        """The response is over: its calls, then its end. Raises `UnreadableEventError`."""
        envelopes = self._end(self._intake.close(), True)
        if self._problem:
            raise UnreadableEventError(self._problem, envelopes)
        return envelopes

    def abort(self) -> list[Envelope]:
        """Give the response up: its calls, all rejected, then its end."""
        return self._end(self._intake.take(), "abort")

    def _apply(self, events: list[EventText]) -> None:
        later = iter(events)
        while not self._numbering and (event := next(later, None)) is not None:
            self._unnamed.append(event)
            name = _response_id(event)
            if name is not None or len(self._unnamed) >= _MAX_EVENTS_BEFORE_ID:
                self._begin(name or "")
        if self._numbering:
            self._send_events(self._numbering, list(later))

    def _begin(self, name: str) -> Numbering:
        events, self._unnamed = self._unnamed, []
        if not is_stream_name(name, self._engine.settings.max_envelope_bytes):
            name = digest_name(b"".join(event for event in events if isinstance(event, bytes)))
        numbering = self._numbering = Numbering(name)
        self._send(numbering.opening(self._meta), 0)
        self._send_events(numbering, events)
        return numbering

    def _send_events(self, numbering: Numbering, events: list[EventText]) -> None:
        """An event's offset is its number."""
        placed = enumerate(events, self._events + 1)
        self._events += len(events)
        limit = self._engine.settings.max_record_bytes
        while other := self._engine.feed_deltas(numbering.stream, placed, sequenced=True):
            number, event = other
            if type(event) is bytes and len(event) > limit:
                event = UnreadableError(too_long(limit))  # as a refused record it would leave a gap
            if type(event) is not bytes:
                self._complain(number, str(event))
            if not self._emitted:  # else a limit has ended the stream
                self._send(numbering.event(event), number)

    def _send(self, record: Record, offset: int) -> None:
        self._engine.feed(record, len(record.data), offset)
        for output in self._engine.take():
            if isinstance(output, Emitted):
                self._emitted.append(output.encoded)
            elif isinstance(output, DeadLetter) and output.code != "unread_call":
                self._complain(output.offset, output.reason)
            elif isinstance(output, ProgressEnvelope):
                self._news.append(output)

    def _take_news(self) -> list[ProgressEnvelope]:
        news, self._news = self._news, []
        return news and keep_newest(news, self._engine.settings.max_progress_events)

    def _complain(self, number: int, reason: str) -> None:
        self._problem = self._problem or f"event {number} of the response is unreadable: {reason}"

    def _end(self, events: list[EventText], end: Literal[True, "abort"]) -> list[Envelope]:
        if self._closed:
            raise RuntimeError(_OVER)
        self._closed = True
        self._apply(events)
        numbering = self._numbering or self._begin("")
        if not self._emitted:
            self._send(numbering.ending(end), self._events)
        envelopes = [decode_envelope(data, numbers=self._numbers) for data in self._emitted]
        if self._problem and isinstance(last := envelopes[-1], EndEnvelope):
            last.diagnostics.append(Diagnostic("unreadable_event", "", self._problem))
        return [*self._take_news(), *envelopes]


def _checked_once(settings: Settings) -> Settings:
    try:
        return _checked_before(settings, id(settings))
    except TypeError:  # it holds a list, which may change, or it is no `Settings`
        return _checked(settings)


@lru_cache(maxsize=16)
def _checked_before(settings: Settings, identity: int) -> Settings:
    """Equal settings are not equally valid, since 1 equals True."""
    return _checked(settings)


def _checked(settings: Settings) -> Settings:
    """A struct's constructor checks nothing, and a misspelt target must not wait for a call."""
    if not isinstance(settings, Settings):
        raise TypeError(f"settings must be a toolwire.Settings, not {type(settings).__name__}")
    try:
        return msgspec.convert(msgspec.structs.asdict(settings), Settings)
    except msgspec.ValidationError as error:
        raise ValueError(f"bad settings: {error}") from None


def _response_id(event: EventText) -> str | None:
    """None: wait for a later event. Empty: a call has begun, so the name cannot wait."""
    try:
        probe = Probe(event) if isinstance(event, bytes) else None
    except UnreadableError:
        return None
    return probe.response_id if probe and (probe.response_id or probe.pieces) else None


def parse(
    source: Any,
    *,
    tools: Any = None,
    settings: Settings | None = None,
    stream: str | None = None,
    meta: Any = None,
    progress: bool = False,
    turns: bool = False,
    numbers: Numbers = "lossless",
    tap: bool = False,
) -> "Envelopes":
    """The envelopes of one response: its calls once it is over, then its end.

    `source` is an SDK's stream or `.stream()` helper, sync or async; an iterable of events, or of
    the body's bytes; an HTTP response; or a whole response. If it raises, its calls come as
    rejected, and then the exception is raised. So is `UnreadableEventError`.

    `tools` is a `Tools`, or whatever that takes. `stream` names the response, in place of its own
    id. `meta` is copied to the envelopes. `progress` adds news of calls that are still streaming.
    `turns` puts the whole reply, with its text and reasoning, in the end. `numbers` is as for
    `decode_envelope`. `tap` reads the bytes under an SDK's stream instead of its objects.
    """
    parser = Parser(
        tools=tools,
        settings=settings,
        stream=stream,
        meta=meta,
        progress=progress,
        turns=turns,
        numbers=numbers,
    )
    return Envelopes(source, parser, tap, progress)


class Envelopes:
    """Can be read once, with `for` or `async for`."""

    def __init__(self, source: Any, parser: Parser, tap: bool, progress: bool) -> None:
        self._source, self._parser, self._tap, self._progress = source, parser, tap, progress
        self._news: list[Envelope] = []
        self._begun = self._aborted = False

    def __iter__(self) -> Generator[Envelope, None, None]:
        self._begin()
        try:
            with closing(pull(self._source, self._sink(), self._abort, tap=self._tap)) as items:
                for _ in items:
                    if self._news:
                        yield from self._take()
        except Exception:
            yield from [*self._take(), *self._parser.abort()]
            raise
        yield from self._finish()

    async def __aiter__(self) -> AsyncGenerator[Envelope, None]:
        self._begin()
        items = async_pull(self._source, self._sink(), self._abort, tap=self._tap)
        try:
            async with aclosing(items):
                async for _ in items:
                    for envelope in self._take() if self._news else ():
                        yield envelope
        except Exception:
            for envelope in [*self._take(), *self._parser.abort()]:
                yield envelope
            raise
        for envelope in self._finish():
            yield envelope

    def _begin(self) -> None:
        if self._begun:
            raise RuntimeError("a response can be read only once; keep its envelopes in a list")
        self._begun = True

    def _sink(self) -> Sink:
        return self._feed if self._progress else self._parser.feed

    def _feed(self, item: Any) -> None:
        self._news += self._parser.feed(item)

    def _abort(self) -> None:
        self._aborted = True

    def _take(self) -> list[Envelope]:
        news, self._news = self._news, []
        return news

    def _finish(self) -> Iterator[Envelope]:
        yield from self._take()
        try:
            envelopes = self._parser.abort() if self._aborted else self._parser.close()
        except UnreadableEventError as error:
            yield from error.envelopes
            raise
        yield from envelopes
