"""Seeded traffic, and the calls that it should yield."""

import json
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
Event = dict[str, Any] | str
Calls = dict[str, Any]  # arguments by stream

DONE = "[DONE]"
_OPEN_AT_ONCE = 100
_WORDS = ("ferry", "north", "ledger", "quota", "retry", "signal", "harbor", "draft", "queue")
_CODE_LINE = '    if row["state"] == "open":\n        total += weights[row["kind"]]  # {n}\n'


def sentence(rng: random.Random, length: int) -> str:
    return " ".join(rng.choices(_WORDS, k=length))


def _tool(number: int, rng: random.Random) -> dict[str, Any]:
    def described(kind: str, length: int) -> dict[str, str]:
        return {"type": kind, "description": sentence(rng, length)}

    schema = {
        "type": "object",
        "properties": {
            "title": described("string", 7),
            "body": described("string", 7),
            "priority": {"enum": ["low", "normal", "high"]},
            "estimate": {"type": "integer", "minimum": 0, "maximum": 1000 + number},
            "labels": {"type": "array", "items": {"type": "string"}},
            "notify": described("boolean", 5),
        },
        "required": ["title", "body"],
        "additionalProperties": False,
    }
    about = {"name": f"tool_{number}", "description": sentence(rng, 30)}
    return {"type": "function", "function": about | {"parameters": schema}}


# About 30 KB. No two schemas are equal, so each needs a validator of its own.
_TOOLS_RNG = random.Random(1)
TOOLS = [_tool(number, _TOOLS_RNG) for number in range(40)]


@dataclass(frozen=True)
class Shape:
    """What a workload's streams hold, and how they are written down."""

    streams: int
    dialects: tuple[str, ...] = ("openai-chat",)
    reasoning_deltas: int = 0
    text_deltas: int = 0
    code_bytes: int = 0
    delta_size: int = 5
    own_tools: bool = False
    events_per_record: int = 1
    bare_sse: bool = False
    in_step: bool = False  # every stream is open at once, and they end together

    def of(self, streams: int) -> "Shape":
        return replace(self, streams=streams)


_AGENT = Shape(
    400, ("openai-chat", "anthropic"), reasoning_deltas=250, text_deltas=150, own_tools=True
)
SHAPES = {
    "chat": Shape(4000),
    "mixed": Shape(
        3000, ("openai-chat", "anthropic", "openai-responses", "gemini"), text_deltas=10
    ),
    "sse": Shape(2000, text_deltas=10, bare_sse=True),
    "agent": _AGENT,
    "batch": replace(_AGENT, events_per_record=32),
}


@dataclass(frozen=True)
class Response:
    """Reasoning, text and then one valid call, each in the pieces that a model sends."""

    name: str
    dialect: str
    arguments: dict[str, Any]
    tool: str
    reasoning: list[str]
    text: list[str]
    fragments: list[str]

    def events(self) -> list[Event]:
        return list(_DIALECTS[self.dialect](self))


@dataclass(frozen=True)
class Workload:
    shape: Shape
    log: Path
    events: int
    expected: Calls


def responses(shape: Shape, prefix: str = "req") -> Iterator[Response]:
    rng = random.Random(0)
    for number in range(shape.streams):
        arguments = ticket(rng, shape.code_bytes)
        whole, size = json.dumps(arguments), shape.delta_size
        yield Response(
            name=f"{prefix}-{number:07}",
            dialect=shape.dialects[number % len(shape.dialects)],
            arguments=arguments,
            tool=f"tool_{rng.randrange(len(TOOLS))}",
            reasoning=[" " + word for word in rng.choices(_WORDS, k=shape.reasoning_deltas)],
            text=[" " + word for word in rng.choices(_WORDS, k=shape.text_deltas)],
            fragments=[whole[at : at + size] for at in range(0, len(whole), size)],
        )


