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


class Intake:
    """Takes SDK objects, dicts, and chunks of a body as bytes or text."""

    def __init__(self) -> None:
        self._framer: Framer | None = None
        self._first_line: bytes | None = b""  # until it is known whether chunks are lines
        self._line_end = b""

    def feed(self, item: Any) -> list[EventText]:
        if isinstance(item, str):
            item = item.encode(errors="surrogatepass")
        if isinstance(item, bytes | bytearray | memoryview):
            self._framer = self._framer or Framer()
            return events_of(self._framer.feed(self._with_line_ends(bytes(item))))
        # Text that came before an object is over, and must not be overtaken by it.
        events = self.close()
        try:
            return events + events_in(encode_event(item) or b"")
        except UnreadableError as error:
            return [*events, error]

    def close(self) -> list[EventText]:
        framer, self._framer = self._framer, None
        frames = framer.close() if framer else []
        for loss in frames:
            if isinstance(loss, Loss) and loss.line > 1:
                loss.reason = f"the body stops in the middle of an event: {loss.reason}"
        return events_of(frames)

    def _with_line_ends(self, chunk: bytes) -> bytes:
        """`iter_lines()` takes them off. It shows when a field follows a line that is whole."""
        first = self._first_line
        if first is None:
            return chunk + self._line_end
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
        return self._number(Record(data=as_data(event)))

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
