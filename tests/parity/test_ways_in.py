"""One response, sound or damaged, gets the same verdicts by every way in.

docs/architecture.md names the differences that are inherent, and the last tests here hold them.
"""

import json
import random

import pytest

from fuzz.mutation import JsonMutator
from fuzz.targets.parity import check_body, check_log
from fuzz.ways_in import Ways, verdicts
from tests.support import ROOT, whole_replies
from tests.support.engine import DONE, dumps, exact, wrap
from tests.support.streams import DIALECTS, Call, chunk, entry, streamed, two_choices, whole
from toolwire import stream
from toolwire.library import intake
from toolwire_codecs import framing
from toolwire_codecs.providers.openai_chat.stream import ChatReader

PAY = Call("pay", '{"n":1000}')
CASES = {
    f"{path.parent.name}/{path.stem}": exact(path.read_bytes())
    for path in sorted((ROOT / "tests/quirks").glob("*/*.json"))
} | {dialect: {"events": streamed(dialect, [PAY], size=2)} for dialect in DIALECTS}
CASES |= {
    f"{dialect} with text": {"events": whole_replies.streamed_reply(dialect)}
    for dialect in whole_replies.DIALECTS
}
CHAT = CASES["openai-chat"]["events"]
PLAIN = Ways()


def ways_for(case):
    return Ways(dumps(case["tools"]).encode() if case.get("tools") else None)


def text_of(event):
    return event if isinstance(event, str) else dumps(event)


def lines(events):
    return "".join(f"{text_of(event)}\n" for event in events).encode()


def sse(events):
    return "".join(f"data: {text_of(event)}\n\n" for event in events).encode()


def outcomes(found):
    return [verdict.outcome for verdict in found]


def of_log(log, ways=PLAIN):
    return verdicts(check_log(ways, log))


def everywhere(body, ways=PLAIN):
    """The verdicts on a body, which must also be those on a file that holds it."""
    found = check_body(ways, body)
    assert of_log(body, ways) == found, "a file differs from parse"
    return found


@pytest.mark.parametrize("name", CASES)
def test_a_sound_response(name):
    events, ways = CASES[name]["events"], ways_for(CASES[name])
    found = everywhere(sse(events), ways)
    assert len(found) == len(CASES[name].get("expect", [PAY]))
    assert everywhere(lines(events), ways) == found
    for numbered in (True, False):
        assert of_log(lines(wrap(events, numbered=numbered)), ways) == found
    objects = [e if e == DONE else exact(dumps(e)) for e in events]
    assert set(map(tuple, ways.of_objects(objects).values())) == {tuple(found)}


INTRUDERS = {
    b'event: error\ndata: {"message":"overloaded"}\n\n': "voided",
    b"event: error\ndata: overloaded\n\n": "voided",
    b"event: error\n\n": "voided",
    b"data: ping\n\n": "ok",
    b"event: ping\ndata: 17\n\n": "ok",
    b": a comment\nid: 7\nretry: 5\ndata:\n\n": "ok",
    b'data: {"choices":[{"del\n\n': "lost_events",
    b'":"00"}}]}}]}\n\n': "lost_events",
    b"data: words\n\n": "lost_events",
}


@pytest.mark.parametrize("intruder", INTRUDERS)
def test_an_odd_event_after_a_closed_call(intruder):
    ending = b"" if INTRUDERS[intruder] == "voided" else sse(CHAT[-2:])
    assert outcomes(everywhere(sse(CHAT[:-2]) + intruder + ending)) == [INTRUDERS[intruder]]


