"""One call, and one result, in the shape that each provider takes in a request."""

import re
from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any, Literal, TypeAlias, get_args

from msgspec import Raw, Struct

from toolwire_codecs.json.values import encode

Target: TypeAlias = Literal[
    "openai-chat", "openai-responses", "anthropic", "gemini", "bedrock-converse", "mistral", "mcp"
]
TARGETS: tuple[Target, ...] = get_args(Target)
DEFAULT_TARGETS = TARGETS[:4]

# Gemini 3 refuses a step whose first call has no signature, and takes this for foreign calls.
FOREIGN_SIGNATURE = "skip_thought_signature_validator"

Shape: TypeAlias = dict[str, Any]

_NOT_WORD = re.compile(r"[^A-Za-z0-9_-]")
_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_NAME_RULES = {
    "openai-chat": re.compile(r"[A-Za-z0-9_-]{1,64}"),
    "openai-responses": re.compile(r"[A-Za-z0-9_-]{1,64}"),
    "anthropic": re.compile(r"[A-Za-z0-9_-]{1,128}"),
    "gemini": re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"),
    "bedrock-converse": re.compile(r"[A-Za-z0-9_-]{1,64}"),
    "mistral": re.compile(r"[A-Za-z0-9_-]{1,64}"),
    "mcp": re.compile(r".+", re.DOTALL),  # the server that runs the tool knows one name only
}
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_ID_RULES = {
    "openai-chat": re.compile(r".{1,40}"),
    "openai-responses": re.compile(r"[A-Za-z0-9_-]{1,64}"),
    "anthropic": re.compile(r"[A-Za-z0-9_-]{1,256}"),
    "gemini": re.compile(r".{1,256}"),
    "bedrock-converse": re.compile(r"[A-Za-z0-9_-]{1,64}"),
    "mistral": re.compile(r"[A-Za-z0-9]{9}"),
    "mcp": re.compile(r".+", re.DOTALL),
}
_ALPHANUMERICS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"


def legal_name(name: str, target: str) -> str:
    """`name` if the target takes it, else a stand-in with a digest that keeps names apart."""
    if _NAME_RULES[target].fullmatch(name):
        return name
    stem = _NOT_WORD.sub("_", name[:50])
    return f"{stem if stem[:1].isalpha() else 'tool' + stem}_{_digest(name).hex()[:8]}"


def legal_id(call_id: str, target: str) -> str:
    """`call_id` if the target takes it, else a stand-in that depends on the id alone."""
    if _ID_RULES[target].fullmatch(call_id):
        return call_id
    digest = _digest(call_id)
    if target == "mistral":
        return "".join(_ALPHANUMERICS[byte % 62] for byte in digest[:9])
    return f"{_NOT_WORD.sub('_', call_id[:23])}_{digest.hex()[:16]}"


class WireArguments(Struct, frozen=True):
    """Arguments encoded once, for every target to borrow."""

    as_object: Raw | dict[str, Raw]
    as_string: Raw
    free_text: Raw | None = None


def wire_arguments(canonical: Raw, *, free_text: bool = False) -> WireArguments:
    """Pass an object through and wrap any other value once. `canonical` is compact JSON."""
    text = bytes(canonical).decode()
    if text[0] == "{":
        return WireArguments(canonical, Raw(encode(text)))
    wrapped = Raw(encode(f'{{"_raw":{text}}}'))
    return WireArguments({"_raw": canonical}, wrapped, canonical if free_text else None)


class WireCall(Struct):
    """A call to be shaped. `opaque` goes back only to the provider of the `origin` dialect."""

    id: str
    name: str
    arguments: WireArguments
    origin: str = ""
    opaque: Mapping[str, Any] = {}
    first_in_turn: bool = False
    gemini_id: bool = True


