"""One mosquitto.conf on Mosquitto and on ternmq: the same clients must get the same results."""

import queue
import socket
from pathlib import Path

import paho.mqtt.client as paho
import pytest
from harness import MOSQUITTO, PATIENCE_S, PahoClient, ctl, free_port, run

TLS_SETTINGS = "cafile ca.crt\ncertfile server.crt\nkeyfile server.key\nrequire_certificate true\n"

ACL = """
topic readwrite public/#
topic deny public/closed

user ann
topic read #
topic write own/with space
topic deny secret/#
user bob
topic secret/bob
topic write both/bob
user ann
topic write both/#

pattern readwrite end
pattern write by-name/x-%u/#
pattern by-id/%c
pattern deny both/+
pattern write $app/%u
"""

TOPICS = [
    "public/a",
    "public/closed",
    "own/with space",
    "secret/bob",
    "both/bob",
    "by-name/x-ann/1",
    "by-name/x-bob",
    "by-name/x-sensor",
    "by-id/id-ann",
    "by-id/id-",
    "$app/ann",
    "$SYS/mine",
]


@pytest.fixture
def on_both(serve, background):
    """Runs `observe(port, port)` against each broker, and returns the two results."""

    def compare(config, observe, between=lambda: None):
        ports = free_port(), free_port()
        text = "user root\n" + config.format(*ports)
        Path("mosquitto.conf").write_text(text)
        theirs = background(MOSQUITTO, "-c", "mosquitto.conf")
        theirs.wait_for(" running")
        expected = observe(*ports)
        theirs.stop()
        between()
        serve(text, name="mosquitto.conf")
        return expected, observe(*ports)

    return compare


def write_passwords():
    run("mosquitto_passwd", "-c", "-b", "passwords", "ann", "pbkdf2")
    run("mosquitto_passwd", "-H", "sha512", "-b", "passwords", "bob", "sha512")
    ctl("passwd", "passwords", "cy", input="from ternmq-ctl\n")


LOGINS = [
    None,
    ("ann", "pbkdf2"),
    ("bob", "sha512"),
    ("cy", "from ternmq-ctl"),
    ("ann", "wrong"),
    ("ann", None),
    ("eve", "x"),
]


@pytest.mark.parametrize(
    "settings",
    [
        "allow_anonymous true",
        "allow_anonymous false",
        "password_file passwords",
        "password_file passwords\nallow_anonymous true",
    ],
)
def test_logins(on_both, settings):
    write_passwords()

    def codes(port, _):
        found = []
        for login in LOGINS:
            with PahoClient(port, login=login) as client:
                found.append(client.code)
        return found

    expected, actual = on_both("listener {} localhost\n" + settings, codes)
    assert actual == expected


def test_acl_decisions(on_both):
    write_passwords()
    Path("acl").write_text(ACL)

    def deliveries(plain_port, tls_port):
        clients = {"": PahoClient(plain_port, "id-")}
        clients |= {login[0]: PahoClient(plain_port, f"id-{login[0]}", login=login) for login in LOGINS[1:3]}
        clients["sensor"] = PahoClient(tls_port, "id-sensor", tls=("ca.crt", "sensor.crt", "sensor.key"))
        found = [client.subscribe(topic_filter) for client in clients.values() for topic_filter in ("#", "$app/#")]
        for writer_name, writer in clients.items():
            for topic in [*TOPICS, "end"]:
                writer.publish(topic)
            for reader_name, reader in clients.items():
                found.append((writer_name, reader_name, list(iter(lambda it=reader: it.receive().topic, "end"))))
        for client in clients.values():
            client.client.disconnect()
        return found

    expected, actual = on_both(
        "allow_anonymous true\npassword_file passwords\nacl_file acl\nlistener {} localhost\nlistener {} localhost\n"
        + TLS_SETTINGS
        + "use_identity_as_username true\n",
        deliveries,
    )
    assert actual == expected
    assert ("bob", "ann", ["both/bob", "by-name/x-bob"]) in actual


def test_a_certificate_alone_is_no_login(on_both):
    write_passwords()

    def codes(open_port, tls_port):
        tls = ("ca.crt", "sensor.crt", "sensor.key")
        with (
            PahoClient(open_port) as a,
            PahoClient(tls_port, tls=tls) as b,
            PahoClient(tls_port, tls=tls, login=LOGINS[1]) as c,
        ):
            return a.code, b.code, c.code

    expected, actual = on_both(
        "per_listener_settings true\nlistener {} localhost\nallow_anonymous true\nlistener {} localhost\n"
        "password_file passwords\n" + TLS_SETTINGS,
        codes,
    )
    assert actual == expected == (0, 0x87, 0)


