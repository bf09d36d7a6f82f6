"""Offers each broker more TLS handshakes than it can take, while two connected clients pass messages."""

import argparse
import concurrent.futures
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import brokers
import machine
import plots
from cpu_share import cpu_share
from namespaces import ip
from options import DEFAULT_OUT
from places import GUEST, NEAR, TAP, clean_network

FACTORS = (1, 4, 16)
SOURCES = [f"192.0.2.{it}" for it in range(100, 164)]
FLEET_LIMIT_S = 300


@dataclass(frozen=True)
class Outcome:
    offered_per_s: float
    completed_per_s: float
    # None if the connected clients were dropped, were held up for over a second, or lost a message.
    p99_ms: float | None


@dataclass(frozen=True)
class Testbed:
    options: argparse.Namespace
    directory: Path
    cpus: machine.Cpus
    # If set, only the vCPU is limited, and QEMU's network emulation runs on the load's CPUs. Otherwise all of QEMU is.
    confines_vcpu: bool = False

    @contextlib.contextmanager
    def serving(self, broker: brokers.Broker) -> Iterator[brokers.Endpoint]:
        setting = next(iter(broker.leanest))
        with clean_network() as network, cpu_share(self.options.share, for_thread=self.confines_vcpu) as confine:
            ip(*(f"address add {it}/32 dev {TAP}" for it in SOURCES))
            with broker.serving(brokers.Site(self.directory, self.cpus.broker, network), setting) as endpoint:
                assert endpoint.pid is not None
                confine(brokers.first_vcpu_of(endpoint.pid) if self.confines_vcpu else endpoint.pid)
                if self.confines_vcpu:
                    os.sched_setaffinity(endpoint.pid, self.cpus.load)
                yield endpoint

    def load(self, endpoint: brokers.Endpoint, workload: str, sources: list[str]) -> dict[str, Any] | None:
        """None if it failed."""
        command = self.cpus.load_command(self.options.bin, workload)
        command += ["--host", endpoint.host, "--port", str(endpoint.tls_port)]
        command += ["--cafile", "ca.crt", "--ca-key", "ca.key", *(word for it in sources for word in ("--source", it))]
        with contextlib.suppress(subprocess.TimeoutExpired):
            done = subprocess.run(command, cwd=self.directory, capture_output=True, timeout=FLEET_LIMIT_S, check=False)
            return json.loads(done.stdout) if done.returncode == 0 else None
        return None

    def offer(self, broker: brokers.Broker, workload: str, warm_up: float) -> Outcome:
        length = f"--seconds {self.options.seconds}"
        with self.serving(broker) as endpoint, concurrent.futures.ThreadPoolExecutor() as pool:
            steady = pool.submit(
                self.load, endpoint, f"pairs --pairs 1 --qos 1 --rate 200 --warm-up {warm_up + 1} {length}", [NEAR]
            )
            time.sleep(1)  # Let the steady pair connect first.
            result = self.load(endpoint, f"{workload} --warm-up {warm_up} {length}", SOURCES)
            # The pair measures once its warm-up has drained. If it finishes late, it did not measure under overload.
            passed = steady.result() if concurrent.futures.wait([steady], timeout=1).done else None
        if result is None:
            raise SystemExit(f"the load '{workload}' on {broker.contender.name} failed")
        p99_ms = passed["latency_us"]["p99"] / 1000 if passed and passed["lost"] == 0 else None
        attempts = result.get("attempts", result["connections"])
        return Outcome(attempts / result["seconds"], result["connections"] / result["seconds"], p99_ms)

    def measure(self, broker: brokers.Broker) -> tuple[float, list[Outcome]]:
        """Its capacity, and an outcome for each factor. The runs are interleaved, since a machine's speed drifts."""
        capacities, rounds = [], []
        for _ in range(self.options.runs):
            capacities.append(self.offer(broker, "handshakes", 1).completed_per_s)
            surges = (f"surge --rate {it * statistics.median(capacities)}" for it in self.options.factors)
            rounds.append([self.offer(broker, it, self.options.warm_up) for it in surges])
        return statistics.median(capacities), [median_outcome(list(it)) for it in zip(*rounds, strict=True)]

    def reconnect_time(self, broker: brokers.Broker) -> str:
        with self.serving(broker) as endpoint:
            result = self.load(endpoint, f"storm --connections {self.options.fleet} --seconds 0.1", SOURCES)
        return f"{result['latency_us']['max'] / 1e6:.1f} s" if result else "failed"


