"""A topic, played as a log. A record's line is its offset plus one, since 0 is no line."""

from collections.abc import Callable, Iterator
from itertools import groupby

from toolwire.settings import Settings
from toolwire_workers.files.kafka_dumps import labelled_value
from toolwire_workers.files.records import KafkaOrigin, LogItem, LogValue, Problem, Published
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.recorder import Selection, read_topic
from toolwire_workers.kafka.records import KafkaRecord
from toolwire_workers.replay import Replay, Result


def earliest_start(since: int | None, settings: Settings) -> int | None:
    """Where to begin, so that no stream that goes on past `since` seems to have lost its start."""
    return None if since is None else int(max(since - 1000 * settings.max_stream_seconds, 0))


def play_topic(
    replay: Replay,
    kafka: KafkaOptions,
    selection: Selection,
    take_envelope: Callable[[Published], None],
) -> Iterator[list[Result]]:
    topic = selection.topic
    for partition, batches in groupby(read_topic(kafka, selection), lambda batch: batch[0]):
        items = (_item(topic, partition, record) for _, records in batches for record in records)
        for results in replay.play(f"{topic}[{partition}]", items, take_envelope):
            yield [_at_offset(r) if isinstance(r, Problem) else r for r in results]


def _item(topic: str, partition: int, record: KafkaRecord) -> LogItem:
    """As in a worker, a bad record costs only the streams that it names, even if it has no key."""
    origin = KafkaOrigin(topic, partition, record.timestamp, record.key, record.headers)
    item = labelled_value(record.value or b"", record.offset + 1, origin)
    if isinstance(item, LogValue):
        item.stream = item.stream or ""
    else:
        item.own_only = True
    return item


def _at_offset(problem: Problem) -> Problem:
    if not problem.line:
        return problem
    place = f"{problem.path} offset {problem.line - 1}"
    return Problem(place, 0, problem.reason, problem.is_error)
