"""One reply with reasoning, text and a call in every dialect, its text cut as the caller likes."""

from tests.support.engine import DONE
from tests.support.streams import (
    Call,
    candidate,
    chunk,
    function_step,
    interaction,
    streamed,
    whole,
)

PAY = Call("pay", '{"n":1}')
SIGNATURE = "c2lnbmVk"
UNSIGNED = ("openai-chat", "ollama-native", "cohere-v2")
# Each counts 30 tokens in and 12 out.
_USAGE = {
    "openai-chat": {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 42},
    "openai-responses": {"input_tokens": 30, "output_tokens": 12, "total_tokens": 42},
    "anthropic": {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 12},
    "gemini": {"promptTokenCount": 30, "candidatesTokenCount": 5, "thoughtsTokenCount": 7},
    "bedrock-converse": {"inputTokens": 10, "cacheWriteInputTokens": 20, "outputTokens": 12},
    "ollama-native": {"prompt_eval_count": 30, "eval_count": 12},
    "cohere-v2": {"tokens": {"input_tokens": 30, "output_tokens": 12.0}},
    "gemini-interactions": {
        "total_input_tokens": 30,
        "total_output_tokens": 5,
        "total_thought_tokens": 7,
    },
}
DIALECTS = tuple(_USAGE)


def streamed_reply(dialect, thoughts=("Hm", "m."), words=("Pay", "ing."), calls=(PAY,)):
    """`thoughts` and `words` are the pieces of the reasoning and of the text."""
    first, *rest = streamed(dialect, list(calls), finish=None if calls else _STOPS.get(dialect))
    for event in rest:  # the calls come after two other blocks
        if isinstance(event, dict):
            for holder in (event, *(each for each in event.values() if isinstance(each, dict))):
                for key in {"index", "output_index", "contentBlockIndex"} & holder.keys():
                    holder[key] += 2
    return list(_STREAMED[dialect](first, thoughts, words, rest, _USAGE[dialect]))


def whole_reply(dialect, thought="Hmm.", text="Paying."):
    (body,) = whole(dialect, [PAY])
    key = "usageMetadata" if dialect == "gemini" else "usage"
    body |= _USAGE[dialect] if dialect == "ollama-native" else {key: _USAGE[dialect]}
    match dialect:
        case "openai-chat":
            body["choices"][0]["message"] |= {"reasoning_content": thought, "content": text}
        case "openai-responses":
            body["output"][:0] = _items(thought, text)
        case "anthropic":
            thinking = {"type": "thinking", "thinking": thought, "signature": SIGNATURE}
            body["content"][:0] = [thinking, {"type": "text", "text": text}]
        case "gemini":
            thinking = {"text": thought, "thought": True, "thoughtSignature": SIGNATURE}
            body["candidates"][0]["content"]["parts"][:0] = [thinking, {"text": text}]
        case "bedrock-converse":
            thinking = {"reasoningText": {"text": thought, "signature": SIGNATURE}}
            blocks = [{"reasoningContent": thinking}, {"text": text}]
            body["output"]["message"]["content"][:0] = blocks
        case "ollama-native":
            body["message"] |= {"thinking": thought, "content": text}
        case "cohere-v2":
            blocks = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": text}]
            body["message"]["content"] = blocks
        case "gemini-interactions":
            summary = [{"type": "text", "text": thought}]
            steps = [
                {"type": "thought", "summary": summary, "signature": SIGNATURE},
                {"type": "model_output", "content": [{"type": "text", "text": text}]},
            ]
            body |= interaction([*steps, function_step(PAY)])
    return [body]


def _chat(first, thoughts, words, rest, usage):
    yield first
    yield from (chunk(reasoning_content=piece) for piece in thoughts)
    yield from (chunk(content=piece) for piece in words)
    yield from [*rest[:-1], first | {"choices": [], "usage": usage}, DONE]


def _items(thought, text):
    summary = [{"type": "summary_text", "text": thought}]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return [
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE},
        message | {"content": content},
    ]


