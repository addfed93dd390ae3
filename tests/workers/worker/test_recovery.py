"""What a new owner makes of resets, retention, changed settings and stored formats."""

import json

import pytest
from msgspec import structs

from devtools.traffic import anthropic_events, chat_events, payment, wrap
from tests.support import ROOT
from tests.support.memory_kafka import Log, Transaction
from tests.support.simulation import OPTIONS, Owner, World
from toolwire.settings import Settings
from toolwire_workers.errors import RefusedError

SAMPLE = ROOT / "tests" / "samples" / "checkpoint-1.json"


def verdicts(world):
    calls = (e for e in world.envelopes() if e["kind"] == "call")
    return [(e["stream"], e["error"]["code"] if "error" in e else "ok") for e in calls]


def checkpoint(world):
    return json.loads(world.cluster.offsets[0][1])


def unnumbered_payment():
    events = anthropic_events([("send_payment", ['{"to":"a","cents":10', "00", "}"])])
    return [json.dumps(event).encode() for event in events]


def one_ended_one_open():
    world = World()
    world.produce("done", payment("done"))
    world.produce("open", payment("open")[:4], [("traceparent", b"00-trace")])
    world.catch_up().kill()
    return world


def test_format_1_is_written_as_in_the_sample():
    world, sample = one_ended_one_open(), json.loads(SAMPLE.read_text())
    pages = world.cluster.read_committed(OPTIONS.journal)
    assert checkpoint(world) == sample["checkpoint"]
    assert {str(page.offset): json.loads(page.value) for page in pages} == sample["journal"]


def test_format_1_is_read_from_the_sample():
    world, sample = World(), json.loads(SAMPLE.read_text())
    world.produce("done", payment("done"))
    world.produce("open", payment("open"))
    world.produce("done", payment("done"))
    journal = world.cluster.logs[OPTIONS.journal, 0]
    for offset in range(sample["checkpoint"]["journal_end"]):
        page = sample["journal"].get(str(offset))
        journal.append(0, key=b"toolwire:g:in:0", value=json.dumps(page), is_marker=not page)
    world.cluster.offsets[0] = (sample["checkpoint"]["offset"], json.dumps(sample["checkpoint"]))
    world.catch_up()
    assert verdicts(world) == [("open", "ok")]


def test_a_newer_checkpoint_is_refused():
    world = World()
    world.cluster.offsets[0] = (0, '{"toolwire":2}')
    with pytest.raises(RefusedError, match="format 2"):
        world.catch_up()


def test_the_offset_is_the_position_although_a_stream_is_open():
    world = one_ended_one_open()
    assert world.cluster.offsets[0][0] == len(world.cluster.logs["in", 0].entries)


def test_trace_headers_survive_a_recovery():
    world = one_ended_one_open()
    world.produce("open", payment("open")[4:])
    world.catch_up()
    traces = [dict(r.headers).get("traceparent") for r in world.cluster.read_committed("out")]
    assert traces == [None, None, b"00-trace", b"00-trace"]


@pytest.mark.parametrize("metadata", ["", "set by some tool", "kept"])
def test_an_offset_reset_gives_everything_again_and_ignores_the_old_journal(metadata):
    world = one_ended_one_open()
    world.cluster.offsets[0] = (0, world.cluster.offsets[0][1] if metadata == "kept" else metadata)
    world.catch_up().kill()
    world.produce("open", payment("open")[4:])
    world.catch_up()
    assert verdicts(world) == [("done", "ok"), ("done", "ok"), ("open", "ok")]
    assert world.output()["done"][:2] == world.output()["done"][2:]
    assert not world.dead_offsets()


def test_a_lowered_limit_ends_a_restored_stream_once():
    world = World()
    calls = [("get_weather", ['{"city":"Oslo"}'])] * 3
    world.produce("s", wrap("s", anthropic_events(calls))[:-2])
    world.catch_up().kill()
    world.configure(Settings(max_calls_per_stream=2))
    world.catch_up().kill()
    world.catch_up()
    assert verdicts(world) == [("s", "voided"), ("s", "voided")]


def test_another_journal_topic_is_refused_while_it_holds_streams():
    world = one_ended_one_open()
    world.options = structs.replace(OPTIONS, journal_topic="other")
    with pytest.raises(RefusedError, match=r"g\.in\.journal, not in other"):
        world.catch_up()


def test_rows_of_another_group_in_a_shared_journal_are_passed_over():
    world = one_ended_one_open()
    foreign = b'{"v":1,"rows":[["ended","open",1800000000000]]}'
    world.cluster.logs[OPTIONS.journal, 0].append(0, key=b"toolwire:other:in:0", value=foreign)
    world.produce("next", payment("next"))
    world.catch_up().kill()
    world.produce("open", payment("open")[4:])
    world.catch_up()
    assert verdicts(world)[-1] == ("open", "ok")


