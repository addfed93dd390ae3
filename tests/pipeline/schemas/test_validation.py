import datetime
import enum
import json
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.support.checking import check, outcome, with_property

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
NUMBERS = [
    *("0", "-0.0", "1", "1.0", "100.0", "0.3", "0.01", "19.99", "1e2", "1e-400", "-1e-400", "1e30"),
    *("0.30000000000000000001", "1.00000000000000001", "0.99999999999999999999"),
    *("9007199254740991", "9007199254740992.5", "9007199254740993", "9007199254740993.0"),
]
ARITHMETIC = {
    "minimum": lambda value, limit: value >= limit,
    "maximum": lambda value, limit: value <= limit,
    "exclusiveMinimum": lambda value, limit: value > limit,
    "exclusiveMaximum": lambda value, limit: value < limit,
    "const": lambda value, limit: value == limit,
    "multipleOf": lambda value, limit: value % limit == 0,
}


def accepts(schema, arguments):
    """The verdict, which must be the same where steps are counted, as `unevaluatedItems` forces."""
    text = schema if isinstance(schema, str) else json.dumps(schema)
    counted = text[:-1] + ',"unevaluatedItems":true}'
    faults = [check(each, arguments, coerce=False, null=False).fault for each in (text, counted)]
    assert faults[0] == faults[1]
    assert faults[0] is None or faults[0].code in ("schema_violation", "unknown_value")
    return faults[0] is None


@pytest.mark.parametrize("keyword", ARITHMETIC)
def test_numbers_are_exact(keyword):
    for limit in NUMBERS:
        if keyword != "multipleOf" or Fraction(limit) > 0:
            for value in NUMBERS:
                expected = ARITHMETIC[keyword](Fraction(value), Fraction(limit))
                assert accepts(f'{{"{keyword}":{limit}}}', value) == expected, (limit, value)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "integer"}, "1.0", "1.00000000000000000001"),
        ({"enum": [1]}, "1.0", "true"),
        ({"uniqueItems": True}, "[1,true,[1],[[1]]]", '[{"a":1,"b":2},{"b":2.0,"a":1}]'),
        ({"maxLength": 1}, '"\U0001f600"', '"ab"'),
        ({"type": "STRING", "nullable": True}, "null", "1"),
        ({"$ref": "#/$defs/s", "nullable": True, "$defs": {"s": {"type": "string"}}}, "null", "1"),
        ({"minimum": 1, "exclusiveMinimum": True}, "2", "1"),
        ({"items": [{"type": "null"}], "additionalItems": False}, "[null]", "[null,1]"),
        ({"dependencies": {"a": ["b"]}}, '{"b":1}', '{"a":1}'),
        ({"pattern": r"\A(?P<w>[\w-.]+)\_\Z"}, '"a-._"', '"a-._\\n"'),
        ({"pattern": r"^\d$"}, '"3"', '"\u0663"'),
        ({"format": "date-time"}, '"2026-01-31T10:00:00"', '"2026-02-31T10:00:00Z"'),
        ({"format": "time"}, '"10:00:00+01:00"', '"ten"'),
        ({"format": "date", "$schema": DRAFT_7}, '"2026-01-31"', '"tomorrow"'),
        ({"format": "email"}, '"zoë@example.org"', '"zoe"'),
        ({"format": "uri"}, '"https://example.org/Köln"', '"example.org"'),
        ({"format": "path", "type": "string"}, '"anything"', "1"),
        ({"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": {"const": 1}}}, "1", "2"),
        ({"$ref": "#one", "$defs": {"a": {"$anchor": "one", "const": 1}}}, "1", "2"),
        ({"$dynamicAnchor": "t", "type": "array", "items": {"$dynamicRef": "#t"}}, "[[]]", "[1]"),
        ({"$schema": DRAFT_2019, "type": "array", "items": {"$recursiveRef": "#"}}, "[[]]", "[1]"),
    ],
)
def test_keywords(schema, good, bad):
    assert accepts(schema, good)
    assert not accepts(schema, bad)


def test_an_id_starts_a_new_scope_for_references():
    inner = {"$id": "inner", "$ref": "#/$defs/n", "$defs": {"n": {"const": 1}}}
    schema = {"$ref": "inner", "$defs": {"inner": inner, "n": {"const": 2}}}
    assert (accepts(schema, "1"), accepts(schema, "2")) == (True, False)


def test_a_dynamic_reference_prefers_the_root():
    tree = {"$id": "tree", "$dynamicAnchor": "node", "items": {"$dynamicRef": "#node"}}
    schema = {"$dynamicAnchor": "node", "$ref": "tree", "maxItems": 1, "$defs": {"tree": tree}}
    assert (accepts(schema, "[[1]]"), accepts(schema, "[[1,2]]")) == (True, False)


def test_keywords_beside_a_reference_count_after_draft_7():
    schema = {"$ref": "#/definitions/any", "maximum": 1, "definitions": {"any": {}}}
    assert (accepts({**schema, "$schema": DRAFT_7}, "2"), accepts(schema, "2")) == (True, False)


