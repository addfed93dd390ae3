"""What is special in each dialect."""

import pytest

from tests.support.engine import Run, replay, replay_bare, wrap
from tests.support.streams import (
    DIALECTS,
    Call,
    candidate,
    chunk,
    entry,
    response_body,
    response_item,
    streamed,
    whole,
)

PAY = Call("pay", '{"n":1}')
PAID = [("pay", {"n": 1})]
ANTHROPIC = streamed("anthropic", [PAY])
NOVEL_EVENTS = [
    {"type": "novel", "delta": "text", "index": "first", "message": 7},
    {"type": "response.novel.delta", "delta": {"a": 1}, "output_index": 0},
    {"novelEvent": {"a": 1}},
]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_unknown_events_and_fields_are_passed_over(dialect):
    first, *rest = (
        event | {"novel": [{"a": None}]} if isinstance(event, dict) else event
        for event in streamed(dialect, [PAY])
    )
    for novel in NOVEL_EVENTS:
        run = replay([first, *(each for event in rest for each in (novel, event))])
        assert (run.runnable, run.letters) == (PAID, [])


def test_a_call_in_another_dialect_than_the_declared_one_is_not_passed_over():
    run = Run().feed(wrap(whole("anthropic", [PAY]), dialect="gemini"))
    assert (run.runnable, len(run.letters)) == ([], 1)


def block(index, **fields):
    return {"type": "content_block_start", "index": index, "content_block": fields}


def beside_pay(item):
    return [response_body([item, response_item(PAY)])]


def bedrock_typed(kind):
    events = streamed("bedrock-converse", [Call("search", '{"q":1}', "other"), PAY])
    events[1]["contentBlockStart"]["start"]["toolUse"]["type"] = kind
    return events


def anthropic_typed(kind):
    events = streamed("anthropic", [Call("search", '{"q":1}', "other"), PAY])
    events[1]["content_block"]["type"] = kind
    return events


@pytest.mark.parametrize(
    "events",
    [
        *(
            beside_pay({"type": f"{tool}_call", "id": "x", "name": "f", "arguments": "{}"})
            for tool in ("web_search", "file_search", "code_interpreter", "mcp", "clock")
        ),
        beside_pay({"type": "program", "id": "x", "call_id": "c", "fingerprint": "f"}),
        beside_pay({"type": "tool_search_call", "execution": "server"}),
        beside_pay({"type": "shell_call", "environment": {"type": "container_reference"}}),
        anthropic_typed("server_tool_use"),
        anthropic_typed("mcp_tool_use"),
        bedrock_typed("server_tool_use"),
        [candidate({"executableCode": {"code": "1"}}, {"toolCall": {}}), *whole("gemini", [PAY])],
    ],
)
def test_a_tool_that_the_provider_runs_yields_no_call(events):
    run = replay(events)
    assert (run.runnable, run.verdicts) == (PAID, ["ok"])


@pytest.mark.parametrize(
    "events",
    [
        *(
            beside_pay({"type": f"{tool}_call", "call_id": "c", "action": {}})
            for tool in ("computer", "local_shell", "apply_patch", "shell", "novel")
        ),
        beside_pay({"type": "mcp_approval_request", "id": "x", "name": "f"}),
        beside_pay({"type": "tool_search_call", "execution": "client"}),
        anthropic_typed("novel_tool_use"),
        bedrock_typed("novel"),
        [chunk({"index": 0, "id": "x", "type": "novel", "novel": {}}, entry(1, "a", *PAY[:2]))],
    ],
)
def test_an_unknown_kind_of_call_is_reported(events):
    assert replay(events).verdicts == ["unsupported_call", "ok"]


def test_azures_first_chunk_has_no_id_and_no_choices():
    azure = {"id": "", "object": "", "model": "", "choices": [], "prompt_filter_results": []}
    call = replay_bare([azure, *streamed("openai-chat", [PAY])]).call
    assert (call["stream"], call["model"], call["status"]) == ("r1", "m", "ok")


def test_opaque_data_goes_back_to_its_own_provider_alone():
    extra = {"extra_content": {"google": {"thought_signature": "sig"}}}
    caller = {"caller": {"type": "direct"}}
    message = whole("anthropic", [PAY])[0]
    message["content"][0] |= caller | {"toolset_name": "bank"}
    cases = {
        "openai-chat": (chunk(entry(0, "a", *PAY[:2]) | extra), extra),
        "anthropic": (message, caller | {"toolset_name": "bank"}),
        "openai-responses": (
            response_body([response_item(PAY) | caller | {"namespace": "bank"}]),
            caller | {"namespace": "bank"},
        ),
    }
    for dialect, (event, opaque) in cases.items():
        call = replay([event]).call
        assert call["call"]["opaque"] == opaque
        for target, shape in call["providers"].items():
            assert (opaque.items() <= shape.items()) == (target == dialect)


