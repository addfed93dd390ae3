"""OpenAI Chat Completions, and the many servers that look like it."""

from collections.abc import Mapping
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from toolwire_codecs.calls import Draft
from toolwire_codecs.dialect import (
    ABSENT,
    CALLS_PER_STEP,
    ArgumentFields,
    ChoiceSink,
    Dialect,
    Outline,
    Reader,
    Sink,
    argument_text,
    describe_error,
    finish_with,
    holds_something,
)
from toolwire_codecs.finish_reasons import ANNOUNCING_CALLS, Outcome, outcome_of, plain_reason
from toolwire_codecs.json.raw import NULL, decode_tolerantly
from toolwire_codecs.providers.openai_chat.reply import Reply, ReplyFields
from toolwire_codecs.replies import members_in

A = TypeVar("A")


class _Function(ArgumentFields, Generic[A]):
    name: str | None = None
    arguments: A = None  # type: ignore[assignment]


class _Custom(Struct, gc=False):
    name: str | None = None
    input: str | None = None


class _Entry(ArgumentFields, Generic[A]):
    index: int | Annotated[str, Meta(max_length=64)] | None = None
    id: str | int | None = None
    type: str | None = None
    function: _Function[A] | None = None
    custom: _Custom | None = None
    name: str | None = None  # a few servers leave out `function`, and put its fields here
    arguments: A = None  # type: ignore[assignment]
    extra_content: Raw = ABSENT


class _Message(ReplyFields, Generic[A], gc=False):
    tool_calls: list[_Entry[A]] | None = None
    role: str | None = None
    function_call: _Function[A] | None = None
    refusal: str | None = None


class _Choice(Struct, Generic[A], gc=False):
    index: int | None = 0
    delta: _Message[A] | None = None
    finish_reason: str | int | None = None
    native_finish_reason: Any = None  # the provider's own, beside a gateway's
    provider_specific_fields: Any = None  # where LiteLLM keeps that
    message: _Message[A] | None = None
    usage: Raw = ABSENT  # Moonshot's is here
    error: Raw = ABSENT


class _Chunk(Struct, Generic[A], gc=False):
    id: str | int | None = None
    choices: list[_Choice[A]] | None = None
    usage: Raw = ABSENT
    x_groq: Raw = ABSENT
    error: Raw = ABSENT


class _Head(Struct, gc=False):
    """What is read of a response's first chunk alone."""

    object: str | None = None
    model: str | None = None


class _DeltaFunction(_Function[str], kw_only=True, forbid_unknown_fields=True):
    arguments: str
    name: None = None
    args: None = None  # type: ignore[assignment]
    input: None = None  # type: ignore[assignment]
    parameters: None = None  # type: ignore[assignment]
    params: None = None  # type: ignore[assignment]


class _DeltaEntry(_Entry[None], kw_only=True, forbid_unknown_fields=True):
    index: int
    function: _DeltaFunction  # type: ignore[assignment]
    id: None = None
    custom: None = None
    name: None = None
    extra_content: None = None  # type: ignore[assignment]
    args: None = None  # type: ignore[assignment]
    input: None = None  # type: ignore[assignment]
    parameters: None = None  # type: ignore[assignment]
    params: None = None  # type: ignore[assignment]


class _DeltaMessage(_Message[None], forbid_unknown_fields=True):
    """A field that is not known may hold a call, which the stream must be able to report."""

    content: str | None = None  # type: ignore[assignment]
    reasoning: str | None = None  # type: ignore[assignment]
    reasoning_content: str | None = None  # type: ignore[assignment]
    reasoning_details: tuple[()] | None = None  # type: ignore[assignment]
    thinking_blocks: None = None  # type: ignore[assignment]
    annotations: tuple[()] | None = None  # type: ignore[assignment]
    extra_content: None = None  # type: ignore[assignment]
    audio: None = None
    provider_specific_fields: None = None
    tool_calls: tuple[_DeltaEntry] | None = None  # type: ignore[assignment]
    function_call: None = None
    refusal: None = None


class _DeltaChoice(_Choice[None], kw_only=True, forbid_unknown_fields=True):
    index: Literal[0]
    delta: _DeltaMessage
    native_finish_reason: None = None
    provider_specific_fields: None = None
    logprobs: None = None
    stop_reason: None = None
    matched_stop: None = None
    token_ids: None = None
    content_filter_results: dict[str, Raw] | None = None
    message: None = None
    usage: None = None  # type: ignore[assignment]
    error: None = None  # type: ignore[assignment]


