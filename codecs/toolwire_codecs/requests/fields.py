"""Read a request one object at a time, leaving every value that is not asked for as bytes.

What a reader does not take is the object's `rest`. It travels with the transcript and is
attached again for the provider that it came from, so that no field or digit is lost there.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from toolwire_codecs.findings import shorten
from toolwire_codecs.json.raw import NULL
from toolwire_codecs.json.values import encode
from toolwire_codecs.shapes import Shape

T = TypeVar("T")

NOTHING = Raw(b"{}")

_BLANKS = (NULL, Raw(b'""'), Raw(b"[]"), NOTHING)
_KINDS = {str: "a string", bool: "true or false", list: "an array"}

_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_array = msgspec.json.Decoder(list[Raw]).decode
_decode_string = msgspec.json.Decoder(str).decode


class HistoryError(ValueError):
    """A conversation cannot be read or projected. The message names the place and the cause."""


@contextmanager
def clear_errors() -> Iterator[None]:
    """Turn the ways in which odd input fails into a `HistoryError`."""
    try:
        yield
    except RecursionError:
        raise HistoryError("a value is nested too deeply to be read") from None
    except UnicodeError:
        raise HistoryError("some text is not valid Unicode") from None
    except msgspec.DecodeError as error:
        raise HistoryError(str(error)) from None


class Fields:
    """The members of one compact JSON object. A `null` counts as absent, and stays in the rest.

    `respell` gives each key its one spelling, here and in the objects opened from here.
    """

    __slots__ = ("_children", "_members", "_respell", "path", "raw")

    def __init__(
        self, raw: Raw, path: str = "", respell: Callable[[str], str] | None = None
    ) -> None:
        self.raw, self.path, self._respell = raw, path, respell
        if opening(raw) != "{":
            raise HistoryError(f"{path or 'the request'}: expected a JSON object")
        self._members = _decode_object(raw)
        self._children: dict[str, Fields] = {}
        if len(encode(self._members)) != len(raw):
            self._refuse_repeats()
        if respell:
            self._respell_keys(respell)

    def __contains__(self, key: str) -> bool:
        return self._members.get(key, NULL) != NULL

    def __iter__(self) -> Iterator[str]:
        return iter([key for key in self._members if key in self])

    def kind(self, key: str) -> str:
        """The first character of a value, which tells its type, or "" if there is none."""
        return opening(self._members[key]) if key in self._members else ""

    def holds(self, key: str) -> bool:
        """Whether a value is there and not empty."""
        return self._members.get(key, NULL) not in _BLANKS

    def peek(self, key: str) -> str | None:
        """A value, if it is a string, without taking it."""
        raw = self._members.get(key)
        return _decode_string(raw) if raw and opening(raw) == '"' else None

    def take_raw(self, key: str) -> Raw | None:
        return self._members.pop(key) if self._members.get(key, NULL) != NULL else None

    def take_value(self, key: str) -> Raw | None:
        """Take a value of the user's own, where `null` is one like any other."""
        return self._members.pop(key, None)

    def take(self, key: str, kind: type[T]) -> T | None:
        if (raw := self.take_raw(key)) is None:
            return None
        try:
            return msgspec.json.decode(raw, type=kind)
        except msgspec.ValidationError:
            raise self.error(key, f"expected {_KINDS[kind]}") from None

    def text(self, key: str) -> str:
        """Take a string that may be missing."""
        if self._members.get(key, NULL) == NULL:
            return ""
        try:
            return _decode_string(self._members.pop(key))
        except msgspec.ValidationError:
            raise self.error(key, f"expected {_KINDS[str]}") from None

    def child(self, key: str) -> "Fields":
        """A nested object, empty if it is missing. Its rest stays under its key."""
        if key not in self._children:
            raw = self._members[key] if key in self else NOTHING
            self._children[key] = Fields(raw, f"{self.path}/{key}", self._respell)
        return self._children[key]

    def objects(self, key: str) -> list["Fields"]:
        """Take an array of objects. A lone object counts as an array of one."""
        if not self.holds(key):
            return []
        raw = self._members.pop(key)
        if (kind := opening(raw)) not in "[{":
            raise self.error(key, "expected an array")
        items = _decode_array(raw) if kind == "[" else [raw]
        return [
            Fields(item, f"{self.path}/{key}/{index}", self._respell)
            for index, item in enumerate(items)
        ]

    def rest(self) -> Raw:
        if not self._members:
            return NOTHING
        left = dict(self._members)
        for key, child in self._children.items():
            if key in left and not is_blank(left[key]):
                left[key] = child.rest()
                if left[key] is NOTHING:
                    del left[key]
        return Raw(encode(left)) if left else NOTHING

    def error(self, key: str, cause: str) -> HistoryError:
        return HistoryError(f"{self.path}/{shorten(key, 100)}: {cause}")

    def _refuse_repeats(self) -> None:
        pairs = json.loads(bytes(self.raw), object_pairs_hook=list, parse_int=str, parse_float=str)
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if seen.setdefault(key, value) != value:
                raise self.error(key, "the key has two different values")

    def _respell_keys(self, respell: Callable[[str], str]) -> None:
        respelled: dict[str, Raw] = {}
        for key, raw in self._members.items():
            name = respell(key)
            if respelled.setdefault(name, raw) != raw:
                raise self.error(key, f"the key is also given as {name}, with another value")
        self._members = respelled


def opening(raw: Raw) -> str:
    return chr(memoryview(raw)[0])


def is_blank(raw: Raw) -> bool:
    return raw in _BLANKS


def members(raw: Raw) -> dict[str, Raw]:
    return {} if raw is NOTHING else _decode_object(raw)


def without(raw: Raw, *keys: str) -> Raw:
    left = {key: value for key, value in members(raw).items() if key not in keys}
    return Raw(encode(left)) if left else NOTHING


def attach(shape: Shape, rest: Raw) -> Shape:
    """Put back into `shape` what a reader left over."""
    if rest is NOTHING:
        return shape
    for key, raw in members(rest).items():
        if isinstance(shape.get(key), dict) and opening(raw) == "{":
            attach(shape[key], raw)
        elif key not in shape or not is_blank(raw):
            shape[key] = raw
    return shape


def present(**values: Any) -> Shape:
    """The members that have a value."""
    return {key: value for key, value in values.items() if value is not None and value != []}
