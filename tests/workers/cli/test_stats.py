import json
import os
import subprocess
import tracemalloc

import pytest
from rich.cells import cell_len

from tests.support.command_line import TOOLWIRE, clean_environment, toolwire
from tests.support.saved_logs import TOOLS, chat_events, json_lines
from toolwire_workers.files.kafka_dumps import encode_recorded

EXAMPLE = ("examples/gateway.jsonl", "--tools", "examples/tools.json")
NEW_YEAR = 1767225600000


def call(name, tool="pay", *, error=None, notes=(), **fields):
    envelope = {"v": 1, "kind": "call", "id": name, "stream": "s", "call": {"name": tool}}
    envelope["status"] = "rejected" if error else "ok"
    envelope["diagnostics"] = [{"code": code} for code in notes]
    if error:
        envelope["error"] = dict(zip(("code", "path"), error.split(), strict=False))
    return envelope | {"model": "m"} | fields


def result(name, outcome, tool="pay"):
    return {"v": 1, "kind": "result", "id": name, "stream": "s", "tool": tool, "outcome": outcome}


def stats(envelopes, by, *flags):
    outcome = toolwire("stats", "--by", by, *flags, stdin=json_lines(envelopes))
    assert (outcome.status, outcome.err) == (0, "")
    return [tuple(group.values()) for group in outcome.envelopes]


def table(envelopes, *flags, width=80):
    arguments = ("stats", "--format", "table", *flags)
    return toolwire(*arguments, stdin=json_lines(envelopes), env={"COLUMNS": str(width)}).out


def test_a_raw_log_counts_as_its_envelopes_do():
    judged = toolwire("stats", *EXAMPLE, "--by", "tool")
    assert judged == toolwire("stats", "--by", "tool", stdin=toolwire("replay", *EXAMPLE).out)
    assert judged.envelopes[:2] == [
        {"tool": "send_payment", "calls": 1, "ok": 0, "repaired": 0, "rejected": 1},
        {"tool": "run_script", "calls": 1, "ok": 1, "repaired": 1, "rejected": 0},
    ]


def test_repaired_counts_only_ok_calls_whose_arguments_were_changed():
    calls = [
        call("a", notes=["id_missing"]),
        call("b", notes=["coerced_number", "coerced_number", "dropped_null"], original="{}"),
        call("c", notes=["coerced_number", "original_omitted"]),
        call("d", error="invalid_json", original="{"),
    ]
    assert stats(calls, "tool") == [("pay", 4, 3, 2, 1)]
    assert ("coerced_number", 2, 2, 2, 0) in stats(calls, "repair")
    assert ("dropped_null", 1, 1, 1, 0) in stats(calls, "repair")
    assert "4 calls: 3 ok (2 repaired), 1 rejected" in table(calls, "--by", "repair")


def test_a_change_counts_when_the_envelope_had_no_room_for_the_original():
    text = json.dumps({"cents": "5", "note": "x" * 900})
    log = json_lines({"stream": "s", "tools": TOOLS, "data": e} for e in chat_events(text))
    saved = toolwire("replay", "--max-envelope-bytes", 2000, stdin=log)
    assert "original" not in saved.calls[0]
    assert stats(saved.calls, "status") == [("ok", 1, 1, 1, 0)]


def test_a_worker_s_settings_do_not_hide_its_envelopes():
    assert stats([call("a")], "tool", "--pick", "data=/body") == [("pay", 1, 1, 0, 0)]
    ambient = {"TOOLWIRE_BOOTSTRAP_SERVERS": "127.0.0.1:1"}
    assert toolwire("stats", stdin=json_lines([call("a")]), env=ambient).envelopes[0]["calls"] == 1


def test_every_field():
    meta = {"a/b": {"n": 1.5}, "user": "u"}
    one = call("a", error="unknown_value /unit", dialect="mcp", schema="f00", meta=meta)
    fields = "model,dialect,status,error,code,path,schema,/user,meta/a~1b,/none,outcome"
    [row] = stats([one], fields)
    codes = ("unknown_value", "unknown_value", "/unit")
    assert row[:-4] == ("m", "mcp", "rejected", *codes, "f00", "u", {"n": 1.5}, None, None)


def test_a_result_is_its_call_s_outcome_and_counts_once():
    calls = [call("a"), call("b", model="n"), call("c"), call("d", error="voided")]
    results = [result("a", "ok"), result("b", "error"), result("d", "rejected")] * 2
    for mixed in (calls + results, results + calls):
        assert stats(mixed, "tool") == [("pay", 4, 3, 0, 1)]
        assert {row[:3] for row in stats(mixed, "model,outcome")} == {
            *(("m", "ok", 1), ("n", "error", 1), ("m", None, 1), ("m", "rejected", 1))
        }
    assert stats(results, "tool") == [("pay", 3, 2, 0, 1)]
    assert sorted(stats(results, "outcome"))[0] == ("error", 1, 1, 0, 0)
    assert "3 with a result, of which 1 failed in the tool" in table(calls + results)
    assert stats(calls * 2 + results, "tool") == [("pay", 8, 6, 0, 2)]


