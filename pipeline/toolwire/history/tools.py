"""Tools as the target takes them: their names, their schemas, and the choice among them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from copy import deepcopy
from itertools import count
from typing import Any

import msgspec
from msgspec import Raw, structs

from toolwire.history.context import HABITS, Context
from toolwire.history.old_schemas import update_schema
from toolwire.schemas import (
    MARKER,
    MAX_SCHEMA_DEPTH,
    TypeRefError,
    expand_type_refs,
    read_schema,
    ref_resolver,
)
from toolwire.schemas.keywords import COMBINATORS, schema_objects, subschemas
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import decode, encode, same_value
from toolwire_codecs.requests.fields import NOTHING, Fields, HistoryError, members
from toolwire_codecs.requests.formats import Rules
from toolwire_codecs.requests.transcript import Call, Native, Part, Tool, ToolChoice, Transcript
from toolwire_codecs.shapes import Shape, as_list, properties_of, required_in, types_of
from toolwire_codecs.targets import legal_name

_NO_ARGUMENTS = Raw(b'{"type":"object","properties":{}}')
_FREE_TEXT = Raw(b'{"type":"object","properties":{"_raw":{"type":"string"}},"required":["_raw"]}')
_DEFINITIONS = ("$defs", "definitions")
_MOST_BRANCHES = 1000
_STRICT_KEYWORDS = frozenset(
    "type properties required additionalProperties items enum description title".split()  # noqa: SIM905
)
_JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')


class ToolNames:
    """Gives each tool its name in the request. Defined tools choose first."""

    def __init__(self, context: Context, defined: Iterable[str]) -> None:
        self._context = context
        self._wire = {name: name for name in defined if legal_name(name, context.target) == name}
        self._taken = set(self._wire)
        self.originals: dict[str, str] = {}

    def assign(self, name: str, path: str) -> str:
        if name in self._wire:
            return self._wire[name]
        target = self._context.target
        wire = legal_name(name, target)
        if wire != name:
            attempt = count(2)
            while wire in self._taken:
                wire = legal_name(f"{name} {next(attempt)}", target)
            self.originals[wire] = name
            message = f"the name {name!r} is sent as {wire!r}: {target} does not take it"
            self._context.report("name_changed", path, message)
        self._wire[name] = wire
        self._taken.add(wire)
        return wire

    def renamed(self, fields: Raw, *keys: str) -> Raw:
        """A provider's own fields, with stand-ins for the names that those under `keys` hold."""
        if not self.originals or fields is NOTHING:
            return fields
        given = members(fields)
        for key in given.keys() & keys:
            given[key] = Raw(_JSON_STRING.sub(self._stand_in, bytes(given[key])))
        return Raw(encode(given))

    def _stand_in(self, string: re.Match[bytes]) -> bytes:
        name = msgspec.json.decode(string[0], type=str)
        return encode(self._wire[name]) if name in self._wire else string[0]


def qualify_shared_names(transcript: Transcript, context: Context) -> Transcript:
    """Call a tool `namespace.name`, in its calls too, if another namespace has the same name."""
    defined = {_identity(tool) for tool in transcript.tools if isinstance(tool, Tool)}
    uses = Counter(name for _, name in defined)
    qualified: dict[tuple[str, str], str] = {}
    tools = list(transcript.tools)
    for index, tool in enumerate(tools):
        if not isinstance(tool, Tool) or context.owns(tool):
            continue
        namespace, name = _identity(tool)
        if namespace and uses[name] > 1:
            qualified[namespace, name] = full = f"{namespace}.{name}"
            tools[index] = structs.replace(tool, name=full)
            message = f"several tools are named {name!r}, so this one becomes {full!r}"
            context.report("name_changed", f"/tools/{index}", message)
    if not qualified:
        return transcript

    def qualify(part: Part) -> Part:
        if not isinstance(part, Call):
            return part
        identity = (_text(part.extra, "namespace"), part.name)
        return structs.replace(part, name=qualified.get(identity, part.name))

    turns = (structs.replace(t, parts=tuple(map(qualify, t.parts))) for t in transcript.turns)
    return structs.replace(transcript, tools=tuple(tools), turns=tuple(turns))


def _identity(tool: Tool) -> tuple[str, str]:
    return _text(tool.namespace, "name"), tool.name


def _text(fields: Raw, key: str) -> str:
    return "" if fields is NOTHING else Fields(fields).peek(key) or ""


