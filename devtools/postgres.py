"""A real PostgreSQL on loopback, from Debian's package or any on the PATH."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any, Self

import psycopg

from devtools.broker import HOST, free_port


class NoPostgresError(Exception):
    pass


class LocalPostgres:
    def __init__(self) -> None:
        found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
        if found[0] is None:
            raise NoPostgresError("PostgreSQL is not installed: apt-get install postgresql")
        self._programs = Path(found[0]).resolve().parent
        self.port = free_port()
        # It refuses to run as root.
        self._user: dict[str, Any] = {"user": "nobody"} if os.geteuid() == 0 else {}

    def __enter__(self) -> Self:
        self._folder = tempfile.mkdtemp(prefix="toolwire-postgres-")
        if self._user:
            shutil.chown(self._folder, "nobody")
        flags = ("-D", self._folder, "-U", "toolwire", "-A", "trust", "-E", "UTF8", "--no-locale")
        command = [self._programs / "initdb", *flags, "--no-sync"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd="/", **self._user)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        flags = ("-D", self._folder, "-h", HOST, "-p", str(self.port), "-k", "")
        self._process = subprocess.Popen(
            [self._programs / "postgres", *flags], stderr=subprocess.DEVNULL, cwd="/", **self._user
        )
        deadline = time.monotonic() + 60
        while True:
            try:
                return psycopg.connect(self.url("postgres")).close()
            except psycopg.OperationalError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise
            time.sleep(0.05)

    def stop(self) -> None:
        """As a crash would, with no checkpoint."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(60)

    def url(self, database: str) -> str:
        return f"postgresql://toolwire@{HOST}:{self.port}/{database}"

    def new_database(self) -> str:
        """Gives its URL."""
        name = f"store_{uuid.uuid4().hex[:8]}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)
