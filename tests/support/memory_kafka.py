"""An in-memory Kafka with transactions and fencing. test_partition_client.py keeps it honest.

Its calls stop at each `Step`, where a scheduler may let others run, or kill the caller.
"""

import random
from collections import defaultdict
from dataclasses import dataclass, field

from toolwire_workers.errors import BrokerError
from toolwire_workers.kafka.records import Fetched
from toolwire_workers.worker.limits import Limits

LIMIT = 1_048_588


@dataclass
class Step:
    name: str

    def __await__(self):
        yield self


@dataclass
class Transaction:
    state: str = "open"
    logs: list = field(default_factory=list)
    offset: tuple | None = None


@dataclass
class Entry:
    offset: int
    timestamp: int
    key: bytes | None = None
    value: bytes | None = None
    headers: list = field(default_factory=list)
    transaction: Transaction | None = None
    is_marker: bool = False

    @property
    def state(self):
        return self.transaction.state if self.transaction else "committed"


class Log:
    def __init__(self):
        self.entries = []
        self.start = 0

    def append(self, timestamp, **fields):
        self.entries.append(Entry(len(self.entries), timestamp, **fields))
        return len(self.entries) - 1

    def stable(self, offset=0, most=None):
        """The entries from `offset` on, up to the first open transaction."""
        first_open = next((e.offset for e in self.entries if e.state == "open"), len(self.entries))
        return self.entries[offset:first_open][:most]


def visible(entries):
    return [entry for entry in entries if entry.state == "committed" and not entry.is_marker]


class MemoryCluster:
    """Without `fencing`, an old owner can go on writing; without `metadata`, none can recover."""

    def __init__(self, options, seed=0, fencing=True, metadata=True, limit=LIMIT):
        self.options = options
        self.chance = random.Random(seed)
        self.fencing = fencing
        self.metadata = metadata
        self.limits = Limits(limit, limit, limit)
        self.logs = defaultdict(Log)
        self.offsets = {}
        self.owners = {}
        self.wall = 1_800_000_000_000
        self.monotonic = 0

    def produce(self, value, key=None, headers=(), timestamp=None, partition=0):
        log = self.logs[self.options.input_topic, partition]
        return log.append(timestamp or self.wall, key=key, value=value, headers=list(headers))

    def read_committed(self, topic):
        logs = [log for (name, _), log in sorted(self.logs.items()) if name == topic]
        return [entry for log in logs for entry in visible(log.stable())]

    def wait(self, milliseconds):
        self.wall += milliseconds
        self.monotonic += milliseconds

    async def open(self, partition=0):
        await Step("claim")
        previous = self.owners.get(partition)
        if previous and self.fencing:
            previous.fence()
        self.owners[partition] = log = MemoryPartitionClient(self, partition)
        await Step("claimed")
        return log


class MemoryPartitionClient:
    def __init__(self, cluster, partition):
        self._cluster = cluster
        self._options = cluster.options
        self._partition = partition
        self._transaction = None
        self._fenced = False
        self.limits = cluster.limits

    def fence(self):
        """What the next owner's claim does, and the transaction timeout too."""
        self._fenced = True
        self._end("aborted")

    async def committed(self):
        await Step("read offset")
        found = self._cluster.offsets.get(self._partition)
        return found if found is None or self._cluster.metadata else (found[0], "")

    async def read_input(self, offset, max_record_bytes=None):
        return await self._read(self._options.input_topic, offset)

    async def read_journal(self, offset):
        return await self._read(self._options.journal, offset)

    async def journal_end(self):
        return len(self._cluster.logs[self._options.journal, self._partition].entries)

    async def send(self, records):
        await self._step("begin")
        self._transaction = transaction = Transaction()
        journal = []
        for record in records:
            await self._step(f"write {record.topic}")
            parts = [record.key, record.value, *(part for pair in record.headers for part in pair)]
            if sum(len(part or "") for part in parts) + 70 > self.limits.output:
                raise BrokerError("the record is too large")
            log = self._cluster.logs[record.topic, record.partition or 0]
            fields = {"key": record.key, "value": record.value, "headers": record.headers}
            offset = log.append(self._cluster.wall, transaction=transaction, **fields)
            if log not in transaction.logs:
                transaction.logs.append(log)
            if record.topic == self._options.journal:
                journal.append(offset)
        return range(journal[0], journal[-1] + 1) if journal else None

    async def commit(self, offset, metadata):
        await self._step("add offset")
        self._transaction.offset = (offset, metadata)
        await self._step("commit")
        self._end("committed")
        await Step("committed")

    async def _step(self, name):
        await Step(name)
        if self._fenced:
            raise BrokerError("fenced")

    def _end(self, state):
        transaction, self._transaction = self._transaction, None
        if transaction:
            transaction.state = state
            for log in transaction.logs:
                log.append(self._cluster.wall, is_marker=True)
            if state == "committed":
                self._cluster.offsets[self._partition] = transaction.offset

    async def _read(self, topic, offset):
        await Step(f"read {topic}")
        cluster = self._cluster
        log = cluster.logs[topic, self._partition]
        if offset > len(log.entries):
            raise BrokerError("the offset is beyond its end")
        start = max(offset, log.start)
        entries = log.stable(start, cluster.chance.randint(1, 12))
        fetched = Fetched(
            visible(entries), start, start + len(entries), len(log.entries), cluster.monotonic
        )
        await Step("answer")
        return fetched
