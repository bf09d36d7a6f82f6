"""The ISO's install entries, and the disks that they and ternmq-ctl disk create leave."""

import re
from pathlib import Path

import pytest
import qemu
from guests import PLAIN_PORT, READY, choose_in_menu, expect_service, guest_config, kill, machine_with, pack_iso, press
from harness import NO_STORAGE, PahoClient, ctl, run

pytestmark = pytest.mark.release

# With these flags the guest's time skips ahead whenever it sleeps.
QUICK_TIME = ["-icount", "shift=4,sleep=off"]


@pytest.fixture
def from_iso(boot):
    def start(iso, key, *disks, firmware="seabios", until="Powering off"):
        machine = machine_with(firmware) | ({"memory_mib": 128} if firmware == "seabios" else {})
        guest = boot(*qemu.iso_boot(iso, firmware), *disks, card=False, until="", **machine)
        choose_in_menu(guest, key)
        guest.wait_for_line(until, unless="was not installed")
        return guest

    return start


@pytest.fixture
def from_disk(boot):
    def start(*flags, firmware="seabios", kind="virtio-blk-pci", options="", until=READY):
        disk = qemu.disk("disk.img", kind, options + ",bootindex=0")
        return boot(*qemu.firmware_flags(firmware), *disk, *flags, until=until, **machine_with(firmware))

    return start


def fingerprint_in(output):
    return re.search("[0-9a-f]{64}", output)[0]


def retain_and_kill(guest):
    with PahoClient(guest.monitor.forwarded_port(PLAIN_PORT)) as source:
        source.publish("kept", "through it all", retain=True)
    kill(guest)


def expect_retained_and_kill(guest):
    with PahoClient(guest.monitor.forwarded_port(PLAIN_PORT)) as reader:
        reader.subscribe("kept")
        assert reader.receive().payload == b"through it all"
    kill(guest)


@pytest.mark.long
def test_it_asks_before_it_erases_installs_for_bios_and_uefi_and_powers_off(from_iso, from_disk):
    iso = pack_iso(guest_config())
    run("truncate", "-s", "256M", "disk.img", "other.img")
    run("/usr/sbin/sgdisk", "--new", "1", "disk.img")
    before = run("cksum", "disk.img", "other.img").stdout
    disks = [*qemu.disk("other.img"), *qemu.disk("disk.img", "virtio-scsi-pci", ",serial=vol-2")]

    def answer(key):
        guest = from_iso(iso, "i", *disks, until="Press the number")
        assert re.search(r'2: the virtio-scsi disk .* serial "vol-2" \(256.0 MiB\), which holds a GPT', guest.output)
        press(guest, "2")
        guest.wait_for_line("Press E")
        press(guest, key)
        return guest

    guest = answer("ret")
    guest.wait_for("the disk was left as it is")
    guest.stop()
    assert run("cksum", "disk.img", "other.img").stdout == before

    guest = answer("e")
    assert guest.finish() == 0
    assert "TERNMQ INSTALLED" in guest.output
    assert run("cksum", "other.img").stdout in before
    assert "No problems found" in run("/usr/sbin/sgdisk", "--verify", "disk.img").stdout
    run("dd", "if=disk.img", "of=esp.img", "bs=1M", "skip=2", "count=32")
    run("/usr/sbin/fsck.fat", "-n", "esp.img")
    retain_and_kill(from_disk(kind="virtio-scsi-pci"))
    expect_retained_and_kill(from_disk(firmware="ovmf"))


@pytest.mark.parametrize(
    ("firmware", "kind"),
    [
        ("seabios", "ahci"),
        pytest.param("ovmf", "nvme", marks=pytest.mark.long),
        pytest.param("aavmf", "virtio-blk-pci", marks=[pytest.mark.aarch64, pytest.mark.long]),
    ],
)
def test_on_each_platform_it_installs_and_keeps_a_message_through_a_reboot(from_iso, from_disk, firmware, kind):
    run("truncate", "-s", "256M", "disk.img")
    guest = from_iso(pack_iso(guest_config()), "i", *qemu.disk("disk.img", kind), firmware=firmware, until="Press E")
    guest.write(b"E")
    assert guest.finish() == 0
    assert "TERNMQ INSTALLED" in guest.output
    expect_service(guest := from_disk(firmware=firmware, kind=kind))
    retain_and_kill(guest)
    expect_retained_and_kill(from_disk(firmware=firmware, kind=kind))


