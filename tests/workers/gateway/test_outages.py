"""Brokers fail under a publisher, and it writes no record twice."""

import asyncio
from collections import Counter

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from devtools.broker import LocalBroker
from devtools.cluster import admin_client, create_topics, read_committed, wait_caught_up
from devtools.traffic import payment
from tests.support.kafka import broker_or_skip
from tests.support.kafka_flows import eventually, produce, verdicts
from tests.support.provider_replies import Reply, anthropic_events
from toolwire_workers import KafkaOptions
from toolwire_workers.gateway import Counts, Publisher

pytestmark = pytest.mark.xdist_group("publisher's outages")

EVENTS = list(anthropic_events(Reply([("send_payment", '{"to":"acct-1","cents":1000}')])))
RECORDS = 2  # the opening, and one batch


@pytest.fixture(scope="module")
def broker():
    with broker_or_skip(LocalBroker()) as running:
        yield running


def hasty(address, topic, seconds=2, **limits):
    """Its broker timeout is shorter than the outages here."""
    options = KafkaOptions(bootstrap_servers=address, broker_timeout_seconds=seconds)
    return Publisher(options, topic, **limits)


def publish(publisher, count):
    relays = [publisher.wrap(EVENTS) for _ in range(count)]
    assert all(list(relay) == EVENTS for relay in relays)
    return relays


async def flushed(publisher):
    return await asyncio.to_thread(publisher.flush, 60)


async def copies(address, topic):
    """How many of the topic's records are there once, twice, and so on."""
    return Counter(Counter(r.value for r in await read_committed(address, topic)).values())


@pytest.mark.parametrize("fault", ["kill", "freeze"])
async def test_a_lost_leader_makes_no_dead_letter(three_brokers, start_worker, fault):
    address = three_brokers.address
    topics = await create_topics(address, partitions=3)
    async with hasty(address, topics.input, max_delay_seconds=60) as publisher:
        relays = publish(publisher, 10)
        assert await flushed(publisher)
        getattr(await three_brokers.leader(topics.input), fault)()
        relays += publish(publisher, 30)
        assert await flushed(publisher)
    await three_brokers.heal()
    start_worker(address, topics)
    assert sorted(await verdicts(address, topics, 40)) == sorted((r.id, "ok") for r in relays)
    await wait_caught_up(address, topics)
    dead = await read_committed(address, topics.dead)
    assert [dict(letter.headers)["toolwire-error"] for letter in dead] == []
    assert await copies(address, topics.input) == {1: 40 * RECORDS}
    assert publisher.counts == Counts(published=40 * RECORDS, lost=0, waiting=0)

    await produce(address, topics.input, relays[-1].id, payment(relays[-1].id))
    letter, *_ = await read_committed(address, topics.dead, at_least=1)
    assert dict(letter.headers)["toolwire-error"] == b"late"


async def test_a_partition_with_no_leader_keeps_its_producer(three_brokers, caplog):
    address = three_brokers.address
    topics = await create_topics(address.split(",")[0])  # with one replica
    async with hasty(address, topics.input, max_delay_seconds=60) as publisher:
        publish(publisher, 1)
        assert await flushed(publisher)
        (await three_brokers.leader(topics.input)).freeze()
        publish(publisher, 1)
        await asyncio.sleep(8)  # the others declare it dead
        await three_brokers.heal()
        assert await flushed(publisher)
    assert await copies(address, topics.input) == {1: 2 * RECORDS}
    assert "LeaderNotAvailable" not in caplog.text


@pytest.mark.kafka
async def test_records_whose_acknowledgement_is_late_are_written_once(broker, caplog):
    topic = (await create_topics(broker.address, partitions=2)).input
    async with hasty(broker.address, topic, max_delay_seconds=60) as publisher:
        publish(publisher, 10)
        assert await flushed(publisher)
        broker.freeze()
        try:
            publish(publisher, 10)
            await asyncio.to_thread(eventually, lambda: "not publishing" in caplog.text)
        finally:
            broker.thaw()
        assert await flushed(publisher)
    assert await copies(broker.address, topic) == {1: 20 * RECORDS}
    assert publisher.counts == Counts(published=20 * RECORDS, lost=0, waiting=0)


@pytest.mark.kafka
async def test_overdue_records_are_given_up_and_not_sent_again(broker):
    topic = (await create_topics(broker.address)).input
    async with hasty(broker.address, topic, max_delay_seconds=3) as publisher:
        publish(publisher, 1)
        assert await flushed(publisher)
        broker.freeze()
        try:
            (overdue,) = publish(publisher, 1)
            assert not await flushed(publisher)
        finally:
            broker.thaw()
        (later,) = publish(publisher, 1)
        assert await flushed(publisher)
    assert (overdue.lost, later.lost) == (RECORDS, 0)
    assert set(await copies(broker.address, topic)) == {1}


@pytest.mark.kafka
async def test_one_partitions_refusal_repeats_nothing_on_the_others(kafka, caplog):
    topic = (await create_topics(kafka, partitions=8)).input
    async with Publisher(kafka, topic) as publisher:
        publish(publisher, 1)
        assert await flushed(publisher)
        lower = ConfigResource(ConfigResourceType.TOPIC, topic, {"max.message.bytes": "50000"})
        async with admin_client(kafka) as admin:
            await admin.alter_configs([lower])
        while not publisher.counts.lost:  # until the broker applies the new limit
            with publisher.open() as large:
                publish(publisher, 5)
                large.send({"text": "x" * 60_000})
                publish(publisher, 5)
            await flushed(publisher)
    assert "MessageSizeTooLarge" in caplog.text
    assert publisher.counts.lost == 1
    assert await copies(kafka, topic) == {1: publisher.counts.published}
