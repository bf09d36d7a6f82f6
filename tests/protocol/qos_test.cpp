// The QoS flows, redelivery, order and flow control.
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

TEST_P(BothVersions, EachQosHasItsAnswer) {
  covers("v3.1.1 [MQTT-2.3.1-5] [MQTT-2.3.1-6] [MQTT-3.3.4-1] [MQTT-4.3.1-1] [MQTT-4.5.0-1]");
  covers(
      "v5 [MQTT-2.2.1-2] [MQTT-2.2.1-5] [MQTT-3.3.4-1] [MQTT-4.3.1-1] [MQTT-4.3.2-4] [MQTT-4.3.3-8] [MQTT-4.3.3-11]");
  covers("v5 [MQTT-4.5.0-1]");
  Client& billing = subscriber("billing", "kwh");
  Client& meter = connect("meter");
  meter.send(Publish{"kwh", "0"});
  meter.send(Publish{"kwh", "1", 1, 300});
  meter.send(Publish{"kwh", "2", 2, 301});
  meter.expect("PUBACK #300");
  meter.expect("PUBREC #301");
  meter.send(pubrel(301));
  meter.expect("PUBCOMP #301");
  for (const char* summary : {"PUBLISH kwh=0", "PUBLISH kwh=1", "PUBLISH kwh=2"}) {
    billing.expect(summary);
  }
  expect_nothing(meter);
}

TEST_P(BothVersions, DeliveryUsesTheLowerOfTheTwoQos) {
  covers("v3.1.1 [MQTT-3.8.4-6]");
  covers("v5 [MQTT-3.8.4-8]");
  Client& meter = connect("meter");
  Client& billing = connect("billing");
  for (unsigned granted = 0; granted <= 2; ++granted) {
    billing.subscribe("kwh", granted);
    for (unsigned published = 0; published <= 2; ++published) {
      meter.publish({"kwh", "42", published});
      EXPECT_EQ(billing.receive(1).at(0).qos, std::min(granted, published));
    }
  }
}

TEST_P(BothVersions, AnAcknowledgedQos1IdentifierNamesANewMessage) {
  covers("v3.1.1 [MQTT-4.3.2-2] [MQTT-3.3.1-3]");
  covers("v5 [MQTT-4.3.2-5] [MQTT-3.3.1-3] [MQTT-4.3.2-2]");
  Client& billing = subscriber("billing", "kwh", 1);
  Client& meter = connect("meter");
  meter.publish({"kwh", "42", 1, 7});
  meter.publish({.topic = "kwh", .payload = "42", .qos = 1, .id = 7, .dup = true});
  billing.expect("PUBLISH kwh=42 q1 #1");
  billing.expect("PUBLISH kwh=42 q1 #2");
}

TEST_P(BothVersions, RepeatedQos2PublishIsDeliveredOnce) {
  covers("v3.1.1 [MQTT-4.3.3-2]");
  covers("v5 [MQTT-4.3.3-10] [MQTT-4.3.3-12]");
  Client& billing = subscriber("billing", "kwh");
  Client& meter = connect_persistent({.id = "meter"});
  meter.send(Publish{"kwh", "42", 2, 7});
  meter.expect("PUBREC #7");
  meter.vanish();
  Client& again = connect_persistent({.id = "meter"}, "CONNACK 0x00 present");
  again.publish({.topic = "kwh", .payload = "42", .qos = 2, .id = 7, .dup = true});
  billing.expect("PUBLISH kwh=42");
  expect_nothing(billing);
  again.publish({"kwh", "43", 2, 7});
  billing.expect("PUBLISH kwh=43");
}

TEST_P(BothVersions, ARepeatedQos2RequestToTheBrokerIsAnsweredOnce) {
  for (const char* const topic : {"$ternmq/console", "$ternmq/manage", "$ternmq/telemetry"}) {
    Client& client = connect("asker");
    Publish request{topic, "status", 2, 7};
    client.send(request);
    client.expect("PUBREC #7");
    EXPECT_TRUE(client.next().message.has_value());
    request.dup = true;
    client.send(request);
    client.expect("PUBREC #7");
    client.send(pubrel(7));
    client.expect("PUBCOMP #7");
  }
}

