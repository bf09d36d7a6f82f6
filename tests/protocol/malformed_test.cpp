// A bad packet closes its own connection, with its reason, and harms no other.
#include "mqtt/topic.hpp"
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

using namespace std::string_literals;

TEST_P(BothVersions, StringsMustBeCleanUtf8) {
  covers(
      "v3.1.1 [MQTT-1.5.3-1] [MQTT-1.5.3-2] [MQTT-3.3.2-1] [MQTT-3.8.3-1] [MQTT-3.10.3-1] [MQTT-4.7.3-2] "
      "[MQTT-4.8.0-1]");
  covers(
      "v5 [MQTT-1.5.4-1] [MQTT-1.5.4-2] [MQTT-3.3.2-1] [MQTT-3.8.3-1] [MQTT-3.10.3-1] [MQTT-4.7.3-2] [MQTT-4.13.1-1]");
  covers("v5 [MQTT-3.14.2-1] [MQTT-3.14.4-1] [MQTT-3.14.4-2]");
  Client& bystander = subscriber("bystander", "#");
  for (const std::string& bad : {"\xFF"s, "\xED\xA0\x80"s, "\xC0\x80"s, "a\0b"s, "\xE2\x82"s, "a\nb"s}) {
    expect_violation(encode(version, Publish{bad}), "0x81");
    expect_violation(encode(version, Subscribe{{{bad, 0}}}), "0x81");
    expect_violation(encode(version, Unsubscribe{{bad}}), "0x81");
  }
  expect_nothing(bystander);
}

TEST_P(BothVersions, ReservedFlagsAreChecked) {
  covers("v3.1.1 [MQTT-2.2.2-1] [MQTT-2.2.2-2] [MQTT-3.6.1-1] [MQTT-3.8.1-1] [MQTT-3.10.1-1] [MQTT-3.14.1-1]");
  covers("v5 [MQTT-2.1.3-1] [MQTT-3.6.1-1] [MQTT-3.8.1-1] [MQTT-3.10.1-1] [MQTT-3.14.1-1]");
  for (const std::string& good : {puback(1), pubrec(1), pubrel(1), pubcomp(1), encode(version, Subscribe{{{"a", 0}}}),
                                  encode(version, Unsubscribe{{"a"}}), pingreq(), disconnect()}) {
    for (const unsigned bit : {1U, 2U, 4U, 8U}) {
      expect_violation(u8(good[0] ^ bit) + good.substr(1), "0x81");
    }
  }
}

TEST_P(BothVersions, PublishFlagsAreChecked) {
  covers("v3.1.1 [MQTT-3.3.1-2] [MQTT-3.3.1-4]");
  covers("v5 [MQTT-3.3.1-2] [MQTT-3.3.1-4]");
  expect_violation(encode(version, Publish{.topic = "a", .qos = 3}), "0x81");
  expect_violation(encode(version, Publish{.topic = "a", .dup = true}), "0x81");
}

TEST_P(BothVersions, PacketIdentifiersAreNeverZero) {
  covers("v3.1.1 [MQTT-2.3.1-1]");
  covers("v5 [MQTT-2.2.1-3]");
  expect_violation(encode(version, Publish{.topic = "a", .qos = 1, .id = 0}), "0x82");
  expect_violation(encode(version, Subscribe{{{"a", 0}}, 0}), "0x82");
  expect_violation(encode(version, Unsubscribe{{"a"}, 0}), "0x82");
}

TEST_P(BothVersions, TopicNamesAndFiltersFollowTheirRules) {
  covers("v3.1.1 [MQTT-3.3.2-2] [MQTT-4.7.1-1] [MQTT-4.7.1-2] [MQTT-4.7.1-3] [MQTT-4.7.3-1]");
  covers("v5 [MQTT-3.3.2-2] [MQTT-4.7.0-1] [MQTT-4.7.1-1] [MQTT-4.7.1-2] [MQTT-4.7.3-1] [MQTT-4.8.2-1] [MQTT-4.8.2-2]");
  expect_violation(encode(version, Publish{"a/+"}), "0x90");
  expect_violation(encode(version, Publish{"a#"}), "0x90");
  expect_violation(encode(version, Publish{""}), "0x82");
  for (const char* filter : {"", "a#", "#/a", "a/#/", "a+", "+a/b", "$share/", "$share//a", "$share/g", "$share/g/",
                             "$share/+/a", "$share/g#/a"}) {
    SCOPED_TRACE(filter);
    expect_violation(encode(version, Subscribe{{{filter, 0}}}), "0x81");
  }
}

TEST_P(BothVersions, SubscribeAndUnsubscribeNeedFiltersAndValidOptions) {
  covers("v3.1.1 [MQTT-3.8.3-3] [MQTT-3.8.3-4] [MQTT-3.10.3-2]");
  covers("v5 [MQTT-3.8.3-2] [MQTT-3.8.3-5] [MQTT-3.10.3-2]");
  expect_violation(encode(version, Subscribe{}), "0x82");
  expect_violation(encode(version, Unsubscribe{}), "0x82");
  expect_violation(encode(version, Subscribe{{{"a", 3}}}), "0x82");
  expect_violation(encode(version, Subscribe{{{"a", 0x30}}}), "0x82");
  expect_violation(encode(version, Subscribe{{{"a", version == v5 ? 0x40 : no_local}}}), "0x81");
}

