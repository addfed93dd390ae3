"""Kafka's record batches as small slices of records, however far they inflate.

A batch of 30 KB can hold 30 MB, as one record or as millions. So it is inflated as it is read, and
no step takes long: a slice may be empty, which only says that there is more to do.
"""

import os
import struct
import threading
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Protocol, TypeAlias

import cramjam

from toolwire_codecs.framing import too_long
from toolwire_workers.kafka.records import (
    MAX_HEADERS,
    Deferred,
    Header,
    KafkaRecord,
    Plain,
    shorten,
)

SLICE_RECORDS, SLICE_BYTES = 1000, 256 << 10
# The records of one slice, and the offset that follows it.
Slice: TypeAlias = tuple[list[KafkaRecord], int]
# Reads an uncompressed batch. Python would take ten times as long.
Decode: TypeAlias = Callable[[bytes], Iterable[KafkaRecord]]
# Records and their size. One of `SLICE_BYTES` or more ends its slice.
_Piece: TypeAlias = tuple[list[KafkaRecord], int]
_Chunks: TypeAlias = Generator[bytes, None, None]

_PLAIN, _GZIP, _SNAPPY, _LZ4, _ZSTD = range(5)
_CODEC_BITS, _APPEND_TIME_BIT = 0x07, 0x08
_HEADER = struct.Struct(">q14xBiqq14xi")
_ATTRIBUTES_AT, _COUNT_AT = 22, 57
_XERIAL = b"\x82SNAPPY\0"
_SNAPPY_RATIO, _LZ4_RATIO = 22, 255  # the most that their formats allow
_USUAL_RATIO = 32
_CHUNK_BYTES, _SKIP_BYTES, _KEPT_BYTES = 64 << 10, 4 << 20, 64 << 10
_ORDINARY_RECORD_BYTES = 1 << 20
# A decoder that needs more memory than one of these sizes waits for a place beside it.
_DECODER_PLACES = ((8 << 20, threading.Semaphore(1)), (2 << 20, threading.Semaphore(4)))

_DAMAGED = "the rest of the record's batch cannot be decoded"
_MANY_HEADERS = f"the record has more than {MAX_HEADERS:,} headers"


class Batch(Protocol):
    """As aiokafka reads it. Iterating would inflate it whole."""

    @property
    def next_offset(self) -> int: ...
    def __iter__(self) -> Iterator[KafkaRecord]: ...


def slices_of(
    batches: Iterable[tuple[Batch, bytes | None]],
    offset: int,
    max_record_bytes: int,
    decode: Decode,
    *,
    may_wait: bool = True,
) -> Iterator[Slice]:
    """The records from `offset` on. Each batch comes with its bytes, or None to pass over it."""
    records: list[KafkaRecord] = []
    size, position = 0, offset
    for batch, data in batches:
        pieces: Iterable[_Piece] | None = () if data is None else None
        if data and len(data) <= SLICE_BYTES and not data[_ATTRIBUTES_AT] & _CODEC_BITS:
            try:  # noqa: SIM105
                pieces = ((list(batch), len(data)),)
            except UnicodeDecodeError:
                pass
        if pieces is None:
            pieces = _Batch(data or b"", decode).pieces(offset, max_record_bytes, may_wait)
        for found, found_size in pieces:
            if found and found[0].offset < offset:
                found = [record for record in found if record.offset >= offset]
            records += found
            size += found_size
            if size >= SLICE_BYTES or len(records) >= SLICE_RECORDS:
                offset = position = max(position, records[-1].offset + 1 if records else 0)
                yield records, position
                records, size = [], 0
        if batch.next_offset > position:
            position = batch.next_offset
    if position > offset:
        yield records, position


class _DamagedError(Exception):
    pass


