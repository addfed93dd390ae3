"""Compare two runs, call by call. Exit 1 when they differ.

A run is what `replay` prints, or an output topic saved with `record`. Calls are matched by stream,
choice and index. The order of streams, the wording of messages and a schema's fingerprint do not
count. Prints one JSON line for each call that differs when piped, and text on a terminal.

examples:
  toolwire replay monday.jsonl --tools tools.json > old.jsonl
  toolwire replay monday.jsonl --tools tools.json --override-tools new.json > new.jsonl
  toolwire diff old.jsonl new.jsonl
"""

import sys
from collections import Counter
from typing import Annotated, Literal

from msgspec import Meta, Struct

from toolwire_workers.cli.shared_options import is_for_people
from toolwire_workers.errors import UsageError
from toolwire_workers.terminal import escape_unencodable_output, printable, warn


class Options(Struct, kw_only=True):
    old: Annotated[
        str, Meta(description="the earlier run", extra={"positional": True, "metavar": "OLD"})
    ]
    new: Annotated[
        str,
        Meta(
            description="the later run; - is standard input",
            extra={"positional": True, "metavar": "NEW"},
        ),
    ]
    format: Annotated[
        Literal["auto", "json", "text"],
        Meta(description="auto is text on a terminal, else JSON lines", extra={"flag_only": True}),
    ] = "auto"


def run(options: Options) -> int:
    from toolwire_codecs.json.values import encode
    from toolwire_workers.cli.diff import Run, compare, describe

    if options.old == options.new == "-":
        raise UsageError("only one of the runs can be standard input")
    escape_unencodable_output()
    as_text = is_for_people(options.format)
    old, new = Run(options.old, warn), Run(options.new, warn)
    counts: Counter[str] = Counter()
    for difference in compare(old, new):
        counts[difference.change if difference else "same"] += 1
        if difference and as_text:
            print("\n".join(map(printable, describe(difference))))
        elif difference:
            sys.stdout.buffer.write(encode(difference) + b"\n")
    sys.stdout.flush()
    totals = ", ".join(
        f"{counts[kind]:,} {kind}" for kind in ("same", "changed", "added", "removed")
    )
    warn(f"calls: {totals}")
    return int(counts.total() > counts["same"] or old.damaged or new.damaged)
