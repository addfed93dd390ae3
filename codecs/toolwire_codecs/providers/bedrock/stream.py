"""Amazon Bedrock: Converse, whose events are single-key objects, and InvokeModel's chunks."""

import re
from base64 import b64decode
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
    Wrapping,
    finish_with,
    value_text,
)
from toolwire_codecs.json.raw import decode_tolerantly, members, string
from toolwire_codecs.providers.bedrock.reply import Reply
from toolwire_codecs.replies import items_in, members_at, members_in, text_in

_KEYS = frozenset(
    ("messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop")
)


class _ToolUse(ArgumentFields, rename="camel"):
    tool_use_id: str | None = None
    name: str | None = None
    type: str | None = None


class _Block(Struct, gc=False, rename="camel"):
    tool_use: _ToolUse | None = None
    text: Raw = ABSENT


class _BlockEvent(Struct, gc=False, rename="camel"):
    content_block_index: int | None = None
    delta: _Block | None = None
    start: _Block | None = None


class _MessageStop(Struct, gc=False, rename="camel"):
    stop_reason: str | int | None = None


class _Message(Struct, gc=False):
    content: list[_Block] | None = None


class _Output(Struct, gc=False):
    message: _Message | None = None


class _Event(Struct, gc=False, rename="camel"):
    content_block_delta: _BlockEvent | None = None
    content_block_start: _BlockEvent | None = None
    content_block_stop: _BlockEvent | None = None
    message_start: _Message | None = None
    message_stop: _MessageStop | None = None
    output: _Output | None = None
    usage: Raw = ABSENT
    metadata: Raw = ABSENT
    stop_reason: str | int | None = None


_EVENT = msgspec.json.Decoder(_Event)
_CHUNK_START = re.compile(rb'\{\s*"(?:chunk|bytes|p)"')


class BedrockReader(BlockReader):
    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._reply = Reply(self.choice)

    def read(self, event: bytes | Raw) -> bool:
        head = decode_tolerantly(_EVENT, event)
        if block := head.content_block_delta:
            if block.delta and (use := block.delta.tool_use):
                self.append_from(block.content_block_index, use, "input")
            if block.delta and self.sink.wants_text:
                self._read_reply(block.content_block_index, block.delta, event)
        elif block := head.content_block_start:
            if block.start and block.start.tool_use:
                self._start(block.content_block_index, block.start.tool_use)
            if self.choice.turn and not (block.start and _is_call(block.start)):
                start = members_at(event, "contentBlockStart", "start")
                self._reply.start(block.content_block_index, start)
        elif block := head.content_block_stop:
            self.stop(block.content_block_index)
            self._reply.stop(block.content_block_index)
        elif head.message_start:
            self.sink.identify(None, None, opens=True)
        elif head.message_stop:
            self._finish(head.message_stop.stop_reason)
        elif head.output and head.output.message:
            self.sink.identify(None, None, opens=True)
            self.sink.count(head.usage)
            message = members_at(event, "output", "message") if self.sink.wants_text else {}
            bodies = items_in(message.get("content"))
            for index, part in enumerate(head.output.message.content or ()):
                if part.tool_use:
                    self._start(index, part.tool_use, whole=True)
                if bodies and not _is_call(part):
                    self._reply.read_block(index, members_in(bodies[index]))
            self._finish(head.stop_reason)
        else:
            self.sink.count(members_in(head.metadata).get("usage", ABSENT))
            return False
        return True

    def _read_reply(self, index: int | None, delta: _Block, event: bytes | Raw) -> None:
        if text := text_in(delta.text):
            self._reply.say(index, text)
        elif not (delta.tool_use and index in self.calls):
            self._reply.read_block(index, members_at(event, "contentBlockDelta", "delta"))

    def _start(self, index: int | None, use: _ToolUse, *, whole: bool = False) -> None:
        if use.type == "server_tool_use":
            self.start_provider_run(index, use.name)
            return
        draft = self.start_call(index, use.tool_use_id or "", use.name or "")
        draft.parsed_whole = whole
        use.note_misnamed(draft, "input")
        if use.type and use.type != "tool_use":
            draft.refuse_kind(use.type)
        if use.input and bytes(use.input) not in (b'""', b"null"):
            draft.arguments.feed(value_text(use.input))

    def _finish(self, reason: str | int | None) -> None:
        finish_with(self.choice, reason)
        self.sink.terminate()


def _is_call(block: _Block) -> bool:
    return block.tool_use is not None and block.tool_use.type != "server_tool_use"


def _tokens(counts: Mapping[str, int]) -> tuple[int, int]:
    cached = counts["cacheReadInputTokens"] + counts["cacheWriteInputTokens"]
    return counts["inputTokens"] + cached, counts["outputTokens"]


def _recognizes(outline: Outline) -> bool:
    keys = outline.fields.keys()
    return not keys.isdisjoint(_KEYS) or keys >= {"output", "stopReason"}


def _unwrap(event: bytes) -> bytes | None:
    """InvokeModel streams the model's own events, as `{"chunk": {"bytes": BASE64}}`."""
    fields = members(event)
    # boto3 gives the frame's payload under `chunk`. `p` is padding.
    is_chunk = bytes(fields.get("chunk", ABSENT)).startswith(b"{")
    payload = members(fields["chunk"]) if is_chunk else fields
    value = bytes(payload.get("bytes", ABSENT))
    if value.startswith(b'"'):
        text = string(value)
        # Those who log boto3's events often decode the bytes first.
        inside = text.encode() if text.startswith("{") else b64decode(text, validate=True)
        if inside.strip():
            return inside
    elif not (payload.keys() <= {"bytes", "p"} and (value or is_chunk)):
        return None
    # boto3 makes bad base64 into no bytes, and to pass over that would lose a fragment unseen.
    raise ValueError("a Bedrock chunk holds no event")


DIALECT = Dialect(
    "bedrock-converse",
    _recognizes,
    BedrockReader,
    _tokens,
    usage_comes_last=True,
    wrapping=Wrapping(_CHUNK_START, _unwrap),
)
