"""Storage is on unless a TOML file switches it off: where it goes, and what stops the start."""

import os
import pwd
from pathlib import Path

import pytest
import qemu
from guests import PLAIN_PORT, direct, kill
from harness import DAEMON, NO_STORAGE, OPEN_PLAIN, PahoClient, RawClient, ctl, free_port, run

# It has no effect unless root runs the tests, who could otherwise write anywhere.
AS_NOBODY = '[server]\nuser = "nobody"'
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")


@pytest.fixture
def start(background):
    """The file is in a folder of its own, which is not the working directory."""
    Path("etc").mkdir()

    def start_one(config=OPEN_PLAIN, *flags, until="is ready", **variables):
        Path("etc/ternmq.toml").write_text(config)
        broker = background(DAEMON, "-c", "etc/ternmq.toml", *flags, env=os.environ | variables)
        broker.wait_for(until)
        return broker

    return start_one


def queue_one(port):
    RawClient(port, "reader", clean=False).subscribe("t", 1).reset()
    with PahoClient(port) as source:
        source.publish("t", "queued")


def first_for_reader(port):
    """What was queued, if anything was."""
    reader = RawClient(port, "reader", clean=False)
    with PahoClient(port) as source:
        reader.socket.sendall(b"\x82\x06\0\1\0\1t\1")
        packets = []
        while (packet := reader.read())[0] != 0x90:
            packets.append(packet)
        source.publish("t", "later")
        return (packets[0] if packets else reader.read())[1][5:]


def test_a_plain_listener_keeps_the_session_that_a_client_asks_for(start):
    port = start().port()
    queue_one(port)
    assert first_for_reader(port) == b"queued"


@pytest.mark.parametrize(("variables", "place"), [({}, "etc/data"), ({"STATE_DIRECTORY": "state:other"}, "state")])
def test_with_no_word_of_storage_a_queued_message_outlasts_a_kill(start, variables, place):
    broker = start(OPEN_PLAIN, "--control-socket", "control", **variables)
    ctl("reload", "--socket", "control")
    queue_one(broker.port())
    broker.child.kill()
    broker.finish()
    assert first_for_reader(start(**variables).port()) == b"queued"
    assert [str(it) for it in Path().glob("**/*") if it.is_dir() and it.name != "etc"] == [place]


def test_switched_off_it_makes_no_directory_and_says_so(start):
    broker = start(OPEN_PLAIN + NO_STORAGE + 'directory = "named"', STATE_DIRECTORY="state")
    assert "storage is off" in broker.output
    queue_one(broker.port())
    assert broker.stop() == 0
    assert first_for_reader(start(OPEN_PLAIN + NO_STORAGE).port()) == b"later"
    assert [it.name for it in Path().glob("**/*") if it.is_dir()] == ["etc"]


def test_a_check_and_a_start_without_a_file_make_no_directory(start, background):
    assert start(OPEN_PLAIN, "--check", until="is valid").output == "etc/ternmq.toml is valid\n"
    background(DAEMON, "-p", free_port(), env=os.environ | {"STATE_DIRECTORY": "state"}).wait_for("is ready")
    assert [it.name for it in Path().glob("**/*") if it.is_dir()] == ["etc"]


@pytest.mark.parametrize("place", ["missing/state", "closed"])
def test_a_directory_that_cannot_be_written_stops_the_start_and_both_fixes_are_named(start, place):
    Path().chmod(0o755)
    Path("closed").mkdir(0o555)
    broker = start(OPEN_PLAIN + AS_NOBODY, until="fix: ", STATE_DIRECTORY=place)
    assert broker.finish() == 1
    assert f"{place}: storage cannot start" in broker.output
    assert "set storage.directory" in broker.output
    assert "storage.enabled = false" in broker.output


def test_a_check_warns_of_a_directory_that_cannot_be_written(start):
    checked = start(OPEN_PLAIN, "--check", until="is valid", STATE_DIRECTORY="missing/state")
    assert "cannot write the data directory: No such file" in checked.output
    assert "storage.enabled = false" in checked.output


def test_a_mosquitto_conf_stores_only_with_persistence_and_is_advised_in_its_own_words(serve):
    conf = f"user root\nlistener {free_port()} localhost\n"
    Path("a.conf").write_text(conf + "persistence true\npersistence_location missing")
    refused = run(DAEMON, "-c", "a.conf", check=False).stderr
    assert "set persistence_location" in refused
    assert "persistence false" in refused
    assert "storage is off" in serve(conf, name="mosquitto.conf").output


@pytest.mark.release
@needs_root
def test_root_makes_the_directory_for_the_configured_user(start):
    Path().chmod(0o755)
    config = OPEN_PLAIN + AS_NOBODY
    broker = start(config)
    queue_one(broker.port())
    assert broker.stop() == 0
    made = Path("etc/data").stat()
    assert (made.st_uid, made.st_mode & 0o777) == (pwd.getpwnam("nobody").pw_uid, 0o700)
    assert first_for_reader(start(config).port()) == b"queued"


@pytest.mark.release
@needs_root
def test_root_gives_away_no_directory_that_was_there(start):
    Path().chmod(0o755)
    Path("roots").mkdir()
    Path("etc/data").symlink_to("../roots")
    broker = start(OPEN_PLAIN + AS_NOBODY, until="as the user nobody,")
    assert (broker.finish(), Path("roots").owner()) == (1, "root")


@pytest.mark.release
def test_a_guest_with_storage_off_leaves_its_disk_alone(boot):
    ctl("disk", "create", "disk.img")
    before = run("cksum", "disk.img").stdout
    guest = boot(*direct(more=NO_STORAGE), *qemu.disk("disk.img"), kvm=qemu.has_kvm())
    assert "storage is off" in guest.output
    queue_one(port := guest.monitor.forwarded_port(PLAIN_PORT))
    assert first_for_reader(port) == b"queued"
    kill(guest)
    assert run("cksum", "disk.img").stdout == before
