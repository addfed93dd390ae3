import base64
import json

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.saved_logs import (
    ENCODINGS,
    LAYOUTS,
    bedrock_frame,
    chat_events,
    json_lines,
    pretty,
    problems,
    read,
    sse,
    values,
)
from toolwire_workers.files.logs import LogReader
from toolwire_workers.files.records import LogValue, UsualLines

EVENTS = chat_events()

awkward_text = st.text('{}[]",:\\\n dat\u2028é', max_size=8)
json_values = st.recursive(
    st.none() | st.integers() | awkward_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward_text, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_events_in_each_encoding(layout):
    for name, encode in ENCODINGS.items():
        records = read(encode(LAYOUTS[layout](EVENTS)))
        assert (name, problems(records), values(records)) == (name, [], EVENTS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_where_reads_are_cut_changes_nothing(layout):
    for encoding in ("crlf", "gzip of utf-16"):
        data = ENCODINGS[encoding](LAYOUTS[layout](EVENTS))
        assert read(data, step=1) == read(data, step=97) == read(data)


@settings(max_examples=150)
@given(
    st.lists(st.dictionaries(awkward_text, json_values, max_size=3), min_size=4, max_size=5),
    st.sampled_from(sorted(set(LAYOUTS) - {"sse with other fields", "sse, indented"})),
    st.integers(1, 40),
)
def test_any_objects_come_back_as_they_were_saved(events, layout, step):
    records = read(LAYOUTS[layout](events), step)
    assert (problems(records), values(records)) == ([], events)


@pytest.mark.parametrize("layout", ["%s\n", "data: %s\n\n", "[%s]", "[\n%s,\n]"])
def test_values_keep_their_bytes(layout):
    event = r'{"a":0.10000000000000000001,"a":1E400,"b":"\ud83d","c":-0}'
    assert [r.value.decode() for r in read(layout % event * 3)] == [event] * 3


def test_records_know_their_first_line():
    text = "\n" + json_lines(EVENTS[:3]) + "\n" + sse(EVENTS[3:4]) + pretty([{"a": 1}, {"b": 2}])
    assert [record.line for record in read(text)] == [2, 3, 4, 6, 8, 11]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_wrapped_records_are_decoded_in_bulk(line_end):
    text = json_lines({"stream": "s", "data": event} for event in EVENTS * 100) + "oops"
    run, junk = LogReader(in_bulk=True).parse([text.replace("\n", line_end).encode()])
    assert (type(run), run.line, len(run.records), junk.line) == (UsualLines, 1, 500, 501)


@pytest.mark.parametrize("text", ["[DONE]", '"[DONE]"', "data: [DONE]", '["[DONE]"]', "[[DONE]]"])
def test_done_is_a_record(text):
    assert [record.value for record in read(f"{text}\n{text}")] == [b"[DONE]"] * 2


def test_files_joined_by_cat_keep_their_marks_and_lack_their_line_ends():
    saved = f"\ufeff{sse(EVENTS)}data: [DONE]"
    records = read(saved + saved + "HTTP/2 200\n\n" + saved)
    assert [record.value == b"[DONE]" for record in records] == ([False] * 5 + [True]) * 3


@pytest.mark.parametrize("data", ['{"message":"overloaded"}', "overloaded"])
def test_an_error_that_only_the_event_name_tells_is_not_lost(data):
    [event] = values(read(f"event: error\ndata: {data}\n\n"))
    assert event["type"] == "error"
    assert "overloaded" in json.dumps(event["error"])


@pytest.mark.parametrize("layout", ["json lines", "sse", "pretty", "array", "curl -i"])
@pytest.mark.parametrize("encoding", ["utf-8", "cr", "utf-16-le", "gzip"])
def test_a_record_comes_out_before_the_next_is_read(layout, encoding):
    text = ENCODINGS[encoding](LAYOUTS[layout](EVENTS[:2]).removesuffix("]"))

    def pipe():
        yield text
        raise AssertionError("the reader waited for more")

    pieces = LogReader().parse(pipe())
    count = 0
    while count < 2:
        piece = next(pieces)
        count += isinstance(piece, LogValue)


def test_bedrock_frames_become_the_events_that_its_sdk_gives():
    inner = base64.b64encode(b'{"type":"ping"}').decode()
    data = (
        bedrock_frame("messageStart", {"role": "assistant"})
        + bedrock_frame("chunk", {"bytes": inner})
        + bedrock_frame("throttlingException", {"message": "slow"}, ":exception-type")
    )
    sdk = EventStreamBuffer()
    sdk.add_data(data)
    assert [message.headers.get(":event-type") for message in sdk] == [
        "messageStart",
        "chunk",
        None,
    ]
    assert values(read(data, step=5)) == [
        {"messageStart": {"role": "assistant"}},
        {"chunk": {"bytes": inner}},
        {"throttlingException": {"message": "slow"}},
    ]
    assert problems(read(data[:-1])) == [(3, "the binary event stream is cut off")]
    damaged = read(data.replace(b"slow", b"slaw"))
    assert problems(damaged) == [(3, "a frame of the binary event stream is damaged")]
