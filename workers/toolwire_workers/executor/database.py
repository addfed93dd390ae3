"""One connection to SQLite or PostgreSQL, and the few words in which their SQL differs.

Each statement commits by itself, so an executor that freezes between two holds no lock.
"""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolwire_workers.errors import RunError, UsageError, needs_extra

TIMEOUT_SECONDS = 10

_SQLITE_WORDS = {
    "now": "((julianday('now') - 2440587.5) * 86400.0)",
    "bytes": "BLOB",
    "tables": "(SELECT name FROM sqlite_master)",
}
_POSTGRES_WORDS = {
    "now": "CAST(extract(epoch FROM statement_timestamp()) AS FLOAT)",
    "bytes": "BYTEA",
    "tables": "(SELECT relname AS name FROM pg_class WHERE pg_table_is_visible(oid))",
}
_POSTGRES_DEFAULTS = {
    "application_name": "toolwire",
    "connect_timeout": TIMEOUT_SECONDS,
    "keepalives_idle": TIMEOUT_SECONDS,
    "tcp_user_timeout": 3000 * TIMEOUT_SECONDS,
}


class StoreError(RunError):
    """The store failed, and what was asked may or may not be done. Asking again may work."""


class Database:
    """`url` is `postgresql://...`, a path, or `sqlite:///` and a path. It blocks."""

    def __init__(self, url: str, *, create: bool) -> None:
        self._create = create
        self._connection: Any = None
        self._path: Path | None = None
        self._errors: tuple[type[Exception], ...] = (sqlite3.Error, OSError)
        if url.startswith(("postgresql://", "postgres://")):
            with needs_extra("a PostgreSQL store"):
                import psycopg
            try:
                self._settings = _POSTGRES_DEFAULTS | psycopg.conninfo.conninfo_to_dict(url)
            except psycopg.Error:  # its message may quote the password
                raise UsageError("store: not a valid PostgreSQL URL") from None
            self._errors = (psycopg.Error,)
        elif "://" in (path := url.removeprefix("sqlite:///")):
            raise UsageError("store: expected a file's path, sqlite:///PATH or postgresql://...")
        else:
            self._path = Path(path).absolute()

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def run(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """The rows. `sql` takes values at `?`, and may use `{now}`, `{bytes}` and `{tables}`."""
        if self._path:
            sql = sql.format_map(_SQLITE_WORDS)
        else:
            sql = sql.format_map(_POSTGRES_WORDS).replace("?", "%s")
        try:
            if self._connection is None:
                self._connect()
            cursor = self._connection.execute(sql, values)
            return list(cursor.fetchall()) if cursor.description else []
        except self._errors as error:
            self.close()
            # Later lines may quote a row.
            cause = str(error).partition("\n")[0]
            raise StoreError(
                f"cannot use the store {self._path or 'in PostgreSQL'}: {cause}"
            ) from None

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*self._errors):
                connection.close()

    def _connect(self) -> None:
        if self._path is None:
            import psycopg

            settings: dict[str, Any] = self._settings
            self._connection = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
            self._connection.execute(f"SET statement_timeout = {1000 * TIMEOUT_SECONDS}")
            return
        if self._create:
            with suppress(FileExistsError):  # it will hold arguments and results
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
        self._connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",
            timeout=TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        self._connection.execute("PRAGMA journal_mode = WAL")
        # A claim that a power cut can undo would let its call run again.
        self._connection.execute("PRAGMA synchronous = FULL")
