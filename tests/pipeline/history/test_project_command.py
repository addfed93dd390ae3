"""`toolwire project`, from the outside."""

import gzip
import json
import subprocess
import sys
from typing import get_args, get_type_hints

import pytest

from tests.support.conversations import answer, calling, chat, tool, user
from tests.support.request_checks import run
from tests.support.request_rules import TARGETS
from toolwire.history import encode_transcript, read_transcript
from toolwire_codecs.providers import REQUEST_FORMATS
from toolwire_workers.cli import main
from toolwire_workers.cli.commands.project import Options

CLEAN = json.dumps(chat(user("Olá."), calling("a"), answer("a")), ensure_ascii=False, indent=1)
UNANSWERED = json.dumps(chat(user(), calling("a", name="red\x1b[31m")))


@pytest.fixture
def command(tmp_path, capsys):
    def call(content, *flags, target="anthropic"):
        path = tmp_path / "request"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["project", str(path), "--target", target, "--model", "model", *flags])
        return status, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        encode_transcript(read_transcript(CLEAN)),
    ],
    ids=["plain", "bom", "utf-16", "gzip", "transcript"],
)
def test_every_saved_form_gives_the_same_body(command, content):
    status, out, err = command(content, "--lossless")
    assert (status, err, out.count("\n")) == (0, "", 1)
    assert json.loads(out) == run(CLEAN, "anthropic")[0]


def test_a_dash_is_standard_input():
    arguments = ["project", "-", "--target", "gemini", "--model", "model", "--count"]
    done = subprocess.run(
        [sys.executable, "-m", "toolwire_workers", *arguments],
        input=CLEAN.encode(),
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout) == run(CLEAN, "gemini", count=True)[0]


def test_changes_are_listed_and_lossless_makes_them_a_failure(command):
    status, out, err = command(UNANSWERED)
    assert (status, bool(out)) == (0, True)
    assert "missing_result at /turns/1: " in err and "\x1b" not in err
    status, out, err = command(UNANSWERED, "--lossless")
    assert (status, out) == (1, "")
    assert "missing_result" in err and "not lossless" in err


def test_a_catalog_and_the_result_limit_are_used(command, tmp_path):
    (catalog := tmp_path / "catalog.json").write_text('{"city": {"enum": ["Porto"]}}')
    schema = {"type": "object", "properties": {"city": {"x-ag-type-ref": "city"}}}
    request = chat(user(), calling("a"), answer("a", "x" * 201), tools=[tool("f", schema)])
    _, out, err = command(
        json.dumps(request), "--catalog", str(catalog), "--max-result-bytes", "200"
    )
    assert "Porto" in out and err.startswith("result_too_large")


@pytest.mark.parametrize(
    ("content", "flags", "target", "status", "complaint"),
    [
        (CLEAN, ["--count"], "openai-chat", 2, "no endpoint that counts tokens"),
        (CLEAN, [], "mcp", 2, "target"),
        (CLEAN, ["--source", "gemini"], "anthropic", 1, "no gemini request"),
        (CLEAN[:-5], [], "anthropic", 1, "request: line"),
    ],
    ids=["count", "target", "source", "cut"],
)
def test_a_failure_is_one_line_and_a_status(command, content, flags, target, status, complaint):
    seen, out, err = command(content, *flags, target=target)
    assert (seen, out, err.count("\n")) == (status, "", 1)
    assert complaint in err


def test_the_command_offers_every_format():
    offered = get_args(get_type_hints(Options)["target"])
    assert offered == tuple(REQUEST_FORMATS) == TARGETS
