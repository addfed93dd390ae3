"""A Chat message's text and reasoning, for which each server has its own field.

A reasoning part's `opaque` says how it goes back: in the string `field`, if that is not
`reasoning_content`; as a `detail` of `reasoning_details` or `thinking_blocks`; or as members of the
`message`.
"""

from collections.abc import Hashable
from operator import attrgetter

from msgspec import Raw, Struct

from toolwire_codecs.dialect import ABSENT, ChoiceSink
from toolwire_codecs.replies import (
    as_object,
    as_string,
    items_in,
    members_in,
    text_in,
    without,
)

_WORDED = ("", "text", "thinking")
_NOTHING = frozenset((b"null", b'""', b"[]"))


class ReplyFields(Struct, gc=False):
    content: Raw = ABSENT
    reasoning_content: Raw = ABSENT
    reasoning: Raw = ABSENT
    reasoning_details: Raw = ABSENT
    thinking_blocks: Raw = ABSENT  # LiteLLM's, with Claude's signatures
    annotations: Raw = ABSENT
    extra_content: Raw = ABSENT


_values_of = attrgetter(*ReplyFields.__struct_fields__)


class Reply:
    """One choice's."""

    def __init__(self, choice: ChoiceSink) -> None:
        self._choice = choice
        self.has_text = False
        self._details = 0
        self._named: tuple[Hashable, str] | None = None
        self._open_detail: object = None  # the labels of the detail that more text may follow
        self._worded_detail: Hashable = None  # the latest that had text

    def say(self, reasoning_content: str | None, reasoning: str | None, text: str | None) -> None:
        """The plain strings. Some servers send the same reasoning under both names."""
        steady = self._choice.steady_words
        if steady and reasoning_content and not self._worded_detail:
            steady["reasoning"](reasoning_content)
        elif thought := reasoning_content or reasoning:
            field = "reasoning_content" if reasoning_content else "reasoning"
            # Beside details that have text, the string only repeats it.
            if not self._worded_detail:
                self._choice.say("reasoning", thought, field)
            if self._worded_detail or not reasoning_content:
                self._name_field(self._worded_detail or field, field)
        if text:
            self.has_text = True
            steady["text"](text) if steady else self._choice.say("text", text, "content")

    def read(self, message: ReplyFields) -> None:
        if _NOTHING.issuperset(map(bytes, filter(None, _values_of(message)))):
            return
        for detail in items_in(message.reasoning_details) or items_in(message.thinking_blocks):
            self._read_detail(detail)
        text = text_in(message.content)
        self.say(text_in(message.reasoning_content), text_in(message.reasoning), text)
        for part in () if text else items_in(message.content):
            self._read_part(part)
        if turn := self._choice.turn:
            if citations := items_in(message.annotations):
                turn.keep("text", "content", citations=citations)
            if members_in(message.extra_content):
                fields = as_object({"extra_content": message.extra_content})
                turn.keep("reasoning", "message", opaque={"message": fields})

    def _read_detail(self, body: Raw) -> None:
        detail = members_in(body)
        text = text_in(detail.get("text") or detail.get("summary") or detail.get("thinking"))
        signature = text_in(detail.get("signature") or detail.get("data"))
        if not (text or signature):
            return
        labels = hash((bytes(detail.get("type", ABSENT)), bytes(detail.get("index", ABSENT))))
        self._details += labels != self._open_detail
        self._open_detail = None if signature else labels
        key = "detail", self._details
        if text:
            self._worded_detail = key
            self._choice.say("reasoning", text, key)
        if turn := self._choice.turn:
            rest = as_object(without(detail, "text", "summary", "thinking", "signature", "data"))
            turn.keep("reasoning", key, signature=signature, opaque={"detail": rest})

    def _read_part(self, body: Raw) -> None:
        part = members_in(body)
        if thinking := part.get("thinking"):
            pieces = (members_in(piece).get("text") for piece in items_in(thinking))
            if text := text_in(thinking) or "".join(map(text_in, pieces)):
                self._choice.say("reasoning", text, "content")
                self._name_field("content", "content")
        elif text := text_in(part.get("text")):
            self.say(None, None, text)
        elif (turn := self._choice.turn) and text_in(part.get("type")) not in _WORDED:
            self._details += 1
            turn.keep("native", self._details, opaque=part)

    def _name_field(self, key: Hashable, field: str) -> None:
        if (turn := self._choice.turn) and self._named != (key, field):
            self._named = key, field
            turn.keep("reasoning", key, opaque={"field": as_string(field)})
