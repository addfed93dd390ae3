"""The CPU that `replay`, the floor and the peers spend on an event of each workload."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import floor
from benchmarks.replay import calls_in, replay
from benchmarks.results import Measure, Run, check, cpu_time
from benchmarks.workloads import SHAPES, Shape, Workload, write_workload

ROUNDS = 4
TARGET_FLOORS = {"chat": 4, "mixed": 5, "sse": 7, "agent": 4, "batch": 2}
# The time for a log this short is taken off, as what a run costs whatever its length.
FEW_STREAMS = 4


@dataclass
class Contestant:
    assemble: Callable[[Workload], Any]
    short: Workload
    long: Workload
    seconds: tuple[list[float], list[float]] = field(default_factory=lambda: ([], []))

    def take_turn(self, name: str) -> None:
        for workload, times in zip((self.short, self.long), self.seconds, strict=True):
            spent, found = cpu_time(partial(self.assemble, workload))
            if isinstance(found, list):
                found = dict(zip(workload.expected, found, strict=True))
            check(name, calls_in(found) if isinstance(found, Path) else found, workload.expected)
            times.append(spent)

    @property
    def rate(self) -> float:
        """Events per CPU second, in its best rounds."""
        short, long = map(min, self.seconds)
        return (self.long.events - self.short.events) / (long - short)


def measure(run: Run) -> list[Measure]:
    found = []
    for name, target in TARGET_FLOORS.items():
        contestants = _contestants(name, run)
        for each in contestants.values():
            each.assemble(each.short)  # imports and first uses
        for _ in range(run.rounds(ROUNDS)):
            for who, each in contestants.items():
                each.take_turn(who)
        rates = {who: each.rate for who, each in contestants.items()}
        floors = rates["floor"] / rates["toolwire"]
        listed = ", ".join(f"{who} {round(rate, -2):,.0f}" for who, rate in rates.items())
        detail = f"events per CPU second: {listed}"
        found.append(Measure(f"replay: {name}", floors, target, " floors", detail, figures=rates))
        if "pydantic-ai" in rates:
            ours, theirs = rates["toolwire"], rates["pydantic-ai"]
            detail = f"{1e6 / ours:.2f} and {1e6 / theirs:.2f} µs an event"
            what = f"replay's speed on {name}, in pydantic-ai's"
            found.append(Measure(what, ours / theirs, 1.5, "x", detail, at_least=True))
    return found


def _contestants(name: str, run: Run) -> dict[str, Contestant]:
    def logs(label: str, shape: Shape) -> tuple[Workload, Workload]:
        short, long = shape.of(FEW_STREAMS), shape.of(max(shape.streams, 2 * FEW_STREAMS))
        return write_workload(label, short, run.folder), write_workload(label, long, run.folder)

    def on_log(assemble: Callable[[Path], Any]) -> Callable[[Workload], Any]:
        return lambda workload: assemble(workload.log)

    shape = SHAPES[name].of(run.size(SHAPES[name].streams))
    # The floor never gets batches, so that the ratio says what a sender gains by batching.
    unbatched = replace(shape, events_per_record=1)
    ours = logs(name, shape)
    floors = ours if shape == unbatched else logs(f"{name}-unbatched", unbatched)
    found = {
        "floor": Contestant(on_log(floor.bare_sse if shape.bare_sse else floor.wrapped), *floors),
        "toolwire": Contestant(replay, *ours),
    }
    if run.peers:
        from benchmarks.peers import PEERS

        for peer in PEERS.get(name, ()):
            sample = shape.of(int(shape.streams * peer.share))
            theirs = ours if sample == shape else logs(f"{name}-sample", sample)
            found[peer.name] = Contestant(on_log(peer.assemble), *theirs)
    return found
