"""A Chat conversation of 200 messages as a request for Anthropic, against LiteLLM."""

import json
import os
import random
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from benchmarks.results import Measure, Run, cpu_time
from benchmarks.workloads import TOOLS, sentence, ticket
from toolwire.history import Projection, project, read_transcript

MESSAGES, OFFERED_TOOLS, ROUNDS, REPEATS = 200, 10, 15, 10
MODEL = "claude-sonnet-4-5"
# Without these, importing LiteLLM downloads files.
_LOCAL = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


def conversation() -> dict[str, Any]:
    """A system prompt, then again and again: a question, a call, its result and an answer."""
    rng = random.Random(0)
    messages: list[dict[str, Any]] = [{"role": "system", "content": sentence(rng, 100)}]
    for number in range(MESSAGES // 4):
        function = {"name": f"tool_{number % OFFERED_TOOLS}", "arguments": json.dumps(ticket(rng))}
        call = {"id": f"call_{number:04}", "type": "function", "function": function}
        messages += [
            {"role": "user", "content": sentence(rng, 20)},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": sentence(rng, 80)},
            {"role": "assistant", "content": sentence(rng, 40)},
        ]
    return {"messages": messages[:MESSAGES], "tools": TOOLS[:OFFERED_TOOLS], "max_tokens": 1024}


def measure(run: Run) -> list[Measure]:
    os.environ.update({f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL})
    from litellm.llms.anthropic.chat.transformation import AnthropicConfig

    config, document = AnthropicConfig(), json.dumps(conversation()).encode()

    def litellm_read(body: bytes) -> tuple[Any, Any]:
        request = json.loads(body)
        return request.pop("messages"), config.map_openai_params(request, {}, MODEL, False)

    def litellm_project(request: tuple[Any, Any]) -> Any:
        return config.transform_request(MODEL, *request, litellm_params={}, headers={})

    ours = Steps(
        read_transcript, partial(project, target="anthropic", model=MODEL), Projection.encode
    )
    theirs = Steps(litellm_read, litellm_project, json.dumps)
    rounds = [[each.time(document) for each in (ours, theirs)] for _ in range(run.rounds(ROUNDS))]
    found = []
    for step, what in enumerate(("", ", from bytes to bytes")):
        best = [min(each[step] for each in turns) * 1000 for turns in zip(*rounds, strict=True)]
        what = f"projecting {MESSAGES} messages{what}: time in LiteLLM's"
        figures = {"milliseconds": best[0], "litellm_milliseconds": best[1]}
        detail = f"{best[0]:.2f} and {best[1]:.2f} ms"
        found.append(Measure(what, best[0] / best[1], 1, "x", detail, figures=figures))
    return found


class Steps(NamedTuple):
    """One library's way from a Chat request's bytes to Anthropic's."""

    read: Callable[[bytes], Any]
    project: Callable[[Any], Any]
    encode: Callable[[Any], bytes | str]

    def time(self, document: bytes) -> tuple[float, float]:
        """The CPU seconds of projecting, and of all three steps."""

        def timed() -> tuple[float, bytes | str]:
            projecting = 0.0
            for _ in range(REPEATS):
                request = self.read(document)  # anew, because LiteLLM changes what it is given
                began = time.process_time()
                projected = self.project(request)
                projecting += time.process_time() - began
                body = self.encode(projected)
            return projecting, body

        spent, (projecting, body) = cpu_time(timed)
        _check(json.loads(body), json.loads(document))
        return projecting / REPEATS, spent / REPEATS


def _check(body: dict[str, Any], source: dict[str, Any]) -> None:
    """Every text, call and result has arrived, in order, and so has every tool."""

    def said(content: Any) -> list[Any]:
        if isinstance(content, str):
            return [content]
        return [
            each
            for block in content
            for each in (
                [block["name"], block["input"]]
                if block["type"] == "tool_use"
                else said(block.get("text") or block["content"])
            )
        ]

    expected = []
    for message in source["messages"]:
        expected += filter(None, [message["content"]])
        for call in message.get("tool_calls", ()):
            expected += [call["function"]["name"], json.loads(call["function"]["arguments"])]
    found = said(body["system"]) + [x for each in body["messages"] for x in said(each["content"])]
    names = [tool["function"]["name"] for tool in source["tools"]]
    if found != expected or [tool["name"] for tool in body["tools"]] != names:
        raise RuntimeError("a projected request does not hold the whole conversation")
