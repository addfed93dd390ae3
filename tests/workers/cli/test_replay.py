import json
import tracemalloc

import pytest

from tests.support.command_line import toolwire
from tests.support.saved_logs import (
    ARGUMENTS,
    ENCODINGS,
    HTTP_OK,
    LAYOUTS,
    TOOLS,
    chat_events,
    compact,
    json_lines,
    sse,
    whole_response,
)
from toolwire.settings import Settings
from toolwire_workers.engine_options import EngineOptions, load_setup
from toolwire_workers.replay import replay_files

EVENTS = chat_events()
STRING_CENTS = compact(whole_response('{"cents":"5"}'))


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


def wrapped(stream, events):
    return [{"stream": stream, "seq": seq, "data": data} for seq, data in enumerate(events)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_bytes(layout):
    outcome = toolwire("replay", stdin=LAYOUTS[layout](EVENTS))
    assert (outcome.status, outcome.err, outcome.verdicts) == (0, "", [ARGUMENTS])
    assert outcome.out == toolwire("replay", stdin=json_lines(EVENTS)).out


def test_a_wrapped_stream_goes_on_in_the_next_file_and_a_bare_one_does_not(save):
    records = wrapped("s", EVENTS)
    first, second = save("1", json_lines(records[:3])), json_lines(records[3:])
    assert toolwire("replay", first, "-", stdin=second).verdicts == [ARGUMENTS]
    first, second = save("1", json_lines(EVENTS[:3])), json_lines(EVENTS)
    assert toolwire("replay", first, "-", stdin=second).verdicts == [
        "truncated_arguments",
        ARGUMENTS,
    ]


def test_a_missing_file_is_named_and_the_rest_is_processed(save):
    outcome = toolwire("replay", "none", save("log", sse(EVENTS)))
    assert (outcome.status, outcome.verdicts) == (1, [ARGUMENTS])
    assert outcome.err == "none: cannot be read: No such file or directory\n"


@pytest.mark.parametrize("torn", ['{"stream":"x","data":{"SECRET":"', '{"stream":"x","SECRET":{}'])
def test_a_torn_line_is_named_by_file_and_line_and_spares_numbered_streams(save, torn):
    records = wrapped("s", EVENTS)
    log = save("log", json_lines(records[:2]) + torn + "\n" + json_lines(records[2:]))
    outcome = toolwire("replay", log)
    assert (outcome.status, outcome.verdicts) == (1, [ARGUMENTS])
    assert outcome.err.startswith("log:3: ")
    assert outcome.err.count("\n") == 1
    assert "SECRET" not in outcome.err


@pytest.mark.parametrize("command", [["replay"], ["explain", "--stream=s"]])
def test_after_a_hundred_problems_adjacent_lines_with_one_reason_are_named_together(save, command):
    good = json_lines([{"stream": "s", "seq": 0, "data": whole_response("{}")}])
    log = save("log", "junk\n" * 300 + good + "junk\n" * 2 + '"text"\n\n' + "junk\n" * 9)
    outcome = toolwire(*command, log)
    places = [line.split(":")[1] for line in outcome.err.splitlines()]
    assert places == [*map(str, range(1, 101)), "101-300", "302-303", "304", "306-314"]
    assert outcome.status == 1
    assert "ok" in outcome.out


@pytest.mark.parametrize("layout", ["json lines", "sse", "pretty", "pretty array"])
def test_a_torn_fragment_never_leaves_a_wrong_call(layout):
    # Without its middle fragment, the text would still be valid: {"abc":1}.
    text = LAYOUTS[layout](chat_events('{"abc":99991}'))
    start = text.index("9999")
    outcome = toolwire("replay", stdin=text[:start] + text[text.index("\n", start) :])
    assert (outcome.status, outcome.verdicts) == (1, ["lost_events"])


@pytest.mark.parametrize("text", ["", "\n\n", ": hello\n\n", "[]", '{"a":1}\n', "a,b\n1,2\n"])
def test_a_file_with_no_events_says_what_was_expected(save, text):
    outcome = toolwire("replay", save("good", sse(EVENTS)), save("other", text))
    assert (outcome.status, outcome.verdicts) == (1, [ARGUMENTS])
    assert "other: no provider events found; expected JSON lines, SSE" in outcome.err


def test_a_reused_stream_id_is_named(save):
    log = save("log", json_lines(wrapped("s", [*EVENTS, "[DONE]"])))
    outcome = toolwire("replay", log, log)
    assert (outcome.status, outcome.verdicts) == (0, [ARGUMENTS])
    assert outcome.err.startswith("log:1: ")
    assert "no provider events" not in outcome.err


def test_each_http_response_is_a_stream_and_an_error_status_is_told():
    busy = "HTTP/2 503\r\n\r\n<h1>Busy</h1>\n<p>Later</p>\n"
    outcome = toolwire("replay", stdin=HTTP_OK + sse(EVENTS[:3]) + busy + HTTP_OK + sse(EVENTS))
    assert (outcome.status, outcome.verdicts) == (0, ["truncated_arguments", ARGUMENTS])
    assert outcome.err == "<stdin>:11: the server answered with status 503\n"
    assert "secret" not in outcome.out


def test_the_record_limit_is_a_setting():
    log = json_lines([whole_response(compact({"a": "x" * 2000})), whole_response("{}", "next")])
    outcome = toolwire("replay", "--max-record-bytes", 1000, stdin=log)
    assert (outcome.status, outcome.verdicts) == (1, [{}])
    assert "<stdin>:1: the record is over the limit of 1,000 bytes" in outcome.err


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_tools_and_catalog_are_read_as_they_were_saved(save, encoding):
    schema = {"type": "object", "properties": {"cents": {"x-ag-type-ref": "money"}}}
    tools = json.dumps([{"name": "pay", "input_schema": schema}], indent=1)
    catalog = json.dumps({"money": {"type": "integer"}}, indent=1)
    tools, catalog = save("t", ENCODINGS[encoding](tools)), save("c", ENCODINGS[encoding](catalog))
    outcome = toolwire("replay", "--tools", tools, "--catalog", catalog, stdin=STRING_CENTS)
    assert outcome.verdicts == [{"cents": 5}]


@pytest.mark.parametrize(
    ("flag", "content"),
    [
        ("--tools", ""),
        ("--tools", compact(TOOLS)[:-3]),
        ("--tools", b"\x1f\x8b\x08"),
        ("--catalog", "[]"),
        ("--catalog", '{"money":{"maximum":NaN}}'),
        ("--catalog", '{"money":3}'),
        ("--catalog", '{"a":' * 5000),
    ],
)
def test_a_bad_tools_file_or_catalog_is_wrong_usage(save, flag, content):
    outcome = toolwire("replay", flag, save("given", content), stdin=STRING_CENTS)
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.startswith("toolwire: given: ")


def test_targets_choose_the_providers():
    [call] = toolwire("replay", "--target", "mcp", stdin=STRING_CENTS).calls
    assert list(call["providers"]) == ["mcp"]


def test_memory_does_not_grow_with_the_log(save):
    setup = load_setup(EngineOptions(settings=Settings(max_remembered_streams=10)))

    def peak(streams):
        records = (r for n in range(streams) for r in wrapped(f"s{n}", [*EVENTS, "[DONE]"]))
        log = save("log", json_lines(records))
        tracemalloc.start()
        try:
            assert sum(map(len, replay_files([log], setup))) == 2 * streams
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) < 1.3 * peak(400)
