import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import toolwire as library
from tests.support import provider_replies as replies
from tests.support.command_line import toolwire
from toolwire import to_json
from toolwire.library.intake import Numbering
from toolwire_codecs.records import UnreadableError

LOG = Path("examples/gateway.jsonl")


def validator(name):
    schema = json.loads(Path(f"schemas/{name}.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize("name", ["record", "envelope"])
def test_the_files_are_current(name):
    path = Path(f"schemas/{name}.json")
    assert toolwire("schema", name).out == path.read_text(), f"run: toolwire schema {name} > {path}"


def test_real_envelopes_validate():
    envelopes = toolwire("replay", LOG, "--tools", "examples/tools.json", "--progress").envelopes
    odd = replies.Reply([("f", "null"), ("f", "[1]"), ("", "{}"), ("f", '"' + "x" * 3000 + '"')])
    small = library.Settings(max_envelope_bytes=1000)
    parsed = library.parse(replies.chat_events(odd), meta=[1], settings=small)
    envelopes += [json.loads(library.to_json(envelope)) for envelope in parsed]
    kinds = {envelope.get("status", envelope["kind"]) for envelope in envelopes}
    assert kinds == {"ok", "rejected", "end", "progress"}
    for envelope in envelopes:
        validator("envelope").validate(envelope)


def test_a_status_must_agree_with_the_call():
    calls = toolwire("replay", LOG).calls
    flipped = [call | {"status": "ok" if "error" in call else "rejected"} for call in calls]
    assert {call["status"] for call in flipped} == {"ok", "rejected"}
    assert not any(map(validator("envelope").is_valid, flipped))


def test_real_records_validate_and_bad_ones_do_not():
    numbering = Numbering("s")
    published = [
        numbering.opening(b'{"a":1}', b"[]", ["mcp"]),
        *map(numbering.event, [b"{}", b"[DONE]", UnreadableError("torn")]),
        numbering.ending("abort", lost=True),
    ]
    records = validator("record")
    for record in (*LOG.read_bytes().splitlines(), *map(to_json, published)):
        records.validate(json.loads(record))
    wrong = [{"seq": -1}, {"end": "yes"}, {"targets": ["x"]}, {"dialect": "x"}, {"stream": ""}]
    for record in [{"data": {}}, *({"stream": "s"} | fields for fields in wrong)]:
        assert not records.is_valid(record)
        assert toolwire("replay", stdin=json.dumps(record)).status == 1


def test_the_sample_results_validate_and_read_back():
    for line in Path("tests/samples/results-v1.jsonl").read_bytes().splitlines():
        validator("envelope").validate(json.loads(line))
        assert not validator("envelope").is_valid(json.loads(line) | {"outcome": "maybe"})
        result = library.decode_envelope(line)
        assert isinstance(result, library.ResultEnvelope)
        assert to_json(result) == line
