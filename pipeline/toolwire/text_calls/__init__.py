"""Calls that a model wrote into its text or reasoning, because the server's parser missed them."""

from toolwire.text_calls.drafts import IN_TEXT, RECOVERED, TextCalls
from toolwire.text_calls.markup import arguments_in, without_final_calls
from toolwire.text_calls.scanner import SCANNING_STEPS

__all__ = [
    "IN_TEXT",
    "RECOVERED",
    "SCANNING_STEPS",
    "TextCalls",
    "arguments_in",
    "without_final_calls",
]
