import asyncio
from dataclasses import replace
from itertools import islice

import pytest
from aiokafka import AIOKafkaProducer

import toolwire
from devtools.cluster import wait_caught_up
from tests.support import provider_replies as replies
from tests.support.gateways import closed_port
from toolwire_workers.executor import KafkaOptions, Reader, RunError

pytestmark = pytest.mark.xdist_group("gateway")

REPLY = replies.Reply([("f", '{"x":0.30000000000000000001}'), ("g", "{")])
ENVELOPES = list(toolwire.parse(replies.chat_whole(REPLY)))
VALUES = [toolwire.to_json(envelope) for envelope in ENVELOPES]


async def write(kafka, topic, values):
    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        for value in values:
            await producer.send_and_wait(topic, value, b"key", headers=[("trace", b"t")])


async def take(reader, count):
    async with asyncio.timeout(30):
        return [await anext(reader) for _ in range(count)]


async def test_aborted_envelopes_are_not_seen_by_default(kafka, topics):
    async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topics.group) as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(topics.output, VALUES[0])
        await producer.abort_transaction()
        async with producer.transaction():
            await producer.send_and_wait(topics.output, VALUES[2])
    async with Reader(kafka, topics.output) as reader:
        assert await take(reader, 1) == [ENVELOPES[2]]
    async with Reader(kafka, topics.output, read_committed=False) as reader:
        assert await take(reader, 1) == [ENVELOPES[0]]


async def test_a_group_goes_on_at_the_envelope_that_was_in_hand(kafka, topics):
    def read(count):
        with Reader(kafka, topics.output, group=topics.group) as reader:
            return list(islice(reader, count))

    await write(kafka, topics.output, VALUES)
    assert await asyncio.to_thread(read, 2) == ENVELOPES[:2]
    async with Reader(kafka, topics.output, group=topics.group) as reader:
        assert await take(reader, 2) == ENVELOPES[1:]


async def test_latest_misses_nothing_that_follows_its_opening(kafka, topics):
    await write(kafka, topics.output, VALUES[:1])
    async with Reader(kafka, topics.output, start="latest") as reader:
        await write(kafka, topics.output, VALUES[1:])
        assert await take(reader, 2) == ENVELOPES[1:]


async def test_strays_are_skipped_but_a_newer_format_is_not(kafka, topics, caplog):
    newer = b'{"v":2,"kind":"call"}'
    await write(kafka, topics.output, [b"secret", None, VALUES[0], newer, VALUES[1]])
    async with Reader(kafka, topics.output) as reader:
        assert (await take(reader, 1), reader.skipped) == (ENVELOPES[:1], 2)
        for _ in range(2):
            with pytest.raises(RunError, match=r"offset 3: .* upgrade toolwire"):
                await take(reader, 1)
    assert "offset 0 is not an envelope" in caplog.text
    assert "secret" not in caplog.text


def test_an_absent_broker_is_an_error():
    options = KafkaOptions(bootstrap_servers=closed_port(), broker_timeout_seconds=1)
    with pytest.raises(RunError, match="cannot connect"), Reader(options, "calls"):
        pass


async def test_deliveries_are_bounded_and_the_offset_stays_below_the_oldest(kafka, topics):
    await write(kafka, topics.output, VALUES * 2)
    async with Reader(kafka, topics.output, group=topics.group) as reader:
        deliveries = reader.deliveries(max_outstanding=3)
        first, second, third = await take(deliveries, 3)
        fourth = asyncio.ensure_future(anext(deliveries))
        assert not (await asyncio.wait([fourth], timeout=0.8))[0]
        for delivery in (third, third, first):
            await asyncio.to_thread(delivery.ack)
        assert ((await fourth).envelope, second.value) == (ENVELOPES[0], VALUES[1])
        assert (second.headers, second.revoked) == ({"trace": b"t"}, False)
    assert second.revoked

    def read():
        with Reader(kafka, topics.output, group=topics.group) as reader:
            return [delivery.envelope for delivery in islice(reader.deliveries(), 5)]

    assert await asyncio.to_thread(read) == (ENVELOPES * 2)[1:]


async def test_a_transaction_marker_is_no_lag_even_with_no_envelope_to_read(kafka, topics):
    as_group = replace(topics, input=topics.output)
    async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topics.group) as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(topics.output, VALUES[0])
        await producer.abort_transaction()
    async with Reader(kafka, topics.output, group=topics.group) as reader:
        reading = asyncio.ensure_future(anext(reader))
        await wait_caught_up(kafka, as_group, 20)
        assert reading.cancel()


async def test_a_commit_after_a_rebalance_is_a_plain_warning(kafka, topics, caplog):
    await write(kafka, topics.output, VALUES[:1])
    async with Reader(kafka, topics.output, group=topics.group) as reader:
        (delivery,) = await take(reader.deliveries(), 1)
        delivery.ack()
        reader._consumer._coordinator.generation -= 1  # the broker refuses an old generation
    said = {each.getMessage() for each in caplog.records if each.name.startswith("toolwire")}
    assert said == {
        "cannot commit offsets: the group has rebalanced; some envelopes may come again"
    }
