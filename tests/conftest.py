"""Which tests scripts/test runs, and what a skipped test means."""

import os

import pytest

EMULATED_GUESTS = ("seabios-", "ovmf-")
GUESTS = ("guest", "direct-", *EMULATED_GUESTS)


def has_parameter(item, prefixes):
    values = item.callspec.params.values() if hasattr(item, "callspec") else []
    return any(isinstance(it, str) and it.startswith(prefixes) for it in values)


def runs_on_a_guest(item):
    return "unikernel" in item.originalname or has_parameter(item, GUESTS)


def can_never_run(item):
    """Such a combination is left out, so that a skip always means that this machine lacks something."""
    if item.get_closest_marker("daemon_only"):
        return runs_on_a_guest(item)
    return item.get_closest_marker("heavy") is not None and has_parameter(item, EMULATED_GUESTS)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items[:] = [it for it in items if not can_never_run(it)]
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
