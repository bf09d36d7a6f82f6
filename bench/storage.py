"""Measures what storage costs the daemon, and how soon a large store is served. All of a broker shares one CPU."""

import argparse
import contextlib
import functools
import json
import os
import re
import resource
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import brokers
import job_cost
import machine
import storage_jobs
from places import LOOPBACK, Network
from plain_client import PATIENCE_S, connect_packet, connected, leave_sessions, packet, publish_all, read_packet

DEVICES = "fan-in --qos 1 --window 1 --publishers 1000"
FLOOD = "pairs --pairs 16 --window 1000"


@dataclass
class Bench:
    bin_dir: Path
    directory: Path
    seconds: float
    runs: int
    scale: float
    pid: int = 0

    def __post_init__(self) -> None:
        self.cpus = machine.divide_cpus()
        self.site = brokers.Site(self.directory, self.cpus.broker, Network(LOOPBACK, LOOPBACK))
        self.remote_port = brokers.free_ports(LOOPBACK)[0]

    def target(self, port: int) -> storage_jobs.JobTarget:
        return storage_jobs.JobTarget(port, self.directory, self.bin_dir, self.remote_port)

    @contextlib.contextmanager
    def ternmq(self, more: str, *, keeps_data: bool = False) -> Iterator[int]:
        if not keeps_data:
            shutil.rmtree(self.directory / "data", ignore_errors=True)
        ports = brokers.free_ports(LOOPBACK)
        template = (brokers.CONFIGS / "ternmq.toml").read_text()
        values = brokers.template_values(self.site, LOOPBACK, ports) | {"remote_port": str(self.remote_port)}
        (self.directory / "stored.toml").write_text(brokers.filled(f"{template}\n{more}", values))
        command = [str(self.bin_dir / "ternmq"), "-c", "stored.toml"]
        with brokers.running(command, self.site, lambda log: "is ready" in log) as self.pid:
            yield ports[0]

    def load(self, port: int, arguments: str) -> dict[str, Any]:
        command = self.cpus.load_command(self.bin_dir, f"{arguments} --port {port} --seconds {self.seconds}")
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
        if done.returncode != 0:
            raise SystemExit(f"ternmq-load failed: {done.stderr or done.stdout}")
        return dict(json.loads(done.stdout))

    def rate(self, port: int, arguments: str) -> float:
        return float(self.load(port, f"{arguments} --warm-up {self.seconds / 5}")["messages_per_second"])

    def log(self) -> str:
        return (self.directory / "broker.log").read_text()


def storage_on(more: str = "") -> str:
    return f'[storage]\ndirectory = "data"\n{more}'


def spread(values: list[float], digits: int = 0) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def ratios(ours: list[float], theirs: list[float]) -> str:
    return spread([one / other for one, other in zip(ours, theirs, strict=True)], 2)


def measure_disk(bench: Bench) -> None:
    def appends_per_second(size: int, count: int) -> float:
        with tempfile.TemporaryFile(dir=bench.directory, buffering=0) as file:
            block, began = os.urandom(size), time.monotonic()
            for _ in range(count):
                file.write(block)
                os.fdatasync(file.fileno())
            return count / (time.monotonic() - began)

    small, large = appends_per_second(4096, 1000), appends_per_second(512 << 10, 200)
    print(
        f"the disk: a flushed append of 4 KiB takes {1000 / small:.2f} ms; those of 512 KiB give {large / 2:,.0f} MiB/s"
    )


def find_mosquitto() -> brokers.Daemon:
    program = brokers.installed("mosquitto")
    if program is None:
        raise SystemExit("Mosquitto is not installed; scripts/setup bench installs it")
    return brokers.known("mosquitto", program)


def measure_durable_qos1(bench: Bench) -> None:
    mosquitto = find_mosquitto()
    ours: list[float] = []
    unstored: list[float] = []
    theirs: dict[str, list[float]] = {setting: [] for setting in mosquitto.settings}
    for _ in range(bench.runs):
        with bench.ternmq(storage_on()) as port:
            ours.append(bench.rate(port, f"{DEVICES} --keep-sessions"))
        with bench.ternmq("[storage]\nenabled = false") as port:
            unstored.append(bench.rate(port, DEVICES))
        for setting, rates in theirs.items():
            with mosquitto.serving(bench.site, setting) as endpoint:
                rates.append(bench.rate(endpoint.plain_port, DEVICES))
    best = max(theirs.values(), key=statistics.median)
    print(f"QoS 1 from 1,000 publishers, a second: durable {spread(ours)}; Mosquitto in memory {spread(best)}")
    print(f"  ratio {ratios(ours, best)}; the goal is 2; with storage off it is {ratios(unstored, best)}")


def measure_telemetry(bench: Bench) -> None:
    rates = []
    for _ in range(bench.runs):
        with bench.ternmq(storage_on('[telemetry]\nfilters = "devices/#"')) as port:
            rates.append(bench.rate(port, FLOOD))
            if "dropped" in bench.log():
                raise SystemExit(f"readings were dropped: {bench.log()}")
    print(f"telemetry, delivered and logged, a second: {spread(rates)}; the goal is 500,000")


