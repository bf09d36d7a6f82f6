#!/usr/bin/python3 -B
"""Boots the unikernel behind the daemon's command line, so that the daemon's own tests run against it.

Usage: guest_broker.py -c FILE.toml --event-loop KIND --shards VCPUS [--memory MIB] [--saved-boots DIR]

The kinds seabios and ovmf boot the ISO. The others boot a kernel directly: direct, aarch64, and one for each driver
that is not virtio's. Unless the file switches storage off, the guest has a disk.

The file's listeners are on loopback, with port 0. They become the guest's, behind forwarded ports. Like the daemon it
logs to stderr, says where it listens and that it is ready, and exits with 0 on SIGTERM if nothing went wrong.

Firmware, and the link of an Intel card, take seconds. With --saved-boots each configuration boots once, and later
guests resume a copy of that machine as it was when it became ready.
"""

import argparse
import itertools
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[3] / "bench"))

import qemu
from guests import ARM_KERNEL, KERNEL, READY, TEMPLATE, Monitor, poll
from harness import ctl

FIRST_PORT = 1883
FIRMWARES = ("seabios", "ovmf")


def for_guest(config):
    ports = itertools.count(FIRST_PORT)
    config = re.sub(r"(?m)^port = 0$", lambda _: f"port = {next(ports)}", config)
    config = re.sub(r"(?m)^bind = .*$", "", config)
    return re.sub(r"(?m)^allow_from = .*$", f'allow_from = ["{qemu.USER_NETWORK_CLIENTS}"]', config), next(ports)


def pack_image(arguments, image):
    """Returns the guest's ports, and the configuration's fingerprint."""
    config, end_port = for_guest(arguments.c.read_text())
    # Beside the original, whose paths are relative.
    with tempfile.NamedTemporaryFile("w", dir=arguments.c.parent, suffix=".toml") as file:
        print(config, file=file, flush=True)
        template = ["--iso", TEMPLATE] if arguments.event_loop in FIRMWARES else []
        packed = ctl("config", "pack", file.name, "-o", image, *template)
    return range(FIRST_PORT, end_port), re.search("[0-9a-f]{64}", packed.stdout)[0]


def machine_for(arguments, image, ports):
    kind, disk = arguments.event_loop, []
    arm = kind == "aarch64"
    if tomllib.loads(arguments.c.read_text()).get("storage", {}).get("enabled", True):
        ctl("disk", "create", image.with_name("disk.img"))
        disk = qemu.disk(image.with_name("disk.img"), kind if kind in ("nvme", "ahci") else "virtio-blk-pci")
    kernel = qemu.direct_boot(ARM_KERNEL if arm else KERNEL, image, qboot=not arm)
    kvm = kind == "direct" and qemu.has_kvm()
    return [
        *["setpriv", "--pdeathsig", "KILL"],
        *qemu.machine(cpus=arguments.shards, memory_mib=arguments.memory, kvm=kvm, arm=arm),
        *(qemu.iso_boot(image, kind) if kind in FIRMWARES else kernel),
        *qemu.user_network([(0, port) for port in ports]),
        *qemu.card(model=kind if kind.startswith("e1000") else "virtio-net-pci"),
        *disk,
    ]


def save(monitor, saved, ready_line):
    monitor.ask("stop")
    monitor.ask("migrate-set-parameters", **{"max-bandwidth": 1 << 40})
    monitor.ask("migrate", uri=f"exec:cat >{shlex.quote(str(saved))}")
    poll(lambda: monitor.ask("query-migrate")["status"], "completed".__eq__)
    saved.with_suffix(".ready").write_text(ready_line)
    monitor.ask("cont")


def announce(ready_line, monitor):
    for port, transport in re.findall(r":(\d+) \((\w+)\)", ready_line):
        print(f"listening on 127.0.0.1:{monitor.forwarded_port(port)} ({transport})", file=sys.stderr)
    print("the guest is ready", file=sys.stderr, flush=True)


def serve(arguments, directory):
    ports, fingerprint = pack_image(arguments, directory / "image")
    monitor = Monitor(directory / "monitor")
    command = machine_for(arguments, directory / "image", ports) + monitor.flags
    saved = arguments.saved_boots and arguments.saved_boots / fingerprint
    resumes = saved and saved.with_suffix(".ready").exists()
    if resumes:
        command += ["-incoming", f"exec:cat {shlex.quote(str(saved))}"]
    guest = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    signal.signal(signal.SIGTERM, lambda *_: guest.kill())
    if resumes:
        poll(lambda: monitor.ask("query-status")["status"], "paused".__eq__)
        monitor.ask("cont")
        announce(saved.with_suffix(".ready").read_text(), monitor)
    for line in (it.decode("latin-1").rstrip() for it in guest.stdout):
        print(line, file=sys.stderr, flush=True)
        if READY in line:
            if saved:
                save(monitor, saved, line)
            announce(line, monitor)
        elif line.startswith(("Halted", "Restarting")):
            guest.terminate()
    return 0 if guest.wait() == -signal.SIGKILL else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("-c", type=Path)
    parser.add_argument("--event-loop")
    parser.add_argument("--shards", type=int)
    parser.add_argument("--memory", type=int, default=256)
    parser.add_argument("--saved-boots", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        status = serve(parser.parse_args(), Path(scratch))
    sys.exit(status)
