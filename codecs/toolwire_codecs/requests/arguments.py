"""A call's arguments in history, where even broken text must stay replayable."""

import msgspec
from msgspec import Raw, Struct, structs

from toolwire_codecs.findings import Fault, shorten
from toolwire_codecs.json.values import Decoded, decode, encode
from toolwire_codecs.requests.fields import HistoryError, opening
from toolwire_codecs.shapes import WireArguments, wire_arguments

MAX_DEPTH = 128
_BROKEN_TEXT_LIMIT = 2000


class Arguments(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Arguments as they were given, never wrapped and never unwrapped.

    `json` is any JSON value. Free text is a JSON string, and so is text that the decoder refused,
    for the reason in `fault`. `spelling` is the model's own text where it differs from `json`.
    """

    json: Raw
    spelling: str | None = None
    free_text: bool = False
    fault: str | None = None

    def __post_init__(self) -> None:
        decoded = _decode(bytes(self.json).decode())
        if isinstance(decoded, Fault):
            raise HistoryError(decoded.message)
        if (self.free_text or self.fault) and not isinstance(decoded.value, str):
            raise HistoryError("free text and refused text must be JSON strings")
        if self.spelling and _decode(self.spelling) != decoded:
            raise HistoryError("`spelling` and `json` are different arguments")
        if len(decoded.compact) != len(self.json):
            structs.force_setattr(self, "json", Raw(decoded.compact))

    @classmethod
    def from_text(cls, text: str) -> "Arguments":
        """Read JSON text, broken or not. Empty text stands for `{}`."""
        if not text.strip():
            return cls(Raw(b"{}"), spelling="")
        decoded = _decode(text)
        if isinstance(decoded, Fault):
            return cls(Raw(encode(text)), fault=decoded.code)
        return cls(Raw(decoded.compact), None if decoded.compact == text.encode() else text)

    @classmethod
    def from_json(cls, raw: Raw | None) -> "Arguments":
        """Borrow a value's bytes. A missing value counts as empty text."""
        if raw is None:
            return cls.from_text("")
        try:
            return cls(raw)
        except HistoryError:
            return cls.from_text(bytes(raw).decode())

    @classmethod
    def from_free_text(cls, text: str) -> "Arguments":
        return cls(Raw(encode(text)), free_text=True)

    def wire(self) -> WireArguments:
        if self.fault:
            text = shorten(msgspec.json.decode(self.json, type=str), _BROKEN_TEXT_LIMIT)
            return wire_arguments(Raw(encode(text)))
        if self.spelling and opening(self.json) == "{":
            return WireArguments(self.json, Raw(encode(self.spelling)))
        return wire_arguments(self.json, free_text=self.free_text)


def _decode(text: str) -> Decoded | Fault:
    decoded = decode(text, MAX_DEPTH)
    if isinstance(decoded, Fault) and decoded.code == "depth_exceeded":
        # A projected request must be readable again, and its wrapper adds one level.
        framed = decode(text, MAX_DEPTH + 1)
        value = framed.value if isinstance(framed, Decoded) else None
        if isinstance(value, dict) and len(value) == 1 and isinstance(value.get("_raw"), list):
            return framed
    return decoded
