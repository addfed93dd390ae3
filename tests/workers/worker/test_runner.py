"""What a partition's runner gives back when it fails, and when it counts as stuck."""

import asyncio
import gc
import itertools
import threading
import time
from contextlib import asynccontextmanager

import anyio
import cramjam
import pytest
from msgspec import structs

from benchmarks.batches import encode_records, packed_batch, send_batches
from devtools.cluster import create_topic, read_committed, wait_caught_up
from devtools.traffic import payment
from tests.support.kafka_flows import produce, verdicts
from tests.support.simulation import OPTIONS
from toolwire.response import Response
from toolwire_workers.engine_options import EngineOptions, load_setup
from toolwire_workers.errors import RecordRefusedError
from toolwire_workers.kafka.client import connect
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.worker.monitoring import Metrics
from toolwire_workers.worker.runner import Runner
from toolwire_workers.worker.scheduler import Scheduler
from toolwire_workers.worker.service import Worker
from toolwire_workers.worker.topics import KafkaPartitionClient, claim_partition


@pytest.fixture
def no_collector():
    """A worker collects its old cycles very seldom."""
    gc.disable()
    yield
    gc.enable()
    gc.collect()


def options_for(topics):
    names = {"input_topic": topics.input, "output_topic": topics.output, "group": topics.group}
    return structs.replace(OPTIONS, **names, dead_letter_topic=topics.dead, journal_topic=None)


@asynccontextmanager
async def running(address, topics):
    """A worker in this process, which has partition 0 without a group."""
    kafka = KafkaOptions(bootstrap_servers=address, broker_timeout_seconds=30)
    worker = Worker(kafka, options_for(topics), load_setup(EngineOptions()))
    async with connect(kafka) as worker._cluster, anyio.create_task_group() as worker._tasks:
        worker._membership.settled = True
        worker._spawn(worker._tick)
        worker._assign({0})
        yield worker
        worker._tasks.cancel_scope.cancel()


def batch_for_the_only_decoder(first, last):
    records = [*first, *[(b"filler", b"x" * 100_000)] * 90, *last]
    packed = bytes(cramjam.zstd.compress(encode_records(records), level=20))
    return packed_batch(4, packed, len(records))


async def test_a_failure_within_a_batch_gives_its_decoder_back(
    kafka, topics, monkeypatch, no_collector
):
    first, last = ([(name.encode(), value) for value in payment(name)] for name in "ab")
    await send_batches(kafka, topics.input, [batch_for_the_only_decoder(first, last)])
    commit = KafkaPartitionClient.commit

    async def fenced_once(client, *arguments):
        monkeypatch.undo()
        async with claim_partition(client._cluster, options_for(topics), 0):
            await commit(client, *arguments)

    monkeypatch.setattr(KafkaPartitionClient, "commit", fenced_once)
    async with running(kafka, topics) as worker:
        assert await verdicts(kafka, topics, 2) == [("a", "ok"), ("b", "ok")]
    assert worker._metrics.registry.get_sample_value("toolwire_broker_failures_total")


async def test_dropped_streams_are_freed(kafka, topics, no_collector):
    def responses():
        return sum(type(each) is Response for each in gc.get_objects())

    async def until(count):
        while responses() != before + count:  # noqa: ASYNC110
            await asyncio.sleep(0.2)

    gc.collect()
    before, values = responses(), payment("s")
    await produce(kafka, topics.input, "s", values[:2])
    async with running(kafka, topics) as worker:
        await wait_caught_up(kafka, topics)
        async with claim_partition(worker._cluster, options_for(topics), 0):  # fences the worker
            await produce(kafka, topics.input, "s", values[2:3])
        await wait_caught_up(kafka, topics)
        await asyncio.wait_for(until(1), 20)
        worker._assign(set())
        await asyncio.wait_for(until(0), 20)


async def test_letters_outlive_refusals_that_pass(kafka, topics, monkeypatch):
    send, sends = KafkaPartitionClient.send, itertools.count()

    async def refusing_every_other(client, records):
        if any(record.topic == topics.dead for record in records) and next(sends) % 2 == 0:
            raise RecordRefusedError(topics.dead, 100, "not valid", too_large=False)
        return await send(client, records)

    monkeypatch.setattr(KafkaPartitionClient, "send", refusing_every_other)
    async with running(kafka, topics):
        for value in (b"garbage", b"rubbish"):
            await produce(kafka, topics.input, "k", [value])
            await wait_caught_up(kafka, topics)
    letters = await read_committed(kafka, topics.dead)
    assert [letter.value for letter in letters] == [b"garbage", b"rubbish"]


async def test_the_journal_keeps_no_decoder_after_a_recovery(kafka, topics):
    await create_topic(kafka, topics.journal, 1)
    for topic in (topics.input, topics.journal):
        await send_batches(kafka, topic, [batch_for_the_only_decoder([], [])])
    async with (
        connect(KafkaOptions(bootstrap_servers=kafka, broker_timeout_seconds=30)) as cluster,
        claim_partition(cluster, options_for(topics), 0) as client,
    ):
        assert (await client.read_journal(0)).records
        assert (await client.read_input(0)).records


async def test_a_time_slice_can_be_stuck_and_the_wait_for_one_cannot(monkeypatch):
    kafka, scheduler = KafkaOptions(bootstrap_servers="127.0.0.1:1"), Scheduler()
    worker, begun, released = Worker(kafka, OPTIONS, None), threading.Event(), threading.Event()
    cluster = type("Cluster", (), {"timeout": 10})
    runner = Runner(0, cluster, OPTIONS, None, Metrics(), scheduler, bool, bool)
    worker._runners[0] = runner
    runner.working, runner.stepped_at, runner.moved_at = True, -1000, -1000
    with scheduler.sending(1 << 30):
        computing = asyncio.create_task(runner._compute(lambda: (begun.set(), released.wait(30))))
        await asyncio.sleep(0.01)
        waiting = worker.health()
    await asyncio.to_thread(begun.wait, 30)
    beginning = worker.health()
    with monkeypatch.context() as later:
        worker._ticked_at = now = time.monotonic() + 61
        later.setattr(time, "monotonic", lambda: now)
        lasting = worker.health()
    released.set()
    await computing
    assert (waiting, beginning, lasting) == (None, None, "partition 0 is stuck")
