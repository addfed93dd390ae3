"""OpenAI's Chat Completions, and the many servers that speak it."""

import re

from toolwire_codecs.shapes import CallFormat, DefinitionKeys, Shape, WireCall

NAME = "openai-chat"


def function_call(call: WireCall, call_id: str, name: str) -> Shape:
    function = {"name": name, "arguments": call.arguments.as_string}
    return {"id": call_id, "type": "function", "function": function}


def _call(call: WireCall, call_id: str, name: str) -> Shape:
    if (text := call.arguments.free_text) is not None:
        return {"id": call_id, "type": "custom", "custom": {"name": name, "input": text}}
    entry = function_call(call, call_id, name)
    return entry | call.echo(NAME, "extra_content") if call.opaque else entry


def _result(call: WireCall, call_id: str, name: str, text: str, is_error: bool) -> Shape:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


CALLS = CallFormat(
    name=NAME,
    call=_call,
    result=_result,
    ids=re.compile(r".{1,40}"),
    definitions=DefinitionKeys(holders=("functions",), wrappers=("function", "custom")),
)