def measure_qos0(bench: Bench) -> None:
    rates: dict[str, list[float]] = {storage_on(): [], "[storage]\nenabled = false": []}
    for _ in range(2 * bench.runs):
        for more, values in rates.items():
            with bench.ternmq(more) as port:
                values.append(bench.rate(port, FLOOD))
    stored, plain = rates.values()
    print(f"QoS 0, a second: storage on {spread(stored)}; off {spread(plain)}")
    print(f"  ratio {ratios(stored, plain)}; the goal is 0.95")


def exchange(port: int, request: bytes, answer_size: int) -> bytes:
    with connected(port, request) as (_, stream):
        return stream.read(answer_size)


def retain_packet(number: int) -> bytes:
    return packet(0x31, f"devices/{number % 1000}/state/{number}", rest=b"%064d" % number)


def fill(port: int, retained: int, sessions: int) -> None:
    leave_sessions(port, sessions, "devices/{}/cmd/#")
    last = packet(0x33, "devices/last", rest=b"\0\1x")
    exchange(port, connect_packet("filler") + b"".join(map(retain_packet, range(retained))) + last, 8)


def measure_start(bench: Bench, retained: int, sessions: int) -> None:
    with bench.ternmq(storage_on("backup_interval_s = 1")) as port:
        fill(port, retained, sessions)
        made = bench.log().count("made a backup")
        while bench.log().count("made a backup") < made + 3:
            bench.load(port, "fan-in --qos 1 --keep-sessions --rate 10000")
        backups = re.findall(r"made a backup of (.+); its longest step took (\d+) us", bench.log())[-3:]
    longest_ms = ", ".join(f"{int(us) / 1000:.1f}" for _, us in backups)
    print(f"three backups of {backups[-1][0]}, beside 10,000 durable messages a second: longest steps {longest_ms} ms")
    print("  the goal is 5")

    wanted = retain_packet(retained - 1)
    subscribe = packet(0x82, f"devices/{(retained - 1) % 1000}/state/{retained - 1}", lead=b"\0\1", rest=b"\0")
    times = []
    for _ in range(bench.runs):
        began = time.monotonic()
        with bench.ternmq(storage_on(), keeps_data=True) as port:
            answer = exchange(port, connect_packet(f"device-{sessions - 1}") + subscribe, 9 + len(wanted))
            times.append(time.monotonic() - began)
        if answer != b"\x20\2\1\0\x90\3\0\1\0" + wanted:
            raise SystemExit(f"the session or the message did not come back: {answer!r}")
    print(f"{retained:,} retained messages and {sessions:,} sessions, after a kill: served in {spread(times, 2)} s")
    print("  the goal is 3")


def measure_queued_start(bench: Bench) -> None:
    for sessions, each in ((1_000_000, 10), (150, 6000), (150, 60_000)):
        count = max(int(sessions * bench.scale), 1)
        with bench.ternmq(storage_on()) as port:
            leave_sessions(port, count, "devices/{}/cmd" if each == 10 else "devices/0/cmd")
            publish_all(port, storage_jobs.commands(count if each == 10 else 1, each))
        times = []
        for _ in range(bench.runs):
            began = time.monotonic()
            with (
                bench.ternmq(storage_on(), keeps_data=True) as port,
                connected(port, connect_packet(f"device-{count - 1}")) as (_, stream),
            ):
                if stream.read(4) != b"\x20\2\1\0" or not read_packet(stream)[1].endswith(storage_jobs.PAYLOAD):
                    raise SystemExit("the session or its queue did not come back")
                times.append(time.monotonic() - began)
        print(f"{count:,} sessions with {each:,} messages each, after a kill: served in {spread(times, 2)} s")
    print("  the goal is 3")


