"""The tools of a stream, and the bounded caches behind them."""

from collections import deque
from collections.abc import Collection, Mapping
from threading import Lock
from typing import Any

from msgspec import EncodeError

from toolwire.schemas.definitions import ToolDefinition, read_definitions
from toolwire.schemas.documents import parse_document
from toolwire.schemas.errors import ToolsError
from toolwire.schemas.tool import SCHEMALESS, Tool, compile_tool
from toolwire.schemas.type_refs import check_catalog
from toolwire_codecs.json.values import encode

MAX_CACHED_TOOLBOXES = 1024
MAX_CACHED_BYTES = 8 * 1024 * 1024
# In the unit of `Tool.size`: about 64 MB.
MAX_COMPILED_SIZE = 64_000

_Key = str | tuple[str, str]


class Toolbox:
    """A set of declared tools. Each is compiled when it is first called."""

    __slots__ = ("_compiled", "_declared", "_loader", "_namespaces", "_toolsets", "names")

    def __init__(self, definitions: list[ToolDefinition], loader: "ToolLoader") -> None:
        self._loader = loader
        self._compiled: dict[_Key, Tool] = {}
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

    def find(self, name: str, namespace: str | None = None) -> Tool | None:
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


class ToolLoader:
    """Turns tool definitions into toolboxes. Engines and threads may share one."""

    def __init__(self, catalog: Mapping[str, Any] | None = None) -> None:
        self._catalog = _own_copy({} if catalog is None else catalog)
        self._lock = Lock()
        # Both caches drop their oldest entry, so that a hit has no order to keep up.
        self._toolboxes: dict[bytes, Toolbox] = {}
        self._bytes = 0
        self._compiled: deque[tuple[dict[_Key, Tool], _Key, int]] = deque()
        self._compiled_size = 0

    def load(self, definitions: bytes) -> Toolbox:
        """The toolbox for JSON in any provider's shape. Raises `ToolsError`."""
        toolbox = self._toolboxes.get(definitions)
        if toolbox is None:
            toolbox = Toolbox(read_definitions(parse_document(definitions)), self)
            if len(definitions) <= MAX_CACHED_BYTES:
                self._remember(definitions, toolbox)
        return toolbox

    def compile_into(
        self, owner: dict[_Key, Tool], key: _Key, definitions: list[ToolDefinition]
    ) -> Tool:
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
            catalog = parse_document(encode(dict(catalog)))
        except (TypeError, ValueError, EncodeError, RecursionError) as error:
            raise ToolsError(f"the catalog is not JSON: {error}") from None
    return check_catalog(catalog)
