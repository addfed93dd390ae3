"""A log's records as Kafka records, so that a worker gives the envelopes that `replay` would."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import msgspec
from msgspec import UNSET, Struct

from toolwire.streams.probe import probes_of
from toolwire.streams.splitter import Splitter
from toolwire_codecs.records import (
    Record,
    UnreadableError,
    decode_wrapped,
    read_record,
    salvage_stream,
)
from toolwire_workers.files import LogRecord, Unreadable
from toolwire_workers.files.pick import Picker, PickError
from toolwire_workers.kafka.producer import partition_for
from toolwire_workers.kafka.records import (
    SHORTENED_HEADER,
    SOURCE_PARTITION_HEADER,
    SOURCE_TOPIC_HEADER,
    Header,
    Outgoing,
    record_size,
)

_MAX_STREAMS = 100_000

Routed: TypeAlias = Outgoing | Unreadable


class Destination(Struct, frozen=True):
    topic: str
    partitions: int
    max_message_bytes: int


class Router:
    """Keeps each stream on one partition, and tells a stream when one of its lines is lost."""

    def __init__(self, destination: Destination, picker: Picker | None, prefix: str) -> None:
        self._to = destination
        self._picker = picker
        self._prefix = prefix
        self._splitter = Splitter()
        # Without `seq`, a worker cannot see for itself that these have lost a record.
        self._unfinished: OrderedDict[str, None] = OrderedDict()
        self._homes: OrderedDict[str, int] = OrderedDict()

    def route(self, line: LogRecord | Unreadable) -> Iterator[Routed]:
        if isinstance(line, Unreadable):
            yield line
            self._place(line.stream, line)
            yield from self._tear(line.stream)
        elif line.headers and any(name == SHORTENED_HEADER for name, _ in line.headers):
            reason = "this dead letter was shortened; record it from the topic that it came from"
            stream = salvage_stream(line.value) or line.stream
            self._place(stream, line)
            yield from self.route(Unreadable(line.line, reason, stream))
        else:
            try:
                yield from self._route_record(line)
            except (UnreadableError, PickError) as error:
                named = error.stream if isinstance(error, PickError) else salvage_stream(line.value)
                stream = named or line.stream
                # It goes out all the same, to be a dead letter and a loss to its stream.
                yield from self._fitting(line.line, self._as_it_is(line, stream), stream)
                yield from self.route(Unreadable(line.line, str(error)))

    def end_of_response(self) -> Iterator[Routed]:
        """End the streams that were named here. Wrapped ones may go on in the next file."""
        return self._named(0, self._splitter.flush())

    def _route_record(self, line: LogRecord) -> Iterator[Routed]:
        if self._picker:
            line.value = self._picker.wrap(line.value)
        if line.topic is not None and line.stream:
            # It came from Kafka with a name, and whether it can be read is for a worker to say.
            stream = salvage_stream(line.value) or line.stream
            yield from self._fitting(line.line, self._as_it_is(line, stream), stream)
            return
        record = _read(line.value)
        if record.stream is None:
            yield from self._named(line.line, list(self._splitter.split_record(record)))
            return
        if record.seq is None:
            self._follow(record.stream, record)
        yield from self._fitting(line.line, self._as_it_is(line, record.stream), record.stream)

    def _follow(self, stream: str, record: Record) -> None:
        finished = bool(record.end)
        try:
            for probe in probes_of(record):
                if probe.finishes or probe.terminal:
                    finished = True
                elif probe.pieces or probe.opens:
                    self._unfinished[stream] = None
        except UnreadableError:
            return  # The worker will find the same, and reject this stream's calls.
        if finished:
            self._unfinished.pop(stream, None)
        elif len(self._unfinished) > _MAX_STREAMS:
            self._unfinished.popitem(last=False)

    def _tear(self, stream: str | None) -> Iterator[Routed]:
        if stream:
            self._unfinished[stream] = None
        yield from map(self._loss, self._unfinished)
        self._unfinished.clear()
        yield from self._named(0, self._splitter.tear())

    def _named(self, line: int, records: Iterable[Record]) -> Iterator[Routed]:
        for record in records:
            record.stream = stream = f"{self._prefix}{record.stream}"
            yield from self._fitting(line, self._keyed(stream, msgspec.json.encode(record)), stream)

    def _fitting(self, line: int, record: Outgoing, stream: str | None) -> Iterator[Routed]:
        limit = self._to.max_message_bytes
        if record_size(record) <= limit:
            yield record
            return
        yield Unreadable(line, f"the record is over the topic's max.message.bytes of {limit:,}")
        if stream:
            yield self._loss(stream)

    def _as_it_is(self, line: LogRecord, stream: str | None) -> Outgoing:
        self._place(stream, line)
        record = self._keyed(stream, line.value, line.headers)
        if line.topic is not None:
            record.key = (line.stream or "").encode() if line.key is UNSET else line.key
        return record

    def _place(self, stream: str | None, line: LogRecord | Unreadable) -> None:
        """A stream that returns to its topic goes to its old partition, which remembers it."""
        if line.topic is None or not stream:
            return
        home = line.partition if line.topic == self._to.topic else None
        headers = dict(line.headers) if isinstance(line, LogRecord) else {}
        if home is None and headers.get(SOURCE_TOPIC_HEADER) == self._to.topic.encode():
            number = headers.get(SOURCE_PARTITION_HEADER) or b""
            home = int(number) if number.isdigit() and len(number) < 10 else None
        if home is None or not 0 <= home < self._to.partitions:
            home = partition_for(stream.encode(errors="replace"), self._to.partitions)
        self._homes[stream] = self._homes.pop(stream, home)
        if len(self._homes) > _MAX_STREAMS:
            self._homes.popitem(last=False)

    def _loss(self, stream: str) -> Outgoing:
        stream = stream.encode(errors="replace")[:2048].decode(errors="ignore")
        return self._keyed(stream, msgspec.json.encode(Record(stream, flag="lost")))

    def _keyed(self, stream: str | None, value: bytes, headers: Iterable[Header] = ()) -> Outgoing:
        key = stream.encode(errors="replace") if stream else None
        partition = self._homes.get(stream or "")
        if partition is None:
            partition = partition_for(key or b"", self._to.partitions)
        return Outgoing(self._to.topic, key, value, list(headers), partition)


def _read(value: bytes) -> Record:
    try:
        record = decode_wrapped(value)
    except (ValueError, RecursionError):
        return read_record(value)
    return record if record.stream and record.data else read_record(value)
