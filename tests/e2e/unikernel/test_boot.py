"""The ISO and the kernel on the machines that providers offer, and what they do when they cannot serve."""

import hashlib
import re
import shlex
import socket
from pathlib import Path

import pytest
import qemu
from guests import (
    HALTED,
    KERNEL,
    PLAIN_PORT,
    READY,
    TEMPLATE,
    direct,
    expect_service,
    guest_config,
    machine_with,
    pack,
    pack_iso,
    screen_for,
)
from harness import BIN, PATIENCE_S, ROOT, PahoClient, ctl, free_port, make_signer, run

pytestmark = pytest.mark.release

STATIC = ["--network", "static", "--address", f"{qemu.USER_NETWORK_GUEST}/24"]


def fingerprint_of(file):
    return re.search("[0-9a-f]{64}", ctl("config", "verify", file).stdout)[0]


@pytest.mark.parametrize(
    ("firmware", "medium", "cpus"),
    [
        pytest.param("seabios", "cd", 1, marks=pytest.mark.quick),
        ("seabios", "usb", 2),
        ("ovmf", "cd", 2),
        pytest.param("aavmf", "cd", 2, marks=pytest.mark.aarch64),
        *(
            pytest.param(*it, marks=pytest.mark.long)
            for it in [("seabios", "disk", 2), ("ovmf", "disk", 1), ("ovmf", "usb", 1)]
        ),
        *(pytest.param("aavmf", it, 1, marks=[pytest.mark.aarch64, pytest.mark.long]) for it in ("disk", "usb")),
    ],
)
def test_the_iso_serves_shows_it_on_the_screen_and_writes_nothing(boot, firmware, medium, cpus):
    iso = pack_iso(guest_config())
    before = hashlib.sha256(iso.read_bytes()).digest()
    guest = boot(*qemu.iso_boot(iso, firmware, medium), *screen_for(firmware), cpus=cpus, **machine_with(firmware))
    expect_service(guest)
    assert f"{cpus} shard" in guest.output
    for shown in (guest.output, guest.monitor.screen()):
        assert f"{READY} 10.0.2.15:1883 (plain), 10.0.2.15:8883 (TLS)" in shown
        assert fingerprint_of(iso) in shown
    assert [it["stats"]["wr_bytes"] for it in guest.monitor.ask("query-blockstats") if it["device"] == "boot"] == [0]
    assert hashlib.sha256(iso.read_bytes()).digest() == before


def test_the_iso_is_under_30_mb():
    assert TEMPLATE.stat().st_size < 30_000_000


def test_the_broker_has_no_instruction_that_calls_linux():
    code = run("objdump", "-d", "--no-show-raw-insn", BIN.parent / "unikernel/ternmq-unikernel.elf").stdout
    assert "\tint3" in code
    assert "\taesenc" in code
    assert not re.search(r"\tsyscall", code)


@pytest.mark.long
def test_without_a_serial_port_the_screen_says_it_all(boot):
    guest = boot(*qemu.iso_boot(pack_iso(guest_config()), "seabios"), "-vga", "std", serial=False, until="")
    guest.monitor.wait_for_screen(READY)
    expect_service(guest)


def test_a_serial_port_that_nobody_reads_holds_nothing_up(boot):
    with socket.create_server("serial.socket", family=socket.AF_UNIX) as server:
        guest = boot(*direct(), "-serial", "unix:serial.socket", serial=False, until="")
        server.settimeout(PATIENCE_S)
        with server.accept()[0] as console:
            heard = b""
            while READY.encode() not in heard:
                heard += console.recv(4096)
            # QEMU sends each letter by itself, so a few lines fill the socket.
            for number in range(40):
                with PahoClient(guest.monitor.forwarded_port(PLAIN_PORT), f"client-{number}") as client:
                    assert client.code == 0


def openssl_uses_aes_and_avx(guest):
    features = int(re.search("OPENSSL_ia32cap=(0x[0-9a-f]+)", guest.output)[1], 16)
    return [features >> bit & 1 for bit in (57, 60)]


