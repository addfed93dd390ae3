"""Small streams after public bug reports, each named in its `source`.

The streams are model-written, and what they expect is model-labelled.
"""

import pytest

from tests.support import ROOT
from tests.support.engine import exact, replay, replay_bare, same

QUIRKS = sorted((ROOT / "tests" / "quirks").glob("*/*.json"))


def test_the_cases_are_found():
    assert {path.parent.name for path in QUIRKS} == {"merge", "normalize", "syntax"}


@pytest.mark.parametrize("path", QUIRKS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_quirk_gives_the_expected_calls_wrapped_and_bare(path):
    case = exact(path.read_bytes())
    for play in (replay, replay_bare):
        run = play(case["events"], tools=case.get("tools"))
        assert len(run.calls) == len(case["expect"]) == run.end["calls"]
        for want, call in zip(case["expect"], run.calls, strict=True):
            got = {"status": call["status"], "code": call.get("error", {}).get("code")}
            got |= call["call"]
            assert same({key: got.get(key, ...) for key in want}, want), (play.__name__, got)
