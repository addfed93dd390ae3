"""The whole verdict in one call to jsonschema-rs, for schemas where its cost has a bound.

The library cannot be interrupted, and some schemas take it exponential time. So it gets a schema
written afresh from the graph, and only with a value that it is sure to finish within the budget.
Everything else is left to the validator that counts its steps.
"""

import re
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from msgspec import Struct

from toolwire.schemas.errors import SchemaError
from toolwire.schemas.graph import NUMBER, SINGLE_SUBSCHEMAS, Assertion, Node
from toolwire.schemas.limits import Task, run
from toolwire.schemas.patterns import FORMATS, compile_jsonschema_rs
from toolwire_codecs.json.values import Decoded

MAX_NODES = 2000
_MAX_HEIGHT = 12
_MAX_WEIGHT = 100_000
_ROUNDS = 12
# `uniqueItems` compares numbers that are equal as floats pair by pair.
_MAX_BYTES_WITH_UNIQUE_ITEMS = 2048
_UNLIMITED = 2**62

# Weights are in units of about 0.1 microseconds for each byte of the value, at worst.
_UNITS_PER_STEP = 8
_NUMBER_WEIGHT = 12
_SMALL_COST = 8000  # not worth a closer look
# The library writes out exponents: one comparison with 1e-9999 takes it milliseconds.
_LONG_EXPONENT = re.compile(rb"0e0000*+[],}]")
_ALL_DIGITS_ALIKE = bytes.maketrans(b"123456789+-.E", b"000000000000e")


