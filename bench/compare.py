"""Runs the same loads against ternmq and its peers in turns, and reports what each costs its broker."""

import argparse
import datetime
import os
import signal
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import brokers
import machine
import options as command_line
import places
import qemu
import results as results_file
import tables
import verdicts
import workloads
from brokers import Broker
from places import Link, Place
from results import Results
from runner import Runner
from workloads import Workload

# A system's openssl.cnf may prefer a much slower group, so the clients offer only these.
KEY_EXCHANGE = ["--group", "X25519", "--cipher", "TLS_AES_128_GCM_SHA256"]
# The lossy link's relay is too slow for the other rows.
LOSSY_ROWS = ("flow", "qos1", "handshake", "resumed", "ping-pong", "rate-1k")
TROUBLE_STATUS = 2


def choose_place(options: argparse.Namespace) -> Place:
    if (options.kvm or options.lossy) and os.geteuid() != 0:
        raise SystemExit("--kvm and --lossy need root, for their private networks")
    if options.kvm and not qemu.has_kvm():
        raise SystemExit("--kvm needs /dev/kvm: emulation gives no useful figure")
    round_trip_ms = 15 if options.round_trip is None else options.round_trip
    loss_percent = 0.1 if options.loss is None else options.loss
    link = Link(round_trip_ms / 1000, loss_percent / 100) if options.lossy else None
    return Place(options.kvm, link, bool(options.remote))


def choose_workloads(options: argparse.Namespace) -> list[Workload]:
    rows = workloads.all_workloads(options.connections)
    if options.remote:
        # A remote broker has one port, and its memory cannot be seen.
        is_tls = options.cafile is not None
        rows = [it for it in rows if it.is_tls and it.section != workloads.MEMORY and (is_tls or not it.resumes)]
        rows = [it for it in rows if "--certificates" not in it.arguments or getattr(options, "ca-key")]
        rows = [replace(it, is_tls=is_tls) for it in rows]
        rows = [replace(it, title="CONNECT") if it.command == "handshakes" and not is_tls else it for it in rows]
    if options.remote or options.lossy:
        rows = list(map(workloads.judged_by_rate, rows))
    if options.only:
        return workloads.select(rows, options.only)
    if options.lossy:
        return [it for it in rows if it.name in LOSSY_ROWS]
    return [it for it in rows if options.full or options.list or not it.only_in_full]


def choose_brokers(options: argparse.Namespace) -> tuple[list[Broker], list[str]]:
    """Also returns notes on the brokers that are left out."""
    if options.remote:
        chosen = [brokers.remote(*it, is_ours=index == 0) for index, it in enumerate(options.remote)]
        return with_unique_names(chosen), [
            "A remote broker's CPU time and memory cannot be measured, so rates are judged."
        ]
    chosen, notes = [brokers.known("ternmq", brokers.program_at(options.bin / "ternmq"), is_ours=True)], []
    chosen += [brokers.unikernel(options.bin)] if options.kvm else []
    if options.baseline:
        chosen.append(brokers.known("ternmq", brokers.program_at(options.baseline / "ternmq")))
        chosen += [brokers.unikernel(options.baseline.absolute(), is_ours=False)] if options.kvm else []
    for kind in ("mosquitto", "flashmq", "ternmq"):
        named = [brokers.program_at(path) for its_kind, path in options.peer if its_kind == kind]
        if named or kind == "ternmq":
            chosen += [brokers.known(kind, it) for it in named]
        elif kind in options.without:
            notes.append(f"{brokers.KINDS[kind].name} was left out.")
        elif program := brokers.installed(kind):
            chosen.append(brokers.known(kind, program))
        else:
            notes.append(f"{brokers.KINDS[kind].name} is not in this comparison. --peer {kind}=PATH adds it.")
    chosen += [brokers.other(name, command, Path(template)) for name, command, template in options.other]
    return with_unique_names(chosen), notes


def with_unique_names(chosen: list[Broker]) -> list[Broker]:
    taken: Counter[str] = Counter()
    for contender in (it.contender for it in chosen):
        while taken[contender.name]:
            taken[contender.name] += 1
            contender.name = f"{contender.name} #{taken[contender.name]}"
        taken[contender.name] = 1
    return chosen


