import subprocess
import sys
from decimal import Decimal

import pytest

from tests.support.command_line import toolwire
from tests.support.saved_logs import (
    ARGUMENTS,
    TOOLS,
    chat_events,
    compact,
    json_lines,
    sse,
    whole_response,
)
from toolwire_codecs.records import UnreadableError
from toolwire_workers.files.pick import Picker

STRING_CENTS = whole_response('{"cents":"5"}')


def replay(log, *picks):
    return toolwire("replay", *(f"--pick={pick}" for pick in picks), stdin=log)


def test_picked_values_keep_their_bytes():
    deep = b"[" * 2000 + b"]" * 2000
    value = rb'{"n":0.10000000000000000001,"n":1E400,"s":"\ud83d","d":%b}' % deep
    wrapped = Picker(["data=/a~1b/1/~0"]).read(b'{"a/b":[0,{"~":%b}]}' % value)
    assert bytes(wrapped.data) == value


def test_numbers_and_repeated_keys_reach_the_engine_untouched():
    part = '{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f","args":%s}}]},'
    part += '"finishReason":"STOP"}]}'
    texts = [part % '{"n":0.10000000000000000001}', part % '{"n":1,"n":2}']
    log = "".join(f'{{"id":{n},"r":{text}}}\n' for n, text in enumerate(texts))
    outcome = replay(log, "stream=/id", "data=/r")
    assert outcome.verdicts == [{"n": Decimal("0.10000000000000000001")}, "invalid_json"]
    assert [call["stream"] for call in outcome.calls] == ["0", "1"]


@pytest.mark.parametrize(
    "embed", [list, compact, sse, json_lines, lambda events: "\n\n".join(map(compact, events))]
)
@pytest.mark.parametrize("picks", [["stream=/id"], [], ["meta=/id"], ["stream=/id", "end=true"]])
def test_a_response_may_be_embedded_and_need_not_be_named(embed, picks):
    log = json_lines(
        {"id": f"r{n}", "body": embed(chat_events(response=f"c{n}"))} for n in range(2)
    )
    outcome = replay(log, "data=/body", *picks)
    assert (outcome.status, outcome.verdicts) == (0, [ARGUMENTS] * 2)
    assert len({call["stream"] for call in outcome.calls}) == 2


def test_one_event_a_record_with_numbers_times_and_an_end():
    records = [
        {"req": "r", "n": str(n), "at": "2026-01-01T00:00:00Z", "event": event}
        for n, event in enumerate(chat_events())
    ]
    records.append({"req": "r", "n": 5, "at": 1767225600000.5, "last": True})
    picks = ["stream=/req", "seq=/n", "ts=/at", "data=/event", "end=/last"]
    assert Picker(picks).read(compact(records[0]).encode()).ts == 1767225600000
    outcome = replay(json_lines(reversed(records)), *picks)
    assert (outcome.status, outcome.verdicts) == (0, [ARGUMENTS])


@pytest.mark.parametrize(
    ("record", "reason", "stream"),
    [
        (b'{"id":"a","r":null}', "the record has no data at /r/body", "a"),
        (b'{"id":"a","r":"text"}', "the record has no data at /r/body", "a"),
        (b'{"id":{},"r":{"body":{}}}', "the record has no stream at /id", None),
        (b'{"id":"a","n":-1,"r":{"body":{}}}', "the value at /n cannot be seq", "a"),
        (b'{"id":"a"', "the record is not valid JSON", None),
        (b"\xff", "the record is not valid JSON", None),
    ],
)
def test_a_record_that_cannot_be_picked_says_why(record, reason, stream):
    with pytest.raises(UnreadableError, match=reason) as caught:
        Picker(["stream=/id", "data=/r/body", "seq=/n"]).read(record)
    assert caught.value.streams == ((stream,) if stream else ())


@pytest.mark.parametrize(
    ("picks", "cause"),
    [
        (["data"], "expected FIELD=POINTER"),
        (["date=/a"], "did you mean data?"),
        (["data=response"], "a JSON Pointer starts with /"),
        (["data=/a~2"], "spells ~ as ~0"),
        (["data=/a", "data=/b"], "data is picked twice"),
    ],
)
def test_a_bad_pick_is_wrong_usage(picks, cause):
    outcome = replay("", *picks)
    assert outcome.status == 2
    assert cause in outcome.err


def test_openai_batch_output_with_failed_lines():
    refused = {"status_code": 400, "body": {"error": {"message": "no", "type": "invalid"}}}
    lines = [
        {"custom_id": "a", "response": None, "error": {"code": "batch_expired"}},
        {"custom_id": "b", "response": refused, "error": None},
        {"custom_id": "c", "response": {"status_code": 200, "body": STRING_CENTS}, "error": None},
    ]
    outcome = replay(json_lines(lines), "stream=/custom_id", "data=/response/body")
    assert (outcome.status, outcome.verdicts) == (1, [{"cents": "5"}])
    assert outcome.err == "<stdin>:1: the record has no data at /response/body\n"
    assert {e["stream"]: e.get("finish") for e in outcome.envelopes}["b"] == "error"


def test_kong_logs_bodies_as_strings():
    payload = {"request": compact({"tools": TOOLS}), "response": compact(STRING_CENTS)}
    log = compact({"request": {"id": "r1"}, "ai": {"proxy": {"payload": payload}}})
    picks = ["data=/ai/proxy/payload/response", "tools=/ai/proxy/payload/request/tools"]
    assert replay(log, "stream=/request/id", "end=true", *picks).verdicts == [{"cents": 5}]


def test_bifrost_logs_a_stream_as_events_between_blank_lines():
    events = "\n\n".join(map(compact, chat_events('{"cents":"5"   }')))
    log = compact({"id": "r1", "raw_request": compact({"tools": TOOLS}), "raw_response": events})
    picks = ["stream=/id", "data=/raw_response", "tools=/raw_request/tools", "end=true"]
    assert replay(log, *picks).verdicts == [{"cents": 5}]


LITELLM = """
import json, sys, threading
import litellm

logged = threading.Event()

def save(kwargs, *_):
    print(json.dumps(kwargs["standard_logging_object"], indent=4, default=str), flush=True)
    logged.set()

litellm.success_callback = [save]
litellm.completion(
    model="openai/m",
    api_key="none",
    api_base="http://127.0.0.1:1",
    messages=[{"role": "user", "content": "Pay."}],
    tools=json.loads(sys.argv[1]),
    mock_response=json.loads(sys.argv[2]),
)
assert logged.wait(60)
"""


def test_the_payload_that_litellm_itself_logs():
    command = [sys.executable, "-c", LITELLM, compact(TOOLS), compact(STRING_CENTS)]
    log = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    picks = ["stream=/litellm_call_id", "data=/response", "tools=/model_parameters/tools"]
    outcome = replay(log, *picks, "end=true")
    assert (outcome.status, outcome.verdicts) == (0, [{"cents": 5}])
