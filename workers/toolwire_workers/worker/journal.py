"""What a partition's next owner recovers from. Both stored forms are of format 1.

The journal is a topic that says which streams are open and which have ended; it holds no stream
data. The checkpoint is the metadata of the committed offset, and points into the journal.
"""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from toolwire.settings import Settings
from toolwire_workers.errors import RefusedError

CHECKPOINT_VERSION = 1
# What a row, or the memory of an ended stream, takes beside the stream's name.
ROW_BYTES = 200


class OpenedRow(Struct, array_like=True, tag="opened"):
    stream: str
    offset: int
    clock: int


class EndedRow(Struct, array_like=True, tag="ended"):
    stream: str
    clock: int


Row: TypeAlias = OpenedRow | EndedRow


class _Page(Struct):
    v: Literal[1]
    rows: list[Row]


def encode_pages(rows: list[Row], limit: int) -> Iterator[bytes]:
    """The rows in order, in values of at most `limit` bytes."""
    if not rows:
        return
    page = msgspec.json.encode(_Page(1, rows))
    if len(page) <= limit or len(rows) == 1:
        yield page
    else:
        yield from encode_pages(rows[: len(rows) // 2], limit)
        yield from encode_pages(rows[len(rows) // 2 :], limit)


def decode_page(value: bytes) -> list[Row]:
    try:
        return msgspec.json.decode(value, type=_Page).rows
    except msgspec.DecodeError as error:
        raise RefusedError(f"the journal holds a record that is not of format 1: {error}") from None


class JournaledStreams:
    """What the rows add up to. A stream's last row wins."""

    def __init__(self, settings: Settings) -> None:
        self.opened: dict[str, tuple[int, int]] = {}
        self.ended: OrderedDict[str, int] = OrderedDict()
        self._capacity = settings.max_remembered_streams

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.opened.pop(row.stream, None)
            self.ended.pop(row.stream, None)
            if isinstance(row, OpenedRow):
                self.opened[row.stream] = (row.offset, row.clock)
            else:
                self.ended[row.stream] = row.clock
                if len(self.ended) > self._capacity:
                    self.ended.popitem(last=False)


class _Endings(Struct):
    offset: int
    newest: int
    count: int
    size: int


class LiveRows:
    """The part of the journal that a recovery would have to read."""

    def __init__(self, settings: Settings) -> None:
        self._opened: dict[str, int] = {}
        self._endings: deque[_Endings] = deque()
        self._ended = self.remembered_bytes = 0
        self._end = 0
        self._capacity = settings.max_remembered_streams
        self._remember_ms = settings.remember_seconds * 1000

    @property
    def open_streams(self) -> int:
        return len(self._opened)

    def add(self, rows: Iterable[Row], written: range) -> None:
        clocks, size = [], 0
        for row in rows:
            self._opened.pop(row.stream, None)
            if isinstance(row, OpenedRow):
                self._opened[row.stream] = written.start
            else:
                clocks.append(row.clock)
                size += ROW_BYTES + len(row.stream)
        if clocks:
            self._endings.append(_Endings(written.start, max(clocks), len(clocks), size))
            self.remembered_bytes += size
            self._ended += len(clocks)
        self._end = written.stop

    def span(self, clock: int) -> range:
        """The offsets that still matter at `clock`."""
        endings = self._endings
        while endings and (
            endings[0].newest + self._remember_ms < clock
            or self._ended - endings[0].count >= self._capacity
        ):
            forgotten = endings.popleft()
            self._ended -= forgotten.count
            self.remembered_bytes -= forgotten.size
        oldest_ended = endings[0].offset if endings else self._end
        return range(min(oldest_ended, next(iter(self._opened.values()), self._end)), self._end)


class Checkpoint(Struct, frozen=True, kw_only=True):
    """`offset` repeats the committed one, to expose a tool that moved it and kept the metadata.

    The journal's rows from `journal_start` up to `journal_end` name `open_streams` open streams.
    """

    toolwire: int = CHECKPOINT_VERSION
    offset: int
    clock: int
    open_streams: int
    journal: str
    journal_start: int
    journal_end: int


class _Versioned(Struct):
    toolwire: int


def encode_checkpoint(checkpoint: Checkpoint) -> str:
    return msgspec.json.encode(checkpoint).decode()


def decode_checkpoint(offset: int, metadata: str) -> Checkpoint | None:
    """`None` when someone else set the offset, which means a fresh start from there."""
    try:
        version = msgspec.json.decode(metadata, type=_Versioned).toolwire
    except (msgspec.DecodeError, RecursionError):
        return None
    if version != CHECKPOINT_VERSION:
        raise RefusedError(
            f"the group's checkpoint has format {version}, and this toolwire reads format "
            f"{CHECKPOINT_VERSION}: upgrade it, or reset the group's offsets"
        )
    try:
        checkpoint = msgspec.json.decode(metadata, type=Checkpoint)
    except msgspec.DecodeError as error:
        raise RefusedError(f"the group's checkpoint is damaged: {error}") from None
    return checkpoint if checkpoint.offset == offset else None
