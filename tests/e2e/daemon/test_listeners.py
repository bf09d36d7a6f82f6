"""WebSockets, HTTP, the PROXY protocol and tokens, against others' implementations."""

import base64
import datetime
import functools
import http.server
import os
import queue
import random
import re
import socket
import ssl
import threading
import time
from pathlib import Path

import jwt
import paho.mqtt.client as paho
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from fleet import metrics_at
from guests import poll
from harness import (
    MOSQUITTO,
    MUTUAL_TLS,
    OPEN_PLAIN,
    PATIENCE_S,
    ROOT,
    STORED,
    PahoClient,
    RawClient,
    connect_packet,
    ctl,
    free_port,
    publish_packet,
    run,
)

WEBSOCKET = 'protocol = "websocket"\n'
HTTP = '[[listener]]\nport = 0\nbind = "127.0.0.1"\nprotocol = "http"\n'
PLAIN = 'transport = "plain"\nallow_from = ["127.0.0.1"]\n'


def answer_to(port, request):
    with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as stream:
        stream.sendall(request)
        return stream.makefile("rb").read()


def test_paho_speaks_over_plain_and_tls_websockets(serve):
    broker = serve(OPEN_PLAIN + WEBSOCKET + MUTUAL_TLS + WEBSOCKET, "--shards", 3)
    tls = ("ca.crt", "sensor.crt", "sensor.key")
    readers = [PahoClient(broker.port("plain, WebSocket"), f"reader{it}", transport="websockets") for it in range(4)]
    assert [it.subscribe("#") for it in readers] == [1] * 4
    with PahoClient(broker.port("TLS, WebSocket"), "sensor", tls=tls, transport="websockets") as sensor:
        sensor.subscribe("devices/sensor/cmd/#")
        for size in (0, 100, 1000, 300_000):
            payload = random.Random(size).randbytes(size)
            sensor.publish("devices/sensor/cmd/echo", payload)
            assert [it.receive().payload == payload for it in (sensor, *readers)] == [True] * 5


def status_of_upgrade(stream, origin):
    stream.sendall(
        f"GET /mqtt HTTP/1.1\r\nHost: broker.example\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        f"Origin: {origin}\r\nSec-WebSocket-Key: a\r\nSec-WebSocket-Version: 13\r\n\r\n".encode()
    )
    with stream:
        return int(stream.makefile("rb").readline().split()[1])


def test_a_foreign_page_cannot_borrow_a_browsers_address_or_certificate_on_either_platform(fleet):
    def status(origin, wrap=lambda it: it):
        return status_of_upgrade(
            wrap(socket.create_connection(("127.0.0.1", fleet.ports["spare"]), PATIENCE_S)), origin
        )

    door = f"[[listener]]\nport = {fleet.own_ports()['spare']}\n{WEBSOCKET}"
    fleet.start(more=door + 'transport = "plain"\nallow_from = ["127.0.0.1", "10.0.2.2"]\nlogin = "address"')
    origins = ["https://other.example", "null", "http://broker.example", "http://localhost:3000"]
    assert [status(it) for it in origins] == [403, 403, 403, 101]
    fleet.process.wait_for('give the listener origins = ["https://other.example"]')

    files = 'certificate = "server.crt"\nkey = "server.key"\nclient_ca = "ca.crt"\n'
    fleet.start(more=door + files + 'origins = ["https://dash.example"]')
    context = ssl.create_default_context(cafile="ca.crt")
    context.load_cert_chain("sensor.crt", "sensor.key")
    secure = functools.partial(context.wrap_socket, server_hostname="localhost")
    assert [status(it, secure) for it in (*origins, "https://dash.example")] == [403, 403, 101, 101, 101]


def test_where_passwords_are_optional_a_foreign_page_needs_one(serve):
    ctl("passwd", "accounts", "ann", "--rounds", 101, input="secret\n")
    port = free_port()
    conf = f"user root\nlistener {port} 127.0.0.1\nprotocol websockets\nallow_anonymous true\npassword_file accounts"
    broker = serve(conf, name="mosquitto.conf")

    def code(origin, *login):
        codes = queue.Queue()
        client = paho.Client(transport="websockets", reconnect_on_failure=False)
        client.ws_set_options(headers={"Origin": origin})
        client.on_connect = lambda _client, _data, _flags, code: codes.put(code)
        if login:
            client.username_pw_set(*login)
        client.connect("127.0.0.1", port)
        client.loop_start()
        return codes.get(timeout=PATIENCE_S)

    foreign = "https://other.example"
    assert [code(foreign), code(foreign, "ann", "wrong"), code(foreign, "ann", "secret")] == [5, 5, 0]
    assert code("http://localhost") == 0
    broker.wait_for(f"websockets_origin {foreign}")


