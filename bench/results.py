"""All that a comparison found, and its JSON file. Every table and plot is made from this alone."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from workloads import Measure, Workload

FORMAT = 1

# A report of ternmq-load, or {"failure": cause}.
Sample = dict[str, Any]


@dataclass
class Contender:
    name: str
    kind: str
    # Ours are judged against each of the others.
    is_ours: bool
    version: str
    openssl: str
    # The text of its configuration file at each setting that ran.
    configs: dict[str, str] = field(default_factory=dict)


@dataclass
class Entry:
    """One contender's part in one row."""

    setting: str
    runs: list[Sample]
    trials: dict[str, Sample] = field(default_factory=dict)
    # The full runs of the settings that lost to this one.
    beaten: dict[str, list[Sample]] = field(default_factory=dict)


@dataclass
class Row:
    workload: Workload
    entries: dict[str, Entry]
    # The same load on the bare relay, in plain MQTT.
    relay: Entry | None = None


@dataclass
class Results:
    started: str
    # Descriptions of the machine and the method, by heading.
    facts: dict[str, str]
    notes: list[str]
    contenders: list[Contender]
    rows: list[Row] = field(default_factory=list)
    duration_s: float = 0

    @property
    def ours(self) -> list[Contender]:
        return [it for it in self.contenders if it.is_ours]

    @property
    def has_relay(self) -> bool:
        return any(it.relay for it in self.rows)

    @property
    def peers(self) -> list[Contender]:
        return [it for it in self.contenders if not it.is_ours]


def save(results: Results, path: Path) -> None:
    path.write_text(json.dumps({"format": FORMAT} | asdict(results), indent=1) + "\n")


def row_from(raw: dict[str, Any]) -> Row:
    measures = [Measure(**it) for it in raw["workload"]["measures"]]
    entries = {name: Entry(**it) for name, it in raw["entries"].items()}
    relay = Entry(**raw["relay"]) if raw.get("relay") else None
    return Row(Workload(**raw["workload"] | {"measures": measures}), entries, relay)


def read(path: Path) -> Results:
    try:
        raw = json.loads(path.read_bytes())
        if (found := raw.pop("format")) != FORMAT:
            raise SystemExit(f"{path} has format {found}, and this harness reads format {FORMAT}")
        parts = {"contenders": [Contender(**it) for it in raw["contenders"]], "rows": list(map(row_from, raw["rows"]))}
        return Results(**raw | parts)
    except OSError as error:
        raise SystemExit(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SystemExit(f"{path} is not a results file of scripts/bench: {error!r}") from error
