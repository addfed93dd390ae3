"""The forms of a record, its number, the ids of envelopes, and dead letters."""

import pytest

from tests.support.engine import DONE, Run, Verbatim, dumps, replay, toolbox, wrap
from tests.support.streams import Call, chunk, entry, streamed

PAY = Call("pay", '{"n":1000}')
EVENTS = streamed("openai-chat", [PAY], size=1)
PAID = [("pay", {"n": 1000})]
A_ZERO = 8  # without this event, the rest is valid JSON with the wrong amount


def sse(event):
    return f": comment\r\ndata: {event if event == DONE else dumps(event)}\r\n\r\n"


@pytest.mark.parametrize(
    "data",
    [[EVENTS], [dumps(e) for e in EVENTS], [sse(e) for e in EVENTS], ["".join(map(sse, EVENTS))]],
    ids=["an array", "embedded JSON", "SSE events", "one SSE text"],
)
def test_each_form_of_data_gives_the_same_bytes(data):
    assert replay(data).encoded == replay(EVENTS).encoded


@pytest.mark.parametrize("form", [lambda event: event, sse], ids=["JSON", "SSE"])
def test_a_bare_record_is_named_and_numbered_from_outside(form):
    run = Run()
    for seq, event in reversed(list(enumerate(EVENTS))):
        run.feed([form(event)], stream="s", seq=seq)
    assert run.encoded == replay(EVENTS).encoded


def test_a_wrapped_records_own_name_and_number_win():
    assert Run().feed(wrap(EVENTS), stream="key", seq=7).encoded == replay(EVENTS).encoded


def test_meta_is_copied_to_every_envelope_on_one_line():
    run = Run().feed(wrap(EVENTS, meta=Verbatim('{"user":\n  1.10}')))
    assert [b'"meta":{"user":1.10}' in encoded for encoded in run.encoded] == [True, True]


def test_loss_is_seen_only_with_numbers():
    for numbered, verdict in [(True, "lost_events"), (False, "ok")]:
        records = wrap(EVENTS, numbered=numbered)
        del records[A_ZERO]
        run = Run().feed(records).close()
        assert (run.verdicts, run.call["sequenced"]) == ([verdict], numbered)


@pytest.mark.parametrize("early", [False, True])
def test_a_repeat_is_dropped_unless_it_says_something_else(early):
    others = [{"data": chunk()}, {"dialect": "anthropic"}, {"await_end": True}, {"meta": 1}]
    for change, verdict in [({"ts": 5}, "ok"), *((each, "lost_events") for each in others)]:
        records = wrap(EVENTS)
        records.insert(0 if early else A_ZERO + 2, records[A_ZERO] | change)
        assert Run().feed(records).close().verdicts == [verdict]


def test_responses_own_numbers_drop_repeats_and_prove_no_loss():
    events = streamed("openai-responses", [PAY], size=1)[:-3]
    doubled = [event for event in events for _ in range(2)]
    run = Run().feed(wrap(doubled, numbered=False))
    assert (run.runnable, run.call["sequenced"]) == (PAID, False)
    sparse = [event | {"sequence_number": 5 * n} for n, event in enumerate(events)]
    assert replay(sparse).runnable == PAID


def test_losing_part_of_the_partition_spoils_only_open_streams():
    records = wrap(EVENTS, numbered=False)
    run = Run().feed(records[:3])
    run.engine.lose("retention")
    assert run.feed(records[3:]).feed(wrap(EVENTS, "t")).verdicts == ["lost_events", "ok"]


UNREADABLE = [
    b"",
    b"SECRET",
    b"\xff\xfeSECRET",
    b"7",
    b'{"stream":"s","data":{"SECRET',
    b'{"stream":"s","seq":-1,"data":"SECRET"}',
    b'{"stream":"s","end":"SECRET"}',
    b'{"stream":"s","targets":["SECRET"]}',
    b'{"stream":"s","data":"SECRET"}',
    b'{"stream":"s","data":{"choices":"SECRET"}}',
    b'{"stream":"s","data":{"choices":[{"delta":{"tool_calls":[{"id":"\xffSECRET"}]}}]}}',
    b'{"stream":"s","meta":"\xffSECRET"}',
    b'{"stream":5,"data":"SECRET"}',
    b"[" * 100_000,
]


