"""A worker's partitions share connections and fetches, and still keep out of each other's way."""

import asyncio

from aiokafka import AIOKafkaProducer

from devtools.cluster import Topics, create_topic, create_topics, wait_caught_up
from devtools.traffic import payment
from devtools.workers import WorkerProcess, with_descriptors
from tests.support.kafka_flows import produce, verdicts
from toolwire_workers.kafka.client import connect
from toolwire_workers.kafka.fetcher import Fetcher
from toolwire_workers.kafka.options import KafkaOptions

PATIENT = ("--broker-timeout-seconds", "30")


async def test_256_partitions_get_ready_and_work_with_1024_descriptors(kafka):
    topics = Topics.unique()
    await create_topic(kafka, topics.input, 256)
    flags = (*PATIENT, "--create-topics")
    with WorkerProcess(kafka, topics, *flags, toolwire=with_descriptors(1024)) as worker:
        worker.wait_ready(120)
        assert worker.metrics()["toolwire_partitions"] == 256
        streams = {f"s{number}": number for number in (0, 100, 255)}
        for stream, number in streams.items():
            await produce(kafka, topics.input, stream, payment(stream), partition=number)
        assert await verdicts(kafka, topics, 3) == [(stream, "ok") for stream in streams]
        await wait_caught_up(kafka, topics)
        assert worker.metrics()["process_open_fds"] < 100
        assert worker.stop() == 0


async def test_running_out_of_descriptors_is_named(kafka, topics):
    """Eight are enough for one connection, and a worker needs more."""
    flags = ("--broker-timeout-seconds", "3", "--outage-seconds", "1")
    with WorkerProcess(kafka, topics, *flags, toolwire=with_descriptors(8)) as worker:
        assert worker.process.wait(60) == 1
        assert "out of file descriptors; raise `ulimit -n`, which is 8" in worker.log


async def test_partitions_that_share_fetches_each_get_all_their_own_records(kafka):
    """Together they hold more than fits one reply, and two of them read the same partition."""
    topic = (await create_topics(kafka, partitions=13)).input
    expected = {p: [b"%2d %d" % (p, n) * 80_000 for n in range(3)] for p in range(12)}
    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        for partition, values in expected.items():
            for value in values:
                await producer.send(topic, value, partition=partition)

    async def read(cluster, partition):
        fetcher, offset, values = Fetcher(cluster, topic, partition), 0, []
        while offset < 3:
            fetched = await fetcher.read(offset)
            values += [record.value for record in fetched.records]
            offset = fetched.next
        return values

    options = KafkaOptions(bootstrap_servers=kafka, broker_timeout_seconds=30)
    async with connect(options) as cluster, asyncio.timeout(60):
        quiet = Fetcher(cluster, topic, 12)
        resting = asyncio.create_task(quiet.rest(0))
        partitions = [*expected, 0]
        found = await asyncio.gather(*(read(cluster, partition) for partition in partitions))
        assert found == [expected[partition] for partition in partitions]
        resting.cancel()


async def test_an_open_transaction_holds_up_only_its_own_partition(kafka, start_worker):
    topics = await create_topics(kafka, partitions=2)
    start_worker(kafka, topics).wait_ready()
    async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topics.group) as slow:
        async with slow.transaction():
            for value in payment("slow"):
                await slow.send_and_wait(topics.input, value, partition=0)
            await produce(kafka, topics.input, "quick", payment("quick"), partition=1)
            assert await verdicts(kafka, topics, 1) == [("quick", "ok")]
        assert await verdicts(kafka, topics, 2) == [("quick", "ok"), ("slow", "ok")]
