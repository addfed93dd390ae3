"""The providers' own clients, streaming from a loopback server into `toolwire.parse`."""

import asyncio
from decimal import Decimal
from pathlib import Path

import pytest

import toolwire
from tests.support.provider_replies import SIGNATURE, Reply
from tests.support.sdk_streams import BODIES, STREAMS, WAYS, Clients
from toolwire.library.objects import encode_event

TOOLS = toolwire.Tools(Path("examples/tools.json").read_bytes())
CALLS = [
    ("get_weather", '{"city":"Tromsø 🌧"}'),
    ("run_script", '{"command":"ls","timeoutMs":"10000"}'),
    ("send_payment", '{"to":"acct-1","cents":0}'),
]
LONG = "0.1234567890123456789012345"
STRICT = toolwire.Settings(strict=True)


@pytest.mark.parametrize("way", WAYS)
async def test_the_calls_come_out_right(way, clients, provider):
    provider.script.append(Reply(CALLS))
    source = WAYS[way](clients)
    *calls, end = await clients.collect(toolwire.parse(source, tools=TOOLS, settings=STRICT))
    assert [(c.status, c.call.name) for c in calls] == [
        ("ok", "get_weather"),
        ("ok", "run_script"),
        ("rejected", "send_payment"),
    ]
    assert calls[0].call.arguments == {"city": "Tromsø 🌧"}
    assert calls[1].call.arguments == {"command": "ls", "timeoutMs": 10000}
    assert calls[2].error.code == "schema_violation"
    assert (end.finish, end.calls, end.rejected, end.diagnostics) == ("complete", 3, 1, [])
    assert end.stream in ("chatcmpl-1", "resp_1", "msg_1", "gem-1", "v1_1")
    if way.startswith("interactions"):
        assert (
            toolwire.to_json(calls[0].call.opaque)
            == b'{"thought_signatures":["%b"]}' % SIGNATURE.encode()
        )
    if way.startswith("gemini"):
        assert calls[0].providers["gemini"]["thoughtSignature"] == SIGNATURE


@pytest.mark.parametrize("way", [*STREAMS, *BODIES])
async def test_bytes_keep_every_digit_and_see_a_repeated_key(way, clients, provider):
    provider.script.append(Reply([("f", f'{{"x":{LONG}}}'), ("f", '{"x":1,"x":2}')]))
    envelopes = toolwire.parse(WAYS[way](clients), tap=way in STREAMS)
    exact, repeated, _ = await clients.collect(envelopes)
    assert exact.call.arguments == {"x": Decimal(LONG)}
    assert repeated.error.code == "invalid_json"


async def test_gemini_objects_are_rounded_as_the_docs_warn(clients, provider):
    provider.script.append(Reply([("f", f'{{"x":{LONG}}}')]))
    call, _ = await clients.collect(toolwire.parse(STREAMS["gemini"](clients)))
    assert call.call.arguments == {"x": float(LONG)}


@pytest.mark.parametrize("tap", [False, True])
@pytest.mark.parametrize("way", [way for way in STREAMS if way != "gemini"])
async def test_a_connection_dropped_in_mid_call_gives_no_ok_call(way, tap, clients, provider):
    keep = 7 if way.startswith(("anthropic", "interactions")) else 4
    provider.script.append(Reply([("send_payment", '{"cents":   1000000}')], keep=keep))
    call, end = await clients.collect(toolwire.parse(STREAMS[way](clients), tap=tap))
    assert (call.error.code, call.original) == ("truncated_arguments", '{"cents":   10')
    assert end.finish == "eof"


@pytest.mark.parametrize("way", ["chat", "anthropic-helper", "gemini"])
async def test_an_sdk_error_voids_a_whole_call_and_is_then_raised(way, clients, provider):
    provider.script.append(Reply(CALLS[:1], keep=-2 if way == "chat" else -1, error=True))
    seen = []
    with pytest.raises(Exception, match="Overloaded"):
        await clients.collect(toolwire.parse(STREAMS[way](clients)), seen)
    call, end = seen
    assert (call.error.code, end.finish) == ("voided", "aborted")


