"""Measures what a large job costs a broker, and a client that has nothing to do with it."""

import contextlib
import statistics
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import machine
from plain_client import connect_packet, connected, fetch, publish_all, publish_packet, subscribe_packet, visit_all
from storage_jobs import Job, JobTarget


@dataclass
class Process:
    """A broker and its worker."""

    pid: int

    def cpu_s(self) -> float:
        lists = Path(f"/proc/{self.pid}/task").glob("*/children")
        children = [child for it in lists for child in it.read_text().split()]
        return machine.cpu_seconds_of(self.pid) + sum(map(machine.cpu_seconds_of, children))

    def written_bytes(self) -> int:
        return int(Path(f"/proc/{self.pid}/io").read_text().split()[3])

    def wait_until_idle(self) -> None:
        """Waits for an idle period longer than a database transaction, so that the commit is counted."""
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


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    written_bytes: int
    bystander: Bystander


def measure(job: Job, count: int, target: JobTarget, process: Process) -> Cost:
    bystander = Bystander(target.port)
    run = job.prepare(target, count)
    process.wait_until_idle()
    cpu_s, written_bytes = process.cpu_s(), process.written_bytes()
    with bystander.watching():
        run()
        process.wait_until_idle()
    return Cost(process.cpu_s() - cpu_s, process.written_bytes() - written_bytes, bystander)
