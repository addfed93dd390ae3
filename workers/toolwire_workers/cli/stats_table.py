"""`stats` for people: a row and a bar for each group, and under it cut names and the causes."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from toolwire_workers.cli.stats import Group, Value
from toolwire_workers.cli.table import fit, open_console
from toolwire_workers.terminal import printable

# To make room for names, the counts beside the rates go first, and then half of the bar.
_LAYOUTS = ((True, 10), (False, 10), (False, 5))
_LONGEST_VALUE = 72
_NARROWEST_VALUE = 6
# In a bar's order: the style, the mark, and the mark for a terminal that has only ASCII.
_PARTS = {
    "rejected": ("red", "█", "#"),
    "failed": ("magenta", "▓", "x"),
    "repaired": ("yellow", "▒", "+"),
}
_REST = ("dim", "·", ".")


def show_groups(fields: Sequence[str], groups: list[Group], total: Group, top: int) -> None:
    console = open_console()
    shown = groups[:top]
    parts = [part for part in _PARTS if part != "failed" or total.answered]
    mark = 2 if console.options.ascii_only else 1
    headings = [printable(field if "/" in field else field.upper()) for field in fields]
    names = [headings, *([_name(value) for value in group.values] for group in shown)]
    for with_counts, bar_width in _LAYOUTS:
        figures = [["CALLS", *map(str.upper, parts)]]
        figures += (_figures(group, parts, with_counts) for group in shown)
        figure_widths = _widths(figures)
        gaps = 2 * (len(fields) + len(figure_widths))
        room = console.width - sum(figure_widths) - bar_width - gaps
        if sum(_widths(names)) <= room:
            break
    name_widths = _narrowed(_widths(names), room)

    def row(number: int) -> str:
        cells = map(fit, names[number], name_widths), map(str.rjust, figures[number], figure_widths)
        return "  ".join([*cells[0], *cells[1]])

    if shown:
        console.print(row(0), style="bold")
    for number, group in enumerate(shown, 1):
        console.print(Text.assemble(row(number), "  ", *_bar(group, mark, bar_width)))
        widths = zip(names[number], name_widths, strict=True)
        cut = [f"    {name}" for name, width in widths if cell_len(name) > width]
        for line in (*cut, *_causes(group)):
            console.print(fit(line, console.width - 1).rstrip(), style="dim")
    if hidden := len(groups) - len(shown):
        console.print(f"... and {hidden:,} more (see --top)")
    counts = f"{total.ok:,} ok ({total.repaired:,} repaired), {total.rejected:,} rejected"
    console.print("\n" * bool(shown) + f"{total.calls:,} call{'s' * (total.calls != 1)}: {counts}")
    if total.answered:
        console.print(
            f"{total.answered:,} with a result, of which {total.failed:,} failed in the tool"
        )
    if any(group.causes for group in shown):
        legend = [Text.assemble((_PARTS[p][mark], _PARTS[p][0]), f" {p}  ") for p in parts]
        console.print(Text.assemble(*legend, " For an example: toolwire explain --call ID"))


def _name(value: Value) -> str:
    text = value.decode() if isinstance(value, bytes) else value
    return fit(text, _LONGEST_VALUE).rstrip() if text else "-"


def _figures(group: Group, parts: list[str], with_counts: bool) -> list[str]:
    def figure(count: int) -> str:
        return f"{count:,} " * with_counts + _rate(count / group.calls).rjust(4) if count else "-"

    return [f"{group.calls:,}", *(figure(getattr(group, part)) for part in parts)]


def _rate(share: float) -> str:
    """Rounding never says all or none."""
    return "<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _widths(rows: list[list[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]


def _narrowed(widths: list[int], room: int) -> list[int]:
    while sum(widths) > room and max(widths) > _NARROWEST_VALUE:
        widths[widths.index(max(widths))] -= 1
    return widths


def _bar(group: Group, mark: int, bar_width: int) -> Iterator[tuple[str, str]]:
    left = bar_width
    for part, look in _PARTS.items():
        if count := getattr(group, part):
            width = min(left, max(1, round(bar_width * count / group.calls)))
            left -= width
            yield look[mark] * width, look[0]
    yield _REST[mark] * left, _REST[0]


def _causes(group: Group) -> Iterator[str]:
    width = max((len(f"{cause.calls:,}") for cause in group.causes), default=0)
    yield from (f"    {cause.calls:>{width},}  {cause.text}" for cause in group.causes)
    if group.causes:
        yield f"    {'':{width}}  example: {group.causes[0].example}"
