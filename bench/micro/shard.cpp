// A whole shard with no kernel under it: one publisher's batches, fanned out. The argument is the subscribers.
#include "broker/shard.hpp"

#include <benchmark/benchmark.h>

#include "broker/commons.hpp"
#include "mqtt/encode.hpp"
#include "mqtt/writer.hpp"
#include "tls/contexts.hpp"
#include "tls/openssl_crypto.hpp"

namespace ternmq::broker {
namespace {

constexpr std::string_view topic = "devices/sensor-4711/telemetry";
constexpr std::int64_t batch_messages = 200;

// Completes every send at once, and only counts its bytes.
class Rig final : Machine, LogSink {
 public:
  ConnectionId connect() {
    const auto socket = static_cast<Socket>(connections_.size());
    connections_.push_back(shard_.on_accepted(0, {}, socket).value_or(ConnectionId{}));
    Buffer packet;
    mqtt::Writer::packet(packet, mqtt::PacketType::connect, 0, 12).text("MQTT").u8(4).u8(2).u16(0).text("");
    turn(connections_.back(), packet.bytes());
    return connections_.back();
  }

  // Returns the bytes that the turn sent.
  std::size_t turn(ConnectionId from, Bytes bytes) {
    sent_bytes_ = 0;
    shard_.begin_turn({});
    for (const Socket socket : sending_) {
      shard_.on_sent(connections_[static_cast<std::size_t>(socket)], true);
    }
    sending_.clear();
    shard_.on_received(from, bytes);
    benchmark::DoNotOptimize(shard_.end_turn());
    return sent_bytes_;
  }

 private:
  void send(Socket socket, Buffer bytes) override {
    sending_.push_back(socket);
    sent_bytes_ += bytes.size();
  }
  void finish_sending(Socket /*socket*/) override {}
  void pause(Socket /*socket*/) override {}
  void resume(Socket /*socket*/) override {}
  void close(Socket /*socket*/) override {}
  void detach(Socket /*socket*/) override {}
  Socket adopt(DetachedSocket /*socket*/, ConnectionId /*connection*/) override { return {}; }
  void wake(ShardIndex /*shard*/) override {}
  [[nodiscard]] bool wants(LogLevel /*level*/) const override { return false; }
  void write(LogLevel /*level*/, std::string_view /*line*/) override {}

  config::Config config_{.listeners = {{.transport = config::Transport::plain, .login = config::Login::anonymous}}};
  config::Report report_;
  tls::Contexts contexts_{config_, report_};
  std::unique_ptr<Crypto> crypto_ = tls::make_crypto(contexts_);
  Commons commons_{config_, 1, *crypto_};
  Shard shard_{commons_, 0, *this, *crypto_, *this};
  std::vector<ConnectionId> connections_;
  std::vector<Socket> sending_;
  std::size_t sent_bytes_ = 0;
};

void route_messages(benchmark::State& state) {
  const auto rig = std::make_unique<Rig>();
  Buffer subscribe;
  mqtt::Writer::packet(subscribe, mqtt::PacketType::subscribe, 2, 5 + topic.size()).u16(1).text(topic).u8(0);
  for (std::int64_t i = 0; i < state.range(); ++i) {
    rig->turn(rig->connect(), subscribe.bytes());
  }
  const ConnectionId publisher = rig->connect();
  const std::array<std::uint8_t, 64> payload{};
  Buffer batch;
  for (std::int64_t i = 0; i < batch_messages && mqtt::encode_publish_head(batch, {}, {topic, {}, payload.size()});
       ++i) {
    batch.append(payload);
  }
  for ([[maybe_unused]] const auto iteration : state) {
    if (rig->turn(publisher, batch.bytes()) != batch.size() * state.range()) {
      state.SkipWithError("not every message was delivered");
      break;
    }
  }
  state.SetItemsProcessed(state.iterations() * batch_messages * state.range());
}

BENCHMARK(route_messages)->Arg(1)->Arg(100);

}  // namespace
}  // namespace ternmq::broker
