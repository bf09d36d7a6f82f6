"""What the options of a mosquitto.conf do, on ternmq and on Mosquitto."""

import ctypes
import datetime
import os
import re
import signal
import socket
from contextlib import suppress
from pathlib import Path

import paho.mqtt.client as paho
import pytest
from conf_broker import OPEN, log_in, next_of, observes, properties_in
from harness import PATIENCE_S, PahoClient, packet, publish_packet, run, text
from namespaces import ip

TLS = "certfile server.crt\nkeyfile server.key\n"
MUTUAL = TLS + "cafile ca.crt\nrequire_certificate true\n"
SENSOR = ("ca.crt", "sensor.crt", "sensor.key")
ANN = ("ann", "secret")


@pytest.fixture(autouse=True)
def passwords():
    run("mosquitto_passwd", "-c", "-b", "passwords", *ANN)


def code_of(port, **options):
    with PahoClient(port, **options) as client:
        return client.code


def is_listening(host, port):
    try:
        socket.create_connection((host, port), PATIENCE_S).close()
    except ConnectionRefusedError:
        return False
    return True


def handshake(port, *flags):
    """The cipher that openssl agrees on, or None."""
    done = run("openssl", "s_client", "-connect", f"127.0.0.1:{port}", *flags, input="", check=False)
    return re.search(r"Cipher is ([\w-]+)", done.stdout)[1] if done.returncode == 0 else None


def topics_before_end(reader):
    return list(iter(lambda: reader.receive().topic, "end"))


def topics_open_to_sensor(port):
    with PahoClient(port, tls=SENSOR) as client:
        client.subscribe("#")
        for topic in ("other", "mine", "end"):
            client.publish(topic)
        return topics_before_end(client)


def queued_for_absent(conf, payloads, qos=1):
    """How many of the messages a client gets on its return, if it acknowledges none."""
    away = log_in(conf.port, "away", flags=0).subscribe("a", 1)
    away.send(0xE0)
    assert away.is_closed()
    with PahoClient(conf.port) as writer:
        for payload in payloads:
            writer.publish("a", payload, qos)
        writer.subscribe("other")
    away = log_in(conf.port, "away", flags=0)
    next_of(away, 3)
    away.send(0x82, b"\0\1" + text("other") + b"\0")
    return 1 + len(list(iter(lambda: away.read()[0], 0x90)))


@observes("listener")
def test_a_listener_opens_only_its_address(conf):
    conf.start(OPEN)
    assert [is_listening(it, conf.port) for it in ("127.0.0.1", "127.0.0.2")] == [True, False]


@observes("port bind_address")
def test_the_default_listener(conf):
    conf.start("port {port}\nbind_address 127.0.0.2")
    assert [is_listening(it, conf.port) for it in ("127.0.0.1", "127.0.0.2")] == [False, True]


@observes("socket_domain")
def test_each_family_can_have_its_own_listener_on_one_port(conf):
    conf.start(
        "per_listener_settings true\nlistener {port}\nsocket_domain ipv4\nallow_anonymous true\n"
        "listener {port}\nsocket_domain ipv6"
    )
    assert [log_in(conf.port, host=it).code for it in ("127.0.0.1", "::1")] == [0, 5]


@observes("bind_interface")
def test_a_listener_on_one_interface(private_network, conf):
    ip("link add near type veth peer name far", "address add 192.0.2.1/24 dev near", "link set near up")
    conf.start("allow_anonymous true\nlistener {port}\nsocket_domain ipv4\nbind_interface near")
    assert [is_listening(it, conf.port) for it in ("127.0.0.1", "192.0.2.1")] == [False, True]


@observes("protocol")
def test_websockets(conf):
    conf.start(OPEN + "listener {other} 127.0.0.1\nsocket_domain ipv4\nprotocol websockets")
    assert code_of(conf.other, transport="websockets") == 0


@observes("websockets_origin", since="2.1")
def test_only_the_named_origins_connect(conf):
    conf.start(OPEN + "protocol websockets\nwebsockets_origin https://good.example")

    def is_upgraded(origin):
        with socket.create_connection(("127.0.0.1", conf.port), PATIENCE_S) as browser:
            browser.sendall(
                f"GET / HTTP/1.1\r\nHost: broker\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nOrigin: {origin}\r\n"
                "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n"
                "Sec-WebSocket-Protocol: mqtt\r\n\r\n".encode()
            )
            return b" 101 " in browser.recv(100)

    assert [is_upgraded(f"https://{it}.example") for it in ("good", "other")] == [True, False]