def _responses(first, thoughts, words, rest, usage):
    items, events = _items(_joined(thoughts), _joined(words)), [first]
    deltas = (("reasoning_summary_text", thoughts), ("output_text", words))
    for index, (item, (kind, pieces)) in enumerate(zip(items, deltas, strict=True)):
        place, start = {"output_index": index}, {"type": item["type"], "id": item["id"]}
        events.append({"type": "response.output_item.added", **place, "item": start})
        events += [{"type": f"response.{kind}.delta", **place, "delta": p} for p in pieces]
        events.append({"type": "response.output_item.done", **place, "item": item})
    final = rest[-1]["response"]
    final |= {"output": items + final["output"], "usage": usage}
    return (event | {"sequence_number": n} for n, event in enumerate(events + rest))


def _joined(pieces):
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16")


def anthropic_block(index, block, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": block}
    yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
    yield {"type": "content_block_stop", "index": index}


def _anthropic(first, thoughts, words, rest, usage):
    first["message"]["usage"] = usage | {"output_tokens": 1}
    rest[-2]["usage"] = {"output_tokens": usage["output_tokens"]}
    yield first
    yield from anthropic_block(
        0,
        {"type": "thinking", "thinking": "", "signature": ""},
        *({"type": "thinking_delta", "thinking": piece} for piece in thoughts),
        {"type": "signature_delta", "signature": SIGNATURE},
    )
    deltas = ({"type": "text_delta", "text": piece} for piece in words)
    yield from anthropic_block(1, {"type": "text", "text": ""}, *deltas)
    yield from rest


def _gemini(first, thoughts, words, rest, usage):
    yield from (candidate({"text": piece, "thought": True}) for piece in thoughts)
    yield candidate({"text": "", "thought": True, "thoughtSignature": SIGNATURE})
    yield from (candidate({"text": piece}) for piece in words)
    yield from (event | {"usageMetadata": usage} for event in (first, *rest))


def _bedrock(first, thoughts, words, rest, usage):
    thinking = [*({"text": piece} for piece in thoughts), {"signature": SIGNATURE}]
    blocks = [{"reasoningContent": each} for each in thinking], [{"text": p} for p in words]
    yield first
    for index, deltas in enumerate(blocks):
        place = {"contentBlockIndex": index}
        yield from ({"contentBlockDelta": {**place, "delta": delta}} for delta in deltas)
        yield {"contentBlockStop": place}
    yield from [*rest[:-1], {"metadata": {"usage": usage}}]


def _ollama(first, thoughts, words, rest, usage):
    for key, pieces in (("thinking", thoughts), ("content", words)):
        yield from ({"model": "m", "message": {key: piece}, "done": False} for piece in pieces)
    *events, last = first, *rest
    yield from [*events, last | usage]


def _cohere(first, thoughts, words, rest, usage):
    yield first
    for index, (key, pieces) in enumerate((("thinking", thoughts), ("text", words))):
        for piece in pieces:
            delta = {"message": {"content": {key: piece}}}
            yield {"type": "content-delta", "index": index, "delta": delta}
    rest[-1]["delta"]["usage"] = usage
    yield from rest


def _interactions(first, thoughts, words, rest, usage):
    summaries = ({"type": "text", "text": piece} for piece in thoughts)
    thinking = [{"type": "thought_summary", "content": each} for each in summaries]
    steps = {
        "thought": [*thinking, {"type": "thought_signature", "signature": SIGNATURE}],
        "model_output": [{"type": "text", "text": piece} for piece in words],
    }
    yield first
    for index, (kind, deltas) in enumerate(steps.items()):
        yield {"event_type": "step.start", "index": index, "step": {"type": kind}}
        yield from ({"event_type": "step.delta", "index": index, "delta": d} for d in deltas)
        yield {"event_type": "step.stop", "index": index}
    rest[-1]["interaction"]["usage"] = usage
    yield from rest


_STOPS = {
    "openai-chat": "stop",
    "anthropic": "end_turn",
    "bedrock-converse": "end_turn",
    "cohere-v2": "COMPLETE",
    "gemini-interactions": "completed",
}
_STREAMED = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock-converse": _bedrock,
    "ollama-native": _ollama,
    "cohere-v2": _cohere,
    "gemini-interactions": _interactions,
}
