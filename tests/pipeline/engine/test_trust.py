"""Streams that look sound at a glance, but whose calls must not run or must not go unnoticed."""

import pytest

from tests.support.engine import DONE, Run, replay, toolbox, wrap
from tests.support.streams import (
    DIALECTS,
    FRAGMENTED,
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


def with_zeros(dialect, rewrite):
    """A payment of 1000, with the object that holds its fragment `00` rewritten."""

    def visit(value):
        if isinstance(value, dict):
            own = next((key for key, member in value.items() if member == "00"), None)
            rest = {key: visit(member) for key, member in value.items() if key != own}
            return rest | rewrite(own) if own else rest
        return list(map(visit, value)) if isinstance(value, list) else value

    return list(map(visit, streamed(dialect, [Call("pay", '{"n": 1000}')], size=2)))


@pytest.mark.parametrize("dialect", FRAGMENTED)
@pytest.mark.parametrize("alias", ["args", "parameters", "params"])
@pytest.mark.parametrize("own_field", ["absent", None, ""])
def test_a_fragment_under_another_key_is_not_left_out(dialect, alias, own_field):
    def rewrite(own):
        return {alias: "00"} | ({} if own_field == "absent" else {own: own_field})

    # Responses tells the whole arguments again, and so shows that the fragments differ.
    verdict = "ambiguous_fragments" if dialect == "openai-responses" else "suspect_arguments"
    assert replay(with_zeros(dialect, rewrite), tools=TOOLS).verdicts == [verdict]


@pytest.mark.parametrize("dialect", FRAGMENTED)
def test_a_copy_beside_a_fragment_is_passed_over(dialect):
    run = replay(with_zeros(dialect, lambda own: {own: "00", "args": "00"}), tools=TOOLS)
    assert run.runnable == [("pay", {"n": 1000})]


@pytest.mark.parametrize(("place", "copy"), [(1, {"n": 1}), (2, {"n": 10}), (2, '{"n":10}')])
def test_an_object_or_a_late_copy_under_another_key_is_no_fragment(place, copy):
    entries = [entry(0, "a", "pay", '{"n":1'), entry(0, text="0}")]
    entries.insert(place, {"index": 0, "function": {"args": copy}})
    run = replay([*map(chunk, entries), chunk(finish="tool_calls"), DONE])
    assert run.runnable == [("pay", {"n": 10})]


def test_a_piece_of_free_text_under_another_key_is_not_left_out():
    events = streamed("openai-chat", [Call("shell", "echo rm x", free_text=True)])
    events[2] = chunk({"index": 0, "input": "echo "})
    assert replay(events).verdicts == ["suspect_arguments"]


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


def test_a_call_keeps_its_id_when_a_phantom_beside_it_goes():
    """The ids are those that the first release gave."""
    grown = chat((0, "a", "pay"), (0, None, "pay_all", '{"n":1}'), (1, "b", "refund", '{"n":2}'))
    search = response_item(Call("x_keyword_search", "{}", "xs_call-1", free_text=True))
    searched = replay([response_body([search, response_item(PAY)])])
    assert [call["id"] for call in (*grown.calls, *searched.calls)] == [
        "ac8e0af8198e7e3c27c3c8e6d3b1c7e3",
        "1233fb05e9af5da8a8506874abad7548",
        "61411b7132a2c073a3ae08e517b38f9a",
    ]


@pytest.mark.parametrize(
    "entries",
    [
        [
            (0, "a", "pay"),
            (1, "b", "refund"),
            (1, None, None, '{"n":1}'),
            (1, None, None, PAY.text),
        ],
        [(0, "a", "pay"), (1, "b", None, PAY.text)],  # a new id and index on each fragment
        [(0, "a", "pay", '{"n":1'), (1, "b", None, "00"), (0, None, None, "0}")],
    ],
)
def test_broken_text_beside_a_call_may_be_that_calls(entries):
    assert chat(*entries).verdicts[0] == "ambiguous_fragments"


def test_a_closed_call_with_its_own_id_is_no_start_of_the_next_ones_name():
    assert chat((0, "a", "pay", "{}"), (0, "b", "pay_all", PAY.text)).verdicts == ["ok", "ok"]


def block(step, index, **body):
    return {f"contentBlock{step}": {"contentBlockIndex": index, **body}}


def start(index, name):
    return block("Start", index, start={"toolUse": {"toolUseId": name, "name": name}})


def delta(index, **fields):
    return block("Delta", index, delta={"toolUse": fields})


def bedrock(*events):
    return replay([*events, {"messageStop": {"stopReason": "tool_use"}}])


@pytest.mark.parametrize(
    "events",
    [
        [start(0, "refund"), start(1, "pay"), delta(1, input=REFUND.text), block("Stop", 1)],
        [start(0, "pay"), delta(0, input="{}"), block("Stop", 0)],
    ],
)
def test_text_under_no_block_casts_doubt_from_the_first_empty_call_on(events):
    assert not bedrock(*events, delta(2, input=PAY.text)).runnable


def test_text_under_a_finished_item_casts_doubt_on_an_empty_one():
    first, second = response_item(REFUND), response_item(PAY, text="")
    done = "response.output_item.done"
    events = [
        {"type": done, "output_index": 0, "item": first},
        {"type": "response.function_call_arguments.delta", "output_index": 0, "delta": PAY.text},
        {"type": done, "output_index": 1, "item": second},
        {"type": "response.completed", "response": response_body([])},
    ]
    assert replay(events).verdicts == ["ambiguous_fragments"] * 2


def test_arguments_under_another_key_of_a_delta_do_not_run_as_empty():
    assert bedrock(start(0, "pay"), delta(0, arguments=PAY.text)).verdicts == ["suspect_arguments"]
    beside = entry(0, "a", "pay", "{}")
    beside["function"]["parameters"] = {"n": 1}
    assert replay([chunk(beside, finish="tool_calls")]).verdicts == ["suspect_arguments"]


@pytest.mark.parametrize(
    "ending",
    [
        {"status": "error"},
        {"status": "canceled"},
        {"status": "incomplete", "incomplete_details": {}, "status_details": {"reason": "SAFETY"}},
    ],
)
def test_a_responses_status_is_read_by_the_same_table(ending):
    assert replay([response_body([response_item(PAY)]) | ending]).verdicts == ["voided"]


def test_a_real_call_does_not_hide_an_unread_one_with_a_shorter_name():
    hidden = chunk(x_tool_calls=[{"name": "pay"}])
    run = replay([chunk(entry(0, "a", "pay_all", "{}")), hidden, chunk(finish="tool_calls")])
    assert run.notes == {"unread_call"}


def test_an_object_in_a_chat_delta_may_have_been_closed():
    events = [chunk(entry(0, "a", "pay", {"n": 10})), chunk(finish="length")]
    assert replay(events).verdicts == ["truncated_arguments"]


def test_the_providers_own_reason_can_announce_a_call():
    last = chunk(finish="stop")
    last["choices"][0]["native_finish_reason"] = "tool_use"
    assert replay([last, DONE]).notes == {"missing_call"}


@pytest.mark.parametrize("text", ['{"Arguments":{"n":1}}', '{"n":null,"N":1}'])
def test_a_wrapper_or_a_misspelt_key_is_seen_in_disguise(text):
    tools = toolbox(pay={"type": "object", "properties": {"n": {"type": ["integer", "null"]}}})
    assert chat((0, "a", "pay", text), tools=tools).verdicts == ["suspect_arguments"]
