"""The worker's topics on a real cluster: checking and creating them, reading and committing."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing

from aiokafka import TopicPartition

from toolwire_codecs.limits import MAX_RECORD_BYTES
from toolwire_workers.errors import RefusedError, UsageError
from toolwire_workers.kafka.adapters import Producer
from toolwire_workers.kafka.client import LATEST, READ_UNCOMMITTED, Cluster, Topic
from toolwire_workers.kafka.failures import broker_call
from toolwire_workers.kafka.fetcher import Fetcher
from toolwire_workers.kafka.producer import deliver, open_producer
from toolwire_workers.kafka.records import Fetched, Outgoing, check_message_limit
from toolwire_workers.kafka.topics import ensure_topic
from toolwire_workers.worker.limits import Limits, Refusals
from toolwire_workers.worker.options import WorkerOptions

INPUT_CONFIG = {"message.timestamp.type": "LogAppendTime"}
JOURNAL_CONFIG = {"cleanup.policy": "delete", "retention.ms": str(14 * 24 * 3600 * 1000)}

logger = logging.getLogger(__name__)


def check_names(options: WorkerOptions) -> None:
    names = [options.input_topic, options.output_topic, options.dead_letter_topic, options.journal]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(
                f"the input, output, dead-letter and journal topics must differ; two are {name}"
            )


async def prepare_topics(cluster: Cluster, options: WorkerOptions) -> None:
    await ensure_topic(cluster, options.input_topic, options, INPUT_CONFIG)
    for name in (options.output_topic, options.dead_letter_topic):
        await ensure_topic(cluster, name, options)
    source = await cluster.await_topic(options.input_topic)
    await prepare_journal(cluster, options, source.partitions)
    for name in (options.input_topic, options.journal):
        if (await cluster.topic_config(name)).compacted:
            raise RefusedError(
                f"topic {name} is compacted, which would drop all but a stream's last record; "
                "set cleanup.policy=delete"
            )
    if (await cluster.topic_config(options.output_topic)).compacted:
        logger.warning("the output topic is compacted: of a stream, only its end will be kept")
    if (await cluster.topic_config(options.dead_letter_topic)).compacted:
        logger.warning("the dead-letter topic is compacted: of a key, only the last will be kept")


async def prepare_journal(cluster: Cluster, options: WorkerOptions, partitions: int) -> None:
    """The journal is the worker's own, so it is created and grown without being asked for."""
    journal = await cluster.find_topic(options.journal)
    if journal and journal.partitions >= partitions:
        return
    source = await cluster.await_topic(options.input_topic, partitions)
    if journal is None:
        wanted = Topic(options.journal, source.partitions, source.replicas)
        await cluster.create_topic(wanted, JOURNAL_CONFIG)
    else:
        await cluster.grow_topic(options.journal, source.partitions)
    await cluster.await_topic(options.journal, partitions)


async def read_limits(cluster: Cluster, options: WorkerOptions) -> Limits:
    names = (options.output_topic, options.dead_letter_topic, options.journal)
    configs = {name: await cluster.topic_config(name) for name in names}
    for name, config in configs.items():
        check_message_limit(name, config.max_message_bytes)
    output, dead_letter, journal = (config.write_limit for config in configs.values())
    partitions = (await cluster.await_topic(options.input_topic)).partitions
    compacted = configs[options.dead_letter_topic].compacted
    return Limits(output, dead_letter, journal, partitions, letters_need_keys=compacted)


class KafkaPartitionClient:
    """The `PartitionClient` of a real cluster."""

    def __init__(
        self,
        cluster: Cluster,
        producer: Producer,
        options: WorkerOptions,
        partition: int,
        limits: Limits,
    ) -> None:
        self._cluster = cluster
        self._producer = producer
        self._options = options
        self._journal = options.journal
        self._partition = partition
        self.limits = limits
        self._input = Fetcher(cluster, options.input_topic, partition)
        self._rows = Fetcher(cluster, self._journal, partition)
        self.await_input, self.read_journal = self._input.rest, self._rows.read

    async def read_input(self, offset: int, max_record_bytes: int = MAX_RECORD_BYTES) -> Fetched:
        self._rows.drop_unread()  # a recovery has read all that it needs of the journal
        return await self._input.read(offset, max_record_bytes)

    def close(self) -> None:
        self._input.drop_unread()
        self._rows.drop_unread()

    async def committed(self) -> tuple[int, str] | None:
        where = self._options.group, self._options.input_topic, self._partition
        return await self._cluster.committed(*where, stable=True)

    async def journal_end(self) -> int:
        return await self._cluster.offset_at(
            self._journal, self._partition, LATEST, READ_UNCOMMITTED
        )

    async def send(self, records: Sequence[Outgoing]) -> range | None:
        # Shared metadata may be older than the journal's partition.
        await self._cluster.await_writable(self._journal, self._partition)
        # aiokafka would commit after a failed send, so every delivery is awaited here.
        with broker_call("write in a transaction", self._cluster.timeout):
            await self._producer.begin_transaction()
            offsets = await deliver(self._producer, records)
        return offsets.get(self._journal)

    async def commit(self, offset: int, metadata: str) -> None:
        offsets = {TopicPartition(self._options.input_topic, self._partition): (offset, metadata)}
        # Before KAFKA-17507, a broker can take this offset for part of the last transaction,
        # if it comes before that one's offset is stable.
        await self.committed()
        with broker_call("commit a transaction", self._cluster.timeout):
            await self._producer.send_offsets_to_transaction(offsets, self._options.group)
            await self._producer.commit_transaction()


@asynccontextmanager
async def claim_partition(
    cluster: Cluster, options: WorkerOptions, partition: int, refusals: Refusals | None = None
) -> AsyncIterator[KafkaPartitionClient]:
    """Each partition has its own producer, on the connections that all of them share."""
    await prepare_journal(cluster, options, partition + 1)
    limits = await read_limits(cluster, options)
    limits = refusals.apply(limits) if refusals else limits
    smallest = min(limits.output, limits.dead_letter, limits.journal)
    # The last claim may have failed at a broker that leads no more.
    await cluster.refresh()
    name = options.transactional_id(partition)
    async with open_producer(cluster.options, smallest, name, shared=cluster.client) as producer:
        with closing(KafkaPartitionClient(cluster, producer, options, partition, limits)) as client:
            yield client
