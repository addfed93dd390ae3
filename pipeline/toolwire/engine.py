"""The synchronous core that every way in drives: one partition's streams, from opening to end.

Named records go in through `feed`, and decisions come out through `take`. There is no I/O, clock
or randomness here: time is what the records say, so the same records always give the same bytes.
"""

import heapq
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

from toolwire.calls.release import release
from toolwire.fairness import Tenants, held_bytes, largest_to_end
from toolwire.outputs import DeadLetter, Ended, Opened, Output
from toolwire.schemas import Toolbox, ToolLoader
from toolwire.settings import Settings
from toolwire.stream import (
    IDLE,
    NATURAL,
    STREAM_OVERHEAD,
    TOO_MANY_BYTES,
    TOO_MANY_STREAMS,
    TOO_OLD,
    UNREADABLE_RECORD,
    Ending,
    Stream,
    late_letters,
)
from toolwire_codecs.records import MAX_STREAM_NAME_BYTES, Record, UnreadableError, is_stream_name
from toolwire_codecs.shapes import digest

E = TypeVar("E")

NO_TIME = -1

# The arguments of `Engine.feed`, as a tuple because that costs least.
Input: TypeAlias = tuple[Record, int, int, Any, int | None]
# Given each stream as it opens. What it returns is called after each of the stream's records,
# before the stream can end, and may add outputs.
Watch: TypeAlias = Callable[[Stream], Callable[[], Iterable[Output] | None] | None]

_NEVER = 1 << 62
_LONGEST_KEPT_NAME = 64
# One sender's `ts` in the wrong unit must not time out the others' streams. A later one than this
# is ignored, and a longer step starts every stream's time anew.
_LATEST_TS = 10**13
_LONGEST_TS_STEP = 366 * 24 * 3600 * 1000
_NO_STREAM = "a bare record needs a key or a toolwire-stream header to name its stream"
_BAD_NAME = (
    f"a stream's name must be text of 1 to {MAX_STREAM_NAME_BYTES} bytes that fits an envelope"
)


