"""Where Mosquitto starts or serves, so does ternmq: its flags, its parser's quirks, odd clients and odd files."""

import os
import signal
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from conf_broker import OPEN, log_in, next_of, observes
from harness import DAEMON, PATIENCE_S, PahoClient, packet, run, text

TLS = "certfile server.crt\nkeyfile server.key\n"
BY_CERTIFICATE = "require_certificate true\nuse_identity_as_username true\n"
NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]


def issue(name, subject, issuer="ca", is_ca="false"):
    signer = ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key", "-addext", f"basicConstraints=CA:{is_ca}"]
    run("openssl", "req", *NEW_KEY, *signer, "-subj", subject, "-keyout", f"{name}.key", "-out", f"{name}.crt")


def test_it_runs_in_the_background(conf):
    conf.write(OPEN + "user root\npid_file broker.pid")
    run(DAEMON, "-c", "mosquitto.conf", "-d", "-q")
    process = os.pidfd_open(int(Path("broker.pid").read_text()))
    try:
        assert log_in(conf.port).code == 0
        second = run(DAEMON, "-c", "mosquitto.conf", "-d", check=False)
        assert (second.returncode, "in use" in second.stderr) == (1, True), second.stderr
    finally:
        signal.pidfd_send_signal(process, signal.SIGTERM)


def test_the_other_flags_of_mosquitto(conf):
    conf.write(OPEN)
    run(DAEMON, "--test-config", "-c", "mosquitto.conf")
    refused = run(DAEMON, "--tls-keylog", "keys", "-c", "mosquitto.conf", check=False)
    assert (refused.returncode != 0, "unknown" in refused.stderr.lower()) == (True, False), refused.stderr


def test_a_log_file_that_cannot_be_opened_does_not_stop_the_start(conf):
    broker = conf.start(OPEN + "log_dest file mosquitto.conf/broker.log")
    assert log_in(conf.port).code == 0
    assert "mosquitto.conf/broker.log" in broker.output


@observes("per_listener_settings")
@pytest.mark.parametrize(
    "lines",
    [
        "per_listener_settings true\nallow_zero_length_clientid true",
        "max_queued_messages 100k\nmax_inflight_messages 20 # a comment\nper_listener_settings false",
    ],
)
def test_what_the_parser_of_mosquitto_2_0_lets_pass(conf, lines):
    conf.start(f"{lines}\n{OPEN}")
    assert log_in(conf.port).code == 0


def test_the_stock_file_of_mosquittos_container_starts(conf):
    conf.start(OPEN + "listener {other} 127.0.0.1\nprotocol http_api\nhttp_dir /usr/share/mosquitto/dashboard")
    assert log_in(conf.port).code == 0
    assert urllib.request.urlopen(f"http://127.0.0.1:{conf.other}/metrics", timeout=PATIENCE_S).status == 200


def test_an_http_api_behind_passwords_shows_no_metrics(conf):
    run("mosquitto_passwd", "-c", "-b", "passwords", "ann", "secret")
    conf.start("password_file passwords\nlistener {port} 127.0.0.1\nlistener {other} 127.0.0.1\nprotocol http_api")
    with pytest.raises(urllib.error.HTTPError):
        urllib.request.urlopen(f"http://127.0.0.1:{conf.other}/metrics", timeout=PATIENCE_S)


@observes("listener")
@pytest.mark.parametrize("level", [3, 4])
def test_mqtt_3_1_has_no_rules_for_the_reserved_flags(conf, level):
    conf.start(OPEN)
    client = log_in(conf.port, level=level, first_byte=0x12 if level == 3 else 0x10)
    client.send(0x34, text("a") + b"\0\1")
    next_of(client, 5)
    client.socket.sendall(packet(0x60, b"\0\1") + packet(0xA0, b"\0\2" + text("a")))
    if level == 3:
        assert [client.read() for _ in range(2)] == [(0x70, b"\0\1"), (0xB0, b"\0\2")]
    else:
        assert client.is_closed()


def test_the_log_names_the_packet_and_the_filter_that_closed_a_client(conf):
    broker = conf.start(OPEN)
    client = log_in(conf.port)
    client.send(0x82, b"\0\1" + text("hall\t/#") + b"\0")
    assert client.is_closed()
    broker.wait_for_line("closed client")
    line = broker.output.partition("closed client")[2]
    assert ("SUBSCRIBE" in line, '"hall\\x09/#"' in line) == (True, True), line


