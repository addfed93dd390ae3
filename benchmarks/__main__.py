"""Run the benchmarks and print each figure beside its target. Exit 1 if one is missed or fails."""

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks import (
    costly,
    executor,
    parsing,
    partitions,
    projection,
    publisher,
    scaling,
    throughput,
    worker,
)
from benchmarks.results import Measure, Run
from devtools.broker import running_broker

# In this order, no broker runs beside the parts that need none, `costly` has one of its own to
# strain, and only the last part meets the hundreds of partitions that it makes.
PARTS: dict[str, Callable[[Run], list[Measure]]] = {
    "replay": throughput.measure,
    "scaling": scaling.measure,
    "parse": parsing.measure,
    "projection": projection.measure,
    "costly": lambda _: costly.measure(),
    "publisher": publisher.measure,
    "worker": worker.measure,
    "executor": executor.measure,
    "partitions": lambda _: partitions.measure(),
}
ONE_SIZE = ("costly", "partitions")  # these have no quick form


def main() -> int:
    options = _options()
    chosen = options.only or [name for name in PARTS if not (options.quick and name in ONE_SIZE)]
    saved = options.save or Path(".cache", "bench-quick" if options.quick else "bench")
    saved.mkdir(parents=True, exist_ok=True)
    began, missed, failed = time.monotonic(), [], []
    with ExitStack() as stack:

        @cache
        def broker() -> str:
            # From now on, `running_broker` gives this one to any part that asks.
            address = os.environ["TOOLWIRE_TEST_KAFKA"] = stack.enter_context(running_broker())
            return address

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolwire-bench-")))
        run = Run(folder, broker, options.quick, options.peers)
        for name in filter(chosen.__contains__, PARTS):
            try:
                missed += [each.what for each in _run_part(name, run, saved) if not each.met]
            except Exception:
                traceback.print_exc()
                print(f"\n{name}: FAILED\n", flush=True)
                failed.append(name)
    print(f"{time.monotonic() - began:.0f} s in all. The results are in {saved}.")
    for heading, names in (("Missed", missed), ("Failed", failed)):
        print("".join(f"{heading}: {name}\n" for name in names), end="")
    if options.quick:
        print("The samples were too small to say anything about speed.")
    return int(bool(failed or (missed and not options.quick)))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=...", description=__doc__)
    add = parser.add_argument
    add("--only", choices=PARTS, nargs="+", action="extend", help="run only these parts")
    add("--quick", action="store_true", help="tiny samples, only to see that the parts work")
    add("--no-peers", dest="peers", action="store_false", help="no other libraries in `replay`")
    add("--save", type=Path, help="the folder for the JSON and the chart; .cache/bench by default")
    return parser.parse_args()


def _run_part(name: str, run: Run, saved: Path) -> list[Measure]:
    file, began = saved / f"{name}.json", time.monotonic()
    file.unlink(missing_ok=True)  # or a part that fails would seem to have its last run's figures
    measures = PARTS[name](run)
    seconds = round(time.monotonic() - began, 1)
    print(f"\n{name}: {seconds:.0f} s", flush=True)
    Console(width=220, markup=False).print(_table(measures))
    rows = [asdict(each) | {"met": each.met} for each in measures]
    file.write_text(json.dumps({"seconds": seconds, "measures": rows}, indent=1))
    if name == "replay" and run.peers:
        from benchmarks.chart import draw

        draw(measures, saved / "speed.svg")
    return measures


def _table(measures: list[Measure]) -> Table:
    table = Table("What", "Measured", "Target", "Met", "From", box=box.MARKDOWN)
    for each in measures:
        verdict = ("", "")
        if each.target is not None:
            target = f"{'at least' if each.at_least else 'at most'} {each.target}{each.unit}"
            verdict = (target, "yes" if each.met else "NO")
        table.add_row(each.what, f"{each.value:.2f}{each.unit}", *verdict, each.detail)
    return table


if __name__ == "__main__":
    sys.exit(main())
