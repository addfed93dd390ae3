"""One chaos run, from empty topics to a verdict."""

import asyncio
import dataclasses
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from devtools.broker import LocalBroker, LocalCluster
from devtools.chaos.consumer import Consumer
from devtools.chaos.faults import CONTROL, PARTITIONS, Faults, Round, plan
from devtools.chaos.fleet import WORKERS, Fleet
from devtools.chaos.gateway import Gateway
from devtools.chaos.load import Observer
from devtools.chaos.responses import expected_envelopes
from devtools.chaos.verdict import Ledger, Verdict, compare
from devtools.cluster import committed_records, create_topics, wait_caught_up
from toolwire_workers.gateway import Publisher

PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Scale:
    """Load and faults go on until there have been both this many `calls` and `faults`."""

    calls: int = 500_000
    faults: int = 100
    rate: int = 600
    session_seconds: float = 6
    freeze_seconds: float = 12
    max_delay_seconds: float = 30
    batch_seconds: float = 1
    seed: int = 1


@dataclass
class Report:
    streams: int = 0
    events: int = 0
    calls: int = 0
    given_up: int = 0  # by the publisher's own count
    topic: Verdict = field(default_factory=Verdict)
    reader: Verdict = field(default_factory=Verdict)
    reader_repeats: int = 0
    dead_letters: Counter[str] = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)
    tracebacks: int = 0
    pauses: defaultdict[Round, list[float]] = field(default_factory=lambda: defaultdict(list))
    recoveries: list[float] = field(default_factory=list)

    @property
    def faults(self) -> Counter[str]:
        return Counter(name for names, each in self.pauses.items() for name in names * len(each))

    @property
    def passed(self) -> bool:
        return self.topic.exact and self.reader.exact and not (self.dead_letters or self.errors)


async def run_chaos(
    kafka: LocalBroker | LocalCluster, rounds: Sequence[Round], scale: Scale, logs: Path
) -> Report:
    report = Report()
    address = kafka.address
    topics = await create_topics(address, PARTITIONS, "chaos")
    observer = Observer(PARTITIONS)
    consumer = Consumer(observer)
    publisher = Publisher(
        address,
        topics.input,
        max_delay_seconds=scale.max_delay_seconds,
        batch_seconds=scale.batch_seconds,
    )
    gateway = Gateway(publisher, scale.seed, scale.rate)
    with publisher, Fleet(address, topics, scale.session_seconds, logs) as fleet:
        for _ in range(WORKERS):
            fleet.add()
        await fleet.all_ready()
        faults = Faults(kafka, topics, fleet, scale.freeze_seconds, scale.seed)
        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(consumer.read(address, topics.output))
            publishing = tasks.create_task(gateway.publish())
            try:
                await observer.all_flowing(PATIENCE_SECONDS)
                for names in plan(rounds, scale.seed):
                    await faults.run(names)
                    pause = await observer.all_flowing(PATIENCE_SECONDS)
                    report.pauses[names].append(pause)
                    count, calls = report.faults.total(), gateway.calls
                    progress = f"{count:3} faults {calls:9,} calls, pause {pause:4.1f} s"
                    print(time.strftime("%X"), progress, *names, file=sys.stderr)
                    if count >= scale.faults and calls >= scale.calls:
                        break
            except TimeoutError:
                report.errors.append(
                    f"a partition gave the reader nothing for {PATIENCE_SECONDS} s"
                )
            gateway.finish()
            await publishing
            await asyncio.to_thread(publisher.close, PATIENCE_SECONDS)
            try:
                await wait_caught_up(address, topics, PATIENCE_SECONDS)
            except TimeoutError as error:
                report.errors.append(str(error))
            await fleet.stop_all()

            # A stock client, after every writer has gone: nothing can still be on its way.
            on_topic = Ledger()
            async for record in committed_records(address, topics.output, seconds=600):
                on_topic.add(record.value)
            distinct = sum(len(set(envelopes)) for envelopes in on_topic.streams.values())
            with suppress(TimeoutError):  # the verdict says what it has missed
                async with asyncio.timeout(PATIENCE_SECONDS):
                    while consumer.envelopes < distinct:  # noqa: ASYNC110
                        await asyncio.sleep(0.1)
            reading.cancel()
        report.recoveries = [line["seconds"] for w in fleet.ever for line in w.logged("recovered")]
        report.tracebacks = sum(worker.log.count("Traceback") for worker in fleet.ever)
    async for record in committed_records(address, topics.dead):
        report.dead_letters[dict(record.headers)["toolwire-error"].decode()] += 1
    expected = await asyncio.to_thread(expected_envelopes, scale.seed, gateway.streams)
    report.streams, report.events, report.calls = (
        len(expected.streams),
        gateway.events,
        expected.calls,
    )
    report.given_up, report.reader_repeats = publisher.counts.lost, consumer.repeats
    report.topic, report.reader = compare(expected, on_topic), compare(expected, consumer.seen)
    report.errors += fleet.errors + consumer.errors
    return report


async def run_control(kafka: LocalBroker | LocalCluster, scale: Scale, logs: Path) -> Report:
    """A run that must lose, repeat and change calls.

    Only a gap inside a stream changes its calls, and an open batch outlasts a freeze. So each
    event is a record here.
    """
    harmful = dataclasses.replace(
        scale,
        calls=0,
        faults=len(CONTROL),
        freeze_seconds=6,
        max_delay_seconds=0.5,
        batch_seconds=0,
    )
    return await run_chaos(kafka, CONTROL, harmful, logs)
