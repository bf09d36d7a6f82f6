"""What the options of a mosquitto.conf's bridge do, and how a bridge copes with the limits of the other broker."""

import os
import ssl
from pathlib import Path

import pytest
from conf_broker import MOSQUITTO_RELEASE, OPEN, FarBroker, next_of, observes, take_text
from harness import MOSQUITTO, PahoClient, ctl, free_port, run, text

V5 = "bridge_protocol_version mqttv50\n"


@pytest.fixture
def far():
    made = FarBroker()
    yield made
    made.server.close()


@pytest.fixture
def far_mosquitto(background):
    def start(settings):
        port = free_port()
        Path("far.conf").write_text(f"user root\nallow_anonymous true\nlistener {port} 127.0.0.1\n{settings}\n")
        background(MOSQUITTO, "-c", "far.conf").wait_for(f"{MOSQUITTO_RELEASE} running")
        return port

    return start


def publish(conf, topic, payload="", qos=1, **options):
    with PahoClient(conf.port) as client:
        client.publish(topic, payload, qos, **options)
        client.subscribe("sync")


def start_linked(conf, far, more, **answer):
    """Returns once the broker has seen the CONNACK."""
    conf.start(OPEN + far.bridge(more + "\ntopic hello in"))
    link = far.accept(**answer)
    next_of(link, 8)
    return link


def far_tls(certificate="server", **settings):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.crt")
    context.load_cert_chain(f"{certificate}.crt", f"{certificate}.key")
    context.set_alpn_protocols(["x-cloud"])
    for name, value in settings.items():
        setattr(context, name, value)
    return lambda connected: context.wrap_socket(connected, server_side=True)


@observes("connection address remote_clientid remote_username remote_password keepalive_interval try_private")
def test_what_the_connect_says(conf, far):
    login = "remote_clientid edge\nremote_username ann\nremote_password two words\n"
    link = start_linked(conf, far, login + "keepalive_interval 7\ntry_private false")
    assert (link.client_id, link.texts, link.keep_alive_s, link.level) == ("edge", ["ann", "two words"], 7, 4)


@observes("clientid username password cleansession bridge_protocol_version")
def test_the_older_names(conf, far):
    settings = "clientid edge\nusername ann\npassword secret\ncleansession true\nbridge_protocol_version mqttv31"
    link = start_linked(conf, far, settings)
    assert (link.client_id, link.texts, link.flags & 2, link.level) == ("edge", ["ann", "secret"], 2, 0x83)


@observes("bridge_receive_maximum bridge_session_expiry_interval bridge_max_topic_alias", since="2.1")
def test_mqtt_5_settings(conf, far):
    settings = "bridge_receive_maximum 7\nbridge_session_expiry_interval 900\nbridge_max_topic_alias 1\ntopic # out 0"
    link = start_linked(conf, far, V5 + settings, properties=b"\x22\0\x09")
    assert (link.properties[0x21], link.properties[0x11]) == (7, 900)
    sent = []
    for topic in "aba":
        publish(conf, topic, qos=0)
        name, rest = take_text(next_of(link, 3)[1])
        sent.append((name, rest[1:4] == b"\x23\0\1" or rest[rest[0] - 2 : rest[0] + 1] == b"\x23\0\1"))
    assert sent == [("a", True), ("b", False), ("", True)]


@observes("bridge_bind_address", since="2.1")  # Debian's 2.0 takes the option, and ignores it.
def test_the_source_address(conf, far):
    assert start_linked(conf, far, "bridge_bind_address 127.0.0.7").source == "127.0.0.7"


@observes("topic")
def test_the_first_match_with_a_prefix_maps_a_topic(conf, far):
    link = start_linked(conf, far, "topic # out 0\ntopic # out 0 sensors/ site7/sensors/\ntopic # in 0 down/ far/")
    for topic, there in [("other", "other"), ("sensors/t", "site7/sensors/t")]:
        publish(conf, topic)
        assert link.read_message()[0] == there
    with PahoClient(conf.port) as reader:
        reader.subscribe("down/#")
        link.send(0x30, text("far/t"))
        assert reader.receive().topic == "down/t"


