"""Amazon Bedrock's Converse API."""

from toolwire_codecs.shapes import CallFormat, DefinitionKeys, Shape, WireCall

NAME = "bedrock-converse"


def _call(call: WireCall, call_id: str, name: str) -> Shape:
    return {"toolUse": {"toolUseId": call_id, "name": name, "input": call.arguments.as_object}}


def _result(call: WireCall, call_id: str, name: str, text: str, is_error: bool) -> Shape:
    result = {"toolUseId": call_id, "content": [{"text": text}]}
    return {"toolResult": {**result, "status": "error"} if is_error else result}


CALLS = CallFormat(
    name=NAME,
    call=_call,
    result=_result,
    definitions=DefinitionKeys(
        holders=("toolConfig",),
        wrappers=("toolSpec",),
        schema_wrappers=("json",),
        provider_tools=("systemtool", "cachepoint"),
    ),
)
