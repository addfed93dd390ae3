"""A mistake gets one clear line, and an outage is ridden out or named."""

import asyncio
import signal
import socket
import time

import pytest

from devtools.broker import HOST, LocalBroker, free_port
from devtools.chaos.faults import ONE_BROKER
from devtools.chaos.run import Scale, run_chaos, run_control
from devtools.chaos.verdict import Ledger, Verdict, compare
from devtools.cluster import Topics, admin_client, create_topic, create_topics, wait_caught_up
from devtools.demo import LOG
from devtools.traffic import payment
from tests.support.kafka import broker_or_skip
from tests.support.kafka_flows import eventually, on_topic, produce, toolwire, verdicts
from tests.support.simulation import OPTIONS
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.worker.service import Worker

own_broker = pytest.mark.xdist_group("own broker")


@pytest.fixture(scope="module")
def broker():
    """One that may be stopped."""
    with broker_or_skip(LocalBroker()) as running:
        yield running


def only_line(worker, status=1):
    assert worker.process.wait(60) == status
    (line,) = worker.log.splitlines()
    return line


def test_an_address_where_nothing_listens(start_worker):
    address, quick = f"{HOST}:{free_port()}", ("--broker-timeout-seconds", "1")
    assert f"cannot connect to Kafka at {address}" in only_line(
        start_worker(address, Topics.unique(), *quick)
    )
    for command in (("publish", LOG), ("record",)):
        result = toolwire(*command, *on_topic(address, "t"), *quick)
        (line,) = result.stderr.decode().splitlines()
        assert result.returncode == 1 and f"cannot connect to Kafka at {address}" in line


def test_an_address_that_never_answers(start_worker):
    with socket.create_server((HOST, 0)) as silent:
        address = f"{HOST}:{silent.getsockname()[1]}"
        worker = start_worker(address, Topics.unique(), "--broker-timeout-seconds", "1")
        waiting = start_worker(address, Topics.unique(), "--broker-timeout-seconds", "60")
        assert f"cannot connect to Kafka at {address}" in only_line(worker)
        eventually(lambda: waiting.get("/readyz")[0] == 503)
        assert waiting.get("/healthz")[0] == 200
        assert waiting.stop() == 0


@pytest.mark.parametrize(
    ("address", "topics", "flags", "message"),
    [
        ("kafka", Topics("a", "b", "c", "g"), (), "'kafka' is not HOST:PORT"),
        (f"{HOST}:1", Topics("a", "a", "c", "g"), (), "topics must differ"),
        (f"{HOST}:1", Topics("a b", "b", "c", "g"), (), "input-topic"),
        (f"{HOST}:1", Topics("a", "b", "c", "g"), ("--pass-header", "status"), "sets itself"),
    ],
)
def test_wrong_usage(start_worker, address, topics, flags, message):
    assert message in only_line(start_worker(address, topics, *flags), status=2)


def test_a_loop_that_has_stopped_turning_is_unhealthy(monkeypatch):
    worker = Worker(KafkaOptions(bootstrap_servers=f"{HOST}:1"), OPTIONS, None)
    assert worker.health() is None
    later = time.monotonic() + 61
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert worker.health() == "the event loop is stuck"


async def test_a_missing_topic_is_named_and_not_created(kafka, start_worker):
    topics = Topics.unique()
    assert f"topic {topics.input} does not exist" in only_line(start_worker(kafka, topics))
    result = toolwire("record", *on_topic(kafka, topics.input))
    assert (result.returncode, result.stderr.count(b"\n")) == (1, 1)
    async with admin_client(kafka) as admin:
        assert topics.input not in await admin.list_topics()


async def test_a_compacted_input_is_refused(kafka, start_worker):
    topics = Topics.unique()
    await create_topic(kafka, topics.input, 1, {"cleanup.policy": "compact"})
    assert "is compacted" in only_line(start_worker(kafka, topics, "--create-topics"))


@own_broker
@pytest.mark.kafka
async def test_an_outage_is_ridden_out_or_ends_in_its_cause(broker, start_worker):
    address, quick = broker.address, ("--broker-timeout-seconds", "5")

    async def at_rest(*flags):
        topics = await create_topics(address)
        await produce(address, topics.input, "s", payment("s")[:4])
        worker = start_worker(address, topics, *flags)
        await wait_caught_up(address, topics)
        return worker, topics

    # A new broker is slow at first, so the short deadlines come later, and the hasty worker last.
    undrained, _ = await at_rest("--broker-timeout-seconds", "60", "--drain-seconds", "0.5")
    (patient, topics), (stopped, _) = await asyncio.gather(at_rest(*quick), at_rest(*quick))
    hasty, _ = await at_rest(*quick, "--outage-seconds", "1")

    broker.stop(signal.SIGKILL)
    try:
        assert stopped.stop() == 0
        assert undrained.stop() == 1 and "did not finish in 0.5 s" in undrained.log
        assert hasty.process.wait(60) == 1
        assert hasty.log.splitlines()[-1].startswith("toolwire: cannot ")
        assert "Traceback" not in hasty.log + stopped.log
        eventually(lambda: patient.get("/readyz")[0] == 503)
        assert patient.get("/healthz")[0] == 200
    finally:
        broker.start()
    patient.wait_ready()
    await produce(address, topics.input, "s", payment("s")[4:])
    assert await verdicts(address, topics, 1) == [("s", "ok")]


@own_broker
@pytest.mark.kafka
async def test_a_short_chaos_run_is_exact(broker, tmp_path):
    # The publisher has to sit out the only broker's restart, on a machine that may be busy.
    scale = Scale(calls=2000, faults=6, rate=200, session_seconds=3, max_delay_seconds=180)
    report = await run_chaos(broker, ONE_BROKER, scale, tmp_path)
    assert len(report.faults) == 6 and report.calls >= 2000
    assert report.passed, report


@own_broker
@pytest.mark.kafka
async def test_a_chaos_run_sees_a_publishers_losses_and_a_reset_of_offsets(broker, tmp_path):
    report = await run_control(broker, Scale(rate=200), tmp_path)
    assert report.given_up and report.topic.shows_every_harm, report
    assert report.reader.lost == report.topic.lost and not report.passed


@pytest.mark.parametrize(
    ("seen", "counts"),
    [
        ("ab", {}),
        ("b", {"lost": 1}),
        ("aab", {"duplicated": 1}),
        ("Ab", {"different": 1}),
        ("ba", {"different": 1}),
    ],
)
def test_the_chaos_verdict_sees_each_kind_of_harm(seen, counts):
    envelopes = {
        "a": b'{"kind":"call","stream":"s"}',
        "A": b'{"kind":"call","stream":"s","status":"other"}',
        "b": b'{"kind":"end","stream":"s"}',
    }

    def ledger(letters):
        found = Ledger()
        for letter in letters:
            found.add(envelopes[letter])
        return found

    assert compare(ledger("ab"), ledger(seen)) == Verdict(expected=2, **counts)
