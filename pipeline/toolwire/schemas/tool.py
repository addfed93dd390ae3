"""One tool, compiled."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from toolwire.schemas.definitions import ToolDefinition
from toolwire.schemas.errors import OverBudgetError, SchemaError
from toolwire.schemas.graph import read_graph
from toolwire.schemas.inference import infer
from toolwire.schemas.nodes import Node
from toolwire.schemas.shortcut import Shortcut, find_shortcut
from toolwire.schemas.type_refs import expand_type_refs
from toolwire.schemas.work import Budget
from toolwire_codecs.findings import Diagnostic
from toolwire_codecs.json.values import same_value

_COMPILE_STEPS = 500_000
_STEPS_PER_KILOBYTE = 10
_FRACTION = re.compile(r"-?(?:0|[1-9][0-9]*+)(?=[.E])(?:\.[0-9]++)?(?:E[+-][0-9]++)?")


class Tool(Struct, frozen=True):
    """`root` is None if the tool has no schema, or if `problem` says why it cannot be used."""

    root: Node | None = None
    shortcut: Shortcut | None = None
    fingerprint: str | None = None
    warnings: tuple[Diagnostic, ...] = ()
    free_text: bool = False
    problem: str | None = None
    size: int = 1  # roughly the kilobytes that it holds


SCHEMALESS = Tool()


def compile_tool(definitions: list[ToolDefinition], catalog: Mapping[str, Any]) -> Tool:
    """Compile the definitions that share a name. It does not raise."""
    first = definitions[0]
    for other in definitions[1:]:
        if other.free_text != first.free_text or not same_value(other.schema, first.schema):
            return Tool(problem="it is declared more than once, with different schemas")
    if first.schema is None:
        return Tool(free_text=True) if first.free_text else SCHEMALESS
    try:
        return _compile(first.schema, catalog)
    except SchemaError as error:
        return Tool(problem=str(error))
    except OverBudgetError:
        return Tool(problem="it is too large to compile")


def _compile(schema: Any, catalog: Mapping[str, Any]) -> Tool:
    expansion = expand_type_refs(schema, catalog)
    budget = Budget(_COMPILE_STEPS)
    nodes = read_graph(expansion.schema, budget)
    shortcut = find_shortcut(nodes[0], infer(nodes, budget))
    text = json.dumps(expansion.schema, sort_keys=True, separators=(",", ":"), default=str)
    # In a call, a path points into the arguments, so the place in the schema moves to the message.
    warnings = tuple(
        Diagnostic(found.code, "", f"At #{found.path} in the tool's schema: {found.message}")
        for found in expansion.warnings
    )
    return Tool(
        root=nodes[0],
        shortcut=shortcut,
        fingerprint=_fingerprint(expansion.schema, text),
        warnings=warnings,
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
