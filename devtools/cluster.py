"""Topics and committed records, through aiokafka's stock clients and none of toolwire's code."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import InvalidReplicationFactorError, KafkaError, for_code


@dataclass(frozen=True)
class Topics:
    """The names for one group of workers."""

    input: str
    output: str
    dead: str
    group: str

    @classmethod
    def unique(cls, prefix: str = "test") -> "Topics":
        name = f"{prefix}-{uuid.uuid4().hex[:8]}"
        return cls(f"{name}-events", f"{name}-calls", f"{name}-dead", name)

    @property
    def journal(self) -> str:
        return f"{self.group}.{self.input}.journal"

    def transactional_id(self, partition: int) -> str:
        return f"toolwire:{self.group}:{self.input}:{partition}"

    @property
    def results(self) -> str:
        return f"{self.group}-results"

    @property
    def executor_group(self) -> str:
        return f"{self.group}-executors"


@asynccontextmanager
async def admin_client(address: str) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(bootstrap_servers=address)
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


async def create_topic(
    address: str, name: str, partitions: int = 1, config: Mapping[str, str] = {}
) -> None:
    """With a replica on each broker that `address` names, up to three."""
    replicas = min(len(address.split(",")), 3)
    async with admin_client(address) as admin:
        topic = NewTopic(name, partitions, replicas, topic_configs=dict(config))
        for _ in range(300):
            _, code, message = (await admin.create_topics([topic])).topic_errors[0]
            # A broker that has missed its heartbeats does not count until the next one.
            if code != InvalidReplicationFactorError.errno:
                break
            await asyncio.sleep(0.1)
        if code:
            raise for_code(code)(message)
        while name not in await admin.list_topics():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def create_topics(address: str, partitions: int = 1, prefix: str = "test") -> Topics:
    topics = Topics.unique(prefix)
    for name in (topics.input, topics.output, topics.dead):
        await create_topic(address, name, partitions)
    return topics


@asynccontextmanager
async def committed_reader(address: str, topic: str) -> AsyncIterator[AIOKafkaConsumer]:
    """A `read_committed` consumer at the start of every partition."""
    async with admin_client(address) as admin:
        (described,) = await admin.describe_topics([topic])
    async with AIOKafkaConsumer(
        bootstrap_servers=address,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
        fetch_max_wait_ms=50,
    ) as consumer:
        consumer.assign([TopicPartition(topic, p["partition"]) for p in described["partitions"]])
        yield consumer


async def committed_records(
    address: str, topic: str, at_least: int = 0, seconds: float = 60
) -> AsyncIterator[ConsumerRecord]:
    """All that the topic holds, once that is `at_least` records. Raises `TimeoutError`."""
    count = 0
    deadline = time.monotonic() + seconds
    async with committed_reader(address, topic) as consumer:

        async def poll() -> list[ConsumerRecord]:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{topic} has {count} records, not {at_least}")
            batches = await consumer.getmany(timeout_ms=50)
            return [record for batch in batches.values() for record in batch]

        while count < at_least:
            for record in await poll():
                count += 1
                yield record
        for partition, end in (await consumer.end_offsets(list(consumer.assignment()))).items():
            while await consumer.position(partition) < end:
                for record in await poll():
                    count += 1
                    yield record


async def read_committed(
    address: str, topic: str, at_least: int = 0, seconds: float = 60
) -> list[ConsumerRecord]:
    return [record async for record in committed_records(address, topic, at_least, seconds)]


async def group_lag(address: str, topics: Topics) -> int:
    """End offsets less committed offsets, as dashboards and autoscalers reckon it."""
    async with committed_reader(address, topics.input) as consumer:
        partitions = list(consumer.assignment())
        ends = await consumer.end_offsets(partitions)
    async with admin_client(address) as admin:
        offsets = await admin.list_consumer_group_offsets(topics.group, partitions=partitions)
    return sum(end - max(offsets[p].offset if p in offsets else 0, 0) for p, end in ends.items())


async def wait_caught_up(address: str, topics: Topics, seconds: float = 60) -> None:
    """Wait until the group has committed the whole input. Raises `TimeoutError`."""
    deadline = time.monotonic() + seconds
    lag: object = None
    while time.monotonic() < deadline:
        try:
            if (lag := await group_lag(address, topics)) == 0:
                return
        except KafkaError as error:  # The group's coordinator may not exist yet.
            lag = error
        await asyncio.sleep(0.1)
    raise TimeoutError(f"group {topics.group} did not catch up; its lag: {lag}")
