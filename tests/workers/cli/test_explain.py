import json

import pytest

from tests.support import provider_replies as replies
from tests.support.command_line import toolwire
from tests.support.provider_replies import Reply

EXAMPLE = ("examples/gateway.jsonl", "--tools", "examples/tools.json")


def wrapped(events):
    return [f'{{"stream":"s","seq":{seq},"data":{event}}}' for seq, event in enumerate(events)]


def chunk(entry=None, finish=None):
    delta = {"tool_calls": [entry]} if entry else {}
    return json.dumps({"id": "r", "choices": [{"delta": delta, "finish_reason": finish}]})


def story(lines, *flags):
    outcome = toolwire("explain", "-", *(flags or ("--stream", "s")), stdin="\n".join(lines))
    return [" ".join(line.split()) for line in outcome.out.splitlines()]


def test_a_stream_is_found_by_its_name_its_call_or_its_envelope():
    (call,) = [c for c in toolwire("replay", *EXAMPLE).calls if c["stream"] == "req-2"]
    asked = [("--stream", "req-2"), ("--call", "toolu_02"), ("--call", call["id"])]
    first, *others = (toolwire("explain", *EXAMPLE, *question) for question in asked)
    assert others == [first, first]
    assert (first.status, first.err) == (0, "")
    assert "coerced_number at /timeoutMs" in first.out
    assert "req-1" not in first.out


def test_a_merge_decision_is_told_at_the_line_that_caused_it():
    told = story(
        [
            chunk({"index": 0, "id": "a", "function": {"name": "f", "arguments": '{"x":1}'}}),
            chunk({"index": 0, "id": "b", "function": {"name": "g", "arguments": '{"y":'}}),
            chunk({"index": 0, "function": {"arguments": "2,}"}}, "tool_calls"),
        ],
        *("--call", "b"),
    )
    assert told[0] == "stream r: openai-chat, lines 1 to 3, not numbered, so a loss would not show"
    assert told[2:6] == [
        "line 1 call 0 begins as f, id a",
        'line 1 call 0 fragment `{"x":1}`',
        "line 2 call 1 begins as g, id b",
        'line 2 call 1 fragment `{"y":`',
    ]
    assert told[6].startswith("line 2 call 1 index_reused: ")
    assert {"call 1, g: ok", 'original {"y":2,}', 'arguments {"y":2}'} <= set(told)


def test_order_repeats_and_losses_are_told():
    a, b, c, d, *rest = wrapped(replies.anthropic_events(Reply([("f", '{"amount":100000}')])))
    told = story([a, c, b, b, d, *rest[:2], *rest[3:]])
    assert told[2:5] == [
        "line 2 held back: the record with seq 1 has not come",
        "line 3 the gap is over, and the held records follow",
        "line 4 a repeat of an earlier record, dropped",
    ]
    assert "call 0, f: rejected" in told
    assert any(line.startswith("error lost_events: ") and "record 6" in line for line in told)


def test_arguments_that_come_whole_are_shown():
    told = story([replies.anthropic_whole(Reply([("f", '{"a":1}')]))], "--stream", "msg_1")
    assert any(line.endswith('fragment `{"a":1}`') for line in told)


def test_a_long_story_is_shortened_unless_asked_for_in_full():
    text = json.dumps({"code": "x" * 7000})
    lines = wrapped(replies.anthropic_events(Reply([("f", text)])))
    short, full = story(lines), story(lines, "--stream", "s", "--full")
    shown = sum(" fragment `" in line for line in short)
    assert shown < 200
    assert f"... {len(replies.fragments(text)) - shown} more fragments (see --full)" in short
    assert "".join(line.split("`")[1] for line in full if " fragment `" in line) == text


def test_control_characters_stay_text():
    entry = {
        "index": 0,
        "id": "\x1b[2J",
        "function": {"name": "\x1b]0;x\x07", "arguments": "\n\ud800"},
    }
    out = toolwire("explain", "-", "--stream", "r", stdin=chunk(entry)).out
    assert "\\x1b]0;x\\x07" in out
    assert all(line.isprintable() for line in out.split("\n"))


def test_an_unreadable_line_is_named_and_the_story_still_told():
    lines = wrapped(replies.anthropic_events(Reply([("f", "{}")])))
    outcome = toolwire("explain", "-", "--stream", "s", stdin="\n".join([*lines, '{"str']))
    assert (outcome.status, "call 0, f: ok" in outcome.out) == (1, True)
    assert outcome.err.startswith(f"<stdin>:{len(lines) + 1}: ")


@pytest.mark.parametrize(
    ("flags", "status", "complaint"),
    [
        (("--stream", "req-9"), 1, "no stream 'req-9'; the first streams there: req-"),
        (("--call", "x"), 1, "call_01"),
        ((), 2, "either --stream or --call"),
        (("--stream", "a", "--call", "b"), 2, "either --stream or --call"),
    ],
)
def test_what_cannot_be_explained(flags, status, complaint):
    outcome = toolwire("explain", *EXAMPLE, *flags)
    assert (outcome.status, outcome.out) == (status, "")
    assert complaint in outcome.err
