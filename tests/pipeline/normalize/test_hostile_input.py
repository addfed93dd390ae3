"""Schemas and values that would hang, crash or reach out of a plain validator."""

import json
import socket
import sys

import pytest

from tests.support.checking import check, outcome, with_property
from tests.support.one_call import envelope_for, new_engine

INTEGER = {"type": "integer"}
CATASTROPHIC = {"pattern": r"^(a+)+\1$"}
FORK = {
    "anyOf": [
        {"type": "object", "properties": {"in": {"$ref": "#"}, "n": INTEGER}, "required": [name]}
        for name in "ab"
    ]
}


def nest(leaf, depth=100):
    for _ in range(depth):
        leaf = {"in": leaf, "a": 1, "b": 1}
    return leaf


def array_of(schema):
    return with_property({"type": "array", "items": schema})


def answer(schema, arguments, catalog=None):
    """The envelope of a hostile call, after checking that the next stream is unharmed."""
    engine = new_engine(catalog)
    text = json.dumps(arguments, separators=(",", ":"))
    envelope = envelope_for(schema, text, engine=engine)
    after = envelope_for(with_property(INTEGER), '{"x":"1"}', engine=engine, stream="next")
    assert after["call"]["arguments"] == {"x": 1}
    return envelope


def test_a_recursive_union_at_depth_100():
    assert answer(FORK, nest({"b": 1}))["status"] == "ok"
    assert answer(FORK, nest({"b": 1, "n": "2"}))["call"]["arguments"] == nest({"b": 1, "n": 2})
    error = answer(FORK, nest(5))["error"]
    assert (error["code"], error["path"]) == ("schema_violation", "/in" * 100)


@pytest.mark.parametrize(
    ("schema", "code"),
    [
        ({"pattern": "^(a+)+$"}, "schema_violation"),
        (CATASTROPHIC, "budget_exceeded"),
        ({"not": CATASTROPHIC}, "budget_exceeded"),
        ({"if": CATASTROPHIC, "then": False}, "budget_exceeded"),
        ({"oneOf": [CATASTROPHIC, {}]}, "budget_exceeded"),
    ],
)
def test_a_catastrophic_pattern(schema, code):
    assert answer(with_property(schema), {"x": "a" * 60 + "!"})["error"]["code"] == code


def test_a_catastrophic_pattern_on_a_name():
    schema = {"patternProperties": {CATASTROPHIC["pattern"]: False}}
    assert outcome(schema, {"a" * 60 + "!": 1}) == "budget_exceeded"


def test_patterns_are_charged_for_what_they_may_read():
    long = {"x": "a" * 200_000}
    assert outcome(with_property({"pattern": "(?=.*x)b"}), long) == "budget_exceeded"
    assert outcome(with_property({"pattern": "a[ab]{5000}c"}), long) == "budget_exceeded"
    assert outcome(array_of(CATASTROPHIC), {"x": ["a" * 12] * 9 + ["ab"]}) == "schema_violation"
    assert check(with_property({"pattern": r"^(?!\s*$).+"}), long).fault is None
    assert check(with_property({"pattern": "^.{1,20000}$"}), {"x": "a" * 15_000}).fault is None


