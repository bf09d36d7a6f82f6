"""ternmq-ctl config import, and the list of Mosquitto's options."""

import gzip
import re
import socket
import tomllib
from pathlib import Path

import pytest
from harness import DAEMON, ROOT, PahoClient, ctl, free_port, run

TLS = "certfile server.crt\nkeyfile server.key\ncafile ca.crt\n"
MANUALS = [Path("/usr/share/man/man5/mosquitto.conf.5.gz"), Path("/usr/share/doc/mosquitto/examples/mosquitto.conf")]


def imported(conf, output="ternmq.toml", **files):
    """The TOML's content, and the warnings."""
    for name, content in {"mosquitto.conf": conf, **files}.items():
        Path(name).write_text(content)
    warnings = ctl("config", "import", "mosquitto.conf", "-o", output, "--force").stderr
    run(DAEMON, "-c", output, "--check")
    return tomllib.loads(Path(output).read_text()), warnings


def add_accounts(*names, file="passwords"):
    for name in names:
        ctl("passwd", file, name, "--rounds", 1, input="pw\n")


def test_the_docs_hold_the_table_of_options():
    assert ctl("config", "reference", "--mosquitto").stdout in (ROOT / "docs/mosquitto.md").read_text()


@pytest.mark.parametrize("manual", MANUALS, ids=["manual", "example"])
def test_the_table_has_every_option_that_mosquitto_documents(manual):
    if not manual.exists():
        pytest.skip("this system leaves Mosquitto's documentation out")
    if manual.suffix == ".gz":
        names = re.findall(
            r"^\.PP\n\\fB([a-z][\w\\&.*]+)\\fR.*\n\.RS", gzip.decompress(manual.read_bytes()).decode(), re.M
        )
    else:
        names = re.findall(r"^#([a-z][\w.]+)", manual.read_text(), re.M)
    table = ctl("config", "reference", "--mosquitto").stdout
    assert len(names) > 80
    assert [name for name in (it.replace("\\&", "") for it in names) if f"`{name}`" not in table] == []


def test_a_listeners_and_a_bridges_further_options_get_keys():
    toml, _ = imported(
        "psk_file keys\nupgrade_outgoing_qos true\nclientid_prefixes ok-\nplugin mosquitto_sparkplug_aware.so\n"
        "listener 8883\npsk_hint house\nuse_identity_as_username true\nbind_interface lo\nmount_point house/\n"
        "accept_protocol_versions 4,5\nconnection up\naddresses a:1 b:2\ntopic # out 1\nstart_type lazy\nthreshold 3\n",
        keys="lamp:00ff\n",
    )
    listener = {"login": "psk", "interface": "lo", "mount_point": "house/", "client_id_prefix": "ok-"}
    assert toml["listener"][0].items() >= (listener | {"versions": ["3.1.1", "5"]}).items()
    assert toml["bridge"][0].items() >= {"start": "lazy", "lazy_threshold": 3, "failover": "prefer_first"}.items()
    assert toml["server"].items() >= {"upgrade_qos": True, "sparkplug_aware": True}.items()


def test_limits_paths_and_bridges_keep_their_meaning():
    add_accounts("ann")
    Path("etc").mkdir()
    toml, warnings = imported(
        "user root\npersistence true\npersistence_location data/\nmax_inflight_messages 7\nlog_type warning\n"
        "log_type error\npassword_file passwords\nlistener 1883\nsocket_domain ipv4\nlistener 0 /run/m.sock\n"
        f"listener 8883\nprotocol websockets\n{TLS}require_certificate true\nuse_subject_as_username true\n"
        'connection up\naddress a.example:8883 ::1:1884 c\nremote_username "x"\nremote_password p\\"w # all\n'
        'bridge_cafile ca.crt\ntopic # both 2 "" far/\ntopic b\n',
        output="etc/ternmq.toml",
    )
    assert toml["server"] == {"client_id_scope": "global", "tcp_nodelay": False, "user": "root"}
    assert toml["limits"]["in_flight_max"] == 7
    assert not any("queued" in key for key in toml["limits"])
    assert toml["log"] == {"level": "warning"}
    assert toml["storage"] == {"directory": "../data/mosquitto.db.ternmq", "import_file": "../data/mosquitto.db"}
    plain, local, tls = toml["listener"]
    assert plain.items() >= {"bind": ["0.0.0.0"], "password_file": "../passwords"}.items()
    assert (local["path"], tls["protocol"], tls["identity_from"]) == ("/run/m.sock", "websocket", "subject")
    [bridge] = toml["bridge"]
    assert (bridge["address"], bridge["fallback"]) == ("a.example:8883", ["[::1]:1884", "c:1883"])
    assert (bridge["client_id"], bridge["user_name"]) == (f"{socket.gethostname()}.up", '"x"')
    assert bridge["topic"] == [
        {"filter": "#", "direction": "both", "qos": 2, "remote_prefix": "far/"},
        {"filter": "b", "direction": "out", "qos": 0},
    ]
    secret = Path("etc") / bridge["password"]
    assert (secret.read_text(), secret.stat().st_mode & 0o777) == ('p\\"w # all\n', 0o600)
    assert "keep their sessions apart" in warnings


