"""Runs a mosquitto.conf on ternmq or on Mosquitto, and plays the other broker of a bridge."""

import os
import re
import socket
import subprocess
from pathlib import Path

import pytest
from harness import DAEMON, MOSQUITTO, PATIENCE_S, RawClient, free_port, packet, text

# To compare with Mosquitto 2.1, put its build first in PATH, and name its plugins' folder in MOSQUITTO_PLUGINS.
PLUGINS = Path(os.environ.get("MOSQUITTO_PLUGINS", "/usr/lib"))
MOSQUITTO_RELEASE = re.search(r"\d[\d.]+", subprocess.run([MOSQUITTO, "-h"], capture_output=True, text=True).stdout)[0]
MOSQUITTO_VERSION = MOSQUITTO_RELEASE.rpartition(".")[0]
OPEN = "listener {port} 127.0.0.1\nallow_anonymous true\n"
PING = packet(0xC0)

# The options that some test says it observes.
OBSERVED = set()


def observes(options, since="2.0"):
    """Runs the test on ternmq, and on Mosquitto if the installed one is of that version or later."""
    OBSERVED.update(options.split())
    programs = ["ternmq", "mosquitto"] if since and since <= MOSQUITTO_VERSION else ["ternmq"]
    return pytest.mark.parametrize("conf", [(it, options) for it in programs], ids=programs, indirect=True)


def plugin(name):
    """ternmq needs only the file's name."""
    file_name = f"mosquitto_{name}.so"
    return next(PLUGINS.glob(f"*/{file_name}"), file_name)


class ConfBroker:
    """In a file's text, {port} and {other} stand for two free ports."""

    def __init__(self, program, background):
        self.is_ours, self.background = program == "ternmq", background
        self.version = "ternmq" if self.is_ours else MOSQUITTO_VERSION
        self.port, self.other = free_port(), free_port()
        self.process = None
        self.texts = ""

    def write(self, settings, name="mosquitto.conf"):
        self.texts += f"\n{settings}"
        Path(name).write_text(settings.replace("{port}", str(self.port)).replace("{other}", str(self.other)) + "\n")

    def start(self, settings, *flags, user="root", wait=True, launcher=(), **options):
        self.write(f"user {user}\n{settings}")
        program = [DAEMON, "--shards", 2] if self.is_ours else [MOSQUITTO]
        self.process = self.background(*launcher, *program, "-c", "mosquitto.conf", *flags, **options)
        if wait:
            self.process.wait_for(self.ready_text)
        return self.process

    @property
    def ready_text(self):
        return "is ready" if self.is_ours else f"{MOSQUITTO_RELEASE} running"

    def stop(self):
        if process := self.process:
            self.process = None
            assert process.stop() == 0 or not self.is_ours, process.output[-5000:]


def properties_in(data):
    """MQTT 5 properties that are numbers, by their identifiers, and the bytes after them."""
    sizes = {0x11: 4, 0x13: 2, 0x21: 2, 0x22: 2, 0x23: 2, 0x24: 1, 0x25: 1, 0x27: 4, 0x28: 1, 0x29: 1, 0x2A: 1}
    block, found = data[1 : 1 + data[0]], {}
    while block:
        size = sizes.get(block[0]) or 2 + int.from_bytes(block[1:3], "big")
        found[block[0]] = int.from_bytes(block[1 : 1 + size], "big") if block[0] in sizes else block[3 : 1 + size]
        block = block[1 + size :]
    return found, data[1 + data[0] :]


def take_text(data):
    end = 2 + int.from_bytes(data[:2], "big")
    return data[2:end].decode(), data[end:]


class Peer(RawClient):
    """Either end of a connection, packet by packet."""

    def __init__(self, connected):
        self.socket = connected
        self.socket.settimeout(PATIENCE_S)
        self.stream = connected.makefile("rb")

    def send(self, first_byte, body=b""):
        self.socket.sendall(packet(first_byte, body))

    def is_closed(self):
        """Skips what comes before the end."""
        try:
            return self.stream.read() is not None
        except ConnectionError:
            return True

    def close(self):
        self.stream.close()
        self.socket.close()


def log_in(
    port, name="client", level=4, properties=b"", keep_alive_s=0, flags=2, host="127.0.0.1", source="", first_byte=0x10
):
    """The peer's `code` is that of the CONNACK, or None if the broker closed the connection without one."""
    peer = Peer(socket.create_connection((host, port), PATIENCE_S, (source, 0)))
    head = text("MQIsdp" if level == 3 else "MQTT") + bytes([level, flags]) + keep_alive_s.to_bytes(2, "big")
    try:
        peer.send(first_byte, head + (bytes([len(properties)]) + properties if level == 5 else b"") + text(name))
        _, body = peer.read()
    except (IndexError, ConnectionError):
        peer.code = None
        return peer
    peer.has_session, peer.code = bool(body[0]), body[1]
    peer.properties = properties_in(body[2:])[0] if level == 5 and len(body) > 2 else {}
    return peer


class FarBroker:
    """Takes a bridge's connections."""

    def __init__(self, port=0):
        self.server = socket.create_server(("127.0.0.1", port))
        self.server.settimeout(PATIENCE_S)
        self.port = self.server.getsockname()[1]

    def bridge(self, more="topic # out 1"):
        return f"connection up\naddress 127.0.0.1:{self.port}\nnotifications false\nrestart_timeout 1\n{more}\n"

    def accept(self, code=0, properties=b"", wrap=lambda it: it):
        """Reads the CONNECT into the peer's attributes, and answers it. A connection without one is skipped."""
        while True:
            connected, (source, _) = self.server.accept()
            peer = Peer(wrap(connected))
            if peer.stream.peek(1):
                break
        _, rest = take_text(peer.read()[1])
        peer.source, peer.level, peer.flags, peer.keep_alive_s = source, *rest[:2], int.from_bytes(rest[2:4], "big")
        peer.properties, rest = properties_in(rest[4:]) if peer.level == 5 else ({}, rest[4:])
        peer.client_id, rest = take_text(rest)
        rest = rest[1:] if peer.level == 5 and peer.flags & 4 else rest
        peer.texts = []
        while rest:
            field, rest = take_text(rest)
            peer.texts.append(field)
        has_properties = peer.level == 5 and code != 1
        peer.send(0x20, bytes([0, code]) + (bytes([len(properties)]) + properties if has_properties else b""))
        return peer


def next_of(peer, packet_type):
    """The next packet of that type. Pings on the way are answered."""
    while (found := peer.read())[0] >> 4 != packet_type:
        if found[0] == 0xC0:
            peer.send(0xD0)
    return found
