"""The short path for plain deltas gives what the general path gives."""

import itertools
import json
from contextlib import nullcontext

import pytest

from fuzz.ways_in import Ways, no_short_path
from tests.support.engine import Run, dumps, wrap
from tests.support.streams import DIALECTS, Call, chunk, entry, streamed
from toolwire.engine import Engine
from toolwire.settings import Settings
from toolwire_codecs.records import Record, as_data

CALLS = [Call("pay", '{"to":"é\\ud83d\\ude00","cents":1000}', "a"), Call("ls", '{"all":true}', "b")]
STREAMING = [dialect for dialect in DIALECTS if dialect != "mcp"]


def log(dialect, name):
    events = streamed(dialect, CALLS, size=3)
    return [{"stream": name, "seq": seq, "data": event} for seq, event in enumerate(events)]


def envelopes(records, short=True):
    with nullcontext() if short else no_short_path():
        return Run().feed(records).close().encoded


@pytest.mark.parametrize(("first", "second"), list(itertools.product(STREAMING, repeat=2)))
def test_an_engine_without_the_short_path_gives_the_same_bytes(first, second):
    rounds = itertools.zip_longest(log(first, "x"), [None] * 3 + log(second, "y"))
    records = [record for pair in rounds for record in pair if record]
    given = envelopes(records)
    assert given == envelopes(records, short=False)
    assert b"".join(given).count(b'"status":"ok"') == 4


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "anthropic"])
def test_a_repeat_of_a_plain_record_is_judged_by_the_bytes_of_its_data(dialect):
    records = log(dialect, "x")
    at = len(records) // 3  # a fragment in the middle of the first call
    same = {"ts": 5} | dict(reversed(records[at].items()))
    respelled = json.loads(json.dumps(records[at], sort_keys=True))
    other = json.loads(json.dumps(records[at - 1])) | {"seq": at}
    for short in (True, False):
        repeated, *differing = (
            envelopes([*records[: at + 1], repeat, *records[at + 1 :]], short)
            for repeat in (same, respelled, other)
        )
        assert repeated == envelopes(records)
        assert all(b"lost_events" in given[0] for given in differing)


def numbered(events):
    return [{"stream": "s", "seq": seq, "data": event} for seq, event in enumerate(events)]


def attempt(name, *, role_apart):
    head = chunk(entry(0, f"call_{name}", "pay", ""), response_id=name)
    role = chunk(response_id=name) if role_apart else head
    role["choices"][0]["delta"]["role"] = "assistant"
    fragments = [chunk(entry(0, text=text), response_id=name) for text in ('{"n"', ":1}")]
    return [role, head, *fragments] if role_apart else [head, *fragments]


@pytest.mark.parametrize("short", [True, False])
@pytest.mark.parametrize("role_apart", [True, False])
def test_a_retry_after_a_cut_is_rejected_on_either_path(role_apart, short):
    events = [*attempt("a", role_apart=role_apart), *attempt("b", role_apart=role_apart)]
    *calls, _ = envelopes(numbered([*events, chunk(finish="stop", response_id="b")]), short)
    assert [json.loads(call)["error"]["code"] for call in calls] == ["ambiguous_fragments"] * 2


@pytest.mark.parametrize("short", [True, False])
def test_leading_chunks_without_an_id_do_not_hide_a_retry(short):
    events = [chunk(response_id="")] * 2 + attempt("a", role_apart=False)
    *calls, _ = envelopes(numbered(events + attempt("b", role_apart=False)), short)
    assert [json.loads(call)["status"] for call in calls] == ["rejected"] * 2


def test_arguments_beside_an_empty_function_are_not_passed_over():
    beside = {"index": 0, "function": {"arguments": ""}, "arguments": "00"}
    entries = [entry(0, "a", "pay", ""), entry(0, text='{"n":10'), beside, entry(0, text="}")]
    call, _ = envelopes(numbered([*map(chunk, entries), chunk(finish="stop")]))
    assert json.loads(call)["call"]["arguments"] == {"n": 1000}


@pytest.mark.parametrize("size", [2, 3, 7, 1000])
@pytest.mark.parametrize("dialect", STREAMING)
def test_events_give_the_same_bytes_however_they_are_batched(dialect, size):
    events = streamed(dialect, CALLS, size=3)
    batches = [events[at : at + size] for at in range(0, len(events), size)]
    batched, single = (wrap(each, await_end=True) for each in (batches, events))
    assert envelopes(batched) == envelopes(single, short=False)


def test_a_batch_that_is_left_midway_goes_on_where_it_was_left():
    heads = [chunk(entry(n, f"c{n}", "pay", "")) for n in (0, 1)]
    pieces = [(1, '{"n"'), (1, ":1"), (0, '{"n":2'), (1, "}"), (0, "0}")]
    fragments = [chunk(entry(n, text=text)) for n, text in pieces]
    run = Run().feed(numbered([*heads, fragments, chunk(finish="tool_calls")])).close()
    assert run.runnable == [("pay", {"n": 20}), ("pay", {"n": 1})]


