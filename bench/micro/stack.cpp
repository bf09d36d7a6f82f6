// The unikernel's TCP stack with no card under it. The argument is the number of connections.
#include "net/host/stack.hpp"

#include <benchmark/benchmark.h>

#include <random>

#include "base/assert.hpp"
#include "base/keyed_hash.hpp"

namespace ternmq::net {
namespace {

using namespace std::chrono_literals;

constexpr std::uint16_t port = 1883;

// One of two machines on a wire. The server answers whatever it receives with four bytes, as a PUBACK would.
class End final : public Nic, public StackHandler, public LogSink {
 public:
  explicit End(std::uint8_t number) : number_(number) {}

  // Takes the frames that the other has sent. False if there were none.
  bool take_turn(End& other, RunTime now) {
    stack.begin_turn(now);
    Bytes rest = other.frames_.bytes();
    for (const std::size_t size : other.frame_sizes_) {
      stack.receive({rest.first(size), true});
      rest = rest.subspan(size);
    }
    const bool had_frames = !other.frame_sizes_.empty();
    other.frames_.drop_back(other.frames_.size());
    other.frame_sizes_.clear();
    stack.advance();
    std::ignore = stack.flush();
    return had_frames;
  }

  void send(Handle handle, std::size_t size) {
    Buffer bytes(&pool_);
    std::memset(bytes.extend(size), 0, size);
    stack.send(handle, std::move(bytes));
  }

 private:
  [[nodiscard]] Capabilities capabilities() const override { return {{2, 0, 0, 0, 0, number_}, true, true, true}; }
  bool transmit(const OutgoingFrame& frame) override {
    const std::size_t before = frames_.size();
    frames_.append(frame.headers);
    for (const Bytes piece : frame.payload) {
      frames_.append(piece);
    }
    frame_sizes_.push_back(frames_.size() - before);
    return true;
  }

  Admission admit(const Flow& /*flow*/) override { return Admission::accept; }
  bool may_begin(const Flow& /*flow*/) override { return true; }
  std::optional<Tag> on_accepted(const Flow& /*flow*/, Handle handle) override {
    return Tag{std::to_underlying(handle)};
  }
  std::optional<Tag> on_dialed(DialTag /*dial*/, const Flow& flow, Handle handle) override {
    dialed.push_back(handle);
    return on_accepted(flow, handle);
  }
  void on_received(Tag tag, Bytes /*bytes*/) override {
    ++received;
    if (dialed.empty()) {
      send(static_cast<Handle>(tag), 4);
    }
  }
  void on_dial_failed(DialTag /*dial*/, std::string_view /*why*/) override {}
  void on_receiving_ended(Tag /*tag*/) override {}
  void on_sent(Tag /*tag*/, bool /*succeeded*/) override {}
  void on_detached(Tag /*tag*/, std::unique_ptr<MovingConnection> /*connection*/) override {}
  void on_adopted_flow_gone(const Flow& /*flow*/) override {}
  std::uint64_t keyed_digest(Bytes bytes) override { return hash_(to_text(bytes)); }

  [[nodiscard]] bool wants(LogLevel /*level*/) const override { return false; }
  void write(LogLevel /*level*/, std::string_view /*line*/) override {}

  std::uint8_t number_;
  KeyedHash hash_{};
  BlockPool pool_;
  Buffer frames_;
  std::vector<std::size_t> frame_sizes_;

 public:
  std::vector<Handle> dialed;
  std::int64_t received = 0;
  Stack stack{{.uses_dhcp = false, .fixed = Addressing{Ipv4{0x0A00'0000U + number_}, 24, {}}}, *this, *this, *this};
};

// Both ends together receive three segments and send three, as a broker does for one message at QoS 1.
void tcp_exchange(benchmark::State& state) {
  End server(1);
  End client(2);
  RunTime now{1000s};
  const auto settle = [&] {
    now += 100us;
    client.take_turn(server, now);
    while (server.take_turn(client, now) && client.take_turn(server, now)) {
    }
  };
  settle();
  for (std::int64_t count = 0; count < state.range(); ++count) {
    client.stack.dial(DialTag{}, "10.0.0.1", port);
    settle();
    settle();
  }
  TERNMQ_ASSERT(std::ssize(client.dialed) == state.range());
  std::minstd_rand random(1);
  for ([[maybe_unused]] const auto iteration : state) {
    client.send(client.dialed[random() % client.dialed.size()], 50);
    settle();
  }
  TERNMQ_ASSERT(client.received == state.iterations());
}

BENCHMARK(tcp_exchange)->Arg(1)->Arg(8000);

}  // namespace
}  // namespace ternmq::net
