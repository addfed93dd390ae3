"""Problems with the input, on standard error. A file of junk does not fill the screen."""

from collections.abc import Callable

from msgspec.structs import replace

from toolwire_workers.replay import Problem

_TOLD_ONE_BY_ONE = 100


class ProblemReport:
    """After the first problems, adjacent lines with one reason are told as `file:first-last:`."""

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
