"""Validation that counts its steps and says what is wrong.

Each subschema meets each part of the value at most once, so recursive unions take linear time.
What is wrong is kept as a `Report`, a tree that subschemas can share and that stays small.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from msgspec import Struct

from toolwire.schemas.errors import Place, show
from toolwire.schemas.graph import (
    KIND_NAMED,
    KIND_OF,
    OBJECT,
    STRING,
    Alternatives,
    Assertion,
    Node,
    conversion_steps,
    kinds_of_any,
    name_types,
)
from toolwire.schemas.limits import Budget, Task

MAX_LISTED = 100
_UNDOTTED = "be an integer with no dot, as a dot may mark thousands or a fraction"


class Violation(Struct, frozen=True):
    """`demand` says what `value` must do. With `choices`, what else it may be, if anything."""

    value: Any
    demand: "str | Assertion"
    choices: Sequence[Collection[Any]] | None = None
    # The violation is about a property that is absent, or that should be.
    missing: bool = False
    known_names: Collection[str] | None = None

    def is_miss(self) -> bool:
        """Whether the value failed an `enum` or a `const`."""
        return self.choices is not None or getattr(self.demand, "keyword", None) == "const"

    def is_about_text(self) -> bool:
        """Whether a string stands where strings are taken, and only its content is wrong."""
        if not isinstance(self.value, str):
            return False
        if self.choices is not None:
            return any(isinstance(choice, str) for group in self.choices for choice in group)
        rule = self.demand
        return isinstance(rule, Assertion) and (rule.kinds == STRING or isinstance(rule.limit, str))


class Report:
    """Violations in a value. All are counted; the first are kept, and the first unknown values."""

    __slots__ = ("count", "entries", "missed", "unknown")

    def __init__(self) -> None:
        self.entries: list[tuple[str | int | None, Violation | Report]] = []
        self.count = 0
        self.unknown = 0
        self.missed = False  # the value itself failed an `enum` or a `const`

    def add(self, found: "Violation | Report | None", key: str | int | None = None) -> None:
        """Add what was found in the value itself, or in its member `key`."""
        if found is None:
            return
        if isinstance(found, Report):
            count, unknown = found.count, found.unknown
            missed = found.missed
        else:
            count, unknown = 1, found.choices is not None
            missed = found.is_miss()
        self.missed |= missed and key is None
        if self.count < MAX_LISTED or (unknown and self.unknown < MAX_LISTED):
            self.entries.append((key, found))
        # Shared subschemas can count one violation an exponential number of times.
        self.count = min(self.count + count, 10**9)
        self.unknown = min(self.unknown + unknown, 10**9)

    def violations(self, *, unknown: bool) -> Iterator[tuple[Place, Violation]]:
        """The unknown values, or the other violations, in the order in which they were found."""
        pending: list[tuple[Place, Violation | Report]] = [(None, self)]
        while pending:
            place, found = pending.pop()
            if isinstance(found, Violation):
                if (found.choices is not None) == unknown:
                    yield place, found
            elif found.unknown if unknown else found.count > found.unknown:
                pending += (
                    (place if key is None else (place, key), inner)
                    for key, inner in reversed(found.entries)
                )


# A visit to a node with subschemas takes about as long as this many simple checks.
VISIT_STEPS = 4
_REPORT_STEPS = 8


def members(value: dict[str, Any] | list[Any]) -> Iterable[tuple[Any, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value)


def member_schemas(node: Node, key: str | int, budget: Budget) -> list[Node]:
    """The subschemas of `node` that a property or an item must satisfy."""
    if isinstance(key, int):
        item = node.prefix_items[key] if key < len(node.prefix_items) else node.other_items
        return [item] if item else []
    found = [node.properties[key]] if key in node.properties else []
    if node.pattern_properties:
        found += (inner for name, inner in node.pattern_properties if name.matches(key, budget))
    return found or ([node.other_properties] if node.other_properties else [])


class Validator:
    """Serves one call: it remembers its verdicts on that call's values."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        # The ids of numbers that were read from a string such as "25.000", and so are no integers.
        self.dotted: set[int] = set()
        # The value is kept so that its id stays its own.
        self._verdicts: dict[tuple[Node, int], tuple[Report | None, Any]] = {}

    def check(self, node: Node, value: Any) -> Task[Report | None]:
        """None if `node` accepts `value`."""
        self._budget.spend(VISIT_STEPS)
        if known := self._verdicts.get((node, id(value))):
            return known[0]
        report = Report()
        report.add(self._assert(node, value))
        if isinstance(value, dict | list) and not report.missed:
            yield from self._check_container(node, value, report)
        if node.height > 1:
            yield from self._check_in_place(node, value, report)
        verdict = report if report.count else None
        if verdict:
            self._budget.spend(_REPORT_STEPS)
        if node.height > 2 or isinstance(value, dict | list):
            self._verdicts[node, id(value)] = verdict, value
        return verdict

    def conditional(self, node: Node, value: Any) -> Task[list[Node]]:
        """The subschemas that apply because of `if`, or because a property is present."""
        self._budget.spend(len(node.dependent))
        applying = [
            inner
            for name, inner in node.dependent.items()
            if isinstance(value, dict) and name in value
        ]
        if node.condition:
            failed = yield self.check(node.condition, value)
            applying += filter(None, [node.otherwise if failed else node.then])
        return applying

    def unevaluated(self, node: Node, value: Any) -> Task[dict[Any, Any]]:
        """The members that `node`'s `unevaluatedProperties` or `unevaluatedItems` is left with."""
        left = dict(members(value))
        seen, pending = {node}, [node]
        while pending and left:
            part = pending.pop()
            self._budget.spend(VISIT_STEPS + len(left))
            if part is not node and unevaluated_schema(part, value):
                return {}
            for key in list(left):
                if member_schemas(part, key, self._budget) or (
                    isinstance(key, int)
                    and part.contains
                    and not (yield self.check(part.contains, left[key]))
                ):
                    del left[key]
            applying = part.all_of + (yield from self.conditional(part, value))
            optional = [branch for union in part.unions for branch in union.branches]
            for inner in filter(None, [*optional, part.condition]):
                if not (yield self.check(inner, value)):
                    applying.append(inner)
            self._budget.spend(len(applying))
            pending += (inner for inner in dict.fromkeys(applying) if inner not in seen)
            seen.update(applying)
        return left

    def _assert(self, node: Node, value: Any) -> Report | Violation | None:
        if not node.kinds and node.is_leaf and not node.assertions:
            return Violation(value, "be left out")
        kind = KIND_OF[type(value)]
        if len(node.assertions) > 2:  # the caller's step pays for the usual one or two
            self._budget.spend(len(node.assertions) - 2)
        if type(value) is int and value.bit_length() > 64:
            self._budget.spend(conversion_steps(value) * len(node.assertions))
        failed = [
            rule
            for rule in node.assertions
            if rule.kinds & kind and not rule.holds(value, self._budget)
        ]
        if not failed:
            doubtful = self.dotted and id(value) in self.dotted and self._takes_only_integers(node)
            return Violation(value, _UNDOTTED) if doubtful else None
        self._budget.spend(2 * len(failed))
        for rule in failed:
            if rule.keyword == "enum":
                return Violation(value, "", [rule.limit])
        if len(failed) == 1 or failed[0].keyword == "type":
            return Violation(value, failed[0])
        report = Report()
        for rule in failed:
            report.add(Violation(value, rule))
        return report

    def _takes_only_integers(self, node: Node) -> bool:
        for rule in node.assertions:
            if rule.keyword == "type":
                return "number" not in rule.limit
        self._budget.spend(len(node.choices or ()) // 8)
        return node.choices is not None and Decimal not in map(type, node.choices)

    def _check_container(self, node: Node, value: Any, report: Report) -> Task[None]:
        budget = self._budget
        budget.spend(len(node.required))
        if isinstance(value, dict):
            for name in node.required:
                if name not in value:
                    report.add(Violation(None, "", missing=True), name)
            if node.property_names:
                yield from self._check_names(node.property_names, value, report)
        elif node.contains:
            yield from self._check_contains(node, node.contains, value, report)
        for key, member in members(value):
            # The verdict is sure by now, and what is left of the budget is needed to deliver it.
            if report.count > MAX_LISTED and budget.left < budget.steps // 2:
                return
            budget.spend(1)
            for inner in member_schemas(node, key, budget):
                if not inner.kinds and isinstance(key, str):
                    report.add(Violation(member, "", known_names=node.properties), key)
                elif inner.is_leaf:
                    report.add(self._assert(inner, member), key)
                else:
                    report.add((yield self.check(inner, member)), key)
        if rest := unevaluated_schema(node, value):
            for key, member in (yield from self.unevaluated(node, value)).items():
                report.add((yield self.check(rest, member)), key)

    def _check_names(self, names: Node, value: dict[str, Any], report: Report) -> Task[None]:
        for name in value:
            if (yield self.check(names, name)):
                if names.choices is not None and name not in names.choices:
                    report.add(Violation(name, "", [names.choices]), name)
                else:
                    report.add(Violation(name, "be a name that `propertyNames` allows"), name)

    def _check_contains(
        self, node: Node, wanted: Node, items: list[Any], report: Report
    ) -> Task[None]:
        count = 0
        for item in items:
            count += not (yield self.check(wanted, item))
        if count < node.min_contains:
            bound = f"at least {node.min_contains}"
        elif node.max_contains is not None and count > node.max_contains:
            bound = f"at most {node.max_contains}"
        else:
            return
        what = f"from {show(wanted.choices)}" if wanted.choices else "that match `contains`"
        report.add(Violation(items, f"have {bound} items {what}"))

    def _check_in_place(self, node: Node, value: Any, report: Report) -> Task[None]:
        applying = node.all_of
        if node.condition or node.dependent:
            applying = applying + (yield from self.conditional(node, value))
        for inner in applying:
            report.add((yield self.check(inner, value)))
        for union in node.unions:
            report.add((yield from self._check_union(union, value)))
        if node.negated and not (yield self.check(node.negated, value)):
            report.add(Violation(value, "not match the schema under `not`"))

    def _check_union(self, union: Alternatives, value: Any) -> Task[Report | Violation | None]:
        branches, tag = candidates(union, value, self._budget)
        if tag is not None:
            return _unknown_tag(branches, value, tag)
        failed = []
        for branch in branches:
            self._budget.spend(1)
            if branch.is_leaf and union.keyword == "anyOf" and not self._assert(branch, value):
                return None
            if report := (yield self.check(branch, value)):
                failed.append((branch, report))
            elif union.keyword == "anyOf":
                return None
        passed = len(branches) - len(failed)
        if passed > 1:
            return Violation(value, f"match exactly one alternative of `oneOf`, not {passed}")
        return None if passed else _no_branch(union, value, failed, self._budget)


def unevaluated_schema(node: Node, value: Any) -> Node | None:
    return node.unevaluated_properties if isinstance(value, dict) else node.unevaluated_items


def candidates(union: Alternatives, value: Any, budget: Budget) -> tuple[list[Node], str | None]:
    """The branches that the value's kind and tags leave, and the tag, if any, that fits none.

    No branch that is left out accepts the value, before or after coercion of its members.
    """
    budget.spend(1 + len(union.branches) * (1 + len(union.tags)) // 8)
    kind = KIND_OF[type(value)]
    branches = [branch for branch in union.branches if branch.kinds & kind]
    for tag in union.tags if kind == OBJECT else ():
        if len(branches) > 1 and isinstance(value.get(tag), str):
            matching = [branch for branch in branches if value[tag] in branch.tags[tag]]
            if not matching:
                return branches, tag
            branches = matching
    return branches, None


def _unknown_tag(branches: list[Node], value: dict[str, Any], tag: str) -> Report:
    report = Report()
    report.add(Violation(value[tag], "", [branch.tags[tag] for branch in branches]), tag)
    return report


def shared_names(branch: Node, value: Any, budget: Budget) -> int:
    """How many of the value's properties the branch declares: a sign of what was meant."""
    if not isinstance(value, dict):
        return 0
    budget.spend(min(len(value), len(branch.names)) // 8)
    if len(value) < len(branch.names):
        return len(branch.names.intersection(value))
    return sum(map(value.__contains__, branch.names))


def _no_branch(
    union: Alternatives, value: Any, failed: list[tuple[Node, Report]], budget: Budget
) -> Report | Violation:
    """Why no branch accepts the value, told of the branch that comes closest."""
    branches = [branch for branch, _ in failed] or union.branches
    listed = [branch.choices for branch in branches if branch.choices is not None]
    # A listed value can fail too, on another keyword; then that keyword is the one to name.
    if listed and all(report.missed for branch, report in failed if branch.choices is not None):
        others = kinds_of_any([b for b in union.branches if b.choices is None])
        others &= ~KIND_OF[type(value)]
        return Violation(value, _name_kinds(others), listed)
    if failed:
        ranks = [(-shared_names(b, value, budget), r.count, -r.unknown) for b, r in failed]
        return failed[ranks.index(min(ranks))][1]
    kinds = kinds_of_any(union.branches)
    return Violation(value, f"be {_name_kinds(kinds)}" if kinds else "be left out")


def _name_kinds(kinds: int) -> str:
    return name_types([n for n, kind in KIND_NAMED.items() if kinds & kind and n != "integer"])
