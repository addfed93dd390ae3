"""The incremental, bounded decoder of one call's arguments.

ijson follows the structure, and is given a skeleton of the text, with strings emptied and digit
runs cut short. It rescans an unfinished token on every send, which is quadratic, and it can crash
on a huge integer; a skeleton has neither. What is inside strings and numbers is judged by
`values.decode` at the end.
"""

import re
from decimal import InvalidOperation
from hashlib import blake2b
from itertools import pairwise
from sys import getsizeof

import ijson

from toolwire_codecs.findings import Fault
from toolwire_codecs.json.lexer import Lexer
from toolwire_codecs.json.values import SURROGATE, too_deep

_LONG_DIGITS = re.compile(r"(?<=[0-9]{2})[0-9]+")
# A send of n brackets makes n events at once, so big texts go in slices.
_SLICE = 16384
_OPENING = frozenset(("start_map", "start_array"))
_CLOSING = frozenset(("end_map", "end_array"))


class Structure:
    """Knows how deep the text is, and whether it is finished, unfinished or not JSON at all.

    Several values may follow each other, because some servers send the arguments twice.
    """

    def __init__(self, max_depth: int) -> None:
        self.broken = False
        self.too_deep = False
        self.values = 0  # finished top-level values, not counting `{}`
        self.last_is_empty = False
        self._max_depth = max_depth
        self._depth = 0
        self._tops = 0
        self._lexer = Lexer()
        self._held = ""  # digits that may go on
        self._previous = ""
        self._events = ijson.sendable_list()
        self._parser = ijson.basic_parse_coro(self._events, multiple_values=True)

    @property
    def closed(self) -> bool:
        """A value is finished and no other is begun."""
        finished = self.values > 0 or self.last_is_empty
        return finished and not (self.broken or self._depth or self._lexer.in_string or self._held)

    @property
    def unfinished(self) -> bool:
        """More text could make this one valid value."""
        if self.broken or self._tops > 1:
            return False
        # A string at the top level is reported when it opens.
        return self._lexer.in_string and not self._depth if self._tops else True

    def feed(self, text: str) -> None:
        if self.broken or self.too_deep:
            return
        skeleton = self._skeleton(text).encode("ascii", "replace")
        for start in range(0, len(skeleton), _SLICE):
            try:
                self._parser.send(skeleton[start : start + _SLICE])
            except (ijson.JSONError, InvalidOperation):
                self.broken = True
            else:
                self._count_events()
            self._events.clear()
            if self.broken or self.too_deep:
                return

    def stop(self) -> None:
        """No more text will be fed, so the parser can go."""
        self._parser = None

    def _skeleton(self, text: str) -> str:
        was_in_string = self._lexer.in_string
        outside = self._lexer.split(self._held + text)[2 if was_in_string else 0 :: 2]
        skeleton = _LONG_DIGITS.sub("", '""'.join(outside))
        if self._lexer.in_string:
            self._held = ""
            return skeleton + '""' if outside else ""
        ready = skeleton.rstrip("0123456789")
        self._held = skeleton[len(ready) :]
        return ready

    def _count_events(self) -> None:
        depth, previous = self._depth, self._previous
        for event, _ in self._events:
            if event in _OPENING:
                depth += 1
                if depth > self._max_depth:
                    self.too_deep = True
            elif event in _CLOSING:
                depth -= 1
            if not depth:
                self._tops += 1
                self.last_is_empty = previous == "start_map"
                self.values += not self.last_is_empty
            previous = event
        self._depth, self._previous = depth, previous


PREVIEW_CHARACTERS = 256
# Text is scanned in runs of this length, so a short call is decoded once and never scanned.
_RUN = 512
_PIECE_OVERHEAD = 64
_PARSER_BYTES = 6000
_EMPTY_TEXT = getsizeof("")


def join_pieces(pieces: list[str]) -> str:
    """Join, and put together any character whose two halves came in different pieces."""
    text = "".join(pieces)
    if text.isascii() or not SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def are_snapshots(pieces: list[str]) -> bool:
    """Some servers send all the text so far in each fragment."""
    return all(later.startswith(earlier) for earlier, later in pairwise(pieces))


