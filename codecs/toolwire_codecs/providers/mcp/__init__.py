"""The Model Context Protocol's `tools/call`."""

import re

from toolwire_codecs.providers.mcp.results import read_result, text_result
from toolwire_codecs.shapes import CallFormat, DefinitionKeys, Shape, WireCall

NAME = "mcp"
_ANYTHING = re.compile(r".+", re.DOTALL)


def _call(call: WireCall, call_id: str, name: str) -> Shape:
    params = {"name": name, "arguments": call.arguments.as_object}
    return params | call.echo(NAME, "requestState", "inputResponses")


def _result(call: WireCall, call_id: str, name: str, text: str, is_error: bool) -> Shape:
    return text_result(text, is_error=is_error)


CALLS = CallFormat(
    name=NAME,
    call=_call,
    result=_result,
    ids=_ANYTHING,
    names=_ANYTHING,  # the server that runs the tool knows one name only
    executes=True,
    own_result=read_result,
    definitions=DefinitionKeys(holders=("result",)),
)
