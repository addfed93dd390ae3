import gzip
import json
import tracemalloc
import zlib
from itertools import chain, repeat

import pytest

from tests.support.saved_logs import (
    HTTP_OK,
    LAYOUTS,
    bedrock_frame,
    chat_events,
    compact,
    json_lines,
    pretty,
    problems,
    read,
    sse,
    values,
)
from toolwire_workers.files.logs import LogReader
from toolwire_workers.files.records import LogValue, Unreadable

EVENTS = chat_events()
NEXT = [{"next": 1}, {"next": 2}]


def sorted_out(records):
    """The valid events, and the lines of all that a reader or the engine would refuse."""
    events, refused = [], []
    for record in records:
        try:
            events.append(json.loads(record.value if isinstance(record, LogValue) else ""))
        except ValueError:
            refused.append(record.line)
    return events, refused


@pytest.mark.parametrize("after", [json_lines, sse, pretty])
@pytest.mark.parametrize("prefix", ["", "data: "])
def test_a_line_torn_anywhere_is_named_and_swallows_nothing(prefix, after):
    line = compact(EVENTS[1])
    for cut in range(1, len(line)):
        text = f"{prefix}{line}\n{prefix}{line[:cut]}\n{after(NEXT)}"
        assert (cut, sorted_out(read(text))) == (cut, ([EVENTS[1], *NEXT], [2]))


@pytest.mark.parametrize("after", [json_lines, sse, pretty])
def test_a_pretty_event_torn_anywhere_is_named_once_and_swallows_nothing(after):
    event = pretty(EVENTS[1:2]).rstrip()
    for cut in range(1, len(event)):
        assert (cut, sorted_out(read(f"{event[:cut]}\n{after(NEXT)}"))) == (cut, (NEXT, [1]))


@pytest.mark.parametrize("layout", ["json lines", "sse", "pretty", "array", "pretty array"])
def test_a_torn_end_is_named_and_all_before_it_is_read(layout):
    text = LAYOUTS[layout](EVENTS)
    events, refused = sorted_out(read(text[: text.rindex("finish_reason")]))
    assert (events, len(refused)) == (EVENTS[:-1], 1)


@pytest.mark.parametrize("end", ["dat", "data", "data: ", "event: content_bl", "data: [DO"])
def test_sse_that_stops_before_an_events_data_is_named(end):
    assert sorted_out(read(sse(NEXT) + end)) == (NEXT, [5])


@pytest.mark.parametrize("prefix", ["", "data: "])
@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_a_line_without_its_start_is_never_taken_for_a_comment(prefix, separators):
    line = json.dumps(EVENTS[1], separators=separators)
    for cut in range(1, len(line)):
        _, refused = sorted_out(read(f"{prefix}{line}\n\n{line[cut:]}\n\n{prefix}{line}\n"))
        assert (cut, set(refused)) == (cut, {3})


@pytest.mark.parametrize("comment", [":", ': {"cost":1}', ": a {b}", ': data: {"a":{}}', ':"hi"'])
def test_a_comment_may_hold_json(comment):
    assert sorted_out(read(f"{comment}\n{sse(NEXT)}")) == (NEXT, [])


@pytest.mark.parametrize(("left", "line"), [("data", 2), ("data: ", 2), ("", 4)])
@pytest.mark.parametrize("name", ["content_block_delta", "done"])
def test_a_fragment_that_lost_its_data_is_named(name, left, line):
    text = f"event: {name}\n{left}\n\nevent: next\n{sse(NEXT)}"
    assert sorted_out(read(text)) == (NEXT, [] if name == "done" else [line])


@pytest.mark.parametrize("field", ["event: message_start", "id: 1", ": hello"])
def test_sse_files_joined_by_cat_lose_nothing(field):
    text = f"{sse(NEXT).rstrip()}{field}\n{sse(EVENTS)}"
    assert sorted_out(read(text)) == ([*NEXT, *EVENTS], [])


def test_kcats_remark_on_standard_error_is_no_damage():
    text = json_lines(NEXT) + "% Reached end of topic t [0] at offset 2: exiting\n"
    assert sorted_out(read(text)) == (NEXT, [])


@pytest.mark.parametrize("step", [None, 1, 7])
@pytest.mark.parametrize(
    "body", [gzip.compress(sse([{"a": {}}]).encode()), bedrock_frame("a", {})], ids=["gzip", "aws"]
)
def test_curl_may_print_a_binary_body(body, step):
    saved = b"HTTP/1.1 100 Continue\r\n\r\n" + HTTP_OK.encode() + body
    assert sorted_out(read(saved, step)) == ([{"a": {}}], [])


