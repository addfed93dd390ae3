"""The blocks of an Anthropic message that are no calls."""

from msgspec import Raw, Struct

from toolwire_codecs.calls import Draft
from toolwire_codecs.dialect import ABSENT, ChoiceSink
from toolwire_codecs.replies import (
    BlockKeys,
    as_string,
    items_in,
    members_in,
    text_in,
)


class ReplyDelta(Struct, gc=False):
    text: Raw = ABSENT
    thinking: Raw = ABSENT
    signature: Raw = ABSENT
    citation: Raw = ABSENT
    content: Raw = ABSENT  # of a compaction block, like the next
    encrypted_content: Raw = ABSENT


class Reply:
    def __init__(self, choice: ChoiceSink) -> None:
        self._choice = choice
        self._keys = BlockKeys()

    def start(self, index: int | None, body: Raw | None) -> None:
        block, key, turn = members_in(body), self._keys.start(index), self._choice.turn
        kind = text_in(block.get("type"))
        if kind == "text":
            if turn:
                turn.keep("text", key, citations=items_in(block.get("citations")))
            self._choice.say("text", text_in(block.get("text")), key)
        elif kind == "thinking":
            if turn:
                turn.keep("reasoning", key, text="", signature=text_in(block.get("signature")))
            self._choice.say("reasoning", text_in(block.get("thinking")), key)
        elif turn and kind == "redacted_thinking":
            turn.keep("reasoning", key, signature=text_in(block.get("data")))
        elif turn and kind:
            turn.keep("native", key, opaque=block)

    def say(self, index: int | None, text: str, thinking: str) -> None:
        self._choice.say("text", text, key := self._keys.of(index))
        self._choice.say("reasoning", thinking, key)

    def add(self, index: int | None, delta: ReplyDelta) -> None:
        self.say(index, text_in(delta.text), text_in(delta.thinking))
        if not (turn := self._choice.turn):
            return
        key = self._keys.of(index)
        if signature := text_in(delta.signature):
            turn.keep("reasoning", key, signature=signature)
        if members_in(delta.citation):
            turn.keep("text", key, citations=[delta.citation])
        for name in ("content", "encrypted_content"):
            if text_in(value := getattr(delta, name)):
                turn.keep("native", key, opaque={name: value})

    def add_input(self, index: int | None, text: str) -> None:
        """A fragment of the arguments of a tool that the provider runs."""
        if turn := self._choice.turn:
            turn.add("native", self._keys.of(index), text)

    def stop(self, index: int | None) -> None:
        if (turn := self._choice.turn) and (text := turn.take(key := self._keys.of(index))):
            turn.keep("native", key, opaque={"input": Raw(text)})

    def keep_answered(self, draft: Draft) -> None:
        """It looked like a call for the client until the provider gave its result."""
        if turn := self._choice.turn:
            text = "".join(draft.arguments.pieces) or draft.copy or "{}"
            block = {"type": "tool_use", "id": draft.id, "name": draft.name}
            opaque = {name: as_string(value) for name, value in block.items()}
            opaque["input"] = Raw(text.encode(errors="replace"))
            turn.keep("native", draft, opaque=opaque)
