"""Notice each top-level member of a JSON object as soon as its value is complete."""

import json
from collections.abc import Iterator

from msgspec import Struct

from toolwire.punctuation import Punctuation
from toolwire_codecs.json.arguments import join_pieces

PREVIEW_CHARACTERS = 1000


class Member(Struct, frozen=True):
    key: str
    preview: str
    length: int


class MemberScanner:
    """Keeps only the start of the key or value that it is in. `done`: nothing more will come."""

    def __init__(self) -> None:
        self.done = False
        self._punctuation = Punctuation()
        self._depth = 0
        self._found = False
        self._key: str | None = None  # set while its value is being read
        self._head = ""
        self._length = 0

    def feed(self, text: str) -> Iterator[Member]:
        start = 0
        for end, mark in self._punctuation.scan(text):
            before = self._depth
            self._depth += (mark in "{[") - (mark in "}]")
            if before == 0:
                self.done = mark != "{"
            elif (before > 1 and self._depth > 1) or mark in "{[":
                continue
            else:
                # A number is complete only at the comma or brace after it: 10 may become 1000.
                delimits = before == 1 and mark != '"'
                self._keep(text[start : end - delimits])
                if mark == ":":
                    self._begin_value()
                elif self._key is not None:
                    yield from self._end_value(self._key)
                elif mark == '"':
                    start = end
                    continue
                # Some servers send `{}` as a placeholder before the arguments.
                self.done |= self._depth == 0 and self._found
            if self.done:
                return
            start, self._head, self._length = end, "", 0
        self._keep(text[start:])

    def _keep(self, text: str) -> None:
        text = text if self._length else text.lstrip()
        self._head += text[: PREVIEW_CHARACTERS - len(self._head)]
        self._length += len(text)

    def _begin_value(self) -> None:
        try:
            key = json.loads(join_pieces([self._head]), strict=False)
        except ValueError:  # too long to show, or not JSON
            key = None
        self._key = key if isinstance(key, str) else None

    def _end_value(self, key: str) -> Iterator[Member]:
        self._key, self._found = None, True
        preview = join_pieces([self._head])
        if self._length == len(self._head):
            preview = preview.rstrip()
            self._length = len(preview)
        if preview:
            yield Member(key, preview, self._length)
