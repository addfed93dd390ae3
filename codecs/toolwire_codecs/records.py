"""A Kafka value or a line of a log as a `Record`, and the events that a record holds."""

import re
from functools import cache
from io import BytesIO
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import DecodeError, Meta, Raw, Struct

from toolwire_codecs import framing
from toolwire_codecs.dialect import ABSENT, Outline, outline_of
from toolwire_codecs.findings import UnreadableError as UnreadableError
from toolwire_codecs.findings import shorten
from toolwire_codecs.framing import DONE
from toolwire_codecs.json.lexer import MAX_VALUES, TOO_MANY_VALUES, count_values
from toolwire_codecs.json.raw import decode_tolerantly, items, string, text_of, without_mark
from toolwire_codecs.limits import MAX_RECORD_EVENTS
from toolwire_codecs.providers import DIALECTS, detect
from toolwire_codecs.targets import Target

QUOTED_DONE = b'"[DONE]"'
MAX_STREAM_NAME_BYTES = 1024
NEEDS_STREAM = "a wrapped record needs `stream`"

Flag = Literal["lost", "mixed", "id_changed", "follows_cut"]

_STREAM_NAME = re.compile(rb'\s*\{\s*"stream"\s*:\s*("(?:[^"\\]|\\.){1,1024}")')
_WRAPPER_ONLY = ("data", "seq", "end", "await_end")
_WRAPPINGS = [dialect.wrapping for dialect in DIALECTS.values() if dialect.wrapping]
# An object that is no wrapper around other events.
_IS_PLAIN = re.compile(rb"(?!%b)\{" % b"|".join(each.start.pattern for each in _WRAPPINGS)).match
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


@cache
def bare_decoder(decoder: msgspec.json.Decoder[Any]) -> msgspec.json.Decoder[Any]:
    """Takes the events that `decoder` takes, but none that could be a wrapped record."""
    fields: list[Any] = [(name, None, None) for name in _BareEvent.__struct_fields__]
    fields += [(name, str | None, None) for name in ("object", "model")]  # read of any bare event
    shape: Any = decoder.type
    if "choices" not in shape.__struct_fields__:
        fields.append(("choices", None, None))  # `detect` would take it for Chat's
    return msgspec.json.Decoder(msgspec.defstruct("Bare", fields, bases=(shape,), kw_only=True))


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
        unknown = (bytes(v) for k, v in outline.fields.items() if k not in Record.__struct_fields__)
        # As one array, so that one limit holds for them all.
        for event in events_in(b"[%b]" % b",".join(value for value in unknown if b"{" in value)):
            if isinstance(event, bytes) and event != DONE and detect(outline_of(event)):
                raise UnreadableError("the provider's event must be under `data`")


def events_in(data: bytes | Raw, limit: int = MAX_RECORD_EVENTS) -> list[EventText]:
    """The events in a record's data: one, an array of them, or text in any form that is framed.

    Data that is past a limit gives one error and no event.
    """
    text = bytes(data)
    if text == QUOTED_DONE:
        return [DONE]
    if len(text) <= MAX_VALUES and _IS_PLAIN(text):
        return [text.rstrip()]
    unpacker = _Unpacker(limit)
    try:
        unpacker.add(unpacker.counted(text), 0)
    except _PastLimitError as error:
        return [UnreadableError(str(error))]
    return unpacker.events


def events_of(frames: list[framing.Frame]) -> list[EventText]:
    """The frames of one response's body, as its events."""
    events: list[EventText] = []
    for frame in frames:
        if not isinstance(frame, framing.Event):
            events.append(_no_event(frame))
        elif len(frame.text) <= MAX_VALUES and _IS_PLAIN(frame.text):
            events.append(frame.text)
        else:
            events += events_in(frame.text)
    return events


def _no_event(frame: framing.Frame) -> UnreadableError:
    if isinstance(frame, framing.Loss):
        return UnreadableError(frame.reason)
    return UnreadableError("expected a response's body, without its HTTP head")


class _PastLimitError(Exception):
    pass


class _Unpacker:
    """Opens the arrays, strings and wrappers of one record, with one limit for them all."""

    __slots__ = ("_limit", "_pieces", "_turns", "_uncounted", "_values", "events")

    def __init__(self, limit: int) -> None:
        self.events: list[EventText] = []
        self._limit = limit
        self._pieces = self._turns = self._values = 0
        self._uncounted = MAX_VALUES  # so few bytes cannot hold too many

    def counted(self, text: bytes) -> bytes:
        """For the data itself, and for each text that was hidden in a string."""
        if len(text) <= self._uncounted:
            self._uncounted -= len(text)
            return text
        self._values += count_values(text)
        if self._values > MAX_VALUES:
            raise _PastLimitError(f"the record is too large: {TOO_MANY_VALUES}")
        return text

    def add(self, text: bytes, nesting: int) -> None:
        text = text.strip()
        try:
            if text.startswith(b"{"):
                self._add_object(text, nesting)
            elif text in (DONE, QUOTED_DONE):
                self.events.append(DONE)
            elif text.startswith(b"[") and text.endswith(b"]"):
                if nesting >= _MAX_NESTING:
                    raise UnreadableError("expected a JSON object, an array of them, or SSE text")
                members = items(text)
                self._count(len(members))
                for member in map(bytes, members):
                    if _IS_PLAIN(member):
                        self.events.append(member)
                    else:
                        self.add(member, nesting + 1)
            elif text.startswith(b'"'):
                self._add_framed(self.counted(text_of(text) or b""), nesting + 1)
            elif text not in (b"", b"null"):
                self._add_framed(text, nesting + 1)
        except ValueError as error:
            self.events.append(UnreadableError(describe(error)))

    def _add_object(self, event: bytes, nesting: int) -> None:
        for wrapping in _WRAPPINGS if nesting < _MAX_NESTING else ():
            if wrapping.start.match(event) and (inside := wrapping.open(event)) is not None:
                self._pieces -= 1  # it counts as what is inside it
                self._add_framed(self.counted(inside), nesting + 1)
                return
        self.events.append(event)

    def _add_framed(self, text: bytes, nesting: int) -> None:
        framer = framing.Framer()
        framer.turns = self._turns
        frames, self._turns = framer.read_whole(text, self._limit), framer.turns
        self._count(self._limit + 1 if frames is None else len(frames))
        for frame in frames or ():
            if isinstance(frame, framing.Event):
                self.add(frame.text, nesting)
            else:
                self.events.append(_no_event(frame))

    def _count(self, pieces: int) -> None:
        self._pieces += pieces
        if self._pieces > self._limit:
            raise _PastLimitError(framing.too_many_events(self._limit))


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


def is_stream_name(name: str, max_envelope_bytes: int = 32 * MAX_STREAM_NAME_BYTES) -> bool:
    try:
        size, encoded = len(name.encode()), len(msgspec.json.encode(name))
        return 0 < size <= MAX_STREAM_NAME_BYTES and encoded <= max_envelope_bytes // 4
    except UnicodeEncodeError:
        return False


def describe(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "a field holds text that is not valid Unicode"
    # msgspec quotes the value of a bad enum, which is not ours to log.
    return shorten(re.sub(r"(?s)(Invalid enum value) .*( - at )", r"\1\2", str(error)), 300)
