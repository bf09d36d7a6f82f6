"""Builds the QEMU command lines with which the tests and the measurements boot the unikernel."""

import os
import platform
import re
import uuid
from pathlib import Path

OVMF_CODE = "/usr/share/OVMF/OVMF_CODE_4M.fd"
OVMF_VARIABLES = "/usr/share/OVMF/OVMF_VARS_4M.fd"
AAVMF = "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd"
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


def machine(
    *, cpus: int = 1, memory_mib: int = 64, kvm: bool = False, cpu: str = "", serial: bool = True, arm: bool = False
) -> Words:
    """It has no device that is not named, and it exits instead of restarting."""
    board = ["qemu-system-aarch64", "-machine", "virt,gic-version=3"] if arm else ["qemu-system-x86_64", *trace_port()]
    return [
        *[*board, "-nodefaults", "-no-reboot", "-display", "none", "-accel", "kvm" if kvm else "tcg"],
        *["-cpu", cpu or ("neoverse-n1" if arm else "max"), "-smp", str(cpus), "-m", str(memory_mib)],
        *(["-serial", "stdio"] if serial else []),
    ]


def trace_port() -> Words:
    """Where a coverage build says which of its code has run."""
    folder = os.environ.get("TERNMQ_GUEST_TRACES")
    return ["-debugcon", f"file:{folder}/{uuid.uuid4()}"] if folder else []


def direct_boot(kernel: Path, blob: Path | None = None, command_line: str = "", *, qboot: bool = True) -> Words:
    return [
        *(["-bios", "qboot.rom"] if qboot else []),
        *["-kernel", str(kernel), "-append", command_line],
        *(["-initrd", str(blob)] if blob else []),
    ]


def iso_boot(iso: Path, firmware: str, medium: str = "cd") -> Words:
    """The medium is cd, disk or usb. The last two can be written to, as a provider's disk can."""
    controller, device = {
        "cd": ("virtio-scsi-pci,id=cd", "scsi-cd,bus=cd.0") if firmware == "aavmf" else ("", "ide-cd"),
        "disk": ("", "virtio-blk-pci"),
        "usb": ("qemu-xhci", "usb-storage,removable=on"),
    }[medium]
    return [
        *firmware_flags(firmware),
        *["-drive", f"if=none,id=boot,format=raw,file={iso},media={'cdrom' if medium == 'cd' else 'disk'}"],
        *(["-device", controller] if controller else []),
        *["-device", f"{device},drive=boot,bootindex=0"],
    ]


def disk(image: Path | str, kind: str = "virtio-blk-pci", options: str = "", drive_options: str = "") -> Words:
    """The kind is a virtio block or SCSI device, nvme or ahci, with that device's own options."""
    name = Path(image).stem
    drive = ["-drive", f"if=none,id={name},format=raw,discard=unmap,file={image}{drive_options}"]
    if kind.startswith(("virtio-scsi", "ahci")):
        unit = f"ide-hd,bus=bus-{name}.2" if kind.startswith("ahci") else f"scsi-hd,bus=bus-{name}.0,scsi-id=2"
        return [*drive, "-device", f"{kind},id=bus-{name}", "-device", f"{unit},drive={name}{options}"]
    serial = f",serial={name}" if kind.startswith("nvme") else ""
    return [*drive, "-device", f"{kind},drive={name}{serial}{options}"]


def firmware_flags(firmware: str) -> Words:
    """It is seabios, ovmf, or on aarch64 aavmf."""
    flash = [f"if=pflash,format=raw,readonly=on,file={it}" for it in (OVMF_CODE, OVMF_VARIABLES)]
    if firmware == "aavmf":
        return ["-bios", AAVMF, "-boot", "menu=on,splash-time=0"]
    return ["-drive", flash[0], "-drive", flash[1]] if firmware == "ovmf" else []


def card(options: str = "", model: str = "virtio-net-pci") -> Words:
    rom = "" if model == "virtio-net-device" else ",romfile="
    return ["-device", f"{model},netdev=net{rom}{',' if options else ''}{options}"]


def user_network(forwards: list[tuple[int, int]]) -> Words:
    """From ports of the loopback address to the guest's. The guest can reach nothing by itself."""
    rules = "".join(f",hostfwd=tcp:127.0.0.1:{outside}-:{inside}" for outside, inside in forwards)
    return ["-netdev", f"user,id=net,restrict=on,ipv6=off{rules}"]


def tap_network(name: str, queues: int = 1, *, vhost: bool = False) -> Words:
    options = (f",queues={queues}" if queues > 1 else "") + (",vhost=on" if vhost else "")
    return ["-netdev", f"tap,id=net,ifname={name},script=no,downscript=no{options}"]


def entropy_device() -> Words:
    return ["-device", "virtio-rng-pci"]
