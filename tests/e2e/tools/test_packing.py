"""ternmq-ctl config pack, show, verify and keygen, and the ISOs that they fill."""

import hashlib
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import BIN, ROOT, ctl, run

MAKE_ISO = ROOT / "kernel/iso/make-iso"
TLS = '[[listener]]\nport = 8883\ncertificate = "server.crt"\nkey = "server.key"\nclient_ca = "ca.crt"\n'
PLAIN = '[[listener]]\nport = 1883\ntransport = "plain"\nallow_from = "10.0.0.0/8"\npassword_file = "passwords"\n'
STATIC = '[network]\nmode = "static"\naddress = "203.0.113.7/24"\ngateway = "203.0.113.1"\n'


def pack(text=TLS, *flags, name="my.toml", output="my.blob", **options):
    Path(name).write_text(text)
    return ctl("config", "pack", name, "-o", output, *flags, **options)


def show(name="my.blob"):
    return ctl("config", "show", name).stdout


def refusal(*arguments):
    done = ctl("config", *arguments, check=False)
    assert done.returncode != 0, done.stdout
    return done.stderr


def pack_refusal(text, *flags, name="my.toml"):
    Path(name).write_text(text)
    message = refusal("pack", name, "-o", "refused", *flags)
    assert not list(Path().glob("refused*"))
    return message


def fact(name, done):
    return re.search(rf"^{name}: (.+)", done.stdout, re.MULTILINE)[1]


def digest(name):
    return hashlib.sha256(Path(name).read_bytes()).hexdigest()


def mode(name):
    return Path(name).stat().st_mode & 0o777


def make_iso(name, *flags, **options):
    Path("kernel").write_bytes(b"not a kernel" * 1000)
    return run(MAKE_ISO, Path("kernel").resolve(), name, *flags, **options)


def test_openssl_agrees_with_the_documented_digest_and_signature():
    signer = fact("signer", ctl("config", "keygen", "sign.key"))
    fingerprint = fact("fingerprint", pack(TLS, "--sign", "sign.key"))
    blob = Path("my.blob").read_bytes()
    end = 20 + int.from_bytes(blob[16:20], "big")
    assert hashlib.sha256(blob[:end]).hexdigest() == blob[end : end + 32].hex() == fingerprint
    assert blob[end + 32 : -64].hex() == "01" + signer
    Path("message").write_bytes(b"ternmq configuration\n" + bytes.fromhex(fingerprint))
    Path("signature").write_bytes(blob[-64:])
    run("openssl", "pkeyutl", "-verify", "-rawin", "-inkey", "sign.key", "-in", "message", "-sigfile", "signature")
    assert fact("fingerprint", pack()) == fingerprint


def test_verify_holds_a_blob_to_its_signer():
    signer = fact("signer", ctl("config", "keygen", "sign.key"))
    assert mode("sign.key") == 0o600
    assert "exists" in refusal("keygen", "sign.key")
    run("openssl", "pkey", "-in", "sign.key", "-pubout", "-out", "sign.pub")
    run("openssl", "genpkey", "-algorithm", "ed25519", "-out", "other.key")
    pack(TLS, "--sign", "sign.key")
    for key in (signer, signer.upper(), "sign.pub", "sign.key"):
        assert fact("signer", ctl("config", "verify", "my.blob", "--signer", key)) == signer
    assert f"signed by another key, {signer}" in refusal("verify", "my.blob", "--signer", "other.key")
    assert "give 64 hex digits" in refusal("verify", "my.blob", "--signer", signer[1:])
    assert "is empty" in refusal("verify", "my.blob", "--signer", "")
    pack()
    assert "is not signed" in refusal("verify", "my.blob", "--signer", signer)
    assert "is not an Ed25519 key" in pack_refusal(TLS, "--sign", "server.key")
    assert "holds no PEM private key" in pack_refusal(TLS, "--sign", "sign.pub")


@pytest.mark.parametrize("command", ["show", "verify"])
def test_what_is_no_sound_blob_is_named(command):
    pack()
    Path("my.blob").write_bytes(Path("my.blob").read_bytes().replace(b"8883", b"8884"))
    assert "the configuration is damaged" in refusal(command, "my.blob")
    assert "neither a blob nor an ISO" in refusal(command, "my.toml")
    assert "No such file" in refusal(command, "missing")


