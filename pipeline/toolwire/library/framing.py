"""Cut a response's body into events, wherever its chunks were cut."""

import re
from collections.abc import Iterator
from typing import TypeAlias

from msgspec import DecodeError

from toolwire.punctuation import Punctuation
from toolwire_codecs import sse
from toolwire_codecs.dialect import outline_of
from toolwire_codecs.records import DONE, UnreadableError, describe

# One whole JSON object, `DONE`, or the error that stands in the place of an event.
Event: TypeAlias = bytes | UnreadableError

MAX_EVENT_BYTES = 64 << 20

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_BLANK_LINES = (b"\n\n", b"\r\r", b"\n\r")
_OTHER_FIELDS = (b"event:", b"id:", b"retry:", b":")
_BEGUN_EVENT = re.compile(rb"(?:\A|[\r\n])(?:event|data):[^\r\n]*")
_BETWEEN_OBJECTS = b" \t\r\n,[]"
_NOT_EVENTS = "expected SSE text, JSON objects or an array of them"
_TORN = "the body stops in the middle of an event"


class Framer:
    """Reads SSE, JSON lines, a JSON array of events, or one JSON response."""

    def __init__(self) -> None:
        self._start = b""
        self._form: _SseFramer | _JsonFramer | None = None
        self._given_up = False

    def feed(self, chunk: bytes) -> list[Event]:
        if self._given_up:
            return []
        if self._form is None:
            self._start = (self._start + chunk).removeprefix(_BYTE_ORDER_MARK).lstrip()
            if _BYTE_ORDER_MARK.startswith(self._start):
                return []
            chunk, self._start = self._start, b""
            self._form = _JsonFramer() if chunk[:1] in b"{[" else _SseFramer()
        events = list(self._form.feed(chunk))
        if len(self._form.pending) > MAX_EVENT_BYTES:
            self._form, self._given_up = None, True
            events.append(UnreadableError(f"an event is over {MAX_EVENT_BYTES:,} bytes"))
        return events

    def close(self) -> list[Event]:
        form, self._form = self._form, None
        return list(form.close()) if form else []


class _SseFramer:
    def __init__(self) -> None:
        self.pending = bytearray()
        self._had_event = False
        self._by_line: bool | None = None  # chunks are lines without their ends: `iter_lines()`

    def feed(self, chunk: bytes) -> Iterator[Event]:
        if self._by_line is None:
            self._look_for_lines(chunk)
        searched = max(len(self.pending) - 1, 0)
        self.pending += chunk + b"\n" if self._by_line else chunk
        blank = max(self.pending.rfind(line, searched) for line in _BLANK_LINES)
        if blank >= 0:
            text = bytes(self.pending[: blank + 2])
            del self.pending[: blank + 2]
            self._had_event = True
            yield from _sse_events(text)

    def close(self) -> Iterator[Event]:
        """A last event may lack its blank line, if it is whole."""
        tail = bytes(self.pending)
        events = _sse_events(tail)
        begun = _BEGUN_EVENT.findall(tail)
        no_data = begun and not begun[-1].strip().removeprefix(b"data:").endswith((b"}", DONE))
        if no_data or (events and isinstance(events[-1], UnreadableError)):
            events = [event for event in events if isinstance(event, bytes)]
            is_sse = self._had_event or sse.looks_like_sse(tail)
            events.append(UnreadableError(_TORN if is_sse else _NOT_EVENTS))
        yield from events

    def _look_for_lines(self, chunk: bytes) -> None:
        if b"\n" in chunk or b"\r" in chunk:
            self._by_line = False
        elif chunk.startswith((b"data:", b"event:")) and _is_whole_line(bytes(self.pending)):
            self._by_line = True
            self.pending += b"\n"


class _JsonFramer:
    def __init__(self) -> None:
        self.pending = bytearray()
        self._punctuation = Punctuation()
        self._depth = 0

    def feed(self, chunk: bytes) -> Iterator[Event]:
        start = 0
        for end, mark in self._punctuation.scan(chunk.decode("latin-1")):
            if mark == "{":
                self._depth += 1
                if self._depth == 1:
                    self.pending += chunk[start : end - 1]
                    start = end - 1
                    yield from self._between_objects()
            elif mark == "}" and self._depth:
                self._depth -= 1
                if self._depth == 0:
                    yield _checked(bytes(self.pending) + chunk[start:end])
                    self.pending.clear()
                    start = end
        self.pending += chunk[start:]

    def close(self) -> Iterator[Event]:
        if self._depth:
            yield UnreadableError(_TORN)
        else:
            yield from self._between_objects()

    def _between_objects(self) -> Iterator[Event]:
        text = self.pending.strip(_BETWEEN_OBJECTS)
        self.pending.clear()
        if text:
            yield DONE if text == b"DONE" else UnreadableError(_NOT_EVENTS)


def _sse_events(text: bytes) -> list[Event]:
    try:
        return [_checked(data) for data in sse.split_events(text)]
    except sse.SseError as error:
        return [UnreadableError(str(error))]


def _checked(data: bytes) -> Event:
    """Events are spliced into records as they are, so each must be exactly one object."""
    try:
        if data != DONE:
            outline_of(data)
    except DecodeError as error:
        return UnreadableError(describe(error))
    return data


def _is_whole_line(line: bytes) -> bool:
    if line.startswith(b"data:"):
        return line.endswith(b"}") and isinstance(_checked(line[5:]), bytes)
    return line.startswith(_OTHER_FIELDS)
