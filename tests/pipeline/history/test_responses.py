"""`append_response`: one stream's envelopes as one assistant turn, and its results."""

import json

import pytest

import toolwire
from tests.support.engine import DONE, dumps
from tests.support.streams import Call, chunk, entry
from tests.support.text_calls import HERMES, HERMES_TIDE, TOOLS, WRITTEN
from tests.support.whole_replies import DIALECTS, PAY, SIGNATURE, streamed_reply
from toolwire.history import (
    HistoryError,
    Text,
    Transcript,
    Turn,
    append_call,
    append_response,
    append_result,
    encode_transcript,
    project,
    read_transcript,
)
from toolwire_codecs.providers import REQUEST_TARGETS, SOURCES
from toolwire_codecs.targets import TARGETS

QUESTION = Transcript(turns=(Turn("user", (Text("Pay."),)),))
BROKEN = Call("pay", '{"n":}', "call_2")


def envelopes_of(events, **options):
    body = "".join(f"data: {e if e == DONE else dumps(e)}\n\n" for e in events).encode()
    return list(toolwire.parse(body, **{"turns": True} | options))


def reply(dialect="anthropic", calls=(PAY,), **options):
    return envelopes_of(streamed_reply(dialect, calls=calls), **options)


def request(transcript, target="anthropic", **options):
    return json.loads(project(transcript, target, "m", **options).encode())


def answers(transcript, **options):
    blocks = request(transcript, **options)["messages"][2]["content"]
    return [(each["tool_use_id"], each["content"], each.get("is_error", False)) for each in blocks]


def result_record(call, target, output, outcome="ok"):
    shape = toolwire.tool_results(call, output, is_error=outcome != "ok")[target]
    head = {"v": 1, "kind": "result", "id": call.id, "stream": call.stream, "choice": call.choice}
    return head | {"index": 0, "tool": "pay", "outcome": outcome, "providers": {target: shape}}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_reasoning_goes_back_only_to_its_provider_and_the_rest_to_all(dialect):
    call, _ = envelopes = reply(dialect)
    transcript = append_response(QUESTION, envelopes, {call.id: "Paid."})
    assert [turn.role for turn in transcript.turns] == ["user", "assistant", "user"]
    assert read_transcript(encode_transcript(transcript)) == transcript
    for target in REQUEST_TARGETS:
        body = project(transcript, target, "m").encode()
        assert (body.count(b"Paying."), body.count(b"Paid.")) == (1, 1)
        assert body.count(b"Hmm.") == (target == dialect)
        assert body.count(SIGNATURE.encode()) == (target == dialect != "openai-chat")


@pytest.mark.parametrize("dialect", SOURCES)
def test_a_provider_takes_its_own_reply_back_unchanged(dialect):
    call, _ = envelopes = reply(dialect)
    transcript = append_response(QUESTION, envelopes, {call.id: "Paid."})
    codes = {each.code for each in project(transcript, dialect, "m", max_tokens=99).diagnostics}
    assert codes <= {"tool_added"}


def test_responses_gets_its_items_with_their_ids():
    items = request(append_response(QUESTION, reply("openai-responses")), "openai-responses")[
        "input"
    ]
    assert [item.get("id") for item in items[1:4]] == ["rs_1", "msg_1", "fc_call_1"]
    assert items[2]["content"] == [{"type": "output_text", "text": "Paying.", "annotations": []}]


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning": "Hmm."},
        {"reasoning_content": "Hmm."},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "Hmm.", "index": 0}]},
        {
            "reasoning": "Hmm.",
            "reasoning_details": [
                {"type": "reasoning.text", "text": "Hmm.", "signature": "s"},
                {"type": "reasoning.encrypted", "data": "a", "id": "1"},
                {"type": "reasoning.encrypted", "data": "b", "id": "2"},
            ],
        },
        {
            "reasoning_content": "Hmm.",
            "thinking_blocks": [
                {"type": "redacted_thinking", "data": "a"},
                {"type": "thinking", "thinking": "Hmm.", "signature": "s"},
            ],
        },
        {"extra_content": {"google": {"thought_signature": "s"}}},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]},
                {"type": "text", "text": "Yes."},
            ]
        },
    ],
)
def test_a_chat_server_gets_its_reasoning_in_its_own_field(fields):
    message = {"role": "assistant", "content": "Yes."} | fields
    transcript = append_response(QUESTION, envelopes_of([chunk(**message, finish="stop")]))
    assert request(transcript, "openai-chat")["messages"][1] == message


