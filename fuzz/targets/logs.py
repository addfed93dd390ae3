"""Any file is read alike however it arrives, JSON keeps its values, and damage does not spread."""

import gzip
import re
from collections.abc import Iterable
from contextlib import suppress

from fuzz import reference
from fuzz.envelopes import checked_envelopes
from toolwire.outputs import Emitted
from toolwire_codecs.records import UnreadableError
from toolwire_workers.engine_options import EngineOptions, load_setup
from toolwire_workers.files.logs import LogReader
from toolwire_workers.files.pick import Picker
from toolwire_workers.files.records import LogItem, LogValue, Unreadable
from toolwire_workers.replay import Replay, Result

_SETUP = load_setup(EngineOptions())
_PICKER = Picker(["stream=/id", "data=/response/body", "tools=/request/0", "ts=/at", "seq=/n"])
_PLAIN_TEXT = re.compile(rb"[\t\n -~]{4}")
# These hold other records, or are passed over on purpose.
_CONTAINER = re.compile(rb'"log"|interactions|"payload"|"toolwire_log"|HTTP/')
_LAST = b'{"last":true}'


def check(data: bytes) -> None:
    records = _read(data)
    in_pieces = _read(data, step=1 + len(data) % 5 + len(data) // 50)
    if in_pieces != records:  # how much of a damaged block is lost depends on the reads
        assert all(_is_damaged(each[-1]) for each in (records, in_pieces)), "the cuts mattered"
    assert all(len(r.value) <= 1100 for r in _read(data, limit=500) if isinstance(r, LogValue))

    results = _replayed(LogReader().parse([data]))
    checked_envelopes(results, _SETUP.settings.max_envelope_bytes)
    in_bulk = _replayed(LogReader(in_bulk=True).parse([data]))
    assert _envelopes(in_bulk) == _envelopes(results), "reading in bulk mattered"
    for record in records[:3]:
        if isinstance(record, LogValue):
            _check_pick(record.value)

    if _PLAIN_TEXT.match(data) and not data.startswith((b"BZh", b"PK")):
        assert _read(gzip.compress(data, 1)) == records, "gzip mattered"
        if not _CONTAINER.search(data):
            _check_values(data, records)
            last = _read(data + b"\n" + _LAST + b"\n")[
                -3:
            ]  # an open SSE event or array ends after it
            values = [record.value for record in last if isinstance(record, LogValue)]
            assert _LAST in values, "a later line was swallowed"


def _is_damaged(last: LogValue | Unreadable) -> bool:
    return isinstance(last, Unreadable) and last.reason.startswith(("the gzip", "the UTF-"))


def _read(data: bytes, step: int = 1 << 20, limit: int = 1 << 20) -> list[LogValue | Unreadable]:
    chunks = (data[start : start + step] for start in range(0, len(data), step))
    return [
        item for item in LogReader(limit).parse(chunks) if isinstance(item, LogValue | Unreadable)
    ]


def _replayed(items: Iterable[LogItem]) -> list[Result]:
    run = Replay(_SETUP)
    return [result for batch in run.play("log", items) for result in batch] + run.close()


def _check_values(data: bytes, records: list[LogValue | Unreadable]) -> None:
    """One object, an array of objects, or an object a line."""
    expected = reference.parse(data)
    if expected is reference.REFUSED:
        expected = [reference.parse(line) for line in data.splitlines() if line.strip(b" \t")]
    expected = expected if isinstance(expected, list) else [expected]
    if all(isinstance(event, dict) for event in expected):
        got = [reference.parse(r.value) if isinstance(r, LogValue) else r for r in records]
        assert reference.same(got, expected), "good JSON was misread"


def _envelopes(results: list[Result]) -> list[bytes]:
    return [result.encoded for result in results if isinstance(result, Emitted)]


def _check_pick(value: bytes) -> None:
    with suppress(UnreadableError):
        data, record = reference.parse(bytes(_PICKER.read(value).data)), reference.parse(value)
        response = record.get("response") if isinstance(record, dict) else None
        if isinstance(response, dict) and isinstance(body := response.get("body"), dict | list):
            assert data is reference.REFUSED or reference.same(data, body)
