"""Tell responses apart by the id on their chunks, although some servers change it midway."""

from msgspec import Raw

from toolwire.streams.probe import Probe
from toolwire.streams.tracks import Track, Tracks
from toolwire_codecs.dialect import Dialect
from toolwire_codecs.records import QUOTED_DONE, Record


class IdRouter:
    def __init__(self, tracks: Tracks) -> None:
        self.interleaved = False
        self._tracks = tracks
        self._by_id: dict[str, Track] = {}
        self._finished: dict[str, Track] = {}
        self._mid_call: dict[str, Track] = {}
        self._dones_owed = 0  # by responses that were ended when the next one opened
        self._first_chunk: tuple[Track, Probe] | None = None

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
            tracks.send(track, QUOTED_DONE, terminal=True)
            self._forget(track)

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

    def _deliver(self, track: Track, probe: Probe) -> None:
        if self._first_chunk and self._first_chunk[0] is track:
            self.flush()
        self._first_chunk = None
        self._tracks.deliver(track, probe)
        self._finished.pop(track.name, None)
        self._mid_call.pop(track.name, None)
        if track.terminated:
            self._forget(track)
        elif track.finished:
            self._finished[track.name] = track
        elif track.mid_call:
            self._mid_call[track.name] = track

    def _change_id(self, current: Track, probe: Probe) -> Track:
        """A chunk with a new id goes on with an open response. If that may be another, say so."""
        tracks = self._tracks
        self._mid_call.pop(current.name, None)
        rivals = list(filter(tracks.is_open, self._mid_call.values())) if probe.pieces else []
        if rivals or (self.interleaved and len(tracks.open) > 1):
            for track in (current, *rivals):
                tracks.flag(track, "mixed")
        if current.latest_id != current.first_id:
            self._by_id.pop(current.latest_id, None)
        current.latest_id = probe.response_id
        self._index(probe.response_id, current)
        if current.first_id:
            tracks.flag(current, "id_changed")
        return current

    def _index(self, response_id: str, track: Track) -> None:
        if len(self._by_id) > 4 * len(self._tracks.open) + 64:
            # Tracks also end by errors and limits, of which nothing is heard here.
            for index in (self._by_id, self._finished, self._mid_call):
                for key in [key for key, known in index.items() if not self._tracks.is_open(known)]:
                    del index[key]
        self._by_id[response_id] = track

    def _end(self, track: Track) -> None:
        if self._tracks.is_open(track):
            self._tracks.end(track)
        self._forget(track)

    def _forget(self, track: Track) -> None:
        self._finished.pop(track.name, None)
        self._mid_call.pop(track.name, None)


def _has_head(probe: Probe) -> bool:
    """Whether the chunk holds what would be the first call of a response."""
    return bool(probe.pieces and probe.pieces[0].draft.name) and not probe.pieces[0].index


def _repeats_call(track: Track, probe: Probe) -> bool:
    return any(piece.draft.id in track.call_ids for piece in probe.pieces)


def _may_trail(probe: Probe) -> bool:
    """The usage chunk after a finish reason may look like an opening one."""
    return probe.has_usage and not probe.pieces


def _is_tail(probe: Probe) -> bool:
    return _may_trail(probe) or not (probe.opens or _has_head(probe))


def _begins_again(track: Track, probe: Probe) -> bool:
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


def _goes_on(current: Track, probe: Probe) -> bool:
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