@observes("use_identity_as_username")
def test_the_first_of_two_common_names_is_the_user(conf):
    issue("twice", "/CN=first/CN=second")
    Path("acl").write_text("pattern %u\n")
    conf.start("acl_file acl\nlistener {port} 127.0.0.1\ncafile ca.crt\n" + TLS + BY_CERTIFICATE)
    with PahoClient(conf.port, tls=("ca.crt", "twice.crt", "twice.key")) as client:
        client.subscribe("#")
        for topic in ("second", "first"):
            client.publish(topic)
        assert client.receive().topic == "first"


def test_an_intermediate_alone_trusts_its_own_clients_and_no_others(conf):
    issue("site", "/CN=site", is_ca="true")
    issue("lamp", "/CN=lamp", issuer="site")
    conf.start("listener {port} 127.0.0.1\ncafile site.crt\n" + TLS + BY_CERTIFICATE)

    def is_accepted(name):
        login = ["--cafile", "ca.crt", "--cert", f"{name}.crt", "--key", f"{name}.key"]
        return run("mosquitto_sub", "-p", conf.port, *login, "-t", "a", "-E", check=False).returncode == 0

    assert [is_accepted(it) for it in ("lamp", "sensor")] == [True, False]


@pytest.mark.parametrize("form", ["der", "p12", "joined"])
def test_certificates_and_keys_in_other_forms(conf, form):
    if form == "der":
        run("openssl", "x509", "-in", "server.crt", "-outform", "der", "-out", "certificate")
        run("openssl", "pkey", "-in", "server.key", "-outform", "der", "-out", "key")
    elif form == "p12":
        run(
            "openssl",
            "pkcs12",
            "-export",
            "-in",
            "server.crt",
            "-inkey",
            "server.key",
            "-passout",
            "pass:",
            "-out",
            "key",
        )
        os.link("key", "certificate")
    else:
        Path("key").write_text("".join(Path(it).read_text().strip() for it in ("server.key", "server.crt", "ca.crt")))
        os.link("key", "certificate")
    conf.start(OPEN + "certfile certificate\nkeyfile key")
    assert PahoClient(conf.port, tls=["ca.crt"]).code == 0


@pytest.mark.parametrize(
    "command", [["pkey", "-in", "server.key", "-aes128"], ["pkcs12", "-export", "-nocerts", "-inkey", "server.key"]]
)
def test_a_passphrase_gets_its_own_message(conf, command):
    run("openssl", *command, "-passout", "pass:secret", "-out", "key")
    conf.write(OPEN + "certfile server.crt\nkeyfile key")
    assert "passphrase" in run(DAEMON, "-c", "mosquitto.conf", "--check", check=False).stderr


def test_a_mount_point_covers_shared_subscriptions_and_leaves_no_way_out(conf):
    conf.start(OPEN + "listener {other} 127.0.0.1\nmount_point house/")
    with PahoClient(conf.port) as outside, PahoClient(conf.other) as inside:
        for topic_filter in ("$share/pool/jobs", "$SYS/#", "+/jobs"):
            assert inside.subscribe(topic_filter) == 1
        for topic in ("jobs", "garden/jobs", "house/jobs"):
            outside.publish(topic, topic)
        assert ((first := inside.receive()).topic, first.payload) == ("jobs", b"house/jobs")
        inside.client.unsubscribe("$share/pool/jobs")
        inside.subscribe("end")
        for topic in ("house/jobs", "house/end"):
            outside.publish(topic)
        assert inside.receive().topic == "end"


def test_the_connections_of_one_address_are_limited(conf):
    broker = conf.start(OPEN, "--address-connections-max", 2)
    first, second = log_in(conf.port, "a"), log_in(conf.port, "b")
    assert [first.code, second.code, log_in(conf.port, "c").code] == [0, 0, None]
    assert log_in(conf.port, "d", source="127.0.0.2").code == 0
    broker.wait_for("its address has reached the limit of 2 connections")
    first.close()
    assert any(log_in(conf.port, "c").code == 0 for _ in range(1000))
