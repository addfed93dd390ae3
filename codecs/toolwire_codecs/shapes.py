"""The terms in which a provider's folder describes its calls, results and tool definitions."""

import re
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any, TypeAlias, TypeVar

from msgspec import Raw, Struct, structs

from toolwire_codecs.json.values import encode

S = TypeVar("S", bound=Struct)
Shape: TypeAlias = dict[str, Any]

WORD_64 = re.compile(r"[A-Za-z0-9_-]{1,64}")
_NOT_WORD = re.compile(r"[^A-Za-z0-9_-]")


class WireArguments(Struct, frozen=True):
    """Arguments encoded once, for every target to borrow."""

    as_object: Raw | dict[str, Raw]
    as_string: Raw
    free_text: Raw | None = None


def wire_arguments(canonical: Raw, *, free_text: bool = False) -> WireArguments:
    """Pass an object through and wrap any other value once. `canonical` is compact JSON."""
    text = bytes(canonical).decode()
    if text[0] == "{":
        return WireArguments(canonical, Raw(encode(text)))
    wrapped = Raw(encode(f'{{"_raw":{text}}}'))
    return WireArguments({"_raw": canonical}, wrapped, canonical if free_text else None)


class WireCall(Struct):
    """A call to be shaped. Only a target whose ids are optional heeds `send_id`."""

    id: str
    name: str
    arguments: WireArguments
    origin: str = ""
    opaque: Mapping[str, Any] = {}
    first_in_turn: bool = False
    send_id: bool = True

    def echo(self, target: str, *keys: str) -> Shape:
        """Opaque data, which goes back only to the provider that it came from."""
        if self.origin != target:
            return {}
        return {key: self.opaque[key] for key in keys if key in self.opaque}


def digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def stand_in_id(call_id: str) -> str:
    return f"{_NOT_WORD.sub('_', call_id[:23])}_{digest(call_id).hex()[:16]}"


def stand_in_name(name: str) -> str:
    stem = _NOT_WORD.sub("_", name[:50])
    return f"{stem if stem[:1].isalpha() else 'tool' + stem}_{digest(name).hex()[:8]}"


class Output(Struct, frozen=True):
    """What a tool gave, as text for any target, and in `own` as one target takes it whole."""

    text: str
    is_error: bool = False
    own: Mapping[str, Shape] = {}


class Returned(Struct, frozen=True):
    """An object or a dict that a tool returned, which may be a result in some target's shape."""

    classes: frozenset[str]  # the names of its class and of those that it derives from
    fields: Mapping[Any, Any]
    plain: Callable[[Any], Any]  # turns any of its members into a plain JSON value
    is_error: bool  # whether the caller says that it is one


class DefinitionKeys(Struct, frozen=True):
    """The words of a provider's tool definitions, where they are not those that most use."""

    holders: tuple[str, ...] = ()  # under these, a request or a reply holds more definitions
    openapi_holders: tuple[str, ...] = ()  # the same, where `parameters` is in OpenAPI's dialect
    loading_items: tuple[str, ...] = ()  # types of the items of a conversation that add tools
    wrappers: tuple[str, ...] = ()  # around one definition
    schemas: tuple[str, ...] = ()  # hold a definition's schema
    schema_wrappers: tuple[str, ...] = ()
    # Entries without a `type` that declare no client's tool, in lower case without underscores.
    provider_tools: tuple[str, ...] = ()
    # How the types begin of the client's tools whose schema only the provider knows.
    client_tools: tuple[str, ...] = ()
    toolsets: tuple[re.Pattern[str], ...] = ()  # match such a set's type, and capture its name


class CallFormat(Struct, frozen=True, kw_only=True):
    """One call, one result and the definitions of tools, as a target takes them."""

    name: str
    call: Callable[[WireCall, str, str], Shape]  # given a legal id and name
    result: Callable[[WireCall, str, str, str, bool], Shape]  # and the text, and if it is an error
    ids: re.Pattern[str] = WORD_64
    names: re.Pattern[str] = WORD_64
    stand_in_id: Callable[[str], str] = stand_in_id
    # Whether it takes any id of up to 40 letters, digits, `_` and `-`, and such a name of up to 64.
    takes_portable: bool = True
    # Where ids are optional: whether a call in this shape has one.
    has_id: Callable[[Shape], bool] | None = None
    # Whether the shape runs the call, where the others only record it in a conversation.
    executes: bool = False
    # Reads what a tool returned, if that is a result in this target's own shape.
    own_result: Callable[[Returned], Output | None] | None = None
    definitions: DefinitionKeys = DefinitionKeys()


def merged(tables: Sequence[S]) -> S:
    """Several providers' structs of tuples as one, for input that may be any provider's."""
    columns = zip(*map(structs.astuple, tables), strict=True)
    return type(tables[0])(*(tuple(dict.fromkeys(chain(*column))) for column in columns))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def types_of(schema: Shape) -> list[Any]:
    return as_list(schema.get("type")) or [schema.get("type")]


def properties_of(schema: Shape) -> Shape:
    return schema["properties"] if isinstance(schema.get("properties"), dict) else {}


def required_in(schema: Shape) -> set[str]:
    return {key for key in as_list(schema.get("required")) if isinstance(key, str)}
