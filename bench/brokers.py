"""The brokers under comparison: their settings, and how each is started and reached."""

import abc
import contextlib
import os
import shlex
import shutil
import signal
import socket
import string
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import machine
import qemu
from places import GUEST, TAP, Network
from results import Contender

CONFIGS = Path(__file__).parent / "configs"
START_LIMIT_S = 30
# The unikernel allows one subscription for each KiB. Pages that it never touches cost nothing.
GUEST_MEMORY_MIB = 2048

# Maps a setting's name in the report to the values that it puts into the configuration template.
Settings = dict[str, dict[str, str]]
UNTUNED: Settings = {"": {}}
NAGLE: Settings = {"Nagle on": {"nodelay": "false"}, "Nagle off": {"nodelay": "true"}}


class Failure(Exception):
    """Fails one run. The comparison continues."""


@dataclass(frozen=True)
class Kind:
    name: str
    config_name: str
    version_flag: str
    # A trial picks among these for each workload.
    settings: Settings
    # The one setting for the memory row.
    leanest: Settings


KINDS = {
    "ternmq": Kind("ternmq", "ternmq.toml", "--version", UNTUNED, UNTUNED),
    "mosquitto": Kind("Mosquitto", "mosquitto.conf", "-h", NAGLE, {"Nagle off": NAGLE["Nagle off"]}),
    "flashmq": Kind(
        "FlashMQ",
        "flashmq.conf",
        "--version",
        {
            f"{nagle}, {kib} KiB buffers": values | {"buffer_bytes": str(kib * 1024)}
            for nagle, values in NAGLE.items()
            for kib in (1, 256)
        },
        {"Nagle off, 64 B buffers": NAGLE["Nagle off"] | {"buffer_bytes": "64"}},
    ),
}


@dataclass(frozen=True)
class Site:
    """Where local brokers run. The directory has the certificates."""

    directory: Path
    cpu: int
    network: Network
    # The plain listener then takes WebSocket.
    is_websocket: bool = False


@dataclass(frozen=True)
class Endpoint:
    host: str
    plain_port: int
    tls_port: int
    pid: int | None = None
    vcpu_thread: int | None = None


@dataclass
class Broker(abc.ABC):
    contender: Contender
    settings: Settings = field(default_factory=UNTUNED.copy, kw_only=True)
    leanest: Settings = field(default_factory=UNTUNED.copy, kw_only=True)

    @abc.abstractmethod
    def serving(self, site: Site, setting: str) -> contextlib.AbstractContextManager[Endpoint]: ...


@dataclass
class Remote(Broker):
    host: str
    port: int

    def serving(self, site: Site, setting: str) -> contextlib.AbstractContextManager[Endpoint]:
        return contextlib.nullcontext(Endpoint(self.host, self.port, self.port))


@dataclass
class Daemon(Broker):
    # Each argument is expanded as a template too.
    command: list[str]
    template: Path

    @contextlib.contextmanager
    def serving(self, site: Site, setting: str) -> Iterator[Endpoint]:
        address, config = site.network.address, site.directory / f"broker{self.template.suffix}"
        ports = free_ports(address)
        values = template_values(site, address, ports) | {"config": str(config)}
        values |= (self.settings | self.leanest)[setting]
        # ternmq's default data directory, next to its configuration file.
        shutil.rmtree(site.directory / "data", ignore_errors=True)
        config.write_text(filled(self.template.read_text(), values))
        self.contender.configs.setdefault(setting, config.read_text())
        command = [filled(word, values) for word in self.command]
        with running(command, site, lambda _: all(is_listening(address, it) for it in ports)) as pid:
            yield Endpoint(address, *ports, pid)


@dataclass
class Relay(Broker):
    program: Path

    @contextlib.contextmanager
    def serving(self, site: Site, setting: str) -> Iterator[Endpoint]:
        address = site.network.address
        port = free_ports(address)[0]
        with running([str(self.program), address, str(port)], site, lambda _: is_listening(address, port)) as pid:
            yield Endpoint(address, port, port, pid)


@dataclass
class Guest(Broker):
    bin_dir: Path

    @contextlib.contextmanager
    def serving(self, site: Site, setting: str) -> Iterator[Endpoint]:
        ports, config = (1883, 8883), site.directory / "guest.toml"
        text = filled((CONFIGS / "ternmq.toml").read_text(), template_values(site, GUEST, ports))
        config.write_text(f'{text}\n[network]\nmode = "static"\naddress = "{GUEST}/24"\n')
        self.contender.configs.setdefault(setting, config.read_text())
        command = guest_command(self.bin_dir, config, memory_mib=GUEST_MEMORY_MIB, vhost=qemu.has_own_vhost_threads())
        with running(command, site, lambda log: "TERNMQ READY" in log) as pid:
            yield Endpoint(GUEST, *ports, pid, first_vcpu_of(pid))


def filled(template: str, values: dict[str, str]) -> str:
    """Other words with a dollar sign, such as $SYS, stay."""
    return string.Template(template).safe_substitute(values)


def template_values(site: Site, address: str, ports: tuple[int, int]) -> dict[str, str]:
    return {
        "address": address,
        "plain_port": str(ports[0]),
        "tls_port": str(ports[1]),
        "protocol": "websockets" if site.is_websocket else "mqtt",
        "toml_protocol": "websocket" if site.is_websocket else "mqtt",
        "clients": site.network.clients,
        "directory": str(site.directory),
        "open_files": str(machine.open_files_max()),
    }


