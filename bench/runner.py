"""Measures one row: a trial of each peer's settings, and then runs in turns."""

import json
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

import verdicts
from brokers import Broker, Endpoint, Failure, Site, last_line
from machine import Cpus
from places import Place
from results import Entry, Row, Sample
from workloads import MEMORY, Workload

WARM_UP_SHARE = 0.2
TRIAL_SHARE = 0.4
# One short trial can mislead, so this many settings get all the runs, and the better median counts.
FINALISTS = 2
# The time that a run may take beyond its timed phase. Slow set-ups get more.
PATIENCE_S = 60
SLOW_PATIENCE_FACTOR = 5
FAULTS_STATUS = 2


@dataclass
class Runner:
    load: Path
    directory: Path
    cpus: Cpus
    place: Place
    # The protocol version of the rows that name none.
    mqtt: str
    # Arguments of ternmq-load for every run, and for those over TLS.
    common_arguments: list[str]
    tls_arguments: list[str]
    seconds: float
    runs: int
    slow_runs: int
    patience_s: float = PATIENCE_S
    relay: Broker | None = None
    # Rows with the same trial share it.
    trials: dict[tuple[str, str, bool, bool], dict[str, Sample]] = field(default_factory=dict)

    def generate(self, workload: Workload, arguments: str, endpoint: Endpoint, seconds: float) -> Sample:
        command = [str(self.load), *arguments.split(), "--json", "--quiet", "--seconds", f"{seconds:g}"]
        command += ["--host", endpoint.host, "--threads", str(len(self.cpus.load)), *self.common_arguments]
        command += [] if "--mqtt" in command else ["--mqtt", self.mqtt]
        command += ["--websocket"] if workload.is_websocket else []
        command += ["--port", str(endpoint.tls_port if workload.is_tls else endpoint.plain_port)]
        command += self.tls_arguments if workload.is_tls else []
        command += ["--warm-up", f"{seconds * WARM_UP_SHARE:g}"] if workload.sends_messages else []
        command += ["--broker-pid", str(endpoint.pid)] if endpoint.pid else []
        command += ["--broker-thread", str(endpoint.vcpu_thread)] if endpoint.vcpu_thread else []
        limit_s = 2 * seconds + self.patience_s * (SLOW_PATIENCE_FACTOR if workload.is_slow else 1)
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=limit_s)
        except subprocess.TimeoutExpired:
            raise Failure(f"no result after {limit_s:.0f} s") from None
        if done.returncode not in (0, FAULTS_STATUS):
            raise Failure(last_line(done.stderr) or f"ternmq-load ended with status {done.returncode}")
        try:
            return dict(json.loads(done.stdout))
        except (ValueError, TypeError):
            raise Failure("ternmq-load printed no report") from None

    def run(
        self, broker: Broker, setting: str, workload: Workload, arguments: str, seconds: float, seed: int
    ) -> Sample:
        """Each run has a new broker, so none pays for what an earlier one left."""
        try:
            with (
                self.place.network(seed) as network,
                broker.serving(
                    Site(self.directory, self.cpus.broker, network, workload.is_websocket), setting
                ) as endpoint,
                network.client_side(),
            ):
                if workload.command == "handshakes":
                    self.generate(workload, arguments, endpoint, seconds * WARM_UP_SHARE)
                return self.generate(workload, arguments, endpoint, seconds)
        except Failure as failure:
            return {"failure": str(failure)}

    def finalists(self, broker: Broker, workload: Workload) -> list[Entry]:
        settings = broker.leanest if workload.section == MEMORY else broker.settings
        # A short trial does not show the delays that Nagle's algorithm causes in a long run.
        count = 1 if workload.is_slow and workload.time_factor == 1 else FINALISTS
        if len(settings) <= count:
            return [Entry(it, []) for it in settings]
        arguments, seconds = workload.trial_arguments or workload.arguments, self.seconds * TRIAL_SHARE
        key = (broker.contender.name, arguments, workload.is_tls, workload.is_websocket)
        if key not in self.trials:
            self.trials[key] = {it: self.run(broker, it, workload, arguments, seconds, 0) for it in settings}
        trials = self.trials[key]
        best = verdicts.best_first(workload, {setting: [sample] for setting, sample in trials.items()})
        return [Entry(it, [trials[it]] if "failure" in trials[it] else [], trials) for it in best[:count]]

    def measure(self, workload: Workload, brokers: list[Broker]) -> Row:
        finalists = {it.contender.name: self.finalists(it, workload) for it in brokers}
        turns = [(broker, entry, workload) for broker in brokers for entry in finalists[broker.contender.name]]
        relay = None
        if self.relay and workload.suits_relay:
            relay = Entry("", [])
            turns.append((self.relay, relay, replace(workload, is_tls=False, is_websocket=False)))
        for turn in range(self.slow_runs if workload.is_slow else self.runs):
            first = turn % len(turns)
            for broker, entry, load in turns[first:] + turns[:first]:
                if not verdicts.failure_of(entry):
                    seed, seconds = turn + 1, self.seconds * load.time_factor
                    entry.runs.append(self.run(broker, entry.setting, load, load.arguments, seconds, seed))
        return Row(workload, {name: winner(workload, entries) for name, entries in finalists.items()}, relay)


def winner(workload: Workload, finalists: list[Entry]) -> Entry:
    best = min(finalists, key=lambda it: verdicts.rank(workload, it.runs))
    best.beaten = {it.setting: it.runs for it in finalists if it is not best}
    return best
