"""Draws bar and line charts as SVG. Text is not converted to paths, and inherits the page's colour."""

import io
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib
import wording
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from tables import printable
from verdicts import Spread
from workloads import TIE_RATIO

# Middle tones, which show on white and on black.
COLOURS = ["#1a9e8f", "#d9822b", "#7c6fe0", "#d4568c", "#4a90d9", "#8a9a2b"]
INK = "#737d89"
FONTS = "system-ui, -apple-system, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
# In points. A panel is legible at a phone's width.
PANEL_WIDTH, WIDE_WIDTH = 300, 620
BAR_PITCH, TITLE_PITCH, GROUP_GAP, LABEL_WIDTH = 13, 15, 7, 72

matplotlib.rcParams.update(
    {"svg.fonttype": "none", "svg.hashsalt": "ternmq", "text.parse_math": False, "font.size": 9.5}
    | {"lines.markersize": 5}
    | dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK)
    | dict.fromkeys([f"axes.spines.{side}" for side in ("left", "right", "top", "bottom")], False)
    | {"grid.color": INK, "grid.alpha": 0.2, "axes.axisbelow": True, "xtick.major.size": 0, "ytick.major.size": 0}
)


@dataclass(frozen=True)
class Bar:
    colour: str
    spread: Spread | None
    label: str
    goal: float | None = None
    is_void: bool = False


@dataclass(frozen=True)
class Group:
    title: str
    bars: list[Bar]


@dataclass(frozen=True)
class Point:
    x: float
    spread: Spread
    is_doubtful: bool = False


def svg_of(figure: Figure) -> str:
    out = io.StringIO()
    figure.savefig(out, format="svg", transparent=True, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    text = out.getvalue()
    # Drop the SVG group ids, which would be duplicated among the charts of one page.
    return in_tags(text[text.index("<svg") :], {r'^<g id="\w+(\.\w+)?"': "<g", "'DejaVu Sans'[^;\"]*": FONTS})


def in_tags(svg: str, replacements: dict[str, str]) -> str:
    def rewrite(found: re.Match[str]) -> str:
        tag = found[0]
        for pattern, replacement in replacements.items():
            tag = re.sub(pattern, replacement, tag)
        return tag

    return re.sub(r"<[^>]+>", rewrite, svg)


def inline(figure: Figure) -> str:
    return in_tags(svg_of(figure), {INK: "currentColor"})


def canvas(width: float, height: float, *, left: float, right: float, top: float, bottom: float) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width / 72, height / 72))
    box = (left / width, bottom / height, 1 - (left + right) / width, 1 - (top + bottom) / height)
    return figure, figure.add_axes(box)


def lay_out(groups: list[Group], *, wide: bool, top: float, bottom: float) -> tuple[Figure, Any, list[list[float]]]:
    """Writes the titles and labels, and gives the height of each bar. A wide chart has its titles at the left."""
    title_pitch = 0 if wide else TITLE_PITCH
    height = sum(title_pitch + BAR_PITCH * len(it.bars) + GROUP_GAP for it in groups)
    width, left = (WIDE_WIDTH, 190) if wide else (PANEL_WIDTH, 2)
    figure, axes = canvas(width, height + top + bottom, left=left, right=LABEL_WIDTH, top=top, bottom=bottom)
    axes.set(ylim=(height, 0), yticks=[])
    across = {"transform": axes.get_yaxis_transform(), "va": "center"}
    heights, y = [], GROUP_GAP / 2
    for group in groups:
        heights.append([y + title_pitch + BAR_PITCH * (index + 0.5) for index in range(len(group.bars))])
        if wide:
            axes.text(-0.02, y + BAR_PITCH * len(group.bars) / 2, printable(group.title), ha="right", **across)
        else:
            axes.text(0, y + title_pitch / 2, printable(group.title), **across)
        for bar, middle in zip(group.bars, heights[-1], strict=True):
            axes.text(1.03, middle, printable(bar.label), color=bar.colour, weight="bold", size=9, **across)
        y += title_pitch + BAR_PITCH * len(group.bars) + GROUP_GAP
    return figure, axes, heights


