"""The real LiteLLM against a loopback provider. The hooks are called as its proxy calls them."""

import json
from pathlib import Path

import pytest

import toolwire
from tests.support.gateways import envelopes_of
from tests.support.provider_replies import Reply, chat_events
from tests.support.providers import sse

pytestmark = pytest.mark.xdist_group("gateway")

TOOLS = [
    {"type": "function", "function": {"name": tool["name"], "parameters": tool["input_schema"]}}
    for tool in json.loads(Path("examples/tools.json").read_text())
]
PAYMENT = [("send_payment", '{"to":"acct-1","cents":"1000"}')]


@pytest.fixture
def proxy(provider, publisher, kafka, served, request):
    import litellm

    from toolwire_workers.gateway.litellm import ToolwireHook

    hook = ToolwireHook(publisher)

    async def relay(backend, stream):
        data = {"model": f"{backend}/test-model", "tools": TOOLS, "stream": stream}
        data |= {
            "messages": [{"role": "user", "content": "Hi"}],
            "litellm_call_id": request.node.name,
        }
        response = await litellm.acompletion(
            **data, api_base=provider.url, api_key="dummy", max_tokens=10
        )
        chunks, failure = [], None
        if stream:
            try:
                async for chunk in hook.async_post_call_streaming_iterator_hook(
                    user_api_key_dict=None, response=response, request_data=data
                ):
                    chunks.append(chunk)
            except Exception as error:
                failure = error
            response = litellm.stream_chunk_builder(chunks)
        await hook.async_post_call_success_hook(
            data=data, user_api_key_dict=None, response=response
        )
        meta = {"litellm_call_id": request.node.name}
        return failure, await envelopes_of(kafka, served.output, lambda e: e.meta == meta)

    return relay


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("backend", ["openai", "anthropic"])
async def test_a_call_comes_out_once(backend, stream, proxy, provider, publisher):
    provider.script.append(Reply(PAYMENT))
    opened, open_stream = [], publisher.open
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publisher, "open", lambda **k: opened.append(k) or open_stream(**k))
        failure, (call, end) = await proxy(backend, stream)
    assert (failure, end.finish, len(opened)) == (None, "complete", 1)
    assert (call.status, call.call.arguments) == ("ok", {"to": "acct-1", "cents": 1000})


@pytest.mark.parametrize(("backend", "keep"), [("openai", -2), ("anthropic", -2), ("anthropic", 5)])
async def test_a_dropped_provider_gives_no_ok_call(backend, keep, proxy, provider):
    provider.script.append(Reply(PAYMENT, keep=keep))
    _, (call, end) = await proxy(backend, True)
    assert (call.status, end.finish) == ("rejected", "aborted")


@pytest.fixture
def inventive(provider, monkeypatch):
    """LiteLLM as in its earlier versions, which end a dropped stream with `stop` and no error."""
    import litellm

    monkeypatch.setattr(litellm.CustomStreamWrapper, "_should_fail_on_clean_eof", lambda _: False)
    request = {"model": "openai/test-model", "messages": [{"role": "user", "content": "Hi"}]}
    request |= {"stream": True, "api_base": provider.url, "api_key": "dummy"}

    def record_hidden():
        yield from litellm.completion(**request)

    return {
        "sync": lambda: litellm.completion(**request),
        "async": lambda: litellm.acompletion(**request),
        "record hidden": record_hidden,
    }


async def test_the_hook_does_not_believe_an_invented_finish_reason(proxy, provider, inventive):
    provider.script.append(Reply(PAYMENT, keep=2))
    failure, (call, end) = await proxy("openai", True)
    assert (failure, call.status, end.finish) == (None, "rejected", "aborted")


@pytest.mark.parametrize(
    ("way", "arguments", "keep", "verdict"),
    [
        *((way, '{"a":1}', 2, "rejected") for way in ("sync", "async", "record hidden")),
        *((way, '{"a":1}', None, "ok") for way in ("sync", "async", "record hidden")),
        ("sync", '{"a":1}', 3, "rejected"),
        ("async", "", None, "ok"),
    ],
)
async def test_parse_believes_only_a_real_finish_reason(
    way, arguments, keep, verdict, provider, inventive
):
    provider.script.append(Reply([("f", arguments)], keep=keep))
    envelopes = toolwire.parse(inventive[way]())
    call, end = [e async for e in envelopes] if way == "async" else envelopes
    assert (call.status, end.finish) == (verdict, "complete" if keep is None else "aborted")


@pytest.mark.parametrize("way", ["sync", "async"])
@pytest.mark.parametrize(
    ("reason", "arguments", "verdict"),
    [
        ("network_error", '{"a":1}', "rejected"),
        ("model_context_window_exceeded", "", "rejected"),
        ("model_context_window_exceeded", '{"a":1}', "ok"),
        ("eos", "", "ok"),
    ],
)
async def test_parse_sees_a_reason_that_became_stop(
    reason, arguments, verdict, way, provider, inventive
):
    events = list(chat_events(Reply([("f", arguments)])))
    events[-2] = events[-2].replace("tool_calls", reason)
    provider.script.append(Reply(body=("text/event-stream", list(sse(events)))))
    envelopes = toolwire.parse(inventive[way]())
    call, _ = [e async for e in envelopes] if way == "async" else envelopes
    assert call.status == verdict


@pytest.mark.parametrize("way", ["sync", "async"])
async def test_wrap_passes_an_invented_finish_reason_on_and_aborts(
    way, provider, inventive, publisher, kafka, served
):
    provider.script.append(Reply(PAYMENT, keep=2))
    relay = publisher.wrap(inventive[way]())
    chunks = [chunk async for chunk in relay] if way == "async" else list(relay)
    assert chunks[-1].choices[0].finish_reason
    call, end = await envelopes_of(kafka, served.output, lambda e: e.stream == relay.id)
    assert (call.error.code, end.finish) == ("voided", "aborted")
