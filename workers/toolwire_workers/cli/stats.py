"""What `toolwire stats` works out: calls counted by group.

Only the groups are in memory. A result is tied to its call by id, and either may come first, so
the ids go to a temporary SQLite file, which is gone when it is closed.
"""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import product
from typing import Literal, TypeAlias

from msgspec import Raw, Struct

from toolwire_codecs.json.pointer import parse_pointer, value_at
from toolwire_codecs.json.values import decode_unchecked, encode
from toolwire_codecs.records import UnreadableError
from toolwire_workers.cli.findings import code_and_path
from toolwire_workers.errors import UsageError, unknown
from toolwire_workers.files.envelopes import CallSummary, ResultSummary, is_repaired

# Bytes are the JSON of a value in `meta` that is no string.
Value: TypeAlias = str | bytes | None
State: TypeAlias = Literal["valid", "repaired", "rejected"]

FAILED_OUTCOMES = ("error", "unknown")

_CAUSES_KEPT = 3
_LONGEST_CAUSE = 200
_LAST_HOUR = 253_402_300_800 // 3600  # of the year 9999
_OF_CALLS: dict[str, Callable[[CallSummary], Sequence[Value]]] = {
    "tool": lambda call: (call.call.name,),
    "model": lambda call: (call.model,),
    "dialect": lambda call: (call.dialect,),
    "status": lambda call: (call.status,),
    "error": lambda call: (call.error.code if call.error else None,),
    "path": lambda call: (call.error.path if call.error else None,),
    "repair": lambda call: sorted({note.code for note in call.diagnostics}) or (None,),
    "schema": lambda call: (call.schema,),
}
_FIELDS = (*_OF_CALLS, "outcome", "hour")
_SYNONYMS = {"code": "error", "error_code": "error"}

# `again` marks a call that an earlier row has counted, under another of its repairs.
_TABLES = """
PRAGMA temp_store = FILE;
PRAGMA journal_mode = OFF;
CREATE TABLE calls (id, key, state, cause, again);
CREATE TABLE results (id PRIMARY KEY, key, state, outcome) WITHOUT ROWID;
CREATE VIEW counted AS
    SELECT id, calls.key, calls.state, cause, again, outcome FROM calls LEFT JOIN results USING (id)
    UNION ALL
    SELECT id, key, state, NULL, 0, outcome FROM results WHERE id NOT IN (SELECT id FROM calls);
"""
_COUNTS = "SELECT key, outcome, state, again, count(*) FROM counted GROUP BY 1, 2, 3, 4"
_CAUSES = f"""
SELECT key, CASE WHEN ? THEN outcome END AS by_outcome, why, count(*) AS n, min(id) FROM (
    SELECT *, state = 'rejected' OR coalesce(outcome IN {FAILED_OUTCOMES}, 0) AS is_failure,
        CASE WHEN outcome IN {FAILED_OUTCOMES} THEN 'ran, with the outcome ' || outcome
             WHEN state = 'rejected' THEN coalesce(cause, 'rejected') ELSE cause END AS why
    FROM counted
) WHERE why IS NOT NULL GROUP BY key, by_outcome, is_failure, why
ORDER BY is_failure DESC, n DESC, why
"""


class Cause(Struct):
    """Why some of a group's calls failed or were repaired. `example` is an envelope's id."""

    text: str
    calls: int
    example: str


class Group(Struct):
    """`answered` calls have a result, and `failed` ones a result in `FAILED_OUTCOMES`."""

    values: tuple[Value, ...] = ()
    calls: int = 0
    repaired: int = 0
    rejected: int = 0
    answered: int = 0
    failed: int = 0
    causes: list[Cause] = []

    @property
    def ok(self) -> int:
        return self.calls - self.rejected

    def add(self, state: State, outcome: str | None, count: int) -> None:
        self.calls += count
        self.repaired += count * (state == "repaired")
        self.rejected += count * (state == "rejected")
        self.answered += count * (outcome is not None)
        self.failed += count * (outcome in FAILED_OUTCOMES)


def parse_fields(texts: Iterable[str]) -> list[str]:
    """Raises `UsageError`."""
    fields = list(dict.fromkeys(field.strip() for text in texts for field in text.split(",")))
    for field in fields:
        if _pointer(field) is None and _SYNONYMS.get(field, field) not in _FIELDS:
            known = f"{', '.join(_FIELDS)}, or a JSON Pointer into meta such as /tenant"
            raise UsageError(f"--by: {unknown('field', field, _FIELDS)} (any of {known})")
    return fields


