"""The canonical transcript, format version 2, which adds `Result.envelope` and `Turn.model`.

Every entry names the dialect that it came from, its `origin`. Its `extra` is a JSON object of
the fields that only that provider understands: cache marks, item ids, thought signatures.
"""

from typing import Literal, TypeAlias

import msgspec
from msgspec import Raw, Struct, structs

from toolwire_codecs.findings import Diagnostic, Fault, shorten
from toolwire_codecs.json.values import Decoded, decode, encode
from toolwire_codecs.requests.fields import NOTHING, HistoryError, opening
from toolwire_codecs.shapes import WireArguments, wire_arguments

Role: TypeAlias = Literal["system", "developer", "user", "assistant"]
MediaKind: TypeAlias = Literal["image", "audio", "video", "document"]

MAX_DEPTH = 128
_BROKEN_TEXT_LIMIT = 2000


class Arguments(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Arguments as they were given, never wrapped and never unwrapped, even if they are broken.

    `json` is any JSON value. Free text is a JSON string, and so is text that the decoder refused,
    for the reason in `fault`. `spelling` is the model's own text where it differs from `json`.
    """

    json: Raw
    spelling: str | None = None
    free_text: bool = False
    fault: str | None = None

    def __post_init__(self) -> None:
        if self.json is NOTHING and not (self.spelling or self.free_text or self.fault):
            return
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
        # They are filled in afterwards, as the constructor would decode both of them again.
        arguments = cls(NOTHING)
        structs.force_setattr(arguments, "json", Raw(decoded.compact))
        if decoded.compact != text.encode():
            structs.force_setattr(arguments, "spelling", text)
        return arguments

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


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    origin: str = ""
    extra: Raw = NOTHING

    def __post_init__(self) -> None:
        if self.extra is not NOTHING and opening(self.extra) != "{":
            raise HistoryError("`extra` must be a JSON object")


class Text(Entry, frozen=True, tag="text"):
    text: str


class Data(Entry, frozen=True, tag="data"):
    """A JSON value in a result."""

    json: Raw


class Media(Entry, frozen=True, tag="media"):
    """An image or a file, given as base64 `data` or by its `url`."""

    kind: MediaKind
    media_type: str | None = None
    data: str | None = None
    url: str | None = None
    name: str | None = None


class Reasoning(Entry, frozen=True, tag="reasoning"):
    """The model's thinking. Without `text` it is redacted, and `signature` is all there is."""

    text: str | None = None
    signature: str | None = None


class Native(Entry, frozen=True, tag="native"):
    """What only its own provider takes, such as a tool that the provider runs, whole in `extra`.

    Other providers get `text` in its place, if there is any. A `standalone` entry is an item of
    the request itself, not a block within a message.
    """

    kind: str
    text: str | None = None
    standalone: bool = False


class Call(Entry, frozen=True, tag="call"):
    """A call. Its `id` is empty if the provider gave none; `envelope` is its envelope's id."""

    id: str
    name: str
    arguments: Arguments
    envelope: str | None = None


Content: TypeAlias = Text | Data | Media | Native


class Result(Entry, frozen=True, tag="result"):
    """The answer to the call from this `envelope`, and to no other.

    Without one, it answers the next call with its id or, without an id, with its name.
    """

    call_id: str
    content: tuple[Content, ...] = ()
    is_error: bool = False
    name: str = ""
    listed: bool = False
    envelope: str | None = None


Part: TypeAlias = Text | Media | Reasoning | Native | Call | Result

_USUAL_PART = {"assistant": Call, "user": Result}


class Turn(Entry, frozen=True):
    """One message. `listed` says that its content was an array and not a string.

    A turn that was made from envelopes has their `stream`, `choice` and `model`.
    """

    role: Role
    parts: tuple[Part, ...]
    listed: bool = False
    stream: str | None = None
    choice: int = 0
    model: str | None = None

    def __post_init__(self) -> None:
        if self.extra is not NOTHING:
            super().__post_init__()
        for part in self.parts:
            if type(part) is _USUAL_PART.get(self.role) or type(part) is Text:
                continue
            if isinstance(part, Call | Reasoning) and self.role != "assistant":
                raise HistoryError(f"a {self.role} turn cannot hold a call or reasoning")
            if isinstance(part, Result) and self.role != "user":
                raise HistoryError(f"a result belongs in a user turn, not in {self.role}'s")


class Tool(Entry, frozen=True, tag="tool"):
    """A tool's definition. An `openapi` schema is in Gemini's dialect, not in JSON Schema.

    `namespace` is the group that Responses lists it in, without the group's tools.
    """

    name: str
    description: str | None = None
    schema: Raw = NOTHING
    strict: bool | None = None
    free_text: bool = False
    openapi: bool = False
    namespace: Raw = NOTHING


class ToolChoice(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Whether the model must call a tool and, with `name`, which one."""

    mode: Literal["auto", "none", "required"]
    name: str | None = None


class Transcript(Entry, frozen=True, kw_only=True):
    """A conversation that belongs to no provider.

    Its `extra` holds the settings of the request that it was read from. `diagnostics` lists what
    had to be changed to read it, and every projection repeats them.
    """

    model: str | None = None
    system: Turn | None = None
    turns: tuple[Turn, ...] = ()
    tools: tuple[Tool | Native, ...] = ()
    tool_choice: ToolChoice | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
