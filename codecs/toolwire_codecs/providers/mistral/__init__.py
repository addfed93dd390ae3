"""Mistral, which speaks Chat with stricter rules."""

import re

from toolwire_codecs.providers import openai_chat
from toolwire_codecs.shapes import CallFormat, digest

NAME = "mistral"
_ALPHANUMERICS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

CALLS = CallFormat(
    name=NAME,
    call=openai_chat.function_call,
    result=openai_chat.CALLS.result,
    ids=re.compile(r"[A-Za-z0-9]{9}"),
    stand_in_id=lambda call_id: "".join(_ALPHANUMERICS[byte % 62] for byte in digest(call_id)[:9]),
    takes_portable=False,
)
