"""How a stream's events are shared out among records."""

import json
import math
import os
import random
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace
from unittest import mock

import pytest

from devtools.cluster import create_topics, read_committed
from fuzz.ways_in import Ways, published, verdicts
from tests.support.engine import dumps
from tests.support.gateways import closed_port
from tests.support.streams import Call, chunk, streamed
from toolwire.library.intake import Intake, Numbering
from toolwire_workers.gateway import Counts, OpenStream, Publisher, backlog
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.records import Outgoing, record_size

EVENTS = [
    f"data: {event if isinstance(event, str) else dumps(event)}\n\n"
    for event in streamed("openai-chat", [Call("pay", f'{{"n":1{"0" * 34}}}')], size=1)
]


class Bench:
    """A backlog with a clock that the test moves, and a sender that looks when it is told to."""

    def __init__(self, monkeypatch, max_bytes=1 << 26):
        self.now, self.due, self.sent = 0.0, 0.0, []
        self.clock = SimpleNamespace(monotonic=lambda: self.now, sleep=lambda _: None)
        monkeypatch.setattr(backlog, "time", self.clock)
        self.backlog = backlog.Backlog(max_bytes, 30, batch_seconds=1)
        self.backlog.fit_batches(1 << 20)

    def open(self, name="s"):
        numbering = Numbering(name)
        return OpenStream(self.backlog, numbering, numbering.opening())

    def run_until(self, moment):
        while self.due <= moment:
            self.now = self.due
            self.backlog.expire()
            records = self.backlog.oldest(math.inf)
            self.sent += [(self.now, record.value) for record in records]
            self.backlog.settle([True] * len(records))
            seconds = self.backlog.rest(lambda: setattr(self, "due", self.now))
            self.due = math.inf if seconds is None else self.now + seconds
        self.now = moment

    @property
    def values(self):
        return [value for _, value in self.sent]


def events_of(values):
    data = [json.loads(value).get("data", []) for value in values]
    return [event for each in data for event in (each if isinstance(each, list) else [each])]


def outcomes(values):
    return [verdict.outcome for verdict in verdicts(Ways().replay(b"\n".join(values)))]


@pytest.mark.parametrize("rate", [20, 50, 100])
def test_a_response_at_a_model_s_pace_takes_a_tenth_of_the_records(monkeypatch, rate):
    bench = Bench(monkeypatch)
    steps = sorted(
        (number * 0.037 + step / rate, number, step)
        for number in range(30)
        for step in range(len(EVENTS))
    )
    streams, ended = {}, {}
    for moment, number, step in steps:
        bench.run_until(moment)
        if not step:
            streams[number] = bench.open(str(number))
        streams[number].send(EVENTS[step])
        if step == len(EVENTS) - 1:
            streams[number].end()
            ended[str(number)] = moment
    bench.run_until(bench.now)
    assert len(EVENTS) <= 46
    assert len(bench.sent) <= len(steps) / 10
    assert outcomes(bench.values) == ["ok"] * 30
    records = [(moment, json.loads(value)) for moment, value in bench.sent]
    assert {record["stream"]: moment for moment, record in records if "end" in record} == ended


def test_a_quiet_stream_s_events_go_within_the_age_and_the_sender_then_sleeps(monkeypatch):
    bench = Bench(monkeypatch)
    stream = bench.open()
    bench.run_until(5)
    for event in EVENTS:
        stream.send(event)
    assert bench.backlog.counts == Counts(published=1, lost=0, waiting=1)
    bench.run_until(6)
    assert len(json.loads(bench.values[-1])["data"]) == len(EVENTS)
    assert bench.due == math.inf
    assert outcomes(bench.values) == ["voided"]  # had the gateway died here
    stream.end()
    bench.run_until(6)
    assert outcomes(bench.values) == ["ok"]


def test_an_opening_waits_a_fifth_of_the_age_at_most(monkeypatch):
    bench = Bench(monkeypatch)
    bench.open("busy").send(EVENTS[0])
    bench.run_until(0.25)
    bench.open("new")
    bench.run_until(0.45)
    assert [json.loads(value)["stream"] for value in bench.values] == ["busy", "new"]


