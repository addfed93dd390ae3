"""What can be said about a call: a change that was made to it, or why it must not run."""

from msgspec import Struct


class Diagnostic(Struct, frozen=True):
    """A change or a departure from the norm. `path` is a JSON Pointer into the arguments."""

    code: str
    path: str
    message: str


class Fault(Struct, frozen=True):
    """Why a call is rejected. The message is written for the model that will try again."""

    code: str
    message: str
    path: str = ""


def shorten(text: str, limit: int) -> str:
    """Keep the head and the tail of `text`, in about `limit` characters."""
    if len(text) <= limit:
        return text
    half = limit // 2
    left_out = len(text) - 2 * half
    return f"{text[:half]}...[{left_out} characters left out]...{text[half + left_out :]}"


def encodable(text: str) -> str:
    """Write each unpaired surrogate as its escape, so that the text can be encoded."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class UnreadableError(ValueError):
    """Input cannot be used. The message names the cause and never quotes the input.

    `streams` are those that the input names, and that have therefore lost an event.
    """

    def __init__(self, reason: str, *streams: str | None) -> None:
        super().__init__(reason)
        self.streams = tuple(dict.fromkeys(filter(None, streams)))
