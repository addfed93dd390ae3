"""Sends whole calls through the engine, and reads the envelopes back."""

import json

from fuzz.envelopes import feed_value
from toolwire.engine import Engine
from toolwire.outputs import Emitted
from toolwire.schemas import ToolLoader
from toolwire.settings import Settings
from toolwire_codecs.json.values import encode


def new_engine(catalog=None, **settings):
    return Engine(Settings(**settings), loader=ToolLoader(catalog))


def chat_call(text, name="tool"):
    call = {"index": 0, "id": "call_1", "function": {"name": name, "arguments": text}}
    choice = {"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
    return {"id": "response", "object": "chat.completion.chunk", "choices": [choice]}


def send(engine, event, tools=None, stream="s"):
    """The line of the one call envelope that the event gives."""
    record = {"stream": stream, "seq": 0, "data": event, "end": True}
    feed_value(engine, encode(record if tools is None else {**record, "tools": tools}), 0)
    call, _end = (encode(out.envelope) for out in engine.take() if isinstance(out, Emitted))
    return call.decode()


def envelope_for(schema, text, *, engine=None, stream="s", **settings):
    tools = None if schema is None else [{"name": "tool", "input_schema": schema}]
    return json.loads(send(engine or new_engine(**settings), chat_call(text), tools, stream))
