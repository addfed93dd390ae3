"""Crashes, zombies and rebalances, against the real partition logic."""

import json
import random
from collections import Counter
from functools import partial

import pytest

from devtools.traffic import Traffic, payment
from tests.support.simulation import Owner, World
from toolwire.settings import Settings
from toolwire_workers.worker import partition

SEEDS = range(40)
PARTITIONS = 2


def arrivals(world, seed, abandon=0.0, spacing=0):
    """Interleaved streams, with garbage, and ended streams sent again. Some are never finished."""
    chance, sent, abandoned = random.Random(seed), {}, set()
    time = world.cluster.wall - 10**9  # a backlog, so that the wall clock caps nothing

    def arrival(stream, value):
        nonlocal time
        time += chance.randint(0, spacing)
        key, number = stream and stream.encode(), int(stream[1:]) % PARTITIONS if stream else 0
        return partial(world.cluster.produce, value, key, timestamp=time, partition=number)

    for stream, value, ends in Traffic(seed, width=6, streams=16):
        if stream in abandoned:
            continue
        sent.setdefault(stream, []).append(value)
        yield arrival(stream, value)
        if chance.random() < abandon:
            abandoned.add(stream)
        if chance.random() < 0.02:
            yield arrival(None, b"garbage")
        if ends and chance.random() < 0.2:
            yield from (arrival(stream, again) for again in sent[stream])


def finishes(world):
    return Counter(e["finish"] for e in world.envelopes() if e["kind"] == "end")


def assert_undisturbed(world):
    assert (world.output(), world.dead_offsets()) == world.undisturbed(PARTITIONS)


def assert_each_stream_once(world, streams):
    """What must hold even where the moment of a crash may change how a stream ends."""
    output = world.output()
    assert len(output) == streams
    for stream, encoded in output.items():
        *calls, end = map(json.loads, encoded)
        assert [call["kind"] for call in calls] == ["call"] * end["calls"]
        assert len({call["id"] for call in calls}) == len(calls)
        for call in calls:
            if call["status"] == "ok":
                assert call["call"]["arguments"]["to"] == f"acct-{stream}"
                assert end["finish"] in ("complete", "length")
            else:
                assert call["error"]["code"] != "lost_events"
    dead = world.dead_offsets()
    assert len(dead) == len(set(dead))


def explicit_endings(seed, **faults):
    world = World(seed, **faults)
    world.storm(arrivals(world, seed), PARTITIONS)
    assert_undisturbed(world)
    return finishes(world)["complete"]


def timeouts_by_record_time(seed, **faults):
    world = World(seed, settings=Settings(idle_seconds=3, max_stream_seconds=12), **faults)
    world.storm(arrivals(world, seed, abandon=0.03, spacing=200), PARTITIONS)
    assert_undisturbed(world)
    return finishes(world)["timeout"]


def evictions_by_count(seed, **faults):
    world = World(seed, settings=Settings(max_open_streams=3, max_calls_per_stream=3), **faults)
    world.storm(arrivals(world, seed), PARTITIONS)
    assert_undisturbed(world)
    return finishes(world)["error"]


def evictions_by_size(seed, **faults):
    world = World(seed, settings=Settings(max_buffered_bytes=11_000), **faults)
    world.storm(arrivals(world, seed), PARTITIONS)
    assert_each_stream_once(world, 16)
    return finishes(world)["error"]


def timeouts_by_wall_clock(seed, **faults):
    """The records all bear one time, so only the wall clock can end a stream early."""
    world = World(seed, settings=Settings(idle_seconds=0.5), **faults)
    for owner in world.storm(arrivals(world, seed, abandon=0.02), PARTITIONS, tick=200):
        world.idle(owner, 1)
    assert_each_stream_once(world, 16)
    return finishes(world)["timeout"]


SCENARIOS = [
    explicit_endings,
    timeouts_by_record_time,
    evictions_by_count,
    evictions_by_size,
    timeouts_by_wall_clock,
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_stream_comes_out_once(scenario):
    endings_of_its_kind = sum(scenario(seed) for seed in SEEDS)
    assert endings_of_its_kind >= len(SEEDS)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_and_so_it_does_when_each_ending_has_a_transaction_of_its_own(scenario, monkeypatch):
    monkeypatch.setattr(partition, "BATCH_BYTES", 1000)
    assert sum(scenario(seed) for seed in range(6)) >= 6


@pytest.mark.parametrize("missing", ["fencing", "metadata"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_same_checks_fail_without_fencing_or_recovery(scenario, missing):
    failures = 0
    for seed in range(10):
        try:
            scenario(seed, **{missing: False})
        except AssertionError:
            failures += 1
    assert failures >= 5


def small_world():
    world = World(settings=Settings(idle_seconds=5))
    first, second, stalled = payment("a"), payment("b"), payment("c")[:4]
    world.produce("c", stalled)
    world.produce("b", second[:4])
    world.produce("a", [*first, *first[:3]])
    world.cluster.produce(b"garbage")
    world.cluster.wall += 3000
    world.produce("b", second[4:6])
    world.cluster.wall += 3000
    world.produce("b", second[6:])
    return world


def interrupted(steps):
    world = small_world()
    owner = Owner(world, 0)
    for _ in range(steps):
        owner.advance()
        world.cluster.wall += 100
    return world, owner


@pytest.mark.parametrize("fate", ["killed", "zombie", "killed again while recovering"])
def test_an_owner_can_go_at_every_step(fate):
    reached = set()
    for steps in range(1, 60):
        world, owner = interrupted(steps)
        reached.add(owner.waiting_at)
        if fate == "killed again while recovering":
            successor = Owner(world, 0)
            for _ in range(1 + steps % 15):
                successor.advance()
        world.catch_up()
        if fate == "zombie":
            for _ in range(100):
                if owner.alive:
                    owner.advance()
            world.catch_up()
        assert (world.output(), world.dead_offsets()) == world.undisturbed(), steps
        assert finishes(world) == {"complete": 2, "timeout": 1}
    writes = {"write out", "write dead", "write g.in.journal"}
    assert reached >= {"claimed", "begin", *writes, "add offset", "commit", "committed"}
