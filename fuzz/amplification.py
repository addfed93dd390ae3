"""Turn a few sound events into a stream that is wide and long at once.

Work that is a product of two inputs shows only when both are large: many calls and many events, or
many calls and many tools. No mutation of a few bytes gets there.
"""

import json
import random
from typing import Any

_LABELS = ("index", "output_index", "contentBlockIndex", "id", "call_id", "item_id", "toolUseId")
_TEXTS = ("", " ", "{", "{}", '{"a":1}', "[1,", "`a` ", "<tool_call>", "\U0001f600")


def amplified(events: list[Any], dice: random.Random, size: int) -> list[dict[str, Any]]:
    """The records of one stream, with `size` copies of some events or of some of their parts."""
    data = events[: dice.randrange(3)]
    for _ in range(dice.choice((2, 2, 3))):
        pattern = [_varied(dice.choice(events), dice) for _ in range(dice.choice((1, 1, 2)))]
        labels = [label for label in (*_LABELS, "name") if dice.random() < 0.6]
        labels = labels if dice.random() < 0.6 else []
        if dice.random() < 0.3:
            data += [_widened(event, labels, dice, size) for event in pattern]
        else:
            data += [_numbered(event, labels, n) for n in range(size) for event in pattern]
    data += events[len(events) - dice.randrange(3) :]
    first: dict[str, Any] = {"stream": "s", "await_end": True}
    if dice.random() < 0.6:
        first["tools"] = _tools(dice, size)
    if dice.random() < 0.2:
        first["meta"] = "m" * 20 * size
    if dice.random() < 0.1:
        first["targets"] = ["anthropic"] * size
    batches = [data] if dice.random() < 0.5 else data
    return [first, *({"stream": "s", "data": batch} for batch in batches)]


def _tools(dice: random.Random, size: int) -> list[dict[str, Any]]:
    names = [f"n{number}" for number in range(size)]
    schema = dice.choice(
        (
            {"required": names},
            {"additionalProperties": {"enum": names}},
            {"properties": {name: {"type": "string"} for name in names}},
            {"properties": dict.fromkeys(names, True), "additionalProperties": False},
        )
    )
    return [{"name": "pay", "input_schema": schema}, *({"name": f"pay_{n}"} for n in names)]


def _varied(value: Any, dice: random.Random) -> Any:
    """With some fields left out, and some texts replaced."""
    if isinstance(value, dict):
        return {key: _varied(item, dice) for key, item in value.items() if dice.random() > 0.08}
    if isinstance(value, list):
        return [_varied(item, dice) for item in value]
    return dice.choice(_TEXTS) if isinstance(value, str) and dice.random() < 0.08 else value


def _numbered(value: Any, labels: list[str], number: int) -> Any:
    if isinstance(value, list):
        return [_numbered(item, labels, number) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: _numbered(item, labels, number) for key, item in value.items()}
    # A Chat choice keeps its index, or every call would be in a choice of its own.
    for label in labels if "delta" not in copy or "type" in copy or "name" in labels else ():
        if isinstance(old := copy.get(label), int | str):
            copy[label] = number if isinstance(old, int) else f"{old}{number}"
    return copy


def _widened(event: Any, labels: list[str], dice: random.Random, size: int) -> Any:
    """With one of its arrays `size` times as long."""
    copy = json.loads(json.dumps(event))
    values = [copy]
    for value in values:  # grows as it is read
        values += (
            value.values() if isinstance(value, dict) else value if type(value) is list else ()
        )
    if arrays := [value for value in values if value and isinstance(value, list)]:
        array = dice.choice(arrays)
        array[:] = [_numbered(item, labels, n) for n in range(size) for item in array[:2]]
    return copy
