#include "sim/simulator.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <stdexcept>

#include "broker/shard.hpp"
#include "broker/state/shared_state.hpp"
#include "tls/channel/contexts.hpp"
#include "tls/openssl_crypto.hpp"

namespace ternmq::test {
namespace {

constexpr std::size_t socket_buffer_bytes = 128 * kib;

// Some tests simulate years, so $SYS topics are off unless a test sets a non-default interval.
config::Config without_default_sys_topics(config::Config config) {
  if (config.server.sys_interval_s == config::Server{}.sys_interval_s) {
    config.server.sys_interval_s = 0;
  }
  return config;
}

}  // namespace

// Real cryptography, but with the seed's random numbers, so that homes and ids repeat.
class SeededCrypto final : public tls::OpensslCrypto {
 public:
  SeededCrypto(Supervisor& supervisor, std::mt19937& random)
      : OpensslCrypto(tls::OpensslSetup::contexts_of(*supervisor.first_setup())), random_(random) {}

  void fill_random(MutableBytes out) override {
    std::ranges::generate(out, [&] { return static_cast<std::uint8_t>(random_()); });
  }

 private:
  std::mt19937& random_;
};

struct Simulator::Pipe {
  std::uint32_t number = 0;
  ListenerIndex listener = 0;
  Endpoint remote;
  Buffer to_server;
  std::string to_client;
  bool client_has_finished = false;
  bool client_is_gone = false;
  bool server_has_finished = false;
  std::optional<DialId> dial;
};

class Simulator::PipeWire final : public Wire {
 public:
  PipeWire(Simulator& simulator, Pipe& pipe) : simulator_(simulator), pipe_(pipe) {}
  ~PipeWire() override { pipe_.client_has_finished = pipe_.client_is_gone = true; }

  void write(const std::string& bytes) override { pipe_.to_server.append(to_bytes(bytes)); }
  void finish_writing() override { pipe_.client_has_finished = true; }

  std::optional<std::string> read() override {
    if (simulator_.reads_settle) {
      simulator_.settle();
    }
    if (pipe_.to_client.empty() && pipe_.server_has_finished) {
      return std::nullopt;
    }
    return std::exchange(pipe_.to_client, {});
  }

 private:
  Simulator& simulator_;
  Pipe& pipe_;
};

class Simulator::Node final : public Machine {
 public:
  Node(Simulator& world, ShardIndex index)
      : crypto(world.supervisor_, world.random_),
        shard(*world.shared_, index, *this, crypto, world.supervisor_),
        world_(world) {}

  [[nodiscard]] Memory memory() const override { return world_.memory; }

  [[nodiscard]] bool can_run() const {
    return !is_stalled && (is_awake || deadline <= world_.now_.run || !arrivals.empty() ||
                           std::ranges::any_of(streams_, [](const auto& it) { return it.second.has_event(); }));
  }

  void turn() {
    shard.begin_turn(world_.now_);
    for (Pipe* const pipe : std::exchange(arrivals, {})) {
      const Socket socket{pipe->number};
      if (const auto connection = pipe->dial ? shard.on_dialed(*pipe->dial, pipe->remote, socket)
                                             : shard.on_accepted(pipe->listener, pipe->remote, socket)) {
        adopt(DetachedSocket{pipe->number}, *connection);
      } else {
        pipe->server_has_finished = true;
      }
    }
    for (auto next = streams_.begin(); next != streams_.end();) {
      if (Stream& stream = (next++)->second; stream.has_event() && world_.random_() % 4 != 0) {
        serve(stream);
      }
    }
    deadline = shard.end_turn();
    is_awake = !shard.may_sleep();
  }

  void send(Socket socket, Buffer bytes) override {
    Stream& stream = streams_.at(socket);
    TERNMQ_ASSERT(stream.sending.empty() && !bytes.empty() && !stream.pipe->server_has_finished);
    world_.on_send(bytes.bytes());
    stream.sending = std::move(bytes);
  }
  void finish_sending(Socket socket) override { streams_.at(socket).pipe->server_has_finished = true; }
  void pause(Socket socket) override { streams_.at(socket).is_paused = true; }
  void resume(Socket socket) override { streams_.at(socket).is_paused = false; }
  void detach(Socket socket) override { streams_.at(socket).is_detaching = true; }
  void dial(DialId id, const std::string& /*host*/, std::uint16_t /*port*/, const std::string& /*source*/) override {
    dials.push_back(id);
  }
  void wake(ShardIndex other) override { world_.nodes_[other]->is_awake = true; }

