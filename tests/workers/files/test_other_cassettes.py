"""Cassettes in the shapes of go-vcr and Ruby's VCR, and files that only look like logs."""

import base64
import gzip
import json

import pytest
import yaml

from tests.support.command_line import toolwire
from tests.support.saved_logs import ENCODINGS, TOOLS, chat_events, compact, read, sse

CENTS = [{"cents": 5}]  # only the request's tools can make a number of "5"
STREAM = sse(chat_events('{"cents":"5"   }')) + "data: [DONE]\n\n"
REQUEST = compact({"model": "m", "messages": [], "tools": TOOLS, "string": "no body"})
HEADERS = {"Authorization": ["SECRET"]}


def go(body, code=200):
    request = {"body": REQUEST, "headers": HEADERS, "url": "https://example.com/?key=SECRET"}
    response = {"body": body, "headers": HEADERS, "status": f"{code} Text", "code": code}
    cassette = {"version": 2, "interactions": [{"id": 0, "request": request, "response": response}]}
    return "---\n" + yaml.safe_dump(cassette, sort_keys=False)


def ruby(body, code=200, *, key="string", dump=lambda c: "---\n" + yaml.safe_dump(c)):
    request = {"body": {"encoding": "UTF-8", "string": REQUEST}, "headers": HEADERS}
    response = {"status": {"code": code}, "body": {"encoding": "UTF-8", key: body}}
    interaction = {"request": request, "response": response}
    text = dump({"http_interactions": [interaction], "recorded_with": "VCR 6.4.0"})
    return text.replace("!!binary", "!binary")


CASSETTES = {
    "go": go(STREAM),
    "go, binary": go(gzip.compress(STREAM.encode())),
    "ruby": ruby(STREAM),
    "ruby, binary": ruby(STREAM.encode()),
    "ruby, exact bytes": ruby(base64.encodebytes(STREAM.encode()).decode(), key="base64_string"),
    "ruby, JSON": ruby(STREAM, dump=json.dumps),
}


@pytest.mark.parametrize("name", CASSETTES)
def test_a_cassette_gives_its_calls_in_any_encoding(name):
    for encode in ENCODINGS.values():
        outcome = toolwire("replay", stdin=encode(CASSETTES[name]))
        assert (outcome.status, outcome.err, outcome.verdicts) == (0, "", CENTS)
    assert "SECRET" not in repr(read(CASSETTES[name]))
    assert read(CASSETTES[name], step=7) == read(CASSETTES[name])


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_bad_byte_costs_no_earlier_interaction(line_end):
    sound = go(STREAM).encode()
    damaged = sound + b"- id: 1\n  request:\n    body: caf\xe9 au lait\n"
    damaged = damaged.replace(b"\n", line_end)
    outcome = toolwire("replay", stdin=damaged)
    assert (outcome.status, outcome.verdicts) == (1, CENTS)
    assert f":{len(sound.splitlines()) + 1}: the cassette's YAML is cut off" in outcome.err
    assert read(damaged, step=7) == read(damaged)


@pytest.mark.parametrize("start", ["-", "- requ", "- request:\n", "- request:\n    body: "])
def test_a_cassette_that_stops_before_a_response_is_cut_off(start):
    outcome = toolwire("replay", stdin=go(STREAM) + start)
    assert (outcome.status, outcome.verdicts) == (1, CENTS)
    assert "cut off" in outcome.err


def test_an_interaction_over_the_limit_says_that_the_rest_is_not_read():
    large = go(STREAM) + f"- id: {'x' * 20_000}\n"
    outcome = toolwire("replay", "--max-record-bytes", 10_000, stdin=large)
    assert (outcome.status, outcome.verdicts) == (1, CENTS)
    assert "the rest of the cassette is not read" in outcome.err


@pytest.mark.parametrize("cassette", [go, ruby])
def test_a_failed_request_and_a_missing_body_are_told(cassette):
    assert "status 429" in toolwire("replay", stdin=cassette('{"error":{"code":1}}', 429)).err
    for nothing in ("", None):
        assert "was not saved" in toolwire("replay", stdin=cassette(nothing)).err


@pytest.mark.parametrize(
    "text",
    [
        yaml.safe_dump({"recordings": [{"body": STREAM}]}, default_style="|"),
        "# saved\n---\n- request: {}\n  body: |\n    " + STREAM.replace("\n", "\n    "),
        "when:\n  path: /v1\nthen:\n  body: |+\n    " + STREAM.replace("\n", "\n    "),
        "id: 7\nevent: push\ndata:\n  colour: red\n",
        "apiVersion: v1\nkind: ConfigMap\ndata: {a: b}\n" + "other: x\n" * 20_000,
        "name: x",
        "c++ (new): 1\n*.py: 2\nit's, so: |\n  " + STREAM.replace("\n", "\n  "),
        "hosts: [\n  a,\n]\nbody: |\n  " + STREAM.replace("\n", "\n  "),
        ":größe: 1\n:body: |\n  " + STREAM.replace("\n", "\n  "),
        "```yaml\nbody: |\n  " + STREAM.replace("\n", "\n  ") + "\n```\n",
    ],
    ids=range(10),
)
def test_other_yaml_gets_one_line(text):
    for encode in ENCODINGS.values():
        outcome = toolwire("replay", stdin=encode(text))
        assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
        assert "looks like YAML, but is no cassette" in outcome.err


@pytest.mark.parametrize(
    "start", ["INFO: starting\n", "---\n", "# Monday\n", "```\n", "id: 1\nretry: 5\n"]
)
def test_a_log_that_starts_as_yaml_might_is_still_read(start):
    assert toolwire("replay", stdin=start + STREAM).verdicts == [{"cents": "5"}]
    assert read(start + STREAM, step=3) == read(start + STREAM)


@pytest.mark.parametrize("layout", [{}, {"indent": 2, "sort_keys": True}])
def test_replay_says_that_a_file_holds_envelopes(layout):
    envelopes = toolwire("replay", "examples/gateway.jsonl").envelopes
    saved = "".join(json.dumps(envelope, default=float, **layout) + "\n" for envelope in envelopes)
    outcome = toolwire("replay", stdin=saved)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert "holds envelopes" in outcome.err
    assert "toolwire stats" in outcome.err
    assert toolwire("replay", stdin=saved + STREAM).verdicts == [{"cents": "5"}]


def test_a_record_with_the_fields_of_an_envelope_is_still_a_record():
    records = (
        {"v": 1, "kind": "call", "stream": "s", "data": event} for event in chat_events("{}")
    )
    assert toolwire("replay", stdin="\n".join(map(compact, records))).verdicts == [{}]


def test_an_abort_with_the_fields_of_an_envelope_still_aborts():
    records = [{"stream": "s", "data": event} for event in chat_events("{}")]
    records.append({"v": 1, "kind": "end", "stream": "s", "end": "abort"})
    assert toolwire("replay", stdin="\n".join(map(compact, records))).verdicts == ["voided"]


def test_a_cut_off_archive_is_named_although_its_start_looks_like_yaml():
    outcome = toolwire("replay", stdin=gzip.compress(b"name: value\n" * 50)[:-4])
    assert (outcome.status, outcome.err.splitlines()[0]) == (
        1,
        "<stdin>:1: the gzip data is cut off",
    )
