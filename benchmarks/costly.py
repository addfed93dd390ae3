"""Records that are small to send and costly to process, beside a partition of ordinary calls."""

import asyncio
import itertools
import json
import re
import resource
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from benchmarks.batches import batch_of, send_batches
from benchmarks.results import Measure
from devtools.broker import running_broker
from devtools.cluster import Topics, committed_reader, create_topics
from devtools.k8s.manifests import ROOT, size_in_bytes
from devtools.traffic import chat_events
from devtools.workers import WorkerProcess
from toolwire_workers.kafka.producer import partition_for

PARTITIONS, QUIET = 6, 5
PROBE_SECONDS = 0.1
_BASE = ROOT / "k8s" / "base"

Records = list[tuple[bytes | None, bytes]]


def response(stream: str, calls: Sequence[tuple[str, str]], **fields: Any) -> tuple[bytes, bytes]:
    """A whole Chat response in one record."""
    pieces = [
        {"index": n, "id": f"c{n}", "function": {"name": name, "arguments": arguments}}
        for n, (name, arguments) in enumerate(calls)
    ]
    choice = {"index": 0, "delta": {"tool_calls": pieces}, "finish_reason": "tool_calls"}
    return record(stream, **{"end": True, "data": {"choices": [choice]}, **fields})


def record(stream: str, **fields: Any) -> tuple[bytes, bytes]:
    value = json.dumps({"stream": stream, "seq": 0, **fields}, separators=(",", ":"))
    return stream.encode(), value.encode()


def wide_tool(name: str, width: int) -> dict[str, Any]:
    properties = {f"p{n}": {"type": "string"} for n in range(width)}
    return {"name": name, "input_schema": {"type": "object", "properties": properties}}


def wide_tools_in_turn() -> Records:
    calls = [(name, "{}") for name in "fgh" * 333]
    return [response("wide", calls, tools=[wide_tool(name, 10_500) for name in "fgh"])]


def large_meta() -> Records:
    return [response(f"meta{n}", [("f", "{}")] * 1000, meta="m" * 800_000) for n in range(5)]


def empty_events() -> Records:
    return [(b"empty", b'{"stream":"empty","end":true,"data":[' + b"{}," * 10_000_000 + b"{}]}")]


def distinct_tool_lists() -> Records:
    _, value = record("NAME", tools=[wide_tool("NAME", 9500)])
    return [(name := b"tools%d" % n, value.replace(b"NAME", name)) for n in range(60)]


def one_huge_record() -> Records:
    return [(b"huge", b"x" * (200 << 20))]


def tiny_records() -> Records:
    return [(None, b"")] * 50_000


def streams_that_settle_together() -> Records:
    """Each call needs a repair, so its envelope has the original beside every target's copy."""
    calls = [("f", '{"text":"' + "x" * 100_000 + '",}')]
    return [response(f"settles{n}", calls, end=None) for n in range(200)]


def many_large_calls() -> Records:
    return [response("large", [("f", '{"a":[' + "[]," * 290_000 + "]}")] * 35)]


def many_fragments() -> Records:
    events = chat_events([("f", ['{"a":"', *["x"] * 99_000, '"}'])])
    return [record("fragments", data=events)]


LOADS: list[Callable[[], Records]] = [
    wide_tools_in_turn,
    large_meta,
    empty_events,
    distinct_tool_lists,
    one_huge_record,
    tiny_records,
    streams_that_settle_together,
    many_large_calls,
    many_fragments,
]


def batches_of(records: Records) -> list[bytes]:
    """As few as fit a topic's default limit."""
    batch = batch_of("zstd", records)
    if len(batch) < 1_000_000:
        return [batch]
    return batches_of(records[: len(records) // 2]) + batches_of(records[len(records) // 2 :])


def manifest_settings() -> dict[str, str]:
    """Those of k8s/base that bear on memory."""
    return dict(re.findall(r"(?m)^(TOOLWIRE_MAX_\w+)=(.*)", (_BASE / "settings.env").read_text()))


def manifest_limit() -> int:
    (limit,) = re.findall(r"limits:\s+memory: (\w+)", (_BASE / "deployment.yaml").read_text())
    return size_in_bytes(limit)


def cap(worker: WorkerProcess) -> None:
    """A worker that fails these records must not take the machine with it."""
    resource.prlimit(worker.process.pid, resource.RLIMIT_DATA, (3 << 30,) * 2)
    resource.prlimit(worker.process.pid, resource.RLIMIT_CPU, (300,) * 2)


def peak_memory(worker: WorkerProcess) -> int:
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) << 10


def measure() -> list[Measure]:
    loads = {load.__name__.replace("_", " "): batches_of(load()) for load in LOADS}
    with running_broker() as address:
        return asyncio.run(_measure(address, loads))


async def _measure(address: str, loads: dict[str, list[bytes]]) -> list[Measure]:
    topics = await create_topics(address, PARTITIONS, prefix="bench")
    waits = {}
    with WorkerProcess(address, topics, env=manifest_settings()) as worker:
        cap(worker)
        await asyncio.to_thread(worker.wait_ready)
        async with (
            AIOKafkaProducer(bootstrap_servers=address) as producer,
            committed_reader(address, topics.output) as reader,
        ):
            reader.assign([TopicPartition(topics.output, QUIET)])
            quiet = _Quiet(address, topics, producer, reader)
            await quiet.longest_wait([], 0)  # the broker's first transaction is slow
            # What one load leaves in memory is still there for the next.
            for number, (name, batches) in enumerate(loads.items()):
                waits[name] = await quiet.longest_wait(batches, number % QUIET)
                print(
                    f"{name}: {waits[name]:.2f} s, {peak_memory(worker) >> 20} MiB", file=sys.stderr
                )
        peak = peak_memory(worker)
    worst = max(waits, key=waits.__getitem__)
    limit = manifest_limit() >> 20
    return [
        Measure("a quiet partition's wait behind costly records", waits[worst], 2, " s", worst),
        Measure("the worker's peak memory under them", peak / 2**20, limit, " MiB", "k8s/base"),
    ]


class _Quiet:
    """Sends a small call ten times a second, and times it until its envelope can be read."""

    def __init__(
        self, address: str, topics: Topics, producer: AIOKafkaProducer, reader: AIOKafkaConsumer
    ) -> None:
        self._address, self._topics = address, topics
        self._producer, self._reader = producer, reader
        names = (f"quiet{n}" for n in itertools.count())
        self._names = (n for n in names if partition_for(n.encode(), PARTITIONS) == QUIET)

    async def longest_wait(self, batches: list[bytes], partition: int) -> float:
        """The load is over once a stream behind it has settled."""
        last = response(next(self._names), [("f", "{}")], end=None)
        load = [*batches, batch_of("none", [last])]
        sending = asyncio.create_task(
            send_batches(self._address, self._topics.input, load, partition)
        )
        sent: dict[bytes, float] = {}
        longest, due, is_over = 0.0, 0.0, False
        async with asyncio.timeout(120):
            while sent or not is_over:
                if not is_over and time.monotonic() >= due:
                    key, value = response(next(self._names), [("f", "{}")])
                    sent[key], due = time.monotonic(), time.monotonic() + PROBE_SECONDS
                    await self._producer.send(self._topics.input, value, key, QUIET)
                for found in (await self._reader.getmany(timeout_ms=20)).values():
                    for each in found:
                        is_over = is_over or each.key == last[0]
                        if each.key in sent:
                            if json.loads(each.value)["status"] != "ok":
                                raise RuntimeError("a quiet call was rejected")
                            longest = max(longest, time.monotonic() - sent.pop(each.key))
        await sending
        return longest
