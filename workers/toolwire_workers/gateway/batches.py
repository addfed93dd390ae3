"""A run of one stream's events, which becomes one record."""

from collections.abc import Callable
from typing import Literal

from msgspec import Raw

from toolwire_codecs.json.raw import is_json
from toolwire_codecs.json.values import encode
from toolwire_codecs.records import Record

# At least what a record adds to its events: the key, the other fields and Kafka's own format.
WRAPPER_BYTES = 300


class LossCounter:
    """One stream's losses."""

    def __init__(self) -> None:
        self.lost = 0


class Batch:
    """It has its number from the start, so any thread may turn it into a record.

    Chunks of the body that came after its events may wait here, until `catch_up` reads them.
    """

    def __init__(
        self, first: Record, losses: LossCounter, since: float, catch_up: Callable[[], object]
    ) -> None:
        self.events = bytearray(first.data)  # with commas between them
        self.losses, self.since = losses, since
        self.chunks: list[bytes | str] = []
        self.chunk_bytes, self.catch_up = 0, catch_up
        self._record, self._first_size = first, len(first.data)
        first.data = Raw()

    @property
    def size(self) -> int:
        return len(self.events) + self.chunk_bytes

    def end(self, how: Literal[True, "abort"]) -> None:
        self._record.end = how
        self._record.flag = "lost" if self.losses.lost else None

    def encode(self) -> bytes:
        alone = len(self.events) == self._first_size
        self._record.data = Raw(self.events if alone else b"[" + self.events + b"]")
        return encode(self._record)


def can_share_a_record(data: Raw) -> bool:
    """Text that a worker may fail to decode goes alone, or it would take others with it."""
    try:
        str(data, "utf-8")
    except UnicodeDecodeError:
        return False
    return is_json(data)
