"""Slow or large output holds up neither the event loop nor the other partitions."""

import asyncio
import threading

import pytest

from devtools.traffic import payment
from tests.support.simulation import Owner, World
from toolwire_workers.worker import partition
from toolwire_workers.worker.scheduler import UNSENT_BYTES, Scheduler


def endings_in_a_row(seed):
    world = World(seed)
    streams = {f"s{number}": payment(f"s{number}") for number in range(24)}
    for part in (slice(-1), slice(-1, None)):
        for name, values in streams.items():
            world.produce(name, values[part])
    return world


@pytest.mark.parametrize("limit", ["BATCH_BYTES", "TIME_SLICE_MS"])
def test_a_time_slice_ends_between_two_streams_once_it_is_full_or_long(monkeypatch, limit):
    monkeypatch.setattr(partition, limit, 0 if limit == "TIME_SLICE_MS" else 1)
    world = endings_in_a_row(0)
    ended = []
    use_time_slice = partition.Partition._use_time_slice

    def counted(self, fetched):
        before = self.outbox.finishes.total()
        use_time_slice(self, fetched)
        ended.append(self.outbox.finishes.total() - before)

    monkeypatch.setattr(partition.Partition, "_use_time_slice", counted)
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


async def test_the_loop_and_other_partitions_go_on_during_a_time_slice():
    scheduler, released, order = Scheduler(), threading.Event(), []
    slow = asyncio.create_task(scheduler.run(0, lambda: order.append(released.wait(30))))
    await asyncio.sleep(0.01)
    await scheduler.run(1, lambda: order.append("other"))
    released.set()
    await slow
    assert order == ["other", True]


async def test_slow_partitions_leave_a_thread_for_the_others(monkeypatch):
    scheduler, released, order = Scheduler(), threading.Event(), []
    monkeypatch.setattr("toolwire_workers.worker.scheduler.SLOW_CPU_SECONDS", 0)
    for number in range(3):
        await scheduler.run(number, lambda: None)
    slow = [scheduler.run(number, lambda: order.append(released.wait(30))) for number in range(3)]
    waiting = asyncio.gather(*slow)
    await asyncio.sleep(0.01)
    await scheduler.run(3, lambda: order.append("quiet"))
    released.set()
    await waiting
    assert order == ["quiet", True, True, True]


async def test_no_time_slice_begins_while_much_is_unsent():
    scheduler, begun = Scheduler(), []
    with scheduler.sending(UNSENT_BYTES):
        waiting = asyncio.create_task(scheduler.run(0, lambda: begun.append(True)))
        await asyncio.sleep(0.05)
        assert not begun
    await waiting
    assert begun
