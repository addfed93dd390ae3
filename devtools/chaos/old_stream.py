"""How long recovery takes behind one stream that has been open for ten minutes."""

import asyncio
import json
import signal
import time

from aiokafka import AIOKafkaProducer

from devtools.broker import LocalBroker
from devtools.chaos.load import OPEN_STREAMS
from devtools.cluster import committed_reader, create_topics, wait_caught_up
from devtools.traffic import TOOLS, Traffic, anthropic_events, wrap
from devtools.workers import WorkerProcess

AGE_SECONDS = 600
CALLS_A_SECOND = 300


async def recover_behind_old_stream(address: str, rate: int) -> tuple[int, float]:
    """Gives the records behind the stream, and the seconds that its partition took to recover.

    One partition takes ten minutes of the whole load, written at once with timestamps in the past.
    """
    topics = await create_topics(address, 1, "old-stream")
    fragments = ['{"to":"acct-77","cents":1', *"0" * 10, "}"]
    old = wrap("old", anthropic_events([("send_payment", fragments)]))
    traffic = Traffic(0, OPEN_STREAMS)
    began = int(time.time() - AGE_SECONDS) * 1000
    calls = records = minutes = 0
    async with AIOKafkaProducer(
        bootstrap_servers=address, enable_idempotence=True, max_batch_size=256 << 10, linger_ms=50
    ) as producer:
        for stream, value, ended in traffic:
            now = began + min(calls * 1000 // rate, AGE_SECONDS * 1000)
            if now >= began + minutes * 60_000:
                await producer.send(topics.input, old.pop(0), b"old", timestamp_ms=now)
                minutes += 1
            await producer.send(topics.input, value, stream.encode(), timestamp_ms=now)
            calls, records = calls + ended, records + 1
            if calls >= rate * AGE_SECONDS:
                traffic.finish()
        await producer.flush()
        flags = ("--tools", TOOLS, "--session-timeout-seconds", "2")
        with WorkerProcess(address, topics, *flags) as first:
            await wait_caught_up(address, topics, 600)
            first.stop(signal.SIGKILL)
        with WorkerProcess(address, topics, *flags) as second:
            await asyncio.to_thread(second.wait_ready, 600)
            async with committed_reader(address, topics.output) as reader, asyncio.timeout(60):
                await reader.seek_to_end()
                for value in old:
                    await producer.send(topics.input, value, b"old")
                call = json.loads((await reader.getone()).value)["call"]
            if call.get("arguments") != {"to": "acct-77", "cents": 10**10}:
                raise RuntimeError(f"the old stream came out wrong: {call}")
            return records, second.logged("recovered")[0]["seconds"]


if __name__ == "__main__":
    with LocalBroker() as broker:
        behind, seconds = asyncio.run(recover_behind_old_stream(broker.address, CALLS_A_SECOND))
    print(f"recovery behind a ten-minute-old stream and {behind:,} records: {seconds:.1f} s")
