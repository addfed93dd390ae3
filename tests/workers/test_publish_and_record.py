"""`toolwire publish` and `toolwire record`, on the real broker."""

import json
import subprocess

import pytest
from aiokafka import AIOKafkaProducer

from devtools.cluster import create_topic, create_topics, read_committed, wait_caught_up
from devtools.demo import LOG
from devtools.traffic import anthropic_events, chat_events, payment
from devtools.workers import TOOLWIRE, clean_environment
from tests.support.kafka_flows import by_stream, on_topic, produce, toolwire, verdicts
from tests.support.streams import two_choices

CALLS = [("send_payment", ['{"to":"a","cents":10', "00", "}"])]


def sse(events):
    texts = (event if event == "[DONE]" else json.dumps(event) for event in events)
    return "".join(f"data: {text}\n\n" for text in texts)


def unnumbered(stream):
    return [json.dumps({"stream": stream, "data": event}) for event in anthropic_events(CALLS)]


def replayed(*paths):
    return by_stream(toolwire("replay", *paths).stdout.splitlines())


async def test_files_of_every_kind_give_what_replay_gives(kafka, start_worker, tmp_path):
    topics = await create_topics(kafka, partitions=3)
    start_worker(kafka, topics)
    torn_bare = [json.dumps(event) for event in anthropic_events(CALLS)]
    torn_wrapped = unnumbered("torn")
    torn_bare[3] = torn_wrapped[3] = "{not a record"
    files = {
        "chat.sse": sse(chat_events(CALLS)) + sse(chat_events(CALLS)).replace("cmpl-1", "cmpl-2"),
        "anthropic.sse": sse(anthropic_events(CALLS)) + sse(anthropic_events(CALLS)[:3]),
        "torn-bare.jsonl": "\n".join(torn_bare),
        "torn-wrapped.jsonl": "\n".join([*unnumbered("whole"), *torn_wrapped]),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    paths = [LOG, *(tmp_path / name for name in files)]

    result = toolwire("publish", *paths, *on_topic(kafka, topics.input))
    assert result.returncode == 1
    assert b"torn-bare.jsonl:4: " in result.stderr and b"torn-wrapped.jsonl:12: " in result.stderr
    await wait_caught_up(kafka, topics)
    expected = replayed(*paths)
    records = await read_committed(kafka, topics.output, sum(map(len, expected.values())))
    found = by_stream(record.value for record in records)
    assert found.keys() == expected.keys() and len(found) == 12
    torn = [name for name, envelopes in expected.items() if b"lost_events" in envelopes[0]]
    assert len(torn) == 2
    for name in expected:
        assert b"lost_events" in found[name][0] if name in torn else found[name] == expected[name]

    places = {(r.key, r.partition) for r in await read_committed(kafka, topics.input) if r.key}
    assert len(places) == 12 and len({partition for _, partition in places}) == 3


@pytest.mark.parametrize("wrapped", [True, False])
async def test_a_line_torn_after_one_of_two_choices_has_finished_is_a_loss(
    kafka, topics, start_worker, wrapped
):
    events = [*two_choices(), "[DONE]"]
    lines = [json.dumps({"stream": "r1", "data": event} if wrapped else event) for event in events]
    lines[3] = lines[3][:5]  # it held the last two zeros of 1000
    log = "\n".join(lines).encode()
    result = toolwire("publish", "-", *on_topic(kafka, topics.input), stdin=log)
    assert result.returncode == 1 and b"<stdin>:4: " in result.stderr
    start_worker(kafka, topics)
    *calls, end = (json.loads(r.value) for r in await read_committed(kafka, topics.output, 3))
    assert ([call["error"]["code"] for call in calls], end["calls"]) == (["lost_events"] * 2, 2)


async def test_a_record_too_large_for_the_topic_is_a_loss_to_its_stream(
    kafka, topics, start_worker
):
    lines = unnumbered("s")
    lines[3] = lines[3][:-1] + ',"meta":"' + "x" * 1_100_000 + '"}'
    result = toolwire(
        "publish", "-", *on_topic(kafka, topics.input), stdin="\n".join(lines).encode()
    )
    assert result.returncode == 1 and b"<stdin>:4: " in result.stderr
    start_worker(kafka, topics)
    assert await verdicts(kafka, topics, 1) == [("s", "lost_events")]


async def test_a_pipe_is_published_as_it_comes(kafka, topics):
    command = [*TOOLWIRE, "publish", "-", *on_topic(kafka, topics.input), "--prefix", "run/"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=clean_environment()) as publisher:  # noqa: ASYNC220
        publisher.stdin.write(sse(chat_events(CALLS)).encode())
        publisher.stdin.flush()
        records = await read_committed(kafka, topics.input, 6)
    assert {record.key for record in records} == {b"run/chatcmpl-1"}
    assert publisher.returncode == 0


async def test_a_recording_replays_and_publishes_like_the_topic(kafka, start_worker, tmp_path):
    topics = await create_topics(kafka, partitions=3)
    toolwire("publish", LOG, *on_topic(kafka, topics.input))
    bare = [json.dumps(event).encode() for event in anthropic_events(CALLS)]
    await produce(kafka, topics.input, "bare", bare, [("tenant", b"\xff"), ("empty", None)])
    start_worker(kafka, topics)
    recording = tmp_path / "recording"
    recording.write_bytes(toolwire("record", *on_topic(kafka, topics.input)).stdout)
    records = await read_committed(kafka, topics.output, 12)
    assert replayed(recording) == by_stream(record.value for record in records)

    await create_topic(kafka, copy := f"{topics.input}-copy", 3)
    assert toolwire("publish", recording, *on_topic(kafka, copy)).returncode == 0

    def contents(records):
        return sorted((r.partition, r.offset, r.key, r.value, r.headers) for r in records)

    original = await read_committed(kafka, topics.input)
    assert contents(await read_committed(kafka, copy)) == contents(original)


async def test_dead_letters_can_be_recorded_and_published_again(kafka, topics, start_worker):
    theirs = [b'{"event":%s}' % json.dumps(event).encode() for event in anthropic_events(CALLS)]
    await produce(kafka, topics.input, "s", theirs, [("tenant", b"acme")])
    await produce(kafka, topics.input, "big", [b"x" * 1_048_400])
    misconfigured = start_worker(kafka, topics, "--pick", "data=/wrong")
    await read_committed(kafka, topics.dead, len(theirs) + 1)
    misconfigured.stop()

    letters = toolwire("record", *on_topic(kafka, topics.dead)).stdout
    again = await create_topics(kafka)
    result = toolwire("publish", "-", *on_topic(kafka, again.input), stdin=letters)
    assert result.returncode == 1 and b"was shortened" in result.stderr
    start_worker(kafka, again, "--pick", "data=/event", "--pass-header", "tenant")
    assert await verdicts(kafka, again, 1) == [("s", "ok")]
    assert ("tenant", b"acme") in (await read_committed(kafka, again.output))[0].headers


@pytest.mark.parametrize(
    ("flags", "offsets"),
    [
        (("--since", "2100-01-01T00:00:01"), [1, 2, 3]),
        (("--since", "4102444801000", "--until", "2100-01-01T01:00:03+01:00"), [1, 2]),
        (("--stream", "a"), [0, 2]),
        (("--until", "1d"), []),
    ],
)
async def test_a_range_of_time_or_one_stream(kafka, flags, offsets):
    topic = (await create_topics(kafka)).group
    await create_topic(kafka, topic, 1, {"message.timestamp.after.max.ms": str(2**62)})
    values = [payment("a")[0], payment("b")[0], b"{}", payment("c")[0]]
    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        for second, value in enumerate(values):
            time = 4102444800000 + 1000 * second
            await producer.send_and_wait(topic, value, b"a", timestamp_ms=time)
    result = toolwire("record", *on_topic(kafka, topic), *flags)
    assert result.returncode == 0
    assert [json.loads(line)["offset"] for line in result.stdout.splitlines()] == offsets


async def test_envelopes_are_not_published_as_events(kafka, topics, tmp_path):
    envelopes, events = tmp_path / "envelopes.jsonl", tmp_path / "events.jsonl"
    envelopes.write_bytes(toolwire("replay", LOG).stdout)
    events.write_text("\n".join(unnumbered("s")))
    result = toolwire("publish", envelopes, events, *on_topic(kafka, topics.input))
    complaint, _ = result.stderr.decode().splitlines()
    assert result.returncode == 1
    assert complaint.startswith(f"{envelopes}: this file holds envelopes")
    records = await read_committed(kafka, topics.input)
    assert [record.value.decode() for record in records] == unnumbered("s")
