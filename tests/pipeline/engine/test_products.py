"""Work, output and memory that are a product of two inputs stay within their budgets."""

import tracemalloc

import pytest
from msgspec import Raw

import toolwire
from fuzz.targets import costs
from tests.support.engine import Run, Verbatim, dumps, replay, toolbox, wrap
from tests.support.streams import DIALECTS, Call, chunk, entry, streamed, whole
from toolwire.calls import fitting
from toolwire.capture import Capture, splitter
from toolwire.schemas import ToolLoader
from toolwire.schemas import toolbox as toolboxes
from toolwire.schemas.limits import READING_STEPS, Budget, decoding_steps
from toolwire.settings import Settings
from toolwire_codecs.records import Record

PAY = Call("pay", '{"n":10}')


def calls_to(names, text="{}"):
    return whole("openai-chat", [Call(name, text, f"c{n}") for n, name in enumerate(names)])


def wide(properties):
    return {"properties": {f"p{n}": {} for n in range(properties)}}


def says(text):
    return {"choices": [{"index": 0, "delta": {"content": text}}]}


# Calls times tools


def test_a_stream_compiles_each_tool_once_however_small_the_cache(monkeypatch):
    compiled, compile_tool = [], toolboxes.compile_tool
    monkeypatch.setattr(toolboxes, "MAX_COMPILED_SIZE", 1)
    monkeypatch.setattr(
        toolboxes, "compile_tool", lambda *a: compiled.append(1) or compile_tool(*a)
    )
    run = replay(calls_to("fgh" * 30), tools=toolbox(f=wide(9), g=wide(9), h=wide(9)))
    assert (run.verdicts, len(compiled)) == (["ok"] * 90, 3)


def test_compiling_is_charged_whether_or_not_the_tool_is_cached(monkeypatch):
    monkeypatch.setattr("toolwire.schemas.stream_budget._COMPILING_WEIGHT", 1000)
    run = Run(tools=toolbox(**dict.fromkeys("fgh", wide(25))))
    run.feed(wrap(calls_to("fgh"), "cold")).feed(wrap(calls_to("fgh"), "warm"))
    assert run.verdicts == ["ok", "ok", "budget_exceeded"] * 2
    assert "compiling schemas" in run.calls[2]["error"]["message"]
    assert run.feed(wrap(calls_to("h"), "alone")).verdicts[-1] == "ok"


def test_suggestions_stop_before_they_cost_a_verdict():
    tools = [{"name": f"tool_{n}"} for n in range(20_000)]
    run = replay(calls_to([*(f"tool_{n}x" for n in range(40)), "tool_1"]), tools=tools)
    assert run.verdicts == ["unknown_tool"] * 40 + ["ok"]
    advised = ["Did you mean" in call["error"]["message"] for call in run.calls[:40]]
    assert advised[0] and not advised[-1]


# Calls times what each envelope repeats


def test_output_gives_up_the_providers_before_any_call():
    events = calls_to(["write"] * 20, dumps({"text": "x" * 4000}))
    run = replay(events, max_output_bytes=150_000)
    assert run.verdicts == ["ok"] * 20 and sum(map(len, run.encoded)) <= 150_000
    assert "providers" in run.calls[0] and "providers" not in run.calls[-1]
    assert "max_output_bytes (150000)" in run.calls[-1]["diagnostics"][-1]["message"]
    roomy = replay(events)
    assert [call["id"] for call in run.calls] == [call["id"] for call in roomy.calls]


def test_output_that_fits_is_not_touched():
    events = calls_to(["f"] * 50)
    roomy = replay(events).encoded
    assert replay(events, max_output_bytes=sum(map(len, roomy)) + 1000).encoded == roomy


def test_a_large_meta_is_not_repeated_without_bound():
    records = wrap(calls_to(["f"] * 200), meta="m" * 100_000)
    run = Run(max_output_bytes=2_000_000).feed(records)
    assert sum(map(len, run.encoded)) <= 2_000_000 and run.end["calls"] == 200
    assert set(run.verdicts) == {"ok", "arguments_too_large"} and run.end["meta"]
    for call in run.calls:
        assert ("meta" in call) if call["status"] == "ok" else ("retry" in call)


def test_a_meta_that_fits_no_envelope_is_not_copied_for_each_call(monkeypatch):
    sizes, encode = [], fitting.encode
    monkeypatch.setattr(fitting, "encode", lambda v: sizes.append(len(out := encode(v))) or out)
    run = Run().feed(wrap(calls_to(["f"] * 50), meta="m" * 1_100_000))
    assert run.verdicts == ["arguments_too_large"] * 50 and sum(sizes) < 3_000_000
    assert all("retry" in call and "takes 1100" in call["error"]["message"] for call in run.calls)