def test_openssl_uses_the_cpus_instructions(boot):
    assert openssl_uses_aes_and_avx(boot(*direct())) == [1, 1]


def test_a_cpu_without_aes_avx_or_a_generator_serves_on_jitter_alone(boot):
    guest = boot(*direct(), cpu="qemu64", cpus=2)
    assert "entropy from timing jitter\r" in guest.output
    assert openssl_uses_aes_and_avx(guest) == [0, 0]
    expect_service(guest)


# Counted instructions take the same time each time.
NO_JITTER = ["-icount", "shift=0"]


@pytest.mark.parametrize(
    ("cpu", "device", "source"),
    [
        ("qemu64", "virtio-rng-pci,disable-legacy=on", "virtio-rng"),
        ("qemu64", "virtio-rng-pci,disable-modern=on", "virtio-rng"),
        ("qemu64,+rdrand", "virtio-balloon-pci", "the CPU's generator"),
    ],
)
def test_each_source_of_entropy_is_enough(boot, cpu, device, source):
    assert f"entropy from {source}\r" in boot(*direct(*STATIC), *NO_JITTER, "-device", device, cpu=cpu).output


def expect_refusal(boot, cause, *flags, **options):
    guest = boot(*flags, until=HALTED, **options)
    assert re.search(f"refusing to serve: .*{cause}", guest.output), guest.output
    assert READY not in guest.output
    return guest


def test_without_entropy_it_refuses(boot):
    expect_refusal(boot, "no source of entropy", *direct(), *NO_JITTER, cpu="qemu64")


def test_a_generator_that_gives_zeros_is_no_source(boot):
    broken = ["-object", "rng-random,id=zeros,filename=/dev/zero", "-device", "virtio-rng-pci,rng=zeros"]
    expect_refusal(boot, "no source of entropy", *direct(), *NO_JITTER, *broken, cpu="qemu64")


def test_the_bare_template_refuses_on_the_screen_and_does_not_restart(boot):
    guest = expect_refusal(boot, "no configuration", *qemu.iso_boot(TEMPLATE, "seabios"), "-vga", "std")
    assert "refusing to serve: there is no configuration" in guest.monitor.screen()
    guest.monitor.wait_until_halted_for_good(cpus=1)


def test_a_damaged_configuration_is_refused(boot):
    blob = pack(guest_config())
    damaged = bytearray(blob.read_bytes())
    damaged[200] ^= 1
    blob.write_bytes(damaged)
    expect_refusal(boot, "damaged", *qemu.direct_boot(KERNEL, blob))


