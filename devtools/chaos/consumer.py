"""An application at the far end: the real reader, in a group, through every fault."""

import asyncio
import uuid

from devtools.chaos.load import Observer
from devtools.chaos.verdict import Ledger
from toolwire_workers import Reader, RunError


class Consumer:
    """A reader in a group promises at least once, so an envelope that comes again is only counted.

    Whether the topic itself holds one twice is for a later look at the topic to say.
    """

    def __init__(self, observer: Observer) -> None:
        self.seen = Ledger()
        self.envelopes = self.repeats = 0
        self.errors: list[str] = []
        self._observer = observer

    async def read(self, address: str, topic: str) -> None:
        group = uuid.uuid4().hex
        while True:
            try:
                async with Reader(address, topic, group=group) as reader:
                    async for delivery in reader.deliveries():
                        self._observer.note(delivery.headers)
                        is_new = self.seen.add_if_new(delivery.value)
                        self.envelopes += is_new
                        self.repeats += not is_new
                        delivery.ack()
            except RunError as error:
                self.errors.append(f"the reader raised: {error}")
                await asyncio.sleep(1)
