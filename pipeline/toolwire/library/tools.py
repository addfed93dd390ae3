"""Tools as Python users have them: definitions, schemas, pydantic models and msgspec structs."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from toolwire.library.objects import encode_value, has_fields
from toolwire.schemas import MARKER, ToolLoader, ToolsError
from toolwire.schemas.keywords import COMBINATORS

_LOADER = ToolLoader()
_SCHEMA_KEYWORDS = ("properties", "$ref", *COMBINATORS, MARKER)


class Tools:
    """Tools that are read once, for any number of responses and threads. Raises `ToolsError`.

    `tools` is a list of definitions in any provider's shape, pydantic models and msgspec structs
    (named after their class), or a mapping of names to JSON Schemas or such classes.
    `catalog` holds the schemas that type references stand for.
    """

    def __init__(self, tools: Any, *, catalog: Mapping[str, Any] | None = None) -> None:
        self._definitions = encode_tools(tools)
        loader = _LOADER if catalog is None else ToolLoader(catalog)
        self._toolbox = loader.load(self._definitions)


def encode_tools(tools: Any) -> bytes:
    """JSON definitions, as a record's `tools` takes them. Raises `ToolsError`."""
    if isinstance(tools, Tools):
        return tools._definitions
    if isinstance(tools, str | bytes):
        return _checked_json(tools)
    if isinstance(tools, Mapping) and tools and all(map(_is_schema, tools.values())):
        tools = [_define(name, schema) for name, schema in tools.items()]
    elif isinstance(tools, Iterable) and not has_fields(tools):
        tools = list(map(_entry, tools))
    else:
        tools = _entry(tools)
    try:
        with suppress(UnicodeEncodeError):  # the slower way also takes half a character
            return _ENCODER.encode(tools)
        return encode_value(tools)
    except (TypeError, ValueError, RecursionError) as error:
        raise ToolsError(f"the tools are not JSON: {error}") from None


def _checked_json(text: str | bytes) -> bytes:
    try:
        return bytes(msgspec.json.decode(text, type=Raw))
    except (ValueError, RecursionError) as error:
        raise ToolsError(f"the tools are not JSON: {error}") from None


def _entry(tool: Any) -> Any:
    if isinstance(tool, type):
        return _define(tool.__name__, tool)
    if _is_schema(tool) and "name" not in tool:
        if "title" not in tool:
            raise ToolsError("a schema needs a name: give it a title, or pass {name: schema}")
        return _define(tool["title"], tool)
    if not (has_fields(tool) or isinstance(tool, list)):
        raise ToolsError(
            f"a tool is a definition, a schema or a model class, not {type(tool).__name__}"
        )
    return tool


def _is_schema(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return isinstance(value, type)
    return value.get("type") == "object" or any(key in value for key in _SCHEMA_KEYWORDS)


def _define(name: str, schema: Any) -> dict[str, Any]:
    return {
        "name": name,
        "input_schema": _schema_of(schema) if isinstance(schema, type) else schema,
    }


@lru_cache(maxsize=1024)
def _schema_of(model: Any) -> Raw:
    try:
        if hasattr(model, "model_json_schema"):
            return Raw(encode_value(model.model_json_schema()))
        return Raw(encode_value(msgspec.json.schema(model)))
    except (TypeError, ValueError) as error:
        raise ToolsError(f"{model.__name__} has no JSON Schema: {error}") from None


_ENCODER = msgspec.json.Encoder(
    decimal_format="number", enc_hook=lambda value: Raw(encode_value(value))
)
