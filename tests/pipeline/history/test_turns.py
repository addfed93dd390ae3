"""What becomes of ids, results, roles, reasoning and media."""

import json

import pytest

from tests.support import request_rules as rules
from tests.support.conversations import answer, assistant, calling, chat, tool, user
from tests.support.request_checks import run
from toolwire.history import project, read_transcript

each_target = pytest.mark.parametrize("target", rules.TARGETS)


def kinds(target, body):
    return [block.kind for block in rules.blocks(target, body)]


def answers(target, body):
    """The words of each call's result, in the order of the calls."""
    made, given = rules.calls(target, body), rules.results(target, body)
    by_id = {result.id: json.dumps(result.value) for result in given}
    return [by_id[call.id] for call in made]


@each_target
def test_a_missing_result_becomes_an_error(target):
    body, codes = run(chat(user(), calling("a", "b"), answer("b", "second"), user()), target)
    first, second = answers(target, body)
    assert "no result was recorded" in first and "second" in second
    assert "missing_result" in codes
    if target in ("anthropic", "gemini", "bedrock-converse"):
        flagged = [r for r in rules.results(target, body) if "error" in json.dumps(r.whole)]
        assert len(flagged) == 1


@each_target
def test_an_orphan_and_a_second_result_are_kept_as_text(target):
    history = chat(user(), calling("a"), answer("a", "one"), answer("a", "two"), answer("z", "3"))
    body, codes = run(history, target)
    texts = [block.value for block in rules.blocks(target, body) if block.kind == "text"]
    assert texts[-2:] == [
        "[Result of an earlier tool call a]\ntwo",
        "[Result of an earlier tool call z]\n3",
    ]
    assert codes.count("orphan_result") == 2


def test_a_result_moves_up_only_until_the_model_speaks_again():
    body, codes = run(chat(user(), calling("a"), user("Well?"), answer("a")), "anthropic")
    assert (kinds("anthropic", body), codes) == (
        ["text", "call", "result", "text"],
        ["result_moved"],
    )
    late = chat(user(), calling("a"), user("Well?"), assistant("Wait."), answer("a"))
    assert run(late, "anthropic")[1] == ["missing_result", "orphan_result"]


@each_target
def test_calls_that_share_an_id_keep_their_own_results(target):
    history = [user(), calling("a", "a"), answer("a", "1st"), answer("a", "2nd")]
    body, _ = run(chat(*history, calling("a"), answer("a", "3rd")), target)
    rules.check_rules(target, body)
    assert all(
        n in text for n, text in zip(("1st", "2nd", "3rd"), answers(target, body), strict=True)
    )


def test_gemini_pairs_calls_without_ids_by_name_and_order():
    made = [{"functionCall": {"name": name, "args": {}}} for name in "fgf"]
    given = [
        {"functionResponse": {"name": n, "response": {"output": t}}} for n, t in ("gB", "fA", "fC")
    ]
    contents = [{"parts": [{"text": "Go."}]}, {"role": "model", "parts": made}, {"parts": given}]
    body, codes = run({"contents": contents}, "openai-chat")
    assert (answers("openai-chat", body), codes) == (['"A"', '"B"', '"C"'], [])
    body, codes = run({"contents": contents}, "gemini", "gemini-3-pro")
    assert [r.value["output"] for r in rules.results("gemini", body)] == ["A", "B", "C"]
    assert codes == ["signature_added"]


def test_only_the_first_foreign_call_of_a_step_is_marked_for_gemini():
    history = chat(user(), calling("a", "b"), answer("a"), answer("b"))
    made = rules.calls("gemini", run(history, "gemini")[0])
    marks = [call.whole.get("thoughtSignature") for call in made]
    assert marks == ["skip_thought_signature_validator", None]
    assert '"id"' not in json.dumps(run(history, "gemini", gemini_ids=False)[0])


@each_target
def test_a_signature_inside_an_id_goes_back_only_to_gemini_behind_its_gateway(target):
    call_id = "call_1__thought__" + "c2ln" * 40
    history = chat(user(), calling(call_id), answer(call_id), model="gemini-3-pro")
    assert run(history, "openai-chat", "gemini-3-pro") == (history, [])
    body, codes = run(history, target, "gpt-5")
    rules.check_rules(target, body)
    assert "c2ln" not in json.dumps(body) and "id_changed" in codes


def test_chat_takes_no_long_id_even_from_a_chat_history():
    body, codes = run(chat(user(), calling("x" * 41), answer("x" * 41)), "openai-chat")
    rules.check_rules("openai-chat", body)
    assert codes == ["id_changed"]


def test_the_old_function_forms_of_chat_are_brought_up_to_date():
    old = {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}}
    history = chat(user(), old, {"role": "function", "name": "f", "content": "ok"})
    body, _ = run(history | {"functions": [{"name": "f"}], "function_call": "auto"}, "openai-chat")
    assert body["messages"][1:] == [calling("call_1"), answer("call_1")]
    assert body["tools"] == [{"type": "function", "function": {"name": "f"}}]
    assert body["tool_choice"] == "auto"


