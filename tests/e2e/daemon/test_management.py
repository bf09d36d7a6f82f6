"""The console and signed commands, on the daemon and on the unikernel."""

import json
import socket
import ssl
import time
from pathlib import Path

import pytest
from fleet import serial_of, write_crl
from guests import poll
from harness import PATIENCE_S, PahoClient, connect_packet, ctl, run

NOT_AUTHORIZED = 0x87
READS_NEWS = '[[rule]]\nidentities = ["sensor"]\nsubscribe = ["news"]'


def leave_with_a_queue(fleet):
    login = ["-p", fleet.ports["plain"], "-u", "ann", "-P", "first"]
    run("mosquitto_sub", *login, "-c", "-i", "sleeper", "-q", 1, "-t", "devices/ann/cmd/#", "-E")
    with fleet.client("dashboard") as service:
        service.publish("devices/ann/cmd/wake", "now")


def test_one_command_says_who_is_there_and_what_is_queued_and_events_follow(fleet):
    fleet.start()
    with fleet.client("olga", "watcher") as watcher:
        watcher.subscribe("$SYS/ternmq/events/#")
        with fleet.client("sensor", 'we"ird') as sensor:
            arrival = json.loads(watcher.receive().payload)
            assert (arrival["client_id"], arrival["identity"], arrival["tls"]) == ('we"ird', "sensor", True)
            assert int(arrival["serial"], 16) == int(serial_of("sensor"), 16)
            sensor.subscribe("devices/sensor/cmd/#")
            leave_with_a_queue(fleet)
            clients = {it["client_id"]: it for it in fleet.console("clients")["clients"]}
            assert clients['we"ird']["address"] == arrival["address"]
            assert (clients["sleeper"]["connected"], clients["sleeper"]["queued"]) == (False, 1)
            [portrait] = fleet.console("client", 'we"ird')["clients"]
            assert portrait["filters"] == [{"filter": "devices/sensor/cmd/#", "qos": 1}]
            assert fleet.manage("disconnect", 'we"ird')["closed_clients"] == 1
            sensor.wait_until_closed()
        events = iter(lambda: json.loads(watcher.receive().payload), None)
        assert next(it for it in events if it["client_id"] == 'we"ird')["reason"] == "management disconnected it"
    assert fleet.figures()["queued_messages"] == 1
    assert fleet.manage("delete-session", "sleeper")["deleted_sessions"] == 1
    assert fleet.figures()["queued_messages"] == 0


def test_every_request_gets_a_reply_and_only_operators_an_answer(fleet):
    fleet.start()
    with fleet.client("olga") as olga:
        assert "status" in [it["command"] for it in olga.ask("$ternmq/console", "help")["console"]]
        for request, error in [
            ("", "empty"),
            ("stauts", "status"),
            ('log "', "quote"),
            ("log x", "number"),
            ("client", "usage: client ID"),
            ("reload", "control socket"),
            ("delete-session olga", "control socket"),
            (b"\xff", "no command"),
            ("été", "été"),
        ]:
            assert error in olga.ask("$ternmq/console", request)["error"]
        assert olga.ask("$ternmq/console", "log-level debug")["log_level"] == "debug"
        olga.subscribe("$SYS/broker/version")
        assert olga.receive().payload.startswith(b"ternmq version")
        assert any("subscribed to" in it["message"] for it in olga.ask("$ternmq/console", "log 20")["lines"])
        assert "listed under management" in olga.ask("$ternmq/manage", fleet.sign("reboot"))["error"]
    for client in (fleet.client("sensor"), fleet.client("dashboard"), fleet.account("ann", "first")):
        with client:
            assert "needs an operator" in client.ask("$ternmq/console", "status")["error"]
            assert client.subscribe("$SYS/#") == NOT_AUTHORIZED
    login = ["--cafile", "ca.crt", "--cert", "olga.crt", "--key", "olga.key", "-p", fleet.ports["tls"]]
    asked = run("mosquitto_rr", *login, "-t", "$ternmq/console", "-e", "$ternmq/reply/7", "-m", "status")
    assert json.loads(asked.stdout)["health"] == "ok"


