"""One stream: its records are put in order and applied, until one of them ends it."""

from typing import Any, Literal
from zlib import crc32

from msgspec import DecodeError

from toolwire.outputs import DeadLetter
from toolwire.streams import endings
from toolwire.streams.context import Context, Setup
from toolwire.streams.dispatch import Dispatcher
from toolwire.streams.ended import late_letter
from toolwire.streams.endings import Ending
from toolwire.streams.probe import probes_of
from toolwire.streams.response import Response, TooManyCallsError
from toolwire.streams.sequence import Held, Sequence, digest
from toolwire_codecs.calls import ambiguous
from toolwire_codecs.dialect import Reader, is_filler, outline_of
from toolwire_codecs.findings import Diagnostic, Fault
from toolwire_codecs.records import (
    DONE,
    LATEST_TIME,
    Flag,
    Record,
    UnreadableError,
    describe,
    events_in,
)

NOTHING = object()
_FAILURES = (TooManyCallsError, UnreadableError, DecodeError, UnicodeError)

_NOT_AT_FAULT = "The call was not run, and this is no mistake in it. Send it again."
_MIXED = "its stream holds events of more than one response"
_NOTICES = {
    "id_changed": Diagnostic("response_id_changed", "", "The response changed its id midway."),
    "follows_cut": Diagnostic(
        "follows_unfinished", "", "The response began before an earlier one in the log had ended."
    ),
}
_NO_DIALECT = "no event of this stream is of a known dialect"


