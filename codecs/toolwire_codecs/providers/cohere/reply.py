"""A Cohere message's text, thinking, tool plan and citations."""

from msgspec import Raw, Struct

from toolwire_codecs.dialect import ABSENT, ChoiceSink
from toolwire_codecs.replies import items_in, members_in, text_in


class ReplyFields(Struct, gc=False):
    content: Raw = ABSENT
    tool_plan: Raw = ABSENT
    citations: Raw = ABSENT


class Reply:
    def __init__(self, choice: ChoiceSink) -> None:
        self._choice = choice
        self._text_key: int | None = None

    def read(self, index: int | None, message: ReplyFields) -> None:
        """A delta has one block and one citation where a whole message has lists."""
        choice = self._choice
        for position, block in enumerate(map(members_in, _listed(message.content))):
            key = position if index is None else index
            choice.say("reasoning", text_in(block.get("thinking")), key)
            if text := text_in(block.get("text")):
                self._text_key = key
                choice.say("text", text, key)
        choice.say("reasoning", text_in(message.tool_plan), "tool_plan")
        if (turn := choice.turn) and (citations := _listed(message.citations)):
            turn.keep("text", self._text_key or 0, citations=citations)


def _listed(value: Raw) -> list[Raw]:
    return [value] if bytes(value).startswith(b"{") else items_in(value)
