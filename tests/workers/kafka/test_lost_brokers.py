"""One broker is frozen or killed, and clients go on with the others, without a traceback."""

import asyncio
import gc
import logging
import socket
from contextlib import ExitStack

import pytest

from devtools.broker import HOST, LocalBroker
from devtools.cluster import create_topics, read_committed
from devtools.demo import LOG
from devtools.traffic import chat_events, payment
from tests.support.kafka import broker_or_skip
from tests.support.kafka_flows import on_topic, produce, toolwire, verdicts
from toolwire_workers import KafkaOptions, Publisher, Reader
from toolwire_workers.errors import BrokerError
from toolwire_workers.kafka.failures import broker_call
from toolwire_workers.kafka.producer import deliver, open_producer
from toolwire_workers.kafka.records import Outgoing

EVENTS = chat_events([("f", ["{}"])])[:-1]


@pytest.fixture
def mostly_frozen(kafka):
    """The broker's address among five that accept connections and never answer."""
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(5)]
        yield ",".join([*(f"{HOST}:{each.getsockname()[1]}" for each in silent), kafka])


@pytest.fixture
def tracebacks(caplog):
    """What asyncio has said of abandoned tasks and futures, and anyone's tracebacks."""
    gc.collect()
    for name in ("asyncio", "aiokafka"):
        caplog.set_level(logging.ERROR, name)

    def so_far():
        gc.collect()
        return [r.getMessage() for r in caplog.records if r.exc_info or r.name == "asyncio"]

    return so_far


async def publish_one(address, topic):
    async with Publisher(address, topic) as publisher:
        relay = publisher.wrap(EVENTS)
        list(relay)
        assert await asyncio.to_thread(publisher.flush, 60)
    assert publisher.counts.lost == 0
    return relay.id


async def first_call(address, topic, group=None):
    async with Reader(address, topic, group=group) as reader, asyncio.timeout(60):
        return (await anext(reader)).kind


async def test_clients_and_a_worker_pass_over_frozen_bootstrap_servers(
    kafka, mostly_frozen, topics, start_worker
):
    worker = start_worker(mostly_frozen, topics)
    ids = await asyncio.gather(*(publish_one(mostly_frozen, topics.input) for _ in range(3)))
    assert await verdicts(kafka, topics, 3) == sorted((each, "ok") for each in ids)
    readers = (first_call(mostly_frozen, topics.output, group) for group in (None, topics.dead))
    assert await asyncio.gather(*readers) == ["call", "call"]
    assert worker.stop() == 0 and not worker.logged("will try again")


async def test_commands_pass_over_frozen_bootstrap_servers(kafka, mostly_frozen, topics):
    assert toolwire("publish", LOG, *on_topic(mostly_frozen, topics.input)).returncode == 0
    recorded = toolwire("record", *on_topic(mostly_frozen, topics.input))
    written = await read_committed(kafka, topics.input, 1)
    assert (recorded.returncode, recorded.stdout.count(b"\n")) == (0, len(written))


async def test_clients_start_just_as_one_of_three_brokers_freezes(three_brokers, start_worker):
    address = three_brokers.address
    topics = await create_topics(address, partitions=3)
    first = start_worker(address, topics)
    await produce(address, topics.input, "s", payment("s"))
    await verdicts(address, topics, 1)
    assert first.stop() == 0
    frozen = await three_brokers.leader(topics.input)
    others = ",".join(b.address for b in three_brokers.brokers.values() if b is not frozen)
    frozen.freeze()
    worker = start_worker(address, topics, "--broker-timeout-seconds", "10")
    publishers = asyncio.gather(*(publish_one(address, topics.input) for _ in range(6)))
    readers = asyncio.gather(*(first_call(address, topics.output) for _ in range(6)))
    recorded = await asyncio.to_thread(toolwire, "record", *on_topic(address, topics.input))
    assert recorded.returncode == 0, recorded.stderr
    assert await readers == ["call"] * 6
    ids = ["s", *await publishers]
    assert await verdicts(others, topics, 7) == sorted((each, "ok") for each in ids)
    assert worker.process.poll() is None


async def test_a_killed_leader_leaves_no_traceback(three_brokers, tracebacks):
    address = three_brokers.address
    topics = await create_topics(address, partitions=3)
    options = KafkaOptions(bootstrap_servers=address, broker_timeout_seconds=2)
    async with (
        Publisher(options, topics.input, max_delay_seconds=1) as publisher,
        Reader(address, topics.output, group=topics.group),
    ):
        for turn in range(100):
            list(publisher.wrap(EVENTS))
            await asyncio.sleep(0.1)
            if turn == 30:
                (await three_brokers.leader(topics.input)).kill()
    assert publisher.counts.published and tracebacks() == []


@pytest.mark.kafka
async def test_closing_while_the_broker_is_away_leaves_no_task(tracebacks):
    before = asyncio.all_tasks()
    with broker_or_skip(LocalBroker()) as broker:
        topics = await create_topics(broker.address, partitions=4)
        records = [Outgoing(topics.input, None, b"x", [], number) for number in range(4)]
        options = KafkaOptions(bootstrap_servers=broker.address, broker_timeout_seconds=30)
        async with (
            Reader(options, topics.output, group=topics.group),
            open_producer(options, 100_000) as plain,
            open_producer(options, 100_000, topics.group) as transactional,
        ):
            await transactional.begin_transaction()
            for producer in (plain, transactional):
                await deliver(producer, records[:2])
            broker.kill()
            for producer in (plain, transactional):
                with pytest.raises(BrokerError), broker_call("write", 0.5):
                    await deliver(producer, records)
    del plain, transactional, producer
    await asyncio.sleep(0.1)
    assert asyncio.all_tasks() == before and tracebacks() == []


async def test_a_fenced_producer_leaves_no_traceback(kafka, tracebacks):
    topics = await create_topics(kafka, partitions=4)
    options = KafkaOptions(bootstrap_servers=kafka, broker_timeout_seconds=30)
    records = [Outgoing(topics.input, None, b"x", [], number) for number in range(4)]
    async with (
        open_producer(options, 100_000, topics.group) as old,
        open_producer(options, 100_000, topics.group),
    ):
        await old.begin_transaction()
        with pytest.raises(BrokerError, match="Fenced"), broker_call("write", 30):
            await deliver(old, records)
    del old
    await asyncio.sleep(0.1)
    assert tracebacks() == []
