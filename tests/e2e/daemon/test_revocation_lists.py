"""A revocation list counts only if one of the listener's CAs signed it."""

import base64
import shutil
from pathlib import Path

import pytest
from harness import DAEMON, MUTUAL_TLS, PahoClient, ctl, free_port, run

WITH_CRL = MUTUAL_TLS + 'crl = "crl.pem"\n'
NOT_AUTHORIZED = 0x87


def list_of(directory, *revoked, extensions=""):
    Path("index").write_text("")
    more = f"crl_extensions = more\n[more]\n{extensions}" if extensions else ""
    Path("ca.cnf").write_text(f"[ca]\ndefault_ca = it\n[it]\ndatabase = index\ndefault_md = sha256\n{more}")
    authority = ["openssl", "ca", "-config", "ca.cnf", "-cert", f"{directory}/ca.crt"]
    authority += ["-keyfile", f"{directory}/ca.key"]
    for name in revoked:
        run(*authority, "-revoke", f"{name}.crt")
    return run(*authority, "-gencrl", "-crldays", 90).stdout


def altered(pem):
    first, *body, last = pem.splitlines()
    der = bytearray(base64.b64decode("".join(body)))
    der[-1] ^= 1
    return f"{first}\n{base64.encodebytes(der).decode()}{last}\n"


def append(path, other):
    Path(path).write_text(Path(path).read_text() + Path(other).read_text())


def code_of(port, name):
    with PahoClient(port, tls=("root.crt", f"{name}.crt", f"{name}.key")) as client:
        return client.code


@pytest.fixture
def intermediate():
    """In sub/, with two devices whose files hold their chains."""
    shutil.copy("ca.crt", "root.crt")
    Path("sub").mkdir()
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "sub/ca.key"]
    run("openssl", "req", "-x509", *key, "-CA", "ca.crt", "-CAkey", "ca.key", "-subj", "/CN=sub", "-out", "sub/ca.crt")
    for name in ("good", "lost"):
        ctl("cert", "device", name, "--dir", "sub")
        append(f"sub/{name}.crt", "sub/ca.crt")


def test_a_list_that_no_ca_of_the_listener_signed_is_refused_everywhere(serve):
    ctl("cert", "ca", "stranger", "--dir", "stranger")
    ctl("cert", "ca", "--dir", "namesake")
    good = list_of(".")
    Path("crl.pem").write_text(good)
    serve(WITH_CRL, "--control-socket", "control")
    Path("guest.toml").write_text(WITH_CRL.replace("port = 0", "port = 8883").replace('bind = "localhost"', ""))
    ctl("config", "pack", "guest.toml", "-o", "guest.blob")
    for lists, message in (
        (list_of("stranger"), '"CN=stranger", which is not among'),
        (good + list_of("stranger"), '"CN=stranger", which is not among'),
        (list_of("namesake"), "CA of that name did not sign it"),
        (altered(good), "CA of that name did not sign it"),
        (list_of(".", extensions="2.5.29.27 = critical,ASN1:INTEGER:1"), "delta or indirect"),
        (list_of(".", extensions="issuingDistributionPoint = critical,indirectCRL:TRUE"), "delta or indirect"),
    ):
        Path("crl.pem").write_text(lists)
        for done in (
            run(DAEMON, "-c", "ternmq.toml", "--check", check=False),
            ctl("config", "pack", "guest.toml", "-o", "refused.blob", check=False),
            ctl("reload", "--socket", "control", check=False),
        ):
            assert done.returncode != 0
            assert message in done.stderr
    assert "delta or indirect" in run(DAEMON, "-c", "ternmq.toml", check=False).stderr


@pytest.mark.usefixtures("intermediate")
def test_a_bundle_revokes_under_an_intermediate_and_the_intermediate_itself(serve):
    Path("crl.pem").write_text(list_of(".") + list_of("sub", "sub/lost"))
    Path("ternmq.toml").write_text(WITH_CRL)
    assert "add that intermediate" in run(DAEMON, "-c", "ternmq.toml", "--check", check=False).stderr
    append("ca.crt", "sub/ca.crt")
    broker = serve(WITH_CRL, "--control-socket", "control")
    port = broker.port("TLS")
    assert [code_of(port, it) for it in ("sensor", "sub/good", "sub/lost")] == [0, 0, NOT_AUTHORIZED]
    assert "has no list" not in broker.output
    Path("crl.pem").write_text(list_of(".", "sub/ca"))
    ctl("reload", "--socket", "control")
    broker.wait_for('has no list from 1 of the listener\'s CAs, such as "CN=sub"')
    assert [code_of(port, it) for it in ("sensor", "sub/good")] == [0, NOT_AUTHORIZED]


@pytest.mark.usefixtures("intermediate")
def test_an_issuer_without_a_list_is_named_and_a_mosquitto_conf_refuses_its_clients(serve):
    Path("crl.pem").write_text(list_of("."))
    broker = serve(WITH_CRL)
    assert code_of(broker.port("TLS"), "sub/good") == 0
    broker.wait_for("crl has no list from the issuer of its certificate")
    port = free_port()
    files = "certfile server.crt\nkeyfile server.key\ncafile ca.crt\ncrlfile crl.pem\n"
    login = "require_certificate true\nuse_identity_as_username true\n"
    serve(f"user root\nlistener {port} localhost\n{files}{login}", name="mosquitto.conf")
    assert [code_of(port, it) for it in ("sensor", "sub/good")] == [0, NOT_AUTHORIZED]
