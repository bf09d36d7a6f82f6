"""Starts the brokers under comparison, with the same certificates, each on one CPU."""

import contextlib
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

START_LIMIT_S = 10


@dataclass(frozen=True)
class Running:
    pid: int
    plain_port: int
    tls_port: int


@dataclass(frozen=True)
class Broker:
    name: str
    program: str
    config_name: str
    # With the fields directory, plain_port and tls_port.
    config_template: str


TERNMQ_CONFIG = """
[log]
level = "warning"

[[listener]]
port = {plain_port}
bind = ["127.0.0.1"]
transport = "plain"
allow_from = ["127.0.0.1"]
login = "anonymous"
identity = "load"

[[listener]]
port = {tls_port}
bind = ["127.0.0.1"]
certificate = "server.crt"
key = "server.key"
client_ca = "ca.crt"

[[rule]]
publish = ["devices/#"]
subscribe = ["devices/#"]
"""

# No ACL, no queue limits and no logging: all that makes it cheaper, or keeps it from dropping.
MOSQUITTO_CONFIG = """
user root
log_type error
allow_anonymous true
max_queued_messages 0
max_inflight_messages 0
sys_interval 0

listener {plain_port} 127.0.0.1

listener {tls_port} 127.0.0.1
certfile {directory}/server.crt
keyfile {directory}/server.key
cafile {directory}/ca.crt
require_certificate true
use_identity_as_username true
"""


def ternmq(bin_dir: Path) -> Broker:
    return Broker("ternmq", str(bin_dir / "ternmq"), "ternmq.toml", TERNMQ_CONFIG)


def mosquittos() -> list[Broker]:
    """Nagle's algorithm helps it under some loads and hurts under others, so both settings run."""
    program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    return [
        Broker(f"mosquitto, set_tcp_nodelay {on}", program, "mosquitto.conf", f"set_tcp_nodelay {on}{MOSQUITTO_CONFIG}")
        for on in ("false", "true")
    ]


def issue_certificates(bin_dir: Path, directory: Path) -> None:
    for what in (["ca"], ["server", "127.0.0.1"], ["device", "load"]):
        subprocess.run([bin_dir / "ternmq-ctl", "cert", *what, "--dir", directory], check=True, capture_output=True)


def free_ports() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def start(broker: Broker, directory: Path, cpu: int) -> Iterator[Running]:
    plain_port, tls_port = free_ports()
    config = directory / broker.config_name
    config.write_text(broker.config_template.format(directory=directory, plain_port=plain_port, tls_port=tls_port))
    log = directory / "broker.log"
    with log.open("w") as output:
        process = subprocess.Popen(["taskset", "-c", str(cpu), broker.program, "-c", str(config)], stderr=output)
    try:
        deadline = time.monotonic() + START_LIMIT_S
        while not (is_listening(plain_port) and is_listening(tls_port)):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{broker.name} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield Running(process.pid, plain_port, tls_port)
    finally:
        process.kill()
        process.wait()
