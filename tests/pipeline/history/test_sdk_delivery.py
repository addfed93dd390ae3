"""Each official SDK sends a projected request to a loopback stub, and it arrives as projected."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support.request_checks import run

BODIES = {path.stem: path.read_bytes() for path in Path(__file__).parent.glob("bodies/*.json")}
each_source = pytest.mark.parametrize("source", sorted(BODIES))


class Stub(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def stub():
    with HTTPServer(("127.0.0.1", 0), Stub) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture(scope="module")
def openai_client(stub):
    import openai

    with openai.OpenAI(base_url=stub.url, api_key="dummy", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def anthropic_client(stub):
    import anthropic

    with anthropic.Anthropic(base_url=stub.url, api_key="dummy", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def gemini_client(stub):
    from google import genai

    with genai.Client(
        vertexai=False, api_key="dummy", http_options={"base_url": stub.url}
    ) as client:
        yield client


@pytest.fixture(scope="module")
def bedrock_client(stub):
    import boto3

    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=stub.url, **keys)


def assert_delivered(stub, send, source, target, count=False):
    body, _ = run(BODIES[source], target, count=count)
    send(**body)
    assert stub.received.pop() == body


@each_source
def test_openai(stub, openai_client, source):
    responses = openai_client.responses
    assert_delivered(stub, openai_client.chat.completions.create, source, "openai-chat")
    assert_delivered(stub, openai_client.chat.completions.create, source, "mistral")
    assert_delivered(stub, responses.create, source, "openai-responses")
    assert_delivered(stub, responses.input_tokens.count, source, "openai-responses", count=True)


@each_source
def test_anthropic(stub, anthropic_client, source):
    assert_delivered(stub, anthropic_client.messages.create, source, "anthropic")
    assert_delivered(stub, anthropic_client.messages.count_tokens, source, "anthropic", count=True)


def with_bytes(value):
    """boto3 takes bytes where the wire has base64."""
    if isinstance(value, list):
        return list(map(with_bytes, value))
    if not isinstance(value, dict):
        return value
    return {
        key: base64.b64decode(item) if key in ("bytes", "redactedContent") else with_bytes(item)
        for key, item in value.items()
    }


@each_source
@pytest.mark.parametrize("operation", ["converse", "count_tokens"])
def test_boto3(stub, bedrock_client, source, operation):
    def send(**body):
        getattr(bedrock_client, operation)(modelId="model", **with_bytes(body))

    assert_delivered(stub, send, source, "bedrock-converse", count=operation == "count_tokens")


@each_source
def test_google_genai(stub, gemini_client, source):
    from google.genai import types

    def meaning(body):
        """The SDK respells keys and base64 and reorders tools, so its types read both sides."""
        system = types.Content.model_validate_json(json.dumps(body["systemInstruction"]))
        return (
            [types.Content.model_validate_json(json.dumps(each)) for each in body["contents"]],
            sorted(
                (types.Tool.model_validate_json(json.dumps(t)) for t in body["tools"]), key=repr
            ),
            system.parts,
        )

    body, _ = run(BODIES[source], "gemini")
    config = {key: value for key, value in body.items() if key != "contents"}
    config |= config.pop("generationConfig")
    gemini_client.models.generate_content(model="model", contents=body["contents"], config=config)
    received = stub.received.pop()
    assert meaning(received) == meaning(body)
    assert received["toolConfig"] == body["toolConfig"]
