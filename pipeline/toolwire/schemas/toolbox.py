"""The tools of a stream: compiling each one, its fingerprint, and the bounded caches."""

import json
import re
from collections import deque
from collections.abc import Collection, Mapping
from decimal import Decimal, InvalidOperation
from hashlib import blake2b
from threading import Lock
from typing import Any

import msgspec
from msgspec import EncodeError, Struct, structs

from toolwire.schemas.definitions import ToolDefinition, lacks_pages, read_definitions
from toolwire.schemas.errors import OverBudgetError, SchemaError, ToolsError
from toolwire.schemas.fast_validator import FastValidator, compile_fast_validator
from toolwire.schemas.graph import Node, compile_graph
from toolwire.schemas.limits import MAX_SCHEMA_DEPTH, Budget
from toolwire.schemas.spellings import Spellings, spellings_in
from toolwire.schemas.type_refs import check_catalog, expand_type_refs
from toolwire_codecs.findings import Diagnostic
from toolwire_codecs.json.lexer import DEPTH_STEP, Lexer, depth
from toolwire_codecs.json.values import encode, same_value

MAX_CACHED_TOOLBOXES = 1024
MAX_CACHED_BYTES = 8 * 1024 * 1024
# In the unit of `CompiledTool.size`: about 64 MB.
MAX_COMPILED_SIZE = 64_000

_Key = str | tuple[str, str]

_PARTIAL = Diagnostic(
    "tools_incomplete",
    "",
    "The tool definitions are a tools/list page with a nextCursor, so the tools of later pages "
    "are unknown. Give a list of all the pages.",
)
_COMPILE_STEPS = 500_000
_STEPS_PER_KILOBYTE = 10
_FRACTION = re.compile(r"-?(?:0|[1-9][0-9]*+)(?=[.E])(?:\.[0-9]++)?(?:E[+-][0-9]++)?")


class CompiledTool(Struct, frozen=True):
    """`root` is None if the tool has no schema, or if `problem` says why it cannot be used."""

    root: Node | None = None
    fast: FastValidator | None = None
    fingerprint: str | None = None
    warnings: tuple[Diagnostic, ...] = ()
    free_text: bool = False
    problem: str | None = None
    spellings: Spellings = Spellings()
    size: int = 1  # roughly the kilobytes that it holds


SCHEMALESS = CompiledTool()


def compile_tool(definitions: list[ToolDefinition], catalog: Mapping[str, Any]) -> CompiledTool:
    """Compile the definitions that share a name. It does not raise."""
    first = definitions[0]
    for other in definitions[1:]:
        if other.free_text != first.free_text or not same_value(other.schema, first.schema):
            return CompiledTool(problem="it is declared more than once, with different schemas")
    if first.schema is None:
        return CompiledTool(free_text=True) if first.free_text else SCHEMALESS
    try:
        return _compile(first.schema, catalog)
    except SchemaError as error:
        return CompiledTool(problem=str(error))
    except OverBudgetError:
        return CompiledTool(problem="it is too large to compile")


def _compile(schema: Any, catalog: Mapping[str, Any]) -> CompiledTool:
    expansion = expand_type_refs(schema, catalog)
    budget = Budget(_COMPILE_STEPS)
    root, nodes = compile_graph(expansion.schema, budget)
    text = json.dumps(expansion.schema, sort_keys=True, separators=(",", ":"), default=str)
    # In a call, a path points into the arguments, so the place in the schema moves to the message.
    warnings = tuple(
        Diagnostic(found.code, "", f"At #{found.path} in the tool's schema: {found.message}")
        for found in expansion.warnings
    )
    return CompiledTool(
        root=root,
        fast=compile_fast_validator(root, nodes),
        fingerprint=_fingerprint(expansion.schema, text),
        warnings=warnings,
        spellings=spellings_in(nodes),
        size=1 + len(text) // 512 + (budget.steps - budget.left) // _STEPS_PER_KILOBYTE,
    )


