"""The tools of a stream: compiling each one, its fingerprint, and the bounded caches."""

import json
import re
from collections import deque
from collections.abc import Collection, Mapping
from decimal import Decimal, InvalidOperation
from hashlib import blake2b
from sys import getsizeof
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

from msgspec import EncodeError, Struct, structs

from toolwire.schemas.definitions import ToolDefinition, lacks_pages, read_definitions
from toolwire.schemas.errors import OverBudgetError, SchemaError, ToolsError, TypeRefError
from toolwire.schemas.fast_validator import MAX_NODES, FastValidator, compile_fast_validator
from toolwire.schemas.graph import Node, compile_graph
from toolwire.schemas.limits import MAX_SCHEMA_DEPTH, Budget
from toolwire.schemas.spellings import Spellings, spellings_in
from toolwire.schemas.type_refs import MAX_ADDED_VALUES, check_catalog, expand_type_refs
from toolwire_codecs.findings import Diagnostic
from toolwire_codecs.json.lexer import (
    DEPTH_STEP,
    MAX_VALUES,
    TOO_MANY_VALUES,
    Lexer,
    depth,
    has_too_many_values,
)
from toolwire_codecs.json.values import decode_unchecked, encode, same_value

MAX_CACHED_TOOLBOXES = 1024
MAX_CACHED_BYTES = 24 << 20  # as held, not as written
# In the unit of `CompiledTool.size`: about 32 MB.
MAX_COMPILED_SIZE = 32_000

_Key = str | tuple[str, str]
_ANY_OF_TOOLSET = ("", "")  # the key of each tool whose schema is not known
_KEY_BYTES = 150

_PARTIAL = Diagnostic(
    "tools_incomplete",
    "",
    "The tool definitions are a tools/list page with a nextCursor, so the tools of later pages "
    "are unknown. Give a list of all the pages.",
)
_COMPILE_STEPS = 500_000
_STEPS_PER_KILOBYTE = 10
_STEPS_PER_FAST_NODE = 25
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
    steps: int = 0  # that compiling it took


SCHEMALESS = CompiledTool()


def compile_tool(definitions: list[ToolDefinition], catalog: Mapping[str, Any]) -> CompiledTool:
    """Compile the definitions that share a name. It does not raise."""
    first = definitions[0]
    for other in definitions[1:]:
        if other.free_text != first.free_text or not same_value(other.schema, first.schema):
            return CompiledTool(problem="it is declared more than once, with different schemas")
    if first.schema is None:
        return CompiledTool(free_text=True) if first.free_text else SCHEMALESS
    budget = Budget(_COMPILE_STEPS)
    try:
        return _compile(first.schema, catalog, budget)
    except SchemaError as error:
        # What an expansion had done by then is not known, so it counts as all that one may do.
        expanded = MAX_ADDED_VALUES if isinstance(error, TypeRefError) else 0
        return CompiledTool(problem=str(error), steps=budget.spent + expanded)
    except OverBudgetError:
        return CompiledTool(problem="it is too large to compile", steps=budget.steps)


def _compile(schema: Any, catalog: Mapping[str, Any], budget: Budget) -> CompiledTool:
    expansion = expand_type_refs(schema, catalog)
    budget.spend(expansion.added)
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
        size=1 + len(text) // 512 + budget.spent // _STEPS_PER_KILOBYTE,
        steps=budget.spent + _STEPS_PER_FAST_NODE * min(len(nodes), MAX_NODES),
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
    """A set of declared tools. Each is compiled when it is first called.

    Decoded definitions take ten times their text, and each open stream may have its own. So it
    keeps the text and the names, and leaves the rest to its loader's bounded cache.
    """

    __slots__ = (
        *("_compiled", "_keys", "_loader", "_namespaces", "_text", "_toolsets"),
        *("__weakref__", "names", "notice", "size"),
    )

    def __init__(self, text: bytes, declared: "_Declared", loader: "ToolLoader") -> None:
        self.notice = _PARTIAL if declared.partial else None
        self._text, self._loader = text, loader
        self._compiled: dict[_Key, CompiledTool] = {}
        self._toolsets, self._namespaces = declared.toolsets, declared.namespaces
        self._keys = dict.fromkeys(declared.tools)
        self.names: Collection[str] = dict.fromkeys(
            key for key in self._keys if isinstance(key, str)
        ).keys()
        labels = [*self.names, *self._toolsets, *self._namespaces]
        # The bytes that it holds.
        self.size = len(text) + sum(map(getsizeof, labels)) + _KEY_BYTES * (len(self._keys) + 8)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def key_of(self, name: str, namespace: str | None = None) -> _Key | None:
        """What tells the tool that a call names from the others. None if it is not declared."""
        if namespace and namespace in self._toolsets:
            return _ANY_OF_TOOLSET
        key = (namespace, name) if namespace and namespace in self._namespaces else name
        return key if key in self._keys else None

    def find(self, name: str, namespace: str | None = None) -> CompiledTool | None:
        """The compiled tool that a call names, if it is declared."""
        if (key := self.key_of(name, namespace)) is None:
            return None
        if key is _ANY_OF_TOOLSET:
            return SCHEMALESS
        return self._compiled.get(key) or self._loader.compile_into(self._compiled, key, self._text)

    def names_in(self, namespace: str | None) -> Collection[str]:
        """The names that `find` knows for a call in this namespace."""
        if not namespace or namespace not in self._namespaces:
            return self.names
        return [key[1] for key in self._keys if isinstance(key, tuple) and key[0] == namespace]


