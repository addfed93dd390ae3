"""A quota slows toolwire down, and breaks nothing."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from aiokafka import AIOKafkaClient, AIOKafkaProducer
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Float64, Int16, Int32, Schema, String

from devtools.broker import LocalBroker
from devtools.cluster import create_topic, create_topics, read_committed
from devtools.envelopes import response, write_envelopes
from devtools.traffic import chat_events, wrap
from tests.support.kafka import broker_or_skip
from tests.support.kafka_flows import eventually, on_topic, produce, toolwire, verdicts
from toolwire_workers import Executor, KafkaOptions, Reader
from toolwire_workers.errors import BrokerError
from toolwire_workers.kafka.client import LATEST, connect
from toolwire_workers.kafka.connections import Client
from toolwire_workers.kafka.fetcher import Fetcher

pytestmark = [pytest.mark.kafka, pytest.mark.xdist_group("quotas")]

TEXT = String("utf-8")
ENTITY = Array(("type", TEXT), ("name", TEXT))
RATE, STREAMS = 262_144, 20
ARGUMENTS = json.dumps({"text": "x" * 40_000})


class QuotasAltered(Response):
    API_KEY, API_VERSION = 49, 0
    ENTRIES = Array(("code", Int16), ("message", TEXT), ("entity", ENTITY))
    SCHEMA = Schema(("throttle_time_ms", Int32), ("entries", ENTRIES))


class AlterQuotas(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 49, 0, QuotasAltered
    CHANGES = Array(("key", TEXT), ("value", Float64), ("remove", Boolean))
    SCHEMA = Schema(("entries", Array(("entity", ENTITY), ("ops", CHANGES))), ("dry", Boolean))

    def prepare(self, versions):
        return self


@pytest.fixture(scope="module")
def address():
    """A broker that measures rates over one second, so that a small burst is throttled."""
    with broker_or_skip(LocalBroker(properties={"quota.window.num": "2"})) as broker:
        yield broker.address


@asynccontextmanager
async def quota(address, key, rate):
    """For toolwire's client id, and not for the tests' own clients."""
    client = AIOKafkaClient(bootstrap_servers=address)
    await client.bootstrap()

    async def alter(remove):
        request = AlterQuotas([([("client-id", "toolwire")], [(key, rate, remove)])], False)
        assert (await client.send(client.get_random_node(), request)).entries[0][0] == 0
        await asyncio.sleep(0.5)

    try:
        await alter(False)
        yield
    finally:
        await alter(True)
        await client.close()


async def filled(address, streams=STREAMS):
    topics = await create_topics(address)
    for name in map(str, range(streams)):
        await produce(address, topics.input, name, wrap(name, chat_events([("f", [ARGUMENTS])])))
    return topics


def all_ok(streams=STREAMS):
    return sorted((str(number), "ok") for number in range(streams))


async def test_a_worker_and_the_commands_read_under_a_fetch_quota(address, start_worker):
    topics = await filled(address)
    records = await read_committed(address, topics.input)
    async with quota(address, "consumer_byte_rate", RATE):
        worker = start_worker(address, topics)
        assert await verdicts(address, topics, STREAMS) == all_ok()
        assert worker.stop() == 0 and not worker.logged("will try again")
        recorded = toolwire("record", *on_topic(address, topics.input))
        assert (recorded.returncode, recorded.stdout.count(b"\n")) == (0, len(records))
        output = await read_committed(address, topics.output)
        await produce(address, topics.dead, "s", [record.value for record in output[:8]])
        counted = toolwire("stats", *on_topic(address, topics.dead))
    assert counted.returncode == 0
    assert counted.stdout == toolwire("stats", *on_topic(address, topics.dead)).stdout


async def test_the_lag_is_true_while_a_quota_lets_nothing_be_fetched(address, start_worker):
    topics = await create_topics(address)
    worker = start_worker(address, topics).wait_ready()
    async with quota(address, "consumer_byte_rate", 8192):
        await produce(address, topics.input, "s", [b"x" * 80_000])
        eventually(lambda: worker.metrics()['toolwire_lag_records{partition="0"}'] == 1, 30)
        assert worker.metrics()["toolwire_records_total"] == 0


async def test_a_reader_and_an_executor_wait_out_a_fetch_quota(address, tmp_path):
    topics, ran = await create_topics(address), []
    await create_topic(address, topics.results)
    async with AIOKafkaProducer(bootstrap_servers=address) as producer:
        for _ in range(4):
            await write_envelopes(producer, topics.output, response(("save", ARGUMENTS)), 0, ())

    def save(text: str):
        ran.append(len(text))

    async with quota(address, "consumer_byte_rate", RATE), asyncio.timeout(90):
        async with Reader(address, topics.output) as reader:
            assert [(await anext(reader)).kind for _ in range(8)] == ["call", "end"] * 4
        executor = Executor(
            KafkaOptions(bootstrap_servers=address, broker_timeout_seconds=30),
            output_topic=topics.output,
            results_topic=topics.results,
            executor_group=topics.executor_group,
            store=str(tmp_path / "calls.db"),
            functions=[save],
        )
        running = asyncio.create_task(executor.run())
        await read_committed(address, topics.results, 8)
        executor.stop()
        await running
    assert ran == [40_000] * 4


async def test_no_fetch_is_sent_while_the_broker_throttles(address, monkeypatch):
    topics, early, throttled, quiet_until = await filled(address), [], [], 0.0
    send, now = Client.send_at_once, asyncio.get_running_loop().time

    async def watched(client, node, request):
        nonlocal quiet_until
        early.append(now() < quiet_until - 0.05)
        reply = await send(client, node, request)
        throttled.append(reply.throttle_time_ms)
        quiet_until = now() + reply.throttle_time_ms / 1000
        return reply

    options = KafkaOptions(bootstrap_servers=address, broker_timeout_seconds=30)
    async with quota(address, "consumer_byte_rate", RATE), connect(options) as cluster:
        end = await cluster.offset_at(topics.input, 0, LATEST)
        monkeypatch.setattr(Client, "send_at_once", watched)
        fetcher, offset = Fetcher(cluster, topics.input, 0), 0
        while offset < end:
            offset = (await fetcher.read(offset)).next
    assert any(throttled) and not any(early)


async def test_a_write_throttle_longer_than_the_deadline_fails_nothing(address, start_worker):
    """A batch of envelopes earns a wait of some eight seconds."""
    topics = await create_topics(address)
    worker = start_worker(address, topics, "--broker-timeout-seconds", "4").wait_ready()
    before = len(worker.logged("will try again"))
    names = list(map(str, range(3)))
    values = [v for name in names for v in wrap(name, chat_events([("f", [ARGUMENTS])]))]
    async with quota(address, "producer_byte_rate", 65_536):
        await produce(address, topics.input, "k", values, max_batch_size=500_000, linger_ms=200)
        assert await verdicts(address, topics, 3) == all_ok(3)
        await produce(address, topics.input, "3", wrap("3", chat_events([("f", ["{}"])])))
        assert await verdicts(address, topics, 4) == all_ok(4)
    assert len(worker.logged("will try again")) == before


@pytest.mark.parametrize("emptied", ["topics", "partitions"])
async def test_a_reply_that_lacks_what_was_asked_for_is_asked_again(address, monkeypatch, emptied):
    topics, exchange, spoiled = await filled(address, 1), Client._exchange, set()

    async def lacking(client, broker, request, *rest):
        reply = await exchange(client, broker, request, *rest)
        if hasattr(reply, "topics") and (always or request.API_KEY not in spoiled):
            spoiled.add(request.API_KEY)
            reply.topics = [] if emptied == "topics" else [(*t[:-1], []) for t in reply.topics]
        return reply

    async with connect(KafkaOptions(bootstrap_servers=address)) as cluster:
        always = False
        monkeypatch.setattr(Client, "_exchange", lacking)
        assert (await cluster.find_topic(topics.input)).partitions == 1
        assert await cluster.offset_at(topics.input, 0, LATEST) == 4
        assert await cluster.committed(topics.group, topics.input, 0) is None
        assert (await Fetcher(cluster, topics.input, 0).read(0)).next == 4
        assert len(spoiled) == 4
        always = True
        with pytest.raises(BrokerError, match="the reply lacks"):
            await Fetcher(cluster.with_timeout(1), topics.input, 0).read(0)
