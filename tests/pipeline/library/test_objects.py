"""Dicts and SDK objects give the bytes, or the error, that a walk over every value gives."""

import dataclasses
import datetime
import enum
import random
from collections import Counter, OrderedDict
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace
from typing import Any

import msgspec
import pydantic
import pytest
from anthropic.types import RawContentBlockDeltaEvent
from openai.types.chat import ChatCompletionChunk
from pydantic import v1

from tests.support import object_walk
from toolwire.library import objects
from toolwire_codecs.findings import UnreadableError


class Word(enum.StrEnum):
    CHUNK = "chunk"


class Odd(enum.Enum):
    NAN = float("nan")
    HALF = "\ud83d"
    PAIR = (1, "a")


class Text(str):
    pass


class Aliased(pydantic.BaseModel, extra="allow"):
    type: Any = None
    from_: Any = pydantic.Field(None, alias="from")
    a: Any = 3
    b: Any = pydantic.Field(None, alias="a")
    parsed: Any = None
    sdk_http_response: Any = pydantic.Field(None, alias="sdkHttpResponse")


class Legacy(v1.BaseModel, extra="allow"):
    a: Any = None
    from_: Any = v1.Field(None, alias="from")


class Tagged(msgspec.Struct, tag=True, omit_defaults=True, rename={"a": "A"}):
    a: Any = 1
    b: Any = msgspec.UNSET


@dataclasses.dataclass
class Box:
    held: Any


USUAL = [None, True, 0, -7, 1 << 70, 0.5, -0.0, 1e300, "", "null", 'a"\n', "é🌧", Decimal("1.10")]
UNUSUAL = [
    *(float("nan"), float("inf"), -float("inf"), Decimal("NaN"), Decimal("-Infinity")),
    *("\ud83d", "é\udf27\\", Text("t"), Text("\ud83d"), Word.CHUNK, *Odd, 10**5000),
    *(b"\xff", bytearray(b"a"), msgspec.Raw(b"1.0"), datetime.date(2026, 1, 2), {1}, object()),
]
KINDS = [
    "chunk",
    "text",
    "content.delta",
    "message_stop",
    "content_block_stop",
    "other",
    Word.CHUNK,
]
FIELDS = [
    *("a", "b", "from_", "delta", "choices", "usage", "_private", "é", "\ud83d"),
    *("chunk", "message", "content_block", "snapshot", "parsed", "parsed_arguments"),
    *("sdk_http_response", "ResponseMetadata", "automatic_function_calling_history"),
]


def reordered(members):
    ordered = OrderedDict(members)
    if members:
        ordered.move_to_end(next(iter(members)))
    return ordered


HOLDERS = [
    *(dict, dict, dict, reordered, MappingProxyType),
    lambda members: members | {7: 1, Word.CHUNK: 2},
    lambda members: SimpleNamespace(**members),
    lambda members: Tagged(*list(members.values())[:2]),
    lambda members: Aliased.model_construct(**members),
    lambda members: Legacy.construct(**members),
    lambda members: ChatCompletionChunk.model_construct().model_copy(update=members),
    lambda members: RawContentBlockDeltaEvent.model_construct().model_copy(update=members),
]


def random_object(rng, depth):
    members = {key: random_value(rng, depth) for key in rng.sample(FIELDS, rng.randrange(4))}
    if rng.random() < 0.4:
        members["type"] = rng.choice(KINDS)
    return rng.choice(HOLDERS)(members)


def random_value(rng, depth):
    roll = rng.random()
    if depth == 0 or roll < 0.5:
        return rng.choice(UNUSUAL if rng.random() < 0.15 else USUAL)
    if roll < 0.8:
        return random_object(rng, depth - 1)
    items = [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return rng.choice([list, list, tuple, Box])(items)


def outcome(encode, value):
    try:
        return encode(value)
    except UnreadableError as error:
        return str(error)


@pytest.mark.parametrize("function", ["encode_event", "encode_value"])
def test_random_objects_agree_with_the_walk(function):
    rng, seen = random.Random(0), Counter()
    for number in range(5000):
        value = random_object(rng, 3) if number % 10 else random_value(rng, 3)
        found = outcome(getattr(objects, function), value)
        # The walk comes second, so that it would show a value that was changed in place.
        assert found == outcome(getattr(object_walk, function), value), number
        assert objects.has_fields(value) == object_walk.has_fields(value)
        seen[found[:12] if isinstance(found, str) else bool(found and b"\\ud" in found)] += 1
    assert min(seen[key] for key in (True, False, "it holds NaN", "it is not JS")) > 20


def test_the_callers_value_is_left_as_it_is():
    inner = Aliased(a=[Odd.PAIR])
    event = {"a": [inner], "b": {"c": inner}, "snapshot": 1}
    assert objects.encode_event(event) == b'{"a":[{"a":[[1,"a"]]}],"b":{"c":{"a":[[1,"a"]]}}}'
    assert event == {"a": [inner], "b": {"c": inner}, "snapshot": 1}
    assert vars(inner)["b"] == [Odd.PAIR]


@pytest.mark.parametrize("depth", [300, 800, 2000])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda value: [value],
        lambda value: (value,),
        lambda value: {"a": value},
        lambda value: OrderedDict(a=value),
        lambda value: Aliased.model_construct(type=value),
    ],
)
def test_depth_agrees_with_the_walk(wrap, depth):
    value = "\ud83d"
    for _ in range(depth):
        value = wrap(value)
    found = outcome(objects.encode_value, value)
    assert found == outcome(object_walk.encode_value, value)
    assert (found == "it is nested too deeply") == (depth == 2000)


def test_a_cycle_is_refused():
    event = {}
    event["a"] = [event]
    assert outcome(objects.encode_event, event) == "it is nested too deeply"
