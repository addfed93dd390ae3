"""`make demo`: a broker, a worker, the example log in, its envelopes out, and the whole loop."""

import asyncio
import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from aiokafka import ConsumerRecord
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from devtools.broker import running_broker
from devtools.cluster import Topics, read_committed, wait_caught_up
from devtools.kafka_jars import BrokerError
from devtools.traffic import EXAMPLES, TOOLS
from devtools.workers import TOOLWIRE, WorkerProcess, clean_environment

LOG = EXAMPLES / "gateway.jsonl"


def run_demo(address: str) -> list[ConsumerRecord]:
    topics = Topics.unique("demo")
    _say("Starting a worker")
    flags = ("--create-topics", "--partitions", "2", "--tools", TOOLS)
    with WorkerProcess(address, topics, *flags) as worker:
        worker.wait_ready()
        _say("Publishing examples/gateway.jsonl")
        where = ("--bootstrap-servers", address, "--topic", topics.input)
        subprocess.run([*TOOLWIRE, "publish", LOG, *where], check=True, env=clean_environment())
        asyncio.run(wait_caught_up(address, topics))
        records = asyncio.run(read_committed(address, topics.output))
        if worker.stop():
            raise RuntimeError(f"the worker failed:\n{worker.log}")
    return sorted(records, key=lambda record: record.key)


def show(records: list[ConsumerRecord]) -> None:
    envelopes = [json.loads(record.value) for record in records]
    calls = [envelope for envelope in envelopes if envelope["kind"] == "call"]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("stream", "tool", "arguments", "verdict"):
        table.add_column(heading, overflow="fold", no_wrap=heading != "arguments")
    for envelope in calls:
        call = envelope["call"]
        if envelope["status"] == "ok":
            arguments = json.dumps(call["arguments"])
            repairs = (diagnostic["code"] for diagnostic in envelope["diagnostics"])
            verdict = Text("\n".join(["ok", *repairs]), "green")
        else:
            arguments = envelope["original"]
            verdict = Text(f"rejected\n{envelope['error']['code']}", "red")
        stream = Text.assemble(envelope["stream"], "\n", (envelope["dialect"], "dim"))
        table.add_row(stream, Text(call["name"]), Text(arguments), verdict)
    Console(width=None if sys.stdout.isatty() else 120).print(table)

    print(f"The output topic holds {len(envelopes)} envelopes: one a call, and one a stream's end.")
    print("This is a repaired call's, less its copy for each provider:\n")
    repaired = next(call for call in calls if call["status"] == "ok" and "original" in call)
    del repaired["providers"]
    print(json.dumps(repaired, separators=(",", ":")))
    print("\nTo see them all: toolwire replay examples/gateway.jsonl --format json \\")
    print("                     --tools examples/tools.json\n", flush=True)


def run_loop(address: str) -> None:
    """examples/loop, with its recorded replies in place of a model."""
    _say("Running the whole loop: a recorded stream, a worker, an executor and an MCP server")
    where = {"TOOLWIRE_BOOTSTRAP_SERVERS": address, "LOOP_NAME": Topics.unique("demo").group}
    with tempfile.TemporaryDirectory(prefix="toolwire-demo-") as folder:
        command = [sys.executable, EXAMPLES / "loop" / "run.py"]
        subprocess.run(command, check=True, cwd=folder, env=clean_environment() | where)
        print("\nThe bank's ledger:", Path(folder, "ledger.txt").read_text(), end="")


def _say(step: str) -> None:
    print(f"{step} ...", file=sys.stderr, flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _say("Starting Kafka")
    try:
        with running_broker() as address:
            show(run_demo(address))
            run_loop(address)
    except BrokerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
