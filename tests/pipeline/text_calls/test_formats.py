"""Each format is found, and is recovered only when it is whole and has one reading."""

import pytest

from tests.support.engine import replay, replay_bare, toolbox
from tests.support.text_calls import (
    HERMES,
    HERMES_TIDE,
    JSON,
    OBJECT,
    PAID,
    PYTHON,
    SAYING,
    TIDE,
    TOOLS,
    WRITTEN,
    cut,
    run,
)

each_format = pytest.mark.parametrize("markup", WRITTEN.values(), ids=WRITTEN)


def qwen(key, value):
    return f"<function=pay>\n<parameter={key}>\n{value}\n</parameter>\n</function>"


@each_format
def test_a_call_is_rejected_or_recovered(markup):
    for text in (markup, f"I will pay Ann now.\n{markup}\n", f"Paying. {markup}"):
        rejected, recovered = run(text, text_calls="reject"), run(text)
        assert rejected.verdicts == ["call_in_text"]
        assert rejected.call["call"]["name"] == "pay" and rejected.call["retry"]
        assert recovered.runnable == [PAID] and "recovered_from_text" in recovered.notes
        assert recovered.call["id"] == rejected.call["id"]
        assert recovered.call["original"] in markup and "250" in recovered.call["original"]
    assert run(reasoning=f"I should pay.\n{markup}").runnable == [PAID]


@each_format
def test_several_in_a_row(markup):
    other = ("pay", {"to": "Bob", "cents": 250})
    assert run(f"{markup}\n{markup.replace('Ann', 'Bob')}").runnable == [PAID, other]


@each_format
def test_a_call_that_is_cut_off_is_reported_and_never_completed(markup):
    for end in range(1, len(markup)):
        result = run(markup[:end], finish="length" if end % 3 == 0 else "stop")
        assert result.runnable in ([], [PAID]), markup[:end]
        if "Ann" in markup[:end]:
            assert len(result.calls) == 1, markup[:end]


@each_format
def test_an_example_is_no_call(markup):
    quoted = "\n".join(f"> {line}" for line in markup.splitlines())
    for text in (
        f"It looks like this:\n````xml\n{markup}\n````\nShall I?",
        f"~~~\n{markup}\n~~~",
        f"~~~ xml\n{markup}\n~~~",
        f'````xml title="A call" {{1,3}}\n{markup}\n````',
        f"````<!-- a call -->{markup}\n````",
        f"The log says:\n{quoted}",
        f"A model writes {markup} when it pays.",
        f'It wrote "{markup}".',
        f"Write `` {markup.replace(chr(10), '')} ``",
    ):
        assert run(text).calls == [], text
        assert run(f"{text}\n\n{HERMES_TIDE}").verdicts == ["ok"], text


@each_format
def test_a_draft_or_an_echo_is_no_call(markup):
    real = [("pay", JSON)]
    assert run(markup, calls=real).verdicts == ["ok"]
    assert run(markup, calls=[("functions.pay:0", '{"cents":"250","to":"Ann"}')]).verdicts == ["ok"]
    assert run(reasoning=markup.replace("Ann", "Bob"), calls=real).verdicts == ["ok"]
    assert run("Whom shall I pay?", reasoning=f"{markup}\nNo, ask first.").calls == []
    assert run(f"<think>{markup}</think>{HERMES_TIDE}").runnable == [TIDE]
    assert run(f"{markup}\nNo.</think>Whom shall I pay?").calls == []
    assert run(reasoning=f"{markup}\nNo, the tide.\n{HERMES_TIDE}").runnable == [TIDE]


@each_format
@pytest.mark.parametrize("empty", ["", "{}"])
def test_a_real_call_that_lost_its_arguments_to_the_text_is_rejected(markup, empty):
    assert run(markup, calls=[("pay", empty)]).verdicts == ["call_in_text"]


