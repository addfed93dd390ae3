"""What becomes of tool definitions, the tool choice and the other settings."""

import json

import jsonschema
import pytest

from tests.support import request_rules as rules
from tests.support.conversations import answer, calling, chat, tool, user
from tests.support.request_checks import run
from tests.support.sdk_types import check_request
from toolwire.history import HistoryError, project, read_transcript

each_target = pytest.mark.parametrize("target", rules.TARGETS)
STRING = {"type": "string"}


def object_of(**properties):
    return {"type": "object", "properties": properties}


def projected(schema, target, model="model", **options):
    body, codes = run(chat(user(), tools=[tool("f", schema)]), target, model, **options)
    rules.check_rules(target, body)
    check_request(target, body)
    return rules.tools(body)["f"], codes


@each_target
def test_a_schema_that_the_target_takes_is_left_alone(target):
    schema = object_of(a={"oneOf": [STRING, {"$ref": "#/$defs/n"}], "x-note": 1})
    schema["$defs"] = {"n": {"type": "number", "minimum": 0}}
    assert projected(schema, target) == (schema, [])


@each_target
def test_type_references_are_expanded(target):
    schema = object_of(m={"x-ag-type-ref": "model", "description": "Mine."})
    catalog = {"model": {"type": "string", "enum": ["a"], "x-ag-private": 1}}
    sent, _ = projected(schema, target, catalog=catalog)
    assert sent["properties"]["m"] == {"type": "string", "enum": ["a"], "description": "Mine."}
    assert projected(schema, target) == (schema, ["unknown_type_ref"])
    with pytest.raises(HistoryError, match="cycle"):
        projected(schema, target, catalog={"model": {"x-ag-type-ref": "model"}})


@each_target
def test_branches_at_the_root_are_merged_where_they_are_refused(target):
    pay = object_of(kind={"const": "pay"}, amount={"type": "number"})
    ask = object_of(kind={"const": "ask"}, text=STRING) | {"required": ["kind", "text"]}
    schema = {
        "oneOf": [{"$ref": "#/$defs/pay"}, ask],
        "$defs": {"pay": pay | {"required": ["kind"]}},
    }
    sent, codes = projected(schema, target)
    assert ("oneOf" in sent) == (target == "gemini")
    assert set(codes) == {"schema_weakened"}
    validator = jsonschema.Draft202012Validator(sent)
    assert validator.is_valid({"kind": "pay", "amount": 1})
    assert validator.is_valid({"kind": "ask", "text": "?"})
    assert not validator.is_valid({"kind": "other"}) and not validator.is_valid({})


@pytest.mark.parametrize("ref", ["#/$defs/a", "#/$defs/list/anyOf/0", "#anchor"])
def test_a_root_reference_is_followed_as_the_validator_follows_it(ref):
    branch = object_of(text=STRING)
    defined = {"a": branch | {"$anchor": "anchor"}, "list": {"anyOf": [branch]}}
    sent, _ = projected({"$ref": ref, "$defs": defined}, "anthropic")
    assert sent["properties"] == {"text": STRING}


@each_target
def test_a_root_that_is_no_object_is_wrapped_like_its_arguments(target):
    sent, _ = projected({"type": "array", "items": {"anyOf": [STRING, {"$ref": "#"}]}}, target)
    validator = jsonschema.Draft202012Validator(sent)
    assert validator.is_valid({"_raw": ["a", ["b"]]})
    assert not validator.is_valid({"_raw": ["a", [1]]})


def test_each_target_gets_only_the_changes_that_it_needs():
    data = {"default": {"type": "array", "const": 1}}
    schema = object_of(list={"type": "array"}, n={"exclusiveMinimum": 0}, k={"const": 1} | data)
    assert projected(schema, "anthropic") == (schema, [])
    for_openai = projected(schema, "openai-responses")[0]["properties"]
    assert for_openai == schema["properties"] | {"list": {"type": "array", "items": {}}}
    for_gemini = projected(schema, "gemini")[0]["properties"]
    assert for_gemini == schema["properties"] | {"n": {"minimum": 0}, "k": {"enum": [1]} | data}


def test_property_names_that_claude_refuses_move_to_the_description():
    schema = object_of(**{"ids[]": STRING, "ok": STRING})
    schema |= {"required": ["ids[]", "ok"], "additionalProperties": False}
    sent, codes = projected(schema, "anthropic")
    assert (list(sent["properties"]), codes) == (["ok"], ["schema_weakened"])
    assert "ids[]" in sent["description"]
    jsonschema.validate({"ids[]": "1", "ok": "2"}, sent)
    assert projected(schema, "bedrock-converse", "amazon.nova-pro-v1:0") == (schema, [])


