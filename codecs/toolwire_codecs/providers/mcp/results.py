"""What an MCP server answers a call with: a result, a request for more input, or an error."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import structs

from toolwire_codecs.json.values import encode
from toolwire_codecs.shapes import Output, Returned, Shape

# The SDK's names for the fields, which `model_dump()` keeps unless it is told otherwise.
_WIRE_NAMES = {
    "is_error": "isError",
    "result_type": "resultType",
    "structured_content": "structuredContent",
    "input_requests": "inputRequests",
    "request_state": "requestState",
}
_RESULT_MARKS = frozenset(("isError", "resultType", "structuredContent"))
_RESERVED_CODES = range(-32768, -31999)  # JSON-RPC's own


def text_result(text: str, *, is_error: bool) -> Shape:
    content = [{"type": "text", "text": text}]
    return {"content": content, "isError": is_error, "resultType": "complete"}


def read_result(returned: Returned) -> Output | None:
    """A dict counts only with a mark of the protocol: any tool may return `content` or `code`."""
    fields = {_WIRE_NAMES.get(k, k): v for k, v in returned.fields.items() if v is not None}
    if fields.get("jsonrpc") == "2.0":
        if "error" in fields:
            return _error(returned.plain(fields["error"]))
        inner = returned.plain(fields.get("result"))
        return read_result(structs.replace(returned, fields=inner)) if _is_dict(inner) else None
    if "ErrorData" in returned.classes or _is_protocol_error(fields):
        return _error(returned.plain(fields))
    named = not returned.classes.isdisjoint(("CallToolResult", "InputRequiredResult"))
    asks = fields.get("resultType") == "input_required"
    if not (named or asks or ("content" in fields and fields.keys() & _RESULT_MARKS)):
        return None
    result: Shape = returned.plain(fields)
    if asks:
        text = _unfinished(result)
        # A client that does not know `resultType` sees an error, and never a success.
        result = text_result(text, is_error=True) | result | {"isError": True}
    elif isinstance(result.get("content"), list) and all(map(_is_dict, result["content"])):
        text = _text(result)
    else:
        return None
    is_error = returned.is_error or bool(result.get("isError"))
    result |= {"isError": is_error, "resultType": result.get("resultType", "complete")}
    on_the_wire = returned.fields.keys().isdisjoint(_WIRE_NAMES)
    return Output(text, is_error, {"mcp": result} if on_the_wire else {})


def _is_dict(value: Any) -> bool:
    return isinstance(value, dict)


def _is_protocol_error(fields: Shape) -> bool:
    code = fields.get("code")
    shaped = fields.keys() - {"data"} == {"code", "message"}
    return shaped and isinstance(code, int) and code in _RESERVED_CODES


def _error(error: Any) -> Output:
    return Output(f"Error: {encode(error).decode()}", is_error=True)


def _unfinished(result: Shape) -> str:
    # `requestState` is the server's own, and is not for the model to read.
    text = "Error: the tool did not finish, because it needs more input."
    requests = result.get("inputRequests")
    return f"{text} It asks for: {encode(requests).decode()}" if requests else text


def _text(result: Shape) -> str:
    texts = list(map(_part_text, result["content"]))
    if "structuredContent" in result and not _repeats(result["structuredContent"], texts):
        texts.append(encode(result["structuredContent"]).decode())
    return "\n".join(texts)


def _part_text(part: Shape) -> str:
    inner = part["resource"] if _is_dict(part.get("resource")) else part
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    if part.get("type") == "resource_link":
        facts = (part.get(key) for key in ("uri", "name", "mimeType", "description"))
        return f"(resource link: {', '.join(str(fact) for fact in facts if fact)})"
    place = f": {inner['uri']}" if inner.get("uri") else ""
    return f"({part.get('type')} content left out{place})"


def _repeats(value: Any, texts: list[str]) -> bool:
    """Whether the text says it already. Servers wrap a value in `result`, and list it in parts."""
    said = {_spelled(reading) for text in texts for reading in _readings(text)}
    if _spelled(value) in said:
        return True
    if not _is_dict(value) or list(value) != ["result"]:
        return False
    inner = value["result"]
    items = inner if isinstance(inner, list) and inner else [inner]
    return _spelled(inner) in said or all(_spelled(item) in said for item in items)


def _readings(text: str) -> Iterator[Any]:
    yield text
    try:
        yield msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return


def _spelled(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")