class Speed(enum.Enum):
    STANDARD = "standard"
    EXPRESS = "express"


class Card(BaseModel):
    kind: Literal["card"]
    last_digits: str


class Invoice(BaseModel):
    kind: Literal["invoice"]
    days: int = Field(gt=0)


class Order(BaseModel, extra="forbid"):
    id: uuid.UUID
    at: datetime.datetime
    wait: datetime.timedelta
    price: Decimal
    share: float = Field(ge=0.0, le=1.0)
    size: tuple[int, int]
    tags: set[str] = set()
    speed: Speed | None = None
    payment: Annotated[Card | Invoice, Field(discriminator="kind")]
    parts: list["Order"] = []


ORDER = Order(
    id=uuid.UUID(int=1),
    at=datetime.datetime(2026, 1, 31, 10),
    wait=datetime.timedelta(seconds=-1.5),
    price=Decimal("19.90"),
    share=0.5,
    size=(1, 2),
    payment=Invoice(kind="invoice", days=30),
).model_dump(mode="json")


def test_a_schema_from_pydantic():
    schema = Order.model_json_schema()
    assert check(schema, {**ORDER, "parts": [ORDER]}).diagnostics == []
    sloppy = {**ORDER, "size": '["1", 2]', "payment": '{"kind": "invoice", "days": "30"}'}
    checked = check(schema, {**ORDER, "parts": [sloppy], "tags": None})
    assert Order.model_validate_json(checked.arguments) == Order(**{**ORDER, "parts": [ORDER]})
    assert outcome(schema, {**ORDER, "speed": "expres"}) == "unknown_value"
    assert outcome(schema, {**ORDER, "payment": {"kind": "cash"}}) == "unknown_value"
    assert check(schema, {**ORDER, "payment": {"kind": "invoice"}}).fault.path == "/payment/days"


def test_the_habits_of_zod():
    schema = {
        "$schema": DRAFT_7,
        "type": "object",
        "properties": {
            "from": {"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1},
            "to": {"$ref": "#/properties/from", "description": "The same type again."},
            "mail": {"type": "string", "format": "email", "pattern": r"^(?!\.)(?!.*\.\.)[\w.]+@"},
            "note": {"anyOf": [{"anyOf": [{"not": {}}, {"type": "number"}]}, {"type": "null"}]},
            "mode": {"anyOf": [{"type": "string", "const": c} for c in ("fast", "safe")]},
            "env": {"type": "object", "propertyNames": {"enum": ["A"]}, "additionalProperties": {}},
        },
        "additionalProperties": False,
    }
    assert outcome(schema, {"to": "5", "note": "1.5", "mail": "a@b.io"}) == (
        '{"to":5,"note":1.5,"mail":"a@b.io"}'
    )
    assert outcome(schema, {"mail": "a..b@c.io"}) == "schema_violation"
    assert (
        outcome(schema, {"mode": "fats"}) == outcome(schema, {"env": {"B": 1}}) == "unknown_value"
    )


def test_the_fingerprint_follows_the_schema_but_not_its_key_order():
    def fingerprint(schema):
        return check(schema, {}).schema

    assert fingerprint({"type": "object", "title": "a"}) == "d0586d5933a4db18"
    assert fingerprint({"title": "a", "type": "object"}) == "d0586d5933a4db18"
    assert fingerprint({"title": "b", "type": "object"}) != "d0586d5933a4db18"


def test_whether_a_tool_has_properties():
    assert check({"anyOf": [with_property({})]}, {}).has_properties
    assert not check({"type": "object", "properties": {}}, {}).has_properties


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"type": "array", "items": [{"type": "string"}]}, ["a"], [1]),
        ({"type": "string", "maxLength": None}, "a", 1),
    ],
)
def test_nullable_goes_with_the_other_older_habits(schema, good, bad):
    schema = with_property({**schema, "nullable": True}, required=["x"])
    assert check(schema, {"x": good}).fault is None
    assert check(schema, {"x": None}).fault is None
    assert outcome(schema, {"x": bad}) == "schema_violation"


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\<\w+\>$", "<b>", "b"),
        (r"^[^]+$", "a\nb", ""),
        (r"^[^]]+\Z", "ab", "a]"),
        (r"^{\w{2}}$", "{ab}", "ab"),
        (r"^\ud83d\ude00$", "😀", "a"),
        ("^\\\ud83d\\\ude00", "😀 a", "a"),
        (r"^\é\ \p{Lu}", "é É", "é é"),
    ],
    ids=range(7),
)
def test_patterns_mean_what_they_mean_to_their_authors(pattern, good, bad):
    schema = json.dumps(with_property({"pattern": pattern}))
    assert check(schema, {"x": good}).fault is None
    assert outcome(schema, {"x": bad}) == "schema_violation"


@pytest.mark.parametrize("name", ["date", "date-time", "time"])
def test_a_format_is_taught_with_an_example_that_passes(name):
    schema = with_property({"format": name})
    message = check(schema, {"x": "9:30"}).fault.message
    example = message.partition("such as ")[2].partition(")")[0]
    assert check(schema, {"x": example}).fault is None
