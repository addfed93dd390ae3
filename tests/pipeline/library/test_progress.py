import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolwire
from tests.support import provider_replies as replies
from tests.support.provider_replies import Reply
from toolwire import progress
from toolwire_codecs.json.lexer import Lexer

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a"\\,:{}[] é\n', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("k}"), inner, max_size=3),
    max_leaves=6,
)


def fragment(text, index=0, name=None):
    entry = {"index": index, "function": {"name": name, "arguments": text}}
    entry["id"] = name and f"call_{index}"
    return {"id": "r", "choices": [{"delta": {"tool_calls": [entry]}}]}


def news(source, **options):
    envelopes = toolwire.parse(source, progress=True, **options)
    return [envelope for envelope in envelopes if envelope.kind == "progress"]


def test_an_argument_is_told_as_soon_as_it_is_complete_and_no_sooner():
    parser = toolwire.Parser(progress=True)
    steps = [fragment("", name="pay"), *map(fragment, ['{"to":"a', 'b"', ',"n":10', "00", "}"])]
    assert [[(e.event, e.key, e.preview) for e in parser.feed(step)] for step in steps] == [
        [("started", None, None)],
        [],
        [("argument", "to", '"ab"')],
        [],
        [],
        [("argument", "n", "1000")],
    ]


@settings(max_examples=150)
@given(
    st.dictionaries(st.text('k"\\:,é', max_size=4), VALUES, max_size=4),
    st.sampled_from([None, 1]),
    st.integers(1, 9),
)
def test_every_member_is_found_wherever_the_text_is_cut(arguments, indent, size):
    scanner = progress.MemberFinder()
    pieces = replies.fragments(json.dumps(arguments, indent=indent), size)
    found = [member for piece in pieces for member in scanner.feed(piece)]
    assert [(m.key, json.loads(m.preview)) for m in found] == list(arguments.items())
    assert all(member.length == len(member.preview) for member in found)


@pytest.mark.parametrize(
    "events",
    [
        replies.chat_events,
        replies.responses_events,
        replies.anthropic_events,
        replies.gemini_events,
        replies.bedrock_events,
    ],
)
def test_progress_comes_first_changes_nothing_and_cannot_be_run(events):
    reply = Reply([("f", '{"a":[1,{"b":2}],"c":null}'), ("g", "{}")])
    envelopes = list(toolwire.parse(events(reply), progress=True))
    assert [(e.index, e.tool, e.key) for e in envelopes[:4]] == [
        (0, "f", None),
        (0, "f", "a"),
        (0, "f", "c"),
        (1, "g", None),
    ]
    assert envelopes[4:] == list(toolwire.parse(events(reply)))
    for envelope in envelopes[:4]:
        fields = json.loads(toolwire.to_json(envelope))
        assert not fields.keys() & {"id", "status", "call", "arguments", "providers"}


@pytest.mark.parametrize(
    ("pieces", "keys"),
    [
        (["{}", '{"a":1}'], ["a"]),
        (['{"a":1}', '{"a":1}'], ["a"]),
        (['[{"a":1}]'], []),
        (['"{\\"a\\":1}"'], []),
        (['{"a":"\ud83c', '\udf27","b":"\ud83c"}'], ["a", "b"]),
        (['{"a":1,"b":', "[" * 600, "]" * 600, ',"c":2}'], ["a"]),
    ],
)
def test_odd_arguments(pieces, keys):
    told = news([fragment("", name="f"), *map(fragment, pieces)])
    assert [envelope.key for envelope in told] == [None, *keys]
    assert toolwire.to_json(told)


def test_restated_arguments_are_told_once():
    events = list(replies.responses_events(Reply([("f", '{"a":1,"b":2,"c":3}')])))
    assert [envelope.key for envelope in news(events[:3] + events[5:])] == [None, "a", "b", "c"]


def test_unread_progress_is_bounded_and_calls_are_not():
    whole = replies.chat_whole(Reply([("f", '{"a":1}')] * 30))
    limited = toolwire.Settings(max_progress_events=10)
    envelopes = list(toolwire.parse(whole, progress=True, settings=limited))
    assert [e.kind for e in envelopes] == ["progress"] * 10 + ["call"] * 30 + ["end"]
    assert (envelopes[0].index, envelopes[0].dropped, envelopes[1].dropped) == (25, 50, 0)


def test_a_long_argument_is_scanned_once_and_only_previewed(monkeypatch):
    scanned, scan = [], Lexer.marks
    monkeypatch.setattr(Lexer, "marks", lambda s, t: scanned.append(len(t)) or scan(s, t))
    text = json.dumps({"code": 'print("x")\n' * 60_000})
    _, told = news([fragment("", name="f"), *map(fragment, replies.fragments(text, 200))])
    assert sum(scanned) == len(text)
    assert (told.preview, told.length) == (text[9:1009], len(text) - 10)


def test_a_thousand_interleaved_calls_cost_a_fixed_number_of_looks_a_record(monkeypatch):
    looks, gather = [], progress._CallNews.gather
    monkeypatch.setattr(progress._CallNews, "gather", lambda *a: looks.append(1) or gather(*a))
    events = [fragment('{"a":', n, "f") for n in range(1000)]
    events += [fragment("1}", n) for n in range(1000)]
    told = news(events)
    assert sorted(e.index for e in told if e.key == "a") == list(range(1000))
    assert len(looks) < 20 * len(events)
