"""examples/agent.py, against a loopback server that plays both of its providers."""

import json
import subprocess
import sys

from devtools.workers import clean_environment
from tests.support import ROOT
from tests.support.engine import dumps
from tests.support.provider_replies import Reply
from tests.support.providers import Provider, sse
from tests.support.streams import Call
from tests.support.whole_replies import SIGNATURE, streamed_reply

CLAUDE, GPT = "anthropic", "openai-responses"
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def turn(dialect, text, *cities):
    calls = [Call("get_weather", json.dumps({"city": c}), f"call_{len(c)}") for c in cities]
    return streamed_reply(dialect, [f"{dialect} thinks"], [text], calls)


def test_it_thinks_calls_in_parallel_and_fails_over():
    script = [
        turn(CLAUDE, "Looking.", "Oslo", "Bergen"),
        [*turn(CLAUDE, "Never finished.", "Tromsø")[:-2], OVERLOADED],
        turn(GPT, "Both are wet.", "Bodø"),  # its call has the id that Oslo's had
        [OVERLOADED],
        turn(GPT, "Go to Bodø."),
    ]
    with Provider() as provider:
        provider.script += (Reply(body=("text/event-stream", sse(map(dumps, e)))) for e in script)
        done = subprocess.run(
            [sys.executable, ROOT / "examples/agent.py"],
            env=clean_environment() | provider.environment,
            capture_output=True,
            encoding="utf-8",
            timeout=60,
            check=False,
        )
    assert done.returncode == 0, done.stderr
    assert done.stdout == "Looking.\nBoth are wet.\nGo to Bodø.\n"
    _, second, _, _, last = provider.requests

    _, reply, results = second["messages"]
    thinking = {"type": "thinking", "thinking": "anthropic thinks", "signature": SIGNATURE}
    assert (second["thinking"]["type"], reply["content"][0]) == ("enabled", thinking)
    assert [block["type"] for block in reply["content"][1:]] == ["text", "tool_use", "tool_use"]
    assert [json.loads(each["content"])["city"] for each in results["content"]] == [
        "Oslo",
        "Bergen",
    ]

    items = last["input"]
    asked = {
        each["call_id"]: json.loads(each["arguments"]) for each in items if "arguments" in each
    }
    told = {each["call_id"]: json.loads(each["output"]) for each in items if "output" in each}
    assert [each["city"] for each in asked.values()] == ["Oslo", "Bergen", "Bodø"]
    assert all(told[call_id]["city"] == asked[call_id]["city"] for call_id in asked)
    (reasoning,) = (each for each in items if each.get("type") == "reasoning")
    assert reasoning["summary"][0]["text"] == "openai-responses thinks"
    assert reasoning["encrypted_content"] == SIGNATURE
    assert "Never finished." not in json.dumps(last)
