"""Odd input gets a replayable form or a clear error."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ROOT
from tests.support import request_rules as rules
from tests.support.conversations import answer, assistant, calling, chat, tool, user
from tests.support.request_checks import ROUTES, run
from toolwire.history import HistoryError, encode_transcript, project, read_transcript

TESTS = ROOT / "tests"
SAMPLES = [
    *sorted(TESTS.glob("pipeline/history/bodies/*.json")),
    TESTS / "samples/transcript-v1.json",
]
HISTORY = chat(user(), calling("a"), answer("a"))


def anthropic_with(arguments):
    call = {"type": "tool_use", "id": "a", "name": "f", "input": "HERE"}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
    return json.dumps(chat(user(), assistant([call]), user([result]))).replace('"HERE"', arguments)


@pytest.mark.parametrize(
    "text", ['{"a":1,"a":2}', "[" * 129 + "]" * 129, "[" * 500 + "]" * 500, "9" * 5000]
)
def test_arguments_that_the_decoder_refuses_are_kept_as_text(text):
    for request in (anthropic_with(text), chat(user(), calling("a", arguments=text), answer("a"))):
        kept = read_transcript(request if isinstance(request, str) else json.dumps(request))
        assert json.loads(bytes(kept.turns[1].parts[0].arguments.json)) == text
        body, codes = run(request, "anthropic")
        assert rules.calls("anthropic", body)[0].value["_raw"].startswith(text[:100])
        assert codes == ["broken_arguments"]


@pytest.mark.parametrize("text", ['{"a": "cut', '{"a": NaN}', '{"a": "\\ud800"}', "[" * 100_000])
def test_broken_argument_text_is_replayable_on_its_own_provider(text):
    body, codes = run(chat(user(), calling("a", arguments=text), answer("a")), "openai-chat")
    rules.check_rules("openai-chat", body)
    assert codes == ["broken_arguments"]


def test_lone_surrogates_are_replaced_and_reported():
    body, codes = run(chat(user("\ud83d \U0001f600 \\ud83d \udc00")), "gemini")
    assert body["contents"][0]["parts"] == [{"text": "\ufffd \U0001f600 \\ud83d \ufffd"}]
    assert codes == ["surrogate_replaced"]


@pytest.mark.parametrize("target", rules.TARGETS)
def test_numbers_keep_every_digit_in_results_and_schemas(target):
    digits = "12345678901234567890.12345678901234567890"
    schema = {"anyOf": [{"properties": {"a": {"maximum": "HERE"}}}]}
    request = chat(user(), calling("a"), answer("a", {"n": "HERE"}), tools=[tool("f", schema)])
    transcript = read_transcript(json.dumps(request).replace('"HERE"', digits))
    saved = read_transcript(encode_transcript(transcript))
    assert project(saved, target, "model").encode().count(digits.encode()) == 2


@pytest.mark.parametrize(
    "framed",
    [
        {"source": {}, "body": HISTORY},
        {"request": {"body": json.dumps(HISTORY)}},
        {"custom_id": "1", "params": HISTORY},
    ],
)
def test_a_body_is_found_inside_a_log_record(framed):
    assert read_transcript(json.dumps(framed)) == read_transcript(json.dumps(HISTORY))


def test_a_bare_list_of_messages_is_a_conversation():
    whole = read_transcript(json.dumps(HISTORY))
    assert read_transcript(json.dumps(HISTORY["messages"])).turns == whole.turns


@pytest.mark.parametrize(
    ("request_", "origin"),
    [
        (chat(user()), "openai-chat"),
        (chat(user(), model="claude-opus-4-6"), "anthropic"),
        (chat(user(), system="Be brief."), "anthropic"),
        (chat(user(), calling("a"), model="claude-opus-4-6", thinking={}), "openai-chat"),
        ({"messages": [user([{"text": "Go."}])]}, "bedrock-converse"),
        ({"input": "Go."}, "openai-responses"),
    ],
)
def test_the_dialect_is_told_from_the_content(request_, origin):
    assert read_transcript(json.dumps(request_)).origin == origin


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        (b"", "empty"),
        (b'{\n"messages": [}', "line 2"),
        (b'{"messages": []}\n{"messages": []}', "line 2: expected one"),
        (b'{"messages": "\xff"}', "not UTF-8"),
        (b'{"messages": [], "top_p": NaN}', "NaN is not JSON"),
        (b"7", "expected a JSON object"),
        (b'{"choices": []}', "neither a request nor a transcript"),
        (b'{"messages": [{"role": "robot"}]}', "/messages/0/role: expected one of"),
        (b'{"messages": [{"role": "user", "content": "a", "content": "b"}]}', "two different"),
        (b'{"contents": [{"parts": [{"text": 1}]}]}', "/contents/0/parts/0/text: expected a str"),
        (b'{"toolwire_transcript": 3}', "version 3"),
        (b'{"toolwire_transcript": 1, "transcript": {"turnz": []}}', "damaged"),
        (anthropic_with("[" * 100_000 + "]" * 100_000), "nested too deeply"),
        (json.dumps(HISTORY | {"tools": [{"name": "f", "input_schema": {}}]}), "mixes the shapes"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_what_cannot_be_read_is_named(document, complaint):
    with pytest.raises(HistoryError, match=complaint):
        read_transcript(document)


def test_a_named_source_settles_a_mixed_body_and_a_wrong_one_is_refused():
    mixed = json.dumps(HISTORY | {"inferenceConfig": {}})
    assert read_transcript(mixed, "openai-chat").origin == "openai-chat"
    with pytest.raises(HistoryError, match="no gemini request"):
        read_transcript(mixed, "gemini")


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(max_examples=200)
@given(
    st.sampled_from(SAMPLES),
    st.integers(0, 10_000),
    st.sampled_from([None, True, 1.5, "", "x", [], [1], [{}], {}, {"a": []}]),
)
def test_any_value_anywhere_gives_a_request_or_a_clear_error(path, position, value):
    body = json.loads(path.read_bytes())
    found = list(places(body))
    holder, key = found[position % len(found)]
    holder[key] = value
    try:
        transcript = read_transcript(json.dumps(body))
        for target, count in ROUTES:
            assert json.loads(project(transcript, target, "model", count=count).encode())
    except HistoryError as error:
        assert str(error)


def test_a_foreign_content_block_does_not_hide_the_dialect():
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    history = chat(user(), calling("a") | {"content": [thinking]}, answer("a"))
    assert read_transcript(json.dumps(history)).origin == "openai-chat"


@pytest.mark.parametrize("role", ["function", "model", "USER", None])
def test_a_gemini_result_is_read_under_any_role(role):
    call = {"role": "model", "parts": {"functionCall": {"name": "f"}}}
    result = {"role": role, "parts": [{"functionResponse": {"name": "f", "response": {"a": 1}}}]}
    body, codes = run({"contents": [{"parts": [{"text": "Go."}]}, call, result]}, "openai-chat")
    assert (body["messages"][-1], codes) == (answer("call_1", '{"a":1}'), [])