@observes("topic")
def test_a_prefix_in_place_of_the_qos_is_read_as_qos_0(conf, far):
    conf.start(OPEN + far.bridge("topic # both venus/"))
    assert next_of(far.accept(), 8)[1][2:] == text("#") + b"\0"
    assert not conf.is_ours or '"venus/" is read as 0' in conf.process.output


@observes("topic")
def test_each_filter_has_its_own_packet(conf, far):
    conf.start(OPEN + far.bridge("\n".join(f"topic t{it} in 1" for it in range(9))))
    link = far.accept()
    assert [next_of(link, 8)[1][2:] for _ in range(9)] == [text(f"t{it}") + b"\1" for it in range(9)]


@observes("bridge_outgoing_retain")
def test_the_retain_flag_is_cleared(conf, far):
    link = start_linked(conf, far, "topic # out 0\nbridge_outgoing_retain false")
    publish(conf, "a", "1", retain=True)
    assert next_of(link, 3)[0] == 0x30


@observes("bridge_max_packet_size")
def test_a_large_message_stays_here(conf, far):
    link = start_linked(conf, far, "topic # out 0\nbridge_max_packet_size 100")
    publish(conf, "large", bytes(200))
    publish(conf, "small")
    assert link.read_message()[0] == "small"


@observes("notifications notification_topic notifications_local_only")
@pytest.mark.parametrize("is_local", [False, True])
def test_notifications(conf, far, is_local):
    settings = f"notifications true\nnotification_topic state\nnotifications_local_only {is_local:d}"
    link = start_linked(conf, far, settings)
    assert link.texts == ([] if is_local else ["state", "0"])
    with PahoClient(conf.port) as watcher:
        watcher.subscribe("state")
        while watcher.receive().payload != b"1":
            pass


@observes("local_cleansession restart_timeout")
@pytest.mark.parametrize("is_clean", [False, True])
def test_the_queue_while_the_link_is_down(conf, far, is_clean):
    start_linked(conf, far, f"topic # out 1\nlocal_cleansession {is_clean:d}\nnotifications true").close()
    with PahoClient(conf.port) as watcher:
        watcher.subscribe("$SYS/broker/connection/+/state")
        while watcher.receive().payload != b"0":
            pass
    publish(conf, "while/down")
    link = far.accept()
    next_of(link, 8)
    publish(conf, "after")
    while (topic := link.read_message()[0]).startswith("$SYS"):
        pass
    assert topic == ("after" if is_clean else "while/down")


@observes("local_clientid")
def test_the_local_id_names_the_queue_that_mosquitto_stored(conf, far, background):
    settings = OPEN + "persistence true\n" + far.bridge("topic # out 1\nlocal_clientid mine\nremote_clientid {}")
    conf.write("user root\n" + settings.replace("{}", "before"))
    earlier = background(MOSQUITTO, "-c", "mosquitto.conf")
    earlier.wait_for(f"{MOSQUITTO_RELEASE} running")
    far.accept(code=5)
    publish(conf, "queued")
    earlier.stop()
    far.server.close()
    far = FarBroker(far.port)
    conf.start(settings.replace("{}", "after"))
    assert far.accept().read_message()[0] == "queued"


@observes("addresses round_robin")
@pytest.mark.parametrize("is_round_robin", [False, True])
def test_a_bridge_returns_to_its_first_address_unless_it_goes_round(conf, far, is_round_robin):
    second = FarBroker()
    addresses = f"addresses 127.0.0.1:{far.port} 127.0.0.1:{second.port}\nround_robin {is_round_robin:d}\n"
    conf.start(OPEN + f"connection up\n{addresses}restart_timeout 1\nkeepalive_interval 8\ntopic a in")
    far.accept(code=5)
    link = second.accept()
    if is_round_robin:
        next_of(link, 12)  # It has stayed until its first ping.
        link.close()
    assert link.socket.fileno() < 0 or link.is_closed()
    assert far.accept().client_id == link.client_id


