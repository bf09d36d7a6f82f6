"""Mosquitto's persistence file, written by the real one, fills a new data directory."""

import lzma
import os
import shutil
import socket
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from harness import DAEMON, MOSQUITTO, PATIENCE_S, ROOT, PahoClient, RawClient, ctl, free_port, packet, run, text

DB = Path("mosquitto.db")
LARGE = os.urandom(700_000)
PING, PONG = packet(0xC0), (0xD0, b"")
# A content type, and a user property.
PROPERTIES = b"\x03" + text("text/plain") + b"\x26" + text("unit") + text("kWh")


class Client5(RawClient):
    """MQTT 5, packet by packet, with a session that outlives it."""

    def __init__(self, port, name, expiry_s=3600):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
        self.stream = self.socket.makefile("rb")
        self.send(0x10, text("MQTT") + b"\5\0\0\0\5\x11" + expiry_s.to_bytes(4, "big") + text(name))
        first_byte, body = self.read()
        assert (first_byte, body[1]) == (0x20, 0)
        self.has_session = bool(body[0])

    def send(self, first_byte, body=b""):
        self.socket.sendall(packet(first_byte, body))

    def subscribe(self, topic_filter, options=2, identifier=0):
        properties = bytes([2, 0x0B, identifier]) if identifier else b"\0"
        self.send(0x82, b"\0\1" + properties + text(topic_filter) + bytes([options]))
        assert self.read() == (0x90, bytes([0, 1, 0, options & 3]))
        return self

    def publish(self, topic, payload, qos=1, retain=False, properties=b"", packet_id=b"\0\7", releases=True):
        self.send(0x30 | qos << 1 | retain, text(topic) + packet_id + bytes([len(properties)]) + properties + payload)
        assert self.read()[0] == (0x40, 0x50)[qos - 1]
        if qos == 2 and releases:
            self.send(0x62, packet_id)
            assert self.read()[0] == 0x70

    def receive(self):
        """The first byte, the topic, the packet id, the properties and the payload. Nothing is acknowledged."""
        first_byte, body = self.read()
        assert first_byte >> 4 == 3, (first_byte, body)
        topic_end = 2 + int.from_bytes(body[:2], "big")
        id_end = topic_end + (2 if first_byte & 6 else 0)
        properties_end = id_end + 1 + body[id_end]
        topic, properties = body[2:topic_end].decode(), body[id_end + 1 : properties_end]
        return first_byte, topic, body[topic_end:id_end], properties, body[properties_end:]

    def leave(self):
        self.send(0xE0)
        self.stream.read()


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def conf(port):
    return f"user root\npersistence true\nlistener {port} 127.0.0.1\nallow_anonymous true\n"


@pytest.fixture
def mosquitto(background, conf):
    def start(more=""):
        Path("mosquitto.conf").write_text(conf + more)
        process = background(MOSQUITTO, "-c", "mosquitto.conf")
        process.wait_for(" running")
        return process

    return start


def queue_three(mosquitto, port):
    theirs = mosquitto()
    Client5(port, "away").subscribe("a").leave()
    writer = Client5(port, "writer", expiry_s=0)
    for payload in (b"1", b"2", b"3"):
        writer.publish("a", payload)
    writer.publish("state", b"on", retain=True)
    theirs.stop()


def expect_three(port):
    back = RawClient(port, "away", clean=False)
    assert [back.read_message() for _ in range(3)] == [("a", b"1"), ("a", b"2"), ("a", b"3")]
    back.socket.sendall(PING)
    assert back.read() == PONG
    assert RawClient(port, "new").subscribe("state").read_message() == ("state", b"on")
    back.reset()


