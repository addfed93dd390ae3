"""Calls as models write them, and responses of every dialect that hold only text or reasoning."""

from tests.support.engine import DONE, dumps, replay, toolbox
from tests.support.streams import chunk

TOOLS = toolbox(
    pay={
        "type": "object",
        "properties": {
            "to": {"type": "string"},
            "cents": {"type": "integer"},
            "urgent": {"type": "boolean"},
            "tags": {"type": "array"},
            "memo": {"type": ["string", "null"]},
            "ref": {"type": ["string", "integer"]},
        },
    },
    get_tide={"type": "object", "properties": {"port": {"type": "string"}}},
)
PAID = ("pay", {"to": "Ann", "cents": 250})
TIDE = ("get_tide", {"port": "Leith"})
JSON = '{"to": "Ann", "cents": 250}'
OBJECT = f'{{"name": "pay", "arguments": {JSON}}}'
PYTHON = 'pay(to="Ann", cents=250)'
HERMES = f"<tool_call>\n{OBJECT}\n</tool_call>"
HERMES_TIDE = '<tool_call>{"name": "get_tide", "arguments": {"port": "Leith"}}</tool_call>'

_QWEN = "<parameter=to>\nAnn\n</parameter>\n<parameter=cents>\n250\n</parameter>\n"
_INVOKE = (
    '<invoke name="pay">\n<parameter name="to">Ann</parameter>\n'
    '<parameter name="cents">250</parameter>\n</invoke>'
)
_DSML = (
    '<|DSML|function_calls>\n<|DSML|invoke name="pay">\n'
    '<|DSML|parameter name="to" string="true">Ann</|DSML|parameter>\n'
    '<|DSML|parameter name="cents" string="false">250</|DSML|parameter>\n'
    "</|DSML|invoke>\n</|DSML|function_calls>"
)
_GLM = "<arg_key>to</arg_key>\n<arg_value>Ann</arg_value>\n<arg_key>cents</arg_key>\n<arg_value>250"


def _wide(text):
    return text.replace("|", "\uff5c").replace("~", "\u2581")


# Each of these is `PAID`.
WRITTEN = {
    "hermes": HERMES,
    "hermes-fenced": f"<tool_call>\n```json\n{OBJECT}\n```\n</tool_call>",
    "hermes-no-closer": f"<tool_call>{OBJECT}",
    "hermes-arguments-first": f'<tool_call>{{"arguments": {JSON}, "name": "pay"}}</tool_call>',
    "hermes-python-quotes": HERMES.replace('"', "'"),
    "hermes-string": HERMES.replace(JSON, dumps(JSON)),
    "qwen-xml": f"<tool_call>\n<function=pay>\n{_QWEN}</function>\n</tool_call>",
    "qwen-xml-bare": f"<function=pay>\n{_QWEN}</function>",
    "seed": f"<seed:tool_call>\n<function=pay>\n{_QWEN}</function>\n</seed:tool_call>",
    "dsml": _wide(_DSML),
    "dsml-ascii": _DSML,
    "dsml-json": _wide(f'<|DSML|invoke name="pay">\n{JSON}\n</|DSML|invoke>'),
    "deepseek-v3": _wide(
        "<|tool~calls~begin|><|tool~call~begin|>function<|tool~sep|>pay\n"
        f"```json\n{JSON}\n```<|tool~call~end|><|tool~calls~end|>"
    ),
    "deepseek-v3.1": _wide(f"<|tool~call~begin|>pay<|tool~sep|>{JSON}<|tool~call~end|>"),
    "kimi": (
        "<|tool_calls_section_begin|> <|tool_call_begin|> functions.pay:0 "
        f"<|tool_call_argument_begin|> {JSON} <|tool_call_end|> <|tool_calls_section_end|>"
    ),
    "glm": f"<tool_call>pay\n{_GLM}</arg_value>\n</tool_call>",
    "minimax": f"<minimax:tool_call>\n{_INVOKE}\n</minimax:tool_call>",
    "invoke": _INVOKE,
    "invoke-wrapped": f"<function_calls>\n    {_INVOKE}\n</function_calls>",
    "invoke-prefixed": _INVOKE.replace("<", "<ns:").replace("<ns:/", "</ns:"),
    "mistral": f"[TOOL_CALLS]pay[ARGS]{JSON}",
    "mistral-id": f"[TOOL_CALLS]pay[CALL_ID]a1B2c3D4e[ARGS]{JSON}</s>",
    "mistral-no-args-token": f"[TOOL_CALLS]pay{JSON}",
    "mistral-array": f'[TOOL_CALLS] [{{"name": "pay", "arguments": {JSON}, "id": "a1B2c3D4e"}}]',
    "llama-tag": f"<function=pay>{JSON}</function>",
    "llama-python-tag": f'<|python_tag|>{{"name": "pay", "parameters": {JSON}}}<|eom_id|>',
    "llama-bare": f'{{"type": "function", "name": "pay", "parameters": {JSON}}}',
    "llama-list": f"[{PYTHON}]",
    "llama-list-tagged": f"<|python_start|>[{PYTHON}]<|python_end|>",
    "bare-chat-field": f'{{"tool_calls": [{{"type": "function", "function": {OBJECT}}}]}}',
    "bare-array": f"[{OBJECT}]",
    "bare-chat-entry": f'{{"id": "call_1", "type": "function", "function": {OBJECT}}}',
    "harmony": (
        "<|start|>assistant<|channel|>commentary to=functions.pay <|constrain|>json"
        f"<|message|>{JSON}<|call|>"
    ),
    "harmony-role": f"<|start|>assistant to=functions.pay<|channel|>commentary<|message|>{JSON}",
    "harmony-no-tokens": f"assistantcommentary to=functions.pay json{JSON}",
    "harmony-no-namespace": f"<|channel|>commentary to=pay <|constrain|>json<|message|>{JSON}",
    "gemma": '<|tool_call>call:pay{to:<|"|>Ann<|"|>,cents:250}<tool_call|><|tool_response>',
    "function-gemma": (
        "<start_function_call>call:pay{to:<escape>Ann<escape>,cents:250}<end_function_call>"
    ),
    "gemma-no-tokens": 'call:pay{to:"Ann",cents:250}',
    "tool-code": f"```tool_code\nprint(default_api.{PYTHON})\n```",
    "tool-code-plain": f"```tool_code\n{PYTHON}\n```",
    "tool-code-tag": f"<tool_code>\nprint({PYTHON})\n</tool_code>",
    "default-api": f"tool_code\nprint(default_api.{PYTHON})",
}


