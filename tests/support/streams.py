"""Well-formed responses of every dialect, streamed and whole, built from a list of calls.

`tests/codecs/test_builders.py` holds them to the event types of the providers' SDKs.
"""

from typing import NamedTuple

from tests.support.engine import DONE, Verbatim

CLEAN = {
    "openai-chat": "tool_calls",
    "openai-responses": "completed",
    "anthropic": "tool_use",
    "gemini": "STOP",
    "mcp": None,
    "bedrock-converse": "tool_use",
    "ollama-native": "stop",
    "cohere-v2": "TOOL_CALL",
    "gemini-interactions": "requires_action",
}
DIALECTS = tuple(CLEAN)
# Their streams carry the arguments as text, which can be cut anywhere.
FRAGMENTED = (
    *("openai-chat", "openai-responses", "anthropic", "bedrock-converse", "cohere-v2"),
    "gemini-interactions",
)


class Call(NamedTuple):
    """`text` is the arguments as JSON text, or the input of a free-text tool."""

    name: str
    text: str
    id: str = "call_1"
    free_text: bool = False


def streamed(dialect, calls, *, finish=None, response_id="r1", size=5):
    """The events of one response, with `size` characters of arguments in each.

    An MCP request holds one call. For Responses, `finish` is a status or why it is incomplete.
    """
    pieces = [[c.text[at : at + size] for at in range(0, len(c.text), size)] for c in calls]
    build = _STREAMED[dialect]
    return list(build(list(zip(calls, pieces, strict=True)), finish or CLEAN[dialect], response_id))


def whole(dialect, calls, *, finish=None, response_id="r1"):
    """A response that was not streamed, as a list of one event."""
    return [_WHOLE[dialect](calls, finish or CLEAN[dialect], response_id)]


