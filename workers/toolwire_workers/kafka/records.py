"""Kafka records as they come in and go out."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol, TypeAlias

from msgspec import Struct

from toolwire_codecs.records import MAX_STREAM_NAME_BYTES, UnreadableError
from toolwire_workers.errors import RefusedError

Header: TypeAlias = tuple[str, bytes | None]

# Upper bounds on what Kafka's format adds: a batch's header and a record's varints; a header's.
RECORD_OVERHEAD = 100
HEADER_OVERHEAD = 10
_HELD_HEADER_BYTES = 160

MIN_MESSAGE_BYTES = 8192
KEY_BYTES = MAX_STREAM_NAME_BYTES
MAX_HEADERS = 1000

TRACE_HEADERS = ("traceparent", "tracestate")
OWN_HEADER_PREFIX = "toolwire-"
STREAM_HEADER = "toolwire-stream"
SEQ_HEADER = "toolwire-seq"
# Marks a dead letter that was cut to fit, and holds its size before that.
SHORTENED_HEADER = "toolwire-shortened"
# Marks a dead letter whose record had no key, and whose topic wants one.
KEYLESS_HEADER = "toolwire-keyless"
SOURCE_TOPIC_HEADER = "toolwire-source-topic"
SOURCE_PARTITION_HEADER = "toolwire-source-partition"
# On an envelope: its stream's input offsets, and when the last was written, in Unix ms.
FIRST_OFFSET_HEADER = "toolwire-first-offset"
LAST_OFFSET_HEADER = "toolwire-last-offset"
SOURCE_TIMESTAMP_HEADER = "toolwire-source-timestamp"


class KafkaRecord(Protocol):
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[Header]: ...


class Plain(Struct):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[Header]


class Shortened(Plain):
    """The start of a record that cannot be held whole, and is unreadable for that `reason`."""

    reason: str
    any_stream: bool  # it stands for records whose streams are not known


class Deferred:
    """A large record, inflated only when it is used: many partitions may be waiting with one."""

    def __init__(self, offset: int, timestamp: int, read: Callable[[], KafkaRecord]) -> None:
        self.offset, self.timestamp = offset, timestamp
        self._read: Callable[[], KafkaRecord] | None = read

    def take(self) -> KafkaRecord:
        """The record, which is then no longer held here."""
        record, self._read = self._record, None
        del self._record
        return record

    def settle(self) -> None:
        """Its batch is about to be read on, so this is the last moment to inflate it."""
        if self._read:
            _ = self._record

    @cached_property
    def _record(self) -> KafkaRecord:
        assert self._read, "the record has been taken"
        return self._read()

    @property
    def key(self) -> bytes | None:
        return self._record.key

    @property
    def value(self) -> bytes | None:
        return self._record.value

    @property
    def headers(self) -> Sequence[Header]:
        return self._record.headers


class Fetched(Struct):
    """Committed records from `start` up to `next`. Markers and aborted records leave gaps."""

    records: list[KafkaRecord]
    start: int  # beyond the offset that was asked for, when retention has deleted that
    next: int
    end: int  # the high watermark
    asked_at: int  # monotonic ms; nothing lay beyond `end` then


class Outgoing(Struct):
    """A record to write. With no `partition`, the key decides it."""

    topic: str
    key: bytes | None
    value: bytes | None
    headers: list[Header]
    partition: int | None = None


def labels_of(key: bytes | None, headers: Sequence[Header]) -> tuple[str | None, int | None]:
    """The stream and the `seq` of a record whose value gives none. Raises `UnreadableError`."""
    if not headers:
        return key.decode("utf-8", "backslashreplace") if key else None, None
    named = dict(headers)
    stream, _ = labels_of(named.get(STREAM_HEADER) or key, ())
    if (number := named.get(SEQ_HEADER)) is None:
        return stream, None
    if not number.isdigit() or len(number) > 18:
        raise UnreadableError(f"the header {SEQ_HEADER} is not a whole number", stream)
    return stream, int(number)


def headers_size(headers: Sequence[Header]) -> int:
    return sum(len(name.encode()) + len(value or b"") + HEADER_OVERHEAD for name, value in headers)


def held_size(headers: Sequence[Header]) -> int:
    """What headers take in memory."""
    size = 0
    for name, value in headers:
        size += _HELD_HEADER_BYTES + len(name) + len(value or b"")
    return size


def fitting_headers(headers: Sequence[Header], room: int) -> list[Header]:
    """Those that name and number the record have the first claim."""
    kept = []
    for header in sorted(headers, key=lambda each: each[0] not in (STREAM_HEADER, SEQ_HEADER)):
        if (size := headers_size([header])) <= room:
            kept.append(header)
            room -= size
    return kept


def shorten(
    record: KafkaRecord, room: int, size: int, reason: str = "", *, any_stream: bool = False
) -> Shortened:
    """Keep `room` bytes each of the key, value and headers of a record that had `size`."""
    key, value = record.key and record.key[:room], record.value and record.value[:room]
    headers = [*fitting_headers(record.headers, room), (SHORTENED_HEADER, b"%d" % size)]
    return Shortened(record.offset, record.timestamp, key, value, headers, reason, any_stream)


def record_size(record: Outgoing) -> int:
    """At least the size that the broker compares with `max.message.bytes`."""
    payload = len(record.key or b"") + len(record.value or b"")
    return payload + headers_size(record.headers) + RECORD_OVERHEAD


def clip(text: str, limit: int) -> bytes:
    data = text.encode(errors="replace")
    return data if len(data) <= limit else data[:limit].decode(errors="ignore").encode()


def before_recompression(limit: int) -> int:
    """Data that does not compress grows: by a frame, and under snappy by up to a sixtieth."""
    return limit - limit // 32 - 128


SMALLEST_LIMIT = before_recompression(MIN_MESSAGE_BYTES)


def check_message_limit(topic: str, limit: int) -> None:
    if limit < MIN_MESSAGE_BYTES:
        raise RefusedError(
            f"topic {topic} has max.message.bytes={limit}; "
            f"toolwire needs {MIN_MESSAGE_BYTES} or more"
        )
