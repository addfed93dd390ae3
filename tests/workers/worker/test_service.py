"""`toolwire worker` as a process, on the real broker."""

import json
import signal

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.util import calc_crc32c

from devtools.cluster import (
    Topics,
    admin_client,
    create_topic,
    read_committed,
    wait_caught_up,
)
from devtools.demo import LOG, run_demo
from devtools.traffic import TOOLS, chat_events, payment, wrap
from tests.support.kafka_flows import (
    by_stream,
    eventually,
    on_topic,
    produce,
    toolwire,
    verdicts,
)
from tests.support.poison import poison_records


def test_the_demo_gives_the_envelopes_that_replay_gives(kafka):
    replayed = by_stream(toolwire("replay", LOG, "--tools", TOOLS).stdout.splitlines())
    assert len(replayed) == 5
    assert by_stream(record.value for record in run_demo(kafka)) == replayed


async def test_headers_metrics_probes_and_logs(kafka, topics, start_worker):
    worker = start_worker(
        kafka, topics, "--tools", TOOLS, "--pass-header", "tenant", "--log-level", "debug"
    ).wait_ready()
    headers = [("traceparent", b"00-trace"), ("tenant", b"acme"), ("cookie", b"private")]
    await produce(kafka, topics.input, "paid", payment("paid"), headers)
    await produce(kafka, topics.input, "open", payment("open")[:4])
    await produce(kafka, topics.input, None, [b'{"to":"acct-77", broken'], headers)
    assert toolwire("publish", LOG, *on_topic(kafka, topics.input)).returncode == 0
    await wait_caught_up(kafka, topics)

    call, end, *_ = await read_committed(kafka, topics.output, 12)
    found = dict(call.headers)
    assert 0 <= call.timestamp - int(found.pop("toolwire-source-timestamp")) < 60_000
    assert abs(int(found.pop("toolwire-time")) - call.timestamp) < 60_000
    assert call.key == b"paid"
    assert found == {
        "kind": b"call",
        "status": b"ok",
        "tool": b"send_payment",
        "toolwire-source-topic": topics.input.encode(),
        "toolwire-source-partition": b"0",
        "toolwire-first-offset": b"0",
        "toolwire-last-offset": b"7",
        "toolwire-version": toolwire("--version").stdout.split()[1],
        "traceparent": b"00-trace",
        "tenant": b"acme",
    }
    assert dict(end.headers)["kind"] == b"end"

    (letter,) = await read_committed(kafka, topics.dead, 1)
    assert (letter.value, list(letter.headers[:3])) == (b'{"to":"acct-77", broken', headers)
    assert dict(letter.headers)["toolwire-source-offset"] == b"12"
    assert dict(letter.headers)["toolwire-error"] == b"unreadable"

    expected = {
        "toolwire_records_total": 13 + len(LOG.read_text().splitlines()),
        'toolwire_calls_total{code="",status="ok"}': 5,
        'toolwire_calls_total{code="truncated_arguments",status="rejected"}': 1,
        'toolwire_repairs_total{code="coerced_number"}': 1,
        'toolwire_dead_letters_total{code="unreadable"}': 1,
        'toolwire_open_streams{partition="0"}': 1,
        'toolwire_lag_records{partition="0"}': 0,
        "toolwire_latency_seconds_count": 6,
        "toolwire_ready": 1,
    }
    eventually(lambda: worker.metrics().items() >= expected.items())
    eventually(lambda: worker.metrics()['toolwire_buffered_bytes{partition="0"}'] > 0)
    assert [worker.get(path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
    assert "acct-77" not in worker.get("/metrics")[1]

    assert worker.stop() == 0
    assert all(json.loads(line)["level"] for line in worker.log.splitlines())
    assert worker.logged("dead letters")[0]["first_offset"] == 12
    assert "acct-77" not in worker.log


async def test_open_and_ended_streams_outlive_their_worker(kafka, topics, start_worker):
    flags = ("--session-timeout-seconds", "6")
    await produce(kafka, topics.input, "ended", payment("ended"))
    await produce(kafka, topics.input, "open", payment("open")[:4])
    first = start_worker(kafka, topics, *flags)
    await wait_caught_up(kafka, topics)
    first.stop(signal.SIGKILL)
    await produce(kafka, topics.input, "ended", payment("ended"))
    await produce(kafka, topics.input, "open", payment("open")[4:])
    second = start_worker(kafka, topics, *flags)
    await wait_caught_up(kafka, topics)
    assert await verdicts(kafka, topics, 2) == [("ended", "ok"), ("open", "ok")]
    letters = await read_committed(kafka, topics.dead, 4)
    assert {dict(letter.headers)["toolwire-error"] for letter in letters} == {b"late"}

    assert second.stop() == 0
    async with AIOKafkaConsumer(
        bootstrap_servers=kafka, group_id=topics.group, enable_auto_commit=False
    ) as tool:
        tool.assign([partition := TopicPartition(topics.input, 0)])
        await tool.commit({partition: 0})
    start_worker(kafka, topics)
    values = [record.value for record in await read_committed(kafka, topics.output, 8)]
    assert values[4:] == values[:4]


async def test_a_quiet_topic_settles_and_times_out_its_streams(kafka, topics, start_worker):
    finished = wrap("quiet", chat_events([("get_weather", ['{"city":"Oslo"}'])]))[:-1]
    await produce(kafka, topics.input, "quiet", finished)
    await produce(kafka, topics.input, "stalled", payment("stalled")[:-2])
    start_worker(kafka, topics, "--idle-seconds", "2")
    assert await verdicts(kafka, topics, 2) == [("quiet", "ok"), ("stalled", "voided")]


async def test_every_way_of_writing_to_the_input(kafka, topics, start_worker):
    codecs = ["gzip", "lz4", "snappy", "zstd"]
    for codec in codecs:
        values = payment(codec) + [b'{"stream":"padding","seq":0}'] * 50
        await produce(kafka, topics.input, codec, values, compression_type=codec, linger_ms=20)

    async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topics.group) as upstream:
        for stream, cents, end in (
            ("retried", 9999, upstream.abort_transaction),
            ("retried", 1000, upstream.commit_transaction),
            ("aborted", 1000, upstream.abort_transaction),
        ):
            await upstream.begin_transaction()
            for value in payment(stream, cents):
                await upstream.send(topics.input, value)
            await upstream.flush()
            await end()

    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        await producer.send(topics.input, None, b"tombstone")
        for seq, value in reversed(list(enumerate(payment("")))):
            headers = [("toolwire-stream", b"bare"), ("toolwire-seq", b"%d" % seq)]
            event = json.dumps(json.loads(value)["data"]).encode()
            await producer.send(topics.input, event, b"other", headers=headers)
        await producer.send_batch(BadHeaderNames(payment("header")), topics.input, partition=0)

    await produce(kafka, topics.input, "last", payment("last"))
    start_worker(kafka, topics, "--settle-seconds", "60")
    await wait_caught_up(kafka, topics)
    streams = sorted([*codecs, "retried", "bare", "header", "last"])
    assert await verdicts(kafka, topics, len(streams)) == [(stream, "ok") for stream in streams]
    output = await read_committed(kafka, topics.output)
    assert not any(b'"cents":9999' in record.value for record in output)
    (letter,) = await read_committed(kafka, topics.dead, 1)
    assert (letter.key, letter.value) == (b"tombstone", None)


class BadHeaderNames(BatchBuilder):
    """A batch whose header names are not UTF-8, as a C client can write it."""

    def __init__(self, values):
        super().__init__(1 << 20, 0)
        for value in values:
            self.append(timestamp=None, key=None, value=value, headers=[("@@@@", b"v")])

    def _build(self):
        data = bytearray(super()._build().replace(b"@@@@", b"\xff\xfe\xfd\xfc"))
        data[17:21] = calc_crc32c(bytes(data[21:])).to_bytes(4, "big")
        return data


async def test_lag_is_zero_past_upstream_markers_with_a_stream_open(kafka, topics, start_worker):
    async with (
        AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topics.group) as upstream,
        upstream.transaction(),
    ):
        await upstream.send(topics.input, payment("open")[0])
    worker = start_worker(kafka, topics).wait_ready()
    await wait_caught_up(kafka, topics)
    async with admin_client(kafka) as admin:
        (committed,) = (await admin.list_consumer_group_offsets(topics.group)).values()
    assert committed.offset == 2
    assert worker.metrics()['toolwire_open_streams{partition="0"}'] == 1


