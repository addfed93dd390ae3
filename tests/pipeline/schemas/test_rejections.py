import json

import pytest

from tests.support.checking import check, decoded, with_property
from toolwire.normalize import check_call
from toolwire.schemas import ToolLoader
from toolwire.settings import Settings
from toolwire_codecs.targets import legal_name

COLOURS = {"enum": ["red", "green"]}
PAYMENT = {
    "oneOf": [
        {"properties": {"by": {"const": "card"}, "colour": COLOURS}, "required": ["number"]},
        {"properties": {"by": {"const": "invoice"}, "colour": COLOURS}, "required": ["days"]},
    ]
}


def unknown_tool(name, declared, **settings):
    box = ToolLoader().load(json.dumps([{"name": each} for each in declared]).encode())
    fault = check_call(name, decoded({}), box, Settings(**settings)).fault
    assert fault.code == "unknown_tool"
    return fault.message


def test_an_unknown_tool_gets_the_nearest_names():
    assert unknown_tool("getWeather", ["send_mail", "get_weather"], discovery_tool="find") == (
        'There is no tool named "getWeather". Did you mean "get_weather"? '
        'Valid tools: "send_mail", "get_weather". Call find to list the valid tools.'
    )


def test_the_nearest_name_is_found_among_thousands():
    declared = [f"service_{number}_list" for number in range(3000)] + ["refund_order"]
    assert unknown_tool("functions.refund_ordr", declared).endswith('mean "refund_order"?')
    assert "Valid tools include" in unknown_tool("zzz", declared)


def test_a_stand_in_name_leads_back_to_the_declared_one():
    declared = [f"tool_{number}" for number in range(30)] + ["天気"]
    assert 'Did you mean "天気"' in unknown_tool(legal_name("天気", "anthropic"), declared)


@pytest.mark.parametrize(
    ("schema", "value", "code", "line"),
    [
        (COLOURS, "RED", "unknown_value", '/x: "RED" is not a valid value. Did you mean "red"?'),
        ({"type": "string", **COLOURS}, 5, "unknown_value", 'Valid values: "red", "green".'),
        ({"anyOf": [COLOURS, {"type": "integer"}]}, "blue", "unknown_value", "also be a number."),
        ({"anyOf": [COLOURS, {"enum": ["tan"]}]}, "x", "unknown_value", '"green", "tan".'),
        ({"anyOf": [COLOURS, {"type": "null"}]}, 5, "unknown_value", "It may also be null."),
        ({"anyOf": [COLOURS, {"type": "array", "minItems": 1}]}, [], "schema_violation", "1 items"),
        ({"anyOf": [{**COLOURS, "minLength": 4}]}, "red", "schema_violation", "4 characters"),
        ({"anyOf": [{"type": "array"}, {"type": "null"}]}, 5, "schema_violation", "array or null"),
        ({"type": "object", **PAYMENT}, '{"by":"crad"}', "unknown_value", 'mean "card"?'),
        (PAYMENT, {"by": "invoice"}, "schema_violation", "/x/days: this required property"),
        (PAYMENT, {"by": "card", "colour": "rad"}, "unknown_value", '/x/colour: "rad"'),
        ({"oneOf": [{}, {}]}, 1, "schema_violation", "exactly one alternative of `oneOf`, not 2"),
        ({"const": True}, False, "schema_violation", "/x: must be true, but is false."),
        ({"pattern": "^a"}, "b", "schema_violation", 'must match the pattern "^a", but is "b".'),
        ({"contains": COLOURS}, [1], "schema_violation", 'at least 1 items from ["red", "green"]'),
    ],
)
def test_the_message_says_what_would_do(schema, value, code, line):
    fault = check(with_property(schema), {"x": value}).fault
    assert fault.code == code
    assert line in fault.message


def test_every_offender_is_named():
    schema = {"additionalProperties": {"items": COLOURS}}
    fault = check(schema, {"a/b": ["red", "gren"], "~": ["reed"]}).fault
    assert fault.path == "/a~1b/1"
    assert fault.message.splitlines()[1:3] == [
        '- /a~1b/1: "gren" is not a valid value. Did you mean "green"? '
        'Valid values: "red", "green".',
        '- /~0/0: "reed" is not a valid value. Did you mean "red" or "green"?',
    ]


def test_an_unknown_value_outranks_any_number_of_other_violations():
    schema = {"properties": {"a": {"items": {"type": "string"}}, "b": COLOURS}}
    fault = check(schema, {"a": [1] * 1000, "b": "blue"}).fault
    assert (fault.code, fault.path) == ("unknown_value", "/b")
    assert "And at least 901 more." in fault.message


def test_long_values_are_shortened():
    schema = {"additionalProperties": {"type": "null"}}
    fault = check(schema, {"k" * 50_000: "v" * 50_000, "list": list(range(50_000))}).fault
    assert len(fault.message) < 1000
    assert "but is [0, 1, 2," in fault.message


@pytest.mark.parametrize(
    "schema",
    [
        r'{"required":["\ud800"]}',
        r'{"enum":["\ud800"]}',
        r'{"pattern":"\ud800"}',
        r'{"$ref":"#/\ud800"}',
        r'{"properties":{"\ud800":{"x-ag-type-ref":"\ud800"}},"additionalProperties":false}',
    ],
)
def test_half_a_surrogate_pair_is_written_as_an_escape(schema):
    checked = check(schema, {"a": 1})
    for found in (checked.fault, *checked.diagnostics):
        assert rb"\ud800" in (found.message + found.path).encode()


def test_a_bad_schema_is_not_the_models_fault():
    assert check(with_property({"minimum": "1"}), {}).fault.message == (
        'The definition of the tool "tool" cannot be used: "minimum" must be a number, not "1" '
        '(at "#/properties/x"). The call is not at fault, and it will fail until the definition '
        "is fixed."
    )


def test_a_union_is_explained_by_the_branch_whose_properties_were_used():
    by_mode = {"properties": {"mode": {"enum": ["fast", "slow"]}}, "required": ["mode", "size"]}
    by_url = {"properties": {"url": {"type": "string"}}, "required": ["url"]}
    schema = {"anyOf": [by_url, {"$ref": "#/$defs/a"}], "$defs": {"a": by_mode}}
    fault = check(schema, {"mode": "fsat"}).fault
    assert (fault.code, fault.path) == ("unknown_value", "/mode")
    assert "/size" in fault.message
