"""Anthropic Messages."""

from collections.abc import Mapping
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from toolwire_codecs.calls import Draft
from toolwire_codecs.dialect import (
    ABSENT,
    ArgumentFields,
    BlockReader,
    Dialect,
    Outline,
    Sink,
    finish_with,
    value_text,
)
from toolwire_codecs.json.raw import decode_tolerantly
from toolwire_codecs.providers.anthropic import PROVIDER_RUN
from toolwire_codecs.providers.anthropic.reply import Reply, ReplyDelta
from toolwire_codecs.replies import items_in, members_in

_EVENTS = frozenset(
    f"{scope}_{step}"
    for scope in ("message", "content_block")
    for step in ("start", "delta", "stop")
)


class _Delta(ReplyDelta, gc=False):
    partial_json: str | None = None
    stop_reason: str | int | None = None


class _Block(ArgumentFields):
    type: str = ""
    id: str | None = None
    name: str | None = None
    caller: Raw = ABSENT
    toolset_name: str | None = None
    tool_use_id: str | None = None


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: list[_Block] | str | None = None
    usage: Raw = ABSENT
    stop_reason: str | int | None = None


class _Event(Struct, gc=False):
    type: str | None = None
    index: int | None = None
    delta: _Delta | None = None
    content_block: _Block | None = None
    message: Raw = ABSENT
    usage: Raw = ABSENT
    incomplete: bool | None = None


class _PlainDelta(_Delta, forbid_unknown_fields=True):
    """Text, reasoning or a fragment. A field that is not known may be a damaged one of these."""

    type: Literal["input_json_delta", "text_delta", "thinking_delta"] | None = None
    estimated_tokens: int | None = None
    text: str | None = None  # type: ignore[assignment]
    thinking: str | None = None  # type: ignore[assignment]
    signature: None = None  # type: ignore[assignment]
    citation: None = None  # type: ignore[assignment]
    content: None = None  # type: ignore[assignment]
    encrypted_content: None = None  # type: ignore[assignment]


class _BlockDelta(_Event, kw_only=True):
    type: Literal["content_block_delta"]
    delta: _PlainDelta


_EVENT = msgspec.json.Decoder(_Event)
_FIELDS = msgspec.json.Decoder(ArgumentFields)
_MESSAGE = msgspec.json.Decoder(_Message)


