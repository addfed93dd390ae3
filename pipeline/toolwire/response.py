"""What a stream has said so far: its choices, their calls, and how each finished."""

from collections.abc import Callable, Collection, Hashable, Mapping
from operator import attrgetter

from msgspec import Raw

from toolwire.chat_merge import Index, Merger
from toolwire.schemas import StreamBudget, Toolbox
from toolwire.schemas.limits import READING_STEPS, Budget
from toolwire.settings import Settings
from toolwire.text_calls import SCANNING_STEPS, TextCalls
from toolwire.turns import Allowance, TurnBuilder
from toolwire_codecs.calls import Draft
from toolwire_codecs.dialect import ENTRY_BYTES
from toolwire_codecs.findings import encodable, shorten
from toolwire_codecs.finish_reasons import ANNOUNCING_CALLS, Outcome
from toolwire_codecs.json.arguments import ArgumentDecoder
from toolwire_codecs.records import UnreadableError
from toolwire_codecs.replies import TurnSink, Words

_NO_INDEX = object()
_NO_WORDS: Mapping[Words, Callable[[str], None]] = {}
_CLEAN, _SETTLED = attrgetter("clean"), attrgetter("settled")
_HIGHEST_CHOICE = 1 << 31
_LONGEST_USAGE = 1 << 16
_CHOICE_OVERHEAD = 1000
_LARGEST_PART = 8000  # a call or a choice, without its text
_USUAL_GROWTH = 4 * _LARGEST_PART


class TooManyCallsError(Exception):
    """The stream has reached `max_calls_per_stream`."""


