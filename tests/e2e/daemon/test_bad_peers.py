"""Peers that misbehave, against 64 MiB on both platforms, while two good clients must lose nothing."""

import concurrent.futures
import contextlib
import http.client
import itertools
import re
import signal
import socket
import ssl
import struct
import threading
import time
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from guests import PLAIN_PORT, TLS_PORT, poll
from harness import OPEN_PLAIN, PATIENCE_S, RawClient, connect_packet, packet, publish_packet, text
from tap import CLIENTS, FAR, GUEST, HOST

pytestmark = pytest.mark.release

MIB = 1 << 20
METRICS_PORT = 9100
SETTINGS = f"""
[[listener]]
port = {METRICS_PORT}
protocol = "http"
transport = "plain"
allow_from = ["{CLIENTS}"]
[limits]
pending_logins_max = 256
"""


def metric(name):
    with contextlib.closing(http.client.HTTPConnection(GUEST, METRICS_PORT, PATIENCE_S, (HOST, 0))) as server:
        server.request("GET", "/metrics")
        return sum(map(float, re.findall(rf"(?m)^ternmq_{name}\b\S* (\S+)$", server.getresponse().read().decode())))


def peak_bytes_of(daemon):
    """Without its code and libraries."""
    kib = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{daemon.child.pid}/status").read_text()))
    return (int(kib["VmHWM"]) - int(kib["RssFile"])) * 1024


@contextlib.contextmanager
def good_clients(keep_alive_s=0):
    """They pass numbered messages at QoS 1 from before the block until after it."""
    reader = RawClient(PLAIN_PORT, "good-reader", GUEST, HOST, keep_alive_s=keep_alive_s).subscribe("good", 1)
    writer = RawClient(PLAIN_PORT, "good-writer", GUEST, HOST, keep_alive_s=keep_alive_s)
    ended = threading.Event()

    def pass_messages():
        for number in itertools.count():
            is_last = ended.wait(0.002)
            writer.socket.sendall(publish_packet("good", b"%200d" % number, 1))
            assert writer.read() == (0x40, b"\0\1")
            assert int(reader.read_message()[1]) == number
            if is_last:
                return

    with concurrent.futures.ThreadPoolExecutor() as pool:
        passing = pool.submit(pass_messages)
        try:
            yield
        finally:
            ended.set()
        passing.result()


class Peers:
    """Their connections stay open, as far as they are concerned, until they all leave."""

    def __init__(self):
        self.sockets = []
        self.readers = []

    def open(self, port=PLAIN_PORT):
        peer = socket.socket()
        self.sockets.append(peer)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.bind((FAR, 0))
        peer.setblocking(False)
        peer.connect_ex((GUEST, port))  # A refusal may be silence.
        peer.settimeout(PATIENCE_S)
        return peer

    def log_in(self, topic_filter=None, qos=0):
        peer = self.open()
        self.send(peer, connect_packet(f"bad-{len(self.sockets)}"))
        if topic_filter:
            self.send(peer, packet(0x82, b"\0\1" + text(topic_filter) + bytes([qos])))
        with contextlib.suppress(ConnectionError):
            peer.recv(9 if topic_filter else 4, socket.MSG_WAITALL)
        return peer

    @staticmethod
    def send(peer, data):
        """False once the broker has closed the connection."""
        with contextlib.suppress(ConnectionError):
            peer.sendall(data)
            return True
        return False

    def drain(self, peer):
        def read_on():
            with contextlib.suppress(OSError):
                while peer.recv(MIB):
                    pass

        self.readers.append(threading.Thread(target=read_on, daemon=True))
        self.readers[-1].start()
        return peer

    def leave(self):
        for peer in self.sockets:
            with contextlib.suppress(OSError):
                peer.shutdown(socket.SHUT_RD)
        # A thread that still waits on a socket keeps it open.
        for reader in self.readers:
            reader.join(PATIENCE_S)
        for peer in self.sockets:
            peer.close()


def start_of_publish(size):
    return b"\x30" + bytes(size >> shift & 127 | (128 if shift < 21 else 0) for shift in (0, 7, 14, 21)) + text("bad")


def never_connect(peers, broker):
    for _ in range(900):
        peers.open()
    broker.wait_for("others have not logged in yet")
    RawClient(PLAIN_PORT, "newcomer", GUEST, HOST)


def trickle(peers, broker):
    """Together they hold 100 MiB of packets that never end."""
    slow = [peers.log_in() for _ in range(400)]
    for peer in slow:
        peers.send(peer, start_of_publish(MIB) + bytes(256 << 10))
    poll(lambda: [peers.send(peer, b"x") for peer in slow], lambda alive: sum(alive) < 300)
    broker.wait_for("memory is short")


def never_read(peers, broker):
    for number in range(100):
        peers.log_in(f"bad/{number}", 1)
    writer = peers.drain(peers.log_in())
    for number in range(4000):
        peers.send(writer, publish_packet(f"bad/{number % 100}", bytes(50_000), 1))
    # Whether they are closed as stuck, or end at their share, depends on the writer's pace.
    poll(lambda: metric("shed_connections_total") + metric("overrun_sessions_total"), lambda it: it > 0)


