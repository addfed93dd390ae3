"""Each departure from a dialect leaves its diagnostic, and two readings reject the call."""

import re

import pytest

from tests.support import ROOT
from tests.support.engine import Verbatim, replay, replay_bare
from tests.support.streams import DIALECTS, Call, candidate, chunk, entry, streamed

ONE, TWO = '{"n":1}', '{"n":2}'
PAY_ONE, PAY_TWO = ("pay", {"n": 1}), ("pay", {"n": 2})
PAY = Call("pay", ONE)


def chat(*entries):
    """A chunk for each (index, id, name, text), and a clean finish."""
    return [*(chunk(entry(*fields)) for fields in entries), chunk(finish="tool_calls")]


def pieces(*texts):
    return chat((0, "a", "pay", ""), *((0, None, None, text) for text in texts))


def gemini(*calls):
    return [*(candidate({"functionCall": call}) for call in calls), candidate(finish="STOP")]


def without(events, position):
    return events[:position] + events[position + 1 :]


ANTHROPIC = streamed("anthropic", [PAY])
RESPONSES = streamed("openai-responses", [PAY])
DEPARTURES = {
    "index_missing": chat((None, "a", "pay", '{"n"'), (None, None, None, ":1}")),
    "index_reused": chat((0, "a", "pay", ONE), (0, "b", "pay", ONE)),
    "index_changed": chat((None, "a", "pay", '{"n"'), (1, None, None, ":1}")),
    "id_missing": chat((0, None, "pay", ONE)),
    "id_shared": chat((0, "a", "pay", ONE), (1, "a", "pay", ONE)),
    "id_late": chat((0, None, "pay", '{"n"'), (0, "a", None, ":1}")),
    "id_repeated": chat((0, "a", "pay", '{"n"'), (0, "a", None, ":1}")),
    "id_changed": chat((0, "a", "pay", '{"n"'), (0, "b", None, ":1}")),
    "name_late": chat((0, "a", None, '{"n"'), (0, None, "pay", ":1}")),
    "name_repeated": chat((0, "a", "pay", '{"n"'), (0, None, "pay", ":1}")),
    "name_joined": chat((0, "a", "p", ""), (0, None, "ay", ONE)),
    "repeat_dropped": chat((0, "a", "pay", ONE), (0, None, "pay", '{"n": 1}')),
    "placeholder_dropped": pieces("{}", '{"n"', ":1}"),
    "snapshots_merged": pieces('{"n"', '{"n":1', ONE),
    "arguments_resent": pieces('{"n"', ":1}", ONE),
    "arguments_restated": without(RESPONSES, 3),
    "start_repeated": ANTHROPIC[:2] + ANTHROPIC[1:],
    "response_id_changed": [
        chunk(entry(0, "a", "pay", '{"n"')),
        chunk(entry(0, text=":1}"), finish="stop", response_id="r2"),
    ],
    "follows_unfinished": streamed("anthropic", [], response_id="r0")[:1] + ANTHROPIC,
}


@pytest.mark.parametrize("code", DEPARTURES)
def test_a_departure_is_read_rightly_and_noted(code):
    run = replay_bare(DEPARTURES[code])
    count = 2 if code in ("index_reused", "id_shared") else 1
    codes = {code, "index_missing"} if code == "index_changed" else {code}
    assert (run.runnable, len(run.calls), run.notes) == ([PAY_ONE] * count, count, codes)


def test_the_original_of_merged_text_is_all_that_the_model_sent():
    assert replay(pieces("{}", ONE)).call["original"] == "{}" + ONE


def partial(path, **fields):
    return {"name": "pay", "partialArgs": [{"jsonPath": path, **fields}]}


TWO_UNFINISHED = [(0, "a", "pay", '{"n":1'), (1, "b", "pay", '{"n":2')]
AMBIGUOUS = {
    "no labels, two unfinished calls": chat(*TWO_UNFINISHED, *[(None, None, None, "}")] * 2),
    "one index, two unfinished calls": chat(
        (0, "a", "pay", '{"n":1'), (0, "b", "pay", '{"n":2'), (0, None, None, "}")
    ),
    "one id, two unfinished calls": chat(
        (0, "a", "pay", '{"n":1'), (1, "a", "pay", '{"n":2'), (None, "a", None, "}")
    ),
    "one block index, two unfinished calls": (
        ANTHROPIC[:3] + streamed("anthropic", [Call("pay", TWO, "call_2")])[1:]
    ),
    "deltas that the final copy contradicts": (
        RESPONSES[:-3] + streamed("openai-responses", [Call("pay", TWO)])[-3:]
    ),
    "two names": RESPONSES[:-3] + streamed("openai-responses", [Call("refund", ONE)])[-3:],
    "a second response in one stream": (
        ANTHROPIC[:-2] + streamed("anthropic", [Call("pay", TWO, "call_2")], response_id="r2")
    ),
    "a hole in an array": gemini(partial("$.a[1]", numberValue=1)),
    "two values at one path": gemini(
        partial("$.n", numberValue=1) | {"willContinue": True},
        {"partialArgs": [{"jsonPath": "$.n", "numberValue": 2}]},
    ),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_two_readings_reject_every_call_concerned(case):
    assert set(replay(AMBIGUOUS[case]).verdicts) == {"ambiguous_fragments"}


def test_a_name_that_spells_either_of_two_tools_is_ambiguous():
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("go", "gogo")]
    events = chat((0, "a", "go", ""), (0, None, "go", ONE))
    assert replay(events, tools=tools).verdicts == ["ambiguous_fragments"]
    assert replay(events, tools=tools[:1]).runnable == [("go", {"n": 1})]
    assert replay(events, tools=tools[1:]).runnable == [("gogo", {"n": 1})]


