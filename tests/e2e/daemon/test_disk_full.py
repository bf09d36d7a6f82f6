"""The daemon on a small file system, and the unikernel on a small disk, which their data or something else fill."""

import os
import signal
from pathlib import Path

import pytest
import qemu
from guests import PLAIN_PORT, direct, kill, poll
from harness import DAEMON, STORED, RawClient, ctl, publish_packet

SIZE = 64 << 20
PAYLOAD = bytes(20_000)


class SmallDisk:
    """A tmpfs at data, in a mount namespace that outlasts each broker."""

    def __init__(self, background):
        self.background = background
        Path("data").mkdir()
        Path("ternmq.toml").write_text(STORED + "identity_percent_max = 100\n")
        mount = f"mount -t tmpfs -o size={SIZE} none data && echo mounted && exec sleep infinity"
        self.holder = background("unshare", "--map-root-user", "--mount", "sh", "-c", mount)
        self.holder.wait_for("mounted")
        self.path = Path(f"/proc/{self.holder.child.pid}/cwd/data")

    def start(self):
        inside = ["nsenter", "--target", self.holder.child.pid, "--user", "--mount", "--wd", "--preserve-credentials"]
        broker = self.background(*inside, DAEMON, "-c", "ternmq.toml")
        broker.wait_for("is ready")
        return broker

    def kill(self, broker):
        broker.child.send_signal(signal.SIGKILL)
        broker.finish()

    def used(self):
        facts = os.statvfs(self.path)
        return (facts.f_blocks - facts.f_bfree) * facts.f_frsize

    def fill(self):
        with pytest.raises(OSError, match="No space"), (self.path / ".filler").open("ab") as filler:
            filler.write(bytes(SIZE))


class GuestDisk:
    """A raw disk with 92 MiB for data, of which the store may take all."""

    def __init__(self, boot):
        self.boot = boot
        ctl("disk", "create", "disk.img", "--size", "192M")
        self.flags = [*direct(more="[storage]\nidentity_percent_max = 100"), *qemu.disk("disk.img")]

    def start(self):
        guest = self.boot(*self.flags, memory_mib=1024)
        guest.port = lambda: guest.monitor.forwarded_port(PLAIN_PORT)
        return guest

    def kill(self, guest):
        kill(guest)
        ctl("disk", "check", "disk.img")


@pytest.fixture(params=["daemon", pytest.param("unikernel", marks=[pytest.mark.release, pytest.mark.long])])
def disk(request, background):
    return SmallDisk(background) if request.param == "daemon" else GuestDisk(request.getfixturevalue("boot"))


def publish_until_refused(port, topic_of, payload=PAYLOAD, retain=False, count_max=100_000):
    """Returns how many were acknowledged."""
    source = RawClient(port, "source")
    for count in range(0, count_max, 20):
        packets = (publish_packet(topic_of(count + it), payload, 1, retain) for it in range(20))
        try:
            source.socket.sendall(b"".join(packets))
            acknowledged = len(source.stream.read(4 * 20)) // 4
        except ConnectionError:
            acknowledged = 0
        if acknowledged < 20:
            return count + acknowledged
    return count_max


def leave_subscribed(port, *names):
    for name in names:
        RawClient(port, name, clean=False).subscribe("q/#", 1).reset()


def expect_queue(port, name, count):
    reader = RawClient(port, name, clean=False)
    assert [reader.read_message()[0] for _ in range(count)] == [f"q/{it}" for it in range(count)]
    return reader


def restart(disk, broker):
    disk.kill(broker)
    assert "storage is fa" not in broker.output
    return disk.start()


def test_a_store_that_two_abandoned_sessions_filled_ends_one_starts_and_serves_the_other(disk):
    broker = disk.start()
    leave_subscribed(broker.port(), "first", "second")
    count = publish_until_refused(broker.port(), "q/{}".format)
    assert count * len(PAYLOAD) > SIZE * 0.4
    assert isinstance(disk, GuestDisk) or disk.used() <= SIZE * 0.8
    RawClient(broker.port(), "first", clean=True).reset()
    broker = restart(disk, broker)
    reader = expect_queue(broker.port(), "second", count)
    poll(lambda: publish_until_refused(broker.port(), "r/{}".format, retain=True, count_max=20), (20).__eq__)
    if isinstance(disk, SmallDisk):
        poll(disk.used, lambda it: it < SIZE * 0.4)
    reader.reset()
    assert "storage is fa" not in broker.output


def test_a_store_that_retained_messages_filled_starts_and_lets_them_be_deleted(disk):
    broker = disk.start()
    count = 0
    # A full store refuses until it has some room to spare, but a new start takes any room. So it may need topping up.
    while added := publish_until_refused(broker.port(), lambda it, n=count: f"r/{n + it}", bytes(1100), retain=True):
        count += added
        broker.wait_for("storage is full")
        assert isinstance(disk, GuestDisk) or disk.used() <= SIZE * 0.8
        broker = restart(disk, broker)
    assert count * 1100 > SIZE * 0.25
    broker.wait_for("storage is full")
    assert publish_until_refused(broker.port(), "r/{}".format, b"", retain=True, count_max=count) == count
    broker.wait_for("storage has room again")
    assert "storage is fa" not in broker.output


@pytest.mark.long
def test_a_store_that_broadcasts_filled_starts_serves_one_session_and_lets_all_end(disk):
    broker = disk.start()
    names = [f"device-{it}" for it in range(3000)]
    leave_subscribed(broker.port(), *names)
    count = publish_until_refused(broker.port(), "q/{}".format, bytes(64))
    assert 1000 < count < 100_000
    broker = restart(disk, broker)
    port = broker.port()
    expect_queue(port, names[7], count).reset()
    for name in names:
        RawClient(port, name, clean=True).reset()
    poll(lambda: publish_until_refused(port, "r/{}".format, retain=True, count_max=200), (200).__eq__)
    assert "storage is fa" not in broker.output


def test_a_disk_that_something_else_has_filled_to_the_last_byte_still_starts_and_serves_its_queues(background):
    disk = SmallDisk(background)
    broker = disk.start()
    leave_subscribed(broker.port(), "reader")
    assert publish_until_refused(broker.port(), "q/{}".format, count_max=200) == 200
    assert broker.stop() == 0
    disk.fill()
    broker = disk.start()
    disk.fill()
    more = publish_until_refused(broker.port(), lambda it: f"q/{200 + it}")
    disk.fill()
    broker.wait_for("storage is full")
    expect_queue(broker.port(), "reader", 200 + more)
    (disk.path / ".filler").unlink()
    broker.wait_for("storage has room again")
    assert "storage is fa" not in broker.output


def test_a_message_that_is_larger_than_the_room_is_refused_and_holds_up_nobody(background):
    broker = SmallDisk(background).start()
    for size, answer in ((SIZE, b""), (8 << 20, b"\x40\2\0\1")):
        source = RawClient(broker.port(), "source")
        source.socket.sendall(publish_packet("large", bytes(size), 1, retain=True))
        assert source.stream.read(4) == answer
    assert "error" not in broker.output
