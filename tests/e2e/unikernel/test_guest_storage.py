"""The unikernel on its raw disk: each driver, kills, the writes that really reach the disk, and growth."""

import json
import mmap
import random
import re
import shutil
from pathlib import Path

import pytest
import qemu
from checker import Checker
from guests import HALTED, KERNEL, PLAIN_PORT, direct, kill, poll
from harness import PahoClient, RawClient, ctl, publish_packet, run
from write_log import logged_entries, logged_writes, logging_disk

pytestmark = pytest.mark.release

LARGE_SECTORS = ",logical_block_size=4096,physical_block_size=4096"


@pytest.fixture
def start(boot):
    def start_one(*flags, more="", arm=False, **machine):
        guest = boot(*direct(more=more, arm=arm), *flags, arm=arm, kvm=qemu.has_kvm() and not arm, **machine)
        guest.plain = guest.monitor.forwarded_port(PLAIN_PORT)
        return guest

    return start_one


def retain(guest, topic, payload):
    with PahoClient(guest.plain) as source:
        source.publish(topic, payload, retain=True)


def retained(guest, topic):
    with PahoClient(guest.plain) as reader:
        reader.subscribe(topic)
        return reader.receive().payload


@pytest.mark.long
def test_a_large_machine_can_map_its_workers_heap(start):
    ctl("disk", "create", "disk.img")
    guest = start(*qemu.disk("disk.img"), memory_mib=16 << 10)
    retain(guest, "t", "kept")
    assert retained(guest, "t") == b"kept"


def has_telemetry_frame():
    with Path("disk.img").open("rb") as image, mmap.mmap(image.fileno(), 0, prot=mmap.PROT_READ) as content:
        return any(
            re.match(b"tmqframe.{8}\x08", content[at : at + 17], re.DOTALL) for at in range(0, len(content), 1 << 20)
        )


def on_arm(*values, marks=()):
    return pytest.param(*values, True, marks=[pytest.mark.aarch64, *marks])


@pytest.mark.parametrize(
    ("kind", "options", "name", "arm"),
    [
        ("virtio-blk-pci,disable-legacy=on", ",serial=vol-1", "virtio-blk", False),
        ("virtio-blk-pci,disable-modern=on", LARGE_SECTORS, "virtio-blk", False),
        ("virtio-blk-pci,vectors=0", ",discard=off", "virtio-blk", False),
        ("virtio-scsi-pci,disable-legacy=on", LARGE_SECTORS, "virtio-scsi", False),
        ("virtio-scsi-pci,disable-modern=on", ",serial=vol-1", "virtio-scsi", False),
        ("nvme", ",serial=vol-1", "NVMe", False),
        pytest.param("nvme,mdts=1", LARGE_SECTORS, "NVMe", False, marks=pytest.mark.long),
        ("ahci", ",serial=vol-1", "SATA", False),
        on_arm("virtio-blk-device", ",serial=vol-1", "virtio-blk"),
        on_arm("virtio-scsi-pci", LARGE_SECTORS, "virtio-scsi", marks=[pytest.mark.long]),
        on_arm("nvme", "", "NVMe", marks=[pytest.mark.long]),
        on_arm("ahci", "", "SATA", marks=[pytest.mark.long]),
    ],
)
def test_each_kind_of_disk_keeps_state_grows_and_gets_room_back(start, kind, options, name, arm):
    ctl("disk", "create", "disk.img", "--sector-bytes", 4096 if LARGE_SECTORS in options else 512)
    flags = qemu.disk("disk.img", kind, options)
    guest = start(*flags, more="[telemetry]\nretention_s = 1", arm=arm)
    assert f"storage is on the {name} disk" in guest.output
    assert ('serial "vol-1"' in guest.output) == ("serial" in options)
    retain(guest, "devices/d/telemetry/t", "L" * 300_000)
    if name != "NVMe":  # QEMU's tells of a new size only at its next start.
        guest.monitor.ask("block_resize", device="disk", size=300 << 20)
        guest.wait_for("the disk has grown, and now has 200.0 MiB")
    kill(guest)

    run("truncate", "-s", "400M", "disk.img")
    guest = start(*flags, more="[telemetry]\nretention_s = 1", cpus=2, arm=arm)
    assert "now has 300.0 MiB" in guest.output
    assert retained(guest, "devices/#") == b"L" * 300_000
    ctl("telemetry", "#", "--host", "127.0.0.1", "--port", guest.plain)
    poll(has_telemetry_frame, lambda it: not it)
    kill(guest)
    ctl("disk", "check", "disk.img")
    if LARGE_SECTORS not in options:
        assert "No problems found" in run("/usr/sbin/sgdisk", "--verify", "disk.img").stdout


