"""Each of the daemon's defences, against a fault that meddler.cpp commits inside it."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest
from harness import BIN, DAEMON, OPEN_PLAIN, RawClient, run

pytestmark = pytest.mark.release


@pytest.fixture
def provoke(background):
    def start(fault, server=""):
        Path("ternmq.toml").write_text(f"[server]\n{server}\n{OPEN_PLAIN}")
        meddling = {"LD_PRELOAD": str(BIN.parent / "tests/libmeddler.so"), "MEDDLE": fault}
        daemon = background(DAEMON, "-c", "ternmq.toml", env=os.environ | meddling)
        daemon.wait_for("is ready")
        # The watchdog spares a shard's first turn, which restores the sessions. A subscription waits for every shard.
        RawClient(daemon.port(), "before").subscribe("#")
        Path("armed").touch()
        socket.create_connection(("127.0.0.1", daemon.port())).close()
        return daemon

    return start


@pytest.mark.parametrize(
    ("fault", "report"), [("spin", r"has run for \d s without finishing a turn"), ("block", "has been blocked for 4 s")]
)
def test_a_shard_that_hangs_is_reported_and_the_daemon_serves_again(provoke, fault, report):
    daemon = provoke(fault, "watchdog_s = 1")
    daemon.wait_for("so the broker restarts")
    with daemon.changed:
        before, daemon.output = daemon.output.split("so the broker restarts")
    assert re.search(report, before)
    daemon.wait_for("is ready")
    RawClient(daemon.port(), "after")


@pytest.mark.parametrize(("setting", "answer"), [("", "ENOSYS"), ("seccomp = false", "done")])
def test_calls_that_a_broker_does_not_need_fail(provoke, setting, answer):
    daemon = provoke("trespass", setting)
    daemon.wait_for_line("chdir: ")
    assert f"unshare: {answer}\nchdir: {answer}\n" in daemon.output
    assert f"packet socket: {'EPERM' if setting else 'ENOSYS'}" in daemon.output  # Not even root keeps that right.


def test_the_table_of_imports_cannot_be_written(provoke):
    assert provoke("relro").child.wait() == -signal.SIGSEGV


def test_a_changed_canary_ends_the_daemon(provoke):
    provoke("canary").wait_for("stack smashing detected")


def test_the_program_moves_from_start_to_start(serve):
    maps = [Path(f"/proc/{serve(OPEN_PLAIN).child.pid}/maps").read_text() for _ in range(2)]
    assert len({re.search(r"(?m)^(\w+)-.*/ternmq$", it)[1] for it in maps}) == 2
    assert " rwx" not in maps[0]


@pytest.mark.parametrize("program", ["ternmq", "ternmq-ctl"])
def test_imports_are_bound_at_the_start_and_copies_are_checked(program):
    elf = run("readelf", "-W", "--dynamic", "--dyn-syms", BIN / program).stdout
    assert re.search(r"FLAGS_1.* NOW PIE", elf)
    assert re.search(r"__(mem\w+|\w*printf)_chk", elf)
