"""The storage benchmark's large jobs. Each runs at two sizes, beside a client that has nothing to do with it."""

import contextlib
import itertools
import random
import socket
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from places import LOOPBACK

PATIENCE_S = 600
PAYLOAD = bytes(200)
DISCONNECT = b"\xe0\0"


def packet(first_byte: int, *texts: str, lead: bytes = b"", rest: bytes = b"") -> bytes:
    body = lead + b"".join(len(it).to_bytes(2, "big") + it.encode() for it in texts) + rest
    head, size = [first_byte], len(body)
    while size > 127:
        head.append(size % 128 + 128)
        size //= 128
    return bytes([*head, size]) + body


def connect_packet(name: str, *, clean: bool = False) -> bytes:
    return packet(0x10, name, lead=b"\0\4MQTT\4" + bytes([2 * clean, 0, 0]))


def subscribe_packet(topic_filter: str) -> bytes:
    return packet(0x82, topic_filter, lead=b"\0\1", rest=b"\1")


def publish_packet(topic: str, payload: bytes, *, retain: bool = False) -> bytes:
    return packet(0x32 + retain, topic, rest=b"\0\1" + payload)


@contextlib.contextmanager
def connected(port: int, request: bytes) -> Iterator[tuple[socket.socket, BinaryIO]]:
    with socket.create_connection((LOOPBACK, port), PATIENCE_S) as client, client.makefile("rb") as stream:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.sendall(request)
        yield client, stream


def read_packet(stream: BinaryIO) -> tuple[int, bytes]:
    first_byte, size, shift = stream.read(1)[0], 0, 0
    while (byte := stream.read(1)[0]) > 127:
        size, shift = size + (byte - 128 << shift), shift + 7
    return first_byte, stream.read(size + (byte << shift))


def visit_all(port: int, requests: Iterable[bytes]) -> None:
    """Each request gets a connection of its own."""
    remaining = iter(requests)
    while batch := [it for _, it in zip(range(200), remaining, strict=False)]:
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(socket.create_connection((LOOPBACK, port), PATIENCE_S)) for _ in batch]
            for request, client in zip(batch, clients, strict=True):
                client.sendall(request + DISCONNECT)
            for client in clients:
                while client.recv(64):  # The broker closes first, so that this side runs out of no ports.
                    pass


def leave_sessions(port: int, count: int, topic_filter: str = "devices/{}/cmd") -> None:
    visit_all(port, (connect_packet(f"device-{it}") + subscribe_packet(topic_filter.format(it)) for it in range(count)))


def publish_all(port: int, packets: list[bytes]) -> None:
    """A thousand at a time, and twice as many in flight."""
    with connected(port, connect_packet("source", clean=True)) as (client, stream):
        stream.read(4)
        owed = 0
        for first in range(0, len(packets) + 1000, 1000):
            batch = packets[first : first + 1000]
            client.sendall(b"".join(batch))
            if stream.read(4 * owed) != b"\x40\2\0\1" * owed:
                raise SystemExit("a message was refused")
            owed = len(batch)


def fetch(port: int, name: str, count: int) -> None:
    with connected(port, connect_packet(name)) as (client, stream):
        stream.read(4)
        for _ in range(count):
            body = read_packet(stream)[1]
            after_topic = 2 + int.from_bytes(body[:2], "big")
            client.sendall(b"\x40\2" + body[after_topic : after_topic + 2])
        client.sendall(DISCONNECT)
        stream.read()


def shuffled(count: int, seed: int = 1) -> list[int]:
    numbers = list(range(count))
    random.Random(seed).shuffle(numbers)
    return numbers


def commands(sessions: int, each: int) -> list[bytes]:
    packets = [publish_packet(f"devices/{it}/cmd", PAYLOAD) for it in range(sessions)]
    return [packets[it] for seed in range(each) for it in shuffled(sessions, seed)]


def states(count: int, seed: int) -> list[bytes]:
    return [publish_packet(f"devices/{it}/state", PAYLOAD, retain=True) for it in shuffled(count, seed)]


@dataclass
class Process:
    """A broker and its worker."""

    pid: int

    def tasks(self) -> list[Path]:
        own = list(Path(f"/proc/{self.pid}/task").iterdir())
        children = [child for it in own for child in (it / "children").read_text().split()]
        return own + [Path("/proc", it) for it in children]

    def cpu_s(self) -> float:
        return sum(int((it / "schedstat").read_text().split()[0]) for it in self.tasks()) / 1e9

    def written_bytes(self) -> int:
        return int(Path(f"/proc/{self.pid}/io").read_text().split()[3])

    def wait_until_idle(self) -> None:
        """For longer than a transaction lasts, so that its commit is counted."""
        marks = [self.cpu_s()]
        while len(marks) < 7 or marks[-1] - marks[-7] > 0.15:
            time.sleep(0.2)
            marks.append(self.cpu_s())


