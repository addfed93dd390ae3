"""Each outcome, with functions as tools, on a real broker."""

import asyncio
import json
import threading
import time
from contextlib import closing
from decimal import Decimal
from functools import partial

import pytest
from msgspec import structs

from devtools.cluster import read_committed
from devtools.envelopes import response
from tests.support.command_line import toolwire
from toolwire import CallEnvelope
from toolwire_workers import RunError
from toolwire_workers.executor.database import Database
from toolwire_workers.executor.store import PAGE, Change, NewRow, Store

pytestmark = pytest.mark.xdist_group("executor")


class Bank:
    def __init__(self):
        self.paid = []
        self.open = asyncio.Event()

    def pay(self, call: CallEnvelope, amount: Decimal = Decimal(1)):
        self.paid.append((call.id, call.meta, str(amount)))
        return "Paid."

    async def slow(self):
        self.paid.append("slow")
        await self.open.wait()

    async def fail(self):
        raise KeyError("no such account")

    @property
    def tools(self):
        return [self.pay, self.slow, self.fail]


@pytest.fixture
def bank():
    return Bank()


def told(result):
    return result["providers"]["anthropic"]["content"]


async def test_every_call_gets_one_outcome_and_the_same_again(loop, bank):
    calls = [("pay", '{"amount":10.50}'), ("fail", {}), ("pay", "{]"), ("nope", {}), ("pay", {})]
    envelopes = response(*calls, ("pay", {"amount": "x"}), meta={"user": 7})
    envelopes[4] = structs.replace(envelopes[4], choice=1)
    async with loop.running(functions=bank.tools):
        await loop.write(envelopes * 2)
        await loop.results(14)
    async with loop.running(functions=[bank.slow], executor_group=f"{loop.topics.group}-new"):
        results = await loop.results(28)
    assert bank.paid == [(envelopes[0].id, {"user": 7}, "10.50")]
    distinct = sorted(map(json.loads, set(map(json.dumps, results))), key=lambda r: r["index"])
    outcomes = [each["outcome"] for each in distinct]
    assert outcomes == ["ok", "error", "rejected", "error", "skipped", "error"]
    assert distinct[0]["providers"].keys() == envelopes[0].providers.keys()
    assert distinct[0]["providers"]["anthropic"] == {
        "type": "tool_result",
        "tool_use_id": "call_0",
        "content": "Paid.",
    }
    assert distinct[2]["providers"] == envelopes[2].retry
    assert all(each["providers"]["anthropic"]["is_error"] for each in distinct[1:])
    records = await read_committed(loop.address, loop.topics.results)
    assert {record.key.decode() for record in records} == {envelopes[0].stream}
    assert sum(dict(record.headers)["kind"] == b"end" for record in records) == 4


async def test_old_calls_expire_and_older_ones_get_no_result(loop, bank):
    await loop.send(("pay", {}), age=8 * 86400)
    await loop.send(("pay", "{]"), age=8 * 86400)
    expired, _ = await loop.send(("pay", {}), age=3700)
    fresh, _ = await loop.send(("pay", {}), age=3500)
    async with loop.running(functions=bank.tools):
        await loop.results(6)
    outcomes = {each["id"]: each["outcome"] for each in await loop.results(6)}
    assert outcomes == {expired.id: "expired", fresh.id: "ok"}
    assert len(bank.paid) == 1


async def test_a_timeout_is_unknown_and_only_a_repeatable_tool_runs_again(loop, bank):
    runs, release = [], threading.Event()

    def search():
        runs.append(1)
        return release.wait(60) if len(runs) == 1 else "found"

    settings = {"call_timeout_seconds": 0.5, "repeatable_tools": ["search"]}
    async with loop.running(functions=[bank.slow, search], **settings):
        await loop.send(("slow", {}), ("search", {}))
        assert await loop.outcomes(3) == [("search", "ok"), ("slow", "unknown")]
    release.set()
    assert (bank.paid, len(runs)) == (["slow"], 2)
    assert any("may have run" in told(each) for each in await loop.results(3))


