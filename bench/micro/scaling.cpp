// What more shards cost and gain. Each shard's thread also runs that shard's clients, whose writes are made and
// encrypted before the clock starts.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <thread>

#include "memory_tls.hpp"
#include "mqtt/encode.hpp"
#include "platform/tls_record.hpp"

namespace ternmq::bench {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::uint32_t pair_count = 64;
constexpr std::uint64_t messages_per_pair = 1000;
constexpr std::uint64_t window = 200;
constexpr std::size_t record_trailer_bytes = 17;

struct Shape {
  bool is_tls;
  mqtt::Qos qos;
  std::uint64_t per_write;
};

// One client, with its prepared writes. They are all of one size.
struct Script {
  Socket socket{};
  tls::Owned<SSL> ssl;
  std::string writes;
  std::size_t write_bytes = 0;
  std::size_t played_bytes = 0;

  void add(Bytes packets) {
    const std::size_t before = writes.size();
    if (ssl != nullptr) {
      MemoryTls::write(*ssl, packets);
      writes += MemoryTls::take_records(*ssl);
    } else {
      writes += to_text(packets);
    }
    write_bytes = writes.size() - before;
  }

  void play_next(MemoryMachine& machine) {
    machine.receive(socket, to_bytes(writes).subspan(played_bytes, write_bytes));
    played_bytes += write_bytes;
    if (played_bytes == writes.size()) {
      writes.clear();
      played_bytes = 0;
    }
  }
};

struct Pair {
  Buffer packets;
  alignas(cache_line_bytes) Script publisher;
  std::uint64_t published = 0;
  alignas(cache_line_bytes) Script subscriber;
  std::size_t packet_bytes = 0;
  std::uint64_t acknowledged = 0;
  alignas(cache_line_bytes) std::atomic<std::uint64_t> delivered = 0;
};

std::size_t plaintext_bytes_in(Bytes records) {
  std::size_t total = 0;
  while (!records.empty()) {
    const std::size_t body_bytes = tls_record::body_size(records);
    total += body_bytes - record_trailer_bytes;
    records = records.subspan(tls_record::header_bytes + body_bytes);
  }
  return total;
}

class Clients : Pinned {
 public:
  Clients(Site& site, ShardIndex index, const MemoryTls& tls, Shape shape)
      : machine_(site, index), tls_(tls), shape_(shape) {}

  void add_publisher(Pair& pair, std::string_view topic) {
    constexpr std::array<std::uint8_t, 64> payload{};
    for (std::uint64_t id = 1; id <= shape_.per_write; ++id) {
      TERNMQ_ASSERT(mqtt::encode_publish_head(
          pair.packets, {},
          {.topic = topic, .payload_size = payload.size(), .id = static_cast<mqtt::PacketId>(id), .qos = shape_.qos}));
      pair.packets.append(payload);
    }
    pair.packet_bytes = pair.packets.size() / shape_.per_write;
    connect(pair.publisher);
    publishing_.push_back(&pair);
  }

  void add_subscriber(Pair& pair, std::string_view topic) {
    connect(pair.subscriber);
    say(pair.subscriber, MemoryMachine::subscribe_packet(topic, shape_.qos).bytes());
    by_subscriber_.resize(std::to_underlying(pair.subscriber.socket) + 1);
    by_subscriber_.back() = &pair;
  }

  void turn() { machine_.turn(); }
  [[nodiscard]] bool is_wanted() { return machine_.is_wanted(); }

  void start_counting() {
    machine_.on_output = [this](Socket socket, Bytes bytes) { take(socket, bytes); };
  }

  // One turn, in which each publisher writes up to its `count`th message, as far as its window allows.
  void step(std::uint64_t count) {
    for (Pair* const pair : publishing_) {
      const std::uint64_t end = std::min(count, pair->delivered.load() + window);
      for (; pair->published < end && end - pair->published >= shape_.per_write; pair->published += shape_.per_write) {
        pair->publisher.play_next(machine_);
      }
    }
    machine_.turn();
    for (Pair* const pair : by_subscriber_) {
      if (pair != nullptr && shape_.qos != mqtt::Qos::at_most_once) {
        acknowledge(*pair);
      }
    }
  }

  // Until every pair, on any shard, has had this many messages.
  void run(const std::deque<Pair>& pairs, std::uint64_t count) {
    while (!std::ranges::all_of(pairs, [&](const Pair& it) { return it.delivered.load() == count; })) {
      step(count);
    }
  }

