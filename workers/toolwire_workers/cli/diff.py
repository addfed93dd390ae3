"""What `toolwire diff` works out: the calls of a saved run, and how those of two runs differ."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import UNSET, Struct

from toolwire.envelopes import CallEnvelope
from toolwire.library.decoding import decode_envelope
from toolwire_codecs.findings import shorten
from toolwire_codecs.json.values import Json, encode, same_value
from toolwire_workers.cli.findings import code_and_path
from toolwire_workers.errors import RunError
from toolwire_workers.files.logs import LogReader
from toolwire_workers.files.records import LogValue, Problem, Unreadable

# Stream, choice, index, and which time this is that the run has them.
Place: TypeAlias = tuple[str, int, int, int]

_MAX_STRAYS = 10
_NOT_A_RUN = "holds no envelopes; diff compares what `toolwire replay` prints"
_CALL = msgspec.json.Decoder(CallEnvelope, float_hook=Decimal)
_LONGEST_TEXT = 300
_SUMMARY = ("status", "arguments", "error")


class Run:
    """Yields each call's place and bytes. What cannot be read is reported, and is `damaged`."""

    def __init__(self, path: str, report: Callable[[str], None]) -> None:
        self.damaged = False
        self._path, self._report = path, report

    def __iter__(self) -> Iterator[tuple[Place, bytes]]:
        times: Counter[tuple[str, int, int]] = Counter()
        envelopes = strays = 0
        for record in LogReader().read(self._path):
            if isinstance(record, Unreadable):
                self._complain(record.line, record.reason)
            if not isinstance(record, LogValue):
                continue
            try:
                envelope = decode_envelope(record.value, numbers="float")
            except ValueError as error:
                strays += 1
                if not envelopes and strays > _MAX_STRAYS:
                    break
                self._complain(record.line, str(error))
                continue
            envelopes += 1
            if isinstance(envelope, CallEnvelope):
                key = (envelope.stream, envelope.choice, envelope.index)
                times[key] += 1
                yield (*key, times[key]), record.value
        if self.damaged and not envelopes:
            raise RunError(str(Problem(self._path, 0, _NOT_A_RUN)))

    def _complain(self, line: int, reason: str) -> None:
        problem = str(Problem(self._path, line, reason))
        if not line:
            raise RunError(problem)
        self.damaged = True
        self._report(problem)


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
            yield None if earlier == data else difference_of(place, earlier, data)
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


def difference_of(place: Place, old_data: bytes, new_data: bytes) -> Difference | None:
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
        "error": code_and_path(envelope.error) if envelope.error else UNSET,
        "diagnostics": sorted(map(code_and_path, envelope.diagnostics)) or UNSET,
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
