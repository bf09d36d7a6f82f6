"""With default settings, what is acknowledged arrives and nobody waits for another: on the daemon and the unikernel."""

import contextlib
import json
import re
import shlex
from pathlib import Path

import pytest
from harness import NO_STORAGE, OPEN_PLAIN, RawClient, ctl, free_port, packet, publish_packet

MIB = 1 << 20
OPEN_RULE = '[[rule]]\nidentities = ["anonymous"]\npublish = ["#"]\nsubscribe = ["#"]\n'
PUBACK = (0x40, b"\0\1")


def publish(source, topic, payload, **options):
    """False if the broker has refused it, which MQTT 3 learns from the end of the connection."""
    with contextlib.suppress(ConnectionError, IndexError):
        source.socket.sendall(publish_packet(topic, payload, 1, **options))
        return source.read() == PUBACK
    return False


def leave(client):
    client.socket.sendall(packet(0xE0))
    assert client.stream.read() == b""


def numbered(number, size):
    return b"%*d" % (size, number)


def expect_numbers(reader, count):
    assert [int(reader.read_message()[1]) for _ in range(count)] == list(range(count))


def persistent_conf():
    listener = f"listener {free_port()} 127.0.0.1\nallow_anonymous true\n"
    return "user root\npersistence true\npersistence_location ./\n" + listener


def start(fleet, server="", storage="", more=""):
    """With an anonymous plain listener, whose port this gives from then on."""
    config = fleet.config
    fleet.config = lambda **settings: (
        config(**settings).replace("[server]", f"[server]\n{server}").replace("[storage]", f"[storage]\n{storage}")
    )
    fleet.start(spare=True, more=OPEN_RULE + more)
    return lambda: fleet.ports["spare"]


def reboot(fleet):
    fleet.manage("reboot")
    fleet.await_restart()


@pytest.mark.release
@pytest.mark.parametrize(("count", "size"), [pytest.param(300, MIB, marks=pytest.mark.long), (2500, 10)])
@pytest.mark.parametrize("name", ["ternmq.toml", "mosquitto.conf"])
def test_no_quota_drops_what_was_acknowledged(serve, name, count, size):
    port = serve(OPEN_PLAIN if name == "ternmq.toml" else persistent_conf(), name=name).port()
    leave(RawClient(port, "reader", clean=False).subscribe("n", 1))
    source = RawClient(port, "source")
    for first in range(0, count, 100):
        source.socket.sendall(b"".join(publish_packet("n", numbered(it, size), 1) for it in range(first, first + 100)))
        assert [source.read() for _ in range(100)] == [PUBACK] * 100
    expect_numbers(RawClient(port, "reader", clean=False), count)


def test_an_abandoned_session_is_named_and_refuses_only_what_it_is_owed(fleet):
    port = start(fleet, storage="identity_percent_max = 1\ndisk_percent_max = 1")
    for name in ("abandoned", "sibling"):
        leave(RawClient(port(), name, clean=False).subscribe(name, 1))
    source, accepted = RawClient(port(), "source"), 0
    while publish(source, "abandoned", numbered(accepted, 100_000)):
        accepted += 1
    assert accepted > 5

    command = "ternmq-ctl delete-session abandoned anonymous"
    fleet.process.wait_for(command)
    assert command in ctl("status", *fleet.flags("olga")).stdout
    assert fleet.figures()['queue_share_used_percent{session="abandoned"}'] >= 50
    source = RawClient(port(), "source")
    assert all(publish(source, "sibling", numbered(it, 100)) for it in range(50))
    reboot(fleet)
    assert not publish(RawClient(port(), "source"), "abandoned", b"refused")
    expect_numbers(RawClient(port(), "sibling", clean=False), 50)
    expect_numbers(RawClient(port(), "abandoned", clean=False), accepted)


def test_the_command_in_the_warning_ends_the_session(serve):
    storage = "[storage]\nidentity_percent_max = 1\ndisk_percent_max = 1\n"
    broker = serve(storage + OPEN_PLAIN, "--control-socket", "control.sock")
    leave(RawClient(broker.port(), "-it's $(gone)", clean=False).subscribe("n", 1))
    source = RawClient(broker.port(), "source")
    while publish(source, "n", bytes(100_000)):
        pass
    broker.wait_for("are refused")
    ctl(*shlex.split(re.search("end it with: ternmq-ctl (.*)", broker.output)[1]))
    assert publish(RawClient(broker.port(), "source"), "n", b"welcome")