TEST_P(BothVersions, WhatIsUnacknowledgedIsSentAgainOnReconnectOnly) {
  covers("v3.1.1 [MQTT-2.3.1-4] [MQTT-3.3.1-1] [MQTT-4.3.2-1] [MQTT-4.3.3-1] [MQTT-4.4.0-1]");
  covers("v5 [MQTT-2.2.1-4] [MQTT-3.3.1-1] [MQTT-4.3.2-1] [MQTT-4.3.2-3] [MQTT-4.3.3-1] [MQTT-4.3.3-2] [MQTT-4.3.3-3]");
  covers("v5 [MQTT-4.3.3-4] [MQTT-4.3.3-5] [MQTT-4.3.3-6] [MQTT-4.4.0-1]");
  Client& first = connect_persistent({.id = "billing"});
  first.subscribe("kwh", 2);
  Client& meter = connect("meter");
  for (const auto& [payload, qos] : {std::pair{"a", 2U}, {"b", 1U}, {"c", 1U}, {"d", 2U}}) {
    meter.publish({"kwh", payload, qos});
  }
  for (const char* summary :
       {"PUBLISH kwh=a q2 #1", "PUBLISH kwh=b q1 #2", "PUBLISH kwh=c q1 #3", "PUBLISH kwh=d q2 #4"}) {
    first.expect(summary);
  }
  first.send(pubrec(1) + puback(3));
  first.expect("PUBREL #1");
  expect_nothing(first);
  first.vanish();

  Client& second = connect_persistent({.id = "billing"}, "CONNACK 0x00 present");
  for (const char* summary : {"PUBREL #1", "PUBLISH kwh=b q1 #2 dup", "PUBLISH kwh=d q2 #4 dup"}) {
    second.expect(summary);
  }
  second.send(pubcomp(1) + puback(2) + pubrec(4));
  second.expect("PUBREL #4");
  second.send(pubcomp(4));
  second.leave();
  expect_nothing(connect_persistent({.id = "billing"}, "CONNACK 0x00 present"));
}

TEST_P(BothVersions, OnePublishersOrderHolds) {
  covers("v3.1.1 [MQTT-4.6.0-5] [MQTT-4.6.0-6]");
  covers("v5 [MQTT-4.6.0-5] [MQTT-4.6.0-6]");
  const std::vector readers{&subscriber("a", "n/#", 2), &subscriber("b", "n/+", 1), &subscriber("c", "#", 0)};
  Client& counter = connect("counter");
  constexpr unsigned count = 900;
  std::string burst;
  for (unsigned i = 1; i <= count; ++i) {
    burst += encode(version, Publish{"n/" + std::to_string(i % 5), std::to_string(i), i % 3, i, i % 7 == 0});
  }
  counter.send(burst);
  for (Client* const reader : readers) {
    const std::vector<Publish> messages = reader->receive(count);
    ASSERT_EQ(messages.size(), count);
    for (unsigned i = 0; i < count; ++i) {
      ASSERT_EQ(messages[i].payload, std::to_string(i + 1));
    }
  }
  for (unsigned i = 1; i <= count; ++i) {  // The acknowledgements of retained messages keep their place too.
    if (i % 3 != 0) {
      ASSERT_EQ(counter.next().id, i);
    }
  }
}

TEST_F(Mqtt5, AFailureCodeFromTheClientEndsTheDelivery) {
  covers("v5 [MQTT-4.4.0-2]");
  Client& billing = connect_persistent({.id = "billing"});
  billing.subscribe("kwh", 2);
  Client& meter = connect("meter");
  meter.publish({"kwh", "a", 1});
  meter.publish({"kwh", "b", 2});
  billing.expect("PUBLISH kwh=a q1 #1");
  billing.expect("PUBLISH kwh=b q2 #2");
  billing.send(puback(1, u8(0x80)) + pubrec(2, u8(0x80)));
  expect_nothing(billing);
  billing.leave();
  expect_nothing(connect_persistent({.id = "billing"}, "CONNACK 0x00 present"));
}

TEST_F(Mqtt5, AQos2MessageThatCannotBeSentAgainIsReleased) {
  Client& billing = connect_persistent({.id = "billing"});
  billing.subscribe("kwh", 2);
  connect("meter").publish({"kwh", std::string(200, 'x'), 2});
  EXPECT_EQ(billing.next().id, 1);
  billing.vanish();

  Client& smaller =
      connect_persistent({.id = "billing", .properties = property("packet_max", 100)}, "CONNACK 0x00 present");
  smaller.expect("PUBREL #1");
  smaller.send(pubcomp(1));
  smaller.leave();
  expect_nothing(connect_persistent({.id = "billing"}, "CONNACK 0x00 present"));
}

