"""How a stream ends, and what that makes of its calls."""

import pytest

from tests.support.engine import DONE, Run, replay, toolbox, wrap
from tests.support.streams import DIALECTS, Call, chunk, entry, streamed, whole

PAY = Call("pay", '{"n":10}')
CUT = "truncated_arguments"

# For each dialect: reason -> `finish`. "eof" is a reason that is not known to be clean.
REASONS = {
    "openai-chat": {
        "stop tool_calls function_call": "complete",
        "length": "length",
        "content_filter": "filtered",
        "error": "error",
        "novel": "eof",
    },
    "openai-responses": {
        "completed": "complete",
        "max_output_tokens": "length",
        "content_filter": "filtered",
        "failed": "error",
        "cancelled": "aborted",
        "novel": "eof",
    },
    "anthropic": {
        "tool_use end_turn stop_sequence": "complete",
        "max_tokens model_context_window_exceeded": "length",
        "refusal": "filtered",
        "schema_enforcement_failed": "error",
        "pause_turn novel": "eof",
    },
    "gemini": {
        "STOP": "complete",
        "MAX_TOKENS": "length",
        "SAFETY RECITATION PROHIBITED_CONTENT": "filtered",
        "MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL": "error",
        "CONTINUATION OTHER": "eof",
    },
    "bedrock-converse": {
        "tool_use end_turn": "complete",
        "max_tokens model_context_window_exceeded": "length",
        "guardrail_intervened content_filtered": "filtered",
        "malformed_tool_use malformed_model_output": "error",
        "novel": "eof",
    },
    "ollama-native": {"stop": "complete", "length": "length", "novel": "eof"},
    "cohere-v2": {
        "TOOL_CALL COMPLETE": "complete",
        "MAX_TOKENS": "length",
        "ERROR TIMEOUT": "error",
        "NOVEL": "eof",
    },
    "gemini-interactions": {
        "requires_action completed": "complete",
        "incomplete budget_exceeded requires_continuation": "length",
        "failed": "error",
        "cancelled": "aborted",
        "idle novel": "eof",
    },
}
TWO_LAST_EVENTS = ("openai-chat", "anthropic", "bedrock-converse")
VOUCHING = ("openai-responses", "gemini")


@pytest.mark.parametrize("build", [streamed, whole])
@pytest.mark.parametrize("dialect", REASONS)
def test_each_finish_reason(dialect, build):
    calls = [PAY, Call("pay", "10", "call_2"), Call("ping", "{}", "call_3")]
    for reasons, finish in REASONS[dialect].items():
        expected = ["ok", "ok", "ok"]
        if finish != "complete" and dialect not in VOUCHING:
            expected = ["ok", CUT, CUT]
        if finish in ("filtered", "error", "aborted"):
            expected = ["voided" if verdict == "ok" else verdict for verdict in expected]
        for reason in reasons.split():
            run = replay(build(dialect, calls, finish=reason))
            assert (run.end["finish"], run.verdicts) == (finish, expected), reason
            assert run.end["rejected"] == 3 - expected.count("ok")


@pytest.mark.parametrize(
    ("text", "tail", "verdict"),
    [
        ('{"n":1}', [], "ok"),
        ('{"n":1}', [DONE], "ok"),
        ('{"n":1', [DONE], CUT),
        ('{"n":1', [chunk(finish="tool_calls")], CUT),
        ("[1]", [DONE], CUT),
        ("10", [], CUT),
        ("10", [chunk(finish="tool_calls")], "ok"),
        ("{}", [DONE], "ok"),
        ("{}", [], CUT),
        ("{}", [chunk(finish="length"), DONE], CUT),
        ("", [DONE], CUT),
        ("", [chunk(finish="tool_calls")], "ok"),
        ("", [chunk(finish="length"), chunk(finish="stop")], CUT),
        ("1", [chunk(finish="stop"), chunk(entry(0, text="0")), DONE], CUT),
        ('{"n":1}', [chunk(refusal="No."), chunk(finish="stop")], "voided"),
        ('{"n":1}', [chunk(finish="tool_calls"), {"error": {"message": "x"}}], "voided"),
        ('{"n":1}', [{"choices": [{"index": 0, "error": {"message": "x"}}]}], "voided"),
        ("{]", [{"error": {"message": "x"}}], "invalid_json"),
    ],
)
def test_what_follows_a_chat_call(text, tail, verdict):
    assert replay([chunk(entry(0, "a", "pay", text)), *tail]).verdicts == [verdict]


def test_free_text_needs_a_clean_finish():
    call = Call("sh", '{"looks":"closed"}', free_text=True)
    assert replay(streamed("openai-chat", [call], finish="length")).verdicts == [CUT]


def unfinished(dialect):
    """A whole call, and no finish reason."""
    return streamed(dialect, [PAY])[: -2 if dialect in TWO_LAST_EVENTS else -1]