def fit_tools(
    transcript: Transcript, context: Context, names: ToolNames, catalog: Mapping[str, Any] | None
) -> tuple[tuple[Tool | Native, ...], ToolChoice | None]:
    tools: list[Tool | Native] = []
    seen: set[tuple[str, bytes]] = set()

    def is_first(name: str, namespace: Raw, path: str) -> bool:
        if (key := (name, bytes(namespace))) in seen:
            context.report("tool_dropped", path, f"a second tool named {name} is left out")
            return False
        seen.add(key)
        return True

    strict_tools = 0
    for index, tool in enumerate(transcript.tools):
        path = f"/tools/{index}"
        if isinstance(tool, Native):
            if not context.owns(tool):
                message = f"{tool.kind} is left out, as only {tool.origin} knows it"
                context.report("tool_dropped", path, message)
            elif not (name := _native_name(tool)) or is_first(name, NOTHING, path):
                tools.append(tool)
            continue
        if tool.namespace != NOTHING and not context.owns(tool):
            context.report("field_dropped", path, f"{tool.name} is taken out of its namespace")
            tool = structs.replace(tool, namespace=NOTHING)
        if not is_first(tool.name, tool.namespace, path):
            continue
        tool = _fit_schema(context.without_foreign_fields(tool, path), path, context, catalog)
        tool = _fit_strict(tool, strict_tools, path, context)
        strict_tools += tool.strict is True
        tools.append(structs.replace(tool, name=names.assign(tool.name, path)))
    return tuple(tools), _fit_choice(transcript, tools, context, names)


def _native_name(tool: Native) -> str | None:
    fields = Fields(tool.extra)
    return (fields.child(tool.kind) if fields.kind(tool.kind) == "{" else fields).peek("name")


def _fit_schema(tool: Tool, path: str, context: Context, catalog: Mapping[str, Any] | None) -> Tool:
    own = context.owns(tool)
    if tool.free_text:
        if context.rules.free_text:
            return tool
        message = f"{tool.name} takes free text, which {context.target} must send under _raw"
        context.report("schema_weakened", path, message)
        return structs.replace(tool, free_text=False, schema=_FREE_TEXT)
    if tool.schema == NOTHING:
        optional = own and not context.rules.needs_schema
        return tool if optional else structs.replace(tool, schema=_NO_ARGUMENTS, openapi=False)
    schema = _read(tool, path)
    given = encode(schema)
    if tool.openapi:
        if own:
            nodes = list(schema_objects(schema)) if isinstance(schema, dict) else [schema]
            misfit = next(filter(None, (check(nodes) for check in HABITS.openapi_misfits)), None)
            if misfit is None:
                return tool
            context.report("schema_moved", f"{path}/schema", f"{tool.name} {misfit}")
        schema = read_schema({"parameters": schema}, openapi=True)
    if tool.openapi or MARKER.encode() in given:
        schema = _expanded(schema, tool.name, path, context, catalog)
    for change in update_schema(schema):
        context.report("schema_updated", f"{path}/schema", f"{tool.name}: {change}")
    schema, changes = _weaken(schema, context.rules, own=own)
    for change in dict.fromkeys(changes):
        context.report("schema_weakened", f"{path}/schema", f"{tool.name}: {change}")
    # The decoded schema may have been changed in place.
    unchanged = encode(schema) == given or same_value(schema, _read(tool, path))
    if tool.strict and not unchanged and not _fits_strict_mode(schema):
        context.report("strict_dropped", path, f"the changed schema of {tool.name} is not strict")
        tool = structs.replace(tool, strict=False)
    raw = tool.schema if unchanged else Raw(encode(schema))
    return structs.replace(tool, schema=raw, openapi=False)


def _read(tool: Tool, path: str) -> Any:
    decoded = decode(bytes(tool.schema).decode(), MAX_SCHEMA_DEPTH)
    if isinstance(decoded, Fault):
        deep = decoded.code == "depth_exceeded"
        cause = "is nested too deeply" if deep else "repeats a key or holds an unreadable number"
        raise HistoryError(f"{path}: the schema of {tool.name!r:.100} {cause}")
    return decoded.value


def _expanded(
    schema: Any, name: str, path: str, context: Context, catalog: Mapping[str, Any] | None
) -> Any:
    try:
        expansion = expand_type_refs(schema, catalog)
    except TypeRefError as error:
        raise HistoryError(f"{path}: the schema of {name!r:.100}: {error}") from None
    for warning in expansion.warnings:
        context.report(warning.code, f"{path}/schema{warning.path}", warning.message)
    return expansion.schema


def _fit_strict(tool: Tool, strict_tools: int, path: str, context: Context) -> Tool:
    """Each provider's strict mode takes its own subset of schemas, and refuses the rest."""
    if context.owns(tool) or tool.origin in context.rules.same_strict_mode:
        return tool
    if not tool.strict:
        return structs.replace(tool, strict=None)
    decoded = decode(bytes(tool.schema).decode(), MAX_SCHEMA_DEPTH)
    has_mode = strict_tools < context.rules.strict_tools
    if has_mode and not isinstance(decoded, Fault) and _fits_strict_mode(decoded.value):
        return tool
    message = f"{context.target} will not hold the model to the schema of {tool.name}"
    context.report("strict_dropped", path, message)
    return structs.replace(tool, strict=None)


def _fits_strict_mode(schema: Any) -> bool:
    """Whether a schema keeps to the little that every provider's strict mode takes."""
    level, seen = [schema], 0
    for _ in range(10):
        for node in level:
            if not isinstance(node, dict) or not node.keys() <= _STRICT_KEYWORDS:
                return False
            closed = node.get("additionalProperties") is False
            complete = required_in(node) == set(properties_of(node))
            if not isinstance(node.get("type"), str) or (
                node["type"] == "object" and not (closed and complete)
            ):
                return False
            seen += 1 + len(as_list(node.get("enum")))
        level = [child for node in level for child in subschemas(node)]
    return not level and seen <= 1000