def test_the_directory_and_the_form_of_a_key_change_nothing():
    pack()
    Path("else/where").mkdir(parents=True)
    run("openssl", "ec", "-in", "server.key", "-out", "else/where/old-style.key")
    moved = TLS.replace('"server.crt', '"../../server.crt').replace("server.key", "old-style.key")
    Path("else/where/moved.toml").write_text(moved.replace("ca.crt", str(Path("ca.crt").resolve())))
    ctl("config", "pack", "where/moved.toml", "-o", "moved.blob", cwd="else")
    assert digest("else/moved.blob") == digest("my.blob")


def test_show_tells_the_settings_and_no_secret():
    ctl("passwd", "passwords", "ann", "--rounds", 1, input="secret")
    long_filter = "größe/" * 60 + "#"
    pack(TLS + PLAIN + STATIC + f'[[rule]]\neffect = "deny"\nidentities = "ann"\npublish = "{long_filter}"')
    shown = show()
    assert STATIC in shown
    assert f'identities = ["ann"]\neffect = "deny"\npublish = ["{long_filter}"]' in shown
    assert 'roles = ["device"]\npublish = ["devices/{id}/#"]' in shown
    assert 'subject = "CN=localhost", issuer = "CN=ternmq CA", expires = 20' in shown
    assert 'key = "(hidden)"' in shown
    assert 'accounts = ["ann"]' in shown
    secrets = Path("server.key").read_text().splitlines() + Path("passwords").read_text().strip().split("$")[3:]
    assert [secret for secret in secrets if secret in shown] == []


def test_a_mosquitto_conf_takes_its_network_from_flags():
    conf = (
        "user nobody-at-all\npid_file /run/m.pid\nlog_dest file /var/log/m.log\nlistener 1883\nallow_anonymous true\n"
    )
    flags = ["--network", "static", "--address", "203.0.113.7/24", "--gateway", "203.0.113.1", "--mtu", 1460]
    pack(conf, *flags, name="mosquitto.conf")
    assert STATIC + "mtu = 1460\n" in show()
    assert 'dialect = "mosquitto"' in show()
    assert not re.search(rb"nobody|m\.pid|m\.log", Path("my.blob").read_bytes())
    assert "add --address" in pack_refusal(conf, "--network", "static", name="mosquitto.conf")


def test_flags_override_the_network_section_which_the_daemon_accepts():
    pack(TLS + '[network]\nmode = "static"\n', "--address", "198.51.100.2/32")
    assert 'mode = "static"\naddress = "198.51.100.2/32"\n' in show()
    pack(TLS + STATIC, "--network", "dhcp")
    assert '[network]\nmode = "dhcp"\n\n' in show()
    assert "is valid" in run(BIN / "ternmq", "-c", "my.toml", "--check").stdout


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (TLS.replace("8883", "0"), [], "my.toml:1: a unikernel cannot listen on port 0"),
        (TLS + 'bind = "10.0.0.1"\n' + TLS + 'bind = "10.0.0.2"', [], "my.toml:7: port 8883 is already used"),
        (TLS + 'bind = ["localhost", "::1"]', [], "no listener can be reached"),
        (TLS.replace("server.key", "sensor.key"), [], "is not the key of"),
        (TLS, ["--address", "10.0.0.7"], 'the command line: the address "10.0.0.7" has no prefix'),
        (TLS, ["--mtu", "9001"], "choose from 576 to 9000"),
        (TLS, ["--iso", "ca.crt"], "is not an ISO image"),
        (TLS, ["--iso", ""], "is empty"),
    ],
)
def test_pack_refuses_what_could_not_boot(text, flags, message):
    assert message in pack_refusal(text, *flags)


def test_pack_warns_of_binds_that_a_unikernel_cannot_honour():
    assert "add a line such as: listener" in pack_refusal("allow_anonymous true", name="mosquitto.conf")
    conf = "allow_anonymous true\nlistener 1 127.0.0.1\nlistener 2 broker.example\nlistener 3 10.0.0.8\n"
    warnings = pack(conf, "--address", "10.0.0.7/8", name="mosquitto.conf").stderr
    assert "conf:2: warning: port 1 stays closed" in warnings
    assert 'conf:3: warning: the host name "broker.example" is ignored' in warnings
    assert "conf:4: warning: port 3 is bound to 10.0.0.8, which is not the static address" in warnings


def test_the_output_is_private_and_replaces_no_input():
    Path("my.blob").touch(0o644)
    pack()
    assert mode("my.blob") == 0o600
    ctl("config", "keygen", "sign.key")
    Path("link").symlink_to("ca.crt")
    for output in ("my.toml", "./server.key", "link", "sign.key"):
        before = digest(output)
        assert "is an input" in refusal("pack", "my.toml", "--sign", "sign.key", "-o", output)
        assert digest(output) == before
    os.mkfifo("pipe")
    assert "not a regular file" in refusal("pack", "my.toml", "-o", "pipe")
    assert "add --iso" in refusal("pack", "my.toml", "-o", "my.iso")


