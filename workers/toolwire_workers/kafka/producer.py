"""Writing records in batches, and knowing that each of them arrived."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import lru_cache
from typing import Any

import anyio
from aiokafka import errors
from aiokafka.partitioner import murmur2

from toolwire_workers.errors import RecordRefusedError
from toolwire_workers.kafka.adapters import Producer
from toolwire_workers.kafka.client import open_client
from toolwire_workers.kafka.connections import Client
from toolwire_workers.kafka.failures import InvalidRecordError, broker_call
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.records import RECORD_OVERHEAD, Outgoing

BATCH_BYTES = 512 << 10
_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_INVALID = (
    errors.CorruptRecordException,
    errors.InvalidTimestampError,
    errors.PolicyViolationError,
    InvalidRecordError,
)


@lru_cache(maxsize=1024)
def partition_for(key: bytes, partitions: int) -> int:
    """Where the Java client's default partitioner puts `key`."""
    return int(murmur2(key) & 0x7FFFFFFF) % partitions


@asynccontextmanager
async def open_producer(
    options: KafkaOptions,
    write_limit: int,
    transactional_id: str | None = None,
    *,
    patient: bool = False,
    shared: Client | None = None,
) -> AsyncIterator[Producer]:
    """An idempotent producer. Starting a transactional one fences its predecessors.

    A `patient` one repeats a request until it is answered. Brokers know its repeats, and drop them.
    With a `shared` client, it makes no connections of its own.
    """
    timeout = options.broker_timeout_seconds
    # Otherwise our deadline comes first, so that a request which timed out is never sent again.
    request_seconds = timeout / 2 if patient else timeout * 2
    async with AsyncExitStack() as stack:
        producer = Producer(
            shared or await stack.enter_async_context(open_client(options, request_seconds)),
            request_timeout_ms=int(request_seconds * 1000),
            transactional_id=transactional_id,
            transaction_timeout_ms=int(timeout * 1000),
            max_batch_size=min(BATCH_BYTES, write_limit - RECORD_OVERHEAD),
            retry_backoff_ms=50,
        )
        if patient:
            producer.keep_trying()
        try:
            with broker_call(f"start producer {transactional_id or ''}".strip(), timeout):
                await producer.start()
            yield producer
        finally:
            with anyio.CancelScope(shield=True):
                await producer.abandon()


async def deliver(producer: Producer, records: Iterable[Outgoing]) -> dict[str, range]:
    """Send the records and await every acknowledgement. Gives the offsets taken, by topic.

    The offsets mean something for a topic whose records all went to one partition.
    """
    by_topic: defaultdict[str, list[Outgoing]] = defaultdict(list)
    for record in records:
        by_topic[record.topic].append(record)
    if by_topic:
        await producer.respect_quota()
    # Metadata comes first, so that all partitions join a transaction in one request.
    counts = {topic: len(await producer.partitions_for(topic)) for topic in by_topic}
    sent = []
    for topic, outgoing in by_topic.items():
        for partition, batch in _batches(producer, outgoing, counts[topic]):
            receipt = await producer.send_batch(batch, topic, partition=partition)
            sent.append((topic, batch.record_count(), batch.size(), receipt))
    offsets: dict[str, range] = {}
    for topic, count, size, receipt in sent:
        try:
            first = (await receipt).offset
        except (*_TOO_LARGE, *_INVALID) as error:
            too_large = isinstance(error, _TOO_LARGE)
            cause = "too large" if too_large else f"not valid ({type(error).__name__})"
            raise RecordRefusedError(topic, size, cause, too_large=too_large) from error
        offsets[topic] = range(offsets[topic].start if topic in offsets else first, first + count)
    return offsets


async def deliver_each(
    producer: Producer, topic: str, records: Mapping[int, Outgoing], arrived: set[int]
) -> None:
    """Send numbered records by their keys. `arrived` gains each number when it is acknowledged.

    One partition's failure is raised only once the others are done, so it leaves none in doubt.
    """
    await producer.respect_quota()
    partitions = len(await producer.partitions_for(topic))
    by_partition: defaultdict[int, list[int]] = defaultdict(list)
    for number, record in records.items():
        by_partition[partition_for(record.key or b"", partitions)].append(number)

    async def send(numbers: list[int]) -> None:
        done = 0
        for partition, batch in _batches(producer, [records[n] for n in numbers], partitions):
            count = batch.record_count()
            await (await producer.send_batch(batch, topic, partition=partition))
            arrived.update(numbers[done : done + count])
            done += count

    if len(by_partition) == 1:  # spares a task
        await send(*by_partition.values())
        return
    for failure in await asyncio.gather(*map(send, by_partition.values()), return_exceptions=True):
        if failure:
            raise failure


def _batches(
    producer: Producer, records: list[Outgoing], partitions: int
) -> Iterator[tuple[int, Any]]:
    """A batch is a copy of its records, so each is made only when it can be sent."""
    filling: dict[int, Any] = {}
    for record in records:
        key, value, headers, partition = record.key, record.value, record.headers, record.partition
        if partition is None:
            partition = partition_for(key or b"", partitions)
        partition %= partitions
        batch = filling.get(partition)
        if batch is None or not batch.append(timestamp=None, key=key, value=value, headers=headers):
            if batch is not None:
                yield partition, batch
            batch = filling[partition] = producer.create_batch()
            batch.append(timestamp=None, key=key, value=value, headers=headers)
    yield from filling.items()
