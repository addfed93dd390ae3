"""Run the output topic's calls on MCP servers, each once, and publish the results.

Executors of one group must share a store: a SQLite file on one machine, PostgreSQL on several.
SIGTERM lets the running calls finish. It needs toolwire[execute].

examples:
  toolwire execute --bootstrap-servers localhost:9092 --output-topic calls --create-topics \\
      --results-topic results --executor-group executors --servers servers.json
  toolwire execute --config toolwire.toml --store postgresql://db/toolwire --approve approve.json
"""

from typing import Annotated

from msgspec import Meta, Struct, structs

from toolwire_workers.errors import UsageError
from toolwire_workers.executor.options import ExecutorOptions, ServersFile
from toolwire_workers.kafka.options import KafkaOptions


class Options(Struct, kw_only=True):
    kafka: KafkaOptions
    servers: ServersFile
    approve: Annotated[
        str | None,
        Meta(
            description="calls to hold for a person: tool names, each with a JSON Schema or true",
            extra={"metavar": "FILE"},
        ),
    ] = None
    executor: ExecutorOptions


def run(options: Options) -> int:
    from toolwire_workers.executor.hosts import silence_clients
    from toolwire_workers.executor.service import Executor
    from toolwire_workers.monitoring import start_logging

    settings = structs.asdict(options.executor)
    try:
        executor = Executor(
            options.kafka, servers=options.servers, approve=options.approve, **settings
        )
        start_logging(options.executor.log_level)
        silence_clients()
        executor.serve()
    except ValueError as error:
        raise UsageError(str(error)) from None
    return 0
