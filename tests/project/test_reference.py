"""The manual's reference pages list every metric and every command."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/release"

pytestmark = pytest.mark.release


def entries_of(page):
    """Each code span in the first column of the page's tables."""
    cells = re.findall(r"^\|([^|]*)\|", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return set(re.findall(r"`(.+?)`", "".join(cells)))


def metrics_in(source):
    """A metric's name is the first item in braces, or the second argument of add()."""
    return {f"ternmq_{name}" for name in re.findall(r'(?:\{|\badd\(\w+,)\s*"([a-z0-9_]+)",', source)}


def commands_under(*words):
    """Every command line that starts with these words and takes no further subcommand."""
    command = [BUILD / "bin/ternmq-ctl", *words, "--help"]
    help_text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    names = re.findall(r"^  (\S+)", help_text.partition("\nSubcommands:\n")[2], re.MULTILINE)
    return {it for name in names for it in commands_under(*words, name)} or {" ".join(words)}


def test_the_docs_list_exactly_the_metrics_of_the_source():
    sample = '{"a_total", &C::a, "A"}, add(all, "b", 1, "B"); Metric c{\n"c", "C", "label"};'
    assert metrics_in(sample) == {"ternmq_a_total", "ternmq_b", "ternmq_c"}
    listed = {it for it in entries_of("metrics.md") if it.startswith("ternmq_")}
    assert listed == metrics_in((ROOT / "src/broker/monitor/metrics.cpp").read_text())


def test_the_docs_list_every_command():
    commands = commands_under()
    assert {"status", "manage revoke"} <= commands
    listed = {re.split(r" [-A-Z\[]", it)[0] for it in entries_of("commands.md")}
    assert sorted(commands - listed) == []
