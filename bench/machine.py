"""Describes the machine and program versions, and assigns CPUs to the broker and the load."""

import contextlib
import os
import platform
import re
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path

LOAD_CPUS_MAX = 4
ANSWER_LIMIT_S = 10


@dataclass(frozen=True)
class Cpus:
    broker: int
    load: list[int]

    def load_command(self, bin_dir: Path, arguments: str) -> list[str]:
        """ternmq-load on the load's CPUs, with its report in JSON."""
        pinned = ["taskset", "-c", ",".join(map(str, self.load))]
        return [*pinned, str(bin_dir / "ternmq-load"), *arguments.split(), "--json", "--quiet"]

    def __str__(self) -> str:
        if self.broker in self.load:
            return "there is one CPU, which each broker shares with the load"
        return f"each broker on CPU {self.broker}, the load on CPU {', '.join(map(str, self.load))}"


def core_of(cpu: int) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    return str(cpu)


def divide_cpus() -> Cpus:
    """The load keeps off the other hardware threads of the broker's core, if it can."""
    *others, broker = sorted(os.sched_getaffinity(0))
    apart = [it for it in others if core_of(it) != core_of(broker)]
    return Cpus(broker, (apart or others or [broker])[:LOAD_CPUS_MAX])


def open_files_max() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[1]


def allow_all_open_files() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files_max(), open_files_max()))


def cpu_seconds_of(pid: int | str) -> float:
    """The CPU time of a process's running threads."""
    return sum(int(it.read_text().split()[0]) for it in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def describe() -> str:
    cpu_info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.+)", cpu_info, re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * resource.getpagesize() / 2**30
    parts = [model[1] if model else platform.machine(), f"{os.cpu_count()} CPUs", f"{memory_gib:.0f} GiB"]
    parts += ["virtual"] if " hypervisor" in cpu_info else []
    with contextlib.suppress(OSError):
        parts.append(f"governor {Path('/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor').read_text().strip()}")
    with contextlib.suppress(OSError):
        parts.append(platform.freedesktop_os_release()["PRETTY_NAME"])
    return ", ".join([*parts, f"Linux {platform.release()}", f"load average {os.getloadavg()[0]:.1f} at the start"])


def output_of(*command: str | Path) -> str:
    """Empty if the program cannot be run or times out."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=ANSWER_LIMIT_S
        ).stdout
    return ""


def version_of(*command: str | Path) -> str:
    return output_of(*command).partition("\n")[0].strip() or "version unknown"


def openssl_of(program: Path) -> str:
    """The version in the libcrypto that the program loads, or else in the program itself."""
    libraries = re.findall(r"libcrypto\S* => (/.+) \(", output_of("ldd", program))
    for path in [*map(Path, libraries), program]:
        if found := re.search(rb"OpenSSL \d+\.\d+\.\d+[a-z]*(?= +\d+ \w{3} \d{4})", path.read_bytes()):
            return found[0].decode()
    return "no OpenSSL found"
