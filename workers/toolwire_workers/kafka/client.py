"""What aiokafka's public clients cannot do. This is the one module that uses its internals.

- Its calls have no deadline, and `stop` can hang: see `broker_call` and the `close_*` functions.
- Its admin client creates a topic by asking about it, and reports a coordinator's error as a group
  with no offsets. So `Cluster` sends the requests itself.
- Its consumer fetches in the background, hides why a fetch failed and when it was sent, and cannot
  get past a header name that is not UTF-8. So `Fetcher` fetches and decodes batches itself.
"""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

import anyio
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.client import CoordinationType
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.admin import (
    CreatePartitionsRequest,
    CreateTopicsRequest,
    DescribeConfigsRequest,
)
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.legacy_records import LegacyRecordBatch
from aiokafka.record.memory_records import MemoryRecords
from msgspec import Struct

from toolwire_workers.errors import BrokerError, RefusedError, RunError
from toolwire_workers.files.records import MAX_RECORD_BYTES
from toolwire_workers.kafka.inflating import slices_of, split_batches
from toolwire_workers.kafka.options import KafkaOptions, client_arguments
from toolwire_workers.kafka.records import Fetched, KafkaRecord

T = TypeVar("T")

EARLIEST, LATEST = -2, -1
READ_UNCOMMITTED, READ_COMMITTED = 0, 1
DEFAULT_MAX_MESSAGE_BYTES = 1_048_588
RETRY_SECONDS, RECONNECT_SECONDS, DIAGNOSIS_SECONDS = 0.1, 1.0, 3.0
CLOSE_SECONDS, LEAVE_SECONDS = 1.0, 5.0
FETCH_BYTES, FETCH_WAIT_MS = 1 << 20, 200
INFLATING_PAUSE_SECONDS = 0.002

_TOPIC_RESOURCE = 2
_TRANSACTION_BITS = 0x30
_REFUSALS = (
    errors.ClusterAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidGroupIdError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeout,
    errors.PolicyViolationError,
    errors.SaslAuthenticationFailed,
    errors.TopicAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.UnsupportedSaslMechanismError,
)


def _explain(action: str, error: BaseException) -> RunError:
    # aiokafka wraps what its background tasks raise.
    while type(error) is errors.KafkaError and error.__cause__:
        error = error.__cause__
    kind = RefusedError if isinstance(error, _REFUSALS) else BrokerError
    return kind(f"cannot {action}: {str(error) or type(error).__name__}")


@contextmanager
def broker_call(action: str, seconds: float) -> Iterator[None]:
    """Bound the block in time, and raise what goes wrong in it as an error that says `action`."""
    with anyio.move_on_after(seconds) as deadline:
        try:
            yield
        # aiokafka trips over its own state once a producer or a connection has failed.
        except (errors.KafkaError, OSError, AssertionError, KeyError) as error:
            raise _explain(action, error) from error
    if deadline.cancelled_caught:
        raise BrokerError(f"cannot {action}: no answer in {seconds:g} s")


def _check(code: int, detail: str | None = None) -> None:
    """Raise the error that a response's code stands for."""
    if code:
        raise errors.for_code(code)(*([detail] if detail else []))


