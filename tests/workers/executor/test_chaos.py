"""A very short form of `make chaos-executors`."""

import json

import pytest

from devtools.chaos.executors.run import Plan, Run
from devtools.chaos.executors.verdict import Fault, judge

pytestmark = pytest.mark.xdist_group("executor")


@pytest.mark.parametrize("claims", [True, False])
async def test_a_kill_runs_no_call_twice_unless_claims_are_off(kafka, postgres, tmp_path, claims):
    plan = Plan(calls=0, faults=1, executors=1, rate=60, claims=claims, session_seconds=2)
    verdict = await Run(plan, kafka, postgres.new_database(), tmp_path, print).run()
    assert (verdict.sound, verdict.ran_twice > 0) == (claims, not claims), verdict


def test_the_verdict_sees_each_kind_of_fault():
    def verdict(ran_at, *outcomes, faults=()):
        ledgers = {name: [{"id": "x"}] for name in ran_at}
        values = [
            json.dumps({"kind": "result", "id": "x", "outcome": o}).encode() for o in outcomes
        ]
        return judge(["x"], ledgers, values, faults).sound

    kill = [Fault("kill", "a", {"x"})]
    assert verdict("a", "ok", "ok") and verdict("a", "unknown", faults=kill)
    assert not verdict("ab", "ok")
    assert not verdict("a")
    assert not verdict("", "ok")
    assert not verdict("a", "unknown", "ok", faults=kill)
    assert not verdict("a", "unknown")
    assert not verdict("b", "unknown", faults=kill)
