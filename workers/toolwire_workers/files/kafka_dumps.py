"""Kafka records in a file: the output of `toolwire record` and of `kcat -J`."""

import msgspec
from msgspec import Raw, Struct

from toolwire_codecs.json.raw import decode_tolerantly
from toolwire_codecs.records import describe
from toolwire_workers.files.recording import as_bytes, decode_recorded
from toolwire_workers.files.records import Headers, LogRecord, Unreadable
from toolwire_workers.files.unpacking import items, members, text_of

STREAM_HEADER = "toolwire-stream"
SEQ_HEADER = "toolwire-seq"

_KCAT_KEYS = {"partition", "offset", "payload"}


class _Kcat(Struct):
    partition: int
    payload: Raw
    key: Raw = Raw(b"null")
    topic: str = ""
    ts: int | None = None
    # Names and values in one flat list; or, by name, a value or a list of them.
    headers: list[Raw] | dict[str, Raw] | None = None


_KCAT = msgspec.json.Decoder(_Kcat)


def read_dumped(value: bytes, line: int) -> LogRecord | Unreadable | None:
    """The Kafka record in a line of a dump, or None if the line is something else."""
    if b'"toolwire_log"' not in value and b'"payload"' not in value:
        return None
    try:
        if value.startswith(b'{"toolwire_log":1,'):
            return _recorded(value, line)
        fields = members(value)
        if "toolwire_log" not in fields:
            return _kcat(value, line) if fields.keys() >= _KCAT_KEYS else None
        if bytes(fields["toolwire_log"]) != b"1":
            return Unreadable(line, "the recorded log is not in format 1; upgrade toolwire")
        return _recorded(value, line)
    except msgspec.ValidationError as error:
        return Unreadable(line, f"the dumped Kafka record is malformed: {describe(error)}")
    except (ValueError, RecursionError):
        return Unreadable(line, "the line is not valid JSON, or not a whole Kafka record")


def _recorded(value: bytes, line: int) -> LogRecord | Unreadable:
    dump = decode_recorded(value)
    headers = tuple((name, as_bytes(content)) for name, content in dump.headers)
    record = LogRecord(as_bytes(dump.value) or b"", line, headers=headers, topic=dump.topic)
    record.time, record.partition = dump.timestamp, dump.partition
    return _named(record, as_bytes(dump.key))


def _kcat(value: bytes, line: int) -> LogRecord | Unreadable:
    dump = decode_tolerantly(_KCAT, value)
    headers = _kcat_headers(dump)
    record = LogRecord(text_of(dump.payload) or b"", line, headers=headers, topic=dump.topic)
    record.time = dump.ts if dump.ts and dump.ts > 0 else None
    record.partition = dump.partition
    return _named(record, text_of(dump.key))


def _kcat_headers(dump: _Kcat) -> Headers:
    if isinstance(dump.headers, dict):
        return tuple(
            (name, text_of(content))
            for name, given in dump.headers.items()
            for content in (items(given) if bytes(given).startswith(b"[") else [given])
        )
    texts = [text_of(item) for item in dump.headers or ()]
    names = ((name or b"").decode(errors="replace") for name in texts[::2])
    return tuple(zip(names, texts[1::2], strict=True))


def _named(record: LogRecord, key: bytes | None) -> LogRecord | Unreadable:
    """Name and number the record as a worker would."""
    headers = dict(record.headers)
    name, seq = headers.get(STREAM_HEADER) or key, headers.get(SEQ_HEADER)
    record.stream = name.decode(errors="backslashreplace") if name else None
    if name != key or not (key and key.isascii()):
        record.key = key
    if seq is None:
        return record
    if seq.isdigit() and len(seq) < 19:
        record.seq = int(seq)
        return record
    return record.unreadable(f"the header {SEQ_HEADER} is not a whole number")
