"""Which calls wait for a person."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from os import PathLike
from typing import Any

from toolwire.envelopes import CallEnvelope
from toolwire.schemas import MAX_SCHEMA_DEPTH, ToolDefinition
from toolwire.schemas.errors import OverBudgetError
from toolwire.schemas.graph import Node
from toolwire.schemas.limits import Budget, run
from toolwire.schemas.toolbox import compile_tool
from toolwire.schemas.validator import Validator
from toolwire.settings import Settings
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import decode, encode
from toolwire_workers.errors import UsageError
from toolwire_workers.files.opening import read_document

_STEPS = Settings().max_normalize_steps


class ApprovalRules:
    """Tool names, each with a JSON Schema of the arguments to hold. Raises `UsageError`."""

    def __init__(self, source: str | PathLike[str] | Mapping[str, Any]) -> None:
        place = "approve" if isinstance(source, Mapping) else str(source)
        text = encode(dict(source)) if isinstance(source, Mapping) else read_document(place)
        decoded = decode(text.decode(), MAX_SCHEMA_DEPTH)
        if isinstance(decoded, Fault) or not isinstance(decoded.value, dict):
            raise UsageError(
                f"{place}: expected a JSON object that has each tool's name once, "
                "with a JSON Schema or true"
            )
        self.schemas = {
            name: _compile(f"{place}: {name}", schema) for name, schema in decoded.value.items()
        }

    def holds(self, tool: str, call: CallEnvelope) -> bool:
        """In doubt, it does: without validation, `"500"` could slip past a rule about numbers."""
        if (schema := self.schemas.get(tool)) is None:
            return False
        if not call.validated:
            return True
        validator, arguments = Validator(Budget(_STEPS)), call.call.arguments
        try:
            readings = (arguments, _with_numbers(arguments))
            return any(run(validator.check(schema, each)) is None for each in readings)
        except (OverBudgetError, RecursionError):
            return True


def _with_numbers(value: Any) -> Any:
    """A tool may take an amount as text, and a rule about numbers must still see it."""
    if isinstance(value, dict):
        return {key: _with_numbers(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    with suppress(InvalidOperation):
        if isinstance(value, str) and (number := Decimal(value)).is_finite():
            return number
    return value


def _compile(place: str, schema: Any) -> Node:
    if not isinstance(schema, bool | dict):
        raise UsageError(f"{place}: expected a JSON Schema or true")
    if isinstance(schema, bool):
        schema = {"allOf": [schema]}
    compiled = compile_tool([ToolDefinition("", schema=schema)], {})
    if compiled.root is None or compiled.warnings:
        problem = compiled.problem or compiled.warnings[0].message
        raise UsageError(f"{place}: the schema cannot be used: {problem}")
    return compiled.root
