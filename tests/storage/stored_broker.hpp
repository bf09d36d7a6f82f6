// The fixture for the whole broker on a simulated disk. Each start draws another number of shards.
#pragma once
#include <numeric>

#include "support/fixtures.hpp"

namespace ternmq::test {

inline constexpr const char* present = "CONNACK 0x00 present";

class StoredBroker : public Simulated {
 protected:
  void SetUp() override { begin(); }

  void begin(const std::string& more = "", std::uint64_t disk_bytes = 2048 * mib) {
    clients.clear();
    target.reset();
    settings = more;
    disk = std::make_unique<SimulatedDisk>(storage::Geometry{.bytes = disk_bytes});
    boot();
  }

  void boot() {
    choice.shards = 1 + static_cast<std::uint32_t>(random() % 4);
    const Loaded loaded = load(files.empty() ? Files{{"ternmq.toml", open_broker(settings)}} : files);
    ASSERT_EQ(loaded.errors, "");
    simulate(loaded.config, static_cast<std::uint32_t>(random()));
  }

  void cut_power(Duration for_how_long = 1s) {
    auto left = disk->after(all_cuts[random() % all_cuts.size()], random);
    left->wall_clock += for_how_long;
    clients.clear();
    target.reset();
    disk = std::move(left);
    boot();
  }

  // As after SIGTERM.
  void stop_and_start() {
    simulator->stop();
    simulator->advance(5s);
    ASSERT_TRUE(simulator->has_stopped());
    cut_power();
  }

  void leave_subscribed(const char* id, const std::string& filter, unsigned options,
                        const std::string& properties = "") {
    Client& client = connect_persistent({.id = id});
    client.subscribe(filter, options, properties);
    client.leave();
  }

  void publish_numbers(const std::string& topic, int count, std::size_t padding = 0) {
    Client& source = connect("source");
    for (int number = 0; number < count; ++number) {
      source.publish({topic, std::to_string(number) + std::string(padding, ' '), 1});
    }
  }

  static void expect_numbers(Client& client, int count, int first = 0) {
    std::vector<int> got;
    for (const Publish& message : client.receive(SIZE_MAX)) {
      got.push_back(std::stoi(message.payload));
    }
    std::vector<int> wanted(count);
    std::iota(wanted.begin(), wanted.end(), first);
    EXPECT_EQ(got, wanted);
  }

  // An offline subscriber to "door" is left with "old" in its queue, while the retained value is "new".
  void queue_a_replaced_value() {
    Client& source = connect("source");
    source.publish({.topic = "door", .payload = "old", .qos = 1, .retain = true});
    source.publish({.topic = "door", .payload = "new", .retain = true});
    simulator->advance(1s);
  }

  static std::string payloads_for(Client& client) {
    std::string payloads;
    for (const Publish& message : client.receive(SIZE_MAX)) {
      payloads += message.payload + " ";
    }
    return payloads;
  }

  void stall_journal(bool stalls) { simulator->storage().is_stalled[0] = stalls; }

  std::string settings;
  Files files;  // In place of `settings`.
  std::mt19937 random{static_cast<std::uint32_t>(GTEST_FLAG_GET(random_seed))};
};

}  // namespace ternmq::test
