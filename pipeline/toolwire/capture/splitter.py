"""Name the streams of a log of bare events, by turning each event into wrapped records."""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Raw, Struct, structs

from toolwire.probe import Probe, probes_of
from toolwire_codecs.dialect import Dialect
from toolwire_codecs.framing import DONE
from toolwire_codecs.json.lexer import MAX_VALUES
from toolwire_codecs.records import (
    Flag,
    Record,
    UnreadableError,
    as_data,
    bare_decoder,
    is_stream_name,
)
from toolwire_codecs.unread_calls import call_names_in

_MAX_OPEN = 20_000
_REMEMBERED_NAMES = 100_000
_REMEMBERED_CALL_IDS = 64
_HELD_FOR = 16
_EXPECTED = "it is neither a wrapped record nor an event of a known dialect"


class Run(Struct):
    """Events in a row that are all one stream's."""

    stream: str
    events: list[bytes]


class _Track:
    """The little that must be known of a response to route events to it."""

    def __init__(self, name: str, dialect: Dialect, response_id: str) -> None:
        self.name = name
        self.dialect = dialect
        self.first_id = self.latest_id = response_id
        self.call_ids: set[str] = set()
        self.has_calls = self.had_plain_chunk = False
        self.mid_call = False  # its latest fragment does not look like the end of a call
        self.finished = self.settled = self.terminated = False
        self.held = False  # it stays open past its terminal event

    def note_fragment(self, text: str, name: str = "", vouched: bool = False) -> None:
        if (tail := text.strip()) or name:
            self.mid_call = not vouched and (tail == "{}" or tail[-1:] != "}")
        self.has_calls, self.finished, self.settled = True, False, False

    def note(self, probe: Probe) -> None:
        for piece in probe.pieces:
            draft = piece.draft
            self.note_fragment("".join(draft.arguments.pieces[-1:]), draft.name, draft.vouched)
            if piece.draft.id and len(self.call_ids) < _REMEMBERED_CALL_IDS:
                self.call_ids.add(piece.draft.id)
        if probe.finishes:
            self.finished = True
            self.settled |= not (probe.early and self.mid_call)
        self.had_plain_chunk |= not (probe.opens or probe.finishes)


class _Tracks:
    """Opens and ends tracks, and collects the wrapped records that say so."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.open: dict[str, _Track] = {}
        self.current: dict[str, _Track] = {}  # by dialect
        self.last: _Track | None = None
        self.unannounced: dict[str, None] = {}  # no record has gone out under these names
        self._may_be_unfinished: dict[str, _Track] = {}
        self._names: OrderedDict[str, int] = OrderedDict()  # and the file that each was given in
        self._count = self._file = 0

    def begin(self, dialect: Dialect, response_id: str) -> _Track:
        if len(self.open) >= _MAX_OPEN:
            self.end(next(iter(self.open.values())), abort=True)
        track = _Track(self.new_name(response_id), dialect, response_id)
        self.open[track.name] = self.last = self.current[dialect.name] = track
        self._may_be_unfinished[track.name] = track
        self.unannounced[track.name] = None
        return track

    def deliver(self, track: _Track, probe: Probe) -> None:
        track.note(probe)
        self._may_be_unfinished[track.name] = track
        self.last = self.current[track.dialect.name] = track
        self.send(track, probe.event, terminal=probe.terminal)

    def send(self, track: _Track, event: bytes, *, terminal: bool) -> None:
        self.unannounced.pop(track.name, None)
        self.records.append(Record(track.name, data=as_data(event)))
        if terminal:
            track.terminated = track.finished = True
            if not track.held:
                self._forget(track)

    def flag(self, track: _Track, flag: Flag) -> None:
        self.unannounced.pop(track.name, None)
        self.records.append(Record(track.name, flag=flag, await_end=track.held or None))

    def end(self, track: _Track, *, abort: bool = False) -> None:
        if track.name not in self.unannounced:
            self.records.append(Record(track.name, end="abort" if abort else True))
        self._forget(track)

    def end_file(self) -> None:
        for track in list(self.open.values()):
            self.end(track)
        self._file += 1

    def take_unfinished(self) -> list[_Track]:
        """A track is given only once for each event that it gets, however often this is asked."""
        tracks, self._may_be_unfinished = self._may_be_unfinished.values(), {}
        return [track for track in tracks if not track.finished]

    def is_open(self, track: _Track) -> bool:
        return track.name in self.open

    def has_ended(self, response_id: str) -> bool:
        return self._names.get(response_id) == self._file and response_id not in self.open

    def new_name(self, response_id: str) -> str:
        """The response's own id where that is usable and new, since people look for that."""
        self._count += 1
        name = response_id if is_stream_name(f"{response_id}#{self._count}") else ""
        if not name or name in self._names or name in self.open:
            name = f"{name or 'response'}#{self._count}"
        self._names[name] = self._file
        if len(self._names) > _REMEMBERED_NAMES:
            self._names.popitem(last=False)
        return name

    def _forget(self, track: _Track) -> None:
        self.open.pop(track.name, None)
        self._may_be_unfinished.pop(track.name, None)
        self.unannounced.pop(track.name, None)
        if self.current.get(track.dialect.name) is track:
            del self.current[track.dialect.name]
        if self.last is track:
            self.last = None