@observes("start_type threshold idle_timeout")
def test_a_lazy_bridge_connects_for_a_batch(conf, far):
    conf.start(OPEN + far.bridge("topic # out 1\nstart_type lazy\nthreshold 3\nidle_timeout 1"))
    for batch in range(2):
        for number in range(4):
            publish(conf, f"{batch}/{number}")
        link = far.accept()
        assert sorted(link.read_message()[0] for _ in range(4)) == [f"{batch}/{it}" for it in range(4)]
        if not conf.is_ours:  # Its idle time starts only after two keep-alive periods.
            break
        assert link.is_closed()


def test_a_lazy_bridge_waits_for_its_threshold_and_counts_qos_0(conf, far):
    clock = FarBroker()
    lazy = far.bridge("topic # out 0\nstart_type lazy\nthreshold 2")
    conf.start(OPEN + lazy + clock.bridge("topic a in").replace("connection up", "connection clock"))
    publish(conf, "1", qos=0)
    for _ in range(2):
        clock.accept(code=5)
    assert '"up"' not in conf.process.output
    publish(conf, "2", qos=0)
    link = far.accept()
    assert [link.read_message()[0] for _ in range(2)] == ["1", "2"]


@observes("start_type", since="2.1")  # Debian's 2.0 never connects such a bridge.
def test_a_bridge_may_connect_only_once(conf, far):
    clock = FarBroker()
    once = far.bridge("topic a in\nstart_type once")
    conf.start(OPEN + once + clock.bridge("topic a in").replace("connection up", "connection clock"))
    far.accept().close()
    for _ in range(3):
        clock.accept(code=5).close()
    far.server.setblocking(False)
    with pytest.raises(BlockingIOError):
        far.server.accept()


@observes("bridge_cafile bridge_certfile bridge_keyfile bridge_alpn")
def test_a_bridge_logs_in_by_certificate(conf, far):
    settings = "bridge_cafile ca.crt\nbridge_certfile sensor.crt\nbridge_keyfile sensor.key\nbridge_alpn x-cloud"
    secured = start_linked(conf, far, settings, wrap=far_tls(verify_mode=ssl.CERT_REQUIRED)).socket
    assert ("commonName", "sensor") in sum(secured.getpeercert()["subject"], ())
    assert secured.selected_alpn_protocol() == "x-cloud"


@observes("bridge_ciphers bridge_ciphers_tls1.3", since="2.1")
@pytest.mark.parametrize("cipher", ["ECDHE-ECDSA-AES128-GCM-SHA256", "TLS_CHACHA20_POLY1305_SHA256"])
def test_a_bridges_ciphers(conf, far, cipher):
    settings = "bridge_ciphers ECDHE-ECDSA-AES128-GCM-SHA256\nbridge_ciphers_tls1.3 TLS_CHACHA20_POLY1305_SHA256"
    version = ssl.TLSVersion.TLSv1_3 if cipher.startswith("TLS_") else ssl.TLSVersion.TLSv1_2
    link = start_linked(conf, far, "bridge_cafile ca.crt\n" + settings, wrap=far_tls(maximum_version=version))
    assert link.socket.cipher()[0] == cipher


@observes("bridge_tls_version bridge_capath")
def test_a_bridge_refuses_an_older_tls_version(conf, far):
    os.mkdir("trusted")
    os.link("ca.crt", "trusted/ca.crt")
    run("openssl", "rehash", "trusted")
    conf.start(OPEN + far.bridge("topic a in\nbridge_capath trusted\nbridge_tls_version tlsv1.3"))
    with pytest.raises(ssl.SSLError):
        far.accept(wrap=far_tls(maximum_version=ssl.TLSVersion.TLSv1_2))
    assert far.accept(wrap=far_tls()).socket.version() == "TLSv1.3"


