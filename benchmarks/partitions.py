"""What many idle partitions cost one worker."""

import asyncio
import time

from benchmarks.results import Measure
from devtools.broker import running_broker
from devtools.cluster import Topics, create_topic
from devtools.workers import WorkerProcess, with_descriptors

PARTITIONS, DESCRIPTORS = 256, 1024
SETTLE_SECONDS, IDLE_SECONDS = 10, 20


def measure() -> list[Measure]:
    topics = Topics.unique("bench")
    with running_broker() as address:
        asyncio.run(create_topic(address, topics.input, PARTITIONS))
        command, started = with_descriptors(DESCRIPTORS), time.monotonic()
        with WorkerProcess(address, topics, "--create-topics", toolwire=command) as worker:
            worker.wait_ready(120)
            ready_after = time.monotonic() - started
            time.sleep(SETTLE_SECONDS)
            before, started = worker.metrics(), time.monotonic()
            time.sleep(IDLE_SECONDS)
            after, seconds = worker.metrics(), time.monotonic() - started
    if (after["toolwire_ready"], after["toolwire_partitions"]) != (1, PARTITIONS):
        raise RuntimeError("the worker did not keep its partitions")
    cpu = after["process_cpu_seconds_total"] - before["process_cpu_seconds_total"]
    detail = (
        f"ready in {ready_after:.0f} s under ulimit -n {DESCRIPTORS}; "
        f"{after['process_open_fds']:.0f} descriptors, "
        f"{after['process_resident_memory_bytes'] / 2**20:.0f} MiB"
    )
    what = f"share of a core for {PARTITIONS} idle partitions"
    return [Measure(what, 100 * cpu / seconds, 10, "%", detail)]
