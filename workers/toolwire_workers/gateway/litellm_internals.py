"""Every use of LiteLLM beyond its callback interface. `make test-litellm` checks each of them."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, wraps
from importlib import import_module
from typing import Any

import toolwire
from toolwire.library.sources import FinishCheck
from toolwire_codecs.finish_reasons import Outcome, outcome_of, plain_reason
from toolwire_codecs.json.raw import is_json

_LOGGING = "litellm_logging_obj"  # one object for a request, through its retries and fallbacks
_REPLIES = "_toolwire_replies"


def _litellm() -> Any:
    return import_module("litellm")


def surround_guardrails(before: object, last: type) -> None:
    """Each callback sees a reply as the ones before it, guardrails included, have left it."""
    litellm = _litellm()
    callbacks = sorted(litellm.callbacks, key=lambda callback: isinstance(callback, last))
    if before not in callbacks and (guardrail := next(filter(_is_guardrail, callbacks), None)):
        callbacks.insert(callbacks.index(guardrail), before)
    # A new list: another request may be halfway through the old one, and must skip no guardrail.
    litellm.callbacks = callbacks


def _is_guardrail(callback: object) -> bool:
    return hasattr(callback, "should_run_guardrail")


def bypass_cache(request: dict[str, Any]) -> None:
    """A cached reply repeats its calls, and looks whole even if its stream was dropped."""
    if _litellm().cache is not None:
        controls = request.get("cache")
        controls = controls if isinstance(controls, dict) else {}
        request["cache"] = controls | {"no-cache": True, "no-store": True}


def was_blocked(request: Mapping[str, Any]) -> bool:
    """A guardrail's message can follow calls that were passed on, and end like a model's text."""
    return any(
        isinstance(entry, dict)
        and entry.get("guardrail_status") == "guardrail_intervened"
        and "post_call" in str(entry.get("guardrail_mode"))
        and isinstance(entry.get("guardrail_response"), str)  # what it raised; masking gives data
        for entry in _listed(request, "standard_logging_guardrail_information")
    )


def _listed(request: Mapping[str, Any], key: str) -> Iterator[Any]:
    """The proxy keeps its notes under one of two names, depending on the route."""
    for metadata in (request.get("metadata"), request.get("litellm_metadata")):
        if isinstance(metadata, dict) and isinstance(metadata.get(key), list | tuple):
            yield from metadata[key]


def later_editor(request: Mapping[str, Any], call_type: str) -> str | None:
    """What can still change this request's stream after the last callback has passed it on."""
    for policy, pipeline in _listed(request, "_guardrail_pipelines"):
        if pipeline.mode == "post_call":
            return (
                f"the pipeline of the policy {policy!r} judges a stream after every callback. "
                "Add its guardrails without a pipeline, or do not stream"
            )
    for callback in _litellm().callbacks if call_type == "acompletion" else ():
        if _can_replace_chunks(callback, request):
            return (
                f"{type(callback).__name__}.async_post_call_streaming_hook can replace chunks "
                "after every callback. Use async_post_call_streaming_iterator_hook in its place, "
                "or do not stream"
            )
    return None


def _can_replace_chunks(callback: Any, request: Mapping[str, Any]) -> bool:
    method = getattr(type(callback), "async_post_call_streaming_hook", None)
    if method is None or method.__module__ == "litellm.integrations.custom_logger":
        return False
    if not _is_guardrail(callback):
        return True
    post_call = import_module("litellm.types.guardrails").GuardrailEventHooks.post_call
    return callback.should_run_guardrail(data=request, event_type=post_call) is True


async def client_has_left() -> bool:
    """Callbacks are not given the connection, but the proxy's code that awaits them has it."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith("litellm.proxy."):
            request: Any = frame.f_locals.get("request")
            if hasattr(request, "is_disconnected"):
                return bool(await request.is_disconnected())
        frame = frame.f_back
    return False


@dataclass
class ProviderReplies:
    """One request's replies, before a router, guardrail or translation hides how they ended."""

    call_type: str = ""
    streams: list[Any] = field(default_factory=list)  # LiteLLM's readers of Chat chunks
    whole: Any = None  # in Chat form
    received: bytearray = field(default_factory=bytearray)  # a stream that comes as bytes
    served: bytearray = field(default_factory=bytearray)  # the same, after the guardrails

    @staticmethod
    def watch(request: Mapping[str, Any], call_type: str) -> None:
        if hasattr(logging := request.get(_LOGGING), "model_call_details"):
            _collect_streams()
            setattr(logging, _REPLIES, ProviderReplies(call_type))

    @staticmethod
    def of(request: Mapping[str, Any]) -> "ProviderReplies":
        return getattr(request.get(_LOGGING), _REPLIES, None) or ProviderReplies()

    def note_served(self, event: Any) -> None:
        if self.received and isinstance(event, bytes):
            self.served += event

    def stream_is_unsound(self) -> bool:
        # A guardrail that rewrites a stream closes its arguments, and gives it an end.
        if self.received != self.served and not _is_complete(bytes(self.received)):
            return True
        for stream in self.streams:
            check = FinishCheck()
            for chunk in stream.chunks:
                check.note(chunk)
            if check.is_invented(stream):
                return True
        return False

    def whole_is_unsound(self) -> bool:
        """Translation drops the provider's own finish reason, and closes arguments that are cut."""
        for choice in getattr(self.whole, "choices", None) or ():
            extras = getattr(choice, "provider_specific_fields", None) or {}
            if outcome_of(plain_reason(extras.get("native_finish_reason"))) >= Outcome.FILTERED:
                return True
            if choice.finish_reason == "length":  # translation keeps that one
                continue
            for call in getattr(getattr(choice, "message", None), "tool_calls", None) or ():
                text = getattr(getattr(call, "function", None), "arguments", None)
                if text and not is_json(text.encode(errors="replace")):
                    return True
        return False


def _is_complete(stream: bytes) -> bool:
    try:
        envelopes = list(toolwire.parse(stream))
    except toolwire.UnreadableEventError:
        return False
    faults = (e.error for e in envelopes if isinstance(e, toolwire.CallEnvelope) and e.error)
    ends = (e for e in envelopes if isinstance(e, toolwire.EndEnvelope))
    return all(end.finish == "complete" for end in ends) and not any(faults)


@cache
def _collect_streams() -> None:
    """No callback is shown what reads a provider's stream, so note each one as it is made."""
    reader = _litellm().CustomStreamWrapper
    initialize = reader.__init__

    @wraps(initialize)
    def initialize_and_note(stream: Any, *arguments: Any, **options: Any) -> None:
        initialize(stream, *arguments, **options)
        if replies := getattr(stream.logging_obj, _REPLIES, None):
            replies.streams.append(stream)

    reader.__init__ = initialize_and_note
