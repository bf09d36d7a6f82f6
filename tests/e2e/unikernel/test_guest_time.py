"""The unikernel's clock, against time servers that are honest, wrong or forged, and against chrony."""

import re
import socket
import struct
import threading
import time
from pathlib import Path

import pytest
from harness import ROOT, ctl
from namespaces import ip
from tap import HOST, STATIC, make_tap

pytestmark = [pytest.mark.release, pytest.mark.usefixtures("private_network")]

CHRONY = ROOT / "build/chrony/usr/sbin/chronyd"
NTP_EPOCH_S = 2_208_988_800


@pytest.fixture
def ask_servers(boot_on_tap):
    """Each server is this many seconds ahead."""

    def answer(server, ahead_s, knows_request):
        while (request := server.recvfrom(100))[0]:
            now = struct.pack(">Q", int((time.time() + ahead_s + NTP_EPOCH_S) * 2**32) % 2**64)
            token = request[0][40:48] if knows_request else bytes(8)
            server.sendto(b"\x24\1" + bytes(10) + b"TEST" + now + token + now + now, request[1])

    def start(*aheads_s, knows_request=True):
        make_tap()
        addresses = [f"192.0.2.{100 + index}" for index in range(len(aheads_s))]
        for address, ahead_s in zip(addresses, aheads_s, strict=True):
            ip(f"address add {address}/24 dev tap")
            server = socket.socket(type=socket.SOCK_DGRAM)
            server.bind((address, 123))
            threading.Thread(target=answer, args=(server, ahead_s, knows_request), daemon=True).start()
        return boot_on_tap(*STATIC, more=f"[time]\nsntp = {addresses}")

    return start


def step_s(guest, source):
    guest.wait_for(f"according to {source}", unless="gave no usable time")
    return int(re.search(r"the clock moved by (-?\d+) ms", guest.output)[1]) / 1000


def test_a_majority_sets_the_clock_and_a_liar_does_not(ask_servers):
    assert step_s(ask_servers(100, 100.3, 500), "SNTP") == pytest.approx(100, abs=5)


def test_servers_that_disagree_move_nothing(ask_servers):
    ask_servers(100, 200, 300).wait_for("no majority", unless="the clock moved")


def test_a_step_is_bounded(ask_servers):
    guest = ask_servers(86_400 * 365)
    guest.wait_for("the most allowed in one step")
    assert "the clock moved by 600 s" in guest.output


def test_an_answer_from_one_who_did_not_see_the_request_is_ignored(ask_servers):
    ask_servers(100, knows_request=False).wait_for("gave no usable time", unless="the clock moved")


@pytest.mark.long
@pytest.mark.parametrize("certified", [HOST, "192.0.2.99"])
def test_nts_sets_a_clock_that_is_hours_off_only_if_chrony_proves_its_name(boot_on_tap, background, certified):
    make_tap()
    Path("time").mkdir()
    for name in ("ca.crt", "ca.key"):
        Path("time", name).write_bytes(Path(name).read_bytes())
    ctl("cert", "server", certified, "--dir", "time")
    settings = ["local stratum 1", "allow", "cmdport 0", "bindcmdaddress /", f"pidfile {Path.cwd()}/chrony.pid"]
    settings += [f"ntsservercert {Path.cwd()}/time/server.crt", f"ntsserverkey {Path.cwd()}/time/server.key"]
    # With -x it leaves the host's clock alone.
    background(CHRONY, "-x", "-d", "-u", "root", *settings).wait_for("Disabled control of system clock")
    ahead = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time.time() + 7200))
    more = f'[time]\nnts = ["{HOST}"]\nnts_ca = "ca.crt"'
    guest = boot_on_tap(*STATIC, more=more, flags=["-rtc", f"base={ahead}"], kvm=False)  # KVM tells the host's time.
    if certified == HOST:
        guest.wait_for("according to NTS")
        assert int(re.search(r"moved by (-?\d+) ms", guest.output)[1]) == pytest.approx(-7_200_000, abs=10_000)
    else:
        guest.wait_for("mismatch", unless="the clock moved")
