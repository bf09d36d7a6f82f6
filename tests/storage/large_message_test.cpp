// Very large messages, whose bodies go to the disk and come back in slices.
#include "storage/database/worker_protocol.hpp"
#include "storage/stored_broker.hpp"

namespace ternmq::test {
namespace {

class StoredLargeMessage : public StoredBroker {
 protected:
  [[nodiscard]] StoreStats stats() const { return simulator->storage().engine->stats(); }

  // The journal stalls with the first slice.
  Client& begin_publishing(const Publish& message) {
    Client& source = connect_persistent({.id = "source"});
    stall_journal(true);
    source.send(message);
    simulator->advance(100ms);
    return source;
  }

  const std::string large = std::string(5 * mib, 'L') + "end";
};

TEST_F(StoredLargeMessage, AnotherClientsAcknowledgementWaitsForOneSliceAlone) {
  leave_subscribed("reader", "n", 1);
  Client& other = connect("other");
  Client& source =
      begin_publishing({.topic = "n", .payload = large, .qos = 1, .id = 1, .properties = property("user", "k:v")});
  source.send(Publish{.topic = "n", .payload = "after", .qos = 1, .id = 2});
  other.send(Publish{.topic = "n", .payload = "small", .qos = 1, .id = 1});
  simulator->advance(100ms);
  EXPECT_LT(stats().state_bytes, 2 * mib);
  stall_journal(false);
  other.expect("PUBACK #1");
  source.expect("PUBACK #1");
  source.expect("PUBACK #2");
  cut_power();
  const std::vector<Publish> got = connect_persistent({.id = "reader"}, present).receive(SIZE_MAX);
  ASSERT_EQ(got.size(), 3);
  EXPECT_TRUE(got[0].payload == "small" && got[1].payload == large && got[2].payload == "after");
}

TEST_F(StoredLargeMessage, OneThatIsQueuedAndRetainedComesBackAsBothOnAnyShard) {
  for (const char* const topic : {"a", "b", "c", "d"}) {
    leave_subscribed(topic, topic, 2);
    connect("source").publish({.topic = topic, .payload = large, .qos = 2, .retain = true});
    cut_power();
    EXPECT_TRUE(connect_persistent({.id = topic}, present).receive(1).at(0).payload == large);
    EXPECT_TRUE(subscriber("late", topic).receive(1).at(0).payload == large);
  }
}

TEST_F(StoredLargeMessage, ItIsReadInStepsAndOnceForAllWhoFetchItOnOneShard) {
  constexpr int count = 24;
  for (int number = 0; number < count; ++number) {
    leave_subscribed(std::to_string(number).c_str(), "n", 1);
  }
  connect("source").publish({.topic = "n", .payload = large, .qos = 1});
  stop_and_start();
  std::size_t emitted_bytes = 0;
  std::size_t most_in_a_call = 0;
  simulator->storage().worker.after_exchange = [&, in_call = std::size_t{0}](MutableBytes window) mutable {
    Bytes front = window;
    storage::protocol::Head head;
    const bool emits = fields::read(front, head) && head.opcode == storage::protocol::Opcode::emit;
    in_call = head.opcode == storage::protocol::Opcode::done ? 0 : in_call + (emits ? head.size : 0);
    emitted_bytes += emits ? head.size : 0;
    most_in_a_call = std::max(most_in_a_call, in_call);
    return storage::WorkerLink::Turn::returned;
  };
  for (int number = 0; number < count; ++number) {
    connect_persistent({.id = std::to_string(number)}, present);
  }
  for (Client& reader : clients) {
    EXPECT_TRUE(reader.receive(1).at(0).payload == large);
  }
  simulator->storage().worker.after_exchange = nullptr;
  EXPECT_LT(emitted_bytes, choice.shards * large.size() + mib);
  EXPECT_LT(most_in_a_call, 3 * mib);
}

TEST_F(StoredLargeMessage, OneThatAnotherQueueHasJustReadOutlastsTheRestOfItsPage) {
  const std::vector<std::string> ids{"a", "b", "c", "d", "e"};
  Client& source = connect("source");
  for (const std::string& id : ids) {
    Client& reader = connect_persistent({.id = id});
    reader.subscribe(id, 1);
    reader.subscribe("all", 1);
    reader.leave();
    source.publish({.topic = id, .payload = std::string(40'000, 'm'), .qos = 1});
  }
  source.publish({.topic = "all", .payload = large, .qos = 1});
  for (const std::string& id : ids) {
    EXPECT_EQ(connect_persistent({.id = id}, present).receive(SIZE_MAX).size(), 2);
  }
}

TEST_F(StoredLargeMessage, OneThatIsRetainedAtQos0IsKeptThoughItsClientLeavesAtOnce) {
  Client& source = begin_publishing({.topic = "n", .payload = large, .retain = true});
  source.send(disconnect());
  stall_journal(false);
  simulator->advance(1s);
  cut_power();
  EXPECT_TRUE(subscriber("late", "n").receive(1).at(0).payload == large);
}

TEST_F(StoredLargeMessage, ATakeoverInItsMiddleKeepsTheMessageAndNoSlice) {
  leave_subscribed("reader", "n", 1);
  begin_publishing({.topic = "n", .payload = large, .qos = 1, .id = 1});
  open().send(Connect{.id = "source"});
  simulator->advance(100ms);
  stall_journal(false);
  simulator->advance(1s);
  EXPECT_TRUE(connect_persistent({.id = "reader"}, present).receive(SIZE_MAX).at(0).payload == large);
  simulator->advance(5s);
  EXPECT_LT(stats().state_bytes, 256 * kib);
}

TEST_F(StoredLargeMessage, OneThatIsRefusedAfterAllLeavesNothing) {
  begin("[limits]\nretained_bytes_max = 100000");
  connect("source").send(Publish{.topic = "n", .payload = large, .qos = 1, .id = 1, .retain = true});
  clients.back().expect("PUBACK #1 0x97");
  clients.back().send(Publish{.topic = "n", .payload = large, .retain = true});
  simulator->advance(5s);
  EXPECT_LT(stats().state_bytes, 256 * kib);
}

TEST_F(StoredLargeMessage, OneThatIsDeniedIsNotWritten) {
  begin("[[rule]]\neffect = 'deny'\npublish = ['n']");
  Client& source = connect("source");
  source.send(Publish{.topic = "n", .payload = large, .qos = 1, .id = 1, .retain = true});
  source.expect("PUBACK #1 0x87");
  EXPECT_LT(stats().journal_bytes, 256 * kib);
}

}  // namespace
}  // namespace ternmq::test
