"""The items of a response that are no calls. Each is told in deltas, whole, and in the final list.

Items are known by their position, since proxies rotate ids. A text part's `opaque` has the fields
of its `message` item.
"""

from collections.abc import Hashable, Sequence

from msgspec import Raw, Struct

from toolwire_codecs.calls import Draft
from toolwire_codecs.dialect import ABSENT, ChoiceSink
from toolwire_codecs.replies import (
    Members,
    Words,
    as_object,
    items_in,
    members_in,
    text_in,
    without,
)

TEXT_DELTAS: dict[str | None, Words] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
}
_KINDS: dict[str, Words] = {"message": "text", "reasoning": "reasoning"}
_MAX_REMEMBERED = 10_000
_BREAK = "\n\n"


class ReplyEvent(Struct, gc=False):
    type: str | None = None
    sequence_number: int | None = None
    output_index: int | None = None
    content_index: Raw = ABSENT
    summary_index: Raw = ABSENT


class Reply:
    def __init__(self, choice: ChoiceSink) -> None:
        self._choice = choice
        # The parts that have been said: the number and the section of each one's latest delta.
        self._said: dict[tuple[Words, Hashable], tuple[int, int]] = {}
        self._lengths: dict[Hashable, int] = {}  # of the text parts, as they were said
        self._finished: set[int | None] = set()
        self._streamed = 0  # items

    def add(self, event: ReplyEvent, text: str) -> None:
        kind, number = TEXT_DELTAS[event.type], event.sequence_number or 0
        section = _position(event.summary_index or event.content_index)
        key = (event.output_index or 0, section if kind == "text" else 0)
        last_number, last_section = self._said.get((kind, key), (0, section))
        if text and not 0 < number <= last_number:
            self._say(
                kind, text if section == last_section else _BREAK + text, key, number, section
            )

    def read_item(self, body: Raw, index: int | None, *, done: bool) -> None:
        if index not in self._finished and len(self._finished) < _MAX_REMEMBERED:
            if done:
                self._finished.add(index)
            self._streamed += not done
            self._read(members_in(body), index or 0, done=done, heard=())

    def place(self, draft: Draft, body: Raw) -> None:
        if turn := self._choice.turn:
            item_id = members_in(body).get("id")
            turn.place(draft, {"id": item_id} if item_id and text_in(item_id) else None)

    def read_final(self, bodies: Sequence[Raw], calls: dict[int, Draft | None]) -> None:
        """`calls` are by position. The list replaces what was streamed, unless it is shorter."""
        others = [index for index in range(len(bodies)) if index not in calls]
        said = {kind for kind, _ in self._said}
        listed = [members_in(body) for body in bodies] if others or self._choice.turn else []
        kinds = {_KINDS.get(text_in(listed[index].get("type"))) for index in others}
        if not listed or len(others) < max(self._streamed, len(self._finished)) or said - kinds:
            return
        if turn := self._choice.turn:
            turn.clear()
        self._said.clear()
        for index, item in enumerate(listed):
            draft = calls.get(index)
            if index not in calls or (draft and draft.dropped):
                self._read(item, index, done=True, heard=tuple(said))
            elif draft:
                self.place(draft, bodies[index])

    def _read(self, item: Members, index: int, *, done: bool, heard: Sequence[Words]) -> None:
        kind, turn = text_in(item.get("type")), self._choice.turn
        if not done:
            self._reserve(item, kind, index)
        elif kind == "message":
            opaque = {"message": as_object(without(item, "type", "role", "content"))}
            if text := text_in(item.get("content")):
                self._restate("text", text, (index, 0), heard)
            for position, part in enumerate(map(members_in, items_in(item.get("content")))):
                text, key = text_in(part.get("text") or part.get("refusal")), (index, position)
                self._restate("text", text, key, heard)
                if turn:
                    citations = items_in(part.get("annotations"))
                    turn.keep("text", key, opaque=opaque, citations=citations)
        elif kind == "reasoning":
            sections = (*items_in(item.get("summary")), *items_in(item.get("content")))
            texts = (text_in(members_in(section).get("text")) for section in sections)
            self._restate("reasoning", _BREAK.join(filter(None, texts)), (index, 0), heard)
            if turn:
                signature = text_in(item.get("encrypted_content"))
                rest = {"summary": Raw(b"[]")} | without(item, "type", "encrypted_content")
                turn.keep("reasoning", (index, 0), signature=signature, opaque=rest)
        elif turn and kind:
            turn.take(index)
            turn.keep("native", index, opaque=item)

    def _reserve(self, item: Members, kind: str, index: int) -> None:
        """A later item may begin before this one has any text."""
        if (turn := self._choice.turn) and kind in _KINDS:
            label = {"id": item["id"]} if kind == "reasoning" and "id" in item else None
            turn.keep(_KINDS[kind], (index, 0), opaque=label)
        elif turn and kind:
            turn.add("native", index, "")

    def _restate(self, kind: Words, text: str, key: Hashable, heard: Sequence[Words]) -> None:
        if text and kind == "text" and self._lengths.get(key, len(text)) != len(text):
            self._choice.doubt_text("the provider gave two different accounts of the text")
        if text and kind not in heard and (kind, key) not in self._said:
            self._say(kind, text, key, 0, 0)
        elif text and (turn := self._choice.turn):
            turn.keep(kind, key, text=text)

    def _say(self, kind: Words, text: str, key: Hashable, number: int, section: int) -> None:
        if len(self._said) < _MAX_REMEMBERED:
            self._said[kind, key] = number, section
            if kind == "text":
                self._lengths[key] = self._lengths.get(key, 0) + len(text)
        self._choice.say(kind, text, key)


def _position(value: Raw) -> int:
    digits = bytes(value)
    return int(digits) if len(digits) < 10 and digits.isdigit() else 0
