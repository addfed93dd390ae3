"""An engine rebuilt from its journal goes on as if nothing had happened."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import strategies
from tests.support.engine import Run, wrap
from tests.support.streams import DIALECTS, Call, streamed
from toolwire.outputs import Emitted, Ended, Opened

TIMERS = {"idle_seconds": 5, "max_stream_seconds": 12, "remember_seconds": 4}


@st.composite
def partitions(draw):
    """Timed records of streams that are cut off, reuse names, lose records or are unreadable."""
    streams = []
    for _ in range(draw(st.integers(1, 4))):
        dialect = draw(st.sampled_from(DIALECTS))
        events = streamed(dialect, draw(strategies.calls(max_size=1)), size=9)
        records = wrap(
            events[: draw(st.just(len(events)) | st.integers(1, len(events)))],
            draw(st.sampled_from("abcd")),
            end=draw(st.sampled_from([True, False, "abort"])),
            numbered=draw(st.booleans()),
        )
        if draw(st.integers(0, 4)) == 4:
            at = draw(st.integers(0, len(records) - 1))
            torn = f'{{"stream":"{records[0]["stream"]}","data":{{'
            records[at] = draw(st.sampled_from([torn, "junk"]))
        streams.append(records)
    turns = draw(st.permutations([n for n, records in enumerate(streams) for _ in records]))
    pending, time, log = [iter(records) for records in streams], 1_000_000, []
    for n in turns:
        time += draw(st.sampled_from([0, 0, 10, 600, 3000, -700]))
        log.append((next(pending[n]), time))
    return log


def play(run, log, start, stop):
    run.offset = start
    for record, time in log[start:stop]:
        run.feed([record], time=time)
    return run


def rebuilt(before, log, limits):
    opened, ended = {}, {}
    for output in before.outputs:
        if isinstance(output, Opened):
            opened[output.stream] = (output.offset, output.clock)
        elif isinstance(output, Ended):
            del opened[output.stream]
            ended.pop(output.stream, None)
            ended[output.stream] = output.clock
    run = Run(**limits)
    run.engine.restore(before.engine.clock, opened, ended.items())
    first = min((offset for offset, _ in opened.values()), default=before.offset)
    play(run, log, first, before.offset).engine.resume()
    return run


def comparable(outputs):
    return [(o.encoded, o.first_offset) if isinstance(o, Emitted) else o for o in outputs]


@settings(max_examples=40)
@given(partitions(), st.sampled_from([2, 100]))
def test_a_restart_at_any_record_changes_no_output(log, max_open_streams):
    limits = {**TIMERS, "max_open_streams": max_open_streams}
    unbroken = comparable(play(Run(**limits), log, 0, len(log)).close().outputs)
    for crash in range(len(log) + 1):
        before = play(Run(**limits), log, 0, crash)
        after = rebuilt(before, log, limits)
        assert after.outputs == []
        play(after, log, crash, len(log)).close()
        assert comparable(before.outputs + after.outputs) == unbroken, f"restart at {crash}"


def test_a_restored_stream_whose_first_record_is_gone_has_lost_events():
    records = wrap(streamed("openai-chat", [Call("pay", '{"n":1}')]), numbered=False)
    run = Run()
    run.engine.restore(0, {"s": (0, 0)}, [])
    run.offset = 1
    run.feed(records[1:3]).engine.resume()
    assert run.feed(records[3:]).verdicts == ["lost_events"]
