"""HAR files and JSON cassettes, read one entry at a time."""

import re
from collections.abc import Iterator

from toolwire_workers.files.cursor import Cursor, match_length
from toolwire_workers.files.json_values import TORN, Scanner
from toolwire_workers.files.records import LogRecord, Unreadable

_HEAD_BYTES = 200
_HAR = re.compile(
    rb'\{\s*"log"\s*:\s*\{\s*"(?:version"\s*:\s*"1\.\d"|(?:creator|entries|pages|browser)")'
)
_CASSETTE = re.compile(rb'\{\s*(?:"version"\s*:[^,{}]+,\s*)?"interactions"\s*:\s*\[')
_SCALAR = re.compile(rb"[\w.+-]+")

HAR_ENTRIES = (b'"log"', b'"entries"')
CASSETTE_INTERACTIONS = (b'"interactions"',)


class _BrokenError(Exception):
    pass


def archive_at(cursor: Cursor) -> tuple[bytes, ...] | None:
    """The keys that lead to the exchanges, if an archive starts at the cursor."""
    data = cursor.data
    while len(data) < _HEAD_BYTES and b"}" not in data and cursor.fill():
        pass
    if _HAR.match(data, 0, _HEAD_BYTES):
        return HAR_ENTRIES
    return CASSETTE_INTERACTIONS if _CASSETTE.match(data, 0, _HEAD_BYTES) else None


def read_entries(cursor: Cursor, keys: tuple[bytes, ...]) -> Iterator[LogRecord | Unreadable]:
    scanner, indent = Scanner(cursor), cursor.indent
    try:
        yield from _within(cursor, scanner, keys)
    except _BrokenError as error:
        yield Unreadable(error.args[0], TORN)
        if not cursor.at_line_start or cursor.indent > indent:
            scanner.skip_to_next_record(indent)


def _within(
    cursor: Cursor, scanner: Scanner, keys: tuple[bytes, ...]
) -> Iterator[LogRecord | Unreadable]:
    """Walk the object that leads on by `keys`, or, with no key left, the array of entries."""
    cursor.skip(1)
    while (byte := _next_byte(cursor)) not in b"]}":
        if byte == ord(","):
            cursor.skip(1)
        elif not keys:
            line, entry = cursor.line, _value(cursor, scanner)
            yield LogRecord(entry, line) if isinstance(entry, bytes) else entry
        else:
            key = _value(cursor, scanner)
            if _next_byte(cursor) != ord(":"):
                raise _BrokenError(cursor.line)
            cursor.skip(1)
            if _next_byte(cursor) == ord("{" if keys[1:] else "[") and key == keys[0]:
                yield from _within(cursor, scanner, keys[1:])
            else:
                _value(cursor, scanner)
    cursor.skip(1)


def _next_byte(cursor: Cursor) -> int:
    if not cursor.skip_space():
        raise _BrokenError(cursor.line)
    return cursor.data[0]


def _value(cursor: Cursor, scanner: Scanner) -> bytes | Unreadable:
    """Unreadable if it is too long."""
    line = cursor.line
    if cursor.data[0] in b'{["':
        value = scanner.take(skip_excess=True)
        if isinstance(value, Unreadable) and value.reason == TORN:
            raise _BrokenError(line)
        return value
    if size := match_length(_SCALAR, cursor.head(_HEAD_BYTES)):
        return cursor.take(size)
    raise _BrokenError(line)
