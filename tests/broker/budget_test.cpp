// What gives way as memory runs short. tests/e2e/daemon/test_bad_peers.py has real memory.
#include "broker/state/shared_state.hpp"
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

class SimulatedBudget : public Simulated {
 protected:
  SimulatedBudget() {
    choice.shards = 1;
    configure("[limits]\nmemory_bytes_max = 67108864");
  }

  void use_sixteenths(std::size_t count) { simulator->memory.used_bytes = count * 4 * mib; }

  // It sends all of a large packet but the last byte.
  Client& hoarder(const char* id, std::size_t bytes) {
    Client& client = connect(id);
    std::string almost = encode(version, Publish{"hoard", std::string(bytes, 'x')});
    almost.pop_back();
    client.send(almost);
    settle();
    return client;
  }
};

TEST_F(SimulatedBudget, WhenMemoryIsTightThoseWhoAreStuckGoWorstFirst) {
  Client& small = hoarder("small", 100'000);
  Client& large = hoarder("large", 5'000'000);
  simulator->advance(5s);
  EXPECT_THAT(simulator->log(), testing::Not(testing::HasSubstr("memory is short")));

  use_sixteenths(9);
  connect("newcomer");
  simulator->advance(2s);
  large.expect_closed_for("0x97");
  expect_log("memory is short, and this connection is stalled");
  small.send("x" + pingreq());
  small.expect("PINGRESP");
}

TEST_F(SimulatedBudget, ALargePacketIsRefusedWhileSmallOnesPass) {
  Client& reader = subscriber("reader", "small");
  use_sixteenths(11);
  hoarder("large", 5'000'000).expect_closed_for("0x97");
  connect("writer").publish({.topic = "small", .payload = "still here", .qos = 1});
  EXPECT_EQ(reader.receive(1).size(), 1);
}

TEST_F(SimulatedBudget, NearTheEndNewcomersAreRefusedUntilThereIsRoomAgain) {
  Client& old = connect("old");
  use_sixteenths(15);
  open().expect("closed");
  expect_log("memory is short");
  old.send(pingreq());
  old.expect("PINGRESP");
  use_sixteenths(1);
  connect("newcomer");
}

TEST_F(SimulatedBudget, MessagesThatWaitedForMemoryGoOutWhenItReturns) {
  Client& reader = subscriber("reader", "news", 1);
  Client& writer = connect("writer");
  use_sixteenths(11);
  for (unsigned id = 1; id <= 100; ++id) {
    writer.send(Publish{.topic = "news", .payload = std::string(1000, 'x'), .qos = 1, .id = id});
  }
  settle();
  use_sixteenths(1);
  simulator->advance(1s);
  EXPECT_EQ(reader.receive(100).size(), 100);
}

// Without a disk, whatever the target is.
class SimulatedMemoryShare : public Simulated {
 protected:
  SimulatedMemoryShare() { choice.stores = false; }

  void begin(const std::string& more = "") {
    configure("[limits]\nmemory_bytes_max = 67108864\n" + more);
    simulator->memory.used_bytes = 20 * mib;
  }

  void leave_subscribed(const char* id, const std::string& filter) {
    Client& client = connect_persistent({.id = id});
    client.subscribe(filter, 1);
    client.leave();
  }

  static void publish_mib(Client& source, const std::string& topic, int count) {
    for (int number = 0; number < count * 4; ++number) {
      source.publish({topic, std::to_string(number) + std::string(256 * kib, ' '), 1});
    }
  }
};

TEST_F(SimulatedMemoryShare, AnOfflineSessionIsKeptWholeOrEnded) {
  begin();
  leave_subscribed("modest", "few");
  leave_subscribed("abandoned", "many");
  Client& source = connect("source");
  publish_mib(source, "few", 2);
  publish_mib(source, "many", 12);
  publish_mib(source, "few", 1);
  simulator->advance(5ms);
  expect_log(R"(client "abandoned": its session has ended)");
  expect_nothing(connect_persistent({.id = "abandoned"}, "CONNACK 0x00"));
  EXPECT_EQ(connect_persistent({.id = "modest"}, "CONNACK 0x00 present").receive(SIZE_MAX).size(), 12);
}

TEST_F(SimulatedMemoryShare, AStuckClientIsToldAndNeverGetsAMessageBehindAGap) {
  for (const char* const filter : {"a", "$share/g/a"}) {
    begin("hold_budget_ms = 0\nin_flight_max = 1");
    Client& stuck = connect_persistent({.id = "stuck"});
    stuck.subscribe(filter, 1);
    publish_mib(connect("source"), "a", 12);
    int next = 0;
    Received packet = stuck.next();
    for (; packet.message; packet = stuck.next()) {
      ASSERT_EQ(std::stoi(packet.message->payload), next++);
      stuck.send(puback(packet.id));
      simulator->advance(2ms);
    }
    EXPECT_TRUE(packet.summary.starts_with("DISCONNECT 0x97")) << packet.summary;
    connect_persistent({.id = "stuck"}, "CONNACK 0x00");
  }
}

TEST_F(SimulatedMemoryShare, AbandonedQueuesTakeAQuarterOfTheBudgetAtMost) {
  begin();
  Client& source = connect("source");
  for (int number = 0; number < 30; ++number) {
    leave_subscribed(std::to_string(number).c_str(), std::to_string(number));
    publish_mib(source, std::to_string(number), 1);
  }
  simulator->advance(5ms);
  std::uint64_t queued_bytes = 0;
  for (const broker::Counters& counters : simulator->shared().counters) {
    queued_bytes += counters.queued_bytes.read();
  }
  EXPECT_LE(queued_bytes, 16 * mib);
  EXPECT_GE(queued_bytes, 8 * mib);
}

// The clock stands still meanwhile, so no session has ended yet when the next message arrives.
TEST_F(SimulatedMemoryShare, ASessionThatIsAboutToEndLeavesItsShareToTheOthers) {
  choice.shards = 1;
  begin();
  Client& source = connect("source");
  for (int number = 0; number < 10; ++number) {
    leave_subscribed(std::to_string(number).c_str(), std::to_string(number));
  }
  for (int number = 0; number < 100; ++number) {
    source.publish({std::to_string(number % 10), std::string(256 * kib, ' '), 1});
  }
  simulator->advance(5ms);
  EXPECT_EQ(simulator->shared().counters[0].overrun_sessions.read(), 5);
}

TEST_F(SimulatedMemoryShare, WhatWasNeverAcknowledgedCountsOnceItsClientHasLeft) {
  begin();
  Client& source = connect("source");
  for (const char* const id : {"first", "second", "third"}) {
    Client& reader = connect_persistent({.id = id});
    reader.subscribe(id, 1);
    for (int count = 0; count < 6; ++count) {
      source.publish({id, std::string(mib, ' '), 1});
      reader.next();
    }
    reader.vanish();
  }
  connect_persistent({.id = "third"}, "CONNACK 0x00");
  connect_persistent({.id = "first"}, "CONNACK 0x00 present");
}

TEST_F(SimulatedMemoryShare, ABridgeHasNoClientToTellSoItsPublishersAreRefused) {
  begin("[[bridge]]\nname = 'hq'\naddress = 'far'\ntransport = 'plain'\n[[bridge.topic]]\nfilter = 'up'");
  Client& source = connect("source");
  std::string answer = "PUBACK #1";
  for (int count = 0; count < 60 && answer == "PUBACK #1"; ++count) {
    source.send(Publish{"up", std::string(256 * kib, ' '), 1});
    answer = source.next().summary;
  }
  EXPECT_EQ(answer, "PUBACK #1 0x97");
  EXPECT_EQ(simulator->all_drops(), 1) << simulator->log();
  expect_log("ternmq-ctl delete-session hq");
}

}  // namespace
}  // namespace ternmq::test
