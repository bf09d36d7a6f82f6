// SUBSCRIBE, UNSUBSCRIBE, matching and subscription options.
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

TEST_P(BothVersions, SubackAnswersEachFilterInOrder) {
  covers(
      "v3.1.1 [MQTT-2.3.1-7] [MQTT-3.8.4-1] [MQTT-3.8.4-2] [MQTT-3.8.4-4] [MQTT-3.8.4-5] [MQTT-3.9.3-1] "
      "[MQTT-3.9.3-2]");
  covers("v5 [MQTT-2.2.1-6] [MQTT-3.8.4-1] [MQTT-3.8.4-2] [MQTT-3.8.4-5] [MQTT-3.8.4-6] [MQTT-3.8.4-7] [MQTT-3.9.3-1]");
  covers("v5 [MQTT-3.9.3-2]");
  Client& client = connect("a");
  client.send(Subscribe{{{"a", 2}, {"$forbidden", 1}, {"b", 0}, {"a", 1}}, 513});
  client.expect(version == v5 ? "SUBACK #513 0x02 0x87 0x00 0x01" : "SUBACK #513 0x02 0x80 0x00 0x01");
  client.publish({"a", "1", 2});
  client.expect("PUBLISH a=1 q1 #1");
}

TEST_P(BothVersions, FiltersMatchAsTheStandardSays) {
  covers("v3.1.1 [MQTT-1.5.3-3] [MQTT-3.3.2-3] [MQTT-3.8.3-2] [MQTT-4.7.2-1] [MQTT-4.7.3-4]");
  covers("v5 [MQTT-1.5.4-3] [MQTT-3.3.2-3] [MQTT-4.7.2-1] [MQTT-4.7.3-4]");
  const std::string marked = "\xEF\xBB\xBFsport";
  const std::vector<std::string> topics{"sport", "sport/", "sport/tennis", "sport/tennis/1", "/sport",
                                        "Sport", marked,   "$app/x",       "caf\u00E9",      "cafe\u0301"};
  const std::vector<std::pair<std::string, std::vector<std::string>>> expectations{
      {"sport", {"sport"}},
      {marked, {marked}},
      {"sport/#", {"sport", "sport/", "sport/tennis", "sport/tennis/1"}},
      {"sport/+", {"sport/", "sport/tennis"}},
      {"+/+", {"sport/", "sport/tennis", "/sport"}},
      {"/+", {"/sport"}},
      {"+/x", {}},
      {"$app/+", {"$app/x"}},
      {"caf\u00E9", {"caf\u00E9"}},
      {"#",
       {"sport", "sport/", "sport/tennis", "sport/tennis/1", "/sport", "Sport", marked, "caf\u00E9", "cafe\u0301"}},
  };
  Client& source = connect("source");
  for (const auto& [filter, matches] : expectations) {
    SCOPED_TRACE(filter);
    Client& reader = subscriber("reader", filter);
    for (const std::string& topic : topics) {
      source.publish({topic});
    }
    for (const std::string& topic : matches) {
      reader.expect("PUBLISH " + topic + "=");
    }
    expect_nothing(reader);
    reader.leave();
  }
}

