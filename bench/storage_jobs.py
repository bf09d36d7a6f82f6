"""The storage benchmark's large jobs."""

import itertools
import random
import shutil
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import brokers
from places import LOOPBACK
from plain_client import (
    PATIENCE_S,
    connect5_packet,
    connect_packet,
    connected,
    fetch,
    leave_sessions,
    packet,
    publish_all,
    publish_all_at_qos2,
    publish_packet,
    read_packet,
    receive,
    subscribe_packet,
    visit_all,
)

PAYLOAD = bytes(200)


@dataclass(frozen=True)
class JobTarget:
    """The broker that a job runs against."""

    port: int
    directory: Path
    bin_dir: Path
    remote_port: int  # Where its bridge connects, if it has one.


def shuffled(count: int, seed: int = 1) -> list[int]:
    numbers = list(range(count))
    random.Random(seed).shuffle(numbers)
    return numbers


def commands(sessions: int, each: int) -> list[bytes]:
    packets = [publish_packet(f"devices/{it}/cmd", PAYLOAD) for it in range(sessions)]
    return [packets[it] for seed in range(each) for it in shuffled(sessions, seed)]


def states(count: int, seed: int) -> list[bytes]:
    return [publish_packet(f"devices/{it}/state", PAYLOAD, retain=True) for it in shuffled(count, seed)]


# Each prepares the broker, and returns the job.
Preparation = Callable[[JobTarget, int], Callable[[], None]]


def prepare_retained(target: JobTarget, count: int) -> Callable[[], None]:
    packets = states(count, 1)
    return lambda: publish_all(target.port, packets)


