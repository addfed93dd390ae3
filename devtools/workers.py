"""`toolwire worker` and `toolwire execute` as child processes."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

from devtools.broker import HOST, free_port
from devtools.cluster import Topics
from devtools.processes import http_get

TOOLWIRE = (sys.executable, "-m", "toolwire_workers")


def clean_environment() -> dict[str, str]:
    """Without the caller's own toolwire settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TOOLWIRE_")}


def with_descriptors(limit: int) -> tuple[str, ...]:
    """The `toolwire` command under `ulimit -n`."""
    return ("sh", "-c", f'ulimit -n {limit} && exec "$@"', "sh", *TOOLWIRE)


class ServiceProcess:
    """Starts at once. As a context manager, it is killed at the end if it still runs."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str] = {}) -> None:
        self.port = free_port()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, "--http-port", str(self.port)],
            stdin=subprocess.DEVNULL,
            stderr=self._log,
            env=clean_environment() | {**env},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)
        self._log.close()

    def stop(self, how: signal.Signals = signal.SIGTERM, seconds: float = 40) -> int:
        """Signal it and give its exit status."""
        self.process.send_signal(how)
        return self.process.wait(seconds)

    @property
    def log(self) -> str:
        """Its standard error so far."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def logged(self, message: str) -> list[dict[str, Any]]:
        lines = (json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{"))
        return [line for line in lines if line["message"] == message]

    def get(self, path: str) -> tuple[int, str]:
        return http_get(f"http://{HOST}:{self.port}{path}", seconds=30)

    def metrics(self) -> dict[str, float]:
        """Samples by their full text, such as `toolwire_lag_records{partition="0"}`."""
        lines = [line for line in self.get("/metrics")[1].splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def wait_ready(self, seconds: float = 60) -> Self:
        deadline = time.monotonic() + seconds
        while self.get("/readyz")[0] != 200:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"it did not become ready:\n{self.log}")
            time.sleep(0.05)
        return self


class WorkerProcess(ServiceProcess):
    def __init__(
        self,
        address: str,
        topics: Topics,
        *flags: str,
        env: Mapping[str, str] = {},
        toolwire: Sequence[str] = TOOLWIRE,
    ) -> None:
        command = [
            *(*toolwire, "worker", "--bootstrap-servers", address, "--group", topics.group),
            *("--input-topic", topics.input, "--output-topic", topics.output),
            *("--dead-letter-topic", topics.dead, *flags),
        ]
        super().__init__(command, env)


class ExecutorProcess(ServiceProcess):
    def __init__(
        self,
        address: str,
        topics: Topics,
        *flags: object,
        env: Mapping[str, str] = {},
        toolwire: Sequence[str] = TOOLWIRE,
    ) -> None:
        command = [
            *(*toolwire, "execute", "--bootstrap-servers", address),
            *("--output-topic", topics.output, "--results-topic", topics.results),
            *("--executor-group", topics.executor_group, *map(str, flags)),
        ]
        super().__init__(command, env)
