"""The registry. A new provider is a folder beside this file and an entry in `_PROVIDERS`.

A folder holds any of these:

    __init__.py  CALLS: the shapes of a call, a result and a tool, and the rules for ids and names
    stream.py    DIALECT: how its responses are recognized and read
    reply.py     for that reader: the parts of a response that are no calls, such as its text
    request.py   FORMAT: how a whole request is recognized, read and written, and its rules

Every command needs `CALLS`, so a folder that has it is imported below. The rest is imported when
`DIALECTS` or `REQUEST_FORMATS` is first asked for, so that no command pays for code that it does
not run. A dialect's words for how a response ended go in `finish_reasons.py`, and a new target or
dialect changes the generated files in `schemas/` and `docs/settings.md`.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct

from toolwire_codecs.providers import (
    anthropic,
    bedrock,
    gemini,
    mcp,
    mistral,
    openai_chat,
    openai_responses,
)
from toolwire_codecs.shapes import CallFormat

if TYPE_CHECKING:
    from toolwire_codecs.dialect import Dialect, Outline
    from toolwire_codecs.requests.formats import RequestFormat


class _Provider(Struct, frozen=True):
    folder: str
    calls: CallFormat | None = None
    stream: bool = False
    request: bool = False


# Dialects are tried in this order, and the first four targets are the default ones.
_PROVIDERS = (
    _Provider("openai_chat", openai_chat.CALLS, stream=True, request=True),
    _Provider("openai_responses", openai_responses.CALLS, stream=True, request=True),
    _Provider("anthropic", anthropic.CALLS, stream=True, request=True),
    _Provider("gemini", gemini.CALLS, stream=True, request=True),
    _Provider("mcp", mcp.CALLS, stream=True),
    _Provider("bedrock", bedrock.CALLS, stream=True, request=True),
    _Provider("mistral", mistral.CALLS, request=True),
    _Provider("ollama", stream=True),
    _Provider("cohere", stream=True),
    _Provider("gemini_interactions", stream=True),
)

CALL_FORMATS = {
    each.calls.name: each.calls
    for each in sorted(_PROVIDERS, key=lambda each: not each.request)
    if each.calls
}
REQUEST_TARGETS = tuple(each.calls.name for each in _PROVIDERS if each.calls and each.request)
# A request is read as the dialect of its provider's responses, so Mistral's are read as Chat.
SOURCES = tuple(p.calls.name for p in _PROVIDERS if p.calls and p.request and p.stream)

DIALECTS: "dict[str, Dialect]"
REQUEST_FORMATS: "dict[str, RequestFormat]"


def detect(outline: "Outline") -> "Dialect | None":
    for dialect in _dialects().values():
        if dialect.recognizes(outline):
            return dialect
    return None


@cache
def _dialects() -> "dict[str, Dialect]":
    modules = (import_module(f"{__name__}.{p.folder}.stream") for p in _PROVIDERS if p.stream)
    return {module.DIALECT.name: module.DIALECT for module in modules}


@cache
def _request_formats() -> "dict[str, RequestFormat]":
    modules = (import_module(f"{__name__}.{p.folder}.request") for p in _PROVIDERS if p.request)
    return dict(zip(REQUEST_TARGETS, (module.FORMAT for module in modules), strict=True))


if not TYPE_CHECKING:

    def __getattr__(name):
        if name == "DIALECTS":
            return _dialects()
        if name == "REQUEST_FORMATS":
            return _request_formats()
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