class Splitter:
    """Give it each bare record of a log in turn. It has no clock, so a log always splits alike."""

    def __init__(self) -> None:
        self._tracks = _Tracks()
        self._by_id = _IdRouter(self._tracks)
        self._by_turn = _TurnRouter(self._tracks)
        self._last_event: Probe | None = None  # held, so that the usage after it can go first

    def split(self, record: Record) -> Iterator[list[Record]]:
        """Named records for a record that names no stream. Raises `UnreadableError`."""
        if record.end or record.tools or record.meta or record.dialect or record.targets:
            # A gateway's log record with no id of its own is a response by itself.
            self._release_last_event()
            name = self._tracks.new_name("")
            yield [*self._take(), structs.replace(record, stream=name, end=record.end or True)]
            return
        if run := self.follow([bytes(record.data)]):
            yield [Record(run.stream, data=record.data)]
            return
        for probe in probes_of(record):
            self._route(probe)
            yield self._take()

    def follow(self, events: Iterable[bytes]) -> Run | None:
        """The short path: the first of `events` that are plain deltas of the latest response."""
        track = self._tracks.last
        if track is None or track.finished or self._last_event or not self._by_id.is_steady(track):
            return None
        reader = track.dialect.reader
        if reader.delta_decoder is None:
            return None
        decode, glance = bare_decoder(reader.delta_decoder).decode, reader.glance
        own_id = track.latest_id if track.dialect.chunked else None
        taken, fragment = [], ""
        with suppress(ValueError, RecursionError):
            for event in events:
                seen = glance(decode(event)) if len(event) <= MAX_VALUES else None
                if seen is None or seen[0] != own_id:
                    break
                if not event.isascii():
                    event.decode()  # a field that is skipped lets bad UTF-8 through
                taken.append(event)
                if seen[1] and not (fragment and seen[1].isspace()):
                    fragment = seen[1]
        if not taken:
            return None
        track.had_plain_chunk = True
        if fragment:
            track.note_fragment(fragment)
        self._by_id.note(track)
        return Run(track.name, taken)

    def end_file(self) -> list[Record]:
        """The records that end every open stream."""
        self._release_last_event()
        self._by_id.flush()
        self._tracks.end_file()
        self._by_id, self._by_turn = _IdRouter(self._tracks), _TurnRouter(self._tracks)
        return self._take()

    def announce(self) -> list[Record]:
        """The records that open the responses of which nothing has gone out yet."""
        self._release_last_event()
        self._by_id.flush()
        silent, self._tracks.unannounced = self._tracks.unannounced, {}
        return self._take() + [Record(name) for name in silent]

    def _release_last_event(self) -> None:
        probe, self._last_event = self._last_event, None
        if probe and probe.dialect:
            self._by_turn.route(probe, probe.dialect)

    def _route_usage(self, probe: Probe) -> None:
        tracks = self._tracks
        track = tracks.last
        if track and not self._by_id.interleaved and track.name not in tracks.unannounced:
            tracks.send(track, probe.event, terminal=False)

    def _route(self, probe: Probe) -> None:
        if probe.only_counts and not call_names_in(probe.event):
            self._route_usage(probe)
        self._release_last_event()
        if probe.dialect and probe.dialect.usage_comes_last and probe.terminal and not probe.opens:
            self._last_event = probe
        elif probe.event == DONE:
            self._by_id.route_done()
        elif probe.is_error:
            self._route_error(probe)
        elif probe.dialect and probe.dialect.chunked:
            self._by_id.route(probe, probe.dialect)
        elif probe.dialect:
            if probe.identified and probe.dialect.name not in self._tracks.current:
                self._by_id.end_settled()
            self._by_turn.route(probe, probe.dialect)
        elif call_names_in(probe.event):
            self._route_unknown_call(probe)
        elif self._tracks.last is None and not probe.looks_like_event:
            raise UnreadableError(_EXPECTED)

    def _route_unknown_call(self, probe: Probe) -> None:
        """No dialect reads it, so a stream must report it: the open one, or one of its own."""
        tracks = self._tracks
        if tracks.last and probe.looks_like_event:
            self._by_id.flush()
            tracks.send(tracks.last, probe.event, terminal=False)
        else:
            tracks.records.append(Record(tracks.new_name(""), data=Raw(probe.event), end=True))

    def _route_error(self, probe: Probe) -> None:
        """An error has no id. In an interleaved log it may be any unfinished stream's."""
        tracks = self._tracks
        self._by_id.flush()
        suspects = tracks.take_unfinished() if self._by_id.interleaved else []
        if tracks.last and tracks.last not in suspects:
            suspects.append(tracks.last)
        for track in suspects:
            tracks.send(track, probe.event, terminal=True)
        if not tracks.records:
            tracks.records.append(Record(tracks.new_name(""), data=Raw(probe.event)))

    def _take(self) -> list[Record]:
        records, self._tracks.records = self._tracks.records, []
        return records


