"""Chat streams from servers with two bad habits at once. The calls that were meant are known."""

import json
import random
from collections import Counter
from itertools import combinations, pairwise

import pytest

from tests.support.engine import DONE, replay, toolbox
from tests.support.streams import chunk, entry

TOOLS = toolbox(**{name: {"type": "object"} for name in ("send", "send_many", "undo")})
STREAMS_PER_PAIR = 25

# A habit gives one label of a call's fragment number `at`, from its well-formed value.
INDEX_HABITS = {
    "one index for all": lambda index, at: 0,
    "no index": lambda index, at: None,
    "an index only at first": lambda index, at: None if at else index,
    "an index only later": lambda index, at: index if at else None,
    "index 0 at first": lambda index, at: index if at else 0,
    "the next index later": lambda index, at: index + bool(at),
    "indexes from 1": lambda index, at: index + 1,
}
ID_HABITS = {
    "no id": lambda call_id, at: None,
    "one id for all": lambda call_id, at: None if at else "same",
    "the id every time": lambda call_id, at: call_id,
    "a new id every time": lambda call_id, at: f"{call_id}.{at}",
    "the id second": lambda call_id, at: call_id if at == 1 else None,
}
NAME_HABITS = {
    "the name every time": lambda name, at: name,
    "the name second": lambda name, at: name if at == 1 else None,
    "the name in two": lambda name, at: (name[:-2], name[-2:], None)[min(at, 2)],
    "a growing name": lambda name, at: (name[:4], name, None)[min(at, 2)],
}
TEXT_HABITS = {
    "a placeholder": lambda texts: ["{}", *texts[1:]],
    "snapshots": lambda texts: ["".join(texts[: at + 1]) for at in range(len(texts))],
    "the text again": lambda texts: [*texts, "".join(texts)],
}
KINDS = (INDEX_HABITS, ID_HABITS, NAME_HABITS, TEXT_HABITS)
PAIRS = [(a, b) for one, other in combinations(KINDS, 2) for a in one for b in other]


def habit(kind, habits, well_formed):
    return next((kind[name] for name in habits if name in kind), well_formed)


def only_at_first(label, at):
    return None if at else label


def some_calls(rng):
    """Neighbours differ in name: two calls under one set of labels cannot be told from one."""
    names = rng.sample([tool["name"] for tool in TOOLS], rng.randint(1, 3))
    return [
        (name, rng.choice(({}, {"n": 10**at}, {"n": at, "to": {"a": "}"}})))
        for at, name in enumerate(names)
    ]


def fragments(rng, calls, habits):
    for index, (name, arguments) in enumerate(calls):
        text = json.dumps(arguments) if arguments or rng.random() < 0.5 else ""
        cuts = sorted(rng.choices(range(len(text) + 1), k=rng.randint(0, 2)))
        texts = ["", *(text[a:b] for a, b in pairwise([0, *cuts, len(text)]))]
        for at, piece in enumerate(habit(TEXT_HABITS, habits, list)(texts)):
            yield entry(
                habit(INDEX_HABITS, habits, lambda index, at: index)(index, at),
                habit(ID_HABITS, habits, only_at_first)(f"c{index}", at),
                habit(NAME_HABITS, habits, only_at_first)(name, at),
                piece,
            )


def tally(calls):
    return Counter(json.dumps(call) for call in calls)


def readings(habits):
    rng = random.Random(str(habits))
    for _ in range(STREAMS_PER_PAIR):
        calls = some_calls(rng)
        sent = list(fragments(rng, calls, habits))
        run = replay([*map(chunk, sent), chunk(finish="tool_calls"), DONE], tools=TOOLS)
        yield sent, tally(calls), tally(run.runnable), set(run.verdicts) - {"ok"}


@pytest.mark.parametrize("habits", PAIRS, ids=" + ".join)
def test_no_call_is_wrong_and_none_vanishes(habits):
    for sent, meant, runnable, rejections in readings(habits):
        assert runnable <= meant, sent
        assert rejections or runnable == meant, sent


def test_most_streams_are_still_read():
    right = [runnable == meant for pair in PAIRS[::4] for _, meant, runnable, _ in readings(pair)]
    assert sum(right) > 0.7 * len(right)
