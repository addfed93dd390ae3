"""One input partition, exactly once: journal the decisions, and read the data again.

A stream's envelopes, the row that says it has ended, and the offset commit together. So whoever
comes next can rebuild the open streams from the input alone, and never makes a committed decision
again, whether a record, a timeout or a limit caused it.

One record's time can end thousands of streams. Those endings come before the record, so they may
commit in several transactions, and the record's offset goes with the last.

A `Partition` lives as long as its client. After any error, drop both and recover anew.
It awaits nothing but the client and `compute`, so the simulation can drive it one step at a time.
"""

import dataclasses
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Protocol

from msgspec import Struct, structs

from toolwire.engine import NO_TIME
from toolwire.outputs import DeadLetter, Emitted, Ended, Opened
from toolwire_workers.engine_options import Setup
from toolwire_workers.errors import BrokerError, RefusedError
from toolwire_workers.kafka.records import Fetched, KafkaRecord, Outgoing, held_size
from toolwire_workers.worker.intake import end_due, feed_records
from toolwire_workers.worker.journal import (
    Checkpoint,
    EndedRow,
    JournaledStreams,
    LiveRows,
    OpenedRow,
    decode_checkpoint,
    decode_page,
    encode_checkpoint,
)
from toolwire_workers.worker.limits import Limits, share_memory
from toolwire_workers.worker.options import WorkerOptions
from toolwire_workers.worker.outbox import Outbox, PassedHeaders, RecordBuilder
from toolwire_workers.worker.scheduler import Scheduler

# Under a backlog, output waits this long for more, or until there is this much of it.
BATCH_MS = 100
BATCH_BYTES = 4 << 20
# With no output, the offset is committed this often, so that the group's lag stays true.
PROGRESS_MS = 500
# A partition gives way to the others once it has judged for this long.
TIME_SLICE_MS = 50
# When the dead-letter topic takes nothing, it is tried again after this long.
REFUSED_MS = 60_000

RETENTION = "the input topic's retention deleted records before they were read"

logger = logging.getLogger(__name__)


class PartitionClient(Protocol):
    """One input partition, its journal, and the sole right to write for it.

    Opening one fences every earlier one, and settles the transaction that it left.
    Any method may raise `BrokerError`; the client and all state built on it are then void.
    One suite tests the real client and the simulated one.
    """

    @property
    def limits(self) -> Limits: ...

    async def committed(self) -> tuple[int, str] | None:
        """The group's offset and its metadata."""

    async def read_input(self, offset: int, max_record_bytes: int = ...) -> Fetched: ...

    async def read_journal(self, offset: int) -> Fetched: ...

    async def journal_end(self) -> int: ...

    async def send(self, records: Sequence[Outgoing]) -> range | None:
        """Begin a transaction and deliver the records. Gives the journal offsets they took."""

    async def commit(self, offset: int, metadata: str) -> None:
        """Add the group's offset to the transaction, and commit it."""


class Losses(Struct):
    """What retention took."""

    records: int = 0
    streams: int = 0


async def _at_once(job: Callable[[], None]) -> None:
    job()