@pytest.mark.parametrize("is_iso", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_development_configuration_needs_a_development_image(boot, is_iso):
    def image(words):
        if not is_iso:
            return direct("--development", command_line=words)
        blob = pack(guest_config(), "--development")
        run(ROOT / "kernel/iso/make-iso", KERNEL, f"{words}.iso", "--config", blob, "--command-line", words)
        return qemu.iso_boot(Path(f"{words}.iso"), "seabios")

    expect_refusal(boot, "development", *image("release"))
    assert READY in boot(*image("development")).output


def test_an_image_that_names_a_signer_takes_no_other(boot):
    signer = make_signer("sign.key")
    expect_refusal(boot, "not signed", *direct(command_line=f"signer={signer}"))
    assert f"signed by {signer}" in boot(*direct("--sign", "sign.key", command_line=f"signer={signer}")).output


def test_another_kind_of_card_is_named_as_the_cause(boot):
    expect_refusal(boot, "no driver for the network card 10ec:8139", *direct(), *qemu.card(model="rtl8139"), card=False)


@pytest.mark.parametrize(("model", "is_polled"), [("e1000", True), ("e1000-82545em", True), ("e1000e", False)])
def test_intels_cards_serve_and_wrap_their_rings(boot, model, is_polled):
    guest = boot(*direct(), *qemu.card(model=model), card=False, cpus=2)
    assert f"{model.partition('-')[0]} 52:54:00:12:34:56" in guest.output
    assert ("polled" in guest.output) == is_polled
    expect_service(guest)
    with PahoClient(guest.monitor.forwarded_port(PLAIN_PORT)) as client:
        client.subscribe("large")
        client.publish("large", payload := bytes(range(251)) * 4000)
        assert client.receive().payload == payload


def test_too_little_memory_is_named_as_the_cause(boot):
    expect_refusal(boot, "too little memory", *direct(), memory_mib=26, cpus=16)


@pytest.mark.parametrize(
    ("machine", "options", "described"),
    [
        ("", "disable-modern=on", "legacy virtio-net"),
        ("", "disable-modern=on,any_layout=off,mrg_rxbuf=off,event_idx=off", "legacy virtio-net"),
        ("", "disable-modern=on,vectors=0", "polled (no MSI)"),
        ("", "disable-legacy=on,mrg_rxbuf=off,event_idx=off,status=off,ctrl_vq=off", "modern virtio-net"),
        (
            "-device pci-bridge,id=a,chassis_nr=1 -device pci-bridge,id=b,bus=a,addr=3,chassis_nr=2",
            "bus=b,addr=5",
            "modern virtio-net",
        ),
        ("-machine q35 -device pcie-root-port,id=a,chassis=1", "bus=a", "modern virtio-net"),
        (
            "-machine q35 -device pxb-pcie,id=a,bus_nr=64 -device pcie-root-port,id=b,bus=a,chassis=1",
            "bus=b",
            "modern virtio-net",
        ),
    ],
    ids=["legacy", "oldest", "no-msi-x", "modern-bare", "two-bridges", "express", "second-root"],
)
def test_the_card_is_found_and_driven(boot, machine, options, described):
    guest = boot(*direct(qboot=False), *machine.split(), *qemu.card(options), card=False, cpus=2)
    assert described in guest.output
    expect_service(guest)


def test_it_is_not_ready_while_the_link_is_down(boot):
    guest = boot(*direct(*STATIC), "-S", until="")
    guest.monitor.ask("set_link", name="net", up=False)
    guest.monitor.ask("cont")
    guest.wait_for("has no link")
    assert READY not in guest.output
    guest.monitor.ask("set_link", name="net", up=True)
    guest.wait_for(READY)
    expect_service(guest)


def test_a_mosquitto_conf_serves(boot):
    ctl("passwd", "passwords", "meter", input="secret\n")
    Path("mosquitto.conf").write_text(f"listener {PLAIN_PORT}\npassword_file passwords\n")
    ctl("config", "pack", "mosquitto.conf", "-o", "guest.blob")
    port = boot(*qemu.direct_boot(KERNEL, Path("guest.blob"))).monitor.forwarded_port(PLAIN_PORT)
    assert [PahoClient(port, login=("meter", word)).code == 0 for word in ("secret", "wrong")] == [True, False]


def test_scripts_boot_prints_client_lines_that_work(background):
    script = background(ROOT / "scripts/boot", "--dir", "dev", "--port", free_port(), "--cpus", 2)
    script.wait_for("Ctrl-C stops")
    subscribe, publish = (shlex.split(it) for it in re.findall(r"(?m)^  (mosquitto_.*)$", script.output))
    run(*publish)
    assert run(*subscribe, "-C", 1).stdout == "devices/sensor-1/temperature 21.5\n"
    assert script.stop() == 0


def test_scripts_boot_takes_a_mosquitto_conf_with_relative_paths(background):
    Path("mosquitto.conf").write_text("listener 8883\nallow_anonymous true\ncertfile server.crt\nkeyfile server.key\n")
    port = free_port()
    script = background(ROOT / "scripts/boot", "--config", "mosquitto.conf", "--port", port, "--cpus", 1)
    script.wait_for(f"mosquitto_sub -h localhost -p {port} --cafile")
    run("mosquitto_pub", "-h", "localhost", "-p", port, "--cafile", "ca.crt", "-q", 1, "-t", "a", "-m", 1)
    assert script.stop() == 0
