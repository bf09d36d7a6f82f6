"""From runs to medians, and from medians to wins, ties and losses."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from results import Contender, Entry, Results, Row, Sample
from workloads import NEAR_RELAY_RATIO, TIE_RATIO, Measure, Workload

FAULTS = ("lost", "duplicated", "reordered", "corrupted", "unacknowledged")
# Each client's first handshake is a full one, so not all can be resumed.
RESUMED_SHARE_MIN = 0.5
KEPT_UP_SHARE_MIN = 0.9

Outcome = Literal["win", "tie", "loss", "void"]


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float
    count: int


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    # How many times better ours is: by the medians, and from our worst run against their best to the reverse.
    ratio: Spread | None
    goal: float | None
    why_void: str = ""
    # Our cost is so near the bare relay's that this meets the goal too.
    is_near_relay: bool = False

    @property
    def meets_goal(self) -> bool:
        if self.goal is None or self.ratio is None or self.outcome == "void":
            return False
        return self.outcome != "loss" and (self.ratio.median >= self.goal or self.is_near_relay)


def value_of(sample: Sample, key: str) -> float | None:
    found: Any = sample
    for part in key.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    return found if isinstance(found, int | float) else None


def failure_of(entry: Entry) -> str:
    return next((str(run["failure"]) for run in entry.runs if "failure" in run), "")


def spread_of(entry: Entry, key: str) -> Spread | None:
    """An entry with a failed run has no figures: the runs that survived would flatter it."""
    values = [value for run in entry.runs if (value := value_of(run, key)) is not None]
    if not values or failure_of(entry):
        return None
    return Spread(statistics.median(values), min(values), max(values), len(values))


def total(runs: list[Sample], key: str) -> int:
    return sum(int(value_of(run, key) or 0) for run in runs)


def faults_of(workload: Workload, runs: list[Sample]) -> list[str]:
    faults = [f"{count:,} {fault}" for fault in FAULTS if (count := total(runs, fault))]
    resumed, connections = total(runs, "resumed"), total(runs, "connections")
    if workload.resumes and resumed < RESUMED_SHARE_MIN * connections:
        faults.append(f"only {resumed:,} of {connections:,} resumed")
    return faults


def load_set_the_pace(entry: Entry) -> bool:
    return any(run.get("load_was_bottleneck") for run in entry.runs)


def fell_behind(workload: Workload, entry: Entry) -> bool:
    rate = spread_of(entry, workload.rate_key)
    return rate is not None and rate.median < KEPT_UP_SHARE_MIN * workload.offered_per_second


def transports_of(*entries: Entry) -> set[str]:
    return {str(run["transport"]) for entry in entries for run in entry.runs if "transport" in run}


def rank(workload: Workload, runs: list[Sample]) -> tuple[bool, bool, float]:
    """Lower is better. A setting that works beats one that fails, and one without faults a cheaper one with them."""
    measure = workload.measures[0]
    spread = spread_of(Entry("", runs), measure.key)
    median = spread.median if spread else 0
    return spread is None, bool(faults_of(workload, runs)), -median if measure.more_is_better else median


def best_first(workload: Workload, runs_by_setting: dict[str, list[Sample]]) -> list[str]:
    return sorted(runs_by_setting, key=lambda it: rank(workload, runs_by_setting[it]))


def ratio_of(measure: Measure, ours: Spread | None, theirs: Spread | None) -> Spread | None:
    if ours is None or theirs is None or min(ours.low, theirs.low) <= 0:
        return None
    above, below = (ours, theirs) if measure.more_is_better else (theirs, ours)
    count = min(ours.count, theirs.count)
    return Spread(above.median / below.median, above.low / below.high, above.high / below.low, count)


def times_relay(row: Row, measure: Measure, contender: Contender) -> float | None:
    """How many times worse than the bare relay. None if either had a fault."""
    entry = row.entries[contender.name]
    if not row.relay or faults_of(row.workload, row.relay.runs + entry.runs):
        return None
    ratio = ratio_of(measure, spread_of(row.relay, measure.key), spread_of(entry, measure.key))
    return ratio.median if ratio else None


def judge(row: Row, measure: Measure, ours: Contender, peer: Contender) -> Verdict:
    mine, theirs = row.entries[ours.name], row.entries[peer.name]
    goal = measure.goals.get(ours.kind, {}).get(peer.kind)
    ratio = ratio_of(measure, spread_of(mine, measure.key), spread_of(theirs, measure.key))
    if failure_of(mine) or failure_of(theirs):
        return Verdict("void", None, goal, "a run failed")
    if faults_of(row.workload, mine.runs) or faults_of(row.workload, theirs.runs):
        return Verdict("void", ratio, goal, "faults")
    if len(transports_of(mine, theirs)) > 1:
        return Verdict("void", ratio, goal, "TLS differs")
    if fell_behind(row.workload, mine) and fell_behind(row.workload, theirs):
        return Verdict("void", ratio, goal, "neither kept up")
    if ratio is None:
        return Verdict("void", None, goal, "too small to measure")
    excess = times_relay(row, measure, ours) if measure.accepts_near_relay else None
    is_near_relay = excess is not None and excess <= NEAR_RELAY_RATIO
    if ratio.median >= TIE_RATIO:
        return Verdict("win", ratio, goal, is_near_relay=is_near_relay)
    return Verdict("loss" if 1 / ratio.median >= TIE_RATIO else "tie", ratio, goal, is_near_relay=is_near_relay)


def lines_of(results: Results) -> Iterator[tuple[Row, Measure]]:
    return ((row, measure) for row in results.rows for measure in row.workload.measures)


def tally(results: Results, ours: Contender, peer: Contender) -> Counter[str]:
    """Counts the outcomes, and under "goals" and "met" the goals."""
    counts: Counter[str] = Counter()
    for row, measure in lines_of(results):
        verdict = judge(row, measure, ours, peer)
        counts.update({verdict.outcome: 1, "goals": int(verdict.goal is not None), "met": int(verdict.meets_goal)})
    return counts


def trouble_of(workload: Workload, runs: list[Sample]) -> str:
    failures = [f"failed: {run['failure']}" for run in runs if "failure" in run]
    return ", ".join(failures[:1] + faults_of(workload, runs))


def troubles_of(results: Results, contenders: list[Contender]) -> list[str]:
    return [
        f"{it.name}, {row.workload.title}: {trouble}"
        for it in contenders
        for row in results.rows
        if (trouble := trouble_of(row.workload, row.entries[it.name].runs))
    ]