@pytest.mark.parametrize(
    "form",
    [
        iter,
        lambda typed: [toolwire.to_json(each) for each in typed],
        lambda typed: [json.loads(toolwire.to_json(each)) for each in typed],
        lambda typed: [json.dumps(json.loads(toolwire.to_json(e)), indent=1) for e in typed],
        lambda typed: b"\n".join(map(toolwire.to_json, typed)).decode(),
        lambda typed: [*reversed(typed), *typed],
    ],
)
def test_envelopes_may_come_in_any_form_and_order(form):
    typed = reply("openai-responses", (PAY, BROKEN), progress=True)
    assert append_response(QUESTION, form(typed)) == append_response(QUESTION, typed)


@pytest.mark.parametrize(
    "output", ["Paid.", {"n": 1}, [], None, 0, ValueError("No"), "x" * 2_000_000], ids=type
)
def test_a_result_says_what_tool_results_says(output):
    call, _ = envelopes = reply()
    expected = toolwire.tool_results(call, output)["anthropic"]
    for key in (call.id, call.call.id):
        transcript = append_response(QUESTION, envelopes, {key: output})
        assert request(transcript)["messages"][2]["content"] == [expected]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("outcome", ["ok", "unknown"])
def test_an_executor_s_results_are_matched_by_envelope_id(target, outcome):
    first, second, end = reply(calls=(PAY, PAY._replace(id="call_2")))
    records = [result_record(second, target, "B", outcome), result_record(first, target, "A")]
    typed = toolwire.decode_envelope(json.dumps(records[0]))
    transcript = append_response(QUESTION, [first, *records, second, end, typed])
    assert answers(transcript) == [("call_1", "A", False), ("call_2", "B", outcome != "ok")]


@pytest.mark.parametrize(("model", "kept"), [("gpt-5", True), ("deepseek", False)])
def test_openai_gets_odd_item_ids_only_if_they_came_with_one_of_its_models(model, kept):
    text = dumps(streamed_reply("openai-responses")).replace('"m"', f'"{model}"')
    events = json.loads(text.replace("rs_1", "odd_1").replace("msg_1", "odd_2"))
    transcript = append_response(QUESTION, envelopes_of(events))
    body = project(transcript, "openai-responses", "gpt-5").encode()
    assert (b"odd_1" in body, b"odd_2" in body, b"Paying." in body) == (kept, kept, True)
    assert json.loads(encode_transcript(transcript))["toolwire_transcript"] == 2


def test_a_rejected_call_gets_its_retry():
    good, bad, _ = envelopes = reply(calls=(PAY, BROKEN))
    retry = bad.retry["anthropic"]["content"]
    transcript = append_response(QUESTION, envelopes, {good.id: "Paid."})
    assert answers(transcript) == [("call_1", "Paid.", False), ("call_2", retry, True)]


def test_one_choice_is_appended():
    events = [
        chunk(entry(0, "a", "pay", "{}"), finish="tool_calls"),
        chunk(content="No", choice=1, finish="stop"),
    ]
    (turn,) = append_response(QUESTION, envelopes_of(events), choice=1).turns[1:]
    assert (turn.choice, [part.text for part in turn.parts]) == (1, ["No"])


@pytest.mark.parametrize(
    "envelopes",
    [
        lambda: reply(turns=False),
        lambda: reply()[:-1],
        lambda: reply(settings=toolwire.Settings(max_turn_bytes=300)),
        lambda: envelopes_of(streamed_reply("anthropic")[:3]),
    ],
)
def test_an_incomplete_turn_is_reported_by_every_projection(envelopes):
    diagnostics = project(append_response(QUESTION, envelopes()), "gemini", "m").diagnostics
    assert ("turn_incomplete", "/turns/1") in [(each.code, each.path) for each in diagnostics]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda call, end: ([end],), "1 call envelopes, and 0"),
        (lambda call, end: ([],), "no call or end"),
        (lambda call, end: (end,), "not one"),
        (lambda call, end: ([call, {"v": 2}],), "no envelope"),
        (lambda call, end: ([call, object()],), "no envelope"),
        (lambda call, end: ([call, *reply(stream="other")],), "several streams"),
        (lambda call, end: ([call, end], {"typo": 1}), "typo"),
        (lambda call, end: ([call, end], ["Paid."]), "must map"),
        (lambda call, end: ([call, end, result_record(call, "mcp", 1) | {"id": "x"}],), "'x'"),
    ],
)
def test_a_mistake_gets_a_clear_error(arguments, cause):
    with pytest.raises(HistoryError, match=cause):
        append_response(QUESTION, *arguments(*reply()))


