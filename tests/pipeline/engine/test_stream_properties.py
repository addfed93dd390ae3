"""Whatever happens to a stream, no call is `ok` unless the model made it just so."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import strategies
from tests.support.engine import DONE, Run, exact, replay, replay_bare, same, wrap
from tests.support.streams import DIALECTS, streamed, whole

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
sizes = st.sampled_from([1, 2, 3, 7, 1000])
WITH_IDS = ("openai-chat", "gemini")


def calls_of(dialect, prefix="call"):
    return strategies.calls(prefix, max_size=1 if dialect == "mcp" else 3)


def made(calls):
    return [[call.name, exact(call.text or "{}")] for call in calls]


def runnable(run):
    return [list(call) for call in run.runnable]


def assert_only_made(run, calls):
    """Each `ok` call is one of `calls`, and none of those is `ok` twice."""
    due = made(calls)
    for call in runnable(run):
        matches = [n for n, other in enumerate(due) if same(call, other)]
        assert matches, f"{call} is ok, and nobody made that call"
        del due[matches[0]]


@every_dialect
@settings(max_examples=12)
@given(data=st.data(), size=sizes)
def test_a_well_formed_response_gives_its_calls_and_no_diagnostic(dialect, data, size):
    calls = data.draw(calls_of(dialect))
    for events in (streamed(dialect, calls, size=size), whole(dialect, calls)):
        for run in (replay(events), replay_bare(events)):
            assert same(runnable(run), made(calls))
            assert {call["dialect"] for call in run.calls} == {dialect}
            assert (run.end["finish"], run.end["calls"]) == ("complete", len(calls))
            assert not run.notes and not run.letters


@every_dialect
@settings(max_examples=8)
@given(data=st.data(), size=st.sampled_from([3, 7, 1000]))
def test_a_stream_cut_off_at_any_event_gives_no_other_arguments(dialect, data, size):
    calls = data.draw(calls_of(dialect))
    events = streamed(dialect, calls, size=size)
    for cut in range(1, len(events) + 1):
        head = events[:cut]
        for run in (replay(head), replay([*head, DONE], end=False), replay_bare(head)):
            for call in run.calls:
                if call["status"] == "ok":
                    got = [call["call"]["name"], call["call"]["arguments"]]
                    assert same(got, made(calls)[call["index"]])


@every_dialect
@settings(max_examples=25)
@given(data=st.data(), size=sizes)
def test_dropped_repeated_and_swapped_records_give_no_other_arguments(dialect, data, size):
    calls = data.draw(calls_of(dialect))
    records = wrap(streamed(dialect, calls, size=size))
    intact = Run().feed(records).close()
    mishaps = data.draw(
        st.lists(st.sampled_from(["drop", "repeat", "swap"]), min_size=1, max_size=3)
    )
    for mishap in mishaps:
        if records:
            a, b = (data.draw(st.integers(0, len(records) - 1)) for _ in range(2))
            if mishap == "drop":
                del records[a]
            elif mishap == "repeat":
                records.insert(b, records[a])
            else:
                records[a], records[b] = records[b], records[a]
    run = Run().feed(records).close()
    assert_only_made(run, calls)
    if "drop" not in mishaps:
        assert run.encoded == intact.encoded


@st.composite
def responses(draw, dialects, count):
    """The calls of several responses, and the events of each."""
    all_calls, streams = [], []
    for n in range(draw(count)):
        dialect = draw(st.sampled_from(dialects))
        calls = draw(calls_of(dialect, f"call{n}"))
        all_calls += calls
        streams.append(streamed(dialect, calls, response_id=f"r{n}", size=draw(sizes)))
    return all_calls, streams


def cut_some(data, streams):
    return [s[: data.draw(st.just(len(s)) | st.integers(1, len(s)))] for s in streams]


def interleave(data, streams):
    turns = data.draw(st.permutations([n for n, stream in enumerate(streams) for _ in stream]))
    pending = [iter(stream) for stream in streams]
    return [next(pending[n]) for n in turns]


@settings(max_examples=50)
@given(responses(DIALECTS, st.integers(2, 4)))
def test_bare_responses_in_turn_are_all_told_apart(log):
    calls, streams = log
    run = replay_bare([event for stream in streams for event in stream])
    assert len(run.runnable) == len(calls)
    assert_only_made(run, calls)
    assert len({end["stream"] for end in run.ends}) == len(run.ends) == len(streams)


@every_dialect
@settings(max_examples=15)
@given(data=st.data())
def test_bare_responses_in_turn_and_cut_off_give_no_other_call(dialect, data):
    calls, streams = data.draw(responses([dialect], st.integers(2, 3)))
    assert_only_made(replay_bare([e for s in cut_some(data, streams) for e in s]), calls)


@every_dialect
@settings(max_examples=20)
@given(data=st.data())
def test_interleaved_bare_responses_give_no_other_call(dialect, data):
    calls, streams = data.draw(responses([dialect], st.integers(2, 3)))
    run = replay_bare(interleave(data, streams))
    assert_only_made(run, calls)
    if dialect in WITH_IDS:
        assert len(run.runnable) == len(calls)
        assert_only_made(replay_bare(interleave(data, cut_some(data, streams))), calls)


@settings(max_examples=30)
@given(data=st.data(), log=responses(DIALECTS, st.integers(2, 4)))
def test_interleaving_named_streams_changes_no_byte_of_any(data, log):
    streams = [wrap(events, f"s{n}") for n, events in enumerate(cut_some(data, log[1]))]
    apart = [encoded for records in streams for encoded in Run().feed(records).close().encoded]
    assert sorted(Run().feed(interleave(data, streams)).close().encoded) == sorted(apart)
