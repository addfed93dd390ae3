"""VCR.py's YAML cassettes, one interaction at a time, each respelled as JSON.

Only YAML's parser is used. No tag is ever constructed, and numbers stay as they were written.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from toolwire_workers.files.cursor import Cursor
from toolwire_workers.files.exchanges import BINARY_KEY
from toolwire_workers.files.records import LogRecord, Unreadable, too_long

_JSON_LITERAL = re.compile(r"null|true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_MAX_DEPTH = 300


class _TooLongError(Exception):
    pass


def read_interactions(cursor: Cursor) -> Iterator[LogRecord | Unreadable]:
    """Read the rest of the text as a cassette."""
    first_line = cursor.line
    source = _Source(cursor)
    events: Iterator[Any] = yaml.parse(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    speller = _Speller(cursor.limit)
    line, depth, key = first_line, 0, ""
    try:
        for event in events:
            line = first_line + event.start_mark.line
            source.allowance = cursor.limit
            if isinstance(event, yaml.MappingStartEvent) and depth == 2 and key == "interactions":
                yield LogRecord(speller.spell(event, events), line)
            elif isinstance(event, yaml.ScalarEvent) and depth == 1:
                key = event.value
            elif (depth := depth + _depth_change(event)) > _MAX_DEPTH:
                raise yaml.YAMLError
    except _TooLongError:
        yield too_long(line, cursor.limit)
    except yaml.YAMLError:
        yield Unreadable(line, "the cassette's YAML is cut off or damaged from here on")
    while source.read_on():
        pass


class _Source:
    """The cursor as a file. `allowance` bounds how much the parser can be holding."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self.allowance = cursor.limit

    def read(self, size: int = -1, /) -> bytes:
        if self.allowance < -2 * size:
            raise _TooLongError
        self.allowance -= len(text := self.read_on(size))
        return text

    def read_on(self, size: int = 1 << 16) -> bytes:
        self._cursor.need(size)
        return self._cursor.take(min(size, len(self._cursor.data)))


class _Speller:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._anchors: dict[str, bytes] = {}
        self._anchored_bytes = 0

    def spell(self, event: Any, events: Iterator[Any], depth: int = 0) -> bytes:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise yaml.YAMLError
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            text = _scalar(event)
        elif depth < _MAX_DEPTH:
            text = self._collection(isinstance(event, yaml.MappingStartEvent), events, depth)
        else:
            raise yaml.YAMLError
        if event.anchor:
            self._anchored_bytes += len(text)
            if self._anchored_bytes > 4 * self._limit:
                raise _TooLongError
            self._anchors[event.anchor] = text
        return text

    def _collection(self, is_mapping: bool, events: Iterator[Any], depth: int) -> bytes:
        text = bytearray()
        count = 0
        while not isinstance(event := next(events), yaml.CollectionEndEvent):
            part = self.spell(event, events, depth + 1)
            is_key = is_mapping and count % 2 == 0
            if is_key and not part.startswith(b'"'):
                part = msgspec.json.encode(part.decode())
            text += part + (b":" if is_key else b",")
            count += 1
            if len(text) > self._limit:
                raise _TooLongError
        return (b"{%b}" if is_mapping else b"[%b]") % text[:-1]


def _scalar(event: yaml.ScalarEvent) -> bytes:
    if event.tag and event.tag.endswith("binary"):
        return msgspec.json.encode({BINARY_KEY: "".join(event.value.split())})
    if not event.style and not event.tag and _JSON_LITERAL.fullmatch(event.value):
        return event.value.encode()
    return msgspec.json.encode(event.value)


def _depth_change(event: yaml.Event) -> int:
    return isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
