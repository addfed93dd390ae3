"""Turn a topic of provider events into a topic of tool calls, exactly once.

Run as many workers in one group as the input topic has partitions. SIGTERM stops one cleanly.
Read the output with isolation.level=read_committed.

examples:
  toolwire worker --bootstrap-servers localhost:9092 --group toolwire --create-topics \\
      --input-topic events --output-topic calls --dead-letter-topic dead --tools tools.json
  toolwire worker --config toolwire.toml --http-port 8080
"""

from msgspec import Struct

from toolwire_workers.cli.commands import rare_garbage_collection
from toolwire_workers.engine_options import EngineOptions, load_setup
from toolwire_workers.kafka.options import KafkaOptions
from toolwire_workers.worker.options import WorkerOptions


class Options(Struct, kw_only=True):
    kafka: KafkaOptions
    worker: WorkerOptions
    engine: EngineOptions


def run(options: Options) -> int:
    import logging

    import anyio

    from toolwire_workers.monitoring import start_logging
    from toolwire_workers.worker.service import Worker

    setup = load_setup(options.engine, on_replaced=logging.getLogger("toolwire").warning)
    worker = Worker(options.kafka, options.worker, setup)
    start_logging(options.worker.log_level)
    with rare_garbage_collection():
        anyio.run(worker.run)
    return 0
