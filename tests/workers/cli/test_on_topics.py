"""An operator's questions, put to the topics of a real worker."""

import asyncio
import json
import time
from collections import Counter

import pytest
from aiokafka import AIOKafkaProducer
from prometheus_client.parser import text_string_to_metric_families

from devtools.cluster import create_topics, read_committed
from devtools.workers import WorkerProcess
from tests.support.command_line import toolwire
from tests.support.kafka_flows import eventually, on_topic
from tests.support.saved_logs import TOOLS, chat_events, compact
from toolwire_workers import Publisher

pytestmark = pytest.mark.xdist_group("on topics")

CONFIGURED = ("--tools", "examples/tools.json")
ODD_NAME = '[red]x\x1b[2J"}\n# HELP\u202e'


@pytest.fixture(scope="module")
def served(kafka):
    """Topics, and the worker that has been through them."""
    topics = asyncio.run(create_topics(kafka, partitions=2))
    toolwire("publish", "examples/gateway.jsonl", *on_topic(kafka, topics.input))
    odd = [{**event, "model": ODD_NAME} for event in chat_events('{"cents":7}')]
    with Publisher(kafka, topics.input) as publisher:
        for events in (chat_events('{"cents":"5"}'), odd):
            list(publisher.wrap(events, tools=TOOLS))
        stream = publisher.open()
        for event in chat_events('{"cents":9}'):
            stream.send(event)
        stream.end()
    ends = toolwire("replay", "examples/gateway.jsonl").out.count('"kind":"end"') + 3
    with WorkerProcess(kafka, topics, *CONFIGURED) as worker:
        worker.wait_ready()
        asyncio.run(read_committed(kafka, topics.output, 2 * ends))
        yield topics, worker, stream.id


def test_a_schema_change_shows_in_diff_on_a_publisher_s_traffic(kafka, served, tmp_path):
    topics, worker, _ = served
    log = toolwire("record", *on_topic(kafka, topics.input)).out
    (tmp_path / "old").write_text(toolwire("record", *on_topic(kafka, topics.output)).out)
    stricter = json.loads(compact(TOOLS))
    stricter[0]["function"]["parameters"]["required"] = ["account"]
    (tmp_path / "new").write_text(compact(stricter))
    new = toolwire("replay", *CONFIGURED, "--override-tools", tmp_path / "new", stdin=log)
    changes = toolwire("diff", tmp_path / "old", "-", stdin=new.out).envelopes
    assert [(c["tool"], c["new"]["status"]) for c in changes] == [("pay", "rejected")] * 2
    assert worker.log.count("a stream's own tools replace --tools") == 1


def test_explain_warns_when_the_worker_s_tools_are_forgotten(kafka, served):
    topics, _, stream = served
    both = (*on_topic(kafka, topics.input), "--output-topic", topics.output)
    forgotten = toolwire("explain", *both, "--stream", stream)
    assert (forgotten.status, "call 0, pay: ok" in forgotten.out) == (0, True)
    assert "published as rejected (unknown_tool), and here it is ok" in forgotten.err
    told = toolwire("explain", *both, "--stream", stream, *CONFIGURED)
    assert (told.err, told.out.endswith("published: the same verdict\n")) == ("", True)


def test_explain_finds_a_call_from_either_topic(kafka, served):
    topics = served[0]
    asked = ("--call", "toolu_02", *CONFIGURED)
    by_output, by_input = (
        toolwire("explain", *on_topic(kafka, topic), *asked).out.splitlines()
        for topic in (topics.output, topics.input)
    )
    assert by_output[:-1] == by_input[:-1]
    assert by_output[-1] == "published: the same verdict"
    assert by_input[-1].startswith("published: not compared")
    records = asyncio.run(read_committed(kafka, topics.input))
    own = [record.offset for record in records if record.key == b"req-2"]
    assert f"offsets {own[0]} to {own[-1]}," in by_input[0]
    missing = toolwire("explain", *on_topic(kafka, topics.output), "--call", "nobody")
    assert (missing.status, "the topic has no call 'nobody'" in missing.err) == (1, True)


