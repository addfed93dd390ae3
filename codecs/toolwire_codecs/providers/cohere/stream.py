"""Cohere's v2 chat."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct

from toolwire_codecs.dialect import (
    ABSENT,
    ArgumentFields,
    BlockReader,
    Dialect,
    Outline,
    Sink,
    argument_text,
    describe_error,
    finish_with,
    holds_something,
    is_object,
)
from toolwire_codecs.finish_reasons import Outcome
from toolwire_codecs.json.raw import decode_tolerantly
from toolwire_codecs.providers.cohere.reply import Reply, ReplyFields
from toolwire_codecs.replies import members_in

_EVENTS = frozenset(
    f"{scope}-{step}"
    for scope in ("message", "content", "tool-plan", "tool-call", "citation")
    for step in ("start", "delta", "end")
)


class _Function(ArgumentFields):
    name: str | None = None


class _Call(Struct, gc=False):
    id: str | None = None
    function: _Function | None = None


class _Message(ReplyFields, gc=False):
    tool_calls: _Call | list[_Call] | None = None


class _Delta(Struct, gc=False):
    message: _Message | None = None
    usage: Raw = ABSENT
    finish_reason: str | int | None = None
    error: Raw = ABSENT


class _Event(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    index: int | None = None
    delta: _Delta | None = None
    message: _Message | None = None
    usage: Raw = ABSENT
    finish_reason: str | int | None = None


_EVENT = msgspec.json.Decoder(_Event)


class CohereReader(BlockReader):
    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._reply = Reply(self.choice)

    def read(self, event: bytes | Raw) -> bool:
        head = decode_tolerantly(_EVENT, event)
        delta = head.delta or _Delta()
        is_whole = head.type is None and head.message and head.finish_reason
        if is_whole or head.type == "message-start":
            self.sink.identify(None, head.id, opens=True)
        if self.sink.wants_text and (message := delta.message or head.message):
            self._reply.read((head.index or 0) if head.type else None, message)
        if delta.usage or head.usage:
            usage = members_in(delta.usage or head.usage)
            self.sink.count(usage.get("tokens") or usage.get("billed_units", ABSENT))
        match head.type:
            case "tool-call-delta":
                for call in _calls(delta.message):
                    if call.function:
                        self.append_from(head.index, call.function, "arguments")
            case "tool-call-start":
                for call in _calls(delta.message):
                    self._start(head.index, call)
            case "tool-call-end":
                self.stop(head.index)
            case "message-end":
                if holds_something(delta.error):
                    self.sink.fail(Outcome.ERROR, describe_error(delta.error))
                self._finish(delta.finish_reason)
            case None if is_whole:
                for index, call in enumerate(_calls(head.message)):
                    self._start(index, call, whole=True)
                self._finish(head.finish_reason)
            case other:
                return other in _EVENTS
        return True

    def _start(self, index: int | None, call: _Call, *, whole: bool = False) -> None:
        function = call.function or _Function()
        draft = self.start_call(index, call.id or "", function.name or "")
        draft.arguments.feed(argument_text(function.arguments))
        draft.parsed_whole = whole and is_object(function.arguments)
        function.note_misnamed(draft, "arguments")

    def _finish(self, reason: str | int | None) -> None:
        finish_with(self.choice, reason)
        self.sink.terminate()


def _calls(message: _Message | None) -> list[_Call]:
    calls = message.tool_calls if message else None
    return [calls] if isinstance(calls, _Call) else calls or []


def _recognizes(outline: Outline) -> bool:
    if outline.type:
        return outline.type in _EVENTS
    return outline.fields.keys() >= {"message", "finish_reason"}


def _tokens(counts: Mapping[str, int]) -> tuple[int, int]:
    return counts["input_tokens"], counts["output_tokens"]


DIALECT = Dialect("cohere-v2", _recognizes, CohereReader, _tokens)
