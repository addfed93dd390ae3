"""What is particular to the Interactions API. The per-dialect properties cover the rest."""

import pytest

import toolwire
from tests.support.engine import DONE, dumps, replay, replay_bare
from tests.support.provider_replies import Reply
from tests.support.providers import sse
from tests.support.sdk_streams import WAYS
from tests.support.streams import DIALECTS, Call, function_step, interaction, streamed, whole
from toolwire_codecs import providers
from toolwire_codecs.dialect import outline_of

NAME = "gemini-interactions"
PAY = Call("pay", '{"n":10}', "a")
PAID = [("pay", {"n": 10})]
STEP = function_step(PAY)
RESULT = {"type": "function_result", "call_id": "a", "result": "Paid."}
AMBIGUOUS = "ambiguous_fragments"
*PAYING, LAST = streamed(NAME, [PAY])
CREATED = PAYING[0]


def event(kind, index=0, **fields):
    return {"event_type": kind, "index": index, **fields}


def completed(steps=None, status="requires_action", **fields):
    body = interaction(steps, status) | fields
    return {"event_type": "interaction.completed", "interaction": body}


def every_form(steps, status="requires_action"):
    """Whole, streamed, listed in the last event, and both streamed and listed."""
    starts = [event("step.start", index, step=step) for index, step in enumerate(steps)]
    yield [interaction(steps, status)]
    yield [CREATED, *starts, completed(None, status)]
    yield [CREATED, completed(steps, status)]
    yield [CREATED, *starts, completed(steps, status)]


def older(*deltas):
    return [
        {"event_type": "interaction.start", "interaction": {"id": "r1", "status": "in_progress"}},
        event("content.start", content={"type": "function_call"}),
        *(event("content.delta", delta=delta) for delta in deltas),
        event("content.stop"),
        {"event_type": "interaction.complete", "interaction": interaction()},
    ]


def test_no_other_step_or_delta_that_the_sdk_knows_is_a_call():
    from google.genai._gaos.types.interactions import step, stepdeltadata

    for kind in step._STEP_VARIANTS.keys() - {"function_call", "tool_search_call"}:
        other = {"type": kind}
        if kind.endswith("_call"):
            other |= {"id": "x", "name": "pay", "arguments": {"n": 1}}
        for events in every_form([other, STEP]):
            run = replay(events)
            assert (run.verdicts, run.runnable) == (["ok"], PAID), kind
    calls = {"arguments_delta", "tool_search_call"}
    for kind in stepdeltadata._STEP_DELTA_DATA_VARIANTS.keys() - calls:
        delta = event("step.delta", 7, delta={"type": kind, "arguments": {"n": 1}})
        assert replay([CREATED, delta, *PAYING[1:], LAST]).verdicts == ["ok"], kind


def test_the_fragments_of_a_providers_own_tool_are_no_call():
    start = event("step.start", step={"type": "mcp_server_tool_call", "id": "a", "name": "pay"})
    assert replay([CREATED, start, *PAYING[2:], LAST]).calls == []


@pytest.mark.parametrize("kind", ["shell_call", "tool_search_call"])
def test_another_kind_of_call_is_unsupported_until_it_has_a_result(kind):
    call = {"type": kind, "id": "x", "arguments": {}}
    result = {"type": kind.replace("_call", "_result"), "call_id": "x"}
    for events in every_form([call, STEP]):
        assert replay(events).verdicts == ["unsupported_call", "ok"]
    for events in every_form([call, result, STEP]):
        assert replay(events).verdicts == ["ok"]


def test_a_live_call_is_reported():
    live = {"event_type": "function_call", "call_id": "a", "name": "pay", "arguments": {"n": 1}}
    assert replay([CREATED, live, LAST]).verdicts == ["unsupported_call"]