def test_the_home_assistant_add_on(on_both):
    """Its layout, with a password file and an ACL in place of its plugin."""
    write_passwords()
    Path("acl").write_text("user ann\ntopic #\nuser bob\ntopic write homeassistant/#\ntopic zigbee2mqtt/#\n")

    def discovery(port, tls_port):
        will = ("zigbee2mqtt/bridge/state", "offline", 1, True)
        gateway = PahoClient(port, "z2m", paho.MQTTv311, login=LOGINS[2], will=will)
        for topic in ("homeassistant/light/1/config", "forbidden"):
            gateway.publish(topic, "{}", retain=True)
        with PahoClient(tls_port, "hass", tls=["ca.crt"], login=LOGINS[1]) as hass, PahoClient(port) as stranger:
            hass.subscribe("#")
            messages = [hass.receive()]
            gateway.client.socket().shutdown(socket.SHUT_RDWR)
            messages.append(hass.receive())
            return stranger.code, [(it.topic, it.payload, it.retain) for it in messages]

    expected, actual = on_both(
        "protocol mqtt\nlog_dest stdout\nlog_dest stderr\nlog_type error\nlog_type warning\nlog_type notice\n"
        "log_type information\nlog_timestamp_format %Y-%m-%d %H:%M:%S\npersistence true\npersistence_location ./\n"
        "max_queued_messages 8192\nallow_anonymous false\npassword_file passwords\nacl_file acl\n\n"
        "listener {} localhost\nprotocol mqtt\n\nlistener {} localhost\nprotocol mqtt\ncafile ca.crt\n"
        "certfile server.crt\nkeyfile server.key\nrequire_certificate false\n",
        discovery,
        between=Path("mosquitto.db").unlink,
    )
    assert actual == expected
    assert actual[1] == [("homeassistant/light/1/config", b"{}", True), ("zigbee2mqtt/bridge/state", b"offline", False)]


def test_debians_default_with_conf_d(on_both):
    write_passwords()
    Path("conf.d").mkdir()
    Path("conf.d/README").write_text("Any files placed in this directory that have a .conf ending will be loaded.\n")
    Path("conf.d/10-open.conf").write_text("allow_anonymous true\nmax_queued_messages 2\n")
    Path("conf.d/20-closed.conf").write_text("allow_anonymous false\npassword_file passwords\n")

    def offline_queue(port, _):
        session = ["mosquitto_sub", "-p", port, "-u", "ann", "-P", "pbkdf2", "-c", "-i", "away", "-q", 1, "-t", "a"]
        run(*session, "-E")
        with PahoClient(port, login=LOGINS[2]) as writer, PahoClient(port) as stranger:
            for payload in "12":
                writer.publish("a", payload)
        return stranger.code, Path("broker.pid").exists(), run(*session, "-C", 2).stdout

    expected, actual = on_both(
        "pid_file broker.pid\npersistence true\npersistence_location ./\nlog_dest file broker.log\nlog_dest stderr\n"
        "listener {} localhost\ninclude_dir conf.d\n",
        offline_queue,
        between=Path("mosquitto.db").unlink,
    )
    assert actual == expected == (0x87, True, "1\n2\n")


def test_each_listener_has_its_own_accounts_and_acl(on_both):
    write_passwords()
    Path("guests").write_text("topic read public/#\n")

    def deliveries(guest_port, port):
        with PahoClient(guest_port) as guest, PahoClient(port, login=LOGINS[1]) as ann, PahoClient(port) as stranger:
            guest.subscribe("#")
            guest.publish("public/from-guest")
            for topic in ("private", "public/from-ann"):
                ann.publish(topic)
            return stranger.code, guest.receive().topic

    expected, actual = on_both(
        "per_listener_settings true\nlistener {} localhost\nallow_anonymous true\nacl_file guests\n"
        "listener {} localhost\npassword_file passwords\n",
        deliveries,
    )
    assert actual == expected == (0x87, "public/from-ann")


def test_a_browser_talks_to_a_device_over_a_websocket(on_both):
    write_passwords()

    def exchange(port, websocket_port):
        events = queue.Queue()
        browser = paho.Client(client_id="browser", transport="websockets")
        browser.username_pw_set(*LOGINS[1])
        browser.on_connect = lambda client, *_: client.subscribe("lamp", 1)
        browser.on_message = lambda _client, _data, message: events.put(message.payload)
        with PahoClient(port, login=LOGINS[2]) as device:
            device.subscribe("lamp/set")
            device.publish("lamp", "x" * 70_000, retain=True)
            browser.connect("127.0.0.1", websocket_port)
            browser.loop_start()
            state = events.get(timeout=PATIENCE_S)
            browser.publish("lamp/set", "off", 1)
            command = device.receive().payload
            browser.disconnect()
        return state, command

    expected, actual = on_both(
        "password_file passwords\nlistener {} localhost\nlistener {} 127.0.0.1\nsocket_domain ipv4\n"
        "protocol websockets\n",
        exchange,
    )
    assert actual == expected == (b"x" * 70_000, b"off")


def test_a_unix_socket_shares_the_topics(on_both):
    write_passwords()

    def exchange(port, _):
        publish = ["mosquitto_pub", "--unix", "mqtt.sock", "-t", "a", "-q", 1, "-m"]
        with PahoClient(port, login=LOGINS[1]) as reader:
            reader.subscribe("a")
            refused = run(*publish, "from a stranger", check=False).returncode
            run(*publish, "from bob", "-u", "bob", "-P", "sha512")
            return refused, reader.receive().payload

    expected, actual = on_both("password_file passwords\nlistener {} localhost\nlistener 0 mqtt.sock\n", exchange)
    assert actual == expected == (5, b"from bob")
