import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT
from tests.support.command_line import toolwire
from tests.support.saved_logs import (
    ARGUMENTS,
    chat_events,
    compact,
    json_lines,
    pretty,
    problems,
    read,
)
from toolwire_workers.files.kafka_dumps import encode_recorded
from toolwire_workers.files.logs import LogReader
from toolwire_workers.files.records import KafkaOrigin, LogValue

SAMPLE = ROOT / "tests" / "samples" / "recorded-log-v1.jsonl"
EVENTS = chat_events()


def kcat(event, key="k", partition=0, **more):
    head = {"topic": "t", "partition": partition, "offset": 7, "tstype": "create", "ts": 1000}
    return head | {"broker": 1, "key": key, "payload": compact(event)} | more


def test_the_stored_sample_of_format_1_is_read_and_still_written_alike():
    first = next(LogReader().read(str(SAMPLE)))
    assert (first.stream, first.seq, first.origin.time, first.origin.partition) == (
        "req-42",
        0,
        1767225600000,
        2,
    )
    assert first.origin.headers[1:] == [("opaque", b"\xff\x00"), ("empty", None)]
    again = encode_recorded(
        "llm-events", 2, 40, first.origin.time, b"req-42", first.origin.headers, first.value
    )
    assert again == SAMPLE.read_bytes().splitlines()[0]
    [call] = toolwire("replay", SAMPLE).calls
    assert (call["stream"], call["sequenced"]) == ("req-42", True)
    assert call["call"]["arguments"] == {"cents": 1250}


@given(st.binary(), st.lists(st.tuples(st.text(max_size=5), st.none() | st.binary()), max_size=3))
def test_a_recording_keeps_every_byte(value, headers):
    [record] = read(encode_recorded("t", 1, 2, 3, b"k", headers, value))
    assert record == LogValue(value, 1, "k", None, KafkaOrigin("t", 1, 3, b"k", headers))


def test_a_later_format_is_refused():
    records = read(SAMPLE.read_text().replace('"toolwire_log":1', '"toolwire_log":2'))
    assert problems(records)[0] == (1, "the recorded log is not in format 1; upgrade toolwire")


@pytest.mark.parametrize(
    "headers",
    [
        ["toolwire-stream", "s", "toolwire-seq", "4"],
        {"toolwire-stream": "s", "toolwire-seq": "4"},
        {"toolwire-stream": ["old", "s"], "toolwire-seq": ["4"], "other": [None]},
    ],
)
def test_kcat_headers_name_and_number_a_record(headers):
    [record] = read(compact(kcat({"a": 1}, headers=headers)))
    assert (record.value, record.stream, record.seq, record.origin.time) == (
        b'{"a":1}',
        "s",
        4,
        1000,
    )


@pytest.mark.parametrize(
    "layout",
    [
        json_lines,
        pretty,
        compact,
        lambda dump: "".join(json.dumps(line, sort_keys=True) + "\n" for line in dump),
        lambda dump: json_lines(line | {"payload": json.loads(line["payload"])} for line in dump),
        lambda dump: json_lines([{"stream": "other", "end": True}] * 2 + dump),
    ],
)
def test_a_kcat_dump_is_read_even_after_jq(layout):
    outcome = toolwire("replay", stdin=layout([kcat(event) for event in EVENTS]))
    assert (outcome.status, outcome.verdicts, outcome.calls[0]["stream"]) == (0, [ARGUMENTS], "k")


def test_each_partition_has_its_own_clock():
    dump = [kcat(event) for event in EVENTS]
    much_later = kcat(EVENTS[0], key="other", partition=1, ts=10**9)
    assert (
        ARGUMENTS
        in toolwire("replay", stdin=json_lines([*dump[:2], much_later, *dump[2:]])).verdicts
    )
    much_later["partition"] = 0
    outcome = toolwire("replay", stdin=json_lines([*dump[:2], much_later, *dump[2:]]))
    assert ARGUMENTS not in outcome.verdicts


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: line[:100],
        lambda line: line[:100] + b"}",
        lambda line: line[100:],
        lambda line: line.replace(b"9999", b"\xff"),
        lambda line: line.replace(b'"key"', b'"headers":["toolwire-seq","x"],"key"'),
    ],
)
def test_a_damaged_line_of_a_dump_never_leaves_a_wrong_call(damage):
    lines = [compact(kcat(event)).encode() for event in chat_events('{"abc":99991}')]
    lines[2] = damage(lines[2])
    outcome = toolwire("replay", stdin=b"\n".join(lines))
    assert (outcome.status, outcome.verdicts) == (1, ["lost_events"])
    assert outcome.err.startswith("<stdin>:3: ")
