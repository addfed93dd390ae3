"""How the calls of two runs differ."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct

from toolwire.envelopes import CallEnvelope
from toolwire_codecs.findings import Diagnostic, Fault, shorten
from toolwire_codecs.json.values import Json, encode, same_value
from toolwire_workers.cli.debugging.runs import Place

_CALL = msgspec.json.Decoder(CallEnvelope, float_hook=Decimal)
_LONGEST_TEXT = 300
_SUMMARY = ("status", "arguments", "error")


class Difference(Struct):
    """`old` and `new` hold the fields that differ; a side is None where the call is missing."""

    change: Literal["changed", "added", "removed"]
    stream: str
    choice: int
    index: int
    tool: str
    old: dict[str, Json] | None
    new: dict[str, Json] | None


def compare(
    old: Iterable[tuple[Place, bytes]], new: Iterable[tuple[Place, bytes]]
) -> Iterator[Difference | None]:
    """One item a call, and None where it is the same. The old run's calls are held in memory."""
    unmatched = dict(old)
    for place, data in new:
        earlier = unmatched.pop(place, None)
        if earlier is None:
            call = _CALL.decode(data)
            yield Difference("added", *place[:3], call.call.name, None, _summary(call))
        else:
            yield None if earlier == data else _changed(place, earlier, data)
    for place, data in unmatched.items():
        call = _CALL.decode(data)
        yield Difference("removed", *place[:3], call.call.name, _summary(call), None)


def describe(difference: Difference) -> Iterator[str]:
    """The lines are not yet safe for a terminal."""
    choice = f" choice {difference.choice}" if difference.choice else ""
    tool = shorten(difference.tool, _LONGEST_TEXT)
    yield f"{difference.stream}{choice} call {difference.index}, {tool}: {difference.change}"
    old, new = difference.old or {}, difference.new or {}
    for field in old | new:
        for sign, side in (("-", old), ("+", new)):
            if field in side:
                value = side[field]
                plain = isinstance(value, str) and field != "arguments"
                text = str(value) if plain else encode(value).decode()
                yield f"  {sign} {field}: {shorten(text, _LONGEST_TEXT)}"


def _changed(place: Place, old_data: bytes, new_data: bytes) -> Difference | None:
    old, new = _CALL.decode(old_data), _CALL.decode(new_data)
    before, after = _facts(old), _facts(new)
    differing = _differing(before, after)
    if not differing:
        # A target's shape follows from the facts, so it is news only when they are the same.
        targets = (old.providers or {}).keys() & (new.providers or {}).keys()
        before, after = _shapes(old, targets), _shapes(new, targets)
        differing = _differing(before, after)
    if not differing:
        return None
    before, after = ({k: side[k] for k in differing if k in side} for side in (before, after))
    if new.error and "error" in differing:
        after["message"] = new.error.message
    return Difference("changed", *place[:3], new.call.name, before, after)


def _differing(before: dict[str, Json], after: dict[str, Json]) -> list[str]:
    return [
        field
        for field in before | after
        if field not in before or field not in after or not same_value(before[field], after[field])
    ]


def _facts(envelope: CallEnvelope) -> dict[str, Any]:
    call = envelope.call
    facts = {
        "status": envelope.status,
        "name": call.name,
        "arguments": call.arguments,
        "error": _finding(envelope.error) if envelope.error else UNSET,
        "diagnostics": sorted(map(_finding, envelope.diagnostics)) or UNSET,
        "validated": envelope.validated,
        "call_id": call.id,
        "id": envelope.id,
        "opaque": call.opaque or UNSET,
    }
    return {field: value for field, value in facts.items() if value is not UNSET}


def _shapes(envelope: CallEnvelope, targets: set[str]) -> dict[str, Json]:
    shapes = envelope.providers or {}
    return {f"providers.{target}": shapes[target] for target in sorted(targets)}


def _summary(envelope: CallEnvelope) -> dict[str, Json]:
    return {field: value for field, value in _facts(envelope).items() if field in _SUMMARY}


def _finding(finding: Diagnostic | Fault) -> str:
    return f"{finding.code} at {finding.path}" if finding.path else finding.code
