"""The table that gives each call one start and one outcome. Its schema is of format 1.

A call's row is in one of these states:

    held     it waits for a decision until its deadline   -> ready, denied, done (expired)
    denied   someone said no                              -> done
    ready    it was approved, or certainly not sent       -> running, done
    running  its owner may have sent it                   -> done, ready
    done     its result is fixed

Each change names the state and the owner that it expects, and does nothing otherwise. A running row
is changed by its owner, or by anyone once its deadline has passed. All times are the database's.
Every method blocks, may raise `StoreError`, and is then safe to call again.
"""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import count
from threading import Lock
from typing import Any, Literal, TypeAlias, TypeVar
from uuid import uuid4

from msgspec import Struct, structs

from toolwire_workers.errors import RefusedError
from toolwire_workers.executor.database import Database

VERSION = 1
PAGE = 500

State: TypeAlias = Literal["held", "denied", "ready", "running", "done"]

_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS toolwire_calls (
        id TEXT PRIMARY KEY,
        state TEXT NOT NULL,
        owner TEXT NOT NULL,
        deadline FLOAT NOT NULL,
        kept_since FLOAT NOT NULL,
        runs INTEGER NOT NULL,
        result {bytes},
        envelope {bytes},
        trace TEXT,
        owed_to TEXT,
        decision TEXT,
        decided_by TEXT,
        decided_at FLOAT
    )""",
    "CREATE INDEX IF NOT EXISTS toolwire_calls_age ON toolwire_calls (kept_since)",
    """CREATE INDEX IF NOT EXISTS toolwire_calls_owed ON toolwire_calls (owed_to)
        WHERE owed_to IS NOT NULL""",
    """CREATE TABLE IF NOT EXISTS toolwire_store (
        one INTEGER PRIMARY KEY, version INTEGER NOT NULL, identity TEXT NOT NULL
    )""",
)
_PLAIN_ID = re.compile(r"[\w-]{1,63}", re.ASCII)


class Row(Struct, frozen=True):
    """`lapsed`: its deadline has passed. `owed_to`: the route that awaits a held call's result."""

    id: str
    state: State
    owner: str
    lapsed: bool
    runs: int
    result: bytes | None
    owed_to: str | None
    now: float


class NewRow(Struct, frozen=True):
    """A row to add, unless the call, which dates from `born`, is over `max_age` seconds old."""

    id: str
    state: State
    owner: str
    seconds: float  # until its deadline
    born: float
    max_age: float
    result: bytes | None = None
    envelope: bytes | None = None
    trace: str | None = None
    owed_to: str | None = None


class Change(Struct, frozen=True):
    changed: str  # the row's id
    old_state: State
    old_owner: str
    new_state: State
    new_owner: str
    new_seconds: float
    new_runs: int
    new_result: bytes | None = None

    @property
    def id(self) -> str:
        return self.changed


class HeldCall(Struct, frozen=True):
    """A call that is or was held. `trace` is JSON."""

    id: str
    envelope: bytes
    trace: str
    deadline: float
    decision: Literal["approved", "denied"] | None
    decided_by: str | None
    decided_at: float | None


_Write = TypeVar("_Write", NewRow, Change)
_NEW_ROW_TYPES = "TEXT TEXT TEXT FLOAT FLOAT FLOAT {bytes} {bytes} TEXT TEXT"
_CHANGE_TYPES = "TEXT TEXT TEXT TEXT TEXT FLOAT INTEGER {bytes}"
_ROW = "id, state, owner, deadline < {now}, runs, result, owed_to, {now}"
_HELD = f"SELECT {', '.join(HeldCall.__struct_fields__)} FROM toolwire_calls"
_UNDECIDED = "owed_to IS NOT NULL AND state = 'held' AND deadline > {now}"


def row_id(envelope_id: str) -> str:
    """Another producer's id may be too long for an index, or hold what no text column takes."""
    plain = _PLAIN_ID.fullmatch(envelope_id)
    return envelope_id if plain else sha256(envelope_id.encode()).hexdigest()


