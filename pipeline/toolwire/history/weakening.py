"""Loosen a tool's schema just enough for a target to take it.

A weakened schema lets through calls that the original refuses, so they must still be validated
against the original. Every function here changes its own copy of a schema in place.
"""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, TypeAlias
from urllib.parse import unquote

from toolwire.schemas.builtin_types import MARKER
from toolwire.schemas.subschemas import subschemas
from toolwire_codecs.json.values import encode

Schema: TypeAlias = dict[str, Any]
Note: TypeAlias = Callable[[str], None]

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_DEFINITIONS = ("$defs", "definitions")
_OPENAI_LIKE = ("openai-chat", "openai-responses", "mistral")
_CLAUDE_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_MOST_BRANCHES = 1000
_STRICT_KEYWORDS = frozenset(
    "type properties required additionalProperties items enum description title".split()  # noqa: SIM905
)
_NOT_OPENAPI = frozenset(
    (
        *("$schema", "$ref", "$defs", "$id", "definitions", "const", "allOf", "oneOf", "not", "if"),
        *("additionalProperties", "patternProperties", "propertyNames", "prefixItems", "examples"),
        *("exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"),
    )
)


def weaken(schema: Any, target: str, model: str, note: Note, *, own: bool) -> Schema:
    """`note` hears of each kind of change once. `own` says that the schema came from the target."""
    changes: list[str] = []
    root = _object_root(schema, target, changes, own=own)
    claude = target == "anthropic" or (target == "bedrock-converse" and "anthropic" in model)
    for node in _nodes(root):
        for keyword in [key for key in node if key.startswith("x-ag-") and key != MARKER]:
            del node[keyword]
            changes.append("private x-ag- keywords are left out")
        if target in _OPENAI_LIKE and "array" in _types(node) and "items" not in node:
            node["items"] = {}
            changes.append("an array without items is given items of any kind")
        if claude and (node is root or not own):
            _drop_odd_keys(node, changes)
        if target == "gemini" and not own:
            _respell_for_gemini(node, changes)
    for change in dict.fromkeys(changes):
        note(change)
    return root


def fits_strict_mode(schema: Any) -> bool:
    """Whether a schema keeps to the little that every provider's strict mode takes."""
    level, seen = [schema], 0
    for _ in range(10):
        for node in level:
            if not isinstance(node, dict) or not node.keys() <= _STRICT_KEYWORDS:
                return False
            closed = node.get("additionalProperties") is False
            complete = _required(node) == set(_properties(node))
            if not isinstance(node.get("type"), str) or (
                node["type"] == "object" and not (closed and complete)
            ):
                return False
            seen += 1 + len(_list(node.get("enum")))
        level = [child for node in level for child in subschemas(node)]
    return not level and seen <= 1000


def fits_openapi(schema: Any) -> bool:
    """Whether a schema may stay under Gemini's `parameters`, which takes few keywords."""
    return isinstance(schema, dict) and not any(
        isinstance(node.get("type"), list)
        or node.keys() & _NOT_OPENAPI
        or any(key.startswith("x-") for key in node)
        or (node.get("type") in ("array", "ARRAY") and "items" not in node)
        or not all(isinstance(choice, str) for choice in _list(node.get("enum")))
        for node in _nodes(schema)
    )


def _object_root(schema: Any, target: str, changes: list[str], *, own: bool) -> Schema:
    if not isinstance(schema, dict):
        changes.append("the schema is no JSON object, so any arguments are allowed")
        return {"type": "object", "properties": {}}
    if "type" in schema and "object" not in _types(schema):
        changes.append("its arguments are no object, so the schema goes under _raw")
        return _wrapped(schema)
    referring = "$ref" in schema and not (own and "type" in schema)
    if target != "gemini" and (referring or schema.keys() & _COMBINATORS):
        changes.append("the branches at its root are merged into one object")
        schema = _flattened(schema)
    for keyword in ("enum", "const", "not") if target in _OPENAI_LIKE else ():
        if keyword in schema:
            del schema[keyword]
            changes.append(f"{keyword} is left out at its root")
    if schema.get("type") != "object":
        changes.append("its root is given the type object")
    return {**schema, "type": "object"}


