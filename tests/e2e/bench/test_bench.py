"""The benchmark harness, on fixed samples and in tiny real runs, and the microbenchmarks."""

import html.parser
import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import overload
import pytest
import qemu
import results
import tables
import verdicts
import wording
import workloads
from harness import BIN, MUTUAL_TLS, OPEN_PLAIN, ROOT, ctl, free_port, run
from results import Contender, Entry, Results, Row

pytestmark = pytest.mark.release
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="private networks take root")

WORKLOADS = {it.name: it for it in workloads.all_workloads(10_000)}
OURS = Contender("ternmq", "ternmq", True, "ternmq 1", "OpenSSL 3")
PEER = Contender("Mosquitto", "mosquitto", False, "mosquitto 2", "OpenSSL 3")
TLS = "TLSv1.3 TLS_AES_128_GCM_SHA256 x25519"
HOSTILE = "<script>a</script>|$\\frac$ *b* &amp; \x1b[2J\n"


def sample(cost, **more):
    costs = ["cpu_us_per_message", "cpu_us_per_connection", "bytes_per_connection", "resident_bytes"]
    latencies = {"p50": cost, "p90": 2 * cost, "p99": 3 * cost, "p999": 4 * cost}
    rates = dict.fromkeys(["messages_per_second", "connections_per_second"], 1e6 / (cost or 1))
    return {f"broker_{it}": cost for it in costs} | rates | {"latency_us": latencies, "transport": TLS} | more


def row_of(workload, ours, theirs, peer=PEER):
    runs = [[it if isinstance(it, dict) else sample(it) for it in side] for side in (ours, theirs)]
    return Row(workload, {OURS.name: Entry("", runs[0]), peer.name: Entry("Nagle on", runs[1])})


def results_of(*rows, peer=PEER):
    return Results("today", dict.fromkeys(["Machine", "Place", "Runs"], "some"), [], [OURS, peer], list(rows))


def judged(row):
    return wording.judgement(verdicts.judge(row, row.workload.measures[0], OURS, PEER))


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.text += data


def compare(*arguments, check=True):
    return run(sys.executable, "-B", ROOT / "bench/compare.py", "--bin", BIN, *arguments, check=check)


