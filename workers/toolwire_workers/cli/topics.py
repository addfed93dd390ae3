"""A topic, played as a log. A record's line is its offset plus one, since 0 is no line."""

from collections.abc import Callable, Iterator
from itertools import groupby

from toolwire_workers.files.kafka_dumps import labelled_value
from toolwire_workers.files.records import KafkaOrigin, Problem, Published
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.kafka.recorder import Selection, read_topic
from toolwire_workers.replay import Replay, Result


def play_topic(
    replay: Replay,
    kafka: KafkaOptions,
    selection: Selection,
    take_envelope: Callable[[Published], None],
) -> Iterator[list[Result]]:
    topic = selection.topic
    for partition, batches in groupby(read_topic(kafka, selection), lambda batch: batch[0]):
        items = (
            labelled_value(
                record.value or b"",
                record.offset + 1,
                KafkaOrigin(topic, partition, record.timestamp, record.key, record.headers),
            )
            for _, records in batches
            for record in records
        )
        for results in replay.play(f"{topic}[{partition}]", items, take_envelope):
            yield [_at_offset(r) if isinstance(r, Problem) else r for r in results]


def _at_offset(problem: Problem) -> Problem:
    if not problem.line:
        return problem
    place = f"{problem.path} offset {problem.line - 1}"
    return Problem(place, 0, problem.reason, problem.is_error)
