"""Packs configurations for the unikernel, and watches a guest through QEMU."""

import ctypes
import json
import os
import re
import socket
import struct
import time
from pathlib import Path

import qemu
from harness import BIN, PATIENCE_S, PahoClient, as_identity, ctl, run

KERNEL = BIN.parent / "ternmq.kernel"
ARM_KERNEL = BIN.parent / "aarch64/ternmq.kernel"
TEMPLATE = BIN.parent / "ternmq-template.iso"
PLAIN_PORT, TLS_PORT = 1883, 8883
READY = "TERNMQ READY"
HALTED = "Halted."


def guest_config(clients=qemu.USER_NETWORK_CLIENTS, more=""):
    return f"""
{more}
[[rule]]
identities = ["anonymous"]
publish = ["#"]
subscribe = ["#"]

[[listener]]
port = {PLAIN_PORT}
transport = "plain"
allow_from = ["{clients}"]
login = "anonymous"

[[listener]]
port = {TLS_PORT}
certificate = "server.crt"
key = "server.key"
client_ca = "ca.crt"
"""


def pack(config, *flags, out="guest.blob"):
    Path("guest.toml").write_text(config)
    ctl("config", "pack", "guest.toml", "-o", out, *flags)
    return Path(out)


def pack_iso(config, *flags):
    return pack(config, "--iso", TEMPLATE, *flags, out="guest.iso")


def direct(*flags, more="", arm=False, qboot=True, **options):
    """The flags that boot the kernel with the usual configuration."""
    blob = pack(guest_config(more=more), *flags)
    return qemu.direct_boot(ARM_KERNEL if arm else KERNEL, blob, qboot=qboot and not arm, **options)


def machine_with(firmware):
    """The least on which it boots the ISO."""
    return {"seabios": {"memory_mib": 64}, "ovmf": {"memory_mib": 128}, "aavmf": {"memory_mib": 256, "arm": True}}[
        firmware
    ]


def screen_for(firmware):
    return ["-device", "ramfb"] if firmware == "aavmf" else ["-vga", "std"]


def expect_service(guest):
    """A device publishes over mutual TLS, and a plain client reads it."""
    tls = as_identity(guest.monitor.forwarded_port(TLS_PORT), "sensor")
    run("mosquitto_pub", *tls, "-q", 1, "-r", "-t", "devices/sensor/t", "-m", "21.5")
    with PahoClient(guest.monitor.forwarded_port(PLAIN_PORT)) as reader:
        reader.subscribe("devices/#")
        assert reader.receive().payload == b"21.5"


def press(guest, *keys):
    for key in keys:
        guest.monitor.ask("send-key", keys=[{"type": "qcode", "data": key}], **{"hold-time": 10})


def choose_in_menu(guest, key):
    """The menu is on the serial port under every firmware."""
    guest.wait_for("Diagnose this machine")
    guest.write(key.encode())


def kill(guest):
    guest.child.kill()
    guest.finish()


def poll(look, is_awaited):
    """For what gives no event."""
    deadline = time.monotonic() + PATIENCE_S
    while not is_awaited(seen := look()):
        assert time.monotonic() < deadline, seen
        time.sleep(0.005)
    return seen


def lengthen_listening_queue(pid, descriptor):
    """QEMU's has one place, so on a busy machine a few clients that come together back off for a minute."""
    pidfd_getfd = 438
    process = os.pidfd_open(pid)
    copy = ctypes.CDLL(None).syscall(pidfd_getfd, process, descriptor, 0)
    os.close(process)
    if copy >= 0:  # It takes the right to trace QEMU.
        with socket.socket(fileno=copy) as listener:
            listener.listen(1024)


class Monitor:
    """QEMU's control socket. QEMU connects to it, so there is no waiting for it to appear."""

    def __init__(self, path="monitor.socket"):
        Path(path).unlink(missing_ok=True)
        self.server = socket.create_server(str(path), family=socket.AF_UNIX)
        self.server.settimeout(PATIENCE_S)
        self.flags = ["-qmp", f"unix:{path}"]
        self.stream = None
        self.events = []

    def read(self):
        message = json.loads(self.stream.readline())
        if "event" in message:
            self.events.append(message)
        return message

    def ask(self, command, **arguments):
        if self.stream is None:
            connection = self.server.accept()[0]
            connection.settimeout(PATIENCE_S)
            self.pid = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
            self.stream = connection.makefile("rw")
            self.ask("qmp_capabilities")
        print(json.dumps({"execute": command, "arguments": arguments}), file=self.stream, flush=True)
        while not {"return", "error"} & (message := self.read()).keys():
            pass
        assert "return" in message, message
        return message["return"]

    def wait_for_event(self, is_awaited):
        while not any(map(is_awaited, self.events)):
            self.read()

    def info(self, subject):
        return self.ask("human-monitor-command", **{"command-line": f"info {subject}"})

    def forwarded_port(self, guests_port):
        rule = rf"HOST_FORWARD\] +(\d+) +127\.0\.0\.1 +(\d+) +\S+ +{guests_port} "
        descriptor, port = map(int, re.search(rule, self.info("usernet")).groups())
        lengthen_listening_queue(self.pid, descriptor)
        return port

    def wait_until_halted_for_good(self, cpus):
        """A CPU that halts with interrupts masked never runs again."""
        interrupts_enabled = 0x200
        flags = poll(lambda: re.findall(r"RFL=(\w+).* HLT=1", self.info("registers -a")), lambda it: len(it) == cpus)
        assert [int(it, 16) & interrupts_enabled for it in flags] == [0] * cpus

    def wait_for_screen(self, text):
        poll(self.screen, lambda it: text in it)

    def screen(self):
        """The text that a user would see, with rows that were wrapped joined again."""
        self.ask("screendump", filename="screen.ppm")
        _, size, _, pixels = Path("screen.ppm").read_bytes().split(b"\n", 3)
        width, height = map(int, size.split())
        if (width, height) != (720, 400):
            rows = read_glyphs(pixels[::3], width, height)
        else:
            self.ask("pmemsave", val=0xB8000, size=4000, filename="screen.text")
            rows = re.findall(".{80}", Path("screen.text").read_bytes()[::2].decode("latin-1"), re.DOTALL)
        return "".join(row.rstrip() + "\n" if row.endswith("  ") else row for row in rows)


def read_glyphs(reds, width, height):
    font = bytes(int(it, 16) for it in re.findall("0x..", Path("/usr/share/grub/ascii.h").read_text()))
    letters = {font[code * 16 : code * 16 + 16]: chr(code) for code in range(32, 127)}
    digits = reds.translate(b"0" * 128 + b"1" * 128)

    def letter(row, column):
        starts = ((row * 16 + y) * width + column * 8 for y in range(16))
        return letters.get(bytes(int(digits[start : start + 8], 2) for start in starts), "?")

    return ["".join(letter(row, column) for column in range(min(width // 8, 128))) for row in range(height // 16)]
