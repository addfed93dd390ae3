"""The agent and its gateway: stream a reply through the publisher, then wait for the results."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import topics

from toolwire_workers import Publisher, Results

MAX_TURNS = 8
RECORDED = Path(__file__).with_name("recorded")


def live_model(messages: list, tools: list) -> Iterator[dict]:
    from openai import OpenAI

    model = os.environ.get("OPENAI_MODEL", "gpt-4.1")
    with OpenAI() as client:
        reply = client.chat.completions.create(
            model=model, messages=messages, tools=tools, stream=True
        )
        yield from (chunk.to_dict() for chunk in reply)


def recorded_model(messages: list, tools: list) -> Iterator[dict]:
    turn = 1 + sum(message["role"] == "assistant" for message in messages)
    for line in (RECORDED / f"{turn}.sse").read_text().splitlines():
        if line.startswith("data: {"):
            yield json.loads(line.removeprefix("data: "))


def converse(model, request: str, tools: list) -> None:
    messages: list = [{"role": "user", "content": request}]
    print("user: ", request)
    with (
        Publisher(topics.SERVERS, topics.EVENTS) as publisher,
        Results(topics.SERVERS, topics.CALLS, topics.RESULTS) as results,
    ):
        for _ in range(MAX_TURNS):
            relay = publisher.wrap(model(messages, tools), tools=tools, targets=["openai-chat"])
            deltas = [choice["delta"] for chunk in relay for choice in chunk["choices"]]
            if text := "".join(delta.get("content") or "" for delta in deltas):
                print("model:", text)
            envelopes = results.wait(relay.id)
            calls = [each.providers["openai-chat"] for each in envelopes if each.kind == "call"]
            if not calls:
                return
            messages.append({"role": "assistant", "content": text, "tool_calls": calls})
            for call in calls:
                print("model:", call["function"]["name"], call["function"]["arguments"])
            for result in (each for each in envelopes if each.kind == "result"):
                messages.append(result.providers["openai-chat"])
                print(f"tool:  [{result.outcome}]", messages[-1]["content"])
