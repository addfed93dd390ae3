import json
import re
import weakref

import pytest
from google.genai import types as genai

from tests.support import ROOT
from tests.support.checking import decoded
from toolwire.normalize import check_call
from toolwire.schemas import ToolDefinition, ToolLoader, ToolsError, read_definitions, toolbox
from toolwire.settings import Settings

PAGE = (ROOT / "docs" / "tools.md").read_text(encoding="utf-8")
SHAPES = [json.loads(text) for text in re.findall(r"^\| .* \| `(\{.*\})` \|$", PAGE, re.MULTILINE)]
NEEDS_A = {"type": "object", "required": ["a"]}


def verdict(tools, name, arguments="{}", namespace=None):
    data = tools if isinstance(tools, bytes) else json.dumps(tools).encode()
    box = ToolLoader().load(data)
    checked = check_call(name, decoded(arguments), box, Settings(), namespace=namespace)
    return checked.fault.code if checked.fault else "valid" if checked.validated else "unchecked"


def test_the_documented_shapes_alone_listed_and_in_a_request():
    assert len(SHAPES) == 8
    for shape in SHAPES:
        for value in (
            shape,
            [shape],
            {"model": "m", "messages": [], "tools": [shape]},
            {"messages": [], "toolConfig": {"tools": [shape], "toolChoice": {"auto": {}}}},
        ):
            assert read_definitions(value) == [ToolDefinition("f", schema={"type": "object"})]


def test_a_dump_of_geminis_sdk():
    schema = genai.Schema(
        type="OBJECT",
        properties={
            "type": genai.Schema(type="STRING", enum=["a"], nullable=True),
            "floor": genai.Schema(type="INTEGER", enum=["101"]),
            "list": genai.Schema(type="ARRAY", items=genai.Schema(ref="#/defs/n"), min_items=1),
            "either": genai.Schema(any_of=[genai.Schema(type="BOOLEAN")], nullable=True),
        },
        defs={"n": genai.Schema(type="NUMBER")},
    )
    tool = genai.Tool(
        function_declarations=[genai.FunctionDeclaration(name="f", parameters=schema)]
    )
    for by_alias in (False, True):
        (definition,) = read_definitions([tool.model_dump(mode="json", by_alias=by_alias)])
        assert definition.schema == {
            "type": "object",
            "properties": {
                "type": {"type": ["string", "null"], "enum": ["a", None]},
                "floor": {"type": "integer", "enum": [101]},
                "list": {"type": "array", "items": {"$ref": "#/$defs/n"}, "minItems": 1},
                "either": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
            },
            "$defs": {"n": {"type": "number"}},
        }


def test_geminis_quoted_counts():
    (tool,) = read_definitions(
        {"name": "f", "parameters": {"type": "OBJECT", "minProperties": "1"}}
    )
    assert tool.schema == {"type": "object", "minProperties": 1}


@pytest.mark.parametrize(
    "tools",
    [
        [],
        {"model": "m", "messages": []},
        [{"type": "web_search"}, {"type": "mcp", "server_label": "s"}],
        [{"type": "tool_search", "execution": "client", "parameters": NEEDS_A}],
        [{"type": "web_search_20250305", "name": "web_search"}],
        [{"type": "mcp_toolset", "mcp_server_name": "web_search"}],
        [{"googleSearch": {}}, {"code_execution": {}, "function_declarations": None}],
        [{"systemTool": {"name": "web_search"}}, {"cachePoint": {"type": "default"}}],
    ],
)
def test_no_tool_of_the_clients(tools):
    assert read_definitions(tools) == []
    assert verdict(tools, "web_search") == "unknown_tool"


@pytest.mark.parametrize(
    ("tool", "free_text"),
    [
        ({"type": "function", "function": {"name": "f", "parameters": None}}, False),
        ({"type": "bash_20250124", "name": "f"}, False),
        ({"type": "custom", "name": "f", "format": {"type": "text"}}, True),
        ({"type": "custom", "custom": {"name": "f"}}, True),
    ],
)
def test_a_tool_without_a_schema(tool, free_text):
    assert read_definitions([tool])[0].free_text == free_text
    assert verdict([tool], "f") == "unchecked"


def test_anthropics_custom_type_is_not_free_text():
    tool = {"type": "custom", "name": "f", "input_schema": NEEDS_A, "strict": True}
    assert read_definitions(tool) == [ToolDefinition("f", schema=NEEDS_A, strict=True)]


@pytest.mark.parametrize("wrapper", ["json", "jsonSchema"])
def test_a_wrapped_schema_is_not_mistaken_for_an_empty_one(wrapper):
    assert verdict({"name": "f", "inputSchema": {wrapper: NEEDS_A}}, "f") == "schema_violation"


