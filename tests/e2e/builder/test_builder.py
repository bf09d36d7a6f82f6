"""The ISO builder in Chromium: what it makes, and what it keeps to itself."""

import shlex
import shutil
import threading
import zipfile
from pathlib import Path

import browser
import pytest
from browser import TEMPLATE_NAME, Page
from guests import HALTED, READY, TEMPLATE
from harness import BIN, ROOT, PahoClient, ctl, free_port, make_signer, run
from selenium.webdriver import Keys

pytestmark = pytest.mark.release

MARKUP = '"><img src=x id=injected onerror=alert(1)>'


def packed_by_ctl(config):
    ctl("config", "pack", config, "--iso", TEMPLATE, "-o", "ctl.iso")
    return Path("ctl.iso").read_bytes()


def is_same(iso, config):
    return iso.read_bytes() == packed_by_ctl(config)


def test_the_pages_iso_equals_ctls_boots_and_serves_the_pages_clients_and_nothing_left_the_tab(page, background):
    page.type("address", "203.0.113.7/24")
    page.type("gateway", "203.0.113.1")
    page.to_certificates("broker.example.com, 203.0.113.7 2001:db8::7")
    page.type("device", "sensor-1, küche")
    page.click("passwords")
    page.type("account", "old lamp")
    page.type("password", "päss word")
    page.next("image-name")
    page.type("image-name", "home")
    iso = page.build("home")
    assert is_same(iso, "keys/ternmq.toml")
    assert "päss".encode() not in iso.read_bytes() + Path("home-keys.zip").read_bytes()
    assert Path("keys/ca.key").read_bytes() not in iso.read_bytes()
    bundle = zipfile.ZipFile(page.download("save-bundle-1", "küche.zip"))
    assert bundle.namelist() == ["ca.crt", "küche.crt", "küche.key"]
    for check in (["-verify_ip", "2001:db8::7"], ["-verify_hostname", "broker.example.com"]):
        run("openssl", "verify", "-x509_strict", "-CAfile", "ca.crt", *check, "server.crt", cwd="keys")

    own = ["", "page.js", "style.css", "tern.svg", "core.wasm", "release/SHA256SUMS", "release/SHA256SUMS.sig"]
    assert page.requests() == {("GET", page.url + it) for it in [*own, f"release/{TEMPLATE_NAME}"]}
    stored = """return Promise.all([localStorage.length, sessionStorage.length, document.cookie, indexedDB.databases(),
                caches.keys(), navigator.serviceWorker.getRegistrations(), history.state, location.hash])"""
    assert page.script(stored) == [0, 0, "", [], [], [], None, ""]

    ports = {8883: free_port(), 8884: free_port()}
    command = page.text("qemu")
    for inside, outside in ports.items():
        command = command.replace(f":{inside}-", f":{outside}-")
    guest = background(*shlex.split(command))
    guest.wait_for_line(READY, unless=HALTED)
    assert f"configuration SHA-256 {page.text('fingerprint')}" in guest.output

    def as_shown(name):
        shown = page.text(name).replace("broker.example.com", "localhost").replace("8883", str(ports[8883]))
        return shlex.split(shown)

    run(*as_shown("connect-1"), "-q", "1", cwd="keys")
    assert run(*as_shown("connect-0"), "-C", "1", cwd="keys").stdout == "devices/sensor-1/temperature 21.5\n"
    login = ["mosquitto_pub", "-p", ports[8884], "--cafile", "keys/ca.crt", "-u", "old lamp", "-t", "t", "-n", "-P"]
    run(*login, "päss word")
    assert "bad user name or password" in run(*login, "pass word", check=False).stderr
    ctl("cert", "device", "later", "--dir", "keys")
    PahoClient(ports[8883], tls=["keys/ca.crt", "keys/later.crt", "keys/later.key"]).subscribe("devices/later/cmd/#")


def test_the_policy_stops_what_a_script_might_send_or_inject(page):
    asked = []
    with browser.serving(".", asked.append) as elsewhere:
        blocked = page.script(
            """const seen = new Set(), url = arguments[0];
            return new Promise(done => {
              document.onsecuritypolicyviolation = it => seen.add(it.effectiveDirective).size == 4 && done([...seen]);
              fetch(url).catch(() => 0);
              new Image().src = url;
              Object.assign(document.body.appendChild(document.createElement("form")), {action: url}).submit();
              try { document.body.innerHTML = "x"; } catch {}
            })""",
            elsewhere,
        )
    assert (sorted(blocked), asked) == (["connect-src", "form-action", "img-src", "require-trusted-types-for"], [])
    page.forget()


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_an_altered_template_sum_or_signature_is_refused_and_so_is_another_key_or_version(chromium, published):
    shutil.copytree(published / "some/prefix/current", "site")
    release = Path("site/release")
    make_signer("other.key")

    def as_older_version():
        (release / TEMPLATE_NAME).rename(release / "ternmq-0.0.1-template.iso")
        browser.sign(release, published / "release.key")

    with browser.serving("site") as url:
        page = Page(chromium, url)
        for alter, cause in [
            (lambda: flip_a_bit(release / TEMPLATE_NAME), "does not match its signed digest"),
            (lambda: flip_a_bit(release / "SHA256SUMS"), "signature of SHA256SUMS is wrong"),
            (lambda: flip_a_bit(release / "SHA256SUMS.sig"), "signature of SHA256SUMS is wrong"),
            (lambda: browser.sign(release, Path("other.key")), "signature of SHA256SUMS is wrong"),
            (as_older_version, f"does not list {TEMPLATE_NAME}"),
            ((release / "SHA256SUMS.sig").unlink, "SHA256SUMS.sig could not be downloaded (HTTP 404)"),
        ]:
            alter()
            page.command("Network.clearBrowserCache")
            page.open()
            page.click("view-advanced")
            page.find("retry")
            assert cause in page.text("release")
            page.find("image-name").send_keys(Keys.ENTER)
            assert not page.find("build").is_enabled()
            assert page.all("#save-iso") == []
            shutil.copytree(published / "source", release, dirs_exist_ok=True)
        page.click("retry", "build")
        page.find("save-iso")