def test_results_of_calls_that_the_server_holds_stay_results_there():
    output = {"type": "custom_tool_call_output", "call_id": "a", "output": "ok"}
    request = {"model": "model", "previous_response_id": "resp_1", "input": [output]}
    assert run(request, "openai-responses") == (request, [])
    assert run(request, "openai-chat")[1] == ["orphan_result", "setting_dropped"]


def test_a_call_that_its_provider_lets_run_on_is_answered_later():
    call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}", "async": True}
    output = {"type": "function_call_output", "call_id": "a", "output": "ok"}
    request = {"model": "model", "input": [user(), call, user(), assistant("Wait."), output]}
    assert run(request, "openai-responses") == (request, [])
    rules.check_rules("anthropic", run(request, "anthropic")[0])


@each_target
@pytest.mark.parametrize("limit", [200, 1_000_000])
def test_an_oversized_result_becomes_a_parseable_stand_in(target, limit):
    fitting = '"é' * (limit // 3) + "x" * (limit % 3)
    options = {} if limit == 1_000_000 else {"max_result_bytes": limit}
    _, codes = run(chat(user(), calling("a"), answer("a", fitting)), target, **options)
    assert "result_too_large" not in codes
    body, codes = run(chat(user(), calling("a"), answer("a", fitting + "x")), target, **options)
    assert "result_too_large" in codes
    (result,) = rules.results("openai-chat", run(body, "openai-chat")[0])
    stand_in = json.loads(result.value)
    assert len(result.value.encode()) <= limit
    assert (stand_in["size"], stand_in["limit"]) == (limit + 1, limit)
    assert stand_in["preview"] and fitting.startswith(stand_in["preview"])


def test_a_ref_key_in_a_result_reaches_gemini_as_a_string():
    history = chat(user(), calling("a"), answer("a", {"schema": {"$ref": "#/a"}}))
    (result,) = rules.results("gemini", run(history, "gemini")[0])
    assert result.value == {"output": '{"schema":{"$ref":"#/a"}}'}


@pytest.mark.parametrize("target", ["anthropic", "gemini", "bedrock-converse", "mistral"])
def test_a_later_system_message_stays_where_it_is(target):
    rule = {"role": "system", "content": "Be brief."}
    body, codes = run(chat(rule, user(), assistant("Hi."), rule), target)
    assert rules.blocks(target, body)[-1].role == "user"
    assert json.dumps(body).count("Be brief.") == 2
    assert codes == ["role_changed"]


@pytest.mark.parametrize(
    ("target", "model", "bridged"),
    [
        ("mistral", "mistral-large", True),
        ("bedrock-converse", "meta.llama3-1-70b-instruct-v1:0", True),
        ("bedrock-converse", "us.anthropic.claude-sonnet-4-5", False),
    ],
)
def test_some_models_need_an_assistant_between_a_result_and_the_user(target, model, bridged):
    body, codes = run(
        chat(user(), calling("a"), answer("a"), user(), tools=[tool()]), target, model
    )
    assert len(body["messages"]) == (5 if bridged else 3)
    assert ("turn_added" in codes) == bridged


def test_thinking_is_switched_off_when_the_open_turn_has_none():
    unsigned = {"type": "thinking", "thinking": "Hm.", "signature": ""}
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]}
    request = chat(user(), assistant([unsigned, call]), result, thinking={"type": "enabled"})
    body, codes = run(request, "anthropic")
    assert "thinking" not in json.dumps(body)
    assert codes == ["reasoning_dropped", "setting_dropped"]


def test_trailing_reasoning_is_left_out_for_responses():
    request = {"input": [user(), {"type": "reasoning", "id": "rs_1", "summary": []}]}
    body, codes = run(request, "openai-responses")
    assert (body["input"], codes) == ([user()], ["reasoning_dropped"])


@each_target
def test_an_image_in_a_result_arrives(target):
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"},
    }
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [image]}
    body, _ = run(chat(user(), assistant([call]), user([result])), target)
    rules.check_rules(target, body)
    assert json.dumps(body).count("QUJD") == 1


def test_a_file_that_cannot_be_carried_leaves_a_mark():
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    body, codes = run(chat(user([image])), "bedrock-converse")
    assert body["messages"][0]["content"] == [
        {"text": "[image left out: https://example.com/a.png]"}
    ]
    assert codes == ["media_dropped"]


def test_a_diagnostic_names_its_turn_and_never_quotes_arguments():
    history = chat(user(), calling("a", arguments='{"pin": "1234'), answer("a"))
    (diagnostic,) = project(read_transcript(json.dumps(history)), "anthropic", "m").diagnostics
    assert (diagnostic.code, diagnostic.path) == ("broken_arguments", "/turns/1")
    assert "1234" not in diagnostic.message


def test_of_two_results_with_one_id_that_which_names_the_tool_is_the_calls():
    made = calling("a")
    named = answer("a", "two") | {"name": made["tool_calls"][0]["function"]["name"]}
    body, codes = run(chat(user(), made, answer("a", "one"), named), "anthropic")
    assert answers("anthropic", body) == ['"two"'] and "orphan_result" in codes
