"""The chaos run's seeded responses, and the envelopes that they must give."""

import itertools
import json
import multiprocessing
import random
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

import toolwire
from devtools.chaos.verdict import Ledger
from devtools.traffic import TOOLS, anthropic_events, chat_events


@dataclass(frozen=True)
class Shape:
    """`weight` in a hundred streams have it. A call in one fragment is one Chat event."""

    weight: int
    calls: range
    fragments: range
    interleaved: bool = False


SHAPES = (
    Shape(64, calls=range(24, 73), fragments=range(1, 2)),
    Shape(25, calls=range(1, 5), fragments=range(2, 7)),
    Shape(10, calls=range(2, 7), fragments=range(2, 7), interleaved=True),
    Shape(1, calls=range(12, 25), fragments=range(20, 31)),
)


@dataclass(frozen=True)
class Response:
    """Server-sent events, and what each call in them means: None for one that is cut off."""

    events: list[bytes]
    payments: list[dict[str, Any] | None]


def random_response(seed: int, number: int) -> Response:
    chance = random.Random(f"{seed}/{number}")
    (shape,) = chance.choices(SHAPES, [shape.weight for shape in SHAPES])
    calls: list[tuple[str, list[str]]] = []
    payments: list[dict[str, Any] | None] = []
    for index in range(chance.choice(shape.calls)):
        to, cents = f"account-{number}-{index}", chance.randrange(100, 10**6)
        text = json.dumps({"to": to, "cents": str(cents) if cents % 10 == 0 else cents})
        cuts = sorted(chance.sample(range(1, len(text)), chance.choice(shape.fragments) - 1))
        fragments = [text[a:b] for a, b in itertools.pairwise([0, *cuts, len(text)])]
        calls.append(("send_payment", fragments))
        payments.append({"to": to, "cents": cents})
    if cut_off := chance.random() < 0.05:
        calls[-1][1][-1], payments[-1] = calls[-1][1][-1][:-1], None
    if shape.interleaved or shape.fragments.start == 1 or chance.random() < 0.5:
        events = _chat_events(calls, shape, "length" if cut_off else "tool_calls")
    else:
        events = anthropic_events(calls, "max_tokens" if cut_off else "tool_use")
    return Response([b"data: %s\n\n" % msgspec.json.encode(event) for event in events], payments)


def _chat_events(calls: list[tuple[str, list[str]]], shape: Shape, finish: str) -> list[Any]:
    *pieces, ending, _ = chat_events(calls, finish)
    if shape.interleaved:
        turns = [turn for _, fragments in calls for turn in range(1 + len(fragments))]
        pieces = [pieces[place] for place in sorted(range(len(pieces)), key=turns.__getitem__)]
    elif shape.fragments.start == 1:
        pieces = pieces[::2]
        for opening, (_, (arguments,)) in zip(pieces, calls, strict=True):
            opening["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"] = arguments
    return [*pieces, ending]


def expected_envelopes(seed: int, streams: Sequence[str]) -> Ledger:
    """From the seed and the streams' ids alone: it owes nothing to the publisher or to Kafka."""
    ledger = Ledger()
    parse = partial(_parse, json.loads(Path(TOOLS).read_bytes()), seed)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for envelopes in pool.map(parse, itertools.count(), streams, chunksize=50):
            for envelope in envelopes:
                ledger.add(envelope)
    return ledger


def _parse(tools: Any, seed: int, number: int, stream: str) -> list[bytes]:
    """The library gives the bytes, and is itself held to what the calls mean."""
    response = random_response(seed, number)
    *calls, end = toolwire.parse(b"".join(response.events), tools=tools, stream=stream)
    payments = [each.call.arguments if each.status == "ok" else None for each in calls]
    if payments != response.payments:
        raise RuntimeError(f"the library read {payments} for {response.payments}")
    return [toolwire.to_json(envelope) for envelope in (*calls, end)]
