"""Envelopes for executors to read, made by the real engine and written as a worker writes them."""

import asyncio
import json
import time
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from aiokafka import AIOKafkaProducer

import toolwire


def response(*calls: tuple[str, Any], validated: bool = True, **options: Any) -> list[Any]:
    """The envelopes of a new stream. Each call is a name, and arguments or their text."""
    entries = [
        {
            "id": f"call_{index}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for index, (name, a) in enumerate(calls)
    ]
    choice = {"index": 0, "message": {"tool_calls": entries}, "finish_reason": "tool_calls"}
    body = {"id": uuid.uuid4().hex, "object": "chat.completion", "choices": [choice]}
    tools = {name: {"type": "object"} for name, _ in calls} if validated else None
    return list(toolwire.parse(body, tools=tools, numbers="decimal", stream=body["id"], **options))


async def write_envelopes(
    producer: AIOKafkaProducer,
    topic: str,
    envelopes: Iterable[Any],
    age: float = 0,
    headers: Sequence[tuple[str, bytes]] = (),
) -> None:
    headers = [("toolwire-source-timestamp", b"%d" % ((time.time() - age) * 1000)), *headers]
    sent = [
        await producer.send(topic, toolwire.to_json(each), each.stream.encode(), headers=headers)
        for each in envelopes
    ]
    await asyncio.gather(*sent)
