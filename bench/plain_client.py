"""As much of an MQTT client as the storage benchmark needs, on plain sockets."""

import contextlib
import socket
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from places import LOOPBACK

PATIENCE_S = 600
DISCONNECT = b"\xe0\0"


def packet(first_byte: int, *texts: str, lead: bytes = b"", rest: bytes = b"") -> bytes:
    body = lead + b"".join(len(it).to_bytes(2, "big") + it.encode() for it in texts) + rest
    head, size = [first_byte], len(body)
    while size > 127:
        head.append(size % 128 + 128)
        size //= 128
    return bytes([*head, size]) + body


def connect_packet(name: str, *, clean: bool = False) -> bytes:
    return packet(0x10, name, lead=b"\0\4MQTT\4" + bytes([2 * clean, 0, 0]))


def connect5_packet(name: str, expiry_s: int) -> bytes:
    return packet(0x10, name, lead=b"\0\4MQTT\5\0\0\0\5\x11" + expiry_s.to_bytes(4, "big"))


def subscribe_packet(topic_filter: str, qos: int = 1) -> bytes:
    return packet(0x82, topic_filter, lead=b"\0\1", rest=bytes([qos]))


def publish_packet(topic: str, payload: bytes, *, retain: bool = False) -> bytes:
    return packet(0x32 + retain, topic, rest=b"\0\1" + payload)


@contextlib.contextmanager
def connected(port: int, request: bytes) -> Iterator[tuple[socket.socket, BinaryIO]]:
    with socket.create_connection((LOOPBACK, port), PATIENCE_S) as client, client.makefile("rb") as stream:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.sendall(request)
        yield client, stream


def read_packet(stream: BinaryIO) -> tuple[int, bytes]:
    first_byte, size, shift = stream.read(1)[0], 0, 0
    while (byte := stream.read(1)[0]) > 127:
        size, shift = size + (byte - 128 << shift), shift + 7
    return first_byte, stream.read(size + (byte << shift))


def visit_all(port: int, requests: Iterable[bytes]) -> None:
    """Each request gets a connection of its own."""
    remaining = iter(requests)
    while batch := [it for _, it in zip(range(200), remaining, strict=False)]:
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(socket.create_connection((LOOPBACK, port), PATIENCE_S)) for _ in batch]
            for request, client in zip(batch, clients, strict=True):
                client.sendall(request + DISCONNECT)
            for client in clients:
                while client.recv(64):  # The broker closes first, so that TIME_WAIT does not use up our ports.
                    pass


def leave_sessions(port: int, count: int, topic_filter: str = "devices/{}/cmd", qos: int = 1) -> None:
    visit_all(
        port, (connect_packet(f"device-{it}") + subscribe_packet(topic_filter.format(it), qos) for it in range(count))
    )


def publish_all(port: int, packets: list[bytes], login: bytes = connect_packet("source", clean=True)) -> None:
    """Sends batches of 1,000, with at most two batches in flight."""
    with connected(port, login) as (client, stream):
        read_packet(stream)
        owed = 0
        for first in range(0, len(packets) + 1000, 1000):
            batch = packets[first : first + 1000]
            client.sendall(b"".join(batch))
            if stream.read(4 * owed) != b"\x40\2\0\1" * owed:
                raise SystemExit("a message was refused")
            owed = len(batch)


def publish_all_at_qos2(port: int, topics: list[str], payload: bytes) -> None:
    with connected(port, connect_packet("source")) as (client, stream):
        stream.read(4)
        for first in range(0, len(topics), 500):
            batch = {number.to_bytes(2, "big"): it for number, it in enumerate(topics[first : first + 500], 1)}
            client.sendall(b"".join(packet(0x34, it, rest=number + payload) for number, it in batch.items()))
            stream.read(4 * len(batch))
            client.sendall(b"".join(b"\x62\2" + it for it in batch))
            if stream.read(4 * len(batch)) != b"".join(b"\x70\2" + it for it in batch):
                raise SystemExit("a message was refused")


def receive(client: socket.socket, stream: BinaryIO, count: int) -> None:
    """Completes the exchanges of so many messages, at QoS 1 or 2."""
    while count > 0:
        first_byte, body = read_packet(stream)
        if first_byte == 0x62:
            client.sendall(b"\x70\2" + body)
            count -= 1
        elif first_byte >> 4 == 3 and first_byte & 6:
            after_topic = 2 + int.from_bytes(body[:2], "big")
            client.sendall(bytes([0x40 if first_byte & 2 else 0x50, 2]) + body[after_topic : after_topic + 2])
            count -= 1 if first_byte & 2 else 0


def fetch(port: int, name: str, count: int) -> None:
    with connected(port, connect_packet(name)) as (client, stream):
        receive(client, stream, count)
        client.sendall(DISCONNECT)
        stream.read()
