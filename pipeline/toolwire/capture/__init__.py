"""Make a saved log fit for the engine: give each record a stream, and each lost line an owner.

`replay` feeds what comes out to an engine and `publish` sends it to a topic, so both agree.
"""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TypeAlias

from toolwire.capture.splitter import Run, Splitter
from toolwire_codecs.records import NEEDS_STREAM, Record, UnreadableError

Partition: TypeAlias = tuple[str, int] | None  # a topic and a number, in a Kafka dump

_SEQ = attrgetter("seq")
_REMEMBERED_STREAMS = 100_000


class Capture:
    """Serves the files of one run, since a wrapped stream may go on from one to the next.

    `prefix` is put before the names that it gives.
    """

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._splitter = Splitter()
        self._is_wrapped = False
        self._lost_a_line = False
        # The streams heard of since the last lost line, and whether each lacks `seq`, without which
        # it could not see the next loss for itself. When `_recent` is full, `_older` is forgotten.
        self._recent: dict[tuple[Partition, str | None], bool] = {}
        self._older: dict[tuple[Partition, str | None], bool] = {}

    def note(self, records: Sequence[Record], partition: Partition = None) -> list[Record]:
        """Records that name their streams go on as they are. Gives the notices due before them."""
        self._is_wrapped |= partition is None
        notices = []
        for record in records if self._lost_a_line or None in map(_SEQ, records) else ():
            if record.seq is None:
                key = partition, record.stream
                if self._lost_a_line and not (key in self._recent or key in self._older):
                    # If it is open already, it has stopped numbering, and has missed the news.
                    notices.append(_notice(record.stream))
                self._remember(key, unnumbered=True)
            elif self._lost_a_line and record.seq == 0:
                self._remember((partition, record.stream), unnumbered=False)
        return notices

    def name(self, record: Record) -> Iterator[Record]:
        """Named records in place of one that names no stream. Raises `UnreadableError`."""
        if record.seq is not None or (self._is_wrapped and record.stream == ""):
            raise UnreadableError(NEEDS_STREAM)
        for records in self._splitter.split(record):
            yield from self._named(records)

    def follow(self, events: Iterable[bytes]) -> Run | None:
        """`name` for as many of the first bare events as plainly go on with the latest response."""
        if run := self._splitter.follow(events):
            run.stream = self._prefix + run.stream
            self._remember((None, run.stream), unnumbered=True)
        return run

    def lose_line(self) -> list[tuple[Partition, Record]]:
        """A line was unreadable. Tell each stream that it may have belonged to.

        A stream that has finished, has ended or has not begun is not harmed by being told.
        """
        opening = [(None, record) for record in self._named(self._splitter.announce())]
        streams, self._older, self._recent = self._older | self._recent, {}, {}
        self._lost_a_line = True
        unnumbered = (key for key, lacks_seq in streams.items() if lacks_seq)
        return [*opening, *((partition, _notice(name)) for partition, name in unnumbered)]

    def end_file(self) -> list[Record]:
        """The records that end the streams that were named here. An HTTP head ends them too."""
        # A record that lacks its name stays an error while an unnumbered stream may be going on.
        self._is_wrapped &= any(self._recent.values())
        return self._named(self._splitter.end_file())

    def _named(self, records: list[Record]) -> list[Record]:
        for record in records:
            record.stream = f"{self._prefix}{record.stream}"
            self._remember((None, record.stream), unnumbered=True)
        return records

    def _remember(self, key: tuple[Partition, str | None], *, unnumbered: bool) -> None:
        self._recent[key] = unnumbered or self._recent.get(key, False)
        if len(self._recent) > _REMEMBERED_STREAMS:
            self._older, self._recent = self._recent, {}


def _notice(stream: str | None) -> Record:
    return Record(stream, flag="lost", unless_finished=True)
