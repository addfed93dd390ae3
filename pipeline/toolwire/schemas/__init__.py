"""Tool definitions, type references, and the schemas that calls are checked against.

A tool's way: `definitions` reads it, `type_refs` expands its schema, `graph` compiles that, and
`toolbox` keeps the result. A value's way: `fast_validator` gives the verdict where that is sure to
be quick, `validator` where it is not or where details are needed, and `rejections` words what is
wrong.
"""

from toolwire.schemas.definitions import (
    LOADING_ITEMS,
    ToolDefinition,
    read_definitions,
    read_schema,
)
from toolwire.schemas.errors import ToolsError, TypeRefError
from toolwire.schemas.limits import MAX_SCHEMA_DEPTH
from toolwire.schemas.references import ref_resolver
from toolwire.schemas.stream_budget import StreamBudget
from toolwire.schemas.toolbox import Toolbox, ToolLoader
from toolwire.schemas.type_refs import MARKER, Expansion, check_catalog, expand_type_refs

__all__ = [
    "LOADING_ITEMS",
    "MARKER",
    "MAX_SCHEMA_DEPTH",
    "Expansion",
    "StreamBudget",
    "ToolDefinition",
    "ToolLoader",
    "Toolbox",
    "ToolsError",
    "TypeRefError",
    "check_catalog",
    "expand_type_refs",
    "read_definitions",
    "read_schema",
    "ref_resolver",
]
