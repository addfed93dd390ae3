"""Run each `ok` call on the MCP server, once per envelope `id`, and publish the answer."""

import asyncio
import json
import signal
import sqlite3
import sys
from contextlib import suppress
from pathlib import Path

import topics
from aiokafka import AIOKafkaProducer
from mcp import Client, MCPError, StdioServerParameters

import toolwire
from toolwire_workers import Reader

BANK = StdioServerParameters(
    command=sys.executable, args=[str(Path(__file__).with_name("bank.py"))]
)
UNKNOWN = "The tool was started, but its outcome is unknown. Check before you call it again."


async def run_once(envelope: toolwire.CallEnvelope, bank: Client, runs: sqlite3.Connection) -> dict:
    """The id is claimed before the tool runs, so a crash in between cannot run it twice."""
    unknown = toolwire.tool_results(envelope, UNKNOWN, is_error=True)
    claim = runs.execute(
        "INSERT OR IGNORE INTO runs VALUES (?, ?)", (envelope.id, json.dumps(unknown))
    )
    if not claim.rowcount:
        (stored,) = runs.execute("SELECT results FROM runs WHERE id = ?", (envelope.id,)).fetchone()
        return json.loads(stored)
    try:
        output = await bank.call_tool(envelope.call.name, envelope.call.arguments)
    except MCPError:
        return unknown
    results = toolwire.tool_results(envelope, output)
    runs.execute("UPDATE runs SET results = ? WHERE id = ?", (json.dumps(results), envelope.id))
    return results


async def main() -> None:
    runs = sqlite3.connect("runs.db", isolation_level=None)
    runs.execute("CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, results TEXT)")
    async with (
        Client(BANK) as bank,
        AIOKafkaProducer(bootstrap_servers=topics.SERVERS, enable_idempotence=True) as producer,
        Reader(topics.SERVERS, topics.CALLS, group="loop-executors") as envelopes,
    ):
        async for envelope in envelopes:
            if envelope.kind == "end":
                answer = {"finish": envelope.finish}
            elif envelope.kind == "call" and envelope.choice == 0:  # choices are alternatives
                ok = envelope.status == "ok"
                results = await run_once(envelope, bank, runs) if ok else envelope.retry
                answer = {"id": envelope.id, "call": envelope.providers, "result": results}
            else:
                continue
            key = envelope.stream.encode()
            await producer.send_and_wait(topics.RESULTS, toolwire.to_json(answer), key)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
