"""Bridges to a real Mosquitto, from the daemon and from the unikernel."""

import os
from pathlib import Path

import pytest
import qemu
from guests import HALTED, KERNEL, PLAIN_PORT, READY, guest_config, pack
from harness import DAEMON, MOSQUITTO, OPEN_PLAIN, STORED, PahoClient, RawClient, ctl, free_port, publish_packet, run
from namespaces import Namespace, ip, set_sysctl

TOPICS = """
[[bridge.topic]]
filter = "#"
local_prefix = "up/"
remote_prefix = "site/up/"
[[bridge.topic]]
filter = "#"
direction = "in"
local_prefix = "down/"
remote_prefix = "site/down/"
[[bridge.topic]]
filter = "both"
direction = "both"
"""
UP, DOWN = "is up", "is down"


def bridge(address, more='transport = "plain"'):
    return f'[[bridge]]\nname = "hq"\naddress = "{address}"\nretry_max_s = 1\n{more}\n{TOPICS}'


def start_mosquitto(background, listener):
    settings = "allow_anonymous true\nuser root\npersistence true\npersistence_location ./\nmax_queued_messages 0"
    Path("hq.conf").write_text(f"{settings}\n{listener}\n")
    mosquitto = background(MOSQUITTO, "-c", "hq.conf")
    mosquitto.wait_for("running")
    return mosquitto


def send(port, topic, numbers):
    run("mosquitto_pub", "-p", port, "-t", topic, "-q", 1, "-l", input="".join(f"{it}\n" for it in numbers))


def expect(port, topic, numbers):
    """Repeats are allowed at QoS 1."""
    reader, seen = RawClient(port, "reader", clean=False), {}
    while not set(numbers) <= seen.keys():
        name, payload = reader.read_message()
        assert name == topic
        seen[int(payload)] = None
    assert [it for it in seen if it in numbers] == list(numbers)


@pytest.mark.parametrize(("version", "loop"), [("3.1.1", "io_uring"), ("5", "asio")])
def test_no_qos_1_is_lost_when_either_side_restarts(background, version, loop):
    far = free_port()
    Path("a.toml").write_text(STORED + bridge(f"localhost:{far}", f'transport = "plain"\nversion = "{version}"'))

    def start_ours(until):
        ours = background(DAEMON, "-c", "a.toml", "--shards", 3, "--event-loop", loop)
        ours.wait_for("is ready")
        ours.wait_for(until)
        return ours

    def kill(ours):
        ours.child.kill()
        ours.finish()

    mosquitto = start_mosquitto(background, f"listener {far} 127.0.0.1")
    RawClient(far, "reader", clean=False).subscribe("site/up/#", 1).reset()
    ours = start_ours(UP)
    RawClient(ours.port(), "reader", clean=False).subscribe("down/#", 1).reset()
    send(ours.port(), "up/n", range(500))
    mosquitto.stop()
    ours.wait_for(DOWN)
    send(ours.port(), "up/n", range(500, 1000))
    kill(ours)
    ours = start_ours(DOWN)
    send(ours.port(), "up/n", range(1000, 1500))
    start_mosquitto(background, f"listener {far} 127.0.0.1")
    expect(far, "site/up/n", range(1500))
    send(far, "site/down/n", range(500))
    kill(ours)
    send(far, "site/down/n", range(500, 1000))
    ours = start_ours(UP)
    expect(ours.port(), "down/n", range(1000))
    assert ours.stop() == 0, ours.output