class Choice:
    """One alternative of a response. It is the dialects' `ChoiceSink`."""

    __slots__ = (
        "_first",
        "_merger",
        "_more_is_due",
        "_response",
        "_steady_draft",
        "announced_calls",
        "drafts",
        "finished",
        "outcome",
        "provider_ran",
        "reason",
        "steady_index",
        "steady_text",
        "steady_words",
        "text_calls",
        "turn",
    )

    def __init__(self, response: "Response") -> None:
        self.drafts: list[Draft] = []
        self.provider_ran: set[str] = set()
        self.announced_calls = False  # a finish reason said that there are calls
        self.outcome: Outcome | None = None
        self.reason = ""
        self.finished = False  # a finish reason came after the last fragment
        self._response = response
        self._more_is_due = False
        self._first: tuple[Index, bool] | None = None
        self._merger: Merger | None = None
        self.steady_index: object = _NO_INDEX
        self._steady_draft: Draft
        self.steady_text: ArgumentDecoder
        self.steady_words: Mapping[Words, Callable[[str], None]] = _NO_WORDS
        self.text_calls: TextCalls | None = None
        self.turn: TurnSink | None = TurnBuilder(response.allowance) if response.allowance else None

    @property
    def clean(self) -> bool:
        return self.finished and not self.outcome  # only `CLEAN` is zero

    @property
    def settled(self) -> bool:
        return self.finished and not self._more_is_due

    def say(self, kind: Words, text: str, key: Hashable) -> None:
        if not text:
            return
        if self.turn:
            self.turn.add(kind, key, text)
        if calls := self.text_calls or self._watch_text():
            (calls.text if kind == "text" else calls.reasoning).feed(text)
            if self.finished:
                calls.doubt = "text came after the finish reason"
            elif not (self.turn or self.steady_words):
                self.steady_words = {"text": calls.text.feed, "reasoning": calls.reasoning.feed}

    def unsay(self) -> None:
        self.text_calls, self.steady_words = None, _NO_WORDS
        if self.turn:
            self.turn.clear()

    def doubt_text(self, cause: str) -> None:
        if calls := self.text_calls or self._watch_text():
            calls.doubt = cause

    def _watch_text(self) -> TextCalls | None:
        response = self._response
        if tools := response.tools_in_text:
            response.scanning = response.scanning or Budget(SCANNING_STEPS)
            self.text_calls = TextCalls(tools, response.settings, response.scanning)
        return self.text_calls

    def open_call(self, call_id: str, name: str) -> Draft:
        draft = self._response.last_draft = Draft(call_id, name, self._response.new_decoder())
        self.drafts.append(draft)
        if self.turn:
            self.turn.place(draft)
        self.finished = False
        return draft

    def merge(self, index: Index, call_id: str, name: str, text: str) -> Draft | None:
        if index == self.steady_index and text and not (call_id or name):
            self.steady_text.feed(text)
            return self._steady_draft
        if self._merger is None:
            if call_id and name and index is not None and not self.drafts:
                return self._open_first(index, call_id, name, text)
            response = self._response
            self._merger = Merger(self.open_call, response.declared_tools, response.spend)
            if self._first:
                self._merger.adopt(self.drafts[0], *self._first)
        if not (call_id or name or text):
            return self._merger.owner_of(index)
        draft = self._merger.route(index, call_id, name, text)
        if text:
            draft.arguments.feed(text)
            self.finished = False
        self._steady_draft, self.steady_text = draft, draft.arguments
        self.steady_index = index if self._merger.steady and not self.finished else _NO_INDEX
        return draft

    def _open_first(self, index: Index, call_id: str, name: str, text: str) -> Draft:
        """One well-formed call is the usual case, and it needs no merger."""
        draft = self.open_call(call_id, name)
        self._steady_draft, self.steady_text = draft, draft.arguments
        self.steady_index, self._first = index, (index, bool(text))
        draft.arguments.feed(text)
        return draft

    def finish(self, outcome: Outcome, reason: str, *, early: bool = False) -> None:
        if self.outcome is None or outcome > self.outcome:
            self.outcome, self.reason = outcome, shorten(reason, 300)
        self.announced_calls |= reason.lower() in ANNOUNCING_CALLS
        if not early:
            self._more_is_due = False
        elif not self.finished:
            self._more_is_due = any(map(_may_go_on, self.drafts))
            self._response.reading.charge(3 * len(self.drafts))
        self._response.finishes += not self.finished
        self._response.changed = self.finished = True
        self.steady_index, self.steady_words = _NO_INDEX, _NO_WORDS

    @property
    def lacks_call(self) -> bool:
        """It announced calls, and has none of any kind. Ask once it is closed."""
        told = (draft.name or not draft.arguments.blank for draft in self.drafts)
        return self.announced_calls and not (self.provider_ran or any(told))

    @property
    def buffered_bytes(self) -> int:
        held = sum(draft.buffered_bytes for draft in self.drafts)
        held += sum(ENTRY_BYTES + len(name) for name in self.provider_ran)
        held += self._merger.buffered_bytes if self._merger else 0
        return _CHOICE_OVERHEAD + held + (self.text_calls.buffered_bytes if self.text_calls else 0)

    def close(self, budget: Budget) -> list[Draft]:
        """The calls, in order of first appearance."""
        shift = 0
        for draft in self.drafts:
            shift = draft.id_shift = shift + draft.phantoms
            if draft.copy:
                draft.use_copy()
        if self._merger:
            self._merger.close(self._response.settings, budget)
        drafts = [d for d in self.drafts if not d.dropped and (d.name or not d.arguments.blank)]
        if len(drafts) > 1 and any(not draft.name and not draft.id for draft in drafts):
            for draft in drafts:
                if draft.name and draft.arguments.blank:
                    draft.doubt("arguments with no name may be its own")
        for draft in drafts[:-1]:
            draft.parsed_whole = False  # the model went on to the next call, so it closed this one
        # The choice, its response and its merger refer to each other; let go without the collector.
        self._merger = None
        del self._response
        return drafts


