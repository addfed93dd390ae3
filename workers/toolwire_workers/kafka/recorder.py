"""Reading a topic's committed records, up to where the topic ended when we began."""

from collections.abc import Callable, Iterator

from anyio.from_thread import start_blocking_portal
from msgspec import Struct

from toolwire_codecs.records import UnreadableError, salvage_stream
from toolwire_workers.errors import RefusedError
from toolwire_workers.files.kafka_dumps import encode_recorded
from toolwire_workers.kafka.client import EARLIEST, LATEST, connect_patiently
from toolwire_workers.kafka.failures import silence_aiokafka
from toolwire_workers.kafka.fetcher import Fetcher
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.records import KafkaRecord, labels_of
from toolwire_workers.terminal import warn


class Selection(Struct, frozen=True):
    """Times are in ms; `since` is inclusive and `until` is not.

    `offsets` gives the only partitions to read, each with the offsets to read of it.
    """

    topic: str
    since: int | None = None
    until: int | None = None
    stream: str | None = None
    offsets: dict[int, range] | None = None

    def holds(self, record: KafkaRecord) -> bool:
        return (
            (self.since is None or record.timestamp >= self.since)
            and (self.until is None or record.timestamp < self.until)
            and (self.stream is None or _stream_of(record) == self.stream)
        )


def record_topic(
    options: KafkaOptions, selection: Selection, write: Callable[[bytes], object]
) -> int:
    """Write the records as a log, and give their number."""
    count = 0
    for partition, records in read_topic(options, selection):
        place = selection.topic, partition
        lines = [
            encode_recorded(*place, r.offset, r.timestamp, r.key, r.headers, r.value)
            for r in records
        ]
        write(b"\n".join([*lines, b""]))
        count += len(lines)
    return count


def read_topic(
    options: KafkaOptions, selection: Selection
) -> Iterator[tuple[int, list[KafkaRecord]]]:
    """One partition after another, in batches that are never empty. It joins no group."""
    name = selection.topic
    start = EARLIEST if selection.since is None else max(selection.since, 0)
    silence_aiokafka()
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(connect_patiently(options)) as cluster,
    ):
        topic = portal.call(cluster.find_topic, name)
        if topic is None:
            raise RefusedError(f"topic {name} does not exist")
        ends = [portal.call(cluster.offset_at, name, p, LATEST) for p in range(topic.partitions)]
        for partition, end in enumerate(ends):
            offset = portal.call(cluster.offset_at, name, partition, start)
            if selection.offsets is not None and offset >= 0:
                wanted = selection.offsets.get(partition, range(0))
                offset, end = max(offset, wanted.start), min(end, wanted.stop)
            fetcher = Fetcher(cluster, name, partition)
            # Producers' timestamps need not rise, so `until` cannot cut the reading short.
            while 0 <= offset < end:
                fetched = portal.call(fetcher.read, offset)
                if fetched.start > offset:
                    warn(
                        f"{name}[{partition}]: retention deleted offsets {offset} to "
                        f"{fetched.start - 1} before they were read"
                    )
                if records := [r for r in fetched.records if r.offset < end and selection.holds(r)]:
                    yield partition, records
                offset = fetched.next


def _stream_of(record: KafkaRecord) -> str | None:
    try:
        return salvage_stream(record.value or b"") or labels_of(record.key, record.headers)[0]
    except UnreadableError as error:
        return next(iter(error.streams), None)