def test_a_mosquitto_confs_bridge_remaps_notifies_and_echoes_nothing(serve, background):
    near, far = free_port(), free_port()
    start_mosquitto(background, f"listener {far} 127.0.0.1")
    conf = f"""user root
listener {near} 127.0.0.1
allow_anonymous true
connection hq
address 127.0.0.1:{far}
remote_clientid edge
topic # both 1 here/ there/
"""
    with PahoClient(far) as there:
        there.subscribe("$SYS/broker/connection/edge/state")
        there.subscribe("there/#")
        ours = serve(conf, name="mosquitto.conf")
        assert there.receive().payload == b"1"
        with PahoClient(near) as here:
            here.subscribe("here/#")
            for sender, topic in ((here, "here/a"), (there, "there/b"), (here, "here/c")):
                sender.publish(topic)
                assert (here.receive().topic, there.receive().topic) == (f"here/{topic[-1]}", f"there/{topic[-1]}")
        ours.stop()
        assert there.receive().payload == b"0"


def tls_listener(port, address):
    return (
        f"listener {port} {address}\ncafile ca.crt\ncertfile server.crt\nkeyfile server.key\nrequire_certificate true"
    )


TLS = 'ca = "ca.crt"\ncertificate = "sensor.crt"\nkey = "sensor.key"'


def test_tls_checks_the_name_and_a_reload_brings_new_settings(serve, background):
    far, plain = free_port(), free_port()
    start_mosquitto(background, f"{tls_listener(far, '127.0.0.2')}\nlistener {plain} 127.0.0.1")
    ours = serve(OPEN_PLAIN + bridge(f"127.0.0.2:{far}", TLS), "--control-socket", "control")
    ours.wait_for_line("the TLS handshake failed")
    with PahoClient(ours.port()) as here:
        here.publish("up/queued", "1")
    with PahoClient(plain) as there:
        there.subscribe("site/#")
        Path("ternmq.toml").write_text(OPEN_PLAIN + bridge(f"127.0.0.2:{far}", TLS + "\nverify_name = false"))
        ctl("reload", "--socket", "control")
        assert there.receive().topic == "site/up/queued"
    ctl("reload", "--socket", "control")
    assert DOWN not in ours.output.partition(UP)[2]


@pytest.fixture
def tap():
    if os.geteuid() != 0 or not Path("/dev/net/tun").exists():
        pytest.skip("a tap takes root")
    namespace = Namespace()
    with namespace.entered():
        ip("tuntap add dev tap mode tap")
        set_sysctl("net.ipv6.conf.tap.disable_ipv6", "0")
        ip("link set tap up", "address add 192.0.2.1/24 dev tap", "address add 2001:db8::1/64 dev tap nodad")
        yield
    namespace.close()


@pytest.mark.release
@pytest.mark.usefixtures("tap")
@pytest.mark.parametrize("address", ["192.0.2.1", "2001:db8::1"])
def test_the_unikernel_looks_its_peer_up_and_bridges_over_tls(background, address):
    ctl("cert", "server", "hq.example", "--force")
    settings = ["--conf-file=/dev/null", "--no-daemon", "--no-resolv", "--no-hosts", "--local=/example/"]
    background("dnsmasq", *settings, f"--host-record=hq.example,{address}").wait_for("started")
    start_mosquitto(background, f"{tls_listener(8883, address)}\nlistener 1883 127.0.0.1")
    network = '[network]\nmode = "static"\naddress = "192.0.2.10/24"\naddress6 = "2001:db8::10/64"\ndns = ["192.0.2.1"]'
    blob = pack(guest_config("192.0.2.1", network) + bridge("hq.example", TLS))
    machine = qemu.machine(cpus=2, kvm=qemu.has_kvm())
    guest = background(*machine, *qemu.direct_boot(KERNEL, blob), *qemu.tap_network("tap"), *qemu.card())
    guest.wait_for_line(READY, unless=HALTED)
    there = RawClient(1883, "there").subscribe("site/up/#")
    here = RawClient(PLAIN_PORT, "here", host="192.0.2.10").subscribe("down/#")
    here.socket.sendall(publish_packet("up/a", b"x" * 200_000, 1))
    assert there.read_message() == ("site/up/a", b"x" * 200_000)
    there.socket.sendall(publish_packet("site/down/b", b"y" * 200_000))
    assert here.read_message() == ("down/b", b"y" * 200_000)