  void close(Socket socket) override {
    finish_sending(socket);
    streams_.erase(socket);
  }

  Socket adopt(DetachedSocket detached, ConnectionId connection) override {
    Pipe& pipe = *world_.pipes_[static_cast<std::size_t>(detached)];
    TERNMQ_ASSERT(streams_.emplace(Socket{pipe.number}, Stream{&pipe, connection}).second);
    return Socket{pipe.number};
  }

  SeededCrypto crypto;
  broker::Shard shard;
  std::vector<Pipe*> arrivals;
  std::vector<DialId> dials;
  RunTime deadline = never;
  bool is_awake = true;
  bool is_stalled = false;

 private:
  struct Stream {
    Pipe* pipe;
    ConnectionId connection;
    Buffer sending;
    bool is_paused = false;
    bool is_detaching = false;
    bool has_ended = false;

    [[nodiscard]] bool can_send() const {
      return !sending.empty() && (pipe->client_is_gone || pipe->to_client.size() < socket_buffer_bytes);
    }
    [[nodiscard]] bool can_receive() const {
      return !is_paused && !has_ended && (!pipe->to_server.empty() || pipe->client_has_finished);
    }
    [[nodiscard]] bool has_event() const { return can_send() || (is_detaching ? sending.empty() : can_receive()); }
  };

  void serve(Stream& stream) {
    Pipe& pipe = *stream.pipe;
    if (stream.can_send()) {
      const std::size_t size =
          pipe.client_is_gone ? stream.sending.size() : std::min(stream.sending.size(), socket_buffer_bytes);
      pipe.to_client += to_text(stream.sending.bytes().first(pipe.client_is_gone ? 0 : size));
      stream.sending.drop_front(size);
      if (stream.sending.empty()) {
        shard.on_sent(stream.connection, !pipe.client_is_gone);
      }
    }
    // As with a multishot receive, bytes can still come after a detach.
    if (stream.can_receive() && pipe.to_server.empty()) {
      stream.has_ended = true;
      shard.on_receiving_ended(stream.connection);
    } else if (stream.can_receive()) {
      const std::size_t most = world_.random_() % 4 == 0 ? 1 + world_.random_() % 20 : 32 * kib;
      const Bytes segment = pipe.to_server.bytes().first(std::min(most, pipe.to_server.size()));
      shard.on_received(stream.connection, segment);
      pipe.to_server.drop_front(segment.size());
    }
    if (stream.is_detaching && stream.sending.empty() && world_.random_() % 2 == 0) {
      const ConnectionId connection = stream.connection;
      streams_.erase(Socket{pipe.number});
      shard.on_detached(connection, DetachedSocket{pipe.number});
    }
  }

