"""Limits a process or a thread to a share of one CPU, with a control group of its own."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
# Short, so that waiting for the next period does not dominate latency. Linux checks the quota at timer ticks, so
# the period is no multiple of the tick: otherwise a run's initial phase would fix the length of all its slices.
PERIOD_US = 4100


@contextlib.contextmanager
def cpu_share(share: float, *, for_thread: bool = False) -> Iterator[Callable[[int], object]]:
    """Yields a function that moves a process or thread into the group. That must exit before the block ends."""
    is_version_1 = (ROOT / "cpu/cpu.cfs_quota_us").exists()
    group = (ROOT / "cpu" if is_version_1 else ROOT) / f"ternmq-bench-{os.getpid()}"
    quota_us = round(PERIOD_US * share)

    def confine(member: int) -> None:
        if not for_thread:
            (group / "cgroup.procs").write_text(str(member))
        elif is_version_1:
            (group / "tasks").write_text(str(member))
        else:  # A thread can only go to a group below its process's.
            (group / "cgroup.type").write_text("threaded")
            (ROOT / "cgroup.procs").write_text(str(member))
            (group / "cgroup.threads").write_text(str(member))

    group.mkdir()
    try:
        if is_version_1:
            (group / "cpu.cfs_period_us").write_text(str(PERIOD_US))
            (group / "cpu.cfs_quota_us").write_text(str(quota_us))
        else:
            (group / "cpu.max").write_text(f"{quota_us} {PERIOD_US}")
        yield confine
    finally:
        group.rmdir()