 private:
  // With no client id, so that the session's home is this shard.
  void connect(Script& client) {
    client.socket = machine_.accept();
    if (shape_.is_tls) {
      client.ssl = tls_.make_client();
      machine_.on_output = [own = client.socket, ssl = client.ssl.get()](Socket socket, Bytes bytes) {
        if (socket == own) {
          MemoryTls::feed(*ssl, bytes);
        }
      };
      for (int flight = 0; flight < 2; ++flight) {
        SSL_do_handshake(client.ssl.get());
        machine_.receive(client.socket, to_bytes(MemoryTls::take_records(*client.ssl)));
        machine_.turn();
      }
    }
    say(client, MemoryMachine::connect_packet("").bytes());
  }

  void say(Script& client, Bytes packet) {
    client.add(packet);
    client.play_next(machine_);
    machine_.turn();
  }

  void acknowledge(Pair& pair) {
    for (; pair.acknowledged + shape_.per_write <= pair.delivered.load(); pair.acknowledged += shape_.per_write) {
      pair.subscriber.play_next(machine_);
    }
  }

  void take(Socket socket, Bytes bytes) {
    const std::size_t index = std::to_underlying(socket);
    if (Pair* const pair = index < by_subscriber_.size() ? by_subscriber_[index] : nullptr) {
      const std::size_t size = shape_.is_tls ? plaintext_bytes_in(bytes) : bytes.size();
      TERNMQ_ASSERT(size % pair->packet_bytes == 0);
      pair->delivered.fetch_add(size / pair->packet_bytes, std::memory_order_release);
    }
  }

  MemoryMachine machine_;
  const MemoryTls& tls_;
  Shape shape_;
  std::vector<Pair*> publishing_;
  std::vector<Pair*> by_subscriber_;
};

// Which pairs have their two clients on different shards. Only the first two shards have clients.
enum class Crossing : std::uint8_t { none, half, all };

class Broker {
 public:
  Broker(std::uint32_t shard_count, Shape shape, Crossing crossing = Crossing::none, std::uint32_t pairs = pair_count)
      : site_(shape.is_tls ? tls_.listener() : Site::open_listener(), shard_count), shape_(shape) {
    for (ShardIndex index = 0; index < shard_count; ++index) {
      shards_.emplace_back(site_, index, tls_, shape);
    }
    for (std::uint32_t index = 0; index < pairs; ++index) {
      const std::string topic = fmt::format("devices/sensor-{}/telemetry", 4711 + index);
      const bool is_half = crossing == Crossing::half;
      shards_[is_half ? index % 2 : 0].add_publisher(pairs_.emplace_back(), topic);
      const bool is_on_second = is_half ? index / 2 % 2 != 0 : crossing == Crossing::all;
      shards_[is_on_second ? 1 : 0].add_subscriber(pairs_.back(), topic);
    }
    while (std::ranges::any_of(shards_, &Clients::is_wanted)) {  // For the SUBACKs.
      std::ranges::for_each(shards_, &Clients::turn);
    }
    std::ranges::for_each(shards_, &Clients::start_counting);
  }

  // The broker numbers a subscriber's packets from 1, so their acknowledgements can be written ahead.
  void prepare() {
    for (const std::uint64_t end = count_ + messages_per_pair; count_ < end; count_ += shape_.per_write) {
      Buffer acknowledgements;
      for (std::uint64_t number = count_; number < count_ + shape_.per_write; ++number) {
        mqtt::Writer::packet(acknowledgements, mqtt::PacketType::puback, 0, 2).u16(number % UINT16_MAX + 1);
      }
      for (Pair& pair : pairs_) {
        pair.publisher.add(pair.packets.bytes());
        if (shape_.qos != mqtt::Qos::at_most_once) {
          pair.subscriber.add(acknowledgements.bytes());
        }
      }
    }
  }

  Seconds carry() {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> others;
    for (std::size_t index = 1; index < shards_.size(); ++index) {
      others.emplace_back([this, index] { shards_[index].run(pairs_, count_); });
    }
    shards_.front().run(pairs_, count_);
    others.clear();
    return std::chrono::steady_clock::now() - start;
  }

  // On this thread, with one write of each publisher in a turn. Not inlined, so that callgrind can count it alone.
  [[gnu::noinline]] void carry_in_turns(Crossing crossing) {
    for (std::uint64_t count = count_ - messages_per_pair + 1; count <= count_; ++count) {
      shards_[0].step(count);
      if (crossing == Crossing::all) {
        shards_[1].step(count);
      }
      TERNMQ_ASSERT(pairs_.back().delivered.load() == count);
    }
  }

