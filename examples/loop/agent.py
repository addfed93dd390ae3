"""The agent and its gateway: stream a reply through the publisher, then wait for the results."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import topics

from toolwire.history import Transcript, append_response, append_text, project
from toolwire_workers import Publisher, Results

MAX_TURNS = 8
MODEL = os.environ.get("OPENAI_MODEL", "gpt-4.1")
RECORDED = Path(__file__).with_name("recorded")


def live_model(messages: list, tools: list) -> Iterator[dict]:
    from openai import OpenAI

    with OpenAI() as client:
        reply = client.chat.completions.create(
            model=MODEL, messages=messages, tools=tools, stream=True
        )
        yield from (chunk.to_dict() for chunk in reply)


def recorded_model(messages: list, tools: list) -> Iterator[dict]:
    turn = 1 + sum(message["role"] == "assistant" for message in messages)
    for line in (RECORDED / f"{turn}.sse").read_text().splitlines():
        if line.startswith("data: {"):
            yield json.loads(line.removeprefix("data: "))


def converse(model, request: str, tools: list) -> None:
    transcript = append_text(Transcript(), "user", request)
    print("user: ", request)
    with (
        Publisher(topics.SERVERS, topics.EVENTS) as publisher,
        Results(topics.SERVERS, topics.CALLS, topics.RESULTS) as results,
    ):
        for _ in range(MAX_TURNS):
            messages = json.loads(project(transcript, "openai-chat", MODEL).encode())["messages"]
            relay = publisher.wrap(model(messages, tools), tools=tools, targets=["openai-chat"])
            deltas = [choice["delta"] for chunk in relay for choice in chunk["choices"]]
            if text := "".join(delta.get("content") or "" for delta in deltas):
                print("model:", text)
            envelopes = results.wait(relay.id)
            calls = [each for each in envelopes if each.kind == "call"]
            if not calls:
                return
            transcript = append_response(transcript, envelopes)
            for call in calls:
                print("model:", call.call.name, call.original or call.call.arguments)
            for result in (each for each in envelopes if each.kind == "result"):
                answer = result.providers.get("openai-chat", {})  # left out if it does not fit
                print(f"tool:  [{result.outcome}]", answer.get("content", ""))
