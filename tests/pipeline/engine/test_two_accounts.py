"""Streams that tell a call twice, or nearly: each must run once or not at all."""

import json

import pytest

from tests.pipeline.engine.test_departures import (
    ONE,
    PAY,
    PAY_ONE,
    TWO,
    chat,
    final_message,
    gemini,
)
from tests.support.engine import Run, replay, replay_bare, toolbox, wrap
from tests.support.streams import Call, candidate, chunk, entry, streamed, whole

LS = ("ls", {})
BESIDE_A_DEPARTURE = {
    "no index": (
        [(None, "a", "ls", ""), (None, "b", "pay", '{"n"'), (None, None, None, ":1}")],
        [LS, PAY_ONE],
    ),
    "one index": ([(0, "a", "pay", ONE), (0, "b", "pay", "")], [PAY_ONE, ("pay", {})]),
    "a nameless call": ([(0, "a", "pay", ONE), (1, "b", None, ONE)], [PAY_ONE]),
    "a repair": ([(0, "a", "ls", "{}"), (0, "b", "pay", "{'n':1}")], [LS, PAY_ONE]),
    "a repair first": ([(0, None, "pay", '{"n":1,}'), (0, None, "ls", "{}")], [PAY_ONE, LS]),
    "a closing name": (
        [(0, "a", "pay", ONE), (0, None, "pay", ""), (0, "b", "ls", "")],
        [PAY_ONE, LS],
    ),
    "an index that comes late": ([(None, "a", "pay", ""), (0, None, "pay", ONE)], [PAY_ONE]),
}


@pytest.mark.parametrize("case", BESIDE_A_DEPARTURE)
def test_a_departure_with_one_reading_spoils_no_call(case):
    entries, runnable = BESIDE_A_DEPARTURE[case]
    assert replay(chat(*entries)).runnable == runnable


def test_a_final_message_without_a_delta_repeats_the_streamed_calls():
    last = final_message(entry(0, None, "pay", ONE), entry(1, None, "ls", "{}"))
    del last["choices"][0]["delta"]
    assert replay([*chat((0, None, "pay", ONE), (1, None, "ls", "{}"))[:-1], last]).runnable == [
        PAY_ONE,
        LS,
    ]


def test_an_empty_message_beside_a_delta_is_no_whole_response():
    first, *rest = chat((0, "a", "pay", '{"n"'), (0, None, None, ":1}"))
    first["object"], first["choices"][0]["message"] = "chat.completion", {"role": ""}
    assert replay([first, *rest]).runnable == [PAY_ONE]


@pytest.mark.parametrize("dialect", ["openai-chat", "gemini"])
def test_a_retry_under_the_same_stream_id_is_rejected(dialect):
    first, second = (streamed(dialect, [PAY._replace(id=n)], response_id=n) for n in "ab")
    run = replay([event for event in first + second if event != "[DONE]"])
    assert run.verdicts == ["ambiguous_fragments"] * 2


def test_a_gemini_retry_after_a_cut_is_rejected():
    first, second = (streamed("gemini", [PAY._replace(id=n)], response_id=n) for n in "ab")
    cut = [event for event in first if "finishReason" not in event["candidates"][0]]
    assert replay(cut + second).verdicts == ["ambiguous_fragments"] * 2


def test_a_negative_seq_is_unreadable():
    run = Run().feed([{"stream": "s", "seq": -1, "data": whole("anthropic", [PAY])[0]}]).close()
    assert (run.calls, len(run.letters)) == ([], 1)


def test_a_responses_delta_that_is_padded_anew_is_still_a_repeat():
    events = streamed("openai-responses", [Call("pay", '{"n":10}')], size=1)[:-3]
    zero = next(at for at, event in enumerate(events) if event.get("delta") == "0")
    events.insert(zero, events[zero] | {"obfuscation": "x"})
    assert replay(events).runnable == [("pay", {"n": 10})]


