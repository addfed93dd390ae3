"""Save a topic as a log, with its partitions, timestamps, keys and headers.

Writes the committed records that the topic holds now to standard output, and stops.
`replay` turns the log into envelopes, and `publish` puts it back on a topic.
A time is ISO 8601 (UTC by default), a Kafka timestamp, or an age such as 90s, 15m, 2h or 1d.

examples:
  toolwire record --bootstrap-servers localhost:9092 --topic events > events.jsonl
  toolwire record --bootstrap-servers localhost:9092 --topic events --since 2h --stream req-42
"""

import re
import sys
import time
from typing import Annotated

from msgspec import Meta, Struct

from toolwire_workers.errors import UsageError
from toolwire_workers.kafka.options import KafkaOptions, TopicName
from toolwire_workers.terminal import warn

_TIME = {"metavar": "TIME", "flag_only": True}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Options(Struct, kw_only=True):
    kafka: KafkaOptions
    topic: Annotated[TopicName, Meta(description="the topic to save")]
    since: Annotated[str | None, Meta(description="records from this time on", extra=_TIME)] = None
    until: Annotated[str | None, Meta(description="records before this time", extra=_TIME)] = None
    stream: Annotated[
        str | None,
        Meta(description="records of this stream", extra={"metavar": "ID", "flag_only": True}),
    ] = None


def run(options: Options) -> int:
    import anyio

    from toolwire_workers.kafka.client import silence_aiokafka
    from toolwire_workers.kafka.recorder import Selection, record_topic

    since, until = _milliseconds("--since", options.since), _milliseconds("--until", options.until)
    selection = Selection(options.topic, since, until, options.stream)
    silence_aiokafka()
    count = anyio.run(record_topic, options.kafka, selection, sys.stdout.buffer.write)
    warn(f"recorded {count:,} records from {options.topic}")
    return 0


def _milliseconds(flag: str, text: str | None) -> int | None:
    from toolwire_workers.files.pick import milliseconds_of

    if text is None:
        return None
    if age := re.fullmatch(r"([0-9]{1,9})([smhd])", text):
        return int((time.time() - int(age[1]) * _SECONDS[age[2]]) * 1000)
    if re.fullmatch(r"[0-9]{12,14}", text):
        return int(text)
    try:
        return milliseconds_of(text)
    except ValueError:
        raise UsageError(
            f"{flag} {text}: expected a time such as 2026-01-31T12:00:00Z, a Kafka timestamp "
            "in milliseconds, or an age such as 15m"
        ) from None
