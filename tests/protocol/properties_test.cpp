// What MQTT 5 adds to a message: properties, aliases, size limits and expiry.
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

using broker::DropReason;

TEST_F(Mqtt5, PropertiesTravelUnaltered) {
  covers("v5 [MQTT-3.3.2-4] [MQTT-3.3.2-15] [MQTT-3.3.2-16] [MQTT-3.3.2-17] [MQTT-3.3.2-18] [MQTT-3.3.2-20]");
  const std::string properties = property("format", 1) + property("user", "z:1") + property("alias", 3) +
                                 property("response_topic", "reply/here") + property("correlation", "\xFF") +
                                 property("user", "a:2") + property("user", "z:1") +
                                 property("content_type", "text/csv");
  const std::string shown =
      "{format=1 user=z:1 response_topic=reply/here correlation=\xFF user=a:2 user=z:1 content_type=text/csv}";
  Client& live = subscriber("live", "ask");
  version = v311;
  Client& old = subscriber("old", "ask");
  version = v5;
  connect("asker").publish({.topic = "ask", .payload = "?", .retain = true, .properties = properties});
  live.expect("PUBLISH ask=? " + shown);
  old.expect("PUBLISH ask=?");
  subscriber("late", "ask").expect("PUBLISH ask=? retain " + shown);
  old.publish({"ask", "from 3.1.1"});
  live.expect("PUBLISH ask=from 3.1.1");
}

TEST_F(Mqtt5, AClientsAliasesLastForOneConnection) {
  covers("v5 [MQTT-3.3.2-7] [MQTT-3.3.2-8] [MQTT-3.3.2-9] [MQTT-3.3.2-12] [MQTT-3.2.2-17]");
  configure("topic_aliases_max = 2");
  const auto aliased = [](const char* topic, unsigned alias) {
    return Publish{.topic = topic, .properties = property("alias", alias)};
  };
  Client& reader = subscriber("reader", "#");
  Client& source = connect_persistent({.id = "source"});
  for (const auto& [topic, alias, meant] :
       {std::tuple{"a", 1U, "a"}, {"b", 2U, "b"}, {"", 1U, "a"}, {"c", 1U, "c"}, {"", 1U, "c"}, {"", 2U, "b"}}) {
    source.send(aliased(topic, alias));
    reader.expect("PUBLISH " + std::string(meant) + "=");
  }
  source.leave();
  Client& again = connect_persistent({.id = "source"}, "CONNACK 0x00 present");
  again.send(aliased("", 1));
  again.expect_closed_for("0x82");
  expect_violation(encode(v5, aliased("a", 0)), "0x94");
  expect_violation(encode(v5, aliased("a", 3)), "0x94");
}

TEST_F(Mqtt5, WithNoAliasMaximumAClientMayUseNone) {
  covers("v5 [MQTT-3.2.2-18]");
  configure("topic_aliases_max = 0");
  expect_violation(encode(v5, Publish{.topic = "a", .properties = property("alias", 1)}), "0x94");
}

TEST_F(Mqtt5, TheServersAliasesStayWithinTheClientsMaximum) {
  covers("v5 [MQTT-3.1.2-26] [MQTT-3.1.2-27] [MQTT-3.3.2-11]");
  Client& none = subscriber("none", "#");
  Client& one = connect_persistent({.id = "one", .properties = property("alias_max", 1)});
  one.subscribe("#", 1);
  Client& source = connect("source");
  for (const auto& [topic, summary] :
       {std::pair{"a", "PUBLISH a= {alias=1}"}, {"b", "PUBLISH b="}, {"a", "PUBLISH = {alias=1}"}}) {
    source.publish({topic});
    one.expect(summary);
    none.expect("PUBLISH " + std::string(topic) + "=");
  }
  source.publish({"a", "", 1});
  one.expect("PUBLISH = q1 #1 {alias=1}");
  one.vanish();
  connect_persistent({.id = "one"}, "CONNACK 0x00 present").expect("PUBLISH a= q1 #1 dup");
}

TEST_F(Mqtt5, AMessageTooLargeForAClientCountsAsSent) {
  covers("v5 [MQTT-3.1.2-24] [MQTT-3.1.2-25]");
  Client& small = connect({.id = "small", .properties = property("packet_max", 30) + property("receive_max", 1)});
  small.subscribe("a", 1);
  Client& large = subscriber("large", "a");
  Client& source = connect("source");
  source.publish({"a", std::string(25, 'x'), 0});
  source.publish({"a", std::string(23, 'x'), 1});
  source.publish({"a", std::string(22, 'x'), 1});
  EXPECT_EQ(small.next().size, 30);
  EXPECT_EQ(large.receive(3).size(), 3);
  expect_nothing(small);
}

TEST_F(Mqtt5, AClientThatCannotTakeAConnackEvictsNobody) {
  Client& first = connect("a");
  connect({.id = "a", .properties = property("packet_max", 5)}, "CONNACK 0x95");
  expect_nothing(first);
}

TEST_F(Simulated, QueuedMessagesExpireAndTheRestCountDown) {
  covers("v5 [MQTT-3.3.2-5] [MQTT-3.3.2-6]");
  Client& reader = connect_persistent({.id = "reader"});
  reader.subscribe("a", 1);
  Client& source = connect("source");
  source.publish({.topic = "a", .payload = "live", .properties = property("expiry", 30)});
  reader.expect("PUBLISH a=live {expiry=30}");
  reader.leave();
  source.publish({.topic = "a", .payload = "short", .qos = 1, .properties = property("expiry", 10)});
  source.publish({.topic = "a", .payload = "long", .qos = 1, .properties = property("expiry", 100)});
  simulator->advance(11s);
  EXPECT_EQ(simulator->drops(DropReason::expired), 1);
  Client& back = connect_persistent({.id = "reader"}, "CONNACK 0x00 present");
  back.expect("PUBLISH a=long q1 #1 {expiry=89}");
  expect_nothing(back);
}

TEST_F(Simulated, AQos2ExchangeThatHasBegunDoesNotExpire) {
  covers("v5 [MQTT-4.3.3-7] [MQTT-4.3.3-13]");
  Client& reader = connect_persistent({.id = "reader"});
  reader.subscribe("a", 2);
  Client& source = connect("source");
  source.send(Publish{.topic = "a", .qos = 2, .properties = property("expiry", 5)});
  source.expect("PUBREC #1");
  reader.expect("PUBLISH a= q2 #1 {expiry=5}");
  reader.vanish();
  simulator->advance(60s);
  source.send(pubrel(1));
  source.expect("PUBCOMP #1");
  connect_persistent({.id = "reader"}, "CONNACK 0x00 present").expect("PUBLISH a= q2 #1 dup {expiry=0}");
}

TEST_F(Simulated, APayloadOverTheLimitIsRefusedAndItsClientStays) {
  configure("[limits]\npayload_bytes_max = 3");
  Client& client = subscriber("a", "a");
  client.send(Publish{"a", "1234", 1});
  client.expect("PUBACK #1 0x83");
  client.publish({"a", "123"});
  client.expect("PUBLISH a=123");
  EXPECT_EQ(simulator->drops(DropReason::payload_too_large), 1);
}

}  // namespace
}  // namespace ternmq::test