async def test_concurrent_streams_of_one_client_are_tapped_apart(provider):
    provider.script.extend(Reply([("f", f'{{"n":{n}}}')] * 20) for n in range(8))
    clients = Clients(provider.url, is_async=True)
    async with clients.closing:
        parsed = [toolwire.parse(STREAMS["gemini"](clients), tap=True) for _ in range(8)]
        runs = await asyncio.gather(*map(clients.collect, parsed))
    numbers = [[call.call.arguments["n"] for call in run[:-1]] for run in runs]
    assert sorted(numbers) == [[n] * 20 for n in range(8)]


async def test_a_tap_that_cannot_see_the_bytes_says_so(provider):
    clients = Clients(provider.url, is_async=False, hooked=False)
    async with clients.closing:
        begun = STREAMS["chat"](clients)
        next(begun)
        for source in (STREAMS["gemini"](clients), begun):
            with pytest.raises(ValueError, match="tap_response"):
                list(toolwire.parse(source, tap=True))


async def test_stopping_early_closes_the_connection(clients):
    source = STREAMS["chat"](clients)
    if clients.is_async:
        source = await source
        envelopes = aiter(toolwire.parse(source, progress=True))
        assert (await anext(envelopes)).kind == "progress"
        await envelopes.aclose()
    else:
        assert next(iter(toolwire.parse(source, progress=True))).kind == "progress"
    assert source.response.is_closed


@pytest.mark.parametrize("way", ["chat", "responses", "anthropic"])
async def test_helpers_add_no_snapshots(way, provider):
    clients = Clients(provider.url, is_async=False)
    provider.script.extend([Reply([("f", '{"code":"' + "x" * 700 + '"}')])] * 2)
    async with clients.closing:
        plain = sum(len(encode_event(event)) for event in STREAMS[way](clients))
        with STREAMS[f"{way}-helper"](clients) as helper:
            helped = sum(len(encode_event(event) or b"") for event in helper)
    assert plain * 0.95 < helped < plain * 1.05


async def test_http_headers_are_dropped(clients):
    source = STREAMS["gemini"](clients)
    events = await clients.collect(await source if clients.is_async else source)
    assert "private-cookie" in events[0].model_dump_json()
    assert not any(b"cookie" in encode_event(event) for event in events)


async def test_calls_that_google_genai_ran_itself_are_not_run_again(provider):
    def get_weather(city: str, unit: str) -> str:
        return "rain"

    provider.script.extend([Reply([("get_weather", '{"city":"Oslo","unit":"c"}')]), Reply()])
    clients = Clients(provider.url, is_async=False)
    async with clients.closing:
        stream = clients.gemini.models.generate_content_stream(
            model="test-model", contents="Hello", config={"tools": [get_weather]}
        )
        with pytest.raises(toolwire.UnreadableEventError, match="automatic function") as caught:
            list(toolwire.parse(stream))
    assert [e.status for e in caught.value.envelopes[:-1]] == ["rejected"]


def test_boto3_with_bytes_in_its_events(provider):
    import boto3

    provider.script.append(Reply(CALLS[:1]))
    client = boto3.client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=provider.url,
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
    )
    response = client.converse_stream(modelId="test-model", messages=[])
    call, end = toolwire.parse(response, tools=TOOLS, settings=STRICT)
    assert (call.call.arguments, end.finish) == ({"city": "Tromsø 🌧"}, "complete")


def test_ollama_responses_have_no_id_and_still_differ(provider):
    import ollama

    client = ollama.Client(provider.url, trust_env=False)
    first, second = (list(toolwire.parse(client.chat("test-model", stream=True))) for _ in "12")
    assert (
        first[0].call.arguments == second[0].call.arguments == {"city": "Oslo", "unit": "celsius"}
    )
    assert first[0].id != second[0].id


def test_an_httpx_response_by_bytes_text_or_lines(provider):
    import httpx

    with httpx.Client(verify=False, trust_env=False) as http:
        for read in (lambda r: r, httpx.Response.iter_text, httpx.Response.iter_lines):
            with http.stream("POST", f"{provider.url}/messages", json={"stream": True}) as response:
                call, _ = toolwire.parse(read(response), tools=TOOLS, settings=STRICT)
            assert call.call.arguments == {"city": "Oslo", "unit": "celsius"}
