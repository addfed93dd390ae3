"""The whole reply and its usage, on the end envelope."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolwire
from fuzz.ways_in import no_short_path
from tests.pipeline.engine.test_restore import play, rebuilt
from tests.support.engine import Run, Verbatim, dumps, replay_bare, toolbox, wrap
from tests.support.streams import candidate, chunk, entry, response_body, response_item, streamed
from tests.support.whole_replies import (
    DIALECTS,
    PAY,
    SIGNATURE,
    UNSIGNED,
    anthropic_block,
    streamed_reply,
    whole_reply,
)
from toolwire.response import Choice

USAGE = {"input_tokens": 30, "output_tokens": 12}
CALL = ("call", None, None)
every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
both_forms = pytest.mark.parametrize("build", [streamed_reply, whole_reply])


def read(events, **limits):
    return Run(**{"turns": True} | limits).feed(wrap(events, await_end=True)).close()


def parts(run):
    (turn,) = run.end["turns"]
    return [(part["type"], part.get("text"), part.get("signature")) for part in turn["parts"]]


def reply(dialect, thought="Hmm.", text="Paying."):
    signature = None if dialect in UNSIGNED else SIGNATURE
    return [("reasoning", thought, signature), ("text", text, None), CALL]


def anthropic(*blocks):
    first, *rest = streamed("anthropic", [], finish="end_turn")
    return [first, *(event for block in blocks for event in block), *rest]


@both_forms
@every_dialect
def test_the_end_has_the_reply_in_order(dialect, build):
    for run in (read(build(dialect)), replay_bare(build(dialect), turns=True)):
        assert parts(run) == reply(dialect)
        assert (run.end["dialect"], run.end["usage"], run.verdicts) == (dialect, USAGE, ["ok"])
        assert not run.notes
        assert not run.letters


@both_forms
@every_dialect
def test_without_turns_the_calls_and_the_usage_are_the_same(dialect, build):
    plain, full = read(build(dialect), turns=False), read(build(dialect))
    assert plain.calls == full.calls
    assert plain.end == {key: value for key, value in full.end.items() if key != "turns"}
    assert plain.end.get("model") == plain.call.get("model")


@both_forms
@every_dialect
@pytest.mark.parametrize("tools", [None, toolbox(pay={})])
def test_each_piece_is_said_once_and_only_where_tools_are_declared(
    dialect, build, tools, monkeypatch
):
    said = {"reasoning": "", "text": ""}

    def say(choice, kind, text, key):
        said[kind] += text

    monkeypatch.setattr(Choice, "say", say)
    Run().feed(wrap(build(dialect), tools=tools)).close()
    assert list(said.values()) == (["Hmm.", "Paying."] if tools else ["", ""])


@st.composite
def cut_texts(draw):
    """A text, and its pieces. A cut may fall between the two halves of a character."""
    text = draw(st.text(st.sampled_from('a "\\\né한😀'), min_size=1, max_size=30))
    units = text.encode("utf-16-le")
    cuts = sorted(draw(st.lists(st.integers(0, len(units) // 2), max_size=6)))
    spans = zip([0, *cuts], [*cuts, len(units)], strict=True)
    return text, [units[2 * a : 2 * b].decode("utf-16-le", "surrogatepass") for a, b in spans]


@every_dialect
@settings(max_examples=40, derandomize=True, deadline=None)
@given(cut_texts(), cut_texts(), st.just(900_000) | st.integers(200, 700))
def test_where_text_is_cut_never_changes_the_result(dialect, thought, text, limit):
    uncut = read(streamed_reply(dialect, thought[:1], text[:1]), max_turn_bytes=limit)
    events = streamed_reply(dialect, thought[1], text[1])
    assert read(events, max_turn_bytes=limit).encoded == uncut.encoded
    with no_short_path():
        assert read(events, max_turn_bytes=limit).encoded == uncut.encoded
    whole = reply(dialect, thought[0], text[0])
    assert [part for part in whole if part in parts(uncut)] == parts(uncut)
    assert (parts(uncut) != whole) == ("text_omitted" in uncut.notes)


@every_dialect
@pytest.mark.parametrize("limit", ["max_turn_bytes", "max_envelope_bytes"])
def test_a_part_over_a_limit_is_dropped_whole_and_costs_no_call(dialect, limit):
    run = read(streamed_reply(dialect, ["x" * 900] * 9), **{limit: 4000})
    assert (run.verdicts, parts(run)) == (["ok"], reply(dialect)[1:])
    assert run.end["turns"][0]["incomplete"]
    assert [limit in each["message"] for each in run.end["diagnostics"]] == [True]
    assert limit == "max_turn_bytes" or len(run.encoded[-1]) <= 4000


@every_dialect
def test_text_goes_before_any_stream_is_ended_for_memory(dialect):
    run = read(streamed_reply(dialect, ["x" * 1000] * 60), max_buffered_bytes=30_000)
    assert (run.verdicts, parts(run), run.end["finish"]) == (["ok"], [CALL], "complete")
    assert run.notes == {"text_omitted"}


@pytest.mark.parametrize("turns", [True, False])
def test_text_counts_as_buffered_only_if_it_is_kept(turns):
    run = Run(turns=turns).feed(wrap([chunk(content="x" * 1000)] * 50, end=False))
    assert (run.engine.buffered_bytes > 50_000) == turns


def test_empty_parts_are_bounded_too():
    blocks = (anthropic_block(n, {"type": "text", "text": ""}) for n in range(500))
    run = Run(turns=True, max_turn_bytes=2000).feed(wrap(anthropic(*blocks)[:-1], end=False))
    assert run.engine.buffered_bytes < 20_000


def test_an_end_fits_whatever_its_turns_hold():
    events = [chunk(entry(n, f"c{n}", "pay", "{}"), content="x") for n in range(60)]
    run = read([*events, chunk(finish="tool_calls")], max_envelope_bytes=1000)
    assert (run.verdicts, "turns" in run.end) == (["ok"] * 60, False)
    assert len(run.encoded[-1]) <= 1000
    assert "text_omitted" in run.notes


def spoiled(value, junk):
    """Each way to put junk in place of one field that only the reply or the usage needs."""
    names = ("text", "thinking", "signature", "usage", "usageMetadata", "summary", "eval_count")
    names += ("reasoning_content", "reasoningContent", "encrypted_content", "thought", "metadata")
    if not isinstance(value, dict | list):
        return
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        is_text = key == "content" and isinstance(member, str)
        for other in [junk] if key in names or is_text else spoiled(member, junk):
            copy = value.copy()
            copy[key] = other
            yield copy


@both_forms
@every_dialect
@pytest.mark.parametrize("junk", ["7", '[{"text":[1]},2]', '{"a":1,"a":"\\ud800"}', "1e999"])
def test_a_malformed_text_or_usage_costs_no_call(dialect, build, junk):
    variants = list(spoiled(build(dialect), Verbatim(junk)))
    assert variants
    for events in variants:
        run = read(events)
        assert (run.verdicts, run.letters) == (["ok"], []), dumps(events)


def test_text_that_is_not_utf8_is_mended():
    body = b"\n".join(dumps(e).encode() for e in streamed_reply("openai-chat")[:-1])
    call, end = toolwire.parse(body.replace(b"Pay", b"P\xffy"), turns=True)
    assert (call.status, end.turns[0].parts[1].text) == ("ok", "P\ufffdying.")


@every_dialect
def test_a_recovery_rebuilds_the_reply(dialect):
    log = [(record, 1000) for record in wrap(streamed_reply(dialect), await_end=True)]
    limits = {"turns": True}
    for crash in range(1, len(log)):
        before = play(Run(**limits), log, 0, crash)
        after = play(rebuilt(before, log, limits), log, crash, len(log))
        assert (parts(after), after.end["usage"]) == (reply(dialect), USAGE)


def test_a_stream_that_lost_an_event_keeps_no_signature():
    records = wrap(streamed_reply("anthropic"))
    run = Run(turns=True).feed(records[:2] + records[3:]).close()
    assert parts(run) == reply("anthropic")[1:]
    assert run.end["turns"][0]["incomplete"]


def test_each_choice_has_its_turn():
    events = [chunk(content="B", choice=1), chunk(entry(0, "a", "pay", "{}"), content="A")]
    run = read([*events, chunk(finish="stop"), chunk(finish="stop", choice=1)])
    assert run.end["turns"] == [
        {"choice": 0, "parts": [{"type": "text", "text": "A"}, {"type": "call", "index": 0}]},
        {"choice": 1, "parts": [{"type": "text", "text": "B"}]},
    ]


def test_a_dropped_call_has_no_place():
    first, second = ({"functionCall": {"id": i, "name": "pay", "args": {}}} for i in "ab")
    run = read([candidate(first, first, {"text": "And"}, second, finish="STOP")])
    assert [part.get("index") for part in run.end["turns"][0]["parts"]] == [0, None, 1]


def test_anthropic_keeps_redacted_thinking_citations_and_its_own_tools():
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    pieces = ({"type": "input_json_delta", "partial_json": p} for p in ('{"n": 1.', "50}"))
    citation = {"type": "citations_delta", "citation": {"url": "u"}}
    run = read(
        anthropic(
            anthropic_block(0, {"type": "redacted_thinking", "data": "secret"}),
            anthropic_block(1, search, *pieces),
            anthropic_block(2, found),
            anthropic_block(3, {"type": "text", "text": "A"}, citation),
            anthropic_block(3, {"type": "text", "text": "B"}),
        )
    )
    assert run.end["turns"][0]["parts"] == [
        {"type": "reasoning", "signature": "secret"},
        {"type": "native", "opaque": search | {"input": {"n": 1.5}}},
        {"type": "native", "opaque": found},
        {"type": "text", "text": "A", "citations": [{"url": "u"}]},
        {"type": "text", "text": "B"},
    ]
    assert b'{"n":1.50}' in run.encoded[-1]


def test_a_provider_s_own_call_that_was_cut_off_is_left_out():
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    run = read(anthropic(anthropic_block(0, search, {"partial_json": '{"n'})))
    assert (parts(run), run.notes) == ([], {"text_omitted"})


def test_chat_reasoning_that_comes_under_several_names_counts_once():
    def piece(text, **rest):
        detail = {"type": "reasoning.text", "index": 0, "text": text, **rest}
        return chunk(reasoning=text, reasoning_details=[detail])

    detailed = [piece("Hm"), piece("m."), piece("", signature="s")]
    assert parts(read(detailed)) == [("reasoning", "Hmm.", "s")]
    twice = [chunk(reasoning="Hmm.", reasoning_content="Hmm.")]
    assert parts(read(twice)) == [("reasoning", "Hmm.", None)]


def test_gemini_never_joins_two_signatures():
    signed = [{"text": text, "thought": True, "thoughtSignature": text * 4} for text in "ab"]
    run = read([candidate(*signed, finish="STOP")])
    assert parts(run) == [("reasoning", "a", "aaaa"), ("reasoning", "b", "bbbb")]


@pytest.mark.parametrize("listed", [[], [response_item(PAY)]])
def test_a_final_response_that_lists_less_takes_nothing_away(listed):
    *events, last = streamed_reply("openai-responses")
    run = read([*events, last | {"response": response_body(listed)}])
    assert parts(run) == reply("openai-responses")


def test_a_responses_delta_that_is_sent_again_counts_once():
    events = streamed_reply("openai-responses")[:4]
    assert parts(read(events + events[2:])) == [("reasoning", "Hmm.", None)]


def test_a_chunk_with_only_usage_counts_in_a_file_too():
    usage = {"usageMetadata": {"promptTokenCount": 30, "candidatesTokenCount": 12}}
    events = [*streamed("gemini", [PAY]), usage]
    assert replay_bare(events).end["usage"] == read(events).end["usage"] == USAGE


def test_usage_that_was_never_told_is_left_out():
    assert "usage" not in read(streamed("ollama-native", [PAY])).end
    assert "usage" not in read([chunk(content="A") | {"usage": {"prompt_tokens": "3"}}]).end
