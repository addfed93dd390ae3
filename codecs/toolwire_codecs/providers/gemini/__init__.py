"""Google's Gemini `generateContent`, on its own API and on Vertex."""

import re

from toolwire_codecs.shapes import CallFormat, DefinitionKeys, Shape, WireCall

NAME = "gemini"
# Gemini 3 refuses a step whose first call has no signature, and takes this for foreign calls.
FOREIGN_SIGNATURE = "skip_thought_signature_validator"
_SNAKE = re.compile(r"_([a-z])")


def camel_case(key: str) -> str:
    """Gemini's keys also come in snake case, as its Python SDK writes them."""
    return _SNAKE.sub(lambda found: found[1].upper(), key)


def _call(call: WireCall, call_id: str, name: str) -> Shape:
    function = {"id": call_id, "name": name, "args": call.arguments.as_object}
    if not call.send_id:
        del function["id"]
    part: Shape = {"functionCall": function}
    if "thoughtSignature" in call.opaque:
        part["thoughtSignature"] = call.opaque["thoughtSignature"]
    elif call.first_in_turn and call.origin != NAME:
        part["thoughtSignature"] = FOREIGN_SIGNATURE
    return part


def _result(call: WireCall, call_id: str, name: str, text: str, is_error: bool) -> Shape:
    response = {"name": name, "response": {"error" if is_error else "output": text}}
    return {"functionResponse": {"id": call_id, **response} if call.send_id else response}


CALLS = CallFormat(
    name=NAME,
    call=_call,
    result=_result,
    ids=re.compile(r".{1,256}"),
    names=re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"),
    has_id=lambda part: "id" in part["functionCall"],
    definitions=DefinitionKeys(
        holders=("toolConfig", "tool_config"),
        openapi_holders=("functionDeclarations", "function_declarations"),
        schemas=("parametersJsonSchema", "parameters_json_schema"),
        provider_tools=(
            *(
                "codeexecution",
                "computeruse",
                "urlcontext",
                "filesearch",
                "retrieval",
                "mcpservers",
            ),
            *("googlesearch", "googlesearchretrieval", "googlemaps", "enterprisewebsearch"),
            "parallelaisearch",
        ),
    ),
)