class Response:
    """The dialects' `Sink`."""

    __slots__ = (
        "allowance",
        "call_count",
        "changed",
        "choices",
        "declared_tools",
        "failure",
        "finishes",
        "first_usage",
        "growth",
        "keeps_turns",
        "last_draft",
        "last_usage",
        "mixed",
        "model",
        "reading",
        "scanning",
        "settings",
        "spend",
        "terminated",
        "tools_in_text",
        "wants_text",
    )

    def __init__(self, settings: Settings, declared_tools: Callable[[], Collection[str]]) -> None:
        self.choices: dict[int, Choice] = {}
        self.model: str | None = None
        self.declared_tools = declared_tools
        self.failure: tuple[Outcome, str] | None = None
        self.finishes = 0
        self.terminated = False
        self.mixed = False  # it holds events of another response
        self.changed = False  # something happened that may end the stream
        self.settings = settings
        self.call_count = 0
        self.reading = Budget(READING_STEPS)
        self.spend: Callable[[int], None] = self.reading.spend
        self.last_draft: Draft | None = None
        self.scanning: Budget | None = None
        self.growth = 0  # that the engine has not heard of
        self.allowance = Allowance(settings.max_turn_bytes) if settings.turns else None
        self.first_usage = self.last_usage = b""  # read only when the stream ends
        self.keeps_turns = settings.turns
        self.wants_text = settings.turns
        self.tools_in_text: Toolbox | None = None  # those whose calls are looked for in text

    @property
    def drafts(self) -> list[Draft]:
        return [draft for choice in self.choices.values() for draft in choice.drafts]

    @property
    def clean(self) -> bool:
        return not self.failure and bool(self.choices) and all(map(_CLEAN, self.choices.values()))

    @property
    def settled(self) -> bool:
        return bool(self.choices) and all(map(_SETTLED, self.choices.values()))

    @property
    def text_bytes(self) -> int:
        return self.allowance.used if self.allowance else 0

    @property
    def buffered_bytes(self) -> int:
        held = self.text_bytes + len(self.first_usage) + len(self.last_usage)
        return held + sum(choice.buffered_bytes for choice in self.choices.values())

    def grow(self, size: int) -> None:
        """Tell of memory that is out of proportion to the input, which the engine goes by."""
        self.growth += size
        self.changed |= self.growth > _USUAL_GROWTH

    def note_tools(self, tools: object) -> None:
        """Where tools are declared, text may hold a call. Once wanted, text stays wanted."""
        if tools is self.tools_in_text or self.settings.text_calls == "ignore":
            return
        if isinstance(tools, Toolbox) and tools.names:
            is_first = self.tools_in_text is None
            self.tools_in_text, self.wants_text = tools, True
            for choice in self.choices.values() if is_first else ():
                choice.doubt_text("the tools were declared after the response began")

    def add_text_calls(self, closed: dict[int, list[Draft]], budget: StreamBudget) -> bool:
        """Put each choice's calls in text after its real ones. False: there are too many.

        Raises `OverBudgetError`.
        """
        fits = True
        for number, drafts in closed.items():
            choice = self.choices[number]
            if not (calls := choice.text_calls):
                continue
            calls.tools = self.tools_in_text or calls.tools  # a later record may have replaced them
            for call in calls.close(drafts, choice.provider_ran, budget, clean=choice.clean):
                try:
                    drafts.append(calls.draft(call, self.new_decoder()))
                except TooManyCallsError:
                    return False
                choice.drafts.append(drafts[-1])
            fits &= not calls.overflowed
        return fits

    def shed_text(self) -> None:
        if self.allowance:
            self.allowance.shed()
        for choice in self.choices.values():
            if isinstance(choice.turn, TurnBuilder):
                choice.turn.shed()

    def count(self, usage: Raw) -> None:
        # Servers fill the field with `null`, `{}` or a mere label.
        if 4 < len(usage) < _LONGEST_USAGE and b"oken" in (data := bytes(usage)):
            self.first_usage, self.last_usage = self.first_usage or data, data

    def identify(self, model: str | None, response_id: str | None, *, opens: bool) -> None:
        if model and not self.model:
            self.model = encodable(shorten(model, 200))
        self.mixed |= opens and self.call_count > 0
        for choice in self.choices.values() if opens else ():
            self.reading.charge(1)
            if choice.text_calls:
                choice.text_calls.doubt = "its stream holds text of more than one response"

    def choice(self, number: int) -> Choice:
        choice = self.choices.get(number)
        if choice is None:
            if abs(number) > _HIGHEST_CHOICE:
                raise UnreadableError("the index of a choice is out of range")
            if len(self.choices) >= max(self.settings.max_calls_per_stream, 128):
                raise TooManyCallsError
            choice = self.choices[number] = Choice(self)
            self.grow(_LARGEST_PART)
        return choice

    def fail(self, outcome: Outcome, reason: str) -> None:
        if self.failure is None or outcome > self.failure[0]:
            self.failure = outcome, shorten(reason, 400)

    def terminate(self) -> None:
        self.terminated = self.changed = True

    def new_decoder(self) -> ArgumentDecoder:
        settings = self.settings
        if self.call_count >= settings.max_calls_per_stream:
            raise TooManyCallsError
        self.call_count += 1
        self.grow(_LARGEST_PART)
        return ArgumentDecoder(settings.max_depth, settings.max_argument_bytes)


def _may_go_on(draft: Draft) -> bool:
    if draft.arguments.free_text:
        return True
    structure = draft.arguments.structure
    return not structure.broken and (not structure.closed or structure.last_is_empty)
