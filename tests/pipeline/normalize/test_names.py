"""Names that a chat template has left something on."""

import json

import pytest

from tests.support.one_call import chat_call, new_engine, send


def call(name, declared=("pay", "pay_all"), text="{}", **settings):
    tools = declared and [{"name": each, "input_schema": {"type": "object"}} for each in declared]
    return json.loads(send(new_engine(**settings), chat_call(text, name), tools))


@pytest.mark.parametrize(
    "sent",
    [
        *(" pay", "pay\n", "functions.pay", "functions.pay:12", "pay:0", "pay[ARGS]"),
        *("pay<|channel|>commentary", "pay<|channel|>analysis <|constrain|>json<|message|>"),
        *(" functions.pay:0<|tool_call_argument_begin|>", "pay\n</tool_call>", "pay<tool_call|>"),
        "pay<\uff5ctool\u2581sep\uff5c>",
    ],
)
def test_a_declared_name_is_found_and_hashed_as_it_was_sent(sent):
    envelope, unrepaired = call(sent), call(sent, names=False)
    assert (envelope["status"], envelope["call"]["name"]) == ("ok", "pay")
    assert envelope["providers"]["anthropic"]["name"] == "pay"
    assert [found["code"] for found in envelope["diagnostics"]] == ["repaired_name"]
    assert "original" not in envelope
    assert unrepaired["error"]["code"] == "unknown_tool"
    assert envelope["id"] == unrepaired["id"] != call("pay")["id"]


@pytest.mark.parametrize(
    "sent",
    ["Pay", "tools.pay", "pay:all", "pay all", "pay<|channel|>_all", "pay<|end|>pay_all", "pay<b>"],
)
def test_nothing_else_is_taken_off(sent):
    envelope = call(sent)
    assert (envelope["error"]["code"], envelope["call"]["name"]) == ("unknown_tool", sent)


def test_a_name_with_two_readings_or_none_stays():
    both = ("pay", "functions.pay")
    assert call("functions.pay", both)["call"]["name"] == "functions.pay"
    assert call("functions.pay:0", both)["error"]["code"] == "unknown_tool"
    assert call("functions.pay", None)["call"]["name"] == "functions.pay"


def test_a_rejected_call_goes_into_history_under_the_declared_name():
    envelope = call("functions.pay", text='{"a":')
    assert (envelope["status"], envelope["providers"]["anthropic"]["name"]) == ("rejected", "pay")


@pytest.mark.parametrize("declared", [None, ("pay",)])
@pytest.mark.parametrize(
    "rest",
    [
        *("<arg_key>a</arg_key><arg_value>1</arg_value>", "</arg_value>", "\n<parameter=a>1"),
        *('"><parameter name="a">1', '<\uff5cDSML\uff5cparameter name="a">1', "(a=1)"),
        *('<|channel|>commentary<|message|>{"a":1}', '{a:<|"|>x<|"|>}', '[ARGS]{"a":1}'),
    ],
)
def test_a_name_that_holds_arguments_is_rejected(rest, declared):
    assert "markup of arguments" in call("pay" + rest, declared)["error"]["message"]
    assert call("pay" + rest, None, names=False)["status"] == "ok"


@pytest.mark.parametrize("name", ["GET /pets/{id}", "Search (beta)", "a.b-c:d"])
def test_odd_names_pass_without_tools(name):
    assert call(name, None)["status"] == "ok"


def test_a_repaired_name_is_held_to_its_tools_strictness():
    tools = [{"name": "pay"}]
    line = send(new_engine(strict_tools=("pay",)), chat_call("{}", "functions.pay"), tools)
    assert json.loads(line)["error"]["code"] == "unverified"
