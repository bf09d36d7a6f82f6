"""Files that come back to the builder, and files that share a name."""

import shutil
import zipfile
from pathlib import Path

import pytest
from harness import ctl, run
from test_builder_certificates import LEAF, issue

pytestmark = pytest.mark.release

LISTENER = '[[listener]]\nport = 8883\ncertificate = "server.crt"\nkey = "server.key"\nclient_ca = "ca.crt"\n'


def contents_of(folder):
    return {it.name: it.read_bytes() for it in Path(folder).iterdir()}


def import_anew(page, *files):
    page.open()
    page.click("view-advanced")
    page.give("import", *files)
    assert "was imported" in page.text("import-notes")


def build_again(page):
    shutil.rmtree("keys", ignore_errors=True)
    page.build()
    return contents_of("keys")


def verify(name, purpose, authority):
    run("openssl", "verify", "-purpose", purpose, "-CAfile", authority, f"keys/{name}.crt")


@pytest.mark.parametrize("renews_server", [pytest.param(False, marks=pytest.mark.long), True])
def test_the_imported_ca_issues_new_certificates_and_the_archive_keeps_all_keys(page, renews_server):
    page.to_certificates()
    page.next("image-name")
    page.build()
    ctl("cert", "operator", "olga", "--dir", "keys")
    first = contents_of(Path("keys").rename("first"))
    import_anew(page, *Path("first").iterdir())
    assert build_again(page) == first

    page.click("view-simple")
    assert page.value("hosts") == "broker.example.com, localhost"
    page.to_certificates("new.example.com")
    if renews_server:
        page.click("made")
    assert "Your CA “ternmq CA” issues" in page.text("clients")
    assert [page.value(it) for it in ("device", "service")] == ["sensor-1", "dashboard"]
    page.type("device", "sensor-1, lamp")
    page.next("image-name")
    second = build_again(page)
    changed = {name for name, content in first.items() if second[name] != content}
    assert changed == ({"server.crt", "server.key"} if renews_server else set())
    assert set(first.values()) <= set(second.values())
    verify("lamp", "sslclient", "first/ca.crt")
    verify("server", "sslserver", "first/ca.crt")
    assert zipfile.ZipFile(page.download("save-bundle-0", "sensor-1.zip")).read("sensor-1.key") == first["sensor-1.key"]


@pytest.mark.long
@pytest.mark.parametrize("kind", ["rsa:2048", "ec", "ed25519"])
def test_a_ca_without_its_key_is_not_given_up_in_silence(page, kind):
    issue("ca", None, key=kind)
    issue("server", "ca", *LEAF)
    Path("my.toml").write_text(LISTENER)
    import_anew(page, "my.toml", "server.crt", "server.key", "ca.crt")
    page.click("view-simple")
    page.to_certificates()
    page.click("made")
    assert "The clients of your CA “ca” will no longer" in page.text("clients")
    page.click("view-advanced")
    page.give("import", "ca.key")
    page.text("import-notes")
    assert "no longer" not in page.text("notes")
    build_again(page)
    verify("sensor-1", "sslclient", "ca.crt")


def test_a_configuration_without_its_files_gets_no_new_ca(page):
    Path("my.toml").write_text(LISTENER)
    import_anew(page, "my.toml")
    assert 'cannot read "server.crt"' in page.text("notes")


def test_a_file_replaces_another_only_when_asked(page):
    ctl("cert", "ca", "far", "--dir", "far")
    ours, theirs = Path("ca.crt").read_bytes(), Path("far/ca.crt").read_bytes()
    page.click("view-advanced")
    page.give("import", "far/ca.crt")
    assert "already a different ca.crt, so this one is kept as own-ca.crt" in page.text("import-notes")
    assert build_again(page)["ca.crt"] != theirs

    Path("my.toml").write_text(LISTENER)
    import_anew(page, "my.toml", "server.crt", "server.key", "ca.crt")
    page.give("import", "far/ca.crt")
    assert "kept as own-ca.crt" in page.text("import-notes")
    archive = build_again(page)
    assert (archive["ca.crt"], archive["own-ca.crt"]) == (ours, theirs)
    page.click("view-advanced")
    page.give("import", "far/ca.crt")
    page.click("replace-own-ca.crt")
    assert "ca.crt was replaced" in page.text("import-notes")
    assert build_again(page)["ca.crt"] == theirs

    page.click("view-advanced")
    page.give("import", "my.toml", "ca.crt")
    assert "The earlier ca.crt is kept as own-ca.crt" in page.text("import-notes")
    archive = build_again(page)
    assert (archive["ca.crt"], archive["own-ca.crt"]) == (ours, theirs)


@pytest.mark.long
def test_files_may_come_before_their_configuration_and_none_is_lost_to_a_clients_name(page):
    shutil.copy("sensor.crt", "sensor-1.crt")
    shutil.copy("sensor.key", "sensor-1.key")
    bridge = '[[bridge]]\nname = "up"\naddress = "example.com"\nca = "ca.crt"\ntopic = [{filter = "a"}]\n'
    Path("my.toml").write_text(LISTENER + bridge + 'certificate = "sensor-1.crt"\nkey = "sensor-1.key"')
    page.click("view-advanced")
    page.give("import", "server.crt", "server.key", "ca.crt", "sensor-1.crt", "sensor-1.key")
    page.text("import-notes")
    page.give("import", "my.toml")
    page.text("import-notes")
    assert build_again(page)["server.key"] == Path("server.key").read_bytes()
    page.click("view-simple")
    page.to_certificates()
    page.click("made")
    page.next("image-name")
    assert build_again(page)["sensor-1.key"] == Path("sensor.key").read_bytes()
    verify("own-sensor-1", "sslclient", "keys/ca.crt")


@pytest.mark.long
def test_a_waiting_mosquitto_conf_is_tried_again_with_a_file_that_was_replaced(page):
    ctl("passwd", "accounts", "ann", "--rounds", 101, input="secret\n")
    Path("mosquitto.conf").write_text(
        "password_file accounts\nacl_file rules\nlistener 8883\ncertfile server.crt\nkeyfile server.key\n"
    )
    Path("rules").write_text("usr ann\n")
    page.click("view-advanced")
    page.give("import", "mosquitto.conf", "accounts", "rules", "server.crt", "server.key")
    assert "was not imported" in page.text("import-notes")
    Path("rules").write_text("user ann\ntopic mended/#\n")
    page.give("import", "rules")
    page.click("replace-own-rules")
    assert "mosquitto.conf was imported" in page.text("import-notes")
    assert b"mended/#" in build_again(page)["ternmq.toml"]


@pytest.mark.long
def test_dynamic_security_and_pre_shared_keys_are_imported(page):
    run("mosquitto_ctrl", "dynsec", "init", "security.json", "admin", "secret")
    Path("psk").write_text("lamp:00112233445566778899aabbccddeeff\n")
    Path("mosquitto.conf").write_text(
        "plugin /usr/lib/mosquitto_dynamic_security.so\nplugin_opt_config_file /mosquitto/config/security.json\n"
        "psk_file psk\nlistener 8883\npsk_hint house\n"
    )
    page.click("view-advanced")
    page.give("import", "mosquitto.conf", "security.json", "psk")
    assert "mosquitto.conf was imported" in page.text("import-notes")
    archive = build_again(page)
    assert all(archive[it] == Path(it).read_bytes() for it in ("security.json", "psk"))
    assert b'dynamic_security_file = "security.json"' in archive["ternmq.toml"]
