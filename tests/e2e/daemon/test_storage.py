"""The daemon's storage: kills, damage, a full disk, and the worker in its sandbox."""

import json
import os
import random
import shutil
import signal
from pathlib import Path

import pytest
from checker import Checker
from guests import poll
from harness import DAEMON, OPEN_PLAIN, STORED, PahoClient, RawClient, ctl, free_port, publish_packet, run


@pytest.fixture
def start(background):
    def start_one(config=STORED, *flags, before=(), until="is ready", name="ternmq.toml"):
        Path(name).write_text(config)
        broker = background(*before, DAEMON, "-c", name, *flags)
        broker.wait_for(until)
        return broker

    return start_one


def kill(broker):
    broker.child.kill()
    broker.finish()


def leave_subscribed(port, topic="n"):
    RawClient(port, "reader", clean=False).subscribe(topic, 1).reset()


def publish_numbers(port, count, first=0, retain=False):
    source = RawClient(port, "source")
    for number in range(first, first + count):
        topic = f"r/{number}" if retain else "n"
        source.socket.sendall(publish_packet(topic, b"%d" % number, 1, retain))
        assert source.read() == (0x40, b"\0\1")


def expect_numbers(port, count):
    reader = RawClient(port, "reader", clean=False)
    assert [int(reader.read_message()[1]) for _ in range(count)] == list(range(count))


def worker_of(broker):
    tasks = Path(f"/proc/{broker.child.pid}/task")
    return [int(pid) for it in tasks.iterdir() for pid in (it / "children").read_text().split()]


@pytest.mark.parametrize("kills", [8, pytest.param(200, marks=[pytest.mark.long, pytest.mark.release])])
@pytest.mark.parametrize("loop", ["io_uring-3", "asio-1"])
def test_kills_under_load_lose_nothing_and_repeat_no_qos2_message(start, kills, loop):
    chance = random.Random(kills)
    config = STORED + "backup_interval_s = 1\n"

    def start_anew():
        return start(config, "--event-loop", loop.split("-")[0], "--shards", chance.randint(1, int(loop[-1])))

    broker = start_anew()
    checker = Checker(broker.port())
    for _ in range(kills):
        checker.load_until(broker.port(), chance.choice([1, 30, 300, 3000]), lambda it=broker: kill(it))
        assert "error" not in broker.output
        broker = start_anew()
    acknowledged = checker.finish(broker.port())
    assert broker.stop() == 0, broker.output[-3000:]
    ctl("disk", "check", "data")
    lines = ctl("telemetry", "#", "--disk", "data").stdout.splitlines()
    payloads = (json.loads(line)["payload"].split(":") for line in lines)
    assert {(name, int(number)) for name, number, _ in payloads} == acknowledged


def test_a_mosquitto_conf_with_persistence_keeps_100_messages_through_a_kill(start):
    Path("state").mkdir()
    config = f"listener {free_port()} 127.0.0.1\nallow_anonymous true\nuser root\n"
    config += "persistence true\npersistence_location state/\n"
    broker = start(config, name="mosquitto.conf")
    leave_subscribed(broker.port())
    publish_numbers(broker.port(), 100)
    kill(broker)
    expect_numbers(start(config, name="mosquitto.conf").port(), 100)


def test_the_will_of_a_client_that_stays_away_is_published_after_a_crash(start):
    broker = start()
    device = RawClient(broker.port(), "device", will_topic="status")
    kill(broker)
    device.reset()
    with PahoClient(start().port()) as watcher:
        watcher.subscribe("status")
        assert watcher.receive().payload == b"gone"


def zero(pattern):
    for file in Path("data").glob(pattern):
        file.write_bytes(bytes(file.stat().st_size))


def test_a_store_of_zeros_comes_back_from_its_backup_or_names_the_way_to_start_afresh(start):
    broker = start()
    broker.wait_for("made a backup")
    leave_subscribed(broker.port())
    publish_numbers(broker.port(), 20)
    assert broker.stop() == 0

    zero("database.*")
    assert "is damaged" in ctl("disk", "check", "data", check=False).stderr
    broker = start()
    assert "error: storage: restored the backup of" in broker.output
    assert "nothing is lost" in broker.output
    assert set(Path("data/damaged.00000000").read_bytes()) == {0}
    expect_numbers(broker.port(), 20)
    assert broker.stop() == 0

    zero("[!b]*")
    broker = start()
    assert "any change after that is lost" in broker.output
    assert broker.stop() == 0

    zero("*")
    broker = start(until="ternmq-ctl disk restore --empty data")
    assert broker.finish() == 1
    ctl("disk", "restore", "--empty", "data")
    broker = start()
    publish_numbers(broker.port(), 1, retain=True)
    assert "error" not in broker.output


