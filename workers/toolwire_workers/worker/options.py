"""The worker's own settings. This module is light: it imports no Kafka client."""

import re
from typing import Annotated

from msgspec import Meta

from toolwire_workers.kafka.options import TopicName
from toolwire_workers.service_options import ServiceOptions

MAX_TOOL_LABELS = 100


class WorkerOptions(ServiceOptions, frozen=True, kw_only=True):
    input_topic: Annotated[TopicName, Meta(description="provider events")]
    output_topic: Annotated[TopicName, Meta(description="envelopes")]
    dead_letter_topic: Annotated[TopicName, Meta(description="records that were not used")]
    group: Annotated[str, Meta(min_length=1, max_length=255, description="the consumer group")]
    journal_topic: Annotated[
        TopicName | None, Meta(description="the worker's own topic; GROUP.INPUT.journal if not set")
    ] = None
    pass_headers: Annotated[
        tuple[str, ...],
        Meta(
            description="input headers to copy to envelopes, beside traceparent and tracestate",
            extra={"flag": "--pass-header", "metavar": "NAME"},
        ),
    ] = ()
    max_tool_labels: Annotated[
        int, Meta(ge=0, description="pairs of tool and model that metrics name")
    ] = MAX_TOOL_LABELS
    max_worker_bytes: Annotated[
        Annotated[int, Meta(ge=1 << 20)] | None,
        Meta(
            description="memory for open and ended streams, split among the input's partitions",
        ),
    ] = None
    drain_seconds: Annotated[
        float, Meta(gt=0, description="deadline for the last commits after SIGTERM")
    ] = 20.0

    @property
    def journal(self) -> str:
        default = re.sub(r"[^A-Za-z0-9._-]", "_", f"{self.group}.{self.input_topic}")
        return self.journal_topic or f"{default[:240]}.journal"

    def transactional_id(self, partition: int) -> str:
        # A topic's name holds no colon, so two groups can never share an id.
        return f"toolwire:{self.group}:{self.input_topic}:{partition}"
