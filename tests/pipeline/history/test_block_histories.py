"""Faults that only Anthropic's and Bedrock's content blocks can hold."""

import json

import pytest

from tests.support import request_rules as rules
from tests.support.conversations import assistant, chat, user
from tests.support.request_checks import run

each_target = pytest.mark.parametrize("target", rules.TARGETS)


def anthropic_call(**fields):
    block = {"type": "tool_use", "id": "a", "name": "f", **fields}
    return chat(user(), assistant([block]))


def bedrock_call(*content, **fields):
    call = {"toolUse": {"toolUseId": "a", "name": "f", **fields}}
    result = {"toolResult": {"toolUseId": "a", "content": list(content)}}
    return {"messages": [user([{"text": "Go."}]), assistant([call]), user([result])]}


@each_target
@pytest.mark.parametrize("history", [anthropic_call, bedrock_call])
@pytest.mark.parametrize(
    ("fields", "sent", "code"),
    [({"input": None}, {"_raw": None}, "wrapped_arguments"), ({}, {}, "empty_arguments")],
)
def test_null_and_missing_arguments_stay_apart(target, history, fields, sent, code):
    body, codes = run(history(**fields), target)
    value = rules.calls(target, body)[0].value
    assert (json.loads(value) if isinstance(value, str) else value) == sent
    assert code in codes


@pytest.mark.parametrize(
    ("block", "sent", "code"),
    [({"json": None}, "null", "result_as_text"), ({"text": ""}, "(no output)", "empty_result")],
)
def test_a_result_that_bedrock_refuses_is_mended_for_it(block, sent, code):
    body, codes = run(bedrock_call(block, input={}), "bedrock-converse")
    assert body["messages"][2]["content"][0]["toolResult"]["content"] == [{"text": sent}]
    assert code in codes


def test_an_opening_system_message_never_stays_among_anthropics_messages():
    history = chat({"role": "system", "content": "Be brief."}, user(), model="claude-sonnet-4-5")
    body, codes = run(history, "anthropic")
    assert (body["system"], codes) == ([{"type": "text", "text": "Be brief."}], [])
    body, codes = run(history | {"system": "Be kind."}, "anthropic")
    assert [block["text"] for block in body["system"]] == ["Be kind.", "Be brief."]
    assert (body["messages"], codes) == ([user()], ["role_changed"])


@pytest.mark.parametrize(
    "block",
    [
        {"type": "search_result", "content": [{"type": "text", "text": "y" * 400}]},
        {
            "type": "document",
            "source": {"type": "text", "media_type": "text/plain", "data": "y" * 400},
        },
    ],
)
def test_content_that_is_sent_as_text_counts_towards_a_results_limit(block):
    history = anthropic_call(input={})
    history["messages"].append(
        user([{"type": "tool_result", "tool_use_id": "a", "content": [block]}])
    )
    body, _ = run(history, "openai-chat", max_result_bytes=200)
    sent = body["messages"][-1]["content"]
    assert len(sent) <= 200 and json.loads(sent)["size"] == 400


@pytest.mark.parametrize(
    ("model", "kept"), [("moonshot.kimi-k2", True), ("anthropic.claude", False)]
)
def test_claude_on_bedrock_takes_fewer_ids_than_its_other_models(model, kept):
    history = json.dumps(bedrock_call({"text": "ok"}, input={})).replace('"a"', '"functions.f:0"')
    body, _ = run(history, "bedrock-converse", model)
    rules.check_rules("bedrock-converse", body)
    assert ("functions.f:0" in json.dumps(body)) == kept
