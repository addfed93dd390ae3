"""Log files onto a topic, so that a worker gives the envelopes that `replay` would."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import partial

import msgspec
from anyio.from_thread import start_blocking_portal
from msgspec import Struct

from toolwire_codecs.findings import encodable
from toolwire_codecs.records import MAX_STREAM_NAME_BYTES, Record
from toolwire_workers.errors import RefusedError, RunError
from toolwire_workers.files.capturing import LogCapture, Named
from toolwire_workers.files.envelopes import NOT_EVENTS, mark_envelopes
from toolwire_workers.files.logs import LogReader
from toolwire_workers.files.opening import read_chunks
from toolwire_workers.files.pick import Picker
from toolwire_workers.files.records import KafkaOrigin, Problem, Published, Unreadable
from toolwire_workers.kafka.client import connect_patiently
from toolwire_workers.kafka.failures import broker_call
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.producer import deliver, open_producer, partition_for
from toolwire_workers.kafka.records import (
    SOURCE_PARTITION_HEADER,
    SOURCE_TOPIC_HEADER,
    Outgoing,
    clip,
    record_size,
)
from toolwire_workers.terminal import warn

_BATCH_RECORDS = 10_000
_MAX_STREAMS = 100_000

Write = Callable[[list[Outgoing]], Awaitable[None]]


class Destination(Struct, frozen=True):
    topic: str
    partitions: int
    write_limit: int


def publish_files(
    options: KafkaOptions, topic: str, paths: Iterable[str], picker: Picker | None, prefix: str
) -> "Upload":
    # Files are read in this thread, so that a quiet pipe never blocks the client's event loop.
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(_open_topic(options, topic)) as (destination, write),
    ):
        upload = Upload(destination, picker, prefix, partial(portal.call, write))
        try:
            for path in paths:
                upload.send(path, read_chunks(path))
        except RunError as error:
            raise RunError(f"{error} (after {upload.published:,} records)") from None
    return upload


class Upload:
    def __init__(
        self,
        destination: Destination,
        picker: Picker | None,
        prefix: str,
        write: Callable[[list[Outgoing]], object],
        report: Callable[[str], object] = warn,
    ) -> None:
        self._reader = LogReader()
        self._capture = LogCapture(picker, prefix)
        self._picking = picker is not None
        self._router = Router(destination, picking=self._picking)
        self._write, self._report = write, report
        self._waiting: list[Outgoing] = []
        self.published = self.problems = 0

    def send(self, path: str, chunks: Iterable[bytes]) -> None:
        items = self._reader.parse(self._flushing(chunks))
        told = False
        for item in self._capture.file(items if self._picking else mark_envelopes(items)):
            if isinstance(item, Named | Unreadable):
                self._take(path, self._router.route(item))
            elif isinstance(item, Published) and not told:
                told = True
                self._take(path, [Unreadable(0, NOT_EVENTS)])
        self._flush()

    def _flushing(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Nothing is held back while the next read waits."""
        for chunk in chunks:
            yield chunk
            self._flush()

    def _take(self, path: str, routed: Iterable[Outgoing | Unreadable]) -> None:
        for item in routed:
            if isinstance(item, Unreadable):
                self._report(str(Problem(path, item.line, item.reason)))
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
        limit = (await cluster.topic_config(name)).write_limit
    async with open_producer(options, limit) as producer:

        async def write(records: list[Outgoing]) -> None:
            action, seconds = f"write to topic {name}", options.broker_timeout_seconds
            with broker_call(action, seconds, lambda: producer.client.token_refusal):
                await deliver(producer, records)

        yield Destination(name, topic.partitions, limit), write


class Router:
    """Turns captured records into Kafka records, and keeps each stream on one partition."""

    def __init__(self, destination: Destination, *, picking: bool = False) -> None:
        self._to = destination
        self._picking = picking
        self._homes: OrderedDict[str, int] = OrderedDict()

    def route(self, item: Named | Unreadable) -> Iterator[Outgoing | Unreadable]:
        if isinstance(item, Named):
            value = item.value or _encoded(item.record)
            yield from self._fitting(item.line, item.record.stream, value, item.origin)
            return
        if item.value is not None:
            # It goes out all the same, to be a dead letter.
            stream = item.streams[-1] if item.streams else None
            yield from self._fitting(item.line, stream, item.value, item.origin)
            if item.origin and item.own_only and not self._picking:
                return  # It came from Kafka, and whether it can be read is for a worker to say.
        yield item
        for stream in item.streams:
            yield self._loss(stream, item.origin)

    def _fitting(
        self, line: int, stream: str | None, value: bytes, origin: KafkaOrigin | None
    ) -> Iterator[Outgoing | Unreadable]:
        record = self._outgoing(stream, value, origin)
        if origin:
            record.key, record.headers = origin.key, list(origin.headers)
        if record_size(record) <= (limit := self._to.write_limit):
            yield record
            return
        yield Unreadable(line, f"the record is over the {limit:,} bytes that the topic takes")
        if stream:
            yield self._loss(stream, origin)

    def _loss(self, stream: str, origin: KafkaOrigin | None) -> Outgoing:
        # A name that is too long stays so: cut to the limit, it could be another stream's.
        stream = clip(stream, 2 * MAX_STREAM_NAME_BYTES).decode()
        return self._outgoing(stream, msgspec.json.encode(Record(stream, flag="lost")), origin)

    def _outgoing(self, stream: str | None, value: bytes, origin: KafkaOrigin | None) -> Outgoing:
        key = stream.encode(errors="replace") if stream else None
        partition = partition_for(key or b"", self._to.partitions)
        if stream and origin:
            former = self._former_partition(origin)
            self._homes[stream] = self._homes.pop(stream, partition if former is None else former)
            if len(self._homes) > _MAX_STREAMS:
                self._homes.popitem(last=False)
        return Outgoing(self._to.topic, key, value, [], self._homes.get(stream or "", partition))

    def _former_partition(self, origin: KafkaOrigin) -> int | None:
        """A stream that returns to its topic goes to its old partition, which remembers it."""
        headers, number = dict(origin.headers), -1
        if origin.topic == self._to.topic:
            number = origin.partition
        elif headers.get(SOURCE_TOPIC_HEADER) == self._to.topic.encode():
            digits = headers.get(SOURCE_PARTITION_HEADER) or b""
            number = int(digits) if digits.isdigit() and len(digits) < 10 else -1
        return number if 0 <= number < self._to.partitions else None


def _encoded(record: Record) -> bytes:
    """A log may give half a character in either of these, which msgspec cannot write."""
    stream, dialect = (text and encodable(text) for text in (record.stream, record.dialect))
    return msgspec.json.encode(msgspec.structs.replace(record, stream=stream, dialect=dialect))
