"""Measures what storage costs the daemon, and how soon a large store is served. All of a broker shares one CPU."""

import argparse
import contextlib
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import brokers
import machine
from places import LOOPBACK, Network

DEVICES = "fan-in --qos 1 --window 1 --publishers 1000"
FLOOD = "pairs --pairs 16 --window 1000"
PATIENCE_S = 600


@dataclass
class Bench:
    bin_dir: Path
    directory: Path
    seconds: float
    runs: int

    def __post_init__(self) -> None:
        self.cpus = machine.divide_cpus()
        self.site = brokers.Site(self.directory, self.cpus.broker, Network(LOOPBACK, LOOPBACK))

    @contextlib.contextmanager
    def ternmq(self, more: str, *, keeps_data: bool = False) -> Iterator[int]:
        if not keeps_data:
            shutil.rmtree(self.directory / "data", ignore_errors=True)
        ports = brokers.free_ports(LOOPBACK)
        template = (brokers.CONFIGS / "ternmq.toml").read_text()
        text = brokers.filled(template, brokers.template_values(self.site, LOOPBACK, ports))
        (self.directory / "stored.toml").write_text(f"{text}\n{more}")
        command = [str(self.bin_dir / "ternmq"), "-c", "stored.toml"]
        with brokers.running(command, self.site, lambda log: "is ready" in log):
            yield ports[0]

    def load(self, port: int, arguments: str) -> dict[str, Any]:
        command = ["taskset", "-c", ",".join(map(str, self.cpus.load)), str(self.bin_dir / "ternmq-load")]
        command += [*arguments.split(), "--port", str(port), "--json", "--quiet", "--seconds", str(self.seconds)]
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


def measure_durable_qos1(bench: Bench) -> None:
    program = brokers.installed("mosquitto")
    if program is None:
        raise SystemExit("Mosquitto is not installed; scripts/setup bench installs it")
    mosquitto = brokers.known("mosquitto", program)
    ours: list[float] = []
    theirs: dict[str, list[float]] = {setting: [] for setting in mosquitto.settings}
    for _ in range(bench.runs):
        with bench.ternmq(storage_on()) as port:
            ours.append(bench.rate(port, f"{DEVICES} --keep-sessions"))
        for setting, rates in theirs.items():
            with mosquitto.serving(bench.site, setting) as endpoint:
                rates.append(bench.rate(endpoint.plain_port, DEVICES))
    best = max(theirs.values(), key=statistics.median)
    print(f"QoS 1 from 1,000 publishers, a second: durable {spread(ours)}; Mosquitto in memory {spread(best)}")
    print(f"  ratio {ratios(ours, best)}; the goal is 1")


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


def packet(first_byte: int, *texts: str, lead: bytes = b"", rest: bytes = b"") -> bytes:
    body = lead + b"".join(len(it).to_bytes(2, "big") + it.encode() for it in texts) + rest
    return bytes([first_byte, len(body)]) + body


def connect_packet(name: str) -> bytes:
    return packet(0x10, name, lead=b"\0\4MQTT\4\0\0\0")


def exchange(port: int, request: bytes, answer_size: int) -> bytes:
    with socket.create_connection((LOOPBACK, port), PATIENCE_S) as client, client.makefile("rb") as stream:
        client.sendall(request)
        return stream.read(answer_size)


def retain_packet(number: int) -> bytes:
    return packet(0x31, f"devices/{number % 1000}/state/{number}", rest=b"%064d" % number)


def fill(port: int, retained: int, sessions: int) -> None:
    for first in range(0, sessions, 200):
        with contextlib.ExitStack() as stack:
            numbers = range(first, min(sessions, first + 200))
            clients = [stack.enter_context(socket.create_connection((LOOPBACK, port), PATIENCE_S)) for _ in numbers]
            for number, client in zip(numbers, clients, strict=True):
                subscribe = packet(0x82, f"devices/{number}/cmd/#", lead=b"\0\1", rest=b"\1")
                client.sendall(connect_packet(f"device-{number}") + subscribe + b"\xe0\0")
            for client in clients:
                while client.recv(64):  # The broker closes first, so that this side runs out of no ports.
                    pass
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


def main() -> None:
    rows = {"durable": measure_durable_qos1, "telemetry": measure_telemetry, "qos0": measure_qos0}
    parser = argparse.ArgumentParser(prog="scripts/bench --storage", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--dir", type=Path, help="a directory on the disk to measure (default: the build's)")
    parser.add_argument("--only", choices=[*rows, "start"], action="append", help="measure this alone; may be repeated")
    parser.add_argument("--seconds", type=float, default=4, help="of each run (default 4)")
    parser.add_argument("--runs", type=int, default=3, help="of each row (default 3)")
    parser.add_argument("--retained", type=int, default=1_000_000, help="messages to start with")
    parser.add_argument("--sessions", type=int, default=100_000, help="sessions to start with")
    options = parser.parse_args()
    if min(options.seconds, options.runs, options.retained, options.sessions) <= 0:
        parser.error("every number must be above 0")
    machine.allow_all_open_files()
    bin_dir = options.bin.resolve()
    with tempfile.TemporaryDirectory(dir=options.dir or bin_dir.parent) as scratch:
        bench = Bench(bin_dir, Path(scratch).resolve(), options.seconds, options.runs)
        brokers.issue_certificates(bin_dir, bench.directory, [LOOPBACK])
        print(f"{machine.describe()}; {bench.cpus}; medians, with the least and the greatest")
        measure_disk(bench)
        for name in options.only or [*rows, "start"]:
            if name == "start":
                measure_start(bench, options.retained, options.sessions)
            else:
                rows[name](bench)


if __name__ == "__main__":
    main()
