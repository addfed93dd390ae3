"""All I/O: Kafka, log files, settings, metrics and the command line.

The clients are exported here, and loaded on first use so that the command starts without them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Counts", "KafkaOptions", "OpenStream", "Publisher", "Reader", "Relay", "RunError"]

if TYPE_CHECKING:
    from toolwire_workers.executor import Reader, RunError
    from toolwire_workers.gateway import Counts, KafkaOptions, OpenStream, Publisher, Relay
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = "executor" if name in ("Reader", "RunError") else "gateway"
        return getattr(import_module(f"{__name__}.{home}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
