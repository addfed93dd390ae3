"""Reaching a limit degrades one result and says so, and no input makes work grow faster than it."""

import gc
import sys

import msgspec
import pytest

from tests.support.engine import Run, Verbatim, dumps, replay, toolbox, wrap
from tests.support.streams import DIALECTS, Call, candidate, chunk, entry, streamed, whole
from toolwire.settings import Settings
from toolwire_codecs.targets import TARGETS

PAY = Call("pay", '{"n":10}')
LIMIT = 20_000
POISONS = {"long": "x" * 50_000, "escaped": "\x01" * 9000, "broken": "\ud800" * 5000}


def of_size(size, **fields):
    return Call("write", dumps({"text": "x" * size, **fields}))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_arguments_that_are_too_large_leave_a_preview_with_the_size_and_the_limit(dialect):
    call = of_size(50_000)
    run = replay(streamed(dialect, [call], size=999), max_argument_bytes=4321)
    assert run.verdicts == ["arguments_too_large"]
    assert call.text.startswith(run.call["original"]) and len(run.encoded[0]) < 8000
    assert all(str(n) in run.call["error"]["message"] for n in (len(call.text), 4321))


@pytest.mark.parametrize(
    ("size", "left_out"), [(2200, []), (3300, ["original"]), (15_000, ["original", "providers"])]
)
def test_an_envelope_sheds_the_original_then_the_providers_and_never_arguments(size, left_out):
    tools = toolbox(write={"type": "object", "properties": {"n": {"type": "integer"}}})
    events = whole("anthropic", [of_size(size, n="1")])
    run = replay(events, tools=tools, max_envelope_bytes=LIMIT)
    assert run.runnable == [("write", {"text": "x" * size, "n": 1})]
    assert [field for field in ("original", "providers") if field not in run.call] == left_out
    assert run.notes == {"coerced_number", *(f"{field}_omitted" for field in left_out)}


def test_a_call_that_cannot_fit_is_rejected_with_a_retry():
    run = replay(whole("anthropic", [of_size(LIMIT), PAY]), max_envelope_bytes=LIMIT)
    assert run.verdicts == ["arguments_too_large", "ok"]
    assert run.calls[0]["retry"] and run.calls[0]["providers"]


