"""A seeded scheduler that runs the worker's real partition logic against the in-memory log."""

import json
import random
from collections import defaultdict

from devtools.traffic import TOOLS
from fuzz.envelopes import feed_value
from tests.support.memory_kafka import MemoryCluster
from toolwire.outputs import DeadLetter, Emitted
from toolwire.settings import Settings
from toolwire_workers.engine_options import EngineOptions, load_setup
from toolwire_workers.errors import BrokerError
from toolwire_workers.worker.options import WorkerOptions
from toolwire_workers.worker.partition import Partition

OPTIONS = WorkerOptions(input_topic="in", output_topic="out", dead_letter_topic="dead", group="g")


class Owner:
    """One claim on a partition: what a worker does between an assignment and its first error."""

    def __init__(self, world, number):
        self.number = number
        self.log = self.partition = None
        self.alive = True
        self.waiting_at = None
        self._life = self._live(world)

    async def _live(self, world):
        self.log = await world.cluster.open(self.number)
        clock = lambda: world.cluster.wall  # noqa: E731
        partition = Partition(self.log, self.number, world.options, world.setup, clock)
        await partition.recover()
        self.partition = partition
        while True:
            await partition.step()

    def advance(self):
        try:
            self.waiting_at = self._life.send(None).name
        except BrokerError:
            self.alive = False

    def kill(self):
        self._life.close()
        self.alive = False


class World:
    def __init__(self, seed=0, options=OPTIONS, settings=None, **cluster_faults):
        self.chance = random.Random(seed)
        self.options = options
        self.cluster = MemoryCluster(options, seed, **cluster_faults)
        self.configure(settings or Settings())

    def configure(self, settings):
        self.setup = load_setup(EngineOptions(tools=TOOLS, settings=settings))

    def produce(self, stream, values, headers=(), partition=0):
        for value in values:
            self.cluster.produce(value, stream.encode(), headers, partition=partition)

    def catch_up(self, owner=None, number=0):
        """Run one owner, a new one by default, until the whole input is committed."""
        owner = owner or Owner(self, number)
        end = len(self.cluster.logs["in", owner.number].entries)
        for _ in range(100_000):
            owner.advance()
            assert owner.alive
            partition = owner.partition
            if partition and owner.waiting_at == "read in" and partition.position >= end:
                if not partition.has_uncommitted:
                    return owner
                self.cluster.wall += 500
        raise AssertionError("the partition is stalled")

    def idle(self, owner, seconds):
        """Let time pass on a quiet topic."""
        for pause in (0, int(seconds * 1000), 0):
            self.cluster.wait(pause)
            for _ in range(4):
                owner.advance()
            self.catch_up(owner)

    def storm(self, arrivals, partitions=1, tick=0):
        """Deliver `arrivals` while owners are killed, frozen, timed out and replaced at random.

        Each is a callable that produces one record. Each turn takes up to `tick` ms.
        """
        chance, pending = self.chance, list(arrivals)[::-1]
        owners, frozen = [], []
        while pending:
            self.cluster.wait(chance.randint(0, tick))
            owners = [owner for owner in owners if owner.alive]
            unowned = set(range(partitions)) - {owner.number for owner in owners}
            owners += [Owner(self, number) for number in sorted(unowned)]
            owner, luck = chance.choice(owners), chance.random()
            if luck < 0.004:
                owner.kill()
            elif luck < 0.008:
                owners.remove(owner)
                frozen.append(owner)
            elif luck < 0.014 and frozen:
                owners.append(frozen.pop(chance.randrange(len(frozen))))
            elif luck < 0.018:
                owners.append(Owner(self, owner.number))  # a rebalance that it has not heard of
            elif luck < 0.020 and owner.log:
                owner.log.fence()  # its transaction timed out
            elif luck < 0.2:
                pending.pop()()
            else:
                owner.advance()
        for owner in owners + frozen:
            owner.kill()
            if owner.log:
                owner.log.fence()
        return [self.catch_up(number=number) for number in range(partitions)]

    def output(self):
        """Each stream's committed envelopes, as bytes."""
        streams = defaultdict(list)
        for record in self.cluster.read_committed("out"):
            streams[record.key.decode()].append(record.value)
        return dict(streams)

    def envelopes(self):
        return [json.loads(record.value) for record in self.cluster.read_committed("out")]

    def dead_offsets(self):
        headers = (dict(record.headers) for record in self.cluster.read_committed("dead"))
        where = ("toolwire-source-partition", "toolwire-source-offset")
        return sorted(tuple(int(found[name]) for name in where) for found in headers)

    def undisturbed(self, partitions=1):
        """`output` and `dead_offsets` from engines that nothing ever interrupted."""
        streams, dead = defaultdict(list), []
        for number in range(partitions):
            engine = self.setup.new_engine()
            for record in self.cluster.logs["in", number].entries:
                stream = record.key and record.key.decode()
                feed_value(engine, record.value, record.offset, None, record.timestamp, stream)
            for output in engine.take():
                if isinstance(output, Emitted):
                    streams[output.envelope.stream].append(output.encoded)
                elif isinstance(output, DeadLetter):
                    dead.append((number, output.offset))
        return dict(streams), sorted(dead)
