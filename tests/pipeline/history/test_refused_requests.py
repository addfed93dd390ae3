"""Requests that providers are reported to refuse, and their neighbours that they take."""

import base64
import json

import jsonschema
import pydantic
import pytest

from tests.support import request_rules as rules
from tests.support.conversations import answer, assistant, calling, chat, tool, user
from tests.support.request_checks import run
from tests.support.sdk_types import check_request
from toolwire.history import HistoryError, project, read_transcript, replace_tools

each_target = pytest.mark.parametrize("target", rules.TARGETS)
BEDROCK, RESPONSES = "bedrock-converse", "openai-responses"
CLAUDE = "us.anthropic.claude-sonnet-4-5"
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(8)).decode()
CENTS = {"type": "object", "properties": {"cents": {"type": "integer"}}}
CALL = {"type": "tool_use", "id": "a", "name": "f", "input": {}}


def text(words="Go.", **fields):
    return {"type": "text", "text": words, **fields}


def image(media_type="image/png"):
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": PNG}}


def pdf(name="plan.pdf"):
    data = "data:application/pdf;base64,JVBERi0x"
    return {"type": "file", "file": {"filename": name, "file_data": data}}


def answered(**fields):
    result = {"type": "tool_result", "tool_use_id": "a", "content": "declined", **fields}
    return chat(user(), assistant([CALL]), user([result]), tools=[{"name": "f"}])


# Errors


@pytest.mark.parametrize(
    ("error", "failed"),
    [(0, False), (0.0, False), ([], False), ({}, False), (None, False), (1, True), ("0", True)],
)
def test_an_empty_error_member_is_no_error(error, failed):
    made = {"role": "model", "parts": [{"functionCall": {"name": "f"}}]}
    given = {"parts": [{"functionResponse": {"name": "f", "response": {"error": error}}}]}
    body, _ = run({"contents": [{"parts": [{"text": "Go."}]}, made, given]}, "anthropic")
    assert rules.results("anthropic", body)[0].whole.get("is_error", False) is failed


def test_a_failed_status_is_an_error_everywhere_and_goes_home_as_it_came():
    request = answered(status="failed")
    assert read_transcript(json.dumps(request)).turns[-1].parts[0].is_error
    assert run(request, "anthropic")[0]["messages"] == request["messages"]
    for source in (request, chat(user(), calling("a"), answer("a") | {"status": "error"})):
        body, codes = run(source, "gemini")
        assert list(rules.results("gemini", body)[0].value) == ["error"]
        assert "field_dropped" not in codes
    body, _ = run(answered(status="failed", is_error=True), "anthropic")
    assert len(rules.results("anthropic", body)[0].whole.keys() & {"status", "is_error"}) == 1


@pytest.mark.parametrize(
    ("target", "model", "is_error", "moved"),
    [
        ("anthropic", "claude", True, True),
        ("anthropic", "claude", False, False),
        (BEDROCK, CLAUDE, True, True),
        (BEDROCK, "amazon.nova-pro-v1:0", True, False),
        (BEDROCK, "meta.llama4-scout", False, True),
    ],
)
def test_an_image_leaves_a_result_that_cannot_hold_it(target, model, is_error, moved):
    body, codes = run(answered(content=[text(), image()], is_error=is_error), target, model)
    rules.check_rules(target, body)
    assert json.dumps(body).count(PNG) == 1
    assert (PNG not in json.dumps(rules.results(target, body))) == moved == ("media_moved" in codes)


@each_target
def test_results_that_name_their_tool_find_it_among_calls_that_share_an_id(target):
    made = calling("a", name="pay")
    made["tool_calls"] += calling("a", name="balance")["tool_calls"]
    given = [answer("a", "seven") | {"name": "balance"}, answer("a", "declined")]
    body, _ = run(chat(user(), made, *given), target)
    told = {result.id: str(result.value) for result in rules.results(target, body)}
    pay, balance = (told[call.id] for call in rules.calls(target, body))
    assert "declined" in pay and "seven" in balance


# Files


@each_target
def test_a_media_type_is_made_to_match_the_bytes(target):
    body, codes = run(chat(user([text(), image("image/jpeg")])), target)
    assert "jpeg" not in json.dumps(body) and codes == ["media_type_changed"]
    assert run(chat(user([text(), image()])), target)[1] == []


