"""What an operator sees: metrics, probes and JSON logging. None of them holds users' text."""

import json
import logging
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from typing import Any, Protocol, get_args

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
)

from toolwire.envelopes import Finish
from toolwire_workers.errors import RunError
from toolwire_workers.kafka.client import silence_aiokafka
from toolwire_workers.worker.outbox import Outbox

ERROR_CODES = (
    *("truncated_arguments", "invalid_json", "depth_exceeded", "arguments_too_large"),
    *("lost_events", "missing_name", "ambiguous_fragments", "voided", "unknown_tool"),
    *("unknown_value", "schema_violation", "invalid_schema", "budget_exceeded", "unverified"),
)

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


_STANDARD_LOG_FIELDS = {*vars(logging.makeLogRecord({})), "message"}

Probe = Callable[[], str | None]
"""Says what is wrong, or nothing."""


class PartitionGauges(Protocol):
    """A partition's figures, read at each scrape."""

    def lag(self) -> int: ...
    def open_streams(self) -> int: ...
    def buffered_bytes(self) -> int: ...


class Metrics:
    """Every metric that the worker serves, declared once."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"toolwire_{name}_total", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"toolwire_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(f"toolwire_{name}", meaning, buckets=SECONDS, registry=registry)

        self.records = counter("records", "Input records committed.")
        self.calls = counter("calls", "Calls published, by verdict.", "status", "code")
        self.repairs = counter("repairs", "Diagnostics on published calls.", "code")
        self.streams = counter("streams", "Streams ended.", "finish")
        self.dead_letters = counter("dead_letters", "Dead letters published.", "code")
        self.lost_records = counter("lost_records", "Input offsets that retention deleted unread.")
        self.lost_streams = counter("lost_streams", "Open streams that the journal had lost.")
        self.failures = counter("broker_failures", "Broker calls that failed or timed out.")
        self.rebalances = counter("rebalances", "Assignments received from the group.")
        self.ready = gauge("ready", "1 when /readyz succeeds.")
        self.partitions = gauge("partitions", "Input partitions assigned to this worker.")
        self.lag = gauge("lag_records", "Input offsets not yet committed.", "partition")
        self.open_streams = gauge("open_streams", "Streams open.", "partition")
        self.buffered_bytes = gauge("buffered_bytes", "Memory held by open streams.", "partition")
        self.latency = histogram("latency_seconds", "From last record to commit, timeouts aside.")
        self.recovery = histogram("recovery_seconds", "From claiming a partition to reading on.")

        # A series that starts at zero shows its first event as an increase.
        self.calls.labels("ok", "")
        for code in ERROR_CODES:
            self.calls.labels("rejected", code)
        for finish in get_args(Finish):
            self.streams.labels(finish)
        for code in ("unreadable", "late"):
            self.dead_letters.labels(code)

    def count(self, outbox: Outbox, now: int) -> None:
        self.records.inc(outbox.consumed)
        for verdict, count in outbox.calls.items():
            self.calls.labels(*verdict).inc(count)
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

    def forget(self, partition: int) -> None:
        for gauge in (self.lag, self.open_streams, self.buffered_bytes):
            gauge.remove(partition)


@contextmanager
def serve_probes(
    host: str, port: int, metrics: Callable[[], bytes], health: Probe, readiness: Probe
) -> Iterator[None]:
    """`/healthz`, `/readyz` and `/metrics`, from a thread, so that a stuck loop can be reported."""
    probes = {"/healthz": health, "/readyz": readiness}

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(200, metrics(), CONTENT_TYPE_PLAIN_0_0_4)
            elif path in probes:
                trouble = probes[path]()
                self._answer(503 if trouble else 200, f"{trouble or 'ok'}\n".encode())
            else:
                self._answer(404, b"try /healthz, /readyz or /metrics\n")

        def _answer(self, status: int, body: bytes, kind: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any, **__: Any) -> None:
            """Probes come every few seconds, and are not worth a line."""

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, *_: Any, **__: Any) -> None:
            """A client that hangs up is not the worker's trouble."""

    try:
        server = Server((host, port), Handler)
    except (OSError, OverflowError) as error:
        raise RunError(f"cannot serve HTTP on {host}:{port}: {error}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        return json.dumps(
            line | {k: v for k, v in vars(record).items() if k not in _STANDARD_LOG_FIELDS}
        )


def start_logging(level: str) -> None:
    """One JSON object a line, on standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    silence_aiokafka()
    if level == "debug":
        # Never its debug lines: they quote records and credentials.
        logging.getLogger("aiokafka").setLevel(logging.WARNING)