def test_calls_cannot_be_appended_twice():
    with pytest.raises(HistoryError, match="already"):
        append_response(append_response(QUESTION, reply()), reply())


def polling(*names):
    calls = [{"function": {"name": name, "arguments": {}}} for name in names]
    response = {"model": "m", "message": {"tool_calls": calls}, "done": True}
    return list(toolwire.parse(response, turns=True))


def test_a_response_with_no_id_may_come_again_once_it_is_answered():
    whole = one_by_one = QUESTION
    for state in ("running", "running", "done"):
        *calls, end = polling("status", "log")
        whole = append_response(whole, [*calls, end], {call.id: state for call in calls})
        for call in calls:
            one_by_one = append_call(one_by_one, call, state)
    assert request(whole) == request(one_by_one)
    messages = request(whole)["messages"]
    for uses, results in zip(messages[1::2], messages[2::2], strict=True):
        assert [r["tool_use_id"] for r in results["content"]] == [u["id"] for u in uses["content"]]
    told = [result["content"] for message in messages[2::2] for result in message["content"]]
    assert told == ["running"] * 4 + ["done"] * 2


def test_a_repeat_is_refused_while_it_is_open_or_if_its_stream_has_an_id():
    with pytest.raises(HistoryError, match="already"):
        append_response(append_response(QUESTION, polling("status")), polling("status"))
    with pytest.raises(HistoryError, match="unique `stream`"):
        append_response(append_response(QUESTION, reply(), {"call_1": "Paid."}), reply())


def written(text, mode="recover", dialect="openai-chat"):
    events = streamed_reply(dialect, words=[text], calls=())
    envelopes = envelopes_of(events, tools=TOOLS, settings=toolwire.Settings(text_calls=mode))
    return append_response(QUESTION, envelopes)


@pytest.mark.parametrize("markup", WRITTEN.values(), ids=WRITTEN)
def test_a_recovered_call_is_not_also_sent_as_text(markup):
    for prose in ("", "Paying.", "<think>Pay.</think>", f"Not this:\n~~~\n{markup}\n~~~\nThis."):
        transcript = written(f"{prose}\n{markup}\n{HERMES_TIDE}\n")
        message = request(transcript, "openai-chat")["messages"][1]
        assert message.get("content", "") == prose
        assert [call["function"]["name"] for call in message["tool_calls"]] == ["pay", "get_tide"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_target_gets_a_recovered_call_once(dialect):
    transcript = written(HERMES, dialect=dialect)
    for target in REQUEST_TARGETS:
        assert project(transcript, target, "m").encode().count(b"Ann") == 1


@pytest.mark.parametrize("name", ["hermes", "llama-bare", "kimi", "mistral", "gemma"])
def test_a_rejected_call_keeps_its_text_and_has_its_own_arguments(name):
    text, use = request(written(WRITTEN[name], "reject"))["messages"][1]["content"]
    assert (text["text"], use["input"]) == (WRITTEN[name], {"to": "Ann", "cents": 250})


def test_a_recovered_call_that_is_invalid_has_its_own_arguments():
    (use,) = request(written(HERMES.replace("250", '"many"')))["messages"][1]["content"]
    assert use["input"] == {"to": "Ann", "cents": "many"}


def test_a_later_result_may_name_its_call_by_an_envelope_in_any_form():
    call, _ = envelopes = reply()
    waiting, data = append_response(QUESTION, envelopes), toolwire.to_json(call)
    for form in (call, call.id, data, data.decode(), json.loads(data)):
        assert answers(append_result(waiting, form, "Paid.")) == [("call_1", "Paid.", False)]
    with pytest.raises(HistoryError, match="no call envelope"):
        append_result(waiting, None, "Paid.")