def issue_tls_arguments(bin_dir: Path, directory: Path) -> list[str]:
    """Issues certificates for every local address, and returns ternmq-load's arguments to use them."""
    brokers.issue_certificates(bin_dir, directory, [places.LOOPBACK, places.NEAR, places.GUEST])
    return [*KEY_EXCHANGE, "--cafile", str(directory / "ca.crt"), "--ca-key", str(directory / "ca.key")]


def make_runner(options: argparse.Namespace, directory: Path) -> Runner:
    place, load = choose_place(options), brokers.program_at(options.load or options.bin / "ternmq-load")
    tls_arguments = KEY_EXCHANGE if place.is_remote else issue_tls_arguments(options.bin, directory)
    seconds = options.seconds or (2 if options.full else 0.5) * (5 if place.link else 1)
    runs = options.runs or (5 if options.full else 3)
    slow_runs = options.runs or (3 if options.full else 1)
    cpus, relay = machine.divide_cpus(), None if place.is_remote else brokers.relay(options.bin)
    return Runner(
        load,
        directory,
        cpus,
        place,
        options.mqtt,
        options.credentials,
        tls_arguments,
        seconds,
        runs,
        slow_runs,
        options.patience,
        relay,
    )


def describe(options: argparse.Namespace, runner: Runner) -> dict[str, str]:
    runs = f"{runner.runs} of {runner.seconds:g} s for each broker and row"
    runs += f" ({runner.slow_runs} where set-up is slow)" if runner.slow_runs != runner.runs else ""
    load = f"{machine.version_of(runner.load, '--version')}, {machine.openssl_of(runner.load)}"
    return {
        "Machine": machine.describe(),
        "Place": str(runner.place) + ("" if runner.place.is_remote else f"; {runner.cpus}"),
        "Runs": runs,
        "Load": f"{load}, MQTT {options.mqtt}",
    }


def compare(options: argparse.Namespace, rows: list[Workload], directory: Path) -> Results:
    began, started = time.monotonic(), datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC")
    (chosen, notes), runner = choose_brokers(options), make_runner(options, directory)
    results = Results(started, describe(options, runner), notes, [it.contender for it in chosen])
    machine.allow_all_open_files()
    # The load and the link's relay inherit this.
    os.sched_setaffinity(0, runner.cpus.load)
    print(tables.heading(results), end="\n\n", flush=True)
    for workload in rows:
        results.rows.append(runner.measure(workload, chosen))
        results.duration_s = time.monotonic() - began
        print(tables.terminal_row(results, results.rows[-1]), flush=True)
        if options.out:
            results_file.save(results, options.out / "results.json")
    return results


def write_report(results: Results, out: Path) -> None:
    # Matplotlib is slow to load, and a run that writes nothing does without it.
    import report

    (out / "results.md").write_text(tables.markdown(results), "utf-8")
    (out / "report.html").write_text(report.html(results, out / "overload.svg"), "utf-8")
    if headline := report.headline(results):
        (out / "headline.svg").write_text(headline, "utf-8")
    else:
        (out / "headline.svg").unlink(missing_ok=True)
    print(f"The report is {out / 'report.html'}")


def main() -> int:
    options = command_line.parse()
    rows = choose_workloads(options)
    if options.list:
        print("\n".join(f"{it.name:20}{it.title:76}{it.arguments}" for it in rows))
        return 0
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    if options.saved:
        results = results_file.read(options.saved)
        print(tables.heading(results), "", *(tables.terminal_row(results, it) for it in results.rows), sep="\n")
    else:
        with tempfile.TemporaryDirectory() as directory:
            results = compare(options, rows, Path(directory))
    print(f"\n{tables.closing(results)}", flush=True)
    if options.out:
        write_report(results, options.out)
    troubles = verdicts.troubles_of(results, results.ours)
    for trouble in troubles:
        print(tables.printable(trouble), file=sys.stderr)
    return TROUBLE_STATUS if troubles else 0


if __name__ == "__main__":
    # Brokers run in their own process sessions and miss these signals, so unwind the stack to stop them.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(str(error))
