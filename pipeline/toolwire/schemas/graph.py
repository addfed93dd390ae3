"""A schema compiled to a graph of nodes: references resolved, versions levelled, annotations gone.

`compile_graph` makes a node of each subschema, refusing rules that have no clear meaning, and then
infers the kinds and values that each node can accept.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from toolwire.schemas.errors import Place, SchemaError, pointer, show
from toolwire.schemas.keywords import modernize, version_of
from toolwire.schemas.limits import BYTES_PER_STEP, Budget, Task, run
from toolwire.schemas.patterns import FORMATS, Pattern, compile_jsonschema_rs
from toolwire.schemas.references import REF_KEYWORDS, References

# Kinds of JSON value, as bits.
NULL, BOOLEAN, NUMBER, STRING, ARRAY, OBJECT = 1, 2, 4, 8, 16, 32
ANY = 63
KIND_OF: dict[type, int] = {
    type(None): NULL,
    bool: BOOLEAN,
    int: NUMBER,
    Decimal: NUMBER,
    str: STRING,
    list: ARRAY,
    dict: OBJECT,
}
KIND_NAMED = {
    "string": STRING,
    "integer": NUMBER,
    "number": NUMBER,
    "boolean": BOOLEAN,
    "array": ARRAY,
    "object": OBJECT,
    "null": NULL,
}
# The names that programming languages give to the same types.
TYPES_MEANT = {
    **{name: [name] for name in KIND_NAMED},
    **{name: ["integer"] for name in ("int", "int32", "int64", "long")},
    **{name: ["number"] for name in ("float", "float32", "float64", "double")},
    "str": ["string"],
    "bool": ["boolean"],
    "list": ["array"],
    "dict": ["object"],
    "any": list(KIND_NAMED),
}


@dataclass(slots=True, eq=False, repr=False)
class Assertion:
    """A keyword that judges one kind of value without a subschema."""

    keyword: str
    limit: Any
    kinds: int
    holds: Callable[..., bool]  # takes the value and a budget

    @property
    def choices(self) -> list[Any] | None:
        """The values that an `enum` or a `const` allows."""
        if self.keyword == "const":
            return [self.limit]
        return self.limit if self.keyword == "enum" else None


@dataclass(slots=True, eq=False, repr=False)
class Alternatives:
    keyword: str  # anyOf or oneOf
    branches: list[Node]
    # Properties whose string value tells the object branches apart, the sharpest first.
    tags: list[str] = field(default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """One schema object. The fields mirror the keywords of JSON Schema 2020-12."""

    assertions: list[Assertion] = field(default_factory=list)

    all_of: list[Node] = field(default_factory=list)  # with the target of `$ref`
    unions: list[Alternatives] = field(default_factory=list)
    negated: Node | None = None
    condition: Node | None = None
    then: Node | None = None
    otherwise: Node | None = None
    dependent: dict[str, Node] = field(default_factory=dict)

    required: dict[str, None] = field(default_factory=dict)
    flagged_required: bool = False  # `"required": true`, which speaks to the object around it
    properties: dict[str, Node] = field(default_factory=dict)
    pattern_properties: list[tuple[Pattern, Node]] = field(default_factory=list)
    other_properties: Node | None = None
    property_names: Node | None = None
    unevaluated_properties: Node | None = None

    prefix_items: list[Node] = field(default_factory=list)
    other_items: Node | None = None
    contains: Node | None = None
    min_contains: int = 1
    max_contains: int | None = None
    unevaluated_items: Node | None = None

    # What follows from the keywords. `kinds` and `choices` may allow too much, never too little.
    kinds: int = ANY
    choices: list[Any] | None = None
    tags: dict[str, dict[str, None]] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)  # of the properties, with those under `all_of`
    height: int = 0  # of the subschemas that apply to the same value
    is_leaf: bool = True
    has_properties: bool = False

    @property
    def is_demanding(self) -> bool:
        """Whether it has any rule, as `true` and `{}` have not."""
        return bool(self.assertions) or not self.is_leaf

    def in_place(self) -> list[Node]:
        """The subschemas that apply to the same value as this one."""
        single = (self.negated, self.condition, self.then, self.otherwise)
        return [
            *self.all_of,
            *(branch for union in self.unions for branch in union.branches),
            *filter(None, single),
            *self.dependent.values(),
        ]

    def for_members(self) -> list[Node]:
        """The subschemas that apply to an object's members or their names."""
        single = (self.other_properties, self.property_names, self.unevaluated_properties)
        patterned = (node for _, node in self.pattern_properties)
        return [*self.properties.values(), *patterned, *filter(None, single)]

    def for_items(self) -> list[Node]:
        single = (self.other_items, self.contains, self.unevaluated_items)
        return [*self.prefix_items, *filter(None, single)]


