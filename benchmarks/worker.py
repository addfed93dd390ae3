"""The worker on a real broker, with transactions on: CPU for what a publisher sent, and latency."""

import asyncio
import gc
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from benchmarks.application import publish
from benchmarks.bare_loops import LAST_RECORD
from benchmarks.replay import calls_in, tools_flags
from benchmarks.results import Measure, Run, check
from benchmarks.workloads import SHAPES, Calls, Shape, expected_calls, records
from devtools.cluster import (
    Topics,
    committed_reader,
    create_topic,
    create_topics,
    read_committed,
    wait_caught_up,
)
from devtools.workers import WorkerProcess

STREAMS = {"chat": 5000, "agent": 600}
PUBLISHED_RATE, ROUNDS = 30_000, 2
LATENCY_SECONDS = 4
TICK_SECONDS = 0.005
_BARE = (sys.executable, "-m", "benchmarks.bare_loops")


@dataclass(frozen=True)
class Packed:
    """A producer batch, built ahead so that sending costs the two cores little."""

    batch: BatchBuilder
    ends: list[bytes]  # the streams whose last record is in it


@dataclass
class Backlog:
    """A topic that the publisher has filled, and each round's seconds for a worker to drain it."""

    name: str
    topic: str
    flags: list[str]
    events: int
    expected: Calls
    records: int
    size: int
    cpu: list[float] = field(default_factory=list)
    wall: list[float] = field(default_factory=list)

    def full_load(self) -> Measure:
        cpu, wall = min(self.cpu), min(self.wall)
        figures = {
            "cpu_microseconds_per_event": cpu / self.events * 1e6,
            "events_per_second": self.events / wall,
            "calls_per_second": len(self.expected) / wall,
            "bytes_per_event": self.size / self.events,
            "events_per_record": self.events / self.records,
            "events_per_call": self.events / len(self.expected),
        }
        detail = (
            "full load {events_per_second:,.0f} events and {calls_per_second:,.0f} calls a second; "
            "{bytes_per_event:.0f} bytes an event, {events_per_record:.1f} events a record, "
            "{events_per_call:.0f} a call"
        ).format_map(figures)
        each = figures["cpu_microseconds_per_event"]
        what = f"worker CPU an event: {self.name}"
        return Measure(what, each, None, " µs", detail, figures=figures)


def measure(run: Run) -> list[Measure]:
    address = run.broker()
    backlogs = [_fill(run, name, batched) for name in STREAMS for batched in (False, True)]
    plain, bare = backlogs[0], []
    for _ in range(run.rounds(ROUNDS)):
        command = [*_BARE, "consume", address, plain.topic, str(plain.records)]
        bare.append(float(subprocess.check_output(command)))
        for backlog in backlogs:
            asyncio.run(_drain(address, backlog))
    each = [min(seconds) / plain.records * 1e6 for seconds in (plain.cpu, bare)]
    costs = f"{each[0]:.2f} and {each[1]:.2f} µs a record"
    rate, seconds = plain.records / min(plain.wall) / 2, 1 if run.quick else LATENCY_SECONDS
    ours, copy = [asyncio.run(_latency(address, rate, seconds, f)) for f in (plain.flags, None)]
    delays = f"{ours:.0f} and {copy:.0f} ms at {rate:,.0f} records a second"
    return [
        *(backlog.full_load() for backlog in backlogs),
        Measure("worker CPU against a bare getmany loop", each[0] / each[1], 5, "x", costs),
        Measure("p99 latency over a bare transactional copy", ours - copy, 100, " ms", delays),
    ]


def _fill(run: Run, workload: str, batched: bool) -> Backlog:
    """The pace decides how large a batch grows. Without batches, it changes no record."""
    address, topic = run.broker(), Topics.unique("bench").input
    asyncio.run(create_topic(address, topic))
    settings = {} if batched else {"paced": False, "batch_seconds": 0}
    streams, rate = run.size(STREAMS[workload]), run.size(PUBLISHED_RATE)
    sent = publish(address, topic, workload, streams, "dicts", rate, **settings)
    sizes = [len(r.key) + len(r.value) for r in asyncio.run(read_committed(address, topic))]
    name = f"{workload}, {'batched' if batched else 'unbatched'}"
    flags = tools_flags(SHAPES[workload], run.folder)
    return Backlog(name, topic, flags, sent["events"], sent["expected"], len(sizes), sum(sizes))


