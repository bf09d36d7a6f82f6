"""The unikernel's defences, against faults that are patched into its image or written into its memory."""

import mmap
import re
import socket
import ssl
import struct
from pathlib import Path

import pytest
import qemu
from guests import ARM_KERNEL, HALTED, KERNEL, PLAIN_PORT, TLS_PORT, direct, expect_service, guest_config, pack, poll
from harness import CONNACK, RawClient, connect_packet, ctl, run

pytestmark = pytest.mark.release

MEMORY_IN_FILE = [
    "-object",
    "memory-backend-file,id=ram,size=64M,mem-path=ram,share=on",
    "-machine",
    "memory-backend=ram",
]


def patched(program, function, code):
    """A copy of the kernel in which that function starts with this code."""
    elf = KERNEL.parent / "unikernel" / program
    address = int(re.search(rf"(?m)^(\w+) \w (\S+::)?{function}\b", run("nm", "-C", elf).stdout)[1], 16)
    listing = run("objdump", "-dF", f"--start-address={address}", f"--stop-address={address + 1}", elf).stdout
    offset = int(re.search(r"File Offset: (\w+)", listing)[1], 16)
    start, image = elf.read_bytes()[offset : offset + 128], KERNEL.read_bytes()
    assert image.count(start) == 1
    Path("patched.kernel").write_bytes(image.replace(start, code + start[len(code) :]))
    return Path("patched.kernel")


def connect_with_tls(guest):
    context = ssl.create_default_context(cafile="ca.crt")
    context.load_cert_chain("dashboard.crt", "dashboard.key")
    context.check_hostname, context.keylog_filename = False, "keys.log"
    plain = socket.create_connection(("127.0.0.1", guest.monitor.forwarded_port(TLS_PORT)))
    return context.wrap_socket(plain, do_handshake_on_connect=False)


@pytest.mark.parametrize(
    ("code", "report"),
    [
        ("ff a7 88000000", "ran data as code"),  # Jumps to the instruction that the program was at.
        ("48 8b 87 88000000 8a 00 0f 0b", "read protected memory"),  # Reads that instruction.
    ],
    ids=["smep", "smap"],
)
def test_the_kernel_can_neither_run_nor_read_a_programs_memory(boot, code, report):
    kernel = patched("ternmq-kernel.elf", "finish_switch", bytes.fromhex(code))
    assert f"FATAL: the kernel {report}" in boot(*qemu.direct_boot(kernel, pack(guest_config())), until=HALTED).output


@pytest.mark.aarch64
@pytest.mark.parametrize(
    ("instruction", "report"),
    [(0xD61F_0000, "ran data as code"), (0x3940_0000, "read protected memory")],  # br x0, and ldrb w0, [x0].
    ids=["pxn", "pan"],
)
def test_nor_can_the_kernel_on_aarch64(boot, instruction, report):
    symbols = run("nm", "-C", ARM_KERNEL.parent / "unikernel/ternmq-kernel.elf").stdout
    image = bytearray(ARM_KERNEL.read_bytes())
    callers_address_to_x0, undefined = 0xD538_4020, 0
    offset = int(re.search(r"(?m)^(\w+) \w \S+::serve_call\(", symbols)[1], 16)
    struct.pack_into("<3I", image, offset, callers_address_to_x0, instruction, undefined)
    Path("patched.kernel").write_bytes(image)
    flags = qemu.direct_boot(Path("patched.kernel"), pack(guest_config()), qboot=False)
    assert f"FATAL: the kernel {report}" in boot(*flags, arm=True, until=HALTED).output


