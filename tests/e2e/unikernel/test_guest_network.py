"""The unikernel against Linux's TCP and dnsmasq, over a tap in a private network namespace."""

import concurrent.futures
import contextlib
import datetime
import json
import os
import random
import re
import signal
import socket
import ssl
import struct
import threading
import time

import pytest
import qemu
from guests import PLAIN_PORT, READY, TLS_PORT, Monitor, poll
from harness import BIN, PATIENCE_S, RawClient, packet, publish_packet, run
from lossy_link import LossyLink
from namespaces import Namespace, ip, set_sysctl
from tap import FAR, GUEST, HOST, STATIC, make_tap

pytestmark = [pytest.mark.release, pytest.mark.usefixtures("private_network")]

GUEST_MAC, STRANGER_MAC = bytes.fromhex("525400123456"), bytes.fromhex("020000000099")


@pytest.fixture
def boot(boot_on_tap):
    return boot_on_tap


def figures(guest, name):
    """Each shard's figure, from status lines that were made after this call began."""
    seen = len(guest.output)
    with guest.changed:
        pattern = rf"shard (\d+):.* {name}=(\d+).*\n"
        assert guest.changed.wait_for(
            lambda: len(re.findall(pattern, guest.output[seen:])) >= 2 * guest.shards, PATIENCE_S
        )
        return [int(it) for _, it in sorted(dict(re.findall(pattern, guest.output[seen:])).items())]


def client(name, source=HOST, address=GUEST):
    return RawClient(PLAIN_PORT, name, host=address, source=source)


def expect_transfer(size=2_000_000, **places):
    """The bytes go in and come out whole."""
    payload = random.Random(size).randbytes(size)
    reader = client("reader", **places).subscribe("bulk", 1)
    client("writer", **places).socket.sendall(publish_packet("bulk", payload, 1))
    is_whole = reader.read_message() == ("bulk", payload)
    assert is_whole


def ping(peer):
    peer.socket.sendall(packet(0xC0))
    assert peer.read() == (0xD0, b"")


def load(*workload):
    credentials = ["--cafile", "ca.crt", "--cert", "dashboard.crt", "--key", "dashboard.key"]
    return json.loads(
        run(BIN / "ternmq-load", *workload, "--host", GUEST, "--port", TLS_PORT, *credentials, "--json").stdout
    )


@pytest.mark.parametrize(
    ("queues", "card", "described"),
    [
        (1, "", "1 queue pair, checksum offload, segmentation offload"),
        (2, "", "2 queue pairs, checksum offload, segmentation offload"),
        (2, "disable-modern=on", "legacy virtio-net 52:54:00:12:34:56, 2 queue pairs"),
        (1, "csum=off,guest_csum=off", "1 queue pair\r"),
    ],
    ids=["one-queue", "two-queues", "legacy", "no-offload"],
)
def test_both_shards_serve_and_lose_nothing(boot, queues, card, described):
    guest = boot(*STATIC, queues=queues, card=card)
    assert described in guest.output
    expect_transfer()
    clients = [client(f"c{number}") for number in range(30)]
    assert min(figures(guest, "connections")) > 0
    for peer in clients:
        ping(peer)
    assert load("fan-out", "--publishers", 4, "--subscribers", 2, "--qos", 1, "--seconds", 0.5)["delivered"] > 0
    assert figures(guest, "bad_frames") == [0, 0]


def test_a_connection_is_served_on_its_sessions_shard(boot):
    guest = boot(*STATIC)
    peers = []
    for _ in range(16):  # Each takes the session over. Those before it stay half closed where they were served.
        peers.append(client("wanderer"))
    assert figures(guest, "connections") in ([0, 16], [16, 0])


def dnsmasq(background, *options):
    settings = ["--conf-file=/dev/null", "--no-daemon", "--port=0", "--leasefile-ro", "--no-ping", "--interface=tap"]
    server = background("dnsmasq", *settings, f"--dhcp-range={GUEST},{GUEST},2m", *options)
    server.wait_for("DHCP, IP range")
    return server


def capture():
    sniffer = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    sniffer.setsockopt(socket.SOL_SOCKET, 33, 64 << 20)  # SO_RCVBUFFORCE
    sniffer.bind(("tap", 3))
    return sniffer


def frames_from_guest(sniffer):
    sniffer.setblocking(False)
    frames = []
    try:
        while True:
            frames.append(sniffer.recv(70_000))
    except BlockingIOError:
        return [it for it in frames if it[6:12] == GUEST_MAC]


def test_a_lease_with_one_address_classless_routes_and_a_small_mtu_is_used_and_renewed(boot, background):
    make_tap()
    routes = f"option:classless-static-route,{HOST}/32,0.0.0.0,0.0.0.0/0,{HOST}"
    options = ["option:netmask,255.255.255.255", "option:router,192.0.2.99", routes, "option:mtu,1460", "option:T1,3"]
    server = dnsmasq(background, *(f"--dhcp-option={it}" for it in options))
    guest = boot(card="host_tso4=off")
    assert f"{READY} {GUEST}:" in guest.output
    peer, sniffer = client("early", source=FAR), capture()
    expect_transfer(200_000, source=FAR)
    assert max(map(len, frames_from_guest(sniffer))) == 14 + 1460
    with server.changed:
        assert server.changed.wait_for(lambda: server.output.count("DHCPACK") >= 2, PATIENCE_S)
    ping(peer)
    assert guest.output.count(READY) == 1


