"""How a replay's results are shown: JSON lines for programs, a table for people."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Protocol

from msgspec.structs import replace

from toolwire.envelopes import ProgressEnvelope
from toolwire.outputs import Emitted
from toolwire_codecs.json.values import encode
from toolwire_workers.files.records import Problem
from toolwire_workers.replay import Result
from toolwire_workers.terminal import warn

_TOLD_ONE_BY_ONE = 100
_DELAY_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


class ProblemReport:
    """Problems with the input, on standard error. A file of junk does not fill the screen.

    After the first problems, adjacent lines with one reason are told as `file:first-last:`.
    """

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._count = 0
        self._run: Problem | None = None

    def add(self, problem: Problem) -> None:
        self._count += 1
        if self._run and _continues(self._run, problem):
            self._run.last_line = problem.line
            return
        self.flush()
        if self._count > _TOLD_ONE_BY_ONE and problem.line:
            self._run = replace(problem, last_line=problem.line)
        else:
            self._tell(str(problem))

    def flush(self) -> None:
        run, self._run = self._run, None
        if run:
            self._tell(str(run))

    close = flush


def _continues(run: Problem, problem: Problem) -> bool:
    return (problem.path, problem.line, problem.reason) == (run.path, run.last_line + 1, run.reason)


class ProgressBar:
    """A bar on standard error, if that is a terminal and the files take a while.

    It is drawn between reads and with no thread, so it never lands in the middle of a row.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        wanted = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._total = _total_size(paths) if wanted else 0
        self._shares_screen = sys.stdout.isatty()
        self._done = 0
        self._due = time.monotonic() + _DELAY_SECONDS
        self._drawn = False

    def advance(self, size: int) -> None:
        self._done += size
        if self._total and (now := time.monotonic()) >= self._due:
            self._due = now + _REDRAW_SECONDS
            self._draw()

    def make_room_for_output(self) -> None:
        if self._shares_screen:
            self.erase()

    def erase(self) -> None:
        if self._drawn:
            self._drawn = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    close = erase

    def _draw(self) -> None:
        from rich.console import Console
        from rich.filesize import decimal
        from rich.progress_bar import ProgressBar as Bar

        console = Console(stderr=True, highlight=False)
        label = f"{min(self._done / self._total, 1):4.0%} of {decimal(self._total)} "
        width = max(1, min(40, console.width - len(label) - 1))
        with console.capture() as drawing:
            console.print(label, Bar(self._total, self._done, width), end="", sep="")
        self._drawn = True
        line = drawing.get().replace("\n", "")
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)


def _total_size(paths: Sequence[str]) -> int:
    """0 if some input is a pipe, whose length nobody knows."""
    present = [path for path in paths if path == "-" or os.path.exists(path)]
    if any(path == "-" or not os.path.isfile(path) for path in present):
        return 0
    return sum(map(os.path.getsize, present))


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
        from toolwire_workers.cli.table import CallTable

        writer = CallTable()
    with closing(ProgressBar(paths)) as bar, closing(Display(writer, bar)) as display:
        yield display
    writer.finish()