@pytest.mark.parametrize(
    ("bridges", "card", "disk"),
    [
        ([], qemu.card("disable-legacy=on,iommu_platform=on"), "virtio-blk-pci,disable-legacy=on,iommu_platform=on"),
        ([], qemu.card(model="e1000e"), "nvme"),
        (["-device", "pcie-pci-bridge,id=old"], qemu.card("bus=old,addr=3", model="e1000"), "ahci"),
    ],
    ids=["virtio", "e1000e-nvme", "bridge-e1000-ahci"],
)
def test_every_driver_works_behind_the_iommu(boot, bridges, card, disk):
    ctl("disk", "create", "disk.img")
    devices = ["-machine", "q35", "-device", "intel-iommu", *bridges, *card, *qemu.disk("disk.img", disk)]
    guest = boot(*direct(qboot=False), *devices, card=False)
    expect_service(guest)
    assert "storage is on" in guest.output
    assert "IOMMU" not in guest.output


def test_a_card_that_is_sent_astray_leaves_memory_unchanged(boot):
    card = qemu.card("disable-legacy=on,iommu_platform=on")
    guest = boot(*direct(), "-machine", "q35", "-device", "intel-iommu", *card, *MEMORY_IN_FILE, card=False)
    path = next(it["path"] for it in guest.monitor.ask("x-query-virtio") if it["name"] == "virtio-net")
    receiving = guest.monitor.ask("x-query-virtio-queue-status", path=path, queue=0)
    kernel = 16 << 20
    with Path("ram").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        before = memory[kernel : kernel + 4096]
        for descriptor in range(receiving["vring-num"]):
            struct.pack_into("<Q", memory, receiving["vring-desc"] + 16 * descriptor, kernel)
        with socket.create_connection(("127.0.0.1", guest.monitor.forwarded_port(PLAIN_PORT))):
            guest.wait_for("The IOMMU blocked DMA by the PCI device")
        assert memory[kernel : kernel + 4096] == before


def test_a_handler_that_hangs_is_reported(boot):
    kernel = patched("ternmq-unikernel.elf", "SSL_do_handshake", b"\xeb\xfe")
    guest = boot(*qemu.direct_boot(kernel, pack(guest_config(more="[server]\nwatchdog_s = 2"))))
    RawClient(guest.monitor.forwarded_port(PLAIN_PORT), "before")
    peer = connect_with_tls(guest)
    peer.setblocking(False)
    with pytest.raises(ssl.SSLWantReadError):
        peer.do_handshake()
    guest.wait_for("FATAL: the broker has run for 2 s on CPU 0 without finishing a turn")


def test_no_key_of_a_closed_connection_stays_in_memory(boot):
    guest = boot(*qemu.direct_boot(KERNEL, pack(guest_config())), *MEMORY_IN_FILE)
    with connect_with_tls(guest) as peer:
        peer.sendall(connect_packet("dashboard"))
        assert peer.recv(4) == CONNACK
        secrets = {
            name: bytes.fromhex(it) for name, it in re.findall(r"(?m)^(\w+) \w+ (\w+)$", Path("keys.log").read_text())
        }

        def secrets_in_memory():
            memory = Path("ram").read_bytes()
            return [name for name, secret in secrets.items() if secret in memory]

        assert "CLIENT_TRAFFIC_SECRET_0" in secrets_in_memory()
    poll(secrets_in_memory, lambda it: it == [])


@pytest.mark.parametrize("buffer", [0xFFFF_FFFF, 200], ids=["outside-the-ring", "never-lent"])
def test_a_card_that_returns_a_buffer_it_never_had_is_caught(boot, buffer):
    guest = boot(*qemu.direct_boot(KERNEL, pack(guest_config(more='[log]\nlevel = "debug"'))), *MEMORY_IN_FILE)
    path = next(it["path"] for it in guest.monitor.ask("x-query-virtio") if it["name"] == "virtio-net")
    guest.monitor.ask("stop")
    sending = guest.monitor.ask("x-query-virtio-queue-status", path=path, queue=1)
    with Path("ram").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        ring, count = sending["vring-used"], sending["used-idx"]
        struct.pack_into("<II", memory, ring + 4 + 8 * (count % sending["vring-num"]), buffer, 0)
        struct.pack_into("<H", memory, ring + 2, count + 1)
    guest.monitor.ask("cont")
    guest.wait_for("FATAL: a virtio device returned a buffer that it did not have")
