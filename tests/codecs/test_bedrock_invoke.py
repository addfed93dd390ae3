"""InvokeModel carries a model's own events, which read the same by every way in."""

import json
from base64 import b64decode, b64encode

import pytest

import toolwire
from tests.support import command_line
from tests.support.engine import DONE, dumps, replay, wrap
from tests.support.provider_replies import Reply
from tests.support.providers import aws_frame
from tests.support.streams import Call, streamed, whole

PAY = Call("pay", '{"to":"Zoë","cents":1000}')
PAID = {"to": "Zoë", "cents": 1000}
# Claude's events, Nova's, and those of the open models.
inside = pytest.mark.parametrize("dialect", ["anthropic", "bedrock-converse", "openai-chat"])
FILES = ("bare", "wrapped", "payloads", "decoded", "frames")
every_way = pytest.mark.parametrize("way", [*FILES, "dicts", "boto3"])
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 9, "outputTokenCount": 9}}


def chunk(event):
    return {"chunk": {"bytes": b64encode(dumps(event).encode()).decode(), "p": "abcd"}}


def chunks(dialect):
    *events, last = (event for event in streamed(dialect, [PAY]) if event != DONE)
    return [*map(chunk, events), chunk(last | METRICS)]


def frames(events):
    return [aws_frame(dumps(event)) for event in events]


@pytest.fixture
def client(provider):
    import boto3

    client = boto3.client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=provider.url,
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
    )
    yield client
    client.close()


@pytest.fixture
def read(way, request, tmp_path):
    """Gives each call's arguments or error, the envelopes, and whether anything was reported."""

    def from_file(events):
        if way == "frames":
            data = b"".join(frames(events))
        else:
            data = "".join(f"{dumps(line)}\n" for line in as_lines(way, events)).encode()
        (tmp_path / "log").write_bytes(data)
        outcome = command_line.toolwire("replay", tmp_path / "log")
        return outcome.verdicts, outcome.envelopes, outcome.status == 1

    def from_library(events):
        if way == "dicts":
            return parsed(events)
        body = "application/vnd.amazon.eventstream", frames(events)
        request.getfixturevalue("provider").script.append(Reply(body=body))
        client = request.getfixturevalue("client")
        return parsed(client.invoke_model_with_response_stream(modelId="m", body="{}"))

    return from_file if way in FILES else from_library


def as_lines(way, events):
    if way == "payloads":
        return [dict(reversed(event.get("chunk", event).items())) for event in events]
    if way == "decoded":
        texts = (str(event.get("chunk", {}).get("bytes")) for event in events)
        return [
            {"chunk": {"bytes": b64decode(text).decode()}} if text.startswith("ey") else event
            for event, text in zip(events, texts, strict=True)
        ]
    return wrap(events) if way == "wrapped" else events


def parsed(source):
    from botocore.exceptions import EventStreamError

    envelopes, raised = [], False
    try:
        for envelope in toolwire.parse(source):
            envelopes.append(json.loads(toolwire.to_json(envelope)))
    except (ValueError, TypeError, EventStreamError):  # toolwire's errors, and botocore's
        raised = True
    calls = envelopes[:-1]
    verdicts = [c["error"]["code"] if "error" in c else c["call"]["arguments"] for c in calls]
    return verdicts, envelopes, raised


@every_way
@inside
def test_chunks_are_read_as_the_dialect_inside(dialect, read):
    verdicts, (call, end), reported = read(chunks(dialect))
    assert (verdicts, call["dialect"], end["finish"]) == ([PAID], dialect, "complete")
    assert not reported


@every_way
@inside
@pytest.mark.parametrize("kind", ["modelStreamErrorException", "throttlingException"])
def test_an_exception_voids_a_closed_call(dialect, kind, read):
    before_the_end = chunks(dialect)[: -2 if dialect == "bedrock-converse" else -1]
    verdicts, envelopes, _ = read([*before_the_end, {kind: {"message": "Try again."}}])
    assert verdicts == ["voided"]
    assert envelopes[-1]["finish"] in ("error", "aborted")


@every_way
@inside
@pytest.mark.parametrize("damage", ["e", "!!!!", "é", "", None, 7, "AAAA", "eyJ0eXBlIjoi"])
def test_a_chunk_that_cannot_be_opened_is_a_lost_event(dialect, damage, way, read):
    """Without its fragment, the arguments are still JSON: 1000 would run as 100."""
    events = [e for e in streamed(dialect, [Call("pay", '{"n":1000}')], size=1) if e != DONE]
    at = next(n for n, event in enumerate(events) if '"0"' in dumps(event))
    events = list(map(chunk, events))
    events[at] = {"chunk": {"bytes": damage}}
    verdicts, _, reported = read(events)
    assert reported
    assert verdicts == ["lost_events"] or (way, verdicts) == ("boto3", ["truncated_arguments"])


@every_way
def test_chunks_of_no_known_dialect_are_reported(read):
    verdicts, _, reported = read([chunk({"generation": "Hi", "stop_reason": "stop"} | METRICS)])
    assert (verdicts, reported) == ([], True)


def test_other_events_with_the_same_field_names_are_not_opened():
    for extra in ({"chunk": 3}, {"chunk": None}, {"chunk": {"n": 1}}, {"bytes": 12}, {"p": "x"}):
        events = [extra | event for event in streamed("anthropic", [PAY])]
        assert replay(events).runnable == [("pay", PAID)]


def invoke(client, provider, text):
    provider.script.append(Reply(body=("application/json", [text.encode()])))
    return client.invoke_model(modelId="m", body="{}")


@inside
@pytest.mark.parametrize("part", [lambda response: response, lambda response: response["body"]])
def test_a_whole_body_keeps_every_digit(dialect, part, client, provider):
    text = f'{{"x":0.1234567890123456789012345,"note":"{"é" * 3000}"}}'
    (body,) = whole(dialect, [Call("pay", text)])
    call, end = toolwire.parse(part(invoke(client, provider, dumps(body))))
    assert (call.dialect, end.finish) == (dialect, "complete")
    assert toolwire.to_json(call.call.arguments).decode() == text


@pytest.mark.parametrize("body", ['{"generation":"Hi","stop_reason":"stop"}', '{"type":"mess'])
def test_a_whole_body_that_no_dialect_reads_is_reported(body, client, provider):
    verdicts, (end,), raised = parsed(invoke(client, provider, body))
    assert (verdicts, raised) == ([], True)
    assert "unreadable_event" in [diagnostic["code"] for diagnostic in end["diagnostics"]]
