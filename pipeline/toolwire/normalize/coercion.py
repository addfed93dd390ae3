"""The coerce and null groups: the value that the schema and the arguments together point to.

Nothing is changed in place. A result shares every untouched part with its source, so `is` tells
what changed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from toolwire.normalize.spelled import Spellings
from toolwire.schemas.nodes import NULL, STRING, Node, Union
from toolwire.schemas.unions import candidates, shared_names
from toolwire.schemas.validator import (
    VISIT_STEPS,
    Validator,
    member_schemas,
    members,
    unevaluated_schema,
)
from toolwire.schemas.violations import MAX_LISTED, Report, Violation
from toolwire.schemas.wording import keys_of
from toolwire.schemas.work import Budget, Task
from toolwire.settings import Settings
from toolwire_codecs.json.pointer import value_at
from toolwire_codecs.json.values import same_value

_Keys = tuple[Any, ...]
_Fault = tuple[_Keys, Violation]


class Coercer:
    """Serves one call."""

    def __init__(
        self, settings: Settings, spellings: Spellings, validator: Validator, budget: Budget
    ) -> None:
        self._settings = settings
        self._spellings = spellings
        self._validator = validator
        self._budget = budget
        # The source is kept so that its id stays its own.
        self._results: dict[tuple[Node, int], tuple[Any, Any]] = {}

    def container(self, node: Node, source: Any) -> Task[Any]:
        """An object or an array with its members coerced as far as `node` is sure of them."""
        self._budget.spend(VISIT_STEPS)
        if known := self._results.get((node, id(source))):
            return known[0]
        parts = self._conjuncts(node)
        value = source
        # What is certain comes first, because it may decide a condition or a union.
        for part in parts:
            schemas = partial(member_schemas, part, budget=self._budget)
            value = yield from self._members(part, value, schemas)
        for part in parts:
            for union in part.unions:
                value = yield from self._union(union, value)
        for part in parts:
            if part.condition or part.dependent:
                for inner in (yield from self._validator.conditional(part, value)):
                    value = yield self.container(inner, value)
        for part in parts:
            if rest := unevaluated_schema(part, value):
                left = yield from self._validator.unevaluated(part, value)
                schemas_of = {key: [rest] for key in left}
                value = yield from self._members(part, value, schemas_of.get)
        self._results[node, id(source)] = value, source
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
        self, node: Node, source: Any, schemas_of: Callable[[Any], list[Node] | None]
    ) -> Task[Any]:
        self._budget.spend(len(source))
        value = source
        for key, original in members(source):
            member = original
            for inner in schemas_of(key) or ():
                if isinstance(member, str) and not inner.kinds & STRING and self._settings.coerce:
                    spelled = self._spellings.read(member, inner.kinds)
                    member = spelled.value if spelled else member
                if isinstance(member, dict | list) and member and not inner.is_leaf:
                    member = yield self.container(inner, member)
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

    def _union(self, union: Union, value: Any) -> Task[Any]:
        """The one reading that a branch accepts. With none or several, the value stays."""
        branches, unknown_tag = candidates(union, value, self._budget)
        if unknown_tag is not None:
            return value
        if len(branches) == 1:
            return (yield self.container(branches[0], value))
        for branch in branches:
            if not (yield self._validator.check(branch, value)):
                return value
        readings, refusals, fit = [], [], 0
        for branch in branches:
            reading = yield self.container(branch, value)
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
            faults = self._faults(report)
            if faults and all(v.is_about_text() and _is_read(chosen, at) for at, v in faults):
                return value
            as_close = faults and shared_names(branch, value, self._budget) >= fit
            if as_close and (yield from self._wants_a_string(branch, reading, faults, chosen)):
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
        self, branch: Node, reading: Any, faults: list[_Fault], chosen: Any
    ) -> Task[bool]:
        """Whether a branch that nothing rules out takes a string, and not what `chosen` made it."""
        if any(found.is_miss() or found.known_names is not None for _, found in faults):
            return False
        faulty = {keys for keys, _ in faults}
        return any(
            keys not in faulty
            and isinstance(value_at(reading, keys), str)
            and _is_read(chosen, keys)
            for keys, _ in self._faults((yield self._validator.check(branch, chosen)))
        )

    def _faults(self, report: Report | None) -> list[_Fault]:
        """The violations and their places. None are given if there are too many to know all."""
        faults: list[_Fault] = []
        if report and report.count <= MAX_LISTED:
            for unknown in (True, False):
                for place, violation in report.violations(unknown=unknown):
                    faults.append((tuple(keys_of(place)), violation))
                    self._budget.spend(VISIT_STEPS + len(faults[-1][0]))
        return faults


def _is_read(chosen: Any, keys: _Keys) -> bool:
    """Whether `chosen` has a number, a boolean or a container at this place."""
    return not isinstance(value_at(chosen, keys), str | None)
