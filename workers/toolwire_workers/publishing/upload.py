"""Reading files and writing them to a topic, in constant memory."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal

from toolwire_workers.errors import RefusedError, RunError
from toolwire_workers.files import LogReader, Unreadable
from toolwire_workers.files.encodings import read_chunks
from toolwire_workers.files.pick import Picker
from toolwire_workers.files.records import HttpResponse, one_by_one
from toolwire_workers.kafka.client import broker_call, connect_patiently
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.producer import deliver, open_producer
from toolwire_workers.kafka.records import Outgoing
from toolwire_workers.publishing.routing import Destination, Routed, Router
from toolwire_workers.replay import Problem
from toolwire_workers.terminal import warn

_BATCH_RECORDS = 10_000

Write = Callable[[list[Outgoing]], Awaitable[None]]


def publish_files(
    options: KafkaOptions, topic: str, paths: Iterable[str], picker: Picker | None, prefix: str
) -> "Upload":
    # Files are read in this thread, so that a quiet pipe never blocks the client's event loop.
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(_open_topic(options, topic)) as (destination, write),
    ):
        upload = Upload(Router(destination, picker, prefix), partial(portal.call, write))
        try:
            for path in paths:
                upload.send_file(path)
        except RunError as error:
            raise RunError(f"{error} (after {upload.published:,} records)") from None
    return upload


class Upload:
    def __init__(self, router: Router, write: Callable[[list[Outgoing]], object]) -> None:
        self._router = router
        self._write = write
        self._waiting: list[Outgoing] = []
        self.published = self.problems = 0

    def send_file(self, path: str) -> None:
        for piece in LogReader().parse(self._flushing(read_chunks(path, None))):
            if isinstance(piece, HttpResponse):
                self._take(path, self._router.end_of_response())
            for line in one_by_one([piece]):
                self._take(path, self._router.route(line))
        self._take(path, self._router.end_of_response())
        self._flush()

    def _flushing(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Nothing is held back while the next read waits."""
        for chunk in chunks:
            yield chunk
            self._flush()

    def _take(self, path: str, routed: Iterable[Routed]) -> None:
        for item in routed:
            if isinstance(item, Unreadable):
                warn(str(Problem(path, item.line, item.reason)))
                self.problems += 1
            else:
                self._waiting.append(item)
        if len(self._waiting) >= _BATCH_RECORDS:
            self._flush()

    def _flush(self) -> None:
        records, self._waiting = self._waiting, []
        if records:
            self._write(records)
            self.published += len(records)


@asynccontextmanager
async def _open_topic(options: KafkaOptions, name: str) -> AsyncIterator[tuple[Destination, Write]]:
    async with connect_patiently(options) as cluster:
        if await cluster.find_topic(name) is None:
            await cluster.find_topic(name, auto_create=True)
            try:
                await cluster.await_topic(name)
            except RunError:
                raise RefusedError(f"topic {name} does not exist") from None
            warn(f"topic {name} did not exist, and the broker has created it")
        topic = await cluster.await_topic(name)
        limit = (await cluster.topic_config(name)).max_message_bytes
    async with open_producer(options, limit) as producer:

        async def write(records: list[Outgoing]) -> None:
            with broker_call(f"write to topic {name}", options.broker_timeout_seconds):
                await deliver(producer, records)

        yield Destination(name, topic.partitions, limit), write
