"""Gemini's `parameters`, a dialect of OpenAPI's schemas, as JSON Schema."""

from typing import Any

from toolwire.schemas.subschemas import map_keyword
from toolwire.schemas.wording import Place
from toolwire.schemas.work import Task, run
from toolwire_codecs.json.values import Decoded, decode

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


def from_gemini(schema: Any) -> Any:
    return run(_convert(schema, None))


def allow_null(schema: dict[str, Any]) -> dict[str, Any]:
    """What `"nullable": true` means, in a schema without that keyword."""
    schema = {keyword: value for keyword, value in schema.items() if keyword != "nullable"}
    if schema.keys() & {"$ref", "allOf", "oneOf", "const", "not"}:
        outer: dict[str, Any] = {
            key: schema.pop(key) for key in ("$defs", "definitions") if key in schema
        }
        return {"anyOf": [schema, {"type": "null"}], **outer}
    if isinstance(schema.get("type"), str) and schema["type"] != "null":
        schema["type"] = [schema["type"]]
    for keyword, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
        if isinstance(schema.get(keyword), list) and null not in schema[keyword]:
            schema[keyword] = [*schema[keyword], null]
    return schema


def _convert(source: Any, place: Place) -> Task[Any]:
    if not isinstance(source, dict):
        return source
    schema = {}
    for name, value in source.items():
        keyword: str = _KEYWORDS.get(name) or name
        if value is not None or keyword == "const":  # an SDK's dump has null for "not set"
            schema[keyword] = yield map_keyword(keyword, value, place, _convert)
    if isinstance(schema.get("type"), str):
        schema["type"] = schema["type"].lower()
        if schema["type"] == "type_unspecified":
            del schema["type"]
    if isinstance(schema.get("$ref"), str) and "ref" in source:
        schema["$ref"] = schema["$ref"].replace("#/defs/", "#/$defs/", 1)
    # Protocol buffers spell 64-bit integers as strings, and Gemini's enums hold only strings.
    for keyword in schema.keys() & _COUNTS.values():
        schema[keyword] = _unquoted(schema[keyword])
    if schema.get("type") in ("integer", "number", "boolean") and isinstance(
        schema.get("enum"), list
    ):
        schema["enum"] = [_unquoted(choice) for choice in schema["enum"]]
    return allow_null(schema) if schema.pop("nullable", None) is True else schema


def _unquoted(value: Any) -> Any:
    decoded = decode(value, 0) if isinstance(value, str) else None
    return decoded.value if isinstance(decoded, Decoded) else value