@pytest.mark.parametrize(
    ("steps", "verdicts"),
    [
        ([STEP, RESULT], []),
        ([STEP, RESULT, STEP], ["ok"]),
        ([RESULT, STEP], ["ok"]),
        ([STEP, STEP | {"id": "b"}, RESULT], ["ok"]),
        ([STEP, STEP | {"id": "b"}], ["ok", "ok"]),
        ([STEP, STEP], ["ok"]),
        ([STEP, STEP | {"arguments": {"n": 1}}], [AMBIGUOUS] * 2),
        ([STEP, STEP | {"name": "ls"}, RESULT], [AMBIGUOUS]),
        ([STEP, {"type": "function_result", "name": "pay"}], [AMBIGUOUS]),
        ([STEP, {"type": "user_input"}, STEP | {"id": "b"}], ["voided", "ok"]),
        ([STEP, {"type": "model_output", "error": {"code": 13}}], ["voided"]),
        ([{"type": "novel", "id": 7, "name": []}, STEP], ["ok"]),
    ],
)
def test_only_calls_that_still_wait_may_run(steps, verdicts):
    for events in every_form(steps):
        assert replay(events).verdicts == replay_bare(events).verdicts == verdicts


def test_a_result_in_either_account_answers_the_call():
    assert replay([*PAYING, completed([STEP, RESULT])]).calls == []
    assert replay([*PAYING, event("step.start", 1, step=RESULT), completed([STEP])]).calls == []
    earlier = STEP | {"arguments": {"n": 1}}
    assert replay([*PAYING, completed([earlier, RESULT, STEP])]).runnable == PAID


@pytest.mark.parametrize(
    ("listed", "verdict"),
    [
        (STEP, "ok"),
        (STEP | {"arguments": {"n": 10}}, "ok"),
        (STEP | {"id": None}, "ok"),
        (STEP | {"arguments": {"n": 1000}}, AMBIGUOUS),
        (STEP | {"arguments": {}}, AMBIGUOUS),
        (STEP | {"name": "refund"}, AMBIGUOUS),
        (STEP | {"id": "b"}, AMBIGUOUS),
        ({"type": "thought"}, AMBIGUOUS),
    ],
)
def test_the_final_list_must_agree_with_the_stream(listed, verdict):
    for head in (PAYING, [CREATED, event("step.start", step=STEP)], older(STEP)[:-1]):
        assert replay([*head, completed([listed])]).verdicts == [verdict]


def test_a_call_that_is_listed_again_counts_once_toward_the_limit():
    assert replay([*PAYING, completed([STEP])], max_calls_per_stream=1).runnable == PAID


def test_arguments_in_the_start_must_agree_with_the_fragments():
    for arguments, verdict in [({"n": 10}, "ok"), ({"n": 1}, AMBIGUOUS)]:
        start = event("step.start", step=STEP | {"arguments": arguments})
        assert replay([CREATED, start, *PAYING[2:], LAST]).verdicts == [verdict]


def test_the_older_form():
    outputs = {"id": "r1", "status": "requires_action", "outputs": [{"type": "text"}, STEP]}
    for events in (older(STEP), older(STEP, STEP), [outputs]):
        assert replay_bare(events).runnable == PAID
    assert replay(older(STEP, STEP | {"id": "b"})).runnable == PAID * 2
    assert replay(older(STEP, STEP | {"arguments": {"n": 1}})).verdicts == [AMBIGUOUS]


def test_the_spelling_of_the_migration_guide():
    delta = {"type": "arguments", "partial_arguments": PAY.text}
    events = [
        {"type": "interaction.created", "interaction": {"id": "r1"}},
        {"type": "step.start", "index": 0, "step": STEP | {"arguments": None}},
        {"type": "step.delta", "index": 0, "delta": delta},
        {"type": "interaction.requires_action", "interaction": {"id": "r1"}},
    ]
    run = replay_bare(events)
    assert (run.runnable, run.end["finish"]) == (PAID, "complete")


@pytest.mark.parametrize("kind", ["novel", "arguments_delta"])
def test_arguments_in_an_unknown_delta_do_not_run_as_empty(kind):
    delta = event("step.delta", delta={"type": kind, "json": PAY.text})
    assert replay([*PAYING[:2], delta, LAST]).verdicts == [AMBIGUOUS]


