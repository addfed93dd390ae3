"""One stream: its records are put in order and applied, until one of them ends it.

The states, and all the ways out of each. A loss, such as an unreadable record or a `seq` that says
two things, changes no state: it is remembered, and rejects every call at the end.

    state       how it shows           leaves by                                for
    reading     (none of the below)    a record before its turn                 gapped
                                       a finish reason on every choice          settling
                                       the last event, with `await_end`         awaiting
                                       the last event, or `end`                 ended
    gapped      `early`                the missing record                       reading
                                       an end marker among the early records    marked
    marked      `marked_at`            the missing record                       reading
                                       `settle_seconds`, as a loss              ended
    settling    `may_settle`           a fragment                               reading
                                       `settle_seconds` of quiet                ended
    awaiting    `response.terminated`  `end`                                    ended
    ended       `ending`               the engine releases its calls

From any state, `idle_seconds`, a limit or the end of a log also ends it. The engine keeps the
time, and asks the stream which deadline applies.
"""

from array import array
from collections.abc import Callable, Iterator
from functools import cache
from sys import getsizeof
from types import GenericAlias
from typing import Any, Literal, TypeVar
from zlib import crc32

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

from toolwire.envelopes import Finish
from toolwire.outputs import DeadLetter
from toolwire.probe import Probe, probes_of
from toolwire.response import Response, TooManyCallsError
from toolwire.schemas import Toolbox, ToolLoader
from toolwire.schemas.errors import OverBudgetError
from toolwire.schemas.rejections import stream_budget_exceeded
from toolwire.settings import Settings
from toolwire.stream_options import StreamOptions
from toolwire_codecs.calls import ambiguous
from toolwire_codecs.dialect import (
    ABSENT,
    CALLS_PER_STEP,
    Dialect,
    Reader,
    describe_error,
    is_error,
    is_filler,
    outline_of,
)
from toolwire_codecs.findings import Diagnostic, Fault
from toolwire_codecs.finish_reasons import Outcome
from toolwire_codecs.framing import DONE, too_long
from toolwire_codecs.json.lexer import MAX_VALUES
from toolwire_codecs.json.raw import has_bad_key, items
from toolwire_codecs.providers import DIALECTS, detect
from toolwire_codecs.records import Record, UnreadableError, describe, events_in
from toolwire_codecs.unread_calls import call_names_in

E = TypeVar("E")

UNREADABLE_RECORD = "one of its records could not be read"
STREAM_OVERHEAD = 2000

_CLOSED = -1
_MAX_CALL_NAMES = 16
_EARLY_OVERHEAD = 800
_STEPS_PER_EVENT = 15  # so that a record may hold as many as `max_record_events` allows
_STEPS_PER_PROBE = 35
_SHORT_EVENT = 500
_UNREADABLE = (UnreadableError, DecodeError, UnicodeError)
_NOT_AT_FAULT = "The call was not run, and this is no mistake in it. Send it again."
_MIXED = "its stream holds events of more than one response"
_LOST_LINE = "a line of the log that may be one of its records could not be read"
_NO_DIALECT = "no event of this stream is of a known dialect"
_UNREAD_CALL = "an event holds what looks like a call, in a field that its dialect does not know"
_REUSED = "call data for a stream that has ended; a stream's id must not be used again"
_NOTICES = {
    "id_changed": Diagnostic("response_id_changed", "", "The response changed its id midway."),
    "follows_cut": Diagnostic(
        "follows_unfinished", "", "The response began before an earlier one in the log had ended."
    ),
}


class Ending(Struct, frozen=True):
    """With a `void` reason, no call may run: the client has given up or will try again."""

    finish: Finish | None = None  # None: what the provider said
    void: str | None = None


NATURAL = Ending()
ABORTED = Ending("aborted", "the gateway aborted the stream")
NEVER_CONFIRMED = Ending("eof", "the awaited end of the stream never came")
IDLE = Ending("timeout", "the stream was quiet for longer than idle_seconds")
TOO_OLD = Ending("timeout", "the stream ran for longer than max_stream_seconds")
TOO_MANY_CALLS = Ending("error", "the stream has more calls than max_calls_per_stream")
TOO_MUCH_WORK = Ending("error", "reading the stream reached a limit on work")
TOO_MANY_STREAMS = Ending("error", "it was the oldest stream when max_open_streams was reached")
TOO_MANY_BYTES = Ending("error", "it was the largest stream when max_buffered_bytes was reached")


class _Place(Struct, gc=False):
    """Where a record stood. Whoever keeps this keeps the record's `size` bytes alive."""

    offset: int
    source: Any
    size: int


