// CONNECT and CONNACK.
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

// A CONNECT whose flags and payload are free to disagree.
std::string raw_connect(int version, unsigned flags, const std::string& payload) {
  return packet(0x10, text("MQTT") + u8(version) + u8(flags) + u16(0) + (version == v5 ? u8(0) : "") + payload);
}

TEST_P(BothVersions, ConnackComesFirstAndOnce) {
  covers(
      "v3.1.1 [MQTT-3.1.4-4] [MQTT-3.2.0-1] [MQTT-3.2.2-1] [MQTT-3.1.3-5] [MQTT-3.12.4-1] [MQTT-7.0.0-2] "
      "[MQTT-7.1.1-1]");
  covers("v5 [MQTT-3.1.4-5] [MQTT-3.2.0-1] [MQTT-3.2.0-2] [MQTT-3.2.2-1] [MQTT-3.2.2-2] [MQTT-3.2.2-8] [MQTT-3.1.3-5]");
  covers("v5 [MQTT-3.12.4-1] [MQTT-4.2.0-1]");
  for (const char* id : {"a", "0123456789abcdefghijklm", "nopqrstuvwxyzABCDEFGHIJ", "KLMNOPQRSTUVWXYZ"}) {
    Client& client = open();
    client.send(encode(version, Connect{.id = id}) + pingreq());
    client.expect("CONNACK 0x00");
    client.expect("PINGRESP");
    expect_nothing(client);
  }
}

TEST_P(BothVersions, TheFirstPacketMustBeConnectAndNoOtherMay) {
  covers("v3.1.1 [MQTT-3.1.0-1] [MQTT-3.1.0-2]");
  covers("v5 [MQTT-3.1.0-1] [MQTT-3.1.0-2] [MQTT-3.14.0-1]");
  expect_refusal(pingreq(), {});
  expect_refusal("GET / HTTP/1.1\r\n\r\n", {});
  expect_violation(encode(version, Connect{.id = "again"}), "0x82");
}

TEST_F(Mqtt311, AnUnknownProtocolIsRefused) {
  covers("v3.1.1 [MQTT-3.1.2-1] [MQTT-3.1.2-2] [MQTT-3.2.2-4] [MQTT-3.2.2-5]");
  covers("v5 [MQTT-3.1.2-1] [MQTT-3.1.2-2]");
  expect_refusal(packet(0x10, text("HTTP") + u8(4) + u8(2) + u16(0) + text("a")), {});
  expect_refusal(packet(0x10, text("HTTP") + u8(5) + u8(2) + u16(0) + u8(0) + text("a")), {});
  expect_refusal(raw_connect(6, 0x02, text("a")), {"CONNACK 0x01"});
  expect_refusal(raw_connect(3, 0x02, text("a")), {"CONNACK 0x01"});
}

TEST_P(BothVersions, AMalformedConnectIsRefused) {
  covers("v3.1.1 [MQTT-3.1.2-3] [MQTT-3.1.2-9] [MQTT-3.1.2-11] [MQTT-3.1.2-13] [MQTT-3.1.2-14] [MQTT-3.1.2-15]");
  covers("v3.1.1 [MQTT-3.1.2-18] [MQTT-3.1.2-19] [MQTT-3.1.2-20] [MQTT-3.1.2-21] [MQTT-3.1.3-3] [MQTT-3.1.3-4]");
  covers("v3.1.1 [MQTT-3.1.3-10] [MQTT-3.1.3-11] [MQTT-3.1.4-1] [MQTT-3.2.2-6]");
  covers("v5 [MQTT-3.1.2-3] [MQTT-3.1.2-9] [MQTT-3.1.2-11] [MQTT-3.1.2-12] [MQTT-3.1.2-13] [MQTT-3.1.2-16]");
  covers("v5 [MQTT-3.1.2-17] [MQTT-3.1.2-18] [MQTT-3.1.2-19] [MQTT-3.1.3-3] [MQTT-3.1.3-4] [MQTT-3.1.3-11]");
  covers("v5 [MQTT-3.1.3-12] [MQTT-3.1.4-1] [MQTT-3.2.2-7] [MQTT-4.13.2-1]");
  const std::string id = text("a");
  const std::string will = (version == v5 ? u8(0) : "") + text("topic") + text("payload");
  const std::vector<std::pair<const char*, std::string>> faults{
      {"reserved flag", raw_connect(version, 0x03, id)},
      {"will flag without a will", raw_connect(version, 0x06, id)},
      {"will without its flag", raw_connect(version, 0x02, id + will)},
      {"will QoS without a will", raw_connect(version, 0x0A, id)},
      {"will QoS 3", raw_connect(version, 0x1E, id + will)},
      {"will retain without a will", raw_connect(version, 0x22, id)},
      {"user name without its flag", raw_connect(version, 0x02, id + text("user"))},
      {"user name flag without one", raw_connect(version, 0x82, id)},
      {"password without its flag", raw_connect(version, 0x82, id + text("user") + text("secret"))},
      {"password flag without one", raw_connect(version, 0xC2, id + text("user"))},
      {"no client id", raw_connect(version, 0x02, "")},
      {"client id not UTF-8", encode(version, Connect{.id = "\xFF"})},
      {"will topic not UTF-8", encode(version, Connect{.id = "a", .will = Publish{"\xFF"}})},
      {"user name not UTF-8", encode(version, Connect{.id = "a", .user = "\xFF"})},
      {"header flags", u8(0x11) + raw_connect(version, 0x02, id).substr(1)},
  };
  for (const auto& [fault, bytes] : faults) {
    SCOPED_TRACE(fault);
    expect_refusal(bytes, version == v5 ? std::vector<std::string>{"CONNACK 0x81"} : std::vector<std::string>{});
  }
}

