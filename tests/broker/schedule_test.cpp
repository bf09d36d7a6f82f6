// Properties that must hold however the shards' turns interleave. A failure names its seed, which replays exactly.
#include <numeric>

#include "base/text.hpp"
#include "broker/state/shared_state.hpp"
#include "support/fixtures.hpp"

namespace ternmq::test {
namespace {

class SimulatedSchedule : public Simulated {
 protected:
  template <typename Scenario>
  void for_each_seed(const std::string& settings, Scenario scenario) {
    for (std::uint32_t seed = 1; seed <= seed_count(40) && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      clients.clear();
      target.reset();
      disk = choice.stores ? std::make_unique<SimulatedDisk>() : nullptr;
      simulate(load({{"ternmq.toml", open_broker(settings)}}).config, seed);
      random.seed(seed);
      scenario();
    }
  }

  // A few turns, with perhaps one shard left out.
  void run_a_little() {
    const auto stalled = static_cast<ShardIndex>(random() % choice.shards);
    simulator->set_stalled(stalled, random() % 2 == 0);
    for (std::size_t turns = random() % 6; turns > 0; --turns) {
      simulator->step();
    }
    simulator->set_stalled(stalled, false);
  }

  std::mt19937 random;
};

TEST_F(SimulatedSchedule, OnOneShardADeliveryIsSentBeforeItsAcknowledgement) {
  choice.shards = 1;
  configure("");
  connect("reader").subscribe("t", 1);
  Client& source = connect("source");
  simulator->advance(1s);
  std::string first_bytes;
  simulator->on_send = [&](Bytes bytes) { first_bytes += to_hex(bytes.first(1)); };
  source.send(Publish{.topic = "t", .qos = 1});
  settle();
  simulator->on_send = [](Bytes /*bytes*/) {};
  EXPECT_EQ(first_bytes, "3240");
}

TEST_F(SimulatedSchedule, ASubscriberConvergesOnRetainedValuesAndNeverGoesBack) {
  for_each_seed("[limits]\nqueued_messages_max = 64", [&] {
    const std::vector sources{&connect("a"), &connect("b"), &connect("c")};
    const std::vector readers{&connect("x"), &connect("y"), &connect("z")};
    std::map<std::string, int> latest;
    for (std::size_t step = 0; step < 150; ++step) {
      const std::size_t source = random() % sources.size();
      const std::string topic = "t/" + std::to_string(source) + "/" + std::to_string(random() % 12);
      sources[source]->send(Publish{.topic = topic, .payload = std::to_string(++latest[topic]), .retain = true});
      if (step >= 50 && step % 40 == 20) {
        readers[step / 40 - 1]->send(Subscribe{{{"t/#", 0}}});
      }
      run_a_little();
    }
    for (Client* const reader : readers) {
      std::map<std::string, int> seen;
      for (const Publish& message : reader->receive(SIZE_MAX)) {
        const int value = std::stoi(message.payload);
        EXPECT_GT(value, std::exchange(seen[message.topic], value)) << message.topic;
      }
      EXPECT_EQ(seen, latest);
    }
  });
}

// Acknowledges what has arrived, and notes it. A repeat that the protocol allows is not noted again.
struct Consumer {
  std::string id;
  Client* client = nullptr;
  std::vector<int> got;
  std::set<unsigned> awaiting_pubrel;

