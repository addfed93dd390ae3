"""A call in text beside real ones, under each ending, and at the limits."""

import pytest

import toolwire
from tests.support.engine import Run, replay, toolbox, wrap
from tests.support.streams import chunk
from tests.support.text_calls import (
    HERMES,
    HERMES_TIDE,
    JSON,
    PAID,
    SAYING,
    TIDE,
    TOOLS,
    WRITTEN,
    chat,
    cut,
    responses,
    run,
)

REAL_TIDE = ("get_tide", '{"port": "Leith"}')


def hermes(arguments):
    return f'<tool_call>{{"name": "pay", "arguments": {arguments}}}</tool_call>'


def test_it_comes_after_the_real_calls_which_do_not_move():
    both, alone = run(HERMES, calls=[REAL_TIDE]), run(calls=[REAL_TIDE])
    assert both.runnable == [TIDE, PAID]
    assert both.calls[0] == alone.call and both.calls[1]["index"] == 1


def test_another_version_of_a_call_is_not_recovered():
    assert run(HERMES, calls=[("pay", '{"cents": 25}')]).verdicts == ["ok", "call_in_text"]
    assert run(HERMES, calls=[("", JSON)]).verdicts == ["missing_name", "call_in_text"]
    assert (
        run(HERMES + hermes('{"cents": 1}'), calls=[("pay", "")]).verdicts == ["call_in_text"] * 2
    )
    assert run(HERMES + HERMES).verdicts == ["ok", "call_in_text"]
    assert run(f"{HERMES}\nPaid.\n{HERMES_TIDE}").verdicts == ["call_in_text"] * 2


def test_a_call_inside_a_broken_one_is_not_recovered():
    text = f'<tool_call>{{"name": "get_tide", "arguments": {{"port": "say "hi" {HERMES}'
    assert run(text).verdicts and not run(text).runnable
    text = f"<function=get_tide><parameter=port>a</function> b {HERMES}"
    assert run(reasoning=text).verdicts == ["call_in_text"]


def test_the_start_of_a_real_call_may_leak():
    assert run('<tool_call>\n{"name": "pay", "argu', calls=[("pay", JSON)]).verdicts == ["ok"]
    cut_off = run('<tool_call>\n{"name": "pay", "argu', calls=[("pay", JSON)], finish="length")
    assert cut_off.verdicts == ["ok", "call_in_text"]


@pytest.mark.parametrize(
    "text", [JSON, "<parameter=cents>\n5\n</parameter>", "<arg_key>to</arg_key><arg_value>Ann"]
)
def test_arguments_with_no_name_reject_the_empty_call_that_takes_them(text):
    assert run(text, calls=[("pay", "{}"), ("get_tide", "{}")]).verdicts == ["call_in_text", "ok"]


def test_an_empty_call_stands_beside_the_echo_of_another():
    assert run(HERMES, calls=[("pay", "{}"), ("pay", JSON)]).verdicts == ["ok", "ok"]


def test_reasoning_that_may_have_meant_its_call():
    assert run("Paying now.", reasoning=HERMES).verdicts == ["call_in_text"]
    assert run(reasoning=f"{HERMES}\nNow wait.").verdicts == ["call_in_text"]
    assert run(reasoning=f"{HERMES}\nOr rather", finish="length").calls == []


@pytest.mark.parametrize("name", ["pay", "functions.pay", "functions.functions.pay"])
def test_a_strict_tool_is_never_recovered(name):
    text = HERMES_TIDE + HERMES.replace("pay", name)
    assert run(text, strict_tools=("pay",)).verdicts == ["ok", "call_in_text"]
    assert run(text, strict=True).verdicts == ["call_in_text"] * 2


