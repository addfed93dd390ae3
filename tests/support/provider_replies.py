"""A model's reply, as the events and the whole response of each provider's API.

Events are JSON texts, so that arguments keep the spelling that a test gave them.
"""

import json
from dataclasses import dataclass, field

SIGNATURE = "c2ln+/+/bmF0dXJl"
_SLOT = "@arguments@"
_USAGE = {"input_tokens": 1, "output_tokens": 1}


@dataclass
class Reply:
    """`calls` holds (name, argument text). `keep` drops the connection after that many events."""

    calls: list[tuple[str, str]] = field(default_factory=list)
    text: str = "One moment."
    keep: int | None = None
    error: bool = False  # an error event follows the events that are kept
    id: str = "1"
    body: tuple[str, list[bytes]] | None = None  # a content type and chunks, sent as they are

    def numbered(self):
        return [(n, f"call_{self.id}_{n}", *call) for n, call in enumerate(self.calls)]


def fragments(text, size=7):
    return [text[start : start + size] for start in range(0, len(text), size)]


def _spliced(value, texts):
    encoded = json.dumps(value)
    for text in texts:
        encoded = encoded.replace(f'"{_SLOT}"', text, 1)
    return encoded


def _with_arguments(value, reply):
    return _spliced(value, [text for _, text in reply.calls])


def chat_events(reply):
    def chunk(delta, finish=None):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return json.dumps(_chat_head(reply, "chat.completion.chunk") | {"choices": choices})

    yield chunk({"role": "assistant", "content": reply.text})
    for index, call_id, name, text in reply.numbered():
        function = {"name": name, "arguments": ""}
        entry = {"index": index, "id": call_id, "type": "function", "function": function}
        yield chunk({"tool_calls": [entry]})
        for piece in fragments(text):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, "tool_calls" if reply.calls else "stop")
    yield "[DONE]"


