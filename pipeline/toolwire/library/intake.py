"""Whatever a response is made of, as numbered wrapped records. The publisher shares this."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import DecodeError, Raw

from toolwire.library.framing import Event, Framer
from toolwire.library.objects import encode_event, encode_value
from toolwire_codecs.dialect import ABSENT
from toolwire_codecs.json.values import compact_member, encode
from toolwire_codecs.records import (
    DONE,
    MAX_STREAM_NAME_BYTES,
    QUOTED_DONE,
    Record,
    UnreadableError,
    is_stream_name,
)
from toolwire_codecs.targets import Target

_DONE = Raw(QUOTED_DONE)


class Intake:
    """Takes SDK objects, dicts, and chunks of a body as bytes or text."""

    def __init__(self) -> None:
        self._framer = Framer()

    def feed(self, item: Any) -> list[Event]:
        if isinstance(item, str):
            item = item.encode(errors="surrogatepass")
        if isinstance(item, bytes | bytearray | memoryview):
            return self._framer.feed(bytes(item))
        # Text that came before an object is over, and must not be overtaken by it.
        events = self._framer.close()
        try:
            event = encode_event(item)
        except UnreadableError as error:
            return [*events, error]
        return events if event is None else [*events, event]

    def close(self) -> list[Event]:
        return self._framer.close()


class Numbering:
    """Writes one stream's records. Until its `end` record, no call is released."""

    def __init__(self, stream: str) -> None:
        self.stream = stream
        self._seq = 0

    def opening(
        self, meta: bytes = b"", tools: bytes = b"", targets: Iterable[Target] | None = None
    ) -> bytes:
        record = Record(await_end=True, targets=None if targets is None else tuple(targets))
        record.meta = Raw(meta) if meta else ABSENT
        record.tools = Raw(tools) if tools else ABSENT
        return self._number(record)

    def event(self, event: Event) -> bytes:
        if isinstance(event, UnreadableError):
            return self._number(Record(flag="lost"))
        return self._number(Record(data=_DONE if event == DONE else Raw(event)))

    def ending(self, end: Literal[True, "abort"], *, lost: bool = False) -> bytes:
        return self._number(Record(end=end, flag="lost" if lost else None))

    def _number(self, record: Record) -> bytes:
        record.stream, record.seq = self.stream, self._seq
        self._seq += 1
        return encode(record)


def check_stream_name(name: str) -> str:
    if not (isinstance(name, str) and is_stream_name(name)):
        raise ValueError(f"stream must be text of 1 to {MAX_STREAM_NAME_BYTES} bytes")
    return name


def encode_meta(meta: Any) -> bytes:
    try:
        return b"" if meta is None else compact_member(Raw(encode_value(meta)), "meta")
    except (UnreadableError, DecodeError) as error:
        raise ValueError(f"meta cannot be used: {error}") from None
