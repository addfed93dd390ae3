"""What the client of the real proxy gets, beside what a worker releases."""

import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from uuid import uuid4

import httpx
import pytest

from tests.support import provider_replies as replies
from tests.support.gateways import envelopes_of
from tests.support.provider_replies import Reply
from tests.support.providers import sse

pytestmark = pytest.mark.litellm_proxy

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
TOOLS = [
    *json.loads(Path("examples/tools.json").read_text()),
    {"name": "purge", "input_schema": {"type": "object", "properties": {"id": {"type": "string"}}}},
]
PAYMENT = ("send_payment", '{"to":"acct-1","cents":1000}')
CUT_PAYMENT = ("send_payment", '{"to":"acct-1","cents":10')
WEATHER = ("get_weather", '{"city":"Oslo"}')
NATIVE = [(CHAT, "openai"), (MESSAGES, "anthropic"), (RESPONSES, "openai")]
FROM_CHAT = [(CHAT, "openai"), (MESSAGES, "chat-only"), (RESPONSES, "chat-only")]
TRANSLATED = [
    (CHAT, "anthropic"),
    (CHAT, "responses-only"),
    (MESSAGES, "openai"),
    (RESPONSES, "anthropic"),
]

both_ways = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


def body(route, model, stream, **more):
    functions = [{"name": tool["name"], "parameters": tool["input_schema"]} for tool in TOOLS]
    messages = [{"role": "user", "content": uuid4().hex}]
    forms = {
        CHAT: {
            "messages": messages,
            "tools": [{"type": "function", "function": function} for function in functions],
        },
        MESSAGES: {"messages": messages, "tools": TOOLS, "max_tokens": 100},
        RESPONSES: {"input": messages, "tools": [{"type": "function"} | f for f in functions]},
    }
    return forms[route] | {"model": model, "stream": stream} | more


def ending_with(reason, reply, stream):
    """A Chat reply with another finish reason."""
    texts = replies.chat_events(reply) if stream else [replies.chat_whole(reply)]
    old, new = '"finish_reason": "tool_calls"', f'"finish_reason": "{reason}"'
    return as_sent([text.replace(old, new) for text in texts], stream)


def as_sent(texts, stream):
    if stream:
        return Reply(body=("text/event-stream", sse(texts)))
    return Reply(body=("application/json", (text.encode() for text in texts)))


@dataclass
class Watch:
    """Sends one test's requests, and finds their envelopes."""

    client: httpx.Client
    kafka: str
    topic: str
    label: str

    def send(self, route, request=None, method="POST", **options):
        headers = {"x-litellm-call-id": self.label}
        return self.client.request(method, route, json=request, headers=headers, **options)

    async def until_end(self):
        return await envelopes_of(self.kafka, self.topic, lambda e: _label(e) == self.label)

    async def calls(self):
        """All that were published. One partition keeps them ahead of a later request's end."""
        marker = replace(self, label=uuid4().hex)
        marker.send(CHAT, body(CHAT, "openai", False)).raise_for_status()
        found = await envelopes_of(self.kafka, self.topic, self._is_mine_or(marker.label))
        return [e for e in found if _label(e) == self.label]

    def _is_mine_or(self, marker):
        return lambda e: _label(e) == marker or (_label(e) == self.label and e.kind == "call")

    async def released(self):
        return [e.call.name for e in await self.calls() if e.status == "ok"]


def _label(envelope):
    return envelope.meta["litellm_call_id"]


@pytest.fixture
def watch(proxy, kafka, lenient):
    return Watch(proxy, kafka, lenient.output, uuid4().hex)


@both_ways
@pytest.mark.parametrize(("route", "model"), [*NATIVE, *FROM_CHAT[1:], *TRANSLATED])
async def test_an_allowed_call_comes_out_once(route, model, stream, watch, provider):
    provider.script.append(Reply([PAYMENT]))
    assert "send_payment" in watch.send(route, body(route, model, stream)).text
    (call,) = await watch.calls()
    assert (call.status, call.call.arguments) == ("ok", {"to": "acct-1", "cents": 1000})
    assert call.meta["model"] == model