@pytest.mark.parametrize(
    ("dialect", "event", "finish"),
    [
        ("openai-chat", {"error": {"message": "x"}}, "error"),
        ("openai-responses", {"type": "error", "code": "x", "message": "x"}, "error"),
        ("openai-responses", {"type": "error", "error": {"message": "x"}}, "error"),
        ("openai-responses", {"type": "response.refusal.done", "refusal": "No."}, "filtered"),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error"}}, "error"),
        ("gemini", {"error": {"code": 503}}, "error"),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, "filtered"),
        ("bedrock-converse", {"throttlingException": {"message": "x"}}, "error"),
        ("ollama-native", {"error": "x"}, "error"),
        ("cohere-v2", {"type": "message-end", "delta": {"error": "x"}}, "error"),
        ("gemini-interactions", {"event_type": "error", "error": {"code": "x"}}, "error"),
        ("gemini-interactions", {"event_type": "error"}, "error"),
        ("gemini-interactions", {"error": {"code": 503}}, "error"),
        ("gemini-interactions", {"event_type": "interaction.cancelled"}, "aborted"),
    ],
)
def test_an_error_or_a_refusal_voids_whole_calls(dialect, event, finish):
    run = replay([*unfinished(dialect), event])
    assert (run.verdicts, run.end["finish"]) == (["voided"], finish)


@pytest.mark.parametrize("dialect", REASONS)
def test_endings_that_are_not_the_providers(dialect):
    def started():
        run = Run(idle_seconds=10).feed(wrap(unfinished(dialect), end=False), time=1000)
        assert run.envelopes == []
        return run

    ended = {
        ("ok", "eof"): started().close(),
        ("voided", "timeout"): started().expire(11_000),
        ("voided", "aborted"): replay(unfinished(dialect), end="abort"),
    }
    for (verdict, finish), run in ended.items():
        assert (run.verdicts, run.end["finish"]) == ([verdict], finish)


@pytest.mark.parametrize("dialect", [d for d in DIALECTS if d != "gemini"])
def test_a_terminal_event_releases_the_calls_at_once(dialect):
    for build in (streamed, whole):
        run = Run().feed(wrap(build(dialect, [PAY]), end=False))
        assert (run.verdicts, run.engine.open_streams) == (["ok"], 0)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_after_await_end_only_end_releases_the_calls(dialect):
    for end, verdict in [(True, "ok"), ("abort", "voided")]:
        *records, last = wrap(streamed(dialect, [PAY]), end=end, await_end=True)
        run = Run().feed(records, time=1000).expire(60_000)
        assert run.envelopes == []
        assert run.feed([last]).verdicts == [verdict]
    assert Run().feed(records).close().verdicts == ["voided"]
    assert Run().feed(records, time=1000).expire(601_000).verdicts == ["voided"]


def test_each_choice_has_its_own_finish_and_calls_come_by_choice():
    second, first = (chunk(entry(0, "a", "f", "{}"), choice=n) for n in (1, 0))
    run = replay([second, first, chunk(finish="content_filter", choice=1), chunk(finish="stop")])
    assert [(call["choice"], call["index"]) for call in run.calls] == [(0, 0), (1, 0)]
    assert run.verdicts[0] == "ok" != run.verdicts[1]


TOOLS = toolbox(
    pay={"type": "object", "properties": {"n": {"type": "integer"}}}, ping={"type": "object"}
)


@pytest.mark.parametrize(
    ("call", "change", "verdict"),
    [
        (PAY, {}, "ok"),
        (Call("ping", ""), {}, "ok"),
        (PAY, {"numbered": False}, "unverified"),
        (PAY, {"tools": None}, "unverified"),
        (PAY, {"finish": "length"}, "unverified"),
        (Call("pay", ""), {}, "unverified"),
        (Call("pay", "{}"), {}, "unverified"),
        (Call("pay", "null"), {}, "unverified"),
        (Call("pay", '"{}"'), {}, "unverified"),
        (Call("pay", '{"n":"x"}'), {"numbered": False}, "schema_violation"),
    ],
)
def test_strict_rejects_whatever_rests_on_trust(call, change, verdict):
    events = streamed("openai-chat", [call], finish=change.get("finish"))
    records, tools = wrap(events, numbered=change.get("numbered", True)), change.get("tools", TOOLS)
    assert Run(tools=tools, strict=True).feed(records).verdicts == [verdict]
    assert Run(tools=tools).feed(records).verdicts == [verdict.replace("unverified", "ok")]


def test_a_streams_tools_win_unless_that_is_switched_off():
    records = wrap(streamed("anthropic", [PAY]), tools=toolbox(other={"type": "object"}))
    assert Run(tools=TOOLS).feed(records).verdicts == ["unknown_tool"]
    call = Run(tools=TOOLS, stream_tools=False).feed(records).call
    assert (call["status"], call["validated"], bool(call["schema"])) == ("ok", True, True)
    assert Run(stream_tools=False).feed(records).call["validated"] is False
    unusable = wrap(streamed("anthropic", [PAY]), tools=7)
    assert Run(tools=TOOLS).feed(unusable).verdicts == ["invalid_schema"]
