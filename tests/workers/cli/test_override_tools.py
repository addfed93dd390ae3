"""Trying a schema change on traffic that brings its own tools."""

import json

import pytest

from tests.support.command_line import toolwire
from tests.support.saved_logs import chat_events, json_lines


def tool(name, *required):
    properties = {key: {"type": "integer"} for key in ("cents", *required)}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "input_schema": schema}


def traffic(tools):
    """A call to `pay`, then one to `refund`."""
    return "".join(
        json_lines(
            [{"stream": name, "tools": tools}]
            + [{"stream": name, "data": event} for event in chat_events('{"cents":"5"   }')]
        ).replace('"name":"pay","arguments"', f'"name":"{name}","arguments"')
        for name in ("pay", "refund")
    )


OLD = [tool("pay"), tool("refund")]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "old").write_text(json.dumps(OLD))
    (tmp_path / "new").write_text(json.dumps([tool("pay", "account")]))
    return tmp_path / "old", tmp_path / "new"


@pytest.mark.parametrize(
    ("own", "configured", "refund"),
    [
        (OLD, False, {"cents": 5}),
        (None, True, {"cents": 5}),
        (None, False, {"cents": "5"}),
        ([{"type": "namespace", "name": "bank", "tools": OLD}], False, {"cents": 5}),
        ([tool("pay")], False, "unknown_tool"),
    ],
)
def test_an_override_replaces_its_namesake_and_keeps_the_rest(files, own, configured, refund):
    flags = ("--tools", files[0]) * configured
    outcome = toolwire("replay", *flags, "--override-tools", files[1], stdin=traffic(own))
    assert (outcome.status, outcome.err, outcome.verdicts) == (0, "", ["schema_violation", refund])


def test_an_override_repairs_no_name_where_no_tool_is_declared(files):
    log = traffic(None).replace('"name":"pay"', '"name":"functions.pay"')
    plain, tried = (toolwire("replay", *f, stdin=log) for f in ((), ("--override-tools", files[1])))
    assert tried.out == plain.out


def test_an_override_declares_no_tool_that_the_model_was_not_offered(files):
    outcome = toolwire("replay", "--override-tools", files[1], stdin=traffic([tool("refund")]))
    assert outcome.verdicts == ["unknown_tool", {"cents": 5}]


def test_tools_that_a_stream_replaces_get_one_warning(files):
    outcome = toolwire("replay", "--tools", files[1], stdin=traffic(OLD))
    assert (outcome.status, outcome.err.count("\n")) == (0, 1)
    assert "--override-tools" in outcome.err
    for flags in ((), ("--tools", files[1], "--no-stream-tools")):
        assert toolwire("replay", *flags, stdin=traffic(OLD)).err == ""


def test_an_override_that_no_call_tried_is_told(files):
    files[1].write_text(json.dumps([tool("pay"), tool("refnud")]))
    outcome = toolwire("replay", "--override-tools", files[1], stdin=traffic(OLD))
    assert outcome.status == 0
    assert outcome.err == f"{files[1]}: no call tried the new definition of refnud\n"


def test_a_bad_file_is_named(files):
    files[1].write_text("{")
    outcome = toolwire("replay", "--tools", files[0], "--override-tools", files[1])
    assert (outcome.status, str(files[1]) in outcome.err) == (2, True)


def test_explain_says_what_its_verdict_rests_on(files):
    old, new = files

    def explain(own, *flags):
        return toolwire("explain", "-", "--stream", "pay", *flags, stdin=traffic(own))

    assert explain(None).out.endswith(
        "tools: none were declared, in the stream or with --tools\nsettings: the defaults\n"
    )
    assert explain(None, "--tools", old, "--no-coerce").out.endswith(
        f"tools: {old} (pay, refund)\nsettings: coerce=false; otherwise the defaults\n"
    )
    told = explain(OLD, "--tools", old, "--override-tools", new)
    assert "call 0, pay: rejected" in told.out
    assert f"own, in place of {old} (pay, refund)\noverridden by: {new} (pay)\n" in told.out
    assert "a stream's own tools replace --tools" in told.err


def test_explain_compares_with_saved_envelopes(files, tmp_path):
    run = tmp_path / "run"
    run.write_text(toolwire("replay", "--tools", files[1], stdin=traffic(None)).out)
    asked = ("explain", "-", "--stream", "pay", "--published", run)
    forgotten = toolwire(*asked, stdin=traffic(None))
    assert "published as rejected (schema_violation" in forgotten.err
    assert "and here it is ok" in forgotten.err
    same = toolwire(*asked, "--tools", files[1], stdin=traffic(None))
    assert (same.err, same.out.endswith("published: the same verdict\n")) == ("", True)
    (log := tmp_path / "log").write_text(traffic(None))
    mistaken = toolwire("explain", log, "--stream", "pay", "--published", log)
    assert (mistaken.status, mistaken.out, "holds no envelopes" in mistaken.err) == (1, "", True)
    alone = toolwire("explain", run, "--stream", "pay")
    assert (alone.status, "call 0, pay: rejected" in alone.out) == (1, True)
    assert "only envelopes were found" in alone.err
