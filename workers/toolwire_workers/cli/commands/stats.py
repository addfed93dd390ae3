"""Count calls by tool, model or cause, the worst first.

Reads envelopes and results, from files or topics. A log of provider events is judged first, as
`replay` does. Prints a table on a terminal, and one JSON object a group when piped.

--by takes any of tool, model, dialect, status, error, path, repair, schema, outcome, hour, and a
JSON Pointer into meta. Each call envelope counts as one call. A result gives its call an outcome,
and counts as a call only if that call's envelope is not in the input.

examples:
  toolwire stats calls.jsonl
  toolwire stats gateway.jsonl --tools tools.json --by error,path
  toolwire stats --bootstrap-servers localhost:9092 --topic calls --since 1d --by model,/tenant
  toolwire stats --bootstrap-servers localhost:9092 --topic calls --topic results --by tool,outcome
"""

import os
import sys
from contextlib import closing
from typing import Annotated

from msgspec import Meta, Struct

from toolwire_workers.cli.commands import rare_garbage_collection
from toolwire_workers.cli.shared_options import (
    FILE_OR_TOPIC,
    NO_CLUSTER,
    TableFormat,
    Topics,
    is_for_people,
)
from toolwire_workers.cli.times import Since, parse_time
from toolwire_workers.engine_options import EngineOptions, OverrideTools, load_setup
from toolwire_workers.errors import RunError, UsageError
from toolwire_workers.kafka.options import KafkaOptions, is_topic_name
from toolwire_workers.terminal import print_json, warn


class Options(Struct, kw_only=True):
    files: Annotated[
        tuple[str, ...],
        Meta(description="what to count; standard input if none, or for -", extra=FILE_OR_TOPIC),
    ] = ()
    topics: Topics = ()
    since: Since = None
    by: Annotated[
        tuple[str, ...],
        Meta(description="what to group by", extra={"metavar": "FIELD,...", "flag_only": True}),
    ] = ("tool", "model")
    top: Annotated[
        int, Meta(ge=1, description="groups in the table", extra={"flag_only": True})
    ] = 20
    format: TableFormat = "auto"
    override_tools: OverrideTools = None
    engine: EngineOptions = EngineOptions()
    kafka: KafkaOptions = NO_CLUSTER


def run(options: Options) -> int:
    import sqlite3

    from toolwire_workers.cli.stats import Tally, parse_fields
    from toolwire_workers.cli.stats_input import Counting

    fields, topics = parse_fields(options.by), _topics(options)
    setup = load_setup(options.engine, options.override_tools, warn)
    since = parse_time("--since", options.since)
    as_table = is_for_people(options.format)
    try:
        with rare_garbage_collection(), closing(Tally(fields)) as tally:
            counting = Counting(tally, setup, since)
            if topics:
                counting.read_topics(options.kafka, topics)
            else:
                counting.read_files(options.files or ("-",))
            groups = tally.groups(with_causes=as_table)
    except sqlite3.Error as error:
        raise RunError(f"cannot write a temporary file ({error}); set TMPDIR") from None
    if as_table:
        from toolwire_workers.cli.stats_table import show_groups

        show_groups(fields, groups, tally.total, options.top)
    else:
        for group in groups:
            print_json(tally.json_of(group))
    return int(counting.failed)


def _topics(options: Options) -> list[str]:
    """In `--topic calls results`, the second arrives as an operand."""
    advice = "(see toolwire stats --help)"
    if not options.topics:
        at_keyboard = sys.stdin is not None and sys.stdin.isatty()
        # The variable may be set for another command, as in `toolwire record | toolwire stats`.
        ambient = os.environ.get("TOOLWIRE_BOOTSTRAP_SERVERS", "")
        if not options.files and (at_keyboard or options.kafka.bootstrap_servers != ambient):
            raise UsageError(f"give --topic, a file, or - for standard input {advice}")
        return []
    if not options.kafka.bootstrap_servers:
        raise UsageError(f"--topic needs --bootstrap-servers {advice}")
    for name in options.files:
        if name == "-" or os.path.isfile(name) or not is_topic_name(name):
            raise UsageError(f"give files or --topic, not both {advice}")
    return list(dict.fromkeys(options.topics + options.files))
