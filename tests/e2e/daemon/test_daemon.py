"""The daemon as a process: flags, signals and a hostile environment."""

import errno
import os
import pwd
import resource
import signal
import socket
from pathlib import Path

import pytest
import seccomp
from harness import (
    BIN,
    MUTUAL_TLS,
    NO_STORAGE,
    OPEN_PLAIN,
    PahoClient,
    RawClient,
    connect_packet,
    free_port,
    packet,
    run,
    text,
)

TERNMQ = BIN / "ternmq"


def test_help_version_and_bad_flags():
    assert "--check" in run(TERNMQ, "--help").stdout
    assert run(TERNMQ, "--version").stdout.startswith("ternmq 0.")
    for flags in (["--no-such-flag"], ["-p", "70000"], ["--shards", "0"], ["-c", ""]):
        assert run(TERNMQ, *flags, check=False).returncode != 0


def test_check_reads_every_file_and_opens_no_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        Path("a.toml").write_text(MUTUAL_TLS.replace("port = 0", f"port = {taken.getsockname()[1]}"))
        assert run(TERNMQ, "-c", "a.toml", "--check").stdout == "a.toml is valid\n"
    Path("server.key").write_text(Path("sensor.key").read_text())
    failed = run(TERNMQ, "-c", "a.toml", "--check", check=False)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert failed.stderr.startswith('a.toml:6: "server.key" is not the key of "server.crt"\n  fix: ')


def test_with_no_file_it_serves_loopback_only(background):
    port = free_port()
    broker = background(TERNMQ, "-p", port, "-v")
    broker.wait_for("is ready")
    RawClient(port, "a").subscribe("x")
    broker.wait_for('subscribed to "x"')
    listening = {line.split()[-2] for line in broker.output.splitlines() if "listening on" in line}
    assert listening == {f"127.0.0.1:{port}", f"[::1]:{port}"}


def test_there_is_a_shard_for_each_allowed_cpu(serve):
    one_cpu = {min(os.sched_getaffinity(0))}
    assert "1 shard on io_uring" in serve(OPEN_PLAIN, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu)).output
    assert f"ready: {min(len(os.sched_getaffinity(0)), 64)} shard" in serve(OPEN_PLAIN).output


def test_a_second_broker_does_not_share_the_port(serve):
    port = serve(OPEN_PLAIN, "--shards", 2).port()
    second = run(TERNMQ, "-p", port, "--shards", 2, check=False)
    assert second.returncode == 1
    assert f"cannot listen on 127.0.0.1:{port}: Address already in use" in second.stderr


@pytest.mark.daemon_only("the unikernel has no signals")
def test_sigterm_says_goodbye(broker):
    with socket.create_connection(("127.0.0.1", broker.port())) as client:
        client.sendall(packet(0x10, text("MQTT") + bytes([5, 2, 0, 0, 0]) + text("a")))
        client.recv(100)
        broker.child.send_signal(signal.SIGTERM)
        goodbye = client.makefile("rb").read()
    assert (goodbye[0], goodbye[2]) == (0xE0, 0x8B)
    assert broker.finish() == 0
    assert "stopped; messages dropped: none" in broker.output


def test_sighup_opens_a_new_log_and_keeps_clients(serve):
    broker = serve(OPEN_PLAIN + '[log]\nfile = "ternmq.log"')
    with PahoClient(broker.port(), "stays") as client:
        Path("ternmq.log").rename("old.log")
        broker.child.send_signal(signal.SIGHUP)
        broker.wait_for("reopened the log")
        assert client.subscribe("a") == 1
    broker.stop()
    assert "stopped" in Path("ternmq.log").read_text()
    assert "is ready" in Path("old.log").read_text()


def test_secrets_may_be_symlinks_or_come_from_the_environment(serve):
    Path("server.crt").rename("real.crt")
    Path("server.crt").symlink_to("real.crt")
    environment = os.environ | {"SERVER_KEY": Path("server.key").read_text()}
    broker = serve(MUTUAL_TLS.replace('"server.key"', '"env:SERVER_KEY"'), env=environment)
    with PahoClient(broker.port("TLS"), tls=("ca.crt", "sensor.crt", "sensor.key")) as device:
        assert device.code == 0


def forbid_io_uring():
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    rules.add_rule(seccomp.ERRNO(errno.EPERM), "io_uring_setup")
    rules.load()


def test_where_io_uring_is_forbidden_asio_takes_over(serve):
    broker = serve(OPEN_PLAIN, preexec_fn=forbid_io_uring)
    assert "io_uring is not available (Operation not permitted), so the Boost.Asio loop takes over" in broker.output
    RawClient(broker.port(), "a").subscribe("a")
    insisting = run(TERNMQ, "-c", "ternmq.toml", "--event-loop", "io_uring", preexec_fn=forbid_io_uring, check=False)
    assert insisting.returncode == 1


@pytest.mark.release
def test_a_low_open_file_limit_is_raised_then_respected(serve):
    broker = serve(
        OPEN_PLAIN + NO_STORAGE, "--shards", 1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (30, 64))
    )
    assert "warning: the open-file limit of 64 leaves room for 29 connections" in broker.output
    _clients = [RawClient(broker.port(), str(i)) for i in range(29)]
    with socket.create_connection(("127.0.0.1", broker.port())) as extra:
        assert extra.recv(1) == b""
    broker.wait_for("the broker has reached its limit of 29 connections")


@pytest.mark.release
def test_accept_rests_while_there_are_no_descriptors_and_then_recovers(serve):
    broker = serve(OPEN_PLAIN, "--event-loop", "asio", "--shards", 1)
    RawClient(broker.port(), "first")
    limits = resource.prlimit(broker.child.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(broker.child.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with socket.create_connection(("127.0.0.1", broker.port())) as waiting:
        waiting.sendall(connect_packet("patient"))
        broker.wait_for("cannot accept connections for now: Too many open files")
        resource.prlimit(broker.child.pid, resource.RLIMIT_NOFILE, limits)
        assert waiting.recv(1) == b"\x20"
    assert broker.output.count("cannot accept") < 50, "it spun"


@pytest.mark.release
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_root_becomes_the_configured_user_after_reading_its_keys(serve):
    broker = serve(NO_STORAGE + MUTUAL_TLS + '[server]\nuser = "nobody"\npid_file = "pid"')
    assert Path("pid").read_text() == f"{broker.child.pid}\n"
    for task in Path(f"/proc/{broker.child.pid}/task").iterdir():
        assert "Uid:" + f"\t{pwd.getpwnam('nobody').pw_uid}" * 4 in (task / "status").read_text()
    with PahoClient(broker.port("TLS"), tls=("ca.crt", "sensor.crt", "sensor.key")) as device:
        assert device.code == 0


def test_check_knows_the_users():
    Path("a.toml").write_text(MUTUAL_TLS + '[server]\nuser = "no-such-user"')
    assert 'there is no user "no-such-user"' in run(TERNMQ, "-c", "a.toml", "--check", check=False).stderr


def test_socket_domain_limits_a_named_host(serve):
    broker = serve(f"listener {free_port()} localhost\nsocket_domain ipv4\n", name="mosquitto.conf")
    assert broker.output.count("listening on") == broker.output.count("listening on 127.0.0.1:") == 1
