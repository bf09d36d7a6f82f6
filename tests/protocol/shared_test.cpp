// Shared subscriptions.
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

void publish_jobs(Client& source, int count, unsigned qos) {
  for (int i = 0; i < count; ++i) {
    source.publish({"jobs", std::to_string(i), qos});
  }
}

std::string payloads_of(const std::vector<Publish>& messages) {
  std::string all;
  for (const Publish& message : messages) {
    all += message.payload;
  }
  return all;
}

TEST_P(BothVersions, EachGroupGetsEachMessageOnceAndMembersTakeTurns) {
  Client& a = subscriber("a", "$share/workers/jobs", 1);
  Client& b = subscriber("b", "$share/workers/jobs", 1);
  Client& audit = subscriber("audit", "$share/audit/+");
  Client& plain = subscriber("plain", "jobs");
  publish_jobs(connect("source"), 6, 1);
  EXPECT_EQ((std::set{payloads_of(a.receive(3)), payloads_of(b.receive(3))}), (std::set<std::string>{"024", "135"}));
  EXPECT_EQ(payloads_of(audit.receive(6)), "012345");
  EXPECT_EQ(payloads_of(plain.receive(6)), "012345");
  expect_nothing(a);
  expect_nothing(b);
}

TEST_F(Mqtt5, AMemberGetsItsOwnQosAndIdentifierAndNoRetainedMessage) {
  covers("v5 [MQTT-4.8.2-3]");
  Client& source = connect("source");
  source.publish({.topic = "jobs", .payload = "old", .retain = true});
  Client& member = connect("member");
  member.subscribe("$share/g/jobs", 1, property("subscription", 4));
  source.publish({"jobs", "new", 2});
  member.expect("PUBLISH jobs=new q1 #1 {subscription=4}");
  member.send(Unsubscribe{{"jobs", "$share/g/jobs"}});
  member.expect("UNSUBACK #1 0x11 0x00");
  source.publish({"jobs", "later", 2});
  expect_nothing(member);
}

TEST_P(BothVersions, TheOnlineMemberGetsAll) {
  Client& away = connect_persistent({.id = "away"});
  away.subscribe("$share/g/jobs", 1);
  away.leave();
  Client& here = subscriber("here", "$share/g/jobs", 1);
  publish_jobs(connect("source"), 10, 1);
  EXPECT_EQ(payloads_of(here.receive(10)), "0123456789");
}

TEST_P(BothVersions, WithEveryMemberOfflineTheGroupQueues) {
  Client& away = connect_persistent({.id = "away"});
  away.subscribe("$share/g/jobs", 1);
  away.leave();
  publish_jobs(connect("source"), 10, 1);
  EXPECT_EQ(payloads_of(connect_persistent({.id = "away"}, "CONNACK 0x00 present").receive(10)), "0123456789");
}

TEST_P(BothVersions, ADeadMembersQos1MessagesGoToAnother) {
  Client& source = connect("source");
  Client& heir = connect("heir");
  for (const bool persistent : {false, true}) {
    Client& dying = persistent ? connect_persistent({.id = "dying"}) : connect("dying");
    dying.subscribe("$share/g/jobs", 1);
    publish_jobs(source, 5, 1);
    for (int i = 0; i < 5; ++i) {
      dying.next();
    }
    heir.subscribe("$share/g/jobs", 1);
    dying.send(puback(2));
    dying.vanish();
    EXPECT_EQ(payloads_of(heir.receive(4)), "0234");
    heir.send(Unsubscribe{{"$share/g/jobs"}});
    heir.next();
  }
}

TEST_F(Mqtt5, AQos2DeliveryStaysWithItsMember) {
  covers("v5 [MQTT-4.8.2-4] [MQTT-4.8.2-5]");
  Client& chosen = connect_persistent({.id = "chosen"});
  chosen.subscribe("$share/g/jobs", 2);
  publish_jobs(connect("source"), 1, 2);
  chosen.expect("PUBLISH jobs=0 q2 #1");
  Client& other = subscriber("other", "$share/g/jobs", 2);
  chosen.vanish();
  Client& back = connect_persistent({.id = "chosen"}, "CONNACK 0x00 present");
  back.expect("PUBLISH jobs=0 q2 #1 dup");
  back.vanish();
  connect("chosen");
  expect_nothing(other);
}

TEST_F(Mqtt5, ARefusedMessageGoesToNoOtherMember) {
  covers("v5 [MQTT-4.8.2-6]");
  Client& chosen = subscriber("chosen", "$share/g/jobs", 1);
  publish_jobs(connect("source"), 1, 1);
  chosen.expect("PUBLISH jobs=0 q1 #1");
  Client& other = subscriber("other", "$share/g/jobs", 1);
  chosen.send(puback(1, u8(0x80)));
  chosen.vanish();
  expect_nothing(other);
}

TEST_F(Mqtt5, ABusyMemberIsPassedOver) {
  Client& busy = connect({.id = "busy", .properties = property("receive_max", 1)});
  busy.subscribe("$share/g/jobs", 1);
  Client& quick = subscriber("quick", "$share/g/jobs", 1);
  publish_jobs(connect("source"), 10, 1);
  EXPECT_EQ(quick.receive(9).size(), 9);
  EXPECT_TRUE(busy.next().message);
  expect_nothing(busy);
}

}  // namespace
}  // namespace ternmq::test
