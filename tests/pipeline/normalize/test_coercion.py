import json

import pytest

from tests.support.checking import check, outcome, with_property
from tests.support.one_call import new_engine, send

INTEGER, NUMBER, BOOLEAN = {"type": "integer"}, {"type": "number"}, {"type": "boolean"}


@pytest.mark.parametrize("gate", [BOOLEAN, {"type": ["boolean", "null"]}, {"const": True}])
@pytest.mark.parametrize(
    "value", ["yes", 1, "1", "on", "y", "t", "", " true", "true\n", '"true"', [True], "fal\u017fe"]
)
def test_a_gate_opens_only_for_true(gate, value):
    assert outcome(with_property(gate), {"x": value}) == "schema_violation"
    assert outcome(with_property(gate), {"x": "tRuE"}) == '{"x":true}'


@pytest.mark.parametrize(
    "text",
    [
        *("007", "1,000", "NaN", "Infinity", "", " 5", "5\n", "+5", ".5", "5.", "0x10", "1_000"),
        *("\u0663", "5%", "1e", "--1", "true", "null", "[5]", "1e9999999999999999999999"),
    ],
)
def test_only_a_json_number_becomes_a_number(text):
    assert outcome(with_property(NUMBER), {"x": text}) == "schema_violation"


@pytest.mark.parametrize("digits", ["1e5", "1.10", "-0", "0.0000001", "1E+400", "9" * 60])
def test_a_number_keeps_the_digits_of_its_string(digits):
    assert outcome(with_property(NUMBER), {"x": digits}) == f'{{"x":{digits}}}'


def test_what_is_not_changed_keeps_its_spelling():
    inner = with_property(INTEGER)
    schema = {"properties": {"é": inner, "in": {**inner, "minProperties": 1}, "no": INTEGER}}
    rest = r'"z":[1e5,1.10,-0,{"\/":"\u0041,:]"}],"d":1,"d":1.0'
    given = rf'{{"no":null,{rest},"\u00e9":{{"x":"1",{rest}}},"in":"{{\"y\": 1E2, \"x\": \"2\"}}"}}'
    checked = check(schema, given)
    assert checked.arguments.decode() == (
        rf'{{{rest},"\u00e9":{{"x":1,{rest}}},"in":{{"y":1E2,"x":2}}}}'
    )
    assert [(found.code, found.path) for found in checked.diagnostics] == [
        ("dropped_null", "/no"),
        ("coerced_number", "/é/x"),
        ("coerced_object", "/in"),
        ("coerced_number", "/in/x"),
    ]


@pytest.mark.parametrize(
    ("schema", "given", "result"),
    [
        ({"patternProperties": {"^n": INTEGER}}, {"n": "1", "s": "1"}, '{"n":1,"s":"1"}'),
        ({"additionalProperties": INTEGER}, {"$ref": "1", "_raw": "2"}, '{"$ref":1,"_raw":2}'),
        ({"prefixItems": [{"type": "string"}], "items": INTEGER}, ["1", "2"], '["1",2]'),
        ({"items": [BOOLEAN], "additionalItems": INTEGER}, ["true", "2"], "[true,2]"),
        ({"allOf": [with_property(INTEGER)]}, {"x": "1"}, '{"x":1}'),
        (with_property({"enum": [1, 2]}), {"x": "2"}, '{"x":2}'),
        (with_property({"not": {"type": "string"}}), {"x": "2"}, '{"x":2}'),
        (with_property({"anyOf": [BOOLEAN, INTEGER]}), {"x": "1"}, '{"x":1}'),
        (with_property({}, unevaluatedProperties=INTEGER), {"x": "1", "y": "1"}, '{"x":"1","y":1}'),
        ({"dependentSchemas": {"y": with_property(INTEGER)}}, {"x": "1", "y": 0}, '{"x":1,"y":0}'),
        (with_property(INTEGER), {"x": "1.5"}, "schema_violation"),
        (with_property({"type": ["integer", "null"]}), {"x": "null"}, "schema_violation"),
        (with_property({"type": "object"}), {"x": '{"a":1,"a":2}'}, "schema_violation"),
        (with_property({"type": "object"}), {"x": '{"a":1'}, "schema_violation"),
        (with_property({"type": "array"}), {"x": "[NaN]"}, "schema_violation"),
        (with_property(INTEGER, additionalProperties=False), {"y": None}, "schema_violation"),
        ({"items": INTEGER}, [None], "schema_violation"),
        (INTEGER, '"5"', "schema_violation"),
        ({"type": "array"}, '"[5]"', "schema_violation"),
        ({"type": "object", "required": ["a"]}, "null", "schema_violation"),
        ({}, "null", "null"),
    ],
)
def test_coercion_follows_the_schema(schema, given, result):
    assert outcome(schema, given) == result