class AnthropicReader(BlockReader):
    delta_decoder = msgspec.json.Decoder(_BlockDelta)

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._drafts: dict[Draft, None] = {}
        self._reply = Reply(self.choice)

    def read_delta(self, event: _BlockDelta) -> bool:
        delta = event.delta
        if event.index in self.calls and (draft := self.running(event.index)):
            if delta.partial_json is None:
                return False
            draft.arguments.feed(delta.partial_json)
        elif delta.partial_json is not None:
            return False
        elif steady := self.choice.steady_words:
            if delta.text:
                steady["text"](delta.text)
            if delta.thinking:
                steady["reasoning"](delta.thinking)
        elif self.sink.wants_text:
            self._reply.say(event.index, delta.text or "", delta.thinking or "")
        return True

    def read_deltas(self, events: list[_BlockDelta]) -> int:
        """A run of nothing but text is said at once, where its order is not kept."""
        said = [
            e.delta for e in events if e.delta.partial_json is None and e.index not in self.calls
        ]
        if not self.choice.steady_words or len(said) < len(events):
            return super().read_deltas(events)
        text = "".join([delta.text or "" for delta in said])
        self._reply.say(None, text, "".join([delta.thinking or "" for delta in said]))
        return len(events)

    @staticmethod
    def glance(event: _BlockDelta) -> tuple[None, str | None]:
        return None, event.delta.partial_json

    def read(self, event: bytes | Raw) -> bool:
        head = decode_tolerantly(_EVENT, event)
        match head.type:
            case "content_block_delta":
                self._add(head.index, head.delta, event)
            case "content_block_start":
                is_call = self._start_block(head.index, head.content_block or _Block())
                if not is_call and self.sink.wants_text:
                    self._reply.start(head.index, members_in(event).get("content_block"))
            case "content_block_stop":
                self._reply.stop(head.index)
                if (draft := self.stop(head.index)) and head.incomplete:
                    draft.void = "the provider marked its block incomplete"
            case "message_delta":
                self.sink.count(head.usage)
                finish_with(self.choice, head.delta.stop_reason if head.delta else None)
            case "message_start":
                self._read_message(head.message or b"{}")
            case "message_stop":
                self.sink.terminate()
            case "message":
                self._read_message(event)
                self.sink.terminate()
            case other:
                return other == "ping"
        return True

    def _add(self, index: int | None, delta: _Delta | None, event: bytes | Raw) -> None:
        if delta and delta.partial_json:
            self.append(index, delta.partial_json)
            if index not in self.calls:
                self._reply.add_input(index, delta.partial_json)
            return
        if delta and index in self.calls:
            fields = decode_tolerantly(_FIELDS, members_in(event).get("delta", b"{}"))
            self.note_empty_delta(index, fields, "partial_json")
        if delta is None or delta.partial_json is None:
            self.pass_over(index)
            if delta and self.sink.wants_text:
                self._reply.add(index, delta)

    def _read_message(self, body: bytes | Raw) -> None:
        message = decode_tolerantly(_MESSAGE, body)
        self.sink.identify(message.model, message.id, opens=True)
        self.sink.count(message.usage)
        if isinstance(message.content, str):
            self.choice.say("text", message.content, "content")
        elif message.content:
            bodies = items_in(members_in(body).get("content")) if self.sink.wants_text else ()
            for index, block in enumerate(message.content):
                if not self._start_block(index, block, whole=True) and bodies:
                    self._reply.start(index, bodies[index])
                self.stop(index)
        finish_with(self.choice, message.stop_reason)

    def _start_block(self, index: int | None, block: _Block, *, whole: bool = False) -> bool:
        """True if it is a call."""
        if block.type in PROVIDER_RUN or (block.id or "").startswith("srvtoolu_"):
            self.start_provider_run(index, block.name)
        elif block.type.endswith("tool_use") or (block.id and block.name and block.input):
            self._start_call(index, block, whole=whole)
            return True
        elif block.type == "fallback":
            for draft in self.charged(self._drafts):
                draft.void = "the provider fell back to another model after it"
        elif block.tool_use_id:
            for draft in self.charged(self._drafts):
                if draft.id == block.tool_use_id:  # the provider ran it
                    draft.dropped = True
                    self._reply.keep_answered(draft)
        return False

    def _start_call(self, index: int | None, block: _Block, *, whole: bool) -> None:
        draft = self.start_call(index, block.id or "", block.name or "")
        self._drafts[draft] = None
        if block.type != "tool_use":
            draft.refuse_kind(block.type)
        # A streamed block starts with `{}` as a placeholder, unless the call comes whole.
        if block.input and (whole or bytes(block.input) not in (b"{}", b"null", b'""')):
            draft.copy = value_text(block.input)
        draft.parsed_whole = whole
        block.note_misnamed(draft, "input")
        draft.keep("caller", block.caller)
        if block.toolset_name:
            draft.namespace = block.toolset_name
            draft.keep("toolset_name", Raw(msgspec.json.encode(block.toolset_name)))


def _recognizes(outline: Outline) -> bool:
    return outline.type in _EVENTS or (outline.type == "message" and "content" in outline.fields)


def _tokens(counts: Mapping[str, int]) -> tuple[int, int]:
    cached = counts["cache_read_input_tokens"] + counts["cache_creation_input_tokens"]
    return counts["input_tokens"] + cached, counts["output_tokens"]


DIALECT = Dialect("anthropic", _recognizes, AnthropicReader, _tokens)
