"""The executor's own settings. This module is light: it imports no client."""

from typing import Annotated

from msgspec import Meta

from toolwire_workers.kafka.options import TopicName
from toolwire_workers.service_options import ServiceOptions

DEFAULT_STORE = "toolwire-calls.db"
DEFAULT_CONNECT_SECONDS = 20.0
StoreUrl = Annotated[
    str,
    Meta(
        min_length=1,
        description="where calls are claimed: a SQLite file, or postgresql://...",
        extra={"metavar": "URL"},
    ),
]
ServersFile = Annotated[
    str, Meta(description='the MCP servers, as {"mcpServers": ...}', extra={"metavar": "FILE"})
]
ConnectSeconds = Annotated[
    float, Meta(gt=0, description="how long to wait for a tool server that is starting or away")
]


class ExecutorOptions(ServiceOptions, frozen=True, kw_only=True, forbid_unknown_fields=True):
    output_topic: Annotated[TopicName, Meta(description="envelopes")]
    results_topic: Annotated[
        TopicName, Meta(description="each call's result, and each stream's end")
    ]
    executor_group: Annotated[
        str, Meta(min_length=1, max_length=255, description="the executors' consumer group")
    ]
    store: StoreUrl = DEFAULT_STORE
    concurrency: Annotated[
        int,
        Meta(
            ge=1,
            le=1000,
            description="calls that run at once, plus one for a starved tool",
        ),
    ] = 32
    max_pending_calls: Annotated[
        int, Meta(ge=1, description="envelopes that are read and not yet answered")
    ] = 5000
    call_timeout_seconds: Annotated[
        float, Meta(gt=0, description="time for one call, after which its outcome is unknown")
    ] = 60.0
    connect_seconds: ConnectSeconds = DEFAULT_CONNECT_SECONDS
    claim_seconds: Annotated[
        float, Meta(ge=1, description="silence after which an executor's running calls are lost")
    ] = 15.0
    max_call_age_seconds: Annotated[
        float, Meta(gt=0, description="age at which a call that has not started expires")
    ] = 3600.0
    remember_calls_seconds: Annotated[
        float, Meta(gt=0, description="how long the store keeps a call")
    ] = 604_800.0
    approval_seconds: Annotated[
        float, Meta(gt=0, description="how long a held call waits for a decision")
    ] = 3600.0
    repeatable_tools: Annotated[
        tuple[str, ...],
        Meta(
            description="tools that are safe to run again when an outcome is unknown",
            extra={"flag": "--repeatable-tool", "metavar": "NAME"},
        ),
    ] = ()
    replace_stores: Annotated[
        tuple[str, ...],
        Meta(
            description="a lost store of the group; calls that only it knew may run again",
            extra={"flag": "--replace-store", "metavar": "ID"},
        ),
    ] = ()
    drain_seconds: Annotated[
        float, Meta(gt=0, description="deadline for the running calls after SIGTERM")
    ] = 70.0

    @property
    def max_age_seconds(self) -> float:
        return min(self.max_call_age_seconds, self.remember_calls_seconds)

    @property
    def route(self) -> str:
        """Executors may share a store, but take over only the held calls of their own topics."""
        return f"{self.output_topic} {self.results_topic}"

    def __post_init__(self) -> None:
        if self.output_topic == self.results_topic:
            raise ValueError("the output and results topics must differ")