  bool consume_one() {
    const Received packet = client->next();
    if (packet.message && packet.message->qos == 1) {
      got.push_back(std::stoi(packet.message->payload));
      client->send(puback(packet.id));
    } else if (packet.message) {
      if (awaiting_pubrel.insert(packet.id).second) {
        got.push_back(std::stoi(packet.message->payload));
      }
      client->send(pubrec(packet.id));
    } else if (packet.summary.starts_with("PUBREL")) {
      awaiting_pubrel.erase(packet.id);
      client->send(pubcomp(packet.id));
    }
    return packet.size != 0;
  }
};

TEST_F(SimulatedSchedule, TakeoversAndLostConnectionsLoseNothing) {
  for_each_seed("[limits]\nin_flight_max = 4\nhold_bytes = 2000", [&] {
    constexpr int count = 200;
    std::vector<Consumer> consumers{{"exactly-once"}, {"member-1"}, {"member-2"}};
    for (Consumer& consumer : consumers) {
      consumer.client = &connect_persistent({.id = consumer.id});
      const bool is_member = consumer.id.starts_with("member");
      consumer.client->subscribe(is_member ? "$share/g/n" : "n", is_member ? 1 : 2);
    }
    Client& source = connect("source");
    simulator->reads_settle = false;
    for (unsigned number = 0; number < count; ++number) {
      source.send(encode(v5, Publish{"n", std::to_string(number), 2, number + 1}) + pubrel(number + 1));
      Consumer& consumer = consumers[random() % consumers.size()];
      for (std::size_t packets = random() % 8; packets > 0 && consumer.consume_one(); --packets) {
      }
      if (random() % 12 == 0) {
        // A device waits for CONNACK before it gives up on a connection and makes the next.
        simulator->reads_settle = true;
        if (random() % 2 == 0) {
          consumer.client->vanish();
        }
        consumer.client = &connect_persistent({.id = consumer.id}, "CONNACK 0x00 present");
        simulator->reads_settle = false;
      }
      run_a_little();
    }
    simulator->reads_settle = true;
    while (std::ranges::any_of(consumers, &Consumer::consume_one)) {
    }
    std::vector<int> all(count);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(consumers[0].got, all);
    std::set<int> shared(consumers[1].got.begin(), consumers[1].got.end());
    shared.insert(consumers[2].got.begin(), consumers[2].got.end());
    EXPECT_EQ(std::vector(shared.begin(), shared.end()), all);
    EXPECT_EQ(simulator->all_drops(), 0);
  });
}

// Any packet that a client might send, well formed or nearly so.
std::string random_packet(std::mt19937& random, int version) {
  const auto pick = [&](std::initializer_list<const char*> choices) {
    return choices.begin()[random() % choices.size()];
  };
  const auto below = [&](std::size_t limit) { return static_cast<unsigned>(random() % limit); };
  const char* const filter = pick({"a", "a/+", "#", "+/b", "$share/g/#", "$share/h/a"});
  const unsigned id = 1 + below(3);
  const std::string expiry = below(3) == 0 ? property("expiry", below(3)) : "";
  const Publish message{pick({"a", "a/b", "c/b"}),
                        std::string(below(20) == 0 ? 40'000 : below(3) * 300, 'x'),
                        below(3),
                        id,
                        below(2) == 0,
                        false,
                        expiry};
  const std::array packets{encode(version, message),
                           encode(version, message),
                           encode(version, message),
                           encode(version, Subscribe{{{filter, below(3)}}, id, property("subscription", id)}),
                           encode(version, Unsubscribe{{filter}}),
                           pubrel(id),
                           std::array{puback(id), pubrec(id), pubcomp(id), pingreq(), disconnect()}[below(5)]};
  std::string bytes = packets[below(packets.size())];
  if (below(25) == 0) {
    bytes[below(std::min<std::size_t>(bytes.size(), 16))] = static_cast<char>(random());
  }
  return bytes;
}

TEST_F(SimulatedSchedule, NoSequenceOfPacketsTripsTheBrokerOrLeavesStateBehind) {
  for (const char* when_full : {"drop", "refuse"}) {
    const std::string settings =
        "[limits]\nqueued_messages_max = 6\nin_flight_max = 2\nsession_expiry_max_s = 3\nwhen_full = '";
    for_each_seed(settings + when_full + "'", [&] {
      std::vector<std::pair<std::unique_ptr<Wire>, int>> wires(8);
      simulator->reads_settle = false;
      for (int step = 0; step < 500; ++step) {
        auto& [wire, its_version] = wires[random() % wires.size()];
        if (wire == nullptr || random() % 25 == 0 || (random() % 3 == 0 && !wire->read())) {
          wire = simulator->open();
          its_version = random() % 2 == 0 ? v5 : v311;
          const Publish will{
              .topic = "a", .payload = "x", .qos = 1, .retain = true, .properties = property("will_delay", 1)};
          const std::string properties = property("session_expiry", step % 3) + property("alias_max", step % 2) +
                                         property("packet_max", random() % 2 == 0 ? 400 : 100'000);
          wire->write(
              encode(its_version, Connect{std::to_string(random() % 10), random() % 3 == 0, 1, properties, will}));
        }
        wire->write(random_packet(random, its_version));
        run_a_little();
        if (random() % 50 == 0) {
          simulator->advance(700ms);
        }
      }
      wires.clear();
      simulator->advance(1min);
      const broker::SharedState& shared = simulator->shared();
      EXPECT_EQ(shared.connections.used() + shared.sessions.used() + shared.subscriptions.used(), 0);
      EXPECT_EQ(simulator->filter_nodes(), 0);
      simulator->reads_settle = true;
      Client& probe = subscriber("probe", "a", 1 | no_retained);
      probe.publish({"a", "alive", 1});
      probe.expect("PUBLISH a=alive q1 #1");
    });
  }
}

}  // namespace
}  // namespace ternmq::test
