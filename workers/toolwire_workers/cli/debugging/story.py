"""What each record did to a stream, noted while the engine runs."""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from toolwire.envelopes import CallEnvelope, EndEnvelope
from toolwire.streams.stream import Stream
from toolwire_codecs.calls import Draft
from toolwire_codecs.json.arguments import join_pieces

_FIRST_STEPS = 120
_LAST_STEPS = 60


class Step(Struct, frozen=True):
    """`quoted` is the model's or the provider's text."""

    line: int
    subject: str
    happened: str
    quoted: str | None = None


class Story:
    """Unless `full`, the middle of a long run of fragments is only counted. Decisions all stay."""

    def __init__(self, stream: Stream, full: bool) -> None:
        self.stream = stream
        self.calls: list[CallEnvelope] = []
        self.end: EndEnvelope | None = None
        self._full = full
        self._steps: list[tuple[int, Step]] = []
        self._last_fragments: deque[tuple[int, Step]] = deque(maxlen=_LAST_STEPS)
        self._count = 0
        self._calls: dict[Draft, _CallFacts] = {}
        self._said: dict[object, object] = {}
        self._numbered = 0

    @property
    def call_ids(self) -> set[str]:
        """As the provider gave them, and as the envelopes do."""
        given = {draft.id for draft in self._calls if draft.id}
        return given.union(*((envelope.id, envelope.call.id) for envelope in self.calls))

    def steps(self) -> Iterator[Step | int]:
        """In order. A number stands for that many fragments left out."""
        expected = 0
        for number, step in sorted([*self._steps, *self._last_fragments], key=lambda s: s[0]):
            if number > expected:
                yield number - expected
            expected = number + 1
            yield step

    def note_record(self) -> None:
        self._note_order()
        self._note_calls()
        self._note_ending()

    def note_end(self, end: EndEnvelope) -> None:
        """Some dialects hand over arguments, and some merges are decided, only at the end."""
        self.end = end
        self._note_calls(line=0)

    def _note_order(self) -> None:
        stream, sequence = self.stream, self.stream.sequence
        numbered, before = sequence.due + len(sequence.held), self._numbered
        waited = self._said.get("waiting")
        self._numbered, self._said["waiting"] = numbered, bool(sequence.held)
        if numbered == before and stream.sequenced:
            self._add("", "a repeat of an earlier record, dropped")
        elif sequence.held:
            self._add("", f"held back: the record with seq {sequence.due} has not come")
        elif waited:
            self._add("", "the gap is over, and the held records follow")
        for letter in stream.refused:
            self._add("", f"refused: {letter.reason}")
        if stream.fault and self._is_news("fault", stream.fault.code):
            self._add("", f"{stream.fault.code}: {stream.fault.message}")

    def _note_calls(self, line: int | None = None) -> None:
        for number, choice in self.stream.response.choices.items():
            for position, draft in enumerate(choice.drafts):
                if (facts := self._calls.get(draft)) is None:
                    facts = self._calls[draft] = _CallFacts(draft, call_label(number, position))
                for happened, quoted in facts.news():
                    self._add(facts.label, happened, quoted, line)

    def _note_ending(self) -> None:
        stream, response = self.stream, self.stream.response
        for number, choice in response.choices.items():
            if self._is_news(number, (choice.finished, choice.reason)) and choice.finished:
                self._add(f"choice {number}" if number else "", "finish reason", choice.reason)
        if response.failure and self._is_news("failure", response.failure):
            self._add("", "the provider reports a failure", response.failure[1])
        if stream.context.await_end and self._is_news("await_end", True):
            self._add("", "the calls will wait for an end record")
        if response.terminated and self._is_news("terminated", True):
            self._add("", "[DONE]" if stream.dispatcher.done else "the response's last event")
        elif stream.ending and not stream.ending.void:
            self._add("", "the stream ends")
        if stream.ending and stream.ending.void:
            self._add("", stream.ending.void)

    def _is_news(self, topic: object, state: object) -> bool:
        known, self._said[topic] = self._said.get(topic), state
        return known != state

    def _add(
        self, subject: str, happened: str, quoted: str | None = None, line: int | None = None
    ) -> None:
        step = Step(self.stream.last_offset if line is None else line, subject, happened, quoted)
        spare = happened == "fragment" and self._count >= _FIRST_STEPS and not self._full
        (self._last_fragments if spare else self._steps).append((self._count, step))
        self._count += 1


def call_label(choice: int, position: int) -> str:
    return f"choice {choice} call {position}" if choice else f"call {position}"


class _CallFacts:
    """What has been told of one call."""

    def __init__(self, draft: Draft, label: str) -> None:
        self.label = label
        self._draft = draft
        self._arguments = draft.arguments
        self._labels: tuple[str, str] | None = None
        self._pieces = 0
        self._told: set[str] = set()

    def news(self) -> Iterator[tuple[str, str | None]]:
        draft, arguments = self._draft, self._draft.arguments
        if self._labels != (draft.name, draft.id):
            verb = "begins as" if self._labels is None else "is now"
            self._labels = draft.name, draft.id
            yield f"{verb} {draft.name[:200] or '(no name)'}, id {draft.id[:200] or '(none)'}", None
        if arguments is not self._arguments:
            self._arguments, self._pieces = arguments, len(arguments.pieces)
            yield "whole arguments", join_pieces(arguments.pieces)
        yield from (("fragment", piece) for piece in arguments.pieces[self._pieces :] if piece)
        self._pieces = len(arguments.pieces)
        for decision in self._decisions():
            if decision not in self._told:
                self._told.add(decision)
                yield decision, None

    def _decisions(self) -> Iterator[str]:
        draft = self._draft
        yield from (f"{note.code}: {note.message}" for note in draft.notes.values())
        if draft.arguments.overflowed:
            yield "its arguments are over a limit, and are no longer kept"
        if draft.fault:
            yield f"{draft.fault.code}: {draft.fault.message}"
        if draft.void:
            yield f"voided: {draft.void}"
        if draft.dropped:
            yield "dropped: it repeats another call, or the provider ran it"
