"""The log, with destinations that are stuck or slow."""

import fcntl
import os
import re
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from guests import PLAIN_PORT, READY, direct
from harness import DAEMON, OPEN_PLAIN, PATIENCE_S, RawClient, ctl, free_port

LEFT_OUT = re.compile(rb"(\d+) lines were left out")


class Reader:
    """It reads only when it is asked to."""

    def __init__(self, descriptor):
        self.descriptor, self.heard = descriptor, b""

    def until(self, text, pause_s=0.0):
        """With None, until the end."""
        while text is None or text not in self.heard:
            assert select.select([self.descriptor], [], [], PATIENCE_S)[0], self.heard[-2000:]
            more = os.read(self.descriptor, 65536)
            self.heard += more
            if not more:
                assert text is None, self.heard[-2000:]
                break
            time.sleep(pause_s)
        return self.heard


def small_pipe(path):
    os.mkfifo(path)
    reading = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(reading, fcntl.F_SETPIPE_SZ, 4096)
    return Reader(reading)


def visit(port, count, prefix=""):
    """Each leaves two lines of over 256 bytes."""
    for number in range(count):
        RawClient(port, f"{prefix}{number}".ljust(250, ".")).reset()


@pytest.fixture
def stuck():
    """Starts a daemon whose standard error is a pipe that the test reads when it likes."""
    children = []

    def start(log=""):
        port, reader = free_port(), small_pipe("pipe")
        Path("ternmq.toml").write_text(OPEN_PLAIN.replace("port = 0", f"port = {port}") + f"[log]\n{log}")
        with open("pipe", "wb") as writing:
            children.append(subprocess.Popen([DAEMON, "-c", "ternmq.toml", "--control-socket", "c"], stderr=writing))
        reader.until(b"is ready")
        return children[-1], port, reader

    yield start
    for child in children:
        child.kill()
        child.wait()


def test_a_pipe_that_nobody_reads_delays_nothing_and_is_told_what_it_missed(stuck):
    daemon, port, reader = stuck('file = "whole.log"')
    visit(port, 100)
    ctl("reload", "--socket", "c")
    with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as stranger:
        stranger.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert stranger.recv(1) == b""
    visit(port, 3200)
    RawClient(port, "last").subscribe("a")
    reader.until(b'"last"')
    daemon.terminate()
    heard = reader.until(None)
    assert daemon.wait(PATIENCE_S) == 0
    missed = [int(it) for it in LEFT_OUT.findall(heard)]
    whole = Path("whole.log").read_bytes()
    assert sum(missed) > 0
    assert heard.count(b"\n") - len(missed) + sum(missed) == whole.count(b"\n")
    assert b"speaks HTTP" in heard, "lesser lines displaced a warning"
    assert b"stopped; messages dropped" in heard.splitlines()[-1]


def test_a_pipe_that_nobody_reads_does_not_hang_the_exit(stuck):
    daemon, port, _ = stuck()
    visit(port, 100)
    daemon.terminate()
    assert daemon.wait(PATIENCE_S) == 0


@pytest.mark.long
def test_a_slow_reader_still_gets_the_last_lines(stuck):
    daemon, port, reader = stuck()
    visit(port, 1000)
    daemon.terminate()
    heard = reader.until(None, pause_s=0.05)
    assert LEFT_OUT.search(heard)
    assert b"stopped; messages dropped" in heard.splitlines()[-1]


def test_a_crash_waits_for_the_last_lines(stuck):
    daemon, port, reader = stuck()
    visit(port, 100)
    RawClient(port, "last").subscribe("a")
    daemon.send_signal(signal.SIGABRT)
    assert b'"last"' in reader.until(None)
    assert daemon.wait(PATIENCE_S) == -signal.SIGABRT


@pytest.mark.long
def test_a_reload_leaves_a_stuck_file_and_keeps_the_log_from_a_bad_one(serve):
    _unread = small_pipe("stuck.log")
    broker = serve(OPEN_PLAIN + '[log]\nfile = "stuck.log"', "--control-socket", "c")
    visit(broker.port(), 100)
    moved = small_pipe("moved.log")
    Path("ternmq.toml").write_text(OPEN_PLAIN + '[log]\nfile = "moved.log"')
    ctl("reload", "--socket", "c")
    moved.until(b"reloaded the configuration")
    Path("ternmq.toml").write_text(OPEN_PLAIN + '[log]\nstderr = false\nfile = "ca.crt/log"')
    ctl("reload", "--socket", "c")
    broker.wait_for('keeping the previous log settings: cannot open the log file "')
    RawClient(broker.port(), "after")
    broker.wait_for('"after"')
    moved.until(b'"after"')


@pytest.mark.release
def test_the_logs_threads_are_confined_too(serve):
    tasks = Path(f"/proc/{serve(OPEN_PLAIN).child.pid}/task")
    logs = [it for it in tasks.iterdir() if (it / "comm").read_text() == "log\n"]
    filters = [re.search(r"Seccomp_filters:.*", (it / "status").read_text())[0] for it in (*logs, tasks.parent)]
    assert filters == [filters[-1]] * 2


@pytest.mark.release
def test_a_serial_port_that_was_stuck_is_told_what_it_missed(boot):
    with socket.create_server("serial.socket", family=socket.AF_UNIX) as server:
        guest = boot(*direct(), "-serial", "unix:serial.socket", serial=False, until="")
        server.settimeout(PATIENCE_S)
        with server.accept()[0] as console:
            reader = Reader(console.fileno())
            reader.until(READY.encode())
            port = guest.monitor.forwarded_port(PLAIN_PORT)
            # QEMU sends each letter by itself, so a few lines fill the socket.
            visit(port, 20)
            for number in range(1000):
                RawClient(port, f"later-{number}").reset()
                while select.select([console], [], [], 0.05)[0]:
                    reader.heard += console.recv(65536)
                if LEFT_OUT.search(reader.heard):
                    break
            assert re.search(rb"\n\(\d+ lines were left out", reader.heard)
