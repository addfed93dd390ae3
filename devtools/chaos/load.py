"""A steady load from a stock producer, for any release, and an observer of the output's pauses."""

import asyncio
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aiokafka import AIOKafkaProducer

from devtools.cluster import committed_reader
from devtools.traffic import Traffic

OPEN_STREAMS = 300
# Long enough to sit out a broker's restart.
PATIENCE_MS = 180_000


class Load:
    """Publishes `rate` calls a second, and keeps a copy of each record in `log`."""

    def __init__(self, seed: int, rate: int, log: Path) -> None:
        self.traffic = Traffic(seed, OPEN_STREAMS)
        self._rate = rate
        self._log = log
        self.calls = self.records = 0

    async def publish(self, address: str, topic: str) -> None:
        async with AIOKafkaProducer(
            bootstrap_servers=address,
            enable_idempotence=True,
            linger_ms=20,
            max_batch_size=256 << 10,
            request_timeout_ms=PATIENCE_MS,
        ) as producer:
            receipts = []
            started = time.monotonic()
            with self._log.open("wb") as log:
                for stream, value, calls in self.traffic:
                    log.write(value + b"\n")
                    receipts.append(await producer.send(topic, value, stream.encode()))
                    self.records += 1
                    self.calls += calls
                    if (ahead := started + self.calls / self._rate - time.monotonic()) > 0.02:
                        await asyncio.sleep(ahead)
                    if len(receipts) == 2000:
                        for receipt in receipts[:1000]:
                            await receipt
                        del receipts[:1000]
            await asyncio.gather(*receipts)


class Observer:
    """Notes how long each input partition went without an envelope."""

    def __init__(self, partitions: int) -> None:
        self._seen_at = [time.monotonic()] * partitions
        self._made_at = [0] * partitions
        self._longest_pause = 0.0

    async def watch(self, address: str, topic: str) -> None:
        async with committed_reader(address, topic) as consumer:
            while True:
                for records in (await consumer.getmany(timeout_ms=100)).values():
                    for record in records:
                        self.note(dict(record.headers))

    def note(self, headers: Mapping[str, Any]) -> None:
        now, source = time.monotonic(), int(headers["toolwire-source-partition"])
        self._longest_pause = max(self._longest_pause, now - self._seen_at[source])
        self._seen_at[source] = now
        self._made_at[source] = int(headers["toolwire-time"])

    async def all_flowing(self, seconds: float = 120) -> float:
        """Wait for new output from every partition. Gives the longest pause since the last call."""
        asked = time.time() * 1000
        async with asyncio.timeout(seconds):
            while min(self._made_at) <= asked:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        pause, self._longest_pause = self._longest_pause, 0.0
        return pause
