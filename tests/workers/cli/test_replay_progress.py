import json

from tests.support import provider_replies as replies
from tests.support.command_line import toolwire

LOG = "examples/gateway.jsonl"


def test_progress_only_adds_lines_and_each_comes_before_its_call():
    plain, told = toolwire("replay", LOG), toolwire("replay", LOG, "--progress")
    assert [e for e in told.envelopes if e["kind"] != "progress"] == plain.envelopes
    for call in plain.calls:
        earlier = told.envelopes[: told.envelopes.index(call)]
        news = [e for e in earlier if (e["stream"], e["kind"]) == (call["stream"], "progress")]
        own = [e for e in news if e["index"] == call["index"]]
        assert (own[0]["event"], own[0]["tool"]) == ("started", call["call"]["name"])
        if call["status"] == "ok":
            assert [e["key"] for e in own[1:]] == list(call["call"]["arguments"])


def test_the_limit_is_on_one_records_news():
    reply = replies.Reply([("f", '{"a":1}')] * 5)
    flags = ("replay", "--progress", "--max-progress-events", "2")
    streamed = toolwire(*flags, stdin="\n".join(replies.chat_events(reply))).envelopes
    whole = toolwire(*flags, stdin=replies.chat_whole(reply)).envelopes
    assert [e["kind"] for e in streamed] == ["progress"] * 10 + ["call"] * 5 + ["end"]
    assert [e["kind"] for e in whole] == ["progress"] * 2 + ["call"] * 5 + ["end"]
    assert whole[0]["dropped"] == 8


def test_a_name_that_is_used_again_starts_afresh():
    events = list(replies.anthropic_events(replies.Reply([("f", '{"long_name":12345678}')])))
    log = "\n".join(f'{{"stream":"s","data":{event}}}' for event in events * 2)
    told = toolwire("replay", "--progress", "--remember-seconds", "0", stdin=log).envelopes
    assert [e.get("event", e["kind"]) for e in told] == ["started", "argument", "call", "end"] * 2


def test_the_table_shows_progress_as_text():
    reply = replies.Reply([("f", json.dumps({"\x1b[2J": 1}))])
    out = toolwire("replay", "--progress", "--format", "table", stdin=replies.chat_whole(reply)).out
    rows = [line.split() for line in out.splitlines()]
    assert rows[1:3] == [
        ["chatcmpl-1", "f", "started"],
        ["chatcmpl-1", "f", "argument", "\\x1b[2J", "=", "1"],
    ]
