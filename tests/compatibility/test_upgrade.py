"""The released worker is replaced by this one, on the real broker, with streams open."""

import asyncio
import json
import signal
from itertools import product, zip_longest

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete

from devtools.chaos.load import Load, Observer
from devtools.chaos.verdict import Ledger, compare, replayed
from devtools.cluster import admin_client, create_topics, read_committed, wait_caught_up
from devtools.release import ReleaseError, released_toolwire
from devtools.traffic import TOOLS
from devtools.workers import WorkerProcess
from tests.support.engine import dumps, wrap
from tests.support.streams import Call, streamed

pytestmark = pytest.mark.upgrade

PARTITIONS = 2
RELEASED_DIALECTS = (
    *("openai-chat", "openai-responses", "anthropic", "gemini", "mcp", "bedrock-converse"),
    *("ollama-native", "cohere-v2"),
)
CALLS = [
    Call("send_payment", '{"to":"acct-77","cents":1000}', "call_1"),
    Call("get_weather", '{"city":"Oslo"}', "call_2"),
]
FLAGS = (
    *("--tools", TOOLS, "--session-timeout-seconds", "3", "--broker-timeout-seconds", "30"),
    *("--settle-seconds", "600"),  # in `replay` no time passes, so none may end a stream here
)


def cuts(records, numbered):
    """Each way in which a stream can lie across the handover: a name, before, and after."""
    yield "resent", records, records
    for at in range(1, len(records)):
        yield f"open-{at}", records[:at], records[at:]
        if numbered:
            yield f"repeat-{at}", records[:at], records[max(0, at - 2) :]
            early = [*records[: at - 1], records[at]]
            yield f"early-{at}", early, [records[at - 1], *records[at + 1 :]]


def straddling_streams():
    """Each stream's values before the handover, and after it."""
    before, after = {}, {}
    for dialect, numbered, awaited in product(RELEASED_DIALECTS, (True, False), (True, False)):
        events = streamed(dialect, CALLS[:1] if dialect == "mcp" else CALLS)
        if awaited:
            records = wrap(events, numbered=numbered, await_end=True)
        else:  # Gemini has no last event of its own.
            records = wrap(events, numbered=numbered, end=dialect == "gemini")
        for how, *parts in cuts(records, numbered):
            name = f"{how}/{dialect}/{numbered=}/{awaited=}"
            before[name], after[name] = (
                [dumps({**record, "stream": name}).encode() for record in part] for part in parts
            )
    return before, after


def what_executors_act_on(line):
    """A later release may add fields to an envelope, but may not change these."""
    envelope = json.loads(line)
    keys = ("status", "call") if envelope["kind"] == "call" else ("finish", "calls", "rejected")
    facts = [envelope[key] for key in ("id", *keys)]
    return json.dumps(facts).encode()


@pytest.fixture(scope="module")
def release():
    return released_toolwire()


@pytest.fixture
def upgrade(kafka, release, tmp_path):
    """Gives the verdict on the output, the dead letters, and the streams that were taken over."""

    async def publish(topics, streams):
        turns = zip_longest(*([(name, v) for v in values] for name, values in streams.items()))
        records = [record for turn in turns for record in turn if record]
        async with AIOKafkaProducer(bootstrap_servers=kafka, enable_idempotence=True) as producer:
            sent = [await producer.send(topics.input, v, name.encode()) for name, v in records]
            await asyncio.gather(*sent)
        return b"".join(value + b"\n" for _, value in records)

    async def run(how, meanwhile=None):
        topics = await create_topics(kafka, PARTITIONS, "upgrade")
        before, after = straddling_streams()
        log = tmp_path / "input.jsonl"
        # A steady load runs across the handover, so that the signal finds work uncommitted.
        load, observer = Load(1, 300, log), Observer(PARTITIONS)
        with WorkerProcess(kafka, topics, *FLAGS, toolwire=release) as old:
            lines = await publish(topics, before)
            await wait_caught_up(kafka, topics)
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(observer.watch(kafka, topics.output))
                loading = tasks.create_task(load.publish(kafka, topics.input))
                await observer.all_flowing()
                status = await asyncio.to_thread(old.stop, how)
                assert status == (0 if how == signal.SIGTERM else -how), old.log
                watching.cancel()
                if meanwhile:
                    await meanwhile(topics)
                with WorkerProcess(kafka, topics, *FLAGS) as new:
                    await asyncio.to_thread(new.wait_ready)
                    lines += await publish(topics, after)
                    load.traffic.finish()
                    await loading
                    await wait_caught_up(kafka, topics)
                    assert new.stop() == 0, new.log
                    taken_over = sum(line["open_streams"] for line in new.logged("recovered"))
        log.write_bytes(log.read_bytes() + lines)
        seen = Ledger(what_executors_act_on)
        for record in await read_committed(kafka, topics.output):
            seen.add(record.value)
        expected = replayed(log, what_executors_act_on)
        assert expected.calls == load.calls + sum(1 if "/mcp/" in name else 2 for name in before)
        return compare(expected, seen), await read_committed(kafka, topics.dead), taken_over

    return run


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
async def test_nothing_is_lost_or_repeated(upgrade, how):
    verdict, dead, taken_over = await upgrade(how)
    assert verdict.exact, verdict
    assert taken_over >= sum(not name.startswith("resent") for name in straddling_streams()[0])
    assert {(r.key.partition(b"/")[0], dict(r.headers)["toolwire-error"]) for r in dead} == {
        (b"resent", b"late")
    }


async def test_a_journal_that_is_not_taken_over_is_noticed(kafka, upgrade):
    async def empty_the_journal(topics):
        everything = RecordsToDelete(-1)
        async with admin_client(kafka) as admin:
            await admin.delete_records(
                {TopicPartition(topics.journal, number): everything for number in range(PARTITIONS)}
            )

    verdict, _, _ = await upgrade(signal.SIGTERM, empty_the_journal)
    assert verdict.lost > 0
    assert verdict.duplicated > 0


def test_a_clone_without_the_release_says_so():
    with pytest.raises(ReleaseError, match="lacks the released commit 0000000"):
        released_toolwire("0000000")
