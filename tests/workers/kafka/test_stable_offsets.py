"""An offset that a transaction still holds stands in for one that an old broker is slow to show."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.conn import AIOKafkaConnection

from devtools.cluster import read_committed
from devtools.traffic import payment
from tests.support.kafka_flows import eventually, produce, verdicts
from toolwire_workers.errors import RefusedError
from toolwire_workers.kafka.client import connect
from toolwire_workers.kafka.options import KafkaOptions


@asynccontextmanager
async def pending(kafka, topics, offset):
    """The offset commits when the block ends."""
    async with (
        AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topics.group) as producer,
        producer.transaction(),
    ):
        offsets = {TopicPartition(topics.input, 0): offset}
        await producer.send_offsets_to_transaction(offsets, topics.group)
        yield


async def test_a_new_owner_waits_for_a_pending_offset(kafka, topics, start_worker):
    await produce(kafka, topics.input, "done", done := payment("done"))
    await produce(kafka, topics.input, "new", payment("new"))
    async with pending(kafka, topics, len(done)):
        worker = start_worker(kafka, topics)
        await asyncio.to_thread(eventually, lambda: worker.logged("assigned"))
        await asyncio.sleep(2)
        assert not worker.logged("recovered")
    assert await verdicts(kafka, topics, 1) == [("new", "ok")]


async def test_no_offset_is_added_while_an_earlier_one_is_pending(kafka, topics, start_worker):
    start_worker(kafka, topics).wait_ready()
    async with pending(kafka, topics, 0):
        await produce(kafka, topics.input, "s", payment("s"))
        await asyncio.sleep(2)
        assert await read_committed(kafka, topics.output) == []
    assert await verdicts(kafka, topics, 1) == [("s", "ok")]


async def test_a_broker_that_cannot_give_stable_offsets_is_refused(kafka, topics, monkeypatch):
    look_up = AIOKafkaConnection._do_version_lookup

    async def as_of_kafka_2_4(connection):
        await look_up(connection)
        connection._versions[9] = (0, 6)

    monkeypatch.setattr(AIOKafkaConnection, "_do_version_lookup", as_of_kafka_2_4)
    async with connect(KafkaOptions(bootstrap_servers=kafka, broker_timeout_seconds=30)) as cluster:
        assert await cluster.committed(topics.group, topics.input, 0) is None
        with pytest.raises(RefusedError, match=r"needs Kafka 2\.5 or later"):
            await cluster.committed(topics.group, topics.input, 0, stable=True)
