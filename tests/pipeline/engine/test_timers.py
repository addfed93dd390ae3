"""Streams end by the records' clock, never early and never late."""

import pytest

from tests.support.engine import Run, wrap
from tests.support.streams import Call, candidate, chunk, entry, streamed
from toolwire.outputs import Emitted

PAY = Call("pay", '{"n":10}')
T0 = 1_767_225_600_000
GEMINI_CALL = {"functionCall": {"name": "pay", "args": {"n": 10}}}


def head(text, **fields):
    return chunk(entry(0, "a", "pay", text), **fields)


@pytest.mark.parametrize(
    ("events", "seconds", "verdicts"),
    [
        ([head('{"n":1}', finish="tool_calls")], 1, ["ok"]),
        ([head('{"n":1}', finish="stop")], 1, ["ok"]),
        ([head("", finish="tool_calls")], 1, ["ok"]),
        ([candidate(GEMINI_CALL, finish="STOP")], 1, ["ok"]),
        ([head("", finish="stop")], 600, ["voided"]),
        ([head('{"n":', finish="stop")], 600, ["truncated_arguments"]),
        ([head('{"n":', finish="tool_calls"), chunk(entry(0, text="1}"))], 600, ["voided"]),
        ([head('{"n":1}', choice=1), head('{"n":1}', finish="stop")], 600, ["voided"] * 2),
        ([candidate(GEMINI_CALL)], 600, ["voided"]),
        (streamed("anthropic", [PAY])[:-1], 600, ["voided"]),
    ],
)
def test_how_long_a_quiet_stream_stays_open(events, seconds, verdicts):
    run = Run().feed(wrap(events, end=False), time=T0)
    assert run.expire(T0 + seconds * 1000 - 1).envelopes == []
    assert run.expire(T0 + seconds * 1000 + 1).verdicts == verdicts
    assert run.end["finish"] == ("complete" if seconds == 1 else "timeout")


def test_a_record_after_the_finish_reason_starts_the_quiet_again():
    first, second = wrap([head('{"n":1}', finish="stop"), {"choices": []}], end=False)
    run = Run().feed([first], time=T0).feed([second], time=T0 + 900)
    assert run.expire(T0 + 1800).envelopes == []
    assert run.expire(T0 + 1901).verdicts == ["ok"]


def test_other_streams_records_move_the_clock_and_it_never_goes_back():
    run = Run().feed([{"stream": "s", "ts": T0, "data": head('{"n":1}', finish="stop")}])
    run.feed([{"stream": "t", "ts": T0 - 5000, "data": chunk()}])
    assert (run.engine.clock, run.envelopes) == (T0, [])
    assert run.feed([{"stream": "t", "ts": T0 + 1001, "data": chunk()}]).verdicts == ["ok"]


def test_a_kafka_timestamp_outranks_ts():
    run = Run().feed([{"stream": "s", "ts": T0 * 2, "data": chunk()}], time=T0)
    assert run.engine.clock == T0


def test_a_stream_that_opened_before_any_time_was_given_is_not_old():
    first, *rest = wrap(streamed("anthropic", [PAY]))
    assert Run().feed([first]).feed(rest, time=T0).verdicts == ["ok"]


def test_a_stream_that_never_falls_quiet_still_has_an_age_limit():
    run = Run(max_stream_seconds=10)
    for second, record in enumerate(wrap([head('{"n":1}')] + [chunk()] * 11, end=False)):
        assert second > 10 or run.envelopes == []
        run.feed([record], time=T0 + second * 1000)
    assert (run.verdicts, run.end["finish"]) == (["voided"], "timeout")
    assert "max_stream_seconds" in run.end["reason"]


@pytest.mark.parametrize("missing", [0, 2])
@pytest.mark.parametrize("end", [True, False])
def test_a_gap_may_be_filled_until_settle_seconds_after_an_end_marker(missing, end):
    records = wrap(streamed("anthropic", [PAY]), end=end)
    late = records.pop(missing)
    in_time = Run().feed(records, time=T0).feed([late], time=T0 + 999)
    assert in_time.verdicts == ["ok"]
    too_late = Run().feed(records, time=T0).expire(T0 + 1001)
    assert too_late.verdicts == ["lost_events"]
    assert too_late.feed([late], time=T0 + 1002).verdicts == ["lost_events"]


def test_a_stream_with_a_gap_and_no_end_marker_waits():
    *records, stop = wrap(streamed("anthropic", [PAY]), end=False)
    late = records.pop(2)
    run = Run().feed(records, time=T0).feed([late, stop], time=T0 + 60_000)
    assert run.verdicts == ["ok"]


def test_an_ended_stream_is_remembered_and_then_gives_the_same_envelopes_again():
    records = wrap(streamed("anthropic", [PAY]), end=False)
    run = Run().feed(records, time=T0)
    first = run.encoded
    assert run.feed(records, time=T0 + 599_000).encoded == first
    assert [(letter.code, letter.stream) for letter in run.letters] == [("late", "s")] * 3
    assert run.feed(records, time=T0 + 601_000).encoded == first * 2


def test_only_so_many_ended_streams_are_remembered():
    run = Run(max_remembered_streams=2)
    for name in "abcca":
        run.feed(wrap(streamed("anthropic", [PAY]), name, end=False))
    assert [end["stream"] for end in run.ends] == list("abca")


def test_envelopes_know_the_time_of_their_own_streams_last_record():
    events = [head('{"n":1}', finish="stop")]
    run = Run().feed(wrap(events, "new", end=False), time=T0)
    run.feed(wrap(events, "old", end=False), time=T0 - 5000).expire(T0 + 9000)
    times = {
        (each.envelope.stream, each.last_time) for each in run.outputs if isinstance(each, Emitted)
    }
    assert times == {("new", T0), ("old", T0 - 5000)}
