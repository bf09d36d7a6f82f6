"""Diagnostic mode: what it says of good and bad machines, and that it leaves disks alone."""

import datetime
import json
import random
import re
import time
from pathlib import Path

import pytest
import qemu
from guests import KERNEL, TEMPLATE, choose_in_menu, machine_with, press, screen_for
from harness import ctl, run
from write_log import logged_writes, logging_disk

pytestmark = pytest.mark.release

ASKED = "type WIPE and Enter"
ENDED = "The diagnosis has ended"
MIB = 1 << 20


def json_in(guest, kind="ternmq_diagnosis"):
    return json.loads(re.search(rf'(?m)^{{"{kind}":1,.*', guest.output)[0])


def written_bytes(guest):
    return {it["device"]: it["stats"]["wr_bytes"] for it in guest.monitor.ask("query-blockstats") if it["device"]}


def make_foreign_disk(name="foreign.img"):
    """Noise, with partitions up to 30 MiB and from 40 MiB on."""
    Path(name).write_bytes(random.Random(1).randbytes(48 * MIB))
    run("/usr/sbin/sgdisk", "--clear", "--new", "1:1M:+29M", "--new", "2:40M:0", name)
    return Path(name).read_bytes()


@pytest.fixture
def diagnose(boot):
    def start(*flags, until=ENDED, **machine):
        return boot(*qemu.direct_boot(KERNEL, None, "diagnose", qboot=False), *flags, until=until, **machine)

    return start


@pytest.mark.parametrize(
    "firmware",
    [
        "seabios",
        pytest.param("ovmf", marks=pytest.mark.long),
        pytest.param("aavmf", marks=[pytest.mark.long, pytest.mark.aarch64]),
    ],
)
def test_the_bare_template_tells_what_the_machine_has_and_changes_no_byte(boot, firmware):
    before = make_foreign_disk()
    run("truncate", "-s", "1G", "blank.img")
    devices = [*qemu.disk("foreign.img"), *qemu.disk("blank.img", "nvme"), *screen_for(firmware)]
    began = time.time()
    guest = boot(*qemu.iso_boot(TEMPLATE, firmware), *devices, cpus=2, until="", **machine_with(firmware))
    choose_in_menu(guest, "d")
    guest.wait_for_line(ASKED)
    found = json_in(guest)
    assert found["firmware"] == ("BIOS" if firmware == "seabios" else "UEFI")
    assert found["cpu"]["architecture"] == ("aarch64" if firmware == "aavmf" else "x86_64")
    assert (found["cpu"]["count"], "aes" in found["cpu"]["features"]) == (2, True)
    assert 0.8 < found["memory"]["bytes"] / MIB / machine_with(firmware)["memory_mib"] <= 1
    assert "010802" in [it["class"] for it in found["pci"]]
    assert [(it["link"], it["dhcp"].partition(",")[0]) for it in found["cards"]] == [(True, "10.0.2.15/24")]
    assert began - 2 < datetime.datetime.fromisoformat(found["clock"]["time"]).timestamp() < time.time() + 2
    assert [(it["content"], it["unallocated_bytes"] // MIB) for it in found["disks"]] == [
        ("a GPT with 2 partitions", 10),
        ("nothing at its start", 1007),
    ]
    speeds = [
        found["memory"]["copy_bytes_per_s"],
        *found["cryptography"].values(),
        found["disks"][0]["read_bytes_per_s"],
    ]
    assert len(speeds) == 5
    assert all(it > 0 for it in speeds)
    assert (found["can_serve"], found["obstacles"]) == (True, [])
    screen = guest.monitor.screen()
    assert "ternmq can serve on this machine" in screen
    assert "ternmq_diagnosis" not in screen

    guest.write(b"yes\r")
    guest.wait_for('That was "yes" and not WIPE')
    assert set(written_bytes(guest).values()) == {0}
    assert Path("foreign.img").read_bytes() == before


def test_after_wipe_it_writes_between_partitions_alone_and_puts_back_what_was_there(diagnose):
    before = make_foreign_disk()
    Path("whole.img").write_bytes(random.Random(2).randbytes(32 * MIB))
    guest = diagnose(*logging_disk("foreign.img"), *qemu.disk("whole.img"), until=ASKED)
    press(guest, "w", "i", "x", "backspace", "p", "e", "ret")
    guest.wait_for(ENDED)
    (disk,) = json_in(guest, "ternmq_write_test")["disks"]
    assert disk["write_bytes_per_s"] > 0
    places = [(offset, offset + len(data)) for offset, data, _ in logged_writes() if data]
    assert 30 * MIB <= min(places)[0] < max(end for _, end in places) <= 40 * MIB
    assert written_bytes(guest)["whole"] == 0
    assert Path("foreign.img").read_bytes() == before


def test_a_poor_machine_gets_every_cause_named(diagnose):
    devices = [*qemu.card(model="rtl8139"), "-device", "lsi53c895a", "-rtc", "base=2020-01-01", "-icount", "shift=7"]
    guest = diagnose(*devices, card=False, cpu="qemu64")
    found = json_in(guest)
    assert not found["can_serve"]
    assert "ternmq cannot serve on this machine" in guest.output
    causes = " ".join(found["obstacles"]), " ".join(found["cautions"])
    assert re.search("no source of entropy.*no driver for the network card 10ec:8139", causes[0])
    assert re.search("no AES instructions.*clock is behind.*no driver for the disk controller 1000:0012", causes[1])


@pytest.mark.long
def test_a_stopped_cpu_and_a_link_that_is_down_are_noticed(diagnose):
    guest = diagnose("-S", until="")
    guest.monitor.ask("set_link", name="net", up=False)
    guest.monitor.ask("cont")
    guest.wait_for_line("Entropy")
    run("kill", "-STOP", guest.child.pid)
    time.sleep(0.3)  # This is the stall.
    run("kill", "-CONT", guest.child.pid)
    guest.wait_for(ENDED)
    found = json_in(guest)
    assert found["clock"]["longest_stall_us"] > 250_000
    assert "the host stopped a CPU" in " ".join(found["cautions"])
    assert found["obstacles"] == ["the network card has no link; connect it to a network"]


@pytest.mark.long
def test_a_network_without_dhcp_is_named(diagnose):
    guest = diagnose(
        "-netdev", "hubport,id=lonely,hubid=0", "-device", "virtio-net-pci,netdev=lonely,romfile=", card=False
    )
    found = json_in(guest)
    assert "dhcp" not in found["cards"][0]
    assert found["can_serve"]
    assert "DHCP gives no address" in " ".join(found["cautions"])


@pytest.mark.long
def test_a_diagnostic_disk_image_is_the_same_each_time_and_boots_into_the_diagnosis(boot):
    for name in ("disk.img", "again.img"):
        ctl("disk", "create", name, "--iso", TEMPLATE, "--diagnostic")
    run("cmp", "disk.img", "again.img")
    guest = boot(*qemu.disk("disk.img", options=",bootindex=0"), until=ENDED)
    assert [it["content"] for it in json_in(guest)["disks"]] == ["ternmq"]
