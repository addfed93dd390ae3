"""Two ways to wait for slow work without holding up the event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from threading import Thread
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_BATCH_SIZE = 64
_LINGER_SECONDS = 0.005


async def in_thread(work: Callable[[], T]) -> T:
    """Cancelling abandons the work. The thread is a daemon, so one that hangs stops no exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(future)


class Batcher(Generic[T, R]):
    """What is submitted while one batch is handled forms the next, and so shares a commit."""

    def __init__(self, handle: Callable[[list[T]], Awaitable[Sequence[R]]]) -> None:
        self._handle = handle
        self._queue: asyncio.Queue[tuple[T, asyncio.Future[R]]] = asyncio.Queue()

    async def submit(self, item: T) -> R:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._queue.put_nowait((item, future))
        return await future

    async def run(self) -> None:
        while True:
            batch = [await self._queue.get()]
            while len(batch) < _BATCH_SIZE and not self._queue.empty():
                batch.append(self._queue.get_nowait())
            answers = await self._handle([item for item, _ in batch])
            for (_, future), answer in zip(batch, answers, strict=True):
                if not future.done():
                    future.set_result(answer)
            # Under load, a short wait makes the batches larger and so far fewer.
            if 0 < self._queue.qsize() < _BATCH_SIZE:
                await asyncio.sleep(_LINGER_SECONDS)
