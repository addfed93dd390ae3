"""One suite, for SQLite and for PostgreSQL."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support import ROOT
from tests.support.command_line import toolwire
from toolwire_workers.errors import RefusedError, UsageError
from toolwire_workers.executor.database import Database, StoreError
from toolwire_workers.executor.store import Change, NewRow, Store, row_id

pytestmark = pytest.mark.xdist_group("executor")
BINARY = b"\x00\xff'?%s{now}"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/a b?.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store(url):
    with closing(Store(url)) as opened:
        yield opened


def new(state="running", owner="a", seconds=60, name="x", age=0, **fields):
    return NewRow(name, state, owner, seconds, time.time() - age, 100, **fields)


def finish(old_owner, owner, result):
    return Change("x", "running", old_owner, "done", owner, 0, 1, result)


def sql(url, statement):
    with closing(Database(url, create=False)) as database:
        database.run(statement)


def test_of_many_connections_one_gets_each_claim(url, store):
    def claim(owner):
        with closing(Store(url)) as own:
            rows = own.add([new(owner=owner, name=f"call{n}") for n in range(50)])
            return own.identity(), [row.owner for row in rows]

    identity = store.identity()
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(claim, "abcd")
    assert others == [first] * 3
    assert first[0] == identity


def test_an_id_twice_in_one_batch_has_one_owner(store):
    assert [row.owner for row in store.add([new(owner="a"), new(owner="b")])] == ["a", "a"]
    rows = store.change([finish("a", "b", b"theirs"), finish("a", "a", BINARY)])
    assert [row.result for row in rows] == [BINARY] * 2


def test_only_a_lapsed_claim_can_be_taken_and_its_owner_is_then_fenced(store):
    (row,) = store.add([new(seconds=-1)])
    assert row.lapsed
    store.renew([row], 60)
    assert store.change([finish("a", "b", b"unknown")])[0].state == "running"
    store.renew([row], -1)
    assert store.change([finish("a", "b", b"unknown")])[0].result == b"unknown"
    assert store.change([finish("a", "a", b"late")])[0].result == b"unknown"


def test_a_late_outcome_stands_if_nobody_took_the_claim(store):
    store.add([new(seconds=-1)])
    assert store.change([finish("a", "a", b"late")])[0].result == b"late"


def test_a_call_that_is_too_old_gets_no_row_but_finds_its_own(store):
    assert store.add([new(age=101)]) == [None]
    store.add([new("done", result=b"r")])
    assert store.add([new(age=101, owner="b")])[0].result == b"r"


def test_pruning_spares_what_is_young_running_or_owed(store):
    names = ["done", "running", "dead", "owed"]
    store.add(
        [
            new("done", name="done"),
            new(name="running"),
            new(name="dead", seconds=-1),
            new("held", name="owed", seconds=-1, owed_to="t"),
        ]
    )
    assert store.prune(60) == 0
    assert store.prune(-1) == 2
    assert [row.id for row in store.get(names) if row] == ["running", "owed"]


def test_a_decision_is_final_and_comes_in_time(store):
    held = {"envelope": BINARY, "trace": "{}", "owed_to": "t"}
    store.add([new("held", **held), new("held", name="late", seconds=-1, **held)])
    assert [(each.id, each.envelope) for each in store.held_calls()] == [("x", BINARY)]
    assert (store.due("t"), store.count_undecided("t")) == (["late"], 1)
    assert not store.decide("late", approve=True, by="ann")
    assert store.decide("x", approve=False, by="ann'; --")
    assert not store.decide("x", approve=True, by="bob")
    (decided,) = store.held_calls(decided=True)
    assert (decided.decision, decided.decided_by) == ("denied", "ann'; --")
    assert (sorted(store.due("t")), store.due("other")) == (["late", "x"], [])
    store.mark_published("x")
    assert store.due("t") == ["late"]


def test_any_id_fits(store):
    names = [row_id(each) for each in ("a\x00b", "é" * 9000, "")]
    assert [row.id for row in store.add([new(name=name) for name in names])] == names


def test_a_newer_or_emptied_store_is_refused(url, store):
    store.identity()
    sql(url, "UPDATE toolwire_store SET version = 2")
    store.close()
    for _ in range(2):
        with pytest.raises(RefusedError, match="format 2"):
            store.add([new()])
    sql(url, "DROP TABLE toolwire_store")
    with pytest.raises(RefusedError, match="emptied or replaced"):
        store.add([new()])


def test_the_sample_of_format_1_opens(url, store):
    dump = (ROOT / "tests/samples/store-v1.sql").read_text()
    with closing(Database(url, create=True)) as database:
        for statement in dump.split(";\n")[:-1]:
            if url.startswith("postgresql"):
                statement = statement.replace("BLOB", "BYTEA")
            database.run(statement.replace("{", "{{").replace("}", "}}"))
    assert store.identity() == "5a0c0c1d9e7b4f6a8d3e2b1c0f9a8b7c"
    (held,) = toolwire("approvals", "list", "--store", url).envelopes
    assert (held["tool"], held["arguments"]) == ("pay", {"cents": 125000})
    assert store.add([new(name="finished")])[0].result == b'{"outcome":"ok"}'
    assert store.decide(held["id"], approve=True, by="ann")
    assert store.due("tool-results") == [held["id"]]
    assert store.add([new()])[0].owner == "a"


def test_bad_urls_are_named_without_their_password(tmp_path):
    for url in ("mysql://u:secret@127.0.0.1/db", "postgresql://u:secret@[/db"):
        with pytest.raises(UsageError) as caught:
            Store(url)
        assert "secret" not in str(caught.value)
    with pytest.raises(StoreError, match="cannot use the store"):
        Store(str(tmp_path / "typo.db"), create=False).identity()
    assert not list(tmp_path.iterdir())
    sqlite3.connect(tmp_path / "other.db").close()
    assert "no executor" in toolwire("approvals", "list", "--store", tmp_path / "other.db").err
