"""One run: steady calls, and executors that are killed, frozen or rescaled meanwhile."""

import asyncio
import itertools
import json
import random
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import psycopg
from aiokafka import AIOKafkaProducer

from devtools.chaos.executors.verdict import Fault, Verdict, judge
from devtools.cluster import Topics, create_topic, read_committed, wait_caught_up
from devtools.envelopes import response, write_envelopes
from devtools.ledger_server import read_ledger, stdio_entry
from devtools.workers import TOOLWIRE, ExecutorProcess

PARTITIONS = 6
PATIENCE_SECONDS = 300
CALLS_PER_STREAM = 4
WITHOUT_CLAIMS = (sys.executable, "-m", "devtools.chaos.executors.without_claims")


@dataclass(frozen=True)
class Plan:
    """Calls come until there have been `calls` of them, and all faults and rescalings are over."""

    calls: int = 20_000
    faults: int = 30
    rescalings: int = 0
    executors: int = 3
    rate: int = 70
    claims: bool = True
    seed: int = 1
    claim_seconds: float = 4
    session_seconds: float = 3


class Run:
    def __init__(
        self, plan: Plan, address: str, store: str, folder: Path, say: Callable[[str], None]
    ) -> None:
        self._plan, self._address, self._store = plan, address, store
        self._folder, self._say = folder, say
        self._topics = Topics.unique("chaos")
        self._random = random.Random(plan.seed)
        self._names = (f"executor-{number}" for number in itertools.count())
        self._fleet: dict[str, ExecutorProcess] = {}
        self._processes = ExitStack()
        self._ids: set[str] = set()
        self._faults: list[Fault] = []

    async def run(self) -> Verdict:
        plan, topics = self._plan, self._topics
        for name in (topics.output, topics.results):
            await create_topic(self._address, name, PARTITIONS)
        with self._processes:
            await asyncio.gather(*(self._start() for _ in range(plan.executors)))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._publish(tasks.create_task(self._disturb())))
            as_group = replace(topics, input=topics.output, group=topics.executor_group)
            await wait_caught_up(self._address, as_group, PATIENCE_SECONDS)
            await asyncio.gather(*map(self._drain, list(self._fleet)))
        values = [record.value for record in await read_committed(self._address, topics.results)]
        ledgers = {path.stem: read_ledger(path) for path in self._folder.glob("*.ledger")}
        return judge(self._ids, ledgers, values, self._faults)

    async def _publish(self, disturbing: asyncio.Task[None]) -> None:
        durations, began = random.Random(self._plan.seed), time.monotonic()
        async with AIOKafkaProducer(bootstrap_servers=self._address) as producer:
            while len(self._ids) < self._plan.calls or not disturbing.done():
                envelopes = []
                for _ in range(5):
                    seconds = durations.choices((0, 0.05, 0.5), (8, 3, 1), k=CALLS_PER_STREAM)
                    envelopes += response(*(("pay", {"seconds": each}) for each in seconds))
                self._ids.update(each.id for each in envelopes if each.kind == "call")
                await write_envelopes(producer, self._topics.output, envelopes)
                await asyncio.sleep(began + len(self._ids) / self._plan.rate - time.monotonic())

    async def _disturb(self) -> None:
        for number in range(self._plan.faults):
            name = await self._busy_executor()
            await (self._freeze if number % 2 else self._kill)(name)
        for number in range(self._plan.rescalings):
            name = await self._busy_executor()
            # Down to one and up again, by turns.
            if self._plan.executors > 1 and number // (self._plan.executors - 1) % 2 == 0:
                self._say(f"scaling down: {name}")
                await self._drain(name)
            else:
                self._say("scaling up")
                await self._start()

    async def _busy_executor(self) -> str:
        """A fault counts only if it hits one that is running calls."""
        name = self._random.choice(sorted(self._fleet))
        ledger = self._folder / f"{name}.ledger"
        size, deadline = ledger.stat().st_size, time.monotonic() + PATIENCE_SECONDS
        while ledger.stat().st_size < size + 4000:
            if self._fleet[name].process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} runs no calls:\n{self._fleet[name].log}")
            await asyncio.sleep(0.01)
        return name

    async def _kill(self, name: str) -> None:
        self._fleet.pop(name).process.kill()
        await self._note("kill", name)
        await self._start()

    async def _freeze(self, name: str) -> None:
        """Some freezes pass unnoticed, some cost the partitions, and some the claims too."""
        plan, process = self._plan, self._fleet[name].process
        process.send_signal(signal.SIGSTOP)
        await self._note("freeze", name)
        lengths = (plan.claim_seconds + plan.session_seconds, plan.session_seconds + 0.5, 1)
        await asyncio.sleep(lengths[sum(f.kind == "freeze" for f in self._faults[:-1]) % 3])
        process.send_signal(signal.SIGCONT)

    async def _note(self, kind: str, name: str) -> None:
        await asyncio.sleep(0.5)  # a claim that was on its way has arrived by then
        async with await psycopg.AsyncConnection.connect(self._store) as connection:
            rows = await connection.execute("SELECT id FROM toolwire_calls WHERE state = 'running'")
            self._faults.append(Fault(kind, name, {each for (each,) in await rows.fetchall()}))
        self._say(f"fault {len(self._faults)}: {kind} {name}, after {len(self._ids):,} calls")

    async def _start(self) -> None:
        plan, name = self._plan, next(self._names)
        servers = self._folder / f"{name}.json"
        entry = stdio_entry(self._folder / f"{name}.ledger")
        servers.write_text(json.dumps({"mcpServers": {"ledger": entry}}))
        flags = (
            *("--servers", servers, "--store", self._store, "--connect-seconds", 120),
            *("--claim-seconds", plan.claim_seconds, "--broker-timeout-seconds", 30),
            *("--session-timeout-seconds", plan.session_seconds),
        )
        command = TOOLWIRE if plan.claims else WITHOUT_CLAIMS
        executor = ExecutorProcess(self._address, self._topics, *flags, toolwire=command)
        self._fleet[name] = self._processes.enter_context(executor)
        await asyncio.to_thread(executor.wait_ready, PATIENCE_SECONDS)

    async def _drain(self, name: str) -> None:
        executor = self._fleet.pop(name)
        if await asyncio.to_thread(executor.stop, signal.SIGTERM, PATIENCE_SECONDS):
            raise RuntimeError(f"{name} did not stop cleanly:\n{executor.log}")
