"""Anthropic's Messages API."""

import re

from toolwire_codecs.shapes import CallFormat, DefinitionKeys, Shape, WireCall

NAME = "anthropic"
PROVIDER_RUN = ("server_tool_use", "mcp_tool_use")  # the blocks of calls that it runs itself


def is_claude(model: str) -> bool:
    """Hosts and gateways name it by its family, by its maker, or by both."""
    name = model.lower()
    return "claude" in name or "anthropic" in name


def _call(call: WireCall, call_id: str, name: str) -> Shape:
    block = {"type": "tool_use", "id": call_id, "name": name, "input": call.arguments.as_object}
    return block | call.echo(NAME, "caller", "toolset_name") if call.opaque else block


def _result(call: WireCall, call_id: str, name: str, text: str, is_error: bool) -> Shape:
    block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
    block |= call.echo(NAME, "toolset_name")
    return {**block, "is_error": True} if is_error else block


CALLS = CallFormat(
    name=NAME,
    call=_call,
    result=_result,
    ids=re.compile(r"[A-Za-z0-9_-]{1,256}"),
    names=re.compile(r"[A-Za-z0-9_-]{1,128}"),
    definitions=DefinitionKeys(
        client_tools=("bash_", "text_editor_", "computer_", "browser_toolset_", "memory_", "wait_"),
        toolsets=(re.compile(r"(?!mcp_)(.*?)_toolset_", re.DOTALL),),
    ),
)
