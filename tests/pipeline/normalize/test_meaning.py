"""Arguments that are valid, or could be made so, and are not what the model meant."""

from itertools import permutations

import pytest

from tests.support.checking import check, outcome, with_property
from toolwire.schemas import StreamBudget

FLAGS = {"type": "object", "properties": {"dry_run": {"type": "boolean"}, "days": {}}}
NOTE = {"type": "object", "properties": {"body": {"type": "string"}, "to": {"type": "string"}}}
WRAPPERS = ["arguments", "args", "input", "parameters", "params", "properties"]
BAR, LOW = "\uff5c", "\u2581"


def places(schema):
    """`schema` at each kind of place, with what puts a value there and the pointer to it."""
    root = {"type": "object", "$defs": {"it": schema}}
    ref, other = {"$ref": "#/$defs/it"}, {"required": ["other"], "properties": {"dryRun": {}}}
    for inner in (ref, {"allOf": [ref]}, {"anyOf": [other, ref]}, {"if": {}, "then": ref}):
        yield root | inner, lambda value: value, ""
        yield with_property(inner) | root, lambda value: {"x": value}, "/x"
        yield with_property({"items": inner}) | root, lambda value: {"x": [value]}, "/x/0"
        yield root | {"additionalProperties": inner}, lambda value: {"k": value}, "/k"


def suspect(schema, arguments, **options):
    checked = check(schema, arguments, **options)
    if checked.fault is None:
        return None
    assert checked.fault.code == "suspect_arguments"
    return checked.diagnostics[-1].code, checked.fault.path


@pytest.mark.parametrize("key", WRAPPERS)
def test_a_wrapper_is_removed_or_suspect(key):
    needed = {"properties": {"n": {"type": "number"}}, "required": ["n"]}
    assert outcome(needed, f'{{"{key}": {{"n": 1.10}}}}') == '{"n":1.10}'
    checked = check(needed, {key: '{"n":"2"}'})
    assert checked.arguments == b'{"n":2}'
    assert [found.code for found in checked.diagnostics] == ["removed_wrapper", "coerced_number"]
    assert outcome(needed, {key: {"n": "two"}}) == "schema_violation"
    assert outcome(needed, {key: {"n": 1}, "m": 2}) == "schema_violation"
    for inside in ({"dry_run": True}, '{"dry_run":true}', {"dryRun": 1}, {"args": {"days": 1}}):
        for schema, put, path in places(FLAGS):
            assert suspect(schema, put({key: inside})) == ("suspect_wrapper", f"{path}/{key}")


def test_what_is_no_wrapper():
    assert outcome({"required": ["n"]}, {"_raw": {"n": 1}}) == "schema_violation"
    one_branch = {"anyOf": [{"required": ["n"]}, {"required": ["input", "m"]}]}
    assert outcome(one_branch, {"input": {"n": 1}}) == "schema_violation"
    of_strings = {"additionalProperties": {"type": "string"}}
    assert outcome(of_strings, {"input": {"a": "b"}}) == "schema_violation"
    for arguments in (
        {"input": {"colour": 1}},
        {"input": "days"},
        {"days": 1, "args": {"days": 2}},
    ):
        assert suspect(FLAGS, arguments) is None
    assert suspect({"type": "object"}, {"input": {"days": 1}}) is None


def test_unwrapped_arguments_are_searched_too():
    schema = FLAGS | {"required": ["days"]}
    assert suspect(schema, {"args": {"days": 1, "dryRun": True}}) == ("suspect_key", "/dryRun")


@pytest.mark.parametrize("key", ["dryRun", "DryRun", "dry-run", "DRY_RUN", "dryrun", " dry run"])
def test_a_key_in_another_spelling(key):
    for schema, put, path in places(FLAGS):
        assert suspect(schema, put({key: True})) == ("suspect_key", f"{path}/{key}")
        assert suspect(schema, put({key: True, "dry_run": True})) is None
        assert suspect(schema, put({key: True}), suspect=False) is None
    assert suspect(FLAGS | {"additionalProperties": True}, {key: True})
    assert suspect(FLAGS | {"additionalProperties": {"type": "boolean"}}, {key: True}) is None
    assert suspect(FLAGS, {"days": {key: True}}) is None


def test_a_key_is_declared_only_at_its_own_place():
    schema = {"properties": {"dryRun": {}, "x": FLAGS}}
    assert suspect(schema, {"x": {"dryRun": True}}) == ("suspect_key", "/x/dryRun")
    assert suspect(schema, {"dryRun": True, "x": {"dry_run": True}}) is None


@pytest.mark.parametrize(
    "text",
    [
        *("Hi</parameter>", "Hi</body>\n</invoke>\n", "Hi</" + "antml:parameter>"),
        *('Hi</parameter>\n<parameter name="to">Ada</parameter>', 'Hi <parameter name="to">Ada'),
        *('Hi</body>\n<parameter name="cc">Ada</parameter>', "Hi</body>\n<to>Ada</to>"),
        *("Hi\n<parameter=cc>\nAda", "Hi\n</function>\n</tool_call>", "Hi</minimax:tool_call>"),
        *("Hi</arg_value><arg_key>to</arg_key><arg_value>Ada", "<arg_value>Hi", "Hi</arg_value>"),
        *("Hi<arg_key>to</arg_key><arg_value>Ada", "Hi</invoke>\nThat is done."),
        *(f"Hi</{BAR}DSML{BAR}parameter>", f"Hi<{BAR}tool{LOW}call{LOW}end{BAR}>"),
        f'Hi\n<{BAR}DSML{BAR}parameter name="to" string="true">Ada',
        *("Hi<|tool_call_end|><|tool_calls_section_end|>", "Hi<|tool_call_begin|>functions.f:1"),
        *("Hi<|call|>", "Hi<|end|><|start|>assistant", "Hi<|channel|>commentary", "Hi<|im_end|>"),
        *('<|"|>Hi<|"|>', '<|"|>Hi', 'Hi<|"|>', "<escape>Hi<escape>", "Hi<tool_call|>"),
        '<invoke name="f"><parameter name="a">1</parameter></invoke> is a call.</parameter>',
    ],
)
def test_markup_left_in_a_string(text):
    for schema, put, path in places(NOTE):
        assert suspect(schema, put({"body": text})) == ("suspect_markup", f"{path}/body")