@observes("bridge_tls_use_os_certs", since="2.1")
def test_the_systems_authorities(conf, far):
    conf.start(
        OPEN + far.bridge("topic a in\nbridge_tls_use_os_certs true"), env=os.environ | {"SSL_CERT_FILE": "ca.crt"}
    )
    assert far.accept(wrap=far_tls()).client_id


def issue_for_common_name(name):
    request = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", "odd.key"]
    issuer = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:false"]
    run("openssl", "req", *request, *issuer, "-subj", f"/CN={name}", "-out", "odd.crt")


@observes("bridge_insecure")
def test_the_name_need_not_match(conf, far):
    issue_for_common_name("elsewhere")
    assert start_linked(conf, far, "bridge_cafile ca.crt\nbridge_insecure true", wrap=far_tls("odd")).client_id


def test_an_address_in_the_common_name_gets_advice(conf, far):
    issue_for_common_name("127.0.0.1")
    broker = conf.start(OPEN + far.bridge("topic a in\nbridge_cafile ca.crt"))
    with pytest.raises(ssl.SSLError):
        far.accept(wrap=far_tls("odd"))
    broker.wait_for("an IP address counts only as a subject alternative name")
    broker.wait_for("bridge_insecure true")


@observes("bridge_identity bridge_psk")
def test_a_bridge_with_a_pre_shared_key(conf, far_mosquitto):
    Path("keys").write_text(f"edge:{'ab' * 16}\n")
    port = far_mosquitto(f"psk_file keys\npsk_hint centre\nlistener {conf.other} 127.0.0.1")
    with PahoClient(conf.other) as reader:
        reader.subscribe("a")
        login = f"bridge_identity edge\nbridge_psk {'ab' * 16}"
        conf.start(OPEN + f"connection up\naddress 127.0.0.1:{port}\ntopic a out 1\n{login}")
        publish(conf, "a", "1", retain=True)
        assert reader.receive().payload == b"1"
    if conf.is_ours:
        ctl("config", "import", "mosquitto.conf", "-o", "imported.toml")
        assert Path("imported-bridge-1.psk").read_text() == "ab" * 16 + "\n"


def test_a_bridge_gives_up_what_the_other_broker_refuses(conf, far):
    conf.start(OPEN + far.bridge(V5 + "topic a out 1\nnotifications true"))
    links = [far.accept(code) for code in (0x9A, 0x9B, 1, 1, 0)]
    assert [(it.level, it.flags & 0x38) for it in links] == [(5, 0x28), (5, 0x08), (5, 0), (0x84, 0), (4, 0)]


@pytest.mark.parametrize("limit", ["retain_available false", "max_qos 0"])
def test_a_real_broker_with_limits_gets_the_messages(conf, far_mosquitto, limit):
    port = far_mosquitto(limit)
    with PahoClient(port) as reader:
        reader.subscribe("a", 0)
        conf.start(OPEN + f"connection up\naddress 127.0.0.1:{port}\n{V5}topic a both 2")
        publish(conf, "a", "1", 2, retain=True)
        assert reader.receive().payload == b"1"


@pytest.mark.parametrize("qos", [0, 1])
def test_a_message_over_a_real_brokers_limit_is_named_and_set_aside(conf, far_mosquitto, qos):
    port = far_mosquitto("max_packet_size 1000")
    with PahoClient(port) as reader:
        reader.subscribe("#")
        bridge = f"connection up\naddress 127.0.0.1:{port}\nrestart_timeout 1\ntopic # out {qos}"
        broker = conf.start(OPEN + bridge)
        for topic, size in [("t/1", 1), ("t/2", 5000), ("t/3", 1)]:
            publish(conf, topic, bytes(size), retain=True)
        broker.wait_for('a message of 5000 bytes on "t/2", so such messages are set aside')
        publish(conf, "t/4", "1", retain=True)
        missing = {"t/1", "t/3", "t/4"}
        while missing:
            missing.discard(reader.receive().topic)
