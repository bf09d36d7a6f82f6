// Retained messages.
#include "broker/state/shared_state.hpp"
#include "mqtt/topic.hpp"
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

Publish retained(std::string topic, std::string payload, unsigned qos = 0) {
  return {.topic = std::move(topic), .payload = std::move(payload), .qos = qos, .retain = true};
}

std::set<std::string> topics_of(const std::vector<Publish>& messages) {
  std::set<std::string> topics;
  for (const Publish& message : messages) {
    EXPECT_TRUE(topics.insert(message.topic).second) << message.topic << " came twice";
  }
  return topics;
}

TEST_P(BothVersions, TheLastRetainedMessageGreetsANewSubscription) {
  covers(
      "v3.1.1 [MQTT-3.1.2-7] [MQTT-3.3.1-5] [MQTT-3.3.1-6] [MQTT-3.3.1-7] [MQTT-3.3.1-8] [MQTT-3.3.1-9] "
      "[MQTT-3.3.1-12]");
  covers("v5 [MQTT-3.3.1-5] [MQTT-3.3.1-8] [MQTT-3.3.1-9] [MQTT-3.3.1-12]");
  Client& early = subscriber("early", "lamp");
  Client& lamp = connect("lamp");
  lamp.publish(retained("lamp", "off", 2));
  early.expect("PUBLISH lamp=off");
  subscriber("a", "lamp", 2).expect("PUBLISH lamp=off q2 #1 retain");
  lamp.publish(retained("lamp", "on"));
  lamp.publish({"lamp", "passing"});
  lamp.leave();
  Client& late = subscriber("b", "+", 2);
  late.expect("PUBLISH lamp=on retain");
  expect_nothing(late);
}

TEST_P(BothVersions, AnEmptyPayloadIsDeliveredAndDeletes) {
  covers("v3.1.1 [MQTT-3.3.1-10] [MQTT-3.3.1-11]");
  covers("v5 [MQTT-3.3.1-6] [MQTT-3.3.1-7]");
  Client& lamp = connect("lamp");
  lamp.publish(retained("lamp", "on"));
  Client& early = subscriber("early", "lamp");
  early.expect("PUBLISH lamp=on retain");
  lamp.publish(retained("lamp", ""));
  early.expect("PUBLISH lamp=");
  expect_nothing(subscriber("late", "#"));
}

TEST_F(Mqtt5, RetainHandlingAndRetainAsPublished) {
  covers("v5 [MQTT-3.3.1-10] [MQTT-3.3.1-11] [MQTT-3.3.1-13]");
  Client& lamp = connect("lamp");
  lamp.publish(retained("lamp", "on"));
  Client& reader = subscriber("reader", "lamp", retained_if_new);
  reader.expect("PUBLISH lamp=on retain");
  reader.subscribe("lamp", retained_if_new);
  reader.subscribe("+", no_retained | retain_as_published);
  expect_nothing(reader);
  lamp.publish(retained("lamp", "off"));
  lamp.publish({"lamp", "passing"});
  reader.expect("PUBLISH lamp=off retain");
  reader.expect("PUBLISH lamp=passing");
}

TEST_P(BothVersions, AThreeMegabytePayloadArrivesWhole) {
  std::string devices(3'000'000, '\0');
  std::ranges::generate(devices, std::minstd_rand{});
  Client& live = subscriber("live", "devices", 1);
  Client& zigbee = connect("zigbee");
  zigbee.publish(retained("devices", devices, 1));
  zigbee.publish({"devices", "after"});
  EXPECT_TRUE(live.receive(1).at(0).payload == devices);
  live.expect("PUBLISH devices=after");
  EXPECT_TRUE(subscriber("late", "#").receive(1).at(0).payload == devices);
}

TEST_P(BothVersions, FifteenHundredRetainedTopicsAllArrive) {
  Client& source = connect("source");
  for (int i = 0; i < 1500; ++i) {
    source.send(retained("state/" + std::to_string(i), "x", 1));
    ASSERT_EQ(source.next().summary, "PUBACK #1");
  }
  Client& reader = subscriber("reader", "#", 1);
  EXPECT_EQ(topics_of(reader.receive(1500)).size(), 1500);
  expect_nothing(reader);
}