@each_target
def test_a_file_keeps_its_name_or_the_loss_is_reported(target):
    body, codes = run(chat(user([text(), pdf()])), target)
    assert ("plan.pdf" in json.dumps(body)) != bool(codes)


def test_bedrocks_documents_get_text_and_names_of_their_own():
    document = {"document": {"format": "pdf", "name": "plan", "source": {"bytes": "JVBERi0x"}}}
    body, codes = run({"messages": [user([document, document])]}, BEDROCK)
    check_request(BEDROCK, body)
    first, second, words = body["messages"][0]["content"]
    assert first == document != second and words["text"]
    assert codes == ["text_added", "file_name_changed"]


@pytest.mark.parametrize(("part", "most"), [(pdf("plan"), 5), (image(), 20)])
def test_too_many_files_for_bedrock_are_reported(part, most):
    for count in (most, most + 1):
        _, codes = run(chat(user([text(), *[part] * count])), BEDROCK)
        assert ("over_limit" in codes) == (count > most)


# Turns


@pytest.mark.parametrize(
    ("target", "model", "refused"),
    [
        ("anthropic", "claude-sonnet-4-5-20250929", False),
        ("anthropic", "claude-sonnet-4-20250514", False),
        ("anthropic", "claude-3-7-sonnet-latest", False),
        ("anthropic", "claude-opus-5", True),
        (BEDROCK, "us.anthropic.claude-sonnet-4-6", True),
        ("openai-chat", "anthropic/claude-opus-4.6", True),
        ("openai-chat", "gpt-5", False),
        ("gemini", "gemini-3.5-flash", False),
        ("gemini", "gemini-3.8-flash", True),
        ("mistral", "mistral-large-latest", True),
    ],
)
def test_an_ending_on_the_assistant_is_reported_where_it_is_refused(target, model, refused):
    body, codes = run(chat(user(), assistant("[")), target, model)
    assert rules.blocks(target, body)[-1].role == "assistant"
    assert codes == (["ends_on_assistant"] if refused else [])


def test_mistral_gets_its_own_request_back():
    turns = (user(), calling("abcdefghi"), answer("abcdefghi"), user())
    request = chat(*turns, assistant("[") | {"prefix": True}, model="mistral-small-latest")
    assert run(request, "mistral", "mistral-small-latest") == (request, [])


def test_half_of_a_server_tools_pair_is_left_out_unless_it_is_still_open():
    call = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {}}
    result = {"type": "web_search_tool_result", "tool_use_id": "srv", "content": []}
    waiting = answered()["messages"][-1]
    for turns, kept in (
        ([assistant([text(), call]), user()], False),
        ([assistant([text(), result]), user()], False),
        ([assistant([call, result]), user()], True),
        ([assistant([call])], True),
        ([assistant([call, CALL]), waiting], True),
        ([assistant([call, CALL]), waiting, assistant([result, text()]), user()], True),
    ):
        body, codes = run(chat(user(), *turns, system="Hi."), "anthropic", "claude-opus-4-6")
        assert ("srv" in json.dumps(body), codes) == (kept, [] if kept else ["content_dropped"])


@pytest.mark.parametrize(
    ("model", "claude"),
    [
        ("claude-sonnet-4-5", True),
        ("vertex_ai/claude-sonnet-4-5", True),
        ("Claude-Sonnet-4.5", True),
        ("anthropic/sonnet", True),
        (CLAUDE, True),
        ("kimi-k2", False),
    ],
)
def test_every_host_knows_claude_by_the_same_names(model, claude):
    odd = "functions.f:0"
    call = {"type": "function_call", "call_id": odd, "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": odd, "output": "ok"}
    use = {"toolUse": {"toolUseId": odd, "name": "f", "input": {}}}
    result = {"toolResult": {"toolUseId": odd, "content": [{"text": "ok"}]}}
    for target, request in {
        RESPONSES: {"input": [user(), call, output]},
        BEDROCK: {"messages": [user([{"text": "Go."}]), assistant([use]), user([result])]},
    }.items():
        assert json.dumps(run(request, target, model)[0]).count(odd) == (0 if claude else 2)
    marked = chat(user([text(cache_control={"type": "ephemeral"})] * 5))
    assert run(marked, "openai-chat", model)[1] == (["cache_marks_dropped"] if claude else [])


