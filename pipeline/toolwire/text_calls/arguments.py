"""A written call's arguments as JSON. Values between tags get their types from the schema."""

import json

from toolwire.normalize import repair_syntax
from toolwire.schemas.errors import OverBudgetError
from toolwire.schemas.graph import ANY, KIND_OF, NULL, STRING, Node
from toolwire.schemas.limits import Budget
from toolwire.schemas.validator import member_schemas
from toolwire.text_calls.formats import Parameter, WrittenCall
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import Decoded, decode


def read_literal(text: str, max_depth: int) -> Decoded | Fault:
    """JSON, or what the syntax rules read as JSON, such as a Python literal."""
    result = decode(text, max_depth)
    if isinstance(result, Decoded) or result.code != "invalid_json":
        return result
    repaired = repair_syntax(text, max_depth)
    return repaired[0] if isinstance(repaired, tuple) else repaired or result


def arguments_of(
    call: WrittenCall, schema: Node | None, max_depth: int, budget: Budget
) -> str | None:
    """None unless they have exactly one reading. Too deep a value is left for the verdict."""
    text = call.arguments
    if not isinstance(text, str):
        try:
            values = [_value(each, _kinds(schema, each.key, budget), max_depth) for each in text]
        except OverBudgetError:
            return None
        if None in values:
            return None
        members = (f"{_quote(each.key)}:{value}" for each, value in zip(text, values, strict=True))
        text = f"{{{','.join(members)}}}"
    read = read_literal(text, max_depth)
    if isinstance(read, Fault):
        return text if read.code == "depth_exceeded" else None
    return read.compact.decode() if call.python else text


def _kinds(schema: Node | None, key: str, budget: Budget) -> int:
    """The kinds of value that a property may have. It may allow too many, never too few."""
    kinds, parts = ANY, [schema] if schema else []
    for part in parts:  # grows as it is read
        budget.spend(1 + len(part.all_of))
        parts += part.all_of
        for inner in member_schemas(part, key, budget):
            kinds &= inner.kinds
    return kinds


def _value(parameter: Parameter, kinds: int, max_depth: int) -> str | None:
    string = _quote(parameter.text)
    if parameter.is_string:
        return string
    read = read_literal(parameter.text, max_depth)
    if parameter.is_string is None and kinds & STRING:
        # Templates write `null` and the string "null" alike, whatever the schema says.
        other = isinstance(read, Decoded) and KIND_OF[type(read.value)] & (kinds | NULL)
        return None if other or parameter.wrapped else string
    if isinstance(read, Fault) and read.code == "depth_exceeded":
        return parameter.text
    if isinstance(read, Fault):
        return string if parameter.is_string is None else None
    literal = read.compact.decode()
    # `25.000` passes for the integer 25, and in much of the world it is a thousand times that.
    return None if parameter.is_string is None and literal.endswith(".000") else literal


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
