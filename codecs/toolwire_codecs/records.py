"""A Kafka value or a line of a log as a `Record`, and the events that a record holds."""

import re
from collections.abc import Callable
from io import BytesIO
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import DecodeError, Meta, Raw, Struct

from toolwire_codecs import framing
from toolwire_codecs.dialect import ABSENT, Outline, outline_of
from toolwire_codecs.findings import UnreadableError as UnreadableError
from toolwire_codecs.findings import shorten
from toolwire_codecs.framing import DONE
from toolwire_codecs.json.raw import decode_tolerantly, items, string, text_of, without_mark
from toolwire_codecs.providers import DIALECTS, detect
from toolwire_codecs.targets import Target

QUOTED_DONE = b'"[DONE]"'
MAX_STREAM_NAME_BYTES = 1024
NEEDS_STREAM = "a wrapped record needs `stream`"

Flag = Literal["lost", "mixed", "id_changed", "follows_cut"]

_STREAM_NAME = re.compile(rb'\s*\{\s*"stream"\s*:\s*("(?:[^"\\]|\\.){1,1024}")')
_WRAPPER_ONLY = ("data", "seq", "end", "await_end")
_UNWRAPPERS = [dialect.unwrap for dialect in DIALECTS.values() if dialect.unwrap]
_MAX_NESTING = 3  # of arrays, strings and wrappers around an event


class Record(Struct, gc=False, omit_defaults=True):
    """The wrapped form, format 1. A bare record becomes one with its events as `data`.

    `data` is JSON, but for a bare Kafka value that is SSE text. Until it is given a name,
    `stream` is None for a bare record and empty for a wrapped one.
    """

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
    unless_finished: bool | None = None  # qualifies the flag `lost`

    @property
    def is_loss_notice(self) -> bool:
        """It only tells of a loss, and has no place among its stream's records."""
        return self.flag == "lost" and self.seq is None and not (self.data or self.end)


class _UsualRecord(Record, forbid_unknown_fields=True, kw_only=True):
    """Decoding as this proves that a value is wrapped and named, and holds nothing else."""

    stream: Annotated[str, Meta(min_length=1)]


class _BareEvent(Struct, gc=False):
    """Decoding as this proves that an object is no wrapped record."""

    stream: None = None
    data: None = None
    seq: None = None
    end: None = None
    await_end: None = None


# One JSON object, `DONE`, or the error that stands in the place of an event.
EventText: TypeAlias = bytes | UnreadableError
RecordReader: TypeAlias = Callable[[bytes, str | None, int | None], Record]

_RECORD = msgspec.json.Decoder(Record)
_BARE = msgspec.json.Decoder(_BareEvent)
_USUAL = msgspec.json.Decoder(_UsualRecord)


def read_record(value: bytes, stream: str | None = None, seq: int | None = None) -> Record:
    """Read a value of any form. `stream` and `seq` are for one that does not name itself."""
    try:
        return _USUAL.decode(value)
    except (ValueError, RecursionError):
        pass
    try:
        return labelled(_read_unusual(without_mark(value).strip()), stream, seq)
    except (UnreadableError, DecodeError) as error:
        raise UnreadableError(describe(error), stream, salvage_stream(value)) from None


def read_usual_lines(text: bytes) -> tuple[list[Record], list[int]] | None:
    """`read_record` for each line in one call, and its size, if all are wrapped and named."""
    try:
        records: list[Record] = _USUAL.decode_lines(text)  # type: ignore[assignment]
    except (ValueError, RecursionError):
        return None
    sizes = list(map(len, BytesIO(text)))
    return (records, sizes) if len(records) == len(sizes) else None


def labelled(record: Record, stream: str | None, seq: int | None) -> Record:
    """A record's own name and number outrank those that came beside it."""
    if stream and not record.stream:
        record.stream, record.seq = stream, seq if record.seq is None else record.seq
    return record


def _read_unusual(value: bytes) -> Record:
    if not value.startswith(b"{"):
        if not value:
            raise UnreadableError("the record is empty")
        if value in (b"null", b"[]", b'""'):
            raise UnreadableError("the record holds no event")
        return Record(data=as_data(value))
    try:
        _BARE.decode(value)
        return Record(data=Raw(value))
    except (ValueError, RecursionError):
        outline = outline_of(value)
    fields = outline.fields
    name = outline.text("stream")
    is_event = bool(outline.type) or detect(outline) is not None
    if name and ("data" in fields or not is_event):
        _refuse_misplaced_event(outline)
        return decode_tolerantly(_RECORD, value)
    if is_event or fields.keys().isdisjoint(_WRAPPER_ONLY):
        return Record(stream=name or None, data=Raw(value))
    if "stream" in fields:
        raise UnreadableError("`stream` must be a string that is not empty")
    record = decode_tolerantly(_RECORD, value)
    if not record.data:
        raise UnreadableError(NEEDS_STREAM)
    record.stream = ""
    return record


def _refuse_misplaced_event(outline: Outline) -> None:
    if "data" not in outline.fields:
        for field, value in outline.fields.items():
            unknown = field not in Record.__struct_fields__ and bytes(value).startswith(b"{")
            if unknown and detect(outline_of(value)):
                raise UnreadableError("the provider's event must be under `data`")


def events_in(data: bytes | Raw, nesting: int = 0) -> list[EventText]:
    """The events in a record's data: one, an array of them, or text in any form that is framed."""
    text = bytes(data).strip()
    try:
        if text.startswith(b"{"):
            return _opened(text, nesting)
        if text in (DONE, QUOTED_DONE):
            return [DONE]
        if text in (b"", b"null"):
            return []
        if text.startswith(b"[") and text.endswith(b"]"):
            if nesting >= _MAX_NESTING:
                raise UnreadableError("expected a JSON object, an array of them, or SSE text")
            return [event for item in items(text) for event in events_in(item, nesting + 1)]
        if text.startswith(b'"'):
            text = text_of(text) or b""
    except ValueError as error:
        return [UnreadableError(describe(error))]
    return events_of(framing.frames_in(text), nesting + 1)


def events_of(frames: list[framing.Frame], nesting: int = 0) -> list[EventText]:
    """The frames of one response's body, as its events."""
    events: list[EventText] = []
    for frame in frames:
        if isinstance(frame, framing.Event):
            events += events_in(frame.text, nesting)
        elif isinstance(frame, framing.Loss):
            events.append(UnreadableError(frame.reason))
        else:
            events.append(UnreadableError("expected a response's body, without its HTTP head"))
    return events


def _opened(event: bytes, nesting: int) -> list[EventText]:
    for unwrap in _UNWRAPPERS:
        if nesting < _MAX_NESTING and (inside := unwrap(event)) is not None:
            return events_of(framing.frames_in(inside), nesting + 1)
    return [event]


def as_data(event: bytes) -> Raw:
    """An event as a record's `data`."""
    return Raw(QUOTED_DONE if event == DONE else event)


def salvage_stream(value: bytes) -> str | None:
    """The stream that a value names, if that much can be made out. It may be cut off."""
    try:
        return outline_of(value).text("stream") or None
    except DecodeError:
        match = _STREAM_NAME.match(value)
    try:
        return string(match[1]) if match else None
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