def draw_bar(axes: Any, bar: Bar, y: float, *, origin: float, scale: float = 1) -> None:
    if bar.spread:
        look = {"color": bar.colour, "alpha": 0.3 if bar.is_void else 1, "linewidth": 0}
        axes.barh(y, bar.spread.median / scale - origin, BAR_PITCH - 3, origin, **look)
        axes.plot([bar.spread.low / scale, bar.spread.high / scale], [y, y], color=INK, linewidth=1)
    if bar.goal:
        axes.plot(bar.goal, y, marker="D", markersize=4.5, color=INK, markerfacecolor="white", markeredgewidth=1)


def amounts(groups: list[Group]) -> Figure:
    """Each group has its own linear scale, from zero."""
    figure, axes, heights = lay_out(groups, wide=False, top=0, bottom=0)
    for group, its_heights in zip(groups, heights, strict=True):
        scale = max([1e-9, *(bar.spread.high for bar in group.bars if bar.spread)])
        for bar, y in zip(group.bars, its_heights, strict=True):
            draw_bar(axes, bar, y, origin=0, scale=scale)
    axes.set(xlim=(0, 1), xticks=[])
    return figure


def ratio_limits(groups: list[Group]) -> tuple[float, float]:
    bars = [bar for group in groups for bar in group.bars]
    values = [end for bar in bars if bar.spread for end in (bar.spread.low, bar.spread.high)]
    values += [bar.goal for bar in bars if bar.goal]
    return min([0.8, *values]) / 1.15, max([2, *values]) * 1.15


def ratios(groups: list[Group], legend: dict[str, str] | None = None, caption: str = "") -> Figure:
    """On a log scale around 1, so that a loss is as long as the same win. With a legend it stands alone."""
    figure, axes, heights = lay_out(groups, wide=bool(legend), top=46 if legend else 0, bottom=32 if legend else 16)
    low, high = ratio_limits(groups)
    axes.set(xscale="log", xlim=(low, high))
    decades = math.log10(high / low)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2 else (1, 3) if decades < 3.5 else (1,)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    ticks = [it for it in axes.get_xticks() if low <= it <= high]
    for group, its_heights in zip(groups, heights, strict=True):
        top, bottom = its_heights[0] - BAR_PITCH / 2, its_heights[-1] + BAR_PITCH / 2
        axes.fill_betweenx([top, bottom], 1 / TIE_RATIO, TIE_RATIO, color=INK, alpha=0.2, linewidth=0)
        axes.vlines(ticks, top, bottom, color=INK, alpha=0.25, linewidth=0.6, zorder=0)
        for bar, y in zip(group.bars, its_heights, strict=True):
            draw_bar(axes, bar, y, origin=1)
    if legend:
        figure.suptitle(printable(caption), y=1 - 5 / (72 * figure.get_figheight()), size=11.5, weight="bold")
        handles = [Patch(color=colour, label=printable(name)) for name, colour in legend.items()]
        axes.legend(handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncol=4, frameon=False, borderpad=0)
        axes.set_xlabel("Log scale. The band is a tie, and a thin line spans the runs.", size=8.5)
    return figure


def latencies(
    curves: dict[str, list[Point]], ticks: list[float], tick_label: Callable[[float], str], x_label: str
) -> Figure:
    """The curves are by colour. Both scales are logarithmic."""
    figure, axes = canvas(PANEL_WIDTH, 190, left=46, right=10, top=8, bottom=32)
    for colour, points in curves.items():
        across = [it.x for it in points]
        lows, highs = [it.spread.low for it in points], [it.spread.high for it in points]
        axes.fill_between(across, lows, highs, color=colour, alpha=0.15, linewidth=0)
        axes.plot(across, [it.spread.median for it in points], color=colour, linewidth=1.8)
        for it in points:
            look = {"marker": "x", "markersize": 8, "markeredgewidth": 2} if it.is_doubtful else {"marker": "o"}
            axes.plot(it.x, it.spread.median, color=colour, **look)
    values = [end for points in curves.values() for it in points for end in (it.spread.low, it.spread.high)]
    low, high = min(values) / 1.6, max(values) * 1.6
    axes.set(xscale="log", yscale="log", ylim=(low, high), xlim=(min(ticks) / 1.4, max(ticks) * 1.4), xlabel=x_label)
    axes.set_xticks(ticks, list(map(tick_label, ticks)))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 200 else (1,), numticks=12))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: wording.round_quantity(value, "µs")))
    axes.minorticks_off()
    axes.grid()
    return figure