def test_an_abort_by_the_collector_while_chunks_are_read_comes_after_their_events(monkeypatch):
    bench = Bench(monkeypatch)
    stream, take = bench.open(), Intake.take
    for event in EVENTS:
        stream.send(event)
    monkeypatch.setattr(Intake, "take", lambda intake: stream.abort() or take(intake))
    bench.run_until(1)
    _, last = map(json.loads, bench.values)
    assert (len(last["data"]), last["end"]) == (len(EVENTS), "abort")


def test_chunks_that_fail_in_the_sender_s_thread_are_a_loss(monkeypatch):
    bench = Bench(monkeypatch)
    stream = bench.open()
    for event in EVENTS[:10]:
        stream.send(event)
    bench.backlog.flush(0)
    for event in EVENTS[10:15]:
        stream.send(event)
    with mock.patch.object(Intake, "add", side_effect=MemoryError), pytest.raises(MemoryError):
        bench.run_until(1)
    for event in EVENTS[15:]:
        stream.send(event)
    stream.end()
    bench.run_until(1)
    assert outcomes(bench.values) == ["lost_events"]


def test_the_sender_outlives_such_a_failure_while_the_broker_is_away():
    options = KafkaOptions(bootstrap_servers=closed_port(), broker_timeout_seconds=1)
    publisher, failed, looked = Publisher(options, "events"), Event(), Event()

    def expire(_):
        if failed.is_set():
            return looked.set()
        failed.set()
        raise MemoryError

    with mock.patch.object(backlog.Backlog, "expire", expire):
        publisher.open()
        survived = looked.wait(10)
        publisher.close(0)
    assert survived


@pytest.mark.parametrize("cause", ["age", "flush"])
def test_other_streams_get_their_turns_while_many_batches_are_read(monkeypatch, cause):
    bench = Bench(monkeypatch)
    for number in range(100):
        stream = bench.open(str(number))
        for event in EVENTS:
            stream.send(event)
    with ThreadPoolExecutor(1) as pool:
        # This raises if the lock is held during the pause.
        turn = bench.clock.sleep = mock.Mock(
            side_effect=lambda _: pool.submit(lambda: bench.backlog.counts).result(5)
        )
        bench.now = 1
        bench.backlog.expire() if cause == "age" else bench.backlog.flush(0)
    assert 10 <= turn.call_count < 50
    bench.run_until(1)
    assert len(events_of(bench.values)) == 100 * len(EVENTS)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_neither_counts_nor_waits_for_its_parent_s_batches():
    publisher = Publisher(closed_port(), "events")
    publisher.open().send(EVENTS[0])
    if not (child := os.fork()):
        clean = False
        try:
            clean = publisher.counts == Counts(0, 0, 0) and publisher.flush(0)
        finally:
            os._exit(not clean)
    status, counts = os.waitpid(child, 0)[1], publisher.counts
    publisher.close(0)
    assert (status, counts) == (0, Counts(published=0, lost=0, waiting=2))


def test_events_behind_an_odd_one_wait_no_longer_for_it(monkeypatch):
    bench = Bench(monkeypatch)
    stream = bench.open()
    for event in (*EVENTS[:3], "data: words\n\n", *EVENTS[3:]):
        stream.send(event)
    bench.run_until(0.7)
    assert stream.lost == 1
    bench.run_until(1)
    assert len(events_of(bench.values)) == len(EVENTS)


def test_chunks_keep_their_order_while_another_thread_seals_batches():
    waiting, numbering = backlog.Backlog(1 << 26, math.inf, 1), Numbering("s")
    events = [chunk(content=str(number)) for number in range(500)]

    def write():
        with OpenStream(waiting, numbering, numbering.opening()) as stream:
            for number, event in enumerate(events):
                text = f"data: {dumps(event)}\n\n"
                for item in (text[:20], text[20:].encode()) if number % 7 else (event,):
                    stream.send(item)
                time.sleep(0)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        while not writing.done():
            waiting.flush(0)
            time.sleep(0)
    writing.result()
    values = [record.value for record in waiting.oldest(math.inf)]
    assert [json.loads(value)["seq"] for value in values] == list(range(len(values)))
    assert events_of(values) == events


