"""Certificates that other tools made."""

from pathlib import Path

import pytest
from harness import CONNACK, MUTUAL_TLS, PahoClient, as_identity, connect_packet, free_port, run

KEYS = {"ecdsa": ["ec", "-pkeyopt", "ec_paramgen_curve:P-384"], "rsa": ["rsa:2048"], "ed25519": ["ed25519"]}


def issue(name, key_type, issuer=None, extensions=()):
    command = ["openssl", "req", "-x509", "-newkey", *KEYS[key_type], "-noenc", "-subj", f"/CN={name}"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    command += ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key"] if issuer else []
    run(*command, *(word for extension in extensions for word in ("-addext", extension)))


def issue_chain(key_type):
    leaf = "basicConstraints=CA:FALSE"
    issue("ca", key_type)
    issue("middle", key_type, "ca")
    issue("server", key_type, "middle", [leaf, "subjectAltName=DNS:localhost"])
    issue("meter", key_type, "middle", [leaf, "subjectAltName=URI:urn:meter:7"])


def append(target, source):
    Path(target).write_text(Path(target).read_text() + Path(source).read_text())


@pytest.mark.parametrize("key_type", KEYS)
def test_chains_with_intermediates(serve, key_type):
    issue_chain(key_type)
    append("server.crt", "middle.crt")
    broker = serve(MUTUAL_TLS)
    alone = run("mosquitto_pub", *as_identity(broker.port("TLS"), "meter"), "-t", "a", "-n", check=False)
    assert alone.returncode != 0
    broker.wait_for("lacks an intermediate")
    append("meter.crt", "middle.crt")
    with PahoClient(broker.port("TLS"), tls=("ca.crt", "meter.crt", "meter.key")) as meter:
        assert meter.subscribe("devices/meter/cmd/#") == 1


def test_a_san_uri_as_the_identity_and_intermediates_from_the_ca_file(serve):
    issue_chain("ecdsa")
    Path("root.crt").write_text(Path("ca.crt").read_text())
    append("ca.crt", "middle.crt")
    broker = serve(MUTUAL_TLS + 'identity_from = "san_uri"')
    with PahoClient(broker.port("TLS"), tls=("root.crt", "meter.crt", "meter.key")) as meter:
        assert meter.subscribe("devices/urn:meter:7/cmd/#") == 1


@pytest.mark.parametrize("is_allowed", [True, False])
def test_an_old_device_with_tls12_and_rsa(serve, background, is_allowed):
    issue_chain("rsa")
    append("ca.crt", "middle.crt")
    broker = serve(MUTUAL_TLS + f"allow_tls12 = {str(is_allowed).lower()}", "--shards", 3)
    device = background(
        "openssl",
        "s_client",
        "-connect",
        f"127.0.0.1:{broker.port('TLS')}",
        "-tls1_2",
        "-maxfraglen",
        512,
        "-cipher",
        "ECDHE-RSA-AES128-SHA256",
        "-cert",
        "meter.crt",
        "-key",
        "meter.key",
    )
    if is_allowed:
        device.write(connect_packet("old"))
        device.wait_for(CONNACK.decode())
    else:
        broker.wait_for("the client's TLS version is too old for this listener")


def test_capath_trusts_only_rehashed_files(serve):
    Path("trusted").mkdir()
    Path("trusted/ca.pem").write_text(Path("ca.crt").read_text())
    run("openssl", "rehash", "trusted")
    issue("retired", "ecdsa")
    Path("trusted/retired.pem").write_text(Path("retired.crt").read_text())
    port = free_port()
    broker = serve(
        f"listener {port} localhost\ncapath trusted\ncertfile server.crt\nkeyfile server.key\n"
        "require_certificate true\nuse_subject_as_username true\n",
        name="mosquitto.conf",
    )
    for name in ("dashboard", "retired"):
        run("mosquitto_pub", *as_identity(port, name), "-t", "a", "-n", check=name == "dashboard")
    broker.wait_for('connected as "CN=dashboard,OU=ternmq:service"')
    broker.wait_for('"CN=retired" is not from a known authority')
