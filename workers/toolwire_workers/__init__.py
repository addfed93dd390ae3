"""All I/O: Kafka, log files, settings, metrics and the command line.

The clients are exported here, and loaded on first use so that the command starts without them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Counts",
    "Delivery",
    "Executor",
    "KafkaOptions",
    "OpenStream",
    "Publisher",
    "Reader",
    "Relay",
    "Results",
    "ResultsTimeoutError",
    "RunError",
    "function_definitions",
]

if TYPE_CHECKING:
    from toolwire_workers.executor import (
        Delivery,
        Executor,
        Reader,
        Results,
        ResultsTimeoutError,
        RunError,
        function_definitions,
    )
    from toolwire_workers.gateway import Counts, KafkaOptions, OpenStream, Publisher, Relay
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        executor = import_module(f"{__name__}.executor")
        home = executor if name in executor.__all__ else import_module(f"{__name__}.gateway")
        return getattr(home, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