def test_a_replayed_expired_or_altered_command_is_refused_and_audited(fleet):
    fleet.start()
    ctl("config", "keygen", "other.sign")
    good = fleet.sign("add-device a")
    with fleet.client("boss") as boss:
        assert boss.ask("$ternmq/manage", good)["stored"]
    fleet.start_again()
    refusals = [
        (good, "replay"),
        (fleet.sign("add-device b").replace("device b", "device c"), "altered"),
        (fleet.sign("add-device b", key="other.sign"), "another key"),
        (fleet.sign("add-device b", since_s=-100, until_s=-50), "has expired"),
        (fleet.sign("add-device b", since_s=100, until_s=200), "not valid yet"),
        (fleet.sign("add-device b", since_s=-1, until_s=600), "more than 600 seconds"),
        (fleet.sign("add-device b", broker="0" * 32), "another broker"),
        (fleet.sign("add-device b", sequence=2**63), "above the last"),
        ("add-device b", "not a signed command"),
    ]
    with fleet.client("boss") as boss:
        for command, reason in refusals:
            assert reason in boss.ask("$ternmq/manage", command)["error"]
    assert [it["identity"] for it in fleet.console("devices")["devices"]] == ["a"]
    audit = fleet.console("audit")["audit"]
    assert (audit[0]["identity"], audit[0]["command"], audit[0]["outcome"]) == ("boss", "add-device a", "done")
    assert [reason in it["outcome"] for it, (_, reason) in zip(audit[1:], refusals, strict=True)] == [True] * 9


def test_neither_refusals_nor_the_logs_level_hide_a_command(fleet):
    fleet.start()
    with fleet.client("boss") as boss:
        assert boss.ask("$ternmq/console", "log-level error")["ok"]
        fleet.manage("revoke", "serial=1f")
        for _ in range(60):
            assert not boss.ask("$ternmq/manage", "junk")["ok"]
    fleet.process.wait_for('"revoke serial=1f": done')
    assert [it["outcome"][:4] for it in fleet.console("audit", 1)["audit"]] == ["done", "refu"]
    lines = [it["message"] for it in fleet.console("log", 1000)["lines"]]
    assert sum("not a signed command" in it for it in lines) == 20


def test_an_allowlist_admits_only_its_devices_and_remembers_when_it_saw_them(fleet):
    fleet.start(access='registry = "allowlist"')
    assert [fleet.client("sensor").code, fleet.account("ann", "first").code] == [NOT_AUTHORIZED] * 2
    fleet.manage("add-device", "sensor", "absent")
    with fleet.client("sensor") as sensor, fleet.client("dashboard") as service:
        assert (sensor.code, service.code) == (0, 0)
        absent, seen = fleet.console("devices")["devices"]
        assert ("last_seen" in absent, seen["connected"]) == (False, True)
    fleet.manage("remove-device", "absent")
    fleet.start_again()
    [seen] = fleet.console("devices")["devices"]
    assert (seen["identity"], seen["connected"], seen["last_seen"][:2]) == ("sensor", False, "20")
    with fleet.client("sensor") as sensor:
        assert fleet.manage("remove-device", "sensor")["closed_clients"] == 1
        sensor.wait_until_closed()


class Resumer:
    def __init__(self, name):
        self.context = ssl.create_default_context(cafile="ca.crt")
        self.context.load_cert_chain(f"{name}.crt", f"{name}.key")
        self.session = None

    def log_in(self, port):
        """Returns CONNACK's code, and whether the session was resumed."""
        plain = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
        with self.context.wrap_socket(plain, server_hostname="localhost", session=self.session) as stream:
            stream.sendall(connect_packet("resumer"))
            code = stream.recv(4)[3]
            self.session = self.session or stream.session
            return code, stream.session_reused


