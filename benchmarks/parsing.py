"""`toolwire.parse` on each form of input, against the last release."""

from benchmarks.application import FORMS
from benchmarks.results import Measure, Run
from benchmarks.versions import both_versions, speedup

STREAMS, ROUNDS = 100, 5


def measure(run: Run) -> list[Measure]:
    found = []
    with both_versions() as versions:
        for form in FORMS:
            rounds = [
                [each.call("parse", "sse", run.size(STREAMS), form) for each in versions]
                for _ in range(run.rounds(ROUNDS) + 1)  # the first has imports and first uses
            ]
            ours, released = map(min, zip(*rounds, strict=True))
            found.append(speedup(f"parse, {form}", ours, released, 2.5))
    return found