@observes("enable_proxy_protocol", since="2.1")
def test_a_proxy_names_the_client(conf):
    broker = conf.start(OPEN + "enable_proxy_protocol 1")
    with socket.create_connection(("127.0.0.1", conf.port), PATIENCE_S) as proxy:
        proxy.sendall(b"PROXY TCP4 203.0.113.7 127.0.0.1 5000 1883\r\n")
        proxy.sendall(packet(0x10, text("MQTT") + b"\4\2\0\0" + text("behind")))
        broker.wait_for("203.0.113.7:5000")


@observes("max_connections")
def test_a_listeners_connections_are_limited(conf):
    conf.start(OPEN + "max_connections 1")
    assert [(first := log_in(conf.port, "a")).code, log_in(conf.port, "b").code] == [0, None]
    first.close()


@observes("global_max_connections", since="2.1")
def test_all_connections_are_limited(conf):
    conf.start(OPEN + "listener {other} 127.0.0.1\nglobal_max_connections 1")
    assert (first := log_in(conf.port, "a")).code == 0
    assert log_in(conf.other, "b").code != 0
    first.close()


@observes("global_max_clients", since="2.1")
def test_all_sessions_are_limited(conf):
    conf.start(OPEN + "global_max_clients 1")
    first = log_in(conf.port, "a", flags=0)
    first.send(0xE0)
    assert first.is_closed()
    assert log_in(conf.port, "b").code != 0


@observes("max_qos maximum_qos max_topic_alias retain_available max_packet_size max_keepalive")
def test_the_connack_states_the_limits(conf):
    conf.start(
        OPEN + "max_qos 1\nmax_topic_alias 3\nlistener {other} 127.0.0.1\nmaximum_qos 0\n"
        "retain_available false\nmax_packet_size 500\nmax_keepalive 30"
    )
    stated = log_in(conf.port, level=5, keep_alive_s=60).properties
    assert {it: stated[it] for it in (0x24, 0x22, 0x25, 0x27, 0x13)} == {0x24: 1, 0x22: 3, 0x25: 0, 0x27: 500, 0x13: 30}
    assert PahoClient(conf.other).subscribe("a", 2) == 0
    large = log_in(conf.port, keep_alive_s=10)
    large.socket.sendall(publish_packet("a", bytes(600)))
    assert large.is_closed()


@observes("max_topic_alias_broker", since="2.1")
def test_the_broker_sends_topic_aliases(conf):
    conf.start(OPEN + "max_topic_alias_broker 1")
    client = log_in(conf.port, level=5, properties=b"\x22\0\x09")
    client.send(0x82, b"\0\1\0" + text("#") + b"\0")
    next_of(client, 9)
    for topic in "aba":
        client.send(0x30, text(topic) + b"\0")
    bodies = [next_of(client, 3)[1] for _ in range(3)]
    assert [(it[2 : 2 + it[1]], properties_in(it[2 + it[1] :])[0]) for it in bodies] == [
        (b"a", {0x23: 1}),
        (b"b", {}),
        (b"", {0x23: 1}),
    ]


@observes("set_tcp_nodelay")
@pytest.mark.parametrize("value", [0, 1])
def test_nagles_algorithm(conf, value, socket_option_of):
    broker = conf.start(OPEN + f"set_tcp_nodelay {value}")
    client = log_in(conf.port)
    assert socket_option_of(broker, client.socket, socket.IPPROTO_TCP, socket.TCP_NODELAY) == value


@pytest.fixture
def socket_option_of():
    """Reads an option of the broker's end of a connection, through a copy of its descriptor."""
    pidfd_getfd, syscall = 438, ctypes.CDLL(None).syscall

    def read(broker, near, *option):
        process = os.pidfd_open(broker.child.pid)
        for entry in Path(f"/proc/{broker.child.pid}/fd").iterdir():
            if "socket" in str(entry.readlink()):
                with socket.socket(fileno=syscall(pidfd_getfd, process, int(entry.name), 0)) as far, suppress(OSError):
                    if far.getpeername() == near.getsockname():
                        return far.getsockopt(*option)
        return None

    return read


