// What two shards carry, divided by what one does. Each shard's thread also plays that shard's clients.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <thread>

#include "memory_machine.hpp"
#include "mqtt/encode.hpp"

namespace ternmq::bench {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::uint32_t pair_count = 64;
constexpr std::uint64_t messages_per_pair = 4000;
constexpr std::uint64_t window = 200;

struct Shape {
  mqtt::Qos qos;
  std::uint64_t per_write;
};

struct Pair {
  Buffer write;
  std::size_t packet_bytes = 0;
  Socket publisher{};
  Socket subscriber{};
  alignas(cache_line_bytes) std::uint64_t published = 0;
  alignas(cache_line_bytes) std::atomic<std::uint64_t> delivered = 0;
  Buffer acknowledgements;
};

class Clients : Pinned {
 public:
  Clients(Site& site, ShardIndex index, Shape shape) : machine_(site, index), shape_(shape) {}

  void add_publisher(Pair& pair, std::string_view topic) {
    constexpr std::array<std::uint8_t, 64> payload{};
    for (std::uint16_t id = 1; id <= shape_.per_write; ++id) {
      TERNMQ_ASSERT(mqtt::encode_publish_head(
          pair.write, {}, {.topic = topic, .payload_size = payload.size(), .id = mqtt::PacketId{id}, .qos = shape_.qos}));
      pair.write.append(payload);
    }
    pair.packet_bytes = pair.write.size() / shape_.per_write;
    pair.publisher = machine_.connect();
    publishing_.push_back(&pair);
  }

  void add_subscriber(Pair& pair, std::string_view topic) {
    pair.subscriber = machine_.connect();
    machine_.subscribe(pair.subscriber, topic, shape_.qos);
    by_subscriber_.resize(std::to_underlying(pair.subscriber) + 1);
    by_subscriber_.back() = &pair;
  }

  void turn() { machine_.turn(); }

  // Until every pair, on any shard, has had this many messages.
  void run(const std::deque<Pair>& pairs, std::uint64_t count) {
    machine_.on_output = [this](Socket socket, Bytes bytes) { take(socket, bytes); };
    while (!std::ranges::all_of(pairs, [&](const Pair& it) { return it.delivered.load() == count; })) {
      for (Pair* const pair : publishing_) {
        const std::uint64_t end = std::min(count, pair->delivered.load() + window);
        for (; pair->published + shape_.per_write <= end; pair->published += shape_.per_write) {
          machine_.receive(pair->publisher, pair->write.bytes());
        }
      }
      machine_.turn();
      for (Pair* const pair : by_subscriber_) {
        if (pair != nullptr && !pair->acknowledgements.empty()) {
          machine_.receive(pair->subscriber, pair->acknowledgements.bytes());
          pair->acknowledgements.drop_back(pair->acknowledgements.size());
        }
      }
    }
  }

 private:
  void take(Socket socket, Bytes bytes) {
    Pair* const pair =
        std::to_underlying(socket) < by_subscriber_.size() ? by_subscriber_[std::to_underlying(socket)] : nullptr;
    if (pair == nullptr) {
      return;
    }
    const std::size_t count = bytes.size() / pair->packet_bytes;
    for (std::size_t i = 1; shape_.qos != mqtt::Qos::at_most_once && i <= count; ++i) {
      const Bytes id = bytes.subspan(i * pair->packet_bytes - 64 - 2, 2);
      mqtt::Writer::packet(pair->acknowledgements, mqtt::PacketType::puback, 0, 2).u8(id[0]).u8(id[1]);
    }
    pair->delivered.fetch_add(count, std::memory_order_release);
  }

  MemoryMachine machine_;
  Shape shape_;
  std::vector<Pair*> publishing_;
  std::vector<Pair*> by_subscriber_;
};

// With two shards, half of the pairs cross between them, as with homes that a hash picks.
class Broker {
 public:
  Broker(std::uint32_t shard_count, Shape shape) : site_(Site::open_listener(), shard_count) {
    for (ShardIndex index = 0; index < shard_count; ++index) {
      shards_.emplace_back(site_, index, shape);
    }
    for (std::uint32_t index = 0; index < pair_count; ++index) {
      const std::string topic = fmt::format("devices/sensor-{}/telemetry", 4711 + index);
      shards_[index % shard_count].add_publisher(pairs_.emplace_back(), topic);
      shards_[index / 2 % shard_count].add_subscriber(pairs_.back(), topic);
    }
    for (int round = 0; round < 10; ++round) {  // For the SUBACKs.
      std::ranges::for_each(shards_, &Clients::turn);
    }
  }

  Seconds carry_more() {
    count_ += messages_per_pair;
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> others;
    for (std::size_t index = 1; index < shards_.size(); ++index) {
      others.emplace_back([this, index] { shards_[index].run(pairs_, count_); });
    }
    shards_.front().run(pairs_, count_);
    others.clear();
    return std::chrono::steady_clock::now() - start;
  }

 private:
  Site site_;
  std::deque<Pair> pairs_;
  std::deque<Clients> shards_;
  std::uint64_t count_ = 0;
};

void two_shards(benchmark::State& state) {
  const Shape shape{static_cast<mqtt::Qos>(state.range(0)), static_cast<std::uint64_t>(state.range(1))};
  Broker one(1, shape);
  Broker two(2, shape);
  Seconds one_took{};
  Seconds two_took{};
  for ([[maybe_unused]] const auto iteration : state) {
    one_took += one.carry_more();
    two_took += two.carry_more();
  }
  const double messages = static_cast<double>(state.iterations()) * pair_count * messages_per_pair;
  state.counters["one_per_s"] = messages / one_took.count();
  state.counters["two_per_s"] = messages / two_took.count();
  state.counters["ratio"] = one_took / two_took;
}

BENCHMARK(two_shards)->ArgNames({"qos", "per_write"})->ArgsProduct({{0, 1}, {1, 100}})->UseRealTime();

}  // namespace
}  // namespace ternmq::bench