class _Declared:
    """The definitions under each key of a toolbox."""

    def __init__(self, text: bytes, definitions: list[ToolDefinition], *, partial: bool) -> None:
        self.partial = partial
        self.size = 2 * len(text) + 250 * text.count(b"{") + 80 * sum(map(text.count, b"[,"))
        self.toolsets = {tool.name for tool in definitions if tool.toolset}
        self.namespaces = {tool.namespace for tool in definitions}
        self.tools: dict[_Key, list[ToolDefinition]] = {}
        plain = {tool.name for tool in definitions if not (tool.namespace or tool.toolset)}
        for tool in definitions:
            if tool.namespace:
                self.tools.setdefault((tool.namespace, tool.name), []).append(tool)
            # Gateways drop namespaces, so a bare name finds a namespace's tool too.
            if not tool.toolset and not (tool.namespace and tool.name in plain):
                self.tools.setdefault(tool.name, []).append(tool)


class _Overrides(Toolbox):
    """Declares nothing, so a call to any other tool passes as it does with no toolbox."""

    def __init__(self, text: bytes, declared: _Declared, loader: "ToolLoader") -> None:
        super().__init__(text, declared, loader)
        self.names, self.notice = (), None

    def key_of(self, name: str, namespace: str | None = None) -> _Key:
        return super().key_of(name, namespace) or _ANY_OF_TOOLSET


class ToolLoader:
    """Turns tool definitions into toolboxes. Engines and threads may share one."""

    def __init__(self, catalog: Mapping[str, Any] | None = None) -> None:
        self._catalog = _own_copy({} if catalog is None else catalog)
        self.overrides: dict[str, list[ToolDefinition]] = {}
        self._lock = Lock()
        # Both caches drop their oldest entry, so that a hit has no order to keep up.
        self._toolboxes: dict[bytes, tuple[Toolbox, _Declared]] = {}
        # One toolbox for each text, so that the memory counted does not depend on the cache.
        self._in_use: WeakValueDictionary[bytes, Toolbox] = WeakValueDictionary()
        self._bytes = 0
        self._compiled: deque[tuple[dict[_Key, CompiledTool], _Key, int]] = deque()
        self._compiled_size = 0

    def load(self, definitions: bytes) -> Toolbox:
        """The toolbox for JSON in any provider's shape. Raises `ToolsError`."""
        return self._read(definitions)[0]

    def override(self, definitions: bytes) -> Toolbox:
        """Have these replace their namesakes in all that is loaded. Call it before `load`.

        Gives the toolbox for streams that have none. Raises `ToolsError`.
        """
        tools = read_definitions(_decode_definitions(definitions))
        for tool in tools:
            self.overrides.setdefault(tool.name, []).append(tool)
        return _Overrides(definitions, self._read(definitions)[1], self)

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

    def compile_into(self, owner: dict[_Key, CompiledTool], key: _Key, text: bytes) -> CompiledTool:
        """Compile a tool for a toolbox, which holds it until newer ones need the room."""
        tool = compile_tool(self._read(text)[1].tools[key], self._catalog)
        with self._lock:
            while self._compiled and self._compiled_size + tool.size > MAX_COMPILED_SIZE:
                oldest_owner, oldest, size = self._compiled.popleft()
                oldest_owner.pop(oldest, None)
                self._compiled_size -= size
            owner[key] = tool
            self._compiled.append((owner, key, tool.size))
            self._compiled_size += tool.size
        return tool

    def _read(self, text: bytes) -> tuple[Toolbox, _Declared]:
        if known := self._toolboxes.get(text):
            return known
        value = _decode_definitions(text)
        tools = self._overridden(read_definitions(value))
        declared = _Declared(text, tools, partial=lacks_pages(value))
        toolbox = Toolbox(text, declared, self)
        with self._lock:
            entry = self._in_use.setdefault(text, toolbox), declared
            if self._toolboxes.setdefault(text, entry) is entry:
                self._bytes += declared.size
            # The newest stays however large it is, or each of its tools would read it again.
            while len(self._toolboxes) > MAX_CACHED_TOOLBOXES or (
                self._bytes > MAX_CACHED_BYTES and len(self._toolboxes) > 1
            ):
                self._bytes -= self._toolboxes.pop(next(iter(self._toolboxes)))[1].size
        return entry


def _own_copy(catalog: Any) -> dict[str, Any]:
    if isinstance(catalog, Mapping):
        try:
            catalog = _decode_definitions(encode(dict(catalog)))
        except (TypeError, ValueError, EncodeError, RecursionError) as error:
            raise ToolsError(f"the catalog is not JSON: {error}") from None
    return check_catalog(catalog)


# Room for what surrounds a schema, so that one that is cut here is over its own limit.
_MAX_TEXT_DEPTH = MAX_SCHEMA_DEPTH + 20


def _decode_definitions(data: bytes) -> Any:
    """Decode exactly, so that a flaw in one tool spoils no other. A string holds the JSON."""
    try:
        value = _parse(data.decode())
        return _parse(value) if isinstance(value, str) else value
    except ToolsError:
        raise
    except ValueError as error:
        raise ToolsError(f"the tool definitions are not valid JSON: {error}") from None


def _parse(text: str) -> Any:
    if len(text) > MAX_VALUES and has_too_many_values(text.encode(errors="replace")):
        raise ToolsError(f"the text of the tool definitions is too large: {TOO_MANY_VALUES}")
    if text.count("[") + text.count("{") > _MAX_TEXT_DEPTH and depth(text) >= _MAX_TEXT_DEPTH:
        text = _cut_deep_values(text)
    try:
        return decode_unchecked(text)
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
