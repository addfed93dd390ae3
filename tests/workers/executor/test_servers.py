"""Real MCP servers, over stdio and HTTP."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from devtools import ledger_server
from devtools.broker import HOST, free_port
from devtools.ledger_server import TOOLS, read_ledger, stdio_entry
from tests.support.command_line import toolwire
from tests.support.kafka_flows import eventually
from tests.support.kafka_flows import toolwire as toolwire_process
from toolwire import Tools
from toolwire_codecs.targets import legal_name

pytestmark = pytest.mark.xdist_group("executor")
EXACT = '{"a":0.30000000000000000001,"b":10.50,"c":null,"d":123456789012345678901234567890}'


@contextmanager
def http_server(ledger, port):
    def listens():
        with suppress(OSError), socket.create_connection((HOST, port)):
            return True

    with subprocess.Popen([sys.executable, ledger_server.__file__, ledger, str(port)]) as process:
        try:
            eventually(listens)
            yield process
        finally:
            process.kill()


async def test_a_stdio_server_gets_exact_calls_and_is_started_again(loop, tmp_path):
    wire = tmp_path / "wire"
    entry = stdio_entry(loop.ledger)
    # The server's input passes through `tee`, which does not keep its output open.
    script = 'exec "$0" "$1" "$2" < <(exec tee -a "$3")'
    entry = {"command": "bash", "args": ["-c", script, entry["command"], *entry["args"], str(wire)]}
    async with loop.running(servers={"mcpServers": {"a": entry}}):
        stand_in = legal_name("files.read", "anthropic")
        calls = [("echo", EXACT), ("fail", {}), (stand_in, {"size": 2_000_000})]
        first, *_ = await loop.send(*calls, meta={"user": 1.5})
        results = sorted(await loop.results(4), key=lambda each: each["index"])
        await loop.send(("crash", {}))
        await loop.results(6)
        await loop.send(("pay", {}))
        outcomes = dict(await loop.outcomes(8))
    assert outcomes == {
        "echo": "ok",
        "fail": "error",
        stand_in: "ok",
        "crash": "unknown",
        "pay": "ok",
    }
    assert f'"arguments":{EXACT}' in wire.read_text()
    ledger = {line["tool"]: line for line in read_ledger(loop.ledger)}
    assert (ledger["echo"]["id"], ledger["echo"]["meta"]) == (first.id, {"user": 1.5})
    assert len(read_ledger(loop.ledger)) == 5
    too_large = json.loads(results[2]["providers"]["anthropic"]["content"])
    assert (too_large["error"], too_large["size"]) == ("result_too_large", 2_000_000)


OLD_SERVER = """
import json, sys, time
for request in map(json.loads, sys.stdin):
    method, name = request["method"], request.get("params", {}).get("name")
    reply = {"error": {"code": -32601, "message": "no such method"}}
    if method == "initialize":
        about = {"capabilities": {}, "serverInfo": {"name": "old", "version": "1"}}
        reply = {"result": {"protocolVersion": "2025-03-26", **about}}
    elif method == "tools/list":
        tools = [{"name": n, "inputSchema": {"type": "object"}} for n in ("hang", "ping", "refuse")]
        reply = {"result": {"tools": tools}}
    elif name == "hang":
        time.sleep(60)
    elif name == "ping":
        reply = {"result": {"content": []}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


async def test_a_server_of_the_older_protocol_works_and_is_replaced_when_it_hangs(loop, caplog):
    servers = {"mcpServers": {"old": {"command": sys.executable, "args": ["-c", OLD_SERVER]}}}
    async with loop.running(servers=servers, call_timeout_seconds=1, connect_seconds=2):
        await loop.send(("hang", {}))
        await loop.results(2)
        await loop.send(("ping", {}))  # it waits while the server is in doubt
        await loop.until(lambda: "a tool server is away" in caplog.text)
        assert ("ping", "unknown") not in await loop.outcomes(4)
        await loop.send(("ping", {}), ("refuse", {}))
        assert {("hang", "unknown"), ("ping", "ok"), ("refuse", "error")} <= set(
            await loop.outcomes(7)
        )


async def test_an_http_server_that_is_away_makes_nothing_unknown_and_holds_up_nothing(loop):
    port = free_port()
    servers = {"mcpServers": {"a": {"url": f"http://{HOST}:{port}/mcp", "prefix": "a_"}}}
    functions = {"local": lambda: "here"}
    async with loop.running(servers=servers, functions=functions, connect_seconds=5):
        with http_server(loop.ledger, port):
            await loop.send(("a_echo", EXACT))
            assert await loop.outcomes(2) == [("a_echo", "ok")]
        await loop.send(("a_pay", {}), ("local", {}))
        assert await loop.outcomes(4) == [("a_echo", "ok"), ("local", "ok")]
        assert ("a_pay", "error") in await loop.outcomes(5)
        with http_server(loop.ledger, port):
            await loop.send(("a_crash", {}))
            assert ("a_crash", "unknown") in await loop.outcomes(7)
    echo, crash = read_ledger(loop.ledger)
    assert (echo["arguments"], crash["tool"]) == (json.loads(EXACT), "crash")


async def test_a_held_payment_survives_a_kill_and_runs_once_while_others_go_on(loop):
    servers = loop.file("servers.json", {"mcpServers": {"a": stdio_entry(loop.ledger)}})
    flags = ("--servers", servers, "--approve", loop.file("approve.json", {"pay": True}))
    flags += ("--session-timeout-seconds", 2, "--connect-seconds", 60)
    first = await loop.process(*flags, "--log-level", "debug")
    payment, _, _ = await loop.send(("pay", {"to": "acct-secret"}), ("echo", {}))
    assert await loop.outcomes(2) == [("echo", "ok")]
    await loop.until(lambda: first.metrics()["toolwire_executor_held_calls"] == 1)
    assert first.metrics()['toolwire_executor_outcomes_total{outcome="ok"}'] == 1
    assert "acct-secret" not in first.log + first.get("/metrics")[1]
    first.stop(signal.SIGKILL)

    second = await loop.process(*flags)
    (held,) = toolwire("approvals", "list", "--store", loop.store).envelopes
    assert (held["id"], held["arguments"]) == (payment.id, {"to": "acct-secret"})
    assert [line["tool"] for line in read_ledger(loop.ledger)] == ["echo"]
    assert toolwire("approvals", "approve", payment.id, "--store", loop.store).status == 0
    await loop.until(lambda: len(read_ledger(loop.ledger)) == 2)
    await loop.write([payment])
    await loop.send(("echo", {"seconds": 0.5}))
    await loop.until(lambda: len(read_ledger(loop.ledger)) == 3)
    assert await asyncio.to_thread(second.stop) == 0
    results = {each["id"]: each["outcome"] for each in await loop.results(0)}
    assert list(results.values()) == ["ok"] * 3
    assert [line["tool"] for line in read_ledger(loop.ledger)] == ["echo", "pay", "echo"]
    assert all(json.loads(line)["level"] == "info" for line in second.log.splitlines())


def test_tools_prints_every_page_and_a_prefix_resolves_a_clash(tmp_path):
    port, path = free_port(), tmp_path / "servers.json"
    entry = {"url": f"http://{HOST}:{port}/mcp"}

    def tools(servers, *flags):
        path.write_text(json.dumps({"mcpServers": servers}))
        return toolwire("tools", "--servers", path, *flags)

    with http_server(tmp_path / "ledger", port):
        clash = tools({"a": entry, "b": entry})
        assert (clash.status, clash.out) == (2, "")
        assert "both offer the tool pay" in clash.err
        listed = tools({"a": entry, "b": entry | {"prefix": "b_"}}).out
        assert [each["name"] for each in json.loads(listed)] == [*TOOLS, *(f"b_{t}" for t in TOOLS)]
        Tools(listed)
        for target in (
            "anthropic",
            "openai-chat",
            "openai-responses",
            "gemini",
            "bedrock-converse",
        ):
            printed = tools({"a": entry}, "--target", target).out
            assert all(f'"name":"{legal_name(name, target)}"' in printed for name in TOOLS)
            assert isinstance(json.loads(printed), list)
    away = tools({"a": entry})
    assert (away.status, "cannot list the tools of server a" in away.err) == (1, True)
    assert "either a `command` or a `url`" in tools({"a": {}}).err
    path.write_text(json.dumps({"mcpServers": {"a": {"command": str(tmp_path / "none")}}}))
    assert b"cannot run" in toolwire_process("tools", "--servers", path).stderr


def test_without_the_extra_the_other_commands_work_and_execute_says_what_to_install(tmp_path):
    code = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['mcp', 'psycopg', 'opentelemetry', 'httpx2']))\n"
        "from toolwire_workers import *; from toolwire_workers.cli import main; sys.exit(main())"
    )

    def run(*arguments):
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True)

    assert run("replay", "examples/gateway.jsonl").returncode == 0
    topics = ("--output-topic", "a", "--results-topic", "b", "--executor-group", "g")
    done = run("execute", "--bootstrap-servers", f"{HOST}:1", "--servers", "none.json", *topics)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert b"pip install 'toolwire[execute]'" in done.stderr
