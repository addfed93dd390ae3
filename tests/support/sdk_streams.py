"""Every way in which the openai, anthropic and google-genai clients stream a response."""

from contextlib import AsyncExitStack
from functools import cached_property

import toolwire

_MESSAGES = [{"role": "user", "content": "Hello"}]
_CHAT = {"model": "test-model", "messages": _MESSAGES}
_RESPONSES = {"model": "test-model", "input": "Hello"}
_ANTHROPIC = _CHAT | {"max_tokens": 100}
_GEMINI = {"model": "test-model", "contents": "Hello"}

# Each takes a `Clients`. What it gives is not yet awaited or entered.
STREAMS = {
    "chat": lambda c: c.openai.chat.completions.create(**_CHAT, stream=True),
    "chat-helper": lambda c: c.openai.chat.completions.stream(**_CHAT),
    "responses": lambda c: c.openai.responses.create(**_RESPONSES, stream=True),
    "responses-helper": lambda c: c.openai.responses.stream(**_RESPONSES),
    "anthropic": lambda c: c.anthropic.messages.create(**_ANTHROPIC, stream=True),
    "anthropic-helper": lambda c: c.anthropic.messages.stream(**_ANTHROPIC),
    "gemini": lambda c: c.gemini.models.generate_content_stream(**_GEMINI),
    "interactions": lambda c: c.gemini.interactions.create(**_RESPONSES, stream=True),
}
BODIES = {
    "chat-bytes": lambda c: c.openai.chat.completions.with_streaming_response.create(
        **_CHAT, stream=True
    ),
    "anthropic-bytes": lambda c: c.anthropic.messages.with_streaming_response.create(
        **_ANTHROPIC, stream=True
    ),
    "anthropic-whole-bytes": lambda c: c.anthropic.messages.with_raw_response.create(**_ANTHROPIC),
}
WHOLES = {
    "chat-whole": lambda c: c.openai.chat.completions.create(**_CHAT),
    "responses-whole": lambda c: c.openai.responses.create(**_RESPONSES),
    "anthropic-whole": lambda c: c.anthropic.messages.create(**_ANTHROPIC),
    "gemini-whole": lambda c: c.gemini.models.generate_content(**_GEMINI),
    "interactions-whole": lambda c: c.gemini.interactions.create(**_RESPONSES),
}
WAYS = STREAMS | BODIES | WHOLES


class Clients:
    def __init__(self, url, *, is_async, hooked=True):
        self.is_async = is_async
        self.closing = AsyncExitStack()
        self._url, self._hooked = url, hooked

    @cached_property
    def openai(self):
        import openai

        return self._client(openai, "OpenAI", f"{self._url}/v1")

    @cached_property
    def anthropic(self):
        import anthropic

        return self._client(anthropic, "Anthropic", self._url)

    @cached_property
    def gemini(self):
        import httpx
        from google import genai

        hooks = {"response": [toolwire.tap_response] * self._hooked}
        plain = {"event_hooks": hooks, "verify": False, "trust_env": False}
        options = {
            "base_url": self._url,
            "httpx_client": self._closed_later(httpx.Client(**plain)),
            "httpx_async_client": self._closed_later(httpx.AsyncClient(**plain)),
        }
        self._genai = genai.Client(api_key="dummy", vertexai=False, http_options=options)
        return self._genai.aio if self.is_async else self._genai

    async def collect(self, iterable, into=None):
        """With `for` or `async for`, as suits these clients."""
        items = [] if into is None else into
        if self.is_async:
            async for item in iterable:
                items.append(item)
        else:
            for item in iterable:
                items.append(item)
        return items

    def _client(self, sdk, name, url):
        prefix = "Async" * self.is_async
        # Loading certificates, which loopback does not need, would take most of a test's time.
        http = getattr(sdk, f"Default{prefix}HttpxClient")(verify=False, trust_env=False)
        return getattr(sdk, prefix + name)(
            base_url=url, api_key="dummy", max_retries=0, http_client=self._closed_later(http)
        )

    def _closed_later(self, http):
        if hasattr(http, "aclose"):
            self.closing.push_async_callback(http.aclose)
        else:
            self.closing.callback(http.close)
        return http
