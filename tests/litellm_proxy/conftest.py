"""One real proxy for all tests, between a loopback provider and a real broker and worker."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from devtools.broker import free_port
from tests.support.gateways import running_worker
from tests.support.offline import OFFLINE, python_path
from tests.support.providers import Provider

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PROXY = ROOT / ".cache/litellm/bin/litellm"
KEY = "sk-only-for-this-test-0123456789abcdef"


@pytest.fixture(scope="package")
def upstream():
    with Provider() as server:
        yield server


@pytest.fixture
def provider(upstream):
    upstream.script.clear()
    upstream.requests.clear()
    return upstream


@pytest.fixture(scope="package")
def lenient(kafka):
    """Topics with a worker that is not strict, and so catches nothing for the hook."""
    with running_worker(kafka, partitions=1) as topics:
        yield topics


@pytest.fixture(scope="package")
def proxy(upstream, kafka, lenient, tmp_path_factory):
    """A client of the proxy."""
    assert PROXY.exists(), "run `make test-litellm`"
    folder, port = tmp_path_factory.mktemp("proxy"), free_port()
    env = OFFLINE | {"PATH": os.environ["PATH"]}
    env |= upstream.environment | {"TEST_KAFKA": kafka, "TEST_TOPIC": lenient.input}
    env["PYTHONPATH"] = python_path(ROOT / "codecs", ROOT / "pipeline", ROOT / "workers")
    command = [PROXY, "--config", HERE / "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    log = folder / "proxy.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=env, cwd=folder, stdout=output, stderr=output) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {KEY}"},
            timeout=60,
            trust_env=False,
        ) as client,
    ):
        try:
            deadline = time.monotonic() + 240
            while not _is_up(client):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield client
        finally:
            process.kill()


def _is_up(client):
    with suppress(httpx.TransportError):
        return client.get("/health/liveliness").is_success
    return False