async def test_lag_grows_while_a_partition_cannot_recover(kafka, topics, start_worker):
    """Its journal lies behind an open transaction, so the recovery waits."""
    await create_topic(kafka, topics.journal)
    async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topics.group) as other:
        await other.begin_transaction()
        await other.send_and_wait(topics.journal, b"{}")
        await produce(kafka, topics.input, "s", payment("s")[:3])
        first = start_worker(kafka, topics)
        await wait_caught_up(kafka, topics)
        assert first.stop() == 0
        await produce(kafka, topics.input, "s", payment("s")[3:])
        worker = start_worker(kafka, topics)
        eventually(lambda: worker.metrics().get('toolwire_lag_records{partition="0"}') == 5)
        assert worker.get("/readyz") == (503, "partition 0 is recovering\n")
        await other.abort_transaction()
    assert await verdicts(kafka, topics, 1) == [("s", "ok")]


async def test_retention_and_added_partitions(kafka, topics, start_worker):
    worker = start_worker(kafka, topics)
    await produce(kafka, topics.input, "torn", payment("torn")[:4])
    await wait_caught_up(kafka, topics)
    assert worker.stop() == 0
    await produce(kafka, topics.input, None, [b"never read"])
    await produce(kafka, topics.input, "torn", payment("torn"))
    async with admin_client(kafka) as admin:
        await admin.delete_records({TopicPartition(topics.input, 0): RecordsToDelete(5)})
        worker = start_worker(kafka, topics).wait_ready()
        await admin.create_partitions({topics.input: NewPartitions(3)})
    eventually(lambda: worker.metrics()["toolwire_partitions"] == 3)
    await produce(kafka, topics.input, "added", payment("added"), partition=2)
    assert await verdicts(kafka, topics, 2) == [("added", "ok"), ("torn", "lost_events")]
    assert worker.metrics()["toolwire_lost_records_total"] == 1


async def test_poison_records_with_small_topics_of_other_partition_counts(kafka, start_worker):
    topics = Topics.unique()
    await create_topic(kafka, topics.input, 2)
    await create_topic(kafka, topics.output, 3, {"max.message.bytes": "20000"})
    await create_topic(kafka, topics.dead, 1)
    async with AIOKafkaProducer(bootstrap_servers=kafka, max_request_size=2 << 20) as producer:
        for key, value, headers in poison_records(size=1_000_000):
            await producer.send_and_wait(topics.input, value, key, 1, headers=headers)
    for number in range(40):
        await produce(kafka, topics.input, f"good{number}", payment(f"good{number}"), partition=1)
    worker = start_worker(kafka, topics)
    await wait_caught_up(kafka, topics)
    found = await verdicts(kafka, topics, 40)
    assert {(f"good{number}", "ok") for number in range(40)} <= set(found)
    letters = await read_committed(kafka, topics.dead, 1)
    assert any("toolwire-shortened" in dict(letter.headers) for letter in letters)
    assert worker.metrics()["toolwire_broker_failures_total"] == 0
