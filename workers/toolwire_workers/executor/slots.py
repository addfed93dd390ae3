"""Which calls may run now."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager

SLOW_SECONDS = 1.0


class Slots:
    """`size` calls run at once, and a free slot goes to the tool that has the fewest.

    Slow calls could still fill them all. So when none has come free for `SLOW_SECONDS`, a tool that
    has no call running may start one beyond them. A `size` of 1 is strictly one at a time.
    """

    def __init__(self, size: int) -> None:
        self.running = 0
        self._size = size
        self._running: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._filled_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def request(self, tool: str) -> Iterator[Awaitable[None]]:
        """Await what it gives. The slot is then held until the block ends."""
        slot = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tool, deque()).append(slot)
        self._grant()
        try:
            yield slot
        finally:
            slot.cancel()  # too late for one that was granted
            if not slot.cancelled():
                self.running -= 1
                self._running[tool] -= 1
                self._grant()

    def _grant(self) -> None:
        while self._waiting:
            tool = min(self._waiting, key=self._running.__getitem__)
            if self.running < self._size:
                self._filled_at = time.monotonic()
            elif self._running[tool] or self._size == 1:
                return
            elif (wait := self._filled_at + SLOW_SECONDS - time.monotonic()) > 0:
                if self._timer:
                    self._timer.cancel()
                self._timer = asyncio.get_running_loop().call_later(wait, self._grant)
                return
            queue = self._waiting.pop(tool)  # it goes to the back among its equals
            slot = queue.popleft()
            if queue:
                self._waiting[tool] = queue
            if not slot.cancelled():
                self.running += 1
                self._running[tool] += 1
                slot.set_result(None)
