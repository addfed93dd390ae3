"""Fetched bytes to the batches that a `read_committed` consumer sees."""

from collections.abc import Iterator, Sequence

from aiokafka import errors
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.legacy_records import LegacyRecordBatch
from aiokafka.record.memory_records import MemoryRecords

from toolwire_workers.kafka.inflating import slices_of, split_batches
from toolwire_workers.kafka.records import KafkaRecord

_TRANSACTION_BITS = 0x30


def committed_slices(
    data: bytes, aborted: Sequence[tuple[int, int]], offset: int, max_record_bytes: int
) -> Iterator[tuple[list[KafkaRecord], int]]:
    """Slices of the records from `offset` on, each with the offset that follows it."""
    batches = _committed_batches(data, aborted)
    return slices_of(batches, offset, max_record_bytes, DefaultRecordBatch)


def _committed_batches(
    data: bytes, aborted: Sequence[tuple[int, int]]
) -> Iterator[tuple[bytes | None, int]]:
    """Each batch, or None if it is a marker or was aborted, with the offset that follows it.

    `aborted` holds the producer and first offset of each aborted transaction in `data`.
    """
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    batches = iter(MemoryRecords(data).next_batch, None)
    for batch, packed in zip(batches, split_batches(data), strict=False):
        if not batch.validate_crc():
            raise errors.CorruptRecordException(
                f"the batch at offset {batch.base_offset} is damaged"
            )
        if type(batch) is LegacyRecordBatch:
            raise errors.KafkaError("its records are in the format of Kafka 0.10 or earlier")
        position, is_data = batch.next_offset, True
        if batch.attributes & _TRANSACTION_BITS:
            while upcoming and upcoming[-1][1] < position:
                aborting.add(upcoming.pop()[0])
            is_data = not batch.is_control_batch and batch.producer_id not in aborting
            markers = batch if batch.is_control_batch else ()
            if any(ControlRecord.parse(marker.key) == ABORT_MARKER for marker in markers):
                aborting.discard(batch.producer_id)
        yield packed if is_data else None, position
