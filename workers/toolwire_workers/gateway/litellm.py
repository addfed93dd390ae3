"""A callback for the LiteLLM proxy that publishes every response, as its client gets it."""

import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from litellm.integrations.custom_logger import CustomLogger

from toolwire.library.objects import fields_of, has_fields
from toolwire.library.sources import async_pull
from toolwire_workers.gateway import litellm_internals as internals
from toolwire_workers.gateway.publisher import Publisher
from toolwire_workers.gateway.streams import OpenStream

# What tells a model's reply from an embedding, an image or a file.
_REPLY_FIELDS = ("choices", "output", "stop_reason", "candidates")
# Retrieving, resuming, cancelling and compacting all give back calls that were made earlier.
_STORED_REPLY = re.compile(
    r"/(responses|interactions|chat/completions)/(?![^/]*:\w*enerateContent)[^/]+(/cancel)?/?$"
)
_BACKGROUND = (
    "a background response reaches its client by retrieval, which may happen any number of "
    "times. Stream it, or leave out `background`"
)


class ToolwireHook(CustomLogger):  # type: ignore[misc]
    """Each stream carries the request's tools, and `meta` with its `litellm_call_id`."""

    def __init__(self, publisher: Publisher) -> None:
        super().__init__()
        self._publisher = publisher

    def __init_subclass__(cls, **options: Any) -> None:
        # The proxy calls these only if they are in the class's own namespace.
        super().__init_subclass__(**options)
        for name in ("async_pre_call_hook", "async_post_call_streaming_iterator_hook"):
            setattr(cls, name, getattr(cls, name))

    def meta(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Override this to copy more of the request to its envelopes."""
        return {"litellm_call_id": request.get("litellm_call_id")}

    async def async_pre_call_hook(
        self, user_api_key_dict: Any, cache: Any, data: dict[str, Any], call_type: str
    ) -> str | None:
        """The proxy answers with status 400 and the text, if there is one."""
        # On every request, because guardrails are registered after callbacks and while it runs.
        internals.surround_guardrails(_BEFORE_GUARDRAILS, ToolwireHook)
        internals.ProviderReplies.watch(data, call_type)
        if not _offers_tools(data):
            return None
        internals.bypass_cache(data)
        if data.get("stream"):
            obstacle = internals.later_editor(data, call_type)
        else:
            obstacle = _BACKGROUND if data.get("background") else None
        return obstacle and f"toolwire cannot tell which tool calls the client gets: {obstacle}."

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Mapping[str, Any]
    ) -> AsyncGenerator[Any, None]:
        if _is_stored_reply(user_api_key_dict):
            async for event in response:
                yield event
            return
        replies = internals.ProviderReplies.of(request_data)
        with self._open(request_data) as stream:

            def abort_unless_known() -> None:
                if not replies.streams:
                    stream.abort()

            events = async_pull(response, stream.send, abort_unless_known, tap=False)
            async with aclosing(events):
                async for event in events:
                    replies.note_served(event)
                    yield event
            if (
                replies.stream_is_unsound()
                or internals.was_blocked(request_data)
                # A model can call tools that the request does not show, and was not refused for.
                or internals.later_editor(request_data, replies.call_type)
            ):
                stream.abort()

    async def async_post_call_success_hook(
        self, data: Mapping[str, Any], user_api_key_dict: Any, response: Any
    ) -> None:
        # LiteLLM may call this with a stream put together again, whose calls must not run twice.
        if data.get("stream") or not has_fields(response) or _is_stored_reply(user_api_key_dict):
            return
        fields = fields_of(response)
        if any(field in fields for field in _REPLY_FIELDS):
            with self._open(data) as stream:
                stream.send(response)
                # In Chat form, the reply itself shows the worker what is wrong with it.
                hides_fault = "choices" not in fields and (
                    internals.ProviderReplies.of(data).whole_is_unsound()
                )
                if hides_fault or await internals.client_has_left():
                    stream.abort()

    async def async_post_call_success_deployment_hook(
        self, request_data: Mapping[str, Any], response: Any, call_type: Any
    ) -> None:
        """This sees a whole reply before it is translated for the client."""
        if hasattr(response, "choices"):
            internals.ProviderReplies.of(request_data).whole = response

    def _open(self, request: Mapping[str, Any]) -> OpenStream:
        # As a request body, so that whatever a client sent is for the worker to judge.
        tools = request.get("tools") or request.get("functions")
        body = {"tools": tools} if tools else None
        return self._publisher.open(tools=body, meta=self.meta(request))


class _BeforeGuardrails(CustomLogger):  # type: ignore[misc]
    """Keeps the bytes of a stream that a guardrail may put together anew."""

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Mapping[str, Any]
    ) -> AsyncGenerator[Any, None]:
        replies = internals.ProviderReplies.of(request_data)
        async for event in response:
            if isinstance(event, bytes):
                replies.received += event
            yield event


_BEFORE_GUARDRAILS = _BeforeGuardrails()


def _is_stored_reply(caller: Any) -> bool:
    return bool(_STORED_REPLY.search(getattr(caller, "request_route", None) or ""))


def _offers_tools(request: Mapping[str, Any]) -> bool:
    """In itself, in a stored Responses prompt, or in an item of its input."""
    if request.get("tools") or request.get("functions") or isinstance(request.get("prompt"), dict):
        return True
    items = request.get("input")
    return isinstance(items, list) and any(isinstance(i, dict) and i.get("tools") for i in items)
