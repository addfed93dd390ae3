"""A row for each call as it comes, then a summary by tool and by code."""

import os
from collections import Counter

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolwire.envelopes import CallEnvelope, EndEnvelope, ProgressEnvelope
from toolwire.outputs import Emitted
from toolwire_codecs.json.values import encode
from toolwire_workers.terminal import escape_unencodable_output, printable

_MAX_TOOLS = 200  # a model can invent names without end
_OTHER_TOOLS = "(other tools)"
_STATUS_WIDTH = len("rejected")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def open_console() -> Console:
    """Standard output, where no text is taken for markup."""
    escape_unencodable_output()
    return _Console(
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        highlight=False,
        markup=False,
        emoji=False,
        soft_wrap=True,
    )


class CallTable:
    """Column widths are fixed from the start, so that no row waits for a later one."""

    def __init__(self) -> None:
        self._console = open_console()
        width = max(self._console.width, 60)
        name_width = min(max(width // 5, 16), 40)
        self._widths = (name_width, name_width, _STATUS_WIDTH, width - 2 * name_width - 15)
        self._rows = 0
        self._finishes: Counter[str] = Counter()
        self._tools: dict[str, Counter[str]] = {}
        self._codes: Counter[tuple[str, str]] = Counter()

    def write(self, emitted: list[Emitted | ProgressEnvelope]) -> None:
        rows = []
        for envelope in (item.envelope if isinstance(item, Emitted) else item for item in emitted):
            if isinstance(envelope, ProgressEnvelope):
                detail = "" if envelope.key is None else f"{envelope.key} = {envelope.preview}"
                news = (envelope.stream, envelope.tool, envelope.event, detail)
                rows.append(self._row(news, "dim"))
            elif isinstance(envelope, CallEnvelope):
                self._count(envelope)
                rows.append(self._call_row(envelope))
            elif isinstance(envelope, EndEnvelope):
                self._finishes[envelope.finish] += 1
                self._codes.update(("diagnostic", d.code) for d in envelope.diagnostics)
                if envelope.finish != "complete":
                    cells = (envelope.stream, "", envelope.finish, envelope.reason or "")
                    rows.append(self._row(cells, "yellow"))
        if rows:
            if not self._rows:
                header = self._row(("STREAM", "TOOL", "STATUS", "ARGUMENTS OR ERROR"), "")
                self._console.print(header, style="bold")
            self._rows += len(rows)
            self._console.print(Text("\n").join(rows))

    def finish(self) -> None:
        if self._tools:
            table = _summary("TOOL", "OK", "REJECTED")
            for name, counts in sorted(self._tools.items(), key=lambda t: (-t[1].total(), t[0])):
                table.add_row(Text(name), f"{counts['ok']:,}", f"{counts['rejected']:,}")
            self._console.print("", table, soft_wrap=False)
        if self._codes:
            table = _summary("CODE", "KIND", "COUNT")
            for (kind, code), count in self._codes.most_common():
                table.add_row(Text(printable(code)), kind, f"{count:,}")
            self._console.print("", table, soft_wrap=False)
        statuses = sum(self._tools.values(), Counter[str]())
        lead = "\n" if self._rows else ""
        self._console.print(
            f"{lead}{_totals(statuses, 'call')} in {_totals(self._finishes, 'stream')}"
        )

    def _count(self, envelope: CallEnvelope) -> None:
        name = fit(envelope.call.name, 64).rstrip() or "(no name)"
        if name not in self._tools and len(self._tools) >= _MAX_TOOLS:
            name = _OTHER_TOOLS
        self._tools.setdefault(name, Counter())[envelope.status] += 1
        self._codes.update(("diagnostic", d.code) for d in envelope.diagnostics)
        if envelope.error:
            self._codes["error", envelope.error.code] += 1

    def _call_row(self, envelope: CallEnvelope) -> Text:
        if envelope.error:
            detail, style = f"{envelope.error.code}: {envelope.error.message}", "red"
        else:
            detail = encode(envelope.call.arguments)[:4000].decode(errors="replace")
            style = "green"
        return self._row((envelope.stream, envelope.call.name, envelope.status, detail), style)

    def _row(self, cells: tuple[str, str, str, str], status_style: str) -> Text:
        stream, tool, status, detail = map(fit, cells, self._widths)
        return Text.assemble(f"{stream}  {tool}  ", (status, status_style), f"  {detail.rstrip()}")


def fit(text: str, width: int) -> str:
    shown = printable(text[: 4 * width])
    if cell_len(shown) > width or len(text) > 4 * width:
        return set_cell_size(shown, width - 3) + "..."
    return set_cell_size(shown, width)


def _summary(first: str, *others: str) -> Table:
    table = Table(first, box=None, pad_edge=False)
    for heading in others:
        table.add_column(heading, justify="right")
    return table


def _totals(counts: Counter[str], noun: str) -> str:
    total = counts.total()
    parts = ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
    return f"{total:,} {noun}{'s' * (total != 1)}" + (f" ({parts})" if parts else "")
