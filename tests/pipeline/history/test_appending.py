"""Envelopes from the engine, appended to a transcript."""

import json
import runpy

import pytest

import toolwire
from fuzz.envelopes import feed_value
from tests.support import ROOT
from tests.support import request_rules as rules
from tests.support.conversations import chat, tool, user
from tests.support.request_checks import exact
from toolwire.engine import Engine
from toolwire.history import (
    HistoryError,
    Reasoning,
    Turn,
    append_call,
    append_result,
    append_text,
    append_turn,
    encode_transcript,
    project,
    read_transcript,
)
from toolwire.outputs import Emitted
from toolwire.settings import Settings
from toolwire_codecs.targets import legal_name

START = read_transcript(json.dumps(chat(user(), tools=[tool("f"), tool("files.read")])))
each_target = pytest.mark.parametrize("target", rules.TARGETS)


def emitted(response):
    engine = Engine(Settings(targets=rules.TARGETS))
    feed_value(engine, json.dumps({"stream": "s", "data": response, "end": True}).encode(), 0)
    return [output for output in engine.take() if isinstance(output, Emitted)]


def chat_calls(*texts, name="f", choices=1):
    calls = [
        {"id": f"f.x:{index}", "type": "function", "function": {"name": name, "arguments": text}}
        for index, text in enumerate(texts)
    ]
    choice = {"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"}
    listed = [{"index": index, **choice} for index in range(choices)]
    return emitted({"id": "r", "object": "chat.completion", "choices": listed})


def request(transcript, target):
    return exact(project(transcript, target, "model").encode())


@each_target
@pytest.mark.parametrize("form", ["envelope", "encoded"])
def test_history_and_envelopes_agree_on_calls_and_errors(target, form):
    outputs = chat_calls('{"n":0.10000000000000000001}', "[1]", '{"cut', "x" * 5000)[:-1]
    transcript = START
    for output in outputs:
        good = output.envelope.status == "ok"
        transcript = append_call(transcript, getattr(output, form), "ok" if good else None)
    body = request(transcript, target)
    rules.check_rules(target, body)
    envelopes = [exact(output.encoded) for output in outputs]
    assert [call.whole for call in rules.calls(target, body)] == [
        envelope["providers"][target] for envelope in envelopes
    ]
    retries = [envelope["retry"][target] for envelope in envelopes[2:]]
    if target == "mistral":  # the tool's name is optional there
        retries = [{k: v for k, v in retry.items() if k != "name"} for retry in retries]
    assert [result.whole for result in rules.results(target, body)[2:]] == retries
    assert len(START.turns) == 1


def test_a_typed_envelope_lends_its_arguments():
    envelope = chat_calls('{"n":1}')[0].envelope
    (call,) = rules.calls("anthropic", project(append_call(START, envelope), "anthropic", "m").body)
    assert call.value is envelope.call.arguments


@each_target
def test_a_thought_signature_goes_back_to_gemini_alone(target):
    part = {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "c2ln+/8="}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    output = emitted({"candidates": [candidate]})[0]
    transcript = append_result(append_call(START, output.encoded), output.envelope.call.id, "ok")
    body = request(append_text(transcript, "user", "Thanks."), target)
    rules.check_rules(target, body)
    assert ("c2ln+/8=" in json.dumps(body)) == (target == "gemini")
    assert "no result" not in json.dumps(body)
    assert rules.calls(target, body)[0].whole == exact(output.encoded)["providers"][target]


def test_a_call_by_a_stand_in_name_is_kept_under_the_original():
    output = chat_calls("{}", name=legal_name("files.read", "openai-chat"))[0]
    body = request(append_call(START, output.encoded, "ok"), "gemini")
    assert rules.calls("gemini", body)[0].name == "files.read"


def test_a_repeat_another_choice_and_an_end_envelope_are_refused():
    first, other, end = (output.encoded for output in chat_calls("{}", choices=2))
    transcript = append_call(START, first)
    for envelope, complaint in ((first, "already"), (other, "choice"), (end, "no call envelope")):
        with pytest.raises(HistoryError, match=complaint):
            append_call(transcript, envelope)


def test_a_lone_surrogate_in_a_result_is_replaced_and_reported():
    transcript = append_call(START, chat_calls("{}")[0].encoded, "half \ud83d")
    projection = project(transcript, "gemini", "model")
    assert "half \ufffd".encode() in projection.encode()
    assert [each.code for each in projection.diagnostics] == ["surrogate_replaced"]