def free_ports(address: str) -> tuple[int, int]:
    with socket.create_server((address, 0)) as first, socket.create_server((address, 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


def is_listening(address: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((address, port)) == 0


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:200]


@contextlib.contextmanager
def running(command: list[str], site: Site, is_ready: Callable[[str], bool]) -> Iterator[int]:
    """Yields the process id. `is_ready` is given the output so far."""
    log = site.directory / "broker.log"

    def check_alive() -> None:
        if (status := process.poll()) is not None:
            raise Failure(f"the broker ended with status {status}: {last_line(log.read_text(errors='replace'))}")

    with log.open("w") as output:
        process = subprocess.Popen(
            ["taskset", "-c", str(site.cpu), *command],
            cwd=site.directory,
            # FlashMQ keeps a lock file in HOME, which would conflict with the user's own FlashMQ.
            env=os.environ | {"HOME": str(site.directory)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_LIMIT_S
        while not is_ready(so_far := log.read_text(errors="replace")):
            check_alive()
            if time.monotonic() > deadline:
                raise Failure(f"the broker was not ready after {START_LIMIT_S} s: {last_line(so_far)}")
            time.sleep(0.005)
        yield process.pid
        check_alive()
    except Failure:
        # If the broker has exited, report that instead of the load generator's broken connection.
        check_alive()
        raise
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def ctl(bin_dir: Path, *arguments: str | Path) -> None:
    done = subprocess.run([bin_dir / "ternmq-ctl", *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"ternmq-ctl failed: {done.stderr.strip()}")


def issue_certificates(bin_dir: Path, directory: Path, addresses: list[str]) -> None:
    for what in (["ca"], ["server", *addresses], ["device", "load"]):
        ctl(bin_dir, "cert", *what, "--dir", directory)


def kernel_in(bin_dir: Path) -> Path:
    return bin_dir.parent / "ternmq.kernel"


def guest_command(
    bin_dir: Path, config: Path, *, memory_mib: int, cpus: int = 1, vhost: bool = False, command_line: str = ""
) -> list[str]:
    blob = config.with_suffix(".blob")
    ctl(bin_dir, "config", "pack", config, "-o", blob)
    command = qemu.machine(cpus=cpus, memory_mib=memory_mib, kvm=True) + qemu.tap_network(TAP, vhost=vhost)
    command += ["-name", "debug-threads=on"]
    return command + qemu.card() + qemu.direct_boot(kernel_in(bin_dir), blob, command_line)


def first_vcpu_of(qemu_pid: int) -> int:
    threads = Path(f"/proc/{qemu_pid}/task").iterdir()
    return next(int(it.name) for it in threads if (it / "comm").read_text().startswith("CPU 0/"))


def program_at(path: str | Path) -> Path:
    if not (found := shutil.which(path)):
        raise SystemExit(f"{path} is not a program that can be run")
    return Path(found).absolute()


def installed(kind: str) -> Path | None:
    found = shutil.which(kind, path=f"{os.environ.get('PATH', os.defpath)}:/usr/local/sbin:/usr/sbin")
    return Path(found).absolute() if found else None


def known(kind: str, program: Path, *, is_ours: bool = False) -> Daemon:
    it = KINDS[kind]
    version = machine.version_of(program, it.version_flag)
    contender = Contender(it.name, kind, is_ours, version, machine.openssl_of(program))
    command = [str(program), "-c", "$config"]
    return Daemon(contender, command, CONFIGS / it.config_name, settings=it.settings, leanest=it.leanest)


def other(name: str, command: str, template: Path) -> Broker:
    """A template that uses $nodelay is tried with Nagle's algorithm on and off."""
    try:
        words, text = shlex.split(command), template.read_text()
    except (ValueError, OSError) as error:
        raise SystemExit(f"--other {name}: {error}") from error
    if not words:
        raise SystemExit(f"--other {name}: the command is empty")
    program = program_at(words[0])
    like = KINDS["mosquitto" if "nodelay" in string.Template(text + command).get_identifiers() else "ternmq"]
    contender = Contender(name, "other", False, f"run as {command}", machine.openssl_of(program))
    return Daemon(contender, [str(program), *words[1:]], template, settings=like.settings, leanest=like.leanest)


def unikernel(bin_dir: Path, *, is_ours: bool = True) -> Broker:
    if not (kernel := kernel_in(bin_dir)).exists():
        raise SystemExit(f"there is no {kernel}: build the target ternmq-kernel")
    version = machine.version_of(program_at("qemu-system-x86_64"), "--version").partition(" (")[0]
    version += f", {GUEST_MEMORY_MIB} MiB, {'with' if qemu.has_own_vhost_threads() else 'without'} vhost-net"
    return Guest(Contender("unikernel", "unikernel", is_ours, version, machine.openssl_of(kernel)), bin_dir)


def relay(bin_dir: Path) -> Relay | None:
    program = bin_dir / "ternmq-relay"
    return Relay(Contender("bare relay", "relay", False, "", ""), program) if program.exists() else None


def remote(host: str, port: int, *, is_ours: bool) -> Broker:
    name = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return Remote(Contender(name, "remote", is_ours, "version unknown", "TLS library unknown"), host, port)
