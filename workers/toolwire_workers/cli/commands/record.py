"""Save a topic as a log, with its partitions, timestamps, keys and headers.

Writes the committed records that the topic holds now to standard output, and stops.
`replay` turns the log into envelopes, and `publish` puts it back on a topic.
A time is ISO 8601 (UTC by default), a Kafka timestamp, or an age such as 90s, 15m, 2h or 1d.

examples:
  toolwire record --bootstrap-servers localhost:9092 --topic events > events.jsonl
  toolwire record --bootstrap-servers localhost:9092 --topic events --since 2h --stream req-42
"""

import sys
from typing import Annotated

from msgspec import Meta, Struct

from toolwire_workers.cli.times import TIME, Since, parse_time
from toolwire_workers.kafka.options import KafkaOptions, TopicName
from toolwire_workers.terminal import warn


class Options(Struct, kw_only=True):
    kafka: KafkaOptions
    topic: Annotated[TopicName, Meta(description="the topic to save")]
    since: Since = None
    until: Annotated[str | None, Meta(description="records before this time", extra=TIME)] = None
    stream: Annotated[
        str | None,
        Meta(description="records of this stream", extra={"metavar": "ID", "flag_only": True}),
    ] = None


def run(options: Options) -> int:
    from toolwire_workers.kafka.recorder import Selection, record_topic

    since, until = parse_time("--since", options.since), parse_time("--until", options.until)
    selection = Selection(options.topic, since, until, options.stream)
    count = record_topic(options.kafka, selection, sys.stdout.buffer.write)
    warn(f"recorded {count:,} records from {options.topic}")
    return 0
