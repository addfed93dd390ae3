"""What a stream's wrapped records have said about the stream itself."""

from collections.abc import Collection

from msgspec import Raw

from toolwire.schemas import Toolbox, ToolLoader, ToolsError
from toolwire.settings import Settings
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.pointer import split_pointer
from toolwire_codecs.json.raw import JsonText, text_of
from toolwire_codecs.json.values import compact_member
from toolwire_codecs.records import Record


class StreamOptions:
    __slots__ = ("_tenant_at", "await_end", "meta", "targets", "tenant", "tools", "tools_size")

    def __init__(self, settings: Settings, tools: Toolbox | None) -> None:
        self.await_end = False
        self.meta: Raw | None = None
        self.targets = settings.targets
        self.tools: Toolbox | Fault | None = tools
        self.tools_size = 0  # of its own, not of the configured ones
        self.tenant = b""
        self._tenant_at = settings.tenant

    def update(self, record: Record, loader: ToolLoader | None) -> None:
        """Without a loader, `tools` are ignored. Raises `msgspec.DecodeError` for a bad `meta`."""
        if record.await_end:
            self.await_end = True
        if record.targets is not None:
            self.targets = tuple(dict.fromkeys(record.targets))
        if loader and (definitions := bytes(record.tools)) not in (b"", b"null"):
            try:
                self.tools = loader.load(definitions)
                self.tools_size = self.tools.size
            except ToolsError as error:
                message = f"The stream's tool definitions cannot be used: {error}"
                self.tools = Fault("invalid_schema", f"{message}. This is no mistake in the call.")
        if record.meta and record.meta != self.meta:
            meta = compact_member(record.meta, "meta")
            if meta != b"null":
                self.meta = Raw(meta)
                self.tenant = b"" if self._tenant_at is None else _tenant(meta, self._tenant_at)

    def declared_tools(self) -> Collection[str]:
        return self.tools.names if isinstance(self.tools, Toolbox) else ()


def _tenant(meta: bytes, pointer: str) -> bytes:
    """Empty if `meta` names none. However a name is escaped, it is one tenant's."""
    try:
        return text_of(JsonText(b"[%b]" % meta).find("0", *split_pointer(pointer))) or b""
    except ValueError:
        return b""
