"""Keeping one assigned partition running: claim it, recover, work, and start over on failure."""

import logging
import time
import traceback
from collections.abc import Callable

import anyio

from toolwire_workers.engine_options import Setup
from toolwire_workers.errors import BrokerError, RecordRefusedError
from toolwire_workers.kafka.client import EARLIEST, LATEST, READ_UNCOMMITTED, Cluster
from toolwire_workers.outage import Outage
from toolwire_workers.worker.limits import Refusals
from toolwire_workers.worker.monitoring import Metrics
from toolwire_workers.worker.options import WorkerOptions
from toolwire_workers.worker.outbox import Outbox
from toolwire_workers.worker.partition import Losses, Partition
from toolwire_workers.worker.scheduler import Scheduler
from toolwire_workers.worker.topics import claim_partition

# One stream's envelopes can be large. A transaction that failed gets, the next time, one more
# timeout for each this many bytes, or it might never go through.
BYTES_PER_TIMEOUT = 32 << 20
LONGEST_TIMEOUT = 600.0
# How old a gauge may grow while its partition is too busy to say.
STALE_SECONDS = 1.0

logger = logging.getLogger(__name__)


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


def _is_idle(partition: Partition) -> bool:
    """Nothing can happen to it until a record comes."""
    engine = partition.engine
    has_work = partition.has_uncommitted or engine.open_streams or engine.outputs
    return not has_work and partition.position >= partition.end


class Runner:
    def __init__(
        self,
        number: int,
        cluster: Cluster,
        options: WorkerOptions,
        setup: Setup,
        metrics: Metrics,
        scheduler: Scheduler,
        group_is_settled: Callable[[], bool],
        on_drop: Callable[[], None],
    ) -> None:
        self._number = number
        self._cluster = cluster
        self._options = options
        self._setup = setup
        self._metrics = metrics
        self._scheduler = scheduler
        self._group_is_settled = group_is_settled
        self._on_drop = on_drop
        self._outage = Outage(options.outage_seconds, metrics, {"partition": number})
        self._refusals = Refusals(options)
        self._scope = anyio.CancelScope()
        self._stopping = False
        self._partition: Partition | None = None
        self._lag = self._buffered_bytes = 0
        self._end = 0  # as `refresh_lag` found it: a throttled fetch does not tell it
        self._measured_at = 0.0
        self._timeout = cluster.timeout
        self.working = self.computing = self.queued = self.resting = False
        self.stepped_at = self.moved_at = time.monotonic()

    def lag(self) -> int:
        return self._lag

    def open_streams(self) -> int:
        return self._partition.engine.open_streams if self._partition else 0

    def buffered_bytes(self) -> int:
        """A running engine cannot be looked into, so then this is the last measure."""
        if not self.computing:
            self._buffered_bytes = self._partition.buffered_bytes if self._partition else 0
            self._measured_at = time.monotonic()
        return self._buffered_bytes

    def remembered_bytes(self) -> int:
        return self._partition.remembered_bytes if self._partition else 0

    @property
    def knows_lag(self) -> bool:
        """It does not while it is recovering, waiting or otherwise not reading."""
        if self._cluster.client.read_throttle():
            return False
        return self.resting or (self.working and time.monotonic() - self.stepped_at < STALE_SECONDS)

    async def refresh_lag(self) -> None:
        cluster, stepped_at = self._cluster, self.stepped_at
        where = (self._options.input_topic, self._number)
        committed = await cluster.committed(self._options.group, *where)
        start = committed[0] if committed else await cluster.offset_at(*where, EARLIEST)
        self._end = end = await cluster.offset_at(*where, LATEST, READ_UNCOMMITTED)
        if self.stepped_at == stepped_at:
            self._lag = max(0, end - start)

    def stop(self) -> None:
        """Commit what is decided and stop. A recovery or a wait is simply dropped."""
        self._stopping = True
        if self.resting or not self.working:
            self._scope.cancel()

    async def run(self) -> None:
        with self._scope:
            while not self._stopping:
                try:
                    await self._own()
                except BrokerError as error:
                    if not self._stopping:
                        await self._back_off(error)
        self._drop_partition()

    def _drop_partition(self) -> None:
        if self._partition:
            self._partition = None
            self._on_drop()

    async def _own(self) -> None:
        started, self._end = time.monotonic(), 0
        cluster = self._cluster.with_timeout(self._timeout)
        async with claim_partition(cluster, self._options, self._number, self._refusals) as client:
            self._partition = partition = Partition(
                client,
                self._number,
                self._options,
                self._setup,
                wall_clock,
                self._compute,
                self._scheduler,
            )
            await partition.recover()
            self._report_recovery(partition, time.monotonic() - started)
            self.stepped_at, self.working = time.monotonic(), True
            try:
                while not self._stopping:
                    self._report(partition, await partition.step())
                    if _is_idle(partition) and not self._stopping:
                        self.resting = True
                        await client.await_input(partition.position)
                        self.resting = False
                if partition.has_uncommitted:
                    self._report(partition, await partition.commit())
            finally:
                self.working = self.resting = False

    async def _compute(self, job: Callable[[], None]) -> None:
        if time.monotonic() - self._measured_at >= STALE_SECONDS:
            self.buffered_bytes()

        def time_slice() -> None:
            self.moved_at, self.queued = time.monotonic(), False
            job()

        self.queued = self.computing = True
        await self._scheduler.run(self._number, time_slice)
        self.computing = False

    async def _back_off(self, error: BrokerError) -> None:
        unsent = self._partition.outbox.size if self._partition else 0
        traceback.clear_frames(error.__traceback__)  # which hold the partition too
        self._drop_partition()
        if isinstance(error, RecordRefusedError):
            self._refusals.note(error)
        timeout = self._cluster.timeout * (1 + unsent // BYTES_PER_TIMEOUT)
        self._timeout = min(timeout, LONGEST_TIMEOUT)
        # We may have been fenced by the rightful owner. The pause outlasts a heartbeat, so the
        # group can tell us so before we would fence it in turn.
        await self._outage.pause(error)
        while not self._group_is_settled():  # noqa: ASYNC110
            await anyio.sleep(0.1)

    def _report_recovery(self, partition: Partition, seconds: float) -> None:
        self._metrics.recovery.observe(seconds)
        facts = {
            "partition": self._number,
            "offset": partition.committed,
            "open_streams": partition.engine.open_streams,
            "seconds": round(seconds, 3),
        }
        logger.info("recovered", extra=facts)

    def _report(self, partition: Partition, committed: Outbox | None) -> None:
        self.stepped_at = time.monotonic()
        self._lag = max(0, max(partition.end, self._end) - (partition.committed or 0))
        if not partition.has_uncommitted:
            self._outage.end()
        if committed is None:
            return
        self._metrics.count(committed, wall_clock())
        if committed.dead_letters and not committed.refused_offsets:
            self._refusals.note_letters_taken()
        self._metrics.lost_records.inc(partition.losses.records)
        self._metrics.lost_streams.inc(partition.losses.streams)
        partition.losses = Losses()
        if letter := committed.first_dead_letter:
            facts = {
                "partition": self._number,
                "count": committed.dead_letters.total(),
                "first_offset": letter.offset,
                "first_reason": letter.reason,
            }
            logger.warning("dead letters", extra=facts)