class _IdRouter:
    """Tells responses apart by the id on their chunks, although some servers change it midway."""

    def __init__(self, tracks: _Tracks) -> None:
        self.interleaved = False
        self._tracks = tracks
        self._by_id: dict[str, _Track] = {}
        self._finished: dict[str, _Track] = {}
        self._mid_call: dict[str, _Track] = {}
        self._mixed_mid_call: dict[str, _Track] = {}  # moved here, so that each is flagged once
        self._dones_owed = 0  # by responses that were ended when the next one opened
        self._first_chunk: tuple[_Track, Probe] | None = None

    def route(self, probe: Probe, dialect: Dialect) -> None:
        tracks, response_id = self._tracks, probe.response_id
        current = tracks.current.get(dialect.name)
        track = self._by_id.get(response_id) if response_id else current
        if track and not tracks.is_open(track):
            track = None
        if track and _begins_again(track, probe):
            self._end(track)
            track = None
        elif track and response_id not in ("", track.latest_id) and probe.pieces:
            tracks.flag(track, "mixed")  # two ids took turns, so they were two responses
        elif track is None and tracks.has_ended(response_id) and _is_tail(probe):
            tracks.records.append(Record(response_id, data=Raw(probe.event)))
            return
        elif track is None and current and _goes_on(current, probe):
            track = self._change_id(current, probe)
        if track:
            self.interleaved |= track is not current
            self._deliver(track, probe)
        elif probe.has_choices or probe.terminal:
            self._begin(probe, dialect)

    def route_done(self) -> None:
        """`[DONE]` has no id. It goes to a finished response, if there is one."""
        tracks = self._tracks
        track = tracks.last
        if not (track and track.finished):
            if finished := next(filter(tracks.is_open, self._finished.values()), None):
                track = finished
            elif self._dones_owed:
                self._dones_owed -= 1
                return
            elif self.interleaved and len(tracks.open) > 1:
                return  # whose it is cannot be told; the end of the log will do instead
        if track:
            self.flush()
            tracks.send(track, DONE, terminal=True)
            self._forget(track)

    def is_steady(self, track: _Track) -> bool:
        """Whether one more event with the track's labels would simply be sent to it."""
        tracks = self._tracks
        if track.name in tracks.unannounced or tracks.current.get(track.dialect.name) is not track:
            return False
        if not track.dialect.chunked:
            return True
        return not self._first_chunk and (
            not track.latest_id or self._by_id.get(track.latest_id) is track
        )

    def note(self, track: _Track) -> None:
        """Call when a track has been sent an event."""
        self._forget(track)
        if track.terminated or not track.dialect.chunked:
            return
        if track.finished:
            self._finished[track.name] = track
        elif track.mid_call:
            self._mid_call[track.name] = track

    def flush(self) -> None:
        """Nothing followed the latest response's first chunk, so that was all of it."""
        if self._first_chunk and self._tracks.is_open(self._first_chunk[0]):
            self._tracks.send(self._first_chunk[0], self._first_chunk[1].event, terminal=False)
        self._first_chunk = None

    def end_settled(self) -> None:
        """Another response opens, so those that have finished are over."""
        for finished in list(self._finished.values()):
            if finished.settled:
                self._dones_owed += 1
                self._end(finished)
            else:
                del self._finished[finished.name]

    def _begin(self, probe: Probe, dialect: Dialect) -> None:
        self.end_settled()
        track = self._tracks.begin(dialect, probe.response_id)
        self._index(probe.response_id, track)
        if probe.pieces or probe.finishes or probe.terminal:
            self._deliver(track, probe)
        else:
            # Gateways open with a chunk under an id of their own, which is no response by itself.
            track.note(probe)
            self._first_chunk = track, probe

    def _deliver(self, track: _Track, probe: Probe) -> None:
        if self._first_chunk and self._first_chunk[0] is track:
            self.flush()
        self._first_chunk = None
        self._tracks.deliver(track, probe)
        self.note(track)

    def _change_id(self, current: _Track, probe: Probe) -> _Track:
        """A chunk with a new id goes on with an open response. If that may be another, say so."""
        tracks = self._tracks
        self._forget_call(current)
        others: list[_Track] = []
        if probe.pieces:
            others, self._mid_call = list(filter(tracks.is_open, self._mid_call.values())), {}
            self._mixed_mid_call.update((track.name, track) for track in others)
        has_rival = probe.pieces and self._has_mixed_mid_call()
        if has_rival or (self.interleaved and len(tracks.open) > 1):
            for track in (current, *others):
                tracks.flag(track, "mixed")
        if current.latest_id != current.first_id:
            self._by_id.pop(current.latest_id, None)
        current.latest_id = probe.response_id
        self._index(probe.response_id, current)
        if current.first_id:
            tracks.flag(current, "id_changed")
        return current

    def _has_mixed_mid_call(self) -> bool:
        tracks = self._mixed_mid_call
        while tracks and not self._tracks.is_open(next(reversed(tracks.values()))):
            tracks.popitem()
        return bool(tracks)

    def _index(self, response_id: str, track: _Track) -> None:
        if len(self._by_id) > 4 * len(self._tracks.open) + 64:
            # Tracks also end by errors and limits, of which nothing is heard here.
            for index in (self._by_id, self._finished, self._mid_call, self._mixed_mid_call):
                for key in [key for key, known in index.items() if not self._tracks.is_open(known)]:
                    del index[key]
        self._by_id[response_id] = track

    def _end(self, track: _Track) -> None:
        if self._tracks.is_open(track):
            self._tracks.end(track)
        self._forget(track)

    def _forget(self, track: _Track) -> None:
        self._finished.pop(track.name, None)
        self._forget_call(track)

    def _forget_call(self, track: _Track) -> None:
        self._mid_call.pop(track.name, None)
        self._mixed_mid_call.pop(track.name, None)


