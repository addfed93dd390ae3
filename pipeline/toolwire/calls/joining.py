"""Read a call's fragments as one JSON value, or find out why they are none."""

from msgspec import Struct

from toolwire.normalize import repair_syntax
from toolwire.schemas.errors import OverBudgetError
from toolwire.schemas.limits import Budget, decoding_steps
from toolwire.schemas.rejections import stream_budget_exceeded
from toolwire.settings import Settings
from toolwire_codecs.calls import ambiguous, truncated
from toolwire_codecs.findings import Diagnostic, Fault
from toolwire_codecs.json.arguments import (
    PREVIEW_CHARACTERS,
    ArgumentDecoder,
    Structure,
    are_snapshots,
    join_pieces,
)
from toolwire_codecs.json.values import Decoded, decode, encode, same_value

EMPTY = Decoded({}, b"{}")

_PLACEHOLDER = Diagnostic("placeholder_dropped", "", "A `{}` before the arguments was dropped.")
_SNAPSHOTS = Diagnostic("snapshots_merged", "", "Each fragment restated the one before it.")
_RESENT = Diagnostic("arguments_resent", "", "The whole arguments came again, and count once.")
_BROKEN_OFF = ambiguous("some of its fragments restate the ones before, and some do not")


class Reading(Struct):
    """`text` is all that the model sent, or its start if it broke a limit."""

    text: str
    result: Decoded | Fault
    changes: tuple[Diagnostic, ...] = ()
    blank: bool = False

    @property
    def restated(self) -> bool:
        """The fragments were more than one value."""
        return any(change in (_PLACEHOLDER, _SNAPSHOTS, _RESENT) for change in self.changes)


def read_arguments(arguments: ArgumentDecoder, settings: Settings, budget: Budget) -> Reading:
    try:
        return _read(arguments, settings, budget)
    except OverBudgetError:
        start = join_pieces(arguments.pieces[:PREVIEW_CHARACTERS])[:PREVIEW_CHARACTERS]
        return Reading(start, stream_budget_exceeded("decoding arguments"))


def _read(arguments: ArgumentDecoder, settings: Settings, budget: Budget) -> Reading:
    text = arguments.text()
    if isinstance(text, Fault):
        return Reading(arguments.preview, text)
    if arguments.free_text:
        return Reading(text, _as_string(text))
    budget.spend(decoding_steps(text, as_json=True))
    if arguments.snapshots_dropped:
        return _read_snapshots(arguments.pieces, settings) or Reading(text, _BROKEN_OFF)
    result = decode(text, settings.max_depth)
    if not isinstance(result, Fault):
        return Reading(text, result)
    if arguments.blank:
        return Reading(text, EMPTY, blank=True)
    budget.spend(len(text))  # they go through it in Python
    reading = _read_departures(arguments.pieces, text, settings)
    if isinstance(reading.result, Fault) and reading.result.code == "depth_exceeded":
        # How much of such a text was kept depends on where it was cut; its start does not.
        return Reading(text[:PREVIEW_CHARACTERS], reading.result)
    return Reading(text, reading.result, reading.changes)


def _read_departures(pieces: list[str], text: str, settings: Settings) -> Reading:
    """Only text that is neither JSON nor the start of JSON is read in any other way."""
    plain = _read_text(text, settings)
    if not isinstance(plain.result, Fault) or plain.result.code == "truncated_arguments":
        return plain
    changes: tuple[Diagnostic, ...] = ()
    while (length := _placeholder_length(pieces)) and len(changes) < 4:
        pieces, changes = pieces[length:], (*changes, _PLACEHOLDER)
    reading = _read_text(join_pieces(pieces), settings) if changes else plain
    if isinstance(reading.result, Fault) and reading.result.code != "truncated_arguments":
        reading = _read_restated(pieces, settings) or reading
    return Reading(text, reading.result, changes[:1] + reading.changes)


def _placeholder_length(pieces: list[str]) -> int:
    if len(pieces) > 1 and pieces[0].strip() == "{}":
        return 1
    return 2 if len(pieces) > 2 and pieces[:2] == ["{", "}"] else 0


def _read_snapshots(pieces: list[str], settings: Settings) -> Reading | None:
    if not are_snapshots(pieces):
        return None
    last = _read_text(pieces[-1], settings)
    change = _RESENT if len(pieces) > 1 and pieces[0] == pieces[-1] else _SNAPSHOTS
    return Reading(last.text, last.result, (change, *last.changes))


def _read_restated(pieces: list[str], settings: Settings) -> Reading | None:
    if len(pieces) < 2:
        return None
    if reading := _read_snapshots(pieces, settings):
        return reading
    last = _read_text(pieces[-1], settings)
    if isinstance(last.result, Fault) or not isinstance(last.result.value, dict):
        return None
    count = len(pieces) - 1
    while count > 1 and pieces[count - 1] == pieces[-1]:
        count -= 1
    earlier = join_pieces(pieces[:count])
    first = _read_text(earlier, settings).result
    if last.text.startswith(earlier) or (
        not isinstance(first, Fault) and same_value(first.value, last.result.value)
    ):
        return Reading(last.text, last.result, (_RESENT, *last.changes))
    return None


def _read_text(text: str, settings: Settings) -> Reading:
    result = decode(text, settings.max_depth)
    if not isinstance(result, Fault) or result.code != "invalid_json":
        return Reading(text, result)
    if _is_unfinished(text, settings.max_depth):
        return Reading(text, truncated("its arguments stop before their end"))
    repaired = repair_syntax(text, settings.max_depth) if settings.syntax else None
    if isinstance(repaired, tuple):
        return Reading(text, repaired[0], tuple(repaired[1]))
    return Reading(text, repaired or result)


def _is_unfinished(text: str, max_depth: int) -> bool:
    structure = Structure(max_depth)
    structure.feed(text)
    return structure.unfinished


def _as_string(text: str) -> Decoded | Fault:
    try:
        return Decoded(text, encode(text))
    except UnicodeEncodeError:
        return Fault("invalid_json", "The input holds an unpaired surrogate. Send it again.")
