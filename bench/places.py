"""The networks between the load and a local broker: loopback, a tap to a guest, and a lossy link."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lossy_link import LossyLink
from namespaces import Namespace, ip, set_sysctl

LOOPBACK = "127.0.0.1"
NEAR, FAR, GUEST = "192.0.2.1", "192.0.2.2", "192.0.2.10"
TAP = "tap"


@dataclass(frozen=True)
class Network:
    # Where a daemon listens, and the range that its clients come from.
    address: str
    clients: str
    # Processes and sockets created in this context are in the clients' network namespace.
    client_side: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext


@dataclass(frozen=True)
class Link:
    round_trip_s: float
    loss: float


@contextlib.contextmanager
def private_network() -> Iterator[None]:
    with contextlib.closing(Namespace()) as namespace, namespace.entered():
        set_sysctl("net.ipv4.tcp_no_metrics_save", "1")
        ip(f"tuntap add dev {TAP} mode tap", f"link set {TAP} up txqueuelen 5000")
        yield


def join(device: str, address: str) -> None:
    ip(f"address add {address}/32 dev {device}", f"route add 192.0.2.0/24 dev {device} congctl cubic")


@contextlib.contextmanager
def clean_network() -> Iterator[Network]:
    with private_network():
        join(TAP, NEAR)
        yield Network(NEAR, "192.0.2.0/24")


@contextlib.contextmanager
def lossy_network(link: Link, seed: int) -> Iterator[Network]:
    with (
        private_network(),
        contextlib.closing(Namespace()) as far,
        LossyLink(far, TAP, delay_s=link.round_trip_s / 2, loss=link.loss, seed=seed) as lossy,
    ):
        join(lossy.bridge, NEAR)
        with far.entered():
            set_sysctl("net.ipv4.tcp_no_metrics_save", "1")
            join(lossy.far_end, FAR)
        yield Network(NEAR, "192.0.2.0/24", far.entered)


@dataclass(frozen=True)
class Place:
    has_guest: bool = False
    link: Link | None = None
    is_remote: bool = False

    def network(self, seed: int) -> contextlib.AbstractContextManager[Network]:
        """A private one is new for each run, so no run inherits another's sockets."""
        if self.link:
            return lossy_network(self.link, seed)
        return clean_network() if self.has_guest else contextlib.nullcontext(Network(LOOPBACK, LOOPBACK))

    def __str__(self) -> str:
        if self.is_remote:
            return "remote brokers, over whatever network leads there"
        if self.link:
            trip_ms, percent = self.link.round_trip_s * 1000, self.link.loss * 100
            return f"a link with a round trip of {trip_ms:g} ms that drops {percent:g} % of frames each way"
        return "the unikernel on KVM over a tap, the others over loopback" if self.has_guest else "loopback"