def poisoned(poison):
    plain = whole("openai-chat", [PAY])
    part = {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": poison}
    yield wrap(plain, meta={"note": poison})
    yield wrap(plain, poison[:1000])
    yield wrap(whole("openai-chat", [Call(poison, "{}", poison)]), poison[:1000])
    yield wrap(whole("openai-chat", [PAY._replace(name=poison)]))
    yield wrap(whole("openai-chat", [PAY._replace(id=poison)]))
    yield wrap(whole("openai-chat", [PAY._replace(text=poison)]))
    yield wrap(whole("openai-chat", [PAY], finish=poison))
    yield wrap([plain[0] | {"model": poison}])
    yield wrap([candidate(part, finish="STOP")])
    yield wrap([chunk(entry(0, "a", "f", "{}")), {"error": {"message": poison}}])
    yield wrap([chunk(entry(0, "a", "f", "{}"), choice=10**4000, finish="stop")])
    yield wrap(plain, meta=Verbatim("[" * 5000 + "]" * 5000))


def lowest_limit():
    return msgspec.json.schema(Settings)["$defs"]["Settings"]["properties"]["max_envelope_bytes"][
        "minimum"
    ]


@pytest.mark.parametrize("limit", [lowest_limit(), LIMIT], ids=["lowest", "roomy"])
@pytest.mark.parametrize("poison", POISONS)
def test_every_envelope_fits_whatever_field_is_poisoned(poison, limit):
    for records in poisoned(POISONS[poison]):
        run = Run(max_envelope_bytes=limit, targets=TARGETS).feed(records).close()
        assert run.calls or run.letters
        assert all(len(encoded) <= limit and b"\n" not in encoded for encoded in run.encoded)
        assert run.feed(wrap(whole("anthropic", [PAY]), "next")).verdicts[-1] == "ok"


def test_diagnostics_past_the_limit_become_one_notice_with_their_count():
    tools = toolbox(f={"type": "object", "additionalProperties": {"type": "integer"}})
    call = Call("f", dumps({f"k{n}": "1" for n in range(300)}))
    *kept, notice = replay(whole("anthropic", [call]), tools=tools).call["diagnostics"]
    assert len(kept) <= 100 and notice["code"] == "diagnostics_omitted"
    assert str(300 - len(kept)) in notice["message"]


@pytest.mark.parametrize("dialect", [d for d in DIALECTS if d != "mcp"])
def test_too_many_calls_end_the_stream_and_void_them_all(dialect):
    events = streamed(dialect, [PAY._replace(id=f"call_{n}") for n in range(4)])
    assert replay(events, max_calls_per_stream=4).verdicts == ["ok"] * 4
    run = replay(events, max_calls_per_stream=3)
    assert run.verdicts == ["voided"] * 3 and "max_calls_per_stream" in run.end["reason"]


def opening(stream, call=PAY):
    return {"stream": stream, "data": chunk(entry(0, call.id, call.name, call.text))}


def test_the_oldest_stream_gives_way_to_a_new_one():
    run = Run(max_open_streams=2).feed(map(opening, "abc"))
    assert (run.end["stream"], run.verdicts, run.engine.open_streams) == ("a", ["voided"], 2)
    assert "max_open_streams" in run.end["reason"]


def test_the_largest_stream_gives_way_when_memory_is_short():
    run = Run(max_buffered_bytes=100_000)
    run.feed([opening("a"), opening("large", of_size(70_000)), opening("b", of_size(50_000))])
    assert (run.end["stream"], run.verdicts) == ("large", ["voided"])
    assert "max_buffered_bytes" in run.end["reason"] and run.engine.buffered_bytes <= 100_000
    assert run.close().verdicts == ["voided", "ok", "ok"] and run.engine.buffered_bytes == 0


def test_records_held_behind_a_gap_count_as_memory():
    records = wrap([chunk(content="x" * 1000)] * 500, end=False)[1:]
    assert "max_buffered_bytes" in Run(max_buffered_bytes=100_000).feed(records).end["reason"]


def work(events, **options):
    """Function calls and returns, weighted by the length of each text or list returned."""
    records, run, total = [dumps(r) for r in wrap(events)], Run(**options), 0

    def count(frame, event, argument):
        nonlocal total
        total += 1
        if event == "return" and isinstance(argument, str | bytes | list):
            total += len(argument) // 16

    sys.setprofile(count)
    try:
        run.feed(records)
    finally:
        sys.setprofile(None)
    assert run.calls
    return total


def in_pieces(text, dialect="openai-chat"):
    return streamed(dialect, [Call("f", text)], size=16)


EMPTY_DONE = {"type": "response.function_call_arguments.done", "output_index": 0, "arguments": ""}
GROWING = {
    "escaped quotes": lambda n: in_pieces(dumps({"s": 'say "hi"\\\n' * n})),
    "one number": lambda n: in_pieces("1" * 16 * n),
    "many objects": lambda n: in_pieces(dumps([{"a": [1, "b"]}] * n), "anthropic"),
    "every label repeated": lambda n: [chunk(entry(0, "a", "f", '["' + "x" * 16))] * n,
    "no labels": lambda n: (
        [chunk(entry(None, None, "f", "[" + " " * 64))] + [chunk(entry(text="1,"))] * n
    ),
    "a finish on every chunk": lambda n: (
        [chunk(entry(0, "a", "f", '"'))] + [chunk(entry(0, text="x" * 16), finish="stop")] * n
    ),
    "empty restatements": lambda n: (
        in_pieces(dumps("x" * 64 * n), "openai-responses")[:-3] + [EMPTY_DONE] * n
    ),
    "one id for every call": lambda n: streamed(
        "gemini", [Call("f", dumps({"n": k, "s": "x" * 99})) for k in range(n // 4)]
    ),
}


@pytest.mark.parametrize("shape", GROWING)
def test_four_times_the_input_is_about_four_times_the_work(shape):
    assert work(GROWING[shape](400)) < 5 * work(GROWING[shape](100))


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("bad", [{"choices": 1}, "data: {torn"])
def test_an_unreadable_record_is_freed_without_the_collector(bad, late):
    """A worker collects seldom, so a cycle would hold a large record for long."""
    run = Run().feed([{"stream": "s", "data": chunk(), "end": late}])
    record = dumps({"stream": "s", "data": [chunk(), bad]})
    gc.collect()
    gc.disable()
    try:
        run.feed([record])
        assert gc.collect() == 0
    finally:
        gc.enable()
    assert [letter.code for letter in run.letters] == ["unreadable"]