@observes("mount_point")
def test_a_mount_point_hides_its_prefix(conf):
    conf.start(OPEN + "listener {other} 127.0.0.1\nmount_point house/")
    with PahoClient(conf.port) as outside, PahoClient(conf.other) as inside:
        outside.publish("house/kept", "1", retain=True)
        inside.subscribe("#")
        outside.subscribe("#")
        outside.publish("garden")
        for qos in (0, 0, 1):
            inside.publish("lamp", qos=qos)
        PahoClient(conf.other, will=("gone", "", 1)).client.socket().shutdown(socket.SHUT_RDWR)
        left_on = "house/" if conf.version == "2.0" else ""  # Unlike its manual, and 2.1.
        assert [inside.receive().topic for _ in range(5)] == [left_on + it for it in ("kept", *["lamp"] * 3, "gone")]
        assert sorted(outside.receive().topic for _ in range(6)) == sorted(
            ["house/kept", "garden", "house/lamp", "house/lamp", "house/lamp", "house/gone"]
        )


@observes("accept_protocol_versions", since="2.1")
def test_a_listener_serves_only_some_versions(conf):
    conf.start(OPEN + "accept_protocol_versions 3, 5")
    assert [log_in(conf.port, level=it).code for it in (3, 4, 5)] == [0, 1, 0]


@observes("certfile keyfile cafile require_certificate use_identity_as_username acl_file")
def test_a_certificates_name_is_the_user(conf):
    Path("acl").write_text("user sensor\ntopic mine\ntopic end\n")
    conf.start("acl_file acl\nlistener {port} 127.0.0.1\n" + MUTUAL + "use_identity_as_username true")
    assert run("mosquitto_pub", "-p", conf.port, "--cafile", "ca.crt", "-t", "a", "-n", check=False).returncode != 0
    assert topics_open_to_sensor(conf.port) == ["mine"]


@observes("use_subject_as_username capath")
def test_a_certificates_subject_is_the_user(conf):
    subject = run("openssl", "x509", "-in", "sensor.crt", "-noout", "-subject", "-nameopt", "RFC2253").stdout
    Path("acl").write_text(f"user {subject.partition('=')[2]}topic mine\npattern end\n")
    os.mkdir("trusted")
    os.link("ca.crt", "trusted/ca.crt")
    run("openssl", "rehash", "trusted")
    settings = "capath trusted\nrequire_certificate true\nuse_subject_as_username true"
    conf.start("acl_file acl\nlistener {port} 127.0.0.1\n" + TLS + settings)
    assert topics_open_to_sensor(conf.port) == ["mine"]


@observes("crlfile")
def test_a_revoked_certificate_is_refused(conf):
    Path("index").touch()
    Path("ca.cnf").write_text("[ca]\ndefault_ca = it\n[it]\ndatabase = index\ndefault_md = sha256\n")
    authority = ["openssl", "ca", "-config", "ca.cnf", "-cert", "ca.crt", "-keyfile", "ca.key"]
    run(*authority, "-revoke", "sensor.crt")
    run(*authority, "-gencrl", "-crldays", 1, "-out", "ca.crl")
    conf.start("listener {port} 127.0.0.1\n" + MUTUAL + "use_identity_as_username true\ncrlfile ca.crl")

    def is_accepted(name):
        login = ["--cafile", "ca.crt", "--cert", f"{name}.crt", "--key", f"{name}.key"]
        return run("mosquitto_sub", "-p", conf.port, *login, "-t", "a", "-E", check=False).returncode == 0

    assert [is_accepted(it) for it in ("dashboard", "sensor")] == [True, False]


@observes("tls_version ciphers ciphers_tls1.3")
def test_versions_and_ciphers(conf):
    old, new = "ECDHE-ECDSA-AES128-SHA256", "TLS_CHACHA20_POLY1305_SHA256"
    conf.start(
        OPEN
        + TLS
        + f"ciphers {old}\nciphers_tls1.3 {new}\nlistener {{other}} 127.0.0.1\n"
        + TLS
        + "tls_version tlsv1.3"
    )
    assert [handshake(conf.port, it) for it in ("-tls1_2", "-tls1_3")] == [old, new]
    assert [handshake(conf.other, it) is None for it in ("-tls1_2", "-tls1_3")] == [True, False]


