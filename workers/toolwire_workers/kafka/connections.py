"""Every connection to a broker is made here, for our own requests and for aiokafka's.

A broker serves a connection one request at a time. So a request borrows a connection for itself
from its broker's pool, and neither a slow request nor a frozen broker holds up another.
aiokafka's own client has one connection for each broker, opens them under one lock, and waits out
a whole timeout at whichever broker it happens to ask first.
"""

import asyncio
import random
import ssl
import time
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from aiokafka import AIOKafkaClient, errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.structs import BrokerMetadata

from toolwire_workers.errors import UsageError
from toolwire_workers.kafka.failures import (
    NotAdmittedError,
    UnreachableError,
    descriptor_limit,
    descriptor_shortage,
    explain,
    is_refusal,
    note_failed_connection,
    wait_out_throttle,
)
from toolwire_workers.kafka.oauth import TokenProvider
from toolwire_workers.kafka.options import KafkaOptions, client_arguments

T = TypeVar("T")
Address: TypeAlias = tuple[str, int]

ANY_BROKER = "any broker"
FEWEST_CONNECTIONS, MOST_CONNECTIONS = 4, 64  # the bounds on one pool's size
IDLE_MS = 120_000
# A question that any broker can answer also goes to the next one after this long.
NEXT_BROKER_SECONDS = 0.25
SUSPECT_SECONDS = 30.0
SECRETS_SECONDS = SLOW_CONNECT_SECONDS = LONG_THROTTLE_SECONDS = CLOSE_SECONDS = 1.0

_CLOSED = "the client is closed"


class _Pool:
    def __init__(self, size: int) -> None:
        self.room = asyncio.Semaphore(size)
        self.idle: list[Any] = []
        self.suspect_until = 0.0
        self.throttled_until: dict[int, float] = {}  # by the kind of request

    def throttle(self, api_key: int) -> float:
        return max(0.0, self.throttled_until.get(api_key, 0.0) - time.monotonic())