TEST_P(BothVersions, APasswordWithoutANameIsForMqtt5Only) {
  covers("v3.1.1 [MQTT-3.1.2-22]");
  connect({.id = "a", .password = "token"}, version == v5 ? "CONNACK 0x00" : "closed");
}

TEST_P(BothVersions, PayloadFieldsAreReadInOrder) {
  covers("v3.1.1 [MQTT-3.1.3-1]");
  covers("v5 [MQTT-3.1.3-1]");
  Client& watcher = subscriber("watcher", "#");
  connect({.id = "id", .will = Publish{"topic", "payload"}, .user = "user", .password = "\xFF"}).vanish();
  watcher.expect("PUBLISH topic=payload");
}

TEST_P(BothVersions, EachEmptyClientIdGetsASessionOfItsOwn) {
  covers("v3.1.1 [MQTT-3.1.3-6]");
  covers("v5 [MQTT-3.1.3-6]");
  Client& first = subscriber("", "a");
  Client& second = connect("");
  second.publish({"a", "1"});
  first.expect("PUBLISH a=1");
  expect_nothing(second);
}

TEST_F(Mqtt311, AnEmptyClientIdNeedsACleanSession) {
  covers("v3.1.1 [MQTT-3.1.3-7] [MQTT-3.1.3-8] [MQTT-3.1.3-9]");
  expect_refusal(encode(v311, Connect{.clean = false}), {"CONNACK 0x02"});
}

TEST_F(Mqtt5, AnAssignedClientIdNamesTheSession) {
  covers("v5 [MQTT-3.1.3-7] [MQTT-3.2.2-16]");
  const auto assign = [&] {
    Client& client = open();
    client.send(Connect{.properties = property("session_expiry", 60)});
    const std::string properties = client.expect("CONNACK 0x00").properties;
    client.leave();
    return properties.substr(properties.find("assigned_id=") + 12);
  };
  const std::string id = assign();
  EXPECT_NE(assign(), id);
  connect_persistent({.id = id}, "CONNACK 0x00 present");
}

TEST_P(BothVersions, NothingAfterARefusedConnectIsHandled) {
  covers("v3.1.1 [MQTT-3.1.4-5]");
  covers("v5 [MQTT-3.1.3-8] [MQTT-3.1.4-2] [MQTT-3.1.4-6] [MQTT-3.2.2-6]");
  Client& watcher = subscriber("watcher", "#");
  expect_refusal(encode(version, Connect{.id = std::string(1025, 'x')}) + encode(version, Publish{"a", "1"}),
                 {version == v5 ? "CONNACK 0x85" : "CONNACK 0x02"});
  expect_nothing(watcher);
}

TEST_F(Mqtt5, ConnackStatesTheLimitsAndNothingUnasked) {
  covers("v5 [MQTT-3.1.2-28] [MQTT-4.12.0-6] [MQTT-3.2.2-22]");
  configure("[limits]\npacket_bytes_max = 3000000");
  Client& client = open();
  client.send(Connect{.id = "a", .keep_alive_s = 600, .properties = property("wants_response_information", 0)});
  EXPECT_EQ(client.expect("CONNACK 0x00").properties, "receive_max=1024 packet_max=3000000 alias_max=64");
}

TEST_F(Simulated, TheAnnouncedPacketSizeIsAtMostTheProtocols) {
  configure("[limits]\npacket_bytes_max = 268435456");
  Client& client = open();
  client.send(Connect{.id = "a"});
  EXPECT_TRUE(client.expect("CONNACK 0x00").properties.contains("packet_max=268435455"));
}

TEST_F(Mqtt5, ALowerMaximumQosIsAnnouncedAndHeld) {
  covers("v5 [MQTT-3.2.2-9] [MQTT-3.2.2-10] [MQTT-3.2.2-11] [MQTT-3.2.2-12]");
  configure("qos_max = 1");
  Client& client = open();
  client.send(Connect{.id = "a"});
  EXPECT_TRUE(client.expect("CONNACK 0x00").properties.contains("qos_max=1"));
  client.send(Subscribe{{{"a", 0}, {"b", 1}, {"c", 2}}});
  client.expect("SUBACK #1 0x00 0x01 0x01");
  expect_violation(encode(v5, Publish{"a", "", 2}), "0x9b");
  expect_refusal(encode(v5, Connect{.id = "b", .will = Publish{"a", "", 2}}), {"CONNACK 0x9b"});
}