@observes("psk_file psk_hint")
def test_a_pre_shared_key_is_a_login(conf):
    Path("keys").write_text("lamp:00112233445566778899aabbccddeeff\n")
    Path("acl").write_text("pattern %u\n")
    conf.start("psk_file keys\nacl_file acl\nlistener {port} 127.0.0.1\npsk_hint house\nuse_identity_as_username true")

    def publish(identity, key, *more):
        login = ["--psk-identity", identity, "--psk", key, "-V", 5]
        return run("mosquitto_pub", "-p", conf.port, *login, "-q", 1, "-n", *more, check=False)

    key = "00112233445566778899aabbccddeeff"
    assert [publish("lamp", key, "-t", it).stderr == "" for it in ("lamp", "other")] == [True, False]
    assert [publish(*it, "-t", "lamp").returncode != 0 for it in (("lamp", "ff" * 16), ("eve", key))] == [True, True]
    said = run("openssl", "s_client", "-port", conf.port, "-tls1_2", "-psk_identity", "lamp", "-psk", key, input="")
    assert "PSK identity hint: house" in said.stdout


@observes("allow_anonymous password_file per_listener_settings")
def test_each_listener_has_its_own_logins(conf):
    conf.start("per_listener_settings true\n" + OPEN + "listener {other} 127.0.0.1\npassword_file passwords")
    logins = [None, ANN, ("ann", "wrong")]
    assert [code_of(conf.port), *(code_of(conf.other, login=it) for it in logins)] == [0, 0x87, 0, 0x87]


@observes("listener_allow_anonymous listener_auto_id_prefix", since="2.1")
def test_a_listener_overrides_the_global_settings(conf):
    conf.start(
        "listener {port} 127.0.0.1\nlistener_allow_anonymous true\nlistener_auto_id_prefix guest-\n"
        "listener {other} 127.0.0.1"
    )
    assert log_in(conf.port, "", level=5).properties[0x12].startswith(b"guest-")
    assert log_in(conf.other).code == 5


@observes("allow_zero_length_clientid auto_id_prefix")
def test_clients_without_an_id(conf):
    conf.start(
        "per_listener_settings true\n" + OPEN + "auto_id_prefix guest-\n"
        "listener {other} 127.0.0.1\nallow_anonymous true\nallow_zero_length_clientid false"
    )
    assert log_in(conf.port, "", level=5).properties[0x12].startswith(b"guest-")
    assert log_in(conf.other, "").code == 2


@observes("use_username_as_clientid")
def test_a_user_has_one_connection(conf):
    conf.start("password_file passwords\nlistener {port} 127.0.0.1\nuse_username_as_clientid true")
    first = PahoClient(conf.port, "one", paho.MQTTv311, login=ANN)
    assert code_of(conf.port, name="two", login=ANN) == 0
    first.wait_until_closed()


@observes("clientid_prefixes")
def test_client_ids_need_their_prefix(conf):
    conf.start(OPEN + "clientid_prefixes secure-")
    assert [log_in(conf.port, it).code for it in ("secure-1", "other", "")] == [0, 5, 5]


@observes("check_retain_source")
def test_a_retained_message_needs_its_authors_right(conf):
    Path("acl").write_text("topic #\nuser ann\ntopic #\n")
    settings = OPEN + "password_file passwords\nacl_file acl\ncheck_retain_source true\npersistence true"
    conf.start(settings)
    with PahoClient(conf.port, login=ANN) as ann:
        for topic in ("kept", "lost"):
            ann.publish(topic, "1", retain=True)
    conf.stop()
    Path("acl").write_text("topic #\nuser ann\ntopic kept\n")
    conf.start(settings)
    with PahoClient(conf.port) as reader:
        reader.subscribe("lost")
        reader.subscribe("kept")
        assert reader.receive().topic == "kept"


@observes("upgrade_outgoing_qos")
def test_a_message_gets_the_subscriptions_qos(conf):
    conf.start(OPEN + "upgrade_outgoing_qos true")
    with PahoClient(conf.port) as client:
        client.publish("two/kept", "1", 0, retain=True)
        client.subscribe("two/#", 2)
        assert client.receive().qos == 2
        client.subscribe("one", 1)
        client.subscribe("none", 0)
        for topic, qos, expected in [("one", 0, 1), ("two", 1, 2), ("none", 0, 0), ("one", 2, 1)]:
            client.publish(topic, "", qos)
            assert client.receive().qos == expected


@observes("max_queued_messages")
def test_a_queue_has_a_quota_of_messages(conf):
    conf.start(OPEN + "max_queued_messages 2")
    assert queued_for_absent(conf, "12345") == 2


@observes("max_queued_bytes")
def test_a_queue_has_a_quota_of_bytes(conf):
    conf.start(OPEN + "max_queued_bytes 2500")
    assert queued_for_absent(conf, [bytes(1000)] * 9) in (2, 3)


@observes("queue_qos0_messages")
def test_qos_0_is_queued(conf):
    conf.start(OPEN + "queue_qos0_messages true")
    assert queued_for_absent(conf, "123", qos=0) == 3