def test_a_name_that_grows_when_it_is_escaped_keeps_the_output_within_its_limit():
    records = wrap(calls_to(["f"] * 50), "\x01" * 1000, meta="m" * 12_000)
    run = Run(max_output_bytes=600_000).feed(records)
    assert sum(map(len, run.encoded)) <= 600_000 and run.end["calls"] == 50


def test_a_long_key_is_not_repeated_for_every_change_under_it():
    tools = toolbox(f={"additionalProperties": {"items": {"type": "integer"}}})
    run = replay(calls_to("f", dumps({"k" * 900: ["1"] * 50})), tools=tools)
    paths = [each.get("path", "") for each in run.call["diagnostics"]]
    assert run.verdicts == ["ok"] and len(paths) == 50
    assert paths[0].endswith("k/0") and sum(map(len, paths)) < 11_000


def test_no_call_is_rejected_to_leave_room_for_the_diagnostics_of_another():
    tools = toolbox(f={"additionalProperties": {"items": {"type": "integer"}}})
    events = calls_to("f" * 20, dumps({"a": ["1"] * 90, "b": "x" * 4000}))
    run = replay(events, tools=tools, max_output_bytes=150_000)
    assert run.verdicts == ["ok"] * 20 and sum(map(len, run.encoded)) <= 150_000


def test_text_gives_way_to_calls_in_the_output():
    events = [says("t" * 60_000), *streamed("openai-chat", [Call("f", dumps({"s": "x" * 9000}))])]
    run = replay(events, turns=True, max_output_bytes=80_000)
    assert "providers" in run.call and run.notes == {"text_omitted"}


def test_every_call_is_reported_however_small_the_limit():
    assert replay(calls_to(["f"] * 30), max_output_bytes=1000).end["calls"] == 30


def test_a_target_that_is_repeated_counts_once():
    once = Run().feed(wrap(calls_to("f"), targets=["mcp"]))
    assert Run().feed(wrap(calls_to("f"), targets=["mcp"] * 9)).encoded == once.encoded


# One record


def sse(count):
    return "data: {}\n\n" * count


@pytest.mark.parametrize(
    "data",
    [[{}] * 51, sse(51), [[{}] * 30] * 2, [sse(30)] * 2, dumps(sse(51)), ":\n" * 70_000],
    ids=["array", "sse", "arrays", "strings", "encoded twice", "comments"],
)
def test_a_record_with_too_many_events_is_unreadable(data):
    run = replay([*streamed("openai-chat", [PAY])[:-1], data], max_record_events=50)
    assert run.verdicts == ["lost_events"]
    assert "50 events (max_record_events)" in run.letters[0].reason


def test_a_record_at_the_limit_of_events_is_read():
    events = streamed("openai-chat", [PAY])
    assert replay([events], max_record_events=len(events)).verdicts == ["ok"]


def test_a_record_over_the_size_limit_is_unreadable():
    run = replay([*streamed("openai-chat", [PAY])[:-1], says("x" * 2000)], max_record_bytes=2000)
    assert run.verdicts == ["lost_events"] and "max_record_bytes" in run.letters[0].reason


@pytest.mark.parametrize("field", ["data", "meta", "tools"])
def test_a_million_values_are_refused_before_they_are_decoded(field):
    values = Verbatim('{"choices":[' + "{}," * 600_000 + "{}]}")
    value = dumps({"stream": "s", field: values})
    run = Run().feed(wrap(calls_to("f"), end=False, numbered=False, await_end=True))
    tracemalloc.start()
    run.feed([value]).feed([{"stream": "s", "end": True}])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.verdicts == ["invalid_schema" if field == "tools" else "lost_events"]
    assert peak < 8 * len(value)


def test_commas_in_a_string_are_no_values():
    run = replay([says("," * 1_100_000), *streamed("openai-chat", [PAY])])
    assert run.verdicts == ["ok"]


def test_commas_in_a_string_cost_a_stream_no_work_and_those_outside_do():
    table = dumps({"csv": '1,2,3,"a"\n' * 10 + "1," * 300_000})
    assert replay(calls_to("f" * 6, table), targets=()).verdicts == ["ok"] * 6
    for text in (dumps({"a": [1] * 2000}), dumps({'\\"': [1] * 2000, "b": "\\"})):
        assert decoding_steps(text, as_json=True) == decoding_steps(text) > 4000


