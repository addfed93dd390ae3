"""`--pick FIELD=POINTER`: a gateway's own log record, rewritten as a wrapped record.

Picked values are spliced as bytes, so no digit or repeated key is lost on the way.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec
from msgspec import Raw, Struct

from toolwire_workers.errors import UsageError, unknown
from toolwire_workers.files.cursor import Cursor
from toolwire_workers.files.json_values import is_whole_value
from toolwire_workers.files.records import LogRecord, one_by_one
from toolwire_workers.files.text_forms import read_text
from toolwire_workers.files.unpacking import JsonText, text_of

FIELDS = ("stream", "seq", "ts", "data", "dialect", "tools", "targets", "meta", "await_end", "end")

_POINTER = re.compile(r"(/([^~]|~[01])*)?")


class PickError(ValueError):
    """The record lacks what is to be picked. `stream` is its stream, if that could be picked."""

    def __init__(self, reason: str, stream: str | None = None) -> None:
        super().__init__(reason)
        self.stream = stream


class _Pick(Struct, frozen=True):
    pointer: str
    path: tuple[str, ...]


class Picker:
    def __init__(self, picks: Iterable[str]) -> None:
        self._picks: dict[str, _Pick] = {}
        self._always_ends = False
        for text in picks:
            if text == "end=true":  # each record holds a whole response
                self._always_ends = True
                continue
            field, pick = _parse(text)
            if self._picks.setdefault(field, pick) != pick:
                raise UsageError(f"--pick: {field} is picked twice")
        if self._always_ends and "end" in self._picks:
            raise UsageError("--pick: end is picked twice")
        # Without a pointer of its own, the event is the whole record.
        self._picks.setdefault("data", _Pick("", ()))

    def wrap(self, value: bytes) -> bytes:
        record = JsonText(value)
        try:
            found = {field: record.find(*pick.path) for field, pick in self._picks.items()}
        except ValueError:
            raise PickError("the record is not valid JSON, so nothing can be picked") from None
        fields = {field: Raw(text) for field, text in found.items() if text is not None}
        stream = self._stream(found["stream"]) if "stream" in found else None
        if stream is not None:
            fields["stream"] = Raw(msgspec.json.encode(stream))
        if "data" not in fields and not _is_marker(found):
            raise PickError(self._nothing_at("data"), stream)
        for field, convert in (("seq", _whole_number), ("ts", _milliseconds)):
            if field in fields:
                try:
                    fields[field] = Raw(b"%d" % convert(text_of(fields[field]) or b""))
                except (ValueError, OverflowError):
                    pointer = self._picks[field].pointer
                    raise PickError(f"the value at {pointer} cannot be {field}", stream) from None
        if (data := found["data"]) and data.startswith(b'"{'):
            fields["data"] = Raw(_split_back_to_back(data))
        if self._always_ends:
            fields["end"] = Raw(b"true")
        return msgspec.json.encode(fields)

    def _stream(self, found: bytes | None) -> str:
        try:
            if found and found[:1] in b'"-0123456789' and (text := text_of(found)):
                return text.decode()
        except ValueError:
            pass
        raise PickError(self._nothing_at("stream"))

    def _nothing_at(self, field: str) -> str:
        return f"the record has no {field} at {self._picks[field].pointer or 'its root'}"


def _parse(text: str) -> tuple[str, _Pick]:
    field, equals, pointer = text.partition("=")
    if not equals:
        raise UsageError(f"--pick {text}: expected FIELD=POINTER, such as data=/response")
    if field not in FIELDS:
        raise UsageError(f"--pick: {unknown('field', field, FIELDS)} (one of {', '.join(FIELDS)})")
    if not _POINTER.fullmatch(pointer):
        raise UsageError(
            f"--pick {text}: a JSON Pointer starts with /, and spells ~ as ~0 and / in a key as ~1"
        )
    steps = (step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])
    return field, _Pick(pointer, tuple(steps))


def _split_back_to_back(data: bytes) -> bytes:
    """Some gateways log a stream as one string of JSON events, with no SSE around them."""
    try:
        text = text_of(data) or b""
    except ValueError:
        return data
    if is_whole_value(text):
        return data
    records = list(one_by_one(read_text(Cursor([text.replace(b"\r", b"\n")], len(text)))))
    events = [record.value.decode() for record in records if isinstance(record, LogRecord)]
    return msgspec.json.encode(events) if len(events) == len(records) else data


def _is_marker(found: dict[str, bytes | None]) -> bool:
    """Whether a record with no event still counts in its stream, or ends it."""
    return any(found.get(field) not in (None, b"false") for field in ("seq", "end", "await_end"))


def _whole_number(text: bytes) -> int:
    if not text.isdigit():
        raise ValueError("not a whole number")
    return int(text)


def _milliseconds(text: bytes) -> int:
    """A number is in milliseconds already. A date without a zone is taken as UTC."""
    try:
        return int(float(text))
    except ValueError:
        moment = datetime.fromisoformat(text.decode())
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
