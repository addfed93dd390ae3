"""Which calls may run now."""

import asyncio
import time
from collections import Counter, deque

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

    async def take(self, tool: str) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tool, deque()).append(turn)
        self._grant()
        await turn

    def give_back(self, tool: str) -> None:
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
            turn = queue.popleft()
            if queue:
                self._waiting[tool] = queue
            if not turn.cancelled():
                self.running += 1
                self._running[tool] += 1
                turn.set_result(None)
