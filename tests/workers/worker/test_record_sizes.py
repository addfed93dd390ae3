"""Whatever comes in, every record that goes out fits its topic."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from devtools.traffic import payment
from tests.support.poison import poison_records
from tests.support.simulation import OPTIONS, World
from toolwire_workers.errors import RefusedError

PASSING = structs.replace(OPTIONS, pass_headers=("tenant",))


@pytest.mark.parametrize("limit", [8192, 100_000, 1_048_588])
def test_poison_records_never_stop_a_partition(limit):
    world = World(options=PASSING, limit=limit)
    for key, value, headers in poison_records(size=1_000_000):
        world.cluster.produce(value, key, headers)
    world.produce("good", payment("good"))
    world.catch_up().kill()
    world.idle(world.catch_up(), 601)
    assert json.loads(world.output()["good"][0])["status"] == "ok"


@settings(max_examples=60)
@given(
    key=st.integers(0, 20_000),
    value=st.integers(0, 20_000),
    headers=st.lists(st.tuples(st.integers(0, 9000), st.integers(0, 9000)), max_size=4),
)
def test_a_dead_letter_is_whole_or_says_that_it_is_not(key, value, headers):
    world = World(limit=8192)
    headers = [("é" * name, b"v" * size) for name, size in headers] + [("toolwire-seq", b"x")]
    world.cluster.produce(b"!" * value, b"k" * key, headers)
    world.catch_up()
    (letter,) = world.cluster.read_committed("dead")
    found = dict(letter.headers)
    assert (found["toolwire-source-offset"], found["toolwire-seq"]) == (b"0", b"x")
    if "toolwire-shortened" not in found:
        assert (letter.key, letter.value) == (b"k" * key, b"!" * value)
        assert letter.headers[: len(headers)] == headers


def test_many_rows_are_split_over_journal_pages():
    world = World(limit=8192)
    names = [f"{number:0>1000}" for number in range(30)]
    for part in (slice(4), slice(4, None)):
        for name in names:
            world.produce(name, payment(name)[part])
        world.catch_up().kill()
    assert world.output().keys() == set(names)
    assert {e["status"] for e in world.envelopes() if e["kind"] == "call"} == {"ok"}


def test_a_topic_too_small_for_any_envelope_is_refused():
    with pytest.raises(RefusedError, match=r"max\.message\.bytes=2000"):
        World(limit=2000).catch_up()
