"""The unikernel serves Linux's clients over IPv6, on a tap in a private network namespace."""

import os
import random
import socket
from pathlib import Path

import pytest
import qemu
from guests import HALTED, KERNEL, PLAIN_PORT, READY, TLS_PORT, guest_config, pack
from harness import PATIENCE_S, RawClient, publish_packet
from namespaces import Namespace, ip, set_sysctl

pytestmark = [
    pytest.mark.release,
    pytest.mark.skipif(os.geteuid() != 0 or not Path("/dev/net/tun").exists(), reason="a tap takes root"),
    pytest.mark.skipif(not Path("/proc/sys/net/ipv6").exists(), reason="this kernel has no IPv6"),
]

HOST, ROUTER = "2001:db8::1", "fe80::1"
# Addresses of the host that the guest can reach only through a gateway. The second is outside allow_from.
FAR, OUTSIDER = "2001:db8:7::7", "2001:db8:8000::7"


@pytest.fixture(autouse=True)
def tap():
    namespace = Namespace()
    with namespace.entered():
        ip("tuntap add dev tap mode tap")
        set_sysctl("net.ipv6.conf.tap.accept_dad", "0")
        set_sysctl("net.ipv6.conf.tap.disable_ipv6", "0")
        ip("link set tap up", *(f"address add {it}/64 dev tap nodad" for it in (HOST, ROUTER)))
        ip(*(f"address add {it}/128 dev lo" for it in (FAR, OUTSIDER)))
        yield
    namespace.close()


def boot(background, config, until):
    machine = qemu.machine(cpus=2, kvm=qemu.has_kvm())
    guest = background(*machine, *qemu.direct_boot(KERNEL, pack(config)), *qemu.tap_network("tap"), *qemu.card())
    guest.wait_for_line(until, unless=HALTED)
    return guest


def expect_service(address):
    """Eight sessions are all but sure to cross between the two shards."""
    payload = random.Random(6).randbytes(300_000)
    readers = [RawClient(PLAIN_PORT, f"reader{it}", host=address, source=FAR).subscribe("bulk") for it in range(8)]
    writer = RawClient(PLAIN_PORT, "writer", host=address, source=HOST)
    writer.socket.sendall(publish_packet("bulk", payload))
    assert [it.read_message() == ("bulk", payload) for it in readers] == [True] * 8


def test_a_network_with_only_a_router_advertisement_makes_it_ready(background):
    settings = ["--conf-file=/dev/null", "--no-daemon", "--port=0", "--leasefile-ro", "--interface=tap"]
    background("dnsmasq", *settings, "--enable-ra", "--dhcp-range=2001:db8::,ra-only").wait_for("router advertisement")
    address = "2001:db8::5054:ff:fe12:3456"
    boot(background, guest_config("2001:db8::/33"), f"{READY} [{address}]:{PLAIN_PORT} (plain), [{address}]:{TLS_PORT}")
    expect_service(address)


def test_a_static_address_serves_beside_ipv4_as_bind_and_allow_from_say(background):
    ip("address add 192.0.2.1/24 dev tap")
    address = "2001:db8::10"
    network = f"""
[network]
mode = "static"
address = "192.0.2.10/24"
ipv6 = "static"
address6 = "{address}/128"
gateway6 = "{ROUTER}"
"""
    config = guest_config("2001:db8::/33", network) + 'bind = "0.0.0.0"\n'
    guest = boot(background, config, f"192.0.2.10:{TLS_PORT} (TLS), [{address}]:{PLAIN_PORT} (plain)")
    expect_service(address)
    socket.create_connection(("192.0.2.10", TLS_PORT), PATIENCE_S).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((address, TLS_PORT), PATIENCE_S)
    with socket.socket(socket.AF_INET6) as outsider:
        outsider.bind((OUTSIDER, 0))
        outsider.setblocking(False)
        outsider.connect_ex((address, PLAIN_PORT))
        guest.wait_for_line("it is not in the listener's allow_from")
    assert f"[{OUTSIDER}]" in guest.output