def test_time_comes_from_a_dump_or_from_a_raw_log():
    dump = b"\n".join(
        encode_recorded(
            "t", 0, n, NEW_YEAR + n * 2_400_000, None, [], json.dumps(call("a")).encode()
        )
        for n in range(3)
    )
    hours = toolwire("stats", "--by", "hour", stdin=dump).envelopes
    assert [(h["hour"], h["calls"]) for h in hours] == [
        *(("2026-01-01T00:00Z", 2), ("2026-01-01T01:00Z", 1))
    ]
    assert toolwire("stats", "--since", NEW_YEAR + 1, stdin=dump).envelopes[0]["calls"] == 2
    assert toolwire("stats", *EXAMPLE, "--by", "hour").envelopes[0]["hour"] == "2026-01-01T00:00Z"
    assert toolwire("stats", *EXAMPLE, "--since", "2026-01-02").out == ""
    undated = toolwire("stats", "--since", "1h", stdin=json_lines([call("a")]))
    assert (undated.envelopes[0]["calls"], "have no time" in undated.err) == (1, True)


def test_the_table_leads_with_the_worst_and_says_why():
    calls = [call(f"ok{n}", tool) for n in range(7) for tool in ("fine", "pay")]
    calls += [call(f"bad{n}", error=f"schema_violation /{key}") for n, key in enumerate("abb")]
    assert [" ".join(line.split()) for line in table(calls).splitlines()[:6]] == [
        "TOOL MODEL CALLS REJECTED REPAIRED",
        "pay m 10 3 30% - ███·······",
        "2 schema_violation at /b",
        "1 schema_violation at /a",
        "example: bad1",
        "fine m 7 - - ··········",
    ]
    assert "... and 1 more (see --top)" in table(calls, "--top", 1)


def test_a_narrow_table_gives_up_counts_before_names():
    calls = [call("a", "send_large_payment", model="claude-sonnet-4-5", error="voided")] * 1000
    row = table([*calls, result("a", "rejected")]).splitlines()[1].split()
    assert row == ["send_large_payment", "claude-sonnet-4-5", "1,000", "100%", "-", "-", "█████"]


@pytest.mark.parametrize("width", [80, 200])
def test_names_stay_text_and_the_table_fits(width):
    odd = "[red]:smile:\x1b[2J\n\u202e"
    calls = [
        call(odd, odd, model="界" * 90, error=f"voided /\x07{'p' * 300}"),
        result("x", "error"),
    ]
    lines = table(calls, width=width).splitlines()
    assert any("[red]:smile:\\x1b[2J\\n\\u202e" in line for line in lines)
    assert all(line.isprintable() and cell_len(line) <= width for line in lines)


def test_json_on_a_terminal_spells_out_what_is_not_seen():
    name = "a\x9b2J\u202e\x7f"
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as out:
        command, lines = [*TOOLWIRE, "stats", "--format", "json"], json_lines([call("a", name)])
        subprocess.run(
            command, input=lines.encode(), stdout=out, env=clean_environment(), check=True
        )
        text = b""
        while not text.rstrip().endswith(b"}"):
            text += shown.read(4096)
    assert (json.loads(text)["tool"], text.isascii()) == (name, True)


def test_an_empty_file_has_no_calls_and_a_missing_one_is_an_error(tmp_path):
    empty = toolwire("stats", stdin="")
    assert (empty.status, empty.out, "no envelopes or events" in empty.err) == (0, "", True)
    assert toolwire("stats", tmp_path / "missing").status == 1
    assert toolwire("stats", stdin="hello\n").status == 1


def test_bad_lines_are_named_and_the_rest_is_counted():
    lines = json_lines([call("a"), call("b", status=3), call("c", v=2), call("d", kind="new")])
    lines += json_lines([call("f", v="1")])
    outcome = toolwire("stats", stdin=lines + '{"v":1,"kind":"ca\n' + json_lines([call("e")]))
    assert (outcome.status, outcome.envelopes[0]["calls"]) == (1, 2)
    assert [line.split(":")[1] for line in outcome.err.splitlines()] == ["2", "3", "5", "6"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--by", "tool,modle"), "did you mean model?"),
        (("--by", "/a~"), "JSON Pointer"),
        (("--bootstrap-servers", "127.0.0.1:1"), "give --topic"),
        (("--topic", "t"), "needs --bootstrap-servers"),
        (("README.md", "--topic", "t", "--bootstrap-servers", "127.0.0.1:1"), "not both"),
        (("--since", "yesterday"), "expected a time"),
    ],
)
def test_wrong_usage(flags, complaint):
    outcome = toolwire("stats", *flags)
    assert (outcome.status, complaint in outcome.err) == (2, True)


def test_memory_does_not_grow_with_ids_or_paths(tmp_path):
    def peak(count):
        pairs = (
            (call(f"{n:032}", error=f"x /{n}"), result(f"{n:032}", "ok")) for n in range(count)
        )
        (tmp_path / "log").write_text("".join(map(json_lines, pairs)))
        tracemalloc.start()
        try:
            assert (
                f"{count:,} calls" in toolwire("stats", tmp_path / "log", "--format", "table").out
            )
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)
    assert peak(6000) < peak(1000) + 100_000