def test_geminis_own_schema_dialect_is_translated_or_moved():
    def request(schema):
        declarations = [{"name": "f", "parameters": schema}]
        return {"contents": "Go.", "tools": [{"functionDeclarations": declarations}]}

    schema = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "nullable": True}}}
    sent = rules.tools(run(request(schema), "anthropic")[0])["f"]
    assert sent == object_of(type={"type": ["string", "null"]})
    body, _ = run(request(object_of(a={"const": 1})), "gemini")
    (declaration,) = body["tools"][0]["functionDeclarations"]
    assert declaration == {"name": "f", "parametersJsonSchema": object_of(a={"const": 1})}


def test_strict_is_carried_only_where_the_schema_is_sure_to_be_taken():
    closed = object_of(a=STRING) | {"required": ["a"], "additionalProperties": False}
    bounded = closed | {"properties": {"a": {"type": "integer", "minimum": 1}}}
    tools = [tool("f", closed, strict=True), tool("g", bounded, strict=True), tool("h")]
    body, codes = run(chat(user(), tools=tools), "anthropic")
    assert [each.get("strict") for each in body["tools"]] == [True, None, None]
    assert codes == ["strict_dropped"]
    body, codes = run(chat(user(), tools=tools), "openai-responses")
    assert ([each["strict"] for each in body["tools"]], codes) == ([True, True, False], [])


@each_target
def test_a_stand_in_name_is_the_same_everywhere_and_leads_back(target):
    name, choice = "9 lives", {"type": "function", "function": {"name": "9 lives"}}
    request = chat(user(), calling("a", name=name), answer("a"), tools=[tool(name)])
    transcript = read_transcript(json.dumps(request | {"tool_choice": choice}))
    projection = project(transcript, target, "model")
    ((wire, original),) = projection.names.items()
    assert original == name
    assert projection.encode().count(wire.encode()) == (4 if target == "gemini" else 3)


@each_target
def test_common_settings_are_carried_with_every_digit(target):
    request = json.dumps(chat(user(), top_p="P", stop="END", seed=7))
    digits = "0.123456789012345678901234567890"
    projection = project(read_transcript(request.replace('"P"', digits)), target, "model")
    sent, dropped = projection.encode().decode(), {each.path for each in projection.diagnostics}
    assert ":100" in sent
    assert (digits in sent) == ("/settings/top_p" not in dropped) == (target != "anthropic")
    assert ("END" in sent) == ("/settings/stop" not in dropped) == (target != "openai-responses")
    assert ("seed" in sent) == ("/settings/seed" not in dropped) == (target == "openai-chat")


def test_a_value_out_of_the_targets_range_is_left_out():
    body, codes = run(chat(user(), temperature=1.5), "bedrock-converse")
    assert (body["inferenceConfig"], codes) == ({"maxTokens": 100}, ["setting_dropped"])


def test_parallel_calls_are_switched_off_in_each_spelling():
    body, codes = run(chat(user(), tools=[tool()], parallel_tool_calls=False), "anthropic")
    assert (body["tool_choice"], codes) == ({"type": "auto", "disable_parallel_tool_use": True}, [])
    assert run(body, "openai-responses")[0]["parallel_tool_calls"] is False


def test_max_tokens_is_supplied_for_anthropic_and_can_be_given():
    body, codes = run({"messages": [user()]}, "anthropic")
    assert (body["max_tokens"], codes) == (4096, ["setting_added"])
    body, codes = run({"messages": [user()]}, "anthropic", max_tokens=7)
    assert (body["max_tokens"], codes) == (7, [])
    assert run(chat(user()), "openai-chat", "m", max_tokens=7)[0] == chat(user(), max_tokens=7)


def test_bedrock_cannot_forbid_calls_and_says_so():
    body, codes = run(chat(user(), tools=[tool()], tool_choice="none"), "bedrock-converse")
    assert ("toolChoice" in body["toolConfig"], codes) == (False, ["setting_dropped"])