@both_ways
@pytest.mark.parametrize("guardrails", [[], ["block"]])
@pytest.mark.parametrize(("route", "model"), FROM_CHAT[:2])
async def test_a_call_without_arguments_is_released(
    route, model, guardrails, stream, watch, provider
):
    provider.script.append(Reply([("purge", "")]))
    watch.send(route, body(route, model, stream, guardrails=guardrails))
    assert await watch.released() == ["purge"]


@both_ways
@pytest.mark.parametrize(
    ("route", "model", "call", "more"),
    [
        *((route, model, ("run_script", '{"command":"ls"}'), {}) for route, model in NATIVE),
        (CHAT, "openai", PAYMENT, {"guardrails": ["block"]}),
        (MESSAGES, "anthropic", PAYMENT, {"guardrails": ["block"]}),
        (CHAT, "with-guardrail", PAYMENT, {}),
        (CHAT, "openai", PAYMENT, {"user": "banned"}),
        *(
            (route, model, PAYMENT, {"guardrails": [guardrail]})
            for route, model in NATIVE
            for guardrail in ("moderation-error", "moderation-message")
        ),
    ],
)
async def test_a_blocked_call_is_not_released(route, model, call, more, stream, watch, provider):
    provider.script.append(Reply([call]))
    text = watch.send(route, body(route, model, stream, **more)).text
    assert len(provider.requests) == 1
    assert any(reason in text for reason in ("denied", "banned", "no payments")), text
    assert await watch.released() == [], text


@both_ways
@pytest.mark.parametrize(("route", "model"), NATIVE[:2])
async def test_a_call_that_is_taken_out_is_not_released(route, model, stream, watch, provider):
    provider.script.append(Reply([PAYMENT, WEATHER]))
    text = watch.send(route, body(route, model, stream, guardrails=["rewrite"])).text
    assert "Oslo" in text and "acct-1" not in text
    assert await watch.released() == ["get_weather"]


async def test_a_create_with_two_retrievals_gives_one_call(watch, provider):
    stored = [replies.responses_whole(Reply([PAYMENT]))]
    provider.script.extend(as_sent(stored, False) for _ in range(5))
    created = watch.send(RESPONSES, body(RESPONSES, "openai", False)).json()
    for method, path, request in [
        ("GET", created["id"], None),
        ("GET", created["id"], None),
        ("POST", f"{created['id']}/cancel", None),
        ("POST", "compact", {"model": "openai", "input": "Hi"}),
    ]:
        assert "acct-1" in watch.send(f"{RESPONSES}/{path}", request, method).text
    assert [call.status for call in await watch.calls()] == ["ok"]


@pytest.mark.parametrize(
    ("route", "request_body", "reason"),
    [
        (RESPONSES, body(RESPONSES, "openai", False, background=True), "background response"),
        (CHAT, body(CHAT, "with-pipeline", True), "policy 'payments'"),
        (RESPONSES, body(RESPONSES, "with-pipeline", True), "policy 'payments'"),
        (CHAT, body(CHAT, "openai", True, guardrails=["chunk-editor"]), "ChunkEditor"),
    ],
)
def test_what_cannot_be_followed_is_refused(route, request_body, reason, watch, provider):
    answer = watch.send(route, request_body)
    assert (answer.status_code, provider.requests) == (400, [])
    assert reason in answer.text


@pytest.mark.parametrize(
    ("route", "request_body", "released"),
    [
        (RESPONSES, body(RESPONSES, "openai", True, background=True), ["get_weather"]),
        (CHAT, body(CHAT, "with-pipeline", False), ["get_weather"]),
        (CHAT, body(CHAT, "with-pipeline", True, tools=None), []),
    ],
)
async def test_its_neighbours_are_served(route, request_body, released, watch, provider):
    assert "get_weather" in watch.send(route, request_body).text
    assert await watch.released() == released


@both_ways
async def test_only_replies_without_tools_come_from_the_cache(stream, watch, provider):
    provider.script.append(Reply([]))
    chat, with_tools = body(CHAT, "openai", stream, tools=None), body(CHAT, "openai", stream)
    for request in (chat, with_tools, chat, with_tools):
        watch.send(CHAT, request).raise_for_status()
        await watch.calls()  # by now, a reply is in the cache
    asked = [r["messages"] for r in provider.requests]
    assert (asked.count(chat["messages"]), asked.count(with_tools["messages"])) == (1, 2)
    assert len({call.call.id for call in await watch.calls()}) == 2