def test_a_client_at_the_wrong_door_is_told_or_logged(serve):
    broker = serve(OPEN_PLAIN + WEBSOCKET + "[[listener]]" + OPEN_PLAIN.partition("[[listener]]")[2] + HTTP + PLAIN)
    web, pages = broker.port("plain, WebSocket"), broker.port("plain, HTTP")
    assert answer_to(web, b"GET / HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 426")
    assert answer_to(web, connect_packet("a")) == b""
    broker.wait_for("speaks bare MQTT to a port for HTTP or WebSocket")
    assert answer_to(broker.port(), b"GET /mqtt HTTP/1.1\r\n\r\n") == b""
    broker.wait_for("speaks HTTP or WebSocket to a listener for bare MQTT")
    assert answer_to(pages, b"GET /health?a=1 HTTP/1.0\r\n\r\n").endswith(b"\r\n\r\nok\n")
    assert answer_to(pages, b"HEAD /metrics HTTP/1.1\r\n\r\n").endswith(b"close\r\n\r\n")
    for request, status in [(b"GET /x", 404), (b"POST /metrics", 405), (b"GET", 400), (b"GET /" + b"x" * 40_000, 431)]:
        assert answer_to(pages, request + b" HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 %d" % status)


def test_a_broker_that_says_it_is_ready_has_loaded_its_store_and_is_healthy(serve):
    config = STORED + HTTP + PLAIN
    first = serve(config, "--shards", 3)
    source = RawClient(first.port(), "source")
    source.socket.sendall(b"".join(publish_packet(f"t/{number}", b"x", retain=True) for number in range(30_000)))
    source.socket.sendall(publish_packet("t/last", b"x", packet_id=1, retain=True))
    assert source.read() == (0x40, b"\0\1")
    assert first.stop() == 0
    pages = serve(config, "--shards", 3).port("plain, HTTP")
    assert answer_to(pages, b"GET /health HTTP/1.0\r\n\r\n").endswith(b"\r\n\r\nok\n")


def test_metrics_behind_a_client_ca_need_an_operator(serve):
    port = serve(MUTUAL_TLS + 'protocol = "http"').port("TLS, HTTP")
    ctl("cert", "operator", "olga")
    for name, status in (("olga", "200"), ("sensor", "403")):
        login = ["-CAfile", "ca.crt", "-cert", f"{name}.crt", "-key", f"{name}.key"]
        page = run(
            "openssl",
            "s_client",
            "-quiet",
            "-connect",
            f"127.0.0.1:{port}",
            *login,
            input="GET /metrics HTTP/1.1\r\n\r\n",
        )
        assert page.stdout.startswith(f"HTTP/1.1 {status}")


def test_sys_has_every_topic_that_mosquitto_has(serve, background):
    ours, theirs = free_port(), free_port()
    conf = "listener {} 127.0.0.1\nallow_anonymous true\nsys_interval 1\nuser root\n"
    serve(conf.format(ours), name="ours.conf")
    Path("theirs.conf").write_text(conf.format(theirs))
    background(MOSQUITTO, "-c", "theirs.conf").wait_for("running")

    def topics(port):
        """All come between two uptimes."""
        reader, seen = RawClient(port, "reader").subscribe("$SYS/broker/#"), []
        while seen.count("$SYS/broker/uptime") < 3:
            seen.append(reader.read_message()[0])
        return set(seen)

    assert len(wanted := topics(theirs)) > 40
    assert wanted - topics(ours) == set()


def token_listener(keys):
    return f'[[listener]]\nport = 0\nbind = "127.0.0.1"\n{PLAIN}login = "jwt"\n{keys}\n'


def log_in_with(broker, key, algorithm, **claims):
    claims = {"sub": "meter", "exp": time.time() + 600} | claims
    token = jwt.encode({name: value for name, value in claims.items() if value is not None}, key, algorithm)
    return PahoClient(broker.port(), login=("ignored", token))


