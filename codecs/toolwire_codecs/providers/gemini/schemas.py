"""Gemini's two forms of schema: JSON Schema with fewer keywords, and a dialect of OpenAPI's.

A node is one schema object. The caller walks from each to those inside it.
"""

from collections.abc import Iterator
from typing import Any

from toolwire_codecs.json.values import Decoded, decode
from toolwire_codecs.shapes import Shape, as_list

_COUNTS = {
    f"{end}_{what.lower()}": f"{end}{what}"
    for end in ("min", "max")
    for what in ("Items", "Length", "Properties")
}
_KEYWORDS = _COUNTS | {
    "any_of": "anyOf",
    "additional_properties": "additionalProperties",
    "property_ordering": "propertyOrdering",
    "ref": "$ref",
    "defs": "$defs",
}
_NOT_OPENAPI = frozenset(
    (
        *("$schema", "$ref", "$defs", "$id", "definitions", "const", "allOf", "oneOf", "not", "if"),
        *("additionalProperties", "patternProperties", "propertyNames", "prefixItems", "examples"),
        *("exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"),
    )
)


def openapi_as_json_schema(source: Shape) -> Shape:
    """What `parameters` says, in JSON Schema's words. `nullable` is left as it is."""
    schema = {
        _KEYWORDS.get(name, name): value
        for name, value in source.items()
        if value is not None or name == "const"  # an SDK's dump has null for "not set"
    }
    if isinstance(schema.get("type"), str):
        schema["type"] = schema["type"].lower()
        if schema["type"] == "type_unspecified":
            del schema["type"]
    if isinstance(schema.get("$ref"), str) and "ref" in source:
        schema["$ref"] = schema["$ref"].replace("#/defs/", "#/$defs/", 1)
    # Protocol buffers spell 64-bit integers as strings, and Gemini's enums hold only strings.
    for keyword in schema.keys() & _COUNTS.values():
        schema[keyword] = _unquoted(schema[keyword])
    if schema.get("type") in ("integer", "number", "boolean") and as_list(schema.get("enum")):
        schema["enum"] = [_unquoted(choice) for choice in schema["enum"]]
    return schema


def openapi_misfit(nodes: list[Any]) -> str | None:
    """Why a schema with these nodes cannot stay under `parameters`, which takes few keywords."""
    if all(isinstance(node, dict) and not _beyond_openapi(node) for node in nodes):
        return None
    return "has keywords that only parametersJsonSchema takes, and uses it"


def _beyond_openapi(node: Shape) -> bool:
    return (
        any(isinstance(node.get(key), list) for key in ("type", "items", "properties"))
        or isinstance(node.get("required"), bool)
        or not _NOT_OPENAPI.isdisjoint(node)
        or any(key.startswith("x-") for key in node)
        or (node.get("type") in ("array", "ARRAY") and "items" not in node)
        or not all(isinstance(choice, str) for choice in as_list(node.get("enum")))
    )


def weaken_node(node: Shape, is_root: bool, own: bool) -> Iterator[str]:
    if own:
        return
    if node.pop("$schema", None) is not None:
        yield "$schema is left out"
    if "const" in node:
        node["enum"] = [node.pop("const")]
        yield "const is written as an enum of one value"
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            if not isinstance(bound := node.pop(exclusive), bool):
                node.setdefault(inclusive, bound)
            yield "exclusive bounds become inclusive"


def _unquoted(value: Any) -> Any:
    decoded = decode(value, 0) if isinstance(value, str) else None
    return decoded.value if isinstance(decoded, Decoded) else value
