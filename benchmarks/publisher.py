"""The publisher in a quiet gateway, against the last release: its CPU, and its Kafka records."""

import asyncio
from typing import NamedTuple

from benchmarks.replay import calls_in, replay
from benchmarks.results import Measure, Run, check
from benchmarks.versions import Version, both_versions, speedup
from benchmarks.workloads import SHAPES, Workload
from devtools.cluster import Topics, create_topic, read_committed

RATE, STREAMS, ROUNDS = 500, 20, 2
WORKLOAD = "sse"  # for its responses: ten words of text, then a call


class Cost(NamedTuple):
    seconds_per_event: float
    events_per_response: float
    records_per_response: float


def measure(run: Run) -> list[Measure]:
    found = []
    with both_versions() as versions:
        for form in ("dicts", "SDK objects"):
            rounds = [
                [_cost(run, each, form) for each in versions] for _ in range(run.rounds(ROUNDS))
            ]
            ours, released = map(min, zip(*rounds, strict=True))
            what = f"the publisher at {RATE} events a second, {form}"
            found.append(speedup(what, ours.seconds_per_event, released.seconds_per_event, 4))
    records, events = ours.records_per_response, ours.events_per_response
    detail = (
        f"{records:.1f} records for a response of {events:.0f} events; "
        f"the release writes {released.records_per_response:.1f}"
    )
    figures = {"records": records, "events": events, "released": released.records_per_response}
    what = "Kafka records an event, at a model's pace"
    return [*found, Measure(what, records / events, 0.1, "", detail, figures=figures)]


def _cost(run: Run, version: Version, form: str) -> Cost:
    """What reached the topic is replayed, to see that it holds every call."""
    address, topic = run.broker(), Topics.unique("bench").input
    streams = STREAMS // 2 if run.quick else STREAMS
    asyncio.run(create_topic(address, topic))
    sent = version.call("publish", address, topic, WORKLOAD, streams, form, RATE)
    expected = sent["expected"]
    records = [r for r in asyncio.run(read_committed(address, topic)) if r.key.decode() in expected]
    log = run.folder / "published.jsonl"
    log.write_bytes(b"".join(record.value + b"\n" for record in records))
    output = replay(Workload(SHAPES[WORKLOAD], log, sent["events"], expected))
    check(f"the publisher of {version.name}", calls_in(output), expected)
    events = sent["events"]
    return Cost(sent["cpu_seconds"] / events, events / streams, len(records) / streams)
