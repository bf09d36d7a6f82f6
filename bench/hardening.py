"""Measures what hardening costs: two builds serve the same load at once, on one CPU, so a drift hits both alike."""

import argparse
import concurrent.futures
import os
import statistics
import tempfile
from pathlib import Path

import brokers
import machine
import verdicts
import workloads
from brokers import Broker
from compare import issue_tls_arguments
from places import Place
from runner import Runner
from workloads import Workload

ROWS = ("pairs", "qos1", "1kib", "devices", "handshake")


def contenders(bin_dir: Path) -> dict[str, Broker]:
    return {"daemon": brokers.known("ternmq", bin_dir / "ternmq"), "unikernel": brokers.unikernel(bin_dir)}


def make_runner(options: argparse.Namespace, directory: Path, cpus: machine.Cpus) -> Runner:
    directory.mkdir()
    tls = issue_tls_arguments(options.bin, directory)
    load = options.bin / "ternmq-load"
    return Runner(load, directory, cpus, Place(has_guest=True), "3.1.1", [], tls, options.seconds, 1, 1)


def cpu_us(runner: Runner, broker: Broker, workload: Workload) -> float:
    sample = runner.run(broker, "", workload, workload.arguments, runner.seconds, 0)
    if trouble := verdicts.trouble_of(workload, [sample]):
        raise SystemExit(f"{workload.name}: {trouble}")
    return float(sample[workload.cpu_key])


def cost_percent(runners: list[Runner], pair: list[Broker], workload: Workload, turn: int) -> float:
    """The extra CPU time of the pair's first broker over its second. They alternate in starting first."""
    step = -1 if turn % 2 else 1
    with concurrent.futures.ThreadPoolExecutor() as pool:
        hardened, plain = list(pool.map(cpu_us, runners, pair[::step], [workload] * 2))[::step]
    return 100 * (hardened / plain - 1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench --hardening", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--unhardened", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=ROWS, action="append", help="may be repeated")
    parser.add_argument("--seconds", type=float, default=2, help="length of each run (default 2)")
    parser.add_argument("--runs", type=int, default=10, help="runs of each row (default 10)")
    options = parser.parse_args()
    if options.seconds <= 0 or options.runs < 2:
        parser.error("--seconds must be above 0, and --runs 2 or more")
    if os.geteuid() != 0:
        parser.error("a private network takes root")
    options.bin = options.bin.resolve()
    builds = [contenders(options.bin), contenders(options.unhardened.resolve())]
    cpus = machine.divide_cpus()
    machine.allow_all_open_files()
    os.sched_setaffinity(0, cpus.load)

    print("More CPU time with hardening: the mean, and twice its standard error")
    with tempfile.TemporaryDirectory() as directory:
        runners = [make_runner(options, Path(directory, it), cpus) for it in "ab"]
        for workload in (it for it in workloads.all_workloads(1) if it.name in (options.only or ROWS)):
            for name in builds[0]:
                pair = [it[name] for it in builds]
                costs = [cost_percent(runners, pair, workload, turn) for turn in range(options.runs)]
                margin = 2 * statistics.stdev(costs) / len(costs) ** 0.5
                print(f"{workload.title}, {name}: {statistics.mean(costs):+.1f} % ± {margin:.1f}", flush=True)


if __name__ == "__main__":
    main()
