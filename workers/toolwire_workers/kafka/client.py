"""Connecting to a cluster, and asking it about topics and offsets.

aiokafka's admin client creates a topic by asking about it, and reports a coordinator's error as a
group with no offsets. So `Cluster` sends the requests itself.
"""

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any, TypeVar

import anyio
from aiokafka import TopicPartition, errors
from aiokafka.client import CoordinationType
from aiokafka.protocol.admin import (
    CreatePartitionsRequest,
    CreateTopicsRequest,
    DescribeConfigsRequest,
)
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest
from msgspec import Struct, structs

from toolwire_workers.errors import BrokerError
from toolwire_workers.kafka.connections import Client
from toolwire_workers.kafka.failures import UnreachableError, broker_call, check, is_refusal, only
from toolwire_workers.kafka.offsets import StableOffsetRequest
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.polls import READ_COMMITTED, Polls
from toolwire_workers.kafka.records import before_recompression

T = TypeVar("T")

EARLIEST, LATEST = -2, -1
READ_UNCOMMITTED = 0
DEFAULT_MAX_MESSAGE_BYTES = 1_048_588
RETRY_SECONDS, RECONNECT_SECONDS = 0.1, 1.0

_TOPIC_RESOURCE = 2


class Topic(Struct, frozen=True):
    name: str
    partitions: int
    replicas: int


class TopicConfig(Struct, frozen=True):
    max_message_bytes: int = DEFAULT_MAX_MESSAGE_BYTES
    compacted: bool = False
    recompresses: bool = False

    @property
    def write_limit(self) -> int:
        """The size of the largest batch that the topic is sure to take."""
        limit = self.max_message_bytes
        return before_recompression(limit) if self.recompresses else limit