def test_sessions_subscriptions_and_messages_carry_over(mosquitto, serve, conf, port):
    theirs = mosquitto()
    filters = ["/lead", "trail/", "a//b", "+/x/#", "$app/#", "é/ü"]
    away = Client5(port, "away").subscribe("meter/#", identifier=9).subscribe("own", options=1 | 4 | 8)
    for topic_filter in filters:
        away.subscribe(topic_filter, options=1)
    away.leave()
    RawClient(port, "old", clean=False).subscribe("meter/large", 1).reset()
    theirs.wait_for("Client old ")
    writer = Client5(port, "writer", expiry_s=0)
    writer.publish("meter/1", b"first", qos=2, properties=PROPERTIES)
    writer.publish("meter/large", LARGE, retain=True)
    writer.publish("meter/2", b"timed", retain=True, properties=b"\x02" + (1000).to_bytes(4, "big"))
    theirs.stop()
    before = DB.read_bytes(), DB.stat().st_mtime_ns

    ours = serve(conf, name="mosquitto.conf")
    assert 'imported "mosquitto.db": sessions=2 subscriptions=9 queued=4 retained=2' in ours.output
    assert "warning" not in ours.output
    away = Client5(port, "away")
    assert away.has_session
    first, large, timed = away.receive(), away.receive(), away.receive()
    assert (first[0], first[1], first[4]) == (0x34, "meter/1", b"first")
    assert first[3].replace(b"\x0b\x09", b"", 1) == PROPERTIES != first[3]
    assert (large[0], large[1], large[4]) == (0x32, "meter/large", LARGE)
    assert 1000 - PATIENCE_S < int.from_bytes(timed[3].replace(b"\x0b\x09", b"", 1)[1:], "big") <= 1000
    assert RawClient(port, "old", clean=False).read_message() == ("meter/large", LARGE)
    assert RawClient(port, "new").subscribe("meter/large").read_message() == ("meter/large", LARGE)

    writer = Client5(port, "writer", expiry_s=0)
    assert not writer.has_session
    away.publish("own", b"not echoed")
    writer.publish("own", b"as published", retain=True)
    assert away.receive()[::4] == (0x33, b"as published")
    for topic in ["/lead", "trail/", "a//b", "1/x/2", "$app/1", "é/ü"]:
        writer.publish(topic, b"")
        assert away.receive()[1] == topic
    assert (DB.read_bytes(), DB.stat().st_mtime_ns) == before


def test_exchanges_go_on_where_they_stood(mosquitto, serve, conf, port):
    theirs = mosquitto()
    reader, writer = Client5(port, "reader").subscribe("a"), Client5(port, "writer")
    for payload, qos in ((b"released", 2), (b"sent twice", 1), (b"sent once", 2)):
        writer.publish("a", payload, qos)
    released, qos1, qos2 = (reader.receive()[2] for _ in range(3))
    reader.send(0x50, released)
    assert reader.read() == (0x62, released)
    writer.publish("a", b"held back", qos=2, packet_id=b"\0\x2a", releases=False)
    theirs.stop()

    serve(conf, name="mosquitto.conf")
    reader, writer = Client5(port, "reader"), Client5(port, "writer")
    assert reader.read() == (0x62, released)
    assert [reader.receive()[::2] for _ in range(2)] == [(0x3A, qos1, b"sent twice"), (0x3C, qos2, b"sent once")]
    writer.publish("a", b"held back", qos=2, packet_id=b"\0\x2a")
    writer.publish("a", b"last")
    assert [reader.receive()[4] for _ in range(2)] == [b"held back", b"last"]


def chunks_of(content):
    at = 23
    while at < len(content):
        end = at + 8 + int.from_bytes(content[at + 4 : at + 8], "big")
        yield int.from_bytes(content[at : at + 4], "big"), content[at + 8 : end]
        at = end


def rewrite(change, version=6):
    """`change` gets each chunk's type and body, and returns its new body."""
    content = DB.read_bytes()
    chunks = [(kind, change(kind, body)) for kind, body in chunks_of(content)]
    body = b"".join(kind.to_bytes(4, "big") + len(it).to_bytes(4, "big") + it for kind, it in chunks)
    DB.write_bytes(content[:19] + version.to_bytes(4, "big") + body)


def test_format_5_is_read_as_mosquitto_reads_it(mosquitto, serve, conf, port):
    queue_three(mosquitto, port)
    rewrite(lambda kind, body: body[:16] + body[24:] if kind == 6 else body, version=5)
    old = DB.read_bytes()
    theirs = mosquitto()
    expect_three(port)
    theirs.stop()
    DB.write_bytes(old)
    serve(conf, name="mosquitto.conf")
    expect_three(port)


