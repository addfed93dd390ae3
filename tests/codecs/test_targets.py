"""Every call and retry is something that its target takes in a request."""

import re
import subprocess
import sys

import pytest

from tests.support.engine import Run, replay, wrap
from tests.support.sdk_types import check_call, check_result
from tests.support.streams import Call, candidate, chunk, entry, streamed
from toolwire_codecs.targets import DEFAULT_TARGETS, TARGETS, legal_id, legal_name

WORD = "[A-Za-z0-9_-]"
# What each provider allows of a call's id and name, which no SDK checks.
RULES = {
    "openai-chat": (".{1,40}", WORD + "{1,64}"),
    "openai-responses": (".{1,64}", WORD + "{1,64}"),
    "anthropic": (WORD + "+", WORD + "{1,128}"),
    "gemini": (".+", "[A-Za-z_][A-Za-z0-9_.:-]{0,127}"),
    "bedrock-converse": ("[A-Za-z0-9_.:-]{1,64}", WORD + "{1,64}"),
    "mistral": ("[A-Za-z0-9]{9}", WORD + "{1,64}"),
}
CALLS = {
    "an object": (Call("pay", '{"n":1}'), "ok"),
    "an array": (Call("pay", "[1]"), "ok"),
    "null": (Call("pay", "null"), "ok"),
    "free text": (Call("sh", 'ls "a b"\n', free_text=True), "ok"),
    "a foreign id": (Call("pay", "{}", "functions.pay:0"), "ok"),
    "a long id": (Call("pay", "{}", "call_" + "x" * 300), "ok"),
    "no id": (Call("pay", "{}", ""), "ok"),
    "an illegal id and name": (Call("9 files/läsa", "{}", "a b\n😀"), "ok"),
    "a long name": (Call("n" * 200, "{}"), "ok"),
    "cut off": (Call("pay", '{"n":1'), "truncated_arguments"),
    "not JSON": (Call("a.b c", "{]\ud800", "id|1"), "invalid_json"),
    "no name": (Call("", '{"n":1}'), "missing_name"),
    "free text with no name": (Call("", "ls", free_text=True), "missing_name"),
}


def find(shape, *keys):
    """The first of `keys` in a shape, outside its arguments."""
    inner = [shape, *(value for value in shape.values() if isinstance(value, dict))]
    return next(level[key] for level in inner for key in keys if key in level)


@pytest.mark.parametrize("case", CALLS)
def test_each_target_takes_the_call_and_its_retry(case):
    call, verdict = CALLS[case]
    run = replay(streamed("openai-chat", [call]), targets=TARGETS)
    assert run.verdicts == [verdict]
    providers, retry = run.call["providers"], run.call.get("retry", {})
    assert set(providers) == (set(TARGETS) if verdict == "ok" else set(TARGETS) - {"mcp"})
    assert set(retry) == (set() if verdict == "ok" else set(TARGETS))
    for target, shape in providers.items():
        check_call(target, shape)
    for target, shape in retry.items():
        check_result(target, shape)
    for target, (id_rule, name_rule) in RULES.items():
        call_id = find(providers[target], "id", "call_id", "toolUseId")
        assert re.fullmatch(id_rule, call_id)
        assert re.fullmatch(name_rule, find(providers[target], "name"))
        if retry:
            keys = ("id", "call_id", "tool_call_id", "tool_use_id", "toolUseId")
            assert find(retry[target], *keys) == call_id


def test_a_rejected_call_keeps_its_text_and_tells_the_model_why():
    call = replay(streamed("anthropic", [Call("pay", '{"n":1')]), targets=TARGETS).call
    message, retry = call["error"]["message"], call["retry"]
    assert "arguments" not in call["call"] and call["original"] == '{"n":1'
    assert call["providers"]["anthropic"]["input"] == {"_raw": '{"n":1'}
    assert retry["anthropic"]["is_error"] and retry["anthropic"]["content"] == message
    assert retry["gemini"]["functionResponse"]["response"] == {"error": message}
    assert retry["bedrock-converse"]["toolResult"]["status"] == "error"
    assert retry["mcp"]["isError"] is True


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses"])
def test_free_text_is_a_string_that_is_never_parsed(dialect):
    text = '{"n": ' + "[" * 1000
    call = replay(streamed(dialect, [Call("sh", text, free_text=True)], size=600)).call
    assert call["call"]["arguments"] == text
    assert call["providers"]["openai-chat"]["custom"]["input"] == text
    assert call["providers"]["openai-responses"]["type"] == "custom_tool_call"
    assert call["providers"]["anthropic"]["input"] == {"_raw": text}


@pytest.mark.parametrize("target", RULES)
def test_stand_ins_keep_different_ids_and_names_apart(target):
    labels = ["a b", "a/b", "a_b", "x" * 300 + "1", "x" * 300 + "2"]
    assert len({legal_id(label, target) for label in labels}) == len(labels)
    assert len({legal_name(label, target) for label in labels}) == len(labels)


def test_a_stream_chooses_its_own_targets():
    events = streamed("openai-chat", [Call("a.b c", "{}")])
    assert tuple(replay(events).call["providers"]) == DEFAULT_TARGETS
    providers = Run().feed(wrap(events, targets=["mcp"])).call["providers"]
    assert providers == {"mcp": {"name": "a.b c", "arguments": {}}}


def test_gemini_gets_its_own_signature_back_and_a_stand_in_for_foreign_calls():
    part = {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "a+b/"}
    assert replay([candidate(part, finish="STOP")]).call["providers"]["gemini"] == part
    foreign = [chunk(entry(0, "a", "f", "{}"), entry(1, "b", "f", "{}"), finish="stop")]
    parts = [call["providers"]["gemini"] for call in replay(foreign, gemini_ids=False).calls]
    assert [p.get("thoughtSignature") for p in parts] == ["skip_thought_signature_validator", None]
    assert not any("id" in part["functionCall"] for part in parts)


@pytest.mark.parametrize(
    ("module", "unused"),
    [
        ("toolwire.settings", (".stream", ".request")),
        ("toolwire.engine", (".request",)),
        ("toolwire.history", (".stream",)),
    ],
)
def test_a_module_loads_only_the_providers_files_that_it_runs(module, unused):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    providers = [name for name in loaded if name.startswith("toolwire_codecs.providers.")]
    assert providers and not [name for name in providers if name.endswith(unused)]