def test_the_ca_of_scripts_run_makes_a_development_configuration():
    assert fact("development", pack()) == "no"
    assert fact("development", pack(TLS, "--development")).startswith("yes")
    name = re.search(r'issue ca ca "(.+)"', (ROOT / "scripts/development.sh").read_text())[1]
    ctl("cert", "ca", name, "--dir", "dev")
    assert fact("development", pack(TLS.replace("ca.crt", "dev/ca.crt"))).startswith("yes")


@pytest.mark.release
def test_filling_a_template_gives_the_bytes_of_a_build():
    make_iso("template.iso")
    assert "there is no configuration in this image" in refusal("verify", "template.iso")
    fingerprint = fact("fingerprint", pack())
    pack(TLS, "--iso", "template.iso", output="filled.iso")

    # Another directory, clock, time zone and umask.
    Path("else where").mkdir()
    os.utime("my.blob", (1e9, 1e9))
    environment = os.environ | {"TZ": "JST-9", "SOURCE_DATE_EPOCH": "1"}
    make_iso("built.iso", "--config", "../my.blob", cwd="else where", env=environment, umask=0o002)
    assert digest("filled.iso") == digest("else where/built.iso")
    assert mode("filled.iso") == mode("else where/built.iso") == 0o600
    assert fact("fingerprint", ctl("config", "verify", "filled.iso")) == fingerprint
    assert show("filled.iso").replace('# command line: ""\n', "") == show()

    pack(TLS + STATIC, "--iso", "template.iso", output="longer.iso")
    pack(TLS, "--iso", "longer.iso", output="refilled.iso")
    assert digest("refilled.iso") == digest("filled.iso")
    assert "is an input" in refusal("pack", "my.toml", "--iso", "template.iso", "-o", "template.iso")


@pytest.mark.release
def test_a_template_takes_only_what_its_kernel_would():
    signer = fact("signer", ctl("config", "keygen", "sign.key"))
    ctl("config", "keygen", "other.key")
    make_iso("release.iso", "--command-line", "not-development")
    make_iso("pinned.iso", "--command-line", f"development signer={signer}")
    assert "a release image refuses" in pack_refusal(TLS, "--iso", "release.iso", "--development")
    assert "is not signed" in pack_refusal(TLS, "--iso", "pinned.iso")
    assert "is signed by" in pack_refusal(TLS, "--iso", "pinned.iso", "--sign", "other.key")
    pack(TLS, "--iso", "pinned.iso", "--sign", "sign.key", "--development", output="my.iso")
    assert fact("signer", ctl("config", "verify", "my.iso")) == signer

    pack(TLS, "--development")
    make_iso("mismatched.iso", "--config", "my.blob")
    assert "a release image refuses" in refusal("verify", "mismatched.iso")


@pytest.mark.release
def test_a_wrong_template_and_a_blob_too_big_are_named():
    make_iso("template.iso")
    shutil.copy("template.iso", "short.iso")
    os.truncate("short.iso", 1_000_000)
    assert "cut short" in pack_refusal(TLS, "--iso", "short.iso")
    run("xorriso", "-as", "mkisofs", "-o", "foreign.iso", "ca.crt")
    assert "not one of ternmq's" in pack_refusal(TLS, "--iso", "foreign.iso")

    ctl("passwd", "passwords", "ann", "--rounds", 1, input="secret")
    account = Path("passwords").read_text()
    Path("passwords").write_text("".join(f"{number}{account}" for number in range(20_000)))
    assert "the image has room for 2097152" in pack_refusal(PLAIN, "--iso", "template.iso")
    pack(PLAIN)
    assert "larger than the slot" in make_iso("big.iso", "--config", "my.blob", check=False).stderr


@pytest.mark.release
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["my.iso", "--command-line", "a; reboot"], "only letters"),
        (["my.iso", "--command-line", "signer=12"], "64 hex digits"),
        (["my.iso", "--config", "missing"], "cannot read missing"),
        (["kernel"], "is an input"),
    ],
)
def test_make_iso_refuses_bad_arguments(arguments, message):
    done = make_iso(*arguments, check=False)
    assert done.returncode == 1
    assert message in done.stderr
    assert not list(Path().glob("my.iso*"))
