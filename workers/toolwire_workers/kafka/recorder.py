"""Saving a topic's committed records as a log, up to where the topic ended when we began."""

from collections.abc import AsyncIterator, Callable

from msgspec import Struct

from toolwire_codecs.records import UnreadableError, salvage_stream
from toolwire_workers.errors import RefusedError
from toolwire_workers.files.kafka_dumps import encode_recorded
from toolwire_workers.kafka.client import EARLIEST, LATEST, Cluster, Fetcher, connect_patiently
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.records import KafkaRecord, labels_of
from toolwire_workers.terminal import warn


class Selection(Struct, frozen=True):
    """Times are in ms; `since` is inclusive and `until` is not."""

    topic: str
    since: int | None = None
    until: int | None = None
    stream: str | None = None

    def holds(self, record: KafkaRecord) -> bool:
        return (
            (self.since is None or record.timestamp >= self.since)
            and (self.until is None or record.timestamp < self.until)
            and (self.stream is None or _stream_of(record) == self.stream)
        )


async def record_topic(
    options: KafkaOptions, selection: Selection, write: Callable[[bytes], object]
) -> int:
    """Write one partition after another, and give the number of records."""
    name = selection.topic
    count = 0
    async with connect_patiently(options) as cluster:
        topic = await cluster.find_topic(name)
        if topic is None:
            raise RefusedError(f"topic {name} does not exist")
        ends = [await cluster.offset_at(name, p, LATEST) for p in range(topic.partitions)]
        for partition, end in enumerate(ends):
            async for records in _read(cluster, selection, partition, end):
                lines = [
                    encode_recorded(
                        name, partition, r.offset, r.timestamp, r.key, r.headers, r.value
                    )
                    for r in records
                ]
                write(b"\n".join([*lines, b""]))
                count += len(lines)
    return count


async def _read(
    cluster: Cluster, selection: Selection, partition: int, end: int
) -> AsyncIterator[list[KafkaRecord]]:
    start = EARLIEST if selection.since is None else max(selection.since, 0)
    offset = await cluster.offset_at(selection.topic, partition, start)
    fetcher = Fetcher(cluster, selection.topic, partition)
    # Producers' timestamps need not rise, so `until` cannot cut the reading short.
    while 0 <= offset < end:
        fetched = await fetcher.read(offset)
        if fetched.start > offset:
            warn(
                f"{selection.topic}[{partition}]: retention deleted offsets {offset} to "
                f"{fetched.start - 1} before they were read"
            )
        yield [r for r in fetched.records if r.offset < end and selection.holds(r)]
        offset = fetched.next


def _stream_of(record: KafkaRecord) -> str | None:
    try:
        return salvage_stream(record.value or b"") or labels_of(record.key, record.headers)[0]
    except UnreadableError as error:
        return next(iter(error.streams), None)