def final_message(*entries):
    last = chunk(finish="tool_calls")
    last["choices"][0]["message"] = {"role": "assistant", "tool_calls": list(entries)}
    return last


LEFT_EMPTY = {
    "under another index": chat((0, "a", "pay", ""), (5, None, None, ONE)),
    "under a neighbour": chat(
        (0, "a", "pay", ""), (0, "b", "pay", ""), (0, None, None, ONE), (0, None, None, TWO)
    ),
    "in a block with no start": [
        event | {"index": 1} if event["type"] == "content_block_delta" else event
        for event in ANTHROPIC
    ],
    "in the final message": [chunk(entry(0, "a", "pay")), final_message(entry(0, "a", "pay", ONE))],
    "in a nameless part": gemini({"name": "pay"}, {"args": {"n": 1}}),
    "in a part with its id": gemini(
        {"name": "pay", "id": "a"}, {"name": "pay", "id": "a", "args": {"n": 1}}
    ),
    "in a value of an unknown kind": gemini(partial("$.n", novelValue=1)),
}


@pytest.mark.parametrize("case", LEFT_EMPTY)
def test_a_call_whose_arguments_went_elsewhere_does_not_run_empty(case):
    run = replay(LEFT_EMPTY[case])
    assert run.calls and ("pay", {}) not in run.runnable


@pytest.mark.parametrize(
    ("entries", "wrong"),
    [
        ([(0, "a", "pay", ""), (0, "b", "pay", ONE)], ("pay", {})),
        ([(0, "a", "pay", ""), (1, "b", "ls", ""), (None, "x", None, ONE)], ("pay", {})),
        ([(0, "a", "ls", ""), (1, None, "pay", ""), (1, "a", None, ONE)], ("ls", {"n": 1})),
        ([(0, "a", "pay", ""), (0, "b", None, ""), (0, None, "ls", ONE)], ("payls", {"n": 1})),
    ],
)
def test_two_quirks_at_once_make_up_no_call(entries, wrong):
    run = replay(chat(*entries))
    assert run.calls and wrong not in run.runnable


def test_two_quirks_at_once_drop_no_call_that_has_an_id_of_its_own():
    head = (0, None, "pay", "")
    assert len(replay(chat(head, (0, "a", None, ONE), head, (0, "b", None, ONE))).calls) == 2


def test_a_call_that_only_the_final_message_holds_is_not_dropped():
    first, second = entry(0, "a", "pay", ONE), entry(1, "b", "pay", TWO)
    assert replay([chunk(first), final_message(first)]).runnable == [PAY_ONE]
    run = replay([chunk(first), final_message(first, second)])
    assert len(run.calls) == 2 and run.runnable in ([PAY_ONE, PAY_TWO], [PAY_ONE])


def test_a_repeated_key_in_the_opening_part_of_partial_arguments_is_refused():
    opening = {"name": "pay", "willContinue": True, "args": Verbatim('{"n":1,"n":2}')}
    assert replay(gemini(opening, {})).verdicts == ["invalid_json"]


def test_a_done_marker_is_not_given_to_a_response_that_has_just_begun():
    first, second = (streamed("openai-chat", [PAY], response_id=name) for name in "ab")
    events = [*first[:-1], second[0], first[-1], *second[1:]]
    assert replay_bare(events).runnable == [PAY_ONE, PAY_ONE]


@pytest.mark.parametrize(
    "dialect", ["anthropic", "bedrock-converse", "cohere-v2", "gemini-interactions"]
)
def test_three_interleaved_responses_without_ids_make_up_no_call(dialect):
    a, b, c = (
        streamed(dialect, [call], response_id=call.id, size=99)
        for call in (Call("pay", ONE, "a"), Call("ls", "", "b"), Call("pay", TWO, "c"))
    )
    run = replay_bare([*a[:2], *b[:2], a[2], *c, *a[3:], *b[2:]])
    assert run.calls and ("ls", {"n": 1}) not in run.runnable


def test_the_docs_list_every_dialect_and_every_code_that_merging_can_emit():
    folders = ("codecs/toolwire_codecs", "pipeline/toolwire/calls")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    files += (ROOT / "pipeline/toolwire").glob("*.py")
    source = "".join(path.read_text() for path in files if path.parent.name != "requests")
    emitted = set(re.findall(r'(?:\.note|Diagnostic)\(\s*"(\w+)"', source))
    emitted = {code for code in emitted if not code.endswith("_omitted")}  # these are limits
    page = (ROOT / "docs/dialects.md").read_text()
    assert set(re.findall(r"(?m)^\| `([\w-]+)` \|", page)) == emitted | set(DIALECTS)
    assert emitted >= set(DEPARTURES)


@pytest.mark.parametrize("first", [["{}", '{"n"', ":1}"], ['{"n"', ":1}"]])
def test_a_resend_under_a_repeated_name_runs_once(first):
    entries = [(0, None, "pay", text) for text in (*first, ONE)]
    assert replay(chat((0, "a", "pay", ""), *entries)).runnable == [PAY_ONE]


def test_an_id_and_an_index_that_point_at_two_placeholders_are_ambiguous():
    run = replay(chat((0, "a", "ls", "{}"), (1, None, "pay", "{}"), (1, "a", None, ONE)))
    assert run.verdicts == ["ambiguous_fragments"] * 2


def test_a_flat_entry_is_read():
    flat = {"index": 0, "id": "a", "name": "pay", "arguments": ONE}
    assert replay([chunk(flat), chunk(finish="tool_calls")]).runnable == [PAY_ONE]
