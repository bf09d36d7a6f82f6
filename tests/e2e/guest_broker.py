#!/usr/bin/python3 -B
"""Boots the unikernel behind the daemon's command line, so that the daemon's own tests run against it.

Usage: guest_broker.py -c FILE.toml --event-loop direct|seabios|ovmf --shards VCPUS

The file's listeners are on loopback, with port 0. They become the guest's, behind forwarded ports. Like the daemon it
logs to stderr, says where it listens and that it is ready, and exits with 0 on SIGTERM if nothing went wrong.
"""

import argparse
import itertools
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))

import qemu
from guests import KERNEL, READY, TEMPLATE, Monitor
from harness import ctl

FIRST_PORT = 1883


def for_guest(config):
    ports = itertools.count(FIRST_PORT)
    config = re.sub(r"(?m)^port = 0$", lambda _: f"port = {next(ports)}", config)
    config = re.sub(r"(?m)^bind = .*$", "", config)
    return re.sub(r"(?m)^allow_from = .*$", f'allow_from = ["{qemu.USER_NETWORK_CLIENTS}"]', config), next(ports)


def boot_flags(kind, cpus, config_file, directory):
    image = directory / "image"
    ctl("config", "pack", config_file, "-o", image, *([] if kind == "direct" else ["--iso", TEMPLATE]))
    if kind == "direct":
        return qemu.machine(cpus=cpus, memory_mib=2048, kvm=qemu.has_kvm()) + qemu.direct_boot(KERNEL, image)
    return qemu.machine(cpus=cpus, memory_mib=2048) + qemu.iso_boot(image, kind)


def announce(ready_line, monitor):
    forwards = monitor.ask("human-monitor-command", **{"command-line": "info usernet"})
    for port, transport in re.findall(r":(\d+) \((\w+)\)", ready_line):
        outside = re.search(rf"127\.0\.0\.1 +(\d+) +{qemu.USER_NETWORK_GUEST} +{port} ", forwards)[1]
        print(f"listening on 127.0.0.1:{outside} ({transport})", file=sys.stderr)
    print("the guest is ready", file=sys.stderr, flush=True)


def serve(arguments, directory):
    config, end_port = for_guest(arguments.c.read_text())
    # Beside the original, whose paths are relative.
    with tempfile.NamedTemporaryFile("w", dir=arguments.c.parent, suffix=".toml") as file:
        print(config, file=file, flush=True)
        command = boot_flags(arguments.event_loop, arguments.shards, file.name, directory)
    monitor = Monitor(directory / "monitor")
    network = qemu.user_network([(0, port) for port in range(FIRST_PORT, end_port)])
    command = ["setpriv", "--pdeathsig", "KILL", *command, *network, *qemu.card(), *monitor.flags]
    guest = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    signal.signal(signal.SIGTERM, lambda *_: guest.kill())
    for line in (it.decode("latin-1").rstrip() for it in guest.stdout):
        print(line, file=sys.stderr, flush=True)
        if READY in line:
            announce(line, monitor)
        elif line.startswith(("Halted", "Restarting")):
            guest.terminate()
    return 0 if guest.wait() == -signal.SIGKILL else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("-c", type=Path)
    parser.add_argument("--event-loop")
    parser.add_argument("--shards", type=int)
    with tempfile.TemporaryDirectory() as scratch:
        status = serve(parser.parse_args(), Path(scratch))
    sys.exit(status)
