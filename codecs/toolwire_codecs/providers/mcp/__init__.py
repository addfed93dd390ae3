"""The Model Context Protocol's `tools/call`."""

import re
from collections.abc import Callable
from typing import Any

from toolwire_codecs.shapes import CallFormat, DefinitionKeys, OwnResult, Shape, WireCall

NAME = "mcp"
_ANYTHING = re.compile(r".+", re.DOTALL)


def _call(call: WireCall, call_id: str, name: str) -> Shape:
    params = {"name": name, "arguments": call.arguments.as_object}
    return params | call.echo(NAME, "requestState", "inputResponses")


def _result(call: WireCall, call_id: str, name: str, text: str, is_error: bool) -> Shape:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def _text(result: Shape, as_json: Callable[[Any], str]) -> str | None:
    parts = result.get("content")
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        return None
    if not parts and "structuredContent" in result:
        return as_json(result["structuredContent"])
    return "\n".join(
        (part.get("resource") or part).get("text", f"({part.get('type')} content left out)")
        for part in parts
    )


CALLS = CallFormat(
    name=NAME,
    call=_call,
    result=_result,
    ids=_ANYTHING,
    names=_ANYTHING,  # the server that runs the tool knows one name only
    executes=True,
    own_result=OwnResult(class_name="CallToolResult", error_key="isError", text=_text),
    definitions=DefinitionKeys(holders=("result",)),
)