def test_a_responses_item_that_is_listed_twice_runs_once():
    (response,) = whole("openai-responses", [PAY])
    assert replay([response | {"output": response["output"] * 2}]).runnable == [PAY_ONE]


def test_a_named_closing_part_does_not_run_as_an_empty_call():
    piece = {"partialArgs": [{"jsonPath": "$.n", "numberValue": 1}], "willContinue": True}
    assert (
        replay(gemini({"name": "pay", "willContinue": True}, piece, {"name": "pay"})).runnable == []
    )


def test_a_block_whose_deltas_are_of_an_unknown_kind_does_not_run_empty():
    events = [
        event | {"delta": {"type": "input_patch"}}
        if event["type"] == "content_block_delta"
        else event
        for event in streamed("anthropic", [PAY])
    ]
    assert replay(events).verdicts == ["ambiguous_fragments"]


def test_a_late_filter_under_the_same_id_voids_a_bare_response():
    call = candidate({"functionCall": {"name": "pay", "args": {"n": 1}}}, finish="STOP")
    assert replay_bare([call, candidate({"text": "no"}, finish="SAFETY")]).verdicts == ["voided"]


def test_bare_responses_come_out_in_their_order():
    events = [*streamed("gemini", [PAY]), *streamed("bedrock-converse", [Call("pay", TWO)])]
    assert replay_bare(events).runnable == [PAY_ONE, ("pay", {"n": 2})]


def test_snapshots_count_once_against_the_size_limit():
    text = json.dumps({"n": "x" * 900})
    snapshots = [(0, None, None, text[:end]) for end in (*range(8, len(text), 4), len(text))]
    events = chat((0, "a", "pay", ""), *snapshots)
    assert replay(events, max_argument_bytes=1000).runnable == [("pay", json.loads(text))]
    broken_off = [*events[:-2], chunk(entry(0, text='"}')), events[-1]]
    assert replay(broken_off, max_argument_bytes=1000).runnable == []


def test_the_envelope_id_does_not_depend_on_the_size_limit():
    events = streamed("anthropic", [Call("pay", json.dumps({"n": "é" * 3000}))])
    assert replay(events).call["id"] == replay(events, max_argument_bytes=1000).call["id"]


@pytest.mark.parametrize(
    "stray", [{"seq": 1, "data": None}, {"data": None}, {"stream": "s", "event": None}]
)
def test_a_record_with_a_missing_or_misnamed_field_is_a_loss(stray):
    head, middle, *rest = chat(
        (0, "a", "pay", '{"n":1'), (0, None, None, "0"), (0, None, None, "}")
    )
    stray = {field: middle if value is None else value for field, value in stray.items()}
    records = [{"stream": "s", "data": head}, stray, *({"stream": "s", "data": e} for e in rest)]
    run = Run(as_file=True).feed(records).close()
    assert (run.verdicts, len(run.letters)) == (["lost_events"], 1)


def test_a_time_of_zero_counts():
    call, finish = chat((0, "a", "pay", ONE))
    records = [
        {"stream": "s", "ts": 0, "data": call},
        {"stream": "s", "ts": 700_000, "data": finish},
    ]
    assert Run().feed(records).close().verdicts == ["voided"]


def test_a_held_record_counts_with_all_its_bytes():
    records = [{"stream": "s", "seq": n, "padding": "x" * 50_000} for n in range(1, 30)]
    assert "max_buffered_bytes" in Run(max_buffered_bytes=1_000_000).feed(records).end["reason"]


def test_the_calls_of_a_stream_share_a_bound_on_work():
    tools = toolbox(f={"type": "object", "additionalProperties": {"type": "integer"}})
    text = json.dumps({f"k{n}": "1" for n in range(20)})
    events = whole("anthropic", [Call("f", text, f"c{n}") for n in range(200)])
    run = Run(tools=tools, max_normalize_steps=2000).feed(wrap(events)).close()
    assert (run.verdicts[0], run.verdicts[-1]) == ("ok", "budget_exceeded")