TEST_F(Simulated, AScanFindsWhatAPlainSearchDoes) {
  const std::vector<std::string> words{"a", "a b", "a!", "ab", "b", "", "$app", "\u00E9"};
  std::mt19937 random(1);
  const auto path = [&](bool is_filter) {
    std::string joined_levels;
    for (std::size_t levels = 1 + random() % 4; levels > 0; --levels) {
      const bool is_wild = is_filter && random() % 3 == 0;
      const std::string wildcard = levels == 1 && random() % 2 == 0 ? "#" : "+";
      joined_levels += (is_wild ? wildcard : words[random() % words.size()]) + (levels > 1 ? "/" : "");
    }
    return joined_levels.empty() ? "/" : joined_levels;
  };
  Client& source = connect("source");
  std::set<std::string> stored;
  for (int i = 0; i < 3000; ++i) {
    source.send(retained(*stored.insert(path(false)).first, "x"));
  }
  settle();
  Client& reader = connect("reader");
  for (int i = 0; i < 150; ++i) {
    const std::string filter = path(true);
    std::set<std::string> wanted = stored;
    std::erase_if(wanted, [&](const std::string& topic) { return !mqtt::covers(filter, topic); });
    reader.subscribe(filter);
    ASSERT_EQ(topics_of(reader.receive(SIZE_MAX)), wanted) << filter;
  }
}

TEST_F(Simulated, AScanGoesAtItsReadersPaceAndOthersAreServed) {
  configure("[limits]\nqueued_messages_max = 100");
  Client& source = connect("source");
  constexpr std::size_t count = 20'000;
  for (std::size_t i = 0; i < count; ++i) {
    source.send(retained("state/" + std::to_string(i), std::string(100, 'x')));
  }
  settle();
  Client& reader = subscriber("reader", "state/#");
  Client& other = subscriber("other", "chat");
  source.publish({"chat", "still here"});
  other.expect("PUBLISH chat=still here");
  EXPECT_EQ(topics_of(reader.receive(SIZE_MAX)).size(), count);
  EXPECT_EQ(simulator->all_drops(), 0);
}

TEST_F(Simulated, ExpiredRetainedMessagesAreFreedUnasked) {
  Publish message = retained("a", "1");
  message.properties = property("expiry", 10);
  connect("source").publish(message);
  simulator->advance(4s);
  subscriber("early", "a").expect("PUBLISH a=1 retain {expiry=6}");
  simulator->advance(7s);
  EXPECT_EQ(simulator->shared().retained_bytes.used(), 0);
  expect_nothing(subscriber("late", "a"));
}

TEST_F(Simulated, AFullStoreDeliversButKeepsNoNewTopic) {
  configure("[limits]\nretained_messages_max = 1");
  Client& live = subscriber("live", "b");
  Client& source = connect("source");
  for (const Publish& message : {retained("a", "1"), retained("b", "2"), retained("a", "3")}) {
    source.publish(message);
  }
  live.expect("PUBLISH b=2");
  Client& late = subscriber("late", "#");
  late.expect("PUBLISH a=3 retain");
  expect_nothing(late);
  expect_log("dropped 1 (retained_full)");
}

TEST_F(Simulated, AFullStoreAcknowledgesNothingThatItDoesNotKeep) {
  configure("[limits]\nretained_messages_max = 1");
  Client& source = connect("source");
  source.publish({.topic = "a", .payload = "1", .qos = 1, .retain = true});
  source.send(Publish{.topic = "b", .payload = "2", .qos = 1, .retain = true});
  source.expect("PUBACK #1 0x97");
}

TEST_F(Simulated, AStalledOwnerKeepsTheLaterMessageAndDelaysItsAcknowledgement) {
  choice.shards = 4;
  configure("");
  const ShardIndex owner = simulator->shared().home_of("lamp");
  std::vector<Client*> elsewhere;
  for (ShardIndex shard = 0; shard < choice.shards; ++shard) {
    for (int n = 0; shard != owner && elsewhere.size() + (shard > owner ? 1 : 0) == shard; ++n) {
      const std::string id = std::to_string(n);
      if (home_of_client(id) == shard) {
        elsewhere.push_back(&connect(id.c_str()));
      }
    }
  }
  // The owner reads its rings from the lowest shard up, so it meets these in the wrong order.
  for (const char* last : {"on", ""}) {
    simulator->set_stalled(owner, true);
    elsewhere[2]->send(retained("lamp", "older", 1));
    elsewhere[2]->expect("nothing");
    elsewhere[0]->send(retained("lamp", last));
    settle();
    simulator->set_stalled(owner, false);
    elsewhere[2]->expect("PUBACK #1");
    subscriber("reader", "lamp").expect(*last != '\0' ? "PUBLISH lamp=on retain" : "nothing");
  }
}

