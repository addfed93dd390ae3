"""One contract for the real client and for the simulation's, so that the fake stays honest."""

from contextlib import AsyncExitStack

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete

from devtools.cluster import admin_client, create_topics, read_committed
from tests.support.memory_kafka import MemoryCluster
from tests.support.simulation import OPTIONS
from toolwire_workers.errors import BrokerError
from toolwire_workers.kafka.client import connect
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.records import Outgoing
from toolwire_workers.worker.options import WorkerOptions
from toolwire_workers.worker.topics import claim_partition


class Real:
    def __init__(self, address, topics, stack):
        self.address, self.stack = address, stack
        self.options = WorkerOptions(
            input_topic=topics.input,
            output_topic=topics.output,
            dead_letter_topic=topics.dead,
            group=topics.group,
        )

    async def open(self):
        kafka = KafkaOptions(bootstrap_servers=self.address, broker_timeout_seconds=30)
        cluster = await self.stack.enter_async_context(connect(kafka))
        return await self.stack.enter_async_context(claim_partition(cluster, self.options, 0))

    async def produce(self, *values):
        async with AIOKafkaProducer(bootstrap_servers=self.address) as producer:
            for value in values:
                await producer.send(self.options.input_topic, value)

    async def delete_input_before(self, offset):
        async with admin_client(self.address) as admin:
            partition = TopicPartition(self.options.input_topic, 0)
            await admin.delete_records({partition: RecordsToDelete(offset)})

    async def output(self, at_least):
        records = await read_committed(self.address, self.options.output_topic, at_least)
        return [record.value for record in records]


class Unscheduled:
    """Runs the in-memory client's calls straight through their steps."""

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        async def call(*arguments):
            running = getattr(self._target, name)(*arguments)
            try:
                while True:
                    running.send(None)
            except StopIteration as done:
                return done.value

        return call


class Memory:
    options = OPTIONS

    def __init__(self):
        self.cluster = MemoryCluster(OPTIONS)

    async def open(self):
        return Unscheduled(await Unscheduled(self.cluster).open())

    async def produce(self, *values):
        for value in values:
            self.cluster.produce(value)

    async def delete_input_before(self, offset):
        self.cluster.logs["in", 0].start = offset

    async def output(self, at_least):
        return [record.value for record in self.cluster.read_committed("out")]


@pytest.fixture(params=["memory", pytest.param("real", marks=pytest.mark.kafka)])
def address(request):
    return request.getfixturevalue("kafka") if request.param == "real" else None


@pytest.fixture
async def cluster(address):
    if address is None:
        yield Memory()
        return
    async with AsyncExitStack() as stack:
        yield Real(address, await create_topics(address), stack)


def batch(cluster, text):
    options = cluster.options
    return [
        Outgoing(options.output_topic, b"stream", text, []),
        Outgoing(options.journal, b"key", text, [], 0),
    ]


async def read_until(read, offset, end):
    values = []
    while offset < end:
        fetched = await read(offset)
        values += [record.value for record in fetched.records]
        offset = fetched.next
    return values


async def test_a_commit_shows_records_and_offset_to_the_very_next_owner(cluster):
    log = await cluster.open()
    assert await log.committed() is None
    for turn in range(10):
        written = await log.send(batch(cluster, b"%d" % turn))
        await log.commit(turn, f"turn {turn}")
        log = await cluster.open()
        assert await log.committed() == (turn, f"turn {turn}")
        assert await read_until(log.read_journal, written.start, written.stop) == [b"%d" % turn]
    assert await cluster.output(10) == [b"%d" % turn for turn in range(10)]


async def test_a_new_owner_aborts_the_open_transaction_and_fences_its_author(cluster):
    old = await cluster.open()
    await old.send(batch(cluster, b"old"))
    assert await cluster.output(0) == []
    new = await cluster.open()
    with pytest.raises(BrokerError):
        await old.commit(7, "old")
    assert await new.committed() is None
    written = await new.send(batch(cluster, b"new"))
    await new.commit(1, "new")
    assert await read_until(new.read_journal, 0, written.stop) == [b"new"]
    assert await cluster.output(1) == [b"new"]


@pytest.mark.parametrize("with_records", [True, False])
async def test_a_fenced_owner_cannot_begin_anew(cluster, with_records):
    old = await cluster.open()
    await cluster.open()
    with pytest.raises(BrokerError):
        await old.send(batch(cluster, b"old") if with_records else [])
        await old.commit(7, "old")
    assert await (await cluster.open()).committed() is None
    assert await cluster.output(0) == []


async def test_a_record_that_the_broker_refuses_fails_the_send(cluster):
    log = await cluster.open()
    with pytest.raises(BrokerError):
        await log.send(batch(cluster, b"x" * 1_100_000))


async def test_markers_take_offsets_and_reading_passes_them(cluster):
    log = await cluster.open()
    assert await log.send(batch(cluster, b"a") * 2) == range(2)
    assert await log.journal_end() == 2
    assert (await log.read_journal(0)).next == 0
    await log.commit(0, "")
    assert await read_until(log.read_journal, 0, 3) == [b"a", b"a"]
    assert await log.send([]) is None


async def test_reading_starts_at_the_offset_or_after_what_was_deleted(cluster):
    await cluster.produce(b"0", b"1", b"2", b"3")
    log = await cluster.open()
    assert await read_until(log.read_input, 1, 4) == [b"1", b"2", b"3"]
    await cluster.delete_input_before(3)
    fetched = await log.read_input(1)
    assert (fetched.start, fetched.next, fetched.end) == (3, 4, 4)
    assert (await log.read_input(4)).records == []
    with pytest.raises(BrokerError, match="beyond its end"):
        await log.read_input(9)
