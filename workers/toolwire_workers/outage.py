"""What a service does while Kafka fails."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping

import anyio

from toolwire_workers.errors import BrokerError, RunError
from toolwire_workers.kafka.client import connect
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.monitoring import ServiceMetrics

SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 5.0
CLUSTER_CHECK_SECONDS = 2.0

logger = logging.getLogger(__name__)


class Outage:
    """Rides out a failing cluster, for a limited time."""

    def __init__(
        self, seconds: float, metrics: ServiceMetrics, facts: Mapping[str, object]
    ) -> None:
        self._seconds = seconds
        self._metrics = metrics
        self._facts = facts
        self._since: float | None = None

    @property
    def ongoing(self) -> bool:
        return self._since is not None

    def end(self) -> None:
        self._since = None

    async def pause(self, error: BrokerError) -> None:
        """Wait before the next attempt, or raise if the time is up."""
        self._metrics.failures.inc()
        if self._since is None:
            self._since = time.monotonic()
        lasted = time.monotonic() - self._since
        if lasted >= self._seconds:
            raise RunError(f"{error} (gave up after {lasted:.0f} s)")
        logger.warning("will try again", extra={**self._facts, "cause": str(error)})
        await anyio.sleep(min(max(SHORTEST_PAUSE, lasted / 10), LONGEST_PAUSE))

    async def watch(
        self,
        kafka: KafkaOptions,
        topic: str,
        on_answer: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """aiokafka's group member retries in silence, so a service with no work asks itself."""
        while True:
            try:
                async with connect(kafka) as cluster:
                    while True:
                        await cluster.await_topic(topic)
                        self.end()
                        if on_answer:
                            await on_answer()
                        await anyio.sleep(CLUSTER_CHECK_SECONDS)
            except BrokerError as error:
                await self.pause(error)
