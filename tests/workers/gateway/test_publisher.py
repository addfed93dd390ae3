"""From the providers' clients, through the publisher and a real worker, to the reader."""

import asyncio
import gc
import json
import socket
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

from devtools.cluster import create_topic, read_committed
from tests.support import provider_replies as replies
from tests.support.gateways import closed_port, envelopes_of
from tests.support.provider_replies import Reply
from tests.support.sdk_streams import STREAMS
from toolwire_workers.gateway import Counts, Publisher, backlog
from toolwire_workers.gateway.batches import LossCounter

pytestmark = pytest.mark.xdist_group("gateway")

TOOLS = json.loads(Path("examples/tools.json").read_text())
PAYMENT = Reply([("send_payment", '{"to":"acct-1","cents":"1000"}')])
EVENTS = list(replies.anthropic_events(PAYMENT))


@pytest.fixture
def outcome(kafka, served):
    async def of(*streams):
        ids = [stream.id for stream in streams]
        found = await envelopes_of(kafka, served.output, lambda e: e.stream in ids, len(ids))
        return sorted(found, key=lambda envelope: ids.index(envelope.stream))

    return of


async def test_each_sdk_stream_passes_unchanged_and_its_call_comes_out(
    clients, provider, publisher, outcome
):
    relays = []
    for tap in (False, True):
        for way, start in STREAMS.items():
            provider.script.append(PAYMENT)
            relay = publisher.wrap(start(clients), tools=TOOLS, meta={"way": way}, tap=tap)
            events = await clients.collect(relay)
            assert type(events[0]).__module__.startswith(("openai", "anthropic", "google.genai"))
            relays.append(relay)
    envelopes = await outcome(*relays)
    assert [call.meta["way"] for call in envelopes[::2]] == [*STREAMS, *STREAMS]
    for call, end in zip(envelopes[::2], envelopes[1::2], strict=True):
        assert (call.status, call.call.arguments) == ("ok", {"to": "acct-1", "cents": 1000})
        assert end.finish == "complete"


async def test_a_tap_publishes_exact_digits(clients, provider, publisher, outcome):
    provider.script.append(Reply([("f", '{"x":0.30000000000000000001}')]))
    tools = {"f": {"type": "object"}}
    relay = publisher.wrap(STREAMS["gemini"](clients), tools=tools, targets=["mcp"], tap=True)
    await clients.collect(relay)
    call, _ = await outcome(relay)
    assert call.providers == {
        "mcp": {"name": "f", "arguments": {"x": Decimal("0.30000000000000000001")}}
    }


@pytest.mark.parametrize("seconds", [0, 10])
async def test_records_are_numbered_and_await_their_end(kafka, topics, seconds):
    events = [json.loads(event) for event in EVENTS]
    async with Publisher(kafka, topics.input, batch_seconds=seconds) as publisher:
        relay = publisher.wrap(events)
        assert all(a is b for a, b in zip(relay, events, strict=True))
    records = await read_committed(kafka, topics.input)
    assert {record.key.decode() for record in records} == {relay.id}
    fields = [{"await_end": True}, *({"data": event} for event in events), {"end": True}]
    if seconds:
        fields[1:] = [{"data": events, "end": True}]
    assert [json.loads(record.value) for record in records] == [
        {"stream": relay.id, "seq": seq, **more} for seq, more in enumerate(fields)
    ]
    assert publisher.counts == Counts(published=len(records), lost=0, waiting=0)


async def test_every_way_of_giving_up_voids_a_whole_call(publisher, outcome):
    def failing():
        yield from EVENTS
        raise TimeoutError

    async def stalling():
        for event in EVENTS:
            yield event
        stalled.set()
        await asyncio.Event().wait()

    async def read(relay):
        return [event async for event in relay]

    stalled = asyncio.Event()
    sources = (failing(), stalling(), *[EVENTS] * 5)
    relays = [publisher.wrap(source, tools=TOOLS) for source in sources]
    failed, cancelled, left, vetoed_late, vetoed_early, raised, dropped = relays
    with pytest.raises(TimeoutError):
        list(failed)
    task = asyncio.create_task(read(cancelled))
    await stalled.wait()
    task.cancel()
    for event in left:
        if "message_stop" in event:
            break
    with vetoed_late:
        list(vetoed_late)
        vetoed_late.veto()
    passed = []
    for event in vetoed_early:
        passed.append(event)
        if "message_delta" in event:
            vetoed_early.veto()
    assert passed == EVENTS
    with pytest.raises(KeyError):
        async with raised:
            await read(raised)
            raise KeyError
    async for event in dropped:
        if "message_stop" in event:
            break
    gc.collect()
    envelopes = await outcome(*relays)
    assert [call.error.code for call in envelopes[::2]] == ["voided"] * len(relays)
    assert [end.finish for end in envelopes[1::2]] == ["aborted"] * len(relays)