@pytest.mark.parametrize(("kind", "at", "counts"), [(6, 0, "sessions=0"), (2, 8, "queued=0 retained=0 expired=4")])
def test_what_has_expired_stays_behind(mosquitto, serve, conf, port, kind, at, counts):
    queue_three(mosquitto, port)
    past = int(time.time() - 5).to_bytes(8, "little")
    rewrite(lambda its_kind, body: body[:at] + past + body[at + 8 :] if its_kind == kind else body)
    ours = serve(conf, name="mosquitto.conf")
    assert counts in ours.output, ours.output
    back = Client5(port, "away")
    back.socket.sendall(PING)
    assert (back.has_session, back.read()) == (kind != 6, PONG)


def test_it_is_imported_once(mosquitto, serve, conf, port):
    queue_three(mosquitto, port)
    first = serve(conf, name="mosquitto.conf")
    first.child.terminate()
    first.finish()
    second = serve(conf, name="mosquitto.conf")
    expect_three(port)
    second.stop()
    assert "imported" not in second.output + serve(conf, name="mosquitto.conf").output
    back = Client5(port, "away")
    back.socket.sendall(PING)
    assert (back.has_session, back.read()) == (True, PONG)


def test_what_mosquitto_stored_after_a_way_back_is_not_passed_over_in_silence(mosquitto, serve, conf, port):
    queue_three(mosquitto, port)
    for _ in range(2):
        ours = serve(conf, name="mosquitto.conf")
        ours.stop()
        assert "is newer" not in ours.output
    theirs = mosquitto()
    Client5(port, "writer", expiry_s=0).publish("a", b"4")
    theirs.stop()
    assert '"mosquitto.db" is newer than the data directory' in serve(conf, name="mosquitto.conf").output


def test_a_bad_file_stops_the_start_until_it_is_mended_or_gone(mosquitto, serve, conf, port):
    queue_three(mosquitto, port)
    sound = DB.read_bytes()
    for content, cause in (
        (sound[:-3], "cut short"),
        (sound[:22] + b"\7" + sound[23:], "has the format 7"),
        (sound[:22] + b"\4" + sound[23:], "old format 4"),
        (b"SQLite format 3\0" * 9, "is not the database of Mosquitto's plugin"),
        (b"mosquitto.conf\n" * 9, "not Mosquitto's persistence file"),
    ):
        DB.write_bytes(content)
        done = run(DAEMON, "-c", "mosquitto.conf", check=False)
        assert done.returncode == 1
        assert all(it in done.stderr for it in ('"mosquitto.db" cannot be imported', cause, "move it away"))
    DB.write_bytes(sound)
    ours = serve(conf, name="mosquitto.conf")
    expect_three(port)
    ours.stop()
    assert "nothing to import" in serve(conf + "persistence_file gone.db", name="mosquitto.conf").output


@pytest.mark.parametrize(("topic", "shown"), [(b"caf\xe9!", r'"caf\xe9!"'), (b"caf#!", '"caf#!"')])
def test_a_topic_that_mqtt_forbids_is_skipped_and_named(mosquitto, serve, conf, port, topic, shown):
    queue_three(mosquitto, port)
    theirs = mosquitto()
    Client5(port, "writer", expiry_s=0).publish("cafe!", b"open", retain=True)
    theirs.stop()
    DB.write_bytes(DB.read_bytes().replace(b"cafe!", topic))
    assert shown in serve(conf, name="mosquitto.conf").output
    expect_three(port)


SQLITE_PLUGIN = "persistence_location state\nglobal_plugin /usr/lib/mosquitto_persist_sqlite.so\n"


def open_mosquittos_database(folder, port):
    """One that Mosquitto 2.1 wrote, with the session "away" moved to this port and this hour."""
    os.mkdir(folder)
    file = Path(folder, "mosquitto.sqlite3")
    file.write_bytes(lzma.decompress((ROOT / "tests/config/golden/mosquitto-2.1.sqlite3.xz").read_bytes()))
    database = sqlite3.connect(file, isolation_level=None)
    database.execute("UPDATE clients SET listener_port = ?, session_expiry_time = unixepoch() + 3600", [port])
    return closing(database)


