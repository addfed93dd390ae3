"""Kafka records into the engine. This loop runs for every record, so it does little."""

from collections.abc import Callable, Iterator, Sequence

from toolwire.engine import NO_TIME, Engine, Input
from toolwire_codecs.records import UnreadableError, read_record, salvage_stream
from toolwire_workers.files.pick import Picker
from toolwire_workers.kafka.records import Deferred, KafkaRecord, Shortened, held_size, labels_of

_UNUSUAL = frozenset((Deferred, Shortened))
# Reading the clock would cost a small record too much, so it is read after this much input.
_UNTIMED_BYTES, _RECORD_BYTES = 4096, 200
_USUAL_LABEL_BYTES = 1024


def end_due(engine: Engine, now: int, is_over: Callable[[], bool]) -> bool:
    """End the streams that are due, one at a time. False: the time slice was over first."""
    while now >= engine.due_at and engine.end_next(now):
        if is_over():
            return False
    return True


def feed_records(
    engine: Engine,
    picker: Picker | None,
    records: Sequence[KafkaRecord],
    latest: int,
    is_over: Callable[[], bool],
) -> int:
    """Feed records until `is_over`, and give their number.

    The streams that a record's time ends come before it, and may take many time slices.
    No timestamp counts as later than `latest`: one from the future would end every stream.
    """
    read = picker.read if picker else read_record
    fed = 0

    def inputs() -> Iterator[Input]:
        nonlocal fed
        untimed = 0
        for each in records:
            time = each.timestamp if each.timestamp < latest else latest
            now = time if time > engine.clock > NO_TIME else NO_TIME
            if now >= engine.due_at and not end_due(engine, now, is_over):
                return
            fed += 1
            try:
                if type(each) in _UNUSUAL:
                    each = each.take() if isinstance(each, Deferred) else each
                    _refuse_if_shortened(engine, each)
                stream, seq = labels_of(key := each.key, headers := each.headers)
                record = read(value := each.value or b"", stream, seq)
            except UnreadableError as error:
                engine.unreadable(error, each.offset, each, time)
                untimed = _UNTIMED_BYTES
            else:
                size = len(value)
                if headers or (key and len(key) > _USUAL_LABEL_BYTES):
                    # A stream that keeps a record keeps these too, for its dead letter.
                    size += max(0, len(key or b"") + held_size(headers) - _USUAL_LABEL_BYTES)
                yield record, size, each.offset, each, time
                untimed += size + _RECORD_BYTES
            if untimed >= _UNTIMED_BYTES or engine.outputs:
                untimed = 0
                if is_over():
                    return

    engine.feed_all(inputs())
    return fed


def _refuse_if_shortened(engine: Engine, record: KafkaRecord) -> None:
    if isinstance(record, Shortened):
        if record.any_stream:
            engine.lose(record.reason)
        stream, _ = labels_of(record.key, record.headers)
        raise UnreadableError(record.reason, stream, salvage_stream(record.value or b""))
