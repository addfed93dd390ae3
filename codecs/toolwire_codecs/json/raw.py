"""Reach into JSON text while the values inside keep their exact bytes, as `msgspec.Raw`.

msgspec refuses two kinds of valid JSON that are ordinary here: a lone surrogate escape, since a
character may be split between two deltas, and deep nesting, since such arguments must be rejected
as a call and not lost as a record. `decode_tolerantly` swaps those spans for markers, and puts
them back in the decoded value.
"""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
from msgspec import DecodeError, Raw, Struct

from toolwire_codecs.json.lexer import MAX_VALUES, TOO_MANY_VALUES, Lexer, has_too_many_values
from toolwire_codecs.json.pointer import value_at

T = TypeVar("T")

NULL = Raw(b"null")

_DEEPEST = 400
_ESCAPE = re.compile(
    rb"\\(?:ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|u(d[89a-f][0-9a-f]{2})|.)", re.IGNORECASE
)
# From a string's last bad byte, as `surrogateescape` spells it, to the colon after that string.
_BAD_KEY = re.compile(r'[\udc80-\udcff](?:[^"\\\udc80-\udcff]|\\.)*+"\s*:')
_RAW = msgspec.json.Decoder(Raw)
_MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_ITEMS = msgspec.json.Decoder(list[Raw])
_STRING = msgspec.json.Decoder(str)


def decode_tolerantly(decoder: msgspec.json.Decoder[T], data: bytes | Raw) -> T:
    """Like `decoder.decode`, but every failure is a `msgspec.DecodeError`."""
    if len(data) > MAX_VALUES and has_too_many_values(bytes(data)):
        raise DecodeError(TOO_MANY_VALUES)
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except UnicodeDecodeError:
        raise DecodeError("the text is not UTF-8") from None
    except (DecodeError, RecursionError):
        pass
    try:
        with suppress(RecursionError):  # finding the deep spans is slow, and seldom needed
            return _Mask(bytes(data), deep=False).decode(decoder)
        return _Mask(bytes(data), deep=True).decode(decoder)
    except UnicodeDecodeError:
        raise DecodeError("the text is not UTF-8") from None
    except RecursionError:
        raise DecodeError("the JSON is nested too deeply") from None


def is_json(text: bytes | Raw, *, tolerant: bool = False) -> bool:
    """Whether this is one whole value. Unless `tolerant`, it is quick and may miss a rare one."""
    try:
        decode_tolerantly(_RAW, text) if tolerant else _RAW.decode(text)
    except (DecodeError, RecursionError):
        return False
    return True


def has_bad_key(text: bytes) -> bool:
    """Whether a key is not UTF-8. A struct would pass it over as unknown, and its value too."""
    return not text.isascii() and bool(_BAD_KEY.search(text.decode(errors="surrogateescape")))


def members(text: bytes | Raw) -> dict[str, Raw]:
    return decode_tolerantly(_MEMBERS, text)


def items(text: bytes | Raw) -> list[Raw]:
    return decode_tolerantly(_ITEMS, text)


def string(text: bytes | Raw) -> str:
    return decode_tolerantly(_STRING, text)


def text_of(value: bytes | Raw | None) -> bytes | None:
    """A string's content, None for null, and any other value's own text. Raises `ValueError`."""
    text = b"null" if value is None else bytes(value)
    if not text.startswith(b'"'):
        return None if text == b"null" else text
    try:
        # Half a surrogate pair goes back to being an escape, as in the JSON that held it.
        return string(text).encode(errors="backslashreplace")
    except DecodeError:
        # kcat copies bytes that are not UTF-8 as they are, so they are handed on as they are.
        content: str = json.loads(text.decode(errors="surrogateescape"))
        return content.encode(errors="surrogateescape")


def without_mark(text: bytes) -> bytes:
    """For a value that did not come from a file: some producers start it with a byte order mark."""
    return text.removeprefix(BOM_UTF8)


def replace_lone_surrogates(text: bytes, stand_in: Callable[[bytes], bytes]) -> bytes:
    """`stand_in` is given the four digits of each escape that is half of a character."""
    return _ESCAPE.sub(lambda found: stand_in(found[1]) if found[1] else found[0], text)


class JsonText:
    """An object or an array. Each container within it is opened at most once."""

    def __init__(self, text: bytes) -> None:
        self._text = without_mark(text).strip()
        self._opened: dict[tuple[str, ...], dict[str, Raw] | list[Raw]] = {}

    def find(self, *path: str) -> bytes | None:
        """The JSON text at `path`, or None if it is missing or null. Raises `ValueError`.

        The path may lead through a string that holds JSON, as logged bodies do.
        """
        text = self._text
        self._open((), text)
        for depth, step in enumerate(path):
            if (found := value_at(self._open(path[:depth], text), [step])) is None:
                return None
            text = bytes(found)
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


class _Mask:
    def __init__(self, data: bytes, *, deep: bool) -> None:
        # A text cannot contain its own digest.
        self._marker = blake2b(data, digest_size=8).hexdigest()
        self._subtrees: list[bytes] = []
        self._masked = replace_lone_surrogates(
            self._hide_subtrees(data) if deep else data, self._marker.encode().__add__
        )

    def decode(self, decoder: msgspec.json.Decoder[T]) -> T:
        value: T = self._restore(decoder.decode(self._masked))
        return value

    def _hide_subtrees(self, data: bytes) -> bytes:
        if data.count(b"[") + data.count(b"{") <= _DEEPEST:
            return data
        kept: list[bytes] = []
        depth = start = 0
        for end, mark in Lexer().marks(data.decode("latin-1")):
            if mark in "[{":
                depth += 1
                if depth == _DEEPEST:
                    kept.append(data[start : end - 1])
                    start = end - 1
            elif mark in "]}":
                if depth == _DEEPEST:
                    kept.append(f'"{self._marker}#{len(self._subtrees)}"'.encode())
                    self._subtrees.append(data[start:end])
                    start = end
                depth -= 1
        return b"".join([*kept, data[start:]])

    def _restore(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._restore_text(value)
        if isinstance(value, Raw) and value:  # an empty one is a default, which must stay itself
            text = bytes(value).replace(f'"{self._marker}#'.encode(), b"\0")
            text = text.replace(self._marker.encode(), b"\\u")
            return Raw(re.sub(rb'\0(\d+)"', lambda match: self._subtrees[int(match[1])], text))
        if isinstance(value, Struct):
            for field in value.__struct_fields__:
                msgspec.structs.force_setattr(value, field, self._restore(getattr(value, field)))
        elif isinstance(value, list | tuple):
            return type(value)(map(self._restore, value))
        elif isinstance(value, dict):
            return {self._restore_text(key): self._restore(item) for key, item in value.items()}
        return value

    def _restore_text(self, text: str) -> str:
        first, *rest = text.split(self._marker)
        if any(part.startswith("#") for part in rest):
            raise DecodeError("the JSON is nested too deeply")
        return first + "".join(chr(int(part[:4], 16)) + part[4:] for part in rest)
