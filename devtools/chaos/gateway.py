"""A gateway at the near end: seeded responses through the real publisher."""

import asyncio
import random
import time
from collections.abc import Iterator

from devtools.chaos.responses import random_response
from toolwire_workers.gateway import Publisher


class Gateway:
    """Publishes up to `rate` calls a second, with half as many streams open at a time."""

    def __init__(self, publisher: Publisher, seed: int, rate: int) -> None:
        self.streams: list[str] = []
        self.calls = self.events = 0
        self._publisher = publisher
        self._seed = seed
        self._rate = rate
        self._finishing = False

    def finish(self) -> None:
        """Begin no more streams, and send the rest of the open ones at once."""
        self._finishing = True

    async def publish(self) -> None:
        chance = random.Random(self._seed)
        unfinished: list[Iterator[float]] = []
        due = woke = time.monotonic()
        while unfinished or not self._finishing:
            if len(unfinished) < self._rate / 2 and not self._finishing:
                unfinished.append(self._stream())
            place = chance.randrange(len(unfinished))
            if (calls := next(unfinished[place], None)) is None:
                del unfinished[place]
                continue
            # On a busy machine it sends less, and does not make up for that in a flood.
            due = max(due + calls / self._rate, time.monotonic() - 1)
            self.events += 1
            if self.events % 50 == 0:
                # The reader shares this thread, and must keep up: it gets two thirds at least.
                now = time.monotonic()
                await asyncio.sleep(0 if self._finishing else max(due - now, 2 * (now - woke)))
                woke = time.monotonic()

    def _stream(self) -> Iterator[float]:
        """Sends an event at each step, and yields its share of the response's calls."""
        response = random_response(self._seed, len(self.streams))
        stream = self._publisher.open()
        self.streams.append(stream.id)
        for event in response.events:
            stream.send(event)
            yield len(response.payments) / len(response.events)
        stream.end()
        self.calls += len(response.payments)