class _DeltaChunk(_Chunk[None], kw_only=True):
    """Text, one more fragment of a call, or a finish reason. Nothing else decodes as this."""

    choices: tuple[_DeltaChoice]  # type: ignore[assignment]
    tool_calls: None = None
    x_groq: None = None  # type: ignore[assignment]
    error: None = None  # type: ignore[assignment]


_HEAD = msgspec.json.Decoder(_Head)
_TEXT_ARGUMENTS = msgspec.json.Decoder(_Chunk[str | None])
_ANY_ARGUMENTS = msgspec.json.Decoder(_Chunk[Raw])


def _decode_chunk(event: bytes | Raw) -> tuple[_Chunk[Any], bool]:
    """Any chunk or whole response with all `arguments` as text, and whether any came otherwise."""
    try:
        return decode_tolerantly(_TEXT_ARGUMENTS, event), False
    except msgspec.ValidationError:
        chunk: _Chunk[Any] = decode_tolerantly(_ANY_ARGUMENTS, event)
    for choice in chunk.choices or ():
        for message in filter(None, (choice.delta, choice.message)):
            entries = message.tool_calls or []
            holders: list[Any] = [*entries, *(e.function for e in entries), message.function_call]
            for holder in filter(None, holders):
                holder.arguments = argument_text(holder.arguments or b"")
    return chunk, True


