"""Fetched bytes to the batches that a `read_committed` consumer sees."""

import struct
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

from aiokafka import ConsumerRecord, errors
from aiokafka.consumer.fetcher import FetchResult
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.default_records import DefaultRecordBatch

from toolwire_codecs.limits import MAX_RECORD_BYTES
from toolwire_workers.kafka.inflating import Batch, slices_of
from toolwire_workers.kafka.records import KafkaRecord

_TRANSACTION_BITS = 0x30
_START = struct.Struct(">8xi4xb")  # a batch's length after its first 12 bytes, and its format


def committed_slices(
    data: bytes, aborted: Sequence[tuple[int, int]], offset: int, max_record_bytes: int
) -> Iterator[tuple[list[KafkaRecord], int]]:
    """Slices of the records from `offset` on, each with the offset that follows it."""
    batches = _committed_batches(data, aborted)
    return slices_of(batches, offset, max_record_bytes, DefaultRecordBatch)


class BoundedFetches(OrderedDict[Any, Any]):
    """Takes the place of a consumer's fetched batches, which it would inflate whole."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self._send, client.send = client.send, self._send_and_keep
        self._data: dict[tuple[str, int], bytes] = {}

    async def _send_and_keep(self, node: int, request: Any, **options: Any) -> Any:
        reply = await self._send(node, request, **options)
        if isinstance(request, FetchRequest):
            self._data = {(topic, p[0]): p[-1] for topic, parts in reply.topics for p in parts}
        return reply

    def __setitem__(self, partition: Any, result: Any) -> None:
        if isinstance(result, FetchResult):
            fetched = result._partition_records
            fetched._records = None
            fetched._records_iterator = _consumer_records(fetched, self._data.pop(partition))
        super().__setitem__(partition, result)


def _consumer_records(fetched: Any, data: bytes) -> Iterator[ConsumerRecord]:
    """A consumer finishes one partition's fetch before the next, so none needs to wait."""
    batches = _committed_batches(data, fetched._aborted_transactions)
    offset = fetched.next_fetch_offset
    slices = slices_of(batches, offset, MAX_RECORD_BYTES, DefaultRecordBatch, may_wait=False)
    for records, after in slices:
        for each in records:
            fetched.next_fetch_offset = each.offset + 1
            key, value, headers = each.key, each.value, tuple(each.headers)
            yield ConsumerRecord(
                *fetched._tp, each.offset, each.timestamp, 0, key, value, None, -1, -1, headers
            )
        fetched.next_fetch_offset = after


def _committed_batches(
    data: bytes, aborted: Sequence[tuple[int, int]]
) -> Iterator[tuple[Batch, bytes | None]]:
    """Each batch with its bytes, or with None if it is a marker or was aborted.

    `aborted` holds the producer and first offset of each aborted transaction in `data`.
    """
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    start = 0
    while start + _START.size <= len(data):
        length, version = _START.unpack_from(data, start)
        if version < 2:
            raise errors.KafkaError("its records are in the format of Kafka 0.10 or earlier")
        if start + 12 + length > len(data):
            return  # a fetch may end within a batch
        batch = DefaultRecordBatch(packed := data[start : start + 12 + length])
        start += len(packed)
        if not batch.validate_crc():
            raise errors.CorruptRecordException(
                f"the batch at offset {batch.base_offset} is damaged"
            )
        position, is_data = batch.next_offset, True
        if batch.attributes & _TRANSACTION_BITS:
            while upcoming and upcoming[-1][1] < position:
                aborting.add(upcoming.pop()[0])
            is_data = not batch.is_control_batch and batch.producer_id not in aborting
            markers = batch if batch.is_control_batch else ()
            if any(ControlRecord.parse(marker.key) == ABORT_MARKER for marker in markers):
                aborting.discard(batch.producer_id)
        yield batch, packed if is_data else None
