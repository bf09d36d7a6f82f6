"""Runs the same loads against ternmq and Mosquitto in turns, and prints what each costs its broker."""

import argparse
import json
import os
import platform
import resource
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import brokers

Sample = dict[str, Any]

TIE_RATIO = 1.2
FAULTS = ("lost", "duplicated", "reordered", "corrupted", "unacknowledged")


@dataclass(frozen=True)
class Workload:
    name: str
    arguments: str
    is_tls: bool = True
    figure: str = "broker_cpu_us_per_message"
    unit: str = "µs"


def workloads(idle_connections: int) -> list[Workload]:
    return [
        Workload("one flow, QoS 0, plain", "flows --window 1000", is_tls=False),
        Workload("16 pairs, QoS 0", "flows --publishers 16 --window 1000"),
        Workload("fan-out to 100, QoS 0", "flows --subscribers 100 --window 100"),
        Workload("16 pairs, QoS 1, 20 in flight", "flows --publishers 16 --qos 1 --window 20"),
        Workload("ping-pong, QoS 0", "flows --window 1"),
        Workload("full handshake and CONNECT", "handshakes", figure="broker_cpu_us_per_connection"),
        Workload(
            f"idle connection, of {idle_connections}",
            f"idle --connections {idle_connections}",
            figure="broker_bytes_per_connection",
            unit="B",
        ),
        Workload(
            "a second of idleness, with 1000 connections",
            "idle --connections 1000",
            is_tls=False,
            figure="broker_cpu_us_per_idle_second",
        ),
    ]


def measure(broker: brokers.Broker, workload: Workload, directory: Path, options: argparse.Namespace) -> Sample:
    cpus = sorted(os.sched_getaffinity(0))
    with brokers.start(broker, directory, cpus[0]) as running:
        command = ["taskset", "-c", str(cpus[-1]), str(options.bin / "ternmq-load"), *workload.arguments.split()]
        command += ["--json", "--seconds", str(options.seconds), "--broker-pid", str(running.pid)]
        command += ["--port", str(running.tls_port if workload.is_tls else running.plain_port)]
        if workload.is_tls:
            command += ["--cafile", "ca.crt", "--cert", "load.crt", "--key", "load.key"]
        finished = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if not finished.stdout:
        raise SystemExit(f"{workload.name} on {broker.name}: {finished.stderr}")
    sample: Sample = json.loads(finished.stdout)
    return sample


def verdict(ours: float, theirs: float) -> str:
    if min(ours, theirs) <= 0:
        return "too small to measure"
    if theirs / ours >= TIE_RATIO:
        return f"{theirs / ours:.1f} times less"
    return f"{ours / theirs:.1f} times MORE" if ours / theirs >= TIE_RATIO else "tie"


def table_row(workload: Workload, samples: dict[str, list[Sample]]) -> str:
    figures = {name: [sample[workload.figure] for sample in runs] for name, runs in samples.items()}
    medians = {name: statistics.median(values) for name, values in figures.items()}
    best_peer = min((name for name in samples if name != "ternmq"), key=medians.__getitem__)

    def cell(name: str) -> str:
        shape = ".3g" if medians[name] < 100 else ".0f"
        return f"{medians[name]:{shape}} {workload.unit} ({min(figures[name]):{shape}} to {max(figures[name]):{shape}})"

    faults = [
        f"{name}: {count} {fault}"
        for name, runs in samples.items()
        for fault in FAULTS
        if (count := sum(sample.get(fault, 0) for sample in runs))
    ]
    cells = [workload.name, cell("ternmq"), cell(best_peer), best_peer.split()[-1]]
    cells += [verdict(medians["ternmq"], medians[best_peer]), "; ".join(faults) or "none"]
    return f"| {' | '.join(cells)} |"


def describe_machine(peer: brokers.Broker) -> str:
    cpu_lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (line.split(":")[1].strip() for line in cpu_lines if line.startswith("model name")), platform.machine()
    )
    version = subprocess.run([peer.program, "-h"], capture_output=True, text=True, check=False).stdout.splitlines()[0]
    return f"{model}, {os.cpu_count()} CPUs, Linux {platform.release()}, {version}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--runs", type=int, default=3, choices=range(1, 100), metavar="N", help="for each broker and load"
    )
    parser.add_argument("--seconds", type=float, default=2, help="the length of one run")
    parser.add_argument("--idle", type=int, default=10_000, metavar="N", help="connections in the idle load")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the loads whose name has this text")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save every run's figures")
    options = parser.parse_args()
    options.bin = options.bin.resolve()
    options.workloads = [workload for workload in workloads(options.idle) if options.only in workload.name]
    if not options.workloads:
        parser.error(f"no load has {options.only!r} in its name")
    return options


def main() -> None:
    options = parse_options()
    _, open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    contenders = [brokers.ternmq(options.bin), *brokers.mosquittos()]
    print(describe_machine(contenders[-1]))
    if len(os.sched_getaffinity(0)) < 2:
        print("There is one CPU, so each broker shares it with the load.")
    print(f"Broker CPU time or resident memory for each message or connection: median of {options.runs}, and range.\n")
    print("| Load | ternmq | Mosquitto | at `set_tcp_nodelay` | ternmq needs | Faults |\n|---|---|---|---|---|---|")
    results: dict[str, dict[str, list[Sample]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        brokers.issue_certificates(options.bin, Path(scratch))
        for workload in options.workloads:
            samples = results[workload.name] = {broker.name: [] for broker in contenders}
            for _ in range(options.runs):
                for broker in contenders:
                    samples[broker.name].append(measure(broker, workload, Path(scratch), options))
            print(table_row(workload, samples), flush=True)
    runs = [sample for samples in results.values() for of_broker in samples.values() for sample in of_broker]
    print(f"\nNegotiated: {', '.join(sorted({sample['transport'] for sample in runs}))}")
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    if any(sample.get(fault) for samples in results.values() for sample in samples["ternmq"] for fault in FAULTS):
        raise SystemExit("ternmq did not deliver every message once and in order")


if __name__ == "__main__":
    main()
