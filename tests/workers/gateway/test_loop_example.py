"""examples/loop on a real broker, with a real MCP server. Only the model is scripted."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from devtools.cluster import Topics
from devtools.workers import clean_environment
from tests.support.provider_replies import Reply

LOOP = Path("examples/loop").resolve()
LONG_NAME = "x" * 3000  # its envelope has no room for `providers`


def start(script, *arguments, **options):
    return subprocess.Popen(
        [sys.executable, LOOP / script, *arguments], text=True, start_new_session=True, **options
    )


def stop(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def test_the_agent_gets_a_retry_then_a_result_and_the_tool_runs_once(kafka, provider, tmp_path):
    provider.script += [
        Reply([("send_payment", '{"to":"acct-7","cents":12.5}')]),
        Reply([("send_payment", '{"to":"acct-7","cents":"1250"}')]),
        Reply([("send_payment", f'{{"to":"{LONG_NAME}","cents":1}}')], id="2"),
        Reply(text="It is paid."),
    ]
    where = {"TOOLWIRE_BOOTSTRAP_SERVERS": kafka, "LOOP_NAME": Topics.unique().group}
    where["TOOLWIRE_MAX_ENVELOPE_BYTES"] = "5000"
    options = {"cwd": tmp_path, "env": clean_environment() | provider.environment | where}
    loop = start("run.py", "Pay 12.50 to acct-7", stdout=subprocess.PIPE, **options)
    try:
        output, _ = loop.communicate(timeout=120)
    finally:
        stop(loop)
    assert (loop.returncode, output.splitlines()[-1]) == (0, "model: It is paid.")
    _, refused, retry, paid, result, large, answer = provider.requests[-1]["messages"]
    assert retry["tool_call_id"] == refused["tool_calls"][0]["id"]
    assert "/cents" in retry["content"]
    assert paid["tool_calls"][0]["function"]["arguments"] == '{"to":"acct-7","cents":1250}'
    assert result == {
        "role": "tool",
        "tool_call_id": paid["tool_calls"][0]["id"],
        "content": "Paid 1250 cents to acct-7.",
    }
    assert LONG_NAME in large["tool_calls"][0]["function"]["arguments"]
    assert answer["tool_call_id"] == large["tool_calls"][0]["id"]
    assert (tmp_path / "ledger.txt").read_text() == f"acct-7 1250\n{LONG_NAME} 1\n"
