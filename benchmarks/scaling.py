"""How time and memory grow with an argument, with a log and with open streams."""

from functools import partial

from benchmarks.replay import Usage, calls_in, replay, replay_process
from benchmarks.results import Measure, Run, check, cpu_time
from benchmarks.workloads import Shape, write_workload

MB = 1_000_000
# Both logs must fill the memory of ended streams, which is lowered to keep them small.
REMEMBERED = 2000


def measure(run: Run) -> list[Measure]:
    return [_long_argument(run), *_long_log(run), _open_streams(run)]


def _long_argument(run: Run) -> Measure:
    workloads = [
        write_workload(f"code-{size}", Shape(1, code_bytes=size, delta_size=16), run.folder)
        for size in (80_000, 800_000)
    ]
    seconds: list[list[float]] = [[], []]
    for _ in range(run.rounds(7)):
        for workload, times in zip(workloads, seconds, strict=True):
            spent, output = cpu_time(partial(replay, workload))
            check("toolwire", calls_in(output), workload.expected)
            times.append(spent)
    short, long = map(min, seconds)
    detail = f"{long * 1000:.0f} and {short * 1000:.0f} ms"
    return Measure("an 800 KB argument against 80 KB", long / short, 12, "x", detail)


def _long_log(run: Run) -> list[Measure]:
    remembered = run.size(REMEMBERED)
    shapes = [Shape(times * remembered, delta_size=40) for times in (2, 20)]
    short, long = _usage(run, shapes, 2, "--max-remembered-streams", str(remembered))
    growth = 100 * (long.peak_bytes / short.peak_bytes - 1)
    memory = f"{long.peak_bytes / MB:.1f} and {short.peak_bytes / MB:.1f} MB"
    time = f"{long.cpu_seconds:.2f} and {short.cpu_seconds:.2f} s, with start-up"
    return [
        Measure("ten times the log: peak memory grows", growth, 10, "%", memory),
        Measure("ten times the log: time", long.cpu_seconds / short.cpu_seconds, 11, "x", time),
    ]


def _open_streams(run: Run) -> Measure:
    shape = Shape(run.size(10_000), in_step=True)
    (usage,) = _usage(run, [shape], 1)
    what, detail = f"{shape.streams:,} open streams: the process", "each with a typical call"
    return Measure(what, usage.peak_bytes / MB, 150, " MB", detail)


def _usage(run: Run, shapes: list[Shape], rounds: int, *flags: str) -> list[Usage]:
    """Each shape's best round."""
    workloads = [write_workload("scaling", shape, run.folder) for shape in shapes]
    found: list[list[Usage]] = [[] for _ in shapes]
    for _ in range(run.rounds(rounds)):
        for workload, usages in zip(workloads, found, strict=True):
            output, usage = replay_process(workload, *flags)
            check("toolwire", calls_in(output), workload.expected)
            usages.append(usage)
    return list(map(min, found))
