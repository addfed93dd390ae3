"""One call, and one result, in the shape of any target, under an id and a name that it takes."""

import re
from typing import TYPE_CHECKING, Literal, TypeAlias

from toolwire_codecs.providers import CALL_FORMATS, REQUEST_TARGETS, SOURCES
from toolwire_codecs.shapes import Shape, WireCall, stand_in_name

TARGETS = tuple(CALL_FORMATS)
DEFAULT_TARGETS = TARGETS[:4]
EXECUTING_TARGETS = frozenset(name for name, form in CALL_FORMATS.items() if form.executes)
# The targets whose ids are optional, and how to tell whether a call in their shape has one.
OPTIONAL_IDS = {name: form.has_id for name, form in CALL_FORMATS.items() if form.has_id}

if TYPE_CHECKING:
    Target: TypeAlias = str
    RequestTarget: TypeAlias = str
    Source: TypeAlias = str
else:  # records, settings and flags are checked against these
    Target, RequestTarget, Source = Literal[TARGETS], Literal[REQUEST_TARGETS], Literal[SOURCES]

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def legal_name(name: str, target: Target) -> str:
    """`name` if the target takes it, else a stand-in with a digest that keeps names apart."""
    return name if CALL_FORMATS[target].names.fullmatch(name) else stand_in_name(name)


def legal_id(call_id: str, target: Target) -> str:
    """`call_id` if the target takes it, else a stand-in that depends on the id alone."""
    form = CALL_FORMATS[target]
    return call_id if form.ids.fullmatch(call_id) else form.stand_in_id(call_id)


def shape_calls(call: WireCall, targets: tuple[Target, ...]) -> dict[str, Shape]:
    """The call for each target."""
    portable = _PORTABLE_ID.fullmatch(call.id) and _PORTABLE_NAME.fullmatch(call.name)
    shapes = {}
    for target in targets:
        form = CALL_FORMATS[target]
        if portable and form.takes_portable:
            shapes[target] = form.call(call, call.id, call.name)
        else:
            shapes[target] = form.call(
                call, legal_id(call.id, target), legal_name(call.name, target)
            )
    return shapes


def shape_result(call: WireCall, target: Target, text: str, *, is_error: bool) -> Shape:
    """The message, item, block or part that answers `call` with `text`."""
    call_id, name = legal_id(call.id, target), legal_name(call.name, target)
    return CALL_FORMATS[target].result(call, call_id, name, text, is_error)
