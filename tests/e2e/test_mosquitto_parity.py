"""One mosquitto.conf on Mosquitto and on ternmq: the same clients must get the same results."""

import shutil
from pathlib import Path

import pytest
from harness import PahoClient, ctl, free_port, run

MOSQUITTO = shutil.which("mosquitto") or "/usr/sbin/mosquitto"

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

    def compare(config, observe):
        ports = free_port(), free_port()
        text = "user root\n" + config.format(*ports)
        Path("mosquitto.conf").write_text(text)
        theirs = background(MOSQUITTO, "-c", "mosquitto.conf")
        theirs.wait_for(" running")
        expected = observe(*ports)
        theirs.stop()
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
