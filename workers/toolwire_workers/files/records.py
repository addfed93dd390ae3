"""What reading a log gives."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from msgspec import UNSET, Struct, UnsetType

MAX_RECORD_BYTES = 32 * 1024 * 1024

Headers: TypeAlias = tuple[tuple[str, bytes | None], ...]


class LogRecord(Struct):
    """One record for the engine. All after `line` is known only to some forms of log."""

    value: bytes
    line: int
    stream: str | None = None
    seq: int | None = None
    time: int | None = None
    partition: int | None = None
    headers: Headers = ()
    topic: str | None = None
    key: bytes | UnsetType | None = UNSET  # a Kafka record's key, unless that is `stream`

    def unreadable(self, reason: str) -> "Unreadable":
        return Unreadable(self.line, reason, self.stream, self.time, self.partition, self.topic)


class Unreadable(Struct):
    """Input that gave no record. Line 0 stands for the whole file. `reason` never quotes it."""

    line: int
    reason: str
    stream: str | None = None
    time: int | None = None
    partition: int | None = None
    topic: str | None = None


class Lines(Struct):
    """A run of records, one a line, that need nothing more than their bytes and line numbers."""

    numbers: Sequence[int]
    values: list[bytes]


class HttpResponse(Struct):
    """An HTTP response starts here, so the one before it is over."""


class Notice(Struct):
    """Something that the user should know, although no input was lost."""

    line: int
    text: str


Piece: TypeAlias = Lines | LogRecord | Unreadable | HttpResponse | Notice


def one_by_one(pieces: Iterable[Piece]) -> Iterator[LogRecord | Unreadable]:
    for piece in pieces:
        if isinstance(piece, Lines):
            for line, value in zip(piece.numbers, piece.values, strict=True):
                yield LogRecord(value.removesuffix(b"\n"), line)
        elif isinstance(piece, LogRecord | Unreadable):
            yield piece


def failed_request(line: int, status: int) -> Notice:
    return Notice(line, f"the server answered with status {status}")


def too_long(line: int, limit: int) -> Unreadable:
    return Unreadable(line, f"the record is over the limit of {limit:,} bytes (max_record_bytes)")