def _fit_choice(
    transcript: Transcript, tools: list[Tool | Native], context: Context, names: ToolNames
) -> ToolChoice | None:
    choice = transcript.tool_choice
    if choice is None:
        return None
    defined = any(isinstance(t, Tool) and t.name == choice.name for t in transcript.tools)
    if choice.name is not None and defined:
        return ToolChoice(choice.mode, names.assign(choice.name, "/tool_choice"))
    if context.owns(transcript) or (tools and choice.name is None):
        return choice
    if choice.mode == "required":
        message = "the tool choice is left out, as no tool that it could mean is sent"
        context.report("setting_dropped", "/tool_choice", message)
    return None


# Weakening: loosen a schema just enough for the target to take it. It then lets through calls that
# the original refuses, so they must still be validated against the original. These functions change
# their own copy of a schema in place.


def _weaken(schema: Any, rules: Rules, *, own: bool) -> tuple[Shape, list[str]]:
    """The schema, and what was changed. `own` says that it came from the target."""
    changes: list[str] = []
    root = _object_root(schema, rules, changes, own=own)
    for node in schema_objects(root):
        for keyword in [key for key in node if key.startswith("x-ag-") and key != MARKER]:
            del node[keyword]
            changes.append("private x-ag- keywords are left out")
        changes += rules.weaken_node(node, node is root, own)
    return root, changes


def _object_root(schema: Any, rules: Rules, changes: list[str], *, own: bool) -> Shape:
    if not isinstance(schema, dict):
        changes.append("the schema is no JSON object, so any arguments are allowed")
        return {"type": "object", "properties": {}}
    if "type" in schema and "object" not in types_of(schema):
        changes.append("its arguments are no object, so the schema goes under _raw")
        return _wrapped(schema)
    referring = "$ref" in schema and not (own and "type" in schema)
    if not rules.root_branches and (referring or schema.keys() & COMBINATORS):
        changes.append("the branches at its root are merged into one object")
        schema = _flattened(schema)
    for keyword in rules.refused_at_root:
        if keyword in schema:
            del schema[keyword]
            changes.append(f"{keyword} is left out at its root")
    if schema.get("type") != "object":
        changes.append("its root is given the type object")
    if rules.needs_properties == "all" or (rules.needs_properties == "foreign" and not own):
        schema.setdefault("properties", {})
    return {**schema, "type": "object"}


def _wrapped(schema: Shape) -> Shape:
    for node in schema_objects(schema):
        ref = node.get("$ref")
        if isinstance(ref, str) and re.match(r"#($|/(?!\$defs/|definitions/))", ref):
            node["$ref"] = "#/properties/_raw" + ref[1:]
    outer = {key: schema.pop(key) for key in (*_DEFINITIONS, "$schema") if key in schema}
    return {"type": "object", "properties": {"_raw": schema}, "required": ["_raw"], **outer}


def _flattened(root: Shape) -> Shape:
    properties, required = _Branches(root).of(root)
    flat = {key: value for key, value in root.items() if key not in (*COMBINATORS, "$ref")}
    flat.pop("unevaluatedProperties", None)
    flat |= {"type": "object", "properties": deepcopy(properties)}
    if required:
        flat["required"] = sorted(required)
    # What referred into a branch must still find it.
    for node in schema_objects(flat):
        moved = re.match(r"#/(allOf|anyOf|oneOf)/", str(node.get("$ref")))
        if moved and moved[1] in root:
            del node["$ref"]
    return flat


class _Branches:
    """The properties that a schema or its branches name, and those that are always required."""

    def __init__(self, root: Shape) -> None:
        self._referred, self._steps = ref_resolver(root), 0
        self._open: list[int] = []

    def of(self, node: Any) -> tuple[Shape, set[str]]:
        self._steps += 1
        if not isinstance(node, dict) or id(node) in self._open or self._steps > _MOST_BRANCHES:
            return {}, set()
        self._open.append(id(node))
        properties, required = dict(properties_of(node)), required_in(node)
        merged = [self.of(each) for each in (self._referred(node), *as_list(node.get("allOf")))]
        merged += [self._either(as_list(node.get(key))) for key in ("anyOf", "oneOf")]
        for named, always in merged:
            properties |= {key: value for key, value in named.items() if key not in properties}
            required |= always
        self._open.pop()
        return properties, required

    def _either(self, branches: list[Any]) -> tuple[Shape, set[str]]:
        merged = [self.of(branch) for branch in branches]
        choices: dict[str, dict[bytes, Any]] = {}
        for named, _ in merged:
            for key, value in named.items():
                choices.setdefault(key, {})[encode(value)] = value
        properties = {
            key: {"anyOf": list(each.values())} if len(each) > 1 else next(iter(each.values()))
            for key, each in choices.items()
        }
        required = [always for _, always in merged]
        return properties, set.intersection(*required) if required else set()