def test_progress_passes_over_what_one_record_brings_beyond_its_limit(monkeypatch):
    monkeypatch.setattr("toolwire.progress._MARKS_PER_RECORD", 1000)
    text = dumps({f"k{n}": 0 for n in range(200)})
    first = chunk(*(entry(n, f"c{n}", "f", text) for n in range(3)))
    events = [first, chunk(entry(3, "c3", "f", text), finish="tool_calls")]
    envelopes = list(toolwire.parse(events, progress=True))
    told = [each for each in envelopes if each.kind == "progress"]
    assert [each.index for each in told if each.event == "started"] == [0, 1, 2, 3]
    assert {each.index for each in told if each.event == "argument"} == {0, 3}
    assert [each.status for each in envelopes if each.kind == "call"] == ["ok"] * 4


# Events times streams


def test_a_response_in_mid_call_is_flagged_once_however_many_ids_change():
    heads = [chunk(entry(0, f"c{n}", "f", '{"a'), response_id=f"r{n}") for n in range(50)]
    strays = [chunk(entry(0, None, None, "a"), response_id=f"x{n}") for n in range(50)]
    capture = Capture()
    bare = (Record(None, data=Raw(dumps(event).encode())) for event in heads + strays)
    mixed = [named.stream for each in bare for named in capture.name(each) if named.flag == "mixed"]
    assert len(set(mixed)) == 50 and len(mixed) < 100


def test_an_error_looks_only_at_responses_that_have_changed_since_the_last(monkeypatch):
    looks = []

    class Track(splitter._Track):
        def __getattribute__(self, name):
            looks.append(name)
            return super().__getattribute__(name)

    ids = [f"r{n}" for n in range(100)]
    events = [chunk(entry(0, each, "f", '{"a":1}'), response_id=each) for each in ids]
    events += [chunk(finish="tool_calls", response_id=each) for each in ids]
    error = {"error": {"message": "overloaded"}}
    monkeypatch.setattr(splitter, "_Track", Track)
    run = Run(as_file=True).feed([*events, error])
    looks.clear()
    assert not run.feed([error] * 20).letters and len(looks) < 100
    run.feed([chunk(entry(0, None, None, " "), response_id="r5"), events[106], error]).close()
    voided = {call["stream"] for call in run.calls if call["status"] != "ok"}
    assert voided == {"r99", "r5", "r6"}


# Calls times events