def test_mistral_gets_back_its_own_settings_and_nobody_elses():
    request = chat(user(), safe_prompt=True)
    assert "safe_prompt" not in run(request, "mistral")[0]
    assert run(request | {"model": "mistral-small-latest"}, "mistral")[0]["safe_prompt"] is True


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "bash_20250124", "name": "bash"},
        {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"},
        {"type": "memory_20250818", "name": "memory"},
        {"type": "wait_20261101", "name": "wait"},
        {"type": "computer_toolset_20260801"},
        {"type": "browser_toolset_20260801"},
    ],
    ids=lambda definition: definition["type"],
)
def test_anthropic_counts_its_tools_that_the_client_runs(definition):
    request = {"system": "Be brief.", "messages": [user()], "tools": [definition]}
    body, codes = run(request, "anthropic", count=True)
    assert (body.get("tools"), codes) == ([definition], [])
    check_request("anthropic", body, count=True)


def test_each_counting_body_has_its_own_frame():
    request = chat(user(), stream=True)
    search = {"type": "web_search_20250305", "name": "web_search"}
    assert run(request | {"tools": [search]}, "anthropic", count=True) == (
        {"model": "model", "messages": [user()]},
        ["tool_dropped"],
    )
    assert run(request, "openai-responses", count=True)[0] == {"model": "model", "input": [user()]}
    assert (
        run(request, "gemini", count=True)[0]["generateContentRequest"]["model"] == "models/model"
    )
    flat, _ = run(request, "gemini", count=True, vertex=True)
    assert list(flat) == ["contents", "generationConfig"]
    assert list(run(request, "bedrock-converse", count=True)[0]["input"]["converse"]) == [
        "messages"
    ]
    for target in ("openai-chat", "mistral"):
        with pytest.raises(HistoryError, match="no endpoint"):
            run(request, target, count=True)


@each_target
def test_tools_that_share_a_name_across_namespaces_stay_apart(target):
    def namespace(name):
        member = {"type": "function", "name": "get", "parameters": object_of(**{name: STRING})}
        return {"type": "namespace", "name": name, "description": name, "tools": [member]}

    call = {"type": "function_call", "call_id": "a", "name": "get", "namespace": "pay"}
    history = {"input": [user(), call], "tools": [namespace("crm"), namespace("pay")]}
    body, codes = run(history, target)
    rules.check_rules(target, body)
    if target == "openai-responses":
        assert body["tools"] == history["tools"]
    else:
        tools = rules.tools(body)
        assert len(tools) == 2 and "name_changed" in codes
        assert tools[rules.calls(target, body)[0].name] == object_of(pay=STRING)


def test_a_stand_in_name_reaches_the_providers_own_fields():
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "a.b"}}]}
    history = chat(
        *(user(), calling("a", name="a.b"), answer("a") | {"name": "a.b"}),
        tools=[tool("a.b")],
        tool_choice={"type": "allowed_tools", "allowed_tools": allowed},
    )
    body, _ = run(history, "openai-chat", "m")
    (stand_in,) = rules.tools(body)
    assert body == json.loads(json.dumps(history).replace("a.b", stand_in))

    config = {"mode": "ANY", "allowedFunctionNames": ["9 lives", "g"]}
    declarations = [
        {"name": name, "parametersJsonSchema": object_of()} for name in ("9 lives", "g")
    ]
    history = {"contents": "Go.", "tools": [{"functionDeclarations": declarations}]}
    body, _ = run(history | {"toolConfig": {"functionCallingConfig": config}}, "gemini")
    allowed = body["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"]
    assert allowed == list(rules.tools(body)) != config["allowedFunctionNames"]


def test_an_empty_setting_that_turns_something_on_is_missed():
    assert run(chat(user(), web_search_options={}), "gemini")[1] == ["setting_dropped"]
    assert run(chat(user(), metadata={}), "gemini")[1] == []


@pytest.mark.parametrize(
    ("target", "history"),
    [
        ("openai-responses", {"input": "Go.", "prompt": {"id": "pmpt_1"}}),
        ("anthropic", chat(user(), system="Hi.", mcp_servers=[{"name": "s"}])),
        ("gemini", {"contents": "Go.", "cachedContent": "cachedContents/1"}),
        ("bedrock-converse", {"messages": [user([{"text": "Go."}])], "promptVariables": {"a": {}}}),
    ],
)
def test_a_count_says_what_part_of_the_prompt_it_leaves_out(target, history):
    assert run(history, target)[1] == []
    assert run(history, target, count=True, vertex=True)[1] == ["setting_dropped"]
