"""Kafka records in a file: the output of `toolwire record` and of `kcat -J`."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

import msgspec
from msgspec import Raw, Struct, structs

from toolwire_codecs.json.raw import NULL, decode_tolerantly, items, members, text_of
from toolwire_codecs.records import UnreadableError, describe, salvage_stream
from toolwire_workers.files.records import KafkaOrigin, LogValue, Unreadable
from toolwire_workers.kafka.records import KEYLESS_HEADER, SHORTENED_HEADER, Header, labels_of

KCAT_REMARK = re.compile(rb"% Reached end of topic [^{]*")  # from its standard error

_KCAT_KEYS = {"partition", "offset", "payload"}
_SHORTENED = "this dead letter was shortened; record it from the topic that it came from"


class _Binary(Struct):
    """Bytes that are not UTF-8."""

    base64: bytes


_Text: TypeAlias = str | _Binary | None


class _Recorded(Struct, kw_only=True):
    """A line of a recorded log, format 1. Every byte is kept."""

    toolwire_log: Literal[1]
    topic: str
    partition: int
    offset: int
    timestamp: int | None = None
    key: _Text = None
    headers: list[tuple[str, _Text]] = []
    value: _Text


_encode = msgspec.json.Encoder().encode
_decode_recorded = msgspec.json.Decoder(_Recorded).decode


def encode_recorded(
    topic: str,
    partition: int,
    offset: int,
    timestamp: int | None,
    key: bytes | None,
    headers: Iterable[tuple[str, bytes | None]],
    value: bytes | None,
) -> bytes:
    """One line of the log, without its line end."""
    return _encode(
        _Recorded(
            toolwire_log=1,
            topic=topic,
            partition=partition,
            offset=offset,
            timestamp=timestamp,
            key=_as_text(key),
            headers=[(name, _as_text(content)) for name, content in headers],
            value=_as_text(value),
        )
    )


def _as_bytes(text: _Text) -> bytes | None:
    if isinstance(text, _Binary):
        return text.base64
    return None if text is None else text.encode()


def _as_text(data: bytes | None) -> _Text:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return _Binary(data or b"")


class _Kcat(Struct):
    partition: int
    payload: Raw
    key: Raw = NULL
    topic: str = ""
    ts: int | None = None
    # Names and values in one flat list; or, by name, a value or a list of them.
    headers: list[Raw] | dict[str, Raw] | None = None


_KCAT = msgspec.json.Decoder(_Kcat)


def read_dumped(value: bytes, line: int) -> LogValue | Unreadable | None:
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


def _recorded(value: bytes, line: int) -> LogValue | Unreadable:
    dump = _decode_recorded(value)
    headers = [(name, _as_bytes(content)) for name, content in dump.headers]
    origin = KafkaOrigin(dump.topic, dump.partition, dump.timestamp, _as_bytes(dump.key), headers)
    return labelled_value(_as_bytes(dump.value) or b"", line, origin)


def _kcat(value: bytes, line: int) -> LogValue | Unreadable:
    dump = decode_tolerantly(_KCAT, value)
    time = dump.ts if dump.ts and dump.ts > 0 else None
    origin = KafkaOrigin(dump.topic, dump.partition, time, text_of(dump.key), _kcat_headers(dump))
    return labelled_value(text_of(dump.payload) or b"", line, origin)


def _kcat_headers(dump: _Kcat) -> list[Header]:
    if isinstance(dump.headers, dict):
        return [
            (name, text_of(content))
            for name, given in dump.headers.items()
            for content in (items(given) if bytes(given).startswith(b"[") else [given])
        ]
    texts = [text_of(item) for item in dump.headers or ()]
    names = ((name or b"").decode(errors="replace") for name in texts[::2])
    return list(zip(names, texts[1::2], strict=True))


def labelled_value(value: bytes, line: int, origin: KafkaOrigin) -> LogValue | Unreadable:
    """Name and number the record as a worker would."""
    if any(name == KEYLESS_HEADER for name, _ in origin.headers):
        headers = [header for header in origin.headers if header[0] != KEYLESS_HEADER]
        origin = structs.replace(origin, key=None, headers=headers)
    try:
        stream, seq = labels_of(origin.key, origin.headers)
        if any(name == SHORTENED_HEADER for name, _ in origin.headers):
            raise UnreadableError(_SHORTENED, salvage_stream(value) or stream)
    except UnreadableError as error:
        return Unreadable(line, str(error), error.streams, bool(error.streams), origin)
    return LogValue(value, line, stream, seq, origin)
