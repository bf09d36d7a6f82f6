"""Backups of a running broker: by a signed command on the daemon and the unikernel, and by the control socket."""

import json
from pathlib import Path

from harness import STORED, PahoClient, ctl, run

LARGE = "L" * 100_000


def logged(place):
    return [json.loads(it)["payload"] for it in ctl("telemetry", "#", "--disk", place).stdout.splitlines()]


def as_manager(fleet):
    return ["--signing-key", "boss.sign", *fleet.flags("boss")]


def test_a_signed_command_copies_what_was_just_stored_and_is_audited(fleet):
    fleet.start()
    with fleet.client("sensor") as sensor:
        for number in range(5):
            sensor.publish(f"devices/sensor/telemetry/{number}", LARGE, retain=True)
    fleet.manage("revoke", "sensor.crt")
    assert "verified it" in ctl("manage", *as_manager(fleet), "backup", "copy").stdout
    assert fleet.console("audit")["audit"][-1]["command"] == "backup"
    assert logged("copy") == [LARGE] * 5

    fleet.process.child.kill()
    fleet.process.finish()
    place = "disk.img" if fleet.is_guest else "data"
    Path(place).rename("lost")
    if fleet.is_guest:
        ctl("disk", "create", place)
    ctl("disk", "restore", place, "--from", "copy")
    assert logged(place) == [LARGE] * 5
    fleet.process = None
    fleet.start_again()
    assert len(fleet.console("revoked")["revoked"]) == 1
    assert fleet.figures()["retained_messages"] == 5


def test_an_operator_gets_no_backup_even_with_its_ticket(fleet):
    fleet.start()
    command = fleet.sign("backup")
    with fleet.client("boss") as boss, fleet.client("olga") as olga:
        assert "control socket" in olga.ask("$ternmq/console", "backup")["error"]
        ticket = boss.ask("$ternmq/manage", command)["ticket"]
        assert "no backup has that ticket" in olga.ask("$ternmq/console", f"backup {ticket}")["error"]
        assert "no backup has that ticket" in boss.ask("$ternmq/console", "backup 00")["error"]
        assert boss.ask("$ternmq/console", f"backup {ticket}")["chunk"]
    if fleet.is_guest:
        assert "manage backup" in ctl("disk", "backup", "disk.img", "copy", check=False).stderr
        assert not Path("copy").exists()


def test_the_control_socket_needs_no_signature_and_a_new_backup_replaces_an_abandoned_one(serve):
    broker = serve(STORED + '[server]\ncontrol_socket = "control.sock"\n')
    with PahoClient(broker.port()) as source:
        for number in range(5):
            source.publish(f"devices/d/telemetry/{number}", LARGE)
    request = ["--unix", "control.sock", "-t", "$ternmq/console", "-e", "$ternmq/reply", "-m", "backup"]
    assert "ticket" in run("mosquitto_rr", *request).stdout
    broker.wait_for("sending a backup")
    assert "verified it" in ctl("backup", "copy", "--socket", "control.sock").stdout
    assert logged("copy") == [LARGE] * 5
    assert "audit" in broker.output