TEST_P(BothVersions, LengthsMustAddUp) {
  expect_violation(u8(0x30) + "\xFF\xFF\xFF\xFF\x01", "0x81");
  expect_violation(packet(0x30, u16(9) + "short"), "0x81");
  expect_violation(packet(0xC0, "x"), "0x81");
  expect_violation(packet(0x40, u8(1)), "0x81");
}

TEST_P(BothVersions, AClientMayNotSendAServersPackets) {
  expect_violation(packet(0x00, ""), "0x81");
  for (const unsigned first_byte : {0x20, 0x90, 0xB0, 0xD0}) {
    expect_violation(packet(first_byte, u16(1)), "0x82");
  }
}

TEST_P(BothVersions, OnlyMqtt5ForbidsAPaddedLength) {
  covers("v5 [MQTT-1.5.5-1]");
  Client& client = connect("a");
  client.send(u8(0xC0) + u8(0x80) + u8(0));
  client.expect(version == v5 ? "DISCONNECT 0x81" : "PINGRESP");
}

TEST_F(Mqtt5, PropertiesAreChecked) {
  covers(
      "v5 [MQTT-1.5.7-1] [MQTT-2.2.2-1] [MQTT-3.3.2-13] [MQTT-3.3.2-14] [MQTT-3.3.2-19] [MQTT-3.3.4-6] [MQTT-3.8.3-4]");
  const auto with = [](const std::string& properties) {
    return encode(v5, Publish{.topic = "a", .properties = properties});
  };
  expect_violation(packet(0x30, text("a")), "0x81");
  expect_violation(with(property("user", "\xFF:value")), "0x81");
  expect_violation(with(property("user", "name:\xFF")), "0x81");
  expect_violation(with(property("response_topic", "\xFF")), "0x81");
  expect_violation(with(property("content_type", "\xFF")), "0x81");
  expect_violation(with(property("session_expiry", 1)), "0x81");
  expect_violation(with(u8(0x7F)), "0x81");
  expect_violation(with(property("response_topic", "a/#")), "0x82");
  expect_violation(with(property("subscription", 1)), "0x82");
  expect_violation(with(property("format", 2)), "0x82");
  expect_violation(with(property("expiry", 1) + property("expiry", 1)), "0x82");
  expect_violation(encode(v5, Subscribe{{{"a", 0}}, 1, property("subscription", 0)}), "0x82");
  expect_violation(encode(v5, Subscribe{{{"$share/g/a", no_local}}}), "0x82");
}

TEST_F(Mqtt5, AnAcknowledgementNeedsOneOfItsOwnReasonCodes) {
  expect_violation(puback(1, u8(0x92)), "0x82");
  expect_violation(packet(0x62, u16(1) + u8(0x10)), "0x82");
}

TEST_F(Mqtt5, TheReasonIsGivenInWordsIfItFits) {
  covers("v5 [MQTT-3.14.2-2] [MQTT-3.14.2-3] [MQTT-3.14.2-4] [MQTT-3.2.2-19] [MQTT-3.2.2-20]");
  Client& roomy = connect("roomy");
  roomy.send(Publish{"a/#"});
  EXPECT_EQ(roomy.expect("DISCONNECT 0x90").properties, "reason=a topic name has a wildcard");
  Client& tight = connect({.id = "tight", .properties = property("packet_max", 20)});
  tight.send(Publish{"a/#"});
  EXPECT_EQ(tight.expect("DISCONNECT 0x90").properties, "");
  Client& refused = open();
  refused.send(Connect{.id = "a", .properties = property("packet_max", 20) + property("auth_method", "x")});
  EXPECT_EQ(refused.expect("CONNACK 0x8c").properties, "");
}

TEST_P(BothVersions, AnOversizedPacketIsRefusedByItsHeader) {
  covers("v5 [MQTT-3.2.2-15]");
  configure("[limits]\npacket_bytes_max = 100");
  Client& client = subscriber("a", "a");
  const Publish largest{"a", std::string(version == v5 ? 94 : 95, 'x')};
  client.publish(largest);
  EXPECT_EQ(client.next().size, 100);
  expect_violation(u8(0x30) + varint(99), "0x95");
}

// Filters also come from files and commands, where no length field bounds them.
TEST(TopicFilter, MustFitAPacket) {
  EXPECT_EQ(mqtt::check_topic_filter(std::string(UINT16_MAX, 'a')), nullptr);
  EXPECT_EQ(mqtt::check_topic_filter(std::string(UINT16_MAX + 1, 'a')), &mqtt::violation::bad_filter);
}

TEST_P(BothVersions, TopicDepthHasALimit) {
  configure("[limits]\ntopic_levels_max = 3");
  Client& client = connect("a");
  client.send(Subscribe{{{"a/b/c/d", 0}, {"$share/g/a/b/c", 0}}});
  client.expect(version == v5 ? "SUBACK #1 0x8f 0x00" : "SUBACK #1 0x80 0x00");
  expect_violation(encode(version, Publish{"///"}), "0x90");
  connect({.id = "b", .will = Publish{"a/b/c/d"}}, version == v5 ? "CONNACK 0x90" : "closed");
}

}  // namespace
}  // namespace ternmq::test
