"""One call's way to its one outcome.

The order is what makes it safe: claim, send, record the outcome, publish it, and only then let the
offset pass. A crash before the claim costs nothing, one after the record repeats a result, and one
between the two leaves a claim that lapses into `unknown`. To keep that stretch short, a call is
claimed only once it has a slot and its server is there.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import anyio
import msgspec

from toolwire.envelopes import CallEnvelope, Outcome
from toolwire_workers.executor.approval import ApprovalRules
from toolwire_workers.executor.claims import Claims
from toolwire_workers.executor.metrics import Metrics
from toolwire_workers.executor.options import ExecutorOptions
from toolwire_workers.executor.reader import Delivery
from toolwire_workers.executor.results import encode_result
from toolwire_workers.executor.slots import Slots
from toolwire_workers.executor.store import Change, NewRow, Row, State, row_id
from toolwire_workers.executor.tools import Answer, NotSentError, Router, Tool
from toolwire_workers.tracing import tool_span

MAX_RUNS = 3  # of a tool that is safe to repeat

_MAX_REFUSALS = 5  # by a server that seemed to be there
_WATCH_SECONDS = 0.2
_SKIPPED = "The call did not run: only the calls of the first choice do."
_DENIED = "The call did not run: a person denied it."
_TOO_OLD = "The call did not run: it had waited too long."
_UNDECIDED = "The call did not run: nobody approved it in time."
_NO_TOOL = "The call did not run: no tool of this name is available."
_AWAY = "The call did not run: the tool is unavailable. It is safe to try again later."
_UNKNOWN = "The outcome is unknown: the tool may have run. {} Check before you call it again."

logger = logging.getLogger("toolwire.executor")


class AbandonedError(Exception):
    """The call is left, unstarted, to whoever reads it next."""


class Job:
    """A call as one executor handles it. One with no `delivery` was held, and is from the store."""

    def __init__(
        self, call: CallEnvelope, trace: dict[str, str], delivery: Delivery | None, born: float = 0
    ) -> None:
        self.call, self.trace, self.delivery, self.born = call, trace, delivery, born
        self.id = row_id(call.id)
        self.owner = uuid4().hex
        self.patient_until: float | None = None
        self.refusals = 0


class Calls:
    def __init__(
        self,
        options: ExecutorOptions,
        claims: Claims,
        router: Router,
        rules: ApprovalRules,
        metrics: Metrics,
        result_room: int,
    ) -> None:
        self._options, self._claims, self._router = options, claims, router
        self._rules, self._metrics, self._room = rules, metrics, result_room
        self._slots = Slots(options.concurrency)
        self._max_age = options.max_age_seconds
        self.draining = False
        self.waiting = 0  # jobs that hold no claim, and that a drain may drop
        self.started: set[Job] = set()  # their outcomes are not in the store yet
        metrics.running.set_function(lambda: self._slots.running)

    async def settle(self, job: Job) -> Row | None:
        """The call's row, once it is done or the store owes its result. None: it is too old."""
        row = await (self._admit(job) if job.delivery else self._claims.get(job.id))
        while row and row.state != "done":
            if job.delivery and row.owed_to == self._options.route:
                break
            if row.state == "ready":
                row = await self._run(job, row)
            elif row.state == "denied":
                row = await self._conclude(job, row, "denied", _DENIED)
            elif not row.lapsed or (row.state == "running" and self._claims.just_back):
                with self._unclaimed(job):
                    await anyio.sleep(_WATCH_SECONDS)
                row = await self._claims.get(job.id)
            elif row.state == "held":
                row = await self._conclude(job, row, "expired", _UNDECIDED)
            elif self._may_repeat(job, row):
                row = await self._change(job, row, "ready")
            else:
                text = _UNKNOWN.format("Its executor stopped in mid-call.")
                row = await self._conclude(job, row, "unknown", text)
        return row

    async def _admit(self, job: Job) -> Row | None:
        """Give the call a row. If it has one, that stands, whatever would be decided today."""
        call = job.call
        if call.choice != 0:
            return await self._conclude(job, None, "skipped", _SKIPPED)
        if call.status != "ok":
            reason = call.error.message if call.error else "The call was rejected."
            return await self._conclude(job, None, "rejected", reason)
        row = await self._run(job, None)
        return row or await self._conclude(job, None, "expired", _TOO_OLD)

    async def _run(self, job: Job, row: Row | None) -> Row | None:
        if row and job.delivery and self._is_too_old(job, row):
            return await self._conclude(job, row, "expired", _TOO_OLD)
        tool = self._router.known(job.call.call.name)
        if tool is None:
            with self._unclaimed(job):
                tool = await self._router.find(job.call.call.name, self._patience(job))
        if tool is None:
            return await self._give_up(job, row, _NO_TOOL if self._router.complete else _AWAY)
        if row is None and self._rules.holds(tool.name, job.call):
            return await self._hold(job)
        while await self._await_host(job, tool):
            with self._slots.request(tool.name) as slot:
                with self._unclaimed(job):
                    await slot
                if not tool.host.ready.is_set():
                    continue
                row, answer = await self._claim_and_send(job, row, tool)
            row = await self._record(job, row, answer)
            self.started.discard(job)
            return row
        return await self._give_up(job, row, _AWAY)

    async def _await_host(self, job: Job, tool: Tool) -> bool:
        if not tool.host.ready.is_set():
            with self._unclaimed(job), anyio.CancelScope(deadline=self._patience(job)) as wait:
                await tool.host.ready.wait()
            if wait.cancelled_caught:
                return False
        job.patient_until = None
        return True

    def _patience(self, job: Job) -> float:
        """Until when the call waits for its server, counted from when it missed it."""
        job.patient_until = (
            job.patient_until or anyio.current_time() + self._options.connect_seconds
        )
        return job.patient_until

    def _is_too_old(self, job: Job, row: Row) -> bool:
        return not row.runs and not row.owed_to and row.now - job.born > self._max_age

    async def _claim_and_send(
        self, job: Job, row: Row | None, tool: Tool
    ) -> tuple[Row | None, Answer | None]:
        """The answer is None if nothing was sent."""
        seconds, asked_at = self._options.claim_seconds, anyio.current_time()
        if row is None:
            claim = NewRow(job.id, "running", job.owner, seconds, job.born, self._max_age)
            row = await self._claims.add(claim)
        else:
            row = await self._change(job, row, "running", runs=1)
        # After a freeze or an outage the claim may have lapsed, and the model been told `unknown`.
        while row and self._owns(job, row) and anyio.current_time() - asked_at > seconds / 2:
            asked_at = anyio.current_time()
            row = await self._change(job, row, "running")
        if row is None or not self._owns(job, row):
            return row, None
        self.started.add(job)
        began, limit = anyio.current_time(), self._options.call_timeout_seconds
        answer = Answer("unknown", f"It gave no answer in {limit:g} seconds.")
        with self._claims.renewing(row), tool_span(tool.name, job.call, job.trace) as report:
            try:
                with anyio.move_on_after(limit):
                    answer = await tool.host.call(tool.name, job.call)
            except NotSentError:
                report("not_sent")
                return row, None
            report(answer.outcome)
        self._metrics.seconds.labels(tool.name).observe(anyio.current_time() - began)
        return row, answer

    async def _record(self, job: Job, row: Row | None, answer: Answer | None) -> Row | None:
        if row is None or not self._owns(job, row):
            return row
        if answer is None:
            job.refusals += 1
            if job.refusals < _MAX_REFUSALS:
                return await self._change(job, row, "ready", runs=-1)
            return await self._give_up(job, msgspec.structs.replace(row, runs=row.runs - 1), _AWAY)
        if answer.outcome != "unknown":
            return await self._conclude(job, row, answer.outcome, answer.output)
        if self._may_repeat(job, row):
            return await self._change(job, row, "ready")
        return await self._conclude(job, row, "unknown", _UNKNOWN.format(answer.output))

    async def _give_up(self, job: Job, row: Row | None, reason: str) -> Row | None:
        if row and row.runs:  # an earlier run's outcome was lost
            return await self._conclude(job, row, "unknown", _UNKNOWN.format("It is unavailable."))
        return await self._conclude(job, row, "error", reason)

    async def _hold(self, job: Job) -> Row | None:
        assert job.delivery
        options = self._options
        row = await self._claims.add(
            NewRow(
                *(job.id, "held", job.owner, options.approval_seconds, job.born, self._max_age),
                envelope=job.delivery.value,
                trace=msgspec.json.encode(job.trace).decode(),
                owed_to=options.route,
            )
        )
        if row and row.owner == job.owner:
            logger.info("held for approval", extra={"id": job.id})
        return row

    async def _conclude(
        self, job: Job, row: Row | None, outcome: Outcome, output: Any
    ) -> Row | None:
        """Record the outcome, unless another got there first."""
        result = encode_result(job.call, outcome, output, self._room)
        if row:
            row = await self._change(job, row, "done", result=result)
        else:
            max_age = self._max_age if outcome == "error" else self._options.remember_calls_seconds
            row = await self._claims.add(
                NewRow(job.id, "done", job.owner, 0, job.born, max_age, result)
            )
        if row and row.state == "done" and row.owner == job.owner:
            self._metrics.outcomes.labels(outcome).inc()
            if outcome == "unknown":
                logger.warning("a call's outcome is unknown", extra={"id": job.id})
        elif row and outcome == "ok":
            logger.warning("a call succeeded after its claim had lapsed", extra={"id": job.id})
        return row

    async def _change(
        self, job: Job, row: Row, state: State, *, runs: int = 0, result: bytes | None = None
    ) -> Row | None:
        seconds = self._options.claim_seconds
        return await self._claims.change(
            Change(row.id, row.state, row.owner, state, job.owner, seconds, row.runs + runs, result)
        )

    def _owns(self, job: Job, row: Row) -> bool:
        return row.state == "running" and row.owner == job.owner

    def _may_repeat(self, job: Job, row: Row) -> bool:
        tool = self._router.known(job.call.call.name)
        return bool(tool and tool.name in self._options.repeatable_tools and row.runs < MAX_RUNS)

    @contextmanager
    def _unclaimed(self, job: Job) -> Iterator[None]:
        """Around each wait of a job that holds no claim."""
        self.waiting += 1
        try:
            yield
        finally:
            self.waiting -= 1
        if self.draining or (job.delivery and job.delivery.revoked):
            raise AbandonedError
