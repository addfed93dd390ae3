"""Run executors on PostgreSQL under faults, under rescaling, and with their claims switched off.

Exit 1 unless the first two are sound and the third is caught.
"""

import argparse
import asyncio
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from devtools.broker import running_broker
from devtools.chaos.executors.run import Plan, Run
from devtools.postgres import LocalPostgres

PARTS = ("faults", "scaling", "control")


def main() -> int:
    parser = argparse.ArgumentParser(prog="make chaos-executors ARGS=...", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run only this part")
    for name in ("calls", "faults", "rate", "seed"):
        parser.add_argument(f"--{name}", type=int, default=getattr(Plan, name))
    options = parser.parse_args()
    plan = partial(Plan, rate=options.rate, seed=options.seed)
    plans = {
        "faults": plan(calls=options.calls, faults=options.faults),
        "scaling": plan(calls=0, faults=0, rescalings=8, claim_seconds=15, session_seconds=10),
        "control": plan(calls=0, faults=2, claims=False),
    }
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    say, passed = partial(print, file=sys.stderr, flush=True), True
    with running_broker() as address, LocalPostgres() as postgres:
        for part in options.only or PARTS:
            began = time.monotonic()
            with tempfile.TemporaryDirectory(prefix="toolwire-chaos-") as folder:
                run = Run(plans[part], address, postgres.new_database(), Path(folder), say)
                verdict = asyncio.run(run.run())
            met = verdict.ran_twice > 0 if part == "control" else verdict.sound
            passed &= met
            seconds = time.monotonic() - began
            print(
                f"{part}: {'passed' if met else 'FAILED'} in {seconds:.0f} s: {verdict}", flush=True
            )
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
