"""OpenAI's Responses API."""

from toolwire_codecs.shapes import CallFormat, DefinitionKeys, Shape, WireCall

NAME = "openai-responses"


def _call(call: WireCall, call_id: str, name: str) -> Shape:
    item: Shape = {"type": "function_call", "call_id": call_id, "name": name}
    if (text := call.arguments.free_text) is None:
        item["arguments"] = call.arguments.as_string
    else:
        item.update(type="custom_tool_call", input=text)
    return item | call.echo(NAME, "namespace", "caller", "async") if call.opaque else item


def _result(call: WireCall, call_id: str, name: str, text: str, is_error: bool) -> Shape:
    kind = "function_call" if call.arguments.free_text is None else "custom_tool_call"
    item = {"type": f"{kind}_output", "call_id": call_id, "output": text}
    return item | call.echo(NAME, "caller")


CALLS = CallFormat(
    name=NAME,
    call=_call,
    result=_result,
    definitions=DefinitionKeys(loading_items=("additional_tools", "tool_search_output")),
)
