"""At a limit, the tenant that holds most gives way."""

import random

import pytest

from tests.support.engine import Run, Verbatim, dumps
from tests.support.streams import Call, chunk, entry, streamed
from toolwire import Parser, Settings
from toolwire.outputs import Ended

*PAYMENT, FINISH, _ = streamed("openai-chat", [Call("pay", '{"n":10}')])


def opening(stream, tenant, data=PAYMENT):
    return {"stream": stream, "meta": {"org": {"id": tenant}}, "data": data}


def finish(run, stream):
    run.feed([{"stream": stream, "data": FINISH, "end": True}])
    return [call["status"] for call in run.calls if call["stream"] == stream]


@pytest.mark.parametrize(("tenant", "status"), [("/org/id", "ok"), (None, "rejected")])
def test_a_flood_of_streams_ends_only_its_own(tenant, status):
    run = Run(tenant=tenant, max_open_streams=5).feed([opening("quiet", "a")])
    run.feed(opening(f"flood{n}", "b") for n in range(50))
    assert finish(run, "quiet") == [status]
    assert "max_open_streams" in run.ends[0]["reason"]


@pytest.mark.parametrize(("tenant", "status"), [("/org/id", "ok"), (None, "rejected")])
def test_many_small_streams_give_way_before_another_tenants_large_one(tenant, status):
    large = streamed("openai-chat", [Call("write", dumps({"text": "x" * 60_000}))], size=9000)
    run = Run(tenant=tenant, max_buffered_bytes=300_000).feed([opening("quiet", "a", large[:-2])])
    run.feed(opening(f"flood{n}", "b") for n in range(200))
    assert finish(run, "quiet") == [status]
    assert "max_buffered_bytes" in run.ends[0]["reason"]


def test_streams_that_name_no_tenant_are_one_tenants():
    run = Run(tenant="/org/id", max_open_streams=5).feed([opening("quiet", 7)])
    for number, meta in enumerate([None, "text", [], {"org": 1}, {"org": {"id": None}}] * 5):
        run.feed([{"stream": f"flood{number}", "meta": meta, "data": PAYMENT}])
    assert finish(run, "quiet") == ["ok"]


def test_a_name_is_one_tenants_however_it_is_escaped():
    run = Run(tenant="/org/id", max_open_streams=4).feed([opening("quiet", "a")])
    for number, name in enumerate(['"bb"', r'"\u0062b"', r'"b\u0062"', r'"\u0062\u0062"']):
        run.feed([opening(f"flood{number}", Verbatim(name))])
    assert finish(run, "quiet") == ["ok"]


def test_the_stream_that_ends_is_always_the_oldest_of_the_largest_tenant():
    dice, run, held = random.Random(1), Run(tenant="/org/id", max_open_streams=12), {}
    for number in range(600):
        if held and dice.random() < 0.3:
            del held[name := dice.choice(list(held))]
            run.feed([{"stream": name, "end": True}])
            continue
        tenants, before = list(held.values()), len(run.outputs)
        due = [max(held, key=lambda s: tenants.count(held[s]))] if len(held) == 12 else []
        held = {name: tenant for name, tenant in held.items() if name not in due}
        held[f"s{number}"] = int(dice.expovariate(0.4))
        run.feed([opening(f"s{number}", held[f"s{number}"], chunk(entry(0, "a", "f")))])
        assert [out.stream for out in run.outputs[before:] if isinstance(out, Ended)] == due


def test_a_tenant_that_is_no_pointer_is_refused():
    with pytest.raises(ValueError, match="tenant"):
        Parser(settings=Settings(tenant="org.id"))


def test_ending_streams_one_at_a_time_gives_the_same_outputs():
    def outputs(stepwise):
        run = Run(max_buffered_bytes=200_000, idle_seconds=1)
        for number in range(120):
            time = number + 5000 * (number // 70)
            while stepwise and time >= run.engine.due_at and run.engine.end_next(time):
                pass
            run.feed([opening(f"s{number}", "a")], time=time)
        return run.close().outputs

    assert outputs(stepwise=True) == outputs(stepwise=False)