def test_a_bridge_whose_session_is_deleted_queues_again_at_once(serve):
    bridge = f"""[[bridge]]
        name = "hq"
        address = "127.0.0.1:{free_port()}"
        transport = "plain"
        retry_min_s = 3600
        retry_max_s = 3600
        topic = [{{ filter = "up" }}]"""
    broker = serve(OPEN_PLAIN + bridge, "--control-socket", "control.sock", "--shards", 3)
    broker.wait_for("is down")
    ctl("delete-session", "hq", "--socket", "control.sock")
    assert publish(RawClient(broker.port(), "source"), "up", b"kept")
    assert json.loads(ctl("client", "hq", "--json", "--socket", "control.sock").stdout)["clients"][0]["queued"] == 1


def test_wills_and_queued_qos0_outlast_a_clean_restart(fleet):
    port = start(fleet, server="queue_qos0 = true\nwill_wait_max_s = 1")
    leave(RawClient(port(), "reader", clean=False).subscribe("n"))
    leave(RawClient(port(), "watcher", clean=False).subscribe("status", 1))
    device = RawClient(port(), "device", will_topic="status")
    device.socket.sendall(b"".join(publish_packet("n", numbered(it, 10)) for it in range(10)))
    assert publish(device, "other", b"")
    reboot(fleet)
    expect_numbers(RawClient(port(), "reader", clean=False), 10)
    assert RawClient(port(), "watcher", clean=False).read_message() == ("status", b"gone")


def test_without_storage_wills_go_out_before_the_stop(serve):
    broker = serve(NO_STORAGE + OPEN_PLAIN, "--shards", 3)
    watcher = RawClient(broker.port(), "watcher").subscribe("status/+")
    devices = [RawClient(broker.port(), str(it), will_topic=f"status/{it}") for it in range(6)]
    broker.child.terminate()
    assert {watcher.read_message()[0] for _ in devices} == {f"status/{it}" for it in range(6)}


def test_sessions_carry_over_an_import(serve):
    broker = serve(persistent_conf(), name="mosquitto.conf")
    leave(RawClient(broker.port(), "reader", clean=False).subscribe("n", 1))
    assert publish(RawClient(broker.port(), "source"), "n", b"0")
    assert broker.stop() == 0
    ctl("config", "import", "mosquitto.conf", "-o", "imported.toml")
    port = serve(Path("imported.toml").read_text()).port()
    assert publish(RawClient(port, "source"), "n", b"1")
    expect_numbers(RawClient(port, "reader", clean=False), 2)


def test_stuck_subscribers_hold_no_publisher_of_a_healthy_one(fleet):
    """A hold would outlast the sockets' time limit."""
    port = start(fleet, more="[limits]\nhold_budget_ms = 60000\nhold_bytes = 10000")
    stuck = [RawClient(port(), f"stuck-{it}").subscribe("n", 1) for it in range(4)]
    healthy, source = RawClient(port(), "healthy").subscribe("n", 1), RawClient(port(), "source")
    for client in (healthy, source):
        client.socket.settimeout(50)
    for number in range(400):
        assert publish(source, "n", numbered(number, 1000))
        assert int(healthy.read_message()[1]) == number
    expect_numbers(stuck[0], 400)


@pytest.mark.release
def test_abandoned_queues_in_memory_leave_a_live_client_its_room(serve):
    broker = serve(f"{NO_STORAGE}{OPEN_PLAIN}\n[limits]\nmemory_bytes_max = {128 * MIB}")
    names = [f"abandoned-{it}" for it in range(30)]
    for name in names:
        leave(RawClient(broker.port(), name, clean=False).subscribe(name, 1))
    source = RawClient(broker.port(), "source")
    for number in range(20):
        assert all(publish(source, name, numbered(number, 200_000)) for name in names)
    reader = RawClient(broker.port(), "reader").subscribe("large", 1)
    for _ in range(5):
        assert publish(source, "large", bytes(5_000_000))
        assert len(reader.read_message()[1]) == 5_000_000

    kept = 0
    for name in names:
        client = RawClient(broker.port(), name, clean=False)
        if f'client "{name}": its session has ended' not in broker.output:
            expect_numbers(client, 20)
            kept += 1
    assert 0 < kept < len(names)
