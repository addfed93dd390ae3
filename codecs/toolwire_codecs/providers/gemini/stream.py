"""Gemini and Vertex `generateContent`, in the API's spelling or the SDK's snake_case."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from toolwire_codecs.calls import Draft, truncated
from toolwire_codecs.dialect import (
    ABSENT,
    ArgumentFields,
    ChoiceSink,
    Dialect,
    Outline,
    Reader,
    Sink,
    describe_error,
    finish_with,
    holds_something,
    value_text,
)
from toolwire_codecs.findings import Fault
from toolwire_codecs.finish_reasons import Outcome, plain_reason
from toolwire_codecs.json.raw import decode_tolerantly
from toolwire_codecs.json.values import decode, encode_sorted
from toolwire_codecs.providers.gemini.partial_arguments import PartialArg, PartialArguments
from toolwire_codecs.providers.gemini.reply import Reply, parts_of
from toolwire_codecs.replies import items_in, members_in, text_in


class _FunctionCall(ArgumentFields, rename="camel"):
    name: str | None = None
    id: str | None = None
    partial_args: list[PartialArg] | None = None
    will_continue: bool | None = None
    snake_partial_args: list[PartialArg] | None = msgspec.field(default=None, name="partial_args")
    snake_will_continue: bool | None = msgspec.field(default=None, name="will_continue")


class _Part(Struct, gc=False, rename="camel"):
    function_call: _FunctionCall | None = None
    thought_signature: Raw = ABSENT
    text: Raw = ABSENT
    thought: Raw = ABSENT
    snake_call: _FunctionCall | None = msgspec.field(default=None, name="function_call")
    snake_signature: Raw = msgspec.field(default=ABSENT, name="thought_signature")


class _Content(Struct, gc=False):
    parts: list[_Part] | None = None


class _Candidate(Struct, gc=False, rename="camel"):
    content: _Content | None = None
    index: int | None = None
    finish_reason: str | int | None = None
    snake_reason: str | int | None = msgspec.field(default=None, name="finish_reason")


class _Feedback(Struct, gc=False, rename="camel"):
    block_reason: str | int | None = None
    snake_reason: str | int | None = msgspec.field(default=None, name="block_reason")


class _Chunk(Struct, gc=False, rename="camel"):
    candidates: list[_Candidate] | None = None
    prompt_feedback: _Feedback | None = None
    snake_feedback: _Feedback | None = msgspec.field(default=None, name="prompt_feedback")
    error: Raw = ABSENT
    usage_metadata: Raw = ABSENT
    snake_usage: Raw = msgspec.field(default=ABSENT, name="usage_metadata")


class _Head(Struct, gc=False, rename="camel"):
    response_id: str | None = None
    model_version: str | None = None
    snake_id: str | None = msgspec.field(default=None, name="response_id")
    snake_model: str | None = msgspec.field(default=None, name="model_version")


class _TextPart(Struct, gc=False, forbid_unknown_fields=True):
    text: str
    thought: bool = False


class _TextContent(Struct, gc=False):
    parts: tuple[_TextPart]


class _TextCandidate(Struct, gc=False, forbid_unknown_fields=True):
    content: _TextContent
    index: Literal[0] = 0


class _TextChunk(_Chunk, kw_only=True):
    """Text and nothing else. No other chunk decodes as this."""

    candidates: tuple[_TextCandidate]  # type: ignore[assignment]
    prompt_feedback: None = None
    snake_feedback: None = msgspec.field(default=None, name="prompt_feedback")
    error: None = None  # type: ignore[assignment]


_LONGEST_USAGE = 2000
_TRUE = Raw(b"true")
_EMPTY = blake2b(b"{}").digest()
_STANDARD_BASE64 = bytes.maketrans(b"-_", b"+/")


_CHUNK = msgspec.json.Decoder(_Chunk)
_HEAD = msgspec.json.Decoder(_Head)


class GeminiReader(Reader):
    delta_decoder = msgspec.json.Decoder(_TextChunk)

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._candidates: dict[int, _CandidateCalls] = {}
        self._response_id: str | None = None
        self._usage = ABSENT  # every chunk has one, so only the last is handed on

    def read_delta(self, event: _TextChunk) -> bool:
        first = self._candidates.get(0)
        if first is None or first.choice.drafts:
            return False
        if 4 < len(usage := event.usage_metadata or event.snake_usage) < _LONGEST_USAGE:
            self._usage = usage.copy()
        if self.sink.wants_text:
            (part,) = event.candidates[0].content.parts
            first.reply.say(part.text, thought=part.thought)
        return True

    def read(self, event: bytes | Raw) -> bool:
        chunk = decode_tolerantly(_CHUNK, event)
        if 4 < len(usage := chunk.usage_metadata or chunk.snake_usage) < _LONGEST_USAGE:
            self._usage = usage.copy()
        feedback = chunk.prompt_feedback or chunk.snake_feedback
        if chunk.candidates is None and feedback is None:
            return False
        first = self._candidates.get(0)
        if not self._candidates or (first and first.choice.drafts):
            self._identify(
                event, feedback is not None or any(map(_has_content, chunk.candidates or ()))
            )
        bodies = items_in(members_in(event).get("candidates")) if self.sink.keeps_turns else ()
        for position, candidate in enumerate(chunk.candidates or ()):
            self._read_candidate(
                position if candidate.index is None else candidate.index,
                candidate,
                bodies[position] if bodies else ABSENT,
            )
        if feedback and (reason := feedback.block_reason or feedback.snake_reason):
            self.sink.fail(Outcome.FILTERED, str(reason))
            self.sink.terminate()
        if chunk.error and holds_something(chunk.error):
            self.sink.fail(Outcome.ERROR, describe_error(chunk.error))
            self.sink.terminate()
        return True

    def close(self) -> None:
        self.sink.count(self._usage)
        for calls in self._candidates.values():
            calls.abandon_partial()

    def _identify(self, event: bytes | Raw, opens: bool) -> None:
        """For the first chunk, and for any after a call: that may be a second response."""
        head = decode_tolerantly(_HEAD, event)
        response_id = head.response_id or head.snake_id
        if not self._candidates or (response_id and response_id != self._response_id):
            self._response_id = response_id
            self.sink.identify(head.model_version or head.snake_model, response_id, opens=opens)

    def _read_candidate(self, number: int, candidate: _Candidate, body: Raw) -> None:
        calls = self._candidates.get(number)
        if calls is None:
            calls = self._candidates[number] = _CandidateCalls(self.sink.choice(number))
        reply, bodies = calls.reply, parts_of(body) if calls.choice.turn else ()
        for position, part in enumerate((candidate.content and candidate.content.parts) or ()):
            text = text_in(part.text) if self.sink.wants_text else ""
            if call := part.function_call or part.snake_call:
                reply.say(text, thought=part.thought == _TRUE)
                reply.end_part()
                for piece in call.partial_args or call.snake_partial_args or ():
                    self.sink.spend(5 + len(piece.json_path or piece.snake_path or "") // 2)
                calls.read(call, _signature(part))
            elif text:
                reply.say(text, _signature(part), thought=part.thought == _TRUE)
            elif bodies:
                reply.keep_native(bodies[position], _signature(part))
        if calls.choice.turn:
            reply.cite(body)
        if reason := plain_reason(candidate.finish_reason or candidate.snake_reason):
            calls.reason = reason[:100].upper()
            finish_with(calls.choice, calls.reason)


class _CandidateCalls:
    """One candidate's calls: whole parts, or one call at a time in partial arguments."""

    def __init__(self, choice: ChoiceSink) -> None:
        self.choice = choice
        self.reply = Reply(choice)
        self.reason = ""  # the finish reason, unless a new call came after it
        self._partial: PartialArguments | None = None
        self._last_partial: Draft | None = None
        self._by_id: dict[tuple[str, str], dict[object, Draft]] = {}

    def read(self, call: _FunctionCall, signature: Raw) -> None:
        pieces = call.partial_args or call.snake_partial_args or []
        goes_on = bool(call.will_continue or call.snake_will_continue)
        has_args = bool(call.args) and bytes(call.args) != b"null"
        partial = self._partial
        if partial is None or (call.name and not (call.id and call.id == partial.draft.id)):
            if not (call.name or pieces or holds_something(call.args)):
                return
            draft = self._open(call, continues=bool(pieces) or goes_on or not has_args)
            if not pieces and not goes_on:
                draft.keep("thoughtSignature", signature)
                draft.arguments.feed(value_text(call.args) if has_args else "")
                self._complete(draft)
                return
            partial = self._partial = PartialArguments(draft)
        partial.draft.keep("thoughtSignature", signature)
        if holds_something(call.args):
            partial.add_members(call.args)
        for piece in pieces:
            partial.add(piece)
        if not goes_on:
            self._partial, self._last_partial = None, partial.draft
            partial.flush()
            self._complete(partial.draft)

    def abandon_partial(self) -> None:
        if partial := self._partial:
            self._partial = None
            partial.flush()
            partial.draft.fault = partial.draft.fault or truncated("its closing part never came")

    def _open(self, call: _FunctionCall, *, continues: bool) -> Draft:
        draft = self.choice.open_call(call.id or "", call.name or "")
        call.note_misnamed(draft, "args")
        if self._partial and continues and self._partial.draft.name == call.name:
            for doubtful in (self._partial.draft, draft):
                doubtful.doubt("a part may begin a new call or go on with an unfinished one")
        elif self._last_partial and not call.name:
            self._last_partial.doubt("more arguments came after its closing part")
        self.abandon_partial()
        self._last_partial = None
        return draft

    def _complete(self, draft: Draft) -> None:
        draft.vouched = True
        reason, self.reason = self.reason, ""
        if not draft.id or draft.fault:
            return
        namesakes = self._by_id.setdefault((draft.id, draft.name), {})
        earlier = namesakes.setdefault(_identity(draft), draft)
        if earlier is not draft:
            earlier.note_repeat()
            earlier.opaque = draft.opaque | earlier.opaque
            draft.dropped = True
            if reason:
                self.reason = reason
                finish_with(self.choice, reason)
        elif len(namesakes) > 1 and (empty := namesakes.get(_EMPTY)):
            empty.doubt("its arguments may be those of the part with the same id and name")


