"""What must hold of any conversation, as a request for any provider."""

import json
from typing import Any, get_args

from fuzz import reference
from fuzz.envelopes import exact_number
from toolwire.history import (
    Call,
    HistoryError,
    Transcript,
    encode_transcript,
    project,
    read_transcript,
)
from toolwire_codecs.targets import RequestTarget

_CHAT = ("messages * tool_calls * function arguments", "messages * tool_calls * custom input")
_PATHS = {
    "openai-chat": _CHAT,
    "mistral": _CHAT,
    "openai-responses": ("input * arguments", "input * input"),
    "anthropic": ("messages * content * input",),
    "gemini": ("contents * parts * functionCall args",),
    "bedrock-converse": ("messages * content * toolUse input",),
}


def check_conversation(transcript: Transcript, arguments: list[Any] | None = None) -> None:
    """`arguments` are those of its calls, where the caller knows them."""
    saved = encode_transcript(transcript)
    assert encode_transcript(read_transcript(saved)) == saved, "saving changed it"
    calls = sum(isinstance(part, Call) for turn in transcript.turns for part in turn.parts)
    origins = {turn.origin for turn in transcript.turns}
    for target in get_args(RequestTarget):
        try:
            request = project(transcript, target, "model").encode()
        except HistoryError:
            assert arguments is None, "a call from the engine was refused"
            continue
        sent = _sent_arguments(
            target, json.loads(request, parse_float=exact_number, parse_int=exact_number)
        )
        # A provider also gets back its own entries that were not understood as calls.
        if target.replace("mistral", "openai-chat") not in origins:
            assert len(sent) == calls, "a call was lost or made up"
        if arguments is not None:
            wanted = [value if isinstance(value, dict) else {"_raw": value} for value in arguments]
            assert reference.same(sent, wanted), "a request got other arguments"
    assert encode_transcript(transcript) == saved, "projection wrote back"


def _sent_arguments(target: str, body: Any) -> list[Any]:
    found = []
    for path in _PATHS[target]:
        values = [body]
        for step in path.split():
            if step == "*":
                values = [item for value in values if isinstance(value, list) for item in value]
            else:
                values = [v[step] for v in values if isinstance(v, dict) and step in v]
        found += values
    return [reference.parse(value) if isinstance(value, str) else value for value in found]
