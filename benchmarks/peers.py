"""Other libraries' assemblers, fed in the cheapest way that each allows.

None of them validates against a schema, checks for loss or encodes any output.
"""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from anthropic._models import construct_type as anthropic_object
from anthropic.lib.streaming._messages import accumulate_event
from anthropic.types import RawMessageStreamEvent
from langchain_core.messages import AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from msgspec import Struct
from openai._models import construct_type as openai_object
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk
from pydantic_ai._parts_manager import ModelResponsePartsManager
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_core import from_json

from benchmarks.floor import Function, decoded
from benchmarks.workloads import DONE, Calls


class Entry(Struct, gc=False):
    index: int
    function: Function
    id: str | None = None


class Delta(Struct, gc=False):
    tool_calls: list[Entry] | None = None
    content: str | None = None


class Choice(Struct, gc=False):
    delta: Delta


class Chunk(Struct, gc=False):
    """A Chat event, with the ids and the text that the floor skips and a peer needs."""

    choices: list[Choice]


def pydantic_ai(log: Path) -> Calls:
    """Its parts manager alone, behind a msgspec decoder in place of the openai SDK's objects."""
    calls: Calls = {}
    parameters = ModelRequestParameters()
    managers: dict[str, Any] = defaultdict(lambda: ModelResponsePartsManager(parameters))
    for record in decoded(log, Chunk | str):
        if record.data == DONE:
            for part in managers.pop(record.stream).get_parts():
                if isinstance(part, ToolCallPart):
                    calls[record.stream] = part.args_as_dict()
            continue
        manager, delta = managers[record.stream], record.data.choices[0].delta
        if delta.content:
            list(manager.handle_text_delta(vendor_part_id="content", content=delta.content))
        for entry in delta.tool_calls or ():
            manager.handle_tool_call_delta(
                vendor_part_id=entry.index,
                tool_name=entry.function.name,
                args=entry.function.arguments,
                tool_call_id=entry.id,
            )
    return calls


def langchain(log: Path) -> Calls:
    """Chunks are added once, at the end, which is far cheaper than the documented `+=`."""
    calls: Calls = {}
    chunks = defaultdict(list)
    for record in decoded(log, Chunk | str):
        if record.data == DONE:
            first, *rest = chunks.pop(record.stream)
            for call in (first + rest).tool_calls:
                calls[record.stream] = call["args"]
            continue
        delta = record.data.choices[0].delta
        fragments = [
            tool_call_chunk(name=e.function.name, args=e.function.arguments, id=e.id, index=e.index)
            for e in delta.tool_calls or ()
        ]
        chunk = AIMessageChunk(content=delta.content or "", tool_call_chunks=fragments)
        chunks[record.stream].append(chunk)
    return calls


def provider_sdks(log: Path) -> Calls:
    """The accumulator of openai's SDK for Chat streams, and of anthropic's for its own."""
    calls: Calls = {}
    states: dict[str, Any] = defaultdict(ChatCompletionStreamState)
    snapshots: dict[str, Any] = {}
    buffers: dict[str, dict[int, bytes]] = defaultdict(dict)
    for record in decoded(log, Any):
        if record.data == DONE:
            message = states.pop(record.stream).current_completion_snapshot.choices[0].message
            for call in message.tool_calls or ():
                calls[record.stream] = from_json(call.function.arguments)
        elif "choices" in record.data:
            chunk = openai_object(type_=ChatCompletionChunk, value=record.data)
            states[record.stream].handle_chunk(chunk)
        else:
            event: Any = anthropic_object(type_=RawMessageStreamEvent, value=record.data)
            snapshots[record.stream] = accumulate_event(
                event=event,
                current_snapshot=snapshots.get(record.stream),
                json_bufs=buffers[record.stream],
            )
            if event.type == "message_stop":
                calls[record.stream] = snapshots.pop(record.stream).content[-1].input
                del buffers[record.stream]
    return calls


class Peer(NamedTuple):
    name: str
    assemble: Callable[[Path], Calls]
    share: float  # of a workload's streams, so that a slow peer's round is short


PEERS = {
    "chat": [
        Peer("pydantic-ai", pydantic_ai, 1),
        Peer("langchain-core", langchain, 1 / 40),
        Peer("provider SDKs", provider_sdks, 1 / 80),
    ],
    "agent": [Peer("provider SDKs", provider_sdks, 1 / 40)],
}
