"""Clients that keep their sessions through a broker's deaths, and know afterwards what must have arrived."""

import collections
import selectors
import socket

from harness import PATIENCE_S, connect_packet, packet, text

WINDOW = 24
PUBLISH, PUBREC, PUBREL = 3, 5, 6


class Party:
    """MQTT 3.1.1, as the standard wants a client with a persistent session to behave."""

    def __init__(self, name, qos=0):
        self.name, self.qos = name, qos
        self.socket = None
        self.has_session = False
        self.published = 0
        self.unanswered = {}
        self.acknowledged = set()
        self.awaiting_pubrel = set()
        self.got = collections.Counter()

    def connect(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(connect_packet(self.name, clean=False))
        assert self.socket.recv(4, socket.MSG_WAITALL) == bytes([0x20, 2, self.has_session, 0]), self.name
        self.input = b""
        if not self.has_session and not self.qos:
            self.socket.sendall(packet(0x82, b"\0\1" + text("devices/#") + b"\2"))
            assert self.socket.recv(5, socket.MSG_WAITALL) == bytes([0x90, 3, 0, 1, 2])
        self.has_session = True
        self.socket.sendall(b"".join(again for _, again in self.unanswered.values()))

    def publish(self):
        packets = b""
        while self.qos and len(self.unanswered) < WINDOW:
            self.published += 1
            number = self.published
            identifier = (number % 65535 + 1).to_bytes(2, "big")
            payload = f"{self.name}:{number}:".encode() + b"x" * (number * 37 % 700)
            body = text(f"devices/{self.name}/telemetry/n") + identifier + payload
            self.unanswered[identifier] = (number, packet(0x39 | self.qos << 1, body))
            packets += packet(0x31 | self.qos << 1, body)
        self.socket.sendall(packets)

    def react(self):
        """Returns how many acknowledgements came."""
        more = self.socket.recv(1 << 16)
        assert more, f"the broker closed {self.name}"
        data, at, replies, before = self.input + more, 0, b"", len(self.acknowledged)
        while at + 3 <= len(data):
            is_long = data[at + 1] > 127
            start = at + 2 + is_long
            end = start + data[at + 1] % 128 + is_long * data[at + 2] * 128
            if end > len(data):
                break
            replies += self.answer(data[at], data[start:end])
            at = end
        self.input = data[at:]
        self.socket.sendall(replies)
        return len(self.acknowledged) - before

    def answer(self, first_byte, body):
        kind = first_byte >> 4
        if kind == PUBLISH:
            topic_end = 2 + body[1]
            identifier, (name, number, _) = body[topic_end : topic_end + 2], body[topic_end + 2 :].split(b":")
            is_qos2 = first_byte & 4
            self.got[name.decode(), int(number)] += not (is_qos2 and identifier in self.awaiting_pubrel)
            self.awaiting_pubrel |= {identifier} if is_qos2 else set()
            return packet(0x50 if is_qos2 else 0x40, identifier)
        if kind == PUBREL:
            self.awaiting_pubrel.discard(body)
            return packet(0x70, body)
        number = self.unanswered[body][0]
        self.acknowledged.add((self.name, number))
        if kind == PUBREC:
            self.unanswered[body] = (number, packet(0x62, body))
            return packet(0x62, body)
        del self.unanswered[body]
        return b""


class Checker:
    """Two sources retain telemetry at QoS 1 and 2. One reader follows them, and one comes only at the end."""

    def __init__(self, port):
        self.sources = [Party("one", 1), Party("two", 2)]
        self.readers = [Party("online"), Party("offline")]
        self.readers[1].connect(port)
        self.readers[1].socket.close()

    def exchange(self, port, parties, is_over, publishes):
        with selectors.DefaultSelector() as selector:
            for party in parties:
                party.connect(port)
                selector.register(party.socket, selectors.EVENT_READ, party)
            count = 0
            while not is_over(count):
                for source in self.sources if publishes else []:
                    source.publish()
                events = selector.select(PATIENCE_S)
                assert events, "the broker has fallen silent"
                count += sum(key.data.react() for key, _ in events)

    def load_until(self, port, acknowledgements, kill):
        parties = [self.readers[0], *self.sources]
        self.exchange(port, parties, lambda count: count >= acknowledgements, publishes=True)
        for source in self.sources:
            source.publish()
        kill()
        for party in parties:
            party.socket.close()

    def finish(self, port):
        """Returns what was acknowledged."""

        def is_over(_):
            last = [(source.name, source.published) for source in self.sources]
            has_all = all(reader.got[it] for reader in self.readers for it in last)
            return has_all and not any(source.unanswered for source in self.sources)

        self.exchange(port, self.readers + self.sources, is_over, publishes=False)
        one, two = (source.acknowledged for source in self.sources)
        assert len(one) + len(two) == sum(source.published for source in self.sources)
        for reader in self.readers:
            assert [it for it in one if reader.got[it] == 0] == [], reader.name
            assert [it for it in two if reader.got[it] != 1] == [], reader.name
        return one | two
