"""The warning that a stream's own tools have taken the place of `--tools`."""

from collections.abc import Callable

from toolwire.schemas import Toolbox, ToolLoader

REPLACED = (
    "a stream's own tools replace --tools, so its calls are not checked against that file; "
    "to try a change, replay with --override-tools, or ignore streams' tools with --no-stream-tools"
)


class WarningLoader(ToolLoader):
    """Set `warn` once the configured tools are loaded. What is loaded later is a stream's."""

    warn: Callable[[str], None] | None = None

    def load(self, definitions: bytes) -> Toolbox:
        if warn := self.warn:
            self.warn = None
            warn(REPLACED)
        return super().load(definitions)