TEST_P(BothVersions, TheLongestTopicWorks) {
  covers("v3.1.1 [MQTT-4.7.3-3]");
  covers("v5 [MQTT-4.7.3-3]");
  const std::string topic(65'535, 't');
  Client& reader = subscriber("reader", topic);
  connect("source").publish({topic});
  EXPECT_EQ(reader.receive(1).at(0).topic, topic);
}

TEST_P(BothVersions, SubscribingAgainReplacesAndLosesNothing) {
  covers("v3.1.1 [MQTT-3.8.4-3]");
  covers("v5 [MQTT-3.8.4-3] [MQTT-3.8.4-4]");
  Client& source = connect("source");
  source.publish({"a/state", "on", 1, 1, true});
  Client& reader = subscriber("reader", "a/#", 0);
  reader.expect("PUBLISH a/state=on retain");
  source.send(Publish{"a/event", "racing"});
  reader.subscribe("a/#", 1);
  const std::set<std::string> got{reader.next().summary, reader.next().summary};
  EXPECT_EQ(got, (std::set<std::string>{"PUBLISH a/event=racing", "PUBLISH a/state=on q1 #1 retain"}));
  expect_nothing(reader);
}

TEST_P(BothVersions, OverlappingSubscriptionsGiveOneCopyAtTheHighestQos) {
  covers("v3.1.1 [MQTT-3.3.5-1]");
  covers("v5 [MQTT-3.3.4-2]");
  Client& reader = subscriber("reader", "a/#", 2);
  reader.subscribe("a/+", 1);
  reader.subscribe("a/b", 0);
  connect("source").publish({"a/b", "1", 2});
  reader.expect("PUBLISH a/b=1 q2 #1");
  expect_nothing(reader);
}

TEST_F(Mqtt5, TheOneCopyCarriesEveryIdentifier) {
  covers("v5 [MQTT-3.3.4-3] [MQTT-3.3.4-4] [MQTT-3.3.4-5]");
  Client& reader = connect_persistent({.id = "home-assistant"});
  reader.subscribe("a/#", 1, property("subscription", 7));
  reader.subscribe("a/+", 0, property("subscription", 268'435'455));
  reader.subscribe("a/b");
  Client& source = connect("source");
  source.publish({"a/b", "live"});
  reader.expect("PUBLISH a/b=live {subscription=7 subscription=268435455}");
  reader.leave();
  source.publish({"a/b", "queued", 1});
  Client& back = connect_persistent({.id = "home-assistant"}, "CONNACK 0x00 present");
  back.expect("PUBLISH a/b=queued q1 #1 {subscription=7 subscription=268435455}");
  back.subscribe("a/#");
  source.publish({"a/b/c", "replaced"});
  back.expect("PUBLISH a/b/c=replaced");
}

TEST_F(Mqtt5, NoLocalHidesOnlyItsOwnSubscription) {
  covers("v5 [MQTT-3.8.3-3]");
  Client& chat = connect("chat");
  chat.subscribe("room/#", 1 | no_local, property("subscription", 1));
  chat.subscribe("room/echo", 0, property("subscription", 2));
  chat.publish({"room/a", "own", 1});
  expect_nothing(chat);
  chat.publish({"room/echo", "own", 1});
  chat.expect("PUBLISH room/echo=own {subscription=2}");
  connect("other").publish({"room/echo", "theirs", 1});
  chat.expect("PUBLISH room/echo=theirs q1 #1 {subscription=1 subscription=2}");
}

TEST_P(BothVersions, UnsubscribeComparesFiltersLiterally) {
  covers("v3.1.1 [MQTT-3.10.4-1] [MQTT-3.10.4-2] [MQTT-3.10.4-4] [MQTT-3.10.4-5] [MQTT-3.10.4-6]");
  covers("v5 [MQTT-3.10.4-1] [MQTT-3.10.4-2] [MQTT-3.10.4-4] [MQTT-3.10.4-5] [MQTT-3.10.4-6] [MQTT-3.11.3-1]");
  covers("v5 [MQTT-3.11.3-2]");
  Client& reader = subscriber("reader", "a/b");
  reader.subscribe("c/+");
  reader.subscribe("d");
  reader.send(Unsubscribe{{"a/+"}, 5});
  reader.expect(version == v5 ? "UNSUBACK #5 0x11" : "UNSUBACK #5");
  reader.send(Unsubscribe{{"c/+", "x", "d"}, 6});
  reader.expect(version == v5 ? "UNSUBACK #6 0x00 0x11 0x00" : "UNSUBACK #6");
  Client& source = connect("source");
  for (const char* topic : {"c/1", "d", "a/b"}) {
    source.publish({topic});
  }
  reader.expect("PUBLISH a/b=");
  expect_nothing(reader);
}

TEST_P(BothVersions, ADeliveryUnderWayOutlivesItsSubscription) {
  covers("v3.1.1 [MQTT-3.10.4-3]");
  covers("v5 [MQTT-3.10.4-3]");
  Client& reader = subscriber("reader", "a", 2);
  connect("source").publish({"a", "1", 2});
  reader.expect("PUBLISH a=1 q2 #1");
  reader.send(encode(version, Unsubscribe{{"a"}}) + pubrec(1));
  reader.expect(version == v5 ? "UNSUBACK #1 0x00" : "UNSUBACK #1");
  reader.expect("PUBREL #1");
}

TEST_P(BothVersions, AfterSubackNoShardMissesTheFilter) {
  std::vector<Client*> sources;
  for (const char* id : {"a", "b", "c", "d", "e", "f"}) {
    sources.push_back(&connect(id));
  }
  Client& reader = connect("reader");
  for (std::size_t i = 0; i < 60; ++i) {
    const std::string topic = "fresh/" + std::to_string(i);
    reader.subscribe(topic);
    sources[i % sources.size()]->send(Publish{topic});
    reader.expect("PUBLISH " + topic + "=");
  }
}

TEST_F(Simulated, SubackWaitsForAStalledShard) {
  choice.shards = 3;
  Client& reader = connect("reader");
  for (ShardIndex shard = 0; shard < choice.shards; ++shard) {
    simulator->set_stalled(shard, true);
    reader.send(Subscribe{{{"a/" + std::to_string(shard), 0}}});
    reader.expect("nothing");
    simulator->set_stalled(shard, false);
    reader.expect("SUBACK #1 0x00");
  }
}

TEST_F(Simulated, SubscriptionsHaveLimitsAndGiveTheirMemoryBack) {
  configure("[limits]\nsession_subscriptions_max = 2\nsubscriptions_max = 3");
  Client& first = connect("first");
  first.send(Subscribe{{{"a/b/c", 0}, {"$share/g/a/+", 0}, {"x", 0}, {"a/b/c", 1}}});
  first.expect("SUBACK #1 0x00 0x00 0x97 0x01");
  Client& second = connect("second");
  second.send(Subscribe{{{"a/#", 0}, {"y", 0}}});
  second.expect("SUBACK #1 0x00 0x97");
  first.leave();
  second.subscribe("y");
  second.leave();
  EXPECT_EQ(simulator->filter_nodes(), 0);
}

}  // namespace
}  // namespace ternmq::test