def test_namespaces_and_toolsets():
    def function(name, schema):
        return {"type": "function", "name": name, "parameters": schema}

    grouped = [function("f", NEEDS_A), function("g", NEEDS_A)]
    tools = [
        function("f", {}),
        function("h", {}),
        {"type": "namespace", "name": "crm", "tools": grouped},
        {"type": "browser_toolset_20260801"},
    ]
    assert verdict(tools, "f") == "valid"
    assert verdict(tools, "f", namespace="crm") == "schema_violation"
    assert verdict(tools, "g") == "schema_violation"
    assert verdict(tools, "h", namespace="crm") == "unknown_tool"
    assert verdict(tools, "h", namespace="h") == "valid"  # as a deferred tool comes back
    assert verdict(tools, "click", namespace="browser") == "unchecked"
    assert verdict(tools, "click") == verdict(tools, "browser") == "unknown_tool"


def test_tools_that_a_conversation_loaded():
    item = {"type": "tool_search_output", "tools": [{"type": "function", "name": "late"}]}
    body = {"tools": [{"type": "tool_search"}], "input": [{"role": "user"}, item]}
    assert read_definitions(body) == [ToolDefinition("late")]


def test_a_name_that_is_declared_twice():
    tool = {"name": "f", "input_schema": {"const": 1}}
    assert verdict([tool, tool], "f", "1") == "valid"
    assert verdict([tool, {**tool, "input_schema": {"const": True}}], "f", "1") == "invalid_schema"


@pytest.mark.parametrize(
    "schema",
    [
        b'"object"',
        b'{"type":"Annotated"}',
        b'{"required":true}',
        b'{"properties":{"a":5}}',
        b'{"anyOf":[]}',
        b'{"pattern":"("}',
        b'{"minLength":-1}',
        b'{"multipleOf":0}',
        b'{"maximum":Infinity}',
        b'{"enum":[NaN]}',
        b'{"maximum":1e99999999999999999999999}',
        b'{"$ref":"#"}',
        b'{"$ref":"#/$defs/gone"}',
        b'{"$ref":"http://["}',
        pytest.param(b'{"not":' * 50_000 + b"{}" + b"}" * 50_000, id="deep"),
        pytest.param(b'{"allOf":[' + b"{}," * 30_000 + b"{}]}", id="wide"),
    ],
)
def test_a_bad_definition_spoils_only_its_own_tool(schema):
    tools = b'[{"name":"bad","input_schema":%b},7,{},{"name":"good","input_schema":{}}]' % schema
    assert verdict(tools, "bad") == "invalid_schema"
    assert verdict(tools, "good") == "valid"


def test_flaws_in_annotations_do_no_harm():
    schema = rb'{"description":"\ud83d","default":NaN,"title":null,"examples":5,"required":["a"]}'
    tools = b'{"name":"f","input_schema":%b}' % schema
    assert (verdict(tools, "f", '{"a":1}'), verdict(tools, "f")) == ("valid", "schema_violation")


@pytest.mark.parametrize(
    "data",
    [b"", b"[", b"\xff", b"null", b"5", b'"f"', b"{}", b'["f"]', b'{"type":"object"}', b"[" * 999],
)
def test_input_that_holds_no_definitions(data):
    with pytest.raises(ToolsError):
        ToolLoader().load(data)


def test_definitions_inside_a_string():
    box = ToolLoader().load(json.dumps(json.dumps([{"name": "f"}])).encode())
    assert (list(box.names), "f" in box, "g" in box) == (["f"], True, False)


@pytest.mark.parametrize(
    ("limit", "size"), [("MAX_CACHED_TOOLBOXES", 3), ("MAX_CACHED_BYTES", 900)]
)
def test_the_cache_of_definitions_is_bounded(monkeypatch, limit, size):
    monkeypatch.setattr(toolbox, limit, size)
    loader = ToolLoader()
    boxes = [weakref.ref(loader.load(b'{"name":"%d"}' % number)) for number in range(4)]
    assert loader.load(b'{"name":"1"}') is boxes[1]()
    assert boxes[0]() is None


def test_the_cache_of_compiled_tools_is_bounded(monkeypatch):
    tools = [{"name": name, "input_schema": NEEDS_A} for name in "abc"]
    box = ToolLoader().load(json.dumps(tools).encode())
    first = box.find("a")
    monkeypatch.setattr(toolbox, "MAX_COMPILED_SIZE", 2 * first.size)
    box.find("b")
    assert box.find("a") is first
    box.find("c")
    assert box.find("a") is not first
    assert box.find("a").fingerprint == first.fingerprint
