"""The results as text: for the terminal while the comparison runs, and as Markdown for the docs."""

import re

import verdicts
import wording
from results import Contender, Results, Row
from workloads import Measure


def printable(text: str) -> str:
    """Replaces control characters, so that a broker's output cannot inject escapes or line breaks."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def heading(results: Results) -> str:
    lines = [f"{name}: {results.facts[name]}" for name in ("Machine", "Place", "Runs")]
    lines += [f"{it.name}: {it.version}, {it.openssl}" for it in results.contenders]
    lines += [f"The verdict on a peer's line is {results.ours[0].name}'s against it."] if results.peers else []
    return "\n".join(map(printable, lines + results.notes))


def judgements(results: Results, row: Row, measure: Measure, contender: Contender) -> list[str]:
    """A peer's line says how the first of ours did against it. Any other of ours has its verdicts on its own line."""
    if not contender.is_ours:
        return [wording.judgement(verdicts.judge(row, measure, results.ours[0], contender))]
    if contender is results.ours[0]:
        return []
    return [f"{it.name}: {wording.judgement(verdicts.judge(row, measure, contender, it))}" for it in results.peers]


def terminal_line(results: Results, row: Row, measure: Measure, contender: Contender) -> str:
    entry = row.entries[contender.name]
    line = f"  {contender.name:{max(len(it.name) for it in results.contenders)}}  {wording.figure(entry, measure):26}"
    if verdicts.failure_of(entry):
        return line
    words = judgements(results, row, measure, contender) + wording.remarks(row, measure, contender)
    is_first = measure is row.workload.measures[0]
    rate = wording.median(entry, row.workload.rate_key, "/s") if is_first and measure.unit != "/s" else ""
    p99 = wording.median(entry, "latency_us.p99", "µs") if is_first else ""
    setting = f" [{entry.setting}]" if is_first and entry.setting else ""
    return f"{line} {rate:>8} {p99 and 'p99':>4} {p99:7}  {'; '.join(words)}{setting}"


def terminal_row(results: Results, row: Row) -> str:
    lines = []
    for measure in row.workload.measures:
        lines.append(f"{row.workload.name}: {row.workload.title}; {measure.label}")
        lines += [terminal_line(results, row, measure, it) for it in results.contenders]
        lines += [f"  bare relay: {wording.relay_figure(results, row, measure)}"] if row.relay else []
    return "\n".join(printable(it).rstrip() for it in lines)


def closing_lines(results: Results) -> list[str]:
    lines = [
        f"{ours.name} against {peer.name}: {wording.score(results, ours, peer)}."
        for ours in results.ours
        for peer in results.peers
    ]
    lines.append(f"Negotiated: {wording.negotiated(results)}.")
    if any(verdicts.load_set_the_pace(entry) for row in results.rows for entry in row.entries.values()):
        lines.append(wording.PACE_NOTE)
    return lines


def closing(results: Results) -> str:
    return "\n".join(map(printable, closing_lines(results)))


def escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(text))


def markdown(results: Results) -> str:
    def cells(row: Row, measure: Measure) -> list[str]:
        figures = [
            "; ".join([wording.figure(row.entries[it.name], measure), *wording.remarks(row, measure, it)])
            for it in results.contenders
        ]
        judged = [wording.judgement(verdicts.judge(row, measure, ours, peer)) for ours, peer in pairs]
        relay = [wording.relay_figure(results, row, measure)] if results.has_relay else []
        return [row.workload.title, measure.label, *figures, *relay, *judged]

    pairs = [(ours, peer) for ours in results.ours for peer in results.peers]
    head = ["Workload", "Figure", *(it.name for it in results.contenders)]
    head += ["Bare relay"] if results.has_relay else []
    head += [f"{ours.name} against {peer.name}" for ours, peer in pairs]
    table = [head, ["---"] * len(head), *(cells(row, measure) for row, measure in verdicts.lines_of(results))]
    below = closing_lines(results) + results.notes + [f"{name}: {text}" for name, text in results.facts.items()]
    below += [f"{it.name}: {it.version}, {it.openssl}" for it in results.contenders]
    lines = [f"| {' | '.join(map(escaped, it))} |" for it in table] + [""] + [f"- {escaped(it)}" for it in below]
    return "\n".join(lines) + "\n"
