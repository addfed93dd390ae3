"""What a stream's wrapped records say about the stream itself."""

from collections.abc import Collection

from msgspec import Raw, Struct

from toolwire.schemas import Toolbox, ToolLoader, ToolsError
from toolwire.settings import Settings
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import compact_member
from toolwire_codecs.records import Record


class Setup(Struct, frozen=True):
    """What all the streams of an engine share."""

    settings: Settings
    tools: Toolbox | None
    loader: ToolLoader


class Context:
    __slots__ = ("_setup", "await_end", "meta", "targets", "tools", "tools_size")

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.await_end = False
        self.meta: Raw | None = None
        self.targets = setup.settings.targets
        self.tools: Toolbox | Fault | None = setup.tools
        self.tools_size = 0

    def update(self, record: Record) -> None:
        """Raises `msgspec.DecodeError` for a `meta` that could not be passed on."""
        if record.await_end:
            self.await_end = True
        if record.targets is not None:
            self.targets = record.targets
        if record.tools and self._setup.settings.stream_tools:
            self._load_tools(bytes(record.tools))
        if record.meta and record.meta != self.meta:
            meta = compact_member(record.meta, "meta")
            self.meta = self.meta if meta == b"null" else Raw(meta)

    def declared_tools(self) -> Collection[str]:
        return self.tools.names if isinstance(self.tools, Toolbox) else ()

    def _load_tools(self, definitions: bytes) -> None:
        if definitions == b"null":
            return
        try:
            self.tools = self._setup.loader.load(definitions)
            self.tools_size = len(definitions)
        except ToolsError as error:
            message = f"The stream's tool definitions cannot be used: {error}"
            self.tools = Fault("invalid_schema", f"{message}. This is no mistake in the call.")
