"""`toolwire execute` beside a bare MCP client, on the same stdio server, by the wall clock."""

import asyncio
import json
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from aiokafka import AIOKafkaProducer
from mcp import Client, StdioServerParameters

from benchmarks.results import Measure, Run
from devtools.cluster import Topics, committed_reader, create_topic, read_committed
from devtools.envelopes import response, write_envelopes
from devtools.ledger_server import read_ledger, stdio_entry
from devtools.postgres import LocalPostgres
from devtools.workers import ExecutorProcess

CALLS, LONE_CALLS, CONCURRENCY, ROUNDS = 3000, 30, 32, 3
ARGUMENTS = {"to": "acct-7", "cents": 1250}


def measure(run: Run) -> list[Measure]:
    """The contestants take turns, and each figure is the median of its rounds."""
    found: dict[str, list[tuple[float, float]]] = {"bare": [], "SQLite": [], "PostgreSQL": []}
    address, folder, calls = run.broker(), run.folder, run.size(CALLS)
    with LocalPostgres() as postgres:
        for turn in range(run.rounds(ROUNDS)):
            found["bare"].append(asyncio.run(_bare(folder / f"bare{turn}", calls)))
            stores = {"SQLite": str(folder / f"{turn}.db"), "PostgreSQL": postgres.new_database()}
            for name, store in stores.items():
                ledger = folder / f"{name}{turn}"
                found[name].append(asyncio.run(_executor(address, store, ledger, calls)))
    medians = {
        name: [*map(statistics.median, zip(*runs, strict=True))] for name, runs in found.items()
    }
    bare_rate, bare_ms = medians.pop("bare")
    return [
        Measure(
            f"An executor's rate on {name}, in a bare client's",
            rate / bare_rate,
            0.5,
            "x",
            f"{rate:,.0f} and {bare_rate:,.0f} calls a second; a lone call takes {ms:.1f} and "
            f"{bare_ms:.1f} ms, so {ms - bare_ms:.1f} are added",
            at_least=True,
        )
        for name, (rate, ms) in medians.items()
    ]


async def _bare(ledger: Path, calls: int) -> tuple[float, float]:
    """Calls a second, and the median milliseconds of a lone call."""
    server = StdioServerParameters(**stdio_entry(ledger))
    async with Client(server, validate_tool_results=False) as client:

        async def timed() -> float:
            began = time.perf_counter()
            await client.call_tool("pay", ARGUMENTS)
            return time.perf_counter() - began

        async def work(share: Iterator[int]) -> None:
            for _ in share:
                await timed()

        lone = [await timed() for _ in range(LONE_CALLS)]
        left, began = iter(range(calls)), time.perf_counter()
        await asyncio.gather(*(work(left) for _ in range(CONCURRENCY)))
        return calls / (time.perf_counter() - began), statistics.median(lone) * 1000


async def _executor(address: str, store: str, ledger: Path, calls: int) -> tuple[float, float]:
    """A lone call counts from before its envelope is written until its result has been read."""
    topics, servers = Topics.unique("bench"), ledger.with_suffix(".json")
    servers.write_text(json.dumps({"mcpServers": {"ledger": stdio_entry(ledger)}}))
    for name in (topics.output, topics.results):
        await create_topic(address, name)
    flags = ("--servers", servers, "--store", store, "--concurrency", CONCURRENCY)
    backlog = [each for _ in range(calls) for each in response(("pay", ARGUMENTS))]
    with ExecutorProcess(address, topics, *flags) as executor:
        executor.wait_ready()
        async with (
            AIOKafkaProducer(bootstrap_servers=address, max_batch_size=500_000) as producer,
            committed_reader(address, topics.results) as consumer,
        ):
            lone = []
            for _ in range(LONE_CALLS):
                envelopes, began = response(("pay", ARGUMENTS)), time.perf_counter()
                await write_envelopes(producer, topics.output, envelopes)
                while dict((await consumer.getone()).headers)["kind"] != b"result":
                    pass
                lone.append(time.perf_counter() - began)
            started = time.time()
            await write_envelopes(producer, topics.output, backlog)
        records = await read_committed(address, topics.results, 2 * (LONE_CALLS + calls), 600)
    succeeded = sum(dict(record.headers).get("outcome") == b"ok" for record in records)
    if not succeeded == len(read_ledger(ledger)) == LONE_CALLS + calls:
        raise RuntimeError(f"{succeeded} calls were ok, of {LONE_CALLS + calls}")
    seconds = max(record.timestamp for record in records) / 1000 - started
    return calls / seconds, statistics.median(lone) * 1000
