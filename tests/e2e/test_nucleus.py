"""The nucleus, with the two programs of tests/kernel in place of the broker and its worker."""

import datetime
import re
import time

import pytest
import qemu
from guests import HALTED, Monitor
from harness import BIN

pytestmark = pytest.mark.release

ENDED = "the trial has ended"


@pytest.fixture(params=["tcg", "kvm"])
def kvm(request):
    if request.param == "kvm" and not qemu.has_kvm():
        pytest.skip("there is no /dev/kvm")
    return request.param == "kvm"


@pytest.fixture
def trial(background):
    def start(name, *flags, until=ENDED, **machine):
        guest = background(*qemu.machine(**machine), *qemu.direct_boot(BIN.parent / "probe.kernel", None, name), *flags)
        guest.wait_for_line(until, unless=HALTED)
        return guest

    return start


def figure(guest, name):
    return int(re.search(rf"{name}: (\d+)", guest.output)[1])


@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("write-code", "the broker wrote to protected memory"),
        ("write-pointers", "the broker wrote to protected memory"),
        ("fault-addresses write-nucleus", "the broker wrote to protected memory at 0x1000000"),
        ("fault-addresses write-null", "the broker touched unmapped memory at 0x0,"),
        ("write-past-heap", "the broker touched unmapped memory"),
        ("overflow-stack", "the broker touched unmapped memory"),
        ("overrun-frame", "a stack frame was overwritten"),
        ("run-heap", "the broker ran data as code"),
        ("run-stack", "the broker ran data as code"),
    ],
)
def test_a_forbidden_act_stops_the_machine(trial, kvm, name, report):
    assert f"TERNMQ FATAL: {report}" in trial(name, until=HALTED, kvm=kvm).output


@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("worker-reads-broker", "the worker touched unmapped memory"),
        ("worker-gives-up", "the worker gave up"),
        ("worker-prints-broker", "the worker named memory that is not its own"),
        ("worker-uses-port", "the worker raised processor exception 13"),
        ("worker-maps-device", "the worker made a call that is not open to it"),
    ],
)
def test_the_workers_forbidden_act_stops_only_the_worker(trial, kvm, name, report):
    guest = trial(name, kvm=kvm, cpus=1 + len(name) % 2)
    assert guest.output.count(f"The worker was stopped: {report}") == 2
    assert "secret" not in guest.output


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_worker_that_hangs_starts_over_as_it_was_loaded(trial, kvm, cpus):
    assert figure(trial("worker-hangs", kvm=kvm, cpus=cpus), "worker rounds") == 20


def test_ram_is_no_device(trial):
    assert figure(trial("map-ram"), "mapped at") == 0


@pytest.mark.parametrize("cpu", ["max", "qemu64"])
def test_two_programs_that_never_yield_share_a_cpu_and_keep_their_registers(trial, kvm, cpu):
    assert figure(trial("preemption", kvm=kvm, cpu=cpu), "worker rounds") >= 20


@pytest.mark.parametrize("cpus", ["2", "4", "3,sockets=2,cores=3,maxcpus=6"])
def test_every_cpu_starts_and_no_wake_is_lost(trial, kvm, cpus):
    assert figure(trial("relay", kvm=kvm, cpus=cpus), "cpus") == int(cpus[0])


@pytest.mark.parametrize("memory_mib", [64, pytest.param(3700, marks=pytest.mark.long)])
def test_nearly_all_memory_goes_to_the_broker(trial, memory_mib):
    assert memory_mib * 0.998 - 9 < figure(trial("memory", memory_mib=memory_mib), "heap MiB") < memory_mib


def test_the_wall_clock_is_the_hosts(trial, kvm):
    before = time.time()
    assert before - 2 < figure(trial("time", kvm=kvm), "wall clock") < time.time() + 2


def test_without_kvms_clock_it_is_the_battery_clocks(trial):
    leap_day = datetime.datetime(2048, 2, 29, 23, 58, tzinfo=datetime.UTC)
    guest = trial("time", "-rtc", f"base={leap_day:%Y-%m-%dT%H:%M:%S},clock=vm", "-icount", "shift=4,sleep=off")
    assert 0 <= figure(guest, "wall clock") - leap_day.timestamp() <= 1


# With these flags the guest's time skips ahead whenever it sleeps.
QUICK_TIME = ["-rtc", "clock=vm", "-icount", "shift=4,sleep=off"]


def test_a_machine_that_has_served_restarts_a_minute_after_a_fatal_error(trial):
    monitor = Monitor()
    flags = [*QUICK_TIME, "-no-shutdown", "-S", *monitor.flags]
    guest = trial("fail-while-serving", *flags, until="")
    monitor.ask("cont")
    monitor.wait_for_event(lambda it: it.get("data", {}).get("reason") == "guest-reset")
    guest.wait_for("Restarting in 60 seconds")
    clock = monitor.ask("qom-get", path="/machine", property="rtc-time")
    fields = [
        clock["tm_year"] + 1900,
        clock["tm_mon"] + 1,
        *(clock[f"tm_{it}"] for it in ("mday", "hour", "min", "sec")),
    ]
    assert 59 <= datetime.datetime(*fields, tzinfo=datetime.UTC).timestamp() - figure(guest, "wall clock") <= 62


def test_an_image_that_never_served_halts_for_good_with_every_cpu(trial):
    monitor = Monitor()
    guest = trial("no-such-trial", *monitor.flags, until=HALTED, cpus=2)
    assert "refusing to serve: the command line names no trial" in guest.output
    monitor.wait_until_halted_for_good(cpus=2)


def test_a_32_bit_cpu_is_told_so(trial):
    assert "refusing to serve" in trial("time", cpu="qemu32", until="it needs a 64-bit CPU").output


def test_code_heap_stacks_and_device_windows_move_from_boot_to_boot(trial):
    boots = [trial("places") for _ in range(3)]
    places = [[figure(guest, name) for name in ("code", "heap", "stack", "device")] for guest in boots]
    assert [len(set(seen)) > 1 for seen in zip(*places, strict=True)] == [True] * 4
    # One address does not give the others away.
    assert all(len({it[0] - it[other] for it in places}) > 1 for other in (1, 2, 3))


def test_a_fault_report_names_no_address_unless_it_is_asked_to(trial):
    assert re.search(r"FATAL: the broker touched unmapped memory on CPU 0\b", trial("write-null", until=HALTED).output)