class Store:
    """With `create`, a store that does not exist yet is set up when it is first used."""

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._database = Database(url, create=create)
        self._create = create
        self._identity: str | None = None
        self._lock = Lock()

    def identity(self) -> str:
        """Tells this store from every other, whatever URL leads to it."""
        self._run("SELECT 1")
        assert self._identity
        return self._identity

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def get(self, ids: Sequence[str]) -> list[Row | None]:
        return self._rows(ids, [])

    def add(self, rows: Sequence[NewRow]) -> list[Row | None]:
        """The row that each id has afterwards. One that was there is kept from `born` on."""
        written = []
        for table, values in _as_tables(rows, _NEW_ROW_TYPES):
            written += self._run(
                f"""INSERT INTO toolwire_calls
                    (id, state, owner, deadline, kept_since, runs, result, envelope, trace, owed_to)
                SELECT id, state, owner, {{now}} + seconds,
                    CASE WHEN born > {{now}} THEN born ELSE {{now}} END,
                    CASE state WHEN 'running' THEN 1 ELSE 0 END, result, envelope, trace, owed_to
                FROM {table} WHERE {{now}} - born <= max_age
                ON CONFLICT (id) DO UPDATE SET kept_since = excluded.kept_since
                    WHERE excluded.kept_since > toolwire_calls.kept_since
                RETURNING {_ROW}""",
                values,
            )
        return self._rows([row.id for row in rows], written)

    def change(self, changes: Sequence[Change]) -> list[Row | None]:
        """The row that each id has afterwards, whether or not it was changed."""
        written = []
        for table, values in _as_tables(changes, _CHANGE_TYPES):
            written += self._run(
                f"""UPDATE toolwire_calls
                SET state = new_state, owner = new_owner, deadline = {{now}} + new_seconds,
                    runs = new_runs, result = new_result
                FROM {table}
                WHERE id = changed AND state = old_state AND owner = old_owner
                    AND (state <> 'running' OR owner = new_owner OR deadline < {{now}})
                RETURNING {_ROW}""",
                values,
            )
        return self._rows([change.id for change in changes], written)

    def renew(self, rows: Sequence[Row], seconds: float) -> None:
        """Put off the deadlines of those that still run under the same owner."""
        self._run(
            "UPDATE toolwire_calls SET deadline = {now} + ? WHERE state = 'running'"
            f" AND id IN ({_marks(rows)}) AND owner IN ({_marks(rows)})",
            [seconds, *(row.id for row in rows), *(row.owner for row in rows)],
        )

    def prune(self, seconds: float) -> int:
        """Forget a page of the calls older than that, but none that runs or is owed a result."""
        stale = (
            "kept_since < {now} - ? AND owed_to IS NULL AND (state = 'done' OR deadline < {now})"
        )
        gone = self._run(
            f"DELETE FROM toolwire_calls WHERE {stale} AND id IN"
            f" (SELECT id FROM toolwire_calls WHERE {stale} LIMIT {PAGE}) RETURNING 1",
            [seconds, seconds],
        )
        return len(gone)

    def due(self, route: str) -> list[str]:
        """Calls that were held, and now need an executor: decided, out of time or abandoned."""
        found = self._run(
            "SELECT id FROM toolwire_calls WHERE owed_to = ?"
            f" AND (state IN ('ready', 'denied') OR deadline < {{now}}) LIMIT {PAGE}",
            [route],
        )
        return [each for (each,) in found]

    def mark_published(self, call_id: str) -> None:
        self._run("UPDATE toolwire_calls SET owed_to = NULL WHERE id = ?", [call_id])

    def count_undecided(self, route: str) -> int:
        sql = f"SELECT count(*) FROM toolwire_calls WHERE {_UNDECIDED} AND owed_to = ?"
        return int(self._run(sql, [route])[0][0])

    def held_call(self, call_id: str) -> HeldCall | None:
        found = self._run(f"{_HELD} WHERE id = ? AND envelope IS NOT NULL", [call_id])
        return HeldCall(*found[0]) if found else None

    def held_calls(self, *, decided: bool = False) -> Iterator[HeldCall]:
        """Those that wait for a decision, or those that got one. The oldest come first."""
        which = "decision IS NOT NULL" if decided else _UNDECIDED
        ids = self._run(f"SELECT id FROM toolwire_calls WHERE {which} ORDER BY deadline, id")
        return filter(None, (self.held_call(each) for (each,) in ids))

    def decide(self, call_id: str, *, approve: bool, by: str) -> bool:
        """False unless the call was waiting for a decision."""
        verdict = ("ready", "approved") if approve else ("denied", "denied")
        sql = (
            "UPDATE toolwire_calls SET state = ?, decision = ?, decided_by = ?, decided_at = {now},"
            f" kept_since = {{now}} WHERE id = ? AND {_UNDECIDED} RETURNING 1"
        )
        return bool(self._run(sql, [*verdict, by, call_id]))

    def _rows(self, ids: Sequence[str], written: list[Any]) -> list[Row | None]:
        """Only the rows that a write did not give back cost another statement."""
        rows = {row[0]: Row(*row) for row in written}
        if rest := [each for each in ids if each not in rows]:
            found = self._run(
                f"SELECT {_ROW} FROM toolwire_calls WHERE id IN ({_marks(rest)})", rest
            )
            rows |= {row[0]: Row(*row) for row in found}
        return [rows.get(each) for each in ids]

    def _run(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            if not self._database.connected:
                try:
                    self._open()
                except RefusedError:
                    self._database.close()
                    raise
            return self._database.run(sql, values)

    def _open(self) -> None:
        run, ask = self._database.run, "SELECT version, identity FROM toolwire_store"
        found = run("SELECT 1 FROM {tables} AS t WHERE name = 'toolwire_store'") and run(ask)
        if not found and self._create and self._identity is None:
            for statement in _SCHEMA:
                run(statement)
            run(
                "INSERT INTO toolwire_store VALUES (1, ?, ?) ON CONFLICT DO NOTHING",
                [VERSION, uuid4().hex],
            )
            found = run(ask)
        version, identity = found[0] if found else (VERSION, None)
        if version != VERSION:
            raise RefusedError(f"the store has format {version}; this toolwire reads {VERSION}")
        if self._identity not in (None, identity):
            raise RefusedError("the store was emptied or replaced, and its claims are gone")
        if identity is None:
            raise RefusedError("no executor has used this store; is --store the executors' own?")
        self._identity = identity


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _as_tables(writes: Sequence[_Write], types: str) -> Iterator[tuple[str, list[Any]]]:
    """The writes as tables, with their values. A statement may touch a row only once.

    Rows are sorted, so that two executors lock them in one order.
    """
    rounds: dict[int, dict[str, _Write]] = {}
    for write in writes:
        free = next(n for n in count() if write.id not in rounds.setdefault(n, {}))
        rounds[free][write.id] = write
    fields = writes[0].__struct_fields__
    columns = ", ".join(
        f"CAST(column{number} AS {kind}) AS {name}"
        for number, (name, kind) in enumerate(zip(fields, types.split(), strict=True), 1)
    )
    for unique in rounds.values():
        rows = ", ".join([f"({_marks(fields)})"] * len(unique))
        values = [value for key in sorted(unique) for value in structs.astuple(unique[key])]
        yield f"(SELECT {columns} FROM (VALUES {rows}) AS given) AS writes", values
