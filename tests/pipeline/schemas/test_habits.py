"""Schemas and tool lists as real servers and libraries write them."""

import json
from decimal import Decimal

import pydantic
import pytest
from mcp.types import ListToolsResult

import toolwire
from tests.support import command_line
from tests.support.checking import check, outcome, with_property
from tests.support.one_call import chat_call, new_engine, send

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
TOOL = {"name": "tool", "inputSchema": {"type": "object"}}
PAGE = {"tools": [TOOL], "nextCursor": "2"}


@pytest.mark.parametrize("draft", [{}, DRAFT_7])
@pytest.mark.parametrize("flag", [True, False])
def test_required_as_a_flag(flag, draft):
    root = draft | {"definitions": {"s": {"type": "string"}, "f": {"required": flag}}}
    for member in (
        {"type": "string", "required": flag},
        {"$ref": "#/definitions/s", "required": flag},
        {"$ref": "#/definitions/f"},
    ):
        inner = with_property(member, required=["y"])
        schema = with_property({"items": inner}) | root
        assert check(schema, {"x": [{"x": "a", "y": 1}]}).fault is None
        assert check(schema, {"x": [{"x": "a"}]}).fault.path == "/x/0/y"
        fault = check(schema, {"x": [{"y": 1}]}).fault
        assert (fault and fault.path) == ("/x/0/x" if flag else None)


def test_an_empty_list_for_an_empty_object():
    closed = {"properties": [], "additionalProperties": False}
    assert (outcome(closed, {}), outcome(closed, {"a": 1})) == ("{}", "schema_violation")
    assert outcome(with_property([]), {"x": 1}) == '{"x":1}'
    assert outcome({"properties": ["a"]}, {}) == "invalid_schema"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        *(("int", 1, 1.5), ("Long", 1, 1.5), ("float", 1.5, "a"), ("str", "a", 1)),
        *(("bool", True, 1), ("list", [], {}), ("dict", {}, []), (["int", "null"], None, "a")),
    ],
)
def test_a_type_by_another_name(name, good, bad):
    assert check(with_property({"type": name}), {"x": good}).fault is None
    assert outcome(with_property({"type": name}), {"x": bad}) == "schema_violation"


def test_a_null_keyword_is_not_set():
    assert outcome(with_property({"maximum": None}), {"x": 9}) == '{"x":9}'
    schema, catalog = with_property({"x-ag-type-ref": "n", "maximum": 5}), {"n": {"maximum": None}}
    assert outcome(schema, {"x": 9}, catalog=catalog) == "schema_violation"


def test_a_type_reference_keeps_its_rules_beside_a_draft_7_ref():
    small = {"$ref": "#/definitions/small"}
    root = DRAFT_7 | {"definitions": {"small": {"maximum": 5}}}
    catalog = {"least": {"minimum": 2}, "ref": small, "both": {"allOf": [small | {"minimum": 2}]}}
    for member in (
        {"x-ag-type-ref": "least", **small},
        {"x-ag-type-ref": "ref", "minimum": 2},
        {"x-ag-type-ref": "both"},
    ):
        got = [outcome(with_property(member) | root, {"x": n}, catalog=catalog) for n in (1, 3, 9)]
        assert got == ["schema_violation", '{"x":3}', "schema_violation"]


def test_a_pydantic_decimal_bounds_only_numbers_as_the_docs_warn():
    class Pay(pydantic.BaseModel):
        eur: Decimal = pydantic.Field(le=100)

    schema = Pay.model_json_schema()
    assert outcome(schema, {"eur": 5000}) == "schema_violation"
    assert outcome(schema, {"eur": "5000"}) == '{"eur":"5000"}'


@pytest.mark.parametrize(
    ("tools", "codes"),
    [
        *((page, ["tools_incomplete"]) for page in (PAGE, {"result": PAGE}, [PAGE, PAGE])),
        *((whole, []) for whole in ([PAGE, {"tools": []}], PAGE | {"nextCursor": None}, [TOOL])),
    ],
)
def test_a_streams_tools_that_lack_a_page(tools, codes):
    envelope = json.loads(send(new_engine(), chat_call("{}"), tools))
    assert envelope["status"] == "ok"
    assert [found["code"] for found in envelope["diagnostics"]] == codes


def test_the_library_reports_the_sdks_page():
    call, end = toolwire.parse(chat_call("{}"), tools=ListToolsResult.model_validate(PAGE))
    assert [found.code for found in call.diagnostics + end.diagnostics] == ["tools_incomplete"] * 2


def test_the_command_line_warns_of_a_page(tmp_path):
    (path := tmp_path / "tools.json").write_text(json.dumps(PAGE))
    done = command_line.toolwire("replay", "--tools", str(path))
    assert "nextCursor" in done.err
