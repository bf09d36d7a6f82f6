"""The builder's drop field, with files that OpenSSL made."""

import datetime
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from harness import ctl, run
from test_builder import is_same

pytestmark = pytest.mark.release


@pytest.fixture
def drop(page):
    page.to_certificates()
    page.click("dropped")

    def instead(*files, trust=""):
        """Ticks each CA whose label has this text."""
        while removers := page.all("[id^=remove-file]"):
            removers[0].click()
            page.text("notes")
        page.give("drop", *files)
        page.text("notes")
        for label in page.all("#authorities label"):
            if trust is not None and trust in label.text:
                label.click()
        return page.text("notes")

    return instead


def issue(name, by, *extensions, key="ec"):
    kind = ["ec", "-pkeyopt", "ec_paramgen_curve:P-384"] if key == "ec" else [key]
    issuer = ["-CA", f"{by}.crt", "-CAkey", f"{by}.key"] if by else []
    added = [word for it in extensions for word in ("-addext", it)]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
    run("openssl", "req", "-x509", "-nodes", "-newkey", *kind, "-subj", f"/CN={name}", *issuer, *added, *files)


LEAF = ["basicConstraints=CA:FALSE", "subjectAltName=DNS:localhost"]


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        ("ec", ["-outform", "DER"]),
        ("rsa:2048", ["-traditional"]),
        *(pytest.param(*it, marks=pytest.mark.long) for it in [("ed25519", []), ("ec", ["-traditional"])]),
        pytest.param("rsa:2048", ["-outform", "DER"], marks=pytest.mark.long),
    ],
)
def test_files_are_sorted_by_content_and_a_public_root_lets_no_client_in(page, drop, kind, form):
    issue("public", None, key="rsa:2048")
    issue("middle", "public")
    issue("leaf", "middle", *LEAF, key=kind)
    run("openssl", "pkey", "-in", "leaf.key", *form, "-out", "a.crt")
    run("openssl", "x509", "-in", "leaf.crt", "-outform", "DER", "-out", "b.key")
    pasted = "".join(Path(it).read_text() for it in ("public.crt", "ca.crt", "middle.crt"))
    Path("c.txt").write_bytes(("\ufeffSome words\n" + pasted).replace("\n", "\r\n  ").encode())
    said = drop("c.txt", "sensor.crt", "sensor.key", "ca.key", "a.crt", "b.key", trust="ternmq CA")
    assert "Server certificate: leaf (b.key)" in said
    assert "Its key: a.crt" in said
    assert (said.count("Clients' CA"), "Warning" in said) == (1, False)
    page.next("image-name")
    Path("chain.crt").write_text(Path("leaf.crt").read_text() + Path("middle.crt").read_text())
    Path("my.toml").write_text('[[listener]]\nport=8883\ncertificate="chain.crt"\nkey="leaf.key"\nclient_ca="ca.crt"')
    assert is_same(page.build(), "my.toml")


def cross_sign(name, by):
    flags = ["-x509", "-key", f"{name}.key", "-subj", f"/CN={name}", "-CA", f"{by}.crt", "-CAkey", f"{by}.key"]
    run("openssl", "req", *flags, "-days", 9, "-out", f"{name}-by-{by}.crt")


def test_no_ca_is_trusted_for_clients_until_the_user_says_so(page, drop):
    for name, by in [("older", None), ("public", None), ("middle", "public"), ("devices", "ca")]:
        issue(name, by)
    issue("leaf", "middle", *LEAF)
    cross_sign("public", "older")
    Path("fullchain.pem").write_text(Path("leaf.crt").read_text() + Path("middle.crt").read_text())
    for files, marked in [
        ("fullchain.pem public.crt", ["middle", "public"]),
        ("leaf.crt public.crt ca.crt", []),
        ("fullchain.pem public.crt public-by-older.crt older.crt ca.crt", ["middle", "public", "public", "older"]),
    ]:
        said = drop("leaf.key", *files.split(), trust=None)
        assert "Clients' CA" not in said
        assert "Tick the CA" in said
        assert [it.text.split()[0] for it in page.all("#authorities label") if "vouches" in it.text] == marked
        page.click("next")
        assert ("Tick the CA" in page.text("notes"), page.all("#image-name")) == (True, [])
    assert "admits nobody without its root" in drop("fullchain.pem", "leaf.key", "devices.crt", trust="devices")

    drop("fullchain.pem", "leaf.key", "public.crt", "ca.crt", "ca.key", trust="ternmq CA")
    page.next("image-name")
    page.build()
    assert [Path("keys", it).read_text() for it in ("ca.crt", "ca.key")] == [
        Path(it).read_text() for it in ("ca.crt", "ca.key")
    ]


def test_two_dropped_files_of_one_name_are_both_kept(page, drop):
    ctl("cert", "ca", "second", "--dir", "other")
    drop("server.crt", "server.key", "ca.crt")
    page.give("drop", "other/ca.crt", "server.key")
    said = page.text("notes")
    assert ("Clients' CA: ternmq CA" in said, "second" in said) == (True, False)
    assert len(page.all("[id^=remove-file]")) == 4


def write_expired(name):
    old = x509.load_pem_x509_certificate(Path("server.crt").read_bytes())
    dates = datetime.datetime(2019, 1, 1), datetime.datetime(2020, 2, 3)
    made = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 1, *dates)
    key = serialization.load_pem_private_key(Path("ca.key").read_bytes(), None)
    Path(name).write_bytes(made.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))


def test_each_fault_is_explained(page, drop):
    write_expired("expired.crt")
    issue("middle", "ca")
    issue("leaf", "middle", *LEAF)
    issue("weak", "ca", *LEAF, key="rsa:1024")
    ctl("cert", "ca", "--dir", "namesake")
    ctl("cert", "ca", "ternmq development CA", "--dir", "dev")
    run("openssl", "pkey", "-in", "server.key", "-aes128", "-passout", "pass:x", "-out", "locked.key")
    Path("cut.crt").write_text(Path("server.crt").read_text()[:300])
    Path("empty").touch()
    Path("huge").write_bytes(bytes(5 << 20))
    for files, cause in [
        ("server.crt server.key", "Add the certificate of the CA"),
        ("ca.crt ca.key", "Add the server's certificate"),
        ("expired.crt server.key ca.crt", "“localhost” expired on 2020-02-03"),
        ("leaf.crt leaf.key ca.crt", "no certificate here signed “leaf”. Add that of its issuer, “CN=middle”"),
        ("server.crt server.key namesake/ca.crt", "The chain is broken"),
        ("server.crt locked.key ca.crt", "The key in locked.key has a passphrase"),
        ("weak.crt weak.key ca.crt", "is too short"),
        ("sensor.crt sensor.key ca.crt", "is not meant for a server"),
        ("server.crt server.key dev/ca.crt", "development CA"),
        ("cut.crt", "cut.crt has a block that the page cannot read"),
        ("empty", "empty holds no certificate or key"),
        ("huge", "huge is larger than 4 MiB"),
        ("server.crt sensor.key ca.crt", "The key in sensor.key does not match the certificate in server.crt"),
    ]:
        assert cause in drop(*files.split())
    page.click("next")
    assert "does not match" in page.text("notes")
    page.click("view-advanced", "build")
    assert ("does not match" in page.text("notes"), page.all("#save-iso")) == (True, [])
