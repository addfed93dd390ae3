"""Options that several commands declare alike. This module is light."""

import sys
from typing import Annotated, Literal

from msgspec import Meta

from toolwire_workers.kafka.options import KafkaOptions, TopicName

TableFormat = Annotated[
    Literal["auto", "json", "table"],
    Meta(description="auto is a table on a terminal, else JSON lines", extra={"flag_only": True}),
]

# For a command that reads files unless it is given a cluster.
NO_CLUSTER = KafkaOptions(bootstrap_servers="")
FILE_OR_TOPIC = {
    "positional": True,
    "metavar": "FILE",
    "alternative": "--bootstrap-servers HOST:PORT --topic TOPIC",
}
Topics = Annotated[
    tuple[TopicName, ...],
    Meta(
        description="a topic of events or of envelopes, in place of FILE",
        extra={"flag": "--topic", "flag_only": True},
    ),
]


def is_for_people(output_format: str) -> bool:
    return sys.stdout.isatty() if output_format == "auto" else output_format != "json"