def test_storage_stays_as_the_conf_had_it():
    toml, warnings = imported("user root")
    assert toml["storage"] == {"enabled": False}
    assert "nothing survives a restart" in warnings
    assert "does not exist in the current one" in imported("user root\npersistence true")[1]
    Path("mosquitto.db.ternmq").mkdir()
    toml, warnings = imported("user root\npersistence true")
    assert toml["storage"]["directory"] == "mosquitto.db.ternmq"
    assert "does not exist" not in warnings


def test_what_toml_cannot_say_is_named_and_closed():
    add_accounts("ann", "a*")
    with Path("passwords").open("a") as file:
        file.write("bob:plain text\n")
    toml, warnings = imported(
        "allow_anonymous true\npassword_file passwords\nacl_file acl\nlistener 1\nenable_proxy_protocol 2\n"
        f"use_username_as_clientid true\nlistener 2\n{TLS}require_certificate true\n",
        acl="pattern by-id/%c\npattern deny locked/x-%c/y\npattern {odd}/#\nuser a*\ntopic star\ntopic deny hidden\n",
    )
    [listener] = toml["listener"]
    assert (listener["login"], listener["proxy_from"]) == ("password", ["127.0.0.0/8", "::1/128"])
    assert sorted(it.split(":")[0] for it in Path(listener["password_file"]).read_text().splitlines()) == ["a*", "ann"]
    assert "client_id_scope" not in toml["server"]
    denied = ["hidden", "locked/+/y"]
    assert toml["rule"] == [{"effect": "deny", "publish": denied, "subscribe": denied}]
    for named in ("allow_anonymous", "enable_proxy_protocol", "use_username_as_clientid", "port 2 is left out"):
        assert named in warnings
    assert all(it in warnings for it in ('"by-id/%c"', '"{odd}/#"', '"a*"', "bad lines"))


def test_listeners_with_different_acls_give_no_name_more_than_it_had():
    add_accounts("ann", "both")
    add_accounts("bob", "both", file="others")
    toml, warnings = imported(
        "per_listener_settings true\nlistener 1\npassword_file passwords\nlistener 2\npassword_file others\n"
        "acl_file acl\nlistener 3 localhost\nallow_anonymous true\nacl_file guests\n",
        acl="pattern read news/#\nuser bob\ntopic write bob\nuser both\ntopic write both\n",
        guests="topic read news/public\n",
    )
    assert {tuple(it.pop("identities", [])): it for it in toml["rule"]} == {
        ("ann",): {"publish": ["#"], "subscribe": ["#", "$SYS/#"]},
        ("bob",): {"publish": ["bob"], "subscribe": ["news/#"]},
        ("both",): {"publish": ["both"], "subscribe": ["news/#"]},
        ("anonymous/3",): {"subscribe": ["news/public"]},
    }
    assert "differ in their acl_file" in warnings


def test_the_toml_decides_as_the_acl_did(serve):
    add_accounts("ann", "bob")
    ports = free_port(), free_port()
    conf = "user root\nper_listener_settings true\nlistener {} localhost\npassword_file passwords\nacl_file acl\n"
    conf = (conf + "listener {} localhost\nallow_anonymous true\nacl_file acl\n").format(*ports)
    acl = (
        "topic write t/open\nuser ann\ntopic t/#\ntopic deny t/bob/private\npattern write t/%u/#\npattern write t/end\n"
    )
    imported(conf, acl=acl)

    def arrivals():
        with PahoClient(ports[0], login=("ann", "pw")) as reader:
            reader.subscribe("t/#")
            found = []
            for port, login in ((ports[0], ("bob", "pw")), (ports[1], None)):
                with PahoClient(port, login=login) as writer:
                    for topic in ("t/open", "t/ann/1", "t/bob/1", "t/bob/private", "t/anonymous/2", "t/end"):
                        writer.publish(topic)
                found.append(list(iter(lambda: reader.receive().topic, "t/end")))
            return found

    first = serve(conf, name="mosquitto.conf")
    expected = arrivals()
    first.stop()
    serve(Path("ternmq.toml").read_text())
    assert arrivals() == expected == [["t/bob/1"], ["t/open"]]


