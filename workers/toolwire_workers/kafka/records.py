"""Kafka records as they come in and go out."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

from msgspec import Struct

from toolwire_codecs.records import UnreadableError
from toolwire_workers.errors import RefusedError

Header: TypeAlias = tuple[str, bytes | None]

# Upper bounds on what Kafka's format adds: a batch's header and a record's varints; a header's.
RECORD_OVERHEAD = 100
HEADER_OVERHEAD = 10

MIN_MESSAGE_BYTES = 8192
KEY_BYTES = 1024

TRACE_HEADERS = ("traceparent", "tracestate")
STREAM_HEADER = "toolwire-stream"
SEQ_HEADER = "toolwire-seq"
# Marks a dead letter that was cut to fit, and holds its size before that.
SHORTENED_HEADER = "toolwire-shortened"
SOURCE_TOPIC_HEADER = "toolwire-source-topic"
SOURCE_PARTITION_HEADER = "toolwire-source-partition"
# On an envelope: when its stream's last input record was written, in Unix ms.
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


def record_size(record: Outgoing) -> int:
    """At least the size that the broker compares with `max.message.bytes`."""
    payload = len(record.key or b"") + len(record.value or b"")
    return payload + headers_size(record.headers) + RECORD_OVERHEAD


def clip(text: str, limit: int) -> bytes:
    data = text.encode(errors="replace")
    return data if len(data) <= limit else data[:limit].decode(errors="ignore").encode()


def check_message_limit(topic: str, limit: int) -> None:
    if limit < MIN_MESSAGE_BYTES:
        raise RefusedError(
            f"topic {topic} has max.message.bytes={limit}; "
            f"toolwire needs {MIN_MESSAGE_BYTES} or more"
        )