# Keywords that judge a value by themselves: what each takes, checks and asks for.
_SIZES = {
    "minLength": (STRING, "have at least {} characters"),
    "maxLength": (STRING, "have at most {} characters"),
    "minItems": (ARRAY, "have at least {} items"),
    "maxItems": (ARRAY, "have at most {} items"),
    "minProperties": (OBJECT, "have at least {} properties"),
    "maxProperties": (OBJECT, "have at most {} properties"),
}
_BOUNDS: dict[str, tuple[Callable[[Any, Any], bool], str]] = {
    "minimum": (lambda value, limit: value >= limit, "be at least {}"),
    "maximum": (lambda value, limit: value <= limit, "be at most {}"),
    "exclusiveMinimum": (lambda value, limit: value > limit, "be greater than {}"),
    "exclusiveMaximum": (lambda value, limit: value < limit, "be less than {}"),
}
_DEMANDS = {keyword: rule[1] for keyword, rule in (_SIZES | _BOUNDS).items()} | {
    "multipleOf": "be a multiple of {}",
    "format": "have the format {}",
    "pattern": "match the pattern {}",
    "uniqueItems": "have no repeated items",
    "const": "be {}",
}
_FORMAT_HINTS = {
    "date": "such as 2030-01-31",
    "date-time": "such as 2030-01-31T09:30:00Z",
    "time": "such as 09:30:00Z",
    "uri": "with a scheme, and with spaces and any of []{}| percent-encoded",
}
_MAX_DIVISOR_DIGITS = 100


def _read_assertion(keyword: str, limit: Any, budget: Budget) -> Assertion | None:
    """None for a keyword that is no assertion, or that asserts nothing."""
    if keyword == "type":
        return _type(limit)
    if keyword in ("enum", "const"):
        return _choice(keyword, limit, budget)
    if keyword in _SIZES:
        size, kinds = _read_count(keyword, limit), _SIZES[keyword][0]
        if keyword.startswith("min"):
            return Assertion(keyword, size, kinds, lambda value, _: len(value) >= size)
        return Assertion(keyword, size, kinds, lambda value, _: len(value) <= size)
    if keyword in _BOUNDS:
        bound, within = _number(keyword, limit), _BOUNDS[keyword][0]
        if conversion_steps(bound):
            bound = Decimal(bound)  # or it would be converted for each comparison with a fraction
        return Assertion(keyword, limit, NUMBER, lambda value, _: within(value, bound))
    if keyword == "multipleOf":
        return _multiple(limit)
    if keyword == "pattern":
        pattern = Pattern(limit, budget)
        return Assertion(keyword, pattern, STRING, pattern.matches)
    if keyword == "format" and isinstance(limit, str) and limit in FORMATS:
        return _format(limit, budget)
    if keyword == "uniqueItems" and limit is not False:
        if limit is not True:
            raise _bad_keyword(keyword, limit, "true or false")
        return Assertion(keyword, True, ARRAY, _all_differ)
    return None


def demand(assertion: Assertion) -> str:
    """What the value must do, to follow "must"."""
    limit = assertion.limit
    if assertion.keyword == "type":
        return "be " + name_types(limit)
    shown = show(limit.written if isinstance(limit, Pattern) else limit, 200)
    if assertion.keyword == "format" and limit in _FORMAT_HINTS:
        shown += f" ({_FORMAT_HINTS[limit]})"
    return _DEMANDS[assertion.keyword].format(shown)


def name_types(names: list[str]) -> str:
    article = {"null": "", "integer": "an ", "array": "an ", "object": "an "}
    return " or ".join(article.get(name, "a ") + name for name in names)


def _read_count(keyword: str, limit: Any) -> int:
    number = _number(keyword, limit)
    if number < 0 or not _is_whole(number):
        raise _bad_keyword(keyword, limit, "a whole number that is not negative")
    return int(min(number, 2**53))


def _bad_keyword(keyword: str, value: Any, expected: str) -> SchemaError:
    return SchemaError(f"{show(keyword)} must be {expected}, not {show(value)}")


def conversion_steps(number: Any) -> int:
    """Writing an integer in decimal digits, as most checks must, takes quadratic time."""
    return number.bit_length() ** 2 // 400_000 if isinstance(number, int) else 0