@pytest.mark.parametrize("value", UNREADABLE, ids=lambda value: ascii(value[:40]))
def test_an_unreadable_record_is_a_dead_letter_and_a_loss_to_its_stream_alone(value):
    ours, theirs = (wrap(EVENTS, name, numbered=False) for name in "st")
    run = Run().feed(ours[:2] + theirs[:2]).feed([value], stream="s").feed(ours[2:] + theirs[2:])
    (letter,) = run.letters
    assert (letter.code, letter.offset, letter.source) == ("unreadable", 4, 4)
    assert letter.reason and "SECRET" not in letter.reason
    assert run.verdicts == ["lost_events", "ok"]


def test_a_torn_line_of_a_file_spoils_unnumbered_streams_that_have_not_finished():
    open_, finished = (wrap(EVENTS, name, numbered=False) for name in ("open", "finished"))
    numbered = wrap(EVENTS, "numbered")
    run = Run(as_file=True).feed(open_[:3] + numbered[:3] + finished[:-2] + ["{torn"])
    run.feed(open_[3:] + numbered[3:] + finished[-2:] + wrap(EVENTS, "later", numbered=False))
    assert run.verdicts == ["lost_events", "ok", "ok", "ok"]
    bare = Run(as_file=True).feed([*EVENTS[:A_ZERO], "{torn", *EVENTS[A_ZERO + 1 :]])
    assert bare.close().verdicts == ["lost_events"]


@pytest.mark.parametrize(
    "record",
    [EVENTS[1], {"stream": "x" * 5000, "data": EVENTS[1]}, {"stream": "\ud800", "data": EVENTS[1]}],
)
def test_a_record_with_no_usable_stream_name_is_a_dead_letter(record):
    run = Run().feed([record]).close()
    assert ([letter.code for letter in run.letters], run.envelopes) == (["unreadable"], [])


def test_a_stream_of_no_known_dialect_is_reported():
    run = replay([{"event_type": "novel.start", "step": {"type": "function_call", "name": "f"}}])
    assert (run.notes, len(run.letters)) == ({"unknown_dialect"}, 1)


def envelope_id(call=PAY, stream="s", choice=0, before=(), **options):
    events = [chunk(*before, entry(9, call.id, call.name, call.text), choice=choice, finish="stop")]
    return Run(**options).feed(wrap(events, stream)).calls[-1]["id"]


def test_the_id_depends_on_the_stream_the_place_and_the_call():
    ids = [
        envelope_id(),
        envelope_id(stream="t"),
        envelope_id(choice=1),
        envelope_id(before=[entry(0, "other", "f", "{}")]),
        envelope_id(PAY._replace(id="call_2")),
        envelope_id(PAY._replace(name="refund")),
        envelope_id(PAY._replace(text='{"n": 1000}')),
        envelope_id(PAY._replace(id="call_1p", name="ay")),
        replay(EVENTS).end["id"],
    ]
    assert len(set(ids)) == len(ids)


def test_the_id_does_not_depend_on_offsets_time_schemas_or_settings():
    moved = Run().feed(wrap(EVENTS, "other")).feed(wrap(EVENTS, meta=1), time=10**12)
    ids = {
        envelope_id(),
        moved.calls[-1]["id"],
        envelope_id(tools=toolbox(pay={"type": "object", "required": ["to"]})),
        envelope_id(strict=True, targets=("mcp",), syntax=False),
    }
    assert len(ids) == 1


def test_missing_and_shared_call_ids_are_replaced_alike_on_every_run():
    events = streamed("anthropic", [PAY, PAY, PAY._replace(id=""), PAY._replace(id="")])
    ids = [call["call"]["id"] for call in replay(events).calls]
    assert ids[0] == PAY.id and len(set(ids)) == 4 and all(ids)
    assert replay(events).encoded == replay(events).encoded