def test_references_are_never_fetched(tmp_path):
    file = tmp_path / "schema.json"
    file.write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        for schema in ({"$ref": file.as_uri()}, {"$ref": address}, {"$id": address, "$ref": "b"}):
            error = answer(schema, {})["error"]
            assert error["code"] == "invalid_schema"
            assert "not fetched" in error["message"]
        assert answer({"$schema": address, "required": ["a"]}, {"a": 1})["validated"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_catalog_cycle():
    catalog = {"a": {"items": {"x-ag-type-ref": "b"}}, "b": "a"}
    error = answer({"x-ag-type-ref": "a"}, {}, catalog)["error"]
    assert error["code"] == "invalid_schema"
    assert '"a" -> "b" -> "a"' in error["message"]


@pytest.mark.parametrize(("item", "schema"), [(1, {"type": "string"}), ({}, {"required": ["a"]})])
def test_300_000_violations(item, schema):
    fault = check(array_of(schema), {"x": [item] * 300_000}).fault
    assert fault.code == "schema_violation"
    assert "- /x/99" in fault.message
    assert "And at least" in fault.message
    assert len(fault.message) < 10_000


def test_100_000_changes():
    checked = check(array_of(INTEGER), {"x": ["7"] * 100_000})
    assert json.loads(checked.arguments) == {"x": [7] * 100_000}
    assert len(checked.diagnostics) == 100_000
    assert checked.diagnostics[99].path == "/x/99"
    assert len(set(map(id, checked.diagnostics))) == 101


@pytest.mark.parametrize(
    ("item", "steps", "phase"), [(1, 10, "validation"), ("1", 1500, "coercion")]
)
def test_an_exhausted_budget_names_its_phase(item, steps, phase):
    arguments = {"x": [item] * 900}
    schema = array_of({"type": "number"})
    checked = check(schema, arguments, max_normalize_steps=steps)
    assert (checked.fault.code, checked.validated) == ("budget_exceeded", False)
    assert f"its {phase} reached a limit" in checked.fault.message
    assert check(schema, arguments).fault is None


def test_no_budget_lets_a_wrong_call_through():
    schema = array_of({"anyOf": [with_property(INTEGER), {"type": "null"}]})
    arguments = {"x": [{"x": "1"}, {"x": "one"}]}
    codes = {outcome(schema, arguments, max_normalize_steps=steps) for steps in range(1, 300)}
    assert codes == {"budget_exceeded", "schema_violation"}


def test_numbers_that_are_slow_to_write_out():
    tiny = "[" + ",".join(["1e-9999"] * 20_000) + "]"
    assert check({"items": {"not": {"enum": [1, 2, 3]}}}, tiny).fault is None
    assert outcome({"multipleOf": 7}, "7e999999999") == "7e999999999"
    assert outcome({"multipleOf": 7}, "1e999999999") == "schema_violation"


def test_unique_items_that_are_equal_as_floats():
    numbers = [10**30 + offset for offset in range(20_000)]
    assert check({"uniqueItems": True}, numbers).fault is None
    assert outcome({"uniqueItems": True}, [*numbers, 10**30]) == "schema_violation"


@pytest.mark.parametrize(
    ("levels", "link"),
    [
        (60, lambda ref: {"allOf": [ref, ref]}),
        (60, lambda ref: {"anyOf": [ref, {**ref, "minProperties": 1}]}),
        (60, lambda ref: {"allOf": [ref], "unevaluatedProperties": False}),
        (3000, lambda ref: ref),
    ],
)
def test_schemas_that_branch_or_chain(levels, link):
    definitions = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(levels)}
    schema = {"$defs": {**definitions, str(levels): with_property(INTEGER)}, "$ref": "#/$defs/0"}
    assert outcome(schema, {"x": "1"}) == '{"x":1}'
    assert outcome(schema, {"x": "one"}) == "schema_violation"


def test_the_callers_stack_depth_does_not_matter():
    def from_depth(frames):
        return from_depth(frames - 1) if frames else check(FORK, nest({"b": 1, "n": "2"}))

    assert from_depth(sys.getrecursionlimit() - 300) == from_depth(0)


@pytest.mark.parametrize("rule", [{"minimum": 0.5}, {"multipleOf": 1}, {"not": {"enum": [1]}}])
def test_long_integers_are_charged_for_their_digits(rule):
    schema = {"items": {"allOf": [rule] * 20}}
    assert check(schema, [10**100] * 5, max_normalize_steps=15_000).fault is None
    assert outcome(schema, [10**4200] * 5, max_normalize_steps=15_000) == "budget_exceeded"


@pytest.mark.parametrize("pattern", [r"(?i)[\x{0}-\x{10FFFF}]" * 60, r"\d" * 40_000], ids=range(2))
def test_patterns_that_are_slow_to_compile(pattern):
    assert "too large to compile" in check({"pattern": pattern}, '"a"').fault.message


def test_text_is_not_charged_as_if_it_were_numbers():
    row = {"anyOf": [with_property({**INTEGER, "minimum": n}, required=["x"]) for n in (5, 0)]}
    rows = [{"x": 1, "note": "a few words"}] * 3000
    assert check(array_of(row), {"x": rows}, max_normalize_steps=100_000).fault is None


def test_each_further_keyword_is_charged():
    rules = {"minimum": 0, "maximum": 9, "exclusiveMinimum": -1, "exclusiveMaximum": 10}
    # `unevaluatedItems` keeps the verdict with the validator that counts.
    few, many = ({"unevaluatedItems": item} for item in (INTEGER, INTEGER | rules))
    assert check(few, [1] * 1000, max_normalize_steps=7000).fault is None
    assert outcome(many, [1] * 1000, max_normalize_steps=7000) == "budget_exceeded"
