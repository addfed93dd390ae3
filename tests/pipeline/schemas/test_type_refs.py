import copy
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests.support.checking import check, outcome, with_property
from toolwire.schemas import ToolLoader, ToolsError, TypeRefError, expand_type_refs

MARKER = "x-ag-type-ref"
MESSAGE = json.loads((Path(__file__).parent / "expanded_message.json").read_bytes())
CATALOG = {
    "model": {"type": "string", "enum": ["small"], "title": "Model", "description": "Any model."},
    "llm": {"type": "object", "properties": {"model": {MARKER: "model"}}, "x-ag-private": 1},
    "alias": {MARKER: "llm"},
    "short": "alias",
}


def expanded(schema, catalog=CATALOG):
    return expand_type_refs(schema, catalog).schema


def test_the_built_in_types_keep_their_shape():
    Draft202012Validator.check_schema(MESSAGE)
    assert expanded({MARKER: "message"}, None) == MESSAGE
    assert expanded({MARKER: "messages"}) == {"type": "array", "items": MESSAGE}


def test_calls_are_checked_against_the_expanded_schema():
    schema = with_property({MARKER: "messages", "type": "object"})
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    good = [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    assert json.loads(outcome(schema, {"x": json.dumps(good)})) == {"x": good}
    assert outcome(schema, {"x": [{"role": "human"}]}) == "unknown_value"
    assert outcome(schema, {"x": [{"content": "hi"}]}) == "schema_violation"
    assert outcome({MARKER: "short"}, {"model": "smal"}, catalog=CATALOG) == "unknown_value"


def test_the_catalog_wins_on_structure_and_the_author_on_annotations():
    author = {MARKER: "model", "type": "object", "maxLength": 9, "description": "The judge."}
    assert expanded(author) == {**CATALOG["model"], "maxLength": 9, "description": "The judge."}


def test_expansion_is_transitive():
    assert expanded({MARKER: "short"}) == {
        "type": "object",
        "properties": {"model": CATALOG["model"]},
        "x-ag-private": 1,
    }


def test_a_catalog_may_replace_a_built_in_type():
    assert expanded({MARKER: "messages"}, {"message": {}}) == {"type": "array", "items": {}}


def test_data_is_left_alone_and_names_are_not_keywords():
    ref = {MARKER: "model"}
    data = {"const": ref, "enum": [ref], "default": ref, "examples": [ref]}
    assert expanded(data) == data
    names = ("default", MARKER)
    assert expanded({"properties": dict.fromkeys(names, ref)}) == {
        "properties": dict.fromkeys(names, CATALOG["model"])
    }


def test_an_unknown_key_stays_with_a_warning():
    schema = with_property({MARKER: "gone", "type": "string"})
    expansion = expand_type_refs(schema)
    assert expansion.schema == schema
    assert [(w.code, w.path) for w in expansion.warnings] == [("unknown_type_ref", "/properties/x")]
    checked = check(schema, {"x": "a"})
    assert (checked.fault, checked.changed) == (None, False)
    assert [found.code for found in checked.diagnostics] == ["unknown_type_ref"]


def test_an_entrys_references_follow_it():
    catalog = {"ids": {"items": {"$ref": "#/$defs/id"}, "$defs": {"id": {"type": "integer"}}}}
    schema = {"properties": {"a b/": {MARKER: "ids"}}, "$defs": {"id": {"type": "string"}}}
    assert not Draft202012Validator(expanded(schema, catalog)).is_valid({"a b/": ["1"]})
    assert outcome(schema, {"a b/": ["1"]}, catalog=catalog) == '{"a b/":[1]}'


def test_a_type_inside_the_authors_use_of_it_is_no_cycle():
    assert expanded({MARKER: "a", "items": {MARKER: "a"}}, {"a": {}}) == {"items": {}}


@pytest.mark.parametrize(
    ("catalog", "cause"),
    [
        ({"0": "0"}, "cycle"),
        ({str(n): {"allOf": [{MARKER: str(n + 1)}] * 2} for n in range(40)}, "50,000 values"),
        ({str(n): str(n + 1) for n in range(500)}, "over 100 other types"),
        ({str(n): with_property(with_property({MARKER: str(n + 1)})) for n in range(90)}, "deep"),
    ],
)
def test_cycles_and_blow_up(catalog, cause):
    with pytest.raises(TypeRefError, match=cause):
        expand_type_refs({MARKER: "0"}, catalog)


@pytest.mark.parametrize("catalog", [[], {"a": 5}, {"a": {"const": object()}}])
def test_a_bad_catalog(catalog):
    with pytest.raises(ToolsError):
        ToolLoader(catalog)


def empty_out(value):
    if isinstance(value, dict | list):
        for member in list(value.values() if isinstance(value, dict) else value):
            empty_out(member)
        value.clear()


KEYWORDS = st.sampled_from([MARKER, "items", "properties", "anyOf", "enum", "title", "$ref"])
SCHEMAS = st.recursive(
    st.fixed_dictionaries({MARKER: st.sampled_from([*CATALOG, "messages", "gone"])}),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=3),
    max_leaves=6,
)


@given(SCHEMAS)
def test_expansion_is_idempotent_and_neither_changes_nor_shares_its_input(schema):
    before = copy.deepcopy((schema, CATALOG))
    result = expanded(schema)
    assert expanded(result) == result
    empty_out(result)
    assert (schema, CATALOG) == before
    assert expanded({MARKER: "message"}) == MESSAGE


def test_a_marker_is_expanded_wherever_a_reference_can_reach_it():
    marked = {"x-ag-type-ref": "message"}
    schema = {
        "properties": {"x": {"$ref": "#/components/schemas/M"}, "y": {"$ref": "#/x-more/0"}},
        "components": {"schemas": {"M": marked}},
        "x-more": [marked],
    }
    assert "x-ag-type-ref" not in json.dumps(expand_type_refs(schema).schema)
    assert outcome(schema, {"x": {"role": "robot"}}) == "unknown_value"
    assert outcome(schema, {"y": 5}) == "schema_violation"
