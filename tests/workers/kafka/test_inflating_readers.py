"""`record`, `stats` and the reader get past a batch that inflates, as the worker does."""

import json
import tracemalloc

import pytest

from benchmarks.batches import batch_of, send_batches
from devtools.traffic import payment
from tests.support.kafka_flows import on_topic, toolwire
from toolwire_workers.executor import Reader

HUGE = 40 << 20


def end_of(stream):
    end = {"v": 1, "kind": "end", "id": stream, "stream": stream, "finish": "complete"}
    return stream.encode(), json.dumps(end | {"calls": 0, "rejected": 0}).encode()


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
async def test_the_reader_skips_a_huge_record_without_holding_it(kafka, topics, compression):
    records = [end_of("before"), (b"huge", b"x" * HUGE), end_of("after")]
    await send_batches(kafka, topics.output, [batch_of(compression, records)])
    del records
    async with Reader(kafka, topics.output) as reader:
        tracemalloc.start()
        try:
            streams = [(await anext(reader)).stream for _ in range(2)]
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert (streams, reader.skipped) == (["before", "after"], 1) and peak < HUGE // 4


async def test_record_and_stats_say_that_its_stream_lost_an_event(kafka, topics):
    hurt, sound = ([(name.encode(), value) for value in payment(name)] for name in ("a", "b"))
    records = [*hurt[:3], (b"a", b"x" * HUGE), *hurt[3:], *sound]
    await send_batches(kafka, topics.input, [batch_of("lz4", records)])
    log = toolwire("record", *on_topic(kafka, topics.input)).stdout
    assert log.count(b"\n") == len(records) and len(log) < 1 << 20
    calls = map(json.loads, toolwire("replay", stdin=log).stdout.splitlines())
    codes = {e["stream"]: e.get("error", {}).get("code") for e in calls if e["kind"] == "call"}
    assert codes == {"a": "lost_events", "b": None}
    groups = toolwire("stats", *on_topic(kafka, topics.input), "--by", "tool").stdout
    assert [(g["ok"], g["rejected"]) for g in map(json.loads, groups.splitlines())] == [(1, 1)]
