"""The agent and its gateway: stream a reply through the publisher, then wait for the answers."""

import asyncio
import json
import os
import sys

import topics
from aiokafka import AIOKafkaConsumer
from bank import server
from openai import AsyncOpenAI

from toolwire_workers import Publisher

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4.1")
MAX_TURNS = 8
PATIENCE_SECONDS = 60


async def answers_to(stream: str, results: AIOKafkaConsumer) -> list[dict]:
    answers = {}  # by envelope id, because an answer may come twice
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            record = await results.getone()
            if record.key == stream.encode():
                answer = json.loads(record.value)
                if "finish" in answer:
                    return list(answers.values())
                answers[answer["id"]] = answer


async def main(request: str) -> None:
    tools = [
        {"type": "function", "function": {"name": tool.name, "parameters": tool.input_schema}}
        for tool in await server.list_tools()
    ]
    messages: list = [{"role": "user", "content": request}]
    async with (
        AsyncOpenAI() as model,
        Publisher(topics.SERVERS, topics.EVENTS) as publisher,
        AIOKafkaConsumer(
            topics.RESULTS, bootstrap_servers=topics.SERVERS, auto_offset_reset="earliest"
        ) as results,
    ):
        for _ in range(MAX_TURNS):
            reply = await model.chat.completions.create(
                model=MODEL, messages=messages, tools=tools, stream=True
            )
            relay = publisher.wrap(reply, tools=tools, targets=["openai-chat"])
            text = "".join([c.choices[0].delta.content or "" async for c in relay if c.choices])
            print("model:", text)
            answers = await answers_to(relay.id, results)
            if not answers:
                return
            calls = [answer["call"]["openai-chat"] for answer in answers]
            messages.append({"role": "assistant", "content": text, "tool_calls": calls})
            for answer in answers:
                messages.append(answer["result"]["openai-chat"])
                print("tool: ", messages[-1]["content"])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
