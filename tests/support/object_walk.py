"""The oracle for `toolwire.library.objects`: a slow walk that looks at every value."""

import json
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from math import isfinite
from types import SimpleNamespace
from typing import Any

import msgspec
from msgspec import Raw

from toolwire.library.objects import (
    _ADDED_FIELDS,
    _ADDED_TO_EVENTS,
    _CALLS_ALREADY_RUN,
    _ECHOES,
    _SNAPSHOT_OF,
)
from toolwire_codecs.findings import UnreadableError
from toolwire_codecs.json.values import encode


def has_fields(value: Any) -> bool:
    return isinstance(value, Mapping | SimpleNamespace | msgspec.Struct) or _is_model(value)


def encode_event(event: Any) -> bytes | None:
    """None for an event that the provider did not send. Raises `UnreadableError`."""
    if not has_fields(event):
        raise UnreadableError(
            f"expected an SDK's event, a dict, bytes or text, not {type(event).__name__}"
        )
    fields = fields_of(event)
    kind = fields.get("type")
    kind = kind if isinstance(kind, str) else ""
    if kind == "chunk" and "chunk" in fields:
        return encode_event(fields["chunk"])
    if kind in _ECHOES:
        return None
    if any(fields.get(key) for key in _CALLS_ALREADY_RUN):
        raise UnreadableError("the SDK runs calls itself; turn automatic function calling off")
    snapshot = _SNAPSHOT_OF.get(kind)
    return encode_value(
        {k: v for k, v in fields.items() if k not in _ADDED_TO_EVENTS and k != snapshot}
    )


def encode_value(value: Any) -> bytes:
    """Raises `UnreadableError`."""
    try:
        return encode(_plain(value))
    except RecursionError:
        raise UnreadableError("it is nested too deeply") from None
    except UnreadableError:
        raise
    except (TypeError, ValueError, msgspec.EncodeError) as error:
        raise UnreadableError(f"it is not JSON: {error}") from None


def fields_of(value: Any) -> Mapping[Any, Any]:
    """The top level of what `has_fields`, under the names that it has on the wire."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, msgspec.Struct):
        members = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        return {key: member for key, member in members if member is not msgspec.UNSET}
    model: type = type(value)
    aliases = _aliases(model)
    given = getattr(value, "__pydantic_fields_set__", None) or ()
    fields = vars(value) | (getattr(value, "__pydantic_extra__", None) or {})
    return {
        aliases.get(name, name): member
        for name, member in fields.items()
        if (member is not None or name in given) and name not in _ADDED_FIELDS and name[:1] != "_"
    }


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, str):
        return str(value) if value.isascii() else _text(value)
    if value is None or isinstance(value, int | bytes | bytearray | Raw):
        return value
    if isinstance(value, float | Decimal):
        if not (value.is_finite() if isinstance(value, Decimal) else isfinite(value)):
            raise UnreadableError("it holds NaN or an infinite number")
        return value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if has_fields(value):
        members = fields_of(value)
        return dict(zip(members, map(_plain, members.values()), strict=True))
    return _plain(msgspec.to_builtins(value, builtin_types=(bytes, Decimal)))


def _text(text: str) -> str | Raw:
    try:
        text.encode()
    except UnicodeEncodeError:  # half of a character, whose other half is in the next delta
        return Raw(json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace"))
    return str(text)


def _is_model(value: Any) -> bool:
    return hasattr(type(value), "model_fields") or hasattr(type(value), "__fields__")


@lru_cache(maxsize=1024)
def _aliases(model: Any) -> dict[str, str]:
    fields = model.model_fields if hasattr(model, "model_fields") else model.__fields__
    return {name: field.alias for name, field in fields.items() if field.alias}
