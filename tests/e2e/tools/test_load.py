"""ternmq-load, against ternmq, Mosquitto, and a broker that makes mistakes on purpose."""

import contextlib
import json
import re
import socket
import socketserver
import threading

import pytest
from harness import CONNACK, LOAD, MUTUAL_TLS, OPEN_PLAIN, PahoClient, ctl, free_port, packet, run

FAULTS = ("lost", "duplicated", "reordered", "corrupted", "unacknowledged")
ISSUING = ["--cafile", "ca.crt", "--ca-key", "ca.key"]


def load(arguments, port, *more, status=0):
    """Gives the report, or after any other end what was written to stderr."""
    seconds = [] if "--seconds" in arguments else ["--seconds", 0.1]
    done = run(LOAD, *arguments.split(), "--port", port, *seconds, "--json", *more, check=False)
    assert (done.returncode == status) if status != 1 else (done.returncode not in (0, 2)), done.stdout + done.stderr
    return done.stderr if status == 1 else json.loads(done.stdout)


def faults_of(report):
    return {name: report[name] for name in FAULTS if report[name]}


class Relay(socketserver.StreamRequestHandler):
    """MQTT 3.1.1 at QoS 0 for one subscriber, which gets what the server's `tamper` makes of each message."""

    def handle(self):
        server = self.server
        server.sources.add(self.client_address[0])
        with contextlib.suppress(OSError):
            while head := self.rfile.read(2):
                body = self.rfile.read(head[1])
                if head[0] == 0x10:
                    self.wfile.write(CONNACK)
                elif head[0] == 0x82:
                    server.subscriber = self.wfile
                    self.wfile.write(packet(0x90, body[:2] + b"\0"))
                elif head[0] == 0xC0:
                    server.pinged.set()
                elif head[0] == 0x30:
                    server.seen.append(head + body)
                    server.subscriber.write(server.tamper(server))


@pytest.fixture
def relay():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        server.port, server.seen, server.sources = server.server_address[1], [], set()
        server.pinged, server.tamper = threading.Event(), lambda it: it.seen[-1]
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.pinged.set()
        server.shutdown()


@pytest.fixture(params=["ternmq", pytest.param("mosquitto", marks=pytest.mark.release)])
def tls_port(request, serve):
    if request.param == "ternmq":
        return serve(MUTUAL_TLS, "--shards", 2).port("TLS")
    port = free_port()
    config = f"""user root
set_tcp_nodelay true
max_queued_messages 0
listener {port} 127.0.0.1
certfile server.crt
keyfile server.key
cafile ca.crt
require_certificate true
use_identity_as_username true
"""
    serve(config, name="mosquitto.conf", ready="running", program="/usr/sbin/mosquitto")
    return port


def test_every_message_workload_is_clean(tls_port):
    for arguments, copies in {
        "pairs --pairs 3 --qos 2 --window 10 --mqtt 5": 1,
        "pairs --size 70000 --window 3 --one-per-write --warm-up 0.05": 1,
        "fan-out --publishers 2 --subscribers 5 --window 50": 5,
        "fan-in --publishers 40 --subscribers 2 --qos 1 --window 1": 2,
        "shared --publishers 2 --members 3 --window 50 --mqtt 5": 1,
        "wildcards --subscriptions 1500 --subscribers 2 --publishers 2 --window 50": 1,
        "ping-pong --qos 1": 1,
        "pairs --pairs 20 --qos 1 --rate 1000 --scatter --mqtt 5 --properties": 1,
    }.items():
        report = load(arguments, tls_port, *ISSUING, "--threads", 2)
        assert report["delivered"] == copies * report["published"] > 0, arguments
        assert 0 < report["latency_us"]["p50"] <= report["latency_us"]["p999"] <= report["latency_us"]["max"]
    assert report["transport"] == "TLSv1.3 TLS_AES_128_GCM_SHA256 x25519"


