"""Ollama's own `/api/chat`, in which each call comes whole."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct

from toolwire_codecs.dialect import (
    ABSENT,
    ArgumentFields,
    Dialect,
    Outline,
    Reader,
    argument_text,
    finish_with,
    holds_something,
    is_object,
)
from toolwire_codecs.json.raw import NULL, decode_tolerantly
from toolwire_codecs.replies import as_object, text_in


class _Function(ArgumentFields):
    name: str | None = None


class _Call(Struct, gc=False):
    id: str | None = None
    function: _Function | None = None


class _Message(Struct, gc=False):
    tool_calls: list[_Call] | None = None
    thinking: Raw = ABSENT
    content: Raw = ABSENT


class _Chunk(Struct, gc=False):
    model: str | None = None
    message: _Message | None = None
    done: bool | None = None
    done_reason: str | None = None
    error: Raw = ABSENT
    prompt_eval_count: Raw = NULL
    eval_count: Raw = NULL


_CHUNK = msgspec.json.Decoder(_Chunk)


class OllamaReader(Reader):
    def read(self, event: bytes | Raw) -> bool:
        chunk = decode_tolerantly(_CHUNK, event)
        if (chunk.done is None and chunk.message is None) or holds_something(chunk.error):
            return False
        self.sink.identify(chunk.model, None, opens=False)
        choice = self.sink.choice(0)
        if chunk.message and self.sink.wants_text:
            choice.say("reasoning", text_in(chunk.message.thinking), 0)
            choice.say("text", text_in(chunk.message.content), 0)
        for call in (chunk.message and chunk.message.tool_calls) or ():
            function = call.function or _Function()
            draft = choice.open_call(call.id or "", function.name or "")
            draft.arguments.feed(argument_text(function.arguments))
            draft.parsed_whole = bool(chunk.done) and is_object(function.arguments)
            function.note_misnamed(draft, "arguments")
        if chunk.done:
            usage = {"input_tokens": chunk.prompt_eval_count, "output_tokens": chunk.eval_count}
            self.sink.count(as_object(usage))
            finish_with(choice, chunk.done_reason or "stop")  # older servers give no reason
            self.sink.terminate()
        return True


def _recognizes(outline: Outline) -> bool:
    keys = outline.fields.keys()
    return not outline.type and len(keys & {"done", "message", "model"}) > 1 and "error" not in keys


def _tokens(counts: Mapping[str, int]) -> tuple[int, int]:
    return counts["input_tokens"], counts["output_tokens"]


DIALECT = Dialect("ollama-native", _recognizes, OllamaReader, _tokens, ids_optional=True)
