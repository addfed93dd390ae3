"""Whatever a response is made of, as numbered records. The publisher shares this."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import DecodeError, Raw

from toolwire.library.objects import encode_event, encode_value
from toolwire_codecs.dialect import ABSENT
from toolwire_codecs.framing import Framer, Loss
from toolwire_codecs.json.raw import is_json
from toolwire_codecs.json.values import compact_member
from toolwire_codecs.records import (
    MAX_STREAM_NAME_BYTES,
    EventText,
    Record,
    UnreadableError,
    as_data,
    events_in,
    events_of,
    is_stream_name,
)
from toolwire_codecs.targets import Target

_OTHER_FIELDS = (b"event:", b"id:", b"retry:", b":")
_TEXT = (bytes, str, bytearray, memoryview)
_ITEM_OVERHEAD = 8


class Intake:
    """Takes SDK objects, dicts, and chunks of a body as bytes or text.

    `feed` gives an item's events at once. It costs less to `add` several items and then `take`.
    """

    def __init__(self) -> None:
        self._framer: Framer | None = None
        self._first_line: bytes | None = b""  # until it is known whether chunks are lines
        self._line_end = b""
        self._chunks: list[bytes] = []  # not yet framed
        self._events: list[EventText] = []
        self._size = 0

    def feed(self, item: Any) -> list[EventText]:
        self.add(item)
        return self.take()

    def add(self, item: Any) -> int:
        """Returns about how many bytes wait to be taken. The item itself is not kept."""
        if isinstance(item, _TEXT):
            if type(item) is not bytes:
                item = item.encode(errors="surrogatepass") if isinstance(item, str) else bytes(item)
            first = self._first_line
            text = item + self._line_end if first is None else self._with_line_ends(first, item)
            self._chunks.append(text)
        else:
            if self._chunks or self._framer:
                # Text that came before an object is over, and must not be overtaken by it.
                self._size, self._events = self._size, self.close()  # all of it still waits
            try:
                text = encode_event(item) or b""
                self._events += events_in(text)
            except UnreadableError as error:
                text = b""
                self._events.append(error)
        self._size += len(text) + _ITEM_OVERHEAD
        return self._size

    def take(self) -> list[EventText]:
        """The events that are whole."""
        events, self._events, self._size = self._events, [], 0
        if self._chunks:
            self._framer = self._framer or Framer()
            events += events_of(self._framer.feed(b"".join(self._chunks)))
            self._chunks.clear()
        return events

    def close(self) -> list[EventText]:
        """All the events that are left."""
        events = self.take()
        framer, self._framer = self._framer, None
        frames = framer.close() if framer else []
        for loss in frames:
            if isinstance(loss, Loss) and loss.line > 1:
                loss.reason = f"the body stops in the middle of an event: {loss.reason}"
        return events + events_of(frames)

    def _with_line_ends(self, first: bytes, chunk: bytes) -> bytes:
        """`iter_lines()` takes them off. It shows when a field follows a line that is whole."""
        if b"\n" in chunk or b"\r" in chunk or first[:1] in (b"{", b"[") or len(first) > 1 << 20:
            self._first_line = None
        elif chunk.startswith((b"data:", b"event:")) and _is_whole_line(first):
            self._first_line, self._line_end = None, b"\n"
            return b"\n%b\n" % chunk
        else:
            self._first_line = first + chunk
        return chunk


class Numbering:
    """Writes one stream's records. Until its `end` record, no call is released."""

    def __init__(self, stream: str) -> None:
        self.stream = stream
        self._seq = 0

    def opening(
        self, meta: bytes = b"", tools: bytes = b"", targets: Iterable[Target] | None = None
    ) -> Record:
        record = Record(await_end=True, targets=None if targets is None else tuple(targets))
        record.meta = Raw(meta) if meta else ABSENT
        record.tools = Raw(tools) if tools else ABSENT
        return self._number(record)

    def event(self, event: EventText) -> Record:
        if isinstance(event, UnreadableError):
            return self._number(Record(flag="lost"))
        self._seq += 1
        return Record(self.stream, self._seq - 1, None, as_data(event))

    def ending(self, end: Literal[True, "abort"], *, lost: bool = False) -> Record:
        return self._number(Record(end=end, flag="lost" if lost else None))

    def _number(self, record: Record) -> Record:
        record.stream, record.seq = self.stream, self._seq
        self._seq += 1
        return record


def check_stream_name(name: str) -> str:
    if not (isinstance(name, str) and is_stream_name(name)):
        raise ValueError(f"stream must be text of 1 to {MAX_STREAM_NAME_BYTES} bytes")
    return name


def encode_meta(meta: Any) -> bytes:
    try:
        return b"" if meta is None else compact_member(Raw(encode_value(meta)), "meta")
    except (UnreadableError, DecodeError) as error:
        raise ValueError(f"meta cannot be used: {error}") from None


def _is_whole_line(line: bytes) -> bool:
    if line.startswith(b"data:"):
        return line.endswith(b"}") and is_json(line[5:], tolerant=True)
    return line.startswith(_OTHER_FIELDS)