async def test_a_slow_tool_is_bounded_and_holds_up_no_other_and_a_drain_spoils_none(loop, bank):
    async with loop.running(functions=bank.tools, concurrency=3) as executor:
        await loop.send(*[("slow", {})] * 5)
        await loop.until(lambda: len(bank.paid) == 3)
        await loop.send(("pay", {}))
        assert await loop.outcomes(3) == [("pay", "ok")]
        executor.stop()
        await loop.until(lambda: executor.readiness() == "draining")
        await asyncio.sleep(0.1)
        bank.open.set()
    assert bank.paid.count("slow") == 3
    async with loop.running(functions=bank.tools):
        await loop.until(lambda: bank.paid.count("slow") == 5)
    results = {each["id"]: each["outcome"] for each in await loop.results(0)}
    assert (list(results.values()), len(bank.paid)) == (["ok"] * 6, 6)


async def test_a_new_owner_waits_for_a_claim_and_then_gives_up_on_it(loop, bank):
    alive, dead, end = response(("pay", {}), ("pay", {}))
    theirs = b'{"kind":"result","tool":"theirs","outcome":"ok"}'
    with closing(Store(loop.store)) as store:
        claims = [(alive.id, 600), (dead.id, 0.5)]
        store.add([NewRow(each, "running", "old", s, time.time(), 60) for each, s in claims])
        async with loop.running(functions=bank.tools):
            await loop.write([alive, dead, end])
            assert await loop.outcomes(2) == [("pay", "unknown")]
            store.change([Change(alive.id, "running", "old", "done", "old", 0, 1, theirs)])
            assert await loop.outcomes(3) == [("pay", "unknown"), ("theirs", "ok")]
    assert bank.paid == []


async def test_a_running_call_keeps_its_claim_for_longer_than_the_claim_lasts(loop, bank):
    async with loop.running(functions=bank.tools, claim_seconds=2):
        await loop.write(response(("slow", {})) * 2)
        await loop.until(lambda: bank.paid)
        await asyncio.sleep(2.5)
        bank.open.set()
        assert await loop.outcomes(4) == [("slow", "ok")] * 2


async def test_nothing_runs_and_no_outcome_is_lost_while_the_store_is_down(loop, bank, postgres):
    async with loop.running(functions=bank.tools, store=postgres.new_database()) as executor:
        await loop.send(("slow", {}))
        await loop.until(lambda: bank.paid)
        postgres.stop()
        try:
            bank.open.set()
            await loop.send(("pay", {}))
            assert await loop.results(2) == []
            await loop.until(lambda: executor.readiness() == "the store does not answer")
            await asyncio.sleep(0.5)
            assert bank.paid == ["slow"]
        finally:
            await asyncio.to_thread(postgres.start)
        assert await loop.outcomes(4) == [("pay", "ok"), ("slow", "ok")]


async def test_a_group_is_tied_to_its_store_before_any_call_runs(loop, bank, tmp_path):
    async with loop.running(functions=bank.tools):
        pass
    await loop.send(("pay", {}))
    other = {"functions": bank.tools, "store": tmp_path / "other.db"}
    with pytest.raises(RunError, match="another store") as caught:
        await loop.executor(**other).run()
    assert bank.paid == []
    async with loop.running(**other, replace_stores=[str(caught.value).split()[-1]]):
        assert await loop.outcomes(2) == [("pay", "ok")]


async def test_held_calls_are_denied_or_expire_and_unvalidated_ones_are_held(loop, bank):
    rules = {"pay": {"properties": {"amount": {"minimum": 100}}}}

    def approvals(*arguments):
        return toolwire("approvals", *arguments, "--store", loop.store)

    async with loop.running(functions=bank.tools, approve=rules):
        large, small, _ = await loop.send(("pay", '{"amount":100.10}'), ("pay", {"amount": 99}))
        unchecked, _ = await loop.send(("pay", {"amount": 1}), validated=False)
        assert await loop.outcomes(3) == [("pay", "ok")]
        await loop.until(lambda: len(approvals("list").envelopes) == 2)
        assert '"arguments":{"amount":100.10}' in approvals("list").out
        assert approvals("deny", unchecked.id, "--approver", "ann").status == 0
        await loop.results(4)
        assert "already denied by ann" in approvals("approve", unchecked.id).err
        assert [approvals("approve", small.id).status, approvals("approve").status] == [1, 2]
    async with loop.running(functions=bank.tools, approve=rules, approval_seconds=0.1):
        late, _ = await loop.send(("pay", {"amount": 500}))
        outcomes = {each["id"]: each["outcome"] for each in await loop.results(6)}
    assert outcomes == {small.id: "ok", unchecked.id: "denied", late.id: "expired"}
    assert "expired" in approvals("approve", late.id).err
    assert [each["id"] for each in approvals("list").envelopes] == [large.id]
    assert [each["by"] for each in approvals("list", "--decided").envelopes] == ["ann"]
    assert len(bank.paid) == 1


