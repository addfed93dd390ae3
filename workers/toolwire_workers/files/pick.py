"""`--pick FIELD=POINTER`: a gateway's own log record, read as a wrapped record.

Picked values stay bytes, so no digit or repeated key is lost on the way.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Raw

from toolwire_codecs.json.pointer import format_pointer, parse_pointer
from toolwire_codecs.json.raw import JsonText, text_of
from toolwire_codecs.records import Record, UnreadableError, labelled
from toolwire_workers.errors import UsageError, unknown

FIELDS = ("stream", "seq", "ts", "data", "dialect", "tools", "targets", "meta", "await_end", "end")

_TYPES = {field.name: field.type for field in msgspec.structs.fields(Record)}


class Picker:
    def __init__(self, picks: Iterable[str]) -> None:
        self._picks: dict[str, tuple[str, ...]] = {}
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
        self._picks.setdefault("data", ())

    def read(self, value: bytes, stream: str | None = None, seq: int | None = None) -> Record:
        """Stands in for `read_record`. Raises `UnreadableError`."""
        try:
            document = JsonText(value)
            found = {field: document.find(*path) for field, path in self._picks.items()}
        except ValueError:
            reason = "the record is not valid JSON, so nothing can be picked"
            raise UnreadableError(reason, stream) from None
        record = Record(end=self._always_ends or None)
        if "stream" in found:
            record.stream = _name(found.pop("stream"))
            if not record.stream:
                reason = f"the record has no stream at {self._place('stream')}"
                raise UnreadableError(reason, stream)
        owner = record.stream or stream
        for field, text in found.items():
            try:
                if text is not None:
                    setattr(record, field, _value(field, text))
            except (ValueError, OverflowError):
                reason = f"the value at {self._place(field)} cannot be {field}"
                raise UnreadableError(reason, owner) from None
        # A record with no event may still count in its stream, or end it.
        is_marker = record.seq is not None or record.await_end or (found.get("end") and record.end)
        if not (record.data or is_marker):
            raise UnreadableError(f"the record has no data at {self._place('data')}", owner)
        return labelled(record, stream, seq)

    def _place(self, field: str) -> str:
        return format_pointer(self._picks[field]) or "its root"


def milliseconds_of(iso_time: str) -> int:
    """A time without a zone is taken as UTC. Raises `ValueError`."""
    moment = datetime.fromisoformat(iso_time)
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def _parse(text: str) -> tuple[str, tuple[str, ...]]:
    field, equals, pointer = text.partition("=")
    if not equals:
        raise UsageError(f"--pick {text}: expected FIELD=POINTER, such as data=/response")
    if field not in FIELDS:
        raise UsageError(f"--pick: {unknown('field', field, FIELDS)} (one of {', '.join(FIELDS)})")
    try:
        return field, parse_pointer(pointer)
    except ValueError as error:
        raise UsageError(f"--pick {text}: {error}") from None


def _name(text: bytes | None) -> str:
    """A string or a number. Empty for anything else."""
    try:
        return (text_of(text) or b"").decode() if text and text[:1] in b'"-0123456789' else ""
    except ValueError:
        return ""


def _value(field: str, text: bytes) -> Any:
    if field == "seq":
        if not (digits := text_of(text) or b"").isdigit():
            raise ValueError("not a whole number")
        return int(digits)
    if field == "ts":
        time = (text_of(text) or b"").decode()
        try:
            return int(float(time))
        except ValueError:
            return milliseconds_of(time)
    return Raw(text) if _TYPES[field] is Raw else msgspec.json.decode(text, type=_TYPES[field])
