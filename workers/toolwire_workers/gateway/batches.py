"""A run of one stream's events, which becomes one record."""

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
    """It has its number from the start, so any thread may turn it into a record."""

    __slots__ = ("_first_size", "_record", "events", "losses", "since")

    def __init__(self, first: Record, losses: LossCounter, since: float) -> None:
        self.events = bytearray(first.data)  # with commas between them
        self.losses, self.since = losses, since
        self._record, self._first_size = first, len(first.data)
        first.data = Raw()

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
