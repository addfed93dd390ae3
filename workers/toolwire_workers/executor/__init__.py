"""Running the calls: read envelopes, run each call once, and wait for the results.

The names are loaded on first use, so that a command's help needs no Kafka client.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Delivery",
    "Executor",
    "KafkaOptions",
    "Reader",
    "Results",
    "ResultsTimeoutError",
    "RunError",
    "function_definitions",
]

if TYPE_CHECKING:
    from toolwire_workers.errors import RunError
    from toolwire_workers.executor.functions import function_definitions
    from toolwire_workers.executor.reader import Delivery, Reader
    from toolwire_workers.executor.service import Executor
    from toolwire_workers.executor.waiting import Results, ResultsTimeoutError
    from toolwire_workers.kafka.options import KafkaOptions
else:
    _HOMES = {
        "Delivery": ".reader",
        "Executor": ".service",
        "KafkaOptions": "..kafka.options",
        "Reader": ".reader",
        "Results": ".waiting",
        "ResultsTimeoutError": ".waiting",
        "RunError": "..errors",
        "function_definitions": ".functions",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