TEST_F(Simulated, AScanDoesNotReturnWhatItsClientPublishedSinceUnderNoLocal) {
  choice.shards = 4;
  configure("");
  Client& panel = connect("panel");
  std::string packets = encode(version, Subscribe{{{"t/#", no_local}}});
  for (int i = 0; i < 40; ++i) {
    packets += encode(version, retained("t/" + std::to_string(i), "own"));
  }
  panel.send(packets);
  panel.expect("SUBACK #1 0x00");
  settle();
  expect_nothing(panel);
}

TEST_F(Simulated, AScanDoesNotOvertakeWhatWasQueuedBeforeIt) {
  const Connect panel{.id = "panel", .properties = property("receive_max", 1)};
  Client& first = connect_persistent(panel);
  first.subscribe("#", 1);
  first.leave();
  Client& source = connect("source");
  for (const Publish& message :
       {Publish{"a", "", 1}, Publish{"b", "", 1}, retained("door", "old", 1), retained("door", "new")}) {
    source.publish(message);
  }
  Client& back = connect_persistent(panel, "CONNACK 0x00 present");
  back.subscribe("#", 1);
  const std::vector<Publish> messages = back.receive(SIZE_MAX);
  ASSERT_EQ(messages.size(), 4);
  EXPECT_EQ(messages.back().payload, "new");
}

TEST_F(Simulated, AScanMakesUpForLiveValuesThatWereDropped) {
  constexpr std::size_t count = 3000;
  const auto update_all = [&](const char* id, unsigned qos) {
    Client& source = connect(id);
    for (std::size_t i = 0; i < count; ++i) {
      source.send(retained("t/" + std::to_string(i), "x", qos));
    }
    source.leave();
  };
  update_all("a", 1);
  Client& first = connect_persistent({.id = "reader", .properties = property("receive_max", 1)});
  first.subscribe("#", 1);
  first.vanish();
  for (const char* id : {"b", "c", "d", "e", "f"}) {
    update_all(id, 0);
    EXPECT_GT(simulator->drops(broker::DropReason::offline), 0);
  }
  Client& back = connect_persistent({.id = "reader"}, "CONNACK 0x00 present");
  EXPECT_EQ(topics_of(back.receive(SIZE_MAX)).size(), count);
}

TEST_F(Simulated, WhatMakesUpForADroppedValueFollowsTheOlderOneInTheQueue) {
  const Connect panel{.id = "panel", .properties = property("receive_max", 1)};
  Client& first = connect_persistent(panel);
  first.subscribe("chat", 1);
  Client& source = connect("source");
  source.publish({"chat", "fills the window", 1});
  source.publish({"chat", "delays the scan", 1});
  first.subscribe("door", 1);
  first.vanish();
  source.publish(retained("door", "old", 1));
  source.publish(retained("door", "new"));
  EXPECT_EQ(simulator->drops(broker::DropReason::offline), 1);
  const std::vector<Publish> messages = connect_persistent(panel, "CONNACK 0x00 present").receive(SIZE_MAX);
  ASSERT_EQ(messages.size(), 4);
  EXPECT_EQ(messages.back().payload, "new");
}

TEST_P(BothVersions, ARetainedMessageIsAcknowledgedThoughItsClientIsLeaving) {
  for (int i = 0; i < 12; ++i) {
    Client& sensor = connect("sensor");
    sensor.send(encode(version, retained("t/" + std::to_string(i), "x", 1)) + (i % 2 == 0 ? disconnect() : ""));
    sensor.vanish();
    sensor.expect("PUBACK #1");
  }
}

TEST_F(Simulated, APublisherThatOutrunsAStalledOwnerWaitsAndStays) {
  choice.shards = 2;
  version = v311;
  Client& source = connect("source");
  const ShardIndex other = 1 - home_of_client("source");
  std::string topic = "t";
  while (simulator->shared().home_of(topic) != other) {
    topic += 't';
  }
  simulator->set_stalled(other, true);
  source.send(retained(topic, "x", 1));
  constexpr int count = 70'000;
  for (int i = 1; i < count; ++i) {
    source.send(Publish{"nobody", "", 1});
  }
  source.expect("nothing");
  simulator->set_stalled(other, false);
  for (int i = 0; i < count; ++i) {
    ASSERT_EQ(source.next().summary, "PUBACK #1");
  }
}

}  // namespace
}  // namespace ternmq::test