def test_a_record_of_as_many_events_as_allowed_is_within_the_budget(monkeypatch):
    monkeypatch.setattr("toolwire.response.READING_STEPS", READING_STEPS // 100)
    most = Settings().max_record_events // 100
    thought = {"model": "m", "message": {"role": "assistant", "thinking": "a"}, "done": False}
    call = streamed("ollama-native", [PAY])
    assert replay([[*[thought] * (most - len(call)), *call]]).verdicts == ["ok"]


@pytest.mark.parametrize("value", ["[],", "1,"])
def test_dense_arguments_are_charged_however_a_large_record_cuts_them(monkeypatch, value):
    monkeypatch.setattr("toolwire.response.READING_STEPS", 20_000)
    deltas = [chunk(entry(0, None, None, value * 5000))] * 120
    run = replay([chunk(entry(0, "c", "f", "[")), deltas])
    assert run.verdicts == ["budget_exceeded"] and run.end["finish"] == "error"


def test_copies_of_arguments_are_charged(monkeypatch):
    monkeypatch.setattr("toolwire.schemas.stream_budget._LEAST_STEPS", 15_000)
    text = dumps({"a": [1] * 2000})
    *events, last = streamed("openai-responses", [Call("f", text)])
    done = next(each for each in events if each["type"].endswith("arguments.done"))
    again = {**done, "arguments": f"{text} ", "sequence_number": None}
    assert replay([*events, last], max_normalize_steps=1000).verdicts == ["ok"]
    run = replay([*events, again, last], max_normalize_steps=1000)
    assert "comparing copies" in run.call["error"]["message"]


def test_fragments_that_are_each_compared_with_every_call_use_up_the_budget(monkeypatch):
    monkeypatch.setattr("toolwire.response.READING_STEPS", 20_000)
    heads = chunk(*(entry(None, f"c{n}", "f", "{") for n in range(100)))
    run = replay([heads, *[chunk(entry(None, None, "f", " "))] * 300])
    assert run.verdicts == ["budget_exceeded"] * 100
    assert run.end["finish"] == "error" and "reading" in run.calls[0]["error"]["message"]


@pytest.mark.parametrize("dialect", [name for name in DIALECTS if name != "mcp"])
def test_a_sound_stream_of_the_most_calls_is_within_every_budget(dialect):
    calls = [Call("pay", dumps({"n": n}), f"c{n}") for n in range(1024)]
    tools = toolbox(pay={"properties": {"n": {"type": "integer"}}})
    assert replay([streamed(dialect, calls)], tools=tools).verdicts == ["ok"] * 1024


def test_text_past_the_budget_for_searching_says_so_and_costs_no_whole_call(monkeypatch):
    monkeypatch.setattr("toolwire.response.SCANNING_STEPS", 5000)
    events = [says("`a` " * 5000), *streamed("openai-chat", [PAY, Call("pay", "{}", "empty")])]
    run = replay(events, tools=[{"name": "pay"}])
    assert run.verdicts == ["ok", "budget_exceeded"]
    assert [note["code"] for note in run.end["diagnostics"]] == ["text_unsearched"]


def test_the_check_of_costs_finds_work_that_is_not_charged(monkeypatch):
    heads = chunk(*(entry(None, f"c{n}", "f", "{") for n in range(150)))
    events = [heads, *[chunk(entry(None, None, "f", " "))] * 150]
    values = [dumps(record).encode() for record in wrap(events, end=False)]
    costs.check_records(values)
    monkeypatch.setattr(Budget, "spend", lambda budget, steps: None)
    with pytest.raises(AssertionError, match="not charged"):
        costs.check_records(values)


# Memory


def test_streams_with_tools_of_their_own_hold_what_is_counted(monkeypatch):
    monkeypatch.setattr(toolboxes, "MAX_CACHED_BYTES", 0)
    records = [
        dumps({"stream": f"s{n}", "tools": toolbox(**{f"t{k}_{n}": wide(20) for k in range(50)})})
        for n in range(60)
    ]
    run = Run()
    held = costs.held_after(lambda: run.feed(records))
    assert 0.6 * held < run.engine.buffered_bytes < 1.3 * held
    assert held < 3 * sum(map(len, records))
    assert run.feed(wrap(calls_to(["t7_0"]), "s0", numbered=False)).call["validated"]


def test_definitions_that_left_the_cache_are_read_again(monkeypatch):
    monkeypatch.setattr(toolboxes, "MAX_CACHED_TOOLBOXES", 1)
    loader = ToolLoader()
    first = loader.load(dumps(toolbox(f=wide(2))).encode())
    loader.load(dumps(toolbox(f=wide(3))).encode())
    assert set(first.find("f").root.names) == {"p0", "p1"}


def test_what_is_counted_for_shared_tools_does_not_depend_on_the_cache(monkeypatch):
    def counted():
        lists = [toolbox(f=wide(200)), toolbox(g=wide(200))] * 5
        records = [{"stream": f"s{n}", "tools": tools} for n, tools in enumerate(lists)]
        return Run().feed(records).engine.buffered_bytes

    roomy = counted()
    monkeypatch.setattr(toolboxes, "MAX_CACHED_TOOLBOXES", 1)
    assert counted() == roomy


def test_many_calls_in_few_bytes_are_noticed_at_once():
    heads = chunk(*(entry(n, f"c{n}", "f") for n in range(300)))
    run = Run(max_buffered_bytes=4_000_000)
    for number in range(30):
        run.feed([{"stream": f"s{number}", "data": heads}])
        assert run.engine.buffered_bytes <= 4_000_000 * 1.2
    assert run.ends


def test_a_long_name_is_remembered_in_little_room():
    names = [f"{number:01000}" for number in range(500)]
    run = Run()

    def end_all():
        for name in names:
            run.feed([{"stream": name, "end": True}]).engine.take()

    assert costs.held_after(end_all) < 300 * len(names)
    assert run.feed(wrap(calls_to("f"), names[7])).letters[0].code == "late" and not run.calls


def test_suggestions_among_very_many_values_leave_room_for_a_later_verdict(monkeypatch):
    monkeypatch.setattr("toolwire.schemas.rejections._STEPS_PER_COMPARISON", 1800)
    tools = toolbox(f={"properties": {"a": {"enum": [f"v{n}" for n in range(1000)]}}})
    texts = ['{"a":"x"}', '{"a":"y"}', '{"a":"v1"}']
    events = whole("openai-chat", [Call("f", text, f"c{n}") for n, text in enumerate(texts)])
    assert replay(events, tools=tools).verdicts == ["unknown_value", "unknown_value", "ok"]
