"""aiokafka's producer and consumer, on our connections, and closing without leaving a task."""

import asyncio
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.producer.sender import Sender

from toolwire_workers.kafka.batches import BoundedFetches
from toolwire_workers.kafka.connections import Client, cancel_all, dismiss
from toolwire_workers.kafka.failures import wait_out_throttle
from toolwire_workers.kafka.options import KafkaOptions

LEAVE_SECONDS = 5.0
METADATA_MS = 300_000


class _Sender(Sender):  # type: ignore[misc]
    """Knows its tasks, which would otherwise go on sending after their producer is closed."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.tasks: set[asyncio.Task[Any]] = set()

    def _track(self, task: asyncio.Task[Any] | None) -> asyncio.Task[Any] | None:
        if task is not None:
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)
            task.add_done_callback(dismiss)
        return task

    async def _send_produce_req(self, node_id: int, batches: Any) -> None:
        self._track(asyncio.current_task())
        await super()._send_produce_req(node_id, batches)

    def _maybe_do_transactional_request(self) -> Any:
        return self._track(super()._maybe_do_transactional_request())

    def _fail_all(self, task: asyncio.Task[None]) -> None:
        manager = self._txn_manager
        if manager._transaction_waiter is None:  # aiokafka takes for granted that there is one
            manager._transaction_waiter = asyncio.Future()
        super()._fail_all(task)


class Producer(AIOKafkaProducer):  # type: ignore[misc]
    """An idempotent producer. Many can share one client, and with it connections and metadata."""

    def __init__(self, client: Client, *, retry_backoff_ms: int, **settings: Any) -> None:
        super().__init__(enable_idempotence=True, **settings)
        self.client = client
        self._metadata = self._message_accumulator._cluster = client.cluster
        self._sender = _Sender(
            client,
            acks=-1,
            txn_manager=self._txn_manager,
            message_accumulator=self._message_accumulator,
            retry_backoff_ms=retry_backoff_ms,
            request_timeout_ms=self._request_timeout_ms,
        )

    def keep_trying(self) -> None:
        """Or it fails a batch that finds no leader, though an earlier leader may have it."""
        self._message_accumulator._batch_ttl = float("inf")

    async def respect_quota(self) -> None:
        """Wait as long as brokers asked after earlier writes, unless a transaction is under way."""
        if self._txn_manager.is_empty_transaction():
            await wait_out_throttle(self.client.write_throttle())

    async def send_batch(self, batch: Any, topic: str, *, partition: int) -> Any:
        receipt = await super().send_batch(batch, topic, partition=partition)
        receipt.add_done_callback(dismiss)
        queued = self._message_accumulator._batches[topic, partition][-1]

        def settled(future: asyncio.Future[Any]) -> None:
            dismiss(future)
            dismiss(queued._drain_waiter)

        queued.future.add_done_callback(settled)
        return receipt

    async def abandon(self) -> None:
        """Stop without flushing: `stop` waits for ever while the broker is away."""
        self._closed = True
        await cancel_all([self._sender.sender_task, *self._sender.tasks])
        await cancel_all(self._sender.tasks)  # those that had not begun
        dismiss(self._txn_manager._transaction_waiter)


class Consumer(AIOKafkaConsumer):  # type: ignore[misc]
    def __init__(self, options: KafkaOptions, **settings: Any) -> None:
        settings.setdefault("request_timeout_ms", int(options.broker_timeout_seconds * 1000))
        client = Client(
            options,
            settings["request_timeout_ms"] / 1000,
            metadata_max_age_ms=settings.get("metadata_max_age_ms", METADATA_MS),
        )
        super().__init__(**settings)
        self._client = client

    async def start(self) -> None:
        await super().start()
        self._fetcher._records = BoundedFetches(self._client)

    async def leave(self) -> None:
        """`stop` can hang, fail half way, or raise a stray `CancelledError`."""
        stopping = asyncio.create_task(self.stop())
        await asyncio.wait([stopping], timeout=LEAVE_SECONDS)
        parts = [vars(part) for part in (self._coordinator, self._fetcher) if part]
        tasks = [each for part in parts for each in part.values() if isinstance(each, asyncio.Task)]
        fetches = self._fetcher._pending_tasks if self._fetcher else ()
        await cancel_all([stopping, *tasks, *fetches])
        await self._client.close()
