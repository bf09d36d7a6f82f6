"""The mirror script, and the configuration for a public demo."""

import shutil
from pathlib import Path

import browser
import pytest
from browser import mirror
from harness import PATIENCE_S, ROOT, PahoClient, ctl, make_signer, run

pytestmark = pytest.mark.release

PACKET_TOO_LARGE = 0x95


@pytest.fixture
def signer():
    return make_signer("release.key")


def release(version, key="release.key"):
    Path("page").mkdir(exist_ok=True)
    Path("page/index.html").write_text(f"{version} @SIGNER@")
    return browser.make_release(Path(version).resolve(), Path(key), version, "page", "ca.crt")


def test_a_release_appears_whole_or_not_at_all(signer):
    mirror(release("0.9.0").as_uri(), signer, "www")
    seen = set()

    def look(_path):
        ctl("release", "verify", "www/current/release", "--signer", signer)
        seen.add(Path("www/current/index.html").read_text())

    with browser.serving(release("0.10.0"), look) as url:
        assert "published ternmq 0.10.0" in mirror(url, signer, "www").stdout
        assert seen == {f"0.9.0 {signer}"}
        assert "already published" in mirror(url + "/", signer, "www").stdout
        assert seen == {f"0.9.0 {signer}", f"0.10.0 {signer}"}
    mirror(release("1.0.0").as_uri(), signer, "www")
    assert sorted(it.name for it in Path("www/versions").iterdir()) == ["0.10.0", "1.0.0"]


def test_what_is_altered_missing_foreign_or_older_changes_nothing(signer):
    mirror(release("1.0.0").as_uri(), signer, "www")
    make_signer("other.key")
    (release("1.1.0") / "ternmq-1.1.0-template.iso").write_text("altered")
    (release("1.2.0") / "ternmq-1.2.0-template.iso").unlink()
    release("1.3.0", "other.key")
    (release("1.4.0") / "SHA256SUMS").write_text("0" * 64 + "  ../../ternmq-1.4.0-builder.tar.gz\n")
    release("0.9.0")
    Path("1.0.0/more").touch()
    browser.sign(Path("1.0.0"), Path("release.key"))
    for version, cause in [
        ("1.1.0", "was altered"),
        ("1.2.0", "template.iso could not be fetched"),
        ("1.3.0", "not signed by"),
        ("1.4.0", "does not name a plain file"),
        ("0.9.0", "older than the published 1.0.0"),
        ("1.0.0", "differs from the one that is published"),
    ]:
        done = mirror(Path(version).resolve().as_uri(), signer, "www", check=False)
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
        assert sorted(map(str, [*Path("www").iterdir(), *Path("www/versions").iterdir()])) == [
            *["www/current", "www/versions", "www/versions/1.0.0"]
        ]


def test_systemd_accepts_the_service_and_its_timer():
    if not shutil.which("systemd-analyze"):
        pytest.skip("there is no systemd here")
    for unit in (ROOT / "packaging/mirror").glob("*.*"):
        Path(unit.name).write_text(unit.read_text().replace("/usr/libexec/ternmq", str(unit.parent)))
    assert "ternmq" not in run("systemd-analyze", "verify", "--man=no", *Path.cwd().glob("ternmq-mirror.*")).stderr


def test_the_demo_packs_and_keeps_guests_to_small_passing_messages_under_demo(serve):
    ctl("passwd", "demo.passwords", "guest", input="guest\n")
    demo = Path(shutil.copy(ROOT / "packaging/demo.toml", "."))
    assert ctl("config", "pack", demo, "-o", "demo.blob").stderr == ""
    local = demo.read_text().replace("port = 1883", "port = 0\nbind = 'localhost'")
    broker = serve(local.replace("port = 8883", "port = 0\nbind = 'localhost'"))

    def publish(*flags, port=None):
        done = run("mosquitto_pub", "-V", "5", "-q", "1", "-p", port or broker.port(), *flags, check=False)
        return done.returncode == 0 and done.stderr == ""

    assert publish("-t", "demo/a", "-m", "x")
    assert publish("-t", "demo/a", "-n", "--cafile", "ca.crt", "-u", "guest", "-P", "guest", port=broker.port("TLS"))
    assert not publish("-t", "devices/guest/a", "-m", "x")
    with PahoClient(broker.port()) as client:
        client.client.publish("demo/a", "x" * 5000)
        assert client.ends.get(timeout=PATIENCE_S) == PACKET_TOO_LARGE
    assert "denied" in run("mosquitto_sub", "-p", broker.port(), "-t", "#", "-t", "$SYS/#", check=False).stderr
