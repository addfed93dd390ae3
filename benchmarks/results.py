"""What a part of the benchmarks is given, what it finds, and how a result is checked."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from benchmarks.workloads import Calls

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    folder: Path
    broker: Callable[[], str]  # the address of the one broker, which starts when first asked for
    quick: bool = False
    peers: bool = True

    def size(self, full: int) -> int:
        return max(full // 20, 1) if self.quick else full

    def rounds(self, full: int) -> int:
        return 1 if self.quick else full


@dataclass(frozen=True)
class Measure:
    """A figure beside its target, if it has one. `figures` are the numbers behind it."""

    what: str
    value: float
    target: float | None
    unit: str
    detail: str
    at_least: bool = False
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return self.value >= self.target if self.at_least else self.value <= self.target


def cpu_time(work: Callable[[], T]) -> tuple[float, T]:
    """Every contestant gets the collector's settings that `replay` gives itself."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def check(who: str, calls: Calls, expected: Calls) -> None:
    if calls != expected:
        wrong = sum(calls.get(stream) != arguments for stream, arguments in expected.items())
        raise RuntimeError(f"{who} gave {len(calls)} calls; {wrong} of {len(expected)} are wrong")
