"""The whole loop: start a worker and an executor, and give the agent one request.

    python examples/loop/run.py                          # the model's replies are in recorded/
    python examples/loop/run.py "Pay 12.50 to acct-7"    # a live model

It needs a broker (TOOLWIRE_BOOTSTRAP_SERVERS) and toolwire[execute]. A live model also needs the
package openai and OPENAI_API_KEY (or OPENAI_BASE_URL, OPENAI_MODEL). It leaves servers.json,
ledger.txt and toolwire-calls.db where it is run.
"""

import asyncio
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import agent
import topics
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

TOOLWIRE = [sys.executable, "-m", "toolwire_workers"]
BANK = {"command": sys.executable, "args": [str(Path(__file__).resolve().with_name("bank.py"))]}
SHARED = [
    *("--bootstrap-servers", topics.SERVERS, "--output-topic", topics.CALLS),
    *("--log-level", "warning"),
]
WORKER = [
    *("worker", "--input-topic", topics.EVENTS, "--dead-letter-topic", topics.DEAD_LETTERS),
    *("--group", f"{topics.NAME}-workers", "--strict", "--turns"),
]
EXECUTOR = [
    *("execute", "--results-topic", topics.RESULTS, "--servers", "servers.json"),
    *("--executor-group", f"{topics.NAME}-executors"),
]
TOOLS = ["tools", "--servers", "servers.json", "--target", "openai-chat"]


async def create_topics() -> None:
    admin = AIOKafkaAdminClient(bootstrap_servers=topics.SERVERS)
    try:
        await admin.start()
        names = (topics.EVENTS, topics.CALLS, topics.RESULTS, topics.DEAD_LETTERS)
        await admin.create_topics([NewTopic(name, 1, 1) for name in names])  # if they are new
    finally:
        await admin.close()


def main(request: str | None = None) -> None:
    asyncio.run(create_topics())
    Path("servers.json").write_text(json.dumps({"mcpServers": {"bank": BANK}}))
    with ExitStack() as running:
        for command in (WORKER, EXECUTOR):
            process = running.enter_context(subprocess.Popen([*TOOLWIRE, *command, *SHARED]))
            running.callback(process.terminate)
        tools = json.loads(subprocess.check_output([*TOOLWIRE, *TOOLS]))
        model = agent.live_model if request else agent.recorded_model
        agent.converse(model, request or "Pay 12.50 to acct-7.", tools)


if __name__ == "__main__":
    main(*sys.argv[1:2])
