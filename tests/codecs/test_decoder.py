"""The one decoder of arguments: exact, bounded, and indifferent to where text is cut."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import strategies
from tests.support.engine import dumps, replay, same
from tests.support.streams import DIALECTS, FRAGMENTED, Call, streamed, whole
from toolwire_codecs.json.arguments import ArgumentDecoder
from toolwire_codecs.json.values import decode

EXACT = [
    '{"n":1.10,"e":1E+400,"z":-0,"f":0.1000000000000000055511151231257827}',
    '{"n":%s}' % ("9" * 4000),
    '{"s":"\\u00e9é\\/\\ud83d\\ude00\\u0000"}',
    '{"b":1,"a":2,"b":1}',
    '{"__proto__":{"$ref":"#"},"_raw":null}',
]
REFUSED = {
    '{"n":NaN}': "invalid_json",
    '{"n":-Infinity}': "invalid_json",
    '{"n":01}': "invalid_json",
    '{"a":1,"a":2}': "invalid_json",
    '{"a":1,"\\u0061":true}': "invalid_json",
    '{"o":[{"a":[1],"a":[2]}]}': "invalid_json",
    '{"s":"\\ud83d"}': "invalid_json",
    '{"s":"\\ude00x"}': "invalid_json",
    '{"n":%s}' % ("9" * 5000): "invalid_json",
    '{"n":1e%s}' % ("9" * 30): "invalid_json",
    '{"a":' * 5000 + "1" + "}" * 5000: "depth_exceeded",
}
# These are no JSON, so they cannot stand as a value inside an event.
ONLY_AS_TEXT = ('{"n":NaN}', '{"n":-Infinity}', '{"n":01}')


def every_form(text):
    for dialect in DIALECTS:
        if dialect in FRAGMENTED or text not in ONLY_AS_TEXT:
            yield streamed(dialect, [Call("f", text)], size=max(3, len(text) // 7))
        if text not in ONLY_AS_TEXT:
            yield whole(dialect, [Call("f", text)])


@pytest.mark.parametrize("text", EXACT, ids=lambda text: text[:20])
def test_every_literal_is_kept_as_it_was_spelled(text):
    for events in every_form(text):
        assert b'"arguments":%b}' % text.encode() in replay(events).encoded[0]


@pytest.mark.parametrize("text", REFUSED, ids=lambda text: text[:20])
def test_a_refused_value_rejects_its_call_and_not_its_record(text):
    assert decode(text, 128).code == REFUSED[text]
    for events in every_form(text):
        run = replay(events)
        assert (run.verdicts, run.letters) == ([REFUSED[text]], [])


@pytest.mark.parametrize("dialect", FRAGMENTED)
def test_a_character_split_between_events_is_put_together(dialect):
    halves = streamed(dialect, [Call("f", '{"s":"\ud83d\ude00"}')], size=1)
    assert replay(halves).runnable == [("f", {"s": "😀"})]
    assert replay(streamed(dialect, [Call("f", '{"s":"\ud83d"}')])).verdicts == ["invalid_json"]


def test_brackets_in_strings_are_not_depth():
    assert decode(dumps(["\\", '"' + "[" * 500]), 1).value == ["\\", '"' + "[" * 500]


@settings(max_examples=60)
@given(strategies.objects, st.integers(1, 4))
def test_an_object_is_closed_at_its_last_character_and_not_before(value, size):
    text, decoder = dumps(value), ArgumentDecoder(128, 10_000)
    for at in range(0, len(text), size):
        assert not decoder.structure.closed and not decoder.structure.broken
        decoder.feed(text[at : at + size])
    assert decoder.structure.closed
    assert same(decode(decoder.text(), 128).value, value)


@pytest.mark.parametrize(
    ("piece", "code"), [("[" * 10, "depth_exceeded"), (" " * 100, "arguments_too_large")]
)
def test_buffering_stops_while_the_text_still_comes(piece, code):
    decoder = ArgumentDecoder(128, 100_000)
    for _ in range(5000):
        decoder.feed(piece)
    assert decoder.buffered_bytes < 5000
    assert decoder.text().code == code


@pytest.mark.parametrize("character", ["a", "é", "😀"])
def test_the_size_limit_counts_bytes_exactly(character):
    text = f'"{character * 300}"'
    events = streamed("anthropic", [Call("f", text)], size=7)
    size = len(text.encode())
    assert replay(events, max_argument_bytes=size).verdicts == ["ok"]
    assert replay(events, max_argument_bytes=size - 1).verdicts == ["arguments_too_large"]
