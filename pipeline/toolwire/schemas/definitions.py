"""Tool definitions, read from the shape that any provider takes them in."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from toolwire.schemas.errors import Place, ToolsError
from toolwire.schemas.keywords import allow_null, map_keyword
from toolwire.schemas.limits import Task, run
from toolwire_codecs.providers import CALL_FORMATS
from toolwire_codecs.providers.gemini.schemas import openapi_as_json_schema
from toolwire_codecs.shapes import as_list, merged


class ToolDefinition(Struct, frozen=True):
    """A tool that the client runs.

    `schema` is None if the definition has none; it has not been checked, and its type references
    are not expanded. A `toolset` stands for every tool in the namespace `name`.
    """

    name: str
    description: str | None = None
    schema: Any = None
    free_text: bool = False
    strict: bool | None = None
    namespace: str | None = None
    toolset: bool = False


CONVERSATION_KEYS = ("messages", "contents", "input")  # under which a request holds its turns

_MAX_TOOLS = 50_000
_KEYS = merged([form.definitions for form in CALL_FORMATS.values()])
LOADING_ITEMS = _KEYS.loading_items  # the types of the items that add tools to a conversation
# With the words that several providers or their SDKs share.
_HOLDERS = ("tools", *_KEYS.holders, "config")
_SCHEMA_KEYS = ("input_schema", "inputSchema", *_KEYS.schemas)
_SCHEMA_WRAPPERS = [[key] for key in (*_KEYS.schema_wrappers, "jsonSchema")]
_JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


def read_definitions(value: Any) -> list[ToolDefinition]:
    """The client's tools in a list of definitions, one definition, a request or an MCP reply.

    An entry that cannot be read is skipped. Raises `ToolsError` if nothing can be.
    """
    found = list(islice(_entries(value), _MAX_TOOLS + 1))
    if len(found) > _MAX_TOOLS:
        raise ToolsError(f"there are over {_MAX_TOOLS:,} tool definitions")
    if not found:
        raise ToolsError(
            "no tool definitions found: expected a list of tools in a provider's shape, "
            "a request body or an MCP tools/list reply"
        )
    return [definition for definition in found if definition is not None]


def lacks_pages(value: Any) -> bool:
    """Whether `value` is one or more pages of an MCP `tools/list` reply, but not the last."""
    has_next = []
    pending = [value]
    for entry in pending:  # grows as it is read
        if isinstance(entry, list):
            pending += entry
        elif isinstance(entry, dict) and "name" not in entry:
            pending.append(entry.get("result"))
            if isinstance(entry.get("tools"), list):
                has_next.append(bool(entry.get("nextCursor") or entry.get("next_cursor")))
    return bool(has_next) and all(has_next)


def _entries(value: Any) -> Iterator[ToolDefinition | None]:
    """Definitions in order, and None for what is understood but declares no client tool."""
    pending: list[tuple[Any, str | None, bool]] = [(value, None, False)]
    while pending:
        entry, namespace, openapi = pending.pop()
        if isinstance(entry, list):
            pending.extend((member, namespace, openapi) for member in reversed(entry))
            if not entry:
                yield None
        elif isinstance(entry, dict):
            entry = {key: member for key, member in entry.items() if member is not None}
            if entry.get("type") == "namespace":
                namespace = _text(entry.get("name"))
            held = [(entry[key], namespace, False) for key in _HOLDERS if key in entry]
            held += [(entry[key], namespace, True) for key in _KEYS.openapi_holders if key in entry]
            if entry.keys() & CONVERSATION_KEYS and "name" not in entry:
                held.append((_loaded_tools(entry.get("input")), None, False))
            if held and not entry.keys() & {*_SCHEMA_KEYS, *_KEYS.wrappers, "parameters"}:
                pending.extend(reversed(held))
            else:
                yield from _definition(entry, namespace, openapi)


def _loaded_tools(items: Any) -> list[Any]:
    """The tools that a conversation has added on its way."""
    return [
        item.get("tools")
        for item in as_list(items)
        if isinstance(item, dict) and item.get("type") in LOADING_ITEMS
    ]


def _definition(
    entry: dict[str, Any], namespace: str | None, openapi: bool
) -> Iterator[ToolDefinition | None]:
    kind = _text(entry.get("type"))
    fields = next((entry[key] for key in _KEYS.wrappers if isinstance(entry.get(key), dict)), entry)
    name, schema = _text(fields.get("name")), read_schema(fields, openapi=openapi)
    if kind in (None, "function", "custom") or (name and schema is not None):
        if name:
            strict = fields.get("strict")
            yield ToolDefinition(
                name,
                _text(fields.get("description")),
                schema,
                free_text=kind == "custom" and schema is None,
                strict=strict if isinstance(strict, bool) else None,
                namespace=namespace,
            )
        elif any(key.replace("_", "").lower() in _KEYS.provider_tools for key in entry):
            yield None
    elif kind and kind.lower() not in _JSON_TYPES:  # a bare schema is a mistake, not a tool
        yield _builtin(kind, name)


def _builtin(kind: str, name: str | None) -> ToolDefinition | None:
    """A tool whose schema only the provider knows, such as `bash_20250124`."""
    for pattern in _KEYS.toolsets:
        if toolset := pattern.match(kind):
            return ToolDefinition(toolset[1], toolset=True)
    if name and kind.startswith(_KEYS.client_tools):
        return ToolDefinition(name)
    return None


def read_schema(fields: dict[str, Any], *, openapi: bool) -> Any:
    """A definition's JSON Schema, or None. `openapi` says what dialect `parameters` is in."""
    schema = next((fields[key] for key in _SCHEMA_KEYS if fields.get(key) is not None), None)
    if schema is None:
        schema = fields.get("parameters")
        if isinstance(schema, dict) and (openapi or schema.get("type") == "OBJECT"):
            schema = run(_from_openapi(schema, None))
    # Read as a schema, a wrapper would accept anything.
    if isinstance(schema, dict) and list(schema) in _SCHEMA_WRAPPERS:
        (schema,) = schema.values()
    return schema


def _from_openapi(source: Any, place: Place) -> Task[Any]:
    if not isinstance(source, dict):
        return source
    schema = openapi_as_json_schema(source)
    for keyword, value in schema.items():
        schema[keyword] = yield map_keyword(keyword, value, place, _from_openapi)
    return allow_null(schema) if schema.pop("nullable", None) is True else schema


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None