def _has_head(probe: Probe) -> bool:
    """Whether the chunk holds what would be the first call of a response."""
    return bool(probe.pieces and probe.pieces[0].draft.name) and not probe.pieces[0].index


def _repeats_call(track: _Track, probe: Probe) -> bool:
    return any(piece.draft.id in track.call_ids for piece in probe.pieces)


def _may_trail(probe: Probe) -> bool:
    """The usage chunk after a finish reason may look like an opening one."""
    return probe.has_usage and not probe.pieces


def _is_tail(probe: Probe) -> bool:
    return _may_trail(probe) or not (probe.opens or _has_head(probe))


def _begins_again(track: _Track, probe: Probe) -> bool:
    """Whether a chunk begins a new response, although its id, or the lack of one, is the same."""
    if not probe.opens or (probe.pieces and not _has_head(probe)):
        return False
    if probe.terminal:
        return True
    if probe.response_id and not track.had_plain_chunk:
        return False  # every chunk of this server looks like a first one
    if track.settled:
        resent = _repeats_call(track, probe) and not probe.pieces[0].draft.arguments.blank
        return not resent and not _may_trail(probe)
    # Without ids, only a role that had stopped coming shows that a response was cut off.
    restarts = track.has_calls and track.had_plain_chunk and not probe.pieces
    return restarts and not probe.response_id and not track.dialect.ids_optional


