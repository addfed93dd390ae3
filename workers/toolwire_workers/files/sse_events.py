"""Server-sent events in a file, where blank lines get lost and lines get torn."""

import re
from collections.abc import Iterator

import msgspec

from toolwire_codecs.dialect import is_error, outline_of
from toolwire_workers.files.cursor import Cursor, match_length
from toolwire_workers.files.json_values import is_whole_value
from toolwire_workers.files.records import Lines, LogRecord, Unreadable, too_long

DONE = b"[DONE]"

_NO_DATA = "the event is cut off before its data"
_USUAL_EVENT = re.compile(rb"(event: (?!error\n)[\w.-]+\n)?data: (\{.*\})\n\n")
_FIELD = re.compile(rb"(data|event|id|retry)(?::|$)|:")
# The standard passes over unknown fields. One with JSON in it is more likely a torn `data:`.
_UNKNOWN_FIELD = re.compile(rb'[a-z][\w-]*:[^{}\[\]"]*$')
_DATA_PREFIX = re.compile(rb"data:?[ \t]*")
_GLUED_DATA = re.compile(rb"data: ?[{\[]")
# `cat` leaves this where a file has no final line end.
_GLUED_FIELD = re.compile(rb"[}\]](?=(?:event|id|retry|):[^{}\[\]\"]*$)")
_LACKS_DATA = re.compile(rb"event(:[^{]*)?|data:? *")
_NEXT_FIELDS = (b"data:", b"data\n", b"id:", b"retry:", b":")
_KEEP_ALIVES = (b"ping", b"keepalive", b"keep-alive", b"heartbeat")


class SseEvents:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._started = False
        self._event_name = b""

    def is_at_field(self, head: bytes) -> bool:
        return bool(_FIELD.match(head) or (self._started and _UNKNOWN_FIELD.match(head)))

    def take_usual(self) -> Lines | None:
        """A shortcut for events as providers send them. It gives what `take` would give."""
        cursor = self._cursor
        if not self._started or self._event_name or not cursor.at_line_start:
            return None
        numbers, values = [], []
        size, line = 0, cursor.line
        while event := _USUAL_EVENT.match(cursor.data, size, cursor.limit):
            if not is_whole_value(value := event[2]):
                break
            line += bool(event[1])
            numbers.append(line)
            values.append(value)
            size, line = event.end(), line + 2
        if not values:
            return None
        cursor.skip_lines(size, line - cursor.line)
        return Lines(numbers, values)

    def take(self) -> Iterator[LogRecord | Unreadable]:
        """Read one field. Data that is not laid out as SSE is left at the cursor, as bare text."""
        cursor = self._cursor
        self._started = True
        line, end = cursor.line, cursor.line_end()
        if end is None:
            cursor.skip_line()
            yield too_long(line, cursor.limit)
        elif end == len(cursor.data) and _LACKS_DATA.fullmatch(cursor.data):
            cursor.skip(end)
            yield Unreadable(line, _NO_DATA)
        elif prefix := match_length(_DATA_PREFIX, cursor.data, 0, end):
            yield from self._data(prefix, end)
            self._event_name = b""
        elif cursor.data[0] == ord(":") and _is_end_of_json(bytes(cursor.data[:end])):
            cursor.skip(end)
            yield Unreadable(line, "the start of the line is missing")
        else:
            # A torn field or comment may have the next event on its line.
            glued = _GLUED_DATA.search(cursor.data, 1, end) if cursor.data[0] != ord(":") else None
            text = cursor.take(glued.start() if glued else end)
            if text.startswith(b"event"):
                if _is_fragment(self._event_name):
                    yield Unreadable(line, "the event before this one has no data")
                self._event_name = text[6:].strip()

    def _data(self, prefix: int, end: int) -> Iterator[LogRecord | Unreadable]:
        cursor = self._cursor
        line = cursor.line
        if not cursor.at_line_start:
            cursor.skip(prefix)
            return
        text = bytes(cursor.data[prefix:end]).rstrip()
        glued = _GLUED_FIELD.search(text, max(0, len(text) - 200))
        if glued and _is_event(text[: glued.end()]):
            text, end = text[: glued.end()], prefix + glued.end()
        if not text and _is_fragment(self._event_name) and not self._has_field_after(end):
            cursor.skip(end)
            yield Unreadable(line, _NO_DATA)
        elif not text or text in _KEEP_ALIVES or _is_keep_alive(self._event_name, text):
            cursor.skip(end)
        elif _is_event(text):
            cursor.skip(end)
            yield LogRecord(self._named(text), line)
        elif self._event_name == b"error" and not text.startswith(b"{"):
            cursor.skip(end)
            yield LogRecord(self._named(msgspec.json.encode(text.decode(errors="replace"))), line)
        elif self._has_field_after(end):
            yield from self._over_lines()
        else:
            cursor.skip(prefix)

    def _named(self, text: bytes) -> bytes:
        """Some servers say that an event is an error only in its name."""
        if self._event_name != b"error" or text == DONE or _says_error(text):
            return text
        return b'{"type":"error","error":%b}' % text

    def _has_field_after(self, end: int) -> bool:
        """Whether the event goes on after the line that ends at `end`."""
        cursor = self._cursor
        return any(cursor.starts_with(b"\n" + b" " * cursor.indent + f, end) for f in _NEXT_FIELDS)

    def _over_lines(self) -> Iterator[LogRecord | Unreadable]:
        cursor = self._cursor
        parts: list[tuple[int, bytes]] = []
        size = 0
        while (end := cursor.line_end()) is not None:
            goes_on = self._has_field_after(end)
            line, text = cursor.line, cursor.take(end)
            if prefix := match_length(_DATA_PREFIX, text):
                parts.append((line, text[prefix:].rstrip()))
                size += end + 100  # with what it costs to keep a part
            if not goes_on or size > cursor.limit or not cursor.skip_space():
                break
        joined = b"\n".join(text for _, text in parts)
        if is_whole_value(joined):
            yield LogRecord(self._named(joined), parts[0][0])
        else:
            yield from _without_blank_lines(parts)


def _is_event(text: bytes) -> bool:
    return text == DONE or (text.startswith(b"{") and is_whole_value(text))


def _is_fragment(event_name: bytes) -> bool:
    """Other events may lack data, as `event: done` does, but these exist only to carry it."""
    return event_name.endswith(b"delta")


def _is_end_of_json(comment: bytes) -> bool:
    """A record that has lost its start at a colon looks like a comment, but is no whole value."""
    if not comment.rstrip(b" \t,]").endswith(b"}"):
        return False
    words, brace, rest = comment.partition(b"{")
    if b'"' not in comment:
        return comment.count(b"}") > comment.count(b"{")
    return b'"' in words or not is_whole_value(brace + rest.rstrip(b" \t,]"))


def _says_error(text: bytes) -> bool:
    try:
        return is_error(outline_of(text))
    except ValueError:
        return False


def _is_keep_alive(event_name: bytes, text: bytes) -> bool:
    return event_name in _KEEP_ALIVES and b"{" not in text


def _without_blank_lines(parts: list[tuple[int, bytes]]) -> Iterator[LogRecord]:
    """Lines that are events by themselves, and each run between them for the engine to judge."""
    run: list[tuple[int, bytes]] = []
    for line, text in [*parts, (0, DONE)]:
        if _is_event(text):
            if run:
                yield LogRecord(b"\n".join(piece for _, piece in run), run[0][0])
                run = []
            if line:
                yield LogRecord(text, line)
        elif text:
            run.append((line, text))