def _fingerprint(schema: Any, text: str) -> str:
    """`text` has each `Decimal` in quotes, so there `"1.5"` is a number and `"1"` is a string.

    Values of the other type are listed by position. Most schemas have none, and hash as `text`.
    """
    exceptions = []
    values = [schema]
    for position, value in enumerate(values):  # grows as it is read
        if isinstance(value, dict):
            values += map(value.get, sorted(value))
        elif isinstance(value, list):
            values += value
        elif isinstance(value, str if _FRACTION.fullmatch(str(value)) else Decimal):
            exceptions.append(position)
    return blake2b(f"{text}{exceptions or ''}".encode(), digest_size=8).hexdigest()


class Toolbox:
    """A set of declared tools. Each is compiled when it is first called."""

    __slots__ = ("_compiled", "_declared", "_loader", "_namespaces", "_toolsets", "names", "notice")

    def __init__(
        self, definitions: list[ToolDefinition], loader: "ToolLoader", *, partial: bool = False
    ) -> None:
        self.notice = _PARTIAL if partial else None
        self._loader = loader
        self._compiled: dict[_Key, CompiledTool] = {}
        self._toolsets = {tool.name for tool in definitions if tool.toolset}
        self._namespaces = {tool.namespace for tool in definitions}
        self._declared: dict[_Key, list[ToolDefinition]] = {}
        plain = {tool.name for tool in definitions if not (tool.namespace or tool.toolset)}
        for tool in definitions:
            if tool.namespace:
                self._declared.setdefault((tool.namespace, tool.name), []).append(tool)
            # Gateways drop namespaces, so a bare name finds a namespace's tool too.
            if not tool.toolset and not (tool.namespace and tool.name in plain):
                self._declared.setdefault(tool.name, []).append(tool)
        self.names: Collection[str] = dict.fromkeys(
            key for key in self._declared if isinstance(key, str)
        ).keys()

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def find(self, name: str, namespace: str | None = None) -> CompiledTool | None:
        """The compiled tool that a call names, if it is declared."""
        key: _Key = name
        if namespace:
            if namespace in self._toolsets:
                return SCHEMALESS
            if namespace in self._namespaces:
                key = (namespace, name)
        tool = self._compiled.get(key)
        if tool is None and key in self._declared:
            tool = self._loader.compile_into(self._compiled, key, self._declared[key])
        return tool

    def names_in(self, namespace: str | None) -> list[str]:
        """The names that `find` knows for a call in this namespace."""
        if not namespace or namespace not in self._namespaces:
            return list(self.names)
        return [key[1] for key in self._declared if isinstance(key, tuple) and key[0] == namespace]


class _Overrides(Toolbox):
    """Declares nothing, so a call to any other tool passes as it does with no toolbox."""

    def __init__(self, definitions: list[ToolDefinition], loader: "ToolLoader") -> None:
        super().__init__(definitions, loader)
        self.names = ()

    def find(self, name: str, namespace: str | None = None) -> CompiledTool:
        return super().find(name, namespace) or SCHEMALESS