def silence_aiokafka() -> None:
    """Commands say in one line what went wrong, so aiokafka's own commentary is dropped."""
    for name in ("aiokafka", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


class Topic(Struct, frozen=True):
    name: str
    partitions: int
    replicas: int


class TopicConfig(Struct, frozen=True):
    max_message_bytes: int = DEFAULT_MAX_MESSAGE_BYTES
    compacted: bool = False


class Cluster:
    """A connection, for questions about topics and offsets."""

    def __init__(self, client: AIOKafkaClient, timeout: float) -> None:
        self._client = client
        self._leaders: dict[tuple[str, int], int] = {}
        self.timeout = timeout

    async def retrying(self, action: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` through leader changes and broken connections, until the deadline."""
        cause = "no answer"
        with broker_call(action, self.timeout + 1), anyio.move_on_after(self.timeout):
            while True:
                try:
                    return await attempt()
                except errors.KafkaError as error:
                    if not error.retriable:
                        raise
                    cause = str(error)
                self._leaders.clear()
                await anyio.sleep(RETRY_SECONDS)
        raise BrokerError(f"cannot {action} in {self.timeout:g} s: {cause}")

    async def ask_leader(self, topic: str, partition: int, request: Any) -> Any:
        if (topic, partition) not in self._leaders:
            await self._describe(topic)
        leader = self._leaders.get((topic, partition))
        if leader is None:
            raise errors.UnknownTopicOrPartitionError
        if leader < 0:
            raise errors.LeaderNotAvailableError
        return await self._client.send(leader, request)

    async def find_topic(self, name: str, auto_create: bool = False) -> Topic | None:
        return await self.retrying(
            f"describe topic {name}", lambda: self._describe(name, auto_create)
        )

    async def await_topic(self, name: str, partitions: int = 1) -> Topic:
        """Wait for a change to a topic to reach the brokers."""

        async def attempt() -> Topic:
            topic = await self._describe(name)
            if topic is None or topic.partitions < partitions:
                raise errors.UnknownTopicOrPartitionError
            return topic

        return await self.retrying(f"find topic {name}", attempt)

    async def topic_config(self, name: str) -> TopicConfig:
        """Kafka's defaults stand in where we have no right to read the config."""
        keys = ["max.message.bytes", "cleanup.policy"]

        async def attempt() -> TopicConfig:
            response = await self._ask_any(DescribeConfigsRequest([(_TOPIC_RESOURCE, name, keys)]))
            code, message, _, _, entries = response.resources[0]
            if code == errors.TopicAuthorizationFailedError.errno:
                return TopicConfig()
            _check(code, message)
            size, policy = map({key: value for key, value, *_ in entries}.get, keys)
            return TopicConfig(int(size or DEFAULT_MAX_MESSAGE_BYTES), "compact" in (policy or ""))

        return await self.retrying(f"read the config of topic {name}", attempt)

    async def create_topic(self, topic: Topic, config: Mapping[str, str]) -> None:
        """Someone else having created it first is no error."""
        wanted = [(topic.name, topic.partitions, topic.replicas, (), list(config.items()))]
        request = CreateTopicsRequest(wanted, int(self.timeout * 1000), False)
        await self._change(f"create topic {topic.name}", request, errors.TopicAlreadyExistsError)

    async def grow_topic(self, name: str, partitions: int) -> None:
        """Someone else having grown it first is no error."""
        request = CreatePartitionsRequest(
            [(name, (partitions, None))], int(self.timeout * 1000), False
        )
        action = f"grow topic {name} to {partitions} partitions"
        await self._change(action, request, errors.InvalidPartitionsError)

    async def offset_at(
        self, topic: str, partition: int, timestamp: int, isolation: int = READ_COMMITTED
    ) -> int:
        """The first offset from `timestamp` on, `EARLIEST` or `LATEST`; -1 if there is none."""
        request = OffsetRequest(-1, isolation, [(topic, [(partition, timestamp)])])

        async def attempt() -> int:
            response = await self.ask_leader(topic, partition, request)
            _, code, _, offset, *_ = response.topics[0][1][0]
            _check(code)
            return int(offset)

        return await self.retrying(f"list the offsets of {topic}[{partition}]", attempt)

    async def committed(self, group: str, topic: str, partition: int) -> tuple[int, str] | None:
        """The group's offset and its metadata."""

        async def attempt() -> tuple[int, str] | None:
            node = await self._client.coordinator_lookup(CoordinationType.GROUP, group)
            request = OffsetFetchRequest(group, [(topic, [partition])])
            response = await self._client.send(node, request)
            _check(response.error_code)
            _, offset, metadata, code = response.topics[0][1][0]
            _check(code)
            return None if offset < 0 else (offset, metadata or "")

        return await self.retrying(f"read the offsets of group {group}", attempt)

    @property
    def brokers(self) -> int:
        return len(self._client.cluster.brokers())

    async def _ask_any(self, request: Any) -> Any:
        return await self._client.send(self._client.get_random_node(), request)

    async def _describe(self, name: str, auto_create: bool = False) -> Topic | None:
        response = await self._ask_any(MetadataRequest([name], auto_create))
        if not response.brokers:
            raise errors.StaleMetadata
        self._client.cluster.update_metadata(response)
        code, _, _, partitions = response.topics[0]
        if code == errors.UnknownTopicOrPartitionError.errno:
            return None
        _check(code)
        self._leaders |= {(name, number): leader for _, number, leader, *_ in partitions}
        return Topic(name, len(partitions), len(partitions[0][3]))

    async def _change(self, action: str, request: Any, already_done: Any) -> None:
        async def attempt() -> None:
            controller = self._client.cluster.controller
            node = controller.nodeId if controller else self._client.get_random_node()
            _, code, message = (await self._client.send(node, request)).topic_errors[0]
            if code != already_done.errno:
                _check(code, message)

        await self.retrying(action, attempt)


@asynccontextmanager
async def connect(options: KafkaOptions) -> AsyncIterator[Cluster]:
    arguments = client_arguments(options)
    client = AIOKafkaClient(**arguments)
    deadline = anyio.current_time() + options.broker_timeout_seconds
    try:
        try:
            with broker_call(_connecting(options), options.broker_timeout_seconds):
                await client.bootstrap()
        except BrokerError as failure:
            seconds = max(DIAGNOSIS_SECONDS, deadline - anyio.current_time())
            raise await _diagnose(options, arguments, seconds) or failure from None
        yield Cluster(client, options.broker_timeout_seconds)
    finally:
        with anyio.move_on_after(CLOSE_SECONDS, shield=True):
            await client.close()


@asynccontextmanager
async def connect_patiently(options: KafkaOptions) -> AsyncIterator[Cluster]:
    """Allow one broker timeout for a cluster that is just starting."""
    deadline = anyio.current_time() + options.broker_timeout_seconds
    async with AsyncExitStack() as stack:
        while True:
            try:
                cluster = await stack.enter_async_context(connect(options))
                break
            except BrokerError:
                if anyio.current_time() + RECONNECT_SECONDS >= deadline:
                    raise
            await anyio.sleep(RECONNECT_SECONDS)
        yield cluster


def _connecting(options: KafkaOptions) -> str:
    return f"connect to Kafka at {options.bootstrap_servers}"


async def _diagnose(
    options: KafkaOptions, arguments: dict[str, Any], seconds: float
) -> RunError | None:
    """Connect again by hand: aiokafka says only "unable to bootstrap", whatever the cause."""
    action = _connecting(options)
    arguments = dict(arguments)
    failure: RunError | None = None
    with anyio.move_on_after(seconds):
        for host, port, _ in collect_hosts(arguments.pop("bootstrap_servers")):
            try:
                connection = await create_conn(host, port, **arguments)
                try:
                    await connection.send(MetadataRequest([]))
                finally:
                    connection.close()
            except ssl.SSLCertVerificationError as error:
                return RefusedError(f"cannot {action}: its certificate: {error.verify_message}")
            except (errors.KafkaConnectionError, ConnectionResetError, ssl.SSLError):
                failure = BrokerError(
                    f"cannot {action}: it closed the connection; do the TLS and SASL settings "
                    f"({arguments['security_protocol']}) and the client certificate suit it?"
                )
            except (errors.KafkaError, OSError) as error:
                failure = _explain(action, error)
                if isinstance(failure, RefusedError):
                    break
    return failure


class Fetcher:
    """Reads one partition, `read_committed`, only when asked: a slow caller buffers nothing."""

    def __init__(self, cluster: Cluster, topic: str, partition: int) -> None:
        self._cluster = cluster
        self._topic = topic
        self._partition = partition
        self._action = f"read {topic}[{partition}]"
        self._slices: Iterator[tuple[list[KafkaRecord], int]] = iter(())
        self._position = self._end = self._asked_at = -1

    async def read(self, offset: int, max_record_bytes: int = MAX_RECORD_BYTES) -> Fetched:
        """The next records from `offset` on. Waits a moment when there are none."""
        if offset == self._position and (buffered := self._next_slice()):
            await anyio.sleep(0 if buffered.records else INFLATING_PAUSE_SECONDS)
            return buffered
        self._position, self._limit = offset, max_record_bytes
        await self._cluster.retrying(self._action, self._fetch)
        start = self._position
        return self._next_slice() or Fetched([], start, start, self._end, self._asked_at)

    def _next_slice(self) -> Fetched | None:
        with broker_call(self._action, self._cluster.timeout):
            found = next(self._slices, None)
        if found is None:
            return None
        start = self._position
        records, self._position = found
        return Fetched(records, start, self._position, self._end, self._asked_at)

    async def _fetch(self) -> None:
        self._slices = iter(())
        while True:
            wanted = [(self._topic, [(self._partition, self._position, FETCH_BYTES)])]
            request = FetchRequest(FETCH_WAIT_MS, 1, FETCH_BYTES, READ_COMMITTED, wanted)
            self._asked_at = time.monotonic_ns() // 1_000_000
            response = await self._cluster.ask_leader(self._topic, self._partition, request)
            _check(response.error_code)
            _, code, end, _, _, aborted, *_, data = response.topics[0][1][0]
            if code != errors.OffsetOutOfRangeError.errno:
                break
            await self._skip_deleted()
        _check(code)
        self._end = end
        batches = _committed_batches(data or b"", aborted or ())
        self._slices = slices_of(batches, self._position, self._limit, DefaultRecordBatch)

    async def _skip_deleted(self) -> None:
        first = await self._cluster.offset_at(self._topic, self._partition, EARLIEST)
        if first <= self._position:
            raise BrokerError(
                f"cannot {self._action}: offset {self._position} is beyond its end; "
                "if the topic was truncated or made anew, reset the group's offsets"
            )
        self._position = first


def _committed_batches(
    data: bytes, aborted: Sequence[tuple[int, int]]
) -> Iterator[tuple[bytes | None, int]]:
    """Each batch, or None if it is a marker or was aborted, with the offset that follows it.

    `aborted` holds the producer and first offset of each aborted transaction in `data`.
    """
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    batches = iter(MemoryRecords(data).next_batch, None)
    for batch, packed in zip(batches, split_batches(data), strict=False):
        if not batch.validate_crc():
            raise errors.CorruptRecordException(
                f"the batch at offset {batch.base_offset} is damaged"
            )
        if type(batch) is LegacyRecordBatch:
            raise errors.KafkaError("its records are in the format of Kafka 0.10 or earlier")
        position, is_data = batch.next_offset, True
        if batch.attributes & _TRANSACTION_BITS:
            while upcoming and upcoming[-1][1] < position:
                aborting.add(upcoming.pop()[0])
            is_data = not batch.is_control_batch and batch.producer_id not in aborting
            markers = batch if batch.is_control_batch else ()
            if any(ControlRecord.parse(marker.key) == ABORT_MARKER for marker in markers):
                aborting.discard(batch.producer_id)
        yield packed if is_data else None, position


def keep_trying(producer: AIOKafkaProducer) -> None:
    """Or it fails a batch that finds no leader, though an earlier leader may have written it."""
    producer._message_accumulator._batch_ttl = float("inf")


def reread_secrets(producer: AIOKafkaProducer, options: KafkaOptions) -> None:
    """Its next connections use the password and the certificates that the files hold now."""
    arguments = client_arguments(options)
    producer.client._ssl_context = arguments["ssl_context"]
    producer.client._sasl_plain_password = arguments.get("sasl_plain_password")


async def close_producer(producer: AIOKafkaProducer) -> None:
    """Stop without flushing: `stop` alone waits for ever while the broker is away."""
    sending = producer._sender.sender_task
    while sending is not None and not sending.done():
        sending.cancel()
        await asyncio.wait([sending], timeout=0.05)
    with anyio.move_on_after(CLOSE_SECONDS), suppress(Exception):
        await producer.stop()
    with anyio.move_on_after(CLOSE_SECONDS):
        await producer.client.close()


async def close_consumer(consumer: AIOKafkaConsumer) -> None:
    """`stop` can hang, fail half way, or raise a stray `CancelledError`."""
    await _attempt(consumer.stop(), LEAVE_SECONDS)
    if consumer._fetcher:
        await _attempt(consumer._fetcher.close(), CLOSE_SECONDS)
    await _attempt(consumer._client.close(), CLOSE_SECONDS)


async def _attempt(closing: Awaitable[None], seconds: float) -> None:
    task = asyncio.ensure_future(closing)
    await asyncio.wait([task], timeout=seconds)
    task.cancel()