def test_a_fragment_that_a_resumed_stream_repeats_is_not_added_twice():
    def paying(*ids):
        pieces = zip(['{"n":1', "0", "0", "}"], ids, strict=True)
        deltas = [({"type": "arguments_delta", "arguments": text}, mark) for text, mark in pieces]
        return [*PAYING[:2], *(event("step.delta", delta=d, event_id=i) for d, i in deltas), LAST]

    assert replay(paying(*"1234")).runnable == [("pay", {"n": 100})]
    assert replay(paying(*"1223")).verdicts == [AMBIGUOUS]


def test_statuses_and_errors_outside_the_last_event():
    def update(status):
        return {"event_type": "interaction.status_update", "interaction_id": "r1", "status": status}

    assert replay([*PAYING[:2], update("requires_action")]).verdicts == ["truncated_arguments"]
    for status in ("failed", "cancelled"):
        assert replay([*PAYING, update(status), LAST]).verdicts == ["voided"]
    for status in ("queued", "in_progress"):
        assert replay([interaction([STEP], status)]).verdicts == ["voided"]
    run = replay([interaction([STEP]) | {"errors": [{"message": "x"}]}])
    assert (run.verdicts, run.end["finish"]) == (["voided"], "error")


def test_signatures_stay_with_the_call_that_follows_them():
    thoughts = [{"type": "thought", "signature": text} for text in ("one", "two")]
    steps = [*thoughts, STEP | {"signature": ""}, STEP | {"id": "b", "signature": "own"}]
    for events in every_form(steps):
        kept = [call["call"]["opaque"] for call in replay(events).calls]
        assert kept == [{"thought_signatures": ["one", "two"]}, {"signature": "own"}]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_event_is_both_its_own_and_another_dialects(dialect):
    for each in (*streamed(dialect, [PAY]), *whole(dialect, [PAY])):
        if each != DONE:
            outline = outline_of(dumps(each).encode())
            takers = [d.name for d in providers.DIALECTS.values() if d.recognizes(outline)]
            assert takers == [NAME] if dialect == NAME else NAME not in takers


@pytest.mark.parametrize(
    "other",
    [
        {"event_type": "stream-start", "generation_id": "x"},
        {"type": "content.delta", "index": 0, "delta": "x"},
        {"object": "conversation.response", "status": "completed", "outputs": []},
        {"status": "green", "steps": []},
    ],
)
def test_lookalikes_are_left_alone(other):
    assert providers.detect(outline_of(dumps(other).encode())) is None


async def through_sdk(clients, provider, *responses):
    for events in responses:
        provider.script.append(Reply(body=("text/event-stream", list(sse(map(dumps, events))))))
    *calls, end = await clients.collect(toolwire.parse(WAYS["interactions"](clients)))
    return [call.error.code if call.error else call.call.arguments for call in calls], end.finish


async def test_kinds_that_the_sdk_does_not_know_are_still_read(clients, provider):
    assert await through_sdk(clients, provider, older(STEP)) == ([{"n": 10}], "complete")
    novel = [CREATED, event("step.start", step={"type": "shell_call", "id": "x"}), LAST]
    assert await through_sdk(clients, provider, novel) == (["unsupported_call"], "complete")


async def test_an_error_event_through_the_sdk(clients, provider):
    error = {"event_type": "error", "error": {"code": "x", "message": "Overloaded"}}
    assert await through_sdk(clients, provider, [*PAYING, error]) == (["voided"], "error")


async def test_the_sdks_automatic_continuation(clients, provider):
    pause = completed(None, "requires_continuation", continuation_token="t")
    second = streamed(NAME, [PAY], response_id="r2")
    assert await through_sdk(clients, provider, [CREATED, pause], second) == (
        [{"n": 10}],
        "complete",
    )
    verdicts, _ = await through_sdk(clients, provider, [*PAYING[:3], pause], second)
    assert set(verdicts) == {AMBIGUOUS}
    assert replay([CREATED, pause]).end["finish"] == "length"
