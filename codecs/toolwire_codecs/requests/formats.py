"""What each provider's package offers, and the pieces that they have in common."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

from msgspec import Raw, Struct

from toolwire_codecs.requests.fields import Fields, attach
from toolwire_codecs.requests.transcript import (
    Call,
    Content,
    Data,
    Media,
    Native,
    Part,
    Role,
    Text,
    Transcript,
    Turn,
)
from toolwire_codecs.shapes import Shape, WireCall
from toolwire_codecs.targets import Target, shape_calls

RequestTarget: TypeAlias = Literal[
    "openai-chat", "openai-responses", "anthropic", "gemini", "bedrock-converse", "mistral"
]
Report: TypeAlias = Callable[[str, str, str], None]  # a diagnostic's code, path and message


class Setting(Struct, frozen=True):
    """Where a provider keeps a setting that others have too, and the bounds on it.

    `paths` are dotted, the preferred one first. The bounds of a list are on its length.
    """

    paths: tuple[str, ...]
    least: float = float("-inf")
    most: float = float("inf")
    negated: bool = False
    written: bool = True


class Rules(Struct, frozen=True, kw_only=True):
    """What a provider demands of a conversation."""

    takes_media: Callable[[Media], bool]
    media_in_results: bool = False
    error_flag: bool = False
    free_text: bool = False
    blank_text: bool = False
    signed_reasoning: bool = False
    # Whether system messages may stand among the others: all, those it wrote itself, or none.
    system_turns: Literal["any", "own", "none"] = "none"
    # When the provider's own assistant turns in a row must become one.
    joins_own_turns: Literal["never", "after a call", "with calls"] = "after a call"
    opens_with_user: bool = False
    alternates: bool = False
    # Whether a user's words may follow a result without an assistant turn between them.
    user_after_result: bool = True


class Draft(Struct, frozen=True, kw_only=True):
    """A transcript that obeys the target's rules and holds nothing foreign, ready to write.

    `settings` is in the target's own spelling, and has only what the endpoint takes.
    """

    transcript: Transcript
    model: str
    settings: Raw
    report: Report
    gemini_ids: bool = True
    vertex: bool = False


class Format(Struct, frozen=True, kw_only=True):
    """One provider's request.

    `count` is None where no endpoint counts tokens, and `counted` lists that endpoint's settings
    if it takes only some. `uncounted` are those among the others that add to the prompt.
    `thinking` is the path of a setting that makes thinking mandatory.
    """

    read: Callable[[Fields], Transcript]
    rules: Callable[[str], Rules]
    settings: Mapping[str, Setting]
    generate: Callable[[Draft], Shape]
    count: Callable[[Draft], Shape] | None
    counted: frozenset[str] | None = None
    uncounted: frozenset[str] = frozenset()
    thinking: str | None = None


def take_role(message: Fields, roles: Mapping[str, Role]) -> Role:
    name = message.text("role").lower()
    if name not in roles:
        raise message.error("role", f"expected one of {', '.join(filter(None, roles))}")
    return roles[name]


def native(block: Fields, origin: str, kind: str | None, text: str | None = None) -> Native:
    return Native(kind or "unknown", text, origin=origin, extra=block.raw)


def left_out(kind: str | None, url: str | None = None) -> str:
    """What stands where an image or a file could not be carried."""
    return f"[{kind} left out: {url}]" if url else f"[{kind} left out]"


def call_shape(call: Call, target: Target) -> Shape:
    """The call as an envelope has it. The caller puts in its id, which is legal already."""
    shape = shape_calls(WireCall("_", call.name, call.arguments.wire()), (target,))[target]
    return attach(shape, call.extra)


def as_text(part: Text | Data) -> str:
    return part.text if isinstance(part, Text) else bytes(part.json).decode()


def joined_text(content: Sequence[Content]) -> str:
    return "\n".join(as_text(part) for part in content if isinstance(part, Text | Data))


def lone_text(parts: Sequence[Part | Content]) -> str | None:
    """The text of content that a plain string can stand for."""
    if not parts:
        return ""
    first = parts[0]
    simple = len(parts) == 1 and isinstance(first, Text | Data) and len(first.extra) == 2
    return as_text(first) if simple and isinstance(first, Text | Data) else None


def calls_in(turn: Turn) -> list[Call]:
    return [part for part in turn.parts if isinstance(part, Call)]