def shape_calls(call: WireCall, targets: tuple[Target, ...]) -> dict[str, Shape]:
    """The call for each target, under an id and a name that the target takes."""
    portable = _PORTABLE_ID.fullmatch(call.id) and _PORTABLE_NAME.fullmatch(call.name)
    return {
        target: _CALL_SHAPES[target](call, call.id, call.name)
        if portable and target != "mistral"
        else _CALL_SHAPES[target](call, legal_id(call.id, target), legal_name(call.name, target))
        for target in targets
    }


def shape_result(call: WireCall, target: Target, text: str, *, is_error: bool) -> Shape:
    """The message, item, block or part that answers `call` with `text`."""
    call_id, name = legal_id(call.id, target), legal_name(call.name, target)
    match target:
        case "openai-chat" | "mistral":
            return {"role": "tool", "tool_call_id": call_id, "content": text}
        case "openai-responses":
            kind = "function_call" if call.arguments.free_text is None else "custom_tool_call"
            item = {"type": f"{kind}_output", "call_id": call_id, "output": text}
            return item | _echo(call, target, "caller")
        case "anthropic":
            block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
            return {**block, "is_error": True} if is_error else block
        case "gemini":
            response = {"name": name, "response": {"error" if is_error else "output": text}}
            return {"functionResponse": {"id": call_id, **response} if call.gemini_id else response}
        case "bedrock-converse":
            result = {"toolUseId": call_id, "content": [{"text": text}]}
            return {"toolResult": {**result, "status": "error"} if is_error else result}
        case "mcp":
            return {"content": [{"type": "text", "text": text}], "isError": is_error}


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _echo(call: WireCall, target: str, *keys: str) -> Shape:
    if call.origin != target:
        return {}
    return {key: call.opaque[key] for key in keys if key in call.opaque}


def _mistral(call: WireCall, call_id: str, name: str) -> Shape:
    function = {"name": name, "arguments": call.arguments.as_string}
    return {"id": call_id, "type": "function", "function": function}


def _chat(call: WireCall, call_id: str, name: str) -> Shape:
    if (text := call.arguments.free_text) is not None:
        return {"id": call_id, "type": "custom", "custom": {"name": name, "input": text}}
    entry = _mistral(call, call_id, name)
    return entry | _echo(call, "openai-chat", "extra_content") if call.opaque else entry


def _responses(call: WireCall, call_id: str, name: str) -> Shape:
    item: Shape = {"type": "function_call", "call_id": call_id, "name": name}
    if (text := call.arguments.free_text) is None:
        item["arguments"] = call.arguments.as_string
    else:
        item.update(type="custom_tool_call", input=text)
    if call.opaque:
        item |= _echo(call, "openai-responses", "namespace", "caller", "async")
    return item


def _anthropic(call: WireCall, call_id: str, name: str) -> Shape:
    block = {"type": "tool_use", "id": call_id, "name": name, "input": call.arguments.as_object}
    return block | _echo(call, "anthropic", "caller", "toolset_name") if call.opaque else block


def _gemini(call: WireCall, call_id: str, name: str) -> Shape:
    function = {"id": call_id, "name": name, "args": call.arguments.as_object}
    if not call.gemini_id:
        del function["id"]
    part: Shape = {"functionCall": function}
    if "thoughtSignature" in call.opaque:
        part["thoughtSignature"] = call.opaque["thoughtSignature"]
    elif call.first_in_turn and call.origin != "gemini":
        part["thoughtSignature"] = FOREIGN_SIGNATURE
    return part


def _bedrock(call: WireCall, call_id: str, name: str) -> Shape:
    return {"toolUse": {"toolUseId": call_id, "name": name, "input": call.arguments.as_object}}


def _mcp(call: WireCall, call_id: str, name: str) -> Shape:
    return {"name": name, "arguments": call.arguments.as_object} | _echo(
        call, "mcp", "requestState", "inputResponses"
    )


_CALL_SHAPES: dict[Target, Callable[[WireCall, str, str], Shape]] = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock-converse": _bedrock,
    "mistral": _mistral,
    "mcp": _mcp,
}
