"""A body gives the same envelopes wherever it is cut, and a torn one gives no `ok` call."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolwire
from tests.support import provider_replies as replies
from tests.support.providers import sse
from toolwire.library import intake
from toolwire_codecs.framing import Framer

ARGUMENTS = {"text": 'é🌧 \\ "}" data: {', "n": [1, {"m": 2}]}
REPLY = replies.Reply([("f", json.dumps(ARGUMENTS, ensure_ascii=False))])
CHAT = [
    json.dumps(json.loads(e), ensure_ascii=False) for e in list(replies.chat_events(REPLY))[:-1]
]
GEMINI = list(replies.gemini_events(REPLY))
CHAT_SSE = b"".join(sse([*CHAT, "[DONE]"]))
ANTHROPIC_SSE = b"".join(sse(replies.anthropic_events(REPLY)))
BODIES = {
    "sse": CHAT_SSE,
    "named events": ANTHROPIC_SSE,
    "crlf": ANTHROPIC_SSE.replace(b"\n", b"\r\n"),
    "cr": CHAT_SSE.replace(b"\n", b"\r"),
    "mark and comments": b"\xef\xbb\xbf: at 10:30\n\n" + CHAT_SSE + b": bye\n",
    "no last blank line": ANTHROPIC_SSE.rstrip(),
    "json lines": "\n".join([*CHAT, "[DONE]"]).encode(),
    "array": ("[" + ",\r\n".join(GEMINI) + "]").encode(),
    "whole": json.dumps(json.loads(replies.anthropic_whole(REPLY)), indent=2).encode(),
}


def outcome(source):
    try:
        return list(toolwire.parse(source)), None
    except toolwire.UnreadableEventError as error:
        return error.envelopes, str(error)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_byte_by_byte_is_the_same_as_whole(body):
    whole = list(toolwire.parse(body))
    assert (whole[0].call.arguments, whole[1].finish) == (ARGUMENTS, "complete")
    assert list(toolwire.parse(body[n : n + 1] for n in range(len(body)))) == whole


@settings(max_examples=150)
@given(st.sampled_from(list(BODIES.values())), st.data())
def test_cuts_never_matter_even_in_a_torn_body(body, data):
    body = body[: data.draw(st.integers(0, len(body)))]
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)), max_size=12)))
    chunks = [body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    assert outcome(chunks) == outcome(body)


def test_a_torn_tail_is_a_lost_event_though_the_arguments_are_closed():
    start = ANTHROPIC_SSE.index(b"event: message_delta")
    for end in range(start + 1, ANTHROPIC_SSE.index(b"\n\n", start)):
        (call, last), problem = outcome(ANTHROPIC_SSE[:end])
        assert call.error.code == "lost_events", ANTHROPIC_SSE[start:end]
        assert "stops in the middle of an event" in problem
        assert last.diagnostics[-1] == toolwire.Diagnostic("unreadable_event", "", problem)


@pytest.mark.parametrize("body", [CHAT_SSE, ANTHROPIC_SSE])
def test_lines_without_their_ends(body):
    lines = body.splitlines()
    assert outcome(lines) == outcome(filter(None, lines)) == outcome(body)


@pytest.mark.parametrize(
    "damage",
    [
        b'data: {"choices":[{"del\n\n',
        b"data: \xff\n\n",
        b'data: {},"end":true,"x":{}\n\n',
        b"?\n\n",
    ],
)
def test_a_damaged_event_is_named_and_spoils_the_calls(damage):
    chunks = list(sse([*CHAT, "[DONE]"]))
    (call, _), problem = outcome([*chunks[:3], damage, *chunks[3:]])
    assert call.error.code == "lost_events"
    number = 5 if damage.startswith(b"data: {}") else 4  # `{}` is an event, though of no use
    assert problem.startswith(f"event {number} of the response is unreadable")


@pytest.mark.parametrize("source", [b"<html>Bad Gateway</html>", "hello", [1], [{"a": 1}], b"[1]"])
def test_what_is_no_response_is_an_error(source):
    with pytest.raises(toolwire.UnreadableEventError, match="event 1 "):
        list(toolwire.parse(source))


def test_an_endless_event_is_not_buffered(monkeypatch):
    monkeypatch.setattr(intake, "Framer", lambda: Framer(1000))
    _, problem = outcome([b'data: {"x":"', *[b"x" * 100] * 50])
    assert "over the limit of 1,000 bytes" in problem


@pytest.mark.parametrize("ending", ["close", "abort"])
@pytest.mark.parametrize("broken", [None, 1, 40, 500])
def test_input_that_waits_gives_what_input_read_at_once_gives(ending, broken):
    reply = replies.Reply([("f", json.dumps({"text": "word " * 800}))])
    events = list(replies.chat_events(reply))[:-1]
    assert sum(map(len, events)) > 64_000  # more than may wait
    items = [json.loads(e) if n % 7 == 3 else b"".join(sse([e])) for n, e in enumerate(events)]
    if broken:
        items[broken] = b'data: {"choices":[{"delta":{"tool_calls":7}}]}\n\n'

    def run(progress):
        parser = toolwire.Parser(progress=progress)
        for item in items:
            fed = bytearray(item) if isinstance(item, bytes) else dict(item)
            parser.feed(fed)
            fed.clear()  # the caller may use it again
        try:
            return getattr(parser, ending)()
        except toolwire.UnreadableEventError as error:
            assert str(error).startswith(f"event {broken + 1} ")
            return error.envelopes

    call, end = run(progress=False)
    assert [call, end] == [each for each in run(progress=True) if each.kind != "progress"]
    assert (call.status == "ok") == (ending == "close" and not broken)


def test_little_input_waits_when_text_and_objects_take_turns():
    parser = toolwire.Parser()
    event = {"id": "a", "choices": [{"index": 0, "delta": {"content": "x" * 4000}}]}
    tracemalloc.start()
    try:
        for _ in range(500):
            parser.feed(event)
            parser.feed(b": keep-alive\n\n")
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 500_000