def test_without_dhcp_it_falls_back_to_one_address_with_a_gateway_outside_it(boot):
    make_tap()
    ip("route add 203.0.113.5/32 dev tap")
    guest = boot("--address", "203.0.113.5/32", "--gateway", HOST, more="[network]\ndhcp_timeout_s = 1")
    assert guest.output.index("DHCP") < guest.output.index(f"{READY} 203.0.113.5:")
    expect_transfer(100_000, source=FAR, address="203.0.113.5")


def test_it_is_not_ready_before_it_has_an_address(boot, background):
    guest = boot(until="shard 0:")
    assert READY not in guest.output
    dnsmasq(background)
    guest.wait_for(f"{READY} {GUEST}:")
    ping(client("first"))
    assert "1 received" in run("ping", "-c", 1, "-W", PATIENCE_S, GUEST).stdout


def test_a_narrow_path_is_discovered(boot):
    boot(*STATIC)
    far = Namespace()
    ip(f"link add near type veth peer far netns /proc/{os.getpid()}/fd/{far.descriptor}")
    ip("address add 198.18.0.1/24 dev near", "link set near up", "route replace 198.18.0.0/24 dev near mtu lock 1000")
    set_sysctl("net.ipv4.ip_forward", "1")
    with far.entered():
        ip("address add 198.18.0.2/24 dev far", "link set far up", "route add default via 198.18.0.1")
        expect_transfer(300_000, source="198.18.0.2")
    far.close()


def test_loss_reordering_and_duplication_lose_nothing(boot):
    ip("tuntap add dev tap mode tap", "link set tap up")
    far = Namespace()
    with LossyLink(far, "tap", delay_s=0.002, loss=0.02, reordering=0.03, duplication=0.02) as link:
        guest = boot(*STATIC)
        with far.entered():
            ip(f"address add {HOST}/24 dev {link.far_end}")
            expect_transfer(1_500_000)
    far.close()
    assert sum(figures(guest, "retransmitted")) > 0


def test_an_address_outside_allow_from_gets_no_answer_and_no_state(boot):
    guest = boot(*STATIC, clients=HOST)
    sniffer = capture()
    with socket.socket() as outsider:
        outsider.bind((FAR, 0))
        outsider.setblocking(False)
        outsider.connect_ex((GUEST, PLAIN_PORT))
        guest.wait_for("it is not in the listener's allow_from")
        assert figures(guest, "connections") == [0, 0]
    assert [it for it in frames_from_guest(sniffer) if socket.inet_aton(FAR) in it] == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((GUEST, 9), PATIENCE_S)


def test_a_client_past_the_limit_is_not_reset_and_gets_in_when_there_is_room(boot):
    guest = boot(*STATIC, more="[limits]\nconnections_max = 2")
    first, _second = client("first"), client("second")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        third = pool.submit(client, "third")
        guest.wait_for("the broker has reached its limit of 2 connections")
        first.reset()
        ping(third.result())


def checksum(data):
    total = sum(struct.unpack(f"!{len(data) // 2}H", data)) % 0xFFFF
    return struct.pack("!H", 0xFFFF - total if total else 0)


def syn_frame(source, port):
    addresses = source + socket.inet_aton(GUEST)
    tcp = struct.pack("!HHIIBBH", port, TLS_PORT, port, 0, 0x50, 2, 1000)
    tcp += checksum(addresses + struct.pack("!HH", 6, 20) + tcp) + bytes(2)
    header = struct.pack("!BBHIBB", 0x45, 0, 40, 0, 64, 6)
    return GUEST_MAC + STRANGER_MAC + b"\x08\x00" + header + checksum(header + addresses) + addresses + tcp


def arp_frame(number):
    sender = struct.pack("!HI", 0x0200, number) + bytes([192, 0, 2, 20 + number % 200])
    return (
        b"\xff" * 6 + sender[:6] + bytes.fromhex("08060001080006040001") + sender + bytes(6) + socket.inet_aton(GUEST)
    )


def test_floods_of_syns_arp_and_bad_frames_leave_clients_served(boot):
    guest = boot(*STATIC, memory_mib=64)
    peer, wire = client("steady", source=FAR), capture()
    for number in range(12_000):
        frame = syn_frame(struct.pack("!I", 0xCB007100 + number % 250), 1024 + number)
        wire.send(frame)
        if number % 20 == 0:
            wire.send(arp_frame(number))
            wire.send(frame[:-1] + b"\x01" if number % 40 == 0 else frame[:30])
        if number % 500 == 0:
            ping(peer)
    ping(client("newcomer", source=FAR))
    assert sum(figures(guest, "bad_frames")) == 600
    assert sum(figures(guest, "cookies")) > 0