def tiny_run(rows, *arguments, status=0):
    only = [f"--only={it}" for it in rows.split()]
    done = compare("--runs=1", "--seconds=0.1", "--without=flashmq", "--out=out", *only, *arguments, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout, results.read(Path("out/results.json"))


def assert_all_measured(found):
    assert verdicts.troubles_of(found, found.contenders) == []
    for row, measure in verdicts.lines_of(found):
        for name, entry in row.entries.items():
            assert verdicts.spread_of(entry, measure.key), (row.workload.name, measure.key, name)


def test_a_figure_is_the_median_with_its_range():
    row = row_of(WORKLOADS["flow"], [0.9, 0.1, 0.2], [sample(999.9, load_was_bottleneck=True)])
    figures = [wording.figure(it, row.workload.measures[0]) for it in row.entries.values()]
    assert figures == ["200 ns (100 to 900)", "1.00 ms† (one run)"]
    ratio = verdicts.judge(row_of(row.workload, [1, 2, 4], [8, 10, 20]), row.workload.measures[0], OURS, PEER).ratio
    assert (ratio.low, ratio.median, ratio.high) == (2, 5, 20)


@pytest.mark.parametrize(
    ("name", "ours", "theirs", "verdict"),
    [
        ("flow", [1], [40], "win 40.0×, goal 40×: met"),
        ("flow", [1], [39], "win 39.0×, goal 40×: missed"),
        ("flow", [39], [1], "loss 39.0×, goal 40×: missed"),
        ("flow-single", [100], [120], "win 1.20×, goal level: met"),
        ("flow-single", [100], [119], "tie (1.19), goal level: met"),
        ("flow-single", [119], [100], "tie (0.84), goal level: met"),
        ("flow-single", [120], [100], "loss 1.20×, goal level: missed"),
        ("flow", [1, 1, sample(1, lost=1)], [99], "no verdict: faults, goal 40×"),
        ("flow", [1], [sample(99, reordered=1)], "no verdict: faults, goal 40×"),
        ("flow", [1, {"failure": "x"}], [99], "no verdict: a run failed, goal 40×"),
        ("flow", [1], [sample(99, transport="TLSv1.2")], "no verdict: TLS differs, goal 40×"),
        ("flow", [0], [99], "no verdict: too small to measure, goal 40×"),
        ("rate-1m", [2], [9], "no verdict: neither kept up"),
        ("resumed", [sample(1, connections=99, resumed=90)], [2], "win 2.00×"),
        ("resumed", [1], [sample(2, connections=99, resumed=0)], "no verdict: faults"),
    ],
)
def test_verdicts(name, ours, theirs, verdict):
    assert judged(row_of(WORKLOADS[name], ours, theirs)) == verdict


def test_a_cost_near_the_bare_relays_meets_a_fleets_goal_unless_the_relay_had_a_fault():
    def with_relay(*runs):
        return judged(replace(row_of(WORKLOADS["p2p"], [10], [13]), relay=Entry("", list(runs))))

    assert with_relay(sample(9.2)) == "win 1.30×, goal 1.5×: at the relay's limit"
    assert with_relay(sample(9)) == with_relay(sample(9.2, lost=1)) == "win 1.30×, goal 1.5×: missed"


def test_a_higher_rate_wins_and_has_no_goal():
    assert judged(row_of(workloads.judged_by_rate(WORKLOADS["flow"]), [1], [3])) == "win 3.00×"


def test_a_trial_picks_the_best_setting_that_works():
    trials = {"broken": {"failure": "x"}, "lossy": sample(1, lost=3), "dear": sample(9), "cheap": sample(5)}
    runs = {setting: [it] for setting, it in trials.items()} | {"lucky": [sample(2), sample(7), sample(8)]}
    for workload in (WORKLOADS["flow"], workloads.judged_by_rate(WORKLOADS["flow"])):
        assert verdicts.best_first(workload, runs) == ["cheap", "lucky", "dear", "lossy", "broken"]


def test_a_name_selects_one_row_and_other_text_many():
    rows = list(WORKLOADS.values())
    assert [it.name for it in workloads.select(rows, ["qos1"])] == ["qos1"]
    named = [it.name for it in workloads.select(rows, ["qos 1"])]
    assert named == ["qos1", "devices", "shared-qos1", "qos1-single", "stuck-qos1", "slow-qos1"]


def test_the_table_shows_faults_failures_and_different_tls():
    found = results_of(
        row_of(WORKLOADS["flow"], [sample(1, lost=2), sample(1, lost=3)], [sample(2, transport="TLSv1.2")]),
        row_of(WORKLOADS["rate-1m"], [1], [10]),
        row_of(WORKLOADS["idle"], [601], [{"failure": "no result"}]),
    )
    text = tables.markdown(found)
    assert "| one flow | CPU per message | 1.00 µs (1.00 to 1.00); 5 lost | 2.00 µs (one run) | no verdict" in text
    assert "| 1.00 µs (one run) | 10.0 µs (one run); carried only 100 k/s | win 10.0× |" in text
    assert "| 601 B (one run); goal 600 B: missed | failed: no result |" in text
    assert "wins 2, ties 0, losses 0, no verdict 3; 0 of 1 goals met" in text
    assert "Negotiated: NOT THE SAME" in text


def test_the_report_is_rebuilt_from_json_and_keeps_text_as_text():
    peer = Contender(HOSTILE, "other", False, HOSTILE, HOSTILE, {HOSTILE: HOSTILE})
    names = ("flow", "ping-pong", "rate-1k", "rate-1m", "idle")
    found = results_of(*(row_of(WORKLOADS[it], [1, 2, 3], [5, 6, 7], peer) for it in names), peer=peer)
    found.rows.append(row_of(WORKLOADS["qos1"], [1], [{"failure": HOSTILE}], peer))
    results.save(found, Path("results.json"))
    assert results.read(Path("results.json")) == found

    assert "\x1b" not in compare("--from", "results.json").stdout
    page = Page(Path("report.html").read_text())
    assert "Under overload" not in page.text
    assert "script" not in page.tags
    assert all(it.startswith("#") for it in page.links)
    assert f"failed: {HOSTILE}" in page.text
    # Four sections of ratios, two of throughput, one of percentiles, and two each of offered load and memory.
    assert page.tags.count("svg") == 11
    headline = list(ElementTree.parse("headline.svg").getroot().itertext())
    assert {"one flow", "win 3.00×", "no verdict", f"against {tables.printable(HOSTILE)}"} <= set(headline)
    table = [line for line in Path("results.md").read_text().splitlines() if line.startswith("|")]
    assert {line.replace("\\|", "").count("|") for line in table} == {6}
    assert "<script>" not in "".join(table)

    outcomes = [overload.Outcome(100, 90, 5), overload.Outcome(400, 80, 9), overload.Outcome(1600, 0, None)]
    Path("overload.svg").write_text(overload.plot({"daemon": outcomes}))
    compare("--from", "results.json")
    assert "Under overload" in Page(Path("report.html").read_text()).text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "nothing"], 'no row matches "nothing"'),
        (["--peer", "emqx=/bin/true"], "is not KIND=PATH"),
        (["--peer", "flashmq=ca.crt", "--only=flow"], "ca.crt is not a program"),
        (["--other", "x", "true", "absent", "--only=flow"], "No such file"),
        (["--seconds", "nan"], "is not a number from"),
        (["--remote", "localhost"], "is not HOST:PORT"),
        (["--password", "x"], "--password is for --remote"),
        (["--from", "ca.crt"], "is not a results file"),
        (["--from", "newer.json"], "has format 2"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    Path("newer.json").write_text('{"format": 2}')
    done = compare(*arguments, check=False)
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_tiny_comparison_with_mosquitto():
    output, found = tiny_run("plain qos1-single handshake ping-pong idle group", "--connections=50")
    assert_all_measured(found)
    assert verdicts.faults_of(found.rows[0].workload, found.rows[0].relay.runs) == []
    assert "bare relay: " in output
    assert "FlashMQ was left out" in output
    assert f"Negotiated: {TLS}, in every TLS run" in output
    peer, key = found.rows[0].entries["Mosquitto"], found.rows[0].workload.cpu_key
    ((other, runs),) = peer.beaten.items()
    assert {peer.setting, other} == {"Nagle on", "Nagle off"}
    assert peer.runs[0][key] <= runs[0][key]
    assert "set_tcp_nodelay true" in found.peers[0].configs["Nagle off"]
    assert all(it.openssl.startswith("OpenSSL 3") for it in found.contenders)


def test_other_brokers_run_and_their_failures_fill_cells():
    Path("mine.conf").write_text("allow_anonymous true\nlistener $plain_port $address\nlistener $tls_port $address")
    Path("mute.py").write_text(
        "import signal, socket\n"
        "ports = [socket.create_server(('$address', it)) for it in ($plain_port, $tls_port)]\n"
        "signal.pause()"
    )
    output, found = tiny_run(
        "plain",
        *["--without=mosquitto", "--patience=3", "--peer", f"ternmq={BIN / 'ternmq'}"],
        *["--other", "mine", "/usr/sbin/mosquitto -c $config", "mine.conf"],
        *["--other", "dead", "sh -c 'echo no licence; exit 3'", "mine.conf"],
        *["--other", "mute", f"{sys.executable} $config", "mute.py"],
    )
    assert {name: verdicts.failure_of(it) for name, it in found.rows[0].entries.items()} == {
        "ternmq": "",
        "ternmq #2": "",
        "mine": "",
        "dead": "the broker ended with status 3: no licence",
        "mute": "no result after 3 s",
    }
    assert "failed: the broker ended with status 3" in output


def test_remote_brokers_are_judged_by_rate_and_the_password_stays_out_of_the_report(serve):
    ctl("passwd", "passwords", "anonymous", input="sesame")
    port = serve(OPEN_PLAIN.replace('login = "anonymous"', 'password_file = "passwords"')).port()
    remotes = [f"--remote=127.0.0.1:{it}" for it in (port, free_port())]
    output, found = tiny_run("flow", *remotes, "--user=anonymous", "--password=sesame")
    served, absent = found.rows[0].entries.values()
    assert verdicts.spread_of(served, found.rows[0].workload.measures[0].key).median > 0
    assert not any("broker_" in key for key in served.runs[0])
    assert "refused" in verdicts.failure_of(absent)
    assert "sesame" not in output + "".join(it.read_text() for it in Path("out").iterdir())


@pytest.mark.long
def test_a_remote_broker_over_tls_and_the_status_when_ours_fails(serve):
    remote = f"--remote=127.0.0.1:{serve(MUTUAL_TLS).port('TLS')}"
    login = ["--cafile=ca.crt", "--cert=dashboard.crt", "--key=dashboard.key"]
    assert_all_measured(tiny_run("flow resumed", remote, *login)[1])
    assert "failed: " in tiny_run("flow", remote, status=2)[0]


@pytest.mark.long
def test_every_row_runs():
    names = [it for it in WORKLOADS if it != "wildcards-1m"]
    found = tiny_run(" ".join(names), "--without=mosquitto", "--connections=100")[1]
    assert len(found.rows) == len(names)
    assert_all_measured(found)


@pytest.mark.long
@needs_root
@pytest.mark.skipif(not qemu.has_kvm(), reason="there is no KVM")
def test_the_unikernel_contends_over_a_tap():
    found = tiny_run("flow handshake", "--kvm", "--seconds=0.5", f"--baseline={BIN}")[1]
    assert [it.name for it in found.ours] == ["ternmq", "unikernel"]
    assert [it.name for it in found.peers] == ["ternmq #2", "unikernel #2", "Mosquitto"]
    assert_all_measured(found)


@pytest.mark.long
@needs_root
@pytest.mark.skipif(not qemu.has_kvm(), reason="there is no KVM")
def test_a_lone_message_is_timed_beside_a_guest_that_never_sleeps():
    command = [sys.executable, "-B", ROOT / "bench/unikernel.py", "--bin", BIN, "--only=latency", "--runs=1", "--json"]
    rows = json.loads(run(*command).stdout)
    assert list(rows) == ["µs for a lone message", "the same, if the guest never sleeps"]
    assert all(row[kind][0] > 0 for row in rows.values() for kind in ("unikernel", "daemon"))


@pytest.mark.long
@needs_root
@pytest.mark.skipif(not qemu.has_kvm(), reason="there is no KVM")
def test_two_builds_serve_side_by_side():
    flags = ["--bin", BIN, "--unhardened", BIN, "--only=qos1", "--runs=2", "--seconds=0.3"]
    lines = run(sys.executable, "-B", ROOT / "bench/hardening.py", *flags).stdout.splitlines()
    assert [re.fullmatch(r"16 pairs, .*, (\w+): [+-][\d.]+ % ± [\d.]+", it)[1] for it in lines[1:]] == [
        "daemon",
        "unikernel",
    ]


@pytest.mark.long
@needs_root
def test_the_lossy_link_lies_between_the_load_and_each_broker():
    found = tiny_run("qos1 ping-pong", "--lossy", "--round-trip=20", "--loss=1", "--seconds=1")[1]
    assert_all_measured(found)
    for entry in found.rows[1].entries.values():
        assert verdicts.spread_of(entry, "latency_us.p50").low > 19_000


def test_the_fleet_in_memory_connects():
    assert run(BIN / "ternmq-fleet", 64).stdout.startswith("64 connections: ")


@pytest.mark.parametrize(
    "chosen", ["--benchmark_filter=-00000", pytest.param("--benchmark_filter=.", marks=pytest.mark.long)]
)
def test_the_microbenchmarks_run(chosen):
    report = run(BIN / "ternmq-micro", "--benchmark_min_time=0.001", "--benchmark_format=json", chosen).stdout
    cases = json.loads(report)["benchmarks"]
    assert len(cases) > 10
    assert not any(case.get("error_occurred") for case in cases)


@pytest.mark.long
def test_the_storage_benchmark_measures_every_row():
    small = ["--runs", 1, "--seconds", 0.2, "--retained", 2000, "--sessions", 300, "--scale", 0.002, "--dir", "."]
    command = ["/usr/bin/python3", "-B", ROOT / "bench/storage.py", "--bin", BIN, *small]
    rows = re.search(r"--only {(.+?)}", run(*command, "--help").stdout)[1].split(",")
    # Each job waits several seconds for an idle broker, so all together outlast the patience for one command.
    report = "".join(run(*command, "--only", row).stdout for row in rows)
    assert report.count("the goal is") == 9
    assert report.count("the goals are") == 18
    assert "2,000 retained messages and 300 sessions" in report
