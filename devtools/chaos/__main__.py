import argparse
import asyncio
import dataclasses
import signal
import sys
from statistics import median

from devtools.broker import LocalBroker
from devtools.chaos.old_stream import recover_behind_old_stream
from devtools.chaos.run import Report, Scale, run_chaos
from devtools.kafka_jars import BrokerError
from toolwire_workers.kafka.failures import silence_aiokafka


def show(report: Report) -> None:
    verdict = report.verdict
    print(f"{report.records:,} records, {report.calls:,} calls, {verdict.expected:,} envelopes")
    print(f"{verdict.lost} lost, {verdict.duplicated} duplicated, {verdict.different} different")
    print(f"{report.dead_letters} dead letters\n")
    print(f"{'seconds':34}count  median  longest")
    rows = {f"pause after {fault}": pauses for fault, pauses in sorted(report.pauses.items())}
    rows["the broker's own restart"] = report.broker_downtimes
    rows["recovery of a partition"] = report.recoveries
    for name, seconds in rows.items():
        if seconds:
            print(f"{name:34}{len(seconds):5}{median(seconds):8.2f}{max(seconds):9.2f}")


def main() -> int:
    parser = argparse.ArgumentParser(description="Faults under load, on a broker of its own.")
    for field in dataclasses.fields(Scale):
        flag = f"--{field.name.replace('_', '-')}"
        parser.add_argument(flag, type=field.type, default=field.default, help="%(default)s")
    scale = Scale(**vars(parser.parse_args()))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    silence_aiokafka()
    with LocalBroker() as broker:
        report = asyncio.run(run_chaos(broker, scale))
        show(report)
        records, seconds = asyncio.run(recover_behind_old_stream(broker.address, scale.rate))
    print(f"\nrecovery behind a ten-minute-old stream and {records:,} records: {seconds:.1f} s")
    return 0 if report.verdict.exact and not report.dead_letters else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BrokerError as error:
        sys.exit(str(error))