@both_ways
@pytest.mark.parametrize("route", [CHAT, RESPONSES])
async def test_a_fallback_gives_one_call(route, stream, watch, provider):
    failure = Reply(keep=0, error=True) if stream else as_sent(["not JSON"], False)
    provider.script.extend([failure, Reply([PAYMENT])])
    assert "send_payment" in watch.send(route, body(route, "with-fallback", stream)).text
    assert len(provider.requests) == 2
    assert await watch.released() == ["send_payment"]


@pytest.mark.parametrize(("route", "model"), FROM_CHAT)
@pytest.mark.parametrize(("call", "keep"), [(("purge", '{"id":"7"}'), 2), (PAYMENT, -2)])
async def test_a_dropped_provider_releases_nothing(route, model, call, keep, watch, provider):
    provider.script.append(Reply([call], keep=keep))
    watch.send(route, body(route, model, True))
    assert [call.status for call in await watch.calls()] == ["rejected"]


async def test_a_guardrail_hides_no_dropped_provider(watch, provider):
    provider.script.append(Reply([("purge", '{"id":"7"}')], keep=2))
    assert (
        '"arguments":"{}"'
        in watch.send(CHAT, body(CHAT, "openai", True, guardrails=["block"])).text
    )
    assert [call.status for call in await watch.calls()] == ["rejected"]


@pytest.mark.parametrize(
    ("reason", "stream", "status"),
    [
        ("STOP", False, "ok"),
        ("STOP", True, "ok"),
        ("MALFORMED_FUNCTION_CALL", False, "rejected"),  # in a stream, LiteLLM leaves no trace
    ],
)
@pytest.mark.parametrize("route", [CHAT, MESSAGES])
async def test_geminis_own_reason_counts(route, reason, status, stream, watch, provider):
    reply = Reply([PAYMENT])
    usage = {"usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 1}}
    texts = replies.gemini_events(reply) if stream else [replies.gemini_whole(reply)]
    texts = [json.dumps(json.loads(text.replace("STOP", reason)) | usage) for text in texts]
    provider.script.append(as_sent(texts, stream))
    text = watch.send(route, body(route, "gemini", stream)).text
    assert [call.status for call in await watch.calls()] == [status], text


@both_ways
@pytest.mark.parametrize(("route", "model"), FROM_CHAT)
@pytest.mark.parametrize(
    ("reason", "call"),
    [("network_error", PAYMENT), ("length", CUT_PAYMENT), ("tool_calls", CUT_PAYMENT)],
)
async def test_translation_hides_no_fault(route, model, reason, call, stream, watch, provider):
    provider.script.append(ending_with(reason, Reply([call]), stream))
    text = watch.send(route, body(route, model, stream)).text
    assert [call.status for call in await watch.calls()] == ["rejected"], text


@pytest.mark.parametrize("reason", ["max_tokens", None])
async def test_a_rewriting_guardrail_closes_no_cut_call(reason, watch, provider):
    events = list(
        replies.anthropic_events(Reply([PAYMENT, ("search_orders", '{"customer":"c","limit":1')]))
    )
    events[-2] = events[-2].replace("tool_use", "max_tokens")
    provider.script.append(as_sent(events if reason else events[:-3], True))
    text = watch.send(MESSAGES, body(MESSAGES, "anthropic", True, guardrails=["rewrite"])).text
    assert await watch.released() == [], text


@both_ways
@pytest.mark.parametrize(("route", "model"), NATIVE)
async def test_a_client_that_has_left_gets_no_call(route, model, stream, watch, provider):
    whole, events = {
        CHAT: (replies.chat_whole, replies.chat_events),
        MESSAGES: (replies.anthropic_whole, replies.anthropic_events),
        RESPONSES: (replies.responses_whole, replies.responses_events),
    }[route]
    *first, last = events(Reply([PAYMENT])) if stream else [whole(Reply([PAYMENT]))]
    left = Event()

    def slowly():
        yield from first
        left.wait(30)
        time.sleep(0.2)  # for the proxy to hear of it
        yield last

    provider.script.append(as_sent(slowly(), stream))
    with pytest.raises(httpx.ReadTimeout):
        watch.send(route, body(route, model, stream), timeout=1)
    left.set()
    *calls, end = await watch.until_end()
    assert end.finish == "aborted"
    assert all(call.status == "rejected" for call in calls)
