"""Rejections worded for the model that will try again, with the nearest valid names and values."""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher
from functools import cache
from heapq import nlargest
from itertools import chain, islice, pairwise
from typing import Any

from toolwire.schemas.errors import Place, pointer, show
from toolwire.schemas.graph import demand
from toolwire.schemas.stream_budget import StreamBudget
from toolwire.schemas.validator import MAX_LISTED, Report, Violation
from toolwire_codecs.findings import Diagnostic, Fault, encodable, shorten
from toolwire_codecs.targets import TARGETS, legal_name

_MAX_CHARACTERS = 7000  # an envelope cuts the middle out of a message of over 8,000
_NO_DETAILS = "The explanation reached a limit on work, so the places are not listed."

_COMPARISONS = 100_000
_STEPS_PER_COMPARISON = 12
_STEPS_PER_RANKING = 2000
_STEPS_PER_LINE = 10
_SUGGESTED = 3
_LISTED = 20
_COMPARED_CLOSELY = 12
_COMPARED_CHARACTERS = 64
_MIN_LIKENESS = 0.6
_SEPARATORS = re.compile(r"[\W_]+")


class Suggester:
    """Serves one message, with a bounded number of comparisons for all its wrong values."""

    def __init__(self, budget: StreamBudget) -> None:
        self._budget = budget
        self._effort = _COMPARISONS
        self._listings: set[str] = set()
        self._pairs = cache(_letter_pairs)

    def advise(self, wrong: Any, valid: Iterable[Any], noun: str, sure: Iterable[str] = ()) -> str:
        """The nearest of `valid`, `sure` ones first, then a list unless it was given before."""
        effort = 0
        if self._budget.spare(_STEPS_PER_RANKING):
            effort = min(self._effort, self._budget.spare_steps // _STEPS_PER_COMPARISON)
        choices = list(islice(valid, max(effort, _LISTED + 1)))
        self._budget.charge(_LISTED + len(choices) * _STEPS_PER_COMPARISON)
        self._effort -= len(choices)
        if not choices:
            return f"There are no valid {noun}."
        ranked = self._nearest(wrong, choices) if effort > len(choices) else []
        nearest = list(dict.fromkeys([*sure, *ranked]))[:_SUGGESTED]
        advice = f"Did you mean {' or '.join(map(show, nearest))}? " if nearest else ""
        few = len(choices) <= _LISTED
        shown = ", ".join(dict.fromkeys(map(show, choices[:_LISTED])))
        listing = f"Valid {noun}{':' if few else ' include'} {shown}."
        if listing not in self._listings and (few or not nearest):
            self._listings.add(listing)
            advice += listing
        return advice.rstrip()

    def _nearest(self, wrong: Any, choices: list[Any]) -> list[str]:
        if not isinstance(wrong, str):
            return []
        pairs = self._pairs(wrong)

        def overlap(choice: str) -> float:
            others = self._pairs(choice)
            return (pairs & others).bit_count() / (pairs | others).bit_count()

        texts = (choice for choice in choices if isinstance(choice, str))
        close = nlargest(_COMPARED_CLOSELY, texts, key=overlap)
        scores = {text: _likeness(_plain(wrong), _plain(text)) for text in close}
        alike = (text for text in close if scores[text] >= _MIN_LIKENESS)
        return sorted(alike, key=lambda text: -scores[text])


def _likeness(a: str, b: str) -> float:
    ratio = SequenceMatcher(None, a, b).ratio()
    inside = min(len(a), len(b)) > 2 and (a in b or b in a)
    return max(ratio, _MIN_LIKENESS) if inside else ratio


def _plain(text: str) -> str:
    return _SEPARATORS.sub("", text[:_COMPARED_CHARACTERS].casefold())


def _letter_pairs(text: str) -> int:
    """Which letters follow each other, as a set of bits."""
    codes = [0, *_plain(text).encode(errors="ignore"), 0]
    return sum({1 << (first * 31 + second) % 1021 for first, second in pairwise(codes)})


def unknown_tool(
    name: str, names: Collection[str], discovery_tool: str | None, budget: StreamBudget
) -> Fault:
    # A history that was projected for another provider may have taught the model a stand-in name.
    may_stand_in = name[-9:-8] == "_" and budget.spare(len(names) * len(TARGETS) * 2)
    renamed = [
        declared
        for declared in (names if may_stand_in else ())
        if any(legal_name(declared, target) == name for target in TARGETS)
    ]
    advice = Suggester(budget).advise(name, names, "tools", renamed)
    message = f"There is no tool named {show(name)}. {advice}{_discover(discovery_tool, 'tools')}"
    return Fault("unknown_tool", message)


def invalid_schema(name: str, problem: str) -> Fault:
    return Fault(
        "invalid_schema",
        f"The definition of the tool {show(name)} cannot be used: {problem}. "
        "The call is not at fault, and it will fail until the definition is fixed.",
    )


def budget_exceeded(phase: str, cause: str) -> Fault:
    return Fault(
        "budget_exceeded",
        f"The call was not run because its {phase} reached a limit on work: {cause}. "
        "That does not mean that the arguments are wrong. Smaller ones may get through.",
    )


def stream_budget_exceeded(phase: str) -> Fault:
    return Fault(
        "budget_exceeded",
        f"The call was not run: its response used up the work allowed for one, in {phase}. "
        "This is no mistake in the call. Send it again by itself.",
    )


def suspect_arguments(name: str, found: Diagnostic) -> Fault:
    message = (
        f"The call to {show(name)} was not run, because it would not do what was meant:\n"
        f"- {shorten(found.path, 400) or 'The arguments'}: {found.message}\n"
        "Call the tool again with corrected arguments."
    )
    return Fault("suspect_arguments", message, found.path)


def not_an_object(value: Any) -> Fault:
    return Fault(
        "schema_violation",
        f"The arguments must be a JSON object, but are {show(value)}. "
        "Call the tool again with an object of named arguments.",
    )


def mismatch(
    name: str, report: Report | None, discovery_tool: str | None, budget: StreamBudget
) -> Fault:
    """Name each violation, unknown values first. `report` is None if the details cost too much."""
    opening = f"The arguments do not match the schema of {show(name)}"
    closing = "Call the tool again with corrected arguments."
    if report is None:
        return Fault("schema_violation", f"{opening}. {_NO_DETAILS} {closing}")
    found = chain(report.violations(unknown=True), report.violations(unknown=False))
    suggester = Suggester(budget)
    lines: dict[str, None] = {}
    path = None
    seen = size = 0
    for place, violation in islice(found, MAX_LISTED):
        path = pointer(place) if path is None else path
        line = f"- {shorten(pointer(place), 400) or 'The arguments'}: "
        line += _describe(place, violation, suggester)
        lines[line] = None
        budget.charge(_STEPS_PER_LINE)
        seen, size = seen + 1, size + len(line)
        if size > _MAX_CHARACTERS:
            break
    if report.count > seen:
        # Where two subschemas report one violation, the count is too high.
        more = f"at least {report.count - seen:,}" if len(lines) == seen else "perhaps"
        lines[f"- And {more} more."] = None
    if report.unknown:
        closing += _discover(discovery_tool, "values")
    code = "unknown_value" if report.unknown else "schema_violation"
    return Fault(code, "\n".join([f"{opening}:", *lines, closing]), path or "")


def _describe(place: Place, violation: Violation, suggester: Suggester) -> str:
    value, wanted = violation.value, violation.demand
    if violation.missing:
        return "this required property is missing."
    if violation.known_names is not None and place:
        names = (name for name in violation.known_names if name != place[1])
        advice = suggester.advise(place[1], names, "properties")
        return f"this property is not allowed (its value is {show(value)}). {advice}".rstrip()
    if violation.choices is not None:
        advice = suggester.advise(value, chain(*violation.choices), "values")
        other = f" It may also be {wanted}." if wanted else ""
        return f"{show(value)} is not a valid value. {advice}".rstrip() + other
    return f"must {wanted if isinstance(wanted, str) else demand(wanted)}, but is {show(value)}."


def _discover(discovery_tool: str | None, noun: str) -> str:
    return f" Call {encodable(discovery_tool)} to list the valid {noun}." if discovery_tool else ""