def test_a_condition_sees_the_coerced_value():
    condition = {"if": with_property({"const": True}), "else": {"properties": {"n": INTEGER}}}
    schema = {"allOf": [condition, with_property(BOOLEAN)]}
    assert outcome(schema, {"x": "true", "n": "1"}) == '{"x":true,"n":"1"}'
    assert outcome(schema, {"x": "false", "n": "1"}) == '{"x":false,"n":1}'


def test_a_union_is_coerced_where_its_readings_agree():
    schema = {"anyOf": [with_property(INTEGER), with_property(NUMBER)]}
    assert outcome(schema, {"x": "1"}) == '{"x":1}'


def test_a_branch_that_takes_a_string_there_prevents_coercion():
    code = with_property({"type": "string", "pattern": "^[0-9]{4}$"})
    assert outcome({"anyOf": [with_property(INTEGER), code]}, {"x": "123"}) == "schema_violation"
    other_shape = {**code, "required": ["y"]}
    assert outcome({"anyOf": [with_property(INTEGER), other_shape]}, {"x": "123"}) == '{"x":123}'


def test_two_ways_to_drop_a_null_are_two_readings():
    schema = {"anyOf": [{"properties": {name: INTEGER}} for name in "ab"]}
    assert outcome(schema, {"a": None, "b": None}) == "schema_violation"


def test_a_rejected_call_keeps_its_arguments():
    checked = check(with_property(INTEGER, required=["y"]), {"x": "1"})
    assert (checked.arguments, checked.changed, checked.diagnostics) == (b'{"x":"1"}', False, [])
    assert "/x" not in checked.fault.message


def test_depth_is_counted_from_the_root_after_a_change():
    def nested(depth):
        return "[" * depth + "]" * depth

    schema = with_property({"type": "array"})
    assert outcome(schema, {"x": nested(127)}) == f'{{"x":{nested(127)}}}'
    assert outcome(schema, {"x": nested(128)}) == "depth_exceeded"
    assert outcome(schema, {"x": nested(50_000)}) == "depth_exceeded"
    assert outcome(None, json.dumps(f'{{"x":{nested(127)}}}')) == f'{{"x":{nested(127)}}}'
    assert outcome(None, json.dumps(f'{{"x":{nested(128)}}}')) == "depth_exceeded"


def test_free_text_is_never_unwrapped():
    assert outcome(None, '"{}"', free_text=True) == '"{}"'
    assert outcome({"type": "object"}, '"{}"', free_text=True) == "schema_violation"


@pytest.mark.parametrize(
    "tools", [None, [{"name": "tool", "inputSchema": {"properties": {"x": INTEGER}}}]]
)
def test_mcp_takes_an_object_or_a_string_that_holds_one(tools):
    def call(arguments):
        params = {"name": "tool", "arguments": arguments}
        event = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return json.loads(send(new_engine(), event, tools))

    assert call('{"x": "1"}')["providers"] == call({"x": "1"})["providers"]
    for arguments in ('{"x": ', "[1]", [1], 5):
        assert call(arguments)["error"]["code"] == "schema_violation"


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


@pytest.mark.parametrize(
    ("beside_number", "beside_text", "rest", "coerced"),
    [
        ({}, {"name": {}}, {}, False),
        ({"n": {}}, {"n": {"minimum": 5}}, {"n": 1}, False),
        ({"n": {}}, {"name": {}}, {"n": 1}, True),
        ({"v": {"const": 1}}, {"v": {"const": 2}}, {"v": 1}, True),
    ],
)
def test_a_string_stays_while_a_branch_that_takes_it_may_be_meant(
    beside_number, beside_text, rest, coerced
):
    number = record(id={"type": "integer"}, **beside_number)
    text = record(id={"type": "string"}, **beside_text)
    checked = check({"anyOf": [number, text]}, {"id": "5", **rest})
    assert (checked.changed, checked.fault is None) == (coerced, coerced)
