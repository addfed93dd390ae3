"""The fuzzer's seeds and past finds, and faults planted to show that its checks can fail."""

import random

import pytest

from fuzz import CORPUS, TARGETS, load_check
from fuzz.envelopes import feed_value
from fuzz.mutation import JsonMutator
from fuzz.targets import engine
from fuzz.vocabulary import words_in
from toolwire.history import projection
from toolwire_codecs import framing, shapes
from toolwire_codecs.json import values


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
    for _ in range(40 if target == "costs" else 150):  # that one traces every line
        check(mutator.mutate(dice.choice(pool), dice))


def test_mutations_reach_inside_strings_with_words_that_no_seed_has():
    words = words_in("toolwire_codecs.providers")
    assert {b'"finish_reason"', b'"willContinue"', b'"message_stop"'} <= set(words)
    mutator, dice = JsonMutator([], [b'"new"']), random.Random(1)
    assert rb'"{\"a\": \"new\"}"' in {mutator.mutate(rb'"{\"a\": 1}"', dice) for _ in range(500)}


def swallowing_lines(framer, at, indent, in_data):
    yield from ()
    return 1, False, False


def forgetting_numbers(engine, value, offset, **labels):
    feed_value(engine, value, offset, stream=labels.get("stream"))


@pytest.mark.parametrize(
    ("target", "owner", "name", "fault"),
    [
        ("decoder", values, "_refuse_repeats", dict),
        ("projection", shapes, "encode", lambda text: values.encode(text.replace("_raw", "raw"))),
        ("projection", projection, "order_turns", lambda *_: []),
        ("engine", engine, "feed_value", forgetting_numbers),
        ("logs", framing.Framer, "_next_line", swallowing_lines),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, target, owner, name, fault):
    check = load_check(target)
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError):
        for seed in seeds(target):
            check(seed)