class FastValidator(Struct, frozen=True):
    """For a value of up to `max_bytes`, `is_valid` costs at most `weight` for each digit.

    Any other byte costs at most `text_weight`.
    """

    is_valid: Callable[[Any], bool]
    weight: int
    text_weight: int
    max_bytes: int

    def verdict(self, decoded: Decoded, steps: int, spare: Callable[[int], bool]) -> bool | None:
        """Whether it is valid. None if that might cost more than `steps`, or than is spare."""
        compact, allowed = decoded.compact, steps * _UNITS_PER_STEP
        cost = len(compact) * self.weight
        if cost > allowed or cost > _SMALL_COST:
            cost = self._cost(compact)
        if len(compact) > self.max_bytes or cost > allowed or _may_hold_extremes(compact):
            return None
        return self.is_valid(decoded.value) if spare(cost // _UNITS_PER_STEP) else None

    def _cost(self, compact: bytes) -> int:
        others = len(compact.translate(None, b"0123456789"))
        return others * self.text_weight + (len(compact) - others) * self.weight


def _may_hold_extremes(compact: bytes) -> bool:
    shape = compact.translate(_ALL_DIGITS_ALIKE) + b","
    return b"0" * 80 in shape or _LONG_EXPONENT.search(shape) is not None


def compile_fast_validator(root: Node, nodes: list[Node]) -> FastValidator | None:
    """`nodes` are in the order that `compile_graph` gives."""
    if len(nodes) > MAX_NODES or not all(map(_has_bounded_cost, nodes)):
        return None
    weight = _weight(root, nodes, _NUMBER_WEIGHT)
    if weight is None:
        return None
    text_weight = _weight(root, nodes, 1) or weight
    unique = any(rule.keyword == "uniqueItems" for node in nodes for rule in node.assertions)
    try:
        is_valid = compile_jsonschema_rs(_SchemaWriter(nodes).schema(root)).is_valid
    except SchemaError:  # such as half a surrogate pair in a name, which Rust cannot hold
        return None
    max_bytes = _MAX_BYTES_WITH_UNIQUE_ITEMS if unique else _UNLIMITED
    return FastValidator(is_valid, weight, text_weight, max_bytes)


def _has_bounded_cost(node: Node) -> bool:
    patterns = [pattern for pattern, _ in node.pattern_properties]
    patterns += (rule.limit for rule in node.assertions if rule.keyword == "pattern")
    return not (
        node.unevaluated_items
        or node.unevaluated_properties
        or node.height > _MAX_HEIGHT
        or any(pattern.backtracks or pattern.is_large for pattern in patterns)
        or any(map(_has_extreme_limit, node.assertions))
    )


def _has_extreme_limit(rule: Assertion) -> bool:
    return any(map(_is_extreme, [rule.limit] if rule.kinds == NUMBER else rule.choices or ()))


def _is_extreme(limit: Any) -> bool:
    """Whether the library compares with `limit` slowly, or through a float and so wrongly."""
    if not isinstance(limit, Decimal | int):
        return isinstance(limit, dict | list)
    number = Decimal(limit)
    ordinary = len(str(number)) <= 40 and Decimal("1e-40") <= number.copy_abs() < 2**53
    return bool(number) and not ordinary


def _weight(root: Node, nodes: list[Node], number_weight: int) -> int | None:
    """The most work that any one part of a value can cause. None if that grows with its depth."""
    here: dict[Node, int] = {}
    for node in nodes:
        here[node] = _own_weight(node, number_weight) + sum(map(here.__getitem__, node.in_place()))
    worst = dict(here)
    in_member, in_item = dict.fromkeys(nodes, 0), dict.fromkeys(nodes, 0)
    for _ in range(_ROUNDS):
        before = dict(worst)
        for node in nodes:
            inner = node.in_place()
            one = [*node.properties.values(), node.other_properties]
            every = [node.property_names, *(member for _, member in node.pattern_properties)]
            in_member[node] = (
                max((worst[member] for member in one if member), default=0)
                + sum(worst[member] for member in every if member)
                + sum(in_member[part] for part in inner)
            )
            one = [*node.prefix_items, node.other_items]
            in_item[node] = (
                max((worst[item] for item in one if item), default=0)
                + (worst[node.contains] if node.contains else 0)
                + sum(in_item[part] for part in inner)
            )
            worst[node] = max(here[node], in_member[node], in_item[node])
        if max(worst.values()) > _MAX_WEIGHT:
            break
        if worst == before:
            return worst[root]
    return None


def _own_weight(node: Node, number_weight: int) -> int:
    weight = 1 + (len(node.properties) + len(node.required)) // 16
    weight += sum(pattern.states for pattern, _ in node.pattern_properties)
    for rule in node.assertions:
        if rule.keyword == "pattern":
            weight += rule.limit.states
        elif (choices := rule.choices) is not None:
            numeric = sum(not isinstance(choice, str | bool | None) for choice in choices)
            weight += len(choices) // 8 + numeric * number_weight
        elif rule.kinds == NUMBER or (rule.keyword == "type" and "integer" in rule.limit):
            weight += number_weight
    return weight


_MAX_INLINE_DEPTH = 12


class _SchemaWriter:
    """Writes a graph as JSON Schema 2020-12, rules only. Shared and deep nodes go under `$defs`."""

    def __init__(self, nodes: list[Node]) -> None:
        self._uses = Counter(
            inner
            for node in nodes
            for inner in (*node.in_place(), *node.for_members(), *node.for_items())
        )
        self._names: dict[Node, str] = {}
        self._named: list[Node] = []

    def schema(self, root: Node) -> dict[str, Any]:
        self._uses[root] += 1
        schema = run(self._use(root, 0))
        # The list grows as it is read.
        definitions = {self._names[node]: run(self._write(node, 0)) for node in self._named}
        return {"not": {}} if schema is False else {**schema, "$defs": definitions}

    def _use(self, node: Node, depth: int) -> Task[Any]:
        if not node.kinds:
            return False
        empty = node.is_leaf and not node.assertions
        if empty or (self._uses[node] == 1 and depth < _MAX_INLINE_DEPTH):
            return (yield self._write(node, depth + 1))
        if node not in self._names:
            self._names[node] = str(len(self._named))
            self._named.append(node)
        return {"$ref": "#/$defs/" + self._names[node]}

    def _write(self, node: Node, depth: int) -> Task[dict[str, Any]]:
        schema = {rule.keyword: _limit(rule) for rule in node.assertions}
        if node.required:
            schema["required"] = list(node.required)
        if node.contains:
            schema["minContains"] = node.min_contains
            if node.max_contains is not None:
                schema["maxContains"] = node.max_contains
        for keyword, field in SINGLE_SUBSCHEMAS.items():
            if inner := getattr(node, field):
                schema[keyword] = yield self._use(inner, depth)
        listed = {"allOf": node.all_of, "prefixItems": node.prefix_items}
        for keyword, members in (listed | {u.keyword: u.branches for u in node.unions}).items():
            for inner in members:
                schema.setdefault(keyword, []).append((yield self._use(inner, depth)))
        named = {
            "properties": list(node.properties.items()),
            "dependentSchemas": list(node.dependent.items()),
            "patternProperties": [(key.source, inner) for key, inner in node.pattern_properties],
        }
        for keyword, pairs in named.items():
            for name, inner in pairs:
                written = yield self._use(inner, depth)
                group = schema.setdefault(keyword, {})
                # Two patterns may come to one strict spelling.
                group[name] = {"allOf": [group[name], written]} if name in group else written
        return schema


def _limit(rule: Assertion) -> Any:
    if rule.keyword == "pattern":
        return rule.limit.source
    if rule.keyword == "enum":
        return [_plain(choice) for choice in rule.limit]
    return FORMATS[rule.limit] if rule.keyword == "format" else _plain(rule.limit)


def _plain(limit: Any) -> Any:
    """jsonschema-rs compares exactly with 1, but with 1.0 as a float."""
    return int(limit) if isinstance(limit, Decimal) and limit == int(limit) else limit
