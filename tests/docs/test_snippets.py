"""Every fenced block in the README and docs/ is run, or checked as far as it can be.

python   runs by itself; "It prints:" and a text block after it give its exact output
console  each `$ command` runs, and the lines under it are its exact standard output
sh       needs a cluster or installs things: its syntax, toolwire flags and make targets are checked
json, jsonl, toml, yaml   parse
"""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from aiokafka import AIOKafkaProducer

from devtools.cluster import create_topic
from devtools.workers import clean_environment
from tests.support.command_line import toolwire
from tests.support.providers import Provider
from tests.support.snippets import ROOT, Snippet, shell_complaints, snippets_in
from toolwire import decode_envelope
from toolwire_workers.executor.results import encode_result

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SNIPPETS = [snippet for page in PAGES for snippet in snippets_in(page)]
PARSERS = {
    "json": json.loads,
    "jsonl": lambda text: [json.loads(line) for line in text.splitlines()],
    "toml": tomllib.loads,
    "yaml": lambda text: list(yaml.safe_load_all(text)),
}
NOT_CODE = ("text", "mermaid")


def each(*languages, broker=False):
    chosen = [s for s in SNIPPETS if s.language in languages and s.needs_broker == broker]
    return pytest.mark.parametrize("snippet", chosen, ids=str)


@pytest.fixture
def shell(tmp_path):
    """Runs a command in a copy of the repository's top level, so that it leaves no file behind."""
    for entry in ROOT.iterdir():
        (tmp_path / entry.name).symlink_to(entry)
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(command, **variables):
        with subprocess.Popen(
            command,
            cwd=tmp_path,
            env=clean_environment() | provider.environment | path | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        ) as process:
            try:
                out, err = process.communicate(timeout=120)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        return process.returncode, out, err

    with Provider() as provider:
        yield run


@pytest.fixture(scope="module")
def broker(kafka):
    """The topics that the docs name, with the example log's envelopes on the output topic."""
    asyncio.run(prepare_topics(kafka))
    return kafka


async def prepare_topics(kafka):
    for topic in ("llm-events", "tool-calls", "tool-results"):
        await create_topic(kafka, topic)
    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        for line in toolwire("replay", ROOT / "examples/gateway.jsonl").out.splitlines():
            await producer.send_and_wait("tool-calls", line.encode())
            if (call := decode_envelope(line)).kind == "call":
                await producer.send_and_wait(
                    "tool-results", encode_result(call, "ok", "Done.", 9000)
                )


def check(snippet, shell, **variables):
    if snippet.language == "python":
        status, out, err = shell([sys.executable, "-c", snippet.text], **variables)
        assert status == 0, err
        assert snippet.prints is None or out == snippet.prints
        return
    steps = re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", snippet.text)
    assert snippet.text.startswith("$ ")
    for command, expected in steps:
        status, out, err = shell(["bash", "-c", command], **variables)
        assert out == expected, err
        # `diff`, and unreadable input, give 1 along with their output.
        assert status == 0 or (status == 1 and out and "Traceback" not in err), err


@each("python", "console")
def test_it_runs(snippet, shell):
    check(snippet, shell)


@pytest.mark.xdist_group("docs")
@each("python", "console", broker=True)
def test_it_runs_with_a_broker(snippet, shell, broker):
    check(snippet, shell, TOOLWIRE_BOOTSTRAP_SERVERS=broker)


@each("sh")
def test_its_commands_exist(snippet):
    assert shell_complaints(snippet.text) == []


@each(*PARSERS)
def test_it_parses(snippet):
    PARSERS[snippet.language](snippet.text)


def test_no_block_escapes():
    known = ("python", "console", "sh", *PARSERS, *NOT_CODE)
    assert [str(snippet) for snippet in SNIPPETS if snippet.language not in known] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor and path.suffix == ".md":
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{target}#{anchor}"


@pytest.mark.parametrize(
    "script",
    [
        "toolwire replay log \\\n  --tool-file x",
        "cat log | TOOLWIRE_STRICT=1 .venv/bin/toolwire rerun",
        "TOOLWIRE_STRIKT=1 toolwire replay log",
        "cd x && make dinner ARGS=now",
        "if true",
    ],
)
def test_a_wrong_command_is_caught(script):
    assert len(shell_complaints(script)) == 1


@pytest.mark.parametrize(
    "snippet",
    [
        Snippet("", "python", "raise SystemExit(1)\n"),
        Snippet("", "python", "print(1)\n", prints="2\n"),
        Snippet("", "console", "$ echo 1\n1\n$ echo 2\n3\n"),
        Snippet("", "console", "$ false\n"),
    ],
)
def test_a_wrong_snippet_is_caught(snippet, shell):
    with pytest.raises(AssertionError):
        check(snippet, shell)