  Simulator& world_;
  std::map<Socket, Stream> streams_;
};

Simulator::Simulator(config::Config config, std::uint32_t shards, std::uint32_t seed, SimulatedDisk* disk,
                     const StoragePreparation& prepare)
    : config_(without_default_sys_topics(std::move(config))),
      random_(seed),
      now_{RunTime{std::chrono::hours{1}}, WallTime{std::chrono::seconds{std::time(nullptr)}}} {
  if (disk != nullptr) {
    storage_ = std::make_unique<SimulatedStorage>(*disk, config_, supervisor_, seed);
    storage_->on_wake = [this](ShardIndex shard) { nodes_[shard]->is_awake = true; };
    if (prepare) {
      prepare(*storage_);
    }
    if (const auto opened = storage_->open(shards); !opened) {
      throw Refusal(opened.error().text);
    }
    now_ = storage_->now();
  }
  SeededCrypto entropy(supervisor_, random_);
  shared_ = std::make_unique<broker::SharedState>(supervisor_, shards, entropy,
                                                  disk != nullptr ? storage_->engine.get() : nullptr);
  for (ShardIndex index = 0; index < shards; ++index) {
    nodes_.push_back(std::make_unique<Node>(*this, index));
  }
}

Simulator::~Simulator() = default;

std::unique_ptr<Wire> Simulator::open(std::string_view from, ListenerIndex listener) {
  const auto number = static_cast<std::uint32_t>(pipes_.size());
  const Endpoint remote{parse_address(from).value_or(Address{}), static_cast<std::uint16_t>(50'000 + number)};
  Pipe& pipe = *pipes_.emplace_back(std::make_unique<Pipe>(Pipe{number, listener, remote}));
  nodes_[random_() % nodes_.size()]->arrivals.push_back(&pipe);
  return std::make_unique<PipeWire>(*this, pipe);
}

std::unique_ptr<Wire> Simulator::answer_dial() {
  settle();
  for (const auto& node : nodes_) {
    if (!node->dials.empty()) {
      const auto number = static_cast<std::uint32_t>(pipes_.size());
      Pipe& pipe = *pipes_.emplace_back(std::make_unique<Pipe>(Pipe{.number = number, .dial = node->dials.front()}));
      node->dials.erase(node->dials.begin());
      node->arrivals.push_back(&pipe);
      return std::make_unique<PipeWire>(*this, pipe);
    }
  }
  return nullptr;
}

void Simulator::reload(config::Config config) {
  supervisor_.files = without_default_sys_topics(std::move(config));
  supervisor_.ask_to_reload();
  nodes_.front()->is_awake = true;
}

const tls::Contexts& Simulator::contexts() const { return tls::OpensslSetup::contexts_of(*shared_->first_setup); }

bool Simulator::step() {
  const std::size_t first = random_();
  if (storage_ != nullptr && random_() % 3 == 0 && storage_->step()) {
    return true;
  }
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (Node& node = *nodes_[(first + i) % nodes_.size()]; node.can_run()) {
      pass_time(now_.run + std::chrono::microseconds{1});
      node.turn();
      return true;
    }
  }
  return storage_ != nullptr && storage_->step();
}

void Simulator::pass_time(RunTime until) {
  if (storage_ != nullptr) {
    storage_->pass_time(until);
    now_ = storage_->now();
  } else {
    now_.run = until;
  }
}

void Simulator::settle() {
  for (int steps = 0; step(); ++steps) {
    TERNMQ_ASSERT(steps < 10'000'000);  // The broker is spinning.
  }
}

void Simulator::advance(Duration span) {
  settle();
  for (const RunTime end = now_.run + span; now_.run < end; settle()) {
    // The maintenance task wakes every second and some tests simulate years, so cap its steps.
    RunTime next =
        storage_ != nullptr ? std::clamp(storage_->next_deadline(), std::min(end, now_.run + span / 10'000), end) : end;
    for (const auto& node : nodes_) {
      next = node->is_stalled ? next : std::min(next, node->deadline);
    }
    pass_time(std::max(now_.run, next));
  }
}

void Simulator::step_wall_clock(std::chrono::seconds span) {
  now_.wall += span;
  if (storage_ != nullptr) {
    storage_->disk.wall_clock += span;
  }
}

void Simulator::set_stalled(ShardIndex shard, bool is_stalled) { nodes_[shard]->is_stalled = is_stalled; }

void Simulator::stop() {
  for (const auto& node : nodes_) {
    node->shard.begin_turn(now_);
    node->shard.stop();
    node->is_awake = true;
  }
}

std::uint64_t Simulator::drops(broker::DropReason reason) const {
  std::uint64_t total = 0;
  for (const auto& node : nodes_) {
    total += node->shard.drops()[static_cast<std::size_t>(reason)];
  }
  return total;
}

std::uint64_t Simulator::all_drops() const {
  std::uint64_t total = 0;
  for (const auto& node : nodes_) {
    const broker::DropCounts counts = node->shard.drops();
    total = std::accumulate(counts.begin(), counts.end(), total);
  }
  return total;
}

std::size_t Simulator::filter_nodes() const {
  std::size_t total = 0;
  for (const auto& node : nodes_) {
    total += node->shard.filter_node_count();
  }
  return total;
}

bool Simulator::has_stopped() const {
  return std::ranges::all_of(nodes_, [](const auto& node) { return node->shard.has_stopped(); });
}

bool Simulator::has_deadline() const {
  return std::ranges::any_of(nodes_, [](const auto& node) { return node->deadline != never; });
}

std::size_t Simulator::unread_bytes() const {
  std::size_t total = 0;
  for (const auto& pipe : pipes_) {
    total += pipe->to_server.size();
  }
  return total;
}

}  // namespace ternmq::test
