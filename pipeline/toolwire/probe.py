"""Look at one event by itself, without applying it to a stream."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from types import MappingProxyType

from msgspec import DecodeError, Raw, Struct

from toolwire.schemas.errors import OverBudgetError
from toolwire.schemas.limits import READING_STEPS, Budget
from toolwire_codecs.calls import Draft
from toolwire_codecs.dialect import Dialect, is_error, is_filler, outline_of
from toolwire_codecs.finish_reasons import Outcome
from toolwire_codecs.framing import DONE
from toolwire_codecs.json.arguments import ArgumentDecoder
from toolwire_codecs.limits import MAX_RECORD_EVENTS
from toolwire_codecs.providers import detect
from toolwire_codecs.records import Record, UnreadableError, describe, events_in
from toolwire_codecs.replies import TurnSink, Words

_STEPS_PER_PIECE = 100  # it is kept, so this bounds memory too


class Piece(Struct):
    """A part of a call. With no name, it goes on with a call that began earlier."""

    index: int | str | None
    draft: Draft


class Probe:
    """A `Sink` and `ChoiceSink` that only takes notes."""

    steady_index: object = object()
    steady_text: ArgumentDecoder
    steady_words: Mapping[Words, Callable[[str], None]] = MappingProxyType({})
    turn: TurnSink | None = None
    keeps_turns = wants_text = False

    def __init__(self, event: bytes) -> None:
        self.event = event
        self.spend: Callable[[int], None] = Budget(READING_STEPS).spend
        self.dialect: Dialect | None = None
        self.response_id = ""
        self.identified = self.opens = self.finishes = self.early = False
        self.has_usage = self.only_counts = self.has_choices = self.is_error = False
        self.terminal = event == DONE
        self.pieces: list[Piece] = []
        self.drafts: list[Draft] = []
        self.provider_ran: set[str] = set()
        self.declared_tools: Callable[[], Collection[str]] = tuple
        if not self.terminal:
            try:
                self._read(event)
            except (DecodeError, UnicodeError) as error:
                raise UnreadableError(describe(error)) from None
            except OverBudgetError:
                raise UnreadableError("the event holds more than can be read") from None

    def _read(self, event: bytes) -> None:
        outline = outline_of(event)
        self.has_usage = "usage" in outline.fields
        self.dialect = detect(outline)
        if self.dialect:
            reader = self.dialect.reader(self)
            if reader.read(event):
                reader.close()
                return
        self.terminal = self.is_error = is_error(outline)
        self.only_counts = not outline.type and is_filler(outline)

    @property
    def looks_like_event(self) -> bool:
        """A new kind of event says what it is, or is an object under a single key."""
        outline = outline_of(self.event)
        values = [bytes(value)[:1] for value in outline.fields.values()]
        return (
            bool(outline.type or outline.text("object")) or values == [b"{"] or is_filler(outline)
        )

    def identify(self, model: str | None, response_id: str | None, *, opens: bool) -> None:
        self.identified, self.response_id, self.opens = True, response_id or "", opens

    def choice(self, number: int) -> "Probe":
        self.spend(_STEPS_PER_PIECE)
        self.has_choices = True
        return self

    def fail(self, outcome: Outcome, reason: str) -> None:
        self.finishes = True

    def terminate(self) -> None:
        self.terminal = True

    def count(self, usage: Raw) -> None:
        pass

    def say(self, kind: Words, text: str, key: Hashable) -> None:
        pass

    def unsay(self) -> None:
        pass

    def doubt_text(self, cause: str) -> None:
        pass

    def open_call(self, call_id: str, name: str) -> Draft:
        self.spend(_STEPS_PER_PIECE)
        draft = Draft(call_id, name, ArgumentDecoder(max_depth=256, max_bytes=1 << 20))
        self.pieces.append(Piece(None, draft))
        self.drafts.append(draft)
        return draft

    def merge(self, index: int | str | None, call_id: str, name: str, text: str) -> Draft | None:
        if not (call_id or name or text):
            return None
        draft = self.open_call(call_id, name)
        draft.arguments.feed(text)
        self.pieces[-1].index = index
        return draft

    def finish(self, outcome: Outcome, reason: str, *, early: bool = False) -> None:
        self.finishes, self.early = True, early


def probes_of(record: Record, limit: int = MAX_RECORD_EVENTS) -> Iterator[Probe]:
    """Raises `UnreadableError`."""
    for event in events_in(record.data, limit):
        if isinstance(event, UnreadableError):
            raise UnreadableError(str(event))  # raising `event` would tie it to this frame
        yield Probe(event)