@pytest.mark.parametrize(
    ("kills", "kind", "arm"),
    [
        (3, "virtio-blk-pci", False),
        *(
            pytest.param(20, it, False, marks=pytest.mark.long)
            for it in ("virtio-blk-pci", "virtio-scsi-pci", "nvme", "ahci")
        ),
        on_arm(5, "virtio-blk-pci", marks=[pytest.mark.long]),
    ],
)
def test_kills_of_qemu_under_load_lose_nothing_and_repeat_no_qos2_message(start, kills, kind, arm):
    chance = random.Random(kills)
    ctl("disk", "create", "disk.img", "--size", "1G")

    def start_anew():
        return start(
            *qemu.disk("disk.img", kind), more="[storage]\nbackup_interval_s = 1", cpus=chance.randint(1, 2), arm=arm
        )

    guest = start_anew()
    checker = Checker(guest.plain)
    for _ in range(kills):
        checker.load_until(guest.plain, chance.choice([1, 100, 1000, 3000]), lambda it=guest: kill(it))
        assert "error" not in guest.output
        guest = start_anew()
    acknowledged = checker.finish(guest.plain)
    kill(guest)
    ctl("disk", "check", "disk.img")
    lines = ctl("telemetry", "#", "--disk", "disk.img").stdout.splitlines()
    payloads = (json.loads(line)["payload"].split(":") for line in lines)
    assert {(name, int(number)) for name, number, _ in payloads} == acknowledged


def replay(image):
    """Yields the number of entries at each flush."""
    with image.open("r+b", buffering=0) as disk:
        for count, (offset, data, is_flush) in enumerate(logged_writes(), 1):
            disk.seek(offset)
            disk.write(data)
            if is_flush:
                yield count


@pytest.mark.parametrize(
    ("messages", "devices"),
    [
        (12, ["virtio-blk-pci"]),
        pytest.param(300, ["virtio-blk-pci"], marks=pytest.mark.long),
        pytest.param(30, ["nvme,serial=1"], marks=pytest.mark.long),
        pytest.param(30, ["ahci,id=sata", "ide-hd,bus=sata.0"], marks=pytest.mark.long),
    ],
)
def test_the_writes_that_reach_the_disk_hold_all_that_was_acknowledged_at_each_flush(start, messages, devices):
    ctl("disk", "create", "disk.img")
    run("cp", "--sparse=always", "disk.img", "replayed.img")
    guest = start(*logging_disk("disk.img", devices), more="[storage]\nbackup_interval_s = 1", memory_mib=128)
    source = RawClient(guest.plain, "source")
    acknowledged_at = []
    for number in range(messages):
        source.socket.sendall(
            publish_packet(f"devices/{number}/telemetry/t", b"x" * (number * 977 % 60_000 + 1), 1, True)
        )
        assert source.read() == (0x40, b"\0\1")
        acknowledged_at.append(logged_entries())
        if number == messages // 2:
            backups = guest.output.count("made a backup")
            poll(lambda: guest.output.count("made a backup"), backups.__lt__)
    kill(guest)

    flushes = 0
    for count in replay(Path("replayed.img")):
        flushes += 1
        done = ctl("disk", "inspect", "replayed.img")
        kept = int(done.stdout.partition("retained messages: ")[2].split()[0])
        assert kept >= sum(it <= count for it in acknowledged_at), count
        assert "damaged" not in done.stderr
    assert flushes > messages
    assert kept == messages


@pytest.mark.parametrize(
    "kind", ["virtio-blk-pci", *(pytest.param(it, marks=pytest.mark.long) for it in ("nvme", "ahci"))]
)
def test_a_write_that_the_disk_fails_is_reported(start, kind):
    ctl("disk", "create", "disk.img")
    retain(guest := start(*qemu.disk("disk.img", kind)), "t", "kept")
    kill(guest)
    Path("faults").write_text('[inject-error]\nevent = "write_aio"\nerrno = "5"\n')
    failing = [it.replace("file=disk.img", "file=blkdebug:faults:disk.img") for it in qemu.disk("disk.img", kind)]
    kill(start(*failing, until="the disk reports an I/O error"))
    assert retained(start(*qemu.disk("disk.img", kind)), "t") == b"kept"


def test_an_encrypted_disk_takes_its_key_from_a_second_disk(start, boot):
    ctl("disk", "key", "key.img")
    ctl("disk", "create", "disk.img", "--key", "key.img")
    flags = [*qemu.disk("disk.img"), *qemu.disk("key.img", drive_options=",readonly=on")]
    guest = start(*flags)
    retain(guest, "t", "a private value")
    kill(guest)
    assert retained(guest := start(*flags), "t") == b"a private value"
    kill(guest)
    secrets = ["a private value", Path("key.img").read_text().strip()]
    assert run("grep", "-c", "-F", "-e", secrets[0], "-e", secrets[1], "disk.img", check=False).stdout == "0\n"
    assert "it is encrypted, and no key was given" in start(*qemu.disk("disk.img"), until=HALTED).output


def test_a_foreign_disk_is_never_written_and_an_unusable_one_of_ours_stops_the_machine(start):
    shutil.copy(KERNEL, "foreign.img")
    guest = start(*qemu.disk("foreign.img"))
    assert "no ternmq disk is attached" in guest.output
    retain(guest, "t", "1")
    assert Path("foreign.img").read_bytes() == KERNEL.read_bytes()
    ctl("disk", "create", "disk.img")
    assert "--sector-bytes 4096" in (guest := start(*qemu.disk("disk.img", options=LARGE_SECTORS), until=HALTED)).output
    kill(guest)
    assert "it is read-only" in start(*qemu.disk("disk.img", drive_options=",readonly=on"), until=HALTED).output
