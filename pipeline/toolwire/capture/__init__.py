"""Make a saved log fit for the engine: give each record a stream, and each lost line an owner.

`replay` feeds what comes out to an engine and `publish` sends it to a topic, so both agree.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from toolwire.capture.splitter import Splitter
from toolwire_codecs.records import NEEDS_STREAM, Record, UnreadableError

Partition: TypeAlias = tuple[str, int] | None  # a topic and a number, in a Kafka dump

_REMEMBERED_STREAMS = 100_000


class Capture:
    """Serves the files of one run, since a wrapped stream may go on from one to the next.

    `prefix` is put before the names that it gives.
    """

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._splitter = Splitter()
        self._is_wrapped = False
        # The streams that could not see a loss for themselves, with a record since the last one.
        self._unnumbered: dict[tuple[Partition, str | None], None] = {}
        self._older: dict[tuple[Partition, str | None], None] = {}

    def note(self, records: Iterable[Record], partition: Partition = None) -> None:
        """Records that name their streams, and so go on as they are."""
        self._is_wrapped |= partition is None
        self._remember(records, partition)

    def name(self, record: Record) -> Iterator[Record]:
        """Named records in place of one that names no stream. Raises `UnreadableError`."""
        if record.seq is not None or (self._is_wrapped and record.stream == ""):
            raise UnreadableError(NEEDS_STREAM)
        for records in self._splitter.split(record):
            yield from self._named(records)

    def lose_line(self) -> list[tuple[Partition, Record]]:
        """A line was unreadable. Tell each stream that it may have belonged to.

        A stream that has finished, or has ended, is not harmed by being told.
        """
        waiting = [(None, record) for record in self._named(self._splitter.flush())]
        streams, self._older, self._unnumbered = self._older | self._unnumbered, {}, {}
        flags = [
            (place, Record(name, flag="lost", unless_finished=True)) for place, name in streams
        ]
        return [*waiting, *flags]

    def end_file(self) -> list[Record]:
        """The records that end the streams that were named here. An HTTP head ends them too."""
        self._is_wrapped &= bool(self._unnumbered)
        return self._named(self._splitter.end_file())

    def _named(self, records: list[Record]) -> list[Record]:
        for record in records if self._prefix else ():
            record.stream = f"{self._prefix}{record.stream}"
        self._remember(records, None)
        return records

    def _remember(self, records: Iterable[Record], partition: Partition) -> None:
        for record in records:
            if record.seq is None:
                self._unnumbered[partition, record.stream] = None
        if len(self._unnumbered) > _REMEMBERED_STREAMS:
            self._older, self._unnumbered = self._unnumbered, {}