@pytest.mark.parametrize(
    ("text", "finish", "verdict"),
    [
        (HERMES, "length", "ok"),
        (hermes("{}"), "stop", "ok"),
        (hermes("{}"), "length", "truncated_arguments"),
        (HERMES, "content_filter", "voided"),
        (HERMES.replace("pay", "steal"), "stop", "unknown_tool"),
        (hermes('{"cents": "many"}'), "stop", "schema_violation"),
        (hermes('{"tags": %s}' % ("[" * 127 + "]" * 127)), "stop", "ok"),
        (hermes('{"tags": %s}' % ("[" * 128 + "]" * 128)), "stop", "depth_exceeded"),
        ("[pay(tags=%s)]" % ("[" * 5000 + "]" * 5000), "stop", "depth_exceeded"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_recovered_call_is_judged_like_any_other(text, finish, verdict):
    assert run(text, finish=finish).verdicts == [verdict]


def test_an_abort_or_a_loss_stops_it():
    settings = {"tools": TOOLS, "text_calls": "recover"}
    assert replay(chat(HERMES)[:-1], end="abort", **settings).verdicts == ["voided"]
    records = wrap(chat([HERMES[:-16], "0", HERMES[-16:]]))
    del records[1]
    assert Run(**settings).feed(records).close().verdicts == ["lost_events"]


def test_text_with_two_accounts_or_of_two_responses_is_not_recovered():
    settings = {"tools": TOOLS, "text_calls": "recover"}
    events = list(responses([HERMES.replace("250", "25")], False, whole=HERMES))
    assert replay(events, **settings).verdicts == ["call_in_text"]
    first, second = (list(SAYING["anthropic"]([text], False)) for text in (HERMES, HERMES_TIDE))
    assert replay(first[:3] + second, **settings).verdicts == ["call_in_text"] * 2


def test_an_earlier_turn_of_a_timeline_is_not_read_again():
    said = {"type": "model_output", "content": [{"type": "text", "text": HERMES}]}
    asked = {"type": "user_input", "content": [{"type": "text", "text": "Thanks."}]}
    whole = {"object": "interaction", "id": "r1", "status": "completed"}
    assert replay([{**whole, "steps": [asked, said]}], tools=TOOLS).verdicts == ["call_in_text"]
    assert replay([{**whole, "steps": [said, asked]}], tools=TOOLS).calls == []


def test_text_whose_start_came_before_the_tools_is_not_recovered():
    records = wrap(chat(["```\n", HERMES]))
    records[1]["tools"] = TOOLS
    assert Run(text_calls="recover").feed(records).close().verdicts == ["call_in_text"]


def test_a_free_text_tool_is_not_recovered():
    tools = [{"type": "custom", "name": "pay"}]
    assert run(HERMES, tools=tools).verdicts == ["call_in_text"]


def test_it_counts_as_the_call_that_a_finish_reason_announces():
    result = run(HERMES, finish="tool_calls", text_calls="reject")
    assert result.end["finish"] == "complete" and "missing_call" not in result.notes
    assert "missing_call" in run(f"`{HERMES_TIDE}`", finish="tool_calls").notes


def test_the_id_does_not_depend_on_the_schema():
    tools = toolbox(pay={"properties": {"to": {"type": "string"}, "cents": {"type": "string"}}})
    assert run(WRITTEN["glm"], tools=tools).call["id"] == run(WRITTEN["glm"]).call["id"]


@pytest.mark.parametrize("count", [3, 50])
def test_it_counts_towards_the_calls_of_a_stream(count):
    calls = [hermes(f'{{"cents": {cents}}}') for cents in range(count)]
    assert run(calls[:2], calls=[REAL_TIDE], max_calls_per_stream=3).verdicts == ["ok"] * 3
    result = run(calls, calls=[REAL_TIDE], max_calls_per_stream=3)
    assert len(result.calls) == 3 and not result.runnable
    assert result.end["finish"] == "error" and "max_calls_per_stream" in result.end["reason"]


@pytest.mark.parametrize("size", [1100, 100_000])
def test_a_call_over_the_size_limit_is_not_kept(size):
    engine = Run(tools=TOOLS, text_calls="recover", max_argument_bytes=1000)
    for record in wrap(chat(cut(hermes(f'{{"to": "{"x" * size}"}}'), 1000)), numbered=False):
        assert engine.feed([record]).engine.buffered_bytes < 16_000
    assert engine.verdicts == ["arguments_too_large"]


def test_a_long_call_is_counted_and_prose_is_let_go_of():
    def held(text):
        events = [chunk(content=piece) for piece in cut(text, 500)]
        return Run(tools=TOOLS).feed(wrap(events, end=False, numbered=False)).engine.buffered_bytes

    prose = "The <tool_call> tag, {braces} and [lists].\n" * 3000
    call = hermes(f'{{"to": "{"x" * 100_000}"}}')
    assert held(prose) < 10_000 and held(call[:-20]) > 100_000 and held(call + prose) > 100_000
    assert run(prose + call).runnable == [("pay", {"to": "x" * 100_000})]


def test_the_library_takes_the_setting():
    call, _ = toolwire.parse(chat(HERMES)[:-1], tools=TOOLS)
    assert call.error.code == "call_in_text"
    settings = toolwire.Settings(text_calls="recover")
    call, _ = toolwire.parse(chat(HERMES)[:-1], tools=TOOLS, settings=settings)
    assert (call.call.name, call.call.arguments) == PAID
