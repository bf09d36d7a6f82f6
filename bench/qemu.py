"""Builds the QEMU command lines with which the tests and the measurements boot the unikernel."""

import os
import platform
import re
from pathlib import Path

OVMF_CODE = "/usr/share/OVMF/OVMF_CODE_4M.fd"
OVMF_VARIABLES = "/usr/share/OVMF/OVMF_VARS_4M.fd"
# The addresses that QEMU's own network gives the guest, and its clients.
USER_NETWORK_GUEST = "10.0.2.15"
USER_NETWORK_CLIENTS = "10.0.2.2"

Words = list[str]


def has_kvm() -> bool:
    return os.access("/dev/kvm", os.R_OK | os.W_OK)


def has_own_vhost_threads() -> bool:
    """From Linux 6.4 on, vhost's workers are threads of QEMU, and count in its CPU time."""
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return release >= (6, 4) and os.access("/dev/vhost-net", os.R_OK | os.W_OK)


def machine(*, cpus: int = 1, memory_mib: int = 64, kvm: bool = False, cpu: str = "max", serial: bool = True) -> Words:
    """It has no device that is not named, and it exits instead of restarting."""
    return [
        *["qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"],
        *["-accel", "kvm" if kvm else "tcg", "-cpu", cpu, "-smp", str(cpus), "-m", str(memory_mib)],
        *(["-serial", "stdio"] if serial else []),
    ]


def direct_boot(kernel: Path, blob: Path | None = None, command_line: str = "", *, qboot: bool = True) -> Words:
    return [
        *(["-bios", "qboot.rom"] if qboot else []),
        *["-kernel", str(kernel), "-append", command_line],
        *(["-initrd", str(blob)] if blob else []),
    ]


def iso_boot(iso: Path, firmware: str, medium: str = "cd") -> Words:
    """The firmware is seabios or ovmf. A disk can be written to, as a provider's can."""
    flash = [
        *["-drive", f"if=pflash,format=raw,readonly=on,file={OVMF_CODE}"],
        *["-drive", f"if=pflash,format=raw,readonly=on,file={OVMF_VARIABLES}"],
    ]
    device = {"cd": "ide-cd", "disk": "virtio-blk-pci"}[medium]
    return [
        *(flash if firmware == "ovmf" else []),
        *["-drive", f"if=none,id=boot,format=raw,file={iso},media={'cdrom' if medium == 'cd' else 'disk'}"],
        *["-device", f"{device},drive=boot,bootindex=0"],
    ]


def card(options: str = "") -> Words:
    return ["-device", f"virtio-net-pci,netdev=net,romfile={',' if options else ''}{options}"]


def user_network(forwards: list[tuple[int, int]]) -> Words:
    """From ports of the loopback address to the guest's. The guest can reach nothing by itself."""
    rules = "".join(f",hostfwd=tcp:127.0.0.1:{outside}-:{inside}" for outside, inside in forwards)
    return ["-netdev", f"user,id=net,restrict=on,ipv6=off{rules}"]


def tap_network(name: str, queues: int = 1, *, vhost: bool = False) -> Words:
    options = (f",queues={queues}" if queues > 1 else "") + (",vhost=on" if vhost else "")
    return ["-netdev", f"tap,id=net,ifname={name},script=no,downscript=no{options}"]


def entropy_device() -> Words:
    return ["-device", "virtio-rng-pci"]