def flood_pings(peers, broker):
    for peer in [peers.log_in() for _ in range(4)]:
        peers.send(peer, packet(0xC0) * 16 * MIB)
    broker.wait_for("does not read the replies")


def flood_key_updates(peers, broker):
    """Python cannot send one, so the records are sealed here, with the secret that its key log gives."""
    context = ssl.create_default_context(cafile="ca.crt")
    context.load_cert_chain("dashboard.crt", "dashboard.key")
    context.check_hostname, context.keylog_filename = False, "keys.log"
    peer = context.wrap_socket(socket.create_connection((GUEST, TLS_PORT), PATIENCE_S, (FAR, 0)))
    digest, key_bytes = (hashes.SHA384(), 32) if "256_GCM" in peer.cipher()[0] else (hashes.SHA256(), 16)
    secret = bytes.fromhex(re.search(r"CLIENT_TRAFFIC_SECRET_0 \w+ (\w+)", Path("keys.log").read_text())[1])

    def expand(label, size):
        return HKDFExpand(digest, size, struct.pack(">HB", size, 6 + len(label)) + b"tls13 " + label + b"\0").derive(
            secret
        )

    records, header = b"", b"\x17\3\3\0\x16"
    for _ in range(2000):
        records += header + AESGCM(expand(b"key", key_bytes)).encrypt(expand(b"iv", 12), b"\x18\0\0\1\1\x16", header)
        secret = expand(b"traffic upd", digest.digest_size)
    peers.sockets.append(raw := socket.socket(fileno=peer.detach()))
    peers.send(raw, records)
    broker.wait_for("floods the broker with TLS KeyUpdates")


def announce_256_mb(peers, broker):
    for _ in range(8):
        peer = peers.log_in()
        peers.send(peer, start_of_publish(256 * MIB - 1) + bytes(16 * MIB))
    broker.wait_for("a packet is larger than the limit")


def use_up_packet_ids(peers, broker):
    """Some never release what they send at QoS 2, and one never acknowledges what it gets."""
    peers.drain(peers.log_in("bad", 1))
    unreleased = b"".join(packet(0x34, text("bad") + it.to_bytes(2, "big")) for it in range(1, 65536))
    for _ in range(4):
        peers.send(peers.drain(peers.log_in()), unreleased)
    poll(lambda: metric("received_messages_total"), lambda it: it > 65535)


def churn_deep_filters(peers, broker):
    def is_granted(peer, round_, number):
        deep = f"{round_}-{number}" + "/a" * 120
        peers.send(peer, publish_packet(deep, b"x") + packet(0x82, b"\0\1" + text(deep) + b"\0"))
        with contextlib.suppress(ConnectionError):
            if peer.recv(5) == b"\x90\3\0\1\0":
                return number % 3 != 0 or (peers.send(peer, packet(0xA2, b"\0\1" + text(deep))) and peer.recv(4))
        return False

    for round_ in range(3):
        peer = peers.log_in()
        assert not all(is_granted(peer, round_, number) for number in range(3000))


@pytest.mark.parametrize(
    "misbehave",
    [
        never_connect,
        trickle,
        never_read,
        flood_pings,
        flood_key_updates,
        announce_256_mb,
        use_up_packet_ids,
        churn_deep_filters,
    ],
)
def test_bad_peers_cost_good_clients_nothing_and_memory_returns(either, misbehave):
    broker, peers = either(SETTINGS), Peers()
    with good_clients():
        baseline = metric("memory_budget_used_bytes")
        assert baseline > 0
        try:
            misbehave(peers, broker)
        finally:
            peers.leave()
        # Pools keep some blocks, and tables their size.
        poll(lambda: metric("memory_budget_used_bytes"), lambda it: it < baseline + 8 * MIB)
    if not either.is_guest:  # The guest has no more, and would have failed.
        assert peak_bytes_of(broker) < 64 * MIB


@pytest.mark.parametrize("loop", ["io_uring", "asio"])
def test_the_receive_buffers_of_many_shards_fit_the_smallest_budget(serve, loop):
    broker = serve(f"{OPEN_PLAIN}\n[limits]\nmemory_bytes_max = {32 * MIB}", "--event-loop", loop, "--shards", 16)
    writers = [RawClient(broker.port(), f"writer-{it}") for it in range(64)]
    for writer in writers:
        writer.socket.sendall(publish_packet("unheard", bytes(1000)) * 4000 + publish_packet("unheard", b"last", 1))
    assert [it.read() for it in writers] == [(0x40, b"\0\1")] * len(writers)
    assert peak_bytes_of(broker) < 32 * MIB


def test_stops_of_two_seconds_drop_nobody_whose_keep_alive_is_shorter(either):
    broker = either(SETTINGS)
    with good_clients(keep_alive_s=1):
        for _ in range(2):
            broker.child.send_signal(signal.SIGSTOP)
            time.sleep(2)  # This is the fault, not a wait.
            broker.child.send_signal(signal.SIGCONT)
            received = metric("received_messages_total")
            poll(lambda: metric("received_messages_total"), lambda it, before=received: it > before + 10)
    assert metric("stalls_total") > 0
