// Queues on disk: no quota, but a share for each identity, at which only the publishes owed to them are refused.
#include "storage/stored_broker.hpp"

namespace ternmq::test {
namespace {

class StoredShare : public StoredBroker {
 protected:
  void SetUp() override { begin_with(""); }

  // The share is about 10 MiB.
  void begin_with(const std::string& more) { begin(more + "\n[storage]\nidentity_percent_max = 1", 1024 * mib); }

  // Returns how many were accepted before the first refusal.
  int fill(const std::string& topic) {
    Client& source = connect("source");
    for (int accepted = 0; accepted < 200; ++accepted) {
      source.send(Publish{topic, std::to_string(accepted) + std::string(100'000, ' '), 1});
      simulator->advance(10ms);
      if (const std::string answer = source.next().summary; answer != "PUBACK #1") {
        EXPECT_EQ(answer, "PUBACK #1 0x97");
        return accepted;
      }
    }
    ADD_FAILURE() << "nothing was refused";
    return 0;
  }

  void expect_only_refusals() {
    EXPECT_EQ(simulator->all_drops(), simulator->drops(broker::DropReason::refused_when_full)) << simulator->log();
  }
};

TEST_F(StoredShare, AMosquittoConfWithoutAQuotaKeepsEverything) {
  files = {{"mosquitto.conf", "persistence true\n"}};
  begin();
  leave_subscribed("reader", "n", 1);
  publish_numbers("n", 2500);
  expect_numbers(connect_persistent({.id = "reader"}, present), 2500);
}

TEST_F(StoredShare, OnlyWhatIsOwedToTheFullQueueIsRefusedAndAllThatWasAcceptedArrives) {
  for (const char* const filter : {"n", "$share/g/n"}) {
    begin_with("");
    leave_subscribed("abandoned", filter, 1);
    leave_subscribed("sibling", "other", 1);
    const int accepted = fill("n");
    EXPECT_GT(accepted, 60);
    expect_only_refusals();
    cut_power();
    Client& source = connect("source");
    source.send(Publish{"n", "refused", 1});
    source.expect("PUBACK #1 0x97");
    publish_numbers("other", 100, 1000);
    connect_persistent({.id = "newcomer"});
    expect_numbers(connect_persistent({.id = "sibling"}, present), 100);
    expect_numbers(connect_persistent({.id = "abandoned"}, present), accepted);
    publish_numbers("n", 1);
    expect_only_refusals();
  }
}

TEST_F(StoredShare, ManySessionsOfOneIdentityShareItAndLeaveOtherIdentitiesTheirs) {
  begin_with(
      "[[listener]]\nport = 1884\ntransport = 'plain'\nallow_from = ['127.0.0.1']\nlogin = 'anonymous'\n"
      "identity = 'other'\npersistent_sessions = true");
  int accepted = 0;
  for (const char* const id : {"a", "b", "c", "d", "e", "f"}) {
    leave_subscribed(id, id, 1);
    accepted += fill(id);
  }
  EXPECT_LT(accepted, 115);
  Client& other = open_from("127.0.0.1", 1);
  other.send(Connect{.id = "other", .clean = false, .properties = property("session_expiry", 600)});
  other.expect("CONNACK 0x00");
  other.subscribe("n", 1);
  other.leave();
  EXPECT_GT(fill("n"), 60);
}

TEST_F(StoredShare, FromHalfOfItTheLogAndTheMetricsNameTheSessionAndTheCommand) {
  begin_with("[[listener]]\nport = 9883\nprotocol = 'http'\ntransport = 'plain'\nallow_from = ['127.0.0.1']");
  const auto metrics = [&] {
    const auto wire = simulator->open("127.0.0.1", 1);
    wire->write("GET /metrics HTTP/1.1\r\n\r\n");
    return wire->read().value_or("");
  };
  const std::string command = R"(ternmq-ctl delete-session 'it'\''s $(gone)' anonymous)";
  leave_subscribed("it's $(gone)", "n", 1);
  publish_numbers("n", 40, 100'000);
  EXPECT_FALSE(simulator->log().contains("delete-session"));
  EXPECT_TRUE(metrics().contains("ternmq_queue_warnings 0\n"));
  publish_numbers("n", 20, 100'000);
  expect_log(command);
  EXPECT_TRUE(metrics().contains("ternmq_queue_warnings 1\n"));
  EXPECT_TRUE(metrics().contains("ternmq_queue_share_used_percent{session=\"it's $(gone)\"")) << metrics();
  connect("it's $(gone)");
  settle();
  EXPECT_TRUE(metrics().contains("ternmq_queue_warnings 0\n"));
}

TEST_F(StoredShare, ABridgeThatIsDownRefusesAtItsShare) {
  begin_with("[[bridge]]\nname = 'hq'\naddress = 'far'\ntransport = 'plain'\n[[bridge.topic]]\nfilter = 'up'");
  EXPECT_GT(fill("up"), 60);
  expect_only_refusals();
  expect_log("ternmq-ctl delete-session hq");
}

TEST_F(StoredShare, WhatASessionHadWaitingLeavesMemoryWithIt) {
  begin("[limits]\nin_flight_max = 1\nhold_budget_ms = 0");
  Client& reader = connect_persistent({.id = "reader"});
  reader.subscribe("n", 1);
  publish_numbers("n", 100, 10'000);
  reader.vanish();
  // If it were in memory, it would not need the maintenance task.
  simulator->storage().is_stalled[1] = true;
  Client& back = connect_persistent({.id = "reader"}, present);
  expect_numbers(back, 1);
  simulator->storage().is_stalled[1] = false;
  expect_numbers(back, 99, 1);
}

TEST_F(StoredShare, ALimitOnTheLifeOfSessionsEndsThoseThatWereAbandonedBeforeIt) {
  leave_subscribed("abandoned", "n", 1);
  simulator->advance(1s);
  settings = "[limits]\nsession_expiry_max_s = 600";
  cut_power(1h);
  simulator->advance(1s);
  connect_persistent({.id = "abandoned"}, "CONNACK 0x00");
}

}  // namespace
}  // namespace ternmq::test
