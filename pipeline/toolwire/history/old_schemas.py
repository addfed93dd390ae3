"""Older drafts and the habits of tool servers, in JSON Schema 2020-12, which providers demand.

The result means what the validator takes the original to mean.
"""

import re
from collections.abc import Iterator
from typing import Any

from toolwire.schemas.graph import TYPES_MEANT
from toolwire.schemas.keywords import COMBINATORS, LATEST, modernize, schema_objects
from toolwire_codecs.shapes import Shape, as_list, properties_of, types_of

# Providers take these as they are, even if they are null.
_LEFT_ALONE = ("nullable", "default", "example", "x-")
_EMPTY_OBJECTS = ("properties", "patternProperties", "$defs", "definitions", "additionalProperties")
# Every draft says these in the same way.
_TIMELESS = frozenset(("type", "description", "title", "enum", "minimum", "maximum", "format"))
_TUPLE_STEP = re.compile(r"/items/(?=\d+(/|$))")


def update_schema(root: Any) -> list[str]:
    """Change a schema in place, and say how."""
    if not isinstance(root, dict):
        return []
    changes = list(dict.fromkeys(each for node in schema_objects(root) for each in _update(node)))
    if changes:
        root.pop("$schema", None)
    return changes


def _update(node: Shape) -> Iterator[str]:
    if node.keys() <= _TIMELESS and None not in node.values():
        yield from _update_type(node)
        return
    named = properties_of(node)
    for holder, keys in ((node, (*_EMPTY_OBJECTS, "items")), (named, tuple(named))):
        for key in (key for key in keys if holder.get(key) == []):
            holder[key] = {}
            yield "an empty array that stands for an object becomes one"
    given = {key: value for key, value in node.items() if not key.startswith(_LEFT_ALONE)}
    modern = modernize(given, LATEST)
    if isinstance(given.get("items"), list):
        modern.pop("additionalItems", None)
    for key in given:
        if key not in modern:
            del node[key]
        if key not in modern or modern[key] is not given[key]:
            yield f"{key:.40} is put in today's words, or left out if it says nothing"
    node.update(modern)
    if flagged := [name for name, member in named.items() if _is_flagged(member)]:
        listed = [name for name in as_list(node.get("required")) if isinstance(name, str)]
        node["required"] = list(dict.fromkeys((*listed, *flagged)))
    if isinstance(ref := node.get("$ref"), str) and ref.startswith("#"):
        node["$ref"] = _TUPLE_STEP.sub("/prefixItems/", ref)
    yield from _update_type(node)


def _is_flagged(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    if schema.get("required") is True:
        return True
    combinators = schema.keys() & COMBINATORS
    return any(_is_flagged(each) for key in combinators for each in as_list(schema[key]))


def _update_type(node: Shape) -> Iterator[str]:
    written = types_of(node)
    if isinstance(first := written[0], str) and TYPES_MEANT.get(first) == written:
        return
    if not all(isinstance(name, str) and name.lower() in TYPES_MEANT for name in written):
        return
    meant = list(dict.fromkeys(each for name in written for each in TYPES_MEANT[name.lower()]))
    if meant != written:
        node["type"] = meant[0] if len(meant) == 1 else meant
        yield "types get their names in JSON Schema"