def test_tokens_of_each_algorithm_log_in_and_no_others(serve):
    kinds = {"RS256": ["RSA"], "ES256": ["EC", "-pkeyopt", "ec_paramgen_curve:P-256"], "EdDSA": ["ed25519"]}
    keys = {name: run("openssl", "genpkey", "-algorithm", *flags).stdout for name, flags in kinds.items()}
    Path("issuer.pem").write_text("".join(run("openssl", "pkey", "-pubout", input=it).stdout for it in keys.values()))
    broker = serve(token_listener('jwt_keys = "issuer.pem"\njwt_issuer = "us"\njwt_audience = "mqtt"'))
    good = {"iss": "us", "aud": ["web", "mqtt"]}
    for algorithm, key in keys.items():
        with log_in_with(broker, key, algorithm, **good) as meter:
            assert [meter.subscribe(f"devices/{it}/cmd/#") for it in ("meter", "ignored")] == [1, 0x87]
    for claims, reason in [
        ({"exp": time.time() - 100}, "has expired"),
        ({"exp": None}, "has no exp"),
        ({"nbf": time.time() + 300}, "is not valid yet"),
        ({"iss": "them"}, "is from another issuer"),
        ({"aud": "web"}, "is meant for another audience"),
        ({"sub": 7}, "has no identity"),
    ]:
        assert log_in_with(broker, keys["EdDSA"], "EdDSA", **good | claims).code == 0x86
        broker.wait_for(f"its token {reason}")
    for key, algorithm in ((Path("sensor.key").read_text(), "ES256"), (None, "none"), ("x" * 32, "HS256")):
        assert log_in_with(broker, key, algorithm, **good).code == 0x86


def test_a_token_logs_in_over_a_websocket_on_either_platform(fleet):
    Path("issuer.pem").write_text(run("openssl", "pkey", "-in", "sensor.key", "-pubout").stdout)
    door = 'transport = "plain"\nallow_from = ["127.0.0.1", "10.0.2.2"]\nlogin = "jwt"\njwt_keys = "issuer.pem"'
    fleet.start(more=f"[[listener]]\nport = {fleet.own_ports()['spare']}\n{WEBSOCKET}{door}")
    good = jwt.encode({"sub": "m", "exp": time.time() + 600, "n": [-1, 2**64]}, Path("sensor.key").read_text(), "ES256")
    bad = [base64.urlsafe_b64encode(it).decode().rstrip("=") + ".e30.AA" for it in (b"[" * 9000, b"{\1", b"1e999")]
    clients = [PahoClient(fleet.ports["spare"], login=("-", it), transport="websockets") for it in (*bad, good)]
    assert [it.code for it in clients] == [0x86, 0x86, 0x86, 0]
    assert clients[-1].subscribe("devices/m/cmd/#") == 1


def test_a_connection_ends_with_its_token_or_its_secret(serve):
    Path("secret").write_text("s" * 32 + "\n")
    broker = serve(token_listener('jwt_secret = "secret"'), "--control-socket", "control")
    lasting = log_in_with(broker, "s" * 32, "HS256")
    log_in_with(broker, "s" * 32, "HS256", exp=time.time() + 2).wait_until_closed()
    broker.wait_for("its token has expired")
    ctl("reload", "--socket", "control")
    assert lasting.subscribe("devices/meter/cmd/#") == 1
    Path("secret").write_text("t" * 32)
    ctl("reload", "--socket", "control")
    lasting.wait_until_closed()


def test_a_connection_ends_with_its_certificate(serve):
    broker = serve(MUTUAL_TLS)
    lasting = PahoClient(broker.port("TLS"), "lasting", tls=("ca.crt", "sensor.crt", "sensor.key"))
    old = x509.load_pem_x509_certificate(Path("sensor.crt").read_bytes())
    dates = old.not_valid_before, datetime.datetime.utcnow() + datetime.timedelta(seconds=3)
    key = serialization.load_pem_private_key(Path("ca.key").read_bytes(), None)
    made = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 1, *dates).sign(key, hashes.SHA256())
    Path("brief.crt").write_bytes(made.public_bytes(serialization.Encoding.PEM))
    brief = PahoClient(broker.port("TLS"), "brief", tls=("ca.crt", "brief.crt", "sensor.key"))
    assert brief.code == 0
    brief.wait_until_closed()
    broker.wait_for("its certificate has expired")
    assert lasting.subscribe("devices/sensor/cmd/#") == 1