@pytest.mark.parametrize("dialect", [d for d in DIALECTS if len(CASES[d]["events"]) > 5])
def test_a_line_torn_in_mid_call(dialect):
    events = [text_of(event) for event in CASES[dialect]["events"]]
    for cut in (1, 9, len(events[3]) // 2, len(events[3]) - 1):
        torn = [*events[:3], events[3][:cut], *events[4:]]
        assert outcomes(everywhere(sse(torn))) == outcomes(everywhere(lines(torn)))
        assert outcomes(everywhere(sse(torn))) == ["lost_events"]
        for numbered in (True, False):
            records = [dumps(r) for r in wrap(CASES[dialect]["events"], numbered=numbered)]
            records[3] = records[3][:cut]
            assert outcomes(of_log(lines(records))) == ["lost_events"]


@pytest.mark.parametrize("dialect", [d for d in DIALECTS if len(CASES[d]["events"]) > 5])
def test_a_bad_byte_anywhere_in_a_fragments_event_never_changes_the_amount(dialect):
    events = [text_of(e).encode() for e in streamed(dialect, [Call("pay", '{"nn":1000}')], size=1)]
    at = next(n for n, event in enumerate(events) if b':"0"' in event)
    for byte in range(len(events[at])):
        damaged = events[at][:byte] + b"\xff" + events[at][byte + 1 :]
        body = b"".join(b"data: %b\n\n" % e for e in [*events[:at], damaged, *events[at + 1 :]])
        for found in (check_body(PLAIN, body), of_log(body)):
            assert found and {v.arguments for v in found} <= {None, b'{"nn":1000}'}, damaged


@pytest.mark.parametrize("key", ["name", "id"])
def test_a_bad_byte_in_the_key_of_a_calls_label_is_a_loss(key):
    late = entry(0, "b" if key == "id" else None, "_draft" if key == "name" else None, "")
    sound = [chunk(entry(0, "a", "delete", "")), chunk(entry(0, text="{"))]
    damaged = sse([chunk(late)]).replace(b'"%b":"' % key.encode(), b'"\xff":"')
    damaged = damaged.replace(b'"\xff":"r1"', b'"id":"r1"')
    body = sse(sound) + damaged + sse([chunk(entry(0, text="}"), finish="tool_calls")])
    assert outcomes(everywhere(body)) == ["lost_events"]


@pytest.mark.parametrize("dialect", ["anthropic", "gemini"])
def test_a_bad_byte_in_an_arguments_key_hides_no_call(dialect):
    calls = [Call("a", '{"x":1}', "c1"), Call("b", '{"cafe":1}', "c2")]
    body = sse(whole(dialect, calls)).replace(b"cafe", b"caf\xe9")
    assert outcomes(check_body(PLAIN, body)) == ["lost_events"] * 2


@pytest.mark.parametrize("form", [lambda e: e, lambda e: [e, DONE], lambda e: sse([e]).decode()])
def test_events_under_another_key_than_data_are_a_loss(form):
    records = wrap(CHAT)
    records[5]["events"] = form(records[5].pop("data"))
    assert outcomes(of_log(lines(records))) == ["lost_events"]


@pytest.mark.parametrize("dialect", ["anthropic", "openai-responses"])
def test_a_delta_that_also_holds_a_chat_call_does_not_hide_it_in_a_file(dialect):
    events = list(CASES[dialect]["events"])
    events[4] = events[4] | {"choices": chunk(entry(0, "b", "other", "{}"))["choices"]}
    assert "other" in [verdict.name for verdict in of_log(lines(events))]


def test_half_a_character_in_a_records_own_fields_stops_no_way_in():
    named = [r'{"stream":"\ud83d","end":true}', "{torn"]
    nameless = json.dumps({"dialect": "\ud83d", "data": whole("openai-chat", [PAY])[0]})
    assert outcomes(of_log(lines([*named, *wrap(CHAT)]))) == ["ok"]
    assert outcomes(of_log(lines([nameless]))) == ["lost_events"]


def test_a_nameless_record_with_half_a_character_is_published_whole():
    reply = whole("openai-chat", [PAY])[0] | {"note": "\ud83d"}
    assert outcomes(of_log(lines([json.dumps({"data": reply, "end": True})]))) == ["ok"]


def test_a_record_without_data_may_have_fields_of_its_senders_own():
    own = {"trace": {"id": 7}, "spans": [{"name": "x"}, "{"], "note": "a {b} c"}
    assert outcomes(of_log(lines([{"stream": "s", **own}, *wrap(CHAT)]))) == ["ok"]


@pytest.mark.parametrize("blank", [b" \t", b"\x0b", b"\x0c"])
def test_what_follows_an_event_on_its_line_counts_wherever_the_input_is_cut(blank):
    body = lines(CHAT[:3])[:-1] + blank + b"\n" + lines(CHAT[3:])
    framer = framing.Framer()
    by_byte = [frame for byte in body for frame in framer.feed(bytes([byte]))] + framer.close()
    assert by_byte == framing.Framer().read_whole(body, 100)


@pytest.mark.parametrize("form", [list, lambda events: wrap(events, numbered=False)])
@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4, 5), (0, 2, 3, 1, 4, 5)])
@pytest.mark.parametrize("tear", [lambda line: line[:5], lambda line: line[-20:]])
def test_a_line_torn_after_one_of_two_choices_has_finished(form, order, tear):
    events = two_choices()
    log = [dumps(record) for record in form([events[n] for n in order])]
    log[order.index(3)] = tear(log[order.index(3)])
    assert outcomes(of_log(lines(log))) == ["lost_events"] * 2


@pytest.mark.parametrize("opens_before", [True, False])
def test_a_line_torn_where_a_stream_stops_numbering(opens_before):
    first, *rest = wrap(CHAT[1:], numbered=False)
    log = [first | {"seq": 0}, "{torn"][:: 1 if opens_before else -1] + rest
    assert outcomes(of_log(lines(log))) == ["lost_events" if opens_before else "ok"]


def test_a_line_torn_after_two_responses_have_only_opened():
    opening = [chunk(role="assistant", response_id=name) for name in "AB"]
    rest = [
        chunk(entry(1, "b", "pay", "{}"), response_id="A"),
        chunk(finish="stop", response_id="A"),
    ]
    assert outcomes(of_log(lines([*opening, "{torn", *rest]))) == ["lost_events"]


def test_an_event_torn_within_its_name():
    events = [f"event: {e['type']}\ndata: {dumps(e)}\n\n" for e in CASES["anthropic"]["events"]]
    for cut in range(1, events[5].index("\n")):
        for end in ("", "\n"):
            body = "".join([*events[:5], events[5][:cut], end, *events[6:]]).encode()
            assert (cut, end, outcomes(everywhere(body))) == (cut, end, ["lost_events"])


