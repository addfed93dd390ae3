"""What can be done to workers and brokers, and in which order."""

import asyncio
import itertools
import random
import signal
from collections.abc import Iterator, Sequence

from aiokafka import AIOKafkaConsumer, TopicPartition

from devtools.broker import LocalBroker, LocalCluster
from devtools.chaos.fleet import WORKERS, Fleet
from devtools.cluster import Topics
from devtools.workers import WorkerProcess

PARTITIONS = 6

# Names of `Faults` methods. Those of one round begin at the same moment. At most one broker is
# down, for with two the cluster would rightly refuse writes.
Round = tuple[str, ...]
ONE_BROKER: list[Round] = [
    ("kill_worker",),
    ("freeze_worker",),
    ("add_worker",),
    ("remove_worker",),
    ("replace_workers",),
    ("kill_leader",),
]
THREE_BROKERS: list[Round] = [
    *ONE_BROKER,
    ("freeze_leader",),
    ("restart_leader",),
    ("kill_group_coordinator",),
    ("freeze_group_coordinator",),
    ("kill_transaction_coordinator",),
    ("freeze_transaction_coordinator",),
    ("move_partitions",),
    ("move_coordinators",),
    ("kill_leader_and_coordinators", "kill_worker", "freeze_worker"),
    ("freeze_leader_and_coordinators", "kill_worker", "freeze_worker"),
    ("kill_transaction_coordinator", "kill_worker", "freeze_worker"),
    ("freeze_group_coordinator", "add_worker", "remove_worker"),
    ("move_partitions", "move_coordinators", "kill_worker", "freeze_worker"),
    ("move_partitions", "move_coordinators", "add_worker", "remove_worker"),
]
# With a publisher that gives up at once, these break the guarantee's conditions.
CONTROL: list[Round] = [("freeze_leader",), ("reset_offsets",)]


def plan(rounds: Sequence[Round], seed: int) -> Iterator[Round]:
    """All `rounds`, again and again, shuffled anew each time."""
    chance = random.Random(seed)
    while True:
        yield from chance.sample(rounds, len(rounds))


class Faults:
    def __init__(
        self,
        kafka: LocalBroker | LocalCluster,
        topics: Topics,
        fleet: Fleet,
        freeze_seconds: float,
        seed: int,
    ) -> None:
        self._kafka = kafka
        self._topics = topics
        self._fleet = fleet
        self._freeze_seconds = freeze_seconds
        self._chance = random.Random(seed)
        self._partition = 0
        self._victims: list[WorkerProcess] = []

    async def run(self, names: Round) -> None:
        """Ends when every broker is in sync again, and every worker ready."""
        self._partition = self._chance.randrange(PARTITIONS)
        self._victims = self._chance.sample(self._fleet.running, len(self._fleet.running))
        if any(name.endswith("leader_and_coordinators") for name in names):
            await self._gather_roles()
        await asyncio.gather(*(getattr(self, name)() for name in names))
        if isinstance(self._kafka, LocalCluster):
            await self._kafka.heal()
        await self._fleet.all_ready()

    async def kill_worker(self) -> None:
        await self._fleet.stop(self._victims.pop(), signal.SIGKILL)
        self._fleet.add()

    async def freeze_worker(self) -> None:
        """Past its session timeout, so that it wakes as a zombie."""
        frozen = self._victims.pop().process
        frozen.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self._fleet.session_seconds + self._chance.uniform(0.5, 3))
        frozen.send_signal(signal.SIGCONT)
        await asyncio.sleep(1.5)

    async def add_worker(self) -> None:
        self._fleet.add()

    async def remove_worker(self) -> None:
        await self._fleet.stop(self._victims.pop())

    async def replace_workers(self) -> None:
        """One at a time, as a rollout does."""
        for worker in self._victims:
            self._fleet.add()
            await self._fleet.all_ready()
            if worker in self._fleet.running:
                await self._fleet.stop(worker)

    async def kill_leader(self) -> None:
        await self._restart(await self._leader(), signal.SIGKILL)

    async def restart_leader(self) -> None:
        await self._restart(await self._leader(), signal.SIGTERM)

    async def freeze_leader(self) -> None:
        await self._freeze(await self._leader())

    async def kill_group_coordinator(self) -> None:
        await self._restart(await self._group_coordinator(), signal.SIGKILL)

    async def freeze_group_coordinator(self) -> None:
        await self._freeze(await self._group_coordinator())

    async def kill_transaction_coordinator(self) -> None:
        await self._restart(await self._transaction_coordinator(), signal.SIGKILL)

    async def freeze_transaction_coordinator(self) -> None:
        await self._freeze(await self._transaction_coordinator())

    # `run` has given one broker all three roles.
    kill_leader_and_coordinators = kill_group_coordinator
    freeze_leader_and_coordinators = freeze_group_coordinator

    async def move_partitions(self) -> None:
        topics = (self._topics.input, self._topics.output, self._topics.journal)
        await asyncio.gather(*(self._move_away(topic, self._partition) for topic in topics))

    async def move_coordinators(self) -> None:
        places = itertools.product(("__consumer_offsets", "__transaction_state"), range(3))
        await asyncio.gather(*itertools.starmap(self._move_away, places))

    async def reset_offsets(self) -> None:
        """As an operator might. The guarantee does not cover it."""
        await self._fleet.stop_all()
        start = {TopicPartition(self._topics.input, number): 0 for number in range(PARTITIONS)}
        async with AIOKafkaConsumer(
            bootstrap_servers=self._kafka.address,
            group_id=self._topics.group,
            enable_auto_commit=False,
        ) as consumer:
            consumer.assign(list(start))
            await consumer.commit(start)
        for _ in range(WORKERS):
            self._fleet.add()

    @property
    def _cluster(self) -> LocalCluster:
        if not isinstance(self._kafka, LocalCluster):
            raise TypeError("this fault needs three brokers")
        return self._kafka

    async def _leader(self) -> LocalBroker:
        if isinstance(self._kafka, LocalBroker):
            return self._kafka
        topic = self._chance.choice((self._topics.input, self._topics.output, self._topics.journal))
        return await self._kafka.leader(topic, self._partition)

    async def _group_coordinator(self) -> LocalBroker:
        return await self._cluster.group_coordinator(self._topics.group)

    async def _transaction_coordinator(self) -> LocalBroker:
        return await self._cluster.transaction_coordinator(
            self._topics.transactional_id(self._partition)
        )

    async def _gather_roles(self) -> None:
        """The group's coordinator also gets one input partition, and that one's transactions."""
        broker = await self._group_coordinator()
        await self._cluster.move(self._topics.input, self._partition, broker)
        for partition in range(3):
            if await self._transaction_coordinator() is not broker:
                await self._cluster.move("__transaction_state", partition, broker)

    async def _move_away(self, topic: str, partition: int) -> None:
        leader = await self._cluster.leader(topic, partition)
        others = [broker for broker in self._cluster.brokers.values() if broker is not leader]
        await self._cluster.move(topic, partition, self._chance.choice(others))

    async def _restart(self, broker: LocalBroker, how: signal.Signals) -> None:
        await asyncio.to_thread(broker.stop, how)
        await asyncio.to_thread(broker.start)

    async def _freeze(self, broker: LocalBroker) -> None:
        broker.freeze()
        await asyncio.sleep(self._freeze_seconds * self._chance.uniform(0.5, 1))
        broker.thaw()