def median_outcome(outcomes: list[Outcome]) -> Outcome:
    latencies = [it.p99_ms for it in outcomes if it.p99_ms is not None]
    return Outcome(
        statistics.median(it.offered_per_s for it in outcomes),
        statistics.median(it.completed_per_s for it in outcomes),
        statistics.median(latencies) if len(latencies) == len(outcomes) else None,
    )


def plot(rows: dict[str, list[Outcome]], factors: Sequence[float] = FACTORS) -> str:
    figure, rates = plots.canvas(720, 260, left=50, right=390, top=30, bottom=45)
    latencies = figure.add_axes((420 / 720, 45 / 260, 280 / 720, 185 / 260), yscale="log")
    labels = [f"{it:g}\N{MULTIPLICATION SIGN}" for it in factors]
    for (name, outcomes), colour in zip(rows.items(), plots.COLOURS, strict=False):
        rates.plot(labels, [it.completed_per_s for it in outcomes], "o-", color=colour, label=name)
        latencies.plot(labels, [it.p99_ms or float("nan") for it in outcomes], "o-", color=colour)
    rates.set(title="Handshakes completed a second", xlabel="Offered, in times its capacity", ylim=0)
    latencies.set(title="p99 of connected clients, in ms", xlabel="Offered, in times its capacity")
    rates.legend(frameon=False)
    return plots.svg_of(figure)


def our_daemon(bin_dir: Path) -> brokers.Broker:
    return brokers.known("ternmq", bin_dir / "ternmq", is_ours=True)


def installed_mosquitto(_bin_dir: Path) -> brokers.Broker | None:
    program = brokers.installed("mosquitto")
    return brokers.known("mosquitto", program) if program else None


# How to find each broker, and whether the CPU limit applies only to its vCPU.
CONTENDERS: dict[str, tuple[Callable[[Path], brokers.Broker | None], bool]] = {
    "daemon": (our_daemon, False),
    "unikernel": (brokers.unikernel, True),
    "unikernel+QEMU": (brokers.unikernel, False),
    "Mosquitto": (installed_mosquitto, False),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench --overload", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=CONTENDERS, action="append", help="may be repeated")
    parser.add_argument("--share", type=float, default=0.25, help="of one CPU, for the broker (default 0.25)")
    parser.add_argument(
        "--factors",
        type=float,
        nargs="+",
        default=FACTORS,
        help="offered load, in multiples of its capacity (default 1 4 16)",
    )
    parser.add_argument("--seconds", type=float, default=5, help="length of each run (default 5)")
    parser.add_argument("--warm-up", type=float, default=6, help="seconds of overload before those (default 6)")
    parser.add_argument("--runs", type=int, default=5, help="runs of each row (default 5)")
    parser.add_argument("--fleet", type=int, default=10_000, help="devices that reconnect at once; 0 leaves that out")
    parser.add_argument("--out", type=Path, default=DEFAULT_OUT, help="for overload.svg, which a report there shows")
    options = parser.parse_args()
    if not 0.25 <= options.share <= 1 or min(options.seconds, options.runs) <= 0 or options.warm_up < 0:
        parser.error("--share must be from 0.25 to 1, --seconds and --runs above 0, and --warm-up 0 or more")
    if min(options.factors) <= 0:
        parser.error("--factors must be above 0")
    if os.geteuid() != 0:
        parser.error("a control group and a private network take root")
    options.bin = options.bin.resolve()
    machine.allow_all_open_files()

    rows = {}
    with tempfile.TemporaryDirectory() as directory:
        brokers.issue_certificates(options.bin, Path(directory), [NEAR, GUEST])
        for name in options.only or CONTENDERS:
            find, confines_vcpu = CONTENDERS[name]
            if (broker := find(options.bin)) is None:
                print(f"{name} is not installed")
                continue
            testbed = Testbed(options, Path(directory), machine.divide_cpus(), confines_vcpu)
            capacity, rows[name] = testbed.measure(broker)
            peak = max(capacity, *(it.completed_per_s for it in rows[name]))
            print(f"{name}: capacity {capacity:.0f}/s")
            for it in rows[name]:
                latency = f"p99 {it.p99_ms:.1f} ms" if it.p99_ms is not None else "connected clients failed"
                completed = f"completed {it.completed_per_s:.0f}/s, {it.completed_per_s / peak:.0%} of its peak"
                print(f"  offered {it.offered_per_s / capacity:.1f} times that: {completed}; {latency}", flush=True)
            if options.fleet:
                print(f"  {options.fleet} devices reconnect: {testbed.reconnect_time(broker)}", flush=True)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "overload.svg").write_text(plot(rows, options.factors), "utf-8")


if __name__ == "__main__":
    main()