def prepare_replaced(target: JobTarget, count: int) -> Callable[[], None]:
    publish_all(target.port, states(count // 4, 1))
    packets = states(count // 4, 2)
    packets = random.Random(3).choices(packets, k=count)
    return lambda: publish_all(target.port, packets)


def prepare_commands(target: JobTarget, count: int) -> Callable[[], None]:
    leave_sessions(target.port, count // 10)
    packets = commands(count // 10, 10)
    return lambda: publish_all(target.port, packets)


def prepare_broadcasts(target: JobTarget, count: int, broadcasts: int) -> Callable[[], None]:
    """Mosquitto searches a filter's subscribers for each new one, so they are spread over 128 that all match."""
    filters = ["/".join(["devices", *it]) for it in itertools.product("a+", repeat=7)]
    sessions = range(count // broadcasts)
    visit_all(target.port, (connect_packet(f"device-{it}") + subscribe_packet(filters[it % 128]) for it in sessions))
    return lambda: publish_all(target.port, [publish_packet(filters[0], PAYLOAD)] * broadcasts)


def prepare_ended(target: JobTarget, count: int) -> Callable[[], None]:
    sessions = max(count // 1000, 1)
    leave_sessions(target.port, sessions)
    publish_all(target.port, commands(sessions, 1000))
    return lambda: visit_all(target.port, (connect_packet(f"device-{it}", clean=True) for it in range(sessions)))


def prepare_fetched(target: JobTarget, count: int) -> Callable[[], None]:
    prepare_commands(target, count)()

    def fetch_all() -> None:
        for number in shuffled(count // 10):
            fetch(target.port, f"device-{number}", 10)

    return fetch_all


def prepare_large(target: JobTarget, count: int) -> Callable[[], None]:
    leave_sessions(target.port, 1)
    packets = [publish_packet("devices/0/cmd", bytes(1000 * count))]

    def pass_through() -> None:
        publish_all(target.port, packets)
        fetch(target.port, "device-0", 1)

    return pass_through


def prepare_expired_sessions(target: JobTarget, count: int) -> Callable[[], None]:
    prepare_ended(target, count)

    def let_expire() -> None:
        visit_all(target.port, (connect5_packet(f"device-{it}", 2) for it in range(max(count // 1000, 1))))
        time.sleep(2)

    return let_expire


def prepare_expired_messages(target: JobTarget, count: int) -> Callable[[], None]:
    sessions = max(count // 100, 1)
    leave_sessions(target.port, sessions)
    expiries = [b"\5\2" + it.to_bytes(4, "big") for it in (3, 1, 2)]
    packets = [publish_packet(f"devices/{it % sessions}/cmd", expiries[it % 3] + PAYLOAD) for it in shuffled(count)]

    def let_expire() -> None:
        publish_all(target.port, packets, connect5_packet("source", 0))
        time.sleep(4)

    return let_expire


def prepare_qos2(target: JobTarget, count: int) -> Callable[[], None]:
    sessions = max(count // 300, 1)
    leave_sessions(target.port, sessions, qos=2)
    topics = [f"devices/{it % sessions}/cmd" for it in shuffled(300 * sessions)]

    def pass_through() -> None:
        publish_all_at_qos2(target.port, topics, PAYLOAD)
        for number in shuffled(sessions):
            fetch(target.port, f"device-{number}", 300)

    return pass_through


def prepare_group(target: JobTarget, count: int) -> Callable[[], None]:
    leave_sessions(target.port, 3, "$share/workers/devices/+/cmd")
    packets = commands(count, 1)

    def pass_through() -> None:
        publish_all(target.port, packets)
        fetch(target.port, "device-1", count)

    return pass_through


def prepare_bridge(target: JobTarget, count: int) -> Callable[[], None]:
    packets = commands(count, 1)

    def pass_through() -> None:
        publish_all(target.port, packets)
        with socket.create_server((LOOPBACK, target.remote_port)) as server:
            server.settimeout(PATIENCE_S)
            with server.accept()[0] as link, link.makefile("rb") as stream:
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                is_mqtt5 = read_packet(stream)[1][6] == 5
                link.sendall(b"\x20\3\0\0\0" if is_mqtt5 else b"\x20\2\0\0")
                receive(link, stream, count)

    return pass_through


def prepare_scans(target: JobTarget, count: int) -> Callable[[], None]:
    publish_all(target.port, [*states(count // 200, 1), publish_packet("devices/last/nothing", b"x", retain=True)])

    def scan_all() -> None:
        for _ in range(200):
            fetch_retained = connect_packet("scanner", clean=True) + subscribe_packet("devices/+/nothing")
            with connected(target.port, fetch_retained) as (client, stream):
                receive(client, stream, 1)

    return scan_all


def prepare_queries(target: JobTarget, count: int) -> Callable[[], None]:
    packets = [publish_packet(f"devices/{it}/telemetry/t", PAYLOAD) for it in range(1000)]
    publish_all(target.port, [packets[it % 1000] for it in shuffled(count)])

    def read_all() -> None:
        with connected(target.port, connect_packet("dashboard", clean=True)) as (client, stream):
            stream.read(4)
            for topic_filter in ("devices/7/telemetry/#", "devices/+/telemetry/#"):
                cursor = None
                while cursor != 0:
                    question = f"0 {1 << 62} {cursor or 0} {topic_filter}".encode()
                    client.sendall(packet(0x30, "$ternmq/telemetry", rest=question))
                    _, is_page, page = read_packet(stream)[1].partition(b"$ternmq/telemetry/page")
                    if not is_page:
                        raise SystemExit("a query of the telemetry log was refused")
                    cursor = int.from_bytes(page[:8], "little")

    return read_all


def prepare_backup(target: JobTarget, count: int) -> Callable[[], None]:
    prepare_commands(target, count)()
    copy = target.directory / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    return lambda: brokers.ctl(target.bin_dir, "disk", "backup", target.directory / "data", copy)


@dataclass(frozen=True)
class Job:
    unit: str
    count: int
    prepare: Preparation
    # The goal for bytes written per item: five times the payload, and 32 bytes for each recipient.
    bytes_max: float | None = None
    against_mosquitto: bool = False
    settings: str = ""  # TOML that is appended to the [storage] table.


BRIDGE = f"""
[[bridge]]
name = "up"
address = "{LOOPBACK}:$remote_port"
transport = "plain"
retry_max_s = 1
[[bridge.topic]]
filter = "devices/+/cmd"
"""


JOBS = {
    "retained": Job("retained messages on shuffled topics", 1_000_000, prepare_retained, 1000, against_mosquitto=True),
    "fewer-retained": Job("retained messages on shuffled topics", 150_000, prepare_retained, 1000),
    "replaced": Job("retained messages that replace others", 1_000_000, prepare_replaced, 1000),
    "commands": Job("messages, ten for each offline session", 1_000_000, prepare_commands, 1032),
    "broadcasts": Job("recipients of 300 broadcasts", 1_500_000, partial(prepare_broadcasts, broadcasts=300), 32),
    "fleet": Job(
        "recipients of 30 broadcasts", 3_000_000, partial(prepare_broadcasts, broadcasts=30), 32, against_mosquitto=True
    ),
    "ended": Job("messages of sessions that end together", 1_000_000, prepare_ended),
    "fetched": Job("messages fetched, ten by each session", 300_000, prepare_fetched),
    "large": Job("kB of one message, queued and fetched", 100_000, prepare_large),
    "expired": Job("messages of sessions that expire together", 1_000_000, prepare_expired_sessions),
    "expiring": Job("messages that are queued and expire out of order", 1_000_000, prepare_expired_messages),
    "qos2": Job("QoS 2 messages, queued and fetched", 300_000, prepare_qos2),
    "group": Job("messages for a shared group, queued and fetched", 500_000, prepare_group),
    "bridge": Job("messages for a bridge, queued and sent", 500_000, prepare_bridge, settings=BRIDGE),
    "scans": Job("retained topics that 200 subscriptions pass by", 20_000_000, prepare_scans, against_mosquitto=True),
    "queries": Job("readings, searched for one device and read whole", 2_000_000, prepare_queries),
    "backup": Job("queued messages in a live backup", 1_000_000, prepare_backup),
    "encrypted": Job(
        "messages as for offline sessions, encrypted",
        1_000_000,
        prepare_commands,
        1032,
        settings='key_file = "disk.key"',
    ),
}
