"""The aarch64 kernel on the boards that hypervisors offer. test_kernel.py has its protections."""

import re

import pytest
import qemu
from guests import ARM_KERNEL, PLAIN_PORT, TLS_PORT, direct, expect_service, guest_config, pack_iso
from harness import PahoClient, ctl, run

pytestmark = [pytest.mark.release, pytest.mark.aarch64]

MODERN_MMIO = ["-global", "virtio-mmio.force-legacy=off"]


def expect_work_on_disk(boot, flags, model, **machine):
    ctl("disk", "create", "disk.img")
    disk = qemu.disk("disk.img", "virtio-blk-device" if model == "virtio-net-device" else "virtio-blk-pci")
    guest = boot(*flags, *qemu.card(model=model), *disk, card=False, arm=True, **{"cpus": 2} | machine)
    assert "storage is on" in guest.output
    expect_service(guest)
    return guest


@pytest.mark.parametrize(
    ("board", "model", "described"),
    [
        (["-machine", "gic-version=2"], "virtio-net-pci", "modern virtio-net"),
        (["-machine", "virtualization=on"], "e1000e", "e1000e"),
        (["-machine", "its=off"], "virtio-net-pci", "polled"),
        (["-machine", "gic-version=2,virtualization=on"], "virtio-net-device", "legacy virtio-net"),
        (MODERN_MMIO, "virtio-net-device", "modern virtio-net"),
    ],
    ids=["gicv2", "el2", "no-its", "legacy-mmio", "modern-mmio"],
)
def test_it_serves_from_a_device_tree(boot, board, model, described):
    guest = expect_work_on_disk(boot, [*direct(arm=True), *board], model)
    assert "2 shards" in guest.output
    assert described in guest.output
    assert ("polled" in guest.output) == (described == "polled")


@pytest.mark.long
@pytest.mark.parametrize(
    ("board", "model"),
    [
        ("gic-version=2", "virtio-net-pci"),
        ("virtualization=on", "virtio-net-device"),
        ("gic-version=4,virtualization=on", "virtio-net-pci"),
        ("acpi=off", "virtio-net-pci"),
    ],
)
def test_it_serves_under_uefi(boot, board, model):
    flags = [*qemu.iso_boot(pack_iso(guest_config()), "aavmf"), "-machine", board]
    guest = expect_work_on_disk(boot, flags, model, memory_mib=256)
    assert "2 shards" in guest.output
    assert "polled" not in guest.output


def test_it_serves_with_signed_returns_and_whatever_tags_this_qemu_has(boot):
    flags = [*direct(arm=True), "-machine", "mte=on"]
    guest = expect_work_on_disk(boot, flags, "virtio-net-pci", cpu="max,pauth-impdef=on", memory_mib=128)
    assert "the CPU's generator" in guest.output
    assert ("tags do not work" in guest.output) == ("version 7.2" in run("qemu-system-aarch64", "--version").stdout)


@pytest.mark.long
def test_the_broker_and_its_worker_run_with_tags(boot, with_tags):
    guest = expect_work_on_disk(boot, [*direct(arm=True), *with_tags], "virtio-net-pci", memory_mib=128)
    assert "tags do not work" not in guest.output
    for size in (1, 15, 17, 1000, 16_385, 70_001):
        with PahoClient(
            guest.monitor.forwarded_port(TLS_PORT), tls=["ca.crt", "dashboard.crt", "dashboard.key"]
        ) as client:
            client.subscribe(f"devices/d/{size}")
            client.publish(f"devices/d/{size}", b"x" * size, retain=True)
            assert client.receive().payload == b"x" * size
    assert "stopped" not in guest.output


@pytest.mark.long
def test_more_cpus_than_one_cluster_holds_all_serve(boot):
    guest = boot(*direct(arm=True), arm=True, cpus=18, memory_mib=512)
    assert "18 shards" in guest.output
    for number in range(60):
        with PahoClient(guest.monitor.forwarded_port(PLAIN_PORT), f"client-{number}") as client:
            assert client.code == 0


def test_openssl_uses_the_cpus_aes_and_sha(boot):
    aes, sha256, carryless_multiply = 1 << 2, 1 << 4, 1 << 5
    features = int(re.search("OPENSSL_armcap=(0x[0-9a-f]+)", boot(*direct(arm=True), arm=True).output)[1], 16)
    assert features & (aes | sha256 | carryless_multiply) == aes | sha256 | carryless_multiply


def test_the_kernel_leaves_the_vector_registers_to_its_programs():
    code = run("aarch64-linux-gnu-objdump", "-d", ARM_KERNEL.parent / "unikernel/ternmq-kernel.elf").stdout
    functions = re.findall(r"(?ms)^\w+ <(\w+)>:\n(.*?)\n\n", code)
    users = [name for name, body in functions if re.search(r"\t\{?(v\d+\.|[qd]\d+,)", body)]
    assert users == ["save_vectors", "load_vectors"]