class ArgumentDecoder:
    """Collects fragments verbatim, and lets go of them once they are too large or too deep.

    The outcome never depends on where the text was cut: size is counted to the end, and
    outranks depth.
    """

    __slots__ = (
        "_blanks",
        "_let_go",
        "_room",
        "_scanned",
        "_structure",
        "_text_bytes",
        "free_text",
        "max_bytes",
        "max_depth",
        "overflowed",
        "pieces",
        "preview",
        "size",
        "snapshots_dropped",
    )

    def __init__(self, max_depth: int, max_bytes: int) -> None:
        self.max_depth = max_depth
        self.max_bytes = max_bytes
        self.pieces: list[str] = []
        self.free_text = False
        self.overflowed = False
        self.snapshots_dropped = False
        self.size = 0
        self.preview = ""
        self._blanks = 0  # pieces at the start that are known to be white space
        self._let_go: blake2b | None = None  # the hash of the text that is no longer kept
        self._room = _RUN
        self._scanned = 0
        self._text_bytes = 0  # as held: one emoji makes each character beside it take four
        self._structure: Structure | None = None

    def feed(self, text: str) -> None:
        if text:
            self.pieces.append(text)
            self._room -= len(text)
            if self._room < 0:
                self._catch_up()

    @property
    def structure(self) -> Structure:
        """The state of the JSON so far. Asking again and again is still linear."""
        return self._catch_up()

    @property
    def blank(self) -> bool:
        pieces = self.pieces
        while self._blanks < len(pieces) and not pieces[self._blanks].strip(" \t\r\n"):
            self._blanks += 1
        return self._blanks >= len(pieces) and self._let_go is None

    @property
    def buffered_bytes(self) -> int:
        kept = self._text_bytes + _PARSER_BYTES if self._structure and not self.overflowed else 0
        return kept + 4 * (_RUN - self._room) + _PIECE_OVERHEAD * len(self.pieces)

    def text(self) -> str | Fault:
        """All the text so far, or the limit that it broke."""
        if self._structure is None and (_RUN - self._room) * 4 <= self.max_bytes:
            return join_pieces(self.pieces)
        self._catch_up()
        if self.size > self.max_bytes:
            return Fault(
                "arguments_too_large",
                f"The arguments are {self.size} bytes, and the limit is {self.max_bytes}. "
                "Send less in one call, or split the work over several calls.",
            )
        return too_deep(self.max_depth) if self.overflowed else join_pieces(self.pieces)

    def hash_text(self, salt: bytes) -> str:
        """A hash of all the text that was fed, whatever the cuts and the limits, and of `salt`."""
        hashed = self._let_go.copy() if self._let_go else blake2b(digest_size=16)
        hashed.update(_hashable(self.pieces) + salt + len(salt).to_bytes(8))
        return hashed.hexdigest()

    def _catch_up(self) -> Structure:
        structure = self._structure = self._structure or Structure(self.max_depth)
        text = "".join(self.pieces[self._scanned :])
        self.size += _utf8_size(text)
        self._text_bytes += getsizeof(text) - _EMPTY_TEXT
        if len(self.preview) < PREVIEW_CHARACTERS:
            head = [self.preview, text[: 2 * PREVIEW_CHARACTERS]]
            self.preview = join_pieces(head)[:PREVIEW_CHARACTERS]
        if not (self.overflowed or self.free_text):
            structure.feed(text)
            if self.size > self.max_bytes and structure.broken:
                self._keep_last_snapshot()
        if self.size > self.max_bytes or structure.too_deep:
            self.overflowed = True
            structure.stop()
            self._release(len(self.pieces))
        self._scanned = len(self.pieces)
        self._room = _RUN
        return structure

    def _keep_last_snapshot(self) -> None:
        if len(self.pieces) > 1 and are_snapshots(self.pieces):
            self._release(len(self.pieces) - 1)
            self.size = _utf8_size(self.pieces[0])
            self._text_bytes = getsizeof(self.pieces[0])
            self.snapshots_dropped = True

    def _release(self, count: int) -> None:
        self._let_go = self._let_go or blake2b(digest_size=16)
        self._let_go.update(_hashable(self.pieces[:count]))
        del self.pieces[:count]


def _hashable(pieces: list[str]) -> bytes:
    # In UTF-16, a character has the same bytes whether or not it was split.
    return "".join(pieces).encode("utf-16-le", "surrogatepass")


def _utf8_size(text: str) -> int:
    if text.isascii():
        return len(text)
    # Half of a split character counts as half of its four bytes.
    return len(text.encode(errors="surrogatepass")) - len(SURROGATE.findall(text))