class Stream:
    """Applies records until `ending` is set. Sets `response.changed` when it needs attention."""

    OVERHEAD = 2000

    __slots__ = (
        "_unrecognized",
        "context",
        "deadline",
        "dispatcher",
        "ending",
        "expects",
        "finishes_noted",
        "first_offset",
        "last_offset",
        "loss",
        "marked_at",
        "name",
        "notices",
        "opened_at",
        "plain",
        "reader",
        "refused",
        "response",
        "seen_at",
        "sequence",
        "sequenced",
        "tears_at_finish",
        "tears_at_open",
    )

    def __init__(self, name: str, offset: int, clock: int, setup: Setup) -> None:
        self.name = name
        self.first_offset = self.last_offset = offset
        self.opened_at = self.seen_at = clock
        self.marked_at: int | None = None  # when an end marker came from behind a gap
        self.deadline = LATEST_TIME
        self.tears_at_open = self.tears_at_finish = self.finishes_noted = 0  # kept by the engine
        self.context = Context(setup)
        self.response = Response(setup.settings, self.context.declared_tools)
        self.dispatcher = Dispatcher(self.response)
        self.sequence = Sequence()
        self.sequenced = True
        self.plain: Any = None  # the type of its reader's plain events
        self.expects: Any = NOTHING  # the `seq` with which a record may be skimmed
        self.ending: Ending | None = None
        self.loss: str | None = None  # how it is known that an event was lost
        self.notices: dict[str, Diagnostic] = {}
        self.refused: list[DeadLetter] = []
        self.reader: Reader
        self._unrecognized: Held | None = None

    @property
    def fault(self) -> Fault | None:
        """What spoils every call of the stream."""
        if self.loss:
            message = f"Part of the response was lost on its way: {self.loss}. {_NOT_AT_FAULT}"
            return Fault("lost_events", message)
        return ambiguous(_MIXED) if self.response.mixed else None

    @property
    def buffered_bytes(self) -> int:
        drafts = sum(draft.buffered_bytes for draft in self.response.drafts)
        records = self.sequence.held_bytes + 8 * self.sequence.due
        unrecognized = self._unrecognized.size if self._unrecognized else 0
        meta = len(self.context.meta or b"")
        return self.OVERHEAD + drafts + records + unrecognized + meta

    def accept(self, record: Record, size: int, source: Any) -> None:
        """Apply any record, when its turn comes."""
        seq, sequence = record.seq, self.sequence
        if seq == self.expects and not _has_options(record):
            self._accept_data(record, size, source)
            return
        held = Held(record, size, self.last_offset, source)
        if sequence.held or not (seq is None or seq == len(sequence.digests)):
            self._reorder(held)
        elif seq is None:
            self.sequenced = False
            self._apply(held)
        else:
            sequence.digests.append(digest(record))
            self._apply(held)
        reader = self.dispatcher.reader
        if sequence.held or not (reader and reader.plain) or self.response.terminated:
            self.expects = NOTHING
        else:
            self.reader, self.plain = reader, reader.plain.type
            self.expects = None if record.seq is None else len(sequence.digests)

    def _accept_data(self, record: Record, size: int, source: Any) -> None:
        """The next record has only `data`, and the dialect is known."""
        # `Engine.feed_all` has tried to skim a wrapped record already.
        event = None if record.stream else self._as_plain(record)
        if self.expects is not None:
            self.expects += 1
            self.sequence.digests.append(crc32(record.data) if event is None else hash(event))
        if event is not None and self.reader.skim(event):
            return
        try:
            for text in events_in(record.data):
                self.dispatcher.apply(text)
        except _FAILURES as error:
            self._fail(error, Held(record, size, self.last_offset, source))
        if self.response.terminated:
            self._note_terminal()

    def lose(self, cause: str) -> None:
        self.loss = self.loss or cause

    def close(self, ending: Ending) -> Ending:
        """Apply whatever is still held, and return the ending that stands."""
        if self.sequence.held and self.ending is None:
            self.lose(f"record {self.sequence.due} never came")
        for held in self.sequence.give_up() if self.sequence.held else ():
            self._apply(held)
        if reader := self.dispatcher.reader:
            reader.close()
        elif self._unrecognized and self.response.failure is None:
            self.notices["unknown_dialect"] = Diagnostic("unknown_dialect", "", _NO_DIALECT)
            self._refuse(_NO_DIALECT, self._unrecognized)
        if self.ending is None and ending is endings.NATURAL and self.context.await_end:
            return endings.NEVER_CONFIRMED
        return self.ending or ending

    def _reorder(self, held: Held) -> None:
        sequence, record = self.sequence, held.record
        if record.seq is None:
            self.sequenced = False
            self.lose(f"a record without `seq` came while record {sequence.due} was missing")
            for early in [*sequence.give_up(), held]:
                self._apply(early)
        elif (earlier := sequence.earlier_digest(record.seq)) is not None:
            if not self._repeats(earlier, record):
                self.lose(f"record {record.seq} came twice and said different things")
                self._refuse(f"record {record.seq} differs from its first copy", held, "late")
        else:
            sequence.hold(record.seq, held)
            for ready in sequence.ready():
                self._apply(ready)
            if record.seq in sequence.held and self.marked_at is None and self._marks_end(record):
                self.marked_at = self.seen_at
                self.response.changed = True
        if not sequence.held:
            self.marked_at = None
            self.response.changed = True

    def _as_plain(self, record: Record) -> object:
        reader = self.dispatcher.reader
        try:
            return reader.plain.decode(record.data) if reader and reader.plain else None
        except (ValueError, RecursionError):
            return None

    def _repeats(self, earlier: int, record: Record) -> bool:
        """A plain event is remembered by its hash, which costs less than a CRC of its bytes."""
        event = None if _has_options(record) else self._as_plain(record)
        return earlier == digest(record) or (event is not None and earlier == hash(event))

    def _marks_end(self, record: Record) -> bool:
        if record.end or self.context.await_end:
            return bool(record.end)
        try:
            return any(probe.terminal for probe in probes_of(record))
        except UnreadableError:
            return False

    def _apply(self, held: Held) -> None:
        record = held.record
        if self.ending is not None:
            if letter := late_letter(self.name, record, held.offset, held.source):
                self.refused.append(letter)
            return
        try:
            self._apply_fields(held)
        except _FAILURES as error:
            self._fail(error, held)
        if record.end:
            self._end(endings.ABORTED if record.end == "abort" else endings.NATURAL)
        elif self.response.terminated:
            self._note_terminal()

    def _apply_fields(self, held: Held) -> None:
        record, dispatcher = held.record, self.dispatcher
        self.context.update(record)
        if record.flag:
            self._apply_flag(record.flag)
        if record.dialect:
            dispatcher.declare(record.dialect)
        for event in events_in(record.data):
            dispatcher.apply(event)
            if dispatcher.reader:
                self._unrecognized = None
            elif event != DONE and not is_filler(outline_of(event)):
                self._unrecognized = self._unrecognized or held

    def _apply_flag(self, flag: Flag) -> None:
        if flag == "lost":
            self.lose("its sender says so")
        elif flag == "mixed":
            self.response.mixed = True
        else:
            self.notices[flag] = _NOTICES[flag]

    def _fail(self, error: Exception, held: Held) -> None:
        if isinstance(error, TooManyCallsError):
            self._end(endings.TOO_MANY_CALLS)
        else:
            self.lose("one of its records could not be read")
            self._refuse(describe(error), held)

    def _note_terminal(self) -> None:
        self.expects = NOTHING  # from here on, each event is looked at first
        if not self.context.await_end:
            self._end(endings.NATURAL)

    def _end(self, ending: Ending) -> None:
        self.ending = self.ending or ending
        self.response.changed = True

    def _refuse(
        self, reason: str, held: Held, code: Literal["unreadable", "late"] = "unreadable"
    ) -> None:
        self.refused.append(DeadLetter(code, reason, self.name, held.offset, held.source))
        self.response.changed = True


def _has_options(record: Record) -> bool:
    texts = record.tools or record.meta or record.dialect or record.flag
    return bool(texts or record.end or record.await_end or record.targets is not None)