TEST_F(Mqtt5, AcknowledgementsCarryAReasonCodeAndNoProperty) {
  covers(
      "v5 [MQTT-3.1.2-29] [MQTT-3.4.2-1] [MQTT-3.4.2-2] [MQTT-3.4.2-3] [MQTT-3.5.2-1] [MQTT-3.5.2-2] [MQTT-3.5.2-3]");
  covers("v5 [MQTT-3.6.2-1] [MQTT-3.6.2-2] [MQTT-3.6.2-3] [MQTT-3.7.2-1] [MQTT-3.7.2-2] [MQTT-3.7.2-3] [MQTT-3.9.2-1]");
  covers("v5 [MQTT-3.9.2-2] [MQTT-3.11.2-1] [MQTT-3.11.2-2] [MQTT-4.3.3-9]");
  Client& billing = subscriber("billing", "kwh");
  Client& client = connect({.id = "a", .properties = property("packet_max", 16) + property("problem_information", 0)});
  const std::vector<std::pair<std::string, const char*>> exchanges{
      {encode(v5, Publish{"nobody", "", 1}), "PUBACK #1 0x10"},
      {encode(v5, Publish{"$forbidden", "", 1}), "PUBACK #1 0x87"},
      {encode(v5, Publish{"$forbidden", "", 2, 9}), "PUBREC #9 0x87"},
      {pubrel(9), "PUBCOMP #9 0x92"},
      {pubrec(8), "PUBREL #8 0x92"},
      {encode(v5, Subscribe{{{"$forbidden", 0}}}), "SUBACK #1 0x87"},
      {encode(v5, Unsubscribe{{"absent"}}), "UNSUBACK #1 0x11"},
      {encode(v5, Publish{"$forbidden", "", 2, 9}), "PUBREC #9 0x87"},
      {encode(v5, Publish{"kwh", "42", 2, 9}), "PUBREC #9"},
  };
  for (const auto& [request, answer] : exchanges) {
    client.send(request);
    client.expect(answer);
  }
  billing.expect("PUBLISH kwh=42");
}

TEST_F(Mqtt311, AForbiddenPublishIsAcknowledgedAndGoesNowhere) {
  covers("v3.1.1 [MQTT-3.3.5-2]");
  configure("[[rule]]\neffect = \"deny\"\npublish = [\"locked\"]");
  Client& watcher = subscriber("watcher", "#");
  Client& client = connect("a");
  client.publish({"locked", "1", 1});
  client.publish({.topic = "locked", .payload = "2", .qos = 2, .retain = true});
  watcher.subscribe("locked");
  expect_nothing(watcher);
}

TEST_P(BothVersions, TheWrongKindOfAcknowledgementIsAViolation) {
  Client& client = subscriber("a", "a", 2);
  client.publish({"a", "1", 2});
  client.expect("PUBLISH a=1 q2 #1");
  client.send(puback(1));
  client.expect_closed_for("0x82");
}

TEST_F(Mqtt5, TheClientsReceiveMaximumHolds) {
  covers("v5 [MQTT-3.3.4-9] [MQTT-3.3.4-10] [MQTT-4.9.0-1] [MQTT-4.9.0-2] [MQTT-4.9.0-3]");
  Client& billing = connect_persistent({.id = "billing", .properties = property("receive_max", 2)});
  billing.subscribe("kwh", 2);
  Client& meter = connect("meter");
  for (const char* payload : {"a", "b", "c", "d"}) {
    meter.publish({"kwh", payload, 2});
  }
  billing.expect("PUBLISH kwh=a q2 #1");
  billing.expect("PUBLISH kwh=b q2 #2");
  billing.publish({"other", "", 2});
  billing.send(pubrec(1));
  billing.expect("PUBREL #1");
  expect_nothing(billing);
  billing.send(pubcomp(1));
  billing.expect("PUBLISH kwh=c q2 #3");
  billing.send(pubrec(3));
  billing.vanish();

  Client& narrower =
      connect_persistent({.id = "billing", .properties = property("receive_max", 1)}, "CONNACK 0x00 present");
  narrower.expect("PUBREL #3");
  narrower.expect("PUBLISH kwh=b q2 #2 dup");
  narrower.send(pubcomp(3));
  expect_nothing(narrower);
  narrower.send(pubrec(2) + pubcomp(2));
  narrower.expect("PUBREL #2");
  narrower.expect("PUBLISH kwh=d q2 #4");
}

TEST_F(Mqtt5, TheServersReceiveMaximumHolds) {
  covers("v5 [MQTT-3.3.4-7]");
  configure("[limits]\nreceive_max = 2");
  Client& client = connect("a");
  for (unsigned id = 1; id <= 3; ++id) {
    client.send(Publish{"a", "", 2, id});
  }
  client.expect("PUBREC #1");
  client.expect("PUBREC #2");
  client.expect_closed_for("0x93");
}

TEST_F(Simulated, AnIdentifierInFlightIsSkippedWhenTheyWrap) {
  Client& billing = subscriber("billing", "kwh", 1);
  Client& meter = connect("meter");
  meter.publish({"kwh", "never acknowledged", 1});
  billing.expect("PUBLISH kwh=never acknowledged q1 #1");
  std::string burst;
  for (unsigned id = 1; id <= 1000; ++id) {
    burst += encode(v5, Publish{"kwh", "", 1, id});
  }
  for (int round = 0; round < 66; ++round) {
    meter.send(burst);
    const std::vector<Publish> messages = billing.receive(1000);
    ASSERT_EQ(messages.size(), 1000);
    ASSERT_EQ(std::ranges::count(messages, 1U, &Publish::id), 0);
    meter.receive(1);
  }
}

}  // namespace
}  // namespace ternmq::test
