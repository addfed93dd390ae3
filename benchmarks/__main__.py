"""Run the benchmarks and print each figure beside its target. Exit 1 if one is missed."""

import argparse
import sys
import tempfile
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks import costly, executor, partitions, scaling, throughput, worker
from benchmarks.results import Measure

PARTS = ("throughput", "scaling", "worker", "partitions", "costly", "executor")


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench ARGS=...", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run only this part")
    parser.add_argument("--no-peers", action="store_true", help="leave out the other libraries")
    parser.add_argument("--chart", type=Path, default=Path(".cache/speed.svg"), help="to write")
    options = parser.parse_args()
    parts = options.only or PARTS
    console = Console(width=150)
    measures: list[Measure] = []
    with tempfile.TemporaryDirectory(prefix="toolwire-bench-") as name:
        folder = Path(name)
        if "throughput" in parts:
            rates = throughput.race_all(folder, with_peers=not options.no_peers)
            console.print(_rates_table(rates))
            measures += throughput.measures(rates["typical calls"])
            if not options.no_peers:
                _draw(rates["typical calls"], options.chart)
        if "scaling" in parts:
            measures += [scaling.long_argument(folder), *scaling.long_log(folder)]
            measures.append(scaling.open_streams(folder))
        if "worker" in parts:
            measures += worker.measure(folder)
        if "partitions" in parts:
            measures += partitions.measure()
        if "costly" in parts:
            measures += costly.measure()
        if "executor" in parts:
            measures += executor.measure(folder)
    console.print(_targets_table(measures))
    return int(not all(measure.met for measure in measures))


def _draw(rates: throughput.Rates, path: Path) -> None:
    from benchmarks.chart import draw

    path.parent.mkdir(parents=True, exist_ok=True)
    draw(rates, path)
    print(f"The chart is in {path}.", file=sys.stderr)


def _rates_table(rates: dict[str, throughput.Rates]) -> Table:
    names = list(dict.fromkeys(name for row in rates.values() for name in row))
    table = Table("Events per CPU second", *names, "toolwire's cost in floors", box=box.MARKDOWN)
    for workload, row in rates.items():
        cells = [f"{round(row[name], -2):,.0f}" if name in row else "" for name in names]
        table.add_row(workload, *cells, f"{row['floor'] / row['toolwire']:.1f}")
    return table


def _targets_table(measures: list[Measure]) -> Table:
    table = Table("What", "Measured", "Target", "Met", "From", box=box.MARKDOWN)
    for measure in measures:
        target = f"{'at least' if measure.at_least else 'at most'} {measure.target}{measure.unit}"
        measured = f"{measure.value:.2f}{measure.unit}"
        table.add_row(
            measure.what, measured, target, "yes" if measure.met else "NO", measure.detail
        )
    return table


if __name__ == "__main__":
    sys.exit(main())
