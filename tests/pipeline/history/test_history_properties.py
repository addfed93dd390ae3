"""Pairing and append-only on generated histories, however disorderly."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from tests.support import request_rules as rules
from tests.support.conversations import answer, calling, chat, user
from tests.support.request_checks import assert_extends, run
from tests.support.sdk_types import check_request
from toolwire.history import (
    Arguments,
    Call,
    Data,
    Media,
    Reasoning,
    Result,
    Text,
    Tool,
    Transcript,
    Turn,
    encode_transcript,
    project,
    read_transcript,
)
from toolwire_codecs.targets import legal_id, legal_name

ORIGINS = st.sampled_from(["", *rules.TARGETS[:5]])
IDS = st.sampled_from(
    ["", "a", "b", "call_1", "a_2", "f.x:0", "f_x_0", "x" * 80, legal_id("f.x:0", "anthropic")]
)
NAMES = ["f", "a.b", "a_b", legal_name("a.b", "anthropic"), "9 lives", "n" * 130]
TOOLS = tuple(Tool(name, schema=Raw(b'{"type":"object"}')) for name in NAMES)
ARGUMENTS = st.sampled_from(["{}", '{"a": 1}', "[1]", '{"cut', ""]).map(Arguments.from_text)
WORDS = st.sampled_from(["Hello.", "Go on.", " "]).map(Text)
IMAGE = st.just(Media("image", "image/png", "AAAA"))


@st.composite
def turns(draw):
    origin = draw(ORIGINS)
    role = draw(st.sampled_from(["user", "user", "assistant", "assistant", "system"]))
    names = st.sampled_from([*NAMES, ""])
    if role == "assistant":
        call = st.builds(Call, IDS, names, ARGUMENTS, origin=st.just(origin))
        signed = "anthropic" if origin == "anthropic" else "elsewhere"
        part = call | call | WORDS | st.just(Reasoning("Hm.", "c2ln", origin=signed))
    else:
        content = st.lists(WORDS | IMAGE | st.just(Data(Raw(b"[1]"))), max_size=2).map(tuple)
        result = st.builds(Result, IDS, content, st.booleans(), origin=st.just(origin))
        part = WORDS if role == "system" else result | result | WORDS | IMAGE
    parts = tuple(draw(st.lists(part, min_size=1, max_size=3)))
    # Only some providers write system messages among the others.
    return Turn(role, parts, origin=origin if role != "system" else "")


OPENING = Turn("user", (Text("Start."),))
HISTORIES = st.lists(turns(), min_size=1, max_size=8)


def request(history, target, **options):
    transcript = Transcript(turns=tuple(history), tools=TOOLS)
    return json.loads(project(transcript, target, "model", **options).encode())


def parts(history, kind):
    return [part for turn in history for part in turn.parts if isinstance(part, kind)]


@settings(max_examples=60)
@given(HISTORIES)
def test_any_history_obeys_every_targets_rules(history):
    for target in rules.TARGETS:
        body = request(history, target)
        rules.check_rules(target, body, own=any(turn.origin == target for turn in history))
        check_request(target, body)
        assert len(rules.calls(target, body)) == len(parts(history, Call))
        assert len(rules.tools(body)) == len(NAMES)
        # Each result is sent once: as the answer to a call, or as text.
        sent = json.dumps(body)
        answers = len(rules.results(target, body)) - sent.count("no result was recorded")
        assert answers + sent.count("an earlier tool call") == len(parts(history, Result))


@settings(max_examples=80)
@given(HISTORIES)
def test_adding_a_turn_leaves_earlier_ones_alone(history):
    history = [OPENING, *history]
    for target in rules.TARGETS:
        whole = request(history, target)
        for length in range(1, len(history)):
            assert_extends(target, request(history[:length], target), whole)


@settings(max_examples=40)
@given(HISTORIES)
def test_whole_messages_are_settled_once_the_model_has_answered(history):
    reply = Turn("assistant", (Text("So."),))
    settled = [*history, OPENING, reply, OPENING]
    for target in rules.TARGETS:
        earlier = rules.messages(request(settled, target))
        later = rules.messages(request([*settled, reply, *history], target))
        assert later[: len(earlier)] == earlier


@settings(max_examples=40)
@given(HISTORIES)
def test_stand_ins_lead_back_and_saving_changes_nothing(history):
    transcript = Transcript(turns=tuple(history), tools=TOOLS)
    assert read_transcript(encode_transcript(transcript)) == transcript
    for target in rules.TARGETS:
        projection = project(transcript, target, "model")
        sent = rules.calls(target, json.loads(projection.encode()))
        for call, wire in zip(parts(history, Call), sent, strict=True):
            assert projection.names.get(wire.name, wire.name) == call.name
            assert not call.id or projection.ids.get(wire.id, wire.id) == call.id


TWO_CALLS = chat(user(), calling("a", "b"), answer("a"), answer("b"))


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda m: m[2]["content"].pop(), "unanswered call"),
        (lambda m: m[1]["content"].pop(), "orphan result"),
        (lambda m: m[2]["content"].insert(0, {"type": "text", "text": "x"}), "unanswered call"),
        (lambda m: m.append({"role": "user", "content": [m[2]["content"].pop()]}), "several"),
        (lambda m: m[1]["content"][0].update(id="f.x:0"), "illegal id"),
        (lambda m: m[1]["content"][0].update(id="b"), "shared id"),
        (lambda m: m[1]["content"][0].update(name="a.b"), "illegal name"),
        (lambda m: m[1]["content"][0].update(input=[1]), "no object"),
        (lambda m: m.pop(0), "speak first"),
    ],
)
def test_the_rules_catch_a_spoiled_request(spoil, complaint):
    body, _ = run(TWO_CALLS, "anthropic")
    rules.check_rules("anthropic", body)
    spoil(body["messages"])
    with pytest.raises(AssertionError, match=complaint):
        rules.check_rules("anthropic", body)


@pytest.mark.parametrize("target", rules.TARGETS)
def test_the_sdk_types_catch_a_bad_nested_value(target):
    body, _ = run(TWO_CALLS, target)
    check_request(target, body)
    rules.calls(target, body)[0].whole["unheard_of"] = 1
    with pytest.raises(AssertionError, match="refuse"):
        check_request(target, body)


def test_the_append_only_check_catches_a_rewritten_turn():
    earlier, _ = run(TWO_CALLS, "anthropic")
    later = copy.deepcopy(earlier)
    assert_extends("anthropic", earlier, later)
    later["messages"][1]["content"][0]["id"] = "renumbered"
    with pytest.raises(AssertionError):
        assert_extends("anthropic", earlier, later)
