"""Streams that look sound at a glance, but whose calls must not run or must not go unnoticed."""

import pytest

from tests.support.engine import DONE, Run, replay, toolbox, wrap
from tests.support.streams import (
    DIALECTS,
    Call,
    candidate,
    chunk,
    entry,
    response_body,
    response_item,
    streamed,
    whole,
)

PAY = Call("pay", '{"n":10}')
REFUND = Call("refund", '{"n":25}', "call_2")
OBJECT = {"type": "object", "properties": {"n": {"type": "integer"}}}
TOOLS = toolbox(pay=OBJECT, pay_all=OBJECT, refund=OBJECT)


def chat(*entries, **settings):
    events = [*(chunk(entry(*each)) for each in entries), chunk(finish="tool_calls"), DONE]
    return replay(events, **{"tools": TOOLS} | settings)


def test_a_call_that_took_its_neighbours_tail_does_not_run():
    run = chat(
        (0, "a", "refund"),
        (1, None, None, '{"n":25}'),
        (1, "b", "pay"),
        (2, None, None, '{"n":1000}'),
    )
    assert run.calls
    assert not run.runnable


def test_a_name_that_grows_is_one_call():
    assert chat((0, "a", "pay"), (0, None, "pay_all", '{"n":1}')).runnable == [
        ("pay_all", {"n": 1})
    ]


def test_a_whole_call_stands_beside_one_with_unsound_labels():
    run = chat((0, "a", "pay", '{"n":1}'), (1, "b", "refund"), (2, None, None, '{"n":2}'))
    assert run.runnable == [("pay", {"n": 1})]


@pytest.mark.parametrize("dialect", ["anthropic", "bedrock-converse", "cohere-v2"])
def test_text_under_a_stopped_block_is_not_taken(dialect):
    events = streamed(dialect, [Call("pay", ""), REFUND], size=99)
    (stray,) = [e for e in streamed(dialect, [PAY], size=99) if "10" in str(e).partition("n")[2]]
    place = next(at for at, event in enumerate(events) if "refund" in str(event))
    run = replay([*events[: place + 1], stray, *events[place + 1 :]])
    assert run.verdicts[0] == "ambiguous_fragments"


@pytest.mark.parametrize(
    ("dialect", "reason"),
    [
        ("anthropic", "max_tokens"),
        ("bedrock-converse", "max_tokens"),
        ("ollama-native", "length"),
    ],
)
def test_the_last_object_of_a_cut_off_whole_response_may_have_been_closed(dialect, reason):
    run = replay(whole(dialect, [PAY, REFUND], finish=reason))
    assert run.verdicts == ["ok", "truncated_arguments"]
    assert [call["finish"] for call in run.calls] == ["length", "length"]


@pytest.mark.parametrize("reason", ["SAFETY", "refusal", "guardrail_intervened", "ERROR", "3"])
def test_another_providers_reason_voids_chat_calls(reason):
    assert replay(streamed("openai-chat", [PAY], finish=reason)).verdicts == ["voided"]


def test_a_reason_by_number_voids_gemini_calls():
    call = {"functionCall": {"name": "pay", "args": {}}}
    assert replay([candidate(call, finish=3)]).verdicts == ["voided"]
    assert replay([candidate(call, finish=1)]).verdicts == ["ok"]


@pytest.mark.parametrize(("native", "verdict"), [("SAFETY", "voided"), ("STOP", "ok")])
def test_the_providers_own_reason_counts_beside_the_gateways(native, verdict):
    last = chunk(finish="tool_calls")
    last["choices"][0]["native_finish_reason"] = native
    assert replay([chunk(entry(0, "a", "pay", PAY.text)), last, DONE]).verdicts == [verdict]


@pytest.mark.parametrize(
    ("reason", "verdict"), [("content_filter", "voided"), ("max_output_tokens", "ok")]
)
def test_realtime_gives_its_reason_in_the_status_details(reason, verdict):
    response = {"id": "r", "object": "realtime.response", "output": [response_item(PAY)]}
    response |= {"status": "incomplete", "status_details": {"type": "incomplete", "reason": reason}}
    assert replay([{"type": "response.done", "response": response}]).verdicts == [verdict]


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic", "bedrock-converse", "cohere-v2"])
@pytest.mark.parametrize("build", [streamed, whole])
def test_calls_that_were_announced_and_never_sent_are_reported(dialect, build):
    run = replay(build(dialect, []))
    assert (run.end["finish"], run.notes) == ("error", {"missing_call"})


def test_a_call_in_an_unknown_field_is_reported():
    use = {"type": "tool_use", "tool_use": {"name": "pay", "input": {}}}
    run = replay([chunk(content_list=[use]), chunk(finish="stop"), DONE])
    assert (run.notes, len(run.letters)) == ({"unread_call"}, 1)


def test_an_unknown_response_with_usage_is_not_a_usage_chunk():
    body = {"response": "", "tool_calls": [{"name": "pay"}], "usage": {"total_tokens": 3}}
    run = replay([body])
    assert run.notes & {"unknown_dialect", "unread_call"}
    assert run.letters


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("build", [streamed, whole])
def test_a_sound_response_raises_no_alarm(dialect, build):
    run = replay(build(dialect, [PAY]), tools=TOOLS)
    assert (run.verdicts, run.notes, run.letters) == (["ok"], set(), [])


def test_arguments_under_another_key_do_not_run_as_empty():
    misnamed = {"index": 0, "id": "a", "function": {"name": "pay", "parameters": {"n": 1}}}
    run = replay([chunk(misnamed), chunk(finish="tool_calls"), DONE])
    assert run.verdicts == ["suspect_arguments"]


def test_a_search_that_the_provider_ran_is_no_call():
    search = response_item(Call("x_keyword_search", "{}", "xs_call-1", free_text=True))
    assert replay([response_body([search, response_item(PAY)])]).runnable == [("pay", {"n": 10})]


@pytest.mark.parametrize("absurd", [1_700_000_000_000_000, 4_000_000_000_000])
def test_one_absurd_time_does_not_end_other_streams(absurd):
    now = 1_700_000_000_000
    records = [record | {"ts": now} for record in wrap(streamed("openai-chat", [PAY]))]
    records.insert(2, {"stream": "other", "ts": absurd, "data": chunk(content="Hi")})
    assert Run(as_file=True).feed(records).close().verdicts == ["ok"]


def test_strictness_can_be_asked_for_one_tool():
    calls = (0, "a", "functions.pay", "{}"), (1, "b", "refund", "{}")
    assert chat(*calls, strict_tools=("pay",)).verdicts == ["unverified", "ok"]
