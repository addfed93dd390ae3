"""Errors, by what they spoil: all the tools, one tool, or the work in hand.

Places and values appear in their messages short, and always as valid Unicode.
"""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, TypeAlias

from toolwire_codecs.findings import encodable, shorten
from toolwire_codecs.json.pointer import format_pointer


class ToolsError(ValueError):
    """The input as a whole is no list of tool definitions, or a catalog is bad."""


class SchemaError(ValueError):
    """One schema cannot be used."""


class TypeRefError(SchemaError):
    """Type references form a cycle, or expand to too much."""


class OverBudgetError(Exception):
    """Work on a schema, a call, a record or a stream is over its limit. The message says which."""


# A linked list, so that going down a level costs nothing: None, or (parent, key).
Place: TypeAlias = "tuple[Place, str | int] | None"


def keys_of(place: Place) -> list[str | int]:
    keys = []
    while place is not None:
        place, key = place
        keys.append(key)
    return keys[::-1]


def pointer(place: Place) -> str:
    """The JSON Pointer of a place."""
    return encodable(format_pointer(shorten(str(key), 1000) for key in keys_of(place)))


def show(value: Any, limit: int = 120) -> str:
    """A value as JSON. Only the start of a large container is looked at."""
    if not isinstance(value, dict | list):
        return _scalar(value, limit)
    text = ""
    pending = [_pieces(value, limit)]
    while pending and len(text) <= limit:
        piece = next(pending[-1], None)
        if piece is None:
            pending.pop()
        elif isinstance(piece, str):
            text += piece
        else:
            pending.append(piece)
    return text if len(text) <= limit else text[:limit] + "..."


def _pieces(value: Any, limit: int) -> Iterator[Any]:
    if isinstance(value, dict):
        yield "{"
        for position, (key, item) in enumerate(value.items()):
            yield f"{', ' if position else ''}{_scalar(key, limit)}: "
            yield _pieces(item, limit)
        yield "}"
    elif isinstance(value, list):
        yield "["
        for position, item in enumerate(value):
            yield ", " if position else ""
            yield _pieces(item, limit)
        yield "]"
    else:
        yield _scalar(value, limit)


def _scalar(value: Any, limit: int) -> str:
    if isinstance(value, str):
        return encodable(json.dumps(shorten(value, limit), ensure_ascii=False))
    return shorten(str(value) if isinstance(value, Decimal) else json.dumps(value), limit)