@pytest.mark.long
@pytest.mark.release
@pytest.mark.parametrize("header", ["send-proxy", "send-proxy-v2"])
def test_haproxy_passes_on_the_clients_address(serve, background, header):
    broker = serve(MUTUAL_TLS + 'proxy_from = ["127.0.0.7"]\nallow_from = ["127.0.0.1"]')
    with socket.create_server(("127.0.0.1", 0)) as front:
        server = f"server a 127.0.0.1:{broker.port('TLS')} source 127.0.0.7 {header}"
        Path("haproxy.cfg").write_text(f"listen mqtt\n mode tcp\n bind fd@{front.fileno()}\n {server}\n")
        background("/usr/sbin/haproxy", "-db", "-f", "haproxy.cfg", pass_fds=[front.fileno()])
        with PahoClient(front.getsockname()[1], "far", tls=("ca.crt", "sensor.crt", "sensor.key")) as client:
            broker.wait_for(f'client "far" at 127.0.0.1:{client.client.socket().getsockname()[1]} connected')


@pytest.mark.long
@pytest.mark.release
def test_promtool_accepts_the_metrics(serve):
    bridge = f'[[bridge]]\nname = "a b"\naddress = "127.0.0.1:{free_port()}"\ntransport = "plain"\n'
    bridge += '[[bridge.topic]]\nfilter = "#"\n'
    broker = serve(MUTUAL_TLS + HTTP + PLAIN + bridge + '[storage]\ndirectory = "data"')
    metrics = metrics_at(broker.port("plain, HTTP"))
    assert 'ternmq_bridge_up{bridge="a b"} 0' in metrics
    checked = run("promtool", "check", "metrics", input=metrics)
    assert checked.stdout + checked.stderr == ""


@pytest.mark.release
def test_a_site_that_points_its_name_at_the_broker_cannot_read_the_metrics(serve, chromium):
    port = serve(OPEN_PLAIN + HTTP + PLAIN).port("plain, HTTP")
    fetch = "return fetch('/metrics', {headers: arguments[0]}).then((it) => it.status)"
    for host, status in (("other.example", 403), ("localhost", 200), ("127.0.0.1", 200)):
        chromium.get(f"http://{host}:{port}/health")
        for disguise in ({}, {"Accept-Language": "", "User-Agent": "Prometheus", "Sec-Fetch-Mode": "cors"}):
            assert chromium.execute_script(fetch, disguise) == status
    assert b"ternmq_clients" in answer_to(port, b"GET /metrics HTTP/1.1\r\nHost: broker.example\r\n\r\n")


PAGE = """<!doctype html><script src="mqtt.min.js"></script><script>
async function echo(protocolVersion) {
  const client = await mqtt.connectAsync("ws://127.0.0.1:PORT/mqtt", { protocolVersion });
  await client.subscribeAsync("echo", { qos: 2 });
  const heard = new Promise((resolve) => client.on("message", (_, payload) => resolve(payload.length)));
  await client.publishAsync("echo", "x".repeat(300000), { qos: 2 });
  const size = await heard;
  await client.endAsync();
  return size;
}
(async () => [await echo(4), await echo(5)])().catch(String).then((outcome) => fetch("/outcome/" + outcome));
</script>"""


@pytest.mark.long
@pytest.mark.release
def test_mqtt_js_works_in_chromium(serve, background):
    broker = serve(OPEN_PLAIN + WEBSOCKET)
    Path("index.html").write_text(PAGE.replace("PORT", str(broker.port("plain, WebSocket"))))
    Path("mqtt.min.js").symlink_to(ROOT / "build/mqtt.js/package/dist/mqtt.min.js")
    outcomes = queue.Queue()

    class Pages(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            if self.path.startswith("/outcome/"):
                outcomes.put(self.path.removeprefix("/outcome/"))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pages) as pages:
        threading.Thread(target=pages.serve_forever, daemon=True).start()
        quiet = [
            "--disable-background-networking",
            "--no-first-run",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        flags = ["--headless", "--disable-gpu", "--user-data-dir=profile", *["--no-sandbox"] * (os.geteuid() == 0)]
        browser = background("chromium", *flags, *quiet, f"http://127.0.0.1:{pages.server_port}/")
        assert outcomes.get(timeout=PATIENCE_S) == "300000,300000"
        browser.stop()
        pages.shutdown()
    assert poll(lambda: len(re.findall(r"disconnected\n", broker.output)), lambda it: it >= 2) == 2
