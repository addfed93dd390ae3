"""The released engine reads the publisher's batches as it reads single events."""

import json
import subprocess

import pytest

from devtools.release import released_toolwire
from fuzz.ways_in import published
from tests.parity.test_ways_in import CASES, sse

pytestmark = pytest.mark.upgrade


def replayed(**batching):
    values = [
        value
        for name, case in CASES.items()
        for value in published([sse(case["events"])], name, **batching)
    ]
    command = [*released_toolwire(), "replay", "-"]
    done = subprocess.run(command, input=b"\n".join(values), capture_output=True, timeout=60)
    envelopes = [json.loads(line) for line in done.stdout.splitlines()]
    return [{k: v for k, v in envelope.items() if k != "source"} for envelope in envelopes]


@pytest.mark.parametrize("max_record_bytes", [1000, 1 << 20])
def test_the_release_gives_the_same_envelopes(max_record_bytes):
    single = replayed(batch_seconds=0)
    assert sum(envelope["kind"] == "end" for envelope in single) == len(CASES)
    assert sum(envelope.get("status") == "ok" for envelope in single) > 50
    assert replayed(max_record_bytes=max_record_bytes) == single
