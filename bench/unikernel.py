"""Measures the unikernel on KVM beside the daemon: boot time, idle cost, memory, latency, and one lossy flow."""

import argparse
import concurrent.futures
import contextlib
import itertools
import json
import os
import queue
import re
import resource
import socket
import ssl
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import brokers
import machine
import places
import qemu
from places import FAR, GUEST, NEAR

PLAIN_PORT, TLS_PORT = 1883, 8883
KEEP_ALIVE_S = 60
ROUND_TRIP_S = 0.015
KINDS = ("unikernel", "daemon")

CONFIG = f"""
[network]
mode = "static"
address = "{GUEST}/24"

[limits]
hold_bytes = 4_000_000

[[listener]]
port = {PLAIN_PORT}
transport = "plain"
allow_from = ["{NEAR}", "{FAR}"]
login = "anonymous"

[[listener]]
port = {TLS_PORT}
certificate = "server.crt"
key = "server.key"
client_ca = "ca.crt"

[[rule]]
publish = ["devices/#"]
subscribe = ["devices/#"]

[log]
connections = false
"""


@dataclass
class Running:
    address: str
    pid: int
    lines: queue.Queue[str]
    start_s: float = 0

    def await_line(self, pattern: str) -> re.Match[str]:
        while not (found := re.search(pattern, self.lines.get(timeout=30))):
            pass
        return found

    def cpu_s(self) -> float:
        return machine.cpu_seconds_of(self.pid)

    def resident_kib(self) -> int:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * resource.getpagesize() // 1024

    def own_count_kib(self) -> int:
        with contextlib.suppress(queue.Empty):
            while True:
                self.lines.get_nowait()
        return int(self.await_line(r"used_kib=(\d+)")[1])


@contextlib.contextmanager
def start(kind: str, bin_dir: Path, cpus: int = 1, log_level: str = "info", boot_option: str = "") -> Iterator[Running]:
    Path(f"{kind}.toml").write_text(f'{CONFIG}level = "{log_level}"\n')
    command = [str(bin_dir / "ternmq"), "-c", f"{kind}.toml", "--shards", str(cpus)]
    if kind == "unikernel":
        config = Path(f"{kind}.toml")
        command = brokers.guest_command(bin_dir, config, memory_mib=64, cpus=cpus, command_line=boot_option)
    began = time.monotonic()
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        running = Running(GUEST if kind == "unikernel" else NEAR, process.pid, queue.Queue())
        reader = threading.Thread(target=lambda: list(map(running.lines.put, process.stdout or [])))
        reader.start()
        try:
            running.await_line("TERNMQ READY|is ready")
            running.start_s = time.monotonic() - began
            yield running
        finally:
            process.kill()
            reader.join()


@contextlib.contextmanager
def on_clean_link(kind: str, bin_dir: Path, cpus: int, log_level: str = "info") -> Iterator[Running]:
    with places.clean_network(), start(kind, bin_dir, cpus, log_level) as running:
        yield running


def log_in(stream: socket.socket, name: str, keep_alive_s: int = 0) -> socket.socket:
    body = b"\0\4MQTT\4\2" + keep_alive_s.to_bytes(2) + len(name).to_bytes(2) + name.encode()
    stream.sendall(bytes([0x10, len(body)]) + body)
    if stream.recv(4) != b"\x20\2\0\0":
        raise SystemExit(f"{name} was refused")
    return stream


def connect_devices(broker: Running, numbers: range, keep_alive_s: int = 0) -> list[socket.socket]:
    context = ssl.create_default_context(cafile="ca.crt")
    context.load_cert_chain("load.crt", "load.key")
    context.set_ecdh_curve("prime256v1")

    def connect(number: int) -> socket.socket:
        stream = socket.create_connection((broker.address, TLS_PORT), 30)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return log_in(context.wrap_socket(stream, server_hostname=broker.address), f"device-{number}", keep_alive_s)

    return [connect(number) for number in numbers]


def start_time_s(kind: str, bin_dir: Path, cpus: int) -> float:
    times = []
    for _ in range(9):
        with on_clean_link(kind, bin_dir, cpus) as broker:
            times.append(broker.start_s)
    return statistics.median(times)


def idle_cpu_percent(kind: str, bin_dir: Path, cpus: int, seconds: float) -> float:
    """A thousand devices, whose pings are spread evenly. So are the broker's timers, after two keep-alives."""

    def ping_for(span_s: float) -> None:
        for _ in range(round(span_s / gap_s)):
            device, due = next(turns)
            time.sleep(max(0, due - time.monotonic()))
            device.sendall(b"\xc0\0")
            if device.recv(2) != b"\xd0\0":
                raise SystemExit("an idle device was closed")

    with on_clean_link(kind, bin_dir, cpus) as broker:
        devices = connect_devices(broker, range(1000), KEEP_ALIVE_S)
        gap_s = KEEP_ALIVE_S / len(devices)
        turns = zip(itertools.cycle(devices), itertools.count(time.monotonic(), gap_s))
        ping_for(2 * KEEP_ALIVE_S)
        began, cpu_before = time.monotonic(), broker.cpu_s()
        ping_for(seconds)
        return 100 * (broker.cpu_s() - cpu_before) / (time.monotonic() - began)


def bytes_per_connection(kind: str, bin_dir: Path, cpus: int, count: int) -> float:
    """The first thousand fill the caches of fixed size."""
    with on_clean_link(kind, bin_dir, cpus, "debug") as broker:
        used_kib = broker.own_count_kib if kind == "unikernel" else broker.resident_kib
        devices = connect_devices(broker, range(1000))
        before = used_kib()
        devices += connect_devices(broker, range(1000, 1000 + count))
        return (used_kib() - before) * 1024 / count


