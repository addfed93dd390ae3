"""How a replay's results are shown: JSON lines for programs, a table for people."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Protocol

from toolwire.outputs import Emitted
from toolwire.progress.envelope import ProgressEnvelope
from toolwire_codecs.json.values import encode
from toolwire_workers.cli.display.problems import ProblemReport
from toolwire_workers.cli.display.progress_bar import ProgressBar
from toolwire_workers.replay import Problem, Result
from toolwire_workers.terminal import warn


class _Writer(Protocol):
    def write(self, emitted: list[Emitted | ProgressEnvelope]) -> None: ...
    def finish(self) -> None: ...


class _JsonLines:
    def write(self, emitted: list[Emitted | ProgressEnvelope]) -> None:
        lines = [item.encoded if isinstance(item, Emitted) else encode(item) for item in emitted]
        sys.stdout.buffer.write(b"\n".join(lines) + b"\n")
        sys.stdout.buffer.flush()

    def finish(self) -> None:
        pass


class Display:
    def __init__(self, writer: _Writer, bar: ProgressBar) -> None:
        self._writer = writer
        self._bar = bar
        self._problems = ProblemReport(self._warn)
        self.advance = bar.advance

    def show(self, results: Iterable[Result]) -> None:
        emitted: list[Emitted | ProgressEnvelope] = []
        for result in results:
            if not isinstance(result, Problem):
                emitted.append(result)
            else:
                self._write(emitted)
                emitted = []
                self._problems.add(result)
        self._write(emitted)

    def close(self) -> None:
        self._problems.close()

    def _warn(self, text: str) -> None:
        self._bar.erase()
        warn(text)

    def _write(self, emitted: list[Emitted | ProgressEnvelope]) -> None:
        if emitted:
            self._problems.flush()
            self._bar.make_room_for_output()
            self._writer.write(emitted)


@contextmanager
def open_display(paths: Sequence[str], as_table: bool) -> Iterator[Display]:
    writer: _Writer = _JsonLines()
    if as_table:
        from toolwire_workers.cli.display.table import CallTable

        writer = CallTable()
    with closing(ProgressBar(paths)) as bar, closing(Display(writer, bar)) as display:
        yield display
    writer.finish()
