"""The open responses of a bare log, and the names that they are given."""

from collections import OrderedDict

from msgspec import Raw

from toolwire.streams.probe import Probe
from toolwire_codecs.dialect import Dialect
from toolwire_codecs.records import Flag, Record, is_stream_name

_MAX_OPEN = 20_000
_REMEMBERED_NAMES = 100_000
_REMEMBERED_CALL_IDS = 64


class Track:
    """The little that must be known of a response to route events to it."""

    def __init__(self, name: str, dialect: Dialect, response_id: str) -> None:
        self.name = name
        self.dialect = dialect
        self.first_id = self.latest_id = response_id
        self.call_ids: set[str] = set()
        self.has_calls = self.had_plain_chunk = False
        self.mid_call = False  # its latest fragment does not look like the end of a call
        self.finished = self.settled = self.terminated = False
        self.announced = False  # a record has gone out under its name
        self.held = False  # it stays open past its terminal event

    def note(self, probe: Probe) -> None:
        for piece in probe.pieces:
            tail = "".join(piece.draft.arguments.pieces[-1:]).strip()
            if tail or piece.draft.name:
                self.mid_call = not piece.draft.vouched and (tail == "{}" or tail[-1:] != "}")
            self.has_calls, self.finished, self.settled = True, False, False
            if piece.draft.id and len(self.call_ids) < _REMEMBERED_CALL_IDS:
                self.call_ids.add(piece.draft.id)
        if probe.finishes:
            self.finished = True
            self.settled |= not (probe.early and self.mid_call)
        self.had_plain_chunk |= not (probe.opens or probe.finishes)


class Tracks:
    """Opens and ends tracks, and collects the wrapped records that say so."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.open: dict[str, Track] = {}
        self.current: dict[str, Track] = {}  # by dialect
        self.last: Track | None = None
        self._names: OrderedDict[str, int] = OrderedDict()  # and the file that each was given in
        self._unwarned: dict[str, Track] = {}
        self._count = self._file = 0

    def begin(self, dialect: Dialect, response_id: str) -> Track:
        if len(self.open) >= _MAX_OPEN:
            self.end(next(iter(self.open.values())), abort=True)
        track = Track(self.new_name(response_id), dialect, response_id)
        self.open[track.name] = self.last = self.current[dialect.name] = track
        self._unwarned[track.name] = track
        return track

    def deliver(self, track: Track, probe: Probe) -> None:
        track.note(probe)
        self.last = self.current[track.dialect.name] = track
        self.send(track, probe.event, terminal=probe.terminal)

    def send(self, track: Track, event: bytes, *, terminal: bool) -> None:
        track.announced = True
        self.records.append(Record(track.name, data=Raw(event)))
        if terminal:
            track.terminated = track.finished = True
            if not track.held:
                self._forget(track)

    def flag(self, track: Track, flag: Flag) -> None:
        track.announced = True
        self.records.append(Record(track.name, flag=flag, await_end=track.held or None))

    def end(self, track: Track, *, abort: bool = False) -> None:
        self._forget(track)
        if track.announced:
            self.records.append(Record(track.name, end="abort" if abort else True))

    def end_file(self) -> None:
        for track in list(self.open.values()):
            self.end(track)
        self._file += 1

    def unwarned(self) -> list[Track]:
        """The unfinished tracks that have not been told of a loss yet."""
        tracks = [t for t in self._unwarned.values() if not t.finished]
        for track in tracks:
            del self._unwarned[track.name]
        return tracks

    def is_open(self, track: Track) -> bool:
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

    def _forget(self, track: Track) -> None:
        self.open.pop(track.name, None)
        self._unwarned.pop(track.name, None)
        if self.current.get(track.dialect.name) is track:
            del self.current[track.dialect.name]
        if self.last is track:
            self.last = None
