"""The worker's metrics."""

from typing import Protocol, get_args, get_type_hints

from toolwire.envelopes import Finish
from toolwire.outputs import DeadLetter
from toolwire_workers.monitoring import ServiceMetrics
from toolwire_workers.worker.options import MAX_TOOL_LABELS
from toolwire_workers.worker.outbox import Outbox
from toolwire_workers.worker.tool_labels import ToolLabels

ERROR_CODES = (
    *("truncated_arguments", "invalid_json", "depth_exceeded", "arguments_too_large"),
    *("lost_events", "missing_name", "ambiguous_fragments", "voided", "unknown_tool"),
    *("unknown_value", "schema_violation", "invalid_schema", "budget_exceeded", "unverified"),
    *("suspect_arguments", "unsupported_call", "call_in_text"),
)


class PartitionGauges(Protocol):
    """A partition's figures, read at each scrape."""

    def lag(self) -> int: ...
    def open_streams(self) -> int: ...
    def buffered_bytes(self) -> int: ...
    def remembered_bytes(self) -> int: ...


class Metrics(ServiceMetrics):
    """Every metric that the worker serves, declared once."""

    def __init__(self, max_tool_labels: int = MAX_TOOL_LABELS) -> None:
        self._tool_labels = ToolLabels(max_tool_labels)
        super().__init__("toolwire")
        registry = self.registry
        counter, gauge, histogram = registry.counter, registry.gauge, registry.histogram

        self.records = counter("records", "Input records committed.")
        self.calls = counter("calls", "Calls published, by verdict.", "status", "code")
        self.tool_calls = counter(
            "tool_calls", "The same, by tool and model.", "tool", "model", "status", "code"
        )
        self.repaired_calls = counter(
            "repaired_calls", "Ok calls whose arguments were changed.", "tool", "model"
        )
        self.repairs = counter("repairs", "Diagnostics on published calls.", "code")
        self.streams = counter("streams", "Streams ended.", "finish")
        self.dead_letters = counter("dead_letters", "Dead letters published, or `refused`.", "code")
        self.lost_records = counter("lost_records", "Input offsets that retention deleted unread.")
        self.lost_streams = counter("lost_streams", "Open streams that the journal had lost.")
        self.rebalances = counter("rebalances", "Assignments received from the group.")
        self.partitions = gauge("partitions", "Input partitions assigned to this worker.")
        self.lag = gauge("lag_records", "Input offsets not yet committed.", "partition")
        self.open_streams = gauge("open_streams", "Streams open.", "partition")
        self.buffered_bytes = gauge(
            "buffered_bytes", "Memory held by open streams and uncommitted output.", "partition"
        )
        self.buffer_limit = gauge("buffer_limit_bytes", "What a partition's open streams may hold.")
        self.remembered_bytes = gauge("remembered_bytes", "Memory of ended streams.", "partition")
        self.latency = histogram("latency_seconds", "From last record to commit, timeouts aside.")
        self.recovery = histogram("recovery_seconds", "From claiming a partition to reading on.")

        # A series that starts at zero shows its first event as an increase.
        self.calls.labels("ok", "")
        for code in ERROR_CODES:
            self.calls.labels("rejected", code)
        for finish in get_args(Finish):
            self.streams.labels(finish)
        for code in (*get_args(get_type_hints(DeadLetter)["code"]), "refused"):
            self.dead_letters.labels(code)

    def count(self, outbox: Outbox, now: int) -> None:
        self.records.inc(outbox.consumed)
        for (tool, model, code, repaired), count in outbox.calls.items():
            verdict = "rejected" if code else "ok", code
            names = self._tool_labels.of(tool, model, code)
            self.calls.labels(*verdict).inc(count)
            self.tool_calls.labels(*names, *verdict).inc(count)
            self.repaired_calls.labels(*names).inc(count * repaired)
        for metric, counts in (
            (self.repairs, outbox.repairs),
            (self.streams, outbox.finishes),
            (self.dead_letters, outbox.dead_letters),
        ):
            for label, count in counts.items():
                metric.labels(label).inc(count)
        for clock in outbox.ended_at:
            self.latency.observe(max(0, now - clock) / 1000)

    def watch(self, partition: int, source: PartitionGauges) -> None:
        self.lag.labels(partition).set_function(source.lag)
        self.open_streams.labels(partition).set_function(source.open_streams)
        self.buffered_bytes.labels(partition).set_function(source.buffered_bytes)
        self.remembered_bytes.labels(partition).set_function(source.remembered_bytes)

    def forget(self, partition: int) -> None:
        for gauge in (self.lag, self.open_streams, self.buffered_bytes, self.remembered_bytes):
            gauge.remove(partition)