@observes("max_inflight_messages")
def test_only_so_many_are_in_flight(conf):
    conf.start(OPEN + "max_inflight_messages 2")
    assert queued_for_absent(conf, "12345") == 2


@observes("message_size_limit")
def test_a_large_payload_is_not_passed_on(conf):
    conf.start(OPEN + "message_size_limit 10")
    with PahoClient(conf.port, protocol=paho.MQTTv311) as client:
        client.subscribe("#")
        for topic, size in [("large", 11), ("small", 10), ("end", 0)]:
            client.publish(topic, bytes(size))
        assert topics_before_end(client) == ["small"]


@observes("persistent_client_expiration sys_interval", since="2.1")
def test_an_absent_client_expires(conf):
    conf.start(OPEN + "persistent_client_expiration 1s\nsys_interval 1")
    log_in(conf.port, "away", flags=0).close()
    with PahoClient(conf.port) as watcher:
        watcher.subscribe("$SYS/broker/clients/expired")
        while watcher.receive().payload != b"1":
            pass
    assert not log_in(conf.port, "away", flags=0).has_session


@observes("persistent_client_expiration")
@pytest.mark.release  # libfaketime and the sanitizers both replace the clock.
def test_an_absent_client_expires_after_an_hour(conf):
    settings = OPEN + "persistent_client_expiration 1h\npersistence true\nsys_interval 1"
    faked = {
        "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"))),
        "FAKETIME_TIMESTAMP_FILE": "offset",
        "FAKETIME_NO_CACHE": "1",
        "DONT_FAKE_MONOTONIC": "1",
    }
    Path("offset").write_text("+0")
    conf.start(settings, env=None if conf.is_ours else os.environ | faked)
    client = log_in(conf.port, "away", flags=0)
    client.send(0xE0)
    assert client.is_closed()
    Path("later").write_text("+2h")
    os.rename("later", "offset")
    if conf.is_ours:  # While it runs, it counts by a clock that cannot be set.
        conf.stop()
        conf.start(settings, env=os.environ | faked)
    with PahoClient(conf.port) as clock:
        clock.subscribe("$SYS/broker/uptime")
        for _ in range(3):
            clock.receive()
    assert not log_in(conf.port, "away", flags=0).has_session


@observes("sys_interval")
def test_the_uptime_is_published_each_second(conf):
    conf.start(OPEN + "sys_interval 1")
    with PahoClient(conf.port) as watcher:
        watcher.subscribe("$SYS/broker/uptime")
        seconds = [int(watcher.receive().payload.split()[0])]
        while len(seconds) < 2 or seconds[-1] - seconds[-2] >= 9:
            seconds.append(int(watcher.receive().payload.split()[0]))
            assert len(seconds) < 6


@observes("memory_limit")
def test_a_message_beyond_the_memory_limit_is_refused(conf):
    conf.start(OPEN + "memory_limit 40000000\nmax_packet_size 200000000")
    client = log_in(conf.port)
    with pytest.raises((ConnectionError, IndexError)):  # noqa: PT012
        client.socket.sendall(publish_packet("a", bytes(60_000_000), packet_id=1))
        client.read()
    assert log_in(conf.port).code == 0


def check_retained_survives(conf, settings):
    conf.start(settings)
    with PahoClient(conf.port) as client:
        client.publish("kept", "1", retain=True)
    conf.stop()
    conf.start(settings)
    with PahoClient(conf.port) as client:
        client.subscribe("kept")
        assert client.receive().payload == b"1"


@observes("persistence persistence_location persistence_file")
def test_persistence(conf):
    os.mkdir("state")
    check_retained_survives(conf, OPEN + "persistence true\npersistence_location state/\npersistence_file own.db")
    assert [it.name[:6] for it in Path("state").iterdir()] == ["own.db"]


@observes("retained_persistence")
def test_the_old_name_of_persistence(conf):
    check_retained_survives(conf, OPEN + "retained_persistence true")


