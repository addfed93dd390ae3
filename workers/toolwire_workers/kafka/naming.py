"""Which stream a record belongs to, for those who route or select records without an engine."""

import json
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from toolwire_workers.files.kafka_dumps import STREAM_HEADER
from toolwire_workers.kafka.records import Header


class _Wrapped(Struct):
    stream: str


_decode = msgspec.json.Decoder(_Wrapped).decode


def wrapped_stream(value: bytes | None) -> str | None:
    if not value or b'"stream"' not in value:
        return None
    try:
        try:
            return _decode(value).stream
        except msgspec.ValidationError:
            return None
        except msgspec.DecodeError:
            # msgspec refuses half a surrogate pair, whose other half is in the next record.
            return msgspec.convert(json.loads(value), _Wrapped).stream
    except (ValueError, RecursionError):
        return None


def stream_of(value: bytes | None, key: bytes | None, headers: Sequence[Header]) -> str | None:
    name = dict(headers).get(STREAM_HEADER) or key
    return wrapped_stream(value) or (name.decode(errors="backslashreplace") if name else None)
