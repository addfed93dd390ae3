"""An SDK that puts a stream together closes a call that was cut. `1000` must never run as 10."""

import json
from contextlib import suppress

import pytest

import toolwire
from tests.support import provider_replies as replies
from tests.support.provider_replies import Reply
from tests.support.providers import sse
from tests.support.sdk_streams import Clients

pytestmark = pytest.mark.xdist_group("gateway")  # where LiteLLM is already imported

WHOLE, CUT = '{"to":"acct-1","cents":1000}', '{"to":"acct-1","cents":10'
REQUEST = {"model": "test-model", "messages": [{"role": "user", "content": "Pay"}]}
# A strict tool makes the openai helpers parse arguments as they arrive.
FUNCTION = {"name": "pay", "strict": True, "parameters": {"type": "object"}}


def anthropic_messages(messages):
    with messages.stream(**REQUEST, max_tokens=10) as stream:
        return [stream.get_final_message(), stream.current_message_snapshot]


def openai_chat(clients):
    import openai

    tools = [{"type": "function", "function": FUNCTION}]
    with clients.openai.chat.completions.stream(**REQUEST, tools=tools) as stream:
        try:
            final = stream.get_final_completion()
        except openai.LengthFinishReasonError as error:
            final = error.completion
        except json.JSONDecodeError:
            return [stream.current_completion_snapshot]
        return [final, stream.current_completion_snapshot]


def openai_responses(clients):
    from openai import omit
    from openai.lib.streaming.responses import ResponseStreamState

    tools = [{"type": "function"} | FUNCTION]
    state = ResponseStreamState(input_tools=tools, text_format=omit)
    events = list(clients.openai.responses.create(model="test-model", input="Pay", stream=True))
    *earlier, last = events
    for event in earlier:
        state.handle_event(event)
    if hasattr(last, "response"):
        return [state.handle_event(last)[-1].response]
    return [state.accumulate_event(last)]


def litellm_chunks(backend, url):
    import litellm

    request = REQUEST | {"model": f"{backend}/test-model", "api_base": url, "api_key": "dummy"}
    chunks = []
    with suppress(litellm.exceptions.MidStreamFallbackError, litellm.APIConnectionError):
        for chunk in litellm.completion(**request, stream=True, max_tokens=10):
            chunks.append(chunk)
    return [litellm.stream_chunk_builder(chunks)]


def chat_events(text, ending):
    events = list(replies.chat_events(Reply([("pay", text)])))
    if ending == "length":
        events[-2] = events[-2].replace("tool_calls", "length")
    return events[:-2] if ending == "dropped" else events


def anthropic_events(text, ending):
    events = list(replies.anthropic_events(Reply([("pay", text)])))
    if ending == "length":
        events[-2] = events[-2].replace("tool_use", "max_tokens")
    return events[:-3] if ending == "dropped" else events


def responses_events(text, ending):
    events = list(replies.responses_events(Reply([("pay", text)])))
    if ending == "length":
        last = json.loads(events[-1].replace("completed", "incomplete"))
        last["response"]["incomplete_details"] = {"reason": "max_output_tokens"}
        return [*events[:-3], json.dumps(last)]
    return events[:-3] if ending == "dropped" else events


ACCUMULATORS = {
    "anthropic": (anthropic_events, lambda c, _: anthropic_messages(c.anthropic.messages)),
    "anthropic-beta": (
        anthropic_events,
        lambda c, _: anthropic_messages(c.anthropic.beta.messages),
    ),
    "openai-chat": (chat_events, lambda c, _: openai_chat(c)),
    "openai-responses": (responses_events, lambda c, _: openai_responses(c)),
    "litellm-openai": (chat_events, lambda _, url: litellm_chunks("openai", url)),
    "litellm-anthropic": (anthropic_events, lambda _, url: litellm_chunks("anthropic", url)),
}


@pytest.mark.parametrize("ending", ["clean", "length", "dropped"])
@pytest.mark.parametrize("name", ACCUMULATORS)
async def test_only_a_whole_amount_runs(name, ending, provider):
    events, accumulate = ACCUMULATORS[name]
    body = sse(events(WHOLE if ending == "clean" else CUT, ending))
    provider.script.append(Reply(body=("text/event-stream", list(body))))
    clients = Clients(provider.url, is_async=False)
    async with clients.closing:
        responses = accumulate(clients, provider.url)
    for response in responses:
        call, _ = toolwire.parse(response)
        if ending == "clean":
            assert (call.status, call.call.arguments["cents"]) == ("ok", 1000)
        else:
            assert call.status == "rejected"
