"""Put logs on a topic, with each stream on one partition.

Reads every form that `replay` reads. Bare responses are split and named as `replay` names them.
A recorded log, of dead letters too, keeps its keys and headers.

examples:
  toolwire publish gateway.jsonl --bootstrap-servers localhost:9092 --topic events
  toolwire publish response.sse --prefix trial-2/ --bootstrap-servers localhost:9092 --topic events
"""

from typing import Annotated

from msgspec import Meta, Struct

from toolwire_workers.engine_options import Picks
from toolwire_workers.errors import UsageError
from toolwire_workers.kafka.options import KafkaOptions, TopicName
from toolwire_workers.terminal import warn


class Options(Struct, kw_only=True):
    files: Annotated[
        tuple[str, ...],
        Meta(
            description="logs to publish in order; - is standard input",
            extra={"positional": True, "metavar": "FILE"},
        ),
    ] = ()
    kafka: KafkaOptions
    topic: Annotated[TopicName, Meta(description="the topic to write to")]
    pick: Annotated[Picks, Meta(extra={"flag_only": True})] = ()
    prefix: Annotated[
        str,
        Meta(
            max_length=100,
            description="put before the names given to bare responses, to keep runs apart",
            extra={"metavar": "TEXT", "flag_only": True},
        ),
    ] = ""


def run(options: Options) -> int:
    from toolwire_workers.files.pick import Picker
    from toolwire_workers.kafka.failures import silence_aiokafka
    from toolwire_workers.publish import publish_files

    if not options.files:
        raise UsageError("name a log file, or - for standard input")
    picker = Picker(options.pick) if options.pick else None
    silence_aiokafka()
    upload = publish_files(options.kafka, options.topic, options.files, picker, options.prefix)
    warn(f"published {upload.published:,} records to {options.topic}")
    return int(upload.problems > 0)
