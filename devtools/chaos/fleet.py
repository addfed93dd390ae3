"""The workers of the chaos run."""

import asyncio
import signal
from contextlib import ExitStack
from pathlib import Path

from devtools.cluster import Topics
from devtools.traffic import TOOLS
from devtools.workers import WorkerProcess

WORKERS = 3


class Fleet(ExitStack):
    """A worker that exits unasked, or badly, is noted in `errors`, and the run goes on.

    At the end, each worker's log is left in the folder `logs`.
    """

    def __init__(self, address: str, topics: Topics, session_seconds: float, logs: Path) -> None:
        super().__init__()
        self._address = address
        self._topics = topics
        self._logs = logs
        self.session_seconds = session_seconds
        self.running: list[WorkerProcess] = []
        self.ever: list[WorkerProcess] = []
        self.errors: list[str] = []

    def add(self) -> None:
        flags = ("--tools", TOOLS, "--session-timeout-seconds", str(self.session_seconds))
        worker = self.enter_context(WorkerProcess(self._address, self._topics, *flags))
        self.running.append(worker)
        self.ever.append(worker)
        log = self._logs / f"worker-{len(self.ever):03}.log"
        self.callback(lambda: log.write_text(worker.log))

    async def stop(self, worker: WorkerProcess, how: signal.Signals = signal.SIGTERM) -> None:
        self.running.remove(worker)
        status = await asyncio.to_thread(worker.stop, how)
        if status != (0 if how == signal.SIGTERM else -how):
            self._note_exit(worker)

    async def stop_all(self) -> None:
        await asyncio.gather(*map(self.stop, list(self.running)))

    async def all_ready(self) -> None:
        for worker in list(self.running):
            try:
                await asyncio.to_thread(worker.wait_ready, 120)
            except RuntimeError:
                if worker.process.poll() is None or len(self.errors) > 20:
                    raise
                self.running.remove(worker)
                self._note_exit(worker)
                self.add()
                await self.all_ready()
                return

    def _note_exit(self, worker: WorkerProcess) -> None:
        status = worker.process.returncode
        self.errors.append(f"a worker exited with status {status}:\n{worker.log[-2000:]}")