class Partition:
    """All work on the engine that can take long is handed to `compute`."""

    def __init__(
        self,
        client: PartitionClient,
        number: int,
        options: WorkerOptions,
        setup: Setup,
        wall_clock: Callable[[], int],
        compute: Callable[[Callable[[], None]], Awaitable[None]] = _at_once,
        scheduler: Scheduler | None = None,
    ) -> None:
        self._client = client
        self._number = number
        self._journal_topic = options.journal
        self._wall_clock = wall_clock
        self._compute = compute
        self._scheduler = scheduler or Scheduler()
        self._builder = RecordBuilder(options, number, client.limits)
        fitting = min(setup.settings.max_envelope_bytes, self._builder.max_envelope_bytes)
        settings = structs.replace(setup.settings, max_envelope_bytes=fitting)
        settings = share_memory(settings, options, client.limits.input_partitions)
        self._setup = dataclasses.replace(setup, settings=settings)
        self._live_rows = LiveRows(settings)
        self._passed = PassedHeaders(settings.max_buffered_bytes // 16)
        self._idle_since: int | None = None
        self._committed_at = self._letters_from = 0
        self._unfed: Fetched | None = None

        self.engine = self._setup.new_engine()
        self.outbox = Outbox()
        self.losses = Losses()
        self.committed: int | None = None
        self.position = 0
        self.end = 0

    async def recover(self) -> None:
        if found := await self._client.committed():
            self.position = self.committed = found[0]
        if found and (checkpoint := decode_checkpoint(*found)):
            streams = await self._read_journal(checkpoint)
            self.engine.restore(checkpoint.clock, streams.opened, streams.ended.items())
            streams.ended.clear()
            await self._rebuild(checkpoint, streams)
            self.engine.resume()
            self._collect()
        if self._client.limits.letters_are_refused:
            self._letters_from = self._wall_clock() + REFUSED_MS

    async def step(self) -> Outbox | None:
        """Work for one time slice, and commit if that is due. Gives what was committed."""
        fetched = self._unfed or await self._read_input(self.position)
        if fetched.start > self.position and self.committed is not None:
            self._lose(fetched.start)
        if fetched.records or self._idle_time(fetched) >= self.engine.due_at:
            await self._compute(partial(self._use_time_slice, fetched))
        else:
            self.position, self.end, self._unfed = fetched.next, fetched.end, None
        return await self.commit() if self._commit_is_due() else None

    @property
    def has_uncommitted(self) -> bool:
        return bool(self.outbox.size) or self.position != self.committed

    @property
    def buffered_bytes(self) -> int:
        """Open streams and uncommitted output. It looks at every stream."""
        return self.engine.buffered_bytes + self._passed.size + self.outbox.size

    @property
    def remembered_bytes(self) -> int:
        return self._live_rows.remembered_bytes

    async def commit(self) -> Outbox:
        outbox = self.outbox
        rows = list(outbox.rows.values())
        with self._scheduler.sending(outbox.size):
            written = await self._client.send(outbox.records + self._builder.journal_pages(rows))
            outbox.records.clear()
        if written:
            self._live_rows.add(rows, written)
        span = self._live_rows.span(self.engine.clock)
        checkpoint = Checkpoint(
            offset=self.position,
            clock=self.engine.clock,
            open_streams=self._live_rows.open_streams,
            journal=self._journal_topic,
            journal_start=span.start,
            journal_end=span.stop,
        )
        await self._client.commit(self.position, encode_checkpoint(checkpoint))
        self.outbox = Outbox()
        self.committed = self.position
        self._committed_at = self._wall_clock()
        if outbox.refused_offsets:
            where = {"partition": self._number, "offsets": outbox.refused_offsets}
            logger.error("the dead-letter topic refuses the letters of these records", extra=where)
        return outbox

    async def _read_input(self, offset: int) -> Fetched:
        return await self._client.read_input(offset, self._setup.settings.max_record_bytes)

    def _begin_time_slice(self) -> Callable[[], bool]:
        """What says whether the time is up or the outbox is full."""
        began = self._wall_clock()

        def is_over() -> bool:
            self._collect()
            return (
                self.outbox.size >= BATCH_BYTES or abs(self._wall_clock() - began) >= TIME_SLICE_MS
            )

        return is_over

    def _use_time_slice(self, fetched: Fetched) -> None:
        """Feed records, or end the streams that are due. What is left waits in `_unfed`."""
        is_over, rest = self._begin_time_slice(), fetched.records
        if rest:
            self._idle_since = None
            fed = feed_records(self.engine, self._setup.picker, rest, self._wall_clock(), is_over)
            self.outbox.consumed += fed
            is_done = not (rest := rest[fed:])
        else:
            is_done = end_due(self.engine, self._idle_time(fetched), is_over)
        self.position, self.end = rest[0].offset if rest else fetched.next, fetched.end
        left = structs.replace(fetched, records=rest, start=self.position)
        self._unfed = None if is_done else left
        self._collect()

    def _commit_is_due(self) -> bool:
        waited = abs(self._wall_clock() - self._committed_at)
        if self.outbox.size >= BATCH_BYTES:
            return True
        if not self.outbox.records:
            return self.has_uncommitted and waited >= PROGRESS_MS
        return (self.position >= self.end and not self._unfed) or waited >= BATCH_MS

    def _idle_time(self, fetched: Fetched) -> int:
        """The clock, plus idle time that the broker has confirmed: no backlog, outage or freeze."""
        if fetched.next < fetched.end:
            return NO_TIME
        if self._idle_since is None:
            self._idle_since = fetched.asked_at
        return self.engine.clock + fetched.asked_at - self._idle_since

    def _collect(self) -> None:
        if not self.engine.outputs:
            return
        outbox, builder, now = self.outbox, self._builder, self._wall_clock()
        for output in self.engine.take():
            if isinstance(output, Emitted):
                passed = self._passed.of(output.envelope.stream)
                record = builder.envelope(output, passed, now)
                passed_bytes = held_size(passed) if passed else 0
                outbox.add_envelope(output, record, passed_bytes, self.engine.clock)
            elif isinstance(output, Opened):
                outbox.add_row(OpenedRow(output.stream, output.offset, output.clock))
                if headers := output.source.headers:
                    self._passed.keep(output.stream, builder.passed_headers(headers))
            elif isinstance(output, DeadLetter):
                letter = builder.dead_letter(output, now) if now >= self._letters_from else None
                outbox.add_dead_letter(output, letter)
            elif isinstance(output, Ended):
                outbox.add_row(EndedRow(output.stream, output.clock))
                self._passed.drop(output.stream)

    def _lose(self, first_kept: int) -> None:
        self.engine.lose(RETENTION)
        self.losses.records += first_kept - self.position
        where = {"partition": self._number, "offset": self.position, "resumed_at": first_kept}
        logger.error(RETENTION, extra=where)

    async def _read_journal(self, checkpoint: Checkpoint) -> JournaledStreams:
        streams = JournaledStreams(self._setup.settings)
        offset, end = checkpoint.journal_start, checkpoint.journal_end
        if offset < end and checkpoint.journal != self._journal_topic:
            raise RefusedError(
                f"the group's streams are in journal topic {checkpoint.journal}, not in "
                f"{self._journal_topic}: set journal_topic back, or reset the group's offsets"
            )
        if offset < end and await self._client.journal_end() < end:
            end = offset  # The topic was made anew.
        while offset < end:
            fetched = await self._client.read_journal(offset)
            for record in fetched.records:
                if record.offset < end and record.key == self._builder.journal_key:
                    rows = decode_page(record.value or b"")
                    streams.add(rows)
                    self._live_rows.add(rows, range(record.offset, record.offset + 1))
            offset = fetched.next
        if (forgotten := checkpoint.open_streams - len(streams.opened)) > 0:
            self.losses.streams += forgotten
            where = {"partition": self._number, "streams": forgotten}
            logger.error("the journal topic has lost the rows of open streams", extra=where)
        return streams

    async def _rebuild(self, checkpoint: Checkpoint, streams: JournaledStreams) -> None:
        openers = {offset: stream for stream, (offset, _) in streams.opened.items()}
        first = offset = min(openers, default=checkpoint.offset)
        while offset < checkpoint.offset:
            fetched = await self._read_input(offset)
            if fetched.end < checkpoint.offset:
                raise BrokerError(
                    f"partition {self._number} ends before its committed offset; "
                    "if the topic was truncated or made anew, reset the group's offsets"
                )
            if first < offset < fetched.start:
                self.engine.lose(RETENTION)
            records = [record for record in fetched.records if record.offset < checkpoint.offset]
            while records:
                await self._compute(partial(self._feed_again, records, openers, checkpoint.clock))
            offset = fetched.next

    def _feed_again(self, records: list[KafkaRecord], openers: dict[int, str], clock: int) -> None:
        """One time slice of a recovery. It removes the records that it has fed."""
        for record in records:
            if stream := openers.pop(record.offset, None):
                self._passed.keep(stream, self._builder.passed_headers(record.headers))
        is_over = self._begin_time_slice()
        del records[: feed_records(self.engine, self._setup.picker, records, clock, is_over)]
