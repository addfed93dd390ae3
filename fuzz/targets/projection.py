"""Every target gets the arguments exactly: an object as it is, anything else wrapped once.

An input that is a provider's request is projected as a conversation instead.
"""

import json
from contextlib import suppress
from typing import Any

from fuzz import reference
from fuzz.conversations import check_conversation
from fuzz.envelopes import TOOLS, checked_envelopes, feed_value
from toolwire.engine import Engine
from toolwire.envelopes import CallEnvelope
from toolwire.history import HistoryError, append_call, read_transcript
from toolwire.outputs import Emitted
from toolwire.schemas import Toolbox, ToolLoader
from toolwire.settings import Settings
from toolwire_codecs.json.values import encode
from toolwire_codecs.targets import TARGETS

_VERBATIM = Settings(targets=TARGETS, syntax=False, unwrap=False)
_REPAIRING = Settings(targets=TARGETS)
_TOOLBOX = ToolLoader().load(TOOLS)
_OPENING = read_transcript('{"messages":[{"role":"user","content":"Pay."}]}')
_WHERE = {
    "openai-chat": lambda shape: reference.parse(shape["function"]["arguments"]),
    "mistral": lambda shape: reference.parse(shape["function"]["arguments"]),
    "openai-responses": lambda shape: reference.parse(shape["arguments"]),
    "anthropic": lambda shape: shape["input"],
    "gemini": lambda shape: shape["functionCall"]["args"],
    "bedrock-converse": lambda shape: shape["toolUse"]["input"],
    "mcp": lambda shape: shape["arguments"],
}


def check(data: bytes) -> None:
    transcript = None
    with suppress(HistoryError):
        transcript = read_transcript(data)
    if transcript and transcript.turns:
        check_conversation(transcript)
    else:
        _check_arguments(data.decode(errors="replace"))


def _check_arguments(text: str) -> None:
    expected = reference.parse(text) if text.strip(" \t\r\n") else {}
    envelope, emitted = _call(text, _VERBATIM, None)
    is_good = expected is not reference.REFUSED and reference.depth(expected) <= 128
    assert (envelope["status"] == "ok") == is_good, "the verdict is wrong"
    if is_good:
        assert reference.same(envelope["call"]["arguments"], expected), "the arguments changed"

    check_conversation(append_call(_OPENING, emitted.encoded), [expected] if is_good else None)

    repaired, emitted = _call(text, _REPAIRING, _TOOLBOX)
    if repaired["status"] == "ok":
        if not (is_good and reference.same(repaired["call"]["arguments"], expected)):
            assert repaired["diagnostics"] and repaired["original"] == text, "a silent change"
        assert isinstance(emitted.envelope, CallEnvelope)
        arguments = encode(emitted.envelope.call.arguments).decode()
        again, _ = _call(arguments, _REPAIRING, _TOOLBOX)
        assert (again["call"], again["diagnostics"]) == (repaired["call"], []), "not idempotent"


def _call(text: str, settings: Settings, tools: Toolbox | None) -> tuple[dict[str, Any], Emitted]:
    """The call's envelope, as JSON and as the engine gave it."""
    call = {"index": 0, "id": "call_1", "function": {"name": "pay", "arguments": text}}
    event = {"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}
    engine = Engine(settings, tools=tools)
    feed_value(engine, json.dumps({"stream": "s", "data": event, "end": True}).encode(), 0)
    outputs = engine.take()
    envelope, _ = checked_envelopes(outputs, settings.max_envelope_bytes)
    projected = [_WHERE[target](shape) for target, shape in envelope["providers"].items()]
    assert all(isinstance(value, dict) for value in projected), "a target got no object"
    first = next(output for output in outputs if isinstance(output, Emitted))
    if envelope["status"] != "ok":
        return envelope, first
    canonical = envelope["call"]["arguments"]
    wanted = canonical if isinstance(canonical, dict) else {"_raw": canonical}
    assert len(projected) == len(TARGETS), "a target is missing"
    assert all(reference.same(value, wanted) for value in projected), "a target got another value"
    return envelope, first
