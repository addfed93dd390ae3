"""The unread part of a text that arrives in chunks, and the line that it starts on."""

import re
from collections.abc import Iterable

from toolwire_workers.files.encodings import DamagedFileError

_SPACE = re.compile(rb"[ \t\n]*")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Cursor:
    """Reads no further than it must, so that a live pipe's records come out as they go in."""

    def __init__(self, chunks: Iterable[bytes], limit: int) -> None:
        self.data = bytearray()
        self.limit = limit
        self.line = 1
        self.position = 0
        self.indent = 0
        self.at_line_start = True  # nothing but `indent` spaces so far on this line
        self.damage: str | None = None  # why the text ended early, if it did
        self._chunks = iter(chunks)

    def fill(self) -> bool:
        """Read more. False at the end."""
        try:
            for chunk in self._chunks:
                if chunk:
                    self.data += chunk
                    return True
        except DamagedFileError as error:
            self.damage = str(error)
        return False

    def need(self, size: int) -> bool:
        while len(self.data) < size:
            if not self.fill():
                return False
        return True

    def skip(self, size: int) -> None:
        data = self.data
        start = data.rfind(b"\n", 0, size) + 1
        if start:
            self.line += data.count(b"\n", 0, start)
            self.at_line_start, self.indent = True, 0
        if self.at_line_start and start < size:
            spaces = match_length(_SPACE, data, start, size)
            self.indent += spaces
            self.at_line_start = start + spaces == size
        self._drop(size)

    def skip_lines(self, size: int, count: int) -> None:
        """`skip`, for a caller who has already counted the whole lines in `size` bytes."""
        self.line += count
        self.at_line_start, self.indent = True, 0
        self._drop(size)

    def take(self, size: int) -> bytes:
        taken = bytes(self.data[:size])
        self.skip(size)
        return taken

    def skip_space(self) -> bool:
        """Go to the next thing written. False at the end."""
        while self.data or self.fill():
            if size := match_length(_SPACE, self.data):
                self.skip(size)
            elif self.data[0] == _BYTE_ORDER_MARK[0] and self.starts_with(_BYTE_ORDER_MARK):
                self._drop(len(_BYTE_ORDER_MARK))  # `cat` leaves them in mid-file too
            else:
                return True
        return False

    def starts_with(self, prefix: bytes, start: int = 0) -> bool:
        while len(self.data) - start < len(prefix) and prefix.startswith(self.data[start:]):
            if not self.fill():
                return False
        return self.data.startswith(prefix, start)

    def line_end(self, start: int = 0, limit: int | None = None) -> int | None:
        """Where the line that holds `start` ends, or None if that is beyond the limit."""
        limit = self.limit if limit is None else limit
        while (end := self.data.find(b"\n", start, limit + 1)) < 0:
            start = len(self.data)
            if start > limit:
                return None
            if not self.fill():
                return start
        return end

    def head(self, size: int) -> bytes:
        """The rest of this line, up to `size` bytes of it."""
        end = self.line_end(limit=size)
        return bytes(self.data[: size if end is None else end])

    def skip_line(self) -> None:
        """Go to the start of the next line, however far that is, without keeping this one."""
        while (end := self.data.find(b"\n")) < 0:
            self.skip(len(self.data))
            if not self.fill():
                return
        self.skip(end + 1)

    def _drop(self, size: int) -> None:
        self.position += size
        del self.data[:size]


def match_length(
    pattern: re.Pattern[bytes], data: bytes | bytearray, start: int = 0, end: int | None = None
) -> int:
    found = pattern.match(data, start, len(data) if end is None else end)
    return found.end() - start if found else 0