TEST_F(Mqtt5, RetainCanBeSwitchedOff) {
  covers("v5 [MQTT-3.2.2-13] [MQTT-3.2.2-14]");
  configure("[server]\nretain_available = false");
  Client& client = open();
  client.send(Connect{.id = "a"});
  EXPECT_TRUE(client.expect("CONNACK 0x00").properties.contains("retain_available=0"));
  expect_violation(encode(v5, Publish{.topic = "a", .retain = true}), "0x9a");
  expect_refusal(encode(v5, Connect{.id = "b", .will = Publish{.topic = "a", .retain = true}}), {"CONNACK 0x9a"});
}

TEST_F(Mqtt5, EnhancedAuthenticationIsRefusedWithoutAnAuthPacket) {
  covers("v5 [MQTT-4.12.0-1] [MQTT-4.12.0-4] [MQTT-4.12.0-7] [MQTT-3.15.1-1]");
  expect_refusal(encode(v5, Connect{.id = "a", .properties = property("auth_method", "SCRAM-SHA-1")}),
                 {"CONNACK 0x8c"});
  expect_refusal(encode(v5, Connect{.id = "a", .properties = property("auth_data", "x")}), {"CONNACK 0x82"});
  expect_violation(packet(0xF0, u8(0x19) + u8(0)), "0x82");
  expect_violation(packet(0xF1, ""), "0x81");
}

TEST_F(Mqtt5, BadConnectPropertiesAreProtocolErrors) {
  for (const std::string& properties :
       {property("receive_max", 0), property("packet_max", 0), property("problem_information", 2),
        property("session_expiry", 1) + property("session_expiry", 1)}) {
    expect_refusal(encode(v5, Connect{.id = "a", .properties = properties}), {"CONNACK 0x82"});
  }
  expect_refusal(encode(v5, Connect{.id = "a", .properties = property("alias", 1)}), {"CONNACK 0x81"});
}

TEST_F(Mqtt311, Mqtt31IsServed) {
  version = v31;
  Client& old = connect_persistent({.id = "a-client-id-of-more-than-23-bytes"});
  old.send(u8(0x8A) + encode(v31, Subscribe{{{"a", 2}}}).substr(1));  // With DUP, which 3.1 allows.
  old.expect("SUBACK #1 0x02");
  old.publish({"a", "1", 2});
  old.expect("PUBLISH a=1 q2 #1");
  old.leave();
  // MQTT 3.1 has no session present flag.
  connect_persistent({.id = "a-client-id-of-more-than-23-bytes"}).expect("PUBLISH a=1 q2 #1 dup");
  expect_refusal(encode(v31, Connect{}), {"CONNACK 0x02"});
}

TEST_F(Mqtt311, AMosquittoBridgeKeepsRetainFlagsAndGetsNoEcho) {
  Client& local = connect("local");
  for (const int level : {0x83, 0x84}) {
    Client& bridge = open();
    bridge.send(encode(level, Connect{.id = "bridge"}));
    bridge.expect("CONNACK 0x00");
    bridge.subscribe("site/#");
    bridge.publish({"site/own", "1"});
    local.publish({.topic = "site/state", .retain = true});
    bridge.expect("PUBLISH site/state= retain");
    expect_nothing(bridge);
    bridge.leave();
  }
}

TEST_P(BothVersions, SegmentBoundariesMakeNoDifference) {
  connect("earlier").publish({.topic = "a/old", .payload = "kept", .retain = true});
  const std::string conversation = encode(version, Connect{.id = "a"}) + encode(version, Subscribe{{{"a/+", 0}}}) +
                                   encode(version, Publish{"a/new", "live"});
  for (const std::size_t segment : {conversation.size(), std::size_t{1}}) {
    Client& client = open();
    for (std::size_t at = 0; at < conversation.size(); at += segment) {
      client.send(conversation.substr(at, segment));
      settle();
    }
    for (const char* summary : {"CONNACK 0x00", "SUBACK #1 0x00", "PUBLISH a/old=kept retain", "PUBLISH a/new=live"}) {
      client.expect(summary);
    }
    client.leave();
  }
}

TEST_P(BothVersions, ABatterySensorsMessageArrivesAndItsWillDoesNot) {
  Client& watcher = subscriber("watcher", "#");
  for (int sensor = 0; sensor < 8; ++sensor) {
    const Connect hello{.id = "sensor" + std::to_string(sensor), .will = Publish{"will", "gone"}};
    target->open()->write(encode(version, hello) + encode(version, Publish{"reading", "7"}) + disconnect());
    watcher.expect("PUBLISH reading=7");
  }
  expect_nothing(watcher);
}

}  // namespace
}  // namespace ternmq::test
