"""The fuzzer's seeds and past finds, and faults planted to show that its checks can fail."""

import random

import pytest

from fuzz import CORPUS, TARGETS, load_check
from fuzz.mutation import JsonMutator
from fuzz.vocabulary import words_in
from toolwire.engine import Engine
from toolwire.history import projection
from toolwire_codecs import shapes
from toolwire_codecs.json import values
from toolwire_workers.files.json_values import Scanner


def seeds(target):
    return [path.read_bytes() for path in sorted((CORPUS / target).iterdir())]


@pytest.mark.parametrize(
    "path", sorted(CORPUS.glob("*/*")), ids=lambda p: f"{p.parent.name}/{p.name}"
)
def test_seed(path):
    load_check(path.parent.name)(path.read_bytes())


@pytest.mark.parametrize("target", TARGETS)
def test_seeded_mutations(target):
    check, pool, dice = load_check(target), seeds(target), random.Random(1)
    mutator = JsonMutator(pool)
    for _ in range(150):
        check(mutator.mutate(dice.choice(pool), dice))


def test_mutations_reach_inside_strings_with_words_that_no_seed_has():
    words = words_in("toolwire_codecs.providers")
    assert {b'"finish_reason"', b'"willContinue"', b'"message_stop"'} <= set(words)
    mutator, dice = JsonMutator([], [b'"new"']), random.Random(1)
    assert rb'"{\"a\": \"new\"}"' in {mutator.mutate(rb'"{\"a\": 1}"', dice) for _ in range(500)}


def forgetting_numbers(engine, value, offset, feed=Engine.feed, **labels):
    feed(engine, value, offset, stream=labels.get("stream"))


@pytest.mark.parametrize(
    ("target", "owner", "name", "fault"),
    [
        ("decoder", values, "_refuse_repeats", dict),
        ("projection", shapes, "encode", lambda text: values.encode(text.replace("_raw", "raw"))),
        ("projection", projection, "order_turns", lambda *_: []),
        ("engine", Engine, "feed", forgetting_numbers),
        ("logs", Scanner, "_may_start_record", lambda *_: False),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, target, owner, name, fault):
    check = load_check(target)
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError):
        for seed in seeds(target):
            check(seed)
