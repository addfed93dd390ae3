"""Every writer allows for a topic that recompresses, and only a bad record counts as refused."""

import asyncio
import base64
import json
import random

import anyio
import pytest
from aiokafka.protocol.produce import ProduceRequest

from devtools.cluster import Topics, create_topic, read_committed
from tests.support.kafka_flows import on_topic, toolwire
from toolwire_workers import Executor, KafkaOptions, Publisher
from toolwire_workers.errors import BrokerError, RecordRefusedError
from toolwire_workers.kafka.connections import Client
from toolwire_workers.kafka.failures import broker_call
from toolwire_workers.kafka.producer import deliver, open_producer
from toolwire_workers.kafka.records import MIN_MESSAGE_BYTES, Outgoing

LIMIT = 500_000


def noise(size):
    """Text that grows under snappy."""
    return base64.b64encode(random.Random(size).randbytes(size)).decode()[:size]


async def recompressing_topic(kafka, limit=LIMIT):
    config = {"max.message.bytes": str(limit), "compression.type": "snappy"}
    await create_topic(kafka, name := Topics.unique().input, 1, config)
    return name


async def test_publish_goes_on_after_a_record_that_would_grow_too_large(kafka):
    topic = await recompressing_topic(kafka)
    sizes = {"large": LIMIT - 150, "next": 10}
    lines = [json.dumps({"stream": s, "data": {"text": noise(n)}}) for s, n in sizes.items()]
    result = toolwire("publish", "-", *on_topic(kafka, topic), stdin="\n".join(lines).encode())
    assert b"<stdin>:1: " in result.stderr
    loss, following = await read_committed(kafka, topic, 2)
    assert (json.loads(loss.value)["flag"], following.key) == ("lost", b"next")


async def test_the_publisher_loses_only_a_record_that_would_grow_too_large(kafka):
    topic = await recompressing_topic(kafka)
    async with Publisher(kafka, topic) as publisher:
        with publisher.open() as stream:
            stream.send({"text": noise(LIMIT - 220)})
        await asyncio.to_thread(publisher.flush, 60)
    assert publisher.counts.lost == 1
    assert json.loads((await read_committed(kafka, topic, 2))[-1].value)["end"]


async def test_batches_from_before_the_publisher_connects_fit_the_smallest_topic(kafka):
    topic = await recompressing_topic(kafka, MIN_MESSAGE_BYTES)
    async with Publisher(kafka, topic) as publisher:
        with publisher.open() as stream:
            for _ in range(1000):
                stream.send({"text": noise(10)})
        assert await asyncio.to_thread(publisher.flush, 60)


async def test_the_executors_batches_do_not_grow_too_large(kafka, topics, tmp_path):
    topic = await recompressing_topic(kafka)
    executor = Executor(
        KafkaOptions(bootstrap_servers=kafka, broker_timeout_seconds=30),
        functions={"f": lambda: None},
        output_topic=topics.output,
        results_topic=topic,
        executor_group=topics.executor_group,
        store=tmp_path / "calls.db",
        outage_seconds=0,
    )
    results = await executor._prepare_topics()
    sizes = range(LIMIT // 2 - 200, LIMIT // 2 - 100, 20)  # two of them just fill a batch
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(results.run)
        for size in sizes:
            result = json.dumps({"outcome": "ok", "meta": noise(size)}).encode()
            await asyncio.gather(*(results.publish_result(name, result, {}) for name in "ab"))
        tasks.cancel_scope.cancel()
    assert len(await read_committed(kafka, topic, 2 * len(sizes))) == 2 * len(sizes)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        pytest.param(87, RecordRefusedError, id="INVALID_RECORD"),
        pytest.param(-1, BrokerError, id="UNKNOWN_SERVER_ERROR"),
        pytest.param(90, BrokerError, id="PRODUCER_FENCED"),
        pytest.param(120, BrokerError, id="TRANSACTION_ABORTABLE"),
    ],
)
async def test_which_error_codes_blame_the_record(kafka, topics, monkeypatch, code, kind):
    send = Client.send

    async def failing(self, node, request, **options):
        reply = await send(self, node, request, **options)
        if isinstance(request, ProduceRequest):
            [(topic, [(partition, _, *rest)])] = reply.topics
            reply.topics = [(topic, [(partition, code, *rest)])]
        return reply

    monkeypatch.setattr(Client, "send", failing)
    options = KafkaOptions(bootstrap_servers=kafka, broker_timeout_seconds=30)
    async with open_producer(options, LIMIT) as producer:
        with pytest.raises(BrokerError) as raised, broker_call("write", 30):
            await deliver(producer, [Outgoing(topics.dead, b"key", b"value", [])])
    assert raised.type is kind
