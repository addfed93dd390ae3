"""Tell one stream's story: fragments, merges, repairs and verdicts.

The stream is found by its name, or by one of its calls: the provider's call id or the envelope's
id. Give the same tools and settings as the run that you want explained.

examples:
  toolwire explain gateway.jsonl --stream req-42 --tools tools.json
  toolwire explain response.sse --call call_abc123
"""

from contextlib import closing
from typing import Annotated

from msgspec import Meta, Struct

from toolwire_workers.engine_options import EngineOptions, RecordBytes, load_setup
from toolwire_workers.errors import RunError, UsageError
from toolwire_workers.files.records import MAX_RECORD_BYTES
from toolwire_workers.terminal import escape_unencodable_output, printable, warn

_ID = {"metavar": "ID", "flag_only": True}


class Options(Struct, kw_only=True):
    file: Annotated[
        str,
        Meta(
            description="the log; - is standard input",
            extra={"positional": True, "metavar": "FILE"},
        ),
    ]
    stream: Annotated[str | None, Meta(description="the stream's name", extra=_ID)] = None
    call: Annotated[
        str | None, Meta(description="a call's id, or its envelope's id", extra=_ID)
    ] = None
    full: Annotated[
        bool, Meta(description="shorten no text and skip no record", extra={"flag_only": True})
    ] = False
    engine: EngineOptions = EngineOptions()
    max_record_bytes: RecordBytes = MAX_RECORD_BYTES


def run(options: Options) -> int:
    from toolwire_workers.cli.display import ProblemReport
    from toolwire_workers.cli.explain import Search, narrate
    from toolwire_workers.files.records import Problem

    if (options.stream is None) == (options.call is None):
        raise UsageError("give either --stream or --call (see toolwire explain --help)")
    escape_unencodable_output()
    search = Search(options.stream, options.call, options.full)
    failed = told = False
    with closing(ProblemReport(warn)) as problems:
        for found in search.run(options.file, load_setup(options.engine), options.max_record_bytes):
            if isinstance(found, Problem):
                problems.add(found)
                failed |= found.is_error
            else:
                problems.flush()
                lines = [""] * told + list(narrate(found, options.full))
                print("\n".join(map(printable, lines)))
                told = True
    if not told:
        raise RunError(search.disappointment())
    return int(failed)