@pytest.mark.parametrize("restart", [False, True])
def test_input_lost_to_retention_rejects_the_open_streams(restart):
    world, values = World(), unnumbered_payment()
    world.produce("s", values[:3])
    owner = world.catch_up()
    world.produce("s", values[3:])
    world.cluster.logs["in", 0].start = 4  # Without "00", the rest would pay 10 for 1000.
    owner = world.catch_up(None if restart else owner)
    assert "ok" not in dict(verdicts(world)).values()
    assert [e["stream"] for e in world.envelopes() if e["kind"] == "end"] == ["s"]
    assert owner.partition.losses.records == 1


def test_a_truncated_input_is_an_error_and_not_a_wait():
    world = one_ended_one_open()
    del world.cluster.logs["in", 0].entries[-1]
    owner = Owner(world, 0)
    for _ in range(30):
        if owner.alive:
            owner.advance()
    assert not owner.alive


@pytest.mark.parametrize("how", ["retention", "made anew"])
def test_a_lost_journal_is_counted_and_never_gives_a_wrong_call(how):
    world = one_ended_one_open()
    journal = world.cluster.logs[OPTIONS.journal, 0]
    journal.start = len(journal.entries)
    if how == "made anew":
        world.cluster.logs[OPTIONS.journal, 0] = Log()
    world.produce("open", payment("open")[4:])
    world.produce("next", payment("next"))
    owner = world.catch_up()
    world.idle(owner, 2)
    assert owner.partition.losses.streams == 1
    assert [stream for stream, code in verdicts(world) if code == "ok"] == ["done", "next"]


def test_recovery_reads_only_the_journal_rows_that_still_matter():
    world = World(settings=Settings(remember_seconds=10))
    owner = None
    for number in range(50):
        world.produce(f"s{number}", payment(f"s{number}"))
        owner = world.catch_up(owner)
        world.cluster.wait(5000)
    found = checkpoint(world)
    assert found["journal_end"] >= 99
    assert found["journal_end"] - found["journal_start"] <= 10


def test_a_stalled_stream_bounds_recovery_by_max_stream_seconds():
    world = World(settings=Settings(max_stream_seconds=20))
    owner = None
    for _ in range(6):
        world.produce("stalled", [b'{"type":"ping"}'])
        owner = world.catch_up(owner)
        world.cluster.wait(5000)
    assert checkpoint(world)["open_streams"] == 0


def finished_but_unconfirmed():
    return wrap("s", chat_events([("get_weather", ['{"city":"Oslo"}'])]))[:-1]


def test_quiet_settles_a_stream():
    world = World()
    world.produce("s", finished_but_unconfirmed())
    owner = world.catch_up()
    world.idle(owner, 0.9)
    assert verdicts(world) == []
    world.idle(owner, 0.2)
    assert verdicts(world) == [("s", "ok")]


@pytest.mark.parametrize("restart", [False, True])
def test_a_stream_that_timed_out_in_the_quiet_is_remembered_from_then_on(restart):
    world = World()
    world.produce("s", payment("s")[:-2])
    owner = world.catch_up()
    world.idle(owner, 601)
    world.cluster.wait(590_000)
    world.produce("s", payment("s"))
    owner = world.catch_up(None if restart else owner)
    assert verdicts(world) == [("s", "voided")]
    world.cluster.wait(20_000)
    world.produce("s", payment("s"))
    world.catch_up(owner)
    assert verdicts(world) == [("s", "voided"), ("s", "ok")]


def test_a_frozen_worker_does_not_take_a_stale_answer_for_quiet():
    world = World()
    world.produce("s", payment("s")[:4])
    owner = world.catch_up()
    world.idle(owner, 0)
    owner.advance()
    assert owner.waiting_at == "answer"
    world.produce("s", payment("s")[4:])
    world.cluster.wait(3_000_000)
    world.catch_up(owner)
    assert verdicts(world) == [("s", "ok")]


def test_records_behind_an_open_upstream_transaction_are_a_backlog():
    world = World()
    world.produce("s", payment("s")[:4])
    owner = world.catch_up()
    upstream = Transaction()
    world.cluster.logs["in", 0].append(world.cluster.wall, value=b"x", transaction=upstream)
    world.produce("s", payment("s")[4:])
    for _ in range(20):
        owner.advance()
        world.cluster.wait(100_000)
    upstream.state = "aborted"
    world.catch_up(owner)
    assert verdicts(world) == [("s", "ok")]


def test_a_timestamp_from_the_future_ends_nothing():
    world = World()
    world.produce("s", payment("s")[:4])
    world.cluster.produce(payment("t")[0], b"t", timestamp=world.cluster.wall + 10**9)
    world.catch_up().kill()
    world.produce("s", payment("s")[4:])
    world.catch_up()
    assert verdicts(world) == [("s", "ok")]


def test_nothing_is_read_while_a_commit_waits():
    world = World()
    for number in range(50):
        world.produce(f"s{number}", payment(f"s{number}"))
    owner, steps = Owner(world, 0), []
    for _ in range(300):
        owner.advance()
        world.cluster.wall += 10
        steps.append(owner.waiting_at)
    transactions = " ".join(steps).split("begin")[1:]
    assert len(transactions) > 3
    assert not any("read in" in steps.partition("committed")[0] for steps in transactions)
