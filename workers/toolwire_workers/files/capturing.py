"""A log's items as named records. Whatever replays or publishes a log reads it through this."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeAlias

from msgspec import Struct

from toolwire.capture import Capture, Partition
from toolwire_codecs.records import Record, UnreadableError, read_record
from toolwire_workers.files.pick import Picker
from toolwire_workers.files.records import (
    KafkaOrigin,
    LogItem,
    LogValue,
    NamedEvents,
    NextResponse,
    Notice,
    Published,
    Unreadable,
    UsualLines,
)

_NO_EVENTS = (
    "no provider events found; expected JSON lines, SSE, a JSON response or array of events, "
    "curl -i output, a Kafka dump, a HAR file or a VCR cassette (for a gateway's own records, "
    "see --pick)"
)


class Named(Struct):
    """A record that names its stream. Line 0: it was made up, to end or to flag a stream.

    `value` is the log's own bytes, if a worker would read this record from them.
    """

    record: Record
    line: int = 0
    partition: Partition = None
    origin: KafkaOrigin | None = None
    value: bytes | None = None

    @property
    def size(self) -> int:
        return len(self.value or self.record.data)


Captured: TypeAlias = UsualLines | NamedEvents | Named | Published | Unreadable | Notice


def partition_of(origin: KafkaOrigin | None) -> Partition:
    return None if origin is None else (origin.topic, origin.partition)


class LogCapture:
    """Serves the files of one run. `prefix` is put before the names that toolwire gives."""

    def __init__(self, picker: Picker | None, prefix: str = "") -> None:
        self._read = picker.read if picker else read_record
        self._picking = picker is not None
        self._prefix = prefix
        self._capture = Capture(prefix)
        self.follow = None if picker else self._capture.follow

    def file(self, items: Iterable[LogItem]) -> Iterator[Captured]:
        accounted_for = False
        for item in chain(items, [NextResponse()]):
            for each in self.take(item):
                accounted_for = accounted_for or _accounts_for_file(each)
                yield each
        if not accounted_for:
            yield Unreadable(0, _NO_EVENTS, own_only=True)

    def take(self, item: LogItem) -> Iterable[Captured]:
        if isinstance(item, LogValue):
            return self._value(item)
        if isinstance(item, Unreadable):
            return self._unreadable(item)
        if isinstance(item, NextResponse):
            return map(Named, self._capture.end_file())
        if isinstance(item, UsualLines):
            return [*map(Named, self._capture.note(item.records)), item]
        return [item]

    def _value(self, item: LogValue) -> Iterator[Captured]:
        line, origin = item.line, item.origin
        try:
            record = self._read(item.value, item.stream, item.seq)
            if not record.stream:
                for named in self._capture.name(record):
                    yield Named(named, line)
            elif item.stream and not origin:  # a recorded exchange, which knows its own losses
                record.stream = self._prefix + record.stream
                yield Named(record, line)
            else:
                for notice in self._capture.note([record], partition := partition_of(origin)):
                    yield Named(notice, 0, partition)
                yield Named(record, line, partition, origin, None if self._picking else item.value)
        except UnreadableError as error:
            own_only = item.stream is not None
            problem = Unreadable(line, str(error), error.streams, own_only, origin, item.value)
            yield from self._unreadable(problem)

    def _unreadable(self, problem: Unreadable) -> Iterator[Captured]:
        if problem.own_only and not problem.origin:
            problem.streams = tuple(self._prefix + stream for stream in problem.streams)
        yield problem
        if not problem.own_only:
            for partition, record in self._capture.lose_line():
                yield Named(record, 0, partition)


def _accounts_for_file(item: Captured) -> bool:
    """It is an event, or the reason why the whole file gave none."""
    if isinstance(item, Named):
        return not item.record.is_loss_notice
    if isinstance(item, Unreadable):
        return not item.line
    return isinstance(item, UsualLines | Published)
