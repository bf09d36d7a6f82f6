"""Which tests scripts/test runs, and what a skipped test means."""

import os

import pytest

GUEST_PREFIXES = ("guest", "direct-", "seabios-", "ovmf-")


def runs_on_a_guest(item):
    if "unikernel" in item.originalname:
        return True
    values = item.callspec.params.values() if hasattr(item, "callspec") else []
    return any(isinstance(it, str) and it.startswith(GUEST_PREFIXES) for it in values)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items[:] = [it for it in items if not (it.get_closest_marker("daemon_only") and runs_on_a_guest(it))]
    for item in items:
        is_short = not (item.get_closest_marker("long") or runs_on_a_guest(item) or "chromium" in item.fixturenames)
        if is_short and item.path.parent.name in ("daemon", "tools"):
            item.add_marker("quick")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("TERNMQ_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"TERNMQ_NO_SKIPS is set. {report.longrepr[2]}"