@pytest.mark.parametrize("dialect", SAYING)
@pytest.mark.parametrize("thought", [False, True])
@pytest.mark.parametrize("turns", [False, True])
def test_every_dialect(dialect, thought, turns):
    events = list(SAYING[dialect](cut(f"One moment.\n{HERMES}", 7), thought))
    assert replay(events, tools=TOOLS, turns=turns).verdicts == ["call_in_text"]
    assert replay(events, tools=TOOLS, turns=turns, text_calls="recover").runnable == [PAID]
    assert replay(events, tools=TOOLS, turns=turns, text_calls="ignore").calls == []
    assert replay(events, turns=turns).calls == []


@pytest.mark.parametrize(
    "text",
    [
        f"[{PYTHON}, get_tide(port='Leith')]",
        f'{OBJECT}; {{"name": "get_tide", "parameters": {{"port": "Leith"}}}}',
        f'[TOOL_CALLS][{OBJECT}, {{"name": "get_tide", "arguments": {{"port": "Leith"}}}}]',
        f'[TOOL_CALLS]pay[ARGS]{JSON}[TOOL_CALLS]get_tide[ARGS]{{"port": "Leith"}}',
        f"```tool_code\nprint(default_api.{PYTHON})\ndefault_api.get_tide(port='''Leith''')\n```",
    ],
)
def test_a_list_of_calls(text):
    assert run(text).runnable == [PAID, TIDE]
    assert run(text[: text.index("Leith")], finish="length").verdicts == ["ok", "call_in_text"]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("to", "0042", "0042"),
        ("to", "42", "42"),
        ("to", "true", "true"),
        ("to", '{"a": 1}', '{"a": 1}'),
        ("to", "\n  two\nlines &amp; <b>\n", "\n  two\nlines &amp; <b>\n"),
        ("to", "```py\nx = '`'\n", "```py\nx = '`'\n"),
        ("to", "", ""),
        ("to", '<param name="x">A doc.</param>', '<param name="x">A doc.</param>'),
        ("cents", "12345678901234567890123", 12345678901234567890123),
        ("urgent", "True", True),
        ("tags", "['a', None]", ["a", None]),
        ("ref", "A-7", "A-7"),
    ],
)
def test_a_value_between_tags_gets_its_type_from_the_schema(key, text, value):
    assert run(qwen(key, text)).runnable == [("pay", {key: value})]


