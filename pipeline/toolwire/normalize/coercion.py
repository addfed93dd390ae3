"""The coerce and null groups: the value that the schema and the arguments together point to.

`Coercer` changes nothing in place. Its result shares every untouched part with the source, so `is`
tells what changed. `rewrite` carries those changes over to the text, where all else keeps its
spelling, and makes a diagnostic as it writes each: there is no change without one.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from toolwire.schemas.errors import Place, keys_of, pointer, show
from toolwire.schemas.graph import (
    ARRAY,
    BOOLEAN,
    KIND_OF,
    NULL,
    NUMBER,
    OBJECT,
    STRING,
    Alternatives,
    Node,
)
from toolwire.schemas.limits import BYTES_PER_STEP, Budget, Task, run
from toolwire.schemas.validator import (
    MAX_LISTED,
    VISIT_STEPS,
    Report,
    Validator,
    Violation,
    candidates,
    member_schemas,
    members,
    shared_names,
    unevaluated_schema,
)
from toolwire.settings import Settings
from toolwire_codecs.findings import Diagnostic, Fault
from toolwire_codecs.json.pointer import value_at
from toolwire_codecs.json.values import Decoded, decode, same_value

_Keys = tuple[Any, ...]
_PlacedViolation = tuple[_Keys, Violation]

_VALUE_IN_STRING = re.compile(
    r"""(?P<number> -?[0-9][0-9.eE+-]*+ )
      | (?P<boolean> (?ai: true | false ) )
      | [ \t\r\n]*+ (?: (?P<object> \{ [ \t\r\n]*+ (?: ".* )? \} ) | (?P<array> \[.*\] ) )
        [ \t\r\n]*+""",
    re.VERBOSE | re.DOTALL,
)
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9][0-9]*+\.[0-9]{3}")
_MAX_ROUNDS = 8
_KINDS = {"number": NUMBER, "boolean": BOOLEAN, "object": OBJECT, "array": ARRAY}


class TooDeepError(Exception):
    """A string holds a container that nests beyond the limit."""


class StringDecoder:
    """Reads the JSON value in a string. It serves one call, and one text gives one object."""

    def __init__(self, max_depth: int, budget: Budget) -> None:
        self._max_depth = max_depth
        self._budget = budget
        self.known: dict[str, Decoded | None] = {}

    def read(self, text: str, kinds: int) -> Decoded | None:
        """The value that `text` holds, if that is of one of `kinds`."""
        self._budget.spend(1 + len(text) // BYTES_PER_STEP)
        found = _VALUE_IN_STRING.fullmatch(text)
        if not found or not _KINDS[found.lastgroup or ""] & kinds:
            return None
        if text not in self.known:
            self._budget.spend(3)
            decoded = decode(text.lower() if found["boolean"] else text, self._max_depth)
            if isinstance(decoded, Fault) and decoded.code == "depth_exceeded":
                raise TooDeepError
            self.known[text] = decoded if isinstance(decoded, Decoded) else None
        return self.known[text]


class Coercer:
    """Serves one call."""

    def __init__(
        self, settings: Settings, strings: StringDecoder, validator: Validator, budget: Budget
    ) -> None:
        self._settings = settings
        self._strings = strings
        self._validator = validator
        self._budget = budget
        # The source and the guide are kept so that their ids stay their own.
        self._results: dict[tuple[Node, int, int], tuple[Any, Any, Any]] = {}
        self._met_condition = False

    def coerce(self, root: Node, source: Any) -> Any:
        """The coerced arguments, the same in whatever order the schema lists its conditions.

        A later change can turn a condition that has been acted on. So the source is coerced afresh,
        with the conditions decided by the last result, until that result stays the same.
        """
        first = value = run(self._container(root, source, None))
        if first is source or not self._met_condition:
            return first
        for _ in range(_MAX_ROUNDS):
            guide, value = value, run(self._container(root, source, value))
            if run(self._same(guide, value)):
                return guide
        return first  # a change undoes the condition that called for it

    def _container(self, node: Node, source: Any, guide: Any) -> Task[Any]:
        """An object or an array with its members coerced as far as `node` is sure of them.

        `guide` is what an earlier round made of it, or None.
        """
        self._budget.spend(VISIT_STEPS)
        guide = guide if type(guide) is type(source) else None
        if known := self._results.get((node, id(source), id(guide))):
            return known[0]
        parts = self._conjuncts(node)
        value = source
        # What is certain comes first, because it may decide a condition or a union.
        for part in parts:
            schemas = partial(member_schemas, part, budget=self._budget)
            value = yield from self._members(part, value, guide, schemas)
        for part in parts:
            for union in part.unions:
                value = yield from self._union(union, value, guide)
        for part in parts:
            if part.condition or part.dependent:
                self._met_condition = True
                deciding = value if guide is None else guide
                for inner in (yield from self._validator.conditional(part, deciding)):
                    value = yield self._container(inner, value, guide)
        for part in parts:
            if rest := unevaluated_schema(part, value):
                left = yield from self._validator.unevaluated(part, value)
                schemas_of = {key: [rest] for key in left}
                value = yield from self._members(part, value, guide, schemas_of.get)
        self._results[node, id(source), id(guide)] = value, source, guide
        return value

    def _conjuncts(self, node: Node) -> list[Node]:
        parts, seen = [node], {node}
        for part in parts:  # grows as it is read
            self._budget.spend(len(part.all_of))
            for inner in part.all_of:
                if inner not in seen:
                    seen.add(inner)
                    parts.append(inner)
        return parts

    def _members(
        self, node: Node, source: Any, guide: Any, schemas_of: Callable[[Any], list[Node] | None]
    ) -> Task[Any]:
        self._budget.spend(len(source))
        value = source
        for key, original in members(source):
            member = original
            for inner in schemas_of(key) or ():
                if isinstance(member, str) and not inner.kinds & STRING and self._settings.coerce:
                    parsed = self._strings.read(member, inner.kinds)
                    if parsed and _MAY_BE_THOUSANDS.fullmatch(member):
                        self._validator.dotted.add(id(parsed.value))
                    member = parsed.value if parsed else member
                if isinstance(member, dict | list) and member and not inner.is_leaf:
                    member = yield self._container(inner, member, _member_of(guide, key))
            dropped = member is None and (yield from self._drops_null(node, key))
            if dropped or member is not original:
                value = source.copy() if value is source else value
                if dropped:
                    del value[key]
                else:
                    value[key] = member
        return value

    def _drops_null(self, node: Node, key: Any) -> Task[bool]:
        inner = node.properties.get(key)
        if inner is None or key in node.required or not self._settings.null:
            return False
        return not inner.kinds & NULL or bool((yield self._validator.check(inner, None)))

    def _union(self, union: Alternatives, value: Any, guide: Any) -> Task[Any]:
        """The one reading that a branch accepts. With none or several, the value stays."""
        branches, unknown_tag = candidates(union, value, self._budget)
        if unknown_tag is not None:
            return value
        if len(branches) == 1:
            return (yield self._container(branches[0], value, guide))
        for branch in branches:
            if not (yield self._validator.check(branch, value)):
                return value
        readings, refusals, fit = [], [], 0
        for branch in branches:
            reading = yield self._container(branch, value, guide)
            if report := (yield self._validator.check(branch, reading)):
                refusals.append((branch, reading, report))
            else:
                readings.append(reading)
                fit = max(fit, shared_names(branch, value, self._budget))
        if not readings:
            return value
        chosen = readings[0]
        for other in readings[1:]:
            if not (yield self._same(chosen, other)):
                return value
        # The model may as well have meant a string, and got it or something beside it wrong.
        for branch, reading, report in refusals:
            violations = self._violations(report)
            if violations and all(
                v.is_about_text() and _is_read(chosen, at) for at, v in violations
            ):
                return value
            as_close = violations and shared_names(branch, value, self._budget) >= fit
            if as_close and (yield from self._wants_a_string(branch, reading, violations, chosen)):
                return value
        return chosen

    def _same(self, a: Any, b: Any) -> Task[bool]:
        """Compares two readings of one value, without entering the parts that they share."""
        if not isinstance(a, dict | list) or type(a) is not type(b):
            return same_value(a, b)
        self._budget.spend(VISIT_STEPS + len(a))
        if isinstance(a, dict) and isinstance(b, dict) and a.keys() != b.keys():
            return False
        for key, member in members(a):
            if member is not b[key] and not (yield self._same(member, b[key])):
                return False
        return True

    def _wants_a_string(
        self, branch: Node, reading: Any, violations: list[_PlacedViolation], chosen: Any
    ) -> Task[bool]:
        """Whether a branch that nothing rules out takes a string, and not what `chosen` made it."""
        if any(found.is_miss() or found.known_names is not None for _, found in violations):
            return False
        faulty = {keys for keys, _ in violations}
        return any(
            keys not in faulty
            and isinstance(value_at(reading, keys), str)
            and _is_read(chosen, keys)
            for keys, _ in self._violations((yield self._validator.check(branch, chosen)))
        )

    def _violations(self, report: Report | None) -> list[_PlacedViolation]:
        """The violations and their places. None are given if there are too many to know all."""
        violations: list[_PlacedViolation] = []
        if report and report.count <= MAX_LISTED:
            for unknown in (True, False):
                for place, violation in report.violations(unknown=unknown):
                    violations.append((tuple(keys_of(place)), violation))
                    self._budget.spend(VISIT_STEPS + len(violations[-1][0]))
        return violations


def _member_of(guide: Any, key: Any) -> Any:
    return guide.get(key) if isinstance(guide, dict) else guide and guide[key]


def _is_read(chosen: Any, keys: _Keys) -> bool:
    """Whether `chosen` has a number, a boolean or a container at this place."""
    return not isinstance(value_at(chosen, keys), str | None)


_COERCIONS = {
    NUMBER: ("coerced_number", "a number"),
    BOOLEAN: ("coerced_boolean", "a boolean"),
    ARRAY: ("coerced_array", "an array"),
    OBJECT: ("coerced_object", "an object"),
}
_PATH_CHARACTERS = 10_000  # for one call: each path repeats the keys above it, however long
# Gives a value and where it ends. Only keys are used, so numbers are not converted.
_scan = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode


def rewrite(
    source: Decoded, value: Any, strings: StringDecoder, detailed: int
) -> tuple[str, list[Diagnostic]]:
    """The text of `value`, a coerced `source`. Diagnostics after the first `detailed` are bare."""
    writer = _ArgumentsWriter(strings, detailed)
    run(writer.write(source.compact.decode(), 0, source.value, value, None))
    return "".join(writer.pieces), writer.diagnostics


class _ArgumentsWriter:
    def __init__(self, strings: StringDecoder, detailed: int) -> None:
        self._known = strings.known
        self._detailed, self._path_room = detailed, _PATH_CHARACTERS
        self._bare: dict[str, Diagnostic] = {}
        self.pieces: list[str] = []
        self.diagnostics: list[Diagnostic] = []

    def write(self, text: str, end: int, old: Any, new: Any, place: Place) -> Task[int]:
        """Write the changed, so not empty, container at `end` of compact JSON. Gives its end."""
        pieces = self.pieces
        pieces.append(text[end])
        separator = ""
        key: Any = -1
        while text[end] not in "]}":
            member = start = end + 1
            if isinstance(old, list):
                key += 1
            else:
                key, colon = _scan(text, member)
                start = colon + 1
                if key not in new:
                    self._note("dropped_null", (place, key), None, "")
                    end = start + len("null")
                    continue
            pieces.append(separator + text[member:start])
            separator, before, after = ",", old[key], new[key]
            if before is not after and not isinstance(before, str):
                end = yield self.write(text, start, before, after, (place, key))
                continue
            end = _scan(text, start)[1]
            if before is after:
                pieces.append(text[start:end])
                continue
            parsed = self._known[before]
            assert parsed is not None
            code, noun = _COERCIONS[KIND_OF[type(after)]]
            self._note(code, (place, key), before, noun)
            if parsed.value is after:
                pieces.append(parsed.compact.decode())
            else:
                yield self.write(parsed.compact.decode(), 0, parsed.value, after, (place, key))
        pieces.append(text[end])
        return end + 1

    def _note(self, code: str, place: Place, text: str | None, noun: str) -> None:
        if len(self.diagnostics) >= self._detailed or self._path_room <= 0:
            if code not in self._bare:
                self._bare[code] = Diagnostic(code, "", "One more change of this kind.")
            self.diagnostics.append(self._bare[code])
            return
        if text is None:
            message = "Dropped a null from an optional property that does not allow it."
        else:
            message = f"Read the string {show(text, 60)} as {noun}."
        self.diagnostics.append(Diagnostic(code, path := pointer(place), message))
        self._path_room -= len(path)
