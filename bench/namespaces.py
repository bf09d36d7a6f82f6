"""Private networks, which reach nothing outside themselves. Making one takes root."""

import contextlib
import ctypes
import fcntl
import os
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

NEW_NETWORK = 0x40000000
OWN_NETWORK = "/proc/thread-self/ns/net"
LIBC = ctypes.CDLL(None, use_errno=True)


def check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def set_sysctl(name: str, value: str) -> None:
    Path("/proc/sys", *name.split(".")).write_text(value)


class Namespace:
    """It lasts until it is closed and its last process has ended."""

    def __init__(self) -> None:
        with self.returning():
            check(LIBC.unshare(NEW_NETWORK))
            self.descriptor = os.open(OWN_NETWORK, os.O_RDONLY)
            ip("link set lo up")
            with contextlib.suppress(FileNotFoundError):
                set_sysctl("net.ipv6.conf.default.disable_ipv6", "1")

    def close(self) -> None:
        os.close(self.descriptor)

    @staticmethod
    @contextlib.contextmanager
    def returning() -> Iterator[None]:
        with open(OWN_NETWORK) as before:
            try:
                yield
            finally:
                if os.stat(OWN_NETWORK).st_ino != os.fstat(before.fileno()).st_ino:
                    check(LIBC.setns(before.fileno(), NEW_NETWORK))

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """The sockets, threads and processes that this thread makes meanwhile stay in the namespace."""
        with self.returning():
            check(LIBC.setns(self.descriptor, NEW_NETWORK))
            yield


def open_tap(name: str) -> int:
    """A new interface whose frames, whole and with their checksums, are read from and written to the descriptor."""
    set_interface, tap_without_header = 0x400454CA, 0x1002
    descriptor = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(descriptor, set_interface, struct.pack("16sH22x", name.encode(), tap_without_header))
    return descriptor
