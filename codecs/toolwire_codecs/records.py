"""A Kafka value or a log line: a wrapped record, or a provider's bare events."""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import DecodeError, Meta, Raw, Struct

from toolwire_codecs import sse
from toolwire_codecs.dialect import ABSENT, Outline, argument_text, outline_of
from toolwire_codecs.findings import shorten
from toolwire_codecs.json.raw import decode_tolerantly
from toolwire_codecs.providers import detect
from toolwire_codecs.targets import Target

DONE = b"[DONE]"
QUOTED_DONE = b'"[DONE]"'
MAX_STREAM_NAME_BYTES = 1024
NEEDS_STREAM = "a wrapped record needs `stream`"
NO_TIME = -1
LATEST_TIME = 1 << 62

E = TypeVar("E")
Flag = Literal["lost", "mixed", "id_changed", "follows_cut"]

BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_STREAM_NAME = re.compile(rb'\s*\{\s*"stream"\s*:\s*("(?:[^"\\]|\\.){1,1024}")')
_WRAPPER_ONLY = ("data", "seq", "end", "await_end")


class Record(Struct, gc=False, omit_defaults=True):
    """The wrapped form. A bare record becomes one with its events as `data`."""

    stream: str | None = None
    seq: Annotated[int, Meta(ge=0)] | None = None
    ts: int | float | None = None
    data: Raw = ABSENT
    dialect: str | None = None
    tools: Raw = ABSENT
    targets: tuple[Target, ...] | None = None
    meta: Raw = ABSENT
    await_end: bool | None = None
    end: bool | Literal["abort"] | None = None
    flag: Flag | None = None


class PlainRecord(Struct, Generic[E], gc=False, forbid_unknown_fields=True):
    """Nearly every record. Decoding as this proves that there is nothing else to look at."""

    stream: str
    data: E
    seq: int | None = None
    ts: Annotated[int, Meta(ge=0, lt=LATEST_TIME)] = NO_TIME


class UnreadableError(ValueError):
    """A record cannot be used. The message names the cause and never quotes the record."""


_RECORD = msgspec.json.Decoder(Record)
_ITEMS = msgspec.json.Decoder(list[Raw])

decode_wrapped = _RECORD.decode


@cache
def plain_decoder(data: type) -> Callable[[bytes], PlainRecord[Any]]:
    return msgspec.json.Decoder(PlainRecord[data]).decode  # type: ignore[valid-type]


def read_record(value: bytes) -> Record:
    """Read a value of any form. `stream` is None for a bare one."""
    try:
        record = _RECORD.decode(value)
    except (ValueError, RecursionError):
        return _read_unusual(value.removeprefix(BYTE_ORDER_MARK))
    wrapper_fields = record.data or record.seq is not None or record.end or record.await_end
    if record.stream and (record.data or record.end or record.tools or record.await_end):
        return record
    if record.stream is None and not wrapper_fields:
        return Record(data=Raw(value))
    return _read_unusual(value)


def _read_unusual(value: bytes) -> Record:
    if not value.lstrip().startswith(b"{"):
        if not value.strip():
            raise UnreadableError("the record is empty")
        if value.strip() in (b"null", b"[]", b'""'):
            raise UnreadableError("the record holds no event")
        return Record(data=Raw(value))
    try:
        outline = outline_of(value)
        bare = bool(outline.type) or detect(outline) is not None
        if outline.text("stream") and ("data" in outline.fields or not bare):
            _refuse_misplaced_event(outline)
            return decode_tolerantly(_RECORD, value)
        if not bare and any(field in outline.fields for field in _WRAPPER_ONLY):
            return _unnamed_wrapper(value, "stream" in outline.fields)
    except DecodeError as error:
        raise UnreadableError(describe(error)) from None
    return Record(stream=outline.text("stream") or None, data=Raw(value))


def _refuse_misplaced_event(outline: Outline) -> None:
    if "data" not in outline.fields:
        for field, value in outline.fields.items():
            unknown = field not in Record.__struct_fields__ and bytes(value).startswith(b"{")
            if unknown and detect(outline_of(value)):
                raise UnreadableError("the provider's event must be under `data`")


def _unnamed_wrapper(value: bytes, has_stream: bool) -> Record:
    if has_stream:
        raise UnreadableError("`stream` must be a string that is not empty")
    record = decode_tolerantly(_RECORD, value)
    if not record.data:
        raise UnreadableError(NEEDS_STREAM)
    return record


def events_in(data: bytes | Raw, *, nesting: int = 3) -> list[bytes]:
    """The events in a record's data, each a JSON object or `DONE`."""
    text = bytes(data).strip()
    if text.startswith(b"{"):
        return [text]
    if text in (DONE, QUOTED_DONE):
        return [DONE]
    try:
        if text in (b"", b"null"):
            return []
        if nesting and text.startswith(b'"'):
            inner = argument_text(text).encode(errors="backslashreplace")
            return events_in(inner, nesting=nesting - 1)
        if nesting and (text.startswith(b"[") or sse.looks_like_sse(text)):
            items = decode_tolerantly(_ITEMS, text) if text[:1] == b"[" else sse.split_events(text)
            return [event for item in items for event in events_in(item, nesting=nesting - 1)]
    except (DecodeError, sse.SseError) as error:
        raise UnreadableError(describe(error)) from None
    raise UnreadableError("expected a JSON object, an array of them, or SSE text")


def salvage_stream(value: bytes) -> str | None:
    """The stream that an unreadable record names, if that much can be made out."""
    try:
        return outline_of(value).text("stream") or None
    except DecodeError:
        match = _STREAM_NAME.match(value)
    try:
        return argument_text(match[1]) if match else None
    except DecodeError:
        return None


def is_stream_name(name: str, max_encoded: int = 8 * MAX_STREAM_NAME_BYTES) -> bool:
    try:
        size = len(name.encode())
        return 0 < size <= MAX_STREAM_NAME_BYTES and len(msgspec.json.encode(name)) <= max_encoded
    except UnicodeEncodeError:
        return False


def describe(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "a field holds text that is not valid Unicode"
    # msgspec quotes the value of a bad enum, which is not ours to log.
    return shorten(re.sub(r"(?s)(Invalid enum value) .*( - at )", r"\1\2", str(error)), 300)