class Tally:
    """Its methods may raise `sqlite3.Error`, if the temporary file cannot be written."""

    def __init__(self, fields: Sequence[str]) -> None:
        self.fields = fields
        self.total = Group()
        self._fields = [(_SYNONYMS.get(field, field), _pointer(field)) for field in fields]
        self._keys: dict[tuple[Value, ...], int] = {}
        self._spool = sqlite3.connect("")
        self._spool.executescript(_TABLES)

    def close(self) -> None:
        self._spool.close()

    def add(self, envelope: CallSummary | ResultSummary, when: int | None) -> None:
        """`when` is in milliseconds. Raises `UnreadableError`."""
        values = [self._values(envelope, when, *field) for field in self._fields]
        for again, key in enumerate(product(*values)):
            number = self._keys.setdefault(key, len(self._keys))
            if isinstance(envelope, CallSummary):
                call = (envelope.id, number, *_verdict(envelope), again > 0)
                self._spool.execute("INSERT INTO calls VALUES (?, ?, ?, ?, ?)", call)
            else:
                state = "rejected" if envelope.outcome == "rejected" else "valid"
                result = (envelope.id, number, state, envelope.outcome)
                self._spool.execute("INSERT OR IGNORE INTO results VALUES (?, ?, ?, ?)", result)

    def groups(self, *, with_causes: bool) -> list[Group]:
        """The worst first: by calls that were rejected or failed, by their share, by repairs."""
        keys, by_outcome = list(self._keys), "outcome" in self.fields
        groups: dict[tuple[int, str | None], Group] = {}
        for key, outcome, state, again, count in self._spool.execute(_COUNTS):
            place = key, outcome if by_outcome else None
            if place not in groups:
                named = zip(self.fields, keys[key], strict=True)
                groups[place] = Group(tuple(outcome if f == "outcome" else v for f, v in named))
            groups[place].add(state, outcome, count)
            self.total.add(state, outcome, 0 if again else count)
        if with_causes:
            for key, outcome, *cause in self._spool.execute(_CAUSES, [by_outcome]):
                if len(causes := groups[key, outcome].causes) < _CAUSES_KEPT:
                    causes.append(Cause(*cause))
        return sorted(groups.values(), key=_rank)

    def json_of(self, group: Group) -> bytes:
        values = (Raw(value) if isinstance(value, bytes) else value for value in group.values)
        counts = {name: getattr(group, name) for name in ("calls", "ok", "repaired", "rejected")}
        return encode(dict(zip(self.fields, values, strict=True)) | counts)

    @staticmethod
    def _values(
        envelope: CallSummary | ResultSummary,
        when: int | None,
        field: str,
        pointer: tuple[str, ...] | None,
    ) -> Sequence[Value]:
        if pointer is not None:
            return (_in_meta(envelope.meta, pointer),)
        if field == "hour":
            return (None if when is None else _hour(when // 3_600_000),)
        if isinstance(envelope, CallSummary):
            return (None,) if field == "outcome" else _OF_CALLS[field](envelope)
        status = "rejected" if envelope.outcome == "rejected" else "ok"
        return ({"tool": envelope.tool, "status": status}.get(field),)


def _pointer(field: str) -> tuple[str, ...] | None:
    """`/tenant`, which may be spelled `meta/tenant`."""
    if not (pointer := field.removeprefix("meta")).startswith("/"):
        return None
    try:
        return parse_pointer(pointer)
    except ValueError as error:
        raise UsageError(f"--by {field}: {error}") from None


def _in_meta(meta: Raw, pointer: tuple[str, ...]) -> Value:
    try:
        value = value_at(decode_unchecked(meta), pointer)
        return value if value is None or isinstance(value, str) else encode(value)
    except (ValueError, ArithmeticError, RecursionError):
        raise UnreadableError("the envelope's meta cannot be decoded") from None


@lru_cache(maxsize=64)
def _hour(hours: int) -> str | None:
    is_date = 0 <= hours < _LAST_HOUR
    return time.strftime("%Y-%m-%dT%H:00Z", time.gmtime(hours * 3600)) if is_date else None


def _verdict(call: CallSummary) -> tuple[State, str | None]:
    if call.status == "ok" and not is_repaired(call):
        return "valid", None
    # A change to a value has a path. Other changes follow the notes on the stream.
    notes = [note for note in call.diagnostics if note.path] or call.diagnostics[-1:]
    why = call.error or next(iter(notes), None)
    cause = code_and_path(why)[:_LONGEST_CAUSE] if why else None
    if call.status == "rejected":
        return "rejected", cause
    return "repaired", cause and f"repaired: {cause}"


def _rank(group: Group) -> tuple[float, ...]:
    bad = group.rejected + group.failed
    return -bad, -bad / group.calls, -group.repaired, -group.calls