@pytest.mark.parametrize("over_tls", [False, True])
def test_messages_of_each_frame_size_cross_a_websocket(serve, over_tls):
    broker = serve((MUTUAL_TLS if over_tls else OPEN_PLAIN) + 'protocol = "websocket"\n')
    port = int(re.search(r"127\.0\.0\.1:(\d+)", broker.output)[1])
    for size in (24, 300, 70_000):
        report = load(f"pairs --websocket --qos 1 --window 3 --size {size}", port, *(ISSUING if over_tls else []))
        assert report["delivered"] == report["published"] > 0


@pytest.mark.release
def test_the_search_for_the_highest_rate_ends_below_what_a_slow_broker_can_carry(relay):
    # It takes at least 5 ms over each message.
    relay.tamper = lambda it: it.pinged.wait(0.005) or it.seen[-1]
    report = load("pairs --window 1 --rate 800 --p99-under 200 --seconds 0.3", relay.port)
    assert 0 < report["messages_per_second"] <= 200
    assert report["latency_us"]["p99"] < 200_000
    assert load("pairs --rate 20 --p99-under 1", relay.port)["messages_per_second"] == 0


@pytest.mark.release
def test_one_stall_does_not_cap_the_search_for_the_highest_rate(relay):
    relay.tamper = lambda it: it.pinged.wait(0.5 if len(it.seen) == 1 else 0.002) or it.seen[-1]
    report = load("pairs --window 1 --rate 10 --p99-under 300 --warm-up 0 --seconds 0.3", relay.port)
    assert report["published"] > 3


def test_returning_devices_share_a_few_certificates(serve):
    broker = serve(MUTUAL_TLS)
    report = load("handshakes --at-once 1 --certificates 2 --seconds 0.5", broker.port("TLS"), *ISSUING)
    broker.child.terminate()
    broker.finish()
    assert report["connections"] > report["resumed"] == 0
    assert len(set(re.findall(r' as "(.+?)" in the role', broker.output))) == min(2, report["connections"])


def test_retained_messages_come_in_whole_rounds_and_are_removed(tls_port):
    report = load("retained --topics 250 --subscribers 3 --qos 1 --threads 2", tls_port, *ISSUING)
    assert report["delivered"] >= 750
    assert report["delivered"] % 250 == 0
    with PahoClient(tls_port, tls=["ca.crt", "dashboard.crt", "dashboard.key"]) as client:
        client.subscribe("devices/#")
        client.publish("devices/end")
        assert client.receive().topic == "devices/end"


def test_a_surge_arrives_whether_or_not_anyone_gets_in(tls_port):
    served = load("surge --rate 100", tls_port, *ISSUING, "--threads", 2)
    assert served["connections"] > 0
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        ignored = load("surge --rate 100", deaf.getsockname()[1])
    assert ignored["attempts"] > ignored["connections"] == 0


def test_handshakes_are_full_unless_they_are_to_resume(tls_port):
    for workload in ("handshakes --at-once 3", "storm --connections 20"):
        full = load(workload, tls_port, *ISSUING, "--threads", 2)
        assert full["connections"] > full["resumed"] == 0
        again = load(workload, tls_port, *ISSUING, "--threads", 2, "--resume")
        assert again["connections"] == again["resumed"] > 0
    assert again["connections"] % 20 == 0


def test_an_idle_fleet_has_certificates_of_its_own_and_its_broker_is_measured(serve):
    broker = serve(MUTUAL_TLS + '[[rule]]\nsubscribe = ["devices/#"]\n')
    arguments = f"idle --connections 50 --warm-up-connections 5 --subscribe --broker-pid {broker.child.pid}"
    report = load(f"{arguments} --broker-thread {broker.child.pid}", broker.port("TLS"), *ISSUING)
    assert report["connections"] == 50
    # The first thread serves no clients.
    assert report["broker_cpu_us_per_connection"] > report["broker_thread_cpu_us_per_connection"] >= 0
    assert report["broker_resident_bytes"] > 50 * report["broker_bytes_per_connection"]
    broker.wait_for('d54"')