class _Body:
    """Inflated bytes, read once from front to back."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.buffer, self.at = b"", 0
        self._chunks = chunks
        self._dropped = 0

    @property
    def position(self) -> int:
        return self._dropped + self.at

    def fill(self, size: int) -> None:
        """Buffer `size` bytes, or all that can be inflated: brokers let junk follow the records."""
        if (missing := size - len(self.buffer) + self.at) > 0:
            parts = [self.buffer[self.at :]]
            with suppress(zlib.error, cramjam.DecompressionError, IndexError):
                while missing > 0 and (chunk := next(self._chunks, None)) is not None:
                    parts.append(chunk)
                    missing -= len(chunk)
            self.buffer, self.at, self._dropped = b"".join(parts), 0, self.position

    def take(self, size: int) -> bytes:
        self.fill(size)
        if not 0 <= size <= len(self.buffer) - self.at:
            raise _DamagedError
        self.at += size
        taken = self.buffer[self.at - size : self.at]
        if size > SLICE_BYTES and size > len(self.buffer) - self.at:
            self.buffer, self.at, self._dropped = self.buffer[self.at :], 0, self.position
        return taken

    def number(self) -> int:
        self.fill(10)
        value, self.at = _varint(self.buffer, self.at)
        return value

    def skip(self, size: int) -> Iterator[None]:
        for done in range(0, size, _CHUNK_BYTES):
            self.take(min(_CHUNK_BYTES, size - done))
            if self.position % _SKIP_BYTES < min(_CHUNK_BYTES, size - done):
                yield

    def field(self, most: int) -> Generator[None, None, bytes | None]:
        """The first `most` bytes of a key, a value or a part of a header."""
        if (size := self.number()) < 0:
            return None
        kept = self.take(min(size, most))
        yield from self.skip(size - len(kept))
        return kept


def _varint(buffer: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift, byte in enumerate(buffer[at : at + 10]):
        value |= (byte & 0x7F) << 7 * shift
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1), at + shift + 1
    raise _DamagedError


class _Batch:
    """One that is compressed or large, or that has a header name which is not UTF-8."""

    def __init__(self, batch: bytes, decode: Decode) -> None:
        self._base, attributes, last, self._first_time, self._last_time, self._left = (
            _HEADER.unpack_from(batch)
        )
        self._last_offset = self._base + last
        self._append_time = attributes & _APPEND_TIME_BIT
        self._codec = attributes & _CODEC_BITS
        self._packed = memoryview(batch)[_HEADER.size :]
        self._plain_header = bytearray(batch[:_COUNT_AT])
        self._plain_header[_ATTRIBUTES_AT] &= ~_CODEC_BITS
        self._decode = decode

    def pieces(self, offset: int, limit: int, may_wait: bool) -> Iterator[_Piece]:
        need = _decoder_bytes(self._codec, self._packed) if may_wait else 0
        place = next((place for size, place in _DECODER_PLACES if need > size), None)
        if place and self._is_small():
            place = None
        while place and not place.acquire(blocking=False):
            yield [], SLICE_BYTES
        try:
            with self._inflate() as chunks:
                body = _Body(chunks)
                while self._left > 0:
                    if run := self._small_records(body):
                        yield run
                    else:
                        yield from self._large_record(body, offset, limit)
        except _DamagedError:
            # Its checksum is right, so it would be no better the next time.
            rest = Plain(self._last_offset, self._last_time, None, None, [])
            yield [shorten(rest, 0, len(self._packed), _DAMAGED, any_stream=True)], SLICE_BYTES
        finally:
            if place:
                place.release()

    def _inflate(self) -> closing[_Chunks]:
        return closing(_INFLATERS.get(self._codec, _nothing)(self._packed))

    def _is_small(self) -> bool:
        """Producers declare what their largest batch might need."""
        with self._inflate() as chunks:
            (body := _Body(chunks)).fill(SLICE_BYTES)
        return len(body.buffer) < SLICE_BYTES

    def _small_records(self, body: _Body) -> _Piece | None:
        """Only their lengths are read here."""
        body.fill(SLICE_BYTES + 10)
        buffer, end = body.buffer, body.at
        stop, count, most = min(len(buffer), end + SLICE_BYTES), 0, min(self._left, SLICE_RECORDS)
        while count < most and end + 2 < stop:
            if (low := buffer[end]) < 0x80:
                after = end + 1 + (low >> 1)
            elif (high := buffer[end + 1]) < 0x80:
                after = end + 2 + (high << 6 | (low & 0x7F) >> 1)
            else:
                size, after = _varint(buffer, end)
                after += abs(size)
            if after > stop:
                break
            end, count = after, count + 1
        if not count:
            return None
        self._left -= count
        run = body.take(end - body.at)
        try:
            records = list(self._decode(b"".join((self._plain_header, count.to_bytes(4), run))))
        except UnicodeDecodeError:
            again = _Body(iter((run,)))
            records = [_finish(self._rest(again, *self._start(again))) for _ in range(count)]
        # What comes before the offset is dropped, and must not be dropped for long without a break.
        return records, SLICE_BYTES if self._left else len(run)

    def _large_record(self, body: _Body, first: int, limit: int) -> Iterator[_Piece]:
        self._left -= 1
        end, offset, timestamp = start = self._start(body)
        if offset < first:
            for _ in body.skip(end - body.position):
                yield [], SLICE_BYTES
        elif end - body.position < SLICE_BYTES // 2:
            raise _DamagedError  # or it would have been among the small ones
        elif end - body.position <= max(limit, _ORDINARY_RECORD_BYTES) + SLICE_BYTES:
            deferred = Deferred(offset, timestamp, partial(self._whole, body, *start))
            yield [deferred], SLICE_BYTES
            deferred.settle()
        else:
            reading = self._rest(body, *start, too_large=too_long(limit))
            try:
                while True:
                    next(reading)
                    yield [], SLICE_BYTES
            except StopIteration as done:
                yield [done.value], SLICE_BYTES

    def _start(self, body: _Body) -> tuple[int, int, int]:
        """Where in the body the next record ends, its offset and its timestamp."""
        end = body.number() + body.position
        _attributes, delay, distance = body.take(1), body.number(), body.number()
        timestamp = self._last_time if self._append_time else self._first_time + delay
        return end, self._base + distance, timestamp

    def _whole(self, body: _Body, end: int, offset: int, timestamp: int) -> KafkaRecord:
        try:
            return _finish(self._rest(body, end, offset, timestamp))
        except _DamagedError:
            self._left = 0
            rest = Plain(offset, timestamp, None, None, [])
            return shorten(rest, 0, len(self._packed), _DAMAGED, any_stream=True)

    def _rest(
        self, body: _Body, end: int, offset: int, timestamp: int, too_large: str = ""
    ) -> Generator[None, None, KafkaRecord]:
        size = end - body.position
        most = _KEPT_BYTES if too_large else size
        key = yield from body.field(most)
        value = yield from body.field(most)
        headers: list[Header] = []
        count, most = body.number(), _KEPT_BYTES // 32 if too_large else size
        for _ in range(min(count, MAX_HEADERS)):
            name = yield from body.field(most)
            headers.append(((name or b"").decode(errors="replace"), (yield from body.field(most))))
        yield from body.skip(end - body.position)
        record = Plain(offset, timestamp, key, value, headers)
        if reason := too_large or (_MANY_HEADERS if count > MAX_HEADERS else ""):
            return shorten(record, _KEPT_BYTES, size, reason)
        return record


def _finish(reading: Generator[None, None, KafkaRecord]) -> KafkaRecord:
    try:
        while True:
            next(reading)
    except StopIteration as done:
        record: KafkaRecord = done.value
        return record


def _decoder_bytes(codec: int, packed: memoryview) -> int:
    """What the decoder may hold, as far as the start of its input tells."""
    if codec == _SNAPPY:
        return max(map(len, _snappy_blocks(packed)), default=0) * _SNAPPY_RATIO
    if codec == _LZ4 and len(packed) > 5:
        return _lz4_block_bytes(packed)
    if codec == _ZSTD and len(packed) > 13:
        if not packed[4] & 0x20:
            return 1 << 10 + (packed[5] >> 3)
        return int.from_bytes(packed[5 : 5 + (1 << (packed[4] >> 6))], "little")
    return 0


def _nothing(_: memoryview) -> _Chunks:
    yield from ()


def _plain(packed: memoryview) -> _Chunks:
    for start in range(0, len(packed), _CHUNK_BYTES):
        yield bytes(packed[start : start + _CHUNK_BYTES])


def _gzip(packed: memoryview) -> _Chunks:
    member = zlib.decompressobj(31)
    for data in _plain(packed):
        while (chunk := member.decompress(data, _CHUNK_BYTES)) or member.eof:
            yield chunk
            if member.eof:
                data, member = member.unused_data, zlib.decompressobj(31)
            else:
                data = member.unconsumed_tail


def _snappy_blocks(packed: memoryview) -> Iterator[memoryview]:
    """Java frames its blocks, and librdkafka writes a single bare one."""
    if packed[:8] != _XERIAL:
        yield packed
        return
    start = 16
    while start < len(packed):
        end = start + 4 + int.from_bytes(packed[start : start + 4])
        yield packed[start + 4 : end]
        start = end


def _snappy(packed: memoryview) -> _Chunks:
    for block in _snappy_blocks(packed):
        if cramjam.snappy.decompress_raw_len(block) > len(block) * _SNAPPY_RATIO:
            return
        yield from _plain(memoryview(cramjam.snappy.decompress_raw(block)))


def _lz4_block_bytes(packed: memoryview) -> int:
    return min(1 << 8 + 2 * (packed[5] >> 4 & 7), _LZ4_RATIO * len(packed))


def _lz4(packed: memoryview) -> _Chunks:
    """One frame. Kafka admits only blocks that do not refer to each other."""
    flags, room = packed[4], bytearray(_lz4_block_bytes(packed))
    start, checksum = 15 if flags & 0x08 else 7, 4 if flags & 0x10 else 0
    while word := int.from_bytes(packed[start : start + 4], "little"):
        block = packed[start + 4 : start + 4 + (word & 0x7FFFFFFF)]
        start += 4 + len(block) + checksum
        if not word >> 31:
            block = memoryview(room)[: cramjam.lz4.decompress_block_into(block, room, len(room))]
        yield from _plain(block)


def _zstd(packed: memoryview) -> _Chunks:
    """cramjam inflates all of it in one call, so a large batch is held back by a pipe."""
    for size in (min(_USUAL_RATIO * len(packed), SLICE_BYTES), SLICE_BYTES):
        room = bytearray(size)
        with suppress(cramjam.DecompressionError):
            del room[cramjam.zstd.decompress_into(packed, room) :]
            yield bytes(room)
            return
    del room

    def inflate(sinks: list[cramjam.File]) -> None:
        # It fails when the reader has had enough. Dropping the sink is what closes it.
        with suppress(cramjam.DecompressionError):
            cramjam.zstd.decompress_into(packed, sinks.pop())

    reading, writing = os.pipe()
    with open(reading, "rb", 0) as pipe:
        with open(writing, "wb", 0):
            sinks = [cramjam.File(f"/dev/fd/{writing}", read=False)]
        threading.Thread(target=inflate, args=(sinks,), name="zstd", daemon=True).start()
        yield from iter(partial(pipe.read, _CHUNK_BYTES), b"")


_INFLATERS = {_PLAIN: _plain, _GZIP: _gzip, _SNAPPY: _snappy, _LZ4: _lz4, _ZSTD: _zstd}
