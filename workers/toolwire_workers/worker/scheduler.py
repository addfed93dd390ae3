"""Which of a worker's partitions may judge next, and where.

One record can take seconds. On the event loop, that would cost the worker its place in the group,
and then the partition's next owner too. So partitions judge in time slices, which run in threads.
There are two, so that the other partitions go on beside a slow one. Each may hold a costly record,
so there are no more.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import anyio

# More than one partition's transaction, so that a single slow one holds up nobody.
UNSENT_BYTES = 32 << 20
# A partition counts as slow for a while after a time slice that took this much CPU.
SLOW_CPU_SECONDS, SLOW_FOR_SECONDS = 0.2, 30.0
_THREADS = 2


class Scheduler:
    """First come, first served, but the slow partitions take only one thread between them."""

    def __init__(self) -> None:
        self._unsent = 0
        self._threads = ThreadPoolExecutor(_THREADS, "engine")
        self._queue = anyio.Semaphore(_THREADS, fast_acquire=True)
        self._slow_queue = anyio.Lock(fast_acquire=True)
        self._slow_until: dict[int, float] = {}

    @contextmanager
    def sending(self, size: int) -> Iterator[None]:
        """While much output is on its way, no time slice begins."""
        self._unsent += size
        try:
            yield
        finally:
            self._unsent -= size

    async def run(self, partition: int, job: Callable[[], None]) -> None:
        is_slow = time.monotonic() < self._slow_until.get(partition, 0)
        async with self._slow_queue if is_slow else nullcontext(), self._queue:
            while self._unsent >= UNSENT_BYTES:  # noqa: ASYNC110
                await anyio.sleep(0.005)
            seconds = await asyncio.wrap_future(self._threads.submit(_cpu_seconds, job))
            if seconds >= SLOW_CPU_SECONDS:
                self._slow_until[partition] = time.monotonic() + SLOW_FOR_SECONDS


def _cpu_seconds(job: Callable[[], None]) -> float:
    """By the wall clock, a job beside a slow one would seem slow too."""
    began = time.thread_time()
    job()
    return time.thread_time() - began
