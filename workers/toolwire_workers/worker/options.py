"""The worker's own settings. This module is light: it imports no Kafka client."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from toolwire_workers.kafka.options import TopicName

MAX_TOOL_LABELS = 100

_TOPIC = {"metavar": "TOPIC"}


class WorkerOptions(Struct, frozen=True, kw_only=True):
    input_topic: Annotated[TopicName, Meta(description="provider events", extra=_TOPIC)]
    output_topic: Annotated[TopicName, Meta(description="envelopes", extra=_TOPIC)]
    dead_letter_topic: Annotated[
        TopicName, Meta(description="records that were not used", extra=_TOPIC)
    ]
    group: Annotated[str, Meta(min_length=1, max_length=255, description="the consumer group")]
    journal_topic: Annotated[
        TopicName | None,
        Meta(description="the worker's own topic; GROUP.INPUT.journal if not set", extra=_TOPIC),
    ] = None
    create_topics: Annotated[
        bool, Meta(description="create the input, output and dead-letter topics if missing")
    ] = False
    partitions: Annotated[int, Meta(ge=1, description="partitions of a created topic")] = 6
    pass_headers: Annotated[
        tuple[str, ...],
        Meta(
            description="input headers to copy to envelopes, beside traceparent and tracestate",
            extra={"flag": "--pass-header", "metavar": "NAME"},
        ),
    ] = ()
    http_port: Annotated[
        int | None, Meta(description="serve /healthz, /readyz and /metrics on this port")
    ] = None
    http_host: Annotated[str, Meta(description="the address to serve them on")] = "127.0.0.1"
    max_tool_labels: Annotated[
        int, Meta(ge=0, description="pairs of tool and model that metrics name")
    ] = MAX_TOOL_LABELS
    session_timeout_seconds: Annotated[
        float, Meta(ge=1, le=1800, description="silence after which a worker's partitions move")
    ] = 10.0
    drain_seconds: Annotated[
        float, Meta(gt=0, description="deadline for the last commits after SIGTERM")
    ] = 20.0
    outage_seconds: Annotated[
        float, Meta(ge=0, description="how long to retry a failing cluster before exiting")
    ] = 300.0
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Meta(description="the least level logged")
    ] = "info"

    @property
    def journal(self) -> str:
        default = re.sub(r"[^A-Za-z0-9._-]", "_", f"{self.group}.{self.input_topic}")
        return self.journal_topic or f"{default[:240]}.journal"

    def transactional_id(self, partition: int) -> str:
        # A topic's name holds no colon, so two groups can never share an id.
        return f"toolwire:{self.group}:{self.input_topic}:{partition}"
