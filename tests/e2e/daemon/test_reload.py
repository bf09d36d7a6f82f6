"""SIGHUP and the control socket."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest
from fleet import Fleet, metrics_at, samples_in, write_crl
from harness import DAEMON, OPEN_PLAIN, PATIENCE_S, PahoClient, connect_packet, ctl, free_port, run


@pytest.fixture
def daemon(background):
    made = Fleet("daemon", background)
    made.start()
    yield made
    assert made.process.stop() == 0, made.process.output[-5000:]


def reload(process, outcome="reloaded the configuration"):
    with process.changed:
        process.output = ""
    process.child.send_signal(signal.SIGHUP)
    process.wait_for_line(outcome)


def test_crl_passwords_and_rules_apply_at_once_and_drop_nobody_else(daemon):
    ctl("cert", "device", "stolen")
    ctl("passwd", "passwords", "bob", "--rounds", 101, input="his\n")
    reload(daemon.process)
    stolen, ann = daemon.client("stolen"), daemon.account("ann", "first")
    with daemon.client("sensor") as sensor, daemon.account("bob", "his") as bob, daemon.client("dashboard") as service:
        service.subscribe("devices/#")
        for _ in range(3):  # The route and its verdict are cached by now.
            sensor.publish("devices/sensor/secret")
            assert service.receive().topic == "devices/sensor/secret"
        write_crl("stolen")
        ctl("passwd", "passwords", "ann", "--rounds", 101, input="second\n")
        denials = '[[rule]]\neffect = "deny"\npublish = ["devices/+/secret"]\nsubscribe = ["devices/bob/#"]'
        Path("ternmq.toml").write_text(daemon.config(more=denials))
        reload(daemon.process)
        stolen.wait_until_closed()
        ann.wait_until_closed()
        bob.publish("devices/bob/unread")
        sensor.publish("devices/sensor/secret")
        sensor.publish("devices/sensor/open")
        assert service.receive().topic == "devices/sensor/open"
    assert [daemon.client("stolen").code, daemon.account("ann", "second").code] == [0x87, 0]


def test_a_ca_that_is_taken_out_loses_its_clients(daemon):
    Path("other").mkdir()
    ctl("cert", "ca", "other", "--dir", "other")
    ctl("cert", "device", "guest", "--dir", "other")
    own = Path("ca.crt").read_text()
    Path("ca.crt").write_text(own + Path("other/ca.crt").read_text())
    reload(daemon.process)
    with daemon.client("other/guest") as guest, daemon.client("sensor") as sensor:
        assert guest.code == 0
        Path("ca.crt").write_text(own)
        reload(daemon.process)
        guest.wait_until_closed()
        assert sensor.subscribe("devices/sensor/cmd/#") == 1


def test_a_bad_file_changes_nothing_and_the_error_says_where(daemon):
    good = daemon.config(more='[[rule]]\nsubscribe = ["news"]')
    with daemon.client("sensor") as sensor:
        Path("ternmq.toml").write_text(good.replace("shards", "shrads"))
        reload(daemon.process, "the old settings stay")
        assert "ternmq.toml:3: " in daemon.process.output
        assert "shards" in daemon.process.output.partition("fix: ")[2]
        Path("ternmq.toml").write_text(good.replace('"server.key"', '"sensor.key"'))
        reload(daemon.process, "is not the key of")
        Path("ternmq.toml").write_text(good.replace("shards = 2", "shards = 3"))
        reload(daemon.process, "a change of shards needs a restart")
        assert sensor.subscribe("news") == 0x87
    assert daemon.figures()["failed_reloads_total"] == 3


def test_a_mosquitto_conf_is_watched_and_reloaded_through_flags_alone(serve):
    port = free_port()
    Path("acl").write_text("topic readwrite a\n")
    conf = f"user root\nlistener {port} 127.0.0.1\nallow_anonymous true\nacl_file acl\n"
    broker = serve(conf, "--control-socket", "control", "--metrics", 0, name="mosquitto.conf")
    assert Path("control").stat().st_mode & 0o777 == 0o600
    with PahoClient(port, "stays") as client:
        client.subscribe("#")
        Path("acl").write_text("topic readwrite b\n")
        ctl("reload", "--socket", "control")
        client.publish("a")
        client.publish("b")
        assert client.receive().topic == "b"
        Path("mosquitto.conf").write_text(conf + "max_keepalife 5\n")
        assert "mosquitto.conf:5" in ctl("reload", "--socket", "control", check=False).stderr
        assert "stays" in ctl("clients", "--socket", "control").stdout
    assert samples_in(metrics_at(broker.port("plain, HTTP")))["failed_reloads_total"] == 1
    broker.stop()
    assert not Path("control").exists()


@pytest.mark.parametrize("loop", ["io_uring", "asio"])
def test_a_unix_socket_serves_survives_a_kill_and_is_not_stolen(background, loop):
    Path("a.toml").write_text(
        '[[listener]]\npath = "mqtt"\nlogin = "anonymous"\n[[rule]]\npublish = ["#"]\nsubscribe = ["#"]'
    )
    for _ in range(2):
        broker = background(DAEMON, "-c", "a.toml", "--event-loop", loop, "--shards", 3)
        broker.wait_for("is ready")
        run("mosquitto_pub", "--unix", "mqtt", "-t", "a", "-m", "1", "-r", "-q", 1, "-i", "writer")
        assert run("mosquitto_sub", "--unix", "mqtt", "-t", "a", "-C", 1, "-i", "reader").stdout == "1\n"
        with socket.socket(socket.AF_UNIX) as named:
            named.bind("\0" + str(os.getpid()) * 10)
            named.connect("mqtt")
            named.sendall(connect_packet("named"))
            assert named.recv(1) == b"\x20"
        assert "stop the program that has this socket" in run(DAEMON, "-c", "a.toml", check=False).stderr
        broker.child.kill()
        broker.finish()


def test_the_log_can_be_json_and_a_topic_and_systemd_hears_of_readiness(serve, background):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")
        manager.settimeout(PATIENCE_S)
        settings = OPEN_PLAIN + '[log]\nformat = "json"\ntopic = true'
        broker = serve(settings, "--control-socket", "control", env=os.environ | {"NOTIFY_SOCKET": "notify"})
        assert manager.recv(100) == b"READY=1"
        reader = background("stdbuf", "-oL", "mosquitto_sub", "--unix", "control", "-t", "$SYS/broker/log/N", "-d")
        reader.wait_for("SUBACK")
        PahoClient(broker.port(), 'a"b')
        reader.wait_for_line("connected as")
        line = next(it for it in reader.output.splitlines() if "connected as" in it)
        broker.stop()
        assert manager.recv(100) == b"STOPPING=1"
    lines = [json.loads(it) for it in broker.output.splitlines()]
    assert {"notice"} == {it["level"] for it in lines if it["message"] == line}


def test_syslog_gets_lines_with_their_facility_and_level_also_after_a_reload(serve):
    # The daemon gets a /dev of its own, so that its /dev/log is the socket below.
    own_dev = 'touch dev/null && mount --bind /dev/null dev/null && mount --rbind dev /dev && exec "$@"'
    os.mkdir("dev")
    Path("launch").write_text(
        f"#!/bin/sh\nexec unshare --map-root-user --mount sh -c '{own_dev}' sh '{DAEMON}' \"$@\"\n"
    )
    Path("launch").chmod(0o755)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind("dev/log")
        syslog.settimeout(PATIENCE_S)

        def line_with(text):
            while text not in (line := syslog.recv(4096).decode()):
                pass
            return line

        port = free_port()
        logs = "log_dest stderr\nlog_dest syslog\nlog_facility 0\n"
        settings = f"user root\nlistener {port} 127.0.0.1\nallow_anonymous true\n{logs}"
        broker = serve(settings, name="mosquitto.conf", program="./launch")
        assert line_with("is ready").startswith("<134>")  # local0.info
        reload(broker)
        PahoClient(port, "100%s")
        assert f'ternmq[{broker.child.pid}]: client "100%s"' in line_with("connected as")