@dataclass
class Bystander:
    """Every 5 ms it has a durable message acknowledged, and every 100 ms one of its sessions fetches a queued one."""

    port: int
    acknowledgements_s: list[float] = field(default_factory=list)
    fetches_s: list[float] = field(default_factory=list)
    is_done: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        names = [f"bystander-{it}" for it in range(1000)]
        visit_all(self.port, (connect_packet(it) + subscribe_packet("devices/bystanders") for it in names))
        publish_all(self.port, [publish_packet("devices/bystanders", b"waiting")])
        self.threads = [threading.Thread(target=self.publish), threading.Thread(target=self.fetch, args=[names])]

    def publish(self) -> None:
        with connected(self.port, connect_packet("bystander")) as (client, stream):
            stream.read(4)
            while not self.is_done.wait(0.005):
                began = time.monotonic()
                client.sendall(publish_packet("devices/bystander", b"here", retain=True))
                stream.read(4)
                self.acknowledgements_s.append(time.monotonic() - began)

    def fetch(self, names: list[str]) -> None:
        for name in names:
            began = time.monotonic()
            fetch(self.port, name, 1)
            self.fetches_s.append(time.monotonic() - began)
            if self.is_done.wait(0.1):
                break

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        for thread in self.threads:
            thread.start()
        try:
            yield
        finally:
            self.is_done.set()
            for thread in self.threads:
                thread.join()

    def __str__(self) -> str:
        p99_s = statistics.quantiles(self.acknowledgements_s, n=100, method="inclusive")[-1]
        return f"a bystander's p99 {1000 * p99_s:.1f} ms, its slowest fetch {1000 * max(self.fetches_s):.0f} ms"


# Each prepares the broker at that port, and returns the job.
Preparation = Callable[[int, int], Callable[[], None]]


def prepare_retained(port: int, count: int) -> Callable[[], None]:
    packets = states(count, 1)
    return lambda: publish_all(port, packets)


def prepare_replaced(port: int, count: int) -> Callable[[], None]:
    publish_all(port, states(count // 4, 1))
    packets = states(count // 4, 2)
    packets = random.Random(3).choices(packets, k=count)
    return lambda: publish_all(port, packets)


def prepare_commands(port: int, count: int) -> Callable[[], None]:
    leave_sessions(port, count // 10)
    packets = commands(count // 10, 10)
    return lambda: publish_all(port, packets)


def prepare_broadcasts(port: int, count: int, broadcasts: int) -> Callable[[], None]:
    """Mosquitto searches a filter's subscribers for each new one, so they are spread over 128 that all match."""
    filters = ["/".join(["devices", *it]) for it in itertools.product("a+", repeat=7)]
    sessions = range(count // broadcasts)
    visit_all(port, (connect_packet(f"device-{it}") + subscribe_packet(filters[it % 128]) for it in sessions))
    return lambda: publish_all(port, [publish_packet(filters[0], PAYLOAD)] * broadcasts)


def prepare_ended(port: int, count: int) -> Callable[[], None]:
    sessions = max(count // 1000, 1)
    leave_sessions(port, sessions)
    publish_all(port, commands(sessions, 1000))
    return lambda: visit_all(port, (connect_packet(f"device-{it}", clean=True) for it in range(sessions)))


def prepare_fetched(port: int, count: int) -> Callable[[], None]:
    prepare_commands(port, count)()

    def fetch_all() -> None:
        for number in shuffled(count // 10):
            fetch(port, f"device-{number}", 10)

    return fetch_all


def prepare_large(port: int, count: int) -> Callable[[], None]:
    leave_sessions(port, 1)
    packets = [publish_packet("devices/0/cmd", bytes(1000 * count))]

    def pass_through() -> None:
        publish_all(port, packets)
        fetch(port, "device-0", 1)

    return pass_through


@dataclass(frozen=True)
class Job:
    unit: str
    count: int
    prepare: Preparation
    # The most that it may write for each: five times the payload, and 32 bytes for each recipient.
    bytes_max: float | None = None
    against_mosquitto: bool = False


JOBS = {
    "retained": Job("retained messages on shuffled topics", 1_000_000, prepare_retained, 1000, against_mosquitto=True),
    "replaced": Job("retained messages that replace others", 1_000_000, prepare_replaced, 1000),
    "commands": Job("messages, ten for each offline session", 1_000_000, prepare_commands, 1032),
    "broadcasts": Job("recipients of 300 broadcasts", 1_500_000, partial(prepare_broadcasts, broadcasts=300), 32),
    "fleet": Job(
        "recipients of 30 broadcasts", 3_000_000, partial(prepare_broadcasts, broadcasts=30), 32, against_mosquitto=True
    ),
    "ended": Job("messages of sessions that end together", 1_000_000, prepare_ended),
    "fetched": Job("messages fetched, ten by each session", 300_000, prepare_fetched),
    "large": Job("kB of one message, queued and fetched", 100_000, prepare_large),
}


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    written_bytes: int
    bystander: Bystander


def measure(job: Job, count: int, port: int, process: Process) -> Cost:
    bystander = Bystander(port)
    run = job.prepare(port, count)
    process.wait_until_idle()
    cpu_s, written_bytes = process.cpu_s(), process.written_bytes()
    with bystander.watching():
        run()
        process.wait_until_idle()
    return Cost(process.cpu_s() - cpu_s, process.written_bytes() - written_bytes, bystander)
