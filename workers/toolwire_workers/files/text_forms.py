"""Telling the text forms apart. The choice is made anew at each record, so forms may be mixed."""

import re
from collections.abc import Iterator

from toolwire_workers.files.cursor import Cursor, match_length
from toolwire_workers.files.http_heads import STATUS_LINE, skip_error_page, skip_http_head
from toolwire_workers.files.json_lines import LineRuns
from toolwire_workers.files.json_values import Scanner, is_whole_value
from toolwire_workers.files.kafka_dumps import read_dumped
from toolwire_workers.files.records import (
    HttpResponse,
    LogRecord,
    Piece,
    Unreadable,
    failed_request,
    too_long,
)
from toolwire_workers.files.sse_events import DONE, SseEvents
from toolwire_workers.files.unpacking import text_of

_PUNCTUATION = re.compile(rb"[,\]\x1e]+|\[+(?=\[\[)|\[")
_TEXT_AFTER_BRACKET = re.compile(rb'\[[ \t]*[^\s\[\]{"]')
_KCAT_REMARK = b"% Reached end of topic "
# On a line that is over the limit, only values this small are worth the search for their end.
_SMALL_VALUE_BYTES = 1024 * 1024


def read_text(cursor: Cursor) -> Iterator[Piece]:
    forms = TextForms(cursor)
    while cursor.skip_space():
        yield from forms.step()
    yield from forms.finish()


class TextForms:
    """JSON lines, SSE, JSON over many lines, arrays of events and `curl -i` output."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._scanner = Scanner(cursor)
        self._runs = LineRuns(cursor)
        self._sse = SseEvents(cursor)
        self._in_json_lines = False
        self._open_arrays = 0

    def step(self) -> Iterator[Piece]:
        """Read what is at the cursor, which is at something other than white space."""
        cursor = self._cursor
        if self._in_json_lines and (lines := self._runs.take()):
            yield lines
            return
        self._in_json_lines = False
        first = cursor.data[0]
        if first == ord("{"):
            yield self._object()
        elif first == ord('"'):
            yield self._string()
        elif cursor.starts_with(DONE):
            yield LogRecord(DONE, cursor.line)
            cursor.skip(len(DONE))
        elif first in b"[,]\x1e" and not _TEXT_AFTER_BRACKET.match(cursor.head(20)):
            self._punctuation()
        elif lines := self._sse.take_usual():
            yield lines
        else:
            yield from self._text(cursor.head(200))

    def finish(self) -> Iterator[Unreadable]:
        """What is wrong with the way that the text ended."""
        yield from self._close_arrays()
        if damage := self._cursor.damage:
            yield Unreadable(self._cursor.line if self._cursor.position else 0, damage)

    def _close_arrays(self) -> Iterator[Unreadable]:
        if self._open_arrays:
            self._open_arrays = 0
            yield Unreadable(self._cursor.line, "the JSON array is cut off")

    def _object(self) -> LogRecord | Unreadable:
        cursor = self._cursor
        line, limit = cursor.line, None
        if cursor.at_line_start and not self._open_arrays:
            if (end := cursor.line_end()) is None:
                limit = min(cursor.limit, _SMALL_VALUE_BYTES)
            elif is_whole_value(text := bytes(cursor.data[:end])):
                cursor.skip(end)
                dumped = read_dumped(text, line)
                self._in_json_lines = dumped is None
                return dumped or LogRecord(text, line)
        value = self._scanner.take(limit, skip_excess=self._open_arrays > 0)
        if isinstance(value, Unreadable):
            return self._after_damage(value)
        return read_dumped(value, line) or LogRecord(value, line)

    def _string(self) -> LogRecord | Unreadable:
        """`"[DONE]"`, or an event that was encoded twice."""
        line, indent = self._cursor.line, self._cursor.indent
        value = self._scanner.take()
        if isinstance(value, Unreadable):
            return self._after_damage(value)
        try:
            text = text_of(value) or b""
        except ValueError:
            text = b""
        if text.lstrip().startswith((b"{", b"[", b"data:", b"event:")):
            return LogRecord(text, line)
        self._scanner.skip_to_next_record(indent)
        return Unreadable(line, "expected a JSON object or an SSE field, not a string")

    def _after_damage(self, problem: Unreadable) -> Unreadable:
        if self._cursor.at_line_start or not self._cursor.skip_space():
            self._open_arrays = 0  # their ends may be lost too, which needs no second report
        return problem

    def _punctuation(self) -> None:
        """Arrays are read an item at a time, so that their size does not matter."""
        text = self._cursor.take(match_length(_PUNCTUATION, self._cursor.data))
        self._open_arrays = max(0, self._open_arrays + text.count(b"[") - text.count(b"]"))

    def _text(self, head: bytes) -> Iterator[Piece]:
        cursor = self._cursor
        if status_line := STATUS_LINE.match(head):
            yield from self._close_arrays()
            yield HttpResponse()
            if (status := int(status_line[1])) >= 400:
                yield failed_request(cursor.line, status)
            skip_http_head(cursor)
            if status >= 300:
                skip_error_page(cursor)
        elif self._sse.is_at_field(head):
            yield from self._sse.take()
        elif head.startswith(_KCAT_REMARK) and b"{" not in head:
            cursor.skip_line()
        else:
            line, fits = cursor.line, cursor.line_end() is not None
            cursor.skip_line()
            problem = Unreadable(line, "expected a JSON object or an SSE field")
            yield problem if fits else too_long(line, cursor.limit)
