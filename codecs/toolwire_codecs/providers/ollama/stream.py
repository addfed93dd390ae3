"""Ollama's own `/api/chat`, in which each call comes whole."""

import msgspec
from msgspec import Raw, Struct

from toolwire_codecs.dialect import (
    ABSENT,
    Dialect,
    Outcome,
    Outline,
    Reader,
    argument_text,
    holds_something,
)
from toolwire_codecs.json.raw import decode_tolerantly

_OUTCOMES = {"stop": Outcome.CLEAN, "length": Outcome.LENGTH}


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: Raw = ABSENT


class _Call(Struct, gc=False):
    id: str | None = None
    function: _Function | None = None


class _Message(Struct, gc=False):
    tool_calls: list[_Call] | None = None


class _Chunk(Struct, gc=False):
    model: str | None = None
    message: _Message | None = None
    done: bool | None = None
    done_reason: str | None = None
    error: Raw = ABSENT


_CHUNK = msgspec.json.Decoder(_Chunk)


class OllamaReader(Reader):
    def read(self, event: bytes | Raw) -> bool:
        chunk = decode_tolerantly(_CHUNK, event)
        if (chunk.done is None and chunk.message is None) or holds_something(chunk.error):
            return False
        self.sink.identify(chunk.model, None, opens=False)
        choice = self.sink.choice(0)
        for call in (chunk.message and chunk.message.tool_calls) or ():
            function = call.function or _Function()
            draft = choice.open_call(call.id or "", function.name or "")
            draft.arguments.feed(argument_text(function.arguments))
        if chunk.done:
            reason = chunk.done_reason or "stop"  # older servers give no reason
            choice.finish(_OUTCOMES.get(reason, Outcome.UNKNOWN), reason)
            self.sink.terminate()
        return True


def _recognizes(outline: Outline) -> bool:
    keys = outline.fields.keys()
    return not outline.type and len(keys & {"done", "message", "model"}) > 1 and "error" not in keys


DIALECT = Dialect("ollama-native", _recognizes, OllamaReader, ids_optional=True)
