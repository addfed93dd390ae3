"""examples/javascript, through a real broker and worker. Run by `make test-javascript`."""

import asyncio
import json
import shutil
import subprocess

import pytest

from devtools.cluster import read_committed
from tests.support import ROOT
from tests.support.gateways import envelopes_of, running_worker
from tests.support.saved_logs import chat_events, sse

pytestmark = pytest.mark.javascript

EXAMPLE = ROOT / "examples" / "javascript"
PAYMENT = sse(chat_events('{"to":"Zoë","cents":"12345678901234567890"}')).replace(
    '"name":"pay"', '"name":"send_payment"'
)
DONE = "data: [DONE]\n\n"


@pytest.fixture(scope="module")
def served(kafka):
    with running_worker(kafka, "--strict") as topics:
        yield topics


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example"), dirs_exist_ok=True)
    install = ["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run(install, cwd=folder, check=True, timeout=300)
    return folder


@pytest.fixture
def relay(kafka, served, installed, request):
    def run(body):
        stream = request.node.name
        command = ["node", "relay.mjs", kafka, served.input, stream, EXAMPLE.parent / "tools.json"]
        done = subprocess.run(
            command, cwd=installed, input=body.encode(), capture_output=True, timeout=60
        )
        call, end = asyncio.run(envelopes_of(kafka, served.output, lambda e: e.stream == stream))
        return done, call, end

    return run


def test_a_whole_response_passes_through_and_gives_its_call(relay, kafka, served):
    body = ": keep-alive\n\n" + PAYMENT + DONE
    done, call, _ = relay(body)
    assert (done.returncode, done.stdout.decode()) == (0, body), done.stderr
    assert call.call.arguments == {"to": "Zoë", "cents": 12345678901234567890}
    records = asyncio.run(read_committed(kafka, served.input))
    own = [json.loads(record.value) for record in records if record.key.decode() == call.stream]
    assert [record["seq"] for record in own] == list(range(body.count("\n\n") + 2))
    assert (own[0]["await_end"], own[-1]["end"]) == (True, True)


def test_a_source_that_fails_voids_the_call(relay):
    done, call, end = relay(PAYMENT + DONE + "data: {")
    assert (done.returncode, call.error.code, end.finish) == (1, "voided", "aborted")


def test_a_record_that_the_broker_refuses_rejects_the_call(relay):
    done, call, _ = relay(f": {'x' * 2_000_000}\n\n" + PAYMENT + DONE)
    assert (done.returncode, call.error.code) == (1, "lost_events")
    assert b"1 records were not published" in done.stderr
