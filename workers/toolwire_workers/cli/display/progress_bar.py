"""A bar on standard error, if that is a terminal and the files take a while."""

import os
import sys
import time
from collections.abc import Sequence

_DELAY_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


class ProgressBar:
    """Drawn between reads and with no thread, so it never lands in the middle of a row."""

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
