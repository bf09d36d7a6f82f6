"""Runs mixed loads on one daemon with storage, round after round, and fails if its memory grows."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import brokers
import machine
from places import LOOPBACK, Network

# Each has new client ids, topics and certificates.
ROUND = [
    "pairs --qos 1 --rate 5000",
    "fan-out --rate 200",
    "shared --qos 1 --rate 2000",
    "retained",
    "surge --rate 300",
    "storm --connections 500",
]
GROWTH_MAX = 1.05


def resident_mib_after_round(bin_dir: Path, directory: Path, port: int, pid: int, seconds: float) -> float:
    for workload in ROUND:
        command = [str(bin_dir / "ternmq-load"), *workload.split(), "--seconds", str(seconds), "--json", "--quiet"]
        command += ["--port", str(port), "--cafile", "ca.crt", "--ca-key", "ca.key", "--broker-pid", str(pid)]
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{workload} failed: {done.stderr or done.stdout}")
    return float(json.loads(done.stdout)["broker_resident_bytes"]) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench --soak", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--minutes", type=float, default=30, help="length of the whole soak (default 30)")
    parser.add_argument("--seconds", type=float, default=3, help="length of each load in a round (default 3)")
    options = parser.parse_args()
    if min(options.minutes, options.seconds) <= 0:
        parser.error("every number must be above 0")
    bin_dir = options.bin.resolve()
    machine.allow_all_open_files()

    samples: list[float] = []
    with tempfile.TemporaryDirectory() as name:
        site = brokers.Site(Path(name), machine.divide_cpus().broker, Network(LOOPBACK, LOOPBACK))
        brokers.issue_certificates(bin_dir, site.directory, [LOOPBACK])
        ports = brokers.free_ports(LOOPBACK)
        template = (brokers.CONFIGS / "ternmq.toml").read_text()
        text = brokers.filled(template, brokers.template_values(site, LOOPBACK, ports))
        (site.directory / "soak.toml").write_text(f'{text}\n[storage]\ndirectory = "data"\n')
        with brokers.running([str(bin_dir / "ternmq"), "-c", "soak.toml"], site, lambda log: "is ready" in log) as pid:
            end = time.monotonic() + 60 * options.minutes
            while time.monotonic() < end or len(samples) < 4:
                samples.append(resident_mib_after_round(bin_dir, site.directory, ports[1], pid, options.seconds))
                print(f"round {len(samples)}: {samples[-1]:.1f} MiB", flush=True)

    # The first quarter fills the pools.
    quarter = len(samples) // 4
    early, late = statistics.median(samples[quarter : 2 * quarter]), statistics.median(samples[-quarter:])
    print(f"resident: {early:.1f} MiB in the second quarter, {late:.1f} MiB in the last")
    if late > GROWTH_MAX * early:
        raise SystemExit("its memory grows")


if __name__ == "__main__":
    main()
