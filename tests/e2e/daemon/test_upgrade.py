"""An upgrade keeps the configuration that management sent to a release with blob version 1."""

from pathlib import Path

import pytest
import qemu
from guests import KERNEL, PLAIN_PORT, kill
from harness import DAEMON, OPEN_PLAIN, ROOT, PahoClient, ctl, run

# That release made the data directory and the disk, and ternmq.blob from ternmq.toml. Its key guards nothing.
GOLDEN = ROOT / "tests/config/golden/managed-v1.tar.xz"
SENT = "the configuration is one that management sent"
NOT_AUTHORISED = 0x87


@pytest.fixture(autouse=True)
def as_it_was_left(in_own_directory):
    run("tar", "--extract", "--no-same-owner", "--file", GOLDEN)


def answer_to_subscribe(port):
    """Only the configuration that was sent allows it."""
    with PahoClient(port) as client:
        return client.subscribe("sent/#")


def test_the_daemon_keeps_it_until_its_own_file_changes(private_network, background):
    for _ in range(2):
        broker = background(DAEMON, "-c", "ternmq.toml")
        broker.wait_for(SENT, unless="has changed")
        assert answer_to_subscribe(PLAIN_PORT) == 1
        assert broker.stop() == 0
    own = Path("ternmq.toml")
    own.write_text(own.read_text().replace("persistent_sessions = true", "persistent_sessions = false"))
    background(DAEMON, "-c", "ternmq.toml").wait_for("the local configuration has changed", unless=SENT)
    assert answer_to_subscribe(PLAIN_PORT) == NOT_AUTHORISED


@pytest.mark.release
def test_the_unikernel_keeps_it_with_its_old_blob_and_with_one_packed_anew(boot):
    ctl("config", "pack", "ternmq.toml", "-o", "new.blob")
    for version, blob in enumerate([Path("ternmq.blob"), Path("new.blob")], start=1):
        assert blob.read_bytes()[8:12] == version.to_bytes(4, "big")
        guest = boot(*qemu.direct_boot(KERNEL, blob), *qemu.disk("disk.img"), kvm=qemu.has_kvm())
        guest.wait_for(SENT, unless="has changed")
        assert answer_to_subscribe(guest.monitor.forwarded_port(PLAIN_PORT)) == 1
        kill(guest)


def test_a_ledger_with_every_section_opens_whole(serve):
    run("tar", "--extract", "--no-same-owner", "--file", GOLDEN.with_name("ledger-v1.tar.xz"))
    serve(f'[storage]\ndirectory = "ledger"\n{OPEN_PLAIN}', "--control-socket", "control.sock")
    revoked, audit = (ctl(it, "--socket", "control.sock").stdout for it in ("revoked", "audit"))
    assert all(kind in revoked for kind in ("lost-meter", "c0ffee", "1badcafe"))
    assert "revoke identity=lost-meter" in audit
    assert "refused: this is not a signed command" in audit
