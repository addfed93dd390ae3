"""A recorded Kafka log, format 1: one JSON line per record, with every byte kept."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct


class Binary(Struct):
    """Bytes that are not UTF-8."""

    base64: bytes


Text: TypeAlias = str | Binary | None


class Recorded(Struct, kw_only=True):
    toolwire_log: Literal[1]
    topic: str
    partition: int
    offset: int
    timestamp: int | None = None
    key: Text = None
    headers: list[tuple[str, Text]] = []
    value: Text


_encode = msgspec.json.Encoder().encode
decode_recorded = msgspec.json.Decoder(Recorded).decode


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
        Recorded(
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


def as_bytes(text: Text) -> bytes | None:
    if isinstance(text, Binary):
        return text.base64
    return None if text is None else text.encode()


def _as_text(data: bytes | None) -> Text:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return Binary(data or b"")