def _identity(draft: Draft) -> object:
    """The same for two drafts if their arguments are the same value."""
    text = draft.arguments.text()
    decoded = text if isinstance(text, Fault) else decode(text or "{}", draft.arguments.max_depth)
    return draft if isinstance(decoded, Fault) else blake2b(encode_sorted(decoded.value)).digest()


def _signature(part: _Part) -> Raw:
    # The SDK dumps signatures as URL-safe base64; the provider sent the standard kind.
    return part.thought_signature or Raw(bytes(part.snake_signature).translate(_STANDARD_BASE64))


def _has_content(candidate: _Candidate) -> bool:
    parts = (candidate.content and candidate.content.parts) or ()
    return any(
        part.function_call or part.snake_call or holds_something(part.text) for part in parts
    )


def _recognizes(outline: Outline) -> bool:
    return not outline.fields.keys().isdisjoint(("candidates", "promptFeedback", "prompt_feedback"))


def _tokens(counts: Mapping[str, int]) -> tuple[int, int]:
    given = counts["promptTokenCount"] + counts["toolUsePromptTokenCount"]
    given += counts["prompt_token_count"] + counts["tool_use_prompt_token_count"]
    made = counts["candidatesTokenCount"] + counts["thoughtsTokenCount"]
    return given, made + counts["candidates_token_count"] + counts["thoughts_token_count"]


DIALECT = Dialect("gemini", _recognizes, GeminiReader, _tokens, chunked=True, ids_optional=True)
