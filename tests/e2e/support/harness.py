"""Runs the real programs, and talks to them."""

import json
import os
import queue
import re
import shutil
import socket
import struct
import subprocess
import threading
from pathlib import Path

import paho.mqtt.client as paho

ROOT = Path(__file__).resolve().parents[3]
BIN = Path(os.environ.get("TERNMQ_BIN", ROOT / "build/release/bin")).resolve()
DAEMON = Path(os.environ.get("TERNMQ_DAEMON", BIN / "ternmq"))
# The quick run builds it without sanitizers only.
LOAD = (BIN if (BIN / "ternmq-load").exists() else ROOT / "build/release/bin") / "ternmq-load"
MOSQUITTO = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
# Only a failing test waits this long.
PATIENCE_S = int(os.environ.get("TERNMQ_PATIENCE", 120))

OPEN_PLAIN = """
[[rule]]
identities = ["anonymous"]
publish = ["#"]
subscribe = ["#"]

[[listener]]
port = 0
bind = "localhost"
transport = "plain"
allow_from = ["127.0.0.1", "::1"]
login = "anonymous"
"""

STORED = f"""{OPEN_PLAIN}
[storage]
directory = "data"
"""

NO_STORAGE = """
[storage]
enabled = false
"""

MUTUAL_TLS = """
[[listener]]
port = 0
bind = "localhost"
certificate = "server.crt"
key = "server.key"
client_ca = "ca.crt"
"""


def run(*command, check=True, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=PATIENCE_S, **options
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def ctl(*arguments, **options):
    return run(BIN / "ternmq-ctl", *arguments, **options)


def make_signer(key):
    return re.search("[0-9a-f]{64}", ctl("config", "keygen", key).stdout)[0]


def as_identity(port, name):
    """The flags with which Mosquitto's clients log in by certificate."""
    return ["-h", "localhost", "-p", port, "--cafile", "ca.crt", "--cert", f"{name}.crt", "--key", f"{name}.key"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Process:
    """A program in the background, whose output can be awaited."""

    def __init__(self, *command, **options):
        self.output = ""
        self.has_ended = False
        self.changed = threading.Condition()
        self.child = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **options,
        )
        threading.Thread(target=self.collect, daemon=True).start()

    def collect(self):
        while not self.has_ended:
            more = self.child.stdout.read1()
            with self.changed:
                self.output += more.decode("latin-1")
                self.has_ended = not more
                self.changed.notify_all()

    def wait_for(self, text, unless=None):
        def is_over():
            return text in self.output or self.has_ended or (unless and unless in self.output)

        with self.changed:
            self.changed.wait_for(is_over, PATIENCE_S)
            assert text in self.output, self.output[-3000:]

    def wait_for_line(self, text, unless=None):
        """A serial console gives its lines letter by letter."""
        self.wait_for(text, unless)
        with self.changed:
            assert not text or self.changed.wait_for(lambda: "\n" in self.output.partition(text)[2], PATIENCE_S)

    def write(self, data):
        self.child.stdin.write(data)
        self.child.stdin.flush()

    def finish(self):
        with self.changed:
            if not self.changed.wait_for(lambda: self.has_ended, PATIENCE_S):
                self.child.kill()
        return self.child.wait()

    def stop(self):
        self.child.terminate()
        return self.finish()

    def port(self, transport="plain"):
        return int(re.search(rf"listening on [\d.]+:(\d+) \({transport}\)", self.output)[1])


class PahoClient:
    """Paho, with its callbacks turned into a queue."""

    def __init__(self, port, name="", protocol=paho.MQTTv5, tls=None, login=None, will=None, transport="tcp"):
        self.events = queue.Queue()
        self.messages = queue.Queue()
        self.ends = queue.Queue()
        self.client = paho.Client(client_id=name, protocol=protocol, transport=transport, reconnect_on_failure=False)
        self.client.on_connect = lambda _client, _data, _flags, code, *_: self.events.put(getattr(code, "value", code))
        self.client.on_subscribe = lambda _client, _data, _id, codes, *_: self.events.put(
            getattr(codes[0], "value", codes[0])
        )
        self.client.on_message = lambda _client, _data, message: self.messages.put(message)
        self.client.on_disconnect = lambda _client, _data, code, *_: self.ends.put(getattr(code, "value", code))
        if tls:
            self.client.tls_set(*map(str, tls))
        if login:
            self.client.username_pw_set(*login)
        if will:
            self.client.will_set(*will)
        self.client.connect("localhost", port)
        self.client.loop_start()
        self.code = self.events.get(timeout=PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()

    def subscribe(self, topic_filter, qos=1):
        self.client.subscribe(topic_filter, qos)
        return self.events.get(timeout=PATIENCE_S)

    def publish(self, topic, payload="", qos=1, **options):
        sent = self.client.publish(topic, payload, qos, **options)
        sent.wait_for_publish(PATIENCE_S)
        assert sent.is_published()

    def receive(self):
        return self.messages.get(timeout=PATIENCE_S)

    def wait_until_closed(self):
        self.ends.get(timeout=PATIENCE_S)

    def ask(self, topic, request):
        self.client.publish(topic, request)
        return json.loads(self.receive().payload)


def packet(first_byte, body=b""):
    header, size = bytes([first_byte]), len(body)
    while size >= 128:
        header, size = header + bytes([size % 128 + 128]), size // 128
    return header + bytes([size]) + body


def text(value):
    return len(value.encode()).to_bytes(2, "big") + value.encode()


def connect_packet(name, keep_alive_s=0, will_topic=None, clean=True):
    flags, will = (4, text(will_topic) + text("gone")) if will_topic else (0, b"")
    return packet(
        0x10, text("MQTT") + bytes([4, flags | clean << 1]) + keep_alive_s.to_bytes(2, "big") + text(name) + will
    )


def publish_packet(topic, payload, packet_id=0, retain=False):
    identifier = packet_id.to_bytes(2, "big") if packet_id else b""
    return packet(0x30 | len(identifier) | retain, text(topic) + identifier + payload)


CONNACK = b"\x20\x02\x00\x00"


class RawClient:
    """MQTT 3.1.1 on a blocking socket, for floods and for clients that misbehave."""

    def __init__(self, port, name, host="127.0.0.1", source="", **connect_options):
        self.socket = socket.create_connection((host, port), PATIENCE_S, (source, 0))
        self.stream = self.socket.makefile("rb")
        self.socket.sendall(connect_packet(name, **connect_options))
        assert self.stream.read(4) in (CONNACK, b"\x20\x02\x01\x00")

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.stream.close()
        self.socket.close()

    def subscribe(self, topic_filter, qos=0):
        self.socket.sendall(packet(0x82, b"\0\1" + text(topic_filter) + bytes([qos])))
        assert self.read() == (0x90, bytes([0, 1, qos]))
        return self

    def read(self):
        first_byte, size = self.stream.read(1)[0], 0
        for shift in range(0, 28, 7):
            digit = self.stream.read(1)[0]
            size |= (digit & 127) << shift
            if digit < 128:
                break
        return first_byte, self.stream.read(size)

    def read_message(self):
        """Acknowledges QoS 1, skips other packets, and returns the topic and the payload."""
        first_byte, body = self.read()
        while first_byte >> 4 != 3:
            first_byte, body = self.read()
        topic_end = 2 + int.from_bytes(body[:2], "big")
        if first_byte & 2:
            self.socket.sendall(packet(0x40, body[topic_end : topic_end + 2]))
        return body[2:topic_end].decode(), body[topic_end + (first_byte & 2) :]