 private:
  MemoryTls tls_;
  Site site_;
  Shape shape_;
  std::deque<Pair> pairs_;
  std::deque<Clients> shards_;
  std::uint64_t count_ = 0;
};

// The machine's ceiling: two threads that share nothing. Two virtual CPUs can be halves of one core.
Seconds carry_side_by_side(Broker& one, Broker& other) {
  const auto start = std::chrono::steady_clock::now();
  std::jthread beside([&] { other.carry(); });
  one.carry();
  beside.join();
  return std::chrono::steady_clock::now() - start;
}

void two_shards(benchmark::State& state) {
  const Shape shape{state.range(0) != 0, static_cast<mqtt::Qos>(state.range(1)),
                    static_cast<std::uint64_t>(state.range(2))};
  Broker one(1, shape);
  Broker two(2, shape, Crossing::half);
  Broker other(1, shape);
  std::array<std::vector<Seconds>, 3> times;
  auto& [alone, together, apart] = times;
  for ([[maybe_unused]] const auto iteration : state) {
    one.prepare();
    alone.push_back(one.carry());
    two.prepare();
    together.push_back(two.carry());
    one.prepare();
    other.prepare();
    apart.push_back(carry_side_by_side(one, other) / 2);
  }
  std::ranges::for_each(times, std::ranges::sort);
  // Other guests on the host only add time, so the best round is closest to a dedicated machine.
  for (const auto& [prefix, rank] : {std::pair<std::string, std::size_t>{"", alone.size() / 2}, {"best_", 0}}) {
    state.counters[prefix + "ratio"] = alone[rank] / together[rank];
    state.counters[prefix + "ceiling"] = alone[rank] / apart[rank];
  }
  state.counters["one_per_s"] = pair_count * messages_per_pair / alone[alone.size() / 2].count();
}

// Mutual TLS at QoS 1. The cost must not grow with the number of shards.
void publish_among_shards(benchmark::State& state) {
  const Crossing crossing = state.range(1) != 0 ? Crossing::all : Crossing::none;
  Broker broker(static_cast<std::uint32_t>(state.range(0)), {true, mqtt::Qos::at_least_once, 1}, crossing,
                static_cast<std::uint32_t>(state.range(2)));
  for ([[maybe_unused]] const auto iteration : state) {
    state.PauseTiming();
    broker.prepare();
    state.ResumeTiming();
    broker.carry_in_turns(crossing);
  }
  state.SetItemsProcessed(state.iterations() * state.range(2) * static_cast<std::int64_t>(messages_per_pair));
}

// `pair_count` clients arrive on the first shard in one turn. The others take turns only if there is work for them.
[[gnu::noinline]] void arrive_in_turns(std::deque<MemoryMachine>& shards, std::size_t& arrived, bool subscribes) {
  for (std::uint32_t index = 0; index < pair_count; ++index) {
    const Socket socket = shards[0].accept();
    shards[0].receive(socket, MemoryMachine::connect_packet("").bytes());
    if (subscribes) {
      shards[0].receive(socket, MemoryMachine::subscribe_packet(fmt::format("devices/{}/command", ++arrived),
                                                                mqtt::Qos::at_least_once)
                                    .bytes());
    }
  }
  for (bool is_busy = true; is_busy;) {
    shards[0].turn();
    is_busy = false;
    for (MemoryMachine& shard : shards) {
      if (shard.is_wanted()) {
        shard.turn();
        is_busy = true;
      }
    }
  }
}

void arrive_among_shards(benchmark::State& state) {
  Site site(Site::open_listener(), static_cast<std::uint32_t>(state.range(0)));
  std::deque<MemoryMachine> shards;
  for (ShardIndex index = 0; index < state.range(0); ++index) {
    shards.emplace_back(site, index);
  }
  std::size_t arrived = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    arrive_in_turns(shards, arrived, state.range(1) != 0);
  }
  state.SetItemsProcessed(state.iterations() * pair_count);
}

void shapes(benchmark::internal::Benchmark* cases) {
  for (const std::int64_t is_tls : {1, 0}) {
    cases->Args({is_tls, 0, 100})->Args({is_tls, 0, 1})->Args({is_tls, 1, 20})->Args({is_tls, 1, 1});
  }
}

BENCHMARK(two_shards)->ArgNames({"tls", "qos", "per_write"})->Apply(shapes)->UseRealTime();
BENCHMARK(publish_among_shards)
    ->ArgNames({"shards", "across", "pairs"})
    ->ArgsProduct({{1}, {0}, {1, pair_count}})
    ->ArgsProduct({{2, 8, 64}, {0, 1}, {1, pair_count}})
    ->Iterations(2);
BENCHMARK(arrive_among_shards)->ArgNames({"shards", "subscribe"})->ArgsProduct({{1, 2, 8, 64}, {0, 1}})->Iterations(50);

}  // namespace
}  // namespace ternmq::bench