def test_only_the_last_four_cache_marks_are_sent():
    mark = {"cache_control": {"type": "ephemeral"}}
    request = answered(content=[text(**mark)], **mark) | {"system": [text(**mark)]} | mark
    assert run(request, "anthropic")[1] == []
    request["tools"][0] |= mark
    body, codes = run(request, "anthropic")
    assert (json.dumps(body).count("cache_control"), codes) == (4, ["cache_marks_dropped"])
    assert "cache_control" not in body["tools"][0]
    body, _ = run(chat(user([text(**mark)] * 5)), "openai-chat", "anthropic/claude-opus-4.6")
    assert json.dumps(body).count("cache_control") == 4
    point = {"cachePoint": {"type": "default"}}
    body, codes = run({"messages": [user([{"text": "Go."}, point] * 6)]}, BEDROCK)
    assert body["messages"][0]["content"] == [{"text": "Go."}] * 2 + [{"text": "Go."}, point] * 4


@pytest.mark.parametrize(
    ("reasoning", "call_id", "settings", "sent"),
    [
        ({"id": "rs_1"}, "fc_1", {}, ["rs_1", "fc_1"]),
        ({"id": "rs_1"}, "item_1", {}, ["rs_1", None]),
        ({"id": "rs_1"}, "fc_" + "1" * 62, {}, ["rs_1", None]),
        ({"id": "rs_1"}, "fc_1", {"store": False}, [None]),
        ({"id": "rs_1", "encrypted_content": "e"}, "fc_1", {"store": False}, ["rs_1", "fc_1"]),
        ({"id": "item_1", "encrypted_content": "e"}, "fc_1", {}, [None, "fc_1"]),
        ({"id": "item_1"}, "fc_1", {}, [None]),
    ],
)
def test_openai_gets_only_the_item_ids_that_it_can_find(reasoning, call_id, settings, sent):
    call = {"type": "function_call", "id": call_id, "call_id": "a", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "a", "output": "ok"}
    items = [user(), {"type": "reasoning", "summary": [], **reasoning}, call, output]
    request = {"model": "grok-4", "input": items, **settings}
    body, codes = run(request, RESPONSES, "gpt-5")
    assert [item.get("id") for item in body["input"][1:-1]] == sent
    assert bool(codes) == (body["input"] != items)
    assert run(request, RESPONSES, "grok-4") == (request, [])


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content", "reasoning_details"])
def test_one_servers_reasoning_goes_to_another_only_with_a_word(field):
    request = chat(user(), assistant("Hi.") | {field: "Hm."}, user(), model="deepseek-reasoner")
    assert run(request, "openai-chat", "deepseek-chat")[1] == []
    body, codes = run(request, "openai-chat", "accounts/fireworks/models/glm-5")
    assert (body["messages"], codes) == (request["messages"], ["field_kept"])


@pytest.mark.parametrize(
    ("model", "temperature", "sent"),
    [
        (CLAUDE, 0.5, ["temperature"]),
        (CLAUDE, 1.5, ["topP"]),
        ("anthropic.claude-sonnet-4-20250514-v1:0", 0.5, ["temperature", "topP"]),
        ("amazon.nova-pro-v1:0", 0.5, ["temperature", "topP"]),
    ],
)
def test_newer_claude_models_get_one_sampling_setting(model, temperature, sent):
    body, codes = run(chat(user(), temperature=temperature, top_p=0.9), BEDROCK, model)
    assert list(body["inferenceConfig"]) == ["maxTokens", *sent]
    assert len(codes) == 2 - len(sent)


def test_claudes_own_request_gets_one_sampling_setting_too():
    request = chat(user(), system="Hi.", temperature=0.5, top_p=0.9)
    body, codes = run(request, "anthropic", "claude-haiku-4-5")
    assert ("top_p" in body, body["temperature"], codes) == (False, 0.5, ["setting_dropped"])


# Tools

MCP_TOOL = {"name": "f", "inputSchema": CENTS, "annotations": {"destructiveHint": True}}


