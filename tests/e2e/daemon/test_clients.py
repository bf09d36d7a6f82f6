"""Real clients, on both loops and on the unikernel, with one shard and with several."""

import json
import random
import socket
import struct
import threading

import paho.mqtt.client as paho
import pytest
from harness import CONNACK, LOAD, PahoClient, RawClient, as_identity, connect_packet, packet, publish_packet, run
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties


def test_mosquitto_clients_in_each_version_over_mutual_tls(broker, background):
    for version in ("mqttv31", "mqttv311", "mqttv5"):
        arguments = ["-V", version, "-d", "-q", 2, "-C", 3, "-t", "devices/#", "-F", "got %t %p at %q"]
        subscriber = background(
            "stdbuf", "-oL", "mosquitto_sub", *as_identity(broker.port("TLS"), "dashboard"), *arguments
        )
        subscriber.wait_for("Subscribed")
        for qos in range(3):
            run(
                "mosquitto_pub",
                *as_identity(broker.port("TLS"), "sensor"),
                "-V",
                version,
                "-q",
                qos,
                "-t",
                "devices/sensor/t",
                "-m",
                21,
            )
            subscriber.wait_for(f"got devices/sensor/t 21 at {qos}")
        assert subscriber.finish() == 0


@pytest.mark.daemon_only("QEMU forwards only IPv4 to the guest")
def test_ipv4_and_ipv6_share_one_broker(broker):
    run("mosquitto_pub", "-h", "::1", "-p", broker.port(), "-q", 1, "-r", "-t", "a", "-m", "six")
    assert run("mosquitto_sub", "-h", "127.0.0.1", "-p", broker.port(), "-t", "a", "-C", 1).stdout == "six\n"
    broker.wait_for("at [::1]:")


def test_paho_request_and_response(broker):
    with (
        PahoClient(broker.port("TLS"), "d", tls=("ca.crt", "sensor.crt", "sensor.key")) as device,
        PahoClient(broker.port("TLS"), "s", tls=("ca.crt", "dashboard.crt", "dashboard.key")) as service,
        PahoClient(broker.port(), "old", protocol=paho.MQTTv311) as old,
    ):
        assert (device.subscribe("devices/#"), device.subscribe("devices/sensor/cmd/#", 2)) == (0x87, 2)
        service.subscribe("devices/+/reply")
        old.subscribe("devices/+/reply")
        asking = Properties(PacketTypes.PUBLISH)
        asking.ResponseTopic, asking.CorrelationData = "devices/sensor/reply", b"\x00\x07"
        service.publish("devices/sensor/cmd/read", qos=2, properties=asking)
        request = device.receive()
        device.publish(request.properties.ResponseTopic, "21.5", properties=request.properties)
        response = service.receive()
        assert (response.payload, response.properties.CorrelationData) == (b"21.5", b"\x00\x07")
        assert old.receive().payload == b"21.5"


def test_openssl_client_resumes_and_updates_keys(broker, background):
    def s_client(*arguments):
        client = background(
            "openssl", "s_client", "-connect", f"127.0.0.1:{broker.port('TLS')}", "-CAfile", "ca.crt", *arguments
        )
        client.write(connect_packet("by-hand"))
        client.wait_for(CONNACK.decode())
        return client

    first = s_client("-cert", "sensor.crt", "-key", "sensor.key", "-sess_out", "ticket", "-maxfraglen", 512)
    first.write(b"K\n")
    first.wait_for("KEYUPDATE")
    first.write(packet(0xC0))
    first.wait_for("\xd0\x00")
    first.child.stdin.close()
    assert first.finish() == 0
    s_client("-sess_in", "ticket", "-maxfraglen", 512)
    broker.wait_for('as "sensor" in the role device (MQTT 3.1.1, TLSv1.3 TLS_AES_128_GCM_SHA256, resumed)')


def test_a_silent_client_times_out_and_its_will_is_published(broker):
    watcher = RawClient(broker.port(), "watcher").subscribe("will")
    silent = RawClient(broker.port(), "silent", keep_alive_s=1, will_topic="will")
    assert watcher.read_message() == ("will", b"gone")
    assert silent.stream.read() == b""


