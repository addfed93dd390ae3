"""The hot path: runs of JSON lines, judged by their shape and never decoded here.

The checks run in C over a whole run. The engine's own decoder finds what they let through.
"""

from io import BytesIO
from operator import itemgetter

from toolwire_workers.files.cursor import Cursor
from toolwire_workers.files.records import Lines

# How Kafka dumps, HAR files and cassettes start, with their keys sorted or not.
_OTHER_FORMS = (
    b'{"topic"',
    b'{"toolwi',
    b'{"broker',
    b'{"header',
    b'{"key"',
    b'{"log"',
    b'{"intera',
    b'{"versio',
)
_WRAPPED = b'{"stream":'
_head = itemgetter(slice(8))
_before_line_end = itemgetter(-2)
_CLOSING_BRACE = ord("}")


class LineRuns:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._singly_until = 0  # a run that failed its checks is taken a line at a time

    def take(self) -> Lines | None:
        """The plain lines at the cursor, if it is at one. They keep their line ends."""
        cursor = self._cursor
        end = cursor.line_end()
        if end is None or end == len(cursor.data):
            return None
        if cursor.position >= self._singly_until:
            size = cursor.data.rfind(b"\n", 0, cursor.limit + 1) + 1
            if lines := self._take(size):
                return lines
            self._singly_until = cursor.position + size
        return self._take(end + 1)

    def _take(self, size: int) -> Lines | None:
        cursor = self._cursor
        with memoryview(cursor.data) as view:
            text = bytes(view[:size])
        values = BytesIO(text).readlines()
        if not (_are_wrapped(text, values) or _are_plain(text, values)):
            return None
        lines = Lines(range(cursor.line, cursor.line + len(values)), values)
        cursor.skip_lines(size, len(values))
        return lines


def _are_wrapped(text: bytes, values: list[bytes]) -> bool:
    """The usual run needs less: where each line opens a record, only the last can go on."""
    # If the first and the last in sorted order have a prefix, then all have it.
    opened = min(values).startswith(_WRAPPED) and max(values).startswith(_WRAPPED)
    return opened and text.endswith(b"}\n") and text.rfind(b"}" + _WRAPPED) < 0


def _are_plain(text: bytes, values: list[bytes]) -> bool:
    for head in set(map(_head, values)):
        if not head.startswith(b'{"') or head.startswith(_OTHER_FORMS):
            return False
    if bytes(map(_before_line_end, values)).count(_CLOSING_BRACE) < len(values):
        return False
    # `cat` leaves this where a file has no final line end. `in` takes three times as long.
    return text.rfind(b"}{") < 0