@each_target
@pytest.mark.parametrize(
    "source",
    [
        chat(user(), tools=[MCP_TOOL]),
        chat(user(), tools=[{"type": "function", "function": MCP_TOOL}]),
        {"input": "Go.", "tools": [MCP_TOOL]},
        {"contents": "Go.", "tools": [MCP_TOOL]},
        {"contents": "Go.", "tools": [{"functionDeclarations": [MCP_TOOL]}]},
        {"messages": [user([{"text": "Go."}])], "toolConfig": {"tools": [MCP_TOOL]}},
        {"messages": [user([{"text": "Go."}])], "toolConfig": {"tools": [{"toolSpec": MCP_TOOL}]}},
    ],
)
def test_a_tool_in_mcps_shape_keeps_its_schema(source, target):
    body, codes = run(source, target)
    check_request(target, body)
    assert rules.tools(body) == {"f": CENTS} and "field_dropped" in codes


def test_a_providers_tool_and_a_clients_cannot_share_a_name():
    tools = [{"type": "web_search_20250305", "name": "f"}, {"name": "f", "input_schema": CENTS}]
    for given in (tools, tools[::-1]):
        body, codes = run(chat(user(), tools=given), "anthropic")
        assert (body["tools"], codes) == (given[:1], ["tool_dropped"])


@pytest.mark.parametrize("target", ["openai-chat", RESPONSES])
def test_openai_gets_properties_at_every_root(target):
    body, _ = run(chat(user(), tools=[tool()]), target, "gpt-4.1")
    assert rules.tools(body)["f"] == {"type": "object", "properties": {}}


@each_target
@pytest.mark.parametrize(
    ("old", "good", "bad"),
    [
        ({"type": "object", "properties": []}, {"a": {}}, {"a": 1}),
        ({"type": "int", "required": True}, {"a": 1}, {}),
        ({"type": ["str", "null"], "description": None}, {"a": None}, {"a": 1}),
        ({"minimum": 1, "exclusiveMinimum": True}, {"a": 2}, {"a": 0}),
        ({"items": [{"type": "string"}], "additionalItems": False}, {"a": ["x"]}, {"a": ["x", 1]}),
        (
            {"items": [{"type": "string"}, {"$ref": "#/properties/a/items/0"}]},
            {"a": ["x", "y"]},
            {"a": ["x", 1]},
        ),
    ],
)
def test_an_old_schema_is_sent_in_todays_words(target, old, good, bad):
    schema = {"type": "object", "properties": {"a": old}}
    schema["$schema"] = "http://json-schema.org/draft-04/schema#"
    body, codes = run(chat(user(), tools=[tool("f", schema)]), target)
    sent = rules.tools(body)["f"]
    jsonschema.Draft202012Validator.check_schema(sent)
    validator = jsonschema.Draft202012Validator(sent)
    assert validator.is_valid(good) and not validator.is_valid(bad)
    assert "schema_updated" in codes and "$schema" not in sent


class Refund(pydantic.BaseModel):
    cents: int


@each_target
def test_tools_can_be_replaced_with_any_that_parse_takes(target):
    choice = {"type": "function", "function": {"name": "old"}}
    start = read_transcript(json.dumps(chat(user(), tools=[tool("old")], tool_choice=choice)))
    for tools, names in (
        ([tool("f", CENTS), Refund], ["f", "Refund"]),
        ({"f": CENTS}, ["f"]),
        ({"tools": [MCP_TOOL]}, ["f"]),
        ([], []),
    ):
        body = json.loads(project(replace_tools(start, tools), target, "model").encode())
        check_request(target, body)
        assert list(rules.tools(body)) == names and "old" not in json.dumps(body)
        assert all("cents" in schema["properties"] for schema in rules.tools(body).values())
    assert replace_tools(start, [*start.tools, Refund]).tool_choice == start.tool_choice


def test_replaced_tools_keep_a_providers_own_and_refuse_nonsense():
    start = read_transcript(json.dumps(chat(user(), system="Hi.")))
    search = {"type": "web_search_20250305", "name": "web_search"}
    body = json.loads(project(replace_tools(start, [search]), "anthropic", "m").encode())
    assert body["tools"] == [search]
    with pytest.raises(HistoryError, match="a tool is a definition"):
        replace_tools(start, [7])
