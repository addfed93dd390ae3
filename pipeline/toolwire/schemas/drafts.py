"""Older drafts, and OpenAPI's habits, in the words of draft 2020-12."""

import re
from typing import Any

LATEST = 2020

_DRAFT = re.compile(r"json-schema\.org/draft(?:-0(\d)|/(2019))")
_SINCE = {
    "prefixItems": 2020,
    "$dynamicRef": 2020,
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties", "$recursiveRef"), 2019),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), 2019),
}


def draft_of(schema: Any) -> int:
    """The draft's number or year. A schema that names none, or an unknown one, is the latest."""
    declared = schema.get("$schema") if isinstance(schema, dict) else None
    found = _DRAFT.search(declared) if isinstance(declared, str) else None
    return int(found[1] or found[2]) if found else LATEST


def modernize(schema: dict[str, Any], draft: int) -> dict[str, Any]:
    """One schema object, without its subschemas, as draft 2020-12 would say it."""
    if schema.get("nullable") is True:
        schema = allow_null(schema)
    if draft <= 7 and "$ref" in schema:
        return {"$ref": schema["$ref"]}
    modern = {
        keyword: value
        for keyword, value in schema.items()
        if _SINCE.get(keyword, 0) <= draft and (value is not None or keyword == "const")
    }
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