def chat_whole(reply):
    calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}
        for _, call_id, name, text in reply.numbered()
    ]
    message = {"role": "assistant", "content": reply.text, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return json.dumps(_chat_head(reply, "chat.completion") | {"choices": [choice]})


def _chat_head(reply, kind):
    return {"id": f"chatcmpl-{reply.id}", "object": kind, "created": 1, "model": "test-model"}


def responses_events(reply):
    whole = json.loads(responses_whole(reply))
    events = [("created", {"response": whole | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty = item | {"arguments": "", "status": "in_progress"}
        events.append(("output_item.added", {"output_index": index, "item": empty}))
        for piece in fragments(item["arguments"]):
            events.append(("function_call_arguments.delta", place | {"delta": piece}))
        events.append(("function_call_arguments.done", place | {"arguments": item["arguments"]}))
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": whole}))
    for number, (kind, fields) in enumerate(events):
        yield json.dumps({"type": f"response.{kind}", "sequence_number": number, **fields})


def responses_whole(reply):
    output = [
        {"type": "function_call", "id": f"fc_{index}", "call_id": call_id, "name": name}
        | {"arguments": text, "status": "completed"}
        for index, call_id, name, text in reply.numbered()
    ]
    head = {"id": f"resp_{reply.id}", "object": "response", "created_at": 1, "model": "test-model"}
    return json.dumps(head | {"status": "completed", "output": output, "tools": []})


def anthropic_events(reply):
    def block(index, start, deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}

    whole = json.loads(anthropic_whole(Reply(id=reply.id)))
    events = [{"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}]
    events += block(0, {"type": "text", "text": ""}, [{"type": "text_delta", "text": reply.text}])
    for index, call_id, name, text in reply.numbered():
        start = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in fragments(text)]
        events += block(index + 1, start, deltas)
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    events += [{"type": "message_delta", "delta": stop, "usage": _USAGE}, {"type": "message_stop"}]
    return map(json.dumps, events)


def anthropic_whole(reply):
    content = [{"type": "text", "text": reply.text}] + [
        {"type": "tool_use", "id": call_id, "name": name, "input": _SLOT}
        for _, call_id, name, _ in reply.numbered()
    ]
    head = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": "test-model"}
    stop = "tool_use" if reply.calls else "end_turn"
    return _with_arguments(head | {"content": content, "stop_reason": stop, "usage": _USAGE}, reply)


def gemini_events(reply):
    yield _gemini_chunk(reply, [{"text": reply.text}], [])
    for part, (_, text) in zip(_gemini_parts(reply), reply.calls, strict=True):
        yield _gemini_chunk(reply, [part], [text])
    yield _gemini_chunk(reply, [{"text": ""}], [], finishReason="STOP")


def gemini_whole(reply):
    parts = [{"text": reply.text}, *_gemini_parts(reply)]
    return _gemini_chunk(reply, parts, [text for _, text in reply.calls], finishReason="STOP")


def _gemini_parts(reply):
    return [
        {"functionCall": {"name": name, "args": _SLOT}}
        | ({} if index else {"thoughtSignature": SIGNATURE})
        for index, _, name, _ in reply.numbered()
    ]


def _gemini_chunk(reply, parts, texts, **finish):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **finish}
    head = {"responseId": f"gem-{reply.id}", "modelVersion": "test-model"}
    return _spliced(head | {"candidates": [candidate]}, texts)


def interactions_events(reply):
    def step(index, start, deltas):
        yield {"event_type": "step.start", "index": index, "step": start}
        yield from ({"event_type": "step.delta", "index": index, "delta": d} for d in deltas)
        yield {"event_type": "step.stop", "index": index}

    head = _interaction_head(reply)
    events = [
        {"event_type": "interaction.created", "interaction": head | {"status": "in_progress"}}
    ]
    events += step(0, {"type": "thought"}, [{"type": "thought_signature", "signature": SIGNATURE}])
    for index, call_id, name, text in reply.numbered():
        start = {"type": "function_call", "id": call_id, "name": name, "arguments": {}}
        deltas = [{"type": "arguments_delta", "arguments": p} for p in fragments(text)]
        events += step(index + 1, start, deltas)
    events.append({"event_type": "interaction.completed", "interaction": head})
    return [*map(json.dumps, events), "[DONE]"]


def interactions_whole(reply):
    steps = [{"type": "thought", "signature": SIGNATURE}] + [
        {"type": "function_call", "id": call_id, "name": name, "arguments": _SLOT}
        for _, call_id, name, _ in reply.numbered()
    ]
    return _with_arguments(_interaction_head(reply) | {"steps": steps}, reply)


def _interaction_head(reply):
    status = "requires_action" if reply.calls else "completed"
    return {
        "id": f"v1_{reply.id}",
        "object": "interaction",
        "model": "test-model",
        "status": status,
    }


def bedrock_events(reply):
    def event(kind, index, **fields):
        return json.dumps({f"contentBlock{kind}": {"contentBlockIndex": index, **fields}})

    yield json.dumps({"messageStart": {"role": "assistant"}})
    yield event("Delta", 0, delta={"reasoningContent": {"redactedContent": "/wD+"}})
    for index, call_id, name, text in reply.numbered():
        yield event("Start", index + 1, start={"toolUse": {"toolUseId": call_id, "name": name}})
        yield from (
            event("Delta", index + 1, delta={"toolUse": {"input": p}}) for p in fragments(text)
        )
        yield event("Stop", index + 1)
    yield json.dumps({"messageStop": {"stopReason": "tool_use"}})
    yield json.dumps({"metadata": {"metrics": {"latencyMs": 1}}})


def ollama_events(reply):
    calls = [{"function": {"name": name, "arguments": _SLOT}} for name, _ in reply.calls]
    head = {"model": "test-model", "created_at": f"2026-01-01T00:00:00.{reply.id}Z"}
    message = {"role": "assistant", "content": ""}
    yield _with_arguments(head | {"message": message | {"tool_calls": calls}, "done": False}, reply)
    yield json.dumps(head | {"message": message, "done": True, "done_reason": "stop"})
