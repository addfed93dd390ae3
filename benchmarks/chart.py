"""The README's chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.results import Measure

_TITLES = {
    "replay: chat": "Chat streams that hold only a call",
    "replay: mixed": "Four providers on one partition",
    "replay: sse": "A bare SSE file",
    "replay: agent": "Mostly text, with 30 KB of tools a stream",
    "replay: batch": "The same, batched by the sender",
}
_LABELS = {"floor": "floor: decode and join, no checks", "toolwire": "toolwire: all checks"}
_COLORS = {"floor": "#d5d9de", "toolwire": "#1f6feb"}


def draw(measures: list[Measure], path: Path) -> None:
    """A group of bars for each workload, all on one scale."""
    groups = {_TITLES[each.what]: each.figures for each in measures if each.what in _TITLES}
    heights = list(map(len, groups.values()))
    figure = Figure(figsize=(7.5, 0.21 * sum(heights) + 0.4 * len(groups)), layout="constrained")
    figure.suptitle("Events per CPU second")
    rows = figure.subplots(len(groups), sharex=True, height_ratios=heights)
    for axes, (title, rates) in zip(rows, groups.items(), strict=True):
        names = sorted(rates, key=rates.__getitem__)
        bars = axes.barh(
            [_LABELS.get(name, name) for name in names],
            [rates[name] for name in names],
            color=[_COLORS.get(name, "#8b949e") for name in names],
        )
        axes.bar_label(bars, [f"{round(rates[name], -3):,.0f}" for name in names], padding=4)
        axes.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        axes.margins(x=0.16)
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "toolwire"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