def test_the_example_fails_over_with_the_whole_history(capsys):
    example = runpy.run_path(str(ROOT / "examples/failover.py"))
    example["main"]()
    body = json.loads(capsys.readouterr().out)
    rules.check_rules("anthropic", body)
    assert [call.name for call in rules.calls("anthropic", body)] == ["find_order", "refund"]
    assert rules.results("anthropic", body)[-1].value == "Refunded 12.50 on order A-17."


def call_0(response, arguments="{}"):
    call = {"id": "call_0", "type": "function", "function": {"name": "f", "arguments": arguments}}
    choice = {"index": 0, "message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
    body = {"id": response, "object": "chat.completion", "choices": [choice]}
    return next(iter(toolwire.parse(body)))


def answers(transcript, target):
    """What each call is told, in the order of the calls, after the transcript has been saved."""
    body = request(read_transcript(encode_transcript(transcript)), target)
    rules.check_rules(target, body)
    told = {result.id: str(result.value) for result in rules.results(target, body)}
    return [told[call.id] for call in rules.calls(target, body)]


@each_target
def test_a_result_goes_to_its_own_call_when_two_responses_share_an_id(target):
    paid = call_0("a")
    transcript = append_call(append_call(START, paid), call_0("b"), "for B")
    first, second = answers(transcript, target)
    assert "may or may not have run" in first and "for B" in second
    for name in (paid, paid.id, "call_0"):
        first, second = answers(append_result(transcript, name, "for A"), target)
        assert "for A" in first and "for B" in second


@each_target
def test_a_rejection_is_never_told_to_another_call(target):
    rejected = call_0("b", '{"cut')
    first, second = answers(append_call(append_call(START, call_0("a")), rejected), target)
    assert "may or may not have run" in first and rejected.error.message[:20] in second


def test_a_late_result_does_not_answer_a_later_call_with_its_id():
    early = call_0("a")
    transcript = append_call(append_text(append_call(START, early), "user", "Hm?"), call_0("b"))
    transcript = append_result(transcript, early, "for A")
    assert not any("for A" in told for told in answers(transcript, "anthropic"))
    assert b"for A" in project(transcript, "anthropic", "m").encode()


def test_an_id_that_two_open_responses_share_is_reported():
    transcript = append_call(append_call(START, call_0("a")), call_0("b"))
    projection = project(append_result(transcript, "call_0", "whose?"), "openai-chat", "m")
    assert "paired_by_order" in [each.code for each in projection.diagnostics]


@each_target
@pytest.mark.parametrize(
    "output",
    [
        *({"cents": 5}, [], [1], 0, False, OSError("no"), {"text": "x" * 1_000_000}),
        {"content": [{"type": "text", "text": "declined"}], "isError": True},
    ],
    ids=lambda output: repr(output)[:20],
)
def test_history_and_tool_results_say_the_same_of_any_output(target, output):
    envelope = call_0("a")
    (result,) = rules.results(target, request(append_call(START, envelope, output), target))
    assert result.whole == toolwire.tool_results(envelope, output)[target]


def test_output_that_is_not_json_is_a_history_error():
    with pytest.raises(HistoryError, match="cannot be sent"):
        append_call(START, call_0("a"), object())


def test_reasoning_text_and_a_call_make_one_message():
    thought = Turn("assistant", (Reasoning("Hm.", origin="openai-chat"),), origin="openai-chat")
    transcript = append_text(append_turn(START, thought), "assistant", "Paying.")
    transcript = append_call(transcript, call_0("a"), "ok")
    assert [turn.role for turn in transcript.turns] == ["user", "assistant", "user"]
    message = request(transcript, "openai-chat")["messages"][1]
    assert (message["reasoning_content"], message["content"]) == ("Hm.", "Paying.")
    assert len(message["tool_calls"]) == 1


def test_a_result_repeats_the_toolset_of_its_call():
    block = {"type": "tool_use", "id": "t", "name": "f", "input": {}, "toolset_name": "browser"}
    message = {"type": "message", "id": "m", "content": [block], "stop_reason": "tool_use"}
    envelope = emitted(message)[0].encoded
    for result in ("ok", None):
        transcript = append_call(START, envelope, result)
        assert json.dumps(request(transcript, "anthropic")).count('"toolset_name": "browser"') == 2
        assert "browser" not in json.dumps(request(transcript, "gemini"))


def test_the_sample_of_format_2_keeps_its_links():
    saved = (ROOT / "tests/samples/transcript-v2.json").read_bytes()
    transcript = read_transcript(saved)
    assert json.loads(encode_transcript(transcript)) == json.loads(saved)
    assert answers(transcript, "anthropic") == ["for A", "for B"]
