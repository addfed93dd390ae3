"""What the engine hands to whoever drives it, in the order in which it was decided."""

from typing import Any, Literal, TypeAlias

from msgspec import Struct

from toolwire.envelopes import CallEnvelope, EndEnvelope, ProgressEnvelope


class Emitted(Struct):
    """An envelope and its bytes. The offsets are those of its stream's first and last record."""

    envelope: CallEnvelope | EndEnvelope
    encoded: bytes
    first_offset: int
    last_offset: int
    last_time: float  # the last record's own, in ms


class DeadLetter(Struct):
    """A record that was not used. `reason` never quotes the record.

    `unreadable`: it could not be decoded. `late`: its place was taken, for it carries call data
    for an ended stream, or a `seq` that another record has. `unread_call`: it was used, but it
    holds what looks like a call in a field that its dialect does not know.
    """

    code: Literal["unreadable", "late", "unread_call"]
    reason: str
    stream: str | None
    offset: int
    source: Any


class Opened(Struct):
    """A stream began at this record. With `Ended`, all that recovery needs to journal."""

    stream: str
    offset: int
    clock: int
    source: Any


class Ended(Struct):
    """A stream ended. It follows the stream's envelopes, and must commit with them."""

    stream: str
    clock: int


Output: TypeAlias = Emitted | ProgressEnvelope | DeadLetter | Opened | Ended
