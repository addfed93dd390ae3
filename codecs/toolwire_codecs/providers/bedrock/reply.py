"""The blocks of a Converse message that are no calls."""

from collections.abc import Hashable

from msgspec import Raw

from toolwire_codecs.dialect import ChoiceSink
from toolwire_codecs.replies import Members, as_object, items_in, members_in, text_in


class Reply:
    def __init__(self, choice: ChoiceSink) -> None:
        self._choice = choice
        self._stops = 0  # text has no start, and some servers give every block one number
        # The provider's own call or result that is streaming: its key, its kind and its start.
        self._native: tuple[Hashable, str, Raw] | None = None

    def say(self, index: int | None, text: str) -> None:
        self._choice.say("text", text, (self._stops, index))

    def read_block(self, index: int | None, block: Members) -> None:
        """A whole block, or a delta."""
        choice, key = self._choice, (self._stops, index)
        turn = choice.turn
        if "text" in block:
            self.say(index, text_in(block["text"]))
        elif reasoning := members_in(block.get("reasoningContent")):
            thought = members_in(reasoning.get("reasoningText")) or reasoning
            if turn and (redacted := text_in(reasoning.get("redactedContent"))):
                turn.keep("reasoning", key, signature=redacted)
                return
            choice.say("reasoning", text_in(thought.get("text")), key)
            if turn and (signature := text_in(thought.get("signature"))):
                turn.add("reasoning", key, "")  # with no text it would pass for redacted
                turn.keep("reasoning", key, signature=signature)
        elif cited := members_in(block.get("citationsContent")):
            for piece in items_in(cited.get("content")):
                self.say(index, text_in(members_in(piece).get("text")))
            if turn:
                turn.keep("text", key, citations=items_in(cited.get("citations")))
        elif turn and "citation" in block:
            turn.keep("text", key, citations=[block["citation"]])
        elif turn and self._native and self._native[0] == key:
            turn.add("native", key, text_in(members_in(block.get("toolUse")).get("input")))
            for content in items_in(block.get("toolResult")):
                turn.add("native", key, f",{bytes(content).decode(errors='replace')}")
        elif turn and block:
            turn.keep("native", key, opaque=block)

    def start(self, index: int | None, block: Members) -> None:
        kind = next((kind for kind in ("toolUse", "toolResult") if kind in block), None)
        if kind and (turn := self._choice.turn):
            self._native = (self._stops, index), kind, block[kind].copy()
            turn.add("native", self._native[0], "")

    def stop(self, index: int | None) -> None:
        key, native = (self._stops, index), self._native
        self._stops += 1
        if native and native[0] == key and (turn := self._choice.turn):
            (_, kind, start), self._native = native, None
            text = turn.take(key)
            rest = (
                {"input": text or b"{}"} if kind == "toolUse" else {"content": b"[%b]" % text[1:]}
            )
            fields = members_in(start) | {name: Raw(value) for name, value in rest.items()}
            turn.keep("native", key, opaque={kind: as_object(fields)})
