"""Formats figures and verdicts, in the same words for the terminal, Markdown and the page."""

import math

import verdicts
from results import Contender, Entry, Results, Row, Sample
from verdicts import Spread, Verdict
from workloads import LEVEL, Measure, Workload

PACE_MARK = "†"
PACE_NOTE = f"{PACE_MARK} The load generator set the pace, so the broker could have carried more."

# From the smallest up: the size of each unit, and its name.
UNITS = {
    "µs": [(1e-3, "ns"), (1, "µs"), (1e3, "ms"), (1e6, "s")],
    "B": [(1, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB")],
    "/s": [(1, "/s"), (1e3, "k/s"), (1e6, "M/s")],
    "%": [(0.01, "%")],
}


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}" if rounded else "0"


def scale_for(value: float, unit: str) -> tuple[float, str]:
    return next((it for it in reversed(UNITS[unit]) if abs(float(f"{value:.3g}")) >= it[0]), UNITS[unit][0])


def quantity(value: float, unit: str) -> str:
    size, name = scale_for(value, unit)
    return f"{number(value / size)} {name}"


def round_quantity(value: float, unit: str) -> str:
    size, name = scale_for(value, unit)
    return f"{value / size:g} {name}"


def latency_key(percentile: str) -> str:
    return f"latency_us.{percentile.replace('.', '')}"


def extent(spread: Spread, unit: str) -> str:
    """In the unit of the median."""
    size, _ = scale_for(spread.median, unit)
    return f"{number(spread.low / size)} to {number(spread.high / size)}" if spread.count > 1 else "one run"


def median(entry: Entry, key: str, unit: str) -> str:
    spread = verdicts.spread_of(entry, key)
    return quantity(spread.median, unit) if spread else ""


def pace_mark(entry: Entry) -> str:
    return PACE_MARK if verdicts.load_set_the_pace(entry) else ""


def figure(entry: Entry, measure: Measure) -> str:
    if cause := verdicts.failure_of(entry):
        return f"failed: {cause}"
    if not (spread := verdicts.spread_of(entry, measure.key)):
        return "not measured"
    return f"{quantity(spread.median, measure.unit)}{pace_mark(entry)} ({extent(spread, measure.unit)})"


def trial(workload: Workload, runs: list[Sample]) -> str:
    measure = workload.measures[0]
    parts = [median(Entry("", runs), measure.key, measure.unit), verdicts.trouble_of(workload, runs)]
    return ", ".join(filter(None, parts))


def remarks(row: Row, measure: Measure, contender: Contender) -> list[str]:
    """The caveats to print beside a figure."""
    entry = row.entries[contender.name]
    found = verdicts.faults_of(row.workload, entry.runs)
    if verdicts.fell_behind(row.workload, entry):
        found.append(f"carried only {median(entry, row.workload.rate_key, '/s')}")
    if measure.key == row.workload.cpu_key and (
        vcpu := median(entry, measure.key.replace("broker", "broker_thread"), measure.unit)
    ):
        found.append(f"its vCPU {vcpu}")
    spread = verdicts.spread_of(entry, measure.key)
    if spread and measure.at_most and contender.is_ours and contender.kind == "ternmq":
        is_met = 0 < spread.median <= measure.at_most
        found.append(f"goal {round_quantity(measure.at_most, measure.unit)}: {'met' if is_met else 'missed'}")
    return found


def relay_figure(results: Results, row: Row, measure: Measure) -> str:
    """Empty in a row that the relay cannot serve."""
    if not row.relay:
        return ""
    ours = results.ours[0]
    parts = [figure(row.relay, measure), *verdicts.faults_of(row.workload, row.relay.runs)]
    if excess := verdicts.times_relay(row, measure, ours):
        parts.append(f"{ours.name} {number(1 / excess if measure.more_is_better else excess)}× that")
    return "; ".join(parts)


def outcome(verdict: Verdict) -> str:
    if verdict.ratio is None or verdict.outcome == "void":
        return f"no verdict: {verdict.why_void}"
    ratio = verdict.ratio.median
    if verdict.outcome == "tie":
        return f"tie ({ratio:.2f})"
    return f"{verdict.outcome} {number(max(ratio, 1 / ratio))}×"


def goal(verdict: Verdict) -> str:
    if verdict.goal is None:
        return ""
    wanted = "level" if verdict.goal == LEVEL else f"{verdict.goal:g}×"
    if verdict.outcome == "void":
        return f"goal {wanted}"
    if verdict.meets_goal and verdict.ratio and verdict.ratio.median < verdict.goal:
        return f"goal {wanted}: at the relay's limit"
    return f"goal {wanted}: {'met' if verdict.meets_goal else 'missed'}"


def judgement(verdict: Verdict) -> str:
    return ", ".join(filter(None, (outcome(verdict), goal(verdict))))


def line_title(row: Row, measure: Measure) -> str:
    return row.workload.title + (f", {measure.label}" if len(row.workload.measures) > 1 else "")


def score(results: Results, ours: Contender, peer: Contender) -> str:
    counts = verdicts.tally(results, ours, peer)
    text = f"wins {counts['win']}, ties {counts['tie']}, losses {counts['loss']}"
    text += f", no verdict {counts['void']}" if counts["void"] else ""
    return text + (f"; {counts['met']} of {counts['goals']} goals met" if counts["goals"] else "")


def negotiated(results: Results) -> str:
    found = {
        it.name: verdicts.transports_of(*(row.entries[it.name] for row in results.rows)) - {"plain"}
        for it in results.contenders
    }
    distinct = set().union(*found.values())
    if len(distinct) > 1:
        return "NOT THE SAME. " + "; ".join(f"{name}: {' and '.join(sorted(its))}" for name, its in found.items())
    return f"{distinct.pop()}, in every TLS run" if distinct else "no TLS"
