"""Whose certificates may name a role."""

import shutil
import socket
import ssl
from pathlib import Path

import pytest
from harness import MUTUAL_TLS, PATIENCE_S, PahoClient, connect_packet, ctl, packet, run, text

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
METRICS = MUTUAL_TLS + 'protocol = "http"\n'
ANY_CA = '[access]\nroles_from_certificates = "any_ca"\n'


@pytest.fixture
def operators():
    """Each directory has an operator "olga". Only own/ has a CA that counts."""
    shutil.copy("ca.crt", "root.crt")
    ctl("cert", "ca", "Müller & Söhne", "--key-type", "ed25519", "--dir", "own")
    Path("foreign").mkdir()
    files = ["-keyout", "foreign/ca.key", "-out", "foreign/ca.crt"]
    run("openssl", "req", "-x509", *NEW_KEY, *files, "-subj", "/CN=foreign")
    # Intermediates in the very form of a CA of ours, under such a CA and under another.
    for name, parent in (("below-own", "."), ("below-foreign", "foreign")):
        ctl("cert", "ca", name, "--dir", name)
        signer = ["-CA", f"{parent}/ca.crt", "-CAkey", f"{parent}/ca.key", "-set_serial", 2**126]
        Path(name, "ca.crt").write_text(run("openssl", "x509", "-in", f"{name}/ca.crt", *signer).stdout)
    for name in ("own", "foreign", "below-own", "below-foreign"):
        ctl("cert", "operator", "olga", "--dir", name)
        chain = Path(name, "olga.crt")
        chain.write_text(chain.read_text() + Path(name, "ca.crt").read_text())
    Path("ca.crt").write_text("".join(Path(it, "ca.crt").read_text() for it in (".", "own", "foreign")))


class Olga:
    def __init__(self, directory):
        self.context = ssl.create_default_context(cafile="root.crt")
        self.context.load_cert_chain(f"{directory}/olga.crt", f"{directory}/olga.key")
        self.session = None

    def open(self, port, session=None):
        plain = socket.create_connection(("localhost", port), PATIENCE_S)
        return self.context.wrap_socket(plain, server_hostname="localhost", session=session)

    def reads_sys(self, port):
        with self.open(port, self.session) as stream, stream.makefile("rb") as replies:
            assert stream.session_reused == (self.session is not None)
            stream.sendall(connect_packet("olga") + packet(0x82, b"\0\1" + text("$SYS/none") + b"\0"))
            code = replies.read(9)[8]
            self.session = stream.session
            return code == 0

    def reads_metrics(self, port):
        with self.open(port) as stream:
            stream.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return stream.recv(12) == b"HTTP/1.1 200"


@pytest.mark.usefixtures("operators")
def test_a_unit_counts_only_straight_from_a_ca_of_ours(serve):
    broker = serve(MUTUAL_TLS + METRICS)
    for name in ("own", "foreign", "below-own", "below-foreign"):
        olga = Olga(name)
        rights = [olga.reads_sys(broker.port("TLS")) for _ in range(2)] + [olga.reads_metrics(broker.port("TLS, HTTP"))]
        assert rights == [name == "own"] * 3, name
    broker.wait_for("the unit ternmq:operator is ignored")
    broker.wait_for('add "olga" to operators')


@pytest.mark.usefixtures("operators")
def test_a_list_or_any_ca_gives_the_role_and_a_reload_takes_it_back(serve):
    port = serve(MUTUAL_TLS, "--control-socket", "control").port("TLS")
    for access in (ANY_CA, '[access]\noperators = ["olga"]\n'):
        Path("ternmq.toml").write_text(access + MUTUAL_TLS)
        ctl("reload", "--socket", "control")
        with PahoClient(port, tls=("root.crt", "foreign/olga.crt", "foreign/olga.key")) as olga:
            assert olga.subscribe("$SYS/none") == 1
            Path("ternmq.toml").write_text(MUTUAL_TLS)
            ctl("reload", "--socket", "control")
            olga.wait_until_closed()


@pytest.mark.usefixtures("operators")
def test_the_tools_know_where_no_unit_counts():
    warned = ["gives no role" in ctl("cert", "service", "bill", "--dir", it).stderr for it in ("own", "foreign")]
    assert warned == [False, True]
    for access, authority, is_operator in (("", "own", True), ("", "foreign", False), (ANY_CA, "foreign", True)):
        Path("a.toml").write_text(access + MUTUAL_TLS.replace("ca.crt", f"{authority}/ca.crt"))
        said = ctl("acl", "explain", "-c", "a.toml", "--identity", "olga", "--role", "operator", "$SYS/a").stdout
        assert ("in the role operator" in said, 'add "olga" to operators' in said) == (is_operator, not is_operator)