async def test_a_veto_that_is_too_late_says_so(publisher):
    relay = publisher.wrap(EVENTS)
    list(relay)
    with pytest.raises(RuntimeError, match="use `with`"):
        relay.veto()


@pytest.mark.parametrize("cause", ["unreadable", "over the buffer", "over the topic's limit"])
async def test_a_lost_fragment_is_counted_and_never_gives_an_ok_call(cause, kafka, served, outcome):
    # Without the lost fragment, the rest is valid and pays 1 cent.
    pieces = ['{"to":"a","cents":1', "000" + " " * 2_000_000, "}"]
    events = [json.loads(event) for event in EVENTS]
    deltas = [
        {**events[5], "delta": {"type": "input_json_delta", "partial_json": p}} for p in pieces
    ]
    if cause == "unreadable":
        deltas[1] = object()
    room = 1_000_000 if cause == "over the buffer" else 10_000_000
    async with Publisher(kafka, served.input, max_buffered_bytes=room) as publisher:
        relay = publisher.wrap([*events[:5], *deltas, *events[-3:]], tools=TOOLS)
        list(relay)
    call, _ = await outcome(relay)
    assert (call.error.code, call.original) == ("lost_events", '{"to":"a","cents":1}')
    assert relay.lost == publisher.counts.lost == 1


def test_an_absent_broker_stalls_nothing_and_the_buffer_is_bounded(caplog):
    publisher = Publisher(closed_port(), "events", max_buffered_bytes=20_000, batch_seconds=0)
    relays = [publisher.wrap(EVENTS) for _ in range(50)]
    assert all(list(relay) == EVENTS for relay in relays)
    total, counts = 50 * (len(EVENTS) + 2), publisher.counts
    assert 0 < counts.waiting <= 100
    assert counts.waiting + counts.lost == total
    assert not publisher.flush(0.3)
    publisher.close(0)
    assert publisher.counts == Counts(published=0, lost=total, waiting=0)
    assert sum(relay.lost for relay in relays) == total
    assert "acct-1" not in caplog.text


def test_a_silent_broker_stalls_nothing():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        publisher = Publisher(f"127.0.0.1:{silent.getsockname()[1]}", "events")
        relay = publisher.wrap(EVENTS)
        silent.settimeout(30)
        with silent.accept()[0]:
            assert list(relay) == EVENTS
            assert publisher.counts == Counts(published=0, lost=0, waiting=2)
            publisher.close(0)


def test_a_large_backlog_expires_in_slices_and_spares_fresh_records(monkeypatch):
    now, between = [0.0], []
    waiting, losses = backlog.Backlog(1 << 20, max_seconds=10), LossCounter()
    clock = SimpleNamespace(monotonic=lambda: now[0], sleep=lambda _: between.append(losses.lost))
    monkeypatch.setattr(backlog, "time", clock)
    for now[0] in [0.0] * 1200 + [11.0] * 3:
        waiting.add(b"key", b"value", losses)
    waiting.expire()
    assert (between, waiting.counts) == ([500, 1000], Counts(published=0, lost=1200, waiting=3))


async def test_records_wait_out_an_outage_but_not_for_ever(kafka, topics, caplog):
    topic = f"{topics.input}-late"
    patient, hasty = Publisher(kafka, topic), Publisher(kafka, topic, max_delay_seconds=0.2)
    async with patient, hasty:
        kept, given_up = patient.wrap(EVENTS), hasty.wrap(EVENTS)
        assert list(kept) == list(given_up)
        await asyncio.to_thread(hasty.flush, 30)
        assert f"not publishing: topic {topic} does not exist" in caplog.text
        await create_topic(kafka, topic)
    assert (kept.lost, given_up.lost) == (0, 2)
    assert [r.key.decode() for r in await read_committed(kafka, topic)] == [kept.id] * given_up.lost


async def test_a_forked_child_publishes_and_exit_flushes(kafka, topics):
    program = f"""
import os
from toolwire_workers.gateway import Publisher
publisher = Publisher({kafka!r}, {topics.input!r})
publisher.open().end()
assert publisher.flush()
if os.fork():
    assert os.wait()[1] == 0
else:
    publisher.open().end()
"""
    await asyncio.to_thread(subprocess.run, [sys.executable, "-c", program], check=True, timeout=60)
    assert len({record.key for record in await read_committed(kafka, topics.input)}) == 2


def test_mistakes_are_named_at_once():
    with pytest.raises(ValueError, match="HOST:PORT"):
        Publisher("kafka", "events")
    with pytest.raises(ValueError, match="topic's name"):
        Publisher(closed_port(), "no spaces")
    for seconds in (-1, float("nan"), float("inf")):
        with pytest.raises(ValueError, match="batch_seconds"):
            Publisher(closed_port(), "events", batch_seconds=seconds)
    with (
        Publisher(closed_port(), "events") as publisher,
        pytest.raises(ValueError, match="targets"),
    ):
        publisher.open(targets=["claude"])
    with pytest.raises(RuntimeError, match="closed"):
        publisher.open()