def test_a_recorded_exchange():
    exchange = {"request": {}, "response": {"content": {"text": sse(CHAT).decode()}}}
    har = dumps({"log": {"version": "1.2", "entries": [exchange]}})
    assert outcomes(of_log(har.encode())) == ["ok"]


def test_only_a_bare_notice_of_loss_opens_no_stream():
    notice = {"stream": "s", "flag": "lost", "unless_finished": True}
    assert check_log(PLAIN, lines([notice])) == []
    assert outcomes(of_log(lines([notice | {"data": CHAT}]))) == ["lost_events"]
    assert outcomes(of_log(lines([notice | {"data": CHAT, "flag": None}]))) == ["ok"]


def repeated(change):
    records = wrap(CHAT)
    return lines([*records[:5], records[4] | change(records[4]["data"]), *records[5:]])


REPEATS = {
    "the same": (lambda event: {}, "ok"),
    "with a time": (lambda event: {"ts": 5}, "ok"),
    "with empty options": (lambda event: {"end": False, "flag": None}, "ok"),
    "with other padding": (lambda event: {"data": event | {"obfuscation": "x"}}, "lost_events"),
    "of another response": (lambda event: {"data": event | {"id": "other"}}, "lost_events"),
    "with an end": (lambda event: {"end": True}, "lost_events"),
}


@pytest.mark.parametrize("kind", REPEATS)
def test_a_repeated_seq(kind):
    change, outcome = REPEATS[kind]
    assert outcomes(of_log(repeated(change))) == [outcome]


def test_a_second_response_after_blank_ids():
    head = [chunk(role="assistant", response_id=""), chunk(content="", response_id="")]
    calls = [chunk(entry(0, f"call_{n}", "pay", '{"n":1}'), response_id=n) for n in "AB"]
    events = [*head, chunk(content="Paying", response_id="A"), *calls, chunk(finish="stop")]
    assert outcomes(of_log(lines(wrap(events)))) == ["ambiguous_fragments"] * 2
    assert outcomes(check_body(PLAIN, sse(events))) == ["ambiguous_fragments"] * 2


@pytest.mark.parametrize("seed", range(6))
def test_seeded_mutations(seed):
    dice = random.Random(seed)
    responses = [case["events"] for case in CASES.values()]
    mutator = JsonMutator(map(lines, responses))
    forms = [lines, sse, lambda e: lines(wrap(e)), lambda e: lines(wrap(e, numbered=False))]
    for _ in range(60):
        data = dice.choice(forms)(dice.choice(responses))
        for _ in range(dice.randint(1, 3)):
            data = mutator.mutate(data, dice)
        check_log(PLAIN, data)
        check_body(PLAIN, data)


def test_a_second_checksum_would_be_found(monkeypatch):
    checksum = stream.checksum
    monkeypatch.setattr(stream, "checksum", lambda record: checksum(record) ^ 1)
    with pytest.raises(AssertionError):
        test_a_repeated_seq("the same")


def test_a_short_path_with_a_rule_of_its_own_would_be_found(monkeypatch):
    monkeypatch.setattr(ChatReader, "read_delta", lambda reader, event: True)
    with pytest.raises(AssertionError, match="without the short path differs"):
        of_log(lines(wrap(CHAT)))


def test_a_second_rule_for_sse_would_be_found(monkeypatch):
    class IgnoringNames(framing.Framer):
        def feed(self, chunk):
            return super().feed(chunk.replace(b"event: error", b"event: other"))

    monkeypatch.setattr(intake, "Framer", IgnoringNames)
    with pytest.raises(AssertionError, match="differs from parse"):
        test_an_odd_event_after_a_closed_call(next(iter(INTRUDERS)))


def test_a_file_blames_no_finished_stream_for_a_lost_line_though_a_body_must():
    body = sse(CHAT[:-1]) + b'data: {"usa\n\n'
    assert outcomes(of_log(body)) == ["ok"]
    assert outcomes(check_body(PLAIN, body)) == ["lost_events"]


def test_a_file_may_hold_two_responses_though_a_body_may_not():
    body = b"".join(sse(streamed("anthropic", [PAY._replace(id=name)])) for name in "ab")
    assert outcomes(of_log(body)) == ["ok"] * 2
    assert outcomes(check_body(PLAIN, body)) == ["ambiguous_fragments"] * 2


def test_only_bytes_can_show_a_repeated_key():
    text = dumps(streamed("gemini", [Call("pay", '{"n":1,"n":2}')]))
    assert outcomes(everywhere(text.encode())) == ["invalid_json"]
    assert outcomes(PLAIN.of_objects(json.loads(text))["parse on dicts"]) == ["ok"]


def test_a_later_events_label_that_is_not_utf8_costs_the_call_only_in_a_bare_file():
    body = sse(CHAT[:3]) + sse(CHAT[3:4]).replace(b"{", b'{"note":"\xff",', 1) + sse(CHAT[4:])
    assert outcomes(check_body(PLAIN, body)) == ["ok"]
    assert outcomes(of_log(body)) == ["lost_events"]