def measure_job(bench: Bench, job: storage_jobs.Job) -> None:
    count = max(int(job.count * bench.scale), 3000)
    costs = []
    for size in (count // 10, count):
        with bench.ternmq(storage_on(f"backup_interval_s = 0\n{job.settings}")) as port:
            costs.append(job_cost.measure(job, size, bench.target(port), job_cost.Process(bench.pid)))
    small, large = costs
    each_us = 1e6 * large.cpu_s / count
    print(f"{count:,} {job.unit}: {each_us:.3g} µs and {large.written_bytes / count:,.0f} bytes written for each")
    print(f"  {large.cpu_s / small.cpu_s:.1f} times the CPU of a tenth; {large.bystander}")
    print("  the goals are 12 times, 20 ms and 100 ms" + (f", and {job.bytes_max} bytes" if job.bytes_max else ""))
    if job.against_mosquitto:
        mosquitto = find_mosquitto()
        # Without this, Mosquitto compares each recipient of a message with all earlier ones.
        tuned = f"allow_duplicate_messages true\n{mosquitto.template.read_text()}"
        mosquitto.template = bench.directory / "tuned.conf"
        mosquitto.template.write_text(tuned)
        with mosquitto.serving(bench.site, "Nagle off") as endpoint:
            theirs = job_cost.measure(
                job, count, bench.target(endpoint.plain_port), job_cost.Process(endpoint.pid or 0)
            )
        ratio = theirs.cpu_s / large.cpu_s
        goal = "; the goal is 2" if job.bytes_max else ""
        print(f"  Mosquitto in memory: {ratio * each_us:.3g} µs; ratio {ratio:.2f}{goal}; {theirs.bystander}")


def save_by_mosquitto(bench: Bench, count: int) -> None:
    """Leaves a mosquitto.db, and the mosquitto.conf that names it."""
    port = brokers.free_ports(LOOPBACK)[0]
    conf = bench.directory / "mosquitto.conf"
    lines = [
        "allow_anonymous true",
        "max_queued_messages 0",
        "connection_messages false",
        "user root",
        "persistence true",
    ]
    conf.write_text(
        "\n".join([*lines, f"persistence_location {bench.directory}/saved/", f"listener {port} {LOOPBACK}\n"])
    )
    (bench.directory / "saved").mkdir()
    command = [str(brokers.installed("mosquitto")), "-c", str(conf)]
    with brokers.running(command, bench.site, lambda log: "running" in log) as pid:
        storage_jobs.prepare_commands(bench.target(port), count)()
        publish_all(port, storage_jobs.states(count // 10, 1))
        os.kill(pid, signal.SIGUSR1)
        while not (bench.directory / "saved/mosquitto.db").exists():
            time.sleep(0.1)


def measure_offline_work(bench: Bench) -> None:
    def run_import() -> float:
        command = [str(bench.bin_dir / "ternmq"), "-c", "mosquitto.conf"]
        with brokers.running(command, bench.site, lambda log: "is ready" in log) as pid:
            return job_cost.Process(pid).cpu_s()

    def run_tool(*arguments: str | Path) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        brokers.ctl(bench.bin_dir, "disk", *arguments)
        return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)

    count = max(int(1_000_000 * bench.scale), 3000)
    saved, key = bench.directory / "saved", bench.directory / "disk.key"
    costs = []
    for size in (count // 10, count):
        shutil.rmtree(saved, ignore_errors=True)
        save_by_mosquitto(bench, size)
        import_s = run_import()
        data = next(it for it in saved.iterdir() if it.is_dir())
        costs.append(
            {
                "imported from Mosquitto": import_s,
                "checked": run_tool("check", data),
                "backed up": run_tool("backup", data, saved / "copy"),
                "restored": run_tool("restore", saved / "restored", "--from", saved / "copy"),
                "migrated to an encrypted image": run_tool(
                    "migrate", data, saved / "disk.img", "--new-key", key, "--apply"
                ),
            }
        )
    small, large = costs
    print(f"{count:,} queued messages, with a tenth as many sessions and retained messages; the goal is 12 times")
    for name, cpu_s in large.items():
        print(f"  {name}: {cpu_s:.2f} s of CPU, {cpu_s / small[name]:.1f} times that of a tenth")


def main() -> None:
    rows: dict[str, Callable[[Bench], None]] = {
        "durable": measure_durable_qos1,
        "telemetry": measure_telemetry,
        "qos0": measure_qos0,
        "start": lambda bench: measure_start(bench, options.retained, options.sessions),
        "queued-start": measure_queued_start,
        **{name: functools.partial(measure_job, job=job) for name, job in storage_jobs.JOBS.items()},
        "offline": measure_offline_work,
    }
    parser = argparse.ArgumentParser(prog="scripts/bench --storage", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--dir", type=Path, help="a directory on the disk to measure (default: the build's)")
    parser.add_argument("--only", choices=rows, action="append", help="measure this alone; may be repeated")
    parser.add_argument("--seconds", type=float, default=4, help="length of each run (default 4)")
    parser.add_argument("--runs", type=int, default=3, help="runs of each row (default 3)")
    parser.add_argument("--retained", type=int, default=1_000_000, help="messages to start with")
    parser.add_argument("--sessions", type=int, default=100_000, help="sessions to start with")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes of the large jobs and queues")
    options = parser.parse_args()
    if min(options.seconds, options.runs, options.retained, options.sessions, options.scale) <= 0:
        parser.error("every number must be above 0")
    machine.allow_all_open_files()
    bin_dir = options.bin.resolve()
    with tempfile.TemporaryDirectory(dir=options.dir or bin_dir.parent) as scratch:
        bench = Bench(bin_dir, Path(scratch).resolve(), options.seconds, options.runs, options.scale)
        brokers.issue_certificates(bin_dir, bench.directory, [LOOPBACK])
        brokers.ctl(bin_dir, "disk", "key", bench.directory / "disk.key")
        print(f"{machine.describe()}; {bench.cpus}; medians, with the least and the greatest")
        measure_disk(bench)
        for name in options.only or rows:
            rows[name](bench)


if __name__ == "__main__":
    main()
