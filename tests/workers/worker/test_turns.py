"""Slow or large output holds up neither the event loop nor the other partitions."""

import asyncio
import threading
import time

import pytest

from devtools.traffic import payment
from tests.support.simulation import Owner, World
from toolwire_workers.worker import partition, runner
from toolwire_workers.worker.runner import TurnScheduler


def endings_in_a_row(seed):
    world = World(seed)
    streams = {f"s{number}": payment(f"s{number}") for number in range(24)}
    for part in (slice(-1), slice(-1, None)):
        for name, values in streams.items():
            world.produce(name, values[part])
    return world


@pytest.mark.parametrize("limit", ["BATCH_BYTES", "TURN_MS"])
def test_a_turn_ends_between_two_streams_once_it_is_full_or_long(monkeypatch, limit):
    monkeypatch.setattr(partition, limit, 0 if limit == "TURN_MS" else 1)
    world = endings_in_a_row(0)
    ended = []
    take_turn = partition.Partition._take_turn

    def counted(self, fetched):
        before = self.outbox.finishes.total()
        take_turn(self, fetched)
        ended.append(self.outbox.finishes.total() - before)

    monkeypatch.setattr(partition.Partition, "_take_turn", counted)
    world.catch_up()
    assert (max(ended), sum(ended)) == (1, 24)


@pytest.mark.parametrize("seed", range(5))
def test_a_commit_in_the_middle_of_a_fetch_loses_and_repeats_nothing(monkeypatch, seed):
    monkeypatch.setattr(partition, "BATCH_BYTES", 1000)  # less than an envelope takes
    world = endings_in_a_row(seed)
    for commits in range(1, 6):
        owner = Owner(world, 0)
        for _ in range(commits):
            owner.advance()
            while owner.waiting_at != "committed":
                owner.advance()
        owner.kill()
    assert 0 < len(world.output()) < 24
    world.catch_up()
    assert (world.output(), world.dead_offsets()) == world.undisturbed()


async def runs_on_the_loop(scheduler, backlog):
    threads = []
    await scheduler.run(lambda: threads.append(threading.current_thread()), backlog)
    return threads == [threading.current_thread()]


async def test_only_a_backlog_of_short_turns_runs_on_the_loop(monkeypatch):
    monkeypatch.setattr(runner, "AFTER_LONG_SECONDS", 600)
    assert await runs_on_the_loop(TurnScheduler(), backlog=True)
    assert not await runs_on_the_loop(TurnScheduler(), backlog=False)
    recovered, surprised = TurnScheduler(), TurnScheduler()
    recovered.stay_in_thread(600)
    await surprised.run(lambda: time.sleep(2 * runner.LONG_TURN_SECONDS), backlog=True)
    assert not await runs_on_the_loop(recovered, backlog=True)
    assert not await runs_on_the_loop(surprised, backlog=True)


async def test_the_loop_goes_on_during_a_turn_and_no_other_turn_does():
    scheduler, released, order = TurnScheduler(), threading.Event(), []
    slow = asyncio.create_task(
        scheduler.run(lambda: order.append(released.wait(30)), backlog=False)
    )
    dropped = asyncio.create_task(scheduler.run(lambda: None, backlog=False))
    await asyncio.sleep(0.01)
    dropped.cancel()
    await asyncio.sleep(0.01)
    later = asyncio.create_task(scheduler.run(lambda: order.append("later"), backlog=True))
    await asyncio.sleep(0.01)
    released.set()
    await asyncio.gather(slow, later)
    assert order == [True, "later"]
