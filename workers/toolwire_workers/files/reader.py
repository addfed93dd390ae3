"""Reading a log of any form, in constant memory."""

import re
from collections.abc import Callable, Iterable, Iterator

from toolwire_workers.files.cursor import Cursor
from toolwire_workers.files.encodings import as_text, read_chunks
from toolwire_workers.files.exchanges import Exchange, Exchanges, from_cassette, from_har
from toolwire_workers.files.json_archives import HAR_ENTRIES, archive_at, read_entries
from toolwire_workers.files.records import (
    MAX_RECORD_BYTES,
    LogRecord,
    Piece,
    Unreadable,
    one_by_one,
)
from toolwire_workers.files.text_forms import TextForms

_YAML_STARTS = (b"interactions:", b"version:", b"---", b"%YAML", b"#")
_YAML_CASSETTE = re.compile(rb"(?:(?:[#%].*|---.*|version:.*|[ \t]*)\n)*interactions:")
_YAML_HEAD_BYTES = 4096


class LogReader:
    """Reads the logs of one run. `on_read` is told the size of each read from a file."""

    def __init__(
        self,
        max_record_bytes: int = MAX_RECORD_BYTES,
        on_read: Callable[[int], None] | None = None,
    ) -> None:
        self._limit = max_record_bytes
        self._on_read = on_read
        self._exchanges = Exchanges(max_record_bytes)

    def read(self, path: str) -> Iterator[Piece]:
        return self.parse(read_chunks(path, self._on_read))

    def parse(self, chunks: Iterable[bytes]) -> Iterator[Piece]:
        cursor = Cursor(as_text(chunks), self._limit)
        if _is_yaml_cassette(cursor):
            from toolwire_workers.files.yaml_cassettes import read_interactions

            yield from self._streams(read_interactions(cursor), from_cassette)
        forms = TextForms(cursor)
        while cursor.skip_space():
            if cursor.data[0] == ord("{") and (keys := archive_at(cursor)):
                convert = from_har if keys == HAR_ENTRIES else from_cassette
                yield from self._streams(read_entries(cursor, keys), convert)
            else:
                yield from forms.step()
        yield from forms.finish()

    def _streams(
        self, entries: Iterable[LogRecord | Unreadable], convert: Callable[[bytes, int], Exchange]
    ) -> Iterator[Piece]:
        for entry in entries:
            if isinstance(entry, Unreadable):
                yield entry
                continue
            try:
                exchange = convert(entry.value, entry.line)
            except ValueError:
                yield Unreadable(entry.line, "the recorded request or response is damaged")
            else:
                yield from self._exchanges.read(exchange)


def read_log(
    path: str, max_record_bytes: int = MAX_RECORD_BYTES
) -> Iterator[LogRecord | Unreadable]:
    """Each record of a file, or of standard input for `-`. Bad input never raises."""
    return one_by_one(LogReader(max_record_bytes).read(path))


def _is_yaml_cassette(cursor: Cursor) -> bool:
    if not cursor.skip_space() or not any(map(cursor.starts_with, _YAML_STARTS)):
        return False
    cursor.need(_YAML_HEAD_BYTES)
    return _YAML_CASSETTE.match(cursor.data, 0, _YAML_HEAD_BYTES) is not None
