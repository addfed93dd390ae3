"""The terms in which a provider's `request.py` describes itself, and the pieces that all use."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple, TypeAlias

from msgspec import Raw, Struct, structs

from toolwire_codecs.json.values import encode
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

PartReader: TypeAlias = Callable[[Fields], Text | Media | Native]
Report: TypeAlias = Callable[[str, str, str], None]  # a diagnostic's code, path and message

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}


class Setting(Struct, frozen=True):
    """Where a provider keeps a setting that others have too, and the bounds on it.

    `paths` are dotted, the preferred one first. The bounds of a list are on its length.
    """

    paths: tuple[str, ...]
    least: float = float("-inf")
    most: float = float("inf")
    negated: bool = False
    written: bool = True


class ServerStep(NamedTuple):
    """The call of a tool that the provider runs itself, or that call's result."""

    call_id: str
    is_result: bool


class MediaLimit(NamedTuple):
    per_message: float
    size: float  # of each, in bytes


class Rules(Struct, frozen=True, kw_only=True):
    """What a provider demands of a conversation, for one model."""

    # Content
    takes_media: Callable[[Media], bool]
    free_text: bool = False
    blank_text: bool = False
    # Where blank text is refused: whether the provider wants its own back, in this turn.
    own_blank_text: Callable[[Text, Turn], bool] = lambda text, turn: False
    signed_reasoning: bool = False
    checks_media_types: bool = False  # against the bytes, even in its own requests
    own_media_from_any_role: bool = True
    names_documents: bool = True
    documents_need_text: bool = False  # in the same message
    media_limits: Mapping[str, MediaLimit] = {}  # by kind
    cache_mark: str | None = None  # the field, or the kind of block, of which it takes only a few

    # Results
    media_in_results: bool = False
    media_in_errors: bool = True
    error_flag: bool = False
    empty_results: bool = True
    blank_text_in_results: bool = True
    any_json_in_results: bool = True  # else only objects
    # Whether it pairs results with calls by name and order, and so needs no ids on its own calls.
    pairs_by_order: bool = False
    echoed_by_results: tuple[str, ...] = ()  # fields of its own calls that their results repeat
    # Whether it has marked one of its own calls as finishing in a later turn.
    runs_on: Callable[[Call], bool] = lambda call: False

    # Ids. A provider may take back more of its own than it can be trusted to take from others.
    own_ids: re.Pattern[str] | None = None
    signed_ids: bool = True

    # Turns
    # Whether system messages may stand among the others: all, those it wrote itself, or none.
    system_turns: Literal["any", "own", "none"] = "none"
    # Whether those that open a conversation must go into the request's system text.
    lifts_system: bool = True
    # When the provider's own assistant turns in a row must become one.
    joins_own_turns: Literal["never", "after a call", "with calls"] = "after a call"
    opens_with_user: bool = False
    alternates: bool = False
    # Whether a user's words may follow a result without an assistant turn between them.
    user_after_result: bool = True
    own_user_after_result: bool = False  # whether they may all the same, in its own request
    ends_in_reasoning: bool = True  # whether an assistant's turns may
    # Why it refuses a request that ends on this turn of the assistant, if it does.
    prefill_fault: Callable[[Turn], str | None] = lambda turn: None
    server_step: Callable[[Native], ServerStep | None] = lambda native: None
    # Mends what is wrong in the provider's own fields. Gives each turn, or None to leave it out.
    mend_turns: Callable[[Transcript, Report], Iterable[Turn | None]] = lambda given, _: given.turns

    # Settings, by their names in `RequestFormat.settings`
    exclusive_settings: tuple[str, ...] = ()  # it gets only the first of these that is given

    # Tools
    needs_schema: bool = False
    # Whose schemas need `properties` at their root, even if there are none.
    needs_properties: Literal["none", "foreign", "all"] = "none"
    root_branches: bool = False  # whether a schema's root may have `$ref`, `anyOf` and the like
    refused_at_root: tuple[str, ...] = ()
    # Changes one schema object in place, and says how. It is told if that is the root, and if the
    # schema is the provider's own.
    weaken_node: Callable[[Shape, bool, bool], Iterable[str]] = lambda node, is_root, own: ()
    strict_tools: float = 0  # the most in one request
    same_strict_mode: tuple[str, ...] = ()  # origins whose `strict` it takes as it is


class FittedRequest(Struct, frozen=True, kw_only=True):
    """A transcript that obeys the target's rules and holds nothing foreign, ready to write.

    `settings` is in the target's own spelling, and has only what the endpoint takes.
    """

    transcript: Transcript
    model: str
    settings: Raw
    report: Report
    gemini_ids: bool = True
    vertex: bool = False


class SignedIds(Struct, frozen=True):
    """A signature that gateways keep in a call's id, after `mark`, and need back whole."""

    mark: str
    model: str  # what the name of a model that takes it contains
    cause: str  # why other models do not get it