@pytest.mark.parametrize("kind", ["serial", "certificate", "identity"])
def test_what_is_revoked_is_closed_cannot_resume_and_stays_revoked(fleet, kind):
    fleet.start()
    word = {"serial": f"serial={serial_of('sensor')}", "certificate": "sensor.crt", "identity": "identity=sensor"}[kind]
    resumer = Resumer("sensor")
    assert [resumer.log_in(fleet.ports["tls"]) for _ in range(2)] == [(0, False), (0, True)]
    with fleet.client("sensor") as sensor, fleet.client("dashboard") as bystander:
        assert fleet.manage("revoke", word)["closed_clients"] == 1
        sensor.wait_until_closed()
        assert bystander.subscribe("devices/#") == 1
    assert resumer.log_in(fleet.ports["tls"]) == (5, True)
    fleet.start_again()
    assert resumer.log_in(fleet.ports["tls"]) == (5, True)
    assert fleet.client("sensor").code == NOT_AUTHORIZED
    fleet.process.wait_for(f"its {'identity' if kind == 'identity' else 'certificate'} is revoked")
    assert [it["kind"] for it in fleet.console("revoked")["revoked"]] == [kind]
    fleet.manage("unrevoke", word)
    assert fleet.client("sensor").code == 0


def test_a_ticket_outlasts_a_kill_and_a_new_configuration_but_not_a_crl(fleet):
    fleet.start()
    sensor, olga = Resumer("sensor"), Resumer("olga")
    assert [it.log_in(fleet.ports["tls"]) for it in (sensor, olga)] == [(0, False)] * 2
    fleet.manage("add-device", "any")  # Its reply shows that all earlier writes are on disk.
    write_crl("olga")
    fleet.start(more=READS_NEWS)
    assert [it.log_in(fleet.ports["tls"]) for it in (sensor, olga)] == [(0, True), (5, False)]


def test_a_revoked_service_does_not_publish_its_will(fleet):
    fleet.start()
    with fleet.client("sensor") as sensor:
        sensor.subscribe("devices/sensor/cmd/#")
        service = fleet.client("dashboard", will=("devices/sensor/cmd/open", "now", 1))
        fleet.manage("revoke", f"serial={serial_of('dashboard')}")
        service.wait_until_closed()
        fleet.manage("unrevoke", f"serial={serial_of('dashboard')}")
        with fleet.client("dashboard") as again:
            again.publish("devices/sensor/cmd/end")
        assert sensor.receive().topic == "devices/sensor/cmd/end"


def test_accounts_and_retained_messages_are_managed_for_good(fleet):
    fleet.start()
    with fleet.client("dashboard") as service:
        for topic in ("devices/a/x", "devices/a/y", "devices/b/x"):
            service.publish(topic, "1", retain=True)
    assert fleet.manage("delete-retained", "devices/a/#")["deleted_messages"] == 2
    fleet.manage("set-account", "bob", "--rounds", 101, input="his\n")
    with fleet.account("ann", "first") as ann:
        assert fleet.manage("remove-account", "ann")["closed_clients"] == 1
        ann.wait_until_closed()
    fleet.start_again()
    assert [fleet.account("bob", "his").code, fleet.account("ann", "first").code] == [0, 0x86]
    assert fleet.figures()["retained_messages"] == 1
    assert "$7$" not in json.dumps(fleet.console("audit"))
    fleet.manage("forget-account", "ann")
    assert fleet.account("ann", "first").code == 0


