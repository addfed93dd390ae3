import json
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support import provider_replies as replies
from tests.support.command_line import toolwire

LOG = "examples/gateway.jsonl"
TOOLS = Path("examples/tools.json")


@pytest.fixture
def diff(tmp_path):
    def run(old, new, *flags):
        (tmp_path / "old").write_text(old, encoding="utf-8")
        return toolwire("diff", tmp_path / "old", "-", *flags, stdin=new)

    return run


def run_of(*calls, flags=()):
    return toolwire("replay", *flags, stdin=replies.gemini_whole(replies.Reply(list(calls)))).out


def test_order_targets_progress_and_a_harmless_schema_change_do_not_count(diff, tmp_path):
    (tmp_path / "tools").write_text(TOOLS.read_text().replace('"minimum": 1', '"minimum": 0'))
    old = toolwire("replay", LOG, "--tools", TOOLS).out
    new = toolwire("replay", LOG, "--tools", tmp_path / "tools", "--target", "gemini", "--progress")
    outcome = diff(old, "\n".join(reversed(new.out.splitlines())))
    assert (outcome.status, outcome.out) == (0, "")
    assert outcome.err == f"calls: {len(new.calls)} same, 0 changed, 0 added, 0 removed\n"


def test_a_stricter_schema_shows_the_call_that_it_would_reject(diff, tmp_path):
    (tmp_path / "tools").write_text(TOOLS.read_text().replace('"celsius"', '"kelvin"'))
    old, new = (toolwire("replay", LOG, "--tools", t).out for t in (TOOLS, tmp_path / "tools"))
    outcome = diff(old, new)
    (change,) = outcome.envelopes
    assert (outcome.status, change["stream"], change["tool"]) == (1, "req-1", "get_weather")
    assert change["old"] == {"status": "ok", "arguments": {"city": "Oslo", "unit": "celsius"}}
    assert (change["new"]["status"], change["new"]["error"]) == (
        "rejected",
        "unknown_value at /unit",
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [("1", "true"), ("1", '"1"'), ("0.10000000000000000001", "0.10000000000000000002")],
)
def test_arguments_are_compared_exactly(old, new, diff):
    run = run_of(("f", f'{{"a":{old}}}'))
    (change,) = diff(run, run.replace(f'"a":{old}', f'"a":{new}')).envelopes
    assert repr(change["new"]) == repr({"arguments": {"a": json.loads(new, parse_float=Decimal)}})


def test_a_changed_shape_counts(diff):
    run = run_of(("f", "{}"))
    (change,) = diff(run, run.replace('"tool_use"', '"tool_call"')).envelopes
    assert list(change["new"]) == ["providers.anthropic"]


def test_added_removed_and_doubled_calls(diff):
    one, two = run_of(("f", "{}")), run_of(("f", "{}"), ("g", "{}"))
    pairs = [(one, two), (two, one), (one, one * 2), (one, "")]
    assert [[(c["change"], c["tool"]) for c in diff(*pair).envelopes] for pair in pairs] == [
        [("added", "g")],
        [("removed", "g")],
        [("added", "f")],
        [("removed", "f")],
    ]


def test_a_recorded_output_topic_is_a_run(diff):
    run = run_of(("f", "{}"))
    head = {
        "toolwire_log": 1,
        "topic": "t",
        "partition": 0,
        "timestamp": 1,
        "key": "k",
        "headers": [],
    }
    lines = [head | {"offset": n, "value": line} for n, line in enumerate(run.splitlines())]
    outcome = diff("\n".join(map(json.dumps, lines)), run)
    assert (outcome.status, outcome.err[:13]) == (0, "calls: 1 same")


def test_text_is_safe_for_a_terminal(diff):
    out = diff("", run_of(("\x1b[2J", '{"a":"\u202e"}')), "--format", "text").out
    assert out.splitlines() == [
        "gem-1 call 0, \\x1b[2J: added",
        "  + status: ok",
        '  + arguments: {"a":"\\u202e"}',
    ]


def test_bad_input_is_never_called_the_same(diff):
    run = run_of(("f", "{}"))
    torn = diff(run, run + run[:30])
    assert (torn.status, torn.err.startswith("<stdin>:3: ")) == (1, True)
    for arguments, complaint in [((LOG, LOG), "holds no envelopes"), (("absent", LOG), "absent")]:
        outcome = toolwire("diff", *arguments)
        assert (outcome.status, outcome.out, complaint in outcome.err) == (1, "", True)
    assert toolwire("diff", "-", "-").status == 2


def test_an_executors_results_are_passed_over(diff):
    run = run_of(("f", "{}"))
    place = {"id": "i", "stream": "s", "choice": 0, "index": 0}
    result = {"v": 1, "kind": "result", **place, "tool": "f", "outcome": "ok", "providers": {}}
    outcome = diff(run, run + json.dumps(result))
    assert (outcome.status, outcome.out) == (0, "")