class Habits(Struct, frozen=True):
    """A provider's habits. Gateways mix them, so each counts in a request of any provider."""

    frames: tuple[str, ...] = ()  # under these, another body holds the request
    stored: tuple[str, ...] = ()  # settings that say the earlier turns are on the server
    references: tuple[str, ...] = ()  # kinds of item that stand for one on the server
    naming_tools: tuple[str, ...] = ()  # settings that may hold the names of tools
    # Members that say only what goes without saying, so that leaving them out loses nothing.
    implied: tuple[bytes, ...] = ()
    failures: tuple[bytes, ...] = ()  # members of a result that say its call failed
    no_prefill: tuple[re.Pattern[str], ...] = ()  # models that want the user to speak last
    switches: tuple[str, ...] = ()  # fields that turn something on even when they are empty
    undivided: tuple[str, ...] = ()  # objects that a diagnostic names as one field
    signed_ids: tuple[SignedIds, ...] = ()
    # Given all the objects in an `openapi` schema: why it cannot be sent in that dialect.
    openapi_misfits: tuple[Callable[[list[Any]], str | None], ...] = ()


class Sample(Struct, frozen=True):
    """A request that has `messages`, opened to see whose it is."""

    body: Fields
    tools: list[Fields]
    messages: list[Fields]
    blocks: list[Fields]


class Evidence(IntEnum):
    """How strongly a request with `messages` points to a provider. The strongest decides."""

    NONE = 0
    # Plain text means the same to several providers. Only the settings' owner is at stake.
    DEFAULT = 1
    MODEL = 2
    USUAL_SETTINGS = 3
    OWN_SETTINGS = 4
    # Gateways mix one provider's content blocks into another's messages, so tools count for more.
    CONTENT = 5
    TOOLS = 6


class Replies(Struct, frozen=True):
    """How the pieces of envelopes that are in a provider's own shapes enter a transcript."""

    read_result: Callable[[Fields], Part] | None = None
    read_native: Callable[[Fields], Part] | None = None
    # The text with this array of citations, if the provider takes them back.
    cite: Callable[[Text, Raw], Part] = lambda text, citations: text
    listed: bool = False  # whether a lone text goes back in an array


class RequestFormat(Struct, frozen=True, kw_only=True):
    """One provider's request: how it is recognized, read and written."""

    # Whether the key under which a body holds its conversation settles that it is this provider's.
    owns_body: Callable[[Fields], bool] = lambda body: False
    evidence: Callable[[Sample], Evidence] = lambda sample: Evidence.NONE
    # That key, for a bare array of turns that can only be this provider's.
    list_key: Callable[[list[Fields]], str | None] = lambda items: None
    # The request inside a body that no key in `frames` opens.
    unframe: Callable[[Fields], Fields | None] = lambda body: None
    read: Callable[[Fields], Transcript]
    habits: Habits = Habits()
    replies: Replies = Replies()

    rules: Callable[[str], Rules]
    # The origin whose entries it takes back as they are, if that is not always its own name.
    home: Callable[[Transcript], str | None] | None = None
    settings: Mapping[str, Setting]
    thinking: str | None = None  # the path of a setting that makes thinking mandatory
    generate: Callable[[FittedRequest], Shape]
    count: Callable[[FittedRequest], Shape] | None  # None where no endpoint counts tokens
    counted: frozenset[str] | None = None  # that endpoint's settings, if it takes only some
    uncounted: frozenset[str] = frozenset()  # those among the others that add to the prompt


def take_role(message: Fields, roles: Mapping[str, Role] = _ROLES) -> Role:
    name = message.text("role").lower()
    if name not in roles:
        raise message.error("role", f"expected one of {', '.join(filter(None, roles))}")
    return roles[name]


def read_content(
    holder: Fields, key: str, origin: str, read_part: PartReader
) -> tuple[Text | Media | Native, ...]:
    """Content that is a string or an array of parts."""
    if not holder.holds(key):
        return ()
    if holder.kind(key) == '"':
        return (Text(holder.text(key), origin=origin),)
    return tuple(map(read_part, holder.objects(key)))


def read_output(
    holder: Fields, key: str, origin: str, read_part: PartReader
) -> tuple[Content, ...]:
    """A result's content, for which clients also send any other JSON value."""
    if holder.kind(key) not in '"[' and (value := holder.take_raw(key)):
        return (Data(value, origin=origin),)
    return read_content(holder, key, origin, read_part)


def native(block: Fields, origin: str, kind: str | None, text: str | None = None) -> Native:
    return Native(kind or "unknown", text, origin=origin, extra=block.raw)


def with_field(text: Text, key: str, value: Raw) -> Text:
    return structs.replace(text, extra=Raw(encode(attach({key: value}, text.extra))))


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
    if len(parts) == 1 and isinstance(first, (Text, Data)) and len(first.extra) == 2:
        return as_text(first)
    return None


def calls_in(turn: Turn) -> list[Call]:
    return [part for part in turn.parts if isinstance(part, Call)]