def test_an_array_that_is_cut_between_items_is_named():
    records = read("[\n" + json_lines(NEXT).replace("\n", ",\n"))
    assert (values(records), problems(records)) == (NEXT, [(4, "the JSON array is cut off")])


def test_an_event_glued_to_a_torn_field_is_not_lost_silently():
    assert values(read("event: content_bl" + sse(NEXT))) == NEXT


def test_many_torn_lines_are_not_read_again_and_again():
    # Going back after each of them would take some 10^8 steps.
    assert len(problems(read('{"a":\n' * 10_000))) == 10_000


@pytest.mark.parametrize("noise", ["[INFO] started", "42", "null", '"text"', "}", "<html>", "\0\0"])
def test_other_text_is_named_and_never_quoted(noise):
    records = read(json_lines(NEXT) + noise + "\n" + json_lines(NEXT))
    [(line, reason)] = problems(records)
    assert (values(records), line) == (NEXT * 2, 3)
    assert reason.startswith("expected a JSON object or an SSE field")


def test_a_log_that_was_rotated_by_truncation_is_read_after_its_zeros():
    assert sorted_out(read("\0" * 99 + "\n" + json_lines(NEXT))) == (NEXT, [1])


def test_cut_off_gzip_gives_all_that_it_holds():
    packer = zlib.compressobj(wbits=31)
    data = packer.compress(json_lines(EVENTS).encode()) + packer.flush(zlib.Z_SYNC_FLUSH)
    records = read(data)
    assert (values(records), problems(records)) == (EVENTS, [(6, "the gzip data is cut off")])


@pytest.mark.parametrize("damage", [lambda data: data + b"junk", lambda data: data[:-8] + bytes(8)])
def test_damaged_gzip_is_named(damage):
    records = read(damage(gzip.compress(json_lines(EVENTS).encode())))
    assert (values(records), problems(records)) == (EVENTS, [(6, "the gzip data is damaged")])


def test_cut_off_utf16_is_named():
    records = read(json_lines(NEXT).encode("utf-16") + b"{")
    assert values(records) == NEXT
    assert problems(records) == [(3, "the UTF-16 text is cut off or damaged")]


def test_an_archive_is_named_for_what_it_is():
    assert problems(read(b"PK\x03\x04\n\n\n")) == [
        (0, "this is a zip file; unpack it, or use gzip")
    ]


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    [missing], [folder] = LogReader().read(str(tmp_path / "none")), LogReader().read(str(tmp_path))
    assert missing == Unreadable(0, "cannot be read: No such file or directory")
    assert folder == Unreadable(0, "cannot be read: Is a directory")


def with_peak_memory(chunks, limit):
    tracemalloc.start()
    try:
        count, refused = 0, []
        for record in LogReader(limit).parse(chunks):
            count += isinstance(record, LogValue)
            refused += problems([record])
        return count, refused, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("start", "filler", "end"),
    [
        (b'{"a":"', b"x", b'"}'),
        (b'data: {"a":"', b"x", b'"}'),
        (b'[{"a":"', b"x", b'"}]'),
        (b'{\n "a": "', b"x", b'"\n}'),
        (b'[{"a":', b"[", b""),
        (b"", b"x", b""),
    ],
)
def test_a_huge_line_is_refused_without_being_held(start, filler, end):
    good = json_lines(NEXT).encode()
    chunks = chain([good, start], repeat(filler * 50_000, 400), [end, b"\n", good])
    count, refused, peak = with_peak_memory(chunks, limit=100_000)
    assert count == 4
    assert refused == [(3, "the record is over the limit of 100,000 bytes (max_record_bytes)")]
    assert peak < 1_000_000


def test_the_items_after_a_huge_one_are_read():
    for count in (310, 100_000):
        records = read('[{"a":[' + "{}," * count + '1]},{"b":1}]\n' + json_lines(NEXT), limit=900)
        assert values(records) == [{"b": 1}, *NEXT]
        assert "over the limit" in problems(records)[0][1]


def test_an_array_on_one_line_may_be_of_any_size():
    item = compact({"text": "x" * 5000}).encode()
    chunks = chain([b"["], repeat((item + b",") * 10, 100), [item, b"]"])
    count, refused, peak = with_peak_memory(chunks, limit=10_000)
    assert (count, refused) == (1001, [])
    assert peak < 500_000


def test_a_gzip_bomb_is_unpacked_a_little_at_a_time():
    count, refused, peak = with_peak_memory([gzip.compress(b"x" * 20_000_000, 1)], limit=100_000)
    assert (count, len(refused)) == (0, 1)
    assert peak < 1_500_000


def test_deep_nesting_is_left_for_the_engine_to_judge():
    event = b'{"args":' + b"[" * 5000 + b"]" * 5000 + b"}"
    assert [record.value for record in read(event + b"\ndata: " + event)] == [event, event]
