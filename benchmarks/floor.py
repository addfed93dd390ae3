"""The least that any assembler must do: decode each event once, append, join and decode.

Like toolwire, it is not told a stream's dialect. Unlike toolwire, it skips text and tools.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from benchmarks.workloads import Calls

T = TypeVar("T")
_BUFFER = 1 << 16


class Record(Struct, Generic[T], gc=False):
    stream: str
    data: T


class Function(Struct, gc=False):
    name: str | None = None
    arguments: str = ""


class Entry(Struct, gc=False):
    index: int
    function: Function


class Delta(Struct, gc=False):
    tool_calls: list[Entry] | None = None  # Chat
    partial_json: str | None = None  # Anthropic


class Choice(Struct, gc=False):
    delta: Delta


class FunctionCall(Struct, gc=False):
    args: Any


class Part(Struct, gc=False, rename="camel"):
    function_call: FunctionCall | None = None


class Content(Struct, gc=False):
    parts: list[Part]


class Candidate(Struct, gc=False):
    content: Content


class AnyEvent(Struct, gc=False):
    choices: list[Choice] | None = None  # Chat
    type: str | None = None  # Anthropic and Responses
    delta: Delta | str | None = None
    candidates: list[Candidate] | None = None  # Gemini


def decoded(log: Path, event: Any) -> Iterator[Any]:
    lines = log.open("rb", buffering=_BUFFER)  # closed when the loop lets go of it
    return map(msgspec.json.Decoder(Record[event]).decode, lines)


def wrapped(log: Path) -> Calls:
    calls: Calls = {}
    fragments = defaultdict(list)
    for record in decoded(log, AnyEvent | str):
        data = record.data
        if type(data) is not str:
            if data.choices:
                for entry in data.choices[0].delta.tool_calls or ():
                    fragments[record.stream].append(entry.function.arguments)
                continue
            kind = data.type
            if kind == "content_block_delta":
                if fragment := data.delta.partial_json:
                    fragments[record.stream].append(fragment)
                continue
            if kind == "response.function_call_arguments.delta":
                fragments[record.stream].append(data.delta)
                continue
            if kind is None:
                for part in data.candidates[0].content.parts:
                    if part.function_call:
                        calls[record.stream] = part.function_call.args
                continue
            if kind != "message_stop" and kind != "response.completed":
                continue
        calls[record.stream] = msgspec.json.decode("".join(fragments.pop(record.stream)))
    return calls


def bare_sse(log: Path) -> list[Any]:
    """Each response's arguments, in order. It does not read the ids that name them."""
    calls, fragments = [], []
    decode = msgspec.json.Decoder(AnyEvent).decode
    with log.open("rb", buffering=_BUFFER) as lines:
        for line in lines:
            if line.startswith(b"data: {"):
                for entry in decode(line[6:]).choices[0].delta.tool_calls or ():
                    fragments.append(entry.function.arguments)
            elif line != b"\n":
                calls.append(msgspec.json.decode("".join(fragments)))
                fragments = []
    return calls
