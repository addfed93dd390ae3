"""Reading one partition.

aiokafka's consumer fetches in the background, and hides why a fetch failed and when it was sent.
"""

from collections.abc import Iterator
from functools import partial

import anyio
from aiokafka import errors

from toolwire_codecs.limits import MAX_RECORD_BYTES
from toolwire_workers.errors import BrokerError
from toolwire_workers.kafka.batches import committed_slices
from toolwire_workers.kafka.client import EARLIEST, Cluster
from toolwire_workers.kafka.failures import broker_call, check
from toolwire_workers.kafka.polls import Answer
from toolwire_workers.kafka.records import Fetched, KafkaRecord

REST_SECONDS = 5.0
INFLATING_PAUSE_SECONDS = 0.002


class Fetcher:
    """Reads one partition, `read_committed`, only when asked: a slow caller buffers nothing."""

    def __init__(self, cluster: Cluster, topic: str, partition: int) -> None:
        self._cluster = cluster
        self._topic = topic
        self._partition = partition
        self._action = f"read {topic}[{partition}]"
        self._slices: Iterator[tuple[list[KafkaRecord], int]] = iter(())
        self._position = self._end = self._asked_at = -1
        self._busy = True
        self._awaited: tuple[int, Answer | None] | None = None

    async def read(self, offset: int, max_record_bytes: int = MAX_RECORD_BYTES) -> Fetched:
        """The next records from `offset` on. Waits a moment when there are none.

        While a quota holds it back, it gives no records, and what it last knew of the end.
        """
        awaited, self._awaited = self._awaited, None
        if awaited and awaited[0] == offset:
            answer = awaited[1]
        elif offset == self._position and (buffered := self._next_slice()):
            await anyio.sleep(0 if buffered.records else INFLATING_PAUSE_SECONDS)
            return buffered
        else:
            answer = await self._ask(offset, 0)
        start = self._position
        if answer:
            self._slices = committed_slices(answer.data, answer.aborted, start, max_record_bytes)
        return self._next_slice() or Fetched([], start, start, self._end, self._asked_at)

    async def rest(self, offset: int) -> None:
        """Wait some seconds, at almost no cost, or until there is something to `read`."""
        self._awaited = offset, await self._ask(offset, min(REST_SECONDS, self._cluster.timeout))

    def drop_unread(self) -> None:
        """A batch that is half read may hold a decoder, which other partitions wait for."""
        self._slices = iter(())

    async def _ask(self, offset: int, rest: float) -> Answer | None:
        self._position = offset
        self.drop_unread()
        while True:
            answer = await self._cluster.retrying(self._action, partial(self._fetch, rest), rest)
            if answer:
                self._end, self._asked_at = answer.end, answer.asked_at
                self._busy = bool(answer.data)
            if self._end >= 0:
                return answer

    def _next_slice(self) -> Fetched | None:
        with broker_call(self._action, self._cluster.timeout):
            found = next(self._slices, None)
        if found is None:
            return None
        start = self._position
        records, self._position = found
        return Fetched(records, start, self._position, self._end, self._asked_at)

    async def _fetch(self, rest: float) -> Answer | None:
        where = self._topic, self._partition
        while True:
            async with self._cluster.leader(*where) as leader:
                polls = self._cluster.polls(leader)
                answer = await polls.fetch(*where, self._position, busy=self._busy, rest=rest)
                if answer is None or answer.code != errors.OffsetOutOfRangeError.errno:
                    check(answer.code if answer else 0)
                    return answer
            await self._skip_deleted()

    async def _skip_deleted(self) -> None:
        first = await self._cluster.offset_at(self._topic, self._partition, EARLIEST)
        if first <= self._position:
            raise BrokerError(
                f"cannot {self._action}: offset {self._position} is beyond its end; "
                "if the topic was truncated or made anew, reset the group's offsets"
            )
        self._position = first
