"""An ISO that is signed with the user's key, on firmware that trusts only Debian's test key."""

import shutil
from pathlib import Path

import pytest
import qemu
from guests import READY, TEMPLATE, choose_in_menu, expect_service, guest_config, kill, pack_iso
from harness import ROOT, ctl, run

pytestmark = pytest.mark.release

SIGN = ROOT / "kernel/iso/sign-iso"
TRUSTED = "/usr/share/ovmf/PkKek-1-snakeoil"
REFUSED = "Access Denied"


def sign(iso, out="signed.iso"):
    run("openssl", "pkey", "-in", f"{TRUSTED}.key", "-passin", "pass:snakeoil", "-out", "db.key")
    run(SIGN, iso, out, "db.key", f"{TRUSTED}.pem")
    return Path(out)


@pytest.fixture
def secure_boot(boot):
    def start(*flags, until=READY, arm=False):
        stem = "/usr/share/AAVMF/AAVMF_{}.snakeoil.fd" if arm else "/usr/share/OVMF/OVMF_{}_4M.snakeoil.fd"
        flash = [
            f"if=pflash,format=raw,file={stem.format(part)},{how}=on"
            for part, how in [("CODE", "readonly"), ("VARS", "snapshot")]
        ]
        board = [] if arm else ["-machine", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"]
        firmware = [*board, "-drive", flash[0], "-drive", flash[1], "-boot", "menu=on,splash-time=0"]
        return boot(*firmware, *flags, memory_mib=256, until=until, arm=arm)

    return start


def as_stick(iso):
    return qemu.disk(iso, options=",bootindex=0", drive_options=",readonly=on")


def alter(iso, old, new):
    """Every copy: those in the signed programs too."""
    content = iso.read_bytes()
    assert old in content
    Path("altered.iso").write_bytes(content.replace(old, new))
    return "altered.iso"


ARM = pytest.param(True, marks=[pytest.mark.long, pytest.mark.aarch64])


@pytest.mark.parametrize("arm", [False, ARM])
def test_a_signed_iso_serves_and_one_with_an_altered_configuration_is_refused(secure_boot, arm):
    signed = sign(pack_iso(guest_config()))
    expect_service(guest := secure_boot(*as_stick(signed), arm=arm))
    kill(guest)
    altered = alter(signed, b"allow_from", b"allow_frum")
    assert "ternmq" not in secure_boot(*as_stick(altered), until=REFUSED, arm=arm).output


@pytest.mark.long
def test_an_altered_kernel_no_signature_and_a_strangers_are_refused(secure_boot):
    iso = pack_iso(guest_config())
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-noenc",
        "-subj",
        "/CN=x",
        "-keyout",
        "x.key",
        "-out",
        "x.crt",
    )
    run(SIGN, iso, "strangers.iso", "x.key", "x.crt")
    for refused in (alter(sign(iso), b"TERNMQ READY", b"TERNMQ RUDDY"), iso, "strangers.iso"):
        kill(guest := secure_boot(*as_stick(refused), until=REFUSED))
        assert "ternmq" not in guest.output


@pytest.mark.long
def test_the_menu_cannot_be_edited_and_the_unsigned_copies_are_not_used(secure_boot):
    signed = sign(pack_iso(guest_config()))
    Path("zeros").write_bytes(bytes(4096))
    swaps = [
        word for it in ("ternmq.kernel", "ternmq.config", "grub/grub.cfg") for word in ("-map", "zeros", f"/boot/{it}")
    ]
    run("xorriso", "-indev", signed, "-outdev", "swapped.iso", "-boot_image", "any", "replay", *swaps)
    guest = secure_boot(*as_stick("swapped.iso"), until="")
    choose_in_menu(guest, "e")
    guest.wait_for("Enter username")
    guest.write(b"nobody\r")
    guest.wait_for("Enter password")
    guest.write(b"\r\r\r")
    guest.wait_for(READY)


@pytest.mark.long
def test_a_signed_iso_installs_a_signed_disk_and_updates_it(secure_boot):
    def install(iso, key, until="Powering off"):
        guest = secure_boot(*as_stick(iso), *qemu.disk("disk.img"), until="")
        choose_in_menu(guest, key)
        guest.wait_for(until)
        kill(guest)

    def boot_from_disk():
        expect_service(guest := secure_boot(*qemu.disk("disk.img", options=",bootindex=0")))
        kill(guest)
        return guest.output

    def fingerprint_of(iso):
        return ctl("config", "verify", iso).stdout.split("fingerprint: ")[1][:64]

    ctl("disk", "create", "disk.img")
    install(first := sign(pack_iso(guest_config()), "first.iso"), "i")
    assert fingerprint_of(first) in boot_from_disk()
    second = sign(pack_iso(guest_config(more="[limits]\nin_flight_max = 7")), "second.iso")
    install(second, "i", until="choose U in the menu")
    install(second, "u")
    assert "b boots, and is signed" in (report := ctl("disk", "inspect", "disk.img").stdout)
    assert "retained messages: 1" in report
    assert fingerprint_of(second) in boot_from_disk()


def test_signing_names_what_is_wrong():
    def refusal(*arguments):
        done = run(SIGN, *arguments, check=False)
        assert done.returncode == 1
        assert not list(Path().glob("out.iso*"))
        return done.stderr

    keys = ["server.key", "server.crt"]
    assert "has no configuration; pack it first" in refusal(TEMPLATE, "out.iso", *keys)
    assert "not one of ternmq's" in refusal("ca.crt", "out.iso", *keys)
    iso = pack_iso(guest_config())
    assert "must be RSA, in PEM, and belong together" in refusal(iso, "out.iso", *keys)
    shutil.move(sign(iso), "template.iso")
    done = ctl("config", "pack", "guest.toml", "--iso", "template.iso", "-o", "out.iso", check=False)
    assert "signed for Secure Boot with its configuration" in done.stderr
