"""Anthropic Messages."""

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

_EVENTS = frozenset(
    f"{scope}_{step}"
    for scope in ("message", "content_block")
    for step in ("start", "delta", "stop")
)
_PROVIDER_RUN = ("server_tool_use", "mcp_tool_use")


class _Delta(Struct, gc=False):
    partial_json: str | None = None
    stop_reason: str | None = None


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
    stop_reason: str | None = None


class _Event(Struct, gc=False):
    type: str | None = None
    index: int | None = None
    delta: _Delta | None = None
    content_block: _Block | None = None
    message: Raw = ABSENT
    incomplete: bool | None = None


class _BlockDelta(_Event, kw_only=True):
    type: Literal["content_block_delta"]
    delta: _Delta


_EVENT = msgspec.json.Decoder(_Event)
_MESSAGE = msgspec.json.Decoder(_Message)


class AnthropicReader(BlockReader):
    delta_decoder = msgspec.json.Decoder(_BlockDelta)

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._drafts: dict[Draft, None] = {}

    def read_delta(self, event: _BlockDelta) -> bool:
        text, draft = event.delta.partial_json, self.running(event.index)
        if text is None or draft is None:
            return text is None and draft is None
        draft.arguments.feed(text)
        return True

    def read(self, event: bytes | Raw) -> bool:
        head = decode_tolerantly(_EVENT, event)
        match head.type:
            case "content_block_delta":
                if head.delta is None or head.delta.partial_json is None:
                    self.pass_over(head.index)
                elif head.delta.partial_json:
                    self.append(head.index, head.delta.partial_json)
            case "content_block_start":
                self._start_block(head.index, head.content_block or _Block())
            case "content_block_stop":
                if (draft := self.stop(head.index)) and head.incomplete:
                    draft.void = "the provider marked its block incomplete"
            case "message_delta":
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

    def _read_message(self, body: bytes | Raw) -> None:
        message = decode_tolerantly(_MESSAGE, body)
        self.sink.identify(message.model, message.id, opens=True)
        if isinstance(message.content, list):
            for index, block in enumerate(message.content):
                self._start_block(index, block, whole=True)
                self.stop(index)
        finish_with(self.choice, message.stop_reason)

    def _start_block(self, index: int | None, block: _Block, *, whole: bool = False) -> None:
        if block.type in _PROVIDER_RUN or (block.id or "").startswith("srvtoolu_"):
            self.start_provider_run(index, block.name)
        elif block.type.endswith("tool_use") or (block.id and block.name and block.input):
            self._start_call(index, block, whole=whole)
        elif block.type == "fallback":
            for draft in self._drafts:
                draft.void = "the provider fell back to another model after it"
        elif block.tool_use_id:
            for draft in self._drafts:
                draft.dropped |= draft.id == block.tool_use_id  # the provider ran it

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


DIALECT = Dialect("anthropic", _recognizes, AnthropicReader)
