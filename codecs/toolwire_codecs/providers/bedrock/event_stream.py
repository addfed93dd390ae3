"""Bedrock's binary framing (`application/vnd.amazon.eventstream`), turned into JSON events.

A frame is: total length, headers' length, a checksum of those two, headers, payload, a checksum.
"""

import struct
from collections.abc import Iterable, Iterator
from zlib import crc32

import msgspec

PRELUDE_BYTES = 12

_MAX_FRAME_BYTES = 25 * 1024 * 1024
_FIXED_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class FrameError(ValueError):
    """A frame is cut off or damaged, so no later one can be found."""


def starts_with_frame(data: bytes | bytearray) -> bool:
    return len(data) >= PRELUDE_BYTES and crc32(data[:8]) == int.from_bytes(data[8:12])


def events(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each frame as the SDKs present it: `{"contentBlockDelta": {...}}`."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= PRELUDE_BYTES:
            size, headers_size = struct.unpack_from(">II", pending)
            if not starts_with_frame(pending) or not headers_size + 16 <= size <= _MAX_FRAME_BYTES:
                raise FrameError("a frame of the binary event stream is damaged")
            if len(pending) < size:
                break
            frame = bytes(pending[:size])
            del pending[:size]
            yield _event(frame, PRELUDE_BYTES + headers_size)
    if pending:
        raise FrameError("the binary event stream is cut off")


def _event(frame: bytes, payload_start: int) -> bytes:
    try:
        if crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
            raise ValueError("wrong checksum")
        headers = _text_headers(frame[PRELUDE_BYTES:payload_start])
        payload = frame[payload_start:-4].strip() or b"{}"
        kind = headers.get(b":event-type") or headers.get(b":exception-type")
        name = kind.decode() if kind else "modelStreamErrorException"
        return msgspec.json.encode({name: msgspec.Raw(payload)})
    except (ValueError, IndexError, RecursionError):
        raise FrameError("a frame of the binary event stream is damaged") from None


def _text_headers(data: bytes) -> dict[bytes, bytes]:
    headers = {}
    position = 0
    while position < len(data):
        name_end = position + 1 + data[position]
        name, kind = data[position + 1 : name_end], data[name_end]
        if kind in _FIXED_VALUE_BYTES:
            position = name_end + 1 + _FIXED_VALUE_BYTES[kind]
        else:
            start = name_end + 3
            position = start + int.from_bytes(data[name_end + 1 : start])
            headers[name] = data[start:position]
    return headers
