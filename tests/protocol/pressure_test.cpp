// Back-pressure, shedding and quotas.
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

using broker::DropReason;

// Numbered messages of 1 KiB.
std::string flood(int version, const char* topic, unsigned count, unsigned qos = 0, unsigned first = 0) {
  std::string bytes;
  for (unsigned i = first; i < first + count; ++i) {
    std::string payload = std::to_string(i);
    payload.resize(kib, ' ');
    bytes += encode(version, Publish{topic, payload, qos, i % UINT16_MAX + 1});
  }
  return bytes;
}

bool is_whole_and_in_order(const std::vector<Publish>& messages, unsigned count) {
  unsigned next = 0;
  return messages.size() == count &&
         std::ranges::all_of(messages, [&](const Publish& it) { return std::stoul(it.payload) == next++; });
}

std::size_t count_packets(Client& client) {
  std::size_t count = 0;
  while (client.next().size != 0) {
    ++count;
  }
  return count;
}

TEST_F(Simulated, ASlowSubscriberHoldsItsPublisherAndLosesNothing) {
  for (const char* filter : {"a", "$share/g/a"}) {
    Client& reader = subscriber("reader", filter);
    connect("source").send(flood(v5, "a", 20'000));
    simulator->advance(500ms);
    EXPECT_GT(simulator->unread_bytes(), 10 * mib) << "the rest must wait in the publisher's socket";
    EXPECT_TRUE(is_whole_and_in_order(reader.receive(20'000), 20'000));
    EXPECT_EQ(simulator->all_drops(), 0);
  }
}

TEST_F(Simulated, AHeldPublisherGetsNoAcknowledgementsButIsStillServed) {
  configure("[limits]\nhold_bytes = 10000\nin_flight_max = 1");
  Client& reader = subscriber("reader", "a", 1);
  Client& source = subscriber("source", "cmd", 1);
  source.send(flood(v5, "a", 20, 1));
  const std::size_t acknowledged = count_packets(source);
  source.send(flood(v5, "a", 5, 1));
  expect_nothing(source);
  Client& commander = connect("commander");
  commander.publish({"cmd", "1", 1});
  commander.publish({"cmd", "2", 1});
  EXPECT_EQ(source.receive(2).size(), 2);
  EXPECT_EQ(reader.receive(25).size(), 25);
  EXPECT_EQ(acknowledged + count_packets(source), 25);
}

TEST_F(Simulated, StuckSubscribersHoldNoPublisherThatAnotherKeepsUpWith) {
  for (const unsigned qos : {0U, 1U}) {
    for (const char* const filter : {"a", "$share/g/a"}) {
      configure("[limits]\nhold_bytes = 20000\nin_flight_max = 8");
      for (const char* const id : {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"}) {
        subscriber(id, *id == '0' ? "$share/stuck/a" : "a", qos);
      }
      Client& healthy = subscriber("healthy", filter, qos);
      Client& source = connect("source");
      for (int round = 0; round < 200; ++round) {
        source.send(flood(v5, "a", 5, qos));
        ASSERT_EQ(healthy.receive(5).size(), 5) << "in round " << round;
        ASSERT_EQ(count_packets(source), 5 * qos);
      }
    }
  }
}

TEST_F(Simulated, AStuckSubscriberOfOneTopicDelaysNoneOfThePublishersOtherTopics) {
  configure("[limits]\nhold_bytes = 20000\nin_flight_max = 8");
  subscriber("stuck", "bulk/#", 1);
  Client& healthy = subscriber("healthy", "alarm/#", 1);
  // This one waits for each acknowledgement, so only its earlier topics tell who else gets its messages.
  Client& patient = connect("patient");
  patient.publish({"alarm/fire", "0", 1});
  patient.publish({"alarm/fire", "0", 1});
  ASSERT_EQ(healthy.receive(2).size(), 2);
  for (int count = 0; count < 100; ++count) {
    patient.publish({"bulk/a", std::string(kib, 'x'), 1});
  }
  // This one repeats no topic.
  Client& eager = connect("eager");
  for (int round = 0; round < 20; ++round) {
    eager.send(flood(v5, "bulk/b", 10, 1) + encode(v5, Publish{fmt::format("alarm/{}", round), "1"}));
    ASSERT_EQ(healthy.receive(1).size(), 1) << "in round " << round;
  }
}

TEST_F(Simulated, APublisherGoesOnAsSoonAsOneOfItsRecipientsHasCaughtUp) {
  subscriber("stuck", "a");
  Client& reader = subscriber("reader", "a");
  connect("source").send(flood(v5, "a", 20'000));
  settle();
  EXPECT_GT(simulator->unread_bytes(), 10 * mib) << "nobody keeps up yet";
  EXPECT_TRUE(is_whole_and_in_order(reader.receive(20'000), 20'000));
}

TEST_F(Simulated, ALongFloodLosesNothingForThoseWhoReadAsFastAsTheyCan) {
  configure("[limits]\nhold_bytes = 100000");
  const std::array readers{&subscriber("quick", "a"), &subscriber("slower", "a")};
  connect("source").send(flood(v5, "a", 20'000));
  std::array<std::size_t, 2> counts{};
  for (int round = 0; round < 150; ++round) {
    counts[0] += readers[0]->receive(200).size();
    counts[1] += readers[1]->receive(160).size();
    simulator->advance(100ms);
  }
  EXPECT_EQ(counts, (std::array<std::size_t, 2>{20'000, 20'000}));
  EXPECT_EQ(simulator->all_drops(), 0);
}

TEST_F(Simulated, AReaderThatFallsEverFurtherBehindIsShedAtLast) {
  choice.shards = 1;
  configure("[limits]\nhold_bytes = 1024");
  Client& slow = subscriber("slow", "a");
  Client& healthy = subscriber("healthy", "a");
  Client& source = connect("source");
  for (int round = 0; round < 120; ++round) {
    source.send(Publish{"a", std::string(200'000, 'x')});
    ASSERT_EQ(healthy.receive(1).size(), 1);
    slow.receive(round % 10 == 0 ? 1 : 0);
  }
  expect_log(R"(client "slow" at 127.0.0.1:50000: dropped 1 (slow_subscriber))");
}

TEST_F(Simulated, AStuckSubscriberIsShedAndNamedWhileOthersLoseNothing) {
  Client& stuck = subscriber("stuck", "a");
  Client& healthy = subscriber("healthy", "a");
  Client& source = connect("source");
  source.send(flood(v5, "a", 4000));
  EXPECT_TRUE(is_whole_and_in_order(healthy.receive(4000), 4000));
  simulator->advance(1001ms);
  source.send(flood(v5, "a", 16'000));
  EXPECT_TRUE(is_whole_and_in_order(healthy.receive(SIZE_MAX), 16'000));

  const std::size_t kept = stuck.receive(SIZE_MAX).size();
  EXPECT_LT(kept, 8000);
  EXPECT_EQ(kept + simulator->drops(DropReason::slow_subscriber), 20'000);
  expect_log(R"(client "stuck" at 127.0.0.1:50000: dropped 1 (slow_subscriber))");
  simulator->advance(10s);
  expect_log("dropped " + std::to_string(20'000 - kept - 1) + " more (slow_subscriber)");
  EXPECT_LT(simulator->log().size(), 2000);
}

TEST_F(Simulated, TheBudgetRefillsSlowly) {
  Client& reader = subscriber("reader", "a");
  Client& source = connect("source");
  const auto is_held_for = [&](Duration span) {
    source.send(flood(v5, "a", 12'000));
    simulator->advance(span);
    const bool is_held = simulator->unread_bytes() != 0;
    simulator->advance(1s);
    reader.receive(SIZE_MAX);
    return is_held;
  };
  EXPECT_TRUE(is_held_for(900ms));
  EXPECT_FALSE(is_held_for(50ms));
  simulator->advance(3s);
  EXPECT_FALSE(is_held_for(400ms));
  simulator->advance(10s);
  EXPECT_TRUE(is_held_for(900ms));
}

TEST_F(Simulated, Qos1QueuesPastTheBudgetUpToTheQuotaOfThatSessionAlone) {
  version = v311;
  configure("[limits]\nqueued_messages_max = 5000\nin_flight_max = 10");
  Client& stuck = subscriber("stuck", "a", 1);
  Client& healthy = subscriber("healthy", "a", 0);
  Client& source = connect("source");
  source.send(flood(v311, "a", 3000, 1));
  std::size_t delivered = healthy.receive(SIZE_MAX).size();
  simulator->advance(1001ms);
  source.send(flood(v311, "a", 3000, 1, 3000));
  delivered += healthy.receive(SIZE_MAX).size();
  EXPECT_EQ(delivered, 6000);
  EXPECT_EQ(count_packets(source), 6000);
  EXPECT_TRUE(is_whole_and_in_order(stuck.receive(SIZE_MAX), 5010));
  EXPECT_EQ(simulator->drops(DropReason::queue_full), 990);
}

TEST_F(Simulated, ASmallQuotaHoldsBeforeItDrops) {
  version = v311;
  configure("[limits]\nqueued_messages_max = 20\nin_flight_max = 2");
  Client& reader = subscriber("reader", "a", 1);
  connect("source").send(flood(v311, "a", 3000, 1));
  EXPECT_TRUE(is_whole_and_in_order(reader.receive(3000), 3000));
}

TEST_F(Simulated, RefusingInsteadOfDroppingIsDecidedBeforeFanOut) {
  covers("v3.1.1 [MQTT-4.8.0-2]");
  configure("[limits]\nqueued_messages_max = 2\nwhen_full = \"refuse\"");
  Client& away = connect_persistent({.id = "away"});
  away.subscribe("a/#", 1);
  away.leave();
  Client& live = subscriber("live", "#");
  Client& source = connect("source");
  source.publish({"a/1", "", 1});
  source.publish({"a/2", "", 1});
  source.send(Publish{"a/3", "", 1, 1, true});
  source.expect("PUBACK #1 0x97");
  source.publish({"b", "", 1});
  version = v311;
  expect_violation(encode(v311, Publish{"a/4", "", 1}), "");
  for (const char* summary : {"PUBLISH a/1=", "PUBLISH a/2=", "PUBLISH b=", "nothing"}) {
    live.expect(summary);
  }
  EXPECT_EQ(connect_persistent({.id = "away"}, "CONNACK 0x00 present").receive(SIZE_MAX).size(), 2);
  source.publish({"a/5", "", 1});
  EXPECT_EQ(simulator->drops(DropReason::refused_when_full), 2);
}

TEST_F(Simulated, AFullQueueRefusesOnlyWhatWouldReachIt) {
  configure(
      "[limits]\nqueued_messages_max = 1\nin_flight_max = 1\nhold_budget_ms = 0\nwhen_full = 'refuse'\n"
      "[[rule]]\neffect = 'deny'\nsubscribe = 'a/secret'");
  Client& full = subscriber("full", "a/#", 1 | no_local);
  subscriber("member", "$share/g/a/+", 1);
  Client& source = connect("source");
  source.publish({"a/1", "", 1});
  source.publish({"a/2", "", 1});
  source.send(Publish{"a/3/4", "", 1});
  source.expect("PUBACK #1 0x97");
  source.publish({"a/secret", "", 1});
  full.publish({"a/its/own", "", 1});
}

TEST_F(Simulated, AClientThatFloodsItselfIsNeverHeld) {
  version = v311;
  Client& client = subscriber("echo", "a", 1);
  client.send(flood(v311, "a", 20'000, 1));
  settle();
  EXPECT_EQ(simulator->unread_bytes(), 0);
  EXPECT_TRUE(is_whole_and_in_order(client.receive(20'000), 20'000));
}

TEST_F(Simulated, TwoClientsThatFloodEachOtherBothFinish) {
  version = v311;
  Client& left = subscriber("left", "to/left", 1);
  Client& right = subscriber("right", "to/right", 1);
  left.send(flood(v311, "to/right", 10'000, 1));
  right.send(flood(v311, "to/left", 10'000, 1));
  simulator->advance(1001ms);
  EXPECT_EQ(simulator->unread_bytes(), 0);
  EXPECT_TRUE(is_whole_and_in_order(left.receive(10'000), 10'000));
  EXPECT_TRUE(is_whole_and_in_order(right.receive(10'000), 10'000));
}

TEST_F(Simulated, AHeldPublishersLastMessagesSurviveItsEndOrItsTakeover) {
  configure("[limits]\nhold_bytes = 10000\nin_flight_max = 1");
  Client& reader = subscriber("reader", "#", 1);
  for (const bool is_taken_over : {false, true}) {
    auto wire = target->open();
    wire->write(encode(v5, Connect{.id = "source", .will = Publish{"will"}}) + flood(v5, "a", 200, 1) + disconnect());
    wire.reset();
    settle();
    if (is_taken_over) {
      connect("source");
    }
    EXPECT_TRUE(is_whole_and_in_order(reader.receive(SIZE_MAX), 200));
  }
}

TEST_F(Simulated, AStalledShardHoldsPublishersWithoutLoss) {
  choice.shards = 2;
  std::vector<Client*> readers;
  for (const char* id : {"a", "b", "c", "d", "e", "f", "g", "h"}) {
    readers.push_back(&subscriber(id, "a"));
  }
  Client& source = connect({.id = "source", .keep_alive_s = 1});
  const ShardIndex other = 1 - home_of_client("source");
  simulator->set_stalled(other, true);
  source.send(flood(v5, "a", 6000));
  std::vector<std::size_t> counts(readers.size());
  const auto read_all = [&] {
    for (std::size_t round = 0; round < 10 * readers.size(); ++round) {
      counts[round % readers.size()] += readers[round % readers.size()]->receive(SIZE_MAX).size();
    }
  };
  read_all();
  simulator->advance(5s);
  EXPECT_GT(simulator->unread_bytes(), mib);
  simulator->set_stalled(other, false);
  read_all();
  EXPECT_EQ(counts, std::vector<std::size_t>(readers.size(), 6000));
}

TEST_F(Simulated, AMessageOfHugePropertiesIsNotHeldAgainstItsReader) {
  Client& reader = subscriber("reader", "a");
  std::string properties;
  while (properties.size() < 5 * mib) {
    properties += property("user", "name:" + std::string(60'000, 'x'));
  }
  Client& source = connect("source");
  source.send(flood(v5, "a", 300));
  source.publish({.topic = "a", .properties = properties});
  reader.send(pingreq());
  EXPECT_EQ(reader.receive(301).size(), 301);
  reader.expect("PINGRESP");
  expect_nothing(reader);
}

TEST_F(Simulated, AClientThatNeverReadsItsRepliesIsClosed) {
  std::string pings;
  for (int i = 0; i < 2'500'000; ++i) {
    pings.append("\xC0", 2);
  }
  connect("deaf").send(pings);
  expect_log("it keeps sending, but does not read the replies");
}

TEST_F(Simulated, NothingIsShedWhileThereIsBudgetAndQuota) {
  Client& viewer = subscriber("viewer", "camera");
  for (int camera = 0; camera < 40; ++camera) {
    connect({.id = std::to_string(camera)}).send(Publish{"camera", std::string(mib, 'x')});
  }
  EXPECT_EQ(viewer.receive(40).size(), 40);
}

TEST_F(Simulated, RefusalsFollowAFullSessionsSubscriptions) {
  configure("[limits]\nqueued_messages_max = 2\nin_flight_max = 1\nhold_budget_ms = 0\nwhen_full = 'refuse'");
  Client& stuck = subscriber("stuck", "a", 1);
  Client& source = connect("source");
  for (int i = 0; i < 3; ++i) {
    source.publish({"a", "", 1});
  }
  stuck.send(Unsubscribe{{"a"}});
  stuck.subscribe("b", 1);
  source.publish({"a", "", 1});
  source.send(Publish{"b", "", 1});
  source.expect("PUBACK #1 0x97");
}

TEST_F(Simulated, ACrowdOfOtherDropsDoesNotKeepASlowSubscriberOutOfTheLog) {
  configure("[limits]\nhold_budget_ms = 0");
  for (int i = 0; i < 800; ++i) {
    Client& away = connect_persistent({.id = std::to_string(i)});
    away.subscribe("broadcast");
    away.leave();
  }
  subscriber("stuck", "a");
  connect("source").send(encode(v5, Publish{"broadcast"}) + flood(v5, "a", 4000));
  expect_log("dropped 1 (slow_subscriber)");
}

TEST_F(Simulated, UnderAMosquittoConfAByteQuotaCountsPayloadsAndReceiveMaximumIsLenient) {
  start({{"mosquitto.conf", "max_queued_messages 0\nmax_queued_bytes 1000\nmax_inflight_messages 1\n"}});
  Client& reader = connect_persistent({.id = "reader"});
  reader.subscribe("a", 1);
  reader.leave();
  Client& source = connect("source");
  for (unsigned id = 1; id <= 120; ++id) {
    source.send(Publish{"a", "ten bytes.", 2, id});
  }
  EXPECT_EQ(count_packets(source), 120);
  EXPECT_EQ(connect_persistent({.id = "reader"}, "CONNACK 0x00 present").receive(SIZE_MAX).size(), 100);
}

}  // namespace
}  // namespace ternmq::test