def test_a_responses_item_is_vouched_for_only_when_completed():
    items = [
        response_item(Call("f", "{}", status), status) for status in ("completed", "incomplete")
    ]
    run = replay([response_body(items, "max_output_tokens")])
    assert run.verdicts == ["ok", "truncated_arguments"]


def test_an_anthropic_call_may_come_inside_message_start():
    start = {"type": "message_start", "message": whole("anthropic", [PAY])[0]}
    run = replay([start, {"type": "message_stop"}])
    assert (run.runnable, run.end["finish"]) == (PAID, "complete")


def test_an_incomplete_anthropic_block_is_voided():
    events = [e | {"incomplete": True} if "block_stop" in e["type"] else e for e in ANTHROPIC]
    assert replay(events).verdicts == ["voided"]


def test_calls_before_an_anthropic_fallback_do_not_run():
    later = streamed("anthropic", [Call("refund", "{}", "call_2")])[1:]
    run = replay([*ANTHROPIC[:-2], block(0, type="fallback"), *later])
    assert run.runnable == [("refund", {})]


def test_bedrock_metadata_may_come_before_the_stop():
    *events, stop, metadata = streamed("bedrock-converse", [PAY])
    assert replay_bare([*events, metadata, stop]).runnable == PAID


def parts(*calls, finish="STOP"):
    return [*(candidate({"functionCall": call}) for call in calls), candidate(finish=finish)]


def more(path, **fields):
    return {"partialArgs": [{"jsonPath": path, **fields}], "willContinue": True}


def test_gemini_partial_arguments_are_put_together_and_need_their_closing_part():
    calls = [
        {"name": "f", "willContinue": True},
        more("$.a[0].b", stringValue="\ud83d", willContinue=True),
        more("$.a[0].b", stringValue='\ude00"'),
        more("$.a[1]", numberValue=0),
        more("$['x.y']", boolValue=False),
        more("$.z", nullValue="NULL_VALUE"),
    ]
    arguments = {"a": [{"b": '😀"'}, 0], "x.y": False, "z": None}
    assert replay(parts(*calls, {})).runnable == [("f", arguments)]
    for cut in range(1, len(calls) + 1):
        for finish in ("STOP", "MAX_TOKENS"):
            assert replay(parts(*calls[:cut], finish=finish)).verdicts == ["truncated_arguments"]
    too_deep = more("$" + ".a" * 5000, numberValue=1)
    assert replay(parts(calls[0], too_deep, {})).verdicts == ["depth_exceeded"]


def test_a_gemini_call_counts_once_only_if_id_name_and_arguments_repeat():
    call = {"name": "f", "args": {"a": 1, "b": 2}}
    with_id = call | {"id": "x"}
    assert replay(parts(with_id, with_id | {"args": {"b": 2, "a": 1}})).verdicts == ["ok"]
    assert replay(parts(with_id, with_id | {"args": {"a": 2, "b": 1}})).verdicts == ["ok", "ok"]
    assert replay(parts(call, call)).verdicts == ["ok", "ok"]


def test_a_signature_that_the_gemini_sdk_respelled_is_spelled_back():
    part = {"function_call": {"name": "f", "args": None}, "thought_signature": "a-b_", "text": None}
    event = {"candidates": [{"content": {"parts": [part]}, "finish_reason": "STOP"}]}
    assert replay([event]).call["providers"]["gemini"]["thoughtSignature"] == "a+b/"


def test_an_ollama_chunk_without_done_still_gives_its_call():
    first, second, last = streamed("ollama-native", [PAY, PAY])
    assert replay([first, second | {"done": None}, last]).runnable == PAID * 2


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ('"{\\"n\\":1}"', "ok"),
        ('"{\\"n\\":"', "schema_violation"),
        ("[1]", "schema_violation"),
        ("7", "schema_violation"),
    ],
)
def test_mcp_arguments_must_be_an_object_after_unwrapping(text, verdict):
    assert replay(whole("mcp", [Call("pay", text)])).verdicts == [verdict]


def test_other_mcp_messages_are_no_calls():
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    run = replay_bare([listing, *whole("mcp", [PAY]), {"jsonrpc": "2.0", "id": 1, "result": {}}])
    assert (run.runnable, len(run.calls), run.letters) == (PAID, 1, [])
