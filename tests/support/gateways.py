"""A topic for one test module, a worker on it, and the envelopes of one stream."""

import asyncio
import socket
from contextlib import contextmanager

from devtools.cluster import create_topics
from devtools.workers import WorkerProcess
from toolwire_workers.executor import Reader


def closed_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def running_worker(address, *flags, partitions=2):
    topics = asyncio.run(create_topics(address, partitions=partitions))
    with WorkerProcess(address, topics, "--settle-seconds", "0.1", *flags) as worker:
        worker.wait_ready()
        yield topics


async def envelopes_of(address, topic, wanted, count=1):
    """The envelopes for which `wanted` holds, up to the `count`th end."""
    found = []
    async with asyncio.timeout(30), Reader(address, topic) as reader:
        async for envelope in reader:
            if wanted(envelope):
                found.append(envelope)
                count -= envelope.kind == "end"
                if not count:
                    break
    return found