def test_a_flipped_bit_is_reported_and_never_served(start):
    broker = start()
    broker.wait_for("made a backup")
    with PahoClient(broker.port()) as source:
        source.publish("devices/d/telemetry/t", "the true value", retain=True)
    assert broker.stop() == 0

    def flip(name):
        file = Path(f"data/{name}.00000000")
        file.write_bytes(file.read_bytes().replace(b"the true value", b"the trud value"))

    flip("telemetry")
    read = ctl("telemetry", "#", "--disk", "data", check=False)
    assert (read.returncode, read.stdout) == (1, "")
    assert "4.0 KiB of the log are damaged" in read.stderr
    flip("database")
    broker = start()
    assert "has a wrong checksum" in broker.output
    with PahoClient(broker.port()) as reader:
        reader.subscribe("#")
        assert reader.receive().payload == b"the true value"


def test_a_disk_that_something_else_fills_gives_no_false_acknowledgement_and_recovers(start):
    Path("data").mkdir()
    mount = 'mount -t tmpfs -o size=48m none data && exec "$@"'
    broker = start(before=["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"])
    leave_subscribed(broker.port())
    publish_numbers(broker.port(), 5)
    filler = Path(f"/proc/{broker.child.pid}/cwd/data/.filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(64 << 20))
    source = RawClient(broker.port(), "source")
    source.socket.sendall(publish_packet("n", b"5", 1))
    broker.wait_for("error: storage is")
    with PahoClient(broker.port()) as casual:
        casual.subscribe("chat")
        casual.publish("chat", "still here")
        assert casual.receive().payload == b"still here"
    is_acknowledged = source.stream.read(4) == b"\x40\2\0\1"  # With the room that it had set aside.
    filler.unlink()

    def is_taken():
        with PahoClient(broker.port()) as client:
            client.client.publish("retained", "x", 1, retain=True).wait_for_publish()
            client.subscribe("retained")
            client.publish("retained", "not retained")
            return client.receive().payload == b"x"

    poll(is_taken, bool)
    assert "again" in broker.output
    expect_numbers(broker.port(), 5 + is_acknowledged)


def test_the_worker_has_no_file_no_network_and_none_of_the_brokers_environment(start, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", "secret")
    [worker] = worker_of(start())
    process = Path(f"/proc/{worker}")
    assert "Seccomp:\t2" in (process / "status").read_text()
    assert [os.readlink(it).split(":")[0] for it in (process / "fd").iterdir()] == ["socket"]
    assert b"secret" not in (process / "environ").read_bytes()


def test_a_worker_that_is_killed_is_restarted_until_the_fifth_time(start):
    broker = start()
    leave_subscribed(broker.port())
    for count in range(5):
        [worker] = poll(lambda: worker_of(broker), len)
        os.kill(worker, signal.SIGKILL)
        if count < 4:
            publish_numbers(broker.port(), 1, count)
        else:  # This one is refused if the death has been noticed by then.
            RawClient(broker.port(), "source").socket.sendall(publish_packet("last", b"straw", 1, retain=True))
        poll(lambda: broker.output.count("the database worker"), (count + 1).__eq__)
    broker.wait_for("error: storage is faulty")
    with PahoClient(broker.port()) as casual:
        casual.subscribe("chat")
        casual.publish("chat", "still here")
        assert casual.receive().payload == b"still here"
    assert broker.stop() == 0
    expect_numbers(start().port(), 4)


@pytest.mark.long
@pytest.mark.release
def test_a_worker_that_hangs_is_restarted(start):
    broker = start()
    leave_subscribed(broker.port())
    os.kill(worker_of(broker)[0], signal.SIGSTOP)
    publish_numbers(broker.port(), 3)
    expect_numbers(broker.port(), 3)
    assert "took over 30 seconds" in broker.output


def test_an_encrypted_directory_shows_nothing_and_opens_only_with_its_key(start):
    for name in ("right.key", "wrong.key"):
        ctl("disk", "key", name)
    broker = start(STORED + 'key_file = "right.key"')
    with PahoClient(broker.port()) as source:
        source.publish("devices/d/telemetry/t", "a private value", retain=True)
    assert broker.stop() == 0
    assert not any(b"private" in it.read_bytes() or b"devices" in it.read_bytes() for it in Path("data").iterdir())
    assert start(STORED + 'key_file = "wrong.key"', until="it is encrypted with another key").finish() == 1
    assert start(until="it is encrypted, and no key was given").finish() == 1
    assert start(STORED + 'key_file = "ca.key"', until="is not a disk key").finish() == 1
    assert "a private value" in ctl("telemetry", "#", "--disk", "data", "--disk-key", "right.key").stdout


def test_a_directory_that_is_in_use_or_holds_something_else_is_refused(start):
    start()
    assert start(until="a running ternmq or ternmq-ctl is using it").finish() == 1
    Path("photos").mkdir()
    shutil.copy("ca.crt", "photos/cat.jpg")
    config = OPEN_PLAIN + '[storage]\ndirectory = "photos"'
    assert start(config, until='it is not a ternmq data directory: it holds "cat.jpg"').finish() == 1
    assert run("ls", "-A", "photos").stdout == "cat.jpg\n"
