"""The real `toolwire replay`, with validation and four targets on."""

import json
import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.workloads import TOOLS, Calls, Shape, Workload
from toolwire_codecs.targets import DEFAULT_TARGETS
from toolwire_workers.cli import main

# A child's `ru_maxrss` starts at its parent's size, so it reports its own high-water mark.
_MEASURED = """
import sys
from toolwire_workers.cli import main
status = main(sys.argv[1:])
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(peak.split()[1], file=sys.stderr)
sys.exit(status)
"""


class Usage(NamedTuple):
    cpu_seconds: float
    peak_bytes: int


def tools_flags(shape: Shape, folder: Path) -> list[str]:
    """No flags where each stream brings its own tools, which would replace those of a file."""
    if shape.own_tools:
        return []
    path = folder / "tools.json"
    if not path.exists():
        path.write_text(json.dumps(TOOLS))
    return ["--tools", str(path)]


def replay(workload: Workload) -> Path:
    """In this process, so that start-up is not counted. Gives the file of envelopes."""
    output = workload.log.with_suffix(".out")
    with output.open("w") as file, redirect_stdout(file):
        if status := main(_arguments(workload)):
            raise RuntimeError(f"replay of {workload.log.name} exited with {status}")
    return output


def replay_process(workload: Workload, *flags: str) -> tuple[Path, Usage]:
    output = workload.log.with_suffix(".out")
    before = os.times()
    with output.open("w") as file:
        command = [sys.executable, "-c", _MEASURED, *_arguments(workload), *flags]
        done = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=True)
    after = os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])
    return output, Usage(cpu, int(done.stderr) * 1024)


def _arguments(workload: Workload) -> list[str]:
    return ["replay", str(workload.log), *tools_flags(workload.shape, workload.log.parent)]


def calls_in(envelopes: Path | list[bytes]) -> Calls:
    """The arguments of each call that is ok, validated and shaped for the four targets."""
    lines = envelopes.read_bytes().splitlines() if isinstance(envelopes, Path) else envelopes
    calls = [envelope for envelope in map(msgspec.json.decode, lines) if envelope["kind"] == "call"]
    good = {
        call["stream"]: call["call"]["arguments"]
        for call in calls
        if call["status"] == "ok" and call["validated"]
        if "providers_omitted" in str(call["diagnostics"])
        or tuple(call["providers"]) == DEFAULT_TARGETS
    }
    if len(good) != len(calls):
        raise RuntimeError(f"{len(calls) - len(good)} calls are rejected, unchecked or doubled")
    return good