def test_no_lost_batch_gives_an_ok_call():
    values = published(EVENTS, max_record_bytes=1500)
    assert outcomes(values) == ["ok"]
    found = [outcomes(values[:n] + values[n + 1 :]) for n in range(len(values))]
    assert found[2:-1] == [["lost_events"]] * (len(values) - 3) != []
    assert ["ok"] not in found


@pytest.mark.parametrize("limit", [1000, 8192, 1 << 20])
def test_batches_fit_the_topic_and_keep_the_order(limit):
    dice = random.Random(limit)
    events = [chunk(content="x" * dice.randrange(500)) for _ in range(500)]
    values = published(events, "n" * 32, max_record_bytes=limit)
    sizes = [record_size(Outgoing("t", b"n" * 32, value, [])) for value in values]
    assert min(limit, 32 << 10) / 2 < max(sizes) <= min(limit, 32 << 10)
    assert events_of(values) == events


ODD = {
    "large": dumps(chunk(content="x" * 40_000)).encode(),
    "half a character": rb'{"choices":[{"index":0,"delta":{"content":"\ud83d"}}]}',
    "not UTF-8": b'{"choices":[{"index":0,"delta":{"content":"\xff"}}]}',
    "not JSON": b'{"choices":[}',
    "deep": b'{"a":%b}' % (b"[" * 50_000 + b"]" * 50_000),
}


@pytest.mark.parametrize("kind", ODD)
def test_an_odd_event_goes_alone_and_spoils_no_more_than_without_batches(kind):
    events = [*EVENTS[:5], b"data: %b\n\n" % ODD[kind], *EVENTS[5:]]
    batched, single = published(events), published(events, batch_seconds=0)
    assert [len(events_of([batched[n]])) for n in (1, 3)] == [5, len(EVENTS) - 5]
    assert batched[2].replace(b'"seq":2', b'"seq":6') == single[6]
    assert outcomes(batched) == outcomes(single) != []


def test_open_batches_count_as_memory_and_a_full_buffer_is_a_loss_that_shows(monkeypatch):
    bench = Bench(monkeypatch, max_bytes=400_000)
    streams = [bench.open(str(number)) for number in range(100)]
    tracemalloc.start()
    try:
        for event in EVENTS:
            for stream in streams:
                stream.send(event)
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/gateway/*")])
    finally:
        tracemalloc.stop()
    assert 200_000 < sum(trace.size for trace in held.traces) < 400_000
    for stream in streams:
        stream.end()
    bench.run_until(0)
    assert outcomes(bench.values) == ["lost_events"] * 100
    assert bench.backlog.counts == Counts(len(bench.sent), sum(s.lost for s in streams), 0)


def test_batches_never_fill_a_buffer_that_the_broker_keeps_up_with(monkeypatch):
    bench = Bench(monkeypatch, max_bytes=50_000)
    streams = []
    for number in range(30):
        streams.append(bench.open(str(number)))
    for event in EVENTS:
        for stream in streams:
            stream.send(event)
            bench.run_until(0)
    for stream in streams:
        stream.end()
    bench.run_until(0)
    assert outcomes(bench.values) == ["ok"] * 30


@pytest.mark.kafka
@pytest.mark.xdist_group("gateway")
@pytest.mark.parametrize("cause", ["age", "flush", "close"])
async def test_an_open_stream_s_events_reach_the_broker(kafka, cause):
    topic = (await create_topics(kafka)).input
    seconds = 0.3 if cause == "age" else 1000
    async with Publisher(kafka, topic, batch_seconds=seconds, max_delay_seconds=2000) as publisher:
        stream = publisher.open()
        assert publisher.flush(30)
        for event in EVENTS[:5]:
            stream.send(event)
        if cause != "age":
            getattr(publisher, cause)(30)
        _, batch = await read_committed(kafka, topic, at_least=2)
    assert len(json.loads(batch.value)["data"]) == 5
    assert publisher.counts == Counts(published=2, lost=0, waiting=0)
