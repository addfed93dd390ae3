"""Which of a worker's partitions may judge next, and when."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext

import anyio

# More than one partition's transaction, so that a single slow one holds up nobody.
UNSENT_BYTES = 32 << 20
# A partition counts as slow for a while after a turn that took this long.
SLOW_TURN_SECONDS, SLOW_FOR_SECONDS = 0.2, 30.0


class Turns:
    """First come, first served, but only one slow partition stands in the queue at a time.

    So however many have costly records, the others wait for one such turn.
    """

    def __init__(self) -> None:
        self._unsent = 0
        self._queue = anyio.Lock(fast_acquire=True)
        self._slow_queue = anyio.Lock(fast_acquire=True)
        self._slow_until: dict[int, float] = {}

    @contextmanager
    def sending(self, size: int) -> Iterator[None]:
        """While much output is on its way, no turn begins."""
        self._unsent += size
        try:
            yield
        finally:
            self._unsent -= size

    @asynccontextmanager
    async def take(self, partition: int) -> AsyncIterator[None]:
        is_slow = time.monotonic() < self._slow_until.get(partition, 0)
        async with self._slow_queue if is_slow else nullcontext(), self._queue:
            while self._unsent >= UNSENT_BYTES:  # noqa: ASYNC110
                await anyio.sleep(0.005)
            began = time.monotonic()
            yield
            if (ended := time.monotonic()) - began >= SLOW_TURN_SECONDS:
                self._slow_until[partition] = ended + SLOW_FOR_SECONDS
