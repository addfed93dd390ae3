"""Many partitions' fetches in few requests.

A fetch that finds nothing waits at the broker, and cannot be added to. All such waits end at the
same ticks, so that partitions which asked at different times are in one request after the next.
A partition that is busy asks at once, and does not disturb the request of the quiet ones.
"""

import asyncio
import math
import time
from collections import defaultdict
from typing import Any

from aiokafka.protocol.fetch import FetchRequest
from msgspec import Struct

from toolwire_workers.kafka.connections import Client
from toolwire_workers.kafka.failures import NotYetError, check

READ_COMMITTED = 1
PARTITION_BYTES, REPLY_BYTES = 1 << 20, 4 << 20
TICK_SECONDS = 0.2
# Quiet partitions gather for this long, which also bounds the requests that wait at a broker.
GATHER_SECONDS = 0.01
MOST_PROMPT_REQUESTS = 8


class Answer(Struct):
    code: int
    end: int  # the high watermark
    aborted: list[tuple[int, int]]
    data: bytes
    asked_at: int  # monotonic ms


class _Question(Struct):
    topic: str
    partition: int
    offset: int
    until: float
    answer: asyncio.Future[Answer | None]


def _next_tick() -> float:
    return math.ceil((time.monotonic() + GATHER_SECONDS) / TICK_SECONDS) * TICK_SECONDS


class Polls:
    """The fetches for one broker."""

    def __init__(self, client: Client, node: int) -> None:
        self._client = client
        self._node = node
        self._busy: list[_Question] = []
        self._quiet: list[_Question] = []
        self._prompt_requests = 0

    async def fetch(
        self, topic: str, partition: int, offset: int, *, busy: bool, rest: float
    ) -> Answer | None:
        """Waits for records until the next tick, and `rest` seconds more. None means throttled."""
        if throttle := self._client.throttle(FetchRequest.API_KEY, self._node):
            await asyncio.sleep(min(throttle, TICK_SECONDS + rest))
            return None
        question = _Question(topic, partition, offset, _next_tick() + rest, asyncio.Future())
        if busy and (self._busy or self._prompt_requests < MOST_PROMPT_REQUESTS):
            if not self._busy:
                self._prompt_requests += 1
                self._client.spawn(self._ask_promptly())
            self._busy.append(question)
        else:
            self._gather([question])
        return await question.answer

    def _gather(self, questions: list[_Question], first: bool = False) -> None:
        if questions and not self._quiet:
            self._client.spawn(self._ask_later())
        place = 0 if first else len(self._quiet)
        self._quiet[place:place] = questions

    async def _ask_promptly(self) -> None:
        questions, self._busy = self._busy, []
        try:
            await self._ask(questions)
        finally:
            self._prompt_requests -= 1

    async def _ask_later(self) -> None:
        await asyncio.sleep(GATHER_SECONDS)
        questions, self._quiet = self._quiet, []
        await self._ask(questions)

    async def _ask(self, questions: list[_Question]) -> None:
        asked: dict[tuple[str, int], _Question] = {}
        for question in questions:
            place = question.topic, question.partition
            if not question.answer.done() and asked.setdefault(place, question) is not question:
                self._gather([question])  # a request can name a partition only once
        try:
            if asked and not self._client.throttle(FetchRequest.API_KEY, self._node):
                await self._exchange(asked)
                return
        except Exception as error:  # it is theirs who wait, whatever it is
            for question in asked.values():
                if not question.answer.done():
                    question.answer.set_exception(error)
        for question in asked.values():
            if not question.answer.done():
                question.answer.set_result(None)

    async def _exchange(self, asked: dict[tuple[str, int], _Question]) -> None:
        wanted = defaultdict(list)
        for (topic, partition), question in asked.items():
            wanted[topic].append((partition, question.offset, PARTITION_BYTES))
        wait_ms = math.ceil((_next_tick() - time.monotonic()) * 1000)
        request = FetchRequest(wait_ms, 1, REPLY_BYTES, READ_COMMITTED, list(wanted.items()))
        asked_at = time.monotonic_ns() // 1_000_000
        # By then nobody waits for it any more, and it only takes up a connection.
        async with asyncio.timeout(2 * self._client.options.broker_timeout_seconds):
            reply = await self._client.send_at_once(self._node, request)
        check(getattr(reply, "error_code", 0))
        found: dict[tuple[str, int], Any] = {
            (topic, entry[0]): entry for topic, entries in reply.topics for entry in entries
        }
        now, again = time.monotonic() + GATHER_SECONDS, []
        for place, question in asked.items():
            if question.answer.done():
                continue
            if place not in found:
                if reply.throttle_time_ms:
                    question.answer.set_result(None)
                else:
                    question.answer.set_exception(NotYetError("the reply lacks the partition"))
                continue
            _, code, end, _, _, aborted, *_, data = found[place]
            resting = question.until > now + TICK_SECONDS
            if data or code or now >= question.until or (resting and end != question.offset):
                question.answer.set_result(Answer(code, end, aborted or [], data or b"", asked_at))
            else:
                again.append(question)
        # A reply may have had no room for them, and the broker fills it in the order asked.
        self._gather(again, first=True)
