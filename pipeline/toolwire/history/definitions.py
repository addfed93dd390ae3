"""A transcript's tools, from definitions in any shape, and not only in its provider's own."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from msgspec import Raw, structs

from toolwire.library.tools import encode_tools
from toolwire.schemas import (
    MAX_SCHEMA_DEPTH,
    ToolDefinition,
    ToolsError,
    read_definitions,
    read_schema,
)
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import decode, encode
from toolwire_codecs.providers import CALL_FORMATS
from toolwire_codecs.requests.fields import NOTHING, HistoryError, clear_errors, present
from toolwire_codecs.requests.transcript import Native, Tool, Transcript
from toolwire_codecs.shapes import Shape, merged

_WRAPPERS = merged([form.definitions for form in CALL_FORMATS.values()]).wrappers
_READ_KEYS = ("type", "name", "description", "strict")
_DEPTH = MAX_SCHEMA_DEPTH + 8  # for the lists and wrappers around a schema


def replace_tools(transcript: Transcript, tools: Any) -> Transcript:
    """The transcript with other tools: what `toolwire.parse` takes, or `Tool` and `Native` entries.

    A tool choice that they cannot meet is cleared. Raises `HistoryError`.
    """
    read: list[Tool | Native] = []
    try:
        with clear_errors():
            if isinstance(tools, list | tuple):
                for ready, run in groupby(tools, lambda each: isinstance(each, Tool | Native)):
                    entries = list(run)
                    read += entries if ready else _read_tools(entries, transcript.origin)
            else:
                read += _read_tools(tools, transcript.origin)
    except ToolsError as error:
        raise HistoryError(str(error)) from None
    choice = transcript.tool_choice
    names = {None, *(tool.name for tool in read if isinstance(tool, Tool))}
    met = read and choice and choice.name in names
    return structs.replace(transcript, tools=tuple(read), tool_choice=choice if met else None)


def with_stray_schemas(transcript: Transcript) -> Transcript:
    """Find the schemas that a request's tools have under another provider's key."""
    return structs.replace(transcript, tools=tuple(map(_with_stray_schema, transcript.tools)))


def _with_stray_schema(tool: Tool | Native) -> Tool | Native:
    if tool.extra == NOTHING or (isinstance(tool, Tool) and tool.schema != NOTHING):
        return tool
    decoded = decode(bytes(tool.extra).decode(), _DEPTH)
    if isinstance(decoded, Fault):
        return tool
    fields = _unwrapped(decoded.value)
    if isinstance(tool, Tool):
        fields |= present(name=tool.name, description=tool.description, strict=tool.strict)
    elif fields.get("type", "function") != "function":  # the provider's own may have parameters
        return tool
    if not _is_named(fields) or read_schema(fields, openapi=False) is None:
        return tool
    found = _tool(read_definitions(fields)[0], fields)
    return structs.replace(found, namespace=tool.namespace) if isinstance(tool, Tool) else found


def _read_tools(tools: Any, origin: str) -> Iterator[Tool | Native]:
    decoded = decode(encode_tools(tools).decode(), _DEPTH)
    if isinstance(decoded, Fault):
        raise HistoryError("the tools repeat a key, or are nested too deeply")
    for entry in decoded.value if isinstance(decoded.value, list) else [decoded.value]:
        definitions = read_definitions(entry)
        fields = _unwrapped(entry) if isinstance(entry, dict) else {}
        kind = fields.get("type", "function")
        known_only_to_provider = kind not in ("function", "custom", "namespace")
        if fields and (known_only_to_provider or not (definitions or "tools" in fields)):
            name = str(fields.get("type") or next(iter(fields)))
            yield Native(name, origin=origin, extra=Raw(encode(entry)))
        else:
            alone = _is_named(fields) and kind != "namespace"
            yield from (_tool(each, fields if alone else {}) for each in definitions)


def _tool(definition: ToolDefinition, fields: Shape) -> Tool:
    """It has no origin, so each projection names the other `fields`, and leaves them out."""
    rest = {
        key: value
        for key, value in fields.items()
        if key not in _READ_KEYS and read_schema({key: value}, openapi=False) is None
    }
    namespace = {"type": "namespace", "name": definition.namespace}
    return Tool(
        definition.name,
        definition.description,
        NOTHING if definition.schema is None else Raw(encode(definition.schema)),
        definition.strict,
        definition.free_text,
        namespace=Raw(encode(namespace)) if definition.namespace else NOTHING,
        extra=Raw(encode(rest)) if rest else NOTHING,
    )


def _unwrapped(entry: Shape) -> Shape:
    key = next((key for key in _WRAPPERS if isinstance(entry.get(key), dict)), None)
    return {k: v for k, v in entry.items() if k != key} | (entry[key] if key else {})


def _is_named(fields: Shape) -> bool:
    return isinstance(fields.get("name"), str) and bool(fields["name"])
