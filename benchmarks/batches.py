"""Record batches that inflate to much more than a producer would ever hold."""

import gzip
import struct
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import cramjam
from aiokafka import AIOKafkaClient, codec
from aiokafka.errors import for_code
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.util import calc_crc32c, encode_varint

CODECS: dict[str, tuple[int, Callable[[bytes], Any]]] = {
    "none": (0, bytes),
    "gzip": (1, lambda body: gzip.compress(body, 6)),
    "snappy": (2, codec.snappy_encode),
    "bare snappy": (2, cramjam.snappy.compress_raw),
    "lz4": (3, lambda body: codec.lz4_encode(body, 1)),
    "zstd": (4, codec.zstd_encode),
}


def _varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


def _field(data: bytes | None) -> bytes:
    return _varint(-1) if data is None else _varint(len(data)) + data


def encode_records(records: Sequence[tuple[Any, ...]]) -> bytes:
    """Each is a key, a value and perhaps headers, whose names are bytes."""
    parts = []
    for distance, (key, value, *headers) in enumerate(records):
        fields = [_field(part) for header in headers for part in header]
        rest = b"".join([_field(key), _field(value), _varint(len(headers)), *fields])
        start = b"\0\0" + _varint(distance)
        parts += [_varint(len(start) + len(rest)), start, rest]
    return b"".join(parts)


def packed_batch(number: int, packed: bytes, count: int, base: int = 0) -> bytes:
    now = time.time_ns() // 1_000_000
    checked = struct.pack(">hiqqqhii", number, count - 1, now, now, -1, -1, -1, count) + packed
    return struct.pack(">qiibI", base, len(checked) + 9, -1, 2, calc_crc32c(checked)) + checked


def batch_of(compression: str, records: Sequence[tuple[Any, ...]], base: int = 0) -> bytes:
    number, compress = CODECS[compression]
    packed = bytes(compress(encode_records(records)))
    return packed_batch(number, packed, len(records), base)


async def send_batches(
    address: str, topic: str, batches: Iterable[bytes], partition: int = 0
) -> None:
    client = AIOKafkaClient(bootstrap_servers=address, request_timeout_ms=120_000)
    await client.bootstrap()
    try:
        for batch in batches:
            request = ProduceRequest(None, -1, 120_000, [(topic, [(partition, batch)])])
            response = await client.send(client.get_random_node(), request)
            if code := response.topics[0][1][0][1]:
                raise for_code(code)
    finally:
        await client.close()