def test_the_wills_in_the_sqlite_plugins_database_are_published(serve, conf, port):
    with open_mosquittos_database("state", port) as database:
        database.execute("UPDATE clients SET will_delay_interval = 1")
        for client in ("away", "without a session"):
            database.execute("INSERT INTO wills VALUES (?, x'30', ?, 1, 1, 1, NULL)", [client, f"gone/{client}"])
    serve(conf.replace("persistence true\n", SQLITE_PLUGIN), name="mosquitto.conf")
    watcher = RawClient(port, "new").subscribe("gone/#")
    assert {watcher.read_message() for _ in range(2)} == {("gone/without a session", b"0"), ("gone/away", b"0")}


@pytest.mark.parametrize("has_crashed", [False, True])
def test_the_sqlite_plugins_database_is_imported_and_left_untouched(serve, conf, port, has_crashed):
    with open_mosquittos_database("live", port) as database:
        database.execute("INSERT INTO subscriptions VALUES ('away', '$share/pool/jobs', 1, 0)")
        if has_crashed:  # These changes are only in the write-ahead log.
            shutil.copytree("live", "state")
    if not has_crashed:
        os.rename("live", "state")

    def files():
        return {it.name: (it.read_bytes(), it.stat().st_mtime_ns) for it in Path("state").glob("*") if it.is_file()}

    before = files()
    ours = serve(conf.replace("persistence true\n", SQLITE_PLUGIN), name="mosquitto.conf")
    assert "sessions=1 subscriptions=2 queued=3 retained=1" in ours.output
    assert "warning" not in ours.output
    away = Client5(port, "away")
    first_byte, topic, _, properties, payload = away.receive()
    assert (first_byte, topic, payload) == (0x34, "a", b"1")
    assert properties.replace(b"\x0b\x09", b"", 1) == PROPERTIES != properties
    assert [away.receive()[4] for _ in range(2)] == [b"2", b"3"]
    Client5(port, "writer", expiry_s=0).publish("jobs", b"shared")
    assert away.receive()[4] == b"shared"
    assert RawClient(port, "new").subscribe("state").read_message() == ("state", b"on")
    ours.stop()
    assert files() == before


def test_an_imported_toml_finds_the_sessions(mosquitto, serve, port):
    queue_three(mosquitto, port)
    ctl("config", "import", "mosquitto.conf", "-o", "ternmq.toml")
    serve(Path("ternmq.toml").read_text())
    expect_three(port)


def test_under_toml_a_session_goes_to_its_identity_on_an_encrypted_disk(mosquitto, serve, port):
    tls_port = free_port()
    theirs = mosquitto(
        f"listener {tls_port} localhost\ncafile ca.crt\ncertfile server.crt\nkeyfile server.key\n"
        "require_certificate true\nuse_identity_as_username true\n"
    )
    login = ["-h", "localhost", "-p", tls_port, "--cafile", "ca.crt", "--cert", "sensor.crt", "--key", "sensor.key"]
    session = ["mosquitto_sub", *login, "-c", "-i", "boiler", "-q", 1]
    run(*session, "-t", "devices/sensor/cmd/#", "-E")
    with PahoClient(port) as writer:
        writer.publish("devices/sensor/cmd/heat", "a secret")
    theirs.stop()
    ctl("disk", "key", "disk.key")
    serve(
        '[storage]\ndirectory = "data"\nkey_file = "disk.key"\nimport_file = "mosquitto.db"\n'
        f'[[listener]]\nport = {port}\ntransport = "plain"\nallow_from = "127.0.0.1"\nlogin = "anonymous"\n'
        f'[[listener]]\nport = {tls_port}\ncertificate = "server.crt"\nkey = "server.key"\nclient_ca = "ca.crt"\n'
    )
    assert not any(b"a secret" in it.read_bytes() for it in Path("data").iterdir())
    assert run(*session, "-t", "devices/sensor/cmd/other", "-C", 1).stdout == "a secret\n"
