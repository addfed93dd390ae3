"""Reaching into a JSON text while the values inside keep their exact bytes.

Everything here raises `ValueError` for text that is not JSON.
"""

import json
import re

import msgspec
from msgspec import Raw

from toolwire_codecs.json.raw import decode_tolerantly

_MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_ITEMS = msgspec.json.Decoder(list[Raw])
_STRING = msgspec.json.Decoder(str)
_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")


def members(text: bytes | Raw) -> dict[str, Raw]:
    return decode_tolerantly(_MEMBERS, text)


def items(text: bytes | Raw) -> list[Raw]:
    return decode_tolerantly(_ITEMS, text)


def text_of(value: bytes | Raw | None) -> bytes | None:
    """A string's content, None for null, and any other value's own text."""
    text = b"null" if value is None else bytes(value)
    if text.startswith(b'"'):
        return _content(text)
    return None if text == b"null" else text


def _content(string: bytes) -> bytes:
    try:
        # Half a surrogate pair goes back to being an escape, as in the JSON that held it.
        return decode_tolerantly(_STRING, string).encode(errors="backslashreplace")
    except ValueError:
        pass
    # kcat copies bytes that are not UTF-8 as they are, so they are handed on as they are.
    content: str = json.loads(string.decode(errors="surrogateescape"))
    return content.encode(errors="surrogateescape")


class JsonText:
    """An object or an array. Each container within it is opened at most once."""

    def __init__(self, text: bytes) -> None:
        self._text = text.removeprefix(b"\xef\xbb\xbf").strip()
        self._opened: dict[tuple[str, ...], dict[str, Raw] | list[Raw]] = {}

    def find(self, *path: str) -> bytes | None:
        """The JSON text at `path`, or None if it is missing or null.

        The path may lead through a string that holds JSON, as logged bodies do.
        """
        text = self._text
        self._open((), text)
        for depth, step in enumerate(path):
            inside = self._open(path[:depth], text)
            if isinstance(inside, dict) and step in inside:
                text = bytes(inside[step])
            elif isinstance(inside, list) and _INDEX.fullmatch(step) and int(step) < len(inside):
                text = bytes(inside[int(step)])
            else:
                return None
        return None if text == b"null" else text

    def _open(self, path: tuple[str, ...], text: bytes) -> dict[str, Raw] | list[Raw]:
        if path not in self._opened:
            if path and text.startswith(b'"'):
                text = (text_of(text) or b"").lstrip()
            if text.startswith(b"["):
                self._opened[path] = items(text)
            else:
                self._opened[path] = members(text) if not path or text.startswith(b"{") else {}
        return self._opened[path]
