import asyncio
import json
import os
from contextlib import ExitStack, asynccontextmanager

import pytest
from aiokafka import AIOKafkaProducer

from devtools.cluster import Topics, create_topic, read_committed
from devtools.envelopes import response, write_envelopes
from devtools.postgres import LocalPostgres, NoPostgresError
from devtools.workers import ExecutorProcess
from toolwire_workers import Executor, KafkaOptions


@pytest.fixture(scope="session")
def postgres():
    try:
        server = LocalPostgres()
    except NoPostgresError as error:
        (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(
            str(error)
        )
    with server:
        yield server


class Loop:
    """New topics and a new store, and the steps that the executor's tests share."""

    def __init__(self, address, folder, producer, processes):
        self.address, self.topics = address, Topics.unique()
        self.store, self.ledger = str(folder / "calls.db"), folder / "ledger"
        self._folder, self._producer, self._processes = folder, producer, processes

    async def send(self, *calls, age=0, headers=(), **options):
        envelopes = response(*calls, **options)
        await self.write(envelopes, age, headers)
        return envelopes

    async def write(self, envelopes, age=0, headers=()):
        await write_envelopes(self._producer, self.topics.output, envelopes, age, headers)

    async def results(self, count):
        """Every result that is published, once that makes `count` records with the ends."""
        records = await read_committed(self.address, self.topics.results, count)
        return [e for record in records if (e := json.loads(record.value))["kind"] == "result"]

    async def outcomes(self, count):
        return sorted((each["tool"], each["outcome"]) for each in await self.results(count))

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not (found := condition()):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        return found

    def executor(self, **settings):
        usual = {
            "output_topic": self.topics.output,
            "results_topic": self.topics.results,
            "executor_group": self.topics.executor_group,
            "store": self.store,
            "connect_seconds": 60,
        }
        kafka = KafkaOptions(bootstrap_servers=self.address, broker_timeout_seconds=30)
        return Executor(kafka, **usual | settings)

    @asynccontextmanager
    async def running(self, **settings):
        executor = self.executor(**settings)
        task = asyncio.create_task(executor.run())
        try:
            await self.until(lambda: task.done() or executor.readiness() is None)
            yield executor
        finally:
            executor.stop()
            await task

    def file(self, name, document):
        (self._folder / name).write_text(json.dumps(document))
        return self._folder / name

    async def process(self, *flags):
        flags = ("--store", self.store, "--broker-timeout-seconds", 30, *flags)
        process = self._processes.enter_context(ExecutorProcess(self.address, self.topics, *flags))
        self._processes.callback(lambda: print(process.log))
        return await asyncio.to_thread(process.wait_ready)


@pytest.fixture
async def loop(kafka, tmp_path):
    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        with ExitStack() as processes:
            made = Loop(kafka, tmp_path, producer, processes)
            await create_topic(kafka, made.topics.output)
            await create_topic(kafka, made.topics.results)
            yield made