def _producer(address: str) -> AIOKafkaProducer:
    return AIOKafkaProducer(bootstrap_servers=address, max_batch_size=1_000_000)


def _pack(producer: AIOKafkaProducer, log: list[tuple[str, bytes]], size: int) -> Iterator[Packed]:
    for start in range(0, len(log), size):
        packed = Packed(producer.create_batch(), [])
        for stream, value in log[start : start + size]:
            if packed.batch.append(key=stream.encode(), value=value, timestamp=None) is None:
                raise RuntimeError("a batch is too small for its records")
            if LAST_RECORD in value:
                packed.ends.append(stream.encode())
        yield packed


async def _drain(address: str, backlog: Backlog) -> None:
    """CPU from the worker's assignment to its last commit, and time to its last envelope."""
    topics = replace(Topics.unique("bench"), input=backlog.topic)
    with WorkerProcess(address, topics, *backlog.flags, "--create-topics") as worker:
        async with asyncio.timeout(120):
            while not worker.logged("recovered"):  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        cpu, started = _cpu_seconds(worker.process.pid), time.time()
        await wait_caught_up(address, topics, seconds=120)
        backlog.cpu.append(_cpu_seconds(worker.process.pid) - cpu)
    output = await read_committed(address, topics.output)
    check("the worker", calls_in([record.value for record in output]), backlog.expected)
    backlog.wall.append(max(record.timestamp for record in output) / 1000 - started)


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _copy_loop(address: str, topics: Topics) -> Iterator[None]:
    with subprocess.Popen([*_BARE, "copy", address, topics.input, topics.output]) as process:
        try:
            yield
        finally:
            process.kill()


async def _latency(address: str, rate: float, seconds: float, flags: list[str] | None) -> float:
    """The p99, in ms, from sending a stream's last record to reading its first output.

    It is a worker's with these `flags`, or without any the bare loop's.
    """
    topics = await create_topics(address, prefix="bench")
    shape = Shape(int(rate * seconds / 44))
    log, warm_up = list(records(shape)), list(records(shape.of(2), "warm"))
    expected = expected_calls(shape) | expected_calls(shape.of(2), "warm")
    sent: dict[bytes, float] = {}
    read: dict[bytes, float] = {}
    loop = WorkerProcess(address, topics, *flags) if flags else _copy_loop(address, topics)
    producer = _producer(address)
    with loop:
        async with producer, committed_reader(address, topics.output) as reader:

            async def read_until(streams: int) -> None:
                async with asyncio.timeout(120):
                    while len(read) < streams:
                        for batch in (await reader.getmany(timeout_ms=100)).values():
                            now = time.monotonic()
                            read.update((r.key, now) for r in batch if r.key not in read)

            batches = list(_pack(producer, log, max(int(rate * TICK_SECONDS), 1)))
            await producer.send_batch(
                next(_pack(producer, warm_up, 500)).batch, topics.input, partition=0
            )
            await read_until(2)
            gc.freeze()  # or the collector's walks over the log would count as latency
            reading = asyncio.create_task(read_until(2 + sum(len(p.ends) for p in batches)))
            started = time.monotonic()
            for tick, packed in enumerate(batches):
                due = started + tick * TICK_SECONDS  # a sender that falls behind is not excused
                await asyncio.sleep(max(0, due - time.monotonic()))
                sent.update(dict.fromkeys(packed.ends, due))
                await producer.send_batch(packed.batch, topics.input, partition=0)
            await reading
    if flags:
        output = await read_committed(address, topics.output)
        check("the worker", calls_in([record.value for record in output]), expected)
    return statistics.quantiles([read[key] - sent[key] for key in sent], n=100)[98] * 1000
