"""Belonging to a consumer group, only to learn which partitions are ours.

Fencing keeps the output right, whatever the group believes. So nothing stops for a rebalance,
and a partition that stays with this worker keeps its engine.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import anyio
from aiokafka import ConsumerRebalanceListener
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from toolwire_workers.kafka.adapters import Consumer
from toolwire_workers.kafka.failures import broker_call
from toolwire_workers.kafka.options import KafkaOptions

# A member hears of a rebalance in the answer to a heartbeat.
HEARTBEAT_MS = 300
NEW_PARTITIONS_MS = 5000


def member_arguments(options: KafkaOptions, session_seconds: float) -> dict[str, int]:
    """For the consumer of a service that shares a topic with its peers."""
    return {
        # A join is answered only once every other member has joined or timed out.
        "request_timeout_ms": int((session_seconds + options.broker_timeout_seconds) * 1000),
        "session_timeout_ms": int(session_seconds * 1000),
        "heartbeat_interval_ms": HEARTBEAT_MS,
        "metadata_max_age_ms": NEW_PARTITIONS_MS,
    }


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        options: KafkaOptions,
        group: str,
        topic: str,
        session_seconds: float,
        on_assignment: Callable[[set[int]], None],
    ) -> None:
        self._options = options
        self._group = group
        self._topic = topic
        self._session_seconds = session_seconds
        self._on_assignment = on_assignment
        self.settled = False

    async def attend(self, on_poll: Callable[[], None]) -> NoReturn:
        """Stay in the group until cancelled or until that fails; then leave it."""
        timeout = self._options.broker_timeout_seconds
        arguments = member_arguments(self._options, self._session_seconds)
        join_seconds = arguments["request_timeout_ms"] / 1000
        self._consumer = consumer = Consumer(
            self._options,
            **arguments,
            group_id=self._group,
            enable_auto_commit=False,
            partition_assignment_strategy=[StickyPartitionAssignor],
        )
        action = f"join group {self._group}"
        try:
            with broker_call(action, timeout):
                await consumer.start()
            consumer.subscribe([self._topic], listener=self)
            while True:
                with broker_call(action, 2 * join_seconds):
                    await consumer.getmany(timeout_ms=1000)
                if self.settled:
                    on_poll()
        finally:
            self.settled = False
            with anyio.CancelScope(shield=True):
                await consumer.leave()

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.settled = False

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._consumer.pause(*assigned)
        self.settled = True
        self._on_assignment({partition for _, partition in assigned})
