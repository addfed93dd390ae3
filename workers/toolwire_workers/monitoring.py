"""What an operator sees of any service: metrics, probes and JSON logs."""

import json
import logging
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
)

from toolwire_workers.errors import RunError
from toolwire_workers.kafka.failures import silence_aiokafka
from toolwire_workers.service_options import ServiceOptions

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
# No step can take this many broker timeouts, unless something is stuck.
STUCK_TIMEOUTS = 6

_STANDARD_LOG_FIELDS = {*vars(logging.makeLogRecord({})), "message"}

Probe = Callable[[], str | None]
"""Says what is wrong, or nothing."""


class Registry(CollectorRegistry):
    """A service's metrics, whose names start with `prefix`, and those of its process."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix
        ProcessCollector(registry=self)

    def counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"{self._prefix}_{name}_total", meaning, labels, registry=self)

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"{self._prefix}_{name}", meaning, labels, registry=self)

    def histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        return Histogram(f"{self._prefix}_{name}", meaning, labels, registry=self, buckets=SECONDS)


class ServiceMetrics:
    """Those that the worker and the executor both have."""

    def __init__(self, prefix: str) -> None:
        self.registry = registry = Registry(prefix)
        self.ready = registry.gauge("ready", "1 when /readyz succeeds.")
        self.failures = registry.counter(
            "broker_failures", "Broker calls that failed or timed out."
        )


@contextmanager
def serve_probes(
    options: ServiceOptions, metrics: Callable[[], bytes], health: Probe, readiness: Probe
) -> Iterator[None]:
    """`/healthz`, `/readyz` and `/metrics`, from a thread, so that a stuck loop can be reported."""
    host, port = options.http_host, options.http_port
    if port is None:
        yield
        return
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
            """A client that hangs up is not our trouble."""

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