async def test_an_approved_call_is_not_taken_by_executors_of_another_topic(loop, bank):
    async with loop.running(functions=bank.tools, approve={"pay": True}):
        held, _ = await loop.send(("pay", {}))
        await loop.until(lambda: toolwire("approvals", "list", "--store", loop.store).envelopes)
    assert toolwire("approvals", "approve", held.id, "--store", loop.store).status == 0
    other = {"output_topic": f"{loop.topics.output}-b", "executor_group": f"{loop.topics.group}-b"}
    async with loop.running(functions=[bank.slow], create_topics=True, **other):
        await asyncio.sleep(0.7)
    async with loop.running(functions=bank.tools):
        assert await loop.outcomes(2) == [("pay", "ok")]


async def test_a_live_claim_is_not_taken_as_the_store_comes_back(loop, bank, postgres):
    store = postgres.new_database()
    async with loop.running(functions=bank.tools, store=store, claim_seconds=2):
        await loop.write(response(("slow", {})) * 2)
        await loop.until(lambda: bank.paid)
        postgres.stop()
        await asyncio.sleep(2.5)
        await asyncio.to_thread(postgres.start)
        await asyncio.sleep(1.5)
        bank.open.set()
        assert await loop.outcomes(4) == [("slow", "ok")] * 2


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"approve": {"pya": True}}, "approve: unknown tool pya; did you mean pay"),
        ({"approve": {"pay": {"type": "mony"}}}, "pay: the schema cannot be used"),
        ({"approve": {"pay": None}}, "expected a JSON Schema"),
        ({"repeatable_tools": ["x"]}, "repeatable_tools: unknown tool x"),
        ({"concurency": 1}, "unknown field `concurency`"),
    ],
)
async def test_bad_settings_stop_it_at_the_start(loop, bank, settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        await loop.executor(functions=bank.tools, **settings).run()


async def test_an_executor_prunes_old_claims_and_keeps_those_it_may_need(loop, bank):
    # A stream that is sent again at the last moment may then wait for `max_call_age_seconds`.
    settings = {"remember_calls_seconds": 1000, "max_call_age_seconds": 500}
    ages = {"needed": 1200, "young": 0} | {f"old{number}": 1600 for number in range(PAGE + 1)}
    with closing(Store(loop.store)) as store, closing(Database(loop.store, create=False)) as sql:
        store.add([NewRow(name, "done", "a", 0, time.time(), 60) for name in ages])
        for name, age in ages.items():
            sql.run("UPDATE toolwire_calls SET kept_since = {now} - ? WHERE id = ?", [age, name])
        # The second page must not wait for the next round, a minute later.
        async with loop.running(functions=bank.tools, **settings), asyncio.timeout(30):
            await loop.until(lambda: not sql.run("SELECT 1 FROM toolwire_calls WHERE id LIKE 'o%'"))
        assert sql.run("SELECT id FROM toolwire_calls ORDER BY id") == [("needed",), ("young",)]


async def test_calls_that_are_cancelled_while_they_wait_for_a_slot_give_none_back(loop):
    async def hang():
        await asyncio.Event().wait()

    executor = loop.executor(functions=[hang], concurrency=1)
    task = asyncio.create_task(executor.run())
    await loop.send(*[("hang", {})] * 3)
    running = partial(
        executor._metrics.registry.get_sample_value, "toolwire_executor_running_calls"
    )
    await loop.until(lambda: running() == 1 and executor._calls.waiting == 2)
    task.cancel()
    await loop.until(lambda: task.done() and not executor._jobs)
    assert running() == 0
