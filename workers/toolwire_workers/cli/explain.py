"""`explain`: replay a log once, note what each record did to a stream, and tell that story."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from toolwire.envelopes import CallEnvelope, EndEnvelope
from toolwire.outputs import Emitted
from toolwire.schemas import Toolbox
from toolwire.settings import Settings
from toolwire.stream import Stream
from toolwire_codecs.calls import Draft
from toolwire_codecs.findings import shorten
from toolwire_codecs.json.arguments import join_pieces
from toolwire_codecs.json.values import encode
from toolwire_workers.cli.findings import with_message
from toolwire_workers.cli.options import options_of
from toolwire_workers.engine_options import EngineOptions, Setup
from toolwire_workers.files.records import Problem
from toolwire_workers.replay import Result

_EXAMPLES = 5
_LONGEST_TEXT = 400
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
        self.encoded: dict[tuple[int, int], bytes] = {}  # by choice and index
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
        stream = self.stream
        numbered, before = stream.next_seq + len(stream.early), self._numbered
        waited = self._said.get("waiting")
        self._numbered, self._said["waiting"] = numbered, bool(stream.early)
        if numbered == before and stream.sequenced:
            self._add("", "a repeat of an earlier record, dropped")
        elif stream.early:
            self._add("", f"held back: the record with seq {stream.next_seq} has not come")
        elif waited:
            self._add("", "the gap is over, and the held records follow")
        for letter in stream.letters:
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
        if stream.options.await_end and self._is_news("await_end", True):
            self._add("", "the calls will wait for an end record")
        if response.terminated and self._is_news("terminated", True):
            self._add("", "[DONE]" if stream.saw_done else "the response's last event")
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


class Search:
    """For a call, every open stream is followed, since a pipe cannot be read a second time."""

    def __init__(self, stream: str | None, call: str | None, full: bool) -> None:
        self._stream, self._call, self._full = stream, call, full
        # By name and first line, because a name may come back once it is forgotten.
        self._stories: dict[tuple[str, int], Story] = {}
        self._seen: dict[str, None] = {}

    def run(self, batches: Iterable[list[Result]]) -> Iterator[Story | Problem]:
        """`batches` come from a replay that was given `watch`."""
        for results in batches:
            for result in results:
                if isinstance(result, Problem):
                    yield result
                elif isinstance(result, Emitted) and (story := self._conclude(result)):
                    yield story

    def disappointment(self, source: str) -> str:
        noun, wanted = ("stream", self._stream) if self._call is None else ("call", self._call)
        others = f"; the first {noun}s there: {', '.join(self._seen)}" if self._seen else ""
        return f"the {source} has no {noun} {wanted!r}{others}"

    def watch(self, stream: Stream) -> Callable[[], None] | None:
        if self._stream not in (None, stream.name):
            return None
        story = self._stories[stream.name, stream.first_offset] = Story(stream, self._full)
        return story.note_record

    def _conclude(self, emitted: Emitted) -> Story | None:
        envelope = emitted.envelope
        key = (envelope.stream, emitted.first_offset)
        if not isinstance(envelope, EndEnvelope):
            self._remember(envelope.stream if self._call is None else envelope.call.id)
            if key in self._stories:
                self._stories[key].calls.append(envelope)
                self._stories[key].encoded[envelope.choice, envelope.index] = emitted.encoded
            return None
        if self._call is None:
            self._remember(envelope.stream)
        if story := self._stories.pop(key, None):
            story.note_end(envelope)
        return story if story and (self._call is None or self._call in story.call_ids) else None

    def _remember(self, name: str) -> None:
        if len(self._seen) < _EXAMPLES:
            self._seen[name[:100]] = None


def narrate(story: Story, full: bool, *, on_topic: bool = False) -> Iterator[str]:
    """The lines are not yet safe for a terminal."""
    unit, shift = ("offset", 1) if on_topic else ("line", 0)
    limit = 1 << 62 if full else _LONGEST_TEXT
    stream, end = story.stream, story.end
    facts = [
        stream.dialect.name if stream.dialect else "no known dialect",
        shorten(stream.response.model or "", 100),
        f"{unit}s {stream.first_offset - shift} to {stream.last_offset - shift}",
        "numbered" if stream.sequenced else "not numbered, so a loss would not show",
    ]
    yield f"stream {stream.name}: {', '.join(filter(None, facts))}"
    yield ""
    yield from _steps(
        list(story.steps()), limit, lambda line: f"{unit} {line - shift}" if line else "at end"
    )
    for envelope in story.calls:
        yield ""
        yield from verdict_of(envelope, limit)
    if end:
        yield ""
        reason = f" ({end.reason})" if end.reason else ""
        yield f"end: {end.finish}{reason}; {end.calls - end.rejected} ok, {end.rejected} rejected"
        yield from (f"  {with_message(diagnostic)}" for diagnostic in end.diagnostics)


def grounds(story: Story, options: EngineOptions, setup: Setup) -> Iterator[str]:
    """The tools and the settings that the verdicts rest on."""
    tools = story.stream.options.tools
    if tools is not setup.tools:
        source = "the stream's own" + (f", in place of {options.tools}" if options.tools else "")
    elif options.tools:
        source = options.tools
    else:
        source = "none were declared, in the stream or with --tools"
    if isinstance(tools, Toolbox) and tools.names:
        source += f" ({_listed(tools.names)})"
    yield f"tools: {source}"
    if overrides := setup.loader.overrides:
        yield f"overridden by: {setup.override_tools} ({_listed(overrides)})"
    if options.catalog:
        yield f"catalog: {options.catalog}"
    changed = [
        f"{given.name}={given.default_text}"
        for given, usual in zip(
            options_of(Settings, setup.settings), options_of(Settings), strict=True
        )
        if given.default != usual.default
    ]
    yield "settings: " + "; ".join([*changed, "otherwise " * bool(changed) + "the defaults"])


def _listed(names: Iterable[str]) -> str:
    return shorten(", ".join(names), _LONGEST_TEXT)


def _steps(steps: list[Step | int], limit: int, place_of: Callable[[int], str]) -> Iterator[str]:
    told = [step for step in steps if isinstance(step, Step)]
    place_width = max((len(place_of(step.line)) for step in told), default=0)
    subject_width = max((len(step.subject) for step in told), default=0)
    for step in steps:
        if isinstance(step, int):
            yield f"  ... {step:,} more fragments (see --full)"
        else:
            quoted = "" if step.quoted is None else f" `{shorten(step.quoted, limit)}`"
            place, subject = (
                place_of(step.line).ljust(place_width),
                step.subject.ljust(subject_width),
            )
            yield f"  {place}  {subject}  {step.happened}{quoted}"


def verdict_of(envelope: CallEnvelope, limit: int = _LONGEST_TEXT) -> Iterator[str]:
    call = envelope.call
    name = shorten(call.name, limit) or "(no name)"
    yield f"{call_label(envelope.choice, envelope.index)}, {name}: {envelope.status}"
    rows = [("call id", shorten(call.id, limit)), ("envelope id", envelope.id)]
    if envelope.original is not None:
        rows.append(("original", shorten(envelope.original, limit)))
    rows += [("diagnostic", with_message(diagnostic)) for diagnostic in envelope.diagnostics]
    rows.append(("schema", envelope.schema or "none was applied"))
    if envelope.error:
        rows.append(("error", with_message(envelope.error)))
    else:
        rows.append(("arguments", shorten(encode(call.arguments).decode(), limit)))
    yield from (f"  {label:11}  {text}" for label, text in rows)