def test_a_sensor_that_resets_its_connection_is_still_heard(broker):
    watcher = RawClient(broker.port(), "watcher").subscribe("#")
    for number in range(30):
        with socket.create_connection(("127.0.0.1", broker.port())) as sensor:
            sensor.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            sensor.sendall(
                connect_packet(f"s{number}", will_topic="will") + publish_packet("t", b"%d" % number) + packet(0xE0)
            )
        assert watcher.read_message() == ("t", b"%d" % number)


@pytest.mark.heavy
def test_a_firmware_image_of_100_mb_arrives_whole(broker):
    image = random.Random(1).randbytes(1_000_003) * 100
    readers = [RawClient(broker.port(), name).subscribe("firmware", 1) for name in "ab"]
    source = RawClient(broker.port(), "source")
    source.socket.sendall(publish_packet("firmware", image, 1) + publish_packet("firmware", b"after"))
    for reader in readers:
        is_whole = reader.read_message() == ("firmware", image)
        assert is_whole
        assert reader.read_message() == ("firmware", b"after")


def numbered(topic, count, size, qos=0):
    return b"".join(publish_packet(topic, (b"%d" % i).ljust(size), qos and i % 65535 + 1) for i in range(count))


def test_a_client_that_floods_before_it_reads_does_not_deadlock(broker):
    client = RawClient(broker.port(), "echo").subscribe("a", 1)
    client.socket.sendall(numbered("a", 20_000, 1000, qos=1))
    assert [int(client.read_message()[1]) for _ in range(20_000)] == list(range(20_000))


@pytest.mark.heavy
def test_a_stuck_subscriber_is_named_and_others_lose_nothing(broker):
    """Nobody is held, so the flood must be larger than what a subscriber may fall behind."""
    _stuck = RawClient(broker.port(), "stuck").subscribe("a")
    healthy = RawClient(broker.port(), "healthy").subscribe("a", 1)
    source = RawClient(broker.port(), "source")
    writer = threading.Thread(target=source.socket.sendall, args=(numbered("a", 4000, 25_000, qos=1),))
    writer.start()
    assert [int(healthy.read_message()[1]) for _ in range(4000)] == list(range(4000))
    writer.join()
    broker.wait_for("dropped 1 (slow_subscriber)")
    assert {'client "stuck"' in line for line in broker.output.splitlines() if "dropped" in line} == {True}


@pytest.mark.parametrize("count", [20_000, pytest.param(1_000_000, marks=[pytest.mark.long, pytest.mark.release])])
@pytest.mark.heavy
def test_many_retained_topics_stream_while_others_are_served(broker, count):
    source = RawClient(broker.port(), "source")
    source.socket.sendall(b"".join(publish_packet(f"s/{i}", b"x", i % 65535 + 1, retain=True) for i in range(count)))
    assert len(source.stream.read(4 * count)) == 4 * count
    reader = RawClient(broker.port(), "reader").subscribe("#", 1)
    topics = set()
    for taken in range(count):
        topics.add(reader.read_message()[0])
        if taken % (count // 10) == 0:
            source.socket.sendall(packet(0xC0))
            assert source.read() == (0xD0, b"")
    assert len(topics) == count


@pytest.mark.parametrize(
    "workload",
    [
        "fan-out --publishers 6 --subscribers 3 --window 200",
        "pairs --pairs 6 --qos 2 --window 2000 --mqtt 5",
        "fan-out --subscribers 4 --qos 1 --window 4 --size 100000",
        "pairs --pairs 2 --one-per-write",
        "handshakes",
    ],
)
@pytest.mark.heavy
def test_nothing_is_lost_under_load(broker, workload):
    credentials = ["--cafile", "ca.crt", "--cert", "dashboard.crt", "--key", "dashboard.key"]
    load = [LOAD, *workload.split(), "--port", broker.port("TLS"), *credentials]
    report = json.loads(run(*load, "--seconds", 0.5, "--json").stdout)
    assert report.get("delivered", report.get("connections")) > 0
