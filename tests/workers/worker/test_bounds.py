"""Transactions, time slices and a partition's memory stay small, whatever comes in."""

import itertools
import json
import logging

import pytest
from msgspec import structs

from devtools.traffic import payment
from tests.support.simulation import OPTIONS, Owner, World
from toolwire.settings import Settings
from toolwire_workers.errors import RecordRefusedError
from toolwire_workers.kafka.records import SMALLEST_LIMIT, Fetched
from toolwire_workers.worker import partition
from toolwire_workers.worker.limits import (
    REMEMBERED_BYTES,
    Limits,
    Refusals,
    share_memory,
)
from toolwire_workers.worker.outbox import PassedHeaders

STREAMS = 30


def waiting_streams(seed=0, **faults):
    """Streams that one more record, or idle time, will all end."""
    world = World(seed, settings=Settings(idle_seconds=5), **faults)
    for number in range(STREAMS):
        world.produce(f"s{number}", payment(f"s{number}")[:4])
    return world


def with_a_late_record(world):
    world.cluster.wall += 6000
    world.produce("late", payment("late"))
    return world


def transactions(world):
    """The number of envelopes in each."""
    records = world.cluster.read_committed("out")
    return [len(list(same)) for _, same in itertools.groupby(records, lambda r: id(r.transaction))]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(partition, "BATCH_BYTES", 12_000)


@pytest.mark.parametrize("cause", ["a record", "idle time"])
def test_streams_that_end_together_go_out_in_several_transactions(small_batches, cause):
    world = waiting_streams()
    owner = world.catch_up()
    if cause == "a record":
        with_a_late_record(world).catch_up(owner)
    else:
        world.idle(owner, 6)
        for _ in range(500):
            owner.advance()
    assert len(world.output()) >= STREAMS
    assert max(transactions(world)) <= 10


def test_a_crash_between_those_transactions_changes_no_byte(small_batches):
    partly_done = 0
    for steps in range(0, 140, 3):
        world = waiting_streams(steps)
        owner = world.catch_up()
        offset = world.cluster.offsets[0][0]
        with_a_late_record(world)
        for _ in range(steps):
            owner.advance()
        owner.kill()
        owner.log.fence()
        if 0 < len(world.output()) < STREAMS:
            assert world.cluster.offsets[0][0] == offset, "the record's offset goes with the last"
            partly_done += 1
        world.catch_up()
        assert (world.output(), world.dead_offsets()) == world.undisturbed(), steps
    assert partly_done >= 10


def test_streams_that_memory_cannot_hold_go_out_in_several_transactions(small_batches):
    world = waiting_streams()
    world.catch_up().kill()
    world.configure(Settings(max_buffered_bytes=20_000))
    world.produce("more", payment("more"))
    owner = world.catch_up()
    world.idle(owner, 0)
    assert len(world.output()) > STREAMS // 2 and max(transactions(world)) <= 10


@pytest.mark.parametrize("recovering", [False, True])
def test_a_time_slice_ends_on_time_when_records_give_no_output(recovering):
    world = World()
    delta = {"choices": [{"index": 0, "delta": {"content": "x" * 5000}}]}
    world.produce("s", [json.dumps(delta).encode()] * 200)
    if recovering:
        world.catch_up().kill()
    entries, clock, jobs = world.cluster.logs["in", 0].entries, itertools.count(0, 10), []

    async def read_all(offset, _limit=None):
        return Fetched(entries[offset:], offset, len(entries), len(entries), 0)

    async def compute(job):
        jobs.append(job())

    async def live():
        client = await world.cluster.open()
        client.read_input = read_all
        owned = partition.Partition(client, 0, OPTIONS, world.setup, clock.__next__, compute)
        await owned.recover()
        while owned.position < len(entries):
            await owned.step()

    for _ in live().__await__():
        pass
    assert len(jobs) >= 200 * 10 // partition.TIME_SLICE_MS


def test_the_gauge_counts_output_that_waits_and_ended_streams():
    world = World()
    world.produce("s", payment("s"))
    owner = Owner(world, 0)
    while owner.waiting_at != "write out":
        owner.advance()
    assert owner.partition.engine.open_streams == 0 and owner.partition.buffered_bytes > 1000
    world.catch_up(owner)
    assert owner.partition.buffered_bytes == 0 < owner.partition.remembered_bytes


def test_heavy_headers_count_against_the_buffer_while_their_record_is_held():
    world = World()
    world.produce("s", payment("s")[1:2], [("junk", b"j" * 500_000)])
    assert world.catch_up().partition.buffered_bytes > 500_000


def test_passed_headers_are_bounded_and_usual_ones_always_pass():
    passed, trace = PassedHeaders(room=10_000), ("traceparent", b"t" * 55)
    for number in range(100):
        passed.keep(str(number), [("tenant", b"x" * 4000), trace])
    assert passed.size < 25_000 and len(passed.of("0")) == 2 and passed.of("99") == [trace]
    for number in range(100):
        passed.drop(str(number))
    assert passed.size == 0


@pytest.mark.parametrize("partitions", [1, 6, 7, 64, 1000])
def test_all_partitions_together_fit_the_worker(partitions):
    settings = Settings(max_buffered_bytes=64 << 20)
    options = structs.replace(OPTIONS, max_worker_bytes=576 << 20)
    shared = share_memory(settings, options, partitions)
    each = shared.max_buffered_bytes + shared.max_remembered_streams * REMEMBERED_BYTES
    assert partitions * each <= options.max_worker_bytes
    assert (shared == settings) == (partitions <= 6)


@pytest.mark.parametrize("partitions", [6, 256])
def test_many_partitions_do_not_starve_a_worker_that_was_given_no_total(partitions):
    usual = share_memory(Settings(), OPTIONS, partitions)
    assert (usual.max_buffered_bytes >> 20, usual.max_remembered_streams) == (55, 100_000)
    chosen = Settings(max_buffered_bytes=500 << 20, max_remembered_streams=900_000)
    assert share_memory(chosen, OPTIONS, partitions) == chosen


def test_a_topic_that_refuses_a_size_gets_ever_less():
    refusals, limits = Refusals(OPTIONS), Limits(1 << 20, 1 << 20, 1 << 20)
    sizes = [limits.output]
    while sizes[-1] > SMALLEST_LIMIT:
        refusals.note(RecordRefusedError("out", sizes[-1], "", too_large=True))
        sizes.append(refusals.apply(limits).output)
    assert sizes[1] > 1_000_000 and len(sizes) < 12
    refusals.note(RecordRefusedError("out", 100, "", too_large=False))
    assert refusals.apply(limits) == structs.replace(limits, output=SMALLEST_LIMIT)


def test_letters_that_their_topic_never_takes_are_logged_and_tried_again_later(caplog):
    world, refusals = World(), Refusals(OPTIONS)
    for _ in range(2):
        refusals.note(RecordRefusedError("dead", 100, "", too_large=False))
    world.cluster.limits = refusals.apply(world.cluster.limits)
    world.cluster.produce(b"garbage")
    world.produce("s", payment("s"))
    with caplog.at_level(logging.ERROR):
        owner = world.catch_up()
    assert [record.offsets for record in caplog.records] == [[0]]
    assert list(world.output()) == ["s"] and not world.dead_offsets()
    world.cluster.wall += partition.REFUSED_MS
    offset = world.cluster.produce(b"garbage")
    world.catch_up(owner)
    assert world.dead_offsets() == [(0, offset)]
