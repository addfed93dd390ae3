"""YAML cassettes, one interaction at a time, each respelled as JSON.

Only YAML's parser is used. No tag is ever constructed, and numbers stay as they were written.
"""

import re
from collections import deque
from collections.abc import Iterator
from io import BufferedReader, TextIOWrapper
from typing import Any

import msgspec
import yaml

from toolwire_codecs.framing import Entry, Loss, too_long
from toolwire_workers.files.exchanges import BINARY_KEY, CASSETTE_KEYS
from toolwire_workers.files.opening import ChunkFile

_JSON_LITERAL = re.compile(r"null|true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_LISTS = ("interactions", "http_interactions")
_INTERACTION = yaml.MappingStartEvent | yaml.ScalarEvent  # one that is cut in its first key is text
_MAX_DEPTH = 300


class _TooLongError(Exception):
    pass


def read_interactions(chunks: Iterator[bytes], limit: int) -> Iterator[Entry | Loss]:
    """Read all of the text as a cassette."""
    source = _Source(chunks, limit)
    events: Iterator[Any] = yaml.parse(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    speller = _Speller(limit)
    line, depth, key = 1, 0, ""
    try:
        for event in events:
            line = _line_of(event)
            source.allowance = limit
            if depth == 2 and key in _LISTS and isinstance(event, _INTERACTION):
                yield Entry(line, speller.spell(event, events), CASSETTE_KEYS)
                line = max(line, speller.end_line)
            elif isinstance(event, yaml.ScalarEvent) and depth == 1:
                key = event.value
            elif (depth := depth + _depth_change(event)) > _MAX_DEPTH:
                raise yaml.YAMLError
    except _TooLongError:
        yield Loss(line, f"{too_long(limit)}, and the rest of the cassette is not read")
    except yaml.YAMLError:
        yield Loss(line, "the cassette's YAML is cut off or damaged from here on")
    deque(chunks, maxlen=0)  # what follows the damage is no log of another form


class _Source:
    """`allowance` bounds how much the parser can be holding."""

    def __init__(self, chunks: Iterator[bytes], allowance: int) -> None:
        # Latin-1 keeps every byte, and text knows all three kinds of line end.
        self._file = TextIOWrapper(BufferedReader(ChunkFile(chunks)), "latin-1", newline="")
        self.allowance = allowance

    def read(self, size: int = -1, /) -> bytes:
        if self.allowance < -2 * size:
            raise _TooLongError
        # A line at a time, since the parser refuses the whole of a read that has a bad byte.
        self.allowance -= len(text := self._file.readline(size))
        return text.encode("latin-1")


class _Speller:
    def __init__(self, limit: int) -> None:
        self.end_line = 0  # where the latest collection ended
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
        self.end_line = _line_of(event)
        return (b"{%b}" if is_mapping else b"[%b]") % text[:-1]


def _scalar(event: yaml.ScalarEvent) -> bytes:
    if event.tag and event.tag.endswith("binary"):
        return msgspec.json.encode({BINARY_KEY: "".join(event.value.split())})
    if not event.style and not event.tag and _JSON_LITERAL.fullmatch(event.value):
        return event.value.encode()
    return msgspec.json.encode(event.value)


def _line_of(event: yaml.Event) -> int:
    return 1 + event.start_mark.line if event.start_mark else 0


def _depth_change(event: yaml.Event) -> int:
    return isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
