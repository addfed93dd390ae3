"""The library and the command line take the same catalogs."""

import json

import pytest

import toolwire
from tests.support import command_line

TOOLS = [{"name": "f", "input_schema": {"properties": {"x": {"x-ag-type-ref": "a"}}}}]
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"} | {
    "params": {"name": "f", "arguments": {"x": {}}}
}
REQUEST = {"max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}


def run_commands(catalog, folder):
    (folder / "catalog").write_text(json.dumps(catalog))
    (folder / "tools").write_text(json.dumps(TOOLS))
    commands = [
        (CALL, "replay", "--tools", folder / "tools"),
        (REQUEST, "project", "-", "--target", "anthropic", "--model", "m"),
    ]
    return [
        command_line.toolwire(*command, "--catalog", folder / "catalog", stdin=json.dumps(given))
        for given, *command in commands
    ]


@pytest.mark.parametrize(
    ("catalog", "status"),
    [
        ({"a": "message"}, "rejected"),
        ({"a": "b", "b": {"type": "object"}}, "ok"),
        ({"a": {"type": "object"}, "unused": True}, "ok"),
        ({"a": True}, "ok"),
        ({"a": False}, "rejected"),
    ],
)
def test_a_good_catalog_works_everywhere(catalog, status, tmp_path):
    call, _ = toolwire.parse(CALL, tools=toolwire.Tools(TOOLS, catalog=catalog))
    replayed, projected = run_commands(catalog, tmp_path)
    assert (call.status, call.validated) == (status, True)
    assert (replayed.calls[0]["status"], replayed.calls[0]["schema"]) == (status, call.schema)
    assert (replayed.status, projected.status) == (0, 0)
    assert "x-ag-type-ref" not in projected.out


@pytest.mark.parametrize("catalog", [[], "{}", {"a": 5}, {"a": None}, {"unused": []}])
def test_a_bad_catalog_is_refused_everywhere_in_the_same_words(catalog, tmp_path):
    with pytest.raises(toolwire.ToolsError) as refusal:
        toolwire.Tools(TOOLS, catalog=catalog)
    for outcome in run_commands(catalog, tmp_path):
        assert outcome.status == 2
        assert str(refusal.value) in outcome.err
