"""The executor's metrics. A `tool` label is a name that the executor offers, never a model's."""

from typing import get_args

from toolwire.envelopes import Outcome
from toolwire_workers.monitoring import ServiceMetrics


class Metrics(ServiceMetrics):
    def __init__(self) -> None:
        super().__init__("toolwire_executor")
        registry = self.registry
        counter, gauge = registry.counter, registry.gauge

        self.outcomes = counter("outcomes", "Outcomes that this executor recorded.", "outcome")
        self.store_failures = counter("store_failures", "Store statements that failed.")
        self.running = gauge("running_calls", "Calls that run now.")
        self.pending = gauge("pending_calls", "Envelopes that are read and not yet answered.")
        self.held = gauge("held_calls", "Calls in the store that wait for a decision.")
        self.server_up = gauge("server_up", "1 while a tool server is connected.", "server")
        self.seconds = registry.histogram("call_seconds", "The time that a tool took.", "tool")
        # A series that starts at zero shows its first event as an increase.
        for outcome in get_args(Outcome):
            self.outcomes.labels(outcome)
