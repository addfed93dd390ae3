import argparse
import asyncio
import dataclasses
import signal
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from devtools.broker import LocalCluster
from devtools.chaos.faults import THREE_BROKERS
from devtools.chaos.run import Report, Scale, run_chaos, run_control
from devtools.kafka_jars import BrokerError
from toolwire_workers.kafka.failures import silence_aiokafka


def show(report: Report) -> None:
    """The tables are Markdown, for docs/exactly-once.md."""
    rounds = sum(map(len, report.pauses.values()))
    print(f"{report.faults.total()} faults in {rounds} rounds")
    print(f"{report.calls:,} calls in {report.streams:,} streams of {report.events:,} events")
    print("\n| Seen by | Expected | Lost | Duplicated | Different |\n|---|---|---|---|---|")
    for name, verdict in (("The output topic", report.topic), ("The reader", report.reader)):
        print(f"| {name} |", *(f"{count:,} |" for count in dataclasses.astuple(verdict)))
    print(f"\ndead letters: {dict(report.dead_letters) or 0}")
    print(f"given up by the publisher: {report.given_up:,}")
    print(f"envelopes that the reader gave again: {report.reader_repeats:,}")
    print(f"tracebacks in the workers' logs: {report.tracebacks}")
    print("\n| Fault | Count |\n|---|---|")
    for name, count in sorted(report.faults.items()):
        print(f"| {name.replace('_', ' ')} | {count} |")
    print("\n| Round | Count | Median pause | Longest |\n|---|---|---|---|")
    for names in filter(report.pauses.__contains__, [*THREE_BROKERS, ("reset_offsets",)]):
        pauses, name = report.pauses[names], " + ".join(names).replace("_", " ")
        print(f"| {name} | {len(pauses)} | {median(pauses):.1f} | {max(pauses):.1f} |")
    if times := report.recoveries:
        print(
            f"\n{len(times)} recoveries: median {median(times):.1f} s, longest {max(times):.1f} s"
        )
    for error in report.errors:
        print(f"\n{error}")


def main() -> int:
    parser = argparse.ArgumentParser(description="Faults under load, on three brokers of its own.")
    for field in dataclasses.fields(Scale):
        flag = f"--{field.name.replace('_', '-')}"
        parser.add_argument(flag, type=field.type, default=field.default, help="%(default)s")
    parser.add_argument(
        "--control", action="store_true", help="do harm, and pass only if the verdict sees it"
    )
    arguments = vars(parser.parse_args())
    control, scale = arguments.pop("control"), Scale(**arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    silence_aiokafka()
    logs = Path(tempfile.mkdtemp(prefix="toolwire-chaos-"))
    print(f"the workers' logs will be in {logs}", file=sys.stderr)
    began = time.monotonic()
    with LocalCluster() as cluster:
        run = (
            run_control(cluster, scale, logs)
            if control
            else run_chaos(cluster, THREE_BROKERS, scale, logs)
        )
        report = asyncio.run(run)
    show(report)
    passed = report.topic.shows_every_harm if control else report.passed
    print(f"\n{'passed' if passed else 'FAILED'} after {time.monotonic() - began:.0f} s")
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BrokerError as error:
        sys.exit(str(error))