def test_explain_times_a_stream_out_as_a_worker_does(kafka):
    rows = [(b"s", compact(event), 3600) for event in chat_events('{"cents":9}')[:-1]]
    where = on_topic(kafka, asyncio.run(topics_with(kafka, rows)).input)
    assert "voided" in toolwire("explain", *where, "--stream", "s").out
    assert toolwire("explain", *where, "--stream", "s", "--since", "5m").status == 1


async def topics_with(kafka, rows):
    """Each row is a key, a value and its age in seconds."""
    topics = await create_topics(kafka)
    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        for key, value, age in rows:
            then = int(time.time() - age) * 1000
            await producer.send_and_wait(topics.input, value.encode(), key, timestamp_ms=then)
    return topics


def test_since_cuts_no_stream_in_two(kafka):
    first, *rest = [*map(compact, chat_events('{"cents":9}')), "[DONE]"]
    rows = [(b"old", value, 500) for value in (first, *rest)]
    rows += [(b"s", first, 400), *((b"s", value, 10) for value in rest)]
    where = (*on_topic(kafka, asyncio.run(topics_with(kafka, rows)).input), "--since", "5m")
    counted = toolwire("stats", *where, "--by", "status").envelopes
    assert [(group["status"], group["calls"]) for group in counted] == [("ok", 1)]
    assert "call 0, pay: ok" in toolwire("explain", *where, "--stream", "s").out
    assert toolwire("explain", *where, "--stream", "old").status == 1


def test_another_stream_s_bad_record_changes_no_verdict(kafka, start_worker):
    first, *rest = [*map(compact, chat_events('{"cents":9}')), "[DONE]"]
    rows = [(b"s", first, 0), (None, '{"torn', 0), *((b"s", value, 0) for value in rest)]
    topics = asyncio.run(topics_with(kafka, rows))
    start_worker(kafka, topics)
    call = json.loads(asyncio.run(read_committed(kafka, topics.output, 2))[0].value)
    counted = toolwire("stats", *on_topic(kafka, topics.input), "--by", "status")
    assert [group["status"] for group in counted.envelopes] == [call["status"]] == ["ok"]
    told = toolwire("explain", *on_topic(kafka, topics.output), "--call", call["id"])
    assert (told.status, told.err) == (0, "")
    assert told.out.endswith("published: the same verdict\n")


def independent_count(kafka, topic):
    counts = Counter()
    for record in asyncio.run(read_committed(kafka, topic)):
        if (envelope := json.loads(record.value))["kind"] == "call":
            counts[envelope["call"]["name"], envelope["model"], envelope["status"]] += 1
    return counts


def test_stats_agrees_with_an_independent_count(kafka, served):
    topics = served[0]
    asked = ("stats", "--by", "tool,model,status", "--since", "1h")
    for flags in ((topics.output,), (topics.dead, topics.output), (topics.input, *CONFIGURED)):
        outcome = toolwire(*asked, *on_topic(kafka, flags[0]), *flags[1:])
        counted = {(g["tool"], g["model"], g["status"]): g["calls"] for g in outcome.envelopes}
        assert (outcome.status, counted) == (0, independent_count(kafka, topics.output))
    later = toolwire("stats", *on_topic(kafka, topics.output), "--since", "2200-01-01")
    assert (later.status, later.out, later.err) == (0, "", "")


def test_metrics_name_the_tool_and_the_model_as_text(served):
    def samples():
        text = served[1].get("/metrics")[1]
        assert all(line.isprintable() for line in text.split("\n"))
        families = text_string_to_metric_families(text)
        found = [(s.name, s.labels, s.value) for family in families for s in family.samples]
        total = sum(value for name, _, value in found if name == "toolwire_tool_calls_total")
        return total == 8 and found

    found, ok = eventually(samples), {"status": "ok", "code": ""}
    spelled = '[red]x\\x1b[2J"}\\n# HELP\\u202e'
    assert ("toolwire_tool_calls_total", {"tool": "pay", "model": spelled, **ok}, 1) in found
    assert ("toolwire_repaired_calls_total", {"tool": "pay", "model": "m"}, 1) in found
    invented = {"tool": "(unknown)", "model": "m", "status": "rejected", "code": "unknown_tool"}
    assert ("toolwire_tool_calls_total", invented, 1) in found
