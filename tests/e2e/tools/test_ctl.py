"""ternmq-ctl against a running broker, and its explanation of access rules."""

import contextlib
import json
import os
import pty
import re
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from harness import (
    BIN,
    CONNACK,
    DAEMON,
    PATIENCE_S,
    STORED,
    PahoClient,
    RawClient,
    ctl,
    free_port,
    packet,
    publish_packet,
    run,
)

SOCKET = ["--socket", "control.sock"]
OPERATE = ["--control-socket", "control.sock", "--shards", 3]


def ask(*words):
    return json.loads(ctl(*words, "--json", *SOCKET).stdout)


def rows_of(table):
    return [re.split(r" {2,}", line.strip()) for line in table.splitlines()]


def refusal(*words, **options):
    done = ctl(*words, check=False, **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return done.stderr


@pytest.fixture
def daemon(serve):
    return serve(STORED, *OPERATE)


class Managed:
    """A broker whose manager is "boss"."""

    def __init__(self, serve):
        ctl("cert", "device", "boss")
        ctl("passwd", "passwords", "ann", "--rounds", 1, input="old\n")
        signer = ctl("config", "keygen", "boss.pem").stdout.split()[-1]
        self.tls_port, self.plain_port = free_port(), free_port()
        self.config = f"""
            [storage]
            directory = "data"
            [access]
            registry = "open"
            management = ["boss"]
            management_keys = {{ boss = "{signer}" }}
            [[listener]]
            port = {self.tls_port}
            certificate = "server.crt"
            key = "server.key"
            client_ca = "ca.crt"
            allow_from = ["127.0.0.1"]
            [[listener]]
            port = {self.plain_port}
            transport = "plain"
            allow_from = ["127.0.0.1", "::1"]
            password_file = "passwords"
            """
        self.process = serve(self.config, *OPERATE)
        self.login = ["--host", "127.0.0.1", "--port", self.tls_port, "--ca", "ca.crt", "--cert", "boss.crt"]
        self.login += ["--key", "boss.key"]
        self.manage = ["manage", "--signing-key", "boss.pem", *self.login]

    def send(self, payload):
        with PahoClient(self.tls_port, tls=("ca.crt", "boss.crt", "boss.key")) as client:
            client.publish("$ternmq/manage", payload, qos=0)
            return json.loads(client.receive().payload)


@pytest.fixture
def managed(serve):
    return Managed(serve)


@contextlib.contextmanager
def scripted_console(*replies):
    """Stands in for a broker at control.sock. Each connection has a list of replies, and the requests are noted."""
    requests = []

    def answer(server):
        for script in replies:
            peer = RawClient.__new__(RawClient)
            with server.accept()[0] as connection, connection.makefile("rb") as peer.stream:
                peer.read()
                connection.sendall(CONNACK)
                for reply in script:
                    requests.append(peer.read_message()[1])
                    payload = reply if isinstance(reply, bytes) else json.dumps(reply | {"ok": True}).encode()
                    connection.sendall(publish_packet("$ternmq/reply", payload))
                peer.stream.read()

    with socket.create_server("control.sock", family=socket.AF_UNIX) as server:
        threading.Thread(target=answer, args=[server], daemon=True).start()
        yield requests
    os.unlink("control.sock")


def test_status_finds_the_broker_by_option_or_environment(daemon):
    assert ask("status")["figures"]["shard_clients"].keys() == {"0", "1", "2"}
    rows = rows_of(ctl("status", "--check", env=os.environ | {"TERNMQ_SOCKET": "control.sock"}).stdout)
    assert all(it in rows for it in (["health", "ok"], ["shards", "3"], ["retained messages", "0"]))
    assert "gone.sock: cannot connect: No such file" in refusal("status", "--socket", "gone.sock")
    assert "at most 107 bytes" in refusal("status", "--socket", "x" * 108)
    assert "needs an operator" in refusal("status", "--host", "localhost", "--port", daemon.port())


def test_one_command_says_who_is_connected_and_what_is_queued(daemon):
    away = RawClient(daemon.port(), "pump away", clean=False).subscribe("plant/#", 1)
    away.socket.sendall(packet(0xE0))
    assert away.stream.read() == b""
    away.reset()
    with PahoClient(daemon.port(), "pump-here") as here:
        for payload in ("1", "22"):
            here.publish("plant/level", payload)
        titles, first, second = rows_of(ctl("clients", "pump", *SOCKET).stdout)
    first, second = dict(zip(titles, first, strict=True)), dict(zip(titles, second, strict=True))
    assert first.items() >= {"CLIENT ID": "pump away", "CONNECTED": "no", "ADDRESS": "-", "QUEUED": "2"}.items()
    assert second["CONNECTED"] == "yes"
    assert re.fullmatch(r"(127\.0\.0\.1|\[::1\]):\d+", second["ADDRESS"])

    assert "on disk or further back: 2" in ctl("client", "pump away", *SOCKET).stdout
    back = RawClient(daemon.port(), "pump away", clean=False)
    assert [back.read()[0] for _ in range(2)] == [0x32, 0x32]
    rows = rows_of(ctl("client", "pump away", *SOCKET).stdout)
    back.reset()
    for row in (["in flight", "2"], ["plant/#", "1"], ["plant/level", "1", "2", "in flight"]):
        assert row in rows
    assert ask("client", "pump away", "anonymous")["matches"] == 1
    assert 'there is no client "pump away"' in refusal("client", "pump away", "other", *SOCKET)


@pytest.mark.parametrize("name", ["ternmq.toml", "mosquitto.conf"])
def test_the_control_socket_deletes_a_session_for_good_under_any_configuration(background, name):
    port = free_port()
    conf = f"user root\nlistener {port} localhost\nallow_anonymous true\npersistence true\n"
    Path(name).write_text(STORED.replace("port = 0", f"port = {port}") if name.endswith(".toml") else conf)
    first = background(DAEMON, "-c", name, *OPERATE)
    first.wait_for("is ready")
    for client_id in ("gone for good", "kept"):
        RawClient(port, client_id, clean=False).subscribe("plant/#", 1).reset()
    assert 'nothing matched the client id "nosuch"' in refusal("delete-session", "nosuch", *SOCKET)
    assert 'of "other"' in refusal("delete-session", "kept", "other", *SOCKET)
    assert ctl("delete-session", "gone for good", *SOCKET).stdout == "deleted sessions: 1\n"
    first.child.kill()
    first.finish()
    background(DAEMON, "-c", name, *OPERATE).wait_for("is ready")
    assert [it["client_id"] for it in ask("clients")["clients"] if not it["connected"]] == ["kept"]
    last = ask("audit")["audit"][-1]
    assert (last["identity"], last["command"], last["outcome"]) == ("local", r"delete-session gone\ for\ good", "done")


def test_the_log_and_its_level(daemon):
    assert ctl("log-level", *SOCKET).stdout == "info\n"
    assert ask("log-level", "warning")["log_level"] == "warning"
    assert re.fullmatch(r"\S+Z warning: .* set the log's level to warning\n", ctl("log", 1, *SOCKET).stdout)
    assert "is not a number of lines" in refusal("log", "many", *SOCKET)


def test_reload_shows_the_error_with_its_place(daemon):
    assert ctl("reload", *SOCKET).stdout == "reloaded; closed clients: 0\n"
    Path("ternmq.toml").write_text(STORED.replace("publish", "publsh"))
    assert all(it in refusal("reload", *SOCKET) for it in ["ternmq.toml:4: ", "did you mean publish?"])


def test_telemetry_comes_over_the_control_socket(daemon):
    with PahoClient(daemon.port()) as device:
        device.publish("devices/a/telemetry/t", "21")
    assert json.loads(ctl("telemetry", "devices/#", *SOCKET).stdout)["payload"] == "21"


def test_text_from_clients_does_not_act_on_the_terminal():
    nasty = "a\x1b[2J\r\n\x7f\x9b\u202eé"
    shown = "a\\x1b[2J\\x0d\\x0a\\x7f\\u009b\\u202eé"
    for words, reply in (
        (["clients"], {"clients": [{"client_id": nasty}]}),
        (["client", "x"], {"clients": [{"filters": [{"filter": nasty}]}]}),
        (["log"], {"lines": [{"message": nasty}]}),
        (["audit"], {"audit": [{"command": nasty}]}),
        (["status"], {"figures": {"bridge_up": {nasty: 1}}}),
    ):
        with scripted_console([reply], [reply]):
            assert shown in ctl(*words, *SOCKET).stdout
            as_json = ctl(*words, "--json", *SOCKET).stdout
        assert as_json[:-1].isascii()
        assert as_json[:-1].isprintable()
        assert json.loads(as_json) == reply | {"ok": True}


@pytest.mark.parametrize(
    ("words", "replies", "message"),
    [
        (["status"], [b"<html>"], "not from a ternmq console"),
        (["status"], [b"[" * 100_000 + b"]" * 100_000], "not from a ternmq console"),
        (["status"], [b'{"ok":false,"error":"a\\u001b\\n b"}'], "a\\x1b\n b"),
        (["status", "--timeout", 1], [], "no answer came within 1 s"),
        (["devices"], [{"next": "a"}, {"next": "a"}], "the same page twice"),
    ],
)
def test_an_answer_that_makes_no_sense_is_an_error(words, replies, message):
    with scripted_console(replies):
        assert message in refusal(*words, *SOCKET)


def test_an_unhealthy_broker_fails_the_check():
    with scripted_console([{"health": "storage is full"}]):
        done = ctl("status", "--check", *SOCKET, check=False)
    assert (done.returncode, done.stderr) == (1, "ternmq-ctl: the broker is not healthy: storage is full\n")


def test_top_shows_rates_shards_drops_and_storage(daemon, background):
    top = background(BIN / "ternmq-ctl", "top", "--interval", 0.1, *SOCKET)
    top.wait_for("no message was dropped")
    RawClient(daemon.port(), "writer").socket.sendall(publish_packet("$SYS/mine", b"") * 7)
    top.wait_for_line("publish_denied")
    _, rate, total = next(row for row in rows_of(top.output) if row[0] == "publish_denied")
    assert 0 < float(rate) <= int(total) / 0.1
    assert "\x1b" not in top.output

    frames = ctl("top", "--interval", 0.05, "--count", 2, *SOCKET).stdout
    assert frames.count("storage well") == 2
    assert [row[0] for row in rows_of(frames) if row[0].isdigit()] == ["0", "1", "2"] * 2
    assert ctl("top", "--interval", "nan", *SOCKET, check=False).returncode >= 100


def test_top_draws_over_its_last_frame_on_a_terminal(daemon):
    ours, its = pty.openpty()
    command = [BIN / "ternmq-ctl", "top", "--interval", "0.05", "--count", "2", *SOCKET]
    subprocess.run(command, stdout=its, env=os.environ | {"TERM": "xterm"}, check=True, timeout=PATIENCE_S)
    screen = b""
    while screen.count(b"\x1b[J") < 2:
        screen += os.read(ours, 4096)
    os.close(ours)
    os.close(its)
    assert screen.count(b"\x1b[Hternmq") == 2


def test_signed_commands_change_the_lists_and_pages_are_merged(managed):
    names = [f'meter "{i:04}"' for i in range(1200)]
    assert ctl(*managed.manage, "add-device", *names).stdout == "done: command 1; closed clients: 0\n"
    assert [it["identity"] for it in ask("devices")["devices"]] == names
    assert [row[0] for row in rows_of(ctl("devices", *managed.login).stdout)[1:]] == names
    reply = json.loads(ctl(*managed.manage, "revoke", "serial=0A:BC", "--json", "--sequence", 7).stdout)
    assert (reply["sequence"], reply["stored"]) == (7, True)
    assert rows_of(ctl("revoked", *SOCKET).stdout)[1][:4] == ["serial", "-", "abc", "-"]

    assert "it is a replay" in refusal(*managed.manage, "--sequence", 7, "unrevoke", "serial=abc")
    assert "has a line feed" in refusal(*managed.manage, "add-device", "a\nb")
    ctl("config", "keygen", "other.pem")
    assert "signed with another key" in refusal("manage", "--signing-key", "other.pem", *managed.login, "reboot")
    audit = rows_of(ctl("audit", 2, *SOCKET).stdout)
    assert (audit[2][4:], audit[3][5][:23]) == (["revoke serial=0A:BC", "done"], "refused: it is a replay")


def test_a_command_that_matches_nothing_fails(managed):
    ctl(*managed.manage, "add-device", "pump")
    for words in (
        ["delete-session", "nosuch"],
        ["disconnect", "nosuch"],
        ["delete-retained", "no/such/#"],
        ["remove-account", "nosuch"],
        ["forget-account", "ann"],
        ["unrevoke", "serial=1f"],
        ["revoke", "nosuch"],
    ):
        assert "nothing matched" in refusal(*managed.manage, *words)
    assert re.search('matched "pmup".*others removed: 1', refusal(*managed.manage, "remove-device", "pmup", "pump"))
    assert [it["identity"] for it in ask("revoked")["revoked"]] == ["nosuch"]


def test_revoke_does_not_guess_and_revoked_lists_every_kind(managed):
    Path("pump").write_text("")
    for word, message in (
        ("a4cf12b3c4d5", "write serial=a4cf12b3c4d5 or identity=a4cf12b3c4d5"),
        ("a4:cf:12:b3:c4:d5", "could be a serial number or an identity"),
        ("0x00158d", "could be a serial number or an identity"),
        ("pump", "write file=pump or identity=pump"),
        ("file=pump", "holds no PEM certificate"),
        ("missing.crt", "cannot read"),
        ("ca.crt", "take it out of client_ca"),
        ("serial=xyz", "not a serial number"),
        ("serail=1f", "none of identity=NAME"),
        ("certificate=1f", "not certificate=ISSUER:SERIAL"),
        ("identity=", "cannot be a name"),
        ("boss", "is the sender"),
    ):
        assert message in refusal(*managed.manage, "revoke", "serial=1", word)
    assert ask("revoked")["revoked"] == []
    serials = [f"{it:x}" for it in range(0x1000, 0x1000 + 600)]
    ctl(*managed.manage, "revoke", "sensor.crt", "ann", *(f"serial={it}" for it in serials))
    certificate, identity, *rest = ask("revoked")["revoked"]
    issuer, serial = run("openssl", "x509", "-in", "sensor.crt", "-noout", "-issuer_hash", "-serial").stdout.split()
    assert (certificate["issuer"], "serial=" + certificate["serial"]) == (issuer, serial.lower())
    assert (identity["identity"], [it["serial"] for it in rest]) == ("ann", serials)


def test_manage_offers_each_command_that_the_broker_has(managed):
    with PahoClient(managed.tls_port, tls=("ca.crt", "boss.crt", "boss.key")) as client:
        client.publish("$ternmq/console", "help", qos=0)
        theirs = json.loads(client.receive().payload)

    def ours(*words):
        return set(re.findall(r"^  (\S+)", ctl(*words, "--help").stdout.split("Subcommands:")[1], re.M))

    assert {it["command"].split()[0] for it in theirs["management"]} == ours("manage")
    assert {it["command"].split()[0] for it in theirs["console"]} - ours() == {"help"}


def test_set_account_sends_only_a_hash_and_print_sends_nothing(managed):
    account = ["set-account", "ann", "--rounds", 3]
    payload = ctl(*managed.manage, "--print", "--valid-for", 600, *account, input="hunter2\n").stdout
    _, head, line = payload.splitlines()
    assert int(head.split()[4]) - int(head.split()[3]) == 600
    assert line.startswith("set-account ann $7$3$")
    assert "hunter2" not in payload
    assert ask("accounts")["accounts"] == []
    assert managed.send(payload)["ok"]
    assert rows_of(ctl("accounts", *SOCKET).stdout)[1:] == [["ann", "no"]]
    for password, code in (("hunter2", 0), ("old", 0x86)):
        with PahoClient(managed.plain_port, login=("ann", password)) as client:
            assert client.code == code
    assert "not in range" in ctl(*managed.manage, "--valid-for", 601, "reboot", check=False).stderr


def test_configure_is_confirmed_over_a_new_connection(managed):
    rule = '[[rule]]\nsubscribe = ["news"]\n'
    Path("new.toml").write_text(managed.config + rule.replace("subscribe", "subscrbe"))
    assert "nothing was sent" in refusal(*managed.manage, "configure", "new.toml")
    Path("new.toml").write_text(managed.config + rule)
    assert ctl(*managed.manage, "configure", "new.toml").stdout == "confirmed: command 2\n"
    assert ask("status")["configuration"] == "sent by management"
    assert len({it["address"] for it in ask("audit")["audit"]}) == 2
    with PahoClient(managed.plain_port, login=("ann", "old")) as client:
        assert client.subscribe("news") == 1

    ctl("config", "pack", "ternmq.toml", "-o", "old.blob")
    assert "is packed already" in refusal(*managed.manage, "configure", "old.blob", "--development")
    assert "on trial for 120 s" in ctl(*managed.manage, "configure", "old.blob", "--no-confirm").stdout
    assert ask("status")["configuration"] == "on trial"


def test_a_configuration_that_locks_management_out_rolls_back(managed):
    Path("new.toml").write_text(managed.config.replace('["127.0.0.1"]', '["127.0.0.9"]'))
    assert "rolls back" in refusal(*managed.manage, "configure", "new.toml", "--trial", 1)
    managed.process.wait_for("was rolled back")
    assert json.loads(ctl("status", "--json", *managed.login).stdout)["configuration"] == "own"


def test_configure_waits_out_a_restart():
    ctl("config", "keygen", "boss.pem")
    Path("mosquitto.conf").write_text("listener 1883\nallow_anonymous true\n")
    status = {"broker_id": "ab", "sequence": 4, "time": "2030-01-01T00:00:00.5Z", "configuration": "own"}
    after = status | {"sequence": 5, "configuration": "on trial"}
    with scripted_console([status, {"restarts": True}], [status], [b""], [after], [{"sequence": 6}]) as requests:
        done = ctl("manage", "--signing-key", "boss.pem", *SOCKET, "configure", "mosquitto.conf")
    assert requests[1].split(b"\n")[2] == b"configure 120"
    assert requests[-1].split(b"\n")[1:3] == [b"ternmq-command-1 ab 6 1893456000 1893456060", b"confirm"]
    assert done.stdout.startswith("confirmed: command 6")


def test_a_broker_cannot_choose_what_is_signed():
    ctl("config", "keygen", "boss.pem")
    forged = {"broker_id": "ab 9 0 600\nreboot\n", "time": "2030-01-01T00:00:00Z"}
    for status, message in ((forged, "not in hex"), ({}, "takes no signed commands")):
        with scripted_console([status]):
            assert message in refusal("manage", "--signing-key", "boss.pem", *SOCKET, "--print", "confirm")


def explained(*words):
    lines = ctl("acl", "explain", *words).stdout
    return {row[0]: " ".join(row[1:]) for row in rows_of(lines) if len(row) == 3}, lines


def test_explain_names_the_rule_of_a_toml_file():
    Path("a.toml").write_text(
        '[access]\nservices = ["billing"]\n'
        '[[listener]]\nport = 8883\ncertificate = "server.crt"\nkey = "server.key"\nclient_ca = "ca.crt"\n'
        '[[listener]]\nport = 1883\ntransport = "plain"\nallow_from = "::1"\nlogin = "anonymous"\nidentity = "lan"\n'
        '[[rule]]\neffect = "deny"\nsubscribe = ["devices/+/secret"]\n'
    )
    tls = ["-c", "a.toml", "--port", 8883]
    assert explained(*tls, "--identity", "pump", "devices/pump/t")[0] == {
        "publish": 'allowed a rule of its role: publish = ["devices/{id}/#"]',
        "subscribe": "refused no rule allows it",
        "receive": "refused no rule allows it",
    }
    verdicts, text = explained(*tls, "--identity", "billing", "devices/pump/secret")
    assert verdicts["receive"] == 'refused a rule for everyone: effect = "deny", subscribe = ["devices/+/secret"]'
    assert 'On port 8883, for "billing" in the role service:' in text
    assert explained(*tls, "--identity", "x", "--role", "operator", "$share/g/$SYS/#")[0] == {
        "subscribe": 'allowed a rule of its role: subscribe = ["$SYS/#"]'
    }
    text = explained("-c", "a.toml", "--role", "service", "devices/a")[1]
    assert all(it in text for it in ("name one with --identity", 'every client is "lan"', "Other roles need a"))
    assert "no MQTT listener on port 9" in refusal("acl", "explain", "-c", "a.toml", "--port", 9, "a")
    assert "neither a topic name nor a filter" in refusal("acl", "explain", *tls, "a/#/b")


def test_explain_agrees_with_the_broker_on_a_mosquitto_acl(serve):
    port = free_port()
    Path("acl").write_text("topic read t/#\npattern write t/%c/%u\nuser ann\ntopic deny t/no/ann\ntopic t/end\n")
    serve(f"user root\nlistener {port} localhost\nallow_anonymous true\nacl_file acl\n", name="m.conf")
    cases = {
        "yes": "allowed a rule for everyone: write t/%c/%u",
        "no": "refused its own rule: deny t/no/ann",
        "a/b": "refused no rule allows it",
    }
    with PahoClient(port) as reader:
        reader.subscribe("t/#")
        for client_id, verdict in cases.items():
            topic = f"t/{client_id}/ann"
            assert (
                explained("-c", "m.conf", "--identity", "ann", "--client-id", client_id, topic)[0]["publish"] == verdict
            )
            with PahoClient(port, client_id, login=("ann", "")) as writer:
                writer.publish(topic)
                writer.publish("t/end")
            arrived = list(iter(lambda: reader.receive().topic, "t/end"))
            assert arrived == [topic] * verdict.startswith("allowed")
    verdicts, text = explained("-c", "m.conf", "t/x")
    assert verdicts["receive"] == "allowed its own rule: read t/#"
    assert "name a client id with --client-id" in text