def test_a_type_is_found_through_a_reference():
    schema = {"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"n": {"type": "integer"}}}}}
    assert run(qwen("n", "7"), tools=toolbox(pay=schema)).runnable == [("pay", {"n": 7})]


@pytest.mark.parametrize(
    "markup",
    [
        '<tool_call>{"name": "pay", "arguments": {"to": "%s"}}</tool_call>',
        "[pay(to='%s')]",
        '<|tool_call>call:pay{to:<|"|>%s<|"|>}<tool_call|>',
    ],
)
def test_nothing_in_a_string_is_syntax(markup):
    value = "}], cents:1) <think> ``` [get_tide(port=1)]"
    assert run(markup % value).runnable == [("pay", {"to": value})]


@pytest.mark.parametrize(
    "text",
    [
        qwen("ref", "7"),
        qwen("to", "Ann").replace("\n", "\r\n"),
        qwen("to", "Ann").replace("\n", "\n  "),
        qwen("cents", "25.000"),
        qwen("memo", "null"),
        qwen("undeclared", "7"),
        qwen("to", '"Ann"'),
        qwen("to", "Ann\n<parameter=cents>\n5"),
        qwen("to", "Ann\n</parameter>\n<parameter=to>\nBob"),
        qwen("to", "a </parameter> b"),
        qwen("to", "Ann\n</paramter>\n<paramter=cents>\n5"),
        '<invoke name="pay"><parameter name="to">\nAnn\n</parameter></invoke>',
        '<invoke name="pay"><parameter name="to" string="false">Ann</parameter></invoke>',
        '<tool_call>{"name": "pay", "to": "Ann"}</tool_call>',
        '<tool_call>{"name": "pay", "arguments": {"cents": 1}, "parameters": {}}</tool_call>',
        '<tool_call>{"name": "pay", "arguments": {"cents": 1}, "arguments": {}}</tool_call>',
        '<tool_call>{"name": "pay", "arguments": {"cents": 1}}, "to": "Ann"}</tool_call>',
        '<tool_call>{"name": "pay", "arguments": {"cents": 1,000}}</tool_call>',
        '<tool_call>{"name": "pay", "arguments": {"cents": 1}]</tool_call>',
        "<|tool_call>call:pay{to:Ann}<tool_call|>",
        "[pay(cents=2*5)]",
        "[pay(cents=1,000)]",
        "[pay(to=input())]",
        r'[pay(to="a\/b")]',
        "```tool_code\npay('Ann')\n```",
        "```tool_code\nif False:\n    pay(cents=1)\n```",
        f"to=functions.pay something else\n{JSON}",
        f"It would be:\n{HERMES}\nShall I?",
        f"It would be:\n{OBJECT}",
        f"You could write {HERMES}",
        f"Like this.\n\n    {HERMES}",
        f"```python\nprint(1)\n{HERMES}",
        f'```python\nfence = "```"\n{HERMES}',
        f"handlers[{PYTHON}]",
        f"# default_api.{PYTHON}",
        f"Paying - [{PYTHON}]",
        "recall:pay{cents:5}",
        "x = call:pay{cents:5}",
        "[pay('Ann', 250)]",
        "<|python_tag|>pay(250)",
    ],
)
def test_a_doubtful_call_is_not_recovered(text):
    result = run(text)
    assert result.verdicts == ["call_in_text"] and result.call["call"]["name"] == "pay"


@pytest.mark.parametrize(
    "text",
    [
        "The <tool_call> tag opens a call, and [TOOL_CALLS] does too. Use pay or get_tide.",
        "Models write <tool_call>{...}</tool_call> or <function=name> for that.",
        "<tool_call>",
        '{"name": "Ann", "parameters": {"age": 3}}',
        '{"name": "pay", "parameters": {"type": "object", "properties": {"to": {}}}}',
        '{"name": "pay", "description": "Pays."}',
        f'{{"steps": [\n  {OBJECT}\n]}}',
        f"You would send:\n{OBJECT}\nShall I?",
        "See\n[pay()](#pay)",
        "[max(a=1)]",
        f"results = [{PYTHON}]",
        f"Here is the code.\nreceipt = default_api.{PYTHON}",
        f"const call = {OBJECT};",
        f"first() + [{PYTHON}]",
        "```tool_code\nprint(sum([1, 2]))\n```",
        "Set to=functions.pay in the header.",
        "default_api." + "x" * 128 + "(",
    ],
)
def test_an_ordinary_answer_has_no_call(text):
    assert run(text).calls == []


WHOLE = {
    "openai-chat": {"choices": [{"message": {"reasoning": HERMES}, "finish_reason": "stop"}]},
    "openai-responses": {
        "object": "response",
        "status": "completed",
        "output": [{"type": "message", "content": [{"type": "output_text", "text": HERMES}]}],
    },
    "anthropic": {
        "type": "message",
        "content": [{"type": "text", "text": HERMES}],
        "stop_reason": "end_turn",
    },
    "gemini": {"candidates": [{"content": {"parts": [{"text": HERMES}]}, "finishReason": "STOP"}]},
    "bedrock-converse": {
        "output": {"message": {"role": "assistant", "content": [{"text": HERMES}]}},
        "stopReason": "end_turn",
    },
    "ollama-native": {"model": "m", "message": {"content": HERMES}, "done": True},
    "cohere-v2": {
        "message": {"role": "assistant", "content": [{"type": "text", "text": HERMES}]},
        "finish_reason": "COMPLETE",
    },
    "gemini-interactions": {
        "object": "interaction",
        "status": "completed",
        "steps": [{"type": "model_output", "content": [{"type": "text", "text": HERMES}]}],
    },
}


@pytest.mark.parametrize("dialect", WHOLE)
def test_a_whole_response_in_a_file(dialect):
    result = replay_bare([{"id": "r1", **WHOLE[dialect]}], tools=TOOLS, text_calls="recover")
    assert result.runnable == [PAID] and result.call["dialect"] == dialect
