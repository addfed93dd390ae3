"""Real recordings, from the folder in TOOLWIRE_TEST_SAMPLES. The results are model-labelled."""

import os
from pathlib import Path

import pytest

from tests.support.command_line import toolwire

SAMPLES = Path(os.environ["TOOLWIRE_TEST_SAMPLES"])
CALLS = {
    "go-vcr-anthropic-stream.yaml": [("Person", "ok")],
    "go-vcr-chat.yaml": [("Person", "ok")],
    "ruby-vcr-bedrock.yml": [("array_params", "ok")],
    "ruby-vcr-gemini-stream.yml": [("weather", "ok")] * 2,
    "xai-hosted-search.json": [],
    "responses-tool-search.jsonl": [("tool_search_call", "unsupported_call")],
    "gemini-interactions.json": [("getWeather", "ok")],
    "gemini-interactions-stream.jsonl": [("getWeather", "ok")],
}


@pytest.mark.parametrize("name", CALLS)
def test_a_recording_gives_its_calls(name):
    outcome = toolwire("replay", SAMPLES / name)
    found = [(c["call"]["name"], c.get("error", {}).get("code", "ok")) for c in outcome.calls]
    assert (outcome.status, found) == (0, CALLS[name])