class Engine:
    """The state of one partition, or of one log. Bad input never raises; it is a `DeadLetter`."""

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        tools: Toolbox | None = None,
        loader: ToolLoader | None = None,
        watch: Watch | None = None,
    ) -> None:
        self.settings = settings = settings or Settings()
        self.outputs: list[Output] = []
        self.clock = NO_TIME  # in milliseconds
        self._tools = tools
        self._loader = (loader or ToolLoader()) if settings.stream_tools else None
        self._watch = watch
        self._watchers: dict[str, Callable[[], Iterable[Output] | None]] = {}
        self._streams: dict[str, Stream] = {}
        self._tenants = None if settings.tenant is None else Tenants()
        self._ended = _EndedStreams(settings)
        self._deadlines = _Deadlines(settings, self._streams)
        self._headroom = settings.max_buffered_bytes // 16  # input until memory is measured
        self._excess: list[Stream] = []  # those that must end for want of memory, the next one last
        self._restored_clock = NO_TIME
        self._restoring: dict[str, tuple[int, int]] | None = None

    @property
    def open_streams(self) -> int:
        return len(self._streams)

    @property
    def due_at(self) -> int:
        """Before this time, `end_next` has nothing to do."""
        return -_NEVER if self._excess else self._deadlines.earliest

    @property
    def buffered_bytes(self) -> int:
        """The memory that open streams hold. It looks at every one of them."""
        return held_bytes(self._streams.values())

    def feed(
        self, record: Record, size: int, offset: int, source: Any = None, time: int | None = None
    ) -> None:
        """Apply one record, which was read from `size` bytes. `time` outranks its own `ts`.

        `source` is anything; it comes back in `Opened` and `DeadLetter`.
        """
        self.feed_all(((record, size, offset, source, time),))

    def feed_all(self, inputs: Iterable[Input]) -> None:
        """`feed` for each input. This loop runs for every record, so it does little."""
        find: Callable[[Any], Stream | None] = self._streams.get
        for record, size, offset, source, time in inputs:
            if self._excess:
                self._end_excess()
            if time is not None:
                if time > self.clock:
                    self._advance(time)
            elif record.ts is not None and self.clock < record.ts < _LATEST_TS:
                self._advance(int(record.ts), restart=record.ts - self.clock > _LONGEST_TS_STEP)
            stream = find(record.stream) or self._admit(record, offset, source)
            if stream is None:
                continue
            self._headroom -= size
            stream.accept(record, size, offset, source, time, self.clock)
            if self._watch and (watcher := self._watchers.get(stream.name)):
                self.outputs += watcher() or ()
            if stream.response.changed:
                self._attend(stream)
            if self._headroom < 0:
                self._shed()

    def feed_deltas(
        self, name: str, events: Iterator[tuple[int, E]], *, sequenced: bool
    ) -> tuple[int, E] | None:
        """The short path for a run of one stream's events that are in no record yet.

        Each comes after its offset. Plain deltas are applied just as `feed` would apply them, and
        the first event that needs `feed` is given back. They count as numbered if `sequenced`.
        """
        stream = self._streams.get(name)
        if stream is None or stream.early or self._excess or self._watch:
            return next(events, None)
        other, size = stream.accept_deltas(events, self._headroom, self.clock, sequenced)
        self._headroom -= size
        if stream.response.changed:
            self._attend(stream)
        return other

    def unreadable(
        self, error: UnreadableError, offset: int, source: Any = None, time: int | None = None
    ) -> None:
        """Report a value that gave no record. Each stream that it names has lost an event."""
        self._end_excess()
        if time is not None and time > self.clock:
            self._advance(time)
        first = next(iter(error.streams), None)
        self._emit([DeadLetter("unreadable", str(error), first, offset, source)])
        for name in error.streams:
            if stream := self._streams.get(name) or self._open_if_new(name, offset, source):
                stream.lose(UNREADABLE_RECORD)

    def lose(self, reason: str) -> None:
        """Records are gone that may have been any open stream's."""
        for stream in self._streams.values():
            stream.lose(reason)

    def expire(self, now: int) -> None:
        """End the streams that are due at `now`. The clock stays: only records move it."""
        while self.end_next(now):
            pass

    def end_next(self, now: int) -> bool:
        """End one stream that memory cannot hold, or that is due at `now`. False: none is.

        One record can make thousands due. A driver that must bound its output asks this before
        it feeds the record, and gets the same outputs in smaller lots.
        """
        if self._excess:
            self._end(self._excess.pop(), TOO_MANY_BYTES)
            return True
        if not self._deadlines.running:
            self._deadlines.start()
        due = self._deadlines.next_due(now) if self._restoring is None else None
        if due:
            self._end(*due, now)
        return due is not None

    def close(self) -> None:
        """The end of the log: end every stream."""
        self._end_excess()
        for stream in list(self._streams.values()):
            self._end(stream, NATURAL)

    def take(self) -> list[Output]:
        outputs, self.outputs = self.outputs, []
        return outputs

    def restore(
        self, clock: int, opened: Mapping[str, tuple[int, int]], ended: Iterable[tuple[str, int]]
    ) -> None:
        """Begin to rebuild the state that `Opened` and `Ended` outputs describe.

        `opened` gives each open stream's offset and clock, and `ended` is oldest first. Until
        `resume`, only those streams' records are applied, and nothing is decided a second time.
        """
        self._deadlines.start()
        self._restoring = dict(opened)
        self._restored_clock = clock
        self._ended.restore(ended)

    def resume(self) -> None:
        """All records up to the checkpoint have been fed again."""
        missing, self._restoring = self._restoring or {}, None
        self.clock = max(self.clock, self._restored_clock)
        for name, (offset, clock) in missing.items():
            self._open(name, offset, clock).lose("its records are no longer in the topic")

    def _advance(self, time: int, *, restart: bool = False) -> None:
        if (restart or self.clock == NO_TIME) and self._restoring is None:
            self._ended.first_time = time
            for stream in self._streams.values():
                stream.start_clock(time)
        self.clock = time
        if time >= self._deadlines.earliest:
            self.expire(time)

    def _admit(self, record: Record, offset: int, source: Any) -> Stream | None:
        """The record's stream is not open. Open it, or else say why the record is not used."""
        name = record.stream or ""
        if record.unless_finished and record.is_loss_notice:
            return None
        if stream := self._open_if_new(name, offset, source):
            return stream
        if self._restoring is None and self._ended.has(name, self.clock):
            self._emit(late_letters(record, offset, source, self.settings.max_record_events))
        else:
            reason = _BAD_NAME if name else _NO_STREAM
            self._emit([DeadLetter("unreadable", reason, None, offset, source)])
        return None

    def _open_if_new(self, name: str, offset: int, source: Any) -> Stream | None:
        """None if the name is bad or was used just now."""
        if self._restoring is not None:
            if name not in self._restoring or offset < self._restoring[name][0]:
                return None
            first_offset, clock = self._restoring.pop(name)
            self.clock = max(self.clock, clock)
            stream = self._open(name, first_offset, clock)
            if offset > first_offset:
                stream.lose("its first records are no longer in the topic")
            return stream
        envelope_bytes = self.settings.max_envelope_bytes
        if self._ended.has(name, self.clock) or not is_stream_name(name, envelope_bytes):
            return None
        while len(self._streams) >= self.settings.max_open_streams:
            tenants, streams = self._tenants, self._streams.values()
            oldest = tenants.oldest_of_largest() if tenants else next(iter(streams))
            self._end(oldest, TOO_MANY_STREAMS)
        self.outputs.append(Opened(name, offset, self.clock, source))
        return self._open(name, offset, self.clock)

    def _open(self, name: str, offset: int, clock: int) -> Stream:
        stream = Stream(name, offset, clock, self.settings, self._tools, self._loader)
        self._streams[name] = stream
        self._deadlines.arm(stream)
        self._headroom -= STREAM_OVERHEAD
        if self._tenants:
            self._tenants.note(stream)
        if self._watch and (watcher := self._watch(stream)):
            self._watchers[name] = watcher
        return stream

    def _attend(self, stream: Stream) -> None:
        stream.response.changed = False
        if stream.ending:
            self._end(stream, stream.ending)
            return
        if stream.letters:
            self._emit(stream.letters)
        self._deadlines.arm(stream)
        self._headroom -= stream.response.growth
        stream.response.growth = 0
        if self._tenants:
            self._tenants.note(stream)

    def _end(self, stream: Stream, ending: Ending, now: int = NO_TIME) -> None:
        ending = stream.close(ending)
        del self._streams[stream.name]
        if self._tenants:
            self._tenants.remove(stream)
        self._watchers.pop(stream.name, None)
        self._deadlines.armed.pop(stream.name, None)
        if stream.letters:
            self._emit(stream.letters)
        self.outputs += release(stream, ending, self.settings)
        # One that timed out on a quiet partition is remembered from then, not from the last record.
        ended_at = max(self.clock, now)
        self.outputs.append(Ended(stream.name, ended_at))
        self._ended.add(stream.name, ended_at)

    def _end_excess(self) -> None:
        while self._excess:
            self._end(self._excess.pop(), TOO_MANY_BYTES)

    def _shed(self) -> None:
        """Measure, begin to end streams if need be, and decide when to measure again."""
        limit = self.settings.max_buffered_bytes
        used = self.buffered_bytes
        if used > limit:
            used = self._shed_text(used, limit)
        if used > limit and self._restoring is None:
            self._excess = list(largest_to_end(self._streams.values(), used - limit))[::-1]
            self.end_next(NO_TIME)
        # What is kept of a record is seldom over eight times its size, but for a stream's `growth`.
        self._headroom = max((limit - used) // 8, limit // 64)

    def _shed_text(self, used: int, limit: int) -> int:
        """Text never costs a call, so it goes first. Returns the bytes that are still used."""
        streams = [stream for stream in self._streams.values() if stream.response.text_bytes]
        for stream in sorted(streams, key=lambda stream: -stream.response.text_bytes):
            used -= stream.response.text_bytes
            stream.shed_text()
            if used <= limit:
                break
        return used

    def _emit(self, letters: list[DeadLetter]) -> None:
        """Take the letters out of their list. In a recovery they have been sent already."""
        if self._restoring is None:
            self.outputs += letters
        letters.clear()


class _Deadlines:
    """When each open stream is due to end, in the partition's milliseconds.

    Most records only postpone a deadline, so that is looked at when the old one comes up.
    """

    def __init__(self, settings: Settings, streams: Mapping[str, Stream]) -> None:
        self.earliest = 0  # until `start`, so that the first time that comes is noticed
        self.running = False
        self.armed: dict[str, int] = {}
        self._streams = streams
        self._heap: list[tuple[int, str]] = []
        self._settle = _milliseconds(settings.settle_seconds)
        self._idle = _milliseconds(settings.idle_seconds)
        self._lifetime = _milliseconds(settings.max_stream_seconds)

    def start(self) -> None:
        """A time is known. In a log that gives none, no deadline is ever kept."""
        self.running, self.earliest = True, _NEVER
        for stream in self._streams.values():
            self.arm(stream)

    def arm(self, stream: Stream) -> None:
        """Call when a stream opens, and when its deadline may have come nearer."""
        if not self.running or (deadline := self._due(stream)[0]) == self.armed.get(stream.name):
            return
        self.armed[stream.name] = deadline
        if len(self._heap) > 2 * len(self.armed) + 64:
            self._heap = sorted((due, name) for name, due in self.armed.items())
        else:
            heapq.heappush(self._heap, (deadline, stream.name))
        self.earliest = self._heap[0][0]

    def next_due(self, now: int) -> tuple[Stream, Ending] | None:
        while self._heap and self._heap[0][0] <= now:
            armed, name = heapq.heappop(self._heap)
            if self.armed.get(name) != armed:
                continue
            stream = self._streams[name]
            deadline, ending = self._due(stream)
            if deadline <= armed:
                return stream, ending
            self.arm(stream)
        self.earliest = self._heap[0][0] if self._heap else _NEVER
        return None

    def _due(self, stream: Stream) -> tuple[int, Ending]:
        if stream.marked_at is not None:
            deadline, ending = stream.marked_at + self._settle, NATURAL
        elif stream.may_settle:
            deadline, ending = stream.seen_at + self._settle, NATURAL
        else:
            deadline, ending = stream.seen_at + self._idle, IDLE
        too_old = stream.opened_at + self._lifetime
        return (deadline, ending) if deadline <= too_old else (too_old, TOO_OLD)


class _EndedStreams:
    """The memory that stops a stream that is sent again from giving its calls again."""

    def __init__(self, settings: Settings) -> None:
        self.first_time = NO_TIME  # for streams that ended before any time was known
        self._ended_at: OrderedDict[str, int] = OrderedDict()
        self._milliseconds = settings.remember_seconds * 1000
        self._count = settings.max_remembered_streams

    def restore(self, ended: Iterable[tuple[str, int]]) -> None:
        self._ended_at.update((_short(name), clock) for name, clock in ended)

    def add(self, name: str, clock: int) -> None:
        ended_at, name = self._ended_at, _short(name)
        ended_at[name] = clock
        ended_at.move_to_end(name)
        while len(ended_at) > self._count or (
            ended_at and not self.has(next(iter(ended_at)), clock)
        ):
            ended_at.popitem(last=False)

    def has(self, name: str, clock: int) -> bool:
        ended_at = self._ended_at.get(_short(name))
        return ended_at is not None and clock - max(ended_at, self.first_time) < self._milliseconds


def _short(name: str) -> str:
    """What is remembered of a name takes the same room, however long that is."""
    return name if len(name) <= _LONGEST_KEPT_NAME and name.isascii() else digest(name).hex()


@lru_cache  # the library makes an engine for each response
def _milliseconds(seconds: float) -> int:
    return math.ceil(round(min(seconds * 1000, _NEVER), 3))