def test_new_certificates_and_rules_apply_at_once_and_outlast_a_reboot(fleet):
    fleet.start()
    Path("renewed").mkdir()
    for name in ("ca.crt", "ca.key"):
        Path("renewed", name).write_text(Path(name).read_text())
    ctl("cert", "server", "localhost", "127.0.0.1", "--dir", "renewed", "--days", 10)
    ctl("cert", "device", "stolen")
    write_crl("stolen", out="renewed/crl.pem")
    with fleet.client("sensor") as sensor, fleet.client("stolen") as stolen:
        assert sensor.subscribe("news") == NOT_AUTHORIZED
        assert fleet.figures()["certificates_expiring"] == 0
        fleet.configure(more=READS_NEWS, server="renewed/server", crl="renewed/crl.pem")
        stolen.wait_until_closed()
        assert sensor.subscribe("news") == 1
        fleet.process.wait_for("renew it")
        assert fleet.figures()["certificates_expiring"] == 1
        fleet.manage("reboot")
        sensor.wait_until_closed()
    fleet.await_restart()
    assert fleet.console("status")["configuration"] == "sent by management"
    with fleet.client("sensor") as sensor:
        assert sensor.subscribe("news") == 1
        assert sensor.client.socket().getpeercert()["serialNumber"] == serial_of("renewed/server")
    key_line = Path("renewed/server.key").read_bytes().splitlines()[1]
    stored = [Path("disk.img")] if fleet.is_guest else [it for it in Path("data").rglob("*") if it.is_file()]
    assert run("grep", "-lF", "--", key_line.decode(), *stored, check=False).returncode == 1
    fleet.start(access="lockout_s = 5")
    assert fleet.console("status")["configuration"] == "own"


def test_a_configuration_that_locks_management_out_rolls_back(fleet):
    fleet.start()
    write_crl("boss")
    fleet.configure("--trial", 2, "--no-confirm", check=False, more=READS_NEWS)
    fleet.process.wait_for("was rolled back")
    assert fleet.console("status")["configuration"] == "own"
    assert "on trial" in fleet.manage("confirm", check=False)
    with fleet.client("sensor") as sensor:
        assert sensor.subscribe("news") == NOT_AUTHORIZED


@pytest.mark.long
def test_other_listeners_take_a_restart_which_a_unikernel_does_on_trial(fleet):
    fleet.start()
    if not fleet.is_guest:
        assert "needs a restart" in fleet.configure(check=False, spare=True)
        return
    assert fleet.configure("--trial", 2, "--no-confirm", spare=True)["restarts"]
    fleet.await_restart()
    assert ":1884 (plain)" in fleet.process.output
    fleet.await_restart()
    assert ":1884" not in fleet.process.output
    assert "not confirmed in time" in fleet.console("audit")["audit"][-1]["outcome"]
    fleet.configure("--no-confirm", spare=True)
    fleet.await_restart()
    fleet.manage("confirm")
    fleet.start_again()
    assert PahoClient(fleet.ports["spare"]).code == 0
    assert fleet.manage("reload")["ok"]
    assert fleet.console("status")["configuration"] == "sent by management"


def test_the_figures_agree_in_sys_the_console_and_the_metrics(fleet):
    fleet.start()
    with fleet.client("sensor") as sensor:
        sensor.publish("forbidden", "x")
    wanted = "$SYS/ternmq/dropped_messages_total/publish_denied"
    with fleet.client("olga") as olga:
        olga.subscribe("$SYS/#")
        seen = {}
        while (
            seen.get(wanted) != b"1"
            or "$SYS/ternmq/shard_clients/1" not in seen
            or "$SYS/ternmq/storage_state" not in seen
        ):
            message = olga.receive()
            seen[message.topic] = message.payload
    assert fleet.console("status")["figures"]["dropped_messages_total"]["publish_denied"] == 1
    assert fleet.figures()['dropped_messages_total{reason="publish_denied"}'] == 1
    assert poll(fleet.figures, lambda it: it["clients"] == 0)["tls_handshakes_total"] == 3
    ends = fleet.figures()
    assert all(time.time() < value for name, value in ends.items() if name.startswith("certificate_expiry"))
    assert any(name.startswith("certificate_expiry") for name in ends)
