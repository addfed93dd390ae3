"""Tool definitions and the tool choice, as the target takes them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec import Raw, structs

from toolwire.history.context import Context
from toolwire.history.naming import ToolNames
from toolwire.history.weakening import fits_openapi, fits_strict_mode, weaken
from toolwire.schemas import TypeRefError, expand_type_refs, read_schema
from toolwire.schemas.documents import MAX_SCHEMA_DEPTH
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import decode, encode, same_value
from toolwire_codecs.requests.fields import NOTHING, HistoryError
from toolwire_codecs.requests.transcript import Native, Tool, ToolChoice, Transcript

_NO_ARGUMENTS = Raw(b'{"type":"object","properties":{}}')
_FREE_TEXT = Raw(b'{"type":"object","properties":{"_raw":{"type":"string"}},"required":["_raw"]}')
_OPENAI = ("openai-chat", "openai-responses")
_MOST_STRICT_TOOLS = 20  # in one request to Anthropic


def fit_tools(
    transcript: Transcript, context: Context, names: ToolNames, catalog: Mapping[str, Any] | None
) -> tuple[tuple[Tool | Native, ...], ToolChoice | None]:
    tools: list[Tool | Native] = []
    seen: set[tuple[str, bytes]] = set()
    strict_tools = 0
    for index, tool in enumerate(transcript.tools):
        path = f"/tools/{index}"
        if isinstance(tool, Native):
            if context.owns(tool):
                tools.append(tool)
            else:
                message = f"{tool.kind} is left out, as only {tool.origin} knows it"
                context.report("tool_dropped", path, message)
            continue
        if tool.namespace != NOTHING and not context.owns(tool):
            context.report("field_dropped", path, f"{tool.name} is taken out of its namespace")
            tool = structs.replace(tool, namespace=NOTHING)
        if (key := (tool.name, bytes(tool.namespace))) in seen:
            context.report("tool_dropped", path, f"a second tool named {tool.name} is left out")
            continue
        seen.add(key)
        tool = _fit_schema(context.without_foreign_fields(tool, path), path, context, catalog)
        tool = _fit_strict(tool, strict_tools, path, context)
        strict_tools += tool.strict is True
        tools.append(structs.replace(tool, name=names.assign(tool.name, path)))
    return tuple(tools), _fit_choice(transcript, tools, context, names)


def _fit_schema(tool: Tool, path: str, context: Context, catalog: Mapping[str, Any] | None) -> Tool:
    own = context.owns(tool)
    if tool.free_text:
        if context.rules.free_text:
            return tool
        message = f"{tool.name} takes free text, which {context.target} must send under _raw"
        context.report("schema_weakened", path, message)
        return structs.replace(tool, free_text=False, schema=_FREE_TEXT)
    if tool.schema == NOTHING:
        optional = own and context.target not in ("anthropic", "bedrock-converse")
        return tool if optional else structs.replace(tool, schema=_NO_ARGUMENTS, openapi=False)
    decoded = decode(bytes(tool.schema).decode(), MAX_SCHEMA_DEPTH)
    if isinstance(decoded, Fault):
        deep = decoded.code == "depth_exceeded"
        cause = "is nested too deeply" if deep else "repeats a key or holds an unreadable number"
        raise HistoryError(f"{path}: the schema of {tool.name!r:.100} {cause}")
    schema = decoded.value
    if tool.openapi:
        if own and fits_openapi(schema):
            return tool
        if own:
            message = f"{tool.name} has keywords that only parametersJsonSchema takes, and uses it"
            context.report("schema_moved", f"{path}/schema", message)
        schema = read_schema({"parameters": schema}, openapi=True)
    try:
        expansion = expand_type_refs(schema, catalog)
    except TypeRefError as error:
        raise HistoryError(f"{path}: the schema of {tool.name!r:.100}: {error}") from None
    for warning in expansion.warnings:
        context.report(warning.code, f"{path}/schema{warning.path}", warning.message)
    note = partial(_note_weakening, context, path, tool.name)
    schema = weaken(expansion.schema, context.target, context.model, note, own=own)
    unchanged = same_value(schema, decoded.value)
    if tool.strict and not unchanged and not fits_strict_mode(schema):
        context.report("strict_dropped", path, f"the changed schema of {tool.name} is not strict")
        tool = structs.replace(tool, strict=False)
    raw = tool.schema if unchanged else Raw(encode(schema))
    return structs.replace(tool, schema=raw, openapi=False)


def _note_weakening(context: Context, path: str, name: str, change: str) -> None:
    context.report("schema_weakened", f"{path}/schema", f"{name}: {change}")


def _fit_strict(tool: Tool, strict_tools: int, path: str, context: Context) -> Tool:
    """Each provider's strict mode takes its own subset of schemas, and refuses the rest."""
    target = context.target
    if context.owns(tool) or (tool.origin in _OPENAI and target in _OPENAI):
        return tool
    if not tool.strict:
        return structs.replace(tool, strict=None)
    decoded = decode(bytes(tool.schema).decode(), MAX_SCHEMA_DEPTH)
    has_mode = target in (*_OPENAI, "mistral") or (
        target == "anthropic" and strict_tools < _MOST_STRICT_TOOLS
    )
    if has_mode and not isinstance(decoded, Fault) and fits_strict_mode(decoded.value):
        return tool
    message = f"{target} will not hold the model to the schema of {tool.name}"
    context.report("strict_dropped", path, message)
    return structs.replace(tool, strict=None)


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
