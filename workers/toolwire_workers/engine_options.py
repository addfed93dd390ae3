"""The options of every command that runs the engine, and what they load."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from toolwire.settings import Settings
from toolwire_workers.errors import UsageError
from toolwire_workers.terminal import warn

if TYPE_CHECKING:
    from toolwire.engine import Engine, Watch
    from toolwire.schemas import Toolbox, ToolLoader
    from toolwire_workers.files.pick import Picker

CatalogFile = Annotated[
    str | None, Meta(description="schemas for type references, by key", extra={"metavar": "FILE"})
]
Picks = Annotated[
    tuple[str, ...],
    Meta(
        description="where a gateway's own record holds a field of the wrapped form",
        extra={"metavar": "FIELD=POINTER"},
    ),
]
OverrideTools = Annotated[
    str | None,
    Meta(
        description="definitions that replace those of the same name, a stream's own too",
        extra={"metavar": "FILE", "flag_only": True},
    ),
]


class EngineOptions(Struct, frozen=True, kw_only=True):
    tools: Annotated[
        str | None,
        Meta(description="tool definitions, in any provider's shape", extra={"metavar": "FILE"}),
    ] = None
    catalog: CatalogFile = None
    pick: Picks = ()
    settings: Settings = Settings()


@dataclass(frozen=True)
class Setup:
    """What all the engines of a run share."""

    settings: Settings
    tools: "Toolbox | None"
    loader: "ToolLoader"
    picker: "Picker | None"
    override_tools: str | None = None

    def new_engine(self, watch: "Watch | None" = None) -> "Engine":
        from toolwire.engine import Engine

        return Engine(self.settings, tools=self.tools, loader=self.loader, watch=watch)


def load_setup(
    options: EngineOptions,
    override_tools: str | None = None,
    on_replaced: Callable[[str], None] | None = None,
) -> Setup:
    """Read the files that the options name. Raises `UsageError`.

    `on_replaced` is told, once, when a stream's own tools take the place of the configured ones.
    """
    from toolwire.schemas import ToolsError
    from toolwire_workers.files.opening import read_document
    from toolwire_workers.files.pick import Picker
    from toolwire_workers.stream_tools import WarningLoader

    picker = Picker(options.pick) if options.pick else None
    try:
        loader = WarningLoader(
            catalog=None if options.catalog is None else load_catalog(options.catalog)
        )
    except ValueError as error:
        raise UsageError(f"{options.catalog}: {error}") from None
    tools = None
    for path, load in ((override_tools, loader.override), (options.tools, loader.load)):
        try:
            tools = tools if path is None else load(read_document(path))
        except ToolsError as error:
            raise UsageError(f"{path}: {error}") from None
    if tools and tools.notice:
        warn(f"toolwire: {options.tools}: {tools.notice.message}")
    for name in options.settings.strict_tools:
        if tools and name not in tools:
            warn(f"toolwire: --strict-tool {name!r} is not among the tools of {options.tools}")
    if options.tools is not None:
        loader.warn = on_replaced
    return Setup(options.settings, tools, loader, picker, override_tools)


def load_catalog(path: str) -> dict[str, Any]:
    """A catalog file: a JSON object of key to schema. Raises `UsageError`."""
    from toolwire.schemas import ToolsError, check_catalog
    from toolwire_workers.files.opening import read_document

    try:
        text = read_document(path)
        return check_catalog(json.loads(text, parse_float=Decimal, parse_constant=_refuse))
    except ToolsError as error:
        raise UsageError(f"{path}: {error}") from None
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise UsageError(f"{path}: the catalog is not valid JSON: {error}") from None


def _refuse(constant: str) -> None:
    raise ValueError(f"it holds {constant}")
