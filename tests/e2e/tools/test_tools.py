"""ternmq-ctl and the scripts."""

import shlex
from pathlib import Path

import pytest
from harness import OPEN_PLAIN, ROOT, PahoClient, ctl, free_port, run


@pytest.mark.parametrize("key_type", ["ecdsa", "ed25519", "rsa"])
def test_certificates_pass_openssls_strict_checks(key_type):
    for what in (["ca"], ["server", "broker.example", "::1"], ["operator", "Zoë"]):
        ctl("cert", *what, "--dir", "new/pki", "--key-type", key_type)
    verify = ["openssl", "verify", "-x509_strict", "-CAfile", "new/pki/ca.crt"]
    run(
        *verify,
        "-purpose",
        "sslserver",
        "-verify_hostname",
        "broker.example",
        "-verify_ip",
        "::1",
        "new/pki/server.crt",
    )
    run(*verify, "-purpose", "sslclient", "new/pki/Zoë.crt")
    assert run(*verify, "-purpose", "sslserver", "new/pki/Zoë.crt", check=False).returncode != 0
    assert Path("new/pki/Zoë.key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ca"], 'ca.crt" exists'),
        (["device", "sensor"], "--force replaces it"),
        (["device", "ca", "--force"], "reserved"),
        (["device", "../outside"], "has /, + or #"),
        (["device", "x" * 65], "1 to 64 bytes"),
        (["device", " a"], "without leading or trailing spaces"),
        (["server", "192.168.1.300", "--force"], "neither a host name nor an IP address"),
        (["server", "a,DNS:b", "--force"], "neither a host name nor an IP address"),
        (["device", "a", "--dir", "nowhere"], "make a CA first"),
    ],
)
def test_cert_refuses_and_changes_nothing(arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in ctl("cert", *arguments, check=False).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_passwd_edits_one_account_and_the_broker_accepts_it(serve):
    Path("real").write_text("# ours\r\n")
    Path("real").chmod(0o640)
    Path("passwords").symlink_to("real")
    for name, password in (("ann", "old"), ("bob", "his"), ("ann", " sp\u00e4ce ")):
        ctl("passwd", "passwords", name, input=password + "\r\n")
    ctl("passwd", "passwords", "bob", "--delete")
    for arguments, password in ((["a:b"], "x"), (["cy"], ""), (["bob", "--delete"], "")):
        assert ctl("passwd", "passwords", *arguments, input=password, check=False).returncode == 1
    assert [line.split(":")[0] for line in Path("real").read_text().splitlines()] == ["# ours", "ann"]
    assert "not a password file" in ctl("passwd", "ca.crt", "ann", input="x", check=False).stderr
    assert Path("passwords").is_symlink()
    assert Path("real").stat().st_mode & 0o777 == 0o640

    broker = serve(OPEN_PLAIN.replace('login = "anonymous"', 'password_file = "passwords"'))
    for login, code in ((("ann", " sp\u00e4ce "), 0), (("ann", "old"), 0x86), (("bob", "his"), 0x86)):
        with PahoClient(broker.port(), login=login) as client:
            assert client.code == code


@pytest.mark.release
def test_the_lines_that_run_prints_work_when_pasted(background):
    broker = background(
        ROOT / "scripts/run", "--dir", "with space", "--tls-port", free_port(), "--plain-port", free_port()
    )
    broker.wait_for("is ready")
    lines = [shlex.split(line) for line in broker.output.splitlines() if line.startswith("  mosquitto_")]
    for subscribe, publish in (lines[:2], lines[2:]):
        run(*publish)
        assert run(*subscribe, "-C", 1).stdout.split() == [publish[-3], publish[-1]]
    assert broker.stop() == 0