@pytest.mark.parametrize("dialect", STREAMING)
def test_bare_responses_are_split_alike_without_the_short_path(dialect):
    first, second = (streamed(dialect, CALLS, size=3, response_id=name) for name in "xy")
    for cut in range(len(first) + 1):
        given = Run(as_file=True).feed(first[:cut] + second).close().encoded
        with no_short_path():
            assert given == Run(as_file=True).feed(first[:cut] + second).close().encoded


def test_a_delta_that_names_its_own_stream_is_not_taken_for_the_latest_ones():
    *events, last, finish, done = streamed("openai-chat", CALLS[:1], size=3)
    run = Run(as_file=True).feed([*events, last | {"stream": "other"}, finish, done]).close()
    assert not run.runnable


def spoken(dialect, field, pieces):
    if dialect == "anthropic":
        deltas = [{"type": f"{field}_delta", field: piece} for piece in pieces]
        return [{"type": "content_block_delta", "index": 9, "delta": delta} for delta in deltas]
    events = [chunk() for _ in pieces]
    for event, piece in zip(events, pieces, strict=True):
        event["choices"][0]["delta"] = {field: piece}
    return events


@pytest.mark.parametrize("size", [2, 5, 9])
@pytest.mark.parametrize(
    ("dialect", "field"),
    [
        *(("openai-chat", field) for field in ("content", "reasoning", "reasoning_content")),
        *(("anthropic", field) for field in ("text", "thinking")),
    ],
)
def test_a_call_in_batched_text_is_found_whole(dialect, field, size):
    markup = '<tool_call>{"name":"pay","arguments":{"cents":1000}}</tool_call>'
    opening, *closing = streamed(dialect, [], finish="stop" if "chat" in dialect else "end_turn")
    events = [opening, *spoken(dialect, field, list(markup)), *closing]
    batches = [events[at : at + size] for at in range(0, len(events), size)]
    run = Run(tools=[{"name": "pay"}], text_calls="recover").feed(wrap(batches))
    assert run.runnable == [("pay", {"cents": 1000})]


def fed_in_a_run(events, short, **settings):
    """The engine's outputs, with a deadline passed before the end of the log."""
    engine, placed = Engine(Settings(**settings)), enumerate(map(str.encode, map(dumps, events)), 1)
    engine.feed(Record("s"), 0, 0, time=1000)
    while (
        other := engine.feed_deltas("s", placed, sequenced=False) if short else next(placed, None)
    ):
        engine.feed(Record("s", data=as_data(other[1])), len(other[1]), other[0])
    engine.expire(5000)
    return engine.take()


@pytest.mark.parametrize("limit", [1 << 28, 20_000])
def test_a_run_of_events_gives_what_their_records_give(limit):
    call = Call("pay", json.dumps({"to": "x" * 1000}))
    events = streamed("openai-chat", [call], size=1)[:-1]  # with no `[DONE]`, it has to settle
    given = fed_in_a_run(events, True, max_buffered_bytes=limit)
    assert given == fed_in_a_run(events, False, max_buffered_bytes=limit)
    assert given[1].envelope.status == ("ok" if limit > 20_000 else "rejected")


@pytest.mark.parametrize("short", [True, False])
def test_a_second_chunk_of_text_makes_its_id_the_responses_own(short):
    said = chunk(response_id="a")
    said["choices"][0]["delta"]["content"] = "Paying."
    first = [chunk(response_id="a"), said, chunk(entry(0, "c", "pay", "{}"), response_id="b")]
    again = [chunk(entry(0, "d", "pay", "{}"), response_id="b"), chunk(finish="tool_calls")]
    *calls, _ = envelopes(numbered(first + again), short)
    assert [json.loads(call)["error"]["code"] for call in calls] == ["ambiguous_fragments"] * 2


def test_a_bare_delta_among_numbered_records_makes_them_unsequenced():
    opened, *events = streamed("openai-chat", [Call("pay", '{"n":1}')], size=1, response_id="r")
    forgotten = [opened, opened, {"stream": "r", "ts": 1, "end": True}]
    numbered = [{"stream": "r", "seq": n, "ts": 10**9, "data": e} for n, e in enumerate(events)]
    lines = [
        *forgotten,
        *numbered[:-3],
        chunk(entry(0, text="00"), response_id="r"),
        *numbered[-3:],
    ]
    given = Ways().of_log("".join(f"{dumps(line)}\n" for line in lines).encode())
    assert b'{"n":100}' in given["replay"][-2] and b'"sequenced":false' in given["replay"][-2]
    assert given["replay"] == given["replay, without the short path"]
