"""An SDK's object, or a dict, as the JSON that the provider sent.

No SDK is imported, and `model_dump` is not used: it would copy snapshots and HTTP headers,
respell signatures, warn of every field that a lookalike server bends, and turn NaN into null.
"""

import json
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from math import isfinite
from types import SimpleNamespace
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from toolwire_codecs.findings import UnreadableError
from toolwire_codecs.json.values import encode

# What SDKs add to the provider's objects. Arguments are plain dicts, and so never lose a key.
_ADDED_FIELDS = frozenset(("snapshot", "parsed", "parsed_arguments", "parsed_output"))
_ADDED_TO_EVENTS = frozenset(
    ("snapshot", "parsed", "sdk_http_response", "sdkHttpResponse", "ResponseMetadata")
)
_SNAPSHOT_OF = {"message_stop": "message", "content_block_stop": "content_block"}
_CALLS_ALREADY_RUN = ("automaticFunctionCallingHistory", "automatic_function_calling_history")
# Events with which the `.stream()` helpers repeat what a provider's event has just said.
_ECHOES = frozenset(
    (
        *("text", "input_json", "citation", "thinking", "signature", "compaction"),
        *(
            f"{subject}.{step}"
            for subject in ("content", "refusal", "logprobs.content", "logprobs.refusal")
            for step in ("delta", "done")
        ),
        *("tool_calls.function.arguments.delta", "tool_calls.function.arguments.done"),
    )
)
_NEVER_SENT = _ADDED_TO_EVENTS.union(_CALLS_ALREADY_RUN)

# What msgspec is given unseen. Not floats: it would write NaN as null.
_SCALARS: frozenset[type] = frozenset((str, int, bool, type(None)))
_SCALARS_BUT_TEXT = _SCALARS - {str}
_ARRAYS = (list, tuple)
_LEAVES = (Enum, str, int, float)
_OTHER_THAN_MODELS = (Mapping, SimpleNamespace, msgspec.Struct, *_ARRAYS, *_LEAVES)


class _Layout(NamedTuple):
    """How the declared fields of a pydantic model are named on the wire."""

    unchanged: frozenset[str]
    aliases: dict[str, str]


def has_fields(value: Any) -> bool:
    """Whether it is a mapping, a namespace, a struct or a pydantic model."""
    kind: type = type(value)
    return isinstance(value, Mapping | SimpleNamespace | msgspec.Struct) or bool(_layout(kind))


def encode_event(event: Any) -> bytes | None:
    """None for an event that the provider did not send. Raises `UnreadableError`."""
    fields = event if type(event) is dict else _event_fields(event)
    snapshot = None
    if isinstance(kind := fields.get("type"), str):
        if kind == "chunk" and "chunk" in fields:
            return encode_event(fields["chunk"])
        if kind in _ECHOES:
            return None
        snapshot = _SNAPSHOT_OF.get(kind)
    if snapshot or not _NEVER_SENT.isdisjoint(fields):
        if any(fields.get(key) for key in _CALLS_ALREADY_RUN):
            raise UnreadableError("the SDK runs calls itself; turn automatic function calling off")
        fields = {k: v for k, v in fields.items() if k not in _ADDED_TO_EVENTS and k != snapshot}
    return encode_value(fields)


def encode_value(value: Any) -> bytes:
    """Raises `UnreadableError`."""
    try:
        try:
            return encode(_plain(value, _SCALARS))
        except UnicodeEncodeError:
            return encode(_plain(value, _SCALARS_BUT_TEXT))
    except RecursionError:
        raise UnreadableError("it is nested too deeply") from None
    except UnreadableError:
        raise
    except (TypeError, ValueError, msgspec.EncodeError) as error:
        raise UnreadableError(f"it is not JSON: {error}") from None


def fields_of(value: Any) -> Mapping[Any, Any]:
    """The top level of what `has_fields`, under the names that it has on the wire."""
    kind: type = type(value)
    if layout := _layout(kind):
        return _model_fields(value, layout)
    if isinstance(value, Mapping):
        return value
    if isinstance(value, SimpleNamespace):
        return vars(value)
    members = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
    return {key: member for key, member in members if member is not msgspec.UNSET}


def _event_fields(event: Any) -> Mapping[Any, Any]:
    kind: type = type(event)
    if layout := _layout(kind):
        return _model_fields(event, layout)
    if has_fields(event):
        return fields_of(event)
    raise UnreadableError(f"expected an SDK's event, a dict, bytes or text, not {kind.__name__}")


def _plain(value: Any, unseen: frozenset[type]) -> Any:
    """A copy that msgspec writes faithfully. This runs for each container of each event."""
    kind: type = type(value)
    if kind is dict:
        members = value.copy()
    elif kind is not list and (layout := _layout(kind)):
        members = _model_fields(value, layout)
    elif isinstance(value, _ARRAYS) and (kind is list or not isinstance(value, Enum)):
        items = []
        for item in value:
            items.append(item if type(item) in unseen else _plain(item, unseen))
        return items
    elif isinstance(value, _LEAVES) or not has_fields(value):
        return _plain_leaf(value, unseen)
    else:
        members = dict(fields_of(value).items())
    for key, member in members.items():
        if type(member) not in unseen:
            members[key] = _plain(member, unseen)
    return members


def _plain_leaf(value: Any, unseen: frozenset[type]) -> Any:
    if isinstance(value, Enum):
        return _plain(value.value, unseen)
    if isinstance(value, str):
        return str(value) if value.isascii() else _text(value)
    if value is None or isinstance(value, int | bytes | bytearray | Raw):
        return value
    if isinstance(value, float | Decimal):
        if not (value.is_finite() if isinstance(value, Decimal) else isfinite(value)):
            raise UnreadableError("it holds NaN or an infinite number")
        return value
    return _plain(msgspec.to_builtins(value, builtin_types=(bytes, Decimal)), unseen)


def _text(text: str) -> str | Raw:
    try:
        text.encode()
    except UnicodeEncodeError:  # half of a character, whose other half is in the next delta
        return Raw(json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace"))
    return str(text)


def _model_fields(model: Any, layout: _Layout) -> dict[str, Any]:
    unchanged, aliases = layout
    given = getattr(model, "__pydantic_fields_set__", None) or ()
    held = model.__dict__
    if extra := getattr(model, "__pydantic_extra__", None):
        held = held | extra
    fields = {}
    for name, member in held.items():
        if member is not None or name in given:
            if name in unchanged:
                fields[name] = member
            elif _is_sent(name):
                fields[aliases.get(name, name)] = member
    return fields


def _is_sent(field: str) -> bool:
    return field not in _ADDED_FIELDS and field[:1] != "_"


@lru_cache(maxsize=1024)
def _layout(kind: Any) -> _Layout | None:
    """None for a class that is no pydantic model."""
    name = next((name for name in ("model_fields", "__fields__") if hasattr(kind, name)), None)
    if name is None or issubclass(kind, _OTHER_THAN_MODELS):
        return None
    declared = getattr(kind, name)
    aliases = {name: field.alias for name, field in declared.items() if field.alias}
    return _Layout(frozenset(filter(_is_sent, declared.keys() - aliases.keys())), aliases)
