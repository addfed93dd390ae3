"""Keeps tests, and the Python processes that they start, on loopback.

An attempt is refused, and fails the test even if the refusal is swallowed.
"""

import os
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import pytest

STARTUP = str(Path(__file__).parent / "startup")

sys.path.append(STARTUP)
guard = import_module("network_guard")  # by the name that `sitecustomize` uses, so only once
descriptor, guard.report = tempfile.mkstemp(prefix="toolwire-network-")
attempts = os.fdopen(descriptor)
guard.broker_ports = re.findall(r":(\d+)(?:,|$)", os.environ.get("TOOLWIRE_TEST_KAFKA", ""))

# For a process that does not inherit our environment.
OFFLINE = {
    # The providers' SDKs must never look for real credentials or fetch anything.
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITELLM_TELEMETRY_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "NETWORK_GUARD_REPORT": guard.report,
    "NETWORK_GUARD_BROKER_PORTS": " ".join(guard.broker_ports),
    "PYTHONPATH": os.pathsep.join(filter(None, [STARTUP, os.environ.get("PYTHONPATH")])),
}
os.environ.update(OFFLINE)


def python_path(*folders):
    """A PYTHONPATH that has these folders, and keeps the guard."""
    return os.pathsep.join([*map(str, folders), OFFLINE["PYTHONPATH"]])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    finally:
        if found := attempts.read():
            pytest.fail(f"something tried to reach beyond loopback:\n{found}")


pytest_runtest_teardown = pytest_runtest_call


def pytest_unconfigure():
    attempts.close()
    os.unlink(guard.report)
