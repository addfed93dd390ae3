"""Calls that a model wrote into its text or reasoning, because the server's parser missed them."""

from toolwire.text_calls.drafts import TextCalls

__all__ = ["TextCalls"]
