"""Kafka records into the engine. This loop runs for every record, so it does little."""

from collections.abc import Callable, Iterable, Iterator

from toolwire.engine import Engine, Input
from toolwire_workers.files.kafka_dumps import SEQ_HEADER, STREAM_HEADER
from toolwire_workers.files.pick import Picker, PickError
from toolwire_workers.kafka.records import KafkaRecord

_BAD_SEQ = f"the header {SEQ_HEADER} is not a whole number"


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
    engine.feed_all(_inputs(engine, picker, records, latest, should_stop))


def _inputs(
    engine: Engine,
    picker: Picker | None,
    records: Iterable[KafkaRecord],
    latest: int,
    should_stop: Callable[[], bool],
) -> Iterator[Input]:
    for record in records:
        time = record.timestamp
        if time > latest:
            time = latest
        name = record.key
        number = seq = None
        if headers := record.headers:
            named = dict(headers)
            name, number = named.get(STREAM_HEADER) or name, named.get(SEQ_HEADER)
        stream = name.decode("utf-8", "backslashreplace") if name else None
        if number is not None:
            if not number.isdigit() or len(number) > 18:
                engine.unreadable(_BAD_SEQ, record.offset, record, stream, time)
                continue
            seq = int(number)
        value = record.value or b""
        if picker is not None and value:
            try:
                value = picker.wrap(value)
            except PickError as error:
                engine.unreadable(str(error), record.offset, record, error.stream or stream, time)
                continue
        yield value, record.offset, record, time, stream, seq
        if engine.outputs and should_stop():
            return
