"""Tell what is inside JSON's strings from what is outside, in text that may come in pieces.

This checks no grammar. It is for finding where values begin and end without decoding them.
"""

import re
from collections.abc import Iterator
from itertools import accumulate, islice

DEPTH_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}

# Decoded, a value takes up to a hundred times its bytes, so a text's size is not limit enough.
MAX_VALUES = 1_000_000
TOO_MANY_VALUES = f"it holds over {MAX_VALUES:,} JSON values"

_UP_TO_VALUE = re.compile(rb'(?:[^"\[{,]++|"(?:[^"\\\n]++|\\.)*+"?)*+(?:[\[{,]|\Z)')
_BRACKET = re.compile(r"[][{}]")
_MARK = re.compile(r"[][{},:]")


class Lexer:
    """Bytes can be given as Latin-1 text, which keeps their positions."""

    __slots__ = ("_depth", "_escaping", "in_string")

    def __init__(self) -> None:
        self.in_string = False
        self._escaping = False  # the text so far ends in a backslash that has nothing to escape yet
        self._depth = 0

    def split(self, text: str) -> list[str]:
        """Cut at the quotes that open and close strings. The even pieces are outside them.

        Escaped quotes and backslashes are blanked, and every piece keeps its length.
        """
        if self._escaping and text[:1] in ('"', "\\"):
            text = f"_{text[1:]}"
        if "\\" in text:
            text = text.replace("\\\\", "__").replace('\\"', "__")
        self._escaping = text.endswith("\\") if text else self._escaping
        pieces = text.split('"')
        if self.in_string:
            pieces.insert(0, "")
        self.in_string = len(pieces) % 2 == 0
        return pieces

    def marks(self, text: str) -> Iterator[tuple[int, str]]:
        """Each bracket, comma, colon and closing quote, with the position just after it."""
        start = -self.in_string
        return _marks(self.split(text), start)

    def find_end(self, text: str) -> int | None:
        """Where the container or string that began with the first text ends, if it does in this."""
        start = -self.in_string
        pieces = self.split(text)
        if 0 not in (depths := _depths(pieces, self._depth)):
            self._depth = depths[-1]
            return None
        for end, mark in _marks(pieces, start):
            self._depth += DEPTH_STEP.get(mark, 0)
            if not self._depth:
                return end
        return None


def depth(text: str) -> int:
    """How deep the containers of a whole text nest."""
    return max(_depths(Lexer().split(text), 0))


def count_values(text: bytes) -> int:
    """About how many the text holds. Counting stops just past `MAX_VALUES`."""
    return sum(1 for _ in islice(_UP_TO_VALUE.finditer(text), MAX_VALUES + 1))


def has_too_many_values(text: bytes) -> bool:
    if len(text) <= MAX_VALUES or sum(map(text.count, b"[{,")) <= MAX_VALUES:
        return False
    return count_values(text) > MAX_VALUES


def _depths(pieces: list[str], initial: int) -> list[int]:
    brackets = _BRACKET.findall("".join(pieces[::2]))
    return list(accumulate(map(DEPTH_STEP.__getitem__, brackets), initial=initial))


def _marks(pieces: list[str], position: int) -> Iterator[tuple[int, str]]:
    for number, piece in enumerate(pieces):
        if number % 2 == 0:
            if number:
                yield position, '"'
            for mark in _MARK.finditer(piece):
                yield position + mark.end(), mark[0]
        position += len(piece) + 1
