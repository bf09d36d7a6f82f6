"""A password's hash keeps no connected client waiting, on the daemon and on the unikernel."""

import select
import socket
from pathlib import Path

import pytest
from harness import CONNACK, PATIENCE_S, packet, text

# Each takes some tenths of a second. They are of the password "slow".
HASHES = {
    "pbkdf2": "$7$400000$Zw64R9FeZkT5CCnI$"
    "unuXZHOSZ/rjfaLJbxNv5cRZYAW5H9YcuCuHA7NuDy2HpRZFvXNceKdyEgm3ZRLrMpvEtAiEz7ohpCMgI6IlFA==",
    "argon2id": "$argon2id$v=19$m=16384,t=20,p=1$c2FsdHNhbHQ$lxhhuPGSMxYmhGhxVYAyrp9UDWqwmATd44LwGejuN+Q",
}


def pings_until_answered(waiting, connected):
    """A hash that holds its shard lets two or three rounds through: those before it began."""
    rounds = 0
    while not select.select([waiting], [], [], 0)[0]:
        for stream in connected:
            stream.sendall(packet(0xC0))
        assert {it.recv(2) for it in connected} == {packet(0xD0)}
        rounds += 1
    return rounds


def log_in(port, name, password, client_id):
    stream = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
    stream.sendall(packet(0x10, text("MQTT") + bytes([4, 0xC2, 0, 0]) + text(client_id) + text(name) + text(password)))
    return stream


@pytest.mark.parametrize("scheme", HASHES)
def test_every_shard_answers_pings_while_a_hash_runs(fleet, scheme):
    Path("passwords").write_text(Path("passwords").read_text() + f"slow:{HASHES[scheme]}\n")
    fleet.start()
    port = fleet.ports["plain"]
    # Enough that each shard has one.
    connected = [log_in(port, "ann", "first", f"ann{it}") for it in range(12)]
    assert [it.recv(4) for it in connected] == [CONNACK] * 12
    with log_in(port, "slow", "slow", "slow") as slow:
        assert pings_until_answered(slow, connected) > 5
        assert slow.recv(4) == CONNACK
    log_in(port, "slow", "slow", "leaves").close()
    with log_in(port, "slow", "wrong", "guesser") as guesser:
        assert guesser.recv(4)[3] == 4
    for stream in connected:
        stream.close()


@pytest.mark.parametrize("fleet", ["daemon"], indirect=True)
def test_an_unknown_name_waits_for_a_hash_though_the_first_account_is_removed(fleet):
    fleet.start()
    fleet.manage("remove-account", "ann")
    fleet.manage("set-account", "zoe", "--rounds", 400_000, input="first\n")
    Path("passwords").write_text("")
    fleet.start_again()
    port = fleet.ports["plain"]
    with log_in(port, "zoe", "first", "watcher") as watcher:
        assert watcher.recv(4) == CONNACK
        with log_in(port, "nobody", "first", "guesser") as guesser:
            assert pings_until_answered(guesser, [watcher]) > 20
            assert guesser.recv(4)[3] == 4
