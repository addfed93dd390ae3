import io
import sys

import pytest

from tests.support.command_line import toolwire
from tests.support.saved_logs import TOOLS, chat_events, json_lines, whole_response
from toolwire_workers.cli import display
from toolwire_workers.terminal import printable


def table(events):
    outcome = toolwire("replay", "--format=table", stdin=json_lines(events), env={"COLUMNS": "90"})
    return [" ".join(line.split()) for line in outcome.out.splitlines()]


def test_the_table_has_a_row_a_call_and_a_summary_by_tool_and_code():
    events = [{"stream": "a", "tools": TOOLS, "data": whole_response('{"cents":"5"}')}]
    events += [{"stream": "b", "data": event} for event in chat_events()[:3]]
    lines = table(events)
    assert lines[:2] == ["STREAM TOOL STATUS ARGUMENTS OR ERROR", 'a pay ok {"cents":5}']
    assert lines[2].startswith("b pay rejected truncated_arguments: ")
    assert lines[3].startswith("b eof")
    for summary in ("pay 1 1", "coerced_number diagnostic 1", "truncated_arguments error 1"):
        assert summary in lines
    assert lines[-1] == "2 calls (1 ok, 1 rejected) in 2 streams (1 complete, 1 eof)"


def test_users_text_cannot_steer_the_terminal():
    response = whole_response('{"a":"\u009b\u202e[red]:smile:"}')
    response["choices"][0]["message"]["tool_calls"][0]["function"]["name"] = "[b]\x1b[2J"
    lines = table([{"stream": "\x07\n", "data": response}])
    assert lines[1] == r'\x07\n [b]\x1b[2J ok {"a":"\x9b\u202e[red]:smile:"}'
    assert r"[b]\x1b[2J 1 0" in lines
    assert toolwire("replay", "a\x1b\n").err.startswith(r"a\x1b\n: cannot be read")


def test_printable_leaves_ordinary_text_alone():
    assert printable("Zoë 🌍 \\ \t\ud83d") == r"Zoë 🌍 \ \t\ud83d"


@pytest.mark.parametrize(("is_terminal", "is_file"), [(True, True), (True, False), (False, True)])
def test_the_progress_bar_needs_a_terminal_and_a_file(tmp_path, monkeypatch, is_terminal, is_file):
    log = tmp_path / "log"
    log.write_bytes(bytes(2000))
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(display, "_DELAY_SECONDS", 0)
    bar = display.ProgressBar([str(log) if is_file else "-"])
    bar.advance(500)
    bar.close()
    if is_terminal and is_file:
        assert screen.getvalue().startswith("\r 25% of 2.0 kB ")
        assert screen.getvalue().endswith("\r\x1b[K")
    else:
        assert screen.getvalue() == ""
