"""The benchmark harness and the microbenchmarks."""

import json

import pytest
from harness import BIN, ROOT, run


@pytest.mark.release
def test_the_benchmarks_run():
    compare = ["/usr/bin/python3", ROOT / "bench/compare.py", "--bin", BIN]
    table = run(*compare, "--runs", 1, "--seconds", 0.1, "--idle", 50).stdout
    assert table.count("| none |") == 8
    cases = json.loads(run(BIN / "ternmq-micro", "--benchmark_min_time=0.001", "--benchmark_format=json").stdout)[
        "benchmarks"
    ]
    assert len(cases) > 10
    assert not any(case.get("error_occurred") for case in cases)
