// A shard with no kernel under it. Every send completes by the next turn, and a connection never changes shards.
#pragma once
#include <functional>
#include <vector>

#include "broker/shard.hpp"
#include "broker/state/shared_state.hpp"
#include "mqtt/client_side.hpp"
#include "mqtt/writer.hpp"
#include "sim/memory_supervisor.hpp"
#include "tls/openssl_crypto.hpp"

namespace ternmq::bench {

// What the shards of one broker share.
struct Site {
  Site(config::Listener listener, std::uint32_t shards)
      : supervisor({.listeners = {std::move(listener)}}),
        shared(supervisor, shards, *tls::make_crypto(*supervisor.first_setup())) {}

  static config::Listener open_listener() {
    return {.transport = config::Transport::plain, .login = config::Login::anonymous};
  }

  test::MemorySupervisor supervisor;
  broker::SharedState shared;
};

class MemoryMachine final : Machine, LogSink {
 public:
  MemoryMachine(Site& site, ShardIndex index)
      : crypto_(tls::make_crypto(*site.shared.first_setup)), shard_(site.shared, index, *this, *crypto_, *this) {
    turn();
  }

  Socket accept() {
    const auto socket = static_cast<Socket>(connections_.size());
    connections_.push_back(shard_.on_accepted(0, {}, socket).value_or(ConnectionId{}));
    return socket;
  }

  // With no client id, so that the session's home is this shard.
  Socket connect() {
    const Socket socket = accept();
    receive(socket, connect_packet("").bytes());
    turn();
    return socket;
  }

  void subscribe(Socket socket, std::string_view filter, mqtt::Qos qos = mqtt::Qos::at_most_once) {
    receive(socket, subscribe_packet(filter, qos).bytes());
    turn();
  }

  static Buffer subscribe_packet(std::string_view filter, mqtt::Qos qos) {
    Buffer packet;
    const mqtt::SubscriptionRequest request{filter, {.qos = qos}};
    mqtt::encode_subscribe(packet, mqtt::Version::v311, mqtt::PacketId{1}, {&request, 1});
    return packet;
  }

  static Buffer connect_packet(std::string_view id) {
    Buffer packet;
    mqtt::encode_connect(packet,
                         {.protocol = {mqtt::Version::v311}, .clean_start = true, .keep_alive_s = 60, .client_id = id});
    return packet;
  }

  void receive(Socket socket, Bytes bytes) { shard_.on_received(connection_of(socket), bytes); }

  // Ends a turn, and begins the next.
  void turn() {
    static_cast<void>(shard_.end_turn());
    static_cast<void>(shard_.may_sleep());
    shard_.begin_turn({.wall = started_at_});
    for (const Socket socket : sending_) {
      shard_.on_sent(connection_of(socket), true);
    }
    sending_.clear();
  }

  // Whether another shard has left work for this one.
  [[nodiscard]] bool is_wanted() { return !shard_.may_sleep(); }

  // It must not call the machine.
  std::function<void(Socket, Bytes)> on_output = [](Socket /*socket*/, Bytes /*bytes*/) {};

 private:
  [[nodiscard]] ConnectionId connection_of(Socket socket) const { return connections_[std::to_underlying(socket)]; }

  void send(Socket socket, Buffer bytes) override {
    sending_.push_back(socket);
    on_output(socket, bytes.bytes());
  }
  void finish_sending(Socket socket) override {
    TERNMQ_ASSERT(!connection_of(socket));
  }  // No benchmark closes a client.
  void pause(Socket /*socket*/) override {}
  void resume(Socket /*socket*/) override {}
  void close(Socket /*socket*/) override {}
  void detach(Socket /*socket*/) override {}
  Socket adopt(DetachedSocket /*socket*/, ConnectionId /*connection*/) override { return {}; }
  void dial(DialId /*id*/, const std::string& /*host*/, std::uint16_t /*port*/,
            const std::string& /*source*/) override {}
  void wake(ShardIndex /*shard*/) override {}
  [[nodiscard]] bool wants(LogLevel /*level*/) const override { return false; }
  void write(LogLevel /*level*/, std::string_view /*line*/) override {}

  WallTime started_at_{std::chrono::seconds{std::time(nullptr)}};
  std::unique_ptr<Crypto> crypto_;
  broker::Shard shard_;
  std::vector<ConnectionId> connections_;
  std::vector<Socket> sending_;
};

}  // namespace ternmq::bench
