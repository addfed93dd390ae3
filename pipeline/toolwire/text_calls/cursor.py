"""A place in a text, which the formats' parsers move forward and never back."""

import re

from msgspec import Struct

# The most text that a marker or a tag may span. Only values are longer.
LOOKAHEAD = 1500
SPACE = r"\s{0,100}+"
# A string that is not closed runs to the end of the text.
STRING = r"""(?sx:
      <\|"\|> .*? (?: <\|"\|> | \Z ) | <escape> .*? (?: <escape> | \Z )
    | "{3} (?: [^\\] | \\.? )*? (?: "{3} | \Z ) | '{3} (?: [^\\] | \\.? )*? (?: '{3} | \Z )
    | " (?: [^"\\]++ | \\.? )*+ "? | ' (?: [^'\\]++ | \\.? )*+ '? )"""

_TOKEN = re.compile(rf"(?=[][(){{}},<`\"'])(?:{STRING}|\[TOOL_CALLS\]|.)")
_OPENING = re.compile(rf"{SPACE}([\[({{])")
_CLOSING = {"[": "]", "{": "}", "(": ")"}


class Bracketed(Struct):
    """An object, an array or a Python call's arguments, as far as they go."""

    text: str
    items: list[str]  # what stands between its own commas
    closed: bool


class Cursor:
    """A parser that runs out of text leaves it at the end, so that the scanner waits for more."""

    __slots__ = ("at", "text")

    def __init__(self, text: str, at: int = 0) -> None:
        self.text, self.at = text, at

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def until(self, pattern: re.Pattern[str]) -> str:
        found = pattern.search(self.text, self.at)
        start, self.at = self.at, found.start() if found else len(self.text)
        return self.text[start : self.at]

    def bracketed(self) -> Bracketed:
        """This checks no grammar. Markup outside a string shows that the value broke off."""
        text, opening = self.text, self.take(_OPENING)
        if not opening:
            return Bracketed("", [], closed=False)
        cuts, depth, self.at = [opening.start(1)], 1, len(text)
        for token in _TOKEN.finditer(text, opening.end()):
            mark = token[0]
            depth += (mark in _CLOSING) - (mark in ("]", "}", ")"))
            if not depth or mark in ("<", "`", "[TOOL_CALLS]"):
                self.at = token.start() if depth else token.end()
                break
            if mark == "," and depth == 1:
                cuts.append(token.start())
        ends = [*cuts[1:], self.at - (not depth)]
        items = [text[cut + 1 : end].strip() for cut, end in zip(cuts, ends, strict=True)]
        closed = not depth and text[self.at - 1] == _CLOSING[opening[1]]
        return Bracketed(text[cuts[0] : self.at], items if items[-1] else items[:-1], closed)
