// What gives way as memory runs short. tests/e2e/test_bad_peers.py has real memory.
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
  expect_log("memory is short, and it holds some without making progress");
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

}  // namespace
}  // namespace ternmq::test
