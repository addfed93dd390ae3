"""JSON Schema's keywords: which hold schemas, and what those of older versions and OpenAPI mean."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from toolwire.schemas.errors import Place
from toolwire.schemas.limits import Task

COMBINATORS = ("allOf", "anyOf", "oneOf")
_ONE_OR_LIST = frozenset(
    {
        *(*COMBINATORS, "not", "if", "then", "else"),
        *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
        *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
    }
)
_BY_NAME = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
)
_DATA = frozenset({"const", "enum", "default", "examples", "example"})


def may_hide_schemas(keyword: str) -> bool:
    """Whether `keyword` is, like OpenAPI's `components`, a place where a `$ref` may find more."""
    return not (keyword in _DATA or keyword in _ONE_OR_LIST or keyword in _BY_NAME)


def subschemas(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The schema objects directly inside `schema`."""
    for keyword, value in schema.items():
        if keyword in _ONE_OR_LIST:
            members = value if isinstance(value, list) else [value]
        elif keyword in _BY_NAME and isinstance(value, dict):
            members = list(value.values())
        else:
            continue
        yield from (member for member in members if isinstance(member, dict))


def schema_objects(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Every schema object. One may be changed before its members are visited."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += subschemas(node)


def map_keyword(
    keyword: str,
    value: Any,
    place: Place,
    on_schema: Callable[[Any, Place], Task[Any]],
    on_data: Callable[[Any], Task[Any]] | None = None,
) -> Task[Any]:
    """A keyword's value with each schema in it replaced. `place` is that of the keyword's owner."""
    place = (place, keyword)
    if keyword in _BY_NAME and isinstance(value, dict):
        named = {}
        for name, member in value.items():
            named[name] = yield on_schema(member, (place, name))
        return named
    if keyword not in _ONE_OR_LIST:
        return (yield on_data(value)) if on_data else value
    if not isinstance(value, list):
        return (yield on_schema(value, place))
    listed = []
    for index, member in enumerate(value):
        listed.append((yield on_schema(member, (place, index))))
    return listed


LATEST = 2020

_VERSION = re.compile(r"json-schema\.org/draft(?:-0(\d)|/(2019))")
_SINCE = {
    "prefixItems": 2020,
    "$dynamicRef": 2020,
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties", "$recursiveRef"), 2019),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), 2019),
}


def version_of(schema: Any) -> int:
    """The version's number or year. A schema that names none, or an unknown one, is the latest."""
    declared = schema.get("$schema") if isinstance(schema, dict) else None
    found = _VERSION.search(declared) if isinstance(declared, str) else None
    return int(found[1] or found[2]) if found else LATEST


def modernize(schema: dict[str, Any], version: int) -> dict[str, Any]:
    """One schema object, without its subschemas, as JSON Schema 2020-12 would say it."""
    if schema.get("nullable") is True:
        schema = allow_null(schema)
    if version <= 7 and "$ref" in schema:
        return {"$ref": schema["$ref"]}
    modern = {
        keyword: value
        for keyword, value in schema.items()
        if _SINCE.get(keyword, 0) <= version and (value is not None or keyword == "const")
    }
    if isinstance(modern.get("required"), bool):  # a flag for the object around this schema
        del modern["required"]
    if isinstance(modern.get("items"), list) and "prefixItems" not in modern:
        modern["prefixItems"] = modern.pop("items")
        if "additionalItems" in modern:
            modern["items"] = modern["additionalItems"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(modern.get(exclusive), bool) and modern.pop(exclusive) and bound in modern:
            modern[exclusive] = modern.pop(bound)
    return modern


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