def test_a_capath_becomes_one_file():
    Path("trusted").mkdir()
    Path("trusted/0123abcd.0").write_text(Path("ca.crt").read_text())
    conf = "user root\nlistener 1\ncertfile server.crt\nkeyfile server.key\ncapath trusted\nrequire_certificate true\n"
    toml, warnings = imported(conf + "allow_anonymous true\n")
    assert Path(toml["listener"][0]["client_ca"]).read_text().strip() == Path("ca.crt").read_text().strip()
    assert "now named by their certificates" in warnings


@pytest.mark.parametrize(
    ("conf", "output", "message"),
    [
        ("tls_engine x", "new.toml", "tls_engine is a security setting"),
        (f"listener 1\nallow_anonymous true\n{TLS}", "new.toml", "none of the listeners"),
        ("pid_file a\tb", "new.toml", "would not load"),
        ("", "new.conf", "must end in .toml"),
        ("", "old.toml", "--force replaces it"),
    ],
)
def test_a_refusal_writes_nothing(conf, output, message):
    Path("mosquitto.conf").write_text(conf)
    Path("old.toml").write_text("mine")
    done = ctl("config", "import", "mosquitto.conf", "-o", output, check=False)
    assert (done.returncode, list(Path().glob("new*")), Path("old.toml").read_text()) == (1, [], "mine")
    assert message in done.stderr


def test_a_blob_shows_its_bridges_without_secrets_and_drops_unix_sockets():
    Path("both.pem").write_text(Path("sensor.crt").read_text() + Path("sensor.key").read_text())
    Path("mosquitto.conf").write_text(
        "allow_anonymous true\nlistener 1883\nlistener 0 local.sock\nconnection up\naddress a\ntopic x/# in\n"
        "remote_username ann\nremote_password hunter2\nbridge_cafile ca.crt\nbridge_certfile both.pem\n"
        "bridge_keyfile sensor.key\n"
    )
    assert '"local.sock" is left out' in ctl("config", "pack", "mosquitto.conf", "-o", "my.blob").stderr
    assert Path("my.blob").read_bytes().count(b"BEGIN PRIVATE KEY") == 1
    shown = ctl("config", "show", "my.blob").stdout
    [bridge] = tomllib.loads(shown)["bridge"]
    assert (bridge["password"], bridge["key"], bridge["topic"][0]["filter"]) == ("(hidden)", "(hidden)", "x/#")
    assert "local.sock" not in shown


@pytest.mark.parametrize(
    ("save", "mosquitto_differs"),
    [
        pytest.param(lambda text: text.replace("\n", " \r\n").rstrip(), False, id="windows"),
        pytest.param(lambda text: "\ufeff" + text, True, id="byte-order-mark"),
        pytest.param(lambda text: text.replace(" ", "\t"), True, id="tabs"),
        pytest.param(lambda text: text.replace("\n", "\n  # a note\n\n"), True, id="indented-comments"),
    ],
)
def test_files_as_people_save_them_mean_what_clean_ones_do(save, mosquitto_differs):
    add_accounts("ann", "zoë")
    files = {
        "mosquitto.conf": "listener 1883\npassword_file passwords\nacl_file acl\nmax_queued_messages 5\n",
        "acl": "user zoë\ntopic read küche/#\npattern write t/%u\n",
        "passwords": Path("passwords").read_text(),
    }

    def pack(change):
        for name, content in files.items():
            Path(name).write_bytes(change(content).encode())
        return ctl("config", "pack", "mosquitto.conf", "-o", "my.blob")

    clean, saved = pack(str), pack(save)
    assert (saved.stdout, clean.stderr) == (clean.stdout, "")
    warned = set(re.findall(r"(?m)^([\w.]+):\d+: warning: .*Mosquitto would not", saved.stderr))
    assert warned >= {"mosquitto.conf", "acl"} if mosquitto_differs else saved.stderr == ""


def test_an_argon2_account_logs_in_before_and_after_the_import(serve):
    port = free_port()
    conf = f"user root\nlistener {port} localhost\npassword_file passwords\n"
    imported(conf, passwords="ann:$argon2id$v=19$m=256,t=2,p=2$c29tZXNhbHQ$bQk8UB/VmZZF4Oo79iDXuL5/0ttZwg2f/5U52iv1cDc")
    for name in ("mosquitto.conf", "ternmq.toml"):
        broker = serve(Path(name).read_text(), name=name)
        for password in ("password", "Password"):
            with PahoClient(port, login=("ann", password)) as client:
                assert (client.code == 0) == (password == "password")
        broker.stop()