class Client(AIOKafkaClient):  # type: ignore[misc]
    """With no `request_seconds`, a request waits until its caller gives up."""

    def __init__(
        self, options: KafkaOptions, request_seconds: float | None = None, **settings: Any
    ) -> None:
        self.options = options
        self.token_refusal: str | None = None  # of the last login
        self._arguments, self._read_at = client_arguments(options), time.monotonic()
        super().__init__(**self._arguments, **settings)
        self._request_seconds = request_seconds
        self._pools: dict[Address, _Pool] = {}
        self._open: set[Any] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closed = False

    async def bootstrap(self) -> None:
        """Raises `RunError`. Those who share a client may each call it."""
        if self._sync_task is None:  # type: ignore[has-type]
            try:
                self.learn_brokers(await self.ask_any(MetadataRequest([])))
            except errors.KafkaError as error:
                action = f"connect to Kafka at {self.options.bootstrap_servers}"
                raise explain(action, error) from None
            self._sync_task = self.spawn(self._md_synchronizer())

    async def close(self) -> None:
        self._closed = True
        for connection in list(self._open):
            self._discard(connection)
        await cancel_all(self._tasks)
        await asyncio.sleep(0)  # sockets close in the loop's next turn

    def spawn(self, job: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A task that ends with the client, and that need not be awaited."""
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(dismiss)
        return task

    def get_random_node(self) -> str:
        return ANY_BROKER

    async def ready(self, node_id: int, *, group: object = None) -> bool:
        """Connections are made as requests need them."""
        if self.cluster.broker_metadata(node_id) is None:
            await self.force_metadata_update()
        return self.cluster.broker_metadata(node_id) is not None

    async def send(self, node_id: int | str, request: Any, *, group: object = None) -> Any:
        if node_id == ANY_BROKER:
            return await self.ask_any(request)
        # Writers wait before they begin: a wait within a transaction could outlast it.
        if not isinstance(request, ProduceRequest) and self.cluster.broker_metadata(node_id):
            await wait_out_throttle(self.throttle(request.API_KEY, node_id))
        return await self.send_at_once(node_id, request)

    async def send_at_once(self, node_id: int | str, request: Any) -> Any:
        try:
            async with asyncio.timeout(self._request_seconds):
                return await self._exchange(self._address(node_id), request, node_id)
        except TimeoutError:
            self.force_metadata_update()
            raise errors.RequestTimedOutError from None
        except UnreachableError:
            self.force_metadata_update()
            raise

    def throttle(self, api_key: int, node_id: int | str) -> float:
        """For how many more seconds that broker wants no request of this kind."""
        return self._pool(self._address(node_id)).throttle(api_key)

    def write_throttle(self) -> float:
        return self._longest_throttle(ProduceRequest.API_KEY)

    def read_throttle(self) -> float:
        return self._longest_throttle(FetchRequest.API_KEY)

    def _longest_throttle(self, api_key: int) -> float:
        return max((pool.throttle(api_key) for pool in self._pools.values()), default=0.0)

    async def ask_any(self, request: Any, first: Address | None = None) -> Any:
        """The first answer. The request must be safe to repeat, since several may get it."""
        waiting = self._candidates(first)
        asked: dict[asyncio.Task[Any], Address] = {}
        failures: list[BaseException] = []
        seconds = self.options.broker_timeout_seconds
        began = time.monotonic()
        try:
            while (waiting or asked) and (left := began + seconds - time.monotonic()) > 0:
                if waiting:
                    address = waiting.pop(0)
                    asked[self.spawn(self._exchange(address, request))] = address
                done, _ = await asyncio.wait(
                    asked,
                    timeout=min(left, NEXT_BROKER_SECONDS) if waiting else left,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                for task in done:
                    failure = UnreachableError(_CLOSED) if task.cancelled() else task.exception()
                    address = asked.pop(task)
                    if failure is None:
                        return task.result()
                    self._suspect(address)
                    failures.append(failure)
        finally:
            for task, address in asked.items():
                task.cancel()
                self._suspect(address)
        failures.append(UnreachableError(f"no answer in {seconds:g} s"))
        raise next(filter(is_refusal, failures), failures[0])

    def learn_brokers(self, metadata: Any) -> None:
        """Unlike `update_metadata`, this keeps the topics that the reply does not name."""
        if metadata.brokers:
            self.cluster._brokers = {each[0]: BrokerMetadata(*each) for each in metadata.brokers}
            self.cluster.controller = self.cluster.broker_metadata(metadata.controller_id)

    async def _metadata_update(self, cluster_metadata: Any, topics: Iterable[str]) -> bool:
        with suppress(errors.KafkaError):
            metadata = await self.ask_any(MetadataRequest(list(topics)))
            if metadata.brokers:
                cluster_metadata.update_metadata(metadata)
                return True
        await asyncio.sleep(self._retry_backoff)  # some callers ask again at once
        return False

    def _candidates(self, first: Address | None) -> list[Address]:
        """The bootstrap servers stay among them, in case every broker has moved."""
        known = [(broker.host, broker.port) for broker in self.cluster.brokers()]
        random.shuffle(known)
        given = [(host, port) for host, port, _ in collect_hosts(self._bootstrap_servers)]
        addresses = dict.fromkeys([*([first] if first else []), *known, *given])
        now = time.monotonic()
        return sorted(addresses, key=lambda address: self._pool(address).suspect_until > now)

    def _suspect(self, address: Address) -> None:
        self._pool(address).suspect_until = time.monotonic() + SUSPECT_SECONDS

    def _address(self, node_id: int | str) -> Address:
        if (broker := self.cluster.broker_metadata(node_id)) is None:
            raise UnreachableError(f"broker {node_id} is not in the cluster")
        return broker.host, broker.port

    def _pool(self, address: Address) -> _Pool:
        if address not in self._pools:
            brokers = max(len(self.cluster.brokers()), len(self._bootstrap_servers))
            share = descriptor_limit() // 2 // brokers
            self._pools[address] = _Pool(max(FEWEST_CONNECTIONS, min(share, MOST_CONNECTIONS)))
        return self._pools[address]

    async def _exchange(self, address: Address, request: Any, node_id: Any = None) -> Any:
        pool, connection = self._pool(address), None
        await pool.room.acquire()
        try:
            connection = self._take_idle(pool) or await self._connect(address, node_id)
            reply = await connection.send(request)
        except BaseException as error:
            # A reply that is still to come would hold up the connection's next request.
            self._discard(connection)
            pool.room.release()
            if not isinstance(error, errors.KafkaConnectionError | OSError):
                raise
            if not self.cluster._brokers:  # one that wants a login hangs up at the first question
                raise _diagnose(error, self._arguments) from error
            raise UnreachableError(f"the connection to {_spell(address)} broke") from error

        def give_back() -> None:
            pool.idle.append(connection)
            pool.room.release()

        # The broker reads no more from this connection until the throttle time is over.
        if seconds := getattr(reply, "throttle_time_ms", 0) / 1000:
            pool.throttled_until[request.API_KEY] = time.monotonic() + seconds
        if 0 < seconds <= LONG_THROTTLE_SECONDS:
            self._loop.call_later(seconds, give_back)
            return reply
        if seconds:
            self._discard(connection)
        give_back()
        return reply

    def _take_idle(self, pool: _Pool) -> Any:
        """The one used last, so that those of a burst grow old and close."""
        while pool.idle:
            if (connection := pool.idle.pop()).connected():
                return connection
            self._discard(connection)
        return None

    async def _connect(self, address: Address, node_id: Any) -> Any:
        """A frozen broker accepts and says nothing. The others soon drop it from their list."""
        opening = self.spawn(self._open_connection(address))
        try:
            while not (await asyncio.wait([opening], timeout=SLOW_CONNECT_SECONDS))[0]:
                if node_id is not None:
                    self.force_metadata_update()
                    self._address(node_id)
        except BaseException:
            if not opening.cancel() and not opening.cancelled() and not opening.exception():
                self._discard(opening.result())
            raise
        if opening.cancelled():
            raise UnreachableError(_CLOSED)
        return opening.result()

    async def _open_connection(self, address: Address) -> Any:
        if self._closed:
            raise UnreachableError(_CLOSED)
        began = time.monotonic()
        if began - self._read_at > SECRETS_SECONDS:
            with suppress(UsageError):  # a file may be missing while it is replaced
                self._arguments, self._read_at = client_arguments(self.options), began
        arguments = {k: v for k, v in self._arguments.items() if k != "bootstrap_servers"}
        try:
            connection = await create_conn(
                *address,
                **arguments,
                max_idle_ms=IDLE_MS,
                on_close=lambda closed, _: self._open.discard(closed),
            )
        except (errors.KafkaError, OSError) as error:
            note_failed_connection(error)
            if shortage := descriptor_shortage(began):
                raise UnreachableError(shortage) from error
            raise _diagnose(error, arguments) from error
        self._open.add(connection)
        if tokens := arguments.get("sasl_oauth_token_provider"):
            await self._confirm_login(connection, tokens)
        connection._request_timeout = None
        return connection

    async def _confirm_login(self, connection: Any, tokens: TokenProvider) -> None:
        """aiokafka takes a token's refusal for a welcome. The next reply is empty, or is none."""
        admitted = False
        try:
            with suppress(errors.KafkaConnectionError):
                admitted = (await connection.send(MetadataRequest([]))).cluster_id is not None
        finally:
            if not admitted:
                self._discard(connection)
        self.token_refusal = None if admitted else tokens.refusal()
        if self.token_refusal:
            raise UnreachableError(self.token_refusal)  # worth retrying: tokens get replaced

    def _discard(self, connection: Any) -> None:
        if connection is not None:
            if connection._writer is not None:
                # An orderly close would keep the descriptor until a frozen broker answers.
                connection._writer.transport.abort()
            connection.close()


def _diagnose(error: Exception, arguments: dict[str, Any]) -> UnreachableError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return NotAdmittedError(f"its certificate: {error.verify_message}")
    if isinstance(error, TimeoutError):
        return UnreachableError(f"no answer in {arguments['request_timeout_ms'] / 1000:g} s")
    if isinstance(error, errors.KafkaConnectionError | ConnectionResetError | ssl.SSLError):
        return UnreachableError(
            "it closed the connection; do the TLS and SASL settings "
            f"({arguments['security_protocol']}) and the client certificate suit it?"
        )
    kind = NotAdmittedError if is_refusal(error) else UnreachableError
    return kind(str(error) or type(error).__name__)


def _spell(address: Address) -> str:
    return "{}:{}".format(*address)


def dismiss(future: asyncio.Future[Any] | None) -> None:
    """Take note of its failure, or asyncio logs a traceback when nobody else does."""
    if future is not None and future.done() and not future.cancelled():
        future.exception()


async def cancel_all(tasks: Iterable[asyncio.Task[Any] | None]) -> None:
    """Again and again, since aiokafka's tasks catch a cancellation and go on waiting."""
    running = {task for task in tasks if task is not None}
    for task in running:
        task.add_done_callback(dismiss)
    deadline = time.monotonic() + CLOSE_SECONDS
    while running and time.monotonic() < deadline:
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=0.05)
