"""The kernel, with the two programs of tests/kernel in place of the broker and its worker."""

import datetime
import re
import time

import pytest
import qemu
from guests import HALTED, Monitor
from harness import BIN

pytestmark = pytest.mark.release

ENDED = "the trial has ended"


@pytest.fixture(params=["tcg", "kvm", pytest.param("aarch64", marks=pytest.mark.aarch64)])
def host(request):
    if request.param == "kvm" and not qemu.has_kvm():
        pytest.skip("there is no /dev/kvm")
    return {"kvm": request.param == "kvm", "arm": request.param == "aarch64"}


@pytest.fixture
def trial(background):
    def start(name, *flags, until=ENDED, arm=False, **machine):
        kernel = qemu.direct_boot(BIN.parent / ("aarch64" if arm else "") / "probe.kernel", None, name, qboot=not arm)
        guest = background(*qemu.machine(arm=arm, **machine), *kernel, *flags)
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
        ("fault-addresses write-kernel", "the broker wrote to protected memory at 0x1000000"),
        ("fault-addresses write-null", "the broker touched unmapped memory at 0x0,"),
        ("write-past-heap", "the broker touched unmapped memory"),
        ("overflow-stack", "the broker touched unmapped memory"),
        ("overrun-frame", "a stack frame was overwritten"),
        ("run-heap", "the broker ran data as code"),
        ("run-stack", "the broker ran data as code"),
    ],
)
def test_a_forbidden_act_stops_the_machine(trial, host, name, report):
    if host["arm"] and "write-kernel" in name:
        report = "the broker touched unmapped memory at 0x1000000"  # It lies where its loader put it.
    assert f"TERNMQ FATAL: {report}" in trial(name, until=HALTED, **host).output


@pytest.mark.parametrize(
    ("name", "report"),
    [
        ("worker-reads-broker", "the worker touched unmapped memory"),
        ("worker-gives-up", "the worker gave up"),
        ("worker-prints-broker", "the worker passed an address outside its own memory"),
        ("worker-maps-device", "the worker made a system call that only the broker may make"),
    ],
)
def test_the_workers_forbidden_act_stops_only_the_worker(trial, host, name, report):
    guest = trial(name, **host, cpus=1 + len(name) % 2)
    assert guest.output.count(f"The worker was stopped: {report}") == 2
    assert "secret" not in guest.output


@pytest.mark.parametrize("kvm", {False, qemu.has_kvm()})
def test_the_worker_has_no_ports(trial, kvm):
    assert trial("worker-uses-port", kvm=kvm).output.count("stopped: the worker raised processor exception 13") == 2


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_worker_that_hangs_starts_over_as_it_was_loaded(trial, host, cpus):
    assert figure(trial("worker-hangs", **host, cpus=cpus), "worker rounds") == 20


def test_ram_is_no_device(trial):
    assert figure(trial("map-ram"), "mapped at") == 0


@pytest.mark.parametrize("cpu", ["max", "qemu64"])
def test_two_programs_that_never_yield_share_a_cpu_and_keep_their_registers(trial, host, cpu):
    cpu = {"max": "max,pauth-impdef=on", "qemu64": "cortex-a53"}[cpu] if host["arm"] else cpu
    assert figure(trial("preemption", **host, cpu=cpu), "worker rounds") >= 20


@pytest.mark.parametrize("cpus", ["2", "4", "3,sockets=2,cores=3,maxcpus=6"])
def test_every_cpu_starts_and_no_wake_is_lost(trial, host, cpus):
    assert figure(trial("relay", **host, cpus=cpus), "cpus") == int(cpus[0])


@pytest.mark.parametrize("memory_mib", [64, pytest.param(3700, marks=pytest.mark.long)])
def test_nearly_all_memory_goes_to_the_broker(trial, memory_mib):
    assert memory_mib * 0.998 - 9 < figure(trial("memory", memory_mib=memory_mib), "heap MiB") < memory_mib


def test_the_wall_clock_is_the_hosts(trial, host):
    before = time.time()
    assert before - 2 < figure(trial("time", **host), "wall clock") < time.time() + 2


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


def test_code_heap_stacks_and_device_windows_move_from_boot_to_boot(trial, host):
    boots = [trial("places", **host) for _ in range(3)]
    places = [[figure(guest, name) for name in ("code", "heap", "stack", "device")] for guest in boots]
    assert [len(set(seen)) > 1 for seen in zip(*places, strict=True)] == [True] * 4
    # One address does not give the others away.
    assert all(len({it[0] - it[other] for it in places}) > 1 for other in (1, 2, 3))


@pytest.mark.aarch64
def test_signed_returns_catch_a_forged_one_that_passes_without_them(trial):
    assert "the forged return worked" in trial("forge-return", arm=True).output
    guest = trial("forge-return", arm=True, cpu="max,pauth-impdef=on", until=HALTED)
    assert "TERNMQ FATAL: the broker returned to a forged address" in guest.output


@pytest.mark.aarch64
@pytest.mark.long
@pytest.mark.parametrize("name", ["use-after-free", "overrun-block"])
def test_tags_catch_what_passes_without_them(trial, with_tags, name):
    assert "FATAL" not in trial(name, arm=True).output
    guest = trial(name, *with_tags, arm=True, until=HALTED)
    assert "TERNMQ FATAL: the broker used a pointer beyond its block, or after it was freed" in guest.output


@pytest.mark.parametrize("iommu", ["", "intel-iommu", "intel-iommu,caching-mode=on,aw-bits=48"])
def test_the_iommu_lets_an_admitted_device_reach_the_shared_page_alone(trial, iommu):
    devices = [*(["-device", iommu] if iommu else []), "-device", f"edu,addr=5,dma_mask={2**64 - 1}"]
    guest = trial("stray-dma", "-machine", "q35", *devices)
    arrivals = [figure(guest, it) for it in ("before it is admitted", "in the shared page", "in the next page")]
    assert arrivals == ([0, 1, 0] if iommu else [1, 1, 1])
    assert ("The IOMMU blocked DMA by the PCI device 0x0:0x5.0 to memory" in guest.output) == bool(iommu)


def test_a_fault_report_names_no_address_unless_it_is_asked_to(trial):
    assert re.search(r"FATAL: the broker touched unmapped memory on CPU 0\b", trial("write-null", until=HALTED).output)
