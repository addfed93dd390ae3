"""The records that wait for the broker."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from sys import getsizeof
from threading import Condition, RLock
from typing import Literal

from msgspec import Raw, Struct

from toolwire_codecs.records import Record
from toolwire_workers.gateway.batches import WRAPPER_BYTES, Batch, LossCounter
from toolwire_workers.kafka.records import SMALLEST_LIMIT, Header, headers_size

_RECORD_OVERHEAD = 200
_BATCH_OVERHEAD = 600
_CHUNK_OVERHEAD = 16
_LARGEST_BATCH = 32 << 10
_LOOKS_PER_BATCH = 5  # how often the sender looks for due batches, in `batch_seconds`
_BYTES_AT_ONCE = 1 << 20
# Streams wait for the lock while so many records are given up, or so many bytes are read.
_EXPIRED_AT_ONCE = 500
_READ_AT_ONCE = 64 << 10


class Counts(Struct, frozen=True):
    """Records so far: acknowledged by the broker, given up, and neither yet."""

    published: int
    lost: int
    waiting: int


class Waiting(Struct):
    key: bytes
    value: bytes
    losses: LossCounter
    since: float
    headers: Sequence[Header]

    def __post_init__(self) -> None:
        self.value = bytes(memoryview(self.value))  # msgspec leaves spare room behind what it wrote

    @property
    def size(self) -> int:
        size = len(self.value) + _RECORD_OVERHEAD
        return size + headers_size(self.headers) if self.headers else size


class Backlog:
    """Any thread adds, and waits only for a lock. One takes the `oldest`, then `settle`s them.

    A stream has at most one open batch. It counts as a record, and joins the queue when sealed.
    """

    def __init__(self, max_bytes: int, max_seconds: float, batch_seconds: float = 0.0) -> None:
        self.max_seconds = max_seconds
        self.batch_seconds = min(batch_seconds, max_seconds / 2)
        self._max_bytes = max_bytes
        self._usual_bytes = max_bytes * 7 // 8  # the rest is for streams' last records
        self._unhurried_bytes = max_bytes // 4  # holding back more could cause a loss
        self.fit_batches(SMALLEST_LIMIT)
        # Reentrant, because the collector may end an abandoned stream at any allocation.
        self.lock = RLock()
        self._settled = Condition(self.lock)
        self._records: deque[Waiting] = deque()
        self._batches: dict[bytes, Batch] = {}  # by key, oldest first
        self._bytes = self._batched_bytes = self._published = self._lost = 0
        self._wake: Callable[[], object] | None = None  # called once
        self._looks_again = False  # the sender will, without being woken
        self._closed = False

    @property
    def counts(self) -> Counts:
        with self.lock:
            return Counts(self._published, self._lost, len(self._records) + len(self._batches))

    def fit_batches(self, write_limit: int) -> None:
        self._batch_room = min(write_limit, _LARGEST_BATCH) - WRAPPER_BYTES

    def add(
        self,
        key: bytes,
        value: bytes,
        losses: LossCounter,
        *,
        first: bool = False,
        last: bool = False,
        headers: Sequence[Header] = (),
    ) -> None:
        """A record by itself.

        A stream's `first` may wait for the sender's next look. Its `last` has room kept for it, so
        that a worker hears of its losses.
        """
        with self.lock:
            self._seal(key)
            record = Waiting(key, value, losses, time.monotonic(), headers)
            size = record.size
            if self._closed or self._bytes + size > (
                self._max_bytes if last else self._usual_bytes
            ):
                self.count_loss(losses)
                return
            self._records.append(record)
            self._bytes += size
            self._tell_sender(urgent=not first or self._bytes > self._unhurried_bytes)

    def begin_batch(
        self, key: bytes, first: Record, losses: LossCounter, catch_up: Callable[[], object]
    ) -> bool:
        """False: the record must go by itself."""
        size = len(first.data) + _BATCH_OVERHEAD
        with self.lock:
            self._seal(key)
            if self._closed or len(first.data) > self._batch_room or not self._hold(size):
                return False
            self._batches[key] = Batch(first, losses, time.monotonic(), catch_up)
            self._tell_sender(urgent=False)
            return True

    def extend_batch(self, key: bytes, data: Raw) -> bool:
        """False: the stream has no batch with room."""
        size = len(data) + 1
        with self.lock:
            batch = self._batches.get(key)
            if not batch or batch.size + size > self._batch_room or not self._hold(size):
                return False
            batch.events += b","
            batch.events += data
            return True

    def keep_chunk(self, key: bytes, chunk: bytes | str) -> bool:
        """Leave it unread in the stream's batch: reading many at once costs far less.

        False: the stream has no batch with room.
        """
        size = getsizeof(chunk) + _CHUNK_OVERHEAD
        with self.lock:
            batch = self._batches.get(key)
            if not batch or batch.size + size > self._batch_room or not self._hold(size):
                return False
            batch.chunks.append(chunk)
            batch.chunk_bytes += size
            return True

    def read_chunks(self, key: bytes, publish: Callable[[list[bytes | str]], object]) -> None:
        """Hand over the chunks that wait in the stream's batch, to come back as events."""
        with self.lock:
            batch = self._batches.get(key)
            if not (batch and batch.chunks):
                return
            chunks, batch.chunks = batch.chunks, []
            self._bytes -= batch.chunk_bytes
            self._batched_bytes -= batch.chunk_bytes
            batch.chunk_bytes = 0
            try:
                publish(chunks)
            except BaseException:
                self.count_loss(batch.losses)  # they have no number that could leave a gap
                raise
            if self._batches.get(key) is not batch:
                self._seal(key)  # its events are as old as those of the last

    def end_batch(self, key: bytes, how: Literal[True, "abort"]) -> bool:
        """Make the stream's batch its last record. False: it has none."""
        with self.lock:
            if batch := self._batches.get(key):
                batch.end(how)
                self._seal(key)
            return batch is not None

    def count_loss(self, losses: LossCounter) -> None:
        with self.lock:
            losses.lost += 1
            self._lost += 1

    def oldest(self, seconds: float) -> list[Waiting]:
        """Records that came within `seconds`. They stay here until they are settled."""
        taken: list[Waiting] = []
        size = 0
        with self.lock:
            while size < _BYTES_AT_ONCE and len(taken) < len(self._records):
                record = self._records[len(taken)]
                if taken and record.since > taken[0].since + seconds:
                    break
                taken.append(record)
                size += record.size
        return taken

    def rest(self, wake: Callable[[], object]) -> float | None:
        """The seconds until the sender must look again, if any. `wake` may call it sooner."""
        with self.lock:
            self._wake, self._looks_again = wake, bool(self._batches)
            if self._records:
                self._wake = None
                return 0.0
            return self.batch_seconds / _LOOKS_PER_BATCH if self._looks_again else None

    def settle(self, outcomes: Sequence[bool | None]) -> None:
        """Whether each of the oldest records was published. With `None`, it goes on waiting."""
        kept = []
        with self.lock:
            for published in outcomes[: len(self._records)]:
                record = self._records.popleft()
                if published is None:
                    kept.append(record)
                    continue
                self._bytes -= record.size
                if published:
                    self._published += 1
                else:
                    self.count_loss(record.losses)
            self._records.extendleft(reversed(kept))
            self._settled.notify_all()

    def expire(self) -> None:
        """Seal the batches that will be due by the next look, and give up overdue records.

        A call that comes late may no longer be wanted.
        """
        self._wake = None  # the sender is here
        self._seal_before(time.monotonic() - self.batch_seconds * (1 - 1 / _LOOKS_PER_BATCH))
        due = time.monotonic() - self.max_seconds
        while self._expire_some(due):
            time.sleep(0)  # a lock is not fair, so give a waiting stream its turn

    def flush(self, seconds: float) -> bool:
        """Wait for the records that are here now, and say whether all were published."""
        for _, batch in self._batches_before(math.inf):
            batch.catch_up()  # the slow part, so not all under one hold of the lock
        with self.lock:
            self._seal_before(math.inf)
            self._tell_sender(urgent=True)
            wanted = {record.losses: record.losses.lost for record in list(self._records)}
            now = time.monotonic()
            gone = self._settled.wait_for(
                lambda: not self._records or self._records[0].since > now, seconds
            )
            return gone and all(losses.lost == lost for losses, lost in wanted.items())

    def close(self) -> None:
        with self.lock:
            self._closed, self._wake = True, None
            self._seal_before(math.inf)
            self.settle([False] * len(self._records))

    def _hold(self, size: int) -> bool:
        """Count bytes that join a batch, if there is room."""
        if (
            self._bytes + size > self._usual_bytes
            or self._batched_bytes + size > self._unhurried_bytes
        ):
            return False
        self._bytes += size
        self._batched_bytes += size
        return True

    def _seal(self, key: bytes) -> None:
        if batch := self._batches.pop(key, None):
            record = Waiting(key, batch.encode(), batch.losses, time.monotonic(), ())
            self._records.append(record)
            held = len(batch.events) + _BATCH_OVERHEAD
            self._batched_bytes -= held
            self._bytes += record.size - held
            self._tell_sender(urgent=True)

    def _seal_before(self, moment: float) -> None:
        for key, batch in self._batches_before(moment):
            with self.lock:
                if self._batches.get(key) is batch:
                    batch.catch_up()
                    self._seal(key)

    def _batches_before(self, moment: float) -> Iterator[tuple[bytes, Batch]]:
        """For reading their chunks, with pauses in which a waiting stream can take the lock."""
        read = 0
        # A copy, because others may seal one meanwhile.
        for key, batch in self._batches.copy().items():
            if batch.since > moment:
                break
            if read > _READ_AT_ONCE:
                time.sleep(0)
                read = 0
            read += batch.chunk_bytes
            yield key, batch

    def _tell_sender(self, *, urgent: bool) -> None:
        if (wake := self._wake) and (urgent or not self._looks_again) and not self._closed:
            self._wake = None
            wake()

    def _expire_some(self, due: float) -> bool:
        with self.lock:
            count, most = 0, min(_EXPIRED_AT_ONCE, len(self._records))
            while count < most and self._records[count].since < due:
                count += 1
            self.settle([False] * count)
        return count == _EXPIRED_AT_ONCE
