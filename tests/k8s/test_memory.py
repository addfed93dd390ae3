"""The memory limits against `max_worker_bytes`, by the rule in docs/operations.md."""

import asyncio

import pytest
from aiokafka import AIOKafkaProducer

from devtools.k8s.manifests import find, memory_needed, settings_of, size_in_bytes
from devtools.traffic import anthropic_events, wrap

pytestmark = pytest.mark.k8s
LOCAL = "overlays/local"
ARGUMENT_BYTES = 100_000


@pytest.mark.parametrize("target", ["base", LOCAL, "overlays/production"])
def test_the_limit_follows_the_rule(rendered, target):
    (worker,) = find(rendered[target], "Deployment")["spec"]["template"]["spec"]["containers"]
    limit = size_in_bytes(worker["resources"]["limits"]["memory"])
    assert limit >= memory_needed(settings_of(rendered[target]))


async def test_the_rule_holds_when_full_buffers_all_end_at_once(site, kafka):
    """The calls need a repair, so each envelope holds the original beside every target's copy."""
    partitions = 2
    # With no timeout to miss, the peak does not depend on the machine's speed.
    site.edit(LOCAL, kafka, partitions=partitions, broker_timeout_seconds=120)
    site.apply(LOCAL)
    (pod,) = site.node.run_until_ready(1)
    buffer = int(pod.environment["TOOLWIRE_MAX_BUFFERED_BYTES"])
    events = anthropic_events([("run_script", ['{"command":"' + "x" * ARGUMENT_BYTES, '",}'])])
    names = [f"s{n}" for n in range(partitions * buffer // ARGUMENT_BYTES)]
    topic = site.topics.input

    async with AIOKafkaProducer(
        bootstrap_servers=kafka, transactional_id=topic, compression_type="zstd"
    ) as producer:

        async def send(part):
            async with producer.transaction():
                for number, name in enumerate(names):
                    for value in wrap(name, events)[part]:
                        await producer.send(topic, value, partition=number % partitions)

        await send(slice(-1))
        await asyncio.to_thread(
            site.node.run_until,
            "full buffers",
            lambda _: pod.total("toolwire_records_total") == len(names) * (len(events) - 1),
        )
        assert pod.total("toolwire_buffered_bytes") > 0.9 * partitions * buffer
        await send(slice(-1, None))
    site.node.run_until("every ending", lambda _: pod.total("toolwire_streams_total") == len(names))
    assert pod.total("toolwire_repairs_total") > 0.9 * len(names)
    allowed = memory_needed(pod.environment)
    print(f"peak: {pod.peak_memory() >> 20} MiB of {allowed >> 20}")
    assert pod.peak_memory() < allowed
