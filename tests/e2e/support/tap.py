"""A guest behind a tap in a private network namespace, or a daemon in its place."""

import os
import socket
from pathlib import Path

import qemu
from guests import HALTED, KERNEL, READY, guest_config, pack
from namespaces import ip, set_sysctl

HOST, GUEST = "192.0.2.1", "192.0.2.10"
# An address of the host that the guest can reach only through a gateway.
FAR = "198.51.100.7"
CLIENTS = "192.0.0.0/5"
STATIC = ["--network", "static", "--address", f"{GUEST}/24", "--gateway", HOST]


def is_possible():
    return os.geteuid() == 0 and Path("/dev/net/tun").exists()


def make_tap(queues=1):
    ip(f"tuntap add dev tap mode tap{' multi_queue' if queues > 1 else ''}", "link set tap up txqueuelen 5000")
    ip(f"address add {HOST}/24 dev tap", f"address add {FAR}/32 dev lo")
    set_sysctl("net.ipv4.conf.all.arp_ignore", "1")


def boot(
    background,
    *pack_flags,
    cpus=2,
    queues=1,
    card="",
    more="",
    clients=CLIENTS,
    until=READY,
    memory_mib=256,
    flags=(),
    kernel=KERNEL,
    kvm=True,
):
    """The guest logs its figures every second."""
    if "tap" not in dict(socket.if_nameindex()).values():
        make_tap(queues)
    blob = pack(guest_config(clients, f'{more}\n[log]\nlevel = "debug"\nconnections = false'), *pack_flags)
    machine = qemu.machine(cpus=cpus, memory_mib=memory_mib, kvm=kvm and qemu.has_kvm())
    card = ",".join(filter(None, [card, queues > 1 and f"mq=on,vectors={2 * queues + 2}"]))
    guest = background(
        *machine, *qemu.direct_boot(kernel, blob), *qemu.tap_network("tap", queues), *qemu.card(card), *flags
    )
    guest.wait_for_line(until, unless=HALTED)
    guest.shards = cpus
    return guest


def settings_for_daemon(more):
    """`more` must start with a table, and may have [limits]."""
    ip(*(f"address add {it}/32 dev lo" for it in (HOST, GUEST, FAR)))
    more += "" if "[limits]" in more else "\n[limits]"
    more = more.replace("[limits]", f"[limits]\nmemory_bytes_max = {64 << 20}")
    return guest_config(CLIENTS, f"{more}\n[server]\nshards = 2\n[log]\nconnections = false")
