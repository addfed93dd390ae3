"""The store as a running executor uses it: without blocking, in batches, and through outages."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import anyio

from toolwire_workers.executor.background import Batcher, in_thread
from toolwire_workers.executor.database import TIMEOUT_SECONDS, StoreError
from toolwire_workers.executor.metrics import Metrics
from toolwire_workers.executor.options import ExecutorOptions
from toolwire_workers.executor.store import PAGE, Change, NewRow, Row, Store

T = TypeVar("T")

_RETRY_SECONDS = 0.5
_PRUNE_SECONDS = 60.0

logger = logging.getLogger("toolwire.executor")


class Claims:
    """Whoever asks waits while the store is down, so nothing starts and nothing is lost."""

    def __init__(self, store: Store, options: ExecutorOptions, metrics: Metrics) -> None:
        self.store = store
        self._options, self._metrics = options, metrics
        self._own: dict[str, Row] = {}
        self._trouble: str | None = None
        self._answered_at = time.monotonic()
        self._back_at = -math.inf
        adds = Batcher[NewRow, Row | None](lambda rows: self.ask(partial(store.add, rows)))
        changes = Batcher[Change, Row | None](lambda rows: self.ask(partial(store.change, rows)))
        reads = Batcher[str, Row | None](lambda ids: self.ask(partial(store.get, ids)))
        self.add, self.change, self.get = adds.submit, changes.submit, reads.submit
        self.tasks = (adds.run, changes.run, reads.run, self._keep_renewing, self._keep_pruning)

    @property
    def answering(self) -> bool:
        return not self._trouble and time.monotonic() - self._answered_at < TIMEOUT_SECONDS

    @property
    def just_back(self) -> bool:
        """After an outage every claim looks lapsed, until its owner has had time to renew it."""
        return time.monotonic() - self._back_at < self._options.claim_seconds

    async def ask(self, question: Callable[[], T], patience: float = float("inf")) -> T:
        began = time.monotonic()
        while True:
            try:
                answer = await in_thread(question)
            except StoreError as error:
                if time.monotonic() - began >= patience:
                    raise
                self._metrics.store_failures.inc()
                if str(error) != self._trouble:
                    logger.warning("will try again", extra={"cause": str(error)})
                self._trouble = str(error)
                await anyio.sleep(_RETRY_SECONDS)
            else:
                if self._trouble:
                    self._back_at = time.monotonic()
                self._trouble, self._answered_at = None, time.monotonic()
                return answer

    @contextmanager
    def renewing(self, row: Row) -> Iterator[None]:
        self._own[row.owner] = row
        try:
            yield
        finally:
            del self._own[row.owner]

    async def _keep_renewing(self) -> None:
        seconds = self._options.claim_seconds
        while True:
            await anyio.sleep(seconds / 5)
            if self._own:
                await self.ask(partial(self.store.renew, list(self._own.values()), seconds))

    async def _keep_pruning(self) -> None:
        # A stream that was sent again in time may still wait in the topic.
        seconds = self._options.remember_calls_seconds + self._options.max_age_seconds
        while True:
            if await self.ask(partial(self.store.prune, seconds)) < PAGE:
                await anyio.sleep(min(_PRUNE_SECONDS, seconds / 4))
