"""A worker with the manifests' settings, on a real broker, under records that cost the most."""

import json
from collections import Counter

import pytest

from benchmarks import costly
from benchmarks.batches import batch_of, send_batches
from devtools.cluster import create_topics, read_committed, wait_caught_up
from devtools.traffic import payment
from tests.support.kafka_flows import eventually, produce, verdicts


class Run:
    """Costly records go to the first of two partitions."""

    def __init__(self, kafka, topics, start_worker):
        self.kafka, self.topics, self._start_worker = kafka, topics, start_worker

    async def survive(self, batches, *flags):
        """Both partitions' ordinary calls are `ok`, within the limit. Gives the envelopes."""
        await send_batches(self.kafka, self.topics.input, batches)
        for partition, name in enumerate(("behind", "beside")):
            await produce(self.kafka, self.topics.input, name, payment(name), partition=partition)
        self.start(*flags)
        await wait_caught_up(self.kafka, self.topics, 120)
        assert self.worker.get("/healthz")[0] == 200
        assert costly.peak_memory(self.worker) < costly.manifest_limit()
        assert not self.worker.logged("will try again")
        envelopes = {}
        for record in await read_committed(self.kafka, self.topics.output):
            envelopes.setdefault(record.key.decode(), []).append(json.loads(record.value))
        assert [envelopes.pop(name)[0]["status"] for name in ("behind", "beside")] == ["ok", "ok"]
        return envelopes

    def start(self, *flags):
        self.worker = self._start_worker(
            self.kafka, self.topics, *flags, env=costly.manifest_settings()
        )
        costly.cap(self.worker)


@pytest.fixture
async def run(kafka, start_worker):
    return Run(kafka, await create_topics(kafka, 2), start_worker)


async def test_wide_tools_called_in_turn(run):
    *calls, end = (await run.survive(costly.batches_of(costly.wide_tools_in_turn())))["wide"]
    assert len(calls) == end["calls"] == 999
    assert run.worker.stop() == 0


async def test_a_large_meta_and_many_calls(run):
    envelopes = await run.survive(costly.batches_of(costly.large_meta()))
    assert [stream[-1]["calls"] for stream in envelopes.values()] == [1000] * 5
    assert {len(stream) for stream in envelopes.values()} == {1001}


async def test_gzip_that_inflates_to_millions_of_events(run):
    await run.survive([batch_of("gzip", costly.empty_events())])
    (letter,) = await read_committed(run.kafka, run.topics.dead, 1)
    assert letter.key == b"empty" and "toolwire-shortened" in dict(letter.headers)


async def test_open_streams_with_distinct_tools_hold_what_is_counted(run):
    await run.survive([])
    at_rest = costly.peak_memory(run.worker)
    await send_batches(run.kafka, run.topics.input, costly.batches_of(costly.distinct_tool_lists()))
    await wait_caught_up(run.kafka, run.topics, 120)
    counted = eventually(lambda: run.worker.metrics()['toolwire_buffered_bytes{partition="0"}'])
    assert counted <= 1.1 * run.worker.metrics()["toolwire_buffer_limit_bytes"]
    assert costly.peak_memory(run.worker) - at_rest < counted + (80 << 20)


async def test_a_huge_record_costs_only_its_own_stream_also_after_a_takeover(run):
    hurt, sound = ([(name.encode(), v) for v in payment(name)] for name in ("hurt", "sound"))
    batches = [
        batch_of(compression, [*sound[:3], *hurt[:3], (b"hurt", b"x" * size), sound[3]])
        for compression, size in (("zstd", 100 << 20), ("gzip", 40 << 20), ("lz4", 40 << 20))
    ]
    assert await run.survive(batches) == {}
    assert costly.peak_memory(run.worker) < 128 << 20
    assert run.worker.stop() == 0
    await send_batches(run.kafka, run.topics.input, [batch_of("snappy", hurt[3:] + sound[4:])])
    run.start()
    found = dict(await verdicts(run.kafka, run.topics, 4))
    assert (found["hurt"], found["sound"]) == ("lost_events", "ok")
    letters = await read_committed(run.kafka, run.topics.dead)
    assert [b"max_record_bytes" in dict(r.headers)["toolwire-reason"] for r in letters] == [
        True
    ] * 3


async def test_a_worker_stops_in_the_middle_of_a_batch_of_tiny_records(run):
    records = [(None, b"")] * 20_000
    await send_batches(run.kafka, run.topics.input, [batch_of("zstd", records)])
    run.start()
    eventually(lambda: run.worker.logged("dead letters"))
    assert run.worker.stop() == 0
    await run.survive([])
    letters = await read_committed(run.kafka, run.topics.dead)
    offsets = [int(dict(letter.headers)["toolwire-source-offset"]) for letter in letters]
    assert offsets == list(range(len(records)))


async def test_a_tenant_that_fills_the_partition_loses_only_its_own_streams(run):
    first, *rest = payment("calm")
    opening = json.dumps(json.loads(first) | {"meta": {"tenant": "calm"}}).encode()
    flood = [costly.record(f"flood{n}", meta={"tenant": "noisy"}) for n in range(200)]
    records = [(b"calm", opening), *flood, *((b"calm", value) for value in rest)]
    flags = ("--max-open-streams", "20", "--tenant", "/tenant")
    envelopes = await run.survive([batch_of("none", records)], *flags)
    assert envelopes.pop("calm")[0]["status"] == "ok"
    assert Counter(stream[-1]["finish"] for stream in envelopes.values())["error"] >= 180
