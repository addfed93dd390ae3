"""This checkout and the last release, each running `application.py` in a process of its own."""

import json
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from benchmarks.results import Measure
from devtools.release import RELEASE, ROOT, released_toolwire

# These come last on the path: the release borrows the SDKs, and keeps the versions that it pinned.
_BORROWED = [str(ROOT), sysconfig.get_path("purelib")]
_SERVE = f"import sys; sys.path += {_BORROWED!r}; import benchmarks.application as a; a.serve()"


class Version:
    def __init__(self, name: str, process: subprocess.Popen[str]) -> None:
        self.name, self._process = name, process

    def call(self, function: str, *arguments: object) -> Any:
        print(json.dumps([function, arguments]), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"{function} failed in {self.name}")
        return json.loads(answer)


@contextmanager
def both_versions() -> Iterator[list[Version]]:
    """This checkout, then the release."""
    pythons = {"this checkout": [sys.executable], RELEASE: [released_toolwire()[0], "-I"]}
    with ExitStack() as stack:
        versions = []
        for name, python in pythons.items():
            process = subprocess.Popen(
                [*python, "-c", _SERVE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            versions.append(Version(name, process))
        yield versions


def speedup(what: str, ours: float, released: float, target: float) -> Measure:
    """From each version's CPU seconds an event."""
    figures = {"microseconds": ours * 1e6, "released_microseconds": released * 1e6}
    detail = f"{ours * 1e6:.1f} and {released * 1e6:.1f} µs an event"
    what = f"{what}: speed in {RELEASE}'s"
    return Measure(what, released / ours, target, "x", detail, at_least=True, figures=figures)
