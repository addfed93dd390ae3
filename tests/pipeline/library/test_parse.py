import json
import subprocess
import sys
from decimal import Decimal

import msgspec
import pydantic
import pytest

import toolwire
from tests.support import provider_replies as replies
from tests.support.provider_replies import Reply


def chat(arguments, name="pay"):
    return [json.loads(e) for e in list(replies.chat_events(Reply([(name, arguments)])))[:-1]]


def gemini(arguments):
    part = {"functionCall": {"name": "f", "args": arguments}}
    return {"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}


class Pay(pydantic.BaseModel):
    cents: int
    then: "Pay | None" = None


class PayStruct(msgspec.Struct, rename="camel"):
    cents: int
    pay_by: str = "card"


SCHEMA = {"type": "object", "properties": {"cents": {"type": "integer"}}, "required": ["cents"]}


@pytest.mark.parametrize(
    ("name", "tools"),
    [
        ("Pay", [Pay]),
        ("Pay", Pay),
        ("PayStruct", (PayStruct, Pay)),
        ("pay", {"pay": Pay, "other": PayStruct}),
        ("pay", {"pay": SCHEMA}),
        ("pay", [SCHEMA | {"title": "pay"}]),
        ("pay", [{"type": "function", "function": {"name": "pay", "parameters": SCHEMA}}, Pay]),
        ("pay", {"tools": [{"name": "pay", "input_schema": SCHEMA}]}),
        ("pay", json.dumps([{"name": "pay", "inputSchema": SCHEMA}])),
        ("pay", toolwire.Tools({"pay": {"x-ag-type-ref": "p"}}, catalog={"p": SCHEMA})),
    ],
)
def test_tools_in_each_form(name, tools):
    good, _ = toolwire.parse(chat('{"cents":"5"}', name), tools=tools)
    bad, _ = toolwire.parse(chat('{"cents":"five"}', name), tools=tools)
    assert (good.call.arguments, bad.error.code) == ({"cents": 5}, "schema_violation")


def test_tools_as_sdk_objects():
    from google.genai import types
    from mcp.types import ListToolsResult, Tool

    declaration = types.FunctionDeclaration(name="pay", parameters=SCHEMA)
    listed = ListToolsResult(tools=[Tool(name="pay", input_schema=SCHEMA)])
    for tools in ([types.Tool(function_declarations=[declaration])], listed, listed.tools):
        call, _ = toolwire.parse(chat('{"cents":"5"}'), tools=tools)
        assert call.call.arguments == {"cents": 5}


def test_tools_are_built_and_compiled_once(monkeypatch):
    from toolwire.schemas import toolbox

    built, compile_tool = [], toolbox.compile_tool

    class Once(Pay):
        @classmethod
        def model_json_schema(cls):
            built.append("schema")
            return SCHEMA

    monkeypatch.setattr(
        toolbox, "compile_tool", lambda *a: built.append("tool") or compile_tool(*a)
    )
    for _ in range(3):
        call, _ = toolwire.parse(chat('{"cents":5}', "Once"), tools=[Once])
    assert (call.validated, built) == (True, ["schema", "tool"])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tools": [print]}, "not builtin_function"),
        ({"tools": [SCHEMA]}, "needs a name"),
        ({"tools": "tools.json"}, "not JSON"),
        ({"stream": ""}, "stream must be"),
        ({"meta": {"x": object()}}, "meta cannot be used"),
        ({"numbers": "exact"}, "numbers must be"),
        ({"settings": toolwire.Settings(targets=("claude",))}, "targets"),
        ({"settings": toolwire.Settings(max_depth=100_000)}, "max_depth"),
    ],
)
def test_mistakes_are_named_before_anything_is_read(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        toolwire.parse([], **options)


@pytest.mark.parametrize(
    ("numbers", "short", "long"),
    [
        ("lossless", 19.99, Decimal("0.30000000000000000001")),
        ("decimal", Decimal("19.99"), Decimal("0.30000000000000000001")),
        ("float", 19.99, 0.3),
    ],
)
def test_numbers(numbers, short, long):
    text = '{"short":19.99,"long":0.30000000000000000001,"whole":123456789012345678901234567890}'
    settings = toolwire.Settings(targets=("anthropic", "openai-chat", "mcp"))
    call, _ = toolwire.parse(chat(text), numbers=numbers, settings=settings)
    expected = {"short": short, "long": long, "whole": 123456789012345678901234567890}
    assert repr(call.call.arguments) == repr(call.providers["mcp"]["arguments"]) == repr(expected)
    assert json.loads(json.dumps(call.providers["anthropic"]))["input"]["long"] == 0.3
    assert call.providers["openai-chat"]["function"]["arguments"] == text
    assert (toolwire.to_json(call.call.arguments) == text.encode()) == (numbers != "float")


def test_values_in_dicts_are_never_changed_on_the_way_in():
    arguments = {"snapshot": None, "parsed": Decimal("1.00000000000000000001"), "_x": [True]}
    call, _ = toolwire.parse(gemini(arguments))
    assert call.call.arguments == arguments
    for value in (float("nan"), float("inf"), object()):
        with pytest.raises(toolwire.UnreadableEventError):
            list(toolwire.parse(gemini({"x": value})))


def test_depth_is_the_calls_fault():
    deep = {}
    for _ in range(127):
        deep = {"a": deep}
    assert next(iter(toolwire.parse(gemini(deep)))).call.arguments == deep
    assert next(iter(toolwire.parse(gemini({"a": deep})))).error.code == "depth_exceeded"


def test_a_character_split_between_two_events():
    call, _ = toolwire.parse(chat('{"a":"\ud83c\udf27"}'))
    assert call.call.arguments == {"a": "🌧"}


def test_a_rejected_call_has_no_arguments_to_run():
    call, _ = toolwire.parse(chat('{"cents":'))
    assert call.call.arguments is msgspec.UNSET
    with pytest.raises(TypeError):
        dict(**call.call.arguments)


def test_the_stream_is_the_callers_name_else_the_responses_id():
    events = chat("{}")
    azure = [{"id": "", "object": "", "choices": []}, *events]
    named, _ = toolwire.parse(events, stream="mine", meta={"user": 7})
    plain, again = (next(iter(toolwire.parse(source))) for source in (events, azure))
    assert (named.stream, named.meta, plain.stream) == ("mine", {"user": 7}, "chatcmpl-1")
    assert plain.id == again.id != named.id


def test_responses_without_an_id_are_named_apart():
    runs = [toolwire.parse(replies.bedrock_events(Reply([("f", "{}")], id=n))) for n in "121"]
    first, second, again = (end.stream for _, end in runs)
    assert first == again != second


def test_an_error_after_the_last_event_still_voids():
    def source():
        yield from replies.anthropic_events(Reply([("f", '{"a":1}')]))
        raise TimeoutError

    seen = []
    with pytest.raises(TimeoutError):
        seen.extend(toolwire.parse(source()))
    assert (seen[0].error.code, seen[1].finish) == ("voided", "aborted")


def test_two_responses_in_one_source_are_not_mixed():
    events = [*replies.anthropic_events(Reply([("f", '{"a":1}')]))] * 2
    assert {call.status for call in list(toolwire.parse(events))[:-1]} == {"rejected"}


def test_a_limit_ends_the_stream_and_loses_no_call():
    events = replies.anthropic_events(Reply([("f", '{"a":1}')] * 3))
    *calls, end = toolwire.parse(events, settings=toolwire.Settings(max_calls_per_stream=2))
    assert ([call.error.code for call in calls], end.finish) == (["voided"] * 2, "error")


def test_the_parser_for_a_loop_of_ones_own():
    kept, given_up = toolwire.Parser(), toolwire.Parser()
    for event in chat('{"a":1}'):
        assert kept.feed(event) == given_up.feed(event) == []
    assert (kept.close()[0].status, given_up.abort()[0].error.code) == ("ok", "voided")
    with pytest.raises(RuntimeError, match="is over"):
        given_up.close()


def test_misuse_is_named():
    async def events():
        yield {}

    with pytest.raises(TypeError, match="use `async for`"):
        list(toolwire.parse(events()))
    with pytest.raises(TypeError, match="not NoneType"):
        list(toolwire.parse(None))
    envelopes = toolwire.parse([])
    assert [end.finish for end in envelopes] == ["eof"]
    with pytest.raises(RuntimeError, match="only once"):
        list(envelopes)


def test_imports_stay_light():
    program = """
import sys, toolwire
assert "toolwire.engine" not in sys.modules
for name in toolwire.__all__:
    getattr(toolwire, name)
heavy = {"aiokafka", "anyio", "pydantic", "rich", "toolwire.history", "toolwire_workers"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_settings_are_not_taken_as_checked_because_equal_ones_were():
    toolwire.Parser(settings=toolwire.Settings(strict=True))
    with pytest.raises(ValueError, match="bad settings"):
        toolwire.Parser(settings=toolwire.Settings(strict=1))
    targets = ["anthropic"]
    settings = toolwire.Settings(targets=targets)
    toolwire.Parser(settings=settings)
    targets.append("misspelt")
    with pytest.raises(ValueError, match="bad settings"):
        toolwire.Parser(settings=settings)


@pytest.mark.parametrize("progress", [False, True])
@pytest.mark.parametrize("at", [0, 1, -1])
def test_an_event_over_the_limit_on_a_record_rejects_the_calls_and_hides_none(at, progress):
    events = chat('{"cents":5}')
    events.insert(at, {"id": events[0]["id"], "choices": [{"delta": {"content": "x" * 2000}}]})
    options = {"settings": toolwire.Settings(max_record_bytes=1500), "progress": progress}
    closed, aborted = toolwire.Parser(**options), toolwire.Parser(**options)
    for event in events:
        closed.feed(event)
        aborted.feed(event)
    with pytest.raises(toolwire.UnreadableEventError, match="max_record_bytes") as raised:
        closed.close()
    for *_, call, end in (raised.value.envelopes, aborted.abort()):
        assert (call.error.code, end.rejected) == ("lost_events", 1)


def test_the_events_after_one_over_the_limit_are_not_held_back():
    events = chat('{"cents":5}')
    texts = ["x" * 2000, *["word "] * 2000]
    events[1:1] = [{"id": events[0]["id"], "choices": [{"delta": {"content": t}}]} for t in texts]
    settings = toolwire.Settings(max_record_bytes=1500, max_buffered_bytes=1_000_000)
    parser = toolwire.Parser(settings=settings, progress=True)
    assert [news for event in events for news in parser.feed(event)]
    with pytest.raises(toolwire.UnreadableEventError, match="max_record_bytes") as raised:
        parser.close()
    assert [call.error.code for call in raised.value.envelopes[:-1]] == ["lost_events"]


def test_a_name_that_is_too_long_for_the_envelopes_costs_no_call():
    settings, name = toolwire.Settings(max_envelope_bytes=1000), "x" * 300
    events = [event | {"id": name} for event in chat('{"cents":5}')]
    call, _ = toolwire.parse(events, settings=settings)
    assert call.call.arguments == {"cents": 5} and call.stream != name
    with pytest.raises(ValueError, match="max_envelope_bytes"):
        toolwire.parse(events, settings=settings, stream=name)