class Cluster:
    """Questions about topics and offsets. All the partitions of a worker share one."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.options = client.options
        self._leaders: dict[tuple[str, int], int] = {}
        self._coordinators: dict[str, int] = {}
        self._describing: dict[tuple[str, bool], asyncio.Task[Topic | None]] = {}
        self._polls: dict[int, Polls] = {}

    @property
    def timeout(self) -> float:
        return self.options.broker_timeout_seconds

    def with_timeout(self, seconds: float) -> "Cluster":
        """The same connections and knowledge, under another deadline."""
        other = copy.copy(self)
        other.options = structs.replace(self.options, broker_timeout_seconds=seconds)
        return other

    async def retrying(
        self, action: str, attempt: Callable[[], Awaitable[T]], extra_seconds: float = 0
    ) -> T:
        """Repeat `attempt` through leader changes and broken connections, until the deadline."""
        cause = None
        with broker_call(action, self.timeout + extra_seconds, lambda: cause):
            while True:
                try:
                    return await attempt()
                except errors.KafkaError as error:
                    if is_refusal(error) or not error.retriable:
                        raise
                    cause = str(error)
                await anyio.sleep(RETRY_SECONDS)

    @asynccontextmanager
    async def leader(self, topic: str, partition: int) -> AsyncIterator[int]:
        """The partition's leader, which is looked up again if the block fails."""
        if (topic, partition) not in self._leaders:
            await self._describe(topic)
        with _forgetting(self._leaders, (topic, partition)):
            leader = self._leaders.get((topic, partition))
            if leader is None:
                raise errors.UnknownTopicOrPartitionError
            if leader < 0:
                raise errors.LeaderNotAvailableError
            yield leader

    def polls(self, node: int) -> Polls:
        if node not in self._polls:
            self._polls[node] = Polls(self.client, node)
        return self._polls[node]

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
        keys = ["max.message.bytes", "cleanup.policy", "compression.type"]

        async def attempt() -> TopicConfig:
            request = DescribeConfigsRequest([(_TOPIC_RESOURCE, name, keys)])
            code, message, _, _, entries = only((await self.client.ask_any(request)).resources)
            if code == errors.TopicAuthorizationFailedError.errno:
                return TopicConfig()
            check(code, message)
            size, policy, codec = map({key: value for key, value, *_ in entries}.get, keys)
            return TopicConfig(
                int(size or DEFAULT_MAX_MESSAGE_BYTES),
                compacted="compact" in (policy or ""),
                recompresses=codec not in (None, "producer", "uncompressed"),
            )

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
            async with self.leader(topic, partition) as leader:
                response = await self.client.send(leader, request)
                _, code, _, offset, *_ = only(only(response.topics)[1])
                check(code)
            return int(offset)

        return await self.retrying(f"list the offsets of {topic}[{partition}]", attempt)

    async def committed(
        self, group: str, topic: str, partition: int, *, stable: bool = False
    ) -> tuple[int, str] | None:
        """The group's offset and its metadata. A `stable` one waits for pending transactions."""
        request = (StableOffsetRequest if stable else OffsetFetchRequest)(
            group, [(topic, [partition])]
        )

        async def attempt() -> tuple[int, str] | None:
            if (node := self._coordinators.get(group)) is None:
                node = await self.client.coordinator_lookup(CoordinationType.GROUP, group)
                self._coordinators[group] = node
            with _forgetting(self._coordinators, group):
                response = await self.client.send(node, request)
                check(response.error_code)
                _, offset, *_, metadata, code = only(only(response.topics)[1])
                check(code)
            return None if offset < 0 else (offset, metadata or "")

        return await self.retrying(f"read the offsets of group {group}", attempt)

    async def refresh(self) -> None:
        """Renew what the producers on this client know of topics and leaders."""
        with broker_call("describe the cluster", self.timeout):
            await self.client.force_metadata_update()

    async def await_writable(self, topic: str, partition: int) -> None:
        """Wait until the producers on this client know of the partition."""

        async def attempt() -> None:
            if self.client.cluster.leader_for_partition(TopicPartition(topic, partition)) is None:
                self.client.add_topic(topic)
                await self.client.force_metadata_update()
            if self.client.cluster.leader_for_partition(TopicPartition(topic, partition)) is None:
                await self._describe(topic)  # which raises if we have no right to it
                raise errors.UnknownTopicOrPartitionError

        await self.retrying(f"find {topic}[{partition}]", attempt)

    @property
    def brokers(self) -> int:
        return len(self.client.cluster.brokers())

    async def _describe(self, name: str, auto_create: bool = False) -> Topic | None:
        """Those who ask at the same time share one request."""
        asking = self._describing.get((name, auto_create))
        if asking is None or asking.done():
            asking = self.client.spawn(self._ask_about(name, auto_create))
            self._describing[name, auto_create] = asking
        await asyncio.wait([asking])
        if asking.cancelled():
            raise UnreachableError("the client is closed")
        return asking.result()

    async def _ask_about(self, name: str, auto_create: bool) -> Topic | None:
        response = await self.client.ask_any(MetadataRequest([name], auto_create))
        if not response.brokers:
            raise errors.StaleMetadata
        self.client.learn_brokers(response)
        code, _, _, partitions = only(response.topics)
        if code == errors.UnknownTopicOrPartitionError.errno:
            return None
        check(code)
        self._leaders |= {(name, number): leader for _, number, leader, *_ in partitions}
        return Topic(name, len(partitions), len(only(partitions)[3]))

    async def _change(self, action: str, request: Any, already_done: Any) -> None:
        async def attempt() -> None:
            controller = self.client.cluster.controller
            first = (controller.host, controller.port) if controller else None
            _, code, message = only((await self.client.ask_any(request, first)).topic_errors)
            if code != already_done.errno:
                check(code, message)

        await self.retrying(action, attempt)


@contextmanager
def _forgetting(nodes: dict[T, int], key: T) -> Iterator[None]:
    try:
        yield
    except BaseException:
        nodes.pop(key, None)
        raise


@asynccontextmanager
async def open_client(
    options: KafkaOptions, request_seconds: float | None = None
) -> AsyncIterator[Client]:
    client = Client(options, request_seconds)
    try:
        await client.bootstrap()
        yield client
    finally:
        with anyio.CancelScope(shield=True):
            await client.close()


@asynccontextmanager
async def connect(options: KafkaOptions) -> AsyncIterator[Cluster]:
    async with open_client(options) as client:
        yield Cluster(client)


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
