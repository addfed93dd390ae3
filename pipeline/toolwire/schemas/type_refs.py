"""Expansion of `x-ag-type-ref` markers from a catalog, and the built-in types."""

from collections import ChainMap
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from toolwire.schemas.errors import Place, ToolsError, TypeRefError, pointer, show
from toolwire.schemas.keywords import map_keyword, may_hide_schemas, version_of
from toolwire.schemas.limits import BYTES_PER_STEP, MAX_SCHEMA_DEPTH, Task, run
from toolwire_codecs.findings import Diagnostic

MARKER = "x-ag-type-ref"

_STRING = {"type": "string"}


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties}
    return {**schema, "required": required} if required else schema


def _nullable(*schemas: Any) -> dict[str, Any]:
    return {"anyOf": [*schemas, {"type": "null"}]}


def _part(kind: str, content: Any) -> dict[str, Any]:
    return _object(["type", kind], type={"type": "string", "enum": [kind]}, **{kind: content})


_PARTS = [
    _part("text", _STRING),
    _part("image_url", _object(["url"], url=_STRING, detail=_nullable(_STRING))),
    _part(
        "file",
        _object(
            [],
            file_id=_nullable(_STRING),
            file_data=_nullable(_STRING),
            filename=_nullable(_STRING),
        ),
    ),
]
_TOOL_CALL = _object(
    ["id", "function"],
    id=_STRING,
    type={"type": "string", "enum": ["function"]},
    function=_object(["name", "arguments"], name=_STRING, arguments=_STRING),
)
_ROLES = ["developer", "system", "user", "assistant", "tool", "function"]

# Every catalog starts with a chat message, and a list of them.
_BUILTIN_TYPES: dict[str, Any] = {
    "message": _object(
        ["role"],
        role={"type": "string", "enum": _ROLES},
        content=_nullable(_STRING, {"type": "array", "items": {"anyOf": _PARTS}}),
        name=_nullable(_STRING),
        tool_call_id=_nullable(_STRING),
        tool_calls=_nullable({"type": "array", "items": _TOOL_CALL}),
    ),
    "messages": {"type": "array", "items": {MARKER: "message"}},
}


MAX_ADDED_VALUES = 50_000
_MAX_CHAIN = 100
_MAX_WARNINGS = 100