@observes("log_dest log_type log_timestamp_format")
def test_subscriptions_are_logged_on_each_destination_with_the_time(conf):
    types = "log_type information\nlog_type subscribe\nlog_type unsubscribe\n"
    destinations = "log_dest stderr\nlog_dest file broker.log\nlog_dest topic\n"
    broker = conf.start(OPEN + types + destinations + "log_timestamp_format %Y-%m-%d %H:%M:%S")
    with PahoClient(conf.port, "watcher") as watcher, PahoClient(conf.port, "lamp") as lamp:
        watcher.subscribe("$SYS/broker/log/M/#")
        lamp.subscribe("hall/+", 2)
        lamp.client.unsubscribe("hall/+")
        while not (message := watcher.receive()).payload.endswith(b"lamp 2 hall/+"):
            pass
        assert message.topic == "$SYS/broker/log/M/subscribe"
        assert watcher.receive().topic == "$SYS/broker/log/M/unsubscribe"
    conf.stop()
    for log in (broker.output, Path("broker.log").read_text()):
        assert ": lamp hall/+\n" in log
        logged_at = datetime.datetime.fromisoformat(re.search(r"^(.{19}).*: lamp 2 hall/\+$", log, re.MULTILINE)[1])
        assert abs(datetime.datetime.now() - logged_at) < datetime.timedelta(hours=2)
        assert " connected " not in log


@observes("log_timestamp connection_messages")
@pytest.mark.parametrize("value", [False, True])
def test_what_a_log_line_has(conf, value):
    broker = conf.start(OPEN + f"log_timestamp {value:d}\nconnection_messages {value:d}")
    assert log_in(conf.port, "lamp").code == 0
    conf.stop()
    assert ("lamp" in broker.output) == value
    assert next(it for it in broker.output.splitlines() if conf.ready_text in it)[0].isdigit() == value


@observes("log_facility")
def test_syslog_gets_the_facility(conf):
    # The broker gets a /dev of its own, so that its /dev/log is the socket below.
    own_dev = 'touch dev/null && mount --bind /dev/null dev/null && mount --rbind dev /dev && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", own_dev, "sh"]
    os.mkdir("dev")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind("dev/log")
        syslog.settimeout(PATIENCE_S)
        conf.start(OPEN + "log_dest syslog\nlog_facility 5", launcher=launcher, wait=False)
        while conf.ready_text not in (line := syslog.recv(4096).decode()):
            pass
    assert line.startswith("<174>")  # local5.info


@observes("pid_file include_dir")
def test_an_included_file_names_the_pid_file(conf):
    os.mkdir("conf.d")
    conf.write("pid_file broker.pid", "conf.d/a.conf")
    broker = conf.start(OPEN + "include_dir conf.d")
    assert int(Path("broker.pid").read_text()) == broker.child.pid


@observes("user")
@pytest.mark.release
def test_root_becomes_the_named_user(conf):
    if os.geteuid() != 0:
        pytest.skip("it needs root")
    broker = conf.start(OPEN, user="daemon")
    assert "Uid:\t1\t1\t" in Path(f"/proc/{broker.child.pid}/status").read_text()


def test_a_removed_pre_shared_key_closes_its_client(conf, background):
    key = "ab" * 16
    Path("keys").write_text(f"lamp:{key}\nfan:{key}\n")
    broker = conf.start("psk_file keys\npassword_file passwords\nlistener {port} 127.0.0.1\npsk_hint house")
    for name in ("lamp", "fan"):
        login = ["--psk-identity", name, "--psk", key, "-u", ANN[0], "-P", ANN[1], "-i", name]
        background("mosquitto_sub", "-p", conf.port, *login, "-t", "a")
        broker.wait_for(f'client "{name}" at')
    Path("keys").write_bytes(f"\ufeff# Fans only.\r\n  fan : {key.upper()} \r\n\r\n".encode())
    broker.child.send_signal(signal.SIGHUP)
    broker.wait_for("reloaded the configuration")
    assert re.findall('closed client "(.*)".*pre-shared key was changed', broker.output) == ["lamp"]
    for version in ("-tls1_2", "-tls1_3"):
        assert handshake(conf.port, version, "-psk_identity", "fan", "-psk", key) is not None
        assert handshake(conf.port, version, "-psk_identity", "lamp", "-psk", key) is None
    broker.wait_for('there is no pre-shared key for "lamp"')


def test_an_old_tls_version_gets_advice_that_is_true(conf):
    broker = conf.start(OPEN + TLS + "tls_version tlsv1.3")
    assert handshake(conf.port, "-tls1_1", "-cipher", "ALL:@SECLEVEL=0") is None
    broker.wait_for("it has only TLS 1.1 or less, and no setting admits less than 1.2")
    assert handshake(conf.port, "-tls1_2") is None
    broker.wait_for("to admit TLS 1.2, set tls_version tlsv1.2")
    assert "allow_tls12" not in broker.output