@pytest.mark.long
@pytest.mark.aarch64
def test_a_ready_image_boots_on_both_architectures_and_updates_on_aarch64(from_iso, from_disk):
    ctl("disk", "create", "disk.img", "--iso", iso := pack_iso(guest_config()))
    retain_and_kill(from_disk())
    expect_retained_and_kill(from_disk(firmware="aavmf"))
    assert from_iso(iso, "i", *qemu.disk("disk.img"), firmware="aavmf").finish() == 0
    expect_retained_and_kill(from_disk(firmware="aavmf", until="the update works"))


def break_system(offset_mib, old, new):
    with Path("disk.img").open("r+b") as disk:
        disk.seek(offset_mib << 20)
        at = disk.read(32 << 20).index(old)
        disk.seek((offset_mib << 20) + at)
        disk.write(new)


def test_an_update_keeps_data_and_configuration_and_a_failed_one_boots_the_old_system(from_iso, from_disk):
    ctl("disk", "create", "disk.img", "--iso", pack_iso(guest_config()))
    guest = from_disk()
    old = fingerprint_in(guest.output)
    retain_and_kill(guest)

    iso = pack_iso(guest_config(more="[limits]\nin_flight_max = 7"))
    assert "TERNMQ UPDATED" in (guest := from_iso(iso, "i", *qemu.disk("disk.img"))).output
    assert guest.finish() == 0
    assert "a boots; b is an update" in ctl("disk", "inspect", "disk.img").stdout
    guest = from_disk(until="the update works")
    assert fingerprint_in(guest.output) == old
    expect_retained_and_kill(guest)
    assert "b boots\n" in ctl("disk", "inspect", "disk.img").stdout

    assert from_iso(iso, "u", *qemu.disk("disk.img")).finish() == 0
    run("cp", "--sparse=always", "disk.img", "updated.img")
    break_system(34, b"in_flight_max", b"in_flight_mix")
    guest = from_disk(*QUICK_TIME, until="Restarting in 60 seconds")
    assert guest.finish() == 0
    guest = from_disk()
    assert fingerprint_in(guest.output) == old
    expect_retained_and_kill(guest)

    Path("updated.img").replace("disk.img")
    guest = from_disk(until="the update works")
    assert fingerprint_in(guest.output) == fingerprint_in(ctl("config", "verify", iso).stdout)
    expect_retained_and_kill(guest)


@pytest.mark.long
def test_an_update_with_storage_off_is_confirmed_too(from_iso, from_disk):
    ctl("disk", "create", "disk.img", "--iso", pack_iso(guest_config()))
    assert from_iso(pack_iso(guest_config(more=NO_STORAGE)), "u", *qemu.disk("disk.img")).finish() == 0
    guest = from_disk(until="the update works")
    assert "storage is off" in guest.output
    kill(guest)
    assert "b boots\n" in ctl("disk", "inspect", "disk.img").stdout


@pytest.mark.long
def test_an_update_that_grub_cannot_load_gives_way_at_once(from_iso, from_disk):
    iso = pack_iso(guest_config())
    ctl("disk", "create", "disk.img", "--iso", iso)
    assert from_iso(iso, "i", *qemu.disk("disk.img"), firmware="ovmf").finish() == 0
    break_system(66, bytes.fromhex("d65052e8"), bytes(4))  # Multiboot 2's magic number.
    from_disk(firmware="ovmf").stop()
    assert "a boots\n" in ctl("disk", "inspect", "disk.img").stdout


@pytest.mark.long
def test_a_ready_image_with_large_sectors_boots_with_the_key_on_the_attached_iso(from_disk):
    ctl("disk", "key", "disk.key")
    iso = pack_iso(guest_config(), "--disk-key", "disk.key")
    ctl("disk", "create", "disk.img", "--iso", iso, "--sector-bytes", 4096)
    assert run("grep", "-c", "-F", "-f", "disk.key", "disk.img", check=False).stdout == "0\n"
    machine = {"firmware": "ovmf", "options": ",logical_block_size=4096,physical_block_size=4096"}
    attached = ["-drive", f"if=none,id=key,media=cdrom,file={iso}", "-device", "ide-cd,drive=key,bootindex=1"]
    guest = from_disk(*attached, **machine)
    assert "encrypted" in guest.output
    retain_and_kill(guest)
    assert "retained messages: 1" in ctl("disk", "inspect", "disk.img", "--key", "disk.key").stdout