# Where both the author and the catalog give one of these, the catalog wins; elsewhere, the author.
_STRUCTURAL = frozenset(
    {
        *("type", "enum", "const", "format", "nullable", "discriminator"),
        *("$ref", "$defs", "definitions", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
        *("items", "prefixItems", "additionalItems", "unevaluatedItems", "uniqueItems"),
        *("minItems", "maxItems", "contains", "minContains", "maxContains"),
        *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties"),
        *("required", "propertyNames", "minProperties", "maxProperties"),
        *("dependentRequired", "dependentSchemas", "dependencies"),
        *("minLength", "maxLength", "pattern", "multipleOf"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    }
)


class Expansion(Struct, frozen=True):
    """A schema with its type references expanded. A warning's `path` points into `schema`."""

    schema: Any
    warnings: list[Diagnostic]
    added: int = 0  # how many values came from the catalog


def expand_type_refs(schema: Any, catalog: Mapping[str, Any] | None = None) -> Expansion:
    """Expand every marker from `catalog` and the built-in types. The result is a new value.

    Raises `TypeRefError` on a cycle, or if the result would be too large or too deep.
    """
    _refuse_depth(schema)
    expander = _Expander(ChainMap(catalog or {}, _BUILTIN_TYPES))  # type: ignore[arg-type]
    expanded = run(expander.schema(_CatalogUse(), schema, None))
    if version_of(expanded) <= 7:
        for owner in expander.with_refs:
            _keep_rules_beside_ref(owner)
    if expander.added:
        _refuse_depth(expanded)
    return Expansion(expanded, expander.warnings, expander.added)


def _keep_rules_beside_ref(schema: dict[str, Any]) -> None:
    """Up to draft 7, a `$ref` hides every keyword beside it. Under `allOf` it hides none."""
    rules = schema.keys() & _STRUCTURAL - {"$ref", "$defs", "definitions"}
    if rules and "$ref" in schema and isinstance(parts := schema.get("allOf") or [], list):
        schema["allOf"] = [*parts, {"$ref": schema.pop("$ref")}]


def check_catalog(catalog: Any) -> dict[str, Any]:
    """The catalog. Raises `ToolsError` unless each key has a schema or the name of a type."""
    if not isinstance(catalog, Mapping):
        raise ToolsError("a catalog must be a JSON object of key to schema")
    for key, entry in catalog.items():
        _entry_schema(key, entry, ToolsError)
    return dict(catalog)


def _entry_schema(key: str, entry: Any, error: type[ValueError]) -> dict[str, Any]:
    if isinstance(entry, str):
        return {MARKER: entry}
    if isinstance(entry, bool):
        return {} if entry else {"not": {}}
    if not isinstance(entry, dict):
        raise error(f"the catalog's entry {show(key)} is not a schema or the name of a type")
    return entry


def _refuse_depth(schema: Any) -> None:
    level = [schema]
    for _ in range(MAX_SCHEMA_DEPTH + 1):
        containers = {id(item): item for item in level if isinstance(item, dict | list)}
        if not containers:
            return
        level = [
            member
            for item in containers.values()
            for member in (item.values() if isinstance(item, dict) else item)
        ]
    raise TypeRefError(f"the schema nests more than {MAX_SCHEMA_DEPTH} levels deep")


class _CatalogUse(Struct, frozen=True):
    """The catalog entry being copied, where it lands, and the keys that led to it."""

    keys: tuple[str, ...] = ()
    entry: dict[str, Any] = {}
    place: Place = None


class _Expander:
    def __init__(self, catalog: Mapping[str, Any]) -> None:
        self.catalog = catalog
        self.warnings: list[Diagnostic] = []
        self.added = 0
        self.with_refs: list[dict[str, Any]] = []  # where a `$ref` may stand by a catalog's rules

    def schema(self, source: _CatalogUse, schema: Any, place: Place) -> Task[Any]:
        if isinstance(schema, list):
            return (yield self._listed(source, schema, place))
        if not isinstance(schema, dict):
            return (yield self._data(source, schema))
        self._count(source, schema)
        key = schema.get(MARKER)
        known = isinstance(key, str) and key in self.catalog
        expanded = (yield self._entry(source, schema[MARKER], place)) if known else {}
        if MARKER in schema and not known:
            self._warn(key, place)
        on_schema, on_data = partial(self.schema, source), partial(self._data, source)
        for keyword, value in schema.items():
            # A null is a keyword that was not set, and must not take the author's bound away.
            is_set = keyword in expanded and (expanded[keyword] is not None or keyword == "const")
            if (keyword == MARKER and known) or (is_set and keyword in _STRUCTURAL):
                continue
            if keyword == "$ref" and isinstance(value, str):
                value = _moved_ref(value, source)
            if keyword != MARKER and may_hide_schemas(keyword):
                expanded[keyword] = yield on_schema(value, (place, keyword))
            else:
                expanded[keyword] = yield map_keyword(keyword, value, place, on_schema, on_data)
        if "$ref" in expanded and (known or source.keys):
            self.with_refs.append(expanded)
        return expanded

    def _listed(self, source: _CatalogUse, members: list[Any], place: Place) -> Task[list[Any]]:
        self._count(source, members)
        expanded = []
        for index, member in enumerate(members):
            expanded.append((yield self.schema(source, member, (place, index))))
        return expanded

    def _entry(self, source: _CatalogUse, key: str, place: Place) -> Task[Any]:
        keys = (*source.keys, key)
        if key in source.keys:
            cycle = " -> ".join(map(show, keys[keys.index(key) :]))
            raise TypeRefError(f"type references form a cycle: {cycle}")
        if len(keys) > _MAX_CHAIN:
            raise TypeRefError(f"type {show(keys[0])} goes through over {_MAX_CHAIN} other types")
        entry = _entry_schema(key, self.catalog[key], TypeRefError)
        return (yield self.schema(_CatalogUse(keys, entry, place), entry, place))

    def _data(self, source: _CatalogUse, value: Any) -> Task[Any]:
        self._count(source, value)
        if not isinstance(value, dict | list):
            return value
        copy = value.copy()
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            copy[key] = yield self._data(source, member)
        return copy

    def _count(self, source: _CatalogUse, value: Any) -> None:
        if source.keys:
            self.added += 1 + (len(value) // BYTES_PER_STEP if isinstance(value, str) else 0)
            if self.added > MAX_ADDED_VALUES:
                raise TypeRefError(
                    f"type references expand to more than {MAX_ADDED_VALUES:,} values, "
                    f"at type {show(source.keys[0])}"
                )

    def _warn(self, key: Any, place: Place) -> None:
        if len(self.warnings) < _MAX_WARNINGS:
            message = f"The type {show(key)} is not in the catalog, so it constrains nothing."
            self.warnings.append(Diagnostic("unknown_type_ref", pointer(place), message))


def _moved_ref(ref: str, source: _CatalogUse) -> str:
    """A reference to a part of the entry follows the entry to where it lands."""
    inside = ref == "#" or (ref.startswith("#/") and ref.split("/")[1] in source.entry)
    if not source.keys or not inside or "$id" in source.entry:
        return ref
    return "#" + quote(pointer(source.place), safe="/$~") + ref[1:]