class _Early(Struct, gc=False):
    """A record that came before its turn."""

    record: Record
    size: int
    offset: int
    source: Any


class Stream:
    """The engine takes its `letters`, and looks at it again whenever `response.changed` is set."""

    __slots__ = (
        "_call_names",
        "_checksums",
        "_decode_delta",
        "_finishes_at_loss",
        "_held_bytes",
        "_loader",
        "_loss",
        "_measured",
        "_reader",
        "_short_path_bytes",
        "_unrecognized",
        "dialect",
        "early",
        "ending",
        "first_offset",
        "last_offset",
        "last_time",
        "letters",
        "marked_at",
        "name",
        "notices",
        "opened_at",
        "options",
        "response",
        "saw_done",
        "seen_at",
        "sequenced",
    )

    def __init__(
        self,
        name: str,
        offset: int,
        clock: int,
        settings: Settings,
        tools: Toolbox | None,
        loader: ToolLoader | None,
    ) -> None:
        self.name = name
        self.first_offset = self.last_offset = offset
        self.opened_at = self.seen_at = clock
        self.last_time: float = clock
        self.marked_at: int | None = None
        self.options = StreamOptions(settings, tools)
        self.response = Response(settings, self.options.declared_tools)
        self.response.note_tools(tools)
        self.dialect: Dialect | None = None
        self.early: dict[int, _Early] = {}
        self.ending: Ending | None = None
        self.sequenced = True
        self.saw_done = False
        self.notices: dict[str, Diagnostic] = {}
        self.letters: list[DeadLetter] = []
        self._loader = loader
        self._reader: Reader
        self._decode_delta: Callable[[bytes | Raw], object]
        self._short_path_bytes = _CLOSED  # the most that it takes in one record
        self._checksums = array("I")  # of the records applied so far, by `seq`
        self._held_bytes = 0
        self._measured: int | None = None
        self._loss: str | None = None  # how it is known that an event was lost
        self._call_names: dict[str, _Place] = {}  # tools that seem to be called, and where
        self._finishes_at_loss: int | None = None
        self._unrecognized: DeadLetter | None = None  # due if no dialect is ever found

    @property
    def next_seq(self) -> int:
        return len(self._checksums)

    @property
    def may_settle(self) -> bool:
        chunked = self.dialect is not None and self.dialect.chunked
        return chunked and not (self.options.await_end or self.early) and self.response.settled

    @property
    def fault(self) -> Fault | None:
        """What spoils every call of the stream."""
        if self._loss:
            message = f"Part of the response was lost on its way: {self._loss}. {_NOT_AT_FAULT}"
            return Fault("lost_events", message)
        if self.ending is TOO_MUCH_WORK:
            return stream_budget_exceeded("reading its events")
        return ambiguous(_MIXED) if self.response.mixed else None

    @property
    def buffered_bytes(self) -> int:
        """All that it holds but its tools, which it may share."""
        if self._measured is None:
            records = self._held_bytes + 8 * len(self._checksums) + len(self.options.meta or b"")
            labels = getsizeof(self.name) + len(self.options.tenant)
            reader = self._reader.buffered_bytes if self.dialect else 0
            held = records + labels + reader + self.response.buffered_bytes
            self._measured = STREAM_OVERHEAD + held
        return self._measured

    def shed_text(self) -> None:
        self.response.shed_text()
        self._measured = None

    def accept(
        self, record: Record, size: int, offset: int, source: Any, time: int | None, clock: int
    ) -> None:
        """Apply a record when its turn comes.

        An offset of 0 is also that of a record that stands on no line of a log.
        """
        self.last_offset = offset or self.last_offset
        self.last_time = time or clock
        self.seen_at = clock
        self._measured = None
        seq = record.seq
        # Nearly every record is in its turn and has only `data`, and is spared all but one call.
        if (
            size <= self._short_path_bytes
            and (seq is None or seq == len(self._checksums))
            and record.tools is record.meta is ABSENT
            and not (self.early or record.end or record.await_end or record.flag or record.dialect)
            and record.targets is None
        ):
            if seq is None:
                self.sequenced = False
            else:
                self._checksums.append(crc32(record.data))
            try:
                delta = self._decode_delta(record.data)
            except (ValueError, RecursionError):
                delta = None
            if delta is None or not self._reader.read_delta(delta):
                self._apply(record, offset, source)
        else:
            self._order(record, size, offset, source)

    def accept_deltas(
        self, events: Iterator[tuple[int, E]], room: int, clock: int, sequenced: bool
    ) -> tuple[tuple[int, E] | None, int]:
        """Apply plain deltas of up to `room` bytes. Gives the next event, and the bytes taken."""
        self.last_time = self.seen_at = clock
        self._measured = None
        size = 0
        for offset, event in events:
            self.last_offset = offset
            if not isinstance(event, bytes) or size + len(event) > room:
                return (offset, event), size
            if (delta := self._as_delta(event)) is None or not self._reader.read_delta(delta):
                return (offset, event), size
            self.sequenced &= sequenced
            size += len(event)
        return None, size

    def start_clock(self, time: int) -> None:
        """One that opened before the clock was set is not thereby decades old."""
        self.opened_at = self.seen_at = time
        self.marked_at = None if self.marked_at is None else time

    def lose(self, cause: str) -> None:
        self._loss = self._loss or cause

    def close(self, ending: Ending) -> Ending:
        """Apply whatever is still held, and return the ending that stands."""
        response = self.response
        if self.early:
            if self.ending is None:
                self.lose(f"record {self.next_seq} never came")
            self._give_up_gap()
        noted = self._finishes_at_loss
        if noted is not None and not (response.settled and response.finishes == noted):
            self.lose(_LOST_LINE)
        if self.dialect:
            self._reader.close()
            if self._call_names:
                self._report_unread_calls()
        elif self._unrecognized and response.failure is None:
            self.notices["unknown_dialect"] = Diagnostic("unknown_dialect", "", _NO_DIALECT)
            self.letters.append(self._unrecognized)
        if isinstance(tools := self.options.tools, Toolbox) and tools.notice:
            self.notices[tools.notice.code] = tools.notice
        if self.ending is None and ending is NATURAL and self.options.await_end:
            return NEVER_CONFIRMED
        return self.ending or ending

    # Order

    def _order(self, record: Record, size: int, offset: int, source: Any) -> None:
        if size > (limit := self.response.settings.max_record_bytes):
            self._unreadable(too_long(limit), offset, source)
        elif record.flag and record.is_loss_notice:
            self._apply(record, offset, source)
        elif self.early or not (record.seq is None or record.seq == len(self._checksums)):
            self._reorder(record, size, offset, source)
        else:
            if record.seq is None:
                self.sequenced = False
            else:
                self._checksums.append(checksum(record))
            self._apply(record, offset, source)

    def _reorder(self, record: Record, size: int, offset: int, source: Any) -> None:
        seq, early, checksums = record.seq, self.early, self._checksums
        if seq is None:
            self.sequenced = False
            self.lose(f"a record without `seq` came while record {len(checksums)} was missing")
            self._give_up_gap()
            self._apply(record, offset, source)
        elif seq < len(checksums) or seq in early:
            first = checksum(early[seq].record) if seq in early else checksums[seq]
            if first != checksum(record):
                self.lose(f"record {seq} came twice and said different things")
                self._refuse("late", f"record {seq} differs from its first copy", offset, source)
        else:
            self._hold(seq, _Early(record, _EARLY_OVERHEAD + 2 * size, offset, source))
        if not early:
            self.marked_at = None
            self.response.changed = True

    def _hold(self, seq: int, held: _Early) -> None:
        record = held.record
        # A `Raw` keeps alive all the lines that were decoded with it.
        record.data, record.tools = record.data.copy(), record.tools.copy()
        record.meta = record.meta.copy()
        self.early[seq] = held
        self._held_bytes += held.size
        while ready := self.early.pop(len(self._checksums), None):
            self._held_bytes -= ready.size
            self._checksums.append(checksum(ready.record))
            self._apply(ready.record, ready.offset, ready.source)
        if seq in self.early and self.marked_at is None and self._marks_end(record):
            self.marked_at = self.seen_at
            self.response.changed = True

    def _give_up_gap(self) -> None:
        for seq in sorted(self.early):
            held = self.early.pop(seq)
            self._apply(held.record, held.offset, held.source)
        self._held_bytes = 0

    def _marks_end(self, record: Record) -> bool:
        if record.end or self.options.await_end:
            return bool(record.end)
        try:
            return any(
                probe.terminal
                for probe in probes_of(record, self.response.settings.max_record_events)
            )
        except UnreadableError:
            return False

    # Applying

    def _apply(self, record: Record, offset: int, source: Any) -> None:
        """The one way in: the record's options, then its events, then its `end`."""
        if self.ending:
            self.letters += late_letters(
                record, offset, source, self.response.settings.max_record_events
            )
            return
        has_options = (
            record.flag or record.dialect or record.await_end or record.tools or record.meta
        )
        if has_options or record.targets is not None:
            self._apply_options(record, offset, source)
        if record.data:
            self._apply_events(record, offset, source)
        if record.end:
            self._end(ABORTED if record.end == "abort" else NATURAL)
        elif self.response.terminated and not self.options.await_end:
            self._end(NATURAL)

    def _apply_options(self, record: Record, offset: int, source: Any) -> None:
        if record.flag == "lost" and not record.unless_finished:
            self.lose("its sender says so")
        elif record.flag == "lost":
            self._note_lost_line()
        elif record.flag == "mixed":
            self.response.mixed = True
        elif record.flag:
            self.notices[record.flag] = _NOTICES[record.flag]
        try:
            tenant, tools = self.options.tenant, self.options.tools
            self.options.update(record, self._loader)
            self.response.changed |= self.options.tenant != tenant
            if self.options.tools is not tools:
                self.response.grow(self.options.tools_size - len(record.tools))
            self.response.note_tools(self.options.tools)
            if record.dialect and record.dialect not in DIALECTS:
                raise UnreadableError(f"`dialect` must be one of {', '.join(DIALECTS)}")
        except _UNREADABLE as error:
            self._unreadable(describe(error), offset, source)
        else:
            if record.dialect and not self.dialect:
                self._adopt(DIALECTS[record.dialect])

    def _note_lost_line(self) -> None:
        """It was not this stream's if the stream had finished, and adds nothing afterwards."""
        if not self.response.settled:
            self.lose(_LOST_LINE)
        elif self._finishes_at_loss is None:
            self._finishes_at_loss = self.response.finishes

    def _apply_events(self, record: Record, offset: int, source: Any) -> None:
        """Events after one that is unreadable still apply, so that their calls are reported."""
        problem = ""  # as text: an error would keep this frame, and the record, in a cycle
        response, data = self.response, bytes(record.data)
        limit = response.settings.max_record_events
        rest = self._read_deltas(data, limit) if data.startswith(b"[") else data
        if not rest:
            return
        events = events_in(rest, limit)
        response.reading.refill(len(data))
        place = _Place(offset, source, len(data) + len(record.tools) + len(record.meta))
        is_batch, is_large = len(events) > 1, len(data) > MAX_VALUES
        for event in events:
            try:
                if is_large and isinstance(event, bytes):
                    response.spend(_scanning_steps(event))
                if not isinstance(event, bytes):
                    problem = problem or describe(event)
                    continue
                if is_batch and (delta := self._as_delta(event)) and self._reader.read_delta(delta):
                    continue
                # It may have held part of a call. A plain delta allows no unknown key near one.
                if has_bad_key(event) and self._as_delta(event) is None:
                    problem = problem or "the name of a field is not UTF-8"
                if not self._apply_event(event, place) and not self._unrecognized:
                    letter = DeadLetter("unreadable", _NO_DIALECT, self.name, offset, source)
                    self._unrecognized = letter
                    self._held_bytes += place.size
            except _UNREADABLE as error:
                problem = problem or describe(error)
            except TooManyCallsError:
                self._end(TOO_MANY_CALLS)
                break
            except OverBudgetError:
                self._end(TOO_MUCH_WORK)
                break
            if response.terminated:
                self._short_path_bytes = _CLOSED  # from here on, each event is probed first
        if problem:
            self._unreadable(problem, offset, source)

    def _read_deltas(self, array: bytes, limit: int) -> bytes:
        """The short path for an array of plain deltas, in one pass. Returns what is left of it."""
        if len(array) > self._short_path_bytes:
            return array
        try:
            deltas = _array_decoder(self._reader.delta_decoder).decode(array)
        except (ValueError, RecursionError):
            return array
        if len(deltas) > limit:
            return array
        taken = self._reader.read_deltas(deltas)
        return b"[%b]" % b",".join(map(bytes, items(array)[taken:])) if deltas[taken:] else b""

    def _as_delta(self, event: bytes) -> object:
        """None unless it has the shape of a plain delta, and the short path is open."""
        try:
            return self._decode_delta(event) if len(event) <= self._short_path_bytes else None
        except (ValueError, RecursionError):
            return None

    def _apply_event(self, event: bytes, place: _Place) -> bool:
        """False: no dialect is known yet, and this is neither filler nor `[DONE]`."""
        response = self.response
        if event == DONE:
            self.saw_done = True
            response.terminate()
            return True
        response.spend(_STEPS_PER_EVENT)
        if response.terminated:
            response.spend(_STEPS_PER_PROBE)
            response.mixed |= bool(Probe(event).pieces)
        if self.dialect is None and (dialect := detect(outline_of(event))):
            self._adopt(dialect)
        calls_before = response.call_count
        if self.dialect:
            try:
                if self._reader.read(event):
                    self._note_call_names(event, response.call_count - calls_before, place)
                    return True
            except DecodeError:
                if self.dialect.recognizes(outline_of(event)):
                    raise
        # An error, another response's event, or a new kind, which is passed over.
        outline = outline_of(event)
        if is_error(outline):
            response.fail(Outcome.ERROR, describe_error(outline.fields.get("error", event)))
            response.terminate()
        elif (dialect := detect(outline)) and Probe(event).pieces:
            raise UnreadableError(f"a call in the {dialect.name} dialect, in a stream of another")
        else:
            self._note_call_names(event, 0, place)
        return self.dialect is not None or is_filler(outline)

    def _note_call_names(self, event: bytes, opened: int, place: _Place) -> None:
        names = call_names_in(event, opened, self.response.last_draft)
        if not names:
            return
        # The short path does not search a plain delta, so neither may this one.
        if self._as_delta(event) is not None:
            return
        drafts = self.response.drafts
        called = {draft.name for draft in drafts}
        self.response.spend(len(drafts) + len(names - called) * len(called) // CALLS_PER_STEP)
        for name in sorted(names - called):
            if any(each.endswith(name) for each in called):
                continue  # the reader took it, as a name or as the latest piece of one
            if len(self._call_names) < _MAX_CALL_NAMES and name[:200] not in self._call_names:
                self._call_names[name[:200]] = place
                self._held_bytes += place.size

    def _report_unread_calls(self) -> None:
        """A tool that seemed to be called, with no call and no provider's run to account for it."""
        drafts, choices = self.response.drafts, self.response.choices.values()
        called = {draft.name[:200] for draft in drafts}
        ran = [name for choice in choices for name in choice.provider_ran]
        for name, place in self._call_names.items():
            if name not in called and not any(name in each for each in ran):
                self.notices["unread_call"] = Diagnostic("unread_call", "", _UNREAD_CALL)
                self.letters.append(
                    DeadLetter("unread_call", _UNREAD_CALL, self.name, place.offset, place.source)
                )
                return

    def _adopt(self, dialect: Dialect) -> None:
        self.dialect, self._reader = dialect, dialect.reader(self.response)
        self._unrecognized = None
        if self._reader.delta_decoder and not self.response.terminated:
            self._decode_delta = self._reader.delta_decoder.decode
            self._short_path_bytes = min(self.response.settings.max_record_bytes, MAX_VALUES)

    def _end(self, ending: Ending) -> None:
        self.ending, self._short_path_bytes = self.ending or ending, _CLOSED
        self.response.changed = True

    def _unreadable(self, reason: str, offset: int, source: Any) -> None:
        self.lose(UNREADABLE_RECORD)
        self._refuse("unreadable", reason, offset, source)

    def _refuse(
        self, code: Literal["unreadable", "late"], reason: str, offset: int, source: Any
    ) -> None:
        self.letters.append(DeadLetter(code, reason, self.name, offset, source))
        self.response.changed = True


def _scanning_steps(event: bytes) -> int:
    """Arguments are scanned as they are fed. A short event's own marks would outweigh theirs."""
    if len(event) < _SHORT_EVENT:
        return 0
    return event.count(b"[") + event.count(b"{") + event.count(b",") // 4


@cache
def _array_decoder(decoder: Decoder[Any]) -> Decoder[list[Any]]:
    return Decoder(GenericAlias(list, decoder.type))


def checksum(record: Record) -> int:
    """What a repeat must say again. With only `data`, it is the short path's CRC."""
    said = crc32(record.data)
    marks = record.end or record.await_end or record.flag or record.dialect
    if marks or record.targets is not None:
        rest = (record.end or None, record.await_end or None, record.flag, record.dialect or None)
        said = crc32(repr((rest, record.targets)).encode(), said)
    return crc32(record.meta, crc32(record.tools, said))


def late_letters(record: Record, offset: int, source: Any, max_events: int) -> list[DeadLetter]:
    """A record of an ended stream is dropped, unless that would hide a call or a reused id."""
    try:
        has_calls = any(probe.pieces for probe in probes_of(record, max_events))
    except UnreadableError as error:
        return [DeadLetter("unreadable", str(error), record.stream, offset, source)]
    return [DeadLetter("late", _REUSED, record.stream, offset, source)] if has_calls else []