def chunk(*entries, finish=None, choice=0, response_id="r1", **delta):
    """A Chat chunk."""
    if entries:
        delta["tool_calls"] = list(entries)
    part = {"index": choice, "delta": delta, "finish_reason": finish}
    head = {"id": response_id, "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return {**head, "choices": [part]}


def entry(index=None, call_id=None, name=None, text=None):
    """An entry of a Chat delta's `tool_calls`, with only the fields that are given."""
    function = _given(name=name, arguments=text)
    return _given(index=index, id=call_id, type=call_id and "function", function=function)


def two_choices():
    """Choice 0 finishes first, and the fourth event holds the zeros of choice 1."""
    return [
        chunk(entry(0, "a", "pay", '{"n":1}'), choice=0),
        chunk(entry(0, "b", "pay", '{"n":10'), choice=1),
        chunk(choice=0, finish="tool_calls"),
        chunk(entry(0, text="00"), choice=1),
        chunk(entry(0, text="}"), choice=1),
        chunk(choice=1, finish="tool_calls"),
    ]


def candidate(*parts, finish=None, choice=0, response_id="r1"):
    """A Gemini chunk."""
    content = {"role": "model", "parts": list(parts)}
    body = _given(index=choice, content=content, finishReason=finish)
    return {"candidates": [body], "responseId": response_id, "modelVersion": "m"}


def response_item(call, status="completed", *, text=None):
    kind, field = (
        ("custom_tool_call", "input") if call.free_text else ("function_call", "arguments")
    )
    head = {"type": kind, "id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
    return {**head, field: call.text if text is None else text, "status": status}


def response_body(items, finish="completed", response_id="r1"):
    body = {"id": response_id, "object": "response", "created_at": 1, "model": "m"}
    body |= {"output": items, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    if finish in ("completed", "in_progress", "failed", "cancelled"):
        return {**body, "status": finish}
    return {**body, "status": "incomplete", "incomplete_details": {"reason": finish}}


def _given(**fields):
    return {key: value for key, value in fields.items() if value is not None}


def _object(call):
    return Verbatim(call.text or "{}")


def _chat_call(call, text):
    if call.free_text:
        return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": text}}
    return entry(None, call.id, call.name, text)


def _chat(calls, finish, response_id):
    yield chunk(role="assistant", response_id=response_id)
    for index, (call, pieces) in enumerate(calls):
        yield chunk({"index": index, **_chat_call(call, "")}, response_id=response_id)
        for piece in pieces:
            body = {"custom": {"input": piece}} if call.free_text else entry(text=piece)
            yield chunk({"index": index, **body}, response_id=response_id)
    yield chunk(finish=finish, response_id=response_id)
    yield DONE


def _whole_chat(calls, finish, response_id):
    message = {"role": "assistant", "tool_calls": [_chat_call(call, call.text) for call in calls]}
    head = {"id": response_id, "object": "chat.completion", "created": 1, "model": "m"}
    return {**head, "choices": [{"index": 0, "message": message, "finish_reason": finish}]}


def _responses(calls, finish, response_id):
    events = [("created", {"response": response_body([], "in_progress", response_id)})]
    for index, (call, pieces) in enumerate(calls):
        field = "input" if call.free_text else "arguments"
        kind = f"{'custom_tool' if call.free_text else 'function'}_call_{field}"
        place = {"output_index": index, "item_id": f"fc_{call.id}"}
        opening = response_item(call, "in_progress", text="")
        events.append(("output_item.added", {"output_index": index, "item": opening}))
        events += [(f"{kind}.delta", {**place, "delta": piece}) for piece in pieces]
        events.append((f"{kind}.done", {**place, field: call.text}))
        events.append(("output_item.done", {"output_index": index, "item": response_item(call)}))
    final = _whole_responses([call for call, _ in calls], finish, response_id)
    events.append((final["status"], {"response": final}))
    for number, (kind, fields) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _whole_responses(calls, finish, response_id):
    return response_body([response_item(call) for call in calls], finish, response_id)


def _tool_use(call, value):
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": value}


def _anthropic(calls, finish, response_id):
    yield {"type": "message_start", "message": _whole_anthropic([], None, response_id)}
    for index, (call, pieces) in enumerate(calls):
        yield {"type": "content_block_start", "index": index, "content_block": _tool_use(call, {})}
        for piece in pieces:
            delta = {"type": "input_json_delta", "partial_json": piece}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": finish}, "usage": {"output_tokens": 9}}
    yield {"type": "message_stop"}


def _whole_anthropic(calls, finish, response_id):
    head = {"id": response_id, "type": "message", "role": "assistant", "model": "m"}
    content = [_tool_use(call, _object(call)) for call in calls]
    usage = {"input_tokens": 9, "output_tokens": 9}
    return {**head, "content": content, "stop_reason": finish, "usage": usage}


def _part(call):
    return {"functionCall": {"id": call.id, "name": call.name, "args": _object(call)}}


def _gemini(calls, finish, response_id):
    for call, _ in calls:
        yield candidate(_part(call), response_id=response_id)
    yield candidate({"text": ""}, finish=finish, response_id=response_id)


def _whole_gemini(calls, finish, response_id):
    return candidate(*map(_part, calls), finish=finish, response_id=response_id)


def _mcp(calls, finish, response_id):
    yield _whole_mcp([call for call, _ in calls], finish, response_id)


def _whole_mcp(calls, finish, response_id):
    (call,) = calls
    params = {"name": call.name, "arguments": _object(call)}
    return {"jsonrpc": "2.0", "id": call.id, "method": "tools/call", "params": params}


_BEDROCK_METADATA = {
    "usage": {"inputTokens": 9, "outputTokens": 9, "totalTokens": 18},
    "metrics": {"latencyMs": 9},
}


def _bedrock(calls, finish, response_id):
    yield {"messageStart": {"role": "assistant"}}
    for index, (call, pieces) in enumerate(calls):
        place = {"contentBlockIndex": index}
        start = {"toolUse": {"toolUseId": call.id, "name": call.name}}
        yield {"contentBlockStart": {**place, "start": start}}
        for piece in pieces:
            yield {"contentBlockDelta": {**place, "delta": {"toolUse": {"input": piece}}}}
        yield {"contentBlockStop": place}
    yield {"messageStop": {"stopReason": finish}}
    yield {"metadata": _BEDROCK_METADATA}


def _whole_bedrock(calls, finish, response_id):
    uses = [{"toolUseId": call.id, "name": call.name, "input": _object(call)} for call in calls]
    message = {"role": "assistant", "content": [{"toolUse": use} for use in uses]}
    return {"output": {"message": message}, "stopReason": finish, **_BEDROCK_METADATA}


def _ollama(calls, finish, response_id):
    for call, _ in calls:
        yield _whole_ollama([call], None, response_id)
    yield _whole_ollama([], finish, response_id)


def _whole_ollama(calls, finish, response_id):
    entries = [{"function": {"name": call.name, "arguments": _object(call)}} for call in calls]
    message = _given(role="assistant", content="", tool_calls=entries or None)
    return _given(model="m", message=message, done=finish is not None, done_reason=finish)


def _cohere(calls, finish, response_id):
    yield {"type": "message-start", "id": response_id, "delta": {"message": {"role": "assistant"}}}
    for index, (call, pieces) in enumerate(calls):
        steps = [("start", _chat_call(call, ""))] + [("delta", entry(text=p)) for p in pieces]
        for step, body in steps:
            delta = {"message": {"tool_calls": body}}
            yield {"type": f"tool-call-{step}", "index": index, "delta": delta}
        yield {"type": "tool-call-end", "index": index}
    yield {"type": "message-end", "delta": {"finish_reason": finish}}


def _whole_cohere(calls, finish, response_id):
    message = {"role": "assistant", "tool_calls": [_chat_call(call, call.text) for call in calls]}
    return {"id": response_id, "finish_reason": finish, "message": message}


def function_step(call, value=None):
    """An Interactions step."""
    arguments = _object(call) if value is None else value
    return {"type": "function_call", "id": call.id, "name": call.name, "arguments": arguments}


def interaction(steps=None, status="requires_action", response_id="r1"):
    return _given(id=response_id, object="interaction", model="m", status=status, steps=steps)


def _interactions(calls, finish, response_id):
    opening, last = (interaction(None, status, response_id) for status in ("in_progress", finish))
    yield {"event_type": "interaction.created", "interaction": opening}
    for index, (call, pieces) in enumerate(calls):
        yield {"event_type": "step.start", "index": index, "step": function_step(call, {})}
        for piece in pieces:
            delta = {"type": "arguments_delta", "arguments": piece}
            yield {"event_type": "step.delta", "index": index, "delta": delta}
        yield {"event_type": "step.stop", "index": index}
    yield {"event_type": "interaction.completed", "interaction": last}


def _whole_interactions(calls, finish, response_id):
    return interaction(list(map(function_step, calls)), finish, response_id)


_BUILDERS = {
    "openai-chat": (_chat, _whole_chat),
    "openai-responses": (_responses, _whole_responses),
    "anthropic": (_anthropic, _whole_anthropic),
    "gemini": (_gemini, _whole_gemini),
    "mcp": (_mcp, _whole_mcp),
    "bedrock-converse": (_bedrock, _whole_bedrock),
    "ollama-native": (_ollama, _whole_ollama),
    "cohere-v2": (_cohere, _whole_cohere),
    "gemini-interactions": (_interactions, _whole_interactions),
}
_STREAMED = {dialect: pair[0] for dialect, pair in _BUILDERS.items()}
_WHOLE = {dialect: pair[1] for dialect, pair in _BUILDERS.items()}
