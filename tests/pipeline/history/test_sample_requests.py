"""Bodies written for these tests, one per provider, with most of what each format can hold."""

import json
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support import request_checks as checks
from tests.support.request_rules import TARGETS
from toolwire.history import encode_transcript, project, read_transcript

HERE = Path(__file__).parent
BODIES = {path.stem: json.loads(path.read_bytes()) for path in sorted(HERE.glob("bodies/*.json"))}
each_body = pytest.mark.parametrize("dialect", BODIES)


@each_body
@pytest.mark.parametrize(("target", "count"), checks.ROUTES)
def test_every_target_takes_it(dialect, target, count):
    checks.check_route(dialect, BODIES[dialect], target, count)


@each_body
def test_its_own_provider_gets_it_back(dialect):
    checks.check_round_trip(dialect, BODIES[dialect])


@each_body
def test_it_can_be_saved(dialect):
    checks.check_saved(dialect, BODIES[dialect])


@each_body
@pytest.mark.parametrize("target", TARGETS)
def test_later_turns_leave_earlier_ones_alone(dialect, target):
    checks.check_append_only(BODIES[dialect], target)


@each_body
@pytest.mark.parametrize("target", TARGETS)
def test_a_projected_request_projects_to_itself(dialect, target):
    model = "mistral-large" if target == "mistral" else "model"
    once, _ = checks.run(BODIES[dialect], target, model)
    assert checks.run(once, target, model) == (once, [])


@each_body
@pytest.mark.parametrize("target", ["anthropic", "openai-responses", "gemini", "bedrock-converse"])
def test_a_counting_body_holds_the_same_history(dialect, target):
    counted = read_transcript(json.dumps(checks.run(BODIES[dialect], target, count=True)[0]))
    generated = read_transcript(json.dumps(checks.run(BODIES[dialect], target)[0]))
    assert (counted.system, counted.turns) == (generated.system, generated.turns)


def test_a_transcript_of_format_1_is_still_read_and_written():
    saved = (ROOT / "tests/samples/transcript-v1.json").read_bytes()
    transcript = read_transcript(saved)
    assert json.loads(encode_transcript(transcript)) == json.loads(saved)
    body = json.loads(project(transcript, "anthropic", "claude-sonnet-4-5").encode())
    assert body == BODIES["anthropic"]
