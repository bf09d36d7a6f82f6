"""The simulator must catch bugs that are planted in a copy of the source."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.release


class Bug(NamedTuple):
    file: str
    right: str
    wrong: str


BUGS = {
    "the journal acknowledges without a flush": Bug(
        "src/storage/journal/committer.cpp",
        "journal_.volume.write_and_flush(journal_.name, position, frame_)",
        "journal_.volume.write(journal_.name, position, frame_)",
    ),
    "a repeated QoS 2 publish is taken for a new one": Bug(
        "src/broker/protocol/publish_handler.cpp",
        "is_qos2 && std::ranges::binary_search(awaiting, publish.id)",
        "false && std::ranges::binary_search(awaiting, publish.id)",
    ),
    "a message is sent again against the rules": Bug(
        "src/broker/delivery/outbound.cpp",
        "is_forbidden(session, delivery) ? Written::dropped : write(*session.connection, delivery, true)",
        "write(*session.connection, delivery, true)",
    ),
    "a deleted retained message stays on disk": Bug(
        "src/broker/routing/retained_store.cpp",
        "journal.write(record::Unretain{stored_as, entry.topic});",
        "",
    ),
    "TCP takes an early segment for the next one": Bug(
        "src/net/tcp/tcp_input.cpp",
        "if (begin == in.next) {\n      receive_in_order",
        "if (!bytes.empty()) {\n      receive_in_order",
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_has_one_place_to_be_planted(name):
    assert (ROOT / BUGS[name].file).read_text().count(BUGS[name].right) == 1


def build_and_simulate(copy):
    subprocess.run(["cmake", "--build", copy / "build", "--target", "ternmq-simulate", "--", "--quiet"], check=True)
    command = [copy / "build/bin/ternmq-simulate", "--seeds", "1..299"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.long
def test_the_seeds_of_a_quick_run_catch_each_bug(tmp_path):
    copy = tmp_path / "source"
    shutil.copytree(ROOT, copy, ignore=lambda folder, _: ["build", ".git"] if os.path.samefile(folder, ROOT) else [])
    options = ["-DCMAKE_BUILD_TYPE=Release", "-DTERNMQ_TESTS=ON", "-DTERNMQ_UNIKERNEL=OFF"]
    subprocess.run(["cmake", "-GNinja", "-S", copy, "-B", copy / "build", *options], check=True)
    assert build_and_simulate(copy).returncode == 0

    for name, bug in BUGS.items():
        source = (ROOT / bug.file).read_text()
        (copy / bug.file).write_text(source.replace(bug.right, bug.wrong))
        verdict = re.search(r"seed \d+ failed: .+", build_and_simulate(copy).stdout)
        assert verdict, f"not caught: {name}"
        print(f"{name}: {verdict[0]}")
        (copy / bug.file).write_text(source)
