"""Chooses the plots, and makes the HTML page and the headline plot."""

import base64
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2
import plots
import verdicts
import wording
import workloads
from markupsafe import Markup
from plots import Bar, Group, Point
from results import Contender, Results, Row
from workloads import Measure

# Keyed by 1 / (1 - quantile), which is the position on the log scale.
PERCENTILES = {2: "p50", 10: "p90", 100: "p99", 1000: "p99.9"}
# Under a flood, latency is only the time that a window takes to drain.
PERCENTILE_ROWS = ("p2p", "group", "devices", "ping-pong", "rate-10k", "rate-100k")
HEADLINE_ROWS = ("p2p", "p2p-tls", "group", "broadcast", "saturated", "flow", "qos1", "handshake", "returning")


@dataclass(frozen=True)
class Panel:
    title: str
    svg: Markup


def panel(title: str, svg: str) -> Panel:
    """Matplotlib has escaped the text within."""
    return Panel(title, Markup(svg))


def colours_of(results: Results) -> dict[str, str]:
    """The unikernel comes last, so that the peers look the same with it and without."""
    ordered = sorted(results.contenders, key=lambda it: it.kind == "unikernel")
    return {it.name: plots.COLOURS[index % len(plots.COLOURS)] for index, it in enumerate(ordered)}


def sections_of(results: Results) -> dict[str, list[Row]]:
    sections: dict[str, list[Row]] = {}
    for row in results.rows:
        sections.setdefault(row.workload.section, []).append(row)
    return sections


def ratio_groups(results: Results, rows: list[Row], ours: Contender) -> list[Group]:
    def bar(row: Row, measure: Measure, peer: Contender) -> Bar:
        verdict = verdicts.judge(row, measure, ours, peer)
        is_void = verdict.outcome == "void"
        label = "no verdict" if is_void else wording.outcome(verdict)
        return Bar(colours_of(results)[peer.name], verdict.ratio, label, verdict.goal, is_void)

    return [
        Group(wording.line_title(row, measure), [bar(row, measure, peer) for peer in results.peers])
        for row in rows
        for measure in row.workload.measures
    ]


def ratio_panels(results: Results, ours: Contender) -> list[Panel]:
    def title(section: str, rows: list[Row]) -> str:
        labels = {measure.label for row in rows for measure in row.workload.measures}
        return f"{section}: {labels.pop()}" if len(labels) == 1 else section

    return [
        panel(title(section, rows), plots.inline(plots.ratios(ratio_groups(results, rows, ours))))
        for section, rows in (sections_of(results).items() if results.peers else ())
    ]


def amount_group(results: Results, row: Row, title: str, key: str, unit: str) -> Group:
    def bar(name: str) -> Bar:
        entry = row.entries[name]
        label = wording.median(entry, key, unit) + wording.pace_mark(entry)
        has_faults = bool(verdicts.faults_of(row.workload, entry.runs))
        label = "failed" if verdicts.failure_of(entry) else "faults" if has_faults else label
        return Bar(colours_of(results)[name], verdicts.spread_of(entry, key), label, is_void=has_faults)

    return Group(title, [bar(it.name) for it in results.contenders])


def throughput_panels(results: Results) -> list[Panel]:
    def groups(rows: list[Row]) -> list[Group]:
        return [amount_group(results, it, it.workload.title, it.workload.rate_key, "/s") for it in rows]

    return [
        panel(section, plots.inline(plots.amounts(groups(rows))))
        for section, rows in sections_of(results).items()
        if section not in (workloads.OFFERED, workloads.MEMORY)
    ]


def memory_panels(results: Results) -> list[Panel]:
    return [
        panel(
            measure.label.capitalize(),
            plots.inline(plots.amounts([amount_group(results, row, row.workload.title, measure.key, measure.unit)])),
        )
        for row in sections_of(results).get(workloads.MEMORY, [])
        for measure in row.workload.measures
    ]


def latency_curves(results: Results, places: list[tuple[int, Row, str]]) -> dict[str, list[Point]]:
    """Each place is a position across the plot, with its row and percentile."""

    def points(name: str) -> list[Point]:
        found = []
        for x, row, percentile in places:
            entry = row.entries[name]
            spread = verdicts.spread_of(entry, wording.latency_key(percentile))
            is_doubtful = verdicts.fell_behind(row.workload, entry) or verdicts.faults_of(row.workload, entry.runs)
            found += [Point(x, spread, bool(is_doubtful))] if spread and spread.low > 0 else []
        return found

    return {colour: found for name, colour in colours_of(results).items() if (found := points(name))}


def percentile_panels(results: Results) -> list[Panel]:
    panels = []
    for row in results.rows:
        curves = latency_curves(results, [(x, row, name) for x, name in PERCENTILES.items()])
        if curves and row.workload.name in PERCENTILE_ROWS:
            figure = plots.latencies(curves, list(PERCENTILES), lambda x: PERCENTILES[round(x)], "percentile")
            panels.append(panel(row.workload.title, plots.inline(figure)))
    return panels


def offered_panels(results: Results) -> list[Panel]:
    rows, panels = {it.workload.offered_per_second: it for it in sections_of(results).get(workloads.OFFERED, [])}, []
    for percentile in ("p50", "p99"):
        if curves := latency_curves(results, [(rate, row, percentile) for rate, row in rows.items()]):
            figure = plots.latencies(curves, list(rows), lambda x: wording.round_quantity(x, "/s"), "messages offered")
            panels.append(panel(f"Latency at {percentile}", plots.inline(figure)))
    return panels


def headline(results: Results) -> str | None:
    """The CPU time of the fleets, two batched flows and the handshakes, or else whatever ran. It needs a peer."""
    rows = [it for it in results.rows if it.workload.name in HEADLINE_ROWS]
    rows = [replace(it, workload=replace(it.workload, measures=it.workload.measures[:1])) for it in rows]
    rows, ours = rows or results.rows, results.ours[0]
    if not (rows and results.peers):
        return None
    groups = ratio_groups(results, rows, ours)
    groups = [replace(group, bars=[replace(it, goal=None) for it in group.bars]) for group in groups]
    is_cpu = all("cpu" in measure.key for row in rows for measure in row.workload.measures)
    caption = f"The peer's CPU time divided by {ours.name}'s" if is_cpu else f"How many times better {ours.name} is"
    legend = {f"against {it.name}": colours_of(results)[it.name] for it in results.peers}
    return plots.svg_of(plots.ratios(groups, legend, caption))


def html(results: Results, overload_plot: Path) -> str:
    """The plot is that of scripts/bench --overload, if that has run."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        results=results,
        verdicts=verdicts,
        wording=wording,
        colours=colours_of(results),
        notices=results.notes + verdicts.troubles_of(results, results.contenders),
        has_configs=any(it.configs for it in results.contenders),
        sections=sections_of(results),
        percentiles=list(PERCENTILES.values()),
        ratio_panels={it.name: ratio_panels(results, it) for it in results.ours},
        throughput_panels=throughput_panels(results),
        percentile_panels=percentile_panels(results),
        offered_panels=offered_panels(results),
        memory_panels=memory_panels(results),
        overload=base64.b64encode(overload_plot.read_bytes()).decode() if overload_plot.exists() else None,
    )
