"""Driving engines over log files: the loop behind `replay` and the debugging commands."""

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import TypeAlias

from msgspec import Struct

from toolwire.engine import Engine
from toolwire.outputs import DeadLetter, Emitted
from toolwire.progress.engine import ProgressEngine
from toolwire.progress.envelope import ProgressEnvelope
from toolwire_workers.engine_options import Setup
from toolwire_workers.files import LogReader, LogRecord, Unreadable
from toolwire_workers.files.pick import Picker, PickError
from toolwire_workers.files.records import (
    MAX_RECORD_BYTES,
    HttpResponse,
    Lines,
    Notice,
    Piece,
    one_by_one,
)

_NO_EVENTS = (
    "no provider events found; expected JSON lines, SSE, a JSON response or array of events, "
    "curl -i output, a Kafka dump, a HAR file or a VCR.py cassette (for a gateway's own records, "
    "see --pick)"
)


class Problem(Struct):
    """Something to tell the user about the input. Line 0 stands for the whole file."""

    path: str
    line: int
    reason: str
    is_error: bool = True  # some input was unreadable, so the exit status is 1
    last_line: int = 0  # where the same holds for every line from `line` to this one

    def __str__(self) -> str:
        name = "<stdin>" if self.path == "-" else self.path
        lines = f"{self.line}-{self.last_line}" if self.last_line > self.line else self.line
        return f"{name}:{lines}: {self.reason}" if self.line else f"{name}: {self.reason}"


Result: TypeAlias = Emitted | ProgressEnvelope | Problem


def replay_files(
    paths: Iterable[str],
    setup: Setup,
    max_record_bytes: int = MAX_RECORD_BYTES,
    on_read: Callable[[int], None] | None = None,
    progress: bool = False,
) -> Iterator[list[Result]]:
    """Envelopes and problems in order, in batches. Each batch comes before the next read.

    Engines come from `setup.new_engine`: one for plain records, and one for each partition of a
    Kafka dump. Their offsets are line numbers and their sources are paths.
    """
    reader = LogReader(max_record_bytes, on_read)
    run = Replay(setup, progress)
    for path in paths:
        yield from run.play(path, reader.read(path))
    if results := run.close():
        yield results


class Replay:
    """The engines of one run. Wrapped streams may go on from one file to the next."""

    def __init__(self, setup: Setup, progress: bool = False) -> None:
        self._setup = setup
        self._progress = progress
        self._plain = self._new_engine()
        self._engines: dict[tuple[str | None, int | None], Engine] = {(None, None): self._plain}
        self._results: list[Result] = []

    def play(self, path: str, pieces: Iterable[Piece]) -> Iterator[list[Result]]:
        for engine in self._engines.values():
            engine.events_seen = False
        opened = True
        for piece in pieces:
            if isinstance(piece, Unreadable) and not piece.line:
                opened = False
            self._apply(path, piece)
            if self._results:
                yield self._take()
        self._end_named_streams()
        if opened and not any(engine.events_seen for engine in self._engines.values()):
            self._results.append(Problem(path, 0, _NO_EVENTS))
        if self._results:
            yield self._take()

    def close(self) -> list[Result]:
        for engine in self._engines.values():
            engine.close()
            self._collect(engine)
        return self._take()

    def _new_engine(self) -> Engine:
        setup = self._setup
        if not self._progress:
            return setup.new_engine(name_streams=True)
        return ProgressEngine(
            setup.settings, tools=setup.tools, loader=setup.loader, name_streams=True
        )

    def _apply(self, path: str, piece: Piece) -> None:
        picker = self._setup.picker
        if isinstance(piece, Lines) and picker is None:
            unset = repeat(None)
            self._plain.feed_all(
                zip(piece.values, piece.numbers, repeat(path), unset, unset, unset, strict=False)
            )
            self._collect(self._plain)
        elif isinstance(piece, HttpResponse):
            self._end_named_streams()
        elif isinstance(piece, Notice):
            self._results.append(Problem(path, piece.line, piece.text, is_error=False))
        else:
            for record in one_by_one([piece]):
                if picker and isinstance(record, LogRecord):
                    record = _picked(picker, record)
                self._feed(path, record)

    def _feed(self, path: str, record: LogRecord | Unreadable) -> None:
        key = (record.topic, record.partition)
        if (engine := self._engines.get(key)) is None:
            engine = self._engines[key] = self._new_engine()
        if isinstance(record, LogRecord):
            engine.feed(record.value, record.line, path, record.time, record.stream, record.seq)
        else:
            engine.unreadable(record.reason, record.line, path, record.stream, record.time)
        self._collect(engine)

    def _end_named_streams(self) -> None:
        for engine in self._engines.values():
            engine.end_of_file()
            self._collect(engine)

    def _collect(self, engine: Engine) -> None:
        for output in engine.take_all() if isinstance(engine, ProgressEngine) else engine.take():
            if isinstance(output, (Emitted, ProgressEnvelope)):
                self._results.append(output)
            elif isinstance(output, DeadLetter):
                late = output.code == "late"  # it was read, so it is only a warning
                self._results.append(Problem(output.source, output.offset, output.reason, not late))
                if late:
                    engine.events_seen = True
                elif engine is self._plain:
                    self._warn_partitions(output)

    def _warn_partitions(self, letter: DeadLetter) -> None:
        """A damaged line of a Kafka dump may have been any partition's record."""
        for engine in self._engines.values():
            if engine is not self._plain:
                engine.unreadable(letter.reason, letter.offset)
                engine.take()  # only the same letter again

    def _take(self) -> list[Result]:
        results, self._results = self._results, []
        return results


def _picked(picker: Picker, record: LogRecord) -> LogRecord | Unreadable:
    try:
        record.value = picker.wrap(record.value)
    except PickError as error:
        record.stream = error.stream or record.stream
        return record.unreadable(str(error))
    return record