class ChatReader(Reader):
    delta_decoder = msgspec.json.Decoder(_DeltaChunk)

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._choices: dict[int | None, ChoiceSink] = {}
        self._replies: dict[ChoiceSink, Reply] = {}
        self._plain_id: str | None = None  # `_steady_id`, once `read_delta` can miss nothing
        self._streams_first = False  # deltas have come, and so has choice 0
        self._first_choice: ChoiceSink
        self._first_reply: Reply
        self._whole = self._has_deltas = self._has_objects = False
        self._last_id: str | None = None
        self._steady_id: str | None = None  # the first that two chunks in a row have had

    def read_delta(self, event: _DeltaChunk) -> bool:
        if (event.id or "") != self._plain_id and not self._steadies(event.id):
            return False
        (part,) = event.choices
        first, delta = self._first_choice, part.delta
        if delta.tool_calls:
            (entry,) = delta.tool_calls
            if entry.index != first.steady_index:
                return False
            first.steady_text.feed(entry.function.arguments)
        if (delta.content or delta.reasoning_content or delta.reasoning) and self.sink.wants_text:
            self._first_reply.say(delta.reasoning_content, delta.reasoning, delta.content)
        if event.usage and event.usage != NULL:
            self.sink.count(event.usage)
        if part.finish_reason:
            _finish(first, part.finish_reason)
        return True

    def _steadies(self, response_id: str | int | None) -> bool:
        """What `read` would make of a second chunk with the first one's id."""
        if self._steady_id or not (self._streams_first and response_id == self._last_id):
            return False
        self._plain_id = self._steady_id = self._last_id
        return True

    def read_deltas(self, events: list[_DeltaChunk]) -> int:
        """A run of nothing but text is said at once, where its order is not kept."""
        plain_id = self._plain_id
        if plain_id and self._first_choice.steady_words:
            said = [
                part.delta
                for event in events
                if event.id == plain_id and (not event.usage or event.usage == NULL)
                for part in event.choices
                if not (part.delta.tool_calls or part.finish_reason)
            ]
            if len(said) == len(events):
                thought = "".join([each.reasoning_content or each.reasoning or "" for each in said])
                self._first_reply.say(thought, None, "".join([each.content or "" for each in said]))
                return len(events)
        return super().read_deltas(events)

    @staticmethod
    def glance(event: _DeltaChunk) -> tuple[str, str | None] | None:
        (part,) = event.choices
        if part.finish_reason or part.delta.role:
            return None
        entries = part.delta.tool_calls
        return str(event.id or ""), entries[0].function.arguments if entries else None

    def read(self, event: bytes | Raw) -> bool:
        chunk, self._has_objects = _decode_chunk(event)
        self._count(chunk)
        if chunk.choices is None:
            return False
        response_id = str(chunk.id or "")
        if not self._choices:
            self._identify(decode_tolerantly(_HEAD, event), response_id, chunk.choices)
        self._follow_id(response_id, chunk.choices)
        for part in chunk.choices:
            choice = self._choices.get(part.index) or self._add_choice(part.index)
            delta, message = part.delta, part.message
            self._has_deltas |= delta is not None
            if self.sink.wants_text:
                self._read_reply(choice, part)
            if message or (delta and (delta.tool_calls or delta.function_call)):
                self._read_calls(choice, part)
            if (delta and delta.refusal) or (message and message.refusal):
                choice.finish(Outcome.FILTERED, "refusal")
            if part.error and holds_something(part.error):
                choice.finish(Outcome.ERROR, describe_error(part.error))
            if part.finish_reason:
                _finish(choice, part.finish_reason)
            if part.native_finish_reason or part.provider_specific_fields:
                _finish_natively(choice, part)
        self._streams_first = self._has_deltas and 0 in self._choices
        self._plain_id = self._steady_id if self._streams_first else None
        if chunk.error and holds_something(chunk.error):
            self.sink.fail(Outcome.ERROR, describe_error(chunk.error))
            self.sink.terminate()
        elif self._whole:
            self.sink.terminate()
        return True

    def _identify(self, head: _Head, response_id: str, parts: list[_Choice[Any]]) -> None:
        opens = False
        for part in parts:
            self._whole |= _is_whole(part, head.object)
            # Some servers send the role on every chunk, even on those after the finish reason.
            if (delta := part.delta) and delta.role and not part.index:
                opens |= bool(delta.tool_calls) or not part.finish_reason
        self.sink.identify(head.model, response_id, opens=opens or self._whole)

    def _follow_id(self, response_id: str, parts: list[_Choice[Any]]) -> None:
        """A first call under a new id, from a server that keeps its id, is a second response."""
        if not self._steady_id:
            self._steady_id = response_id if response_id == self._last_id else None
            self._last_id = response_id
        elif response_id != self._steady_id and response_id:
            entries = (entry for part in parts for entry in _entries(part.delta or part.message))
            if any(entry.id and not entry.index and _name_and_text(entry)[0] for entry in entries):
                self.sink.identify(None, response_id, opens=True)

    def _add_choice(self, index: int | None) -> ChoiceSink:
        choice = self._choices[index] = self.sink.choice(index or 0)
        reply = self._replies.setdefault(choice, Reply(choice))
        if index == 0:
            self._first_choice, self._first_reply = choice, reply
        return choice

    def _count(self, chunk: _Chunk[Any]) -> None:
        for part in chunk.choices or ():
            if part.usage:
                self.sink.count(part.usage)
        if chunk.x_groq:
            self.sink.count(members_in(chunk.x_groq).get("usage", ABSENT))
        if chunk.usage:
            self.sink.count(chunk.usage)

    def _read_reply(self, choice: ChoiceSink, part: _Choice[Any]) -> None:
        reply = self._replies[choice]
        told = part.message if self._whole or not self._has_deltas else part.delta
        if told:
            reply.read(told)
            if told.refusal:
                choice.say("text", told.refusal, "refusal")
        # Beside deltas `message` is a copy, unless they had no text.
        if part.message and part.message is not told and part.finish_reason and not reply.has_text:
            reply.read(ReplyFields(part.message.content))

    def _read_calls(self, choice: ChoiceSink, part: _Choice[Any]) -> None:
        if self._whole:
            for entry in _entries(part.message):
                name, text = _name_and_text(entry)
                draft = choice.open_call(str(entry.id or ""), name)
                _describe(draft, entry)
                draft.arguments.feed(text)
                draft.parsed_whole = self._has_objects
            return
        for entry in _entries(part.delta if self._has_deltas else part.message):
            if (merged := _merge_entry(choice, entry)) and self._has_objects:
                merged.parsed_whole = True
        if self._has_deltas and part.message:
            copies = _entries(part.message)
            self.sink.spend(len(copies) * len(choice.drafts) // CALLS_PER_STEP)
            _keep_copies(choice, copies)


def _finish(choice: ChoiceSink, reason: str | int) -> None:
    reason = reason.lower() if isinstance(reason, str) else reason
    finish_with(choice, reason, early=reason == "stop")


def _finish_natively(choice: ChoiceSink, part: _Choice[Any]) -> None:
    """The provider's own reason counts where it is worse than clean, and never makes it so."""
    fields = part.provider_specific_fields
    nested = fields.get("native_finish_reason") if isinstance(fields, dict) else None
    reason = plain_reason(part.native_finish_reason or nested)
    announces = part.finish_reason and reason in ANNOUNCING_CALLS and not choice.drafts
    if announces or outcome_of(reason) > Outcome.UNKNOWN:
        finish_with(choice, reason)


def _is_whole(part: _Choice[Any], kind: str | None) -> bool:
    """Some servers label their chunks as whole responses, and send `message` beside `delta`."""
    if part.message is None or kind == "chat.completion.chunk" or _entries(part.delta):
        return False
    return bool(part.finish_reason) or (kind == "chat.completion" and part.delta is None)


def _entries(message: _Message[Any] | None) -> list[_Entry[Any]]:
    if message is None:
        return []
    return message.tool_calls or (
        [_Entry(function=message.function_call)] if message.function_call else []
    )


def _keep_copies(choice: ChoiceSink, entries: list[_Entry[Any]]) -> None:
    """Some servers send the whole message so far beside each delta, or beside the last."""
    unclaimed = list(choice.drafts) if entries else []
    listed = {str(entry.id) for entry in entries if entry.id}
    for position, entry in enumerate(entries):
        (name, text), call_id = _name_and_text(entry), str(entry.id or "")
        same_id = (draft for draft in unclaimed if call_id and draft.id == call_id)
        same_name = (d for d in unclaimed if d.id not in listed and name in (d.name, ""))
        if draft := next(same_id, None) or next(same_name, None):
            unclaimed.remove(draft)
        elif draft := choice.merge(
            position if entry.index is None else entry.index, call_id, name, ""
        ):
            _describe(draft, entry)
        if draft and text:
            draft.copy = text


def _merge_entry(choice: ChoiceSink, entry: _Entry[Any]) -> Draft | None:
    function = entry.function
    if function and not (entry.custom or entry.extra_content or entry.name or entry.arguments):
        name, text = function.name or "", function.arguments or ""
        draft = choice.merge(entry.index, str(entry.id or ""), name, text)
        if draft and text in ("", "{}"):
            _describe(draft, entry)
        return draft
    name, text = _name_and_text(entry)
    if _free_text(entry) and name and text:
        # The call must be known as free text before any of its input is scanned as JSON.
        if draft := choice.merge(entry.index, str(entry.id or ""), name, ""):
            _describe(draft, entry)
            draft.arguments.feed(text)
        return draft
    if draft := choice.merge(entry.index, str(entry.id or ""), name, text):
        _describe(draft, entry)
    return draft


def _free_text(entry: _Entry[Any]) -> _Custom | None:
    return entry.custom if entry.custom and (entry.custom.name or entry.custom.input) else None


def _unknown_kind(entry: _Entry[Any]) -> str:
    known = entry.function or entry.custom or entry.type in ("function", "custom")
    return "" if known else entry.type or ""


def _name_and_text(entry: _Entry[Any]) -> tuple[str, str]:
    if custom := _free_text(entry):
        return custom.name or "", custom.input or ""
    function = entry.function or entry
    name = function.name or entry.name or _unknown_kind(entry)
    return name, function.arguments or entry.arguments or ""


def _describe(draft: Draft, entry: _Entry[Any]) -> None:
    has_no_text = not _name_and_text(entry)[1]
    entry.note_misnamed(draft, "arguments", instead=has_no_text)
    if entry.function:
        entry.function.note_misnamed(draft, "arguments", instead=has_no_text)
    if entry.extra_content:
        draft.keep("extra_content", entry.extra_content)
    if _free_text(entry):
        draft.arguments.free_text = True
    elif kind := _unknown_kind(entry):
        draft.refuse_kind(kind)


def _recognizes(outline: Outline) -> bool:
    return "choices" in outline.fields


def _tokens(counts: Mapping[str, int]) -> tuple[int, int]:
    """Some servers count cached input, and others reasoning, only in the total."""
    prompt, completion = counts["prompt_tokens"], counts["completion_tokens"]
    rest = max(counts["total_tokens"] - prompt - completion, 0) if prompt else 0
    if rest == counts["cache_read_input_tokens"] + counts["cache_creation_input_tokens"]:
        return prompt + rest, completion
    return prompt, completion + rest


DIALECT = Dialect("openai-chat", _recognizes, ChatReader, _tokens, chunked=True)
