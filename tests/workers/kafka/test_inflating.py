"""However far a batch inflates, little of it is held, and its sound records are read."""

import gzip
import os
import threading
import tracemalloc

import cramjam
import pytest
from aiokafka.record.default_records import DefaultRecordBatch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.batches import CODECS, batch_of, encode_records, packed_batch
from tests.support.kafka_flows import eventually
from toolwire_workers.kafka.inflating import SLICE_BYTES, SLICE_RECORDS, slices_of
from toolwire_workers.kafka.records import Deferred, Shortened

LIMIT = 2 << 20
COMPRESSED = [name for name in CODECS if name != "none"]


def slices(batches, offset=0):
    pairs = [(DefaultRecordBatch(batch), batch) for batch in batches]
    return slices_of(pairs, offset, LIMIT, DefaultRecordBatch)


def read(batches, offset=0):
    return [record for records, _ in slices(batches, offset) for record in records]


def fields(records):
    return [(r.offset, r.timestamp, r.key, r.value, list(r.headers)) for r in records]


@settings(max_examples=40, deadline=None)
@given(
    compression=st.sampled_from(sorted(CODECS)),
    sizes=st.lists(st.sampled_from([None, 0, 60, 9000, 100_000, SLICE_BYTES, 600_000]), min_size=1),
    first=st.integers(0, 3),
)
def test_records_are_those_that_aiokafka_reads(compression, sizes, first):
    records = [
        (b"k%d" % n, (size and (b"%d," % n * size)[:size]) or None, (b"h", b"v"), (b"h", None))
        for n, size in enumerate(sizes[:8])
    ]
    batches = [batch_of(compression, records, base) for base in (0, len(records))]
    expected = [record for batch in batches for record in DefaultRecordBatch(batch)]
    assert fields(read(batches, first)) == fields(expected[first:])


@pytest.mark.parametrize("compression", COMPRESSED)
def test_a_huge_record_is_never_held_and_its_neighbours_are_read(compression):
    huge = (b"big", b"x" * (40 << 20), (b"junk", b"j" * 100_000), (b"toolwire-seq", b"7"))
    batch = batch_of(compression, [(b"a", b"1"), huge, (b"b", b"2")])
    tracemalloc.start()
    try:
        before, cut, after = read([batch])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 << 20
    assert (before.value, after.value, cut.offset, cut.key) == (b"1", b"2", 1, b"big")
    assert "max_record_bytes" in cut.reason and cut.value.startswith(b"xxx")
    headers = dict(cut.headers)
    assert headers["toolwire-seq"] == b"7" and int(headers["toolwire-shortened"]) > 40 << 20
    assert sum(not records for records, _ in slices([batch])) >= 8, "it is skipped in steps"


@pytest.mark.parametrize("compression", sorted(CODECS))
def test_many_records_come_in_small_slices_from_any_offset(compression):
    batches = [batch_of(compression, [(None, b"{}")] * 30_000, base) for base in (0, 30_000)]
    position = 12_345
    for records, after in slices(batches, position):
        assert [record.offset for record in records] == list(range(position, after))
        assert len(records) < 2 * SLICE_RECORDS
        position = after
    assert position == 60_000


def test_a_large_record_is_inflated_only_when_it_is_used():
    reading = slices([batch_of("gzip", [(b"k", b"x" * LIMIT), (b"k", b"after")])])
    tracemalloc.start()
    try:
        (deferred,), _ = next(reading)
        waiting = tracemalloc.get_traced_memory()[0]
        assert isinstance(deferred, Deferred) and len(deferred.take().value) == LIMIT
        assert max(waiting, tracemalloc.get_traced_memory()[0]) < LIMIT // 2
    finally:
        tracemalloc.stop()
    assert next(reading)[0][0].value == b"after"


def test_a_record_that_is_all_headers_is_shortened():
    (record,) = read([batch_of("zstd", [(b"k", b"{}", *[(b"", None)] * 200_000)])])
    assert "headers" in record.take().reason


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_header_name_that_is_not_utf8(compression):
    batch = batch_of(compression, [(b"k", b"1", (b"\xff", b"v")), (b"k", b"2")])
    assert [(r.value, list(r.headers)) for r in read([batch])] == [
        (b"1", [("\ufffd", b"v")]),
        (b"2", []),
    ]


@pytest.mark.parametrize(
    ("number", "compress"),
    [
        (1, lambda body: gzip.compress(body[:99]) + gzip.compress(body[99:]) + b"junk"),
        (3, cramjam.lz4.Compressor),
        (4, lambda body: b"".join(map(cramjam.zstd.compress, (body[:99], body[99:])))),
    ],
)
def test_other_framings(number, compress):
    values = [os.urandom(50_000), b"x" * 200_000] * 3
    body = encode_records([(None, value) for value in values])
    if compress is cramjam.lz4.Compressor:
        compressor = compress(content_checksum=True, block_linked=False)
        compressor.compress(body)
        packed = compressor.finish()
    else:
        packed = compress(body)
    assert [record.value for record in read([packed_batch(number, bytes(packed), 6)])] == values


@pytest.mark.parametrize("compression", COMPRESSED)
def test_a_batch_that_cannot_be_inflated_is_reported_and_passed(compression):
    number, compress = CODECS[compression]
    packed = bytes(compress(encode_records([(b"k", os.urandom(1000))] * 3)))[:500]
    lost, after = read([packed_batch(number, packed, 3), batch_of("none", [(b"k", b"v")], 3)])
    assert isinstance(lost, Shortened) and lost.any_stream and after.value == b"v"


def test_decoders_that_need_much_memory_take_turns_and_leave_nothing_behind():
    body = encode_records([(b"k", b"x" * 100_000)] * 100)
    batch = packed_batch(4, bytes(cramjam.zstd.compress(body, level=20)), 100)
    small = packed_batch(4, bytes(cramjam.zstd.compress(encode_records([(b"k", b"v")]), 20)), 1)
    first, second = slices([batch]), slices([batch])
    assert next(first)[0] and next(second) == next(second) == ([], 0)
    assert next(slices([small]))[0], "a small batch never waits"
    del first
    assert sum(len(records) for records, _ in second) == 100
    eventually(lambda: all(thread.name != "zstd" for thread in threading.enumerate()))
