"""The names rule: a declared name under what a chat template left on it."""

import re

from toolwire.normalize.markup import ARGUMENT_MARKUP, TRAILING_TOKENS
from toolwire.schemas.errors import show
from toolwire.schemas.toolbox import Toolbox
from toolwire_codecs.findings import Diagnostic, Fault

_BEFORE_TOKENS = re.compile(r"[^<\[]*+")
_COUNTER = re.compile(r":[0-9]++\Z")


def repair_name(
    name: str, toolbox: Toolbox | None, namespace: str | None
) -> tuple[str, list[Diagnostic]]:
    """The one declared name that `name` stands for, or else `name`."""
    if name.isidentifier() or toolbox is None or toolbox.key_of(name, namespace) is not None:
        return name, []
    head = _BEFORE_TOKENS.match(name)
    assert head is not None
    tail = name[head.end() :]
    bare = (head[0] if TRAILING_TOKENS.fullmatch(tail) else name).strip()
    readings = {bare, bare.removeprefix("functions.")}
    readings |= {_COUNTER.sub("", reading) for reading in readings}
    declared = [reading for reading in readings if toolbox.key_of(reading, namespace)]
    if len(declared) != 1 or ARGUMENT_MARKUP.search(name):
        return name, []
    message = f"Read the name {show(name)} as {show(declared[0])}."
    return declared[0], [Diagnostic("repaired_name", "", message)]


def arguments_in_name(name: str, toolbox: Toolbox | None) -> Fault | None:
    """Such a call would run without those arguments, whatever is made of its name."""
    if name.isidentifier() or (toolbox and name in toolbox) or not ARGUMENT_MARKUP.search(name):
        return None
    return Fault(
        "unknown_tool",
        f"There is no tool named {show(name)}: the name holds the markup of arguments. "
        "Call the tool again with its name alone, and the arguments as a JSON object.",
    )
