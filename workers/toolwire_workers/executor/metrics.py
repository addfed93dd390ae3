"""The executor's metrics. A `tool` label is a name that the executor offers, never a model's."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from toolwire.envelopes import Outcome
from toolwire_workers.monitoring import SECONDS


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"toolwire_executor_{name}_total", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"toolwire_executor_{name}", meaning, labels, registry=registry)

        self.outcomes = counter("outcomes", "Outcomes that this executor recorded.", "outcome")
        self.failures = counter("broker_failures", "Broker calls that failed or timed out.")
        self.store_failures = counter("store_failures", "Store statements that failed.")
        self.ready = gauge("ready", "1 when /readyz succeeds.")
        self.running = gauge("running_calls", "Calls that run now.")
        self.pending = gauge("pending_calls", "Envelopes that are read and not yet answered.")
        self.held = gauge("held_calls", "Calls in the store that wait for a decision.")
        self.server_up = gauge("server_up", "1 while a tool server is connected.", "server")
        self.seconds = Histogram(
            "toolwire_executor_call_seconds",
            "The time that a tool took.",
            ["tool"],
            buckets=SECONDS,
            registry=registry,
        )
        # A series that starts at zero shows its first event as an increase.
        for outcome in get_args(Outcome):
            self.outcomes.labels(outcome)