def _goes_on(current: _Track, probe: Probe) -> bool:
    """Whether a chunk with a new id belongs to the response that is under way."""
    if probe.terminal:
        return False
    if probe.pieces and not _has_head(probe):
        starts_above_zero = probe.pieces[0].draft.name and (probe.opens or current.settled)
        return not starts_above_zero or (current.has_calls and not current.finished)
    if probe.opens:
        return False
    if current.finished:
        return not probe.pieces
    if current.latest_id != current.first_id:
        return True
    return _repeats_call(current, probe) or not (probe.pieces and current.has_calls)


class _TurnRouter:
    """Splits responses whose events carry no id, at their opening and closing events.

    A response that opens before an earlier one has ended usually follows one that was cut off, but
    the two may be interleaved. So it is held while the next few go by. If they were interleaved,
    stray events show up, and the calls of all that are held are rejected.
    """

    def __init__(self, tracks: _Tracks) -> None:
        self._tracks = tracks
        self._unended: Counter[str] = Counter()  # by dialect: responses whose end is still owed
        self._held: deque[_Track] = deque()

    def route(self, probe: Probe, dialect: Dialect) -> None:
        tracks = self._tracks
        track = tracks.current.get(dialect.name)
        if probe.opens and probe.terminal:  # a whole response, which can disturb no other
            tracks.records.append(Record(tracks.new_name(probe.response_id), data=Raw(probe.event)))
        elif track and not (probe.opens and _is_another(track, probe)):
            if track.terminated and (probe.pieces or probe.terminal):
                for held in filter(tracks.is_open, self._held):
                    if held.dialect is dialect:
                        tracks.flag(held, "mixed")
                self._unended[dialect.name] -= probe.terminal
            tracks.deliver(track, probe)
        elif not probe.opens and tracks.has_ended(probe.response_id):
            tracks.records.append(Record(probe.response_id, data=Raw(probe.event)))
        elif probe.identified or probe.pieces:
            if track and not track.terminated:
                self._unended[dialect.name] += 1
            if track and not track.held:
                tracks.end(track)
            self._begin(probe, dialect)

    def _begin(self, probe: Probe, dialect: Dialect) -> None:
        track = self._tracks.begin(dialect, probe.response_id)
        if self._unended[dialect.name] > 0:
            track.held = True
            self._tracks.flag(track, "follows_cut")
            self._held.append(track)
            if len(self._held) > _HELD_FOR and self._tracks.is_open(oldest := self._held.popleft()):
                self._tracks.end(oldest)
        self._tracks.deliver(track, probe)


def _is_another(track: _Track, probe: Probe) -> bool:
    """Some proxies send the opening event twice."""
    same_id = bool(probe.response_id) and probe.response_id == track.first_id
    return track.terminated or track.has_calls or not same_id