def test_stopped_vcpus_lose_nothing(boot):
    guest = boot(*STATIC)
    reader, writer = client("reader").subscribe("n", 1), client("writer")
    for stall_s in (0.07, 0.07, 1.5):
        burst = b"".join(publish_packet("n", b"%1000d" % i, i + 1) for i in range(3000))
        sender = threading.Thread(target=writer.socket.sendall, args=(burst,))
        sender.start()
        numbers = [int(reader.read_message()[1]) for _ in range(100)]
        guest.child.send_signal(signal.SIGSTOP)
        time.sleep(stall_s)  # This is the fault, not a wait.
        guest.child.send_signal(signal.SIGCONT)
        numbers += [int(reader.read_message()[1]) for _ in range(2900)]
        sender.join()
        assert numbers == list(range(3000))


def test_a_full_transmit_ring_loses_nothing(boot):
    """Forty first windows of ten segments leave in one turn, and the ring has 256 places."""
    guest = boot(*STATIC, card="host_tso4=off", cpus=1)
    readers = [client(f"reader{number}").subscribe("bulk") for number in range(40)]
    payload = random.Random(1).randbytes(50_000)
    client("writer").socket.sendall(publish_packet("bulk", payload))
    assert [it.read_message() == ("bulk", payload) for it in readers] == [True] * 40
    assert sum(figures(guest, "ring_full")) > 0


@pytest.mark.long
def test_peers_that_stop_reading_are_freed(boot):
    guest = boot(*STATIC, memory_mib=64)
    before_kib = figures(guest, "used_kib")[0]
    stuck = [RawClient(PLAIN_PORT, f"stuck{it}", host=GUEST, keep_alive_s=2).subscribe("a") for it in range(8)]
    source = client("source")
    source.socket.sendall(publish_packet("a", bytes(100_000)) * 100)
    ping(source)
    poll(lambda: figures(guest, "connections"), lambda it: sum(it) == 1)
    assert figures(guest, "used_kib")[0] < before_kib + 6000
    del stuck


def test_more_handshakes_than_memory_holds_are_refused_and_then_service_returns(boot):
    guest = boot(*STATIC, memory_mib=64, more="[limits]\nconnect_timeout_s = 600")
    peer, hello = client("steady"), ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), hello, server_hostname="localhost").do_handshake()
    stalled = [socket.create_connection((GUEST, TLS_PORT), PATIENCE_S) for _ in range(1000)]
    first_flight = hello.read()
    for connection in stalled:
        connection.sendall(first_flight)
    guest.wait_for("new TLS handshakes wait")
    ping(peer)
    for connection in stalled:
        connection.close()
    assert load("handshakes", "--seconds", 0.2)["connections"] > 0


def test_offline_queues_that_outgrow_the_memory_are_ended_or_kept_whole(boot):
    guest = boot(*STATIC, memory_mib=64)
    names = [f"sleeper{number}" for number in range(12)]
    for name in ["modest", *names]:
        RawClient(PLAIN_PORT, name, host=GUEST, clean=False).subscribe(name, 1).reset()
    source = client("source")
    for number in range(1, 301):
        source.socket.sendall(b"".join(publish_packet(name, bytes(20_000), number) for name in names))
        source.socket.sendall(publish_packet("modest", b"%d" % number, number))
    guest.wait_for("outgrew its share of the memory")
    modest = RawClient(PLAIN_PORT, "modest", host=GUEST, clean=False)
    assert [int(modest.read_message()[1]) for _ in range(300)] == list(range(1, 301))


def test_more_large_packets_than_memory_holds_close_only_their_senders(boot):
    guest = boot(*STATIC, memory_mib=64)
    peer, unfinished = client("steady"), publish_packet("a", bytes(3_000_000))[:-1]
    uploaders = [client(f"uploader{number}") for number in range(25)]
    for uploader in uploaders:
        with contextlib.suppress(ConnectionError):
            uploader.socket.sendall(unfinished)
    guest.wait_for("no memory left for a packet this large")
    ping(peer)


@pytest.mark.long
@pytest.mark.skipif(not qemu.has_kvm(), reason="only KVM tells the guest its time")
def test_the_wall_clock_catches_up_after_a_pause(boot):
    def seconds_behind():
        figures(guest, "connections")
        return time.time() - datetime.datetime.fromisoformat(re.findall(r"(\S+Z) info", guest.output)[-1]).timestamp()

    monitor = Monitor()
    guest = boot(*STATIC, flags=monitor.flags)
    monitor.ask("stop")
    time.sleep(5)  # This is the fault, not a wait.
    monitor.ask("cont")
    poll(seconds_behind, lambda it: abs(it) < 2)


def test_a_site_behind_one_address_all_gets_in(boot):
    boot(*STATIC, memory_mib=64)
    for peer in [client(f"meter{number}") for number in range(800)]:
        ping(peer)