def test_subscribers_that_lag_are_shed_and_count_for_nothing(serve):
    broker = serve(OPEN_PLAIN + "[limits]\nhold_budget_ms = 0\n")
    report = load("pairs --rate 1000 --size 30000 --stuck 2 --slow 1 --seconds 1.5", broker.port())
    assert report["delivered"] + report["unsent"] == 1500
    for name in ("l0", "l1", "l2"):
        assert re.search(rf'{name}" at [\d.:]+: dropped 1 \(slow_subscriber\)', broker.output)


def test_a_schedule_offers_its_rate_and_a_password_logs_in(serve):
    ctl("passwd", "passwords", "anonymous", input="sesame")
    port = serve(OPEN_PLAIN.replace('login = "anonymous"', 'password_file = "passwords"')).port()
    arguments = "pairs --pairs 4 --threads 2 --rate 1000 --seconds 0.2 --user anonymous"
    report = load(arguments, port, "--password=sesame")
    assert (report["delivered"], report["unsent"]) == (200, 0)
    assert "refused CONNECT" in load(arguments, port, "--password=wrong", status=1)


@pytest.mark.release
@pytest.mark.parametrize(
    ("third", "fourth", "faults"),
    [
        (lambda seen: b"", None, {"lost": 1}),
        (lambda seen: seen[2] * 3, None, {"duplicated": 2}),
        (lambda seen: b"", lambda seen: seen[3] + seen[2], {"reordered": 1}),
        (lambda seen: seen[2] + seen[2][:-1] + b"?", None, {"corrupted": 1}),
    ],
    ids=["lost", "duplicated", "reordered", "corrupted"],
)
def test_each_fault_is_counted_apart(relay, third, fourth, faults):
    relay.tamper = lambda it: ({3: third, 4: fourth}.get(len(it.seen)) or (lambda seen: seen[-1]))(it.seen)
    assert faults_of(load("pairs --window 7 --seconds 0", relay.port, status=2)) == faults


@pytest.mark.release
def test_latency_counts_from_the_time_that_a_message_was_due(relay):
    relay.tamper = lambda it: it.pinged.wait() and it.seen[-1]
    report = load("pairs --window 1 --rate 50 --seconds 3 --keep-alive 2", relay.port)
    assert report["published"] + report["unsent"] == 150
    # Only the first message was held, until the ping. Counted from their sending, the others would all be quick.
    assert report["latency_us"]["p90"] > 300_000


@pytest.mark.release
def test_sources_are_used_in_turn_and_progress_and_a_table_are_shown(relay):
    sources = ["--source", "127.0.0.2,127.0.0.3"]
    done = run(LOAD, "ping-pong", "--port", relay.port, "--seconds", 1.2, *sources)
    assert relay.sources == {"127.0.0.2", "127.0.0.3"}
    assert "measuring: " in done.stderr
    assert ["delivered", str(len(relay.seen))] in [line.split() for line in done.stdout.splitlines()]


@pytest.mark.release
def test_failures_name_their_cause(serve):
    port = serve(MUTUAL_TLS).port("TLS")
    ctl("cert", "ca", "--dir", "other")
    for arguments, cause in {
        "pairs --cafile ca.crt": "certificate required",
        "pairs --cafile other/ca.crt": "certificate is not trusted",
        "pairs --cafile ca.crt --cert sensor.crt --key sensor.key": "refused a subscription to devices/load/",
        "pairs --cafile ca.crt --ca-key other/ca.key": "belongs to no certificate",
        "pairs --cafile ca.crt --ca-key ca.crt": "cannot read a PEM key",
        "pairs --cafile ca.crt --group none": 'cannot use the group "none"',
        "pairs --source localhost": "is not an IP address",
        "pairs --size 23": "--size",
        "pairs --size 1000000": "512 MiB",
        "pairs --rate nan": "is not a number",
        "pairs --topic a/#": "without + or #",
        "handshakes --resume": "requires --cafile",
        "pairs --properties": "needs --mqtt 5",
        "pairs --scatter": "requires --rate",
    }.items():
        assert cause in load(arguments, port, status=1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "refused" in load("idle --threads 3", unused.getsockname()[1], status=1)
