"""What only a real process shows: pipes, signals, terminals and imports."""

import gc
import os
import pty
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version

import pytest

from tests.support.command_line import TOOLWIRE, clean_environment, toolwire
from tests.support.saved_logs import chat_events, json_lines, sse, whole_response
from toolwire_workers.cli.commands import COMMANDS, load_command

RESPONSE = (sse(chat_events()) + "data: [DONE]\n\n").encode()


def start(*arguments, env=None, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
    return subprocess.Popen([*TOOLWIRE, *arguments], env=clean_environment(**env or {}), **pipes)


def test_version():
    assert toolwire("--version").out == f"toolwire {version('toolwire')}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_each_command_and_shows_its_examples(command):
    summary = load_command(command).__doc__.splitlines()[0]
    assert f"  {command:11}{summary}\n" in toolwire("--help").out
    shown = toolwire(command, "--help")
    assert (shown.status, shown.out) == (0, toolwire("help", command).out)
    assert f"toolwire {command}" in shown.out.partition("\n")[2]


def test_wrong_usage_exits_with_2():
    assert (toolwire().status, toolwire().out) == (2, "")
    outcome = toolwire("replya")
    assert outcome.status == 2
    assert "did you mean replay?" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"msgspec", "toolwire", "aiokafka", "rich"}),
        (["replay"], {"aiokafka", "rich", "yaml", "anyio"}),
    ],
)
def test_nothing_heavy_is_imported_without_need(arguments, unwanted):
    code = "import sys, toolwire_workers.cli as c; c.main(); print(*sys.modules, file=sys.stderr)"
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, input=RESPONSE, capture_output=True, env=clean_environment())
    imported = set(done.stderr.decode().split())
    assert "toolwire_workers.cli" in imported
    assert unwanted & imported == set()


def test_a_live_pipe_is_answered_at_once_and_ctrl_c_ends_quietly():
    with start("replay") as process:
        process.stdin.write(RESPONSE)
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        assert b'"status":"ok"' in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")


@pytest.mark.parametrize("is_first_process", [False, True])
def test_sigterm_ends_it_even_as_a_containers_first_process(is_first_process):
    # The kernel drops such a process's signals unless it handles them, so raising one does nothing.
    deaf = "signal.raise_signal = lambda _: None;" * is_first_process
    code = f"import signal, toolwire_workers.cli as c; {deaf} c.main(['replay'])"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", code], env=clean_environment(), **pipes
    ) as process:
        process.stdin.write(RESPONSE)
        process.stdin.flush()
        assert process.stdout.readline()
        process.terminate()
        status = 143 if is_first_process else -signal.SIGTERM
        assert (process.wait(60), process.stderr.read()) == (status, b"")


def test_a_program_that_calls_main_is_left_as_it_was():
    before = signal.getsignal(signal.SIGTERM), gc.get_threshold()
    assert toolwire("replay", stdin=RESPONSE).status == 0
    with ThreadPoolExecutor() as pool:
        assert pool.submit(toolwire, "replay", stdin=RESPONSE).result().status == 0
    assert (signal.getsignal(signal.SIGTERM), gc.get_threshold()) == before
    assert gc.get_freeze_count() < 5000  # some versions of Python freeze a few objects themselves


@pytest.mark.parametrize("form", ["json", "table"])
def test_a_closed_pipe_ends_quietly(form):
    with start("replay", "--format", form) as process:
        process.stdout.close()
        process.stdin.write(RESPONSE)
        process.stdin.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_a_broken_connection_is_not_taken_for_a_closed_pipe(monkeypatch):
    def run(_):
        raise BrokenPipeError("the broker hung up")

    monkeypatch.setattr(load_command("replay"), "run", run)
    outcome = toolwire("replay")
    assert (outcome.status, outcome.err) == (1, "toolwire: the broker hung up\n")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_a_failure():
    with open("/dev/full", "wb") as full, start("replay", stdout=full) as process:
        _, errors = process.communicate(RESPONSE, 60)
    assert (process.returncode, errors) == (1, b"toolwire: [Errno 28] No space left on device\n")


def on_terminal(*arguments, **env):
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm", "COLUMNS": "100", "NO_COLOR": ""} | env
    with start(*arguments, env=env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while data := os.read(ours, 65536):
                shown += data
    os.close(ours)
    return shown.decode()


def test_a_terminal_gets_a_table_in_colour_unless_no_color(tmp_path):
    log = tmp_path / "log"
    log.write_text(json_lines([whole_response('{"cents":5}')]))
    assert "\x1b[32mok" in on_terminal("replay", log)
    plain = on_terminal("replay", log, NO_COLOR="1")
    assert "\x1b" not in plain
    assert '{"cents":5}' in plain


def test_replay_does_not_wait_for_a_log_to_be_typed():
    assert "name a log file" in on_terminal("replay")