def _equality_key(value: Any, budget: Budget) -> str:
    """A text that two values share exactly when they are equal as JSON."""
    pieces = []
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            piece = f"s{len(item)}:{item}"
        elif isinstance(item, list):
            piece = f"a{len(item)}"
            pending += item
        elif isinstance(item, dict):
            piece = f"o{len(item)}"
            for key in sorted(item):
                pending += (item[key], key)
        elif item is None or isinstance(item, bool):
            piece = str(item)
        else:
            budget.spend(conversion_steps(item))
            digits, exponent = _scientific(_number("enum", item))
            piece = f"n{'-' if item < 0 else ''}{digits}e{exponent}"
        budget.spend(1 + len(piece) // BYTES_PER_STEP)
        pieces.append(piece)
    return ",".join(pieces)


def _scientific(number: int | Decimal) -> tuple[str, int]:
    """The digits without zeros at either end, and the power of ten that they are multiplied by."""
    mantissa, _, power = str(number).upper().partition("E")
    whole, _, fraction = mantissa.lstrip("-").partition(".")
    digits = (whole + fraction).rstrip("0")
    if not digits:
        return "", 0
    return digits.lstrip("0"), int(power or 0) + len(whole) - len(digits)


def _is_whole(number: int | Decimal) -> bool:
    return isinstance(number, int) or number == number.to_integral_value()


def _number(keyword: str, limit: Any) -> int | Decimal:
    if not (type(limit) is int or (isinstance(limit, Decimal) and limit.is_finite())):
        raise _bad_keyword(keyword, limit, "a number")
    return limit


def _type(limit: Any) -> Assertion:
    listed = limit if isinstance(limit, list) else [limit]
    if not listed or not all(isinstance(n, str) and n.lower() in TYPES_MEANT for n in listed):
        raise _bad_keyword("type", limit, "one or more of " + ", ".join(KIND_NAMED))
    names = list(dict.fromkeys(meant for name in listed for meant in TYPES_MEANT[name.lower()]))
    kinds = sum({KIND_NAMED[name] for name in names})
    whole = "integer" in names and "number" not in names

    def holds(value: Any, _: Budget) -> bool:
        if whole and isinstance(value, Decimal):
            return _is_whole(value)
        return bool(KIND_OF[type(value)] & kinds)

    return Assertion("type", names, ANY, holds)


def _choice(keyword: str, limit: Any, budget: Budget) -> Assertion:
    choices = [limit] if keyword == "const" else limit
    if not isinstance(choices, list):
        raise _bad_keyword(keyword, limit, "a list")
    allowed = {_equality_key(choice, budget) for choice in choices}
    kinds = sum({KIND_OF[type(choice)] for choice in choices})

    def holds(value: Any, budget: Budget) -> bool:
        return bool(KIND_OF[type(value)] & kinds) and _equality_key(value, budget) in allowed

    return Assertion(keyword, limit, ANY, holds)


def _multiple(limit: Any) -> Assertion:
    digits, power = _scientific(_number("multipleOf", limit))
    if limit <= 0 or len(digits) > _MAX_DIVISOR_DIGITS:
        raise _bad_keyword("multipleOf", limit, f"positive, in {_MAX_DIVISOR_DIGITS} digits")
    divisor = int(digits)

    # Modular arithmetic, because 1e999999999 must not be written out.
    def holds(value: int | Decimal, budget: Budget) -> bool:
        digits, exponent = _scientific(value)
        budget.spend(3 + len(digits) // BYTES_PER_STEP)
        remainder = 0
        for start in range(0, len(digits), 500):
            chunk = digits[start : start + 500]
            remainder = (remainder * 10 ** len(chunk) + int(chunk)) % divisor
        if exponent < power:
            return not digits
        return remainder * pow(10, exponent - power, divisor) % divisor == 0

    return Assertion("multipleOf", limit, NUMBER, holds)


def _format(name: str, budget: Budget) -> Assertion:
    budget.spend(50)
    is_valid = compile_jsonschema_rs({"format": FORMATS[name]}).is_valid

    def holds(text: str, budget: Budget) -> bool:
        budget.spend(1 + len(text) // BYTES_PER_STEP)
        return is_valid(text)

    return Assertion("format", name, STRING, holds)


def _all_differ(items: list[Any], budget: Budget) -> bool:
    return len({_equality_key(item, budget) for item in items}) == len(items)


_STEPS_PER_NODE = 20
SINGLE_SUBSCHEMAS = {
    "not": "negated",
    "if": "condition",
    "then": "then",
    "else": "otherwise",
    "additionalProperties": "other_properties",
    "propertyNames": "property_names",
    "unevaluatedProperties": "unevaluated_properties",
    "items": "other_items",
    "contains": "contains",
    "unevaluatedItems": "unevaluated_items",
}


def compile_graph(schema: Any, budget: Budget) -> tuple[Node, list[Node]]:
    """The root, and every node after those that it applies in place. Raises `SchemaError`."""
    nodes = _GraphBuilder(schema, budget).read()
    return nodes[0], _infer(nodes, budget)


class _GraphBuilder:
    def __init__(self, schema: Any, budget: Budget) -> None:
        self._budget = budget
        self._version = version_of(schema)
        self._references = References(schema, budget)
        self._by_schema: dict[int, Node] = {}
        self._found: list[tuple[Any, Node, str, Place]] = []
        # Where the builder is: the last reference that it followed, and the way from there.
        self._ref = "#"
        self._place: Place = None
        self._node(schema, None)

    def read(self) -> list[Node]:
        for schema, node, ref, place in self._found:  # grows as it is read
            self._ref, self._place = ref, place
            try:
                self._fill(node, schema)
            except SchemaError as error:
                raise SchemaError(f"{error} (at {show(ref + pointer(place), 300)})") from None
        return [node for _, node, _, _ in self._found]

    def _node(self, schema: Any, place: Place, ref: str | None = None) -> Node:
        self._budget.spend(1)
        node = self._by_schema.get(id(schema))
        if node is None:
            self._budget.spend(_STEPS_PER_NODE)
            node = self._by_schema[id(schema)] = Node()
            self._found.append((schema, node, ref or self._ref, place))
        return node

    def _fill(self, node: Node, schema: Any) -> None:
        if isinstance(schema, bool):
            if not schema:
                node.kinds = 0
            return
        if schema == []:  # PHP writes an empty object so
            return
        if not isinstance(schema, dict):
            raise SchemaError(f"{show(schema)} is not a schema")
        node.flagged_required = schema.get("required") is True
        if node.flagged_required and node is self._found[0][1]:
            raise _bad_keyword("required", True, "a list of names")
        keywords = modernize(schema, self._version)
        if schema.get("nullable") is True and "anyOf" in keywords:
            self._references.share_base(schema, keywords["anyOf"])
        # In a fixed order, so that schemas with one fingerprint give the same answers.
        for keyword, value in sorted(keywords.items()):
            if keyword in REF_KEYWORDS:
                target = self._references.resolve(schema, keyword)
                node.all_of.append(self._node(target, None, value))
            elif keyword in SINGLE_SUBSCHEMAS:
                inner = self._node(value, (self._place, keyword))
                setattr(node, SINGLE_SUBSCHEMAS[keyword], inner)
            elif assertion := _read_assertion(keyword, value, self._budget):
                node.assertions.append(assertion)
            else:
                self._fill_group(node, keyword, value)
        # The type comes first: the other complaints about a value of the wrong type are noise.
        node.assertions.sort(key=lambda assertion: assertion.keyword != "type")

    def _fill_group(self, node: Node, keyword: str, value: Any) -> None:
        match keyword:
            case "allOf":
                node.all_of += self._listed(keyword, value)
            case "anyOf" | "oneOf":
                if value == []:
                    raise _bad_keyword(keyword, value, "a list of one or more schemas")
                node.unions.append(Alternatives(keyword, self._listed(keyword, value)))
            case "prefixItems":
                node.prefix_items = self._listed(keyword, value)
            case "properties":
                node.properties = self._named(keyword, value)
            case "patternProperties":
                named = self._named(keyword, value).items()
                node.pattern_properties = [(Pattern(k, self._budget), n) for k, n in named]
            case "required":
                if not isinstance(value, list) or not all(isinstance(n, str) for n in value):
                    raise _bad_keyword(keyword, value, "a list of names")
                self._budget.spend(len(value))
                node.required = dict.fromkeys(value)
            case "dependencies" | "dependentRequired" | "dependentSchemas":
                dependent = Node(dependent=self._named(keyword, _as_schemas(value)))
                self._found.append((True, dependent, self._ref, self._place))
                node.all_of.append(dependent)
            case "minContains":
                node.min_contains = _read_count(keyword, value)
            case "maxContains":
                node.max_contains = _read_count(keyword, value)

    def _listed(self, keyword: str, value: Any) -> list[Node]:
        if not isinstance(value, list):
            raise _bad_keyword(keyword, value, "a list of schemas")
        place = (self._place, keyword)
        return [self._node(schema, (place, index)) for index, schema in enumerate(value)]

    def _named(self, keyword: str, value: Any) -> dict[str, Node]:
        if value == []:
            return {}
        if not isinstance(value, dict):
            raise _bad_keyword(keyword, value, "an object")
        place = (self._place, keyword)
        return {name: self._node(schema, (place, name)) for name, schema in value.items()}


def _as_schemas(dependencies: Any) -> Any:
    if not isinstance(dependencies, dict):
        return dependencies
    return {
        name: {"required": needs} if isinstance(needs, list) else needs
        for name, needs in dependencies.items()
    }


def _infer(nodes: list[Node], budget: Budget) -> list[Node]:
    """Fill in the derived fields, in the order in which the nodes are returned."""
    ordered: dict[Node, None] = {}
    for node in reversed(nodes):
        if node not in ordered:
            run(_order(node, ordered, set()))
    for node in ordered:
        inner = node.in_place()
        node.height = 1 + max((part.height for part in inner), default=0)
        node.is_leaf = not (inner or node.required or node.for_members() or node.for_items())
        node.has_properties = bool(node.properties) or any(part.has_properties for part in inner)
        branches = (branch for union in node.unions for branch in union.branches)
        node.flagged_required |= any(part.flagged_required for part in (*node.all_of, *branches))
        node.kinds &= _kinds(node)
        node.choices = _choices(node, budget)
        if len(node.all_of) == 1 and not node.properties:  # a `$ref`, of which there may be many
            node.names = node.all_of[0].names
        else:
            budget.spend(sum(len(part.names) for part in node.all_of) // 2)
            node.names.update(node.properties, *(part.names for part in node.all_of))
    for node in ordered:
        node.required |= {
            n: None for n, member in node.properties.items() if member.flagged_required
        }
        _tag(node, budget)
    return list(ordered)


def _order(node: Node, ordered: dict[Node, None], entered: set[Node]) -> Task[None]:
    if node in entered:
        raise SchemaError("its references form a cycle that never reaches a value")
    entered.add(node)
    for inner in node.in_place():
        if inner not in ordered:
            yield _order(inner, ordered, entered)
    ordered[node] = None


def _kinds(node: Node) -> int:
    kinds = ANY
    for assertion in node.assertions:
        if assertion.keyword == "type":
            kinds &= sum({KIND_NAMED[name] for name in assertion.limit})
        elif assertion.choices is not None:
            kinds &= sum({KIND_OF[type(choice)] for choice in assertion.choices})
    for part in node.all_of:
        kinds &= part.kinds
    for union in node.unions:
        kinds &= kinds_of_any(union.branches)
    if node.condition and node.then and node.otherwise:
        kinds &= node.then.kinds | node.otherwise.kinds
    if (negated := node.negated) and negated.is_leaf:
        rules = negated.assertions
        if all(rule.keyword == "type" and "integer" not in rule.limit for rule in rules):
            kinds &= ~negated.kinds
    return kinds


def kinds_of_any(nodes: list[Node]) -> int:
    kinds = 0
    for node in nodes:
        kinds |= node.kinds
    return kinds


def _choices(node: Node, budget: Budget) -> list[Any] | None:
    parts: list[Assertion | Node] = [*node.assertions, *node.all_of]
    for part in parts:
        if part.choices is not None:
            return part.choices
    for union in node.unions:
        listed = [[None] if branch.kinds == NULL else branch.choices for branch in union.branches]
        if None not in listed:
            budget.spend(sum(len(choices or ()) for choices in listed))
            return [choice for choices in listed for choice in choices or ()]
    return None


def _tag(node: Node, budget: Budget) -> None:
    for part in node.all_of:
        budget.spend(len(part.tags) // 3)
        node.tags |= part.tags
    for name, member in node.properties.items():
        if member.choices:
            budget.spend(len(member.choices) // 3)
            if all(isinstance(choice, str) for choice in member.choices):
                node.tags[name] = dict.fromkeys(member.choices)
    for union in node.unions:
        _tag_union(union, budget)


def _tag_union(union: Alternatives, budget: Budget) -> None:
    objects = [branch for branch in union.branches if branch.kinds & OBJECT]
    if len(objects) > 1:
        budget.spend(len(objects) * len(objects[0].tags) // 8)
        shared = [name for name in objects[0].tags if all(name in b.tags for b in objects)]
        union.tags = sorted(shared, key=lambda name: sum(len(b.tags[name]) for b in objects))