@pytest.mark.parametrize(
    "text",
    [
        *("<html><body>Hi</body></html>", "</p></body>", "a < b", "</tool_call>", "<escape>:wq"),
        *("Strip a stray </parameter> first.", "It ends with `</invoke>`", "grep '</arg_value>' f"),
        *('Write <parameter name="to"> and a value.', "<tool_call> opens a call."),
        *('It failed on:\n```\nHi</body>\n<parameter name="to">Ada\n```', 'END = "<|call|>"\n'),
        *('<a>\n  <parameter name="to" value="1"/>\n</a>', "<name>n</name>\n  </parameter>"),
        *("usage: run\n<function> [<parameter>]", 'Gemma quotes with <|"|> tokens.'),
        "<tool_call>\n<function=f>\n<parameter=to>\n1\n</parameter>\n</function>\n</tool_call>",
        "<|start|>user<|message|>Hi<|end|><|start|>assistant<|channel|>final<|message|>",
        r'text = "pay\n<parameter=a>1"',
        "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n",
    ],
)
def test_text_about_markup_is_ordinary(text):
    assert suspect(NOTE, {"body": text}) is None


def test_markup_is_found_without_a_schema_and_under_escapes():
    assert suspect(None, r'{"a":["Hi\u003c\/arg_value\u003e"]}') == ("suspect_markup", "/a/0")
    assert suspect(None, '"Hi</arg_value>"', free_text=True) is None
    assert suspect(with_property({"enum": ["Hi<|call|>"]}), {"x": "Hi<|call|>"}) is None


@pytest.mark.parametrize(
    "key",
    ["days</arg_key>", "<arg_key>days", "<parameter=days>", '<|"|>days<|"|>', "<parameter=days"],
)
def test_markup_in_a_key(key):
    for schema in (FLAGS, None):
        assert suspect(schema, {key: 1})[0] == "suspect_markup"


def test_the_keys_of_a_map_may_be_tokens_or_phrases():
    keys = {"<|im_end|>": 1, "</tool_call>": 2, "close with </invoke> now": 3, "<b>": 4}
    assert suspect(with_property({"type": "object"}), {"x": keys}) is None


def test_the_search_is_counted_and_the_usual_call_needs_none():
    rows = [{"days": 1}] * 300
    schema = with_property({"items": FLAGS})
    assert outcome(schema, {"x": [*rows, {"Days": 1}]}) == "suspect_arguments"
    searched, plain = StreamBudget(10**6), StreamBudget(10**6)
    check(schema, {"x": rows}, budget=searched)
    check(schema, {"x": rows}, budget=plain, suspect=False)
    assert searched.spent == plain.spent
    tags = {"a": "<invoke></invoke>" * 300}
    assert check(None, tags).fault is None
    assert outcome(None, tags, max_normalize_steps=1000) == "budget_exceeded"


@pytest.mark.parametrize("text", ["25.000", "-1.000", "1000.000"])
def test_a_dot_that_may_mark_thousands(text):
    whole, number = {"type": "integer"}, {"type": "number"}
    for schema in (whole, {"anyOf": [whole, {"type": "null"}]}, {"enum": [25, -1, 1000]}):
        for outer, put, _ in places(with_property(schema, required=["x"])):
            assert check(outer, put({"x": text})).fault
    for parts in permutations([with_property(whole), with_property(number)]):
        assert "no dot" in check({"allOf": list(parts)}, {"x": text}).fault.message
    assert outcome(with_property({"anyOf": [whole, number]}), {"x": text}) == f'{{"x":{text}}}'
    assert outcome(with_property(whole), f'{{"x":{text}}}') == f'{{"x":{text}}}'


@pytest.mark.parametrize("text", ["25.0", "25.00", "0.000", "1e3"])
def test_an_integer_with_one_reading(text):
    assert outcome(with_property({"type": "integer"}), {"x": text}) == f'{{"x":{text}}}'


@pytest.mark.parametrize(("branch", "zip_code"), [("else", '"10"'), ("then", "10")])
def test_the_order_of_conditions_does_not_matter(branch, zip_code):
    zip_rule = {
        "if": {"properties": {"k": {"const": True}}},
        branch: {"properties": {"zip": {"type": "integer"}}},
    }
    k_rule = {"if": {"required": ["k"]}, "then": {"properties": {"k": {"type": "boolean"}}}}
    given, meant = {"k": "true", "zip": "10"}, f'{{"k":true,"zip":{zip_code}}}'
    for rules in permutations([zip_rule, k_rule]):
        assert outcome({"allOf": list(rules)}, given) == meant
    outer = with_property({"items": zip_rule}) | {
        "if": {},
        "then": with_property({"items": k_rule}),
    }
    assert outcome(outer, {"x": [given]}) == f'{{"x":[{meant}]}}'


def test_a_change_that_undoes_its_own_condition_stands():
    schema = {"if": with_property({"const": True}), "else": with_property({"type": "boolean"})}
    assert outcome(schema, {"x": "true"}) == '{"x":true}'