def test_the_form_can_be_filled_in_while_the_template_downloads(chromium, published):
    may_come = threading.Event()
    with browser.serving(published, lambda path: path.endswith(".iso") and may_come.wait()) as url:
        page = Page(chromium, f"{url}/some/prefix/current/")
        page.open()
        page.to_certificates()
        page.next("image-name")
        assert (len(page.all("progress")), page.find("build").is_enabled()) == (1, False)
        may_come.set()
        page.click("build")
        page.find("save-iso")


def test_the_archive_of_keys_gives_the_same_iso_in_a_new_page(page):
    page.to_certificates()
    page.click("passwords")
    page.type("account", "lamp")
    page.type("password", "secret")
    page.next("image-name")
    first = page.build().read_bytes()
    page.open()
    page.click("view-advanced")
    page.give("import", *Path("keys").iterdir())
    assert page.build().read_bytes() == first


def test_a_mosquitto_conf_waits_for_its_files_and_gives_the_iso_of_ctls_import(page):
    run("mosquitto_passwd", "-c", "-b", "accounts", "ann", "secret")
    Path("rules").write_text("user ann\ntopic readwrite home/#\npattern read alerts/%u\n")
    Path("mosquitto.conf").write_text(
        f"max_inflight_messages 7\npassword_file accounts\nacl_file rules\nlistener 8883\n"
        f"certfile {Path.cwd()}/server.crt\nkeyfile server.key\n"
    )
    page.click("view-advanced")
    page.give("import", "mosquitto.conf", "rules")
    assert "mosquitto.conf was not imported" in page.text("import-notes")
    assert 'cannot read "accounts"' in page.text("import-notes")
    page.give("import", "accounts", "server.crt", "server.key")
    assert "mosquitto.conf was imported" in page.text("import-notes")
    ctl("config", "import", "mosquitto.conf", "-o", "imported.toml")
    # That is for a daemon. A unikernel uses its disk, whatever the file says of persistence.
    before, after = Path("imported.toml").read_text().split("[storage]\nenabled = false\n")
    Path("imported.toml").write_text(before + after)
    assert is_same(page.build(), "imported.toml")


def test_toml_goes_in_and_out_whole_and_its_text_stays_text(page):
    Path(f"{MARKUP}.pem").write_text("not a certificate")
    Path("my.toml").write_bytes(
        f"""\ufeff# A comment
        rule = [{{identities = ['{MARKUP}', "é\\"\\\\"], publish = ["a/#"]}}]
        telemetry.filters = []
        limits.retained_bytes_max = 1_099_511_627_776
        [[listener]]
        port = 8883
        certificate = "{Path.cwd()}/server.crt"
        key = "./server.key"
        client_ca = "ca.crt"
        [[listener]]
        port = 1883
        transport = "plain"
        allow_from = "10.0.0.0/8"
        login = "address"
        address_identities = {{"10.0.0.1" = "boiler"}}
        [[bridge]]
        name = "up"
        address = "example.com"
        ca = "ca.crt"
        topic = [{{filter = "a/#", direction = "both"}}]
        """.replace("\n", "\r\n").encode()
    )
    Path("bad.toml").write_text(f"a = 1\n{MARKUP}\n")
    page.click("view-advanced")
    page.give("import", "my.toml", "server.crt", "server.key", "ca.crt", f"{MARKUP}.pem")
    assert "my.toml was imported" in page.text("import-notes")
    page.give("import", "bad.toml")
    assert f"bad.toml:2: {MARKUP}" in page.text("import-notes")
    page.click("section-rule", "section-listener", "as-text")
    assert page.value("rule.0.identities") == f'{MARKUP}\né"\\'
    assert f"{MARKUP}.pem" in page.text("listener.0.crl")
    assert page.all("#injected") == []
    exported = page.download("export", "ternmq.toml")
    iso = page.build()
    assert is_same(iso, "my.toml")
    assert is_same(iso, exported)
    page.click("view-simple")
    page.to_certificates()
    page.click("made", "view-advanced")
    page.build()
    assert Path("keys/own-ca.crt").read_text() == Path("ca.crt").read_text() != Path("keys/ca.crt").read_text()


@pytest.mark.long
def test_scripts_builder_serves_a_page_that_builds(chromium, background):
    port = free_port()
    script = background(ROOT / "scripts/builder", "--port", port, "--dir", "dev")
    script.wait_for("The builder is at")
    assert "is in use" in run(ROOT / "scripts/builder", "--port", port, check=False).stderr
    page = Page(chromium, f"http://localhost:{port}/")
    page.open()
    page.click("view-advanced")
    run(BIN / "ternmq-ctl", "config", "verify", page.build())
    assert script.stop() == 0
