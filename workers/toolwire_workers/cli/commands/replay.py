"""Turn saved provider streams into tool calls.

Reads JSON lines, SSE, JSON responses and arrays, curl -i output, Kafka dumps, HAR files and
VCR cassettes. Prints one envelope a line when piped, and a table on a terminal.

examples:
  toolwire replay response.sse --tools tools.json
  toolwire replay monday.jsonl.gz tuesday.jsonl.gz --target anthropic > calls.jsonl
  toolwire replay batch.jsonl --pick stream=/custom_id --pick data=/response/body
  kcat -C -J -e -b localhost:9092 -t llm-events | toolwire replay
"""

import sys
from typing import Annotated

from msgspec import Meta, Struct

from toolwire_workers.cli.commands import rare_garbage_collection
from toolwire_workers.cli.shared_options import TableFormat, is_for_people
from toolwire_workers.engine_options import EngineOptions, OverrideTools, load_setup
from toolwire_workers.errors import UsageError
from toolwire_workers.files.records import Problem
from toolwire_workers.terminal import warn


class Options(Struct, kw_only=True):
    files: Annotated[
        tuple[str, ...],
        Meta(
            description="logs to read in order; standard input if there is none, or for -",
            extra={"positional": True, "metavar": "FILE"},
        ),
    ] = ()
    format: TableFormat = "auto"
    progress: Annotated[
        bool, Meta(description="also tell when a call starts and when each argument is complete")
    ] = False
    override_tools: OverrideTools = None
    engine: EngineOptions = EngineOptions()


def run(options: Options) -> int:
    from toolwire.progress import watch_progress
    from toolwire_workers.cli.display import open_display
    from toolwire_workers.replay import replay_files

    if not options.files and sys.stdin is not None and sys.stdin.isatty():
        raise UsageError("name a log file, or pipe one in (see toolwire replay --help)")
    paths = options.files or ("-",)
    setup = load_setup(options.engine, options.override_tools, warn)
    as_table = is_for_people(options.format)
    watch = watch_progress if options.progress else None
    failed = False
    with rare_garbage_collection(), open_display(paths, as_table) as display:
        for results in replay_files(paths, setup, display.advance, watch):
            display.show(results)
            failed = failed or any(isinstance(r, Problem) and r.is_error for r in results)
    return int(failed)