class ToolLoader:
    """Turns tool definitions into toolboxes. Engines and threads may share one."""

    def __init__(self, catalog: Mapping[str, Any] | None = None) -> None:
        self._catalog = _own_copy({} if catalog is None else catalog)
        self.overrides: dict[str, list[ToolDefinition]] = {}
        self._lock = Lock()
        # Both caches drop their oldest entry, so that a hit has no order to keep up.
        self._toolboxes: dict[bytes, Toolbox] = {}
        self._bytes = 0
        self._compiled: deque[tuple[dict[_Key, CompiledTool], _Key, int]] = deque()
        self._compiled_size = 0

    def load(self, definitions: bytes) -> Toolbox:
        """The toolbox for JSON in any provider's shape. Raises `ToolsError`."""
        toolbox = self._toolboxes.get(definitions)
        if toolbox is None:
            value = _decode_definitions(definitions)
            tools = self._overridden(read_definitions(value))
            toolbox = Toolbox(tools, self, partial=lacks_pages(value))
            if len(definitions) <= MAX_CACHED_BYTES:
                self._remember(definitions, toolbox)
        return toolbox

    def override(self, definitions: bytes) -> Toolbox:
        """Have these replace their namesakes in all that is loaded. Call it before `load`.

        Gives the toolbox for streams that have none. Raises `ToolsError`.
        """
        tools = read_definitions(_decode_definitions(definitions))
        for tool in tools:
            self.overrides.setdefault(tool.name, []).append(tool)
        return _Overrides(tools, self)

    def _overridden(self, declared: list[ToolDefinition]) -> list[ToolDefinition]:
        if not self.overrides:
            return declared
        tools: list[ToolDefinition] = []
        for old in declared:
            namesakes = self.overrides.get(old.name, [])
            fitting = [new for new in namesakes if new.namespace == old.namespace]
            fitting = fitting or [new for new in namesakes if not new.namespace]
            tools += [structs.replace(new, namespace=old.namespace) for new in fitting] or [old]
        return tools

    def compile_into(
        self, owner: dict[_Key, CompiledTool], key: _Key, definitions: list[ToolDefinition]
    ) -> CompiledTool:
        """Compile a tool for a toolbox, which holds it until newer ones need the room."""
        tool = compile_tool(definitions, self._catalog)
        with self._lock:
            while self._compiled and self._compiled_size + tool.size > MAX_COMPILED_SIZE:
                oldest_owner, oldest, size = self._compiled.popleft()
                oldest_owner.pop(oldest, None)
                self._compiled_size -= size
            owner[key] = tool
            self._compiled.append((owner, key, tool.size))
            self._compiled_size += tool.size
        return tool

    def _remember(self, definitions: bytes, toolbox: Toolbox) -> None:
        with self._lock:
            if self._toolboxes.setdefault(definitions, toolbox) is toolbox:
                self._bytes += len(definitions)
            while len(self._toolboxes) > MAX_CACHED_TOOLBOXES or self._bytes > MAX_CACHED_BYTES:
                oldest = next(iter(self._toolboxes))
                del self._toolboxes[oldest]
                self._bytes -= len(oldest)


def _own_copy(catalog: Any) -> dict[str, Any]:
    if isinstance(catalog, Mapping):
        try:
            catalog = _decode_definitions(encode(dict(catalog)))
        except (TypeError, ValueError, EncodeError, RecursionError) as error:
            raise ToolsError(f"the catalog is not JSON: {error}") from None
    return check_catalog(catalog)


# Room for what surrounds a schema, so that one that is cut here is over its own limit.
_MAX_TEXT_DEPTH = MAX_SCHEMA_DEPTH + 20

_decode = msgspec.json.Decoder(float_hook=Decimal).decode


def _decode_definitions(data: bytes) -> Any:
    """Decode exactly, so that a flaw in one tool spoils no other. A string holds the JSON."""
    try:
        value = _parse(data.decode())
        return _parse(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ToolsError(f"the tool definitions are not valid JSON: {error}") from None


def _parse(text: str) -> Any:
    if text.count("[") + text.count("{") > _MAX_TEXT_DEPTH and depth(text) >= _MAX_TEXT_DEPTH:
        text = _cut_deep_values(text)
    try:
        return _decode(text)
    except (ValueError, InvalidOperation):
        # Half an emoji in a description, or `Infinity` as a default, harms nobody.
        return json.loads(text, parse_float=_fraction, parse_int=_integer, parse_constant=Decimal)


def _cut_deep_values(text: str) -> str:
    """The text with the containers at the greatest depth emptied."""
    kept = []
    level = start = 0
    for end, mark in Lexer().marks(text):
        if level == _MAX_TEXT_DEPTH and mark in "]}":
            start = end - 1
        level += DEPTH_STEP.get(mark, 0)
        if level == _MAX_TEXT_DEPTH and mark in "[{":
            kept.append(text[start:end])
    return "".join(kept) + (text[start:] if level < _MAX_TEXT_DEPTH else "")


def _fraction(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        return Decimal("NaN")  # no keyword takes it


def _integer(text: str) -> int | Decimal:
    return int(text) if len(text) < 4000 else Decimal(text)
