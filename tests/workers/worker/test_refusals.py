"""A record that a topic refuses does not stop the partition."""

import random
import sys

import pytest

from devtools.cluster import Topics, create_topic, read_committed, wait_caught_up
from devtools.traffic import payment
from tests.support.kafka_flows import eventually, on_topic, produce, toolwire, verdicts
from toolwire_workers.files.kafka_dumps import read_dumped

LIMIT = 20_000
# A worker that may not read its topics' configs, and so learns only from refusals.
BLIND = (
    "import sys; from toolwire_workers.kafka import client; from toolwire_workers.cli import main\n"
    "async def defaults(*_): return client.TopicConfig()\n"
    "client.Cluster.topic_config = defaults; sys.exit(main())"
)


async def topics_with(kafka, **configs):
    topics = Topics.unique()
    for kind in ("input", "output", "dead", "journal"):
        await create_topic(kafka, getattr(topics, kind), 1, configs.get(kind, {}))
    return topics


@pytest.fixture(params=["told", "blind"])
def start(request, kafka, start_worker):
    if request.param == "told":
        return lambda topics: start_worker(kafka, topics)
    return lambda topics: start_worker(kafka, topics, toolwire=(sys.executable, "-c", BLIND))


async def test_a_keyless_letter_on_a_compacted_topic(kafka, start):
    topics = await topics_with(kafka, dead={"cleanup.policy": "compact"})
    await produce(kafka, topics.input, None, [b"garbage", b"rubbish"])
    await produce(kafka, topics.input, "s", payment("s"))
    start(topics)
    assert await verdicts(kafka, topics, 1) == [("s", "ok")]
    letters = await read_committed(kafka, topics.dead, 2)
    assert [letter.value for letter in letters] == [b"garbage", b"rubbish"]
    assert len({letter.key for letter in letters}) == 2, "compaction keeps both"
    line = toolwire("record", *on_topic(kafka, topics.dead)).stdout.splitlines()[0]
    assert read_dumped(line, 1).origin.key is None


async def test_records_that_grow_when_their_topic_recompresses_them(kafka, start):
    small = {"max.message.bytes": str(LIMIT)}
    topics = await topics_with(
        kafka,
        dead=small | {"compression.type": "gzip"},
        output=small | {"compression.type": "snappy"},
        journal=small | {"compression.type": "lz4"},
    )
    chance = random.Random(0)
    sizes = [*range(LIMIT - 600, LIMIT, 20), 2 * LIMIT]
    await produce(kafka, topics.input, None, [b"\xff" + chance.randbytes(n) for n in sizes])
    names = [chance.randbytes(500).hex() for _ in range(25)]
    await produce(kafka, topics.input, None, [v for name in names for v in payment(name)])
    start(topics)
    assert await verdicts(kafka, topics, len(names)) == sorted((name, "ok") for name in names)
    letters = await read_committed(kafka, topics.dead, len(sizes))
    offsets = [int(dict(letter.headers)["toolwire-source-offset"]) for letter in letters]
    assert offsets == list(range(len(sizes)))


async def test_a_topic_that_takes_no_letter_at_all(kafka, start_worker):
    topics = await topics_with(kafka, dead={"max.message.bytes": "200"})
    await produce(kafka, topics.input, "s", [*payment("s"), b"garbage"])
    worker = start_worker(kafka, topics, toolwire=(sys.executable, "-c", BLIND))
    await wait_caught_up(kafka, topics)
    assert await verdicts(kafka, topics, 1) == [("s", "ok")]
    (line,) = eventually(
        lambda: worker.logged("the dead-letter topic refuses the letters of these records")
    )
    assert line["offsets"] == [len(payment("s"))]
    assert worker.metrics()['toolwire_dead_letters_total{code="refused"}'] == 1
