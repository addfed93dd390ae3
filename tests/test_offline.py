"""The guard against the network, in a pytest run of its own. Nothing here sends a packet.

Outside addresses appear only in audit events that are raised by hand, with no socket behind them.
"""

import re
import subprocess
import sys

from tests.support import ROOT

CASES = """
import socket, subprocess, sys, threading
from contextlib import suppress

import network_guard
import pytest


def swallowed(*event):
    with suppress(PermissionError):
        sys.audit(*event)


@pytest.mark.parametrize("event", [
    ("socket.connect", None, ("192.0.2.1", 443)),
    ("socket.connect", None, ("2001:db8::1", 443, 0, 0)),
    ("socket.sendto", None, ("192.0.2.1", 53)),
    ("socket.sendmsg", None, ("192.0.2.1", 53)),
    ("socket.getaddrinfo", b"localhost.invalid", 443, 0, 0, 0),
    ("socket.gethostbyname", "api.invalid"),
    ("socket.gethostbyaddr", "192.0.2.1"),
    ("socket.getnameinfo", ("192.0.2.1", 443)),
])
def test_caught_event(event):
    swallowed(*event)


def test_caught_in_a_thread():
    thread = threading.Thread(target=swallowed, args=("socket.gethostbyname", "api.invalid"))
    thread.start()
    thread.join()


def test_caught_in_a_child():
    program = "import sys; sys.audit('socket.gethostbyname', 'api.invalid')"
    subprocess.run([sys.executable, "-c", program])


@pytest.fixture
def untouched_listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_caught_sdk(untouched_listener, monkeypatch):
    import openai

    monkeypatch.setattr(network_guard, "is_local", lambda host: False)
    http = openai.DefaultHttpxClient(trust_env=False)
    url = "http://%s:%d" % untouched_listener
    client = openai.OpenAI(base_url=url, api_key="none", http_client=http, max_retries=0, timeout=1)
    with suppress(openai.APIConnectionError):
        client.models.list()


def test_caught_socket(untouched_listener, monkeypatch):
    monkeypatch.setattr(network_guard, "is_local", lambda host: False)
    with socket.socket() as client, suppress(OSError):
        client.connect(untouched_listener)


def test_allowed():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.create_connection(listener.getsockname()).close()
    sys.audit("socket.connect", None, ("::1", 80, 0, 0))
    sys.audit("socket.connect", None, "/a/unix/socket")
    sys.audit("socket.getaddrinfo", "localhost", 80, 0, 0, 0)
    sys.audit("socket.getaddrinfo", None, 80, 0, 0, 0)
    sys.audit("socket.getaddrinfo", "kafka.invalid", 9092, 0, 0, 0)
"""


def test_an_attempt_fails_its_test_and_no_other(tmp_path, monkeypatch):
    (tmp_path / "test_cases.py").write_text(CASES)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("TOOLWIRE_TEST_KAFKA", "kafka.invalid:9092")
    monkeypatch.setenv("COLUMNS", "200")
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.offline", "-rA", tmp_path]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    caught = re.findall(r"^FAILED \S*test_caught.* tried to reach beyond loopback", output, re.M)
    assert len(caught) == 12, output
    assert " 12 failed, 1 passed in " in output