def ping_pong_us(kind: str, bin_dir: Path, boot_option: str) -> float:
    """The median latency of a lone message. The vCPU has a CPU to itself, and QEMU's card runs beside the load."""
    cpus = machine.divide_cpus()
    with places.clean_network(), start(kind, bin_dir, boot_option=boot_option) as broker:
        own_thread = brokers.first_vcpu_of(broker.pid) if kind == "unikernel" else None
        for thread in (int(it.name) for it in Path(f"/proc/{broker.pid}/task").iterdir()):
            os.sched_setaffinity(thread, [cpus.broker] if own_thread in (None, thread) else cpus.load)
        command = cpus.load_command(bin_dir, f"ping-pong --seconds 1 --host {broker.address} --port {PLAIN_PORT}")
        return float(json.loads(subprocess.check_output(command, timeout=60))["latency_us"]["p50"])


def stream_mbit_s(publisher: socket.socket, subscriber: socket.socket, seconds: float) -> float:
    """Messages of 16 kB at QoS 0, with 2 MB in flight. The first two seconds do not count."""
    subscriber.sendall(b"\x82\x0e\0\1\0\x09devices/a\0")
    subscriber.recv(5)
    message, window = b"\x30\x80\x7d\0\x09devices/a".ljust(3 + 16_000), threading.Semaphore(125)

    def publish() -> None:
        with contextlib.suppress(OSError):
            while window.acquire():
                publisher.sendall(message)

    writer = threading.Thread(target=publish)
    writer.start()
    began, counted, incoming = time.monotonic() + 2, 0, subscriber.makefile("rb")
    while time.monotonic() < began + seconds:
        if incoming.read(len(message)) != message:
            raise SystemExit("a message arrived changed")
        window.release()
        counted += time.monotonic() > began
    publisher.shutdown(socket.SHUT_RDWR)
    window.release()
    writer.join()
    return counted * len(message) * 8 / seconds / 1e6


def lossy_mbit_s(kind: str, bin_dir: Path, loss: float, outward: bool, seconds: float, seed: int) -> float:
    with places.lossy_network(places.Link(ROUND_TRIP_S, loss), seed) as network, start(kind, bin_dir) as broker:
        near_client = log_in(socket.create_connection((broker.address, PLAIN_PORT), 30), "near")
        with network.client_side():
            far_client = log_in(socket.create_connection((broker.address, PLAIN_PORT), 30), "far")
        publisher, subscriber = (near_client, far_client) if outward else (far_client, near_client)
        return stream_mbit_s(publisher, subscriber, seconds)


def measure(options: argparse.Namespace) -> Iterator[tuple[str, dict[str, list[float]]]]:
    bin_dir = options.bin
    for cpus in (1, 2):
        on = f"{cpus} CPU{'s' if cpus > 1 else ''}"
        if "start" in options.only:
            yield f"seconds to ready, {on}", {it: [start_time_s(it, bin_dir, cpus)] for it in KINDS}
        if "idle" in options.only:
            with concurrent.futures.ThreadPoolExecutor() as pool:
                runs = {it: pool.submit(idle_cpu_percent, it, bin_dir, cpus, options.seconds) for it in KINDS}
            yield f"% of a CPU when idle, {on}", {kind: [run.result()] for kind, run in runs.items()}
        if "memory" in options.only:
            sizes = {it: [bytes_per_connection(it, bin_dir, cpus, options.connections)] for it in KINDS}
            yield f"bytes per idle connection, {on}", sizes
    if "latency" in options.only:
        for title, boot_option in (("µs for a lone message", ""), ("the same, if the guest never sleeps", "idle=poll")):
            yield title, {it: [ping_pong_us(it, bin_dir, boot_option) for _ in range(options.runs)] for it in KINDS}
    for loss, outward in itertools.product((0.001, 0.005) if "loss" in options.only else (), (True, False)):
        rates: dict[str, list[float]] = {it: [] for it in KINDS}
        for seed, kind in itertools.product(range(options.runs), KINDS):
            rates[kind].append(lossy_mbit_s(kind, bin_dir, loss, outward, options.seconds, seed))
        yield f"Mbit/s {'to a subscriber' if outward else 'from a publisher'}, {loss:.1%} loss", rates


def describe(values: list[float]) -> str:
    spread = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
    return f"{statistics.median(values):.4g}{spread}"


def main() -> None:
    parts = ["start", "idle", "memory", "latency", "loss"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=lambda it: Path(it).resolve(), required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seconds", type=float, default=20, help="length of each idle and lossy run")
    parser.add_argument("--runs", type=int, default=3, help="runs of each ping-pong and lossy flow")
    parser.add_argument("--connections", type=int, default=10_000, help="for the memory figure")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if os.geteuid() != 0 or not qemu.has_kvm():
        raise SystemExit("this needs root, for its private networks, and /dev/kvm: emulation gives no useful figure")
    machine.allow_all_open_files()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        brokers.issue_certificates(options.bin, Path(directory), [NEAR, GUEST])
        if options.json:
            print(json.dumps(dict(measure(options))))
            return
        print(f"{'':40}{'unikernel':>24}{'daemon':>24}{'ratio':>8}")
        for name, figures in measure(options):
            ours, daemons = (statistics.median(figures[it]) for it in KINDS)
            cells = "".join(f"{describe(figures[it]):>24}" for it in KINDS)
            print(f"{name:40}{cells}{ours / daemons if daemons else float('nan'):8.2f}", flush=True)


if __name__ == "__main__":
    main()