def ticket(rng: random.Random, code_bytes: int = 0) -> dict[str, Any]:
    """Arguments that every one of `TOOLS` takes."""
    lines = (_CODE_LINE.format(n=n % 10) for n in range(code_bytes // len(json.dumps(_CODE_LINE))))
    return {
        "title": sentence(rng, 4),
        "body": "".join(lines) or sentence(rng, 10),
        "priority": rng.choice(["low", "normal", "high"]),
        "estimate": rng.randrange(1000),
        "labels": rng.choices(_WORDS, k=2),
        "notify": rng.random() < 0.5,
    }


def expected_calls(shape: Shape, prefix: str = "req") -> Calls:
    """A bare file's streams have no names but the ids in their events."""
    return {
        _chat_id(each) if shape.bare_sse else each.name: each.arguments
        for each in responses(shape, prefix)
    }


def write_workload(name: str, shape: Shape, folder: Path) -> Workload:
    log = folder / f"{name}-{shape.streams}.{'sse' if shape.bare_sse else 'jsonl'}"
    with log.open("wb") as file:
        if shape.bare_sse:
            file.writelines(sse(event) for each in responses(shape) for event in each.events())
        else:
            file.writelines(value + b"\n" for _, value in records(shape))
    events = sum(len(each.events()) for each in responses(shape))
    return Workload(shape, log, events, expected_calls(shape))


def sse(event: Event) -> bytes:
    data = event.encode() if isinstance(event, str) else msgspec.json.encode(event)
    return b"data: " + data + b"\n\n"


def records(shape: Shape, prefix: str = "req") -> Iterator[tuple[str, bytes]]:
    """Wrapped and numbered records, each with its stream."""
    streams = (_wrapped(each, shape) for each in responses(shape, prefix))
    if shape.in_step:
        return filter(None, chain.from_iterable(zip_longest(*streams)))
    return interleave(streams, _OPEN_AT_ONCE)


def interleave(streams: Iterable[list[T]], width: int) -> Iterator[T]:
    """`width` streams are open at a time, and chance decides whose item is next."""
    rng = random.Random(2)
    stacks = (stream[::-1] for stream in streams)
    open_now = list(islice(stacks, width))
    while open_now:
        stack = open_now[slot := rng.randrange(len(open_now))]
        yield stack.pop()
        if stack:
            continue
        if following := next(stacks, None):
            open_now[slot] = following
        else:
            del open_now[slot]


def _wrapped(response: Response, shape: Shape) -> list[tuple[str, bytes]]:
    data: list[Any] = response.events()
    if (size := shape.events_per_record) > 1:
        data = [data[at : at + size] for at in range(0, len(data), size)]
    wrapped = [{"stream": response.name, "seq": n, "data": each} for n, each in enumerate(data)]
    if shape.own_tools:
        wrapped[0]["tools"] = TOOLS
    if response.dialect == "gemini":  # it has no last event of its own
        wrapped[-1]["end"] = True
    return [(response.name, msgspec.json.encode(each)) for each in wrapped]


def _chat_id(response: Response) -> str:
    return f"chatcmpl-{response.name}-0123456789abcdef"


def _chat(response: Response) -> Iterator[Event]:
    shared = {
        "id": _chat_id(response),
        "object": "chat.completion.chunk",
        "created": 1767225600,
        "model": "demo-chat-2026-01-01",
        "service_tier": "default",
        "system_fingerprint": "fp_0123456789",
    }
    call = {"index": 0, "id": f"call_{response.name}", "type": "function"}
    deltas = [
        {"role": "assistant", "content": ""},
        *({"reasoning_content": piece} for piece in response.reasoning),
        *({"content": piece} for piece in response.text),
        {"tool_calls": [call | {"function": {"name": response.tool, "arguments": ""}}]},
        *({"tool_calls": [{"index": 0, "function": {"arguments": f}}]} for f in response.fragments),
        {},
    ]
    for delta in deltas:
        reason = None if delta else "tool_calls"
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        yield shared | {"choices": [choice]}
    yield DONE


def _anthropic(response: Response) -> Iterator[Event]:
    def block(index: int, start: dict[str, Any], deltas: list[dict[str, str]]) -> Iterator[Event]:
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}

    usage = {"input_tokens": 90, "output_tokens": 1}
    message = {"id": f"msg_{response.name}", "type": "message", "role": "assistant"}
    message |= {"model": "demo-msg", "content": [], "usage": usage}
    yield {"type": "message_start", "message": message}
    index = 0
    for kind, pieces in (("thinking", response.reasoning), ("text", response.text)):
        if pieces:
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces]
            yield from block(index, {"type": kind, kind: ""}, deltas)
            index += 1
    call = {"type": "tool_use", "id": f"toolu_{response.name}", "name": response.tool, "input": {}}
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in response.fragments]
    yield from block(index, call, deltas)
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}
    yield {"type": "message_stop"}


def _responses(response: Response) -> Iterator[Event]:
    name, arguments = response.name, "".join(response.fragments)
    body = {"id": f"resp_{name}", "object": "response", "model": "demo-resp", "output": []}
    call = {"type": "function_call", "id": f"fc_{name}", "call_id": f"call_{name}"}
    begun = call | {"name": response.tool, "arguments": ""}
    done = begun | {"arguments": arguments, "status": "completed"}
    in_text = {"output_index": 0, "item_id": f"msg_{name}", "content_index": 0}
    in_call = {"output_index": 1, "item_id": call["id"]}
    events: list[tuple[str, dict[str, Any]]] = [
        ("created", {"response": body | {"status": "in_progress"}}),
        *(("output_text.delta", in_text | {"delta": piece}) for piece in response.text),
        ("output_item.added", {"output_index": 1, "item": begun}),
        *(("function_call_arguments.delta", in_call | {"delta": f}) for f in response.fragments),
        ("function_call_arguments.done", in_call | {"arguments": arguments}),
        ("output_item.done", {"output_index": 1, "item": done}),
        ("completed", {"response": body | {"status": "completed", "output": [done]}}),
    ]
    for number, (kind, fields) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _gemini(response: Response) -> Iterator[Event]:
    def chunk(part: dict[str, Any], **fields: str) -> dict[str, Any]:
        candidate = {"content": {"role": "model", "parts": [part]}, "index": 0, **fields}
        return {"candidates": [candidate], "modelVersion": "demo-gem", "responseId": response.name}

    yield from (chunk({"text": piece}) for piece in response.text)
    call = {"functionCall": {"name": response.tool, "args": response.arguments}}
    yield chunk(call, finishReason="STOP") | {"usageMetadata": {"totalTokenCount": 95}}


_DIALECTS: dict[str, Callable[[Response], Iterator[Event]]] = {
    "openai-chat": _chat,
    "anthropic": _anthropic,
    "openai-responses": _responses,
    "gemini": _gemini,
}
