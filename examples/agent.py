"""An agent that thinks, calls tools in parallel, and goes on with another provider if one fails.

    ANTHROPIC_API_KEY=... OPENAI_API_KEY=... python examples/agent.py

Only `send` and the first request know a provider. Nothing here reads a provider's response.
"""

import json
import os
import sys
from http.client import HTTPException, HTTPResponse
from urllib.request import Request, urlopen

import toolwire
from toolwire.history import Transcript, append_response, project, read_transcript

MODELS = {"anthropic": "claude-sonnet-4-5", "openai-responses": "gpt-5"}
MAX_TURNS = 10

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"name": "get_weather", "description": "Today's weather", "input_schema": CITY}]
REQUEST = {
    "messages": [{"role": "user", "content": "Is Oslo or Bergen drier? If neither is, try Bodø."}],
    "tools": TOOLS,
    "thinking": {"type": "enabled", "budget_tokens": 2048},
    "max_tokens": 8192,
    "stream": True,
}
START = read_transcript(json.dumps(REQUEST))


def run(call: toolwire.Call) -> dict:
    return {"city": call.arguments["city"], "rain_mm": 0 if call.arguments["city"] == "Bodø" else 9}


def send(target: str, body: bytes) -> HTTPResponse:
    if target == "anthropic":
        url = os.environ.get("ANTHROPIC_BASE_URL", "https://api.anthropic.com") + "/v1/messages"
        headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
    else:
        url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/responses"
        headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    return urlopen(Request(url, body, headers | {"content-type": "application/json"}), timeout=600)


def ask(transcript: Transcript) -> list[toolwire.Envelope]:
    """The envelopes of the first provider that answers to the end."""
    for target, model in MODELS.items():
        try:
            with send(target, project(transcript, target, model).encode()) as response:
                envelopes = list(toolwire.parse(response, tools=TOOLS, turns=True))
        except (OSError, HTTPException, toolwire.UnreadableEventError) as error:
            print(f"{target} failed: {error}", file=sys.stderr)
            continue
        if envelopes[-1].finish == "complete":
            return envelopes
        print(f"{target} failed: it ended as {envelopes[-1].finish}", file=sys.stderr)
    raise SystemExit("every provider failed")


def main() -> None:
    transcript = START
    for _ in range(MAX_TURNS):
        *calls, end = ask(transcript)
        # A rejected call is not run, and `append_response` answers it with its error.
        results = {each.id: run(each.call) for each in calls if each.status == "ok"}
        transcript = append_response(transcript, [*calls, end], results)
        for part in end.turns[0].parts:
            if part.type == "text":
                print(part.text)
        if not calls:
            return
    raise SystemExit(f"no answer after {MAX_TURNS} turns")


if __name__ == "__main__":
    main()
