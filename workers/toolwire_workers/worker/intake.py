"""Kafka records into the engine. This loop runs for every record, so it does little."""

from collections.abc import Callable, Iterable, Iterator

from toolwire.engine import Engine, Input
from toolwire_codecs.records import UnreadableError, read_record, salvage_stream
from toolwire_workers.files.pick import Picker
from toolwire_workers.kafka.records import Deferred, KafkaRecord, Shortened, labels_of

_UNUSUAL = frozenset((Deferred, Shortened))


def feed_records(
    engine: Engine,
    picker: Picker | None,
    records: Iterable[KafkaRecord],
    latest: int,
    should_stop: Callable[[], bool] = lambda: False,
) -> None:
    """No timestamp counts as later than `latest`: one from the future would end every stream.

    `should_stop` is asked after each record that leaves the engine with outputs.
    """
    read = picker.read if picker else read_record

    def inputs() -> Iterator[Input]:
        for each in records:
            time = each.timestamp if each.timestamp < latest else latest
            try:
                if type(each) in _UNUSUAL:
                    each = each.take() if isinstance(each, Deferred) else each
                    _refuse_if_shortened(engine, each)
                stream, seq = labels_of(each.key, each.headers)
                record = read(value := each.value or b"", stream, seq)
            except UnreadableError as error:
                engine.unreadable(error, each.offset, each, time)
            else:
                yield record, len(value), each.offset, each, time
            if engine.outputs and should_stop():
                return

    engine.feed_all(inputs())


def _refuse_if_shortened(engine: Engine, record: KafkaRecord) -> None:
    if isinstance(record, Shortened):
        if record.any_stream:
            engine.lose(record.reason)
        stream, _ = labels_of(record.key, record.headers)
        raise UnreadableError(record.reason, stream, salvage_stream(record.value or b""))
