"""Properties of the projection to the four default targets, and proof that each can fail."""

from collections.abc import Callable
from typing import NamedTuple

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec import Raw

from tests.support import strategies
from tests.support.engine import dumps, exact, replay, same
from tests.support.streams import FRAGMENTED, Call, streamed
from toolwire_codecs.findings import Fault
from toolwire_codecs.json.values import decode, encode
from toolwire_codecs.shapes import WireArguments, WireCall, wire_arguments
from toolwire_codecs.targets import DEFAULT_TARGETS, shape_calls

MAX_DEPTH = 128
FIELDS = {
    "openai-chat": lambda shape: shape["function"]["arguments"],
    "openai-responses": lambda shape: shape["arguments"],
    "anthropic": lambda shape: shape["input"],
    "gemini": lambda shape: shape["functionCall"]["args"],
}
AS_STRINGS = ("openai-chat", "openai-responses")


class Projection(NamedTuple):
    """The real one by default. The negative controls each break one part."""

    wire: Callable = wire_arguments
    output_depth: int = MAX_DEPTH + 3

    def shapes(self, canonical):
        return shape_calls(WireCall("call_1", "f", self.wire(canonical)), DEFAULT_TARGETS)

    def arguments(self, value):
        """What each provider would read."""
        shapes = exact(encode(self.shapes(canonical(value))))
        fields = {target: FIELDS[target](shape) for target, shape in shapes.items()}
        return [exact(field) if t in AS_STRINGS else field for t, field in fields.items()]


def canonical(value):
    return Raw(decode(dumps(value), MAX_DEPTH + 1).compact)


def nested(depth, kind="[]"):
    value = 0
    for _ in range(depth):
        value = [value] if kind == "[]" else {"a": value}
    return value


def preserves(projection, value):
    expected = value if isinstance(value, dict) else {"_raw": value}
    assert all(same(arguments, expected) for arguments in projection.arguments(value))


def is_idempotent(projection, value):
    for once in projection.arguments(value):
        assert all(same(twice, once) for twice in projection.arguments(once))


def shares_bytes(projection, value):
    arguments = canonical(value)
    before = bytes(arguments)
    shapes = projection.shapes(arguments)
    chat, responses, *objects = (FIELDS[target](shapes[target]) for target in DEFAULT_TARGETS)
    assert chat is responses
    for field in objects:
        assert (
            field["_raw"] if isinstance(field, dict) and "_raw" in field else field
        ) is arguments
    assert bytes(arguments) == before


def reads_back(projection, value):
    for target, shape in projection.shapes(canonical(value)).items():
        output = decode(encode(shape).decode(), projection.output_depth)
        assert not isinstance(output, Fault)
        if target in AS_STRINGS:
            inner = decode(FIELDS[target](output.value), MAX_DEPTH + 1)
            assert not isinstance(inner, Fault) and isinstance(inner.value, dict)


@pytest.mark.parametrize("holds", [preserves, is_idempotent, shares_bytes, reads_back])
@settings(max_examples=60)
@given(value=strategies.values)
@example(value=None)
@example(value={"_raw": [1]})
@example(value={"$serde_json::private::RawValue": "[1]"})
@example(value=nested(MAX_DEPTH))
@example(value=nested(MAX_DEPTH, "{}"))
def test_the_projection(holds, value):
    holds(Projection(), value)


def unwrapped(raw):
    return WireArguments(raw, Raw(encode(bytes(raw).decode())))


def null_not_wrapped(raw):
    return unwrapped(raw) if bytes(raw) == b"null" else wire_arguments(raw)


def always_wrapped(raw):
    return unwrapped(Raw(b'{"_raw":%b}' % bytes(raw)))


def rebuilt_tree(raw):
    return wire_arguments(Raw(encode(exact(bytes(raw)))))


def reserved_key_interpreted(raw):
    value = exact(bytes(raw))
    if isinstance(value, dict) and isinstance(value.get("$serde_json::private::RawValue"), str):
        raw = Raw(value["$serde_json::private::RawValue"].encode())
    return wire_arguments(raw)


CONTROLS = {
    "null not wrapped": (Projection(null_not_wrapped), preserves, None),
    "no wrapping": (Projection(unwrapped), preserves, [1]),
    "double wrapping": (Projection(always_wrapped), is_idempotent, [1]),
    "a rebuilt tree": (Projection(rebuilt_tree), shares_bytes, {"a": [1]}),
    "a reserved key interpreted": (
        Projection(reserved_key_interpreted),
        preserves,
        {"$serde_json::private::RawValue": "[1]"},
    ),
    "the output bound left at 128": (Projection(output_depth=128), reads_back, nested(128)),
    "the output bound raised by one": (Projection(output_depth=129), reads_back, nested(128)),
}


@pytest.mark.parametrize("control", CONTROLS)
def test_a_broken_projection_fails_its_property(control):
    broken, holds, value = CONTROLS[control]
    holds(Projection(), value)
    with pytest.raises(AssertionError):
        holds(broken, value)


def call_with(text, dialect="openai-chat", size=1000, **options):
    return replay(streamed(dialect, [Call("f", text)], size=size), **options)


@settings(max_examples=50)
@given(strategies.values)
def test_an_envelope_keeps_the_canonical_arguments_beside_their_projections(value):
    run = call_with(dumps(value), unwrap=False)
    assert b'"arguments":%b}' % dumps(value).encode() in run.encoded[0]
    assert "original" not in run.call
    for target, shape in run.call["providers"].items():
        field = FIELDS[target](shape)
        expected = value if isinstance(value, dict) else {"_raw": value}
        assert same(exact(field) if target in AS_STRINGS else field, expected)


def test_a_wrapped_value_and_its_lookalike_differ_as_calls_and_agree_on_the_wire():
    plain, lookalike = call_with("[1]").call, call_with('{"_raw":[1]}').call
    assert (plain["call"]["arguments"], lookalike["call"]["arguments"]) == ([1], {"_raw": [1]})
    assert plain["id"] != lookalike["id"]
    assert plain["providers"] == lookalike["providers"]


@pytest.mark.parametrize("kind", ["[]", "{}"])
def test_depths_to_128_pass_and_129_is_refused(kind):
    for depth in range(MAX_DEPTH + 1):
        envelope = decode(call_with(dumps(nested(depth, kind))).encoded[0].decode(), MAX_DEPTH + 5)
        assert envelope.value["call"]["arguments"] == nested(depth, kind)
    assert call_with(dumps(nested(MAX_DEPTH + 1, kind))).verdicts == ["depth_exceeded"]


@settings(max_examples=80)
@given(
    dialect=st.sampled_from(FRAGMENTED),
    value=strategies.values,
    padding=st.sampled_from([0, 600]),
    keep=st.none() | st.integers(-9, -1),
    size=st.sampled_from([1, 2, 3, 11, 511]),
    limits=st.sampled_from([{}, {"max_depth": 2}, {"max_argument_bytes": 30}]),
)
def test_where_the_text_is_cut_never_changes_a_byte(dialect, value, padding, keep, size, limits):
    text = dumps(["é" * (padding // 6), value] if padding else value)[:keep]
    in_one = call_with(text, dialect, size=10**6, **limits)
    assert call_with(text, dialect, size=size, **limits).encoded == in_one.encoded
