"""Split responses whose events carry no id, at their opening and closing events.

A response that opens before an earlier one has ended usually follows one that was cut off, but
the two may be interleaved. So it is held while the next few go by. If they were interleaved, stray
events show up, and the calls of all that are held are rejected.
"""

from collections import Counter, deque

from msgspec import Raw

from toolwire.streams.probe import Probe
from toolwire.streams.tracks import Track, Tracks
from toolwire_codecs.dialect import Dialect
from toolwire_codecs.records import Record

_HELD_FOR = 16


class TurnRouter:
    def __init__(self, tracks: Tracks) -> None:
        self._tracks = tracks
        self._unended: Counter[str] = Counter()  # by dialect: responses whose end is still owed
        self._held: deque[Track] = deque()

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


def _is_another(track: Track, probe: Probe) -> bool:
    """Some proxies send the opening event twice."""
    same_id = bool(probe.response_id) and probe.response_id == track.first_id
    return track.terminated or track.has_calls or not same_id
