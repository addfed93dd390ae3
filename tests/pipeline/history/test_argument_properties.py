"""Arguments survive in whole requests, and the properties that say so can fail."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec import Raw

from tests.support import request_rules as rules
from tests.support.request_checks import exact
from toolwire.history import Arguments, encode_transcript, project, read_transcript
from toolwire_codecs.json.values import Decoded, decode, encode, same_value
from toolwire_codecs.requests import transcript as transcript_module
from toolwire_codecs.shapes import WireArguments, wire_arguments

KEYS = st.sampled_from(["_raw", "$ref", "__proto__", "$serde_json::private::RawValue", "", "a"])
NUMBERS = st.from_regex(
    r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?", fullmatch=True
)
TEXTS = st.recursive(
    st.sampled_from(["null", "true", "false"]) | NUMBERS | st.text(max_size=8).map(json.dumps),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{','.join(items)}]")
        | st.dictionaries(KEYS, inner, max_size=3).map(
            lambda members: "{" + ",".join(f'"{key}":{each}' for key, each in members.items()) + "}"
        )
    ),
    max_leaves=6,
)


def transcript_of(text):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": text}}
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "Done."},
    ]
    return read_transcript(json.dumps({"messages": messages}))


def sent(target, request):
    (call,) = rules.calls(target, exact(request))
    return exact(call.value) if isinstance(call.value, str) else call.value


def preserved(text):
    wire = text if text.startswith("{") else f'{{"_raw":{text}}}'
    for target in rules.TARGETS:
        request = project(transcript_of(text), target, "model").encode()
        assert same_value(sent(target, request), exact(wire))
        assert wire.encode() in request or encode(wire) in request, "a literal was respelled"


def idempotent(text):
    for target in rules.TARGETS:
        once = project(transcript_of(text), target, "model").encode()
        twice = project(read_transcript(once), target, "model").encode()
        assert same_value(sent(target, twice), sent(target, once))


def canonical_unchanged(text):
    transcript = transcript_of(text)
    before = encode_transcript(transcript)
    for target in rules.TARGETS:
        project(transcript, target, "model").encode()
    assert encode_transcript(transcript) == before
    assert bytes(transcript.turns[1].parts[0].arguments.json) == text.encode()


def shared(text):
    transcript = transcript_of(text)
    canonical = transcript.turns[1].parts[0].arguments.json
    for target in ("anthropic", "gemini", "bedrock-converse"):
        for count in (False, True):
            (call,) = rules.calls(target, project(transcript, target, "model", count=count).body)
            assert (call.value["_raw"] if isinstance(call.value, dict) else call.value) is canonical


def admitted(text, levels=129):
    for target in ("openai-chat", "openai-responses", "mistral"):
        (call,) = rules.calls(target, exact(project(transcript_of(text), target, "m").encode()))
        assert isinstance(decode(call.value, levels), Decoded)


def read_back(text, levels=131):
    (call,) = rules.calls("gemini", project(transcript_of(text), "gemini", "model").body)
    assert isinstance(decode(encode(call.whole).decode(), levels), Decoded)


PROPERTIES = (preserved, idempotent, canonical_unchanged, shared, admitted, read_back)


@settings(max_examples=60)
@given(TEXTS)
@example("null")
@example('{"_raw":[1]}')
@example("[0.10,1e400,-0,123456789012345678901234567890.123456789012345678901234567890]")
def test_every_property_holds_for_any_value(text):
    for holds in PROPERTIES:
        holds(text)


def nested(depth, opening="[", closing="]"):
    return opening * depth + "1" + closing * depth


@pytest.mark.parametrize("brackets", [("[", "]"), ('{"a":', "}")])
def test_depths_up_to_128_pass_and_129_is_kept_as_text(brackets):
    for depth in range(129):
        preserved(nested(depth, *brackets))
    for holds in PROPERTIES:
        holds(nested(128, *brackets))
    too_deep = nested(129, *brackets)
    for target in rules.TARGETS:
        projection = project(transcript_of(too_deep), target, "model")
        assert sent(target, projection.encode()) == {"_raw": too_deep}
        assert "broken_arguments" in [each.code for each in projection.diagnostics]


def test_a_value_and_its_wrapper_are_distinct_calls_and_equal_on_the_wire():
    bare, wrapped = transcript_of("[1]"), transcript_of('{"_raw":[1]}')
    assert bare != wrapped
    for target in rules.TARGETS:
        assert project(bare, target, "m").encode() == project(wrapped, target, "m").encode()


def as_is(text):
    return WireArguments(Raw(text), Raw(encode(text.decode())))


def null_not_wrapped(raw, **_):
    return as_is(b"null") if bytes(raw) == b"null" else wire_arguments(raw)


def no_wrapping(raw, **_):
    return as_is(bytes(raw))


def double_wrapping(raw, **_):
    return as_is(b'{"_raw":%b}' % bytes(raw))


def rebuilt_tree(raw, **_):
    return wire_arguments(Raw(encode(json.loads(bytes(raw)))))


def reserved_key_interpreted(raw, **_):
    value = json.loads(bytes(raw))
    inner = value.get("$serde_json::private::RawValue") if isinstance(value, dict) else None
    return wire_arguments(raw if inner is None else Raw(inner.encode()))


@pytest.mark.parametrize(
    ("fault", "holds", "text"),
    [
        (null_not_wrapped, preserved, "null"),
        (no_wrapping, preserved, "[1]"),
        (double_wrapping, idempotent, "[1]"),
        (rebuilt_tree, shared, '{"a":1}'),
        (rebuilt_tree, preserved, '{"a":0.10}'),
        (reserved_key_interpreted, preserved, '{"$serde_json::private::RawValue":"{}"}'),
    ],
)
def test_a_faulty_projection_is_caught(monkeypatch, fault, holds, text):
    holds(text)
    monkeypatch.setattr(transcript_module, "wire_arguments", fault)
    with pytest.raises(AssertionError):
        holds(text)


@pytest.mark.parametrize(("holds", "levels"), [(admitted, 128), (read_back, 128), (read_back, 129)])
def test_an_output_bound_that_is_too_low_is_caught(holds, levels):
    with pytest.raises(AssertionError):
        holds(nested(128), levels)


def test_only_a_true_wrapper_may_add_a_level():
    assert Arguments.from_text(f'{{"_raw":{nested(128)}}}').fault is None
    assert Arguments.from_text(f'{{"_raw":{nested(129)}}}').fault == "depth_exceeded"
    assert Arguments.from_text(f'{{"_raw":{nested(128)},"a":1}}').fault == "depth_exceeded"