def _wrapped(schema: Schema) -> Schema:
    for node in _nodes(schema):
        ref = node.get("$ref")
        if isinstance(ref, str) and re.match(r"#($|/(?!\$defs/|definitions/))", ref):
            node["$ref"] = "#/properties/_raw" + ref[1:]
    outer = {key: schema.pop(key) for key in (*_DEFINITIONS, "$schema") if key in schema}
    return {"type": "object", "properties": {"_raw": schema}, "required": ["_raw"], **outer}


def _flattened(root: Schema) -> Schema:
    properties, required = _Outline(root).of(root)
    flat = {key: value for key, value in root.items() if key not in (*_COMBINATORS, "$ref")}
    flat.pop("unevaluatedProperties", None)
    flat |= {"type": "object", "properties": deepcopy(properties)}
    if required:
        flat["required"] = sorted(required)
    # What referred into a branch must still find it.
    for node in _nodes(flat):
        moved = re.match(r"#/(allOf|anyOf|oneOf)/", str(node.get("$ref")))
        if moved and moved[1] in root:
            del node["$ref"]
    return flat


class _Outline:
    """The properties that a schema or its branches name, and those that are always required."""

    def __init__(self, root: Schema) -> None:
        self._root, self._steps = root, 0
        self._open: list[int] = []

    def of(self, node: Any) -> tuple[Schema, set[str]]:
        self._steps += 1
        if not isinstance(node, dict) or id(node) in self._open or self._steps > _MOST_BRANCHES:
            return {}, set()
        self._open.append(id(node))
        properties, required = dict(_properties(node)), _required(node)
        outlines = [self.of(each) for each in (self._referred(node), *_list(node.get("allOf")))]
        outlines += [self._either(_list(node.get(key))) for key in ("anyOf", "oneOf")]
        for named, always in outlines:
            properties |= {key: value for key, value in named.items() if key not in properties}
            required |= always
        self._open.pop()
        return properties, required

    def _either(self, branches: list[Any]) -> tuple[Schema, set[str]]:
        outlines = [self.of(branch) for branch in branches]
        choices: dict[str, dict[bytes, Any]] = {}
        for named, _ in outlines:
            for key, value in named.items():
                choices.setdefault(key, {})[encode(value)] = value
        properties = {
            key: {"anyOf": list(each.values())} if len(each) > 1 else next(iter(each.values()))
            for key, each in choices.items()
        }
        required = [always for _, always in outlines]
        return properties, set.intersection(*required) if required else set()

    def _referred(self, node: Schema) -> Any:
        ref = node.get("$ref")
        found: Any = self._root if isinstance(ref, str) and ref.startswith("#/") else None
        for step in unquote(str(ref)).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, dict) else None
        return found


def _drop_odd_keys(node: Schema, changes: list[str]) -> None:
    """Claude refuses some property names. Renaming them would change the arguments."""
    odd = {key: value for key, value in _properties(node).items() if not _CLAUDE_KEY.fullmatch(key)}
    if not odd:
        return
    node["properties"] = {key: each for key, each in node["properties"].items() if key not in odd}
    needed = sorted(_required(node) & odd.keys())
    if needed:
        node["required"] = [key for key in node["required"] if key not in needed]
    for keyword in ("additionalProperties", "unevaluatedProperties"):
        node.pop(keyword, None)
    told = f"Further properties: {encode(odd).decode()}"
    told += f" Required: {encode(needed).decode()}" if needed else ""
    node["description"] = f"{node['description']}\n{told}" if "description" in node else told
    changes.append("properties with names that Claude refuses are moved into the description")


def _respell_for_gemini(node: Schema, changes: list[str]) -> None:
    if node.pop("$schema", None) is not None:
        changes.append("$schema is left out")
    if "const" in node:
        node["enum"] = [node.pop("const")]
        changes.append("const is written as an enum of one value")
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            if not isinstance(bound := node.pop(exclusive), bool):
                node.setdefault(inclusive, bound)
            changes.append("exclusive bounds become inclusive")


def _nodes(root: Schema) -> Iterator[Schema]:
    """Every schema object. One may be changed before its members are visited."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += subschemas(node)


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _types(node: Schema) -> list[Any]:
    return _list(node.get("type")) or [node.get("type")]


def _properties(node: Schema) -> Schema:
    return node["properties"] if isinstance(node.get("properties"), dict) else {}


def _required(node: Schema) -> set[str]:
    return {key for key in _list(node.get("required")) if isinstance(key, str)}
