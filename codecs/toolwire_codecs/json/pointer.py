"""JSON Pointer (RFC 6901): from text to steps, from steps to text, and the value at the end."""

import re
from collections.abc import Iterable
from typing import Any

POINTER_PATTERN = "^(/([^~]|~[01])*)?$"
_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")


def parse_pointer(pointer: str) -> tuple[str, ...]:
    """The steps of a pointer. Raises `ValueError`, worded for whoever typed it."""
    if not re.fullmatch(POINTER_PATTERN, pointer):
        raise ValueError("a JSON Pointer starts with /, and spells ~ as ~0 and / in a key as ~1")
    return split_pointer(pointer)


def split_pointer(pointer: str) -> tuple[str, ...]:
    """Like `parse_pointer`, but a `~` that starts no escape stands for itself."""
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


def format_pointer(steps: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def value_at(value: Any, steps: Iterable[str | int]) -> Any:
    """The part of a decoded value that the steps lead to, or None if there is none."""
    for step in steps:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and _INDEX.fullmatch(str(step)) and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value