def cut(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def chat(text=(), reasoning=(), calls=(), finish="stop"):
    """`text` and `reasoning` are strings or lists of deltas, and `calls` real ones."""
    events = [chunk(reasoning_content=piece) for piece in _deltas(reasoning)]
    events += [chunk(content=piece) for piece in _deltas(text)]
    for index, (name, arguments) in enumerate(calls):
        function = {"name": name, "arguments": arguments}
        events.append(chunk({"index": index, "id": f"call_{index}", "function": function}))
    return [*events, chunk(finish=finish), DONE]


def run(text=(), reasoning=(), calls=(), finish="stop", **settings):
    settings = {"tools": TOOLS, "text_calls": "recover", **settings}
    return replay(chat(text, reasoning, calls, finish), **settings)


def _deltas(text):
    return [text] if isinstance(text, str) else text


def _anthropic(pieces, thought):
    kind = "thinking" if thought else "text"
    yield {"type": "message_start", "message": {"id": "r1", "type": "message", "content": []}}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": kind, kind: ""}}
    for piece in pieces:
        delta = {"type": f"{kind}_delta", kind: piece}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    yield {"type": "message_stop"}


def responses(pieces, thought, whole=None):
    """`whole` is the text in the events that repeat it."""
    kind = "reasoning_text" if thought else "output_text"
    item = {"id": "i1", "type": "reasoning" if thought else "message", "content": []}
    place = {"item_id": "i1", "output_index": 0, "content_index": 0}
    whole = whole or "".join(pieces)
    yield {"type": "response.created", "response": {"id": "r1", "output": []}}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    for piece in pieces:
        yield {"type": f"response.{kind}.delta", **place, "delta": piece}
    yield {"type": f"response.{kind}.done", **place, "text": whole}
    item = {**item, "content": [{"type": kind, "text": whole}]}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    response = {"id": "r1", "status": "completed", "output": [item]}
    yield {"type": "response.completed", "response": response}


def _gemini(pieces, thought):
    for piece in pieces:
        content = {"role": "model", "parts": [{"text": piece, "thought": thought}]}
        yield {"candidates": [{"content": content}], "responseId": "r1"}
    yield {"candidates": [{"finishReason": "STOP"}], "responseId": "r1"}


def _bedrock(pieces, thought):
    yield {"messageStart": {"role": "assistant"}}
    for piece in pieces:
        delta = {"reasoningContent": {"text": piece}} if thought else {"text": piece}
        yield {"contentBlockDelta": {"contentBlockIndex": 0, "delta": delta}}
    yield {"contentBlockStop": {"contentBlockIndex": 0}}
    yield {"messageStop": {"stopReason": "end_turn"}}


def _ollama(pieces, thought):
    for piece in pieces:
        message = {"role": "assistant", "content": "", "thinking" if thought else "content": piece}
        yield {"model": "m", "message": message, "done": False}
    message = {"role": "assistant", "content": ""}
    yield {"model": "m", "message": message, "done": True, "done_reason": "stop"}


def _cohere(pieces, thought):
    kind = "thinking" if thought else "text"
    yield {"type": "message-start", "id": "r1", "delta": {"message": {"role": "assistant"}}}
    content = {"type": kind, kind: ""}
    yield {"type": "content-start", "index": 0, "delta": {"message": {"content": content}}}
    for piece in pieces:
        delta = {"message": {"content": {kind: piece}}}
        yield {"type": "content-delta", "index": 0, "delta": delta}
    yield {"type": "content-end", "index": 0}
    yield {"type": "message-end", "delta": {"finish_reason": "COMPLETE"}}


def _interactions(pieces, thought):
    yield {"event_type": "interaction.created", "interaction": {"id": "r1"}}
    step = {"type": "thought" if thought else "model_output"}
    yield {"event_type": "step.start", "index": 0, "step": step}
    for piece in pieces:
        text = {"type": "text", "text": piece}
        delta = {"type": "thought_summary", "content": text} if thought else text
        yield {"event_type": "step.delta", "index": 0, "delta": delta}
    yield {"event_type": "step.stop", "index": 0}
    interaction = {"id": "r1", "status": "completed"}
    yield {"event_type": "interaction.completed", "interaction": interaction}


# Each takes the deltas, and whether they are reasoning.
SAYING = {
    "openai-chat": lambda pieces, thought: chat(reasoning=pieces) if thought else chat(pieces),
    "openai-responses": responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock-converse": _bedrock,
    "ollama-native": _ollama,
    "cohere-v2": _cohere,
    "gemini-interactions": _interactions,
}
