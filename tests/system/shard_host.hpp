// One CPU of the broker's machine: a shard on a real network stack, wired as the unikernel wires them.
#pragma once
#include "broker/shard.hpp"
#include "broker/state/shared_state.hpp"
#include "system/client_host.hpp"
#include "tls/openssl_crypto.hpp"
#include "unikernel/network/flow_steering.hpp"

namespace ternmq::simulation {

// Real cryptography, but with the seed's random numbers.
class RngCrypto final : public tls::OpensslCrypto {
 public:
  RngCrypto(const Setup& setup, Rng& rng);
  void fill_random(MutableBytes out) override { rng_.fill(out); }

 private:
  Rng& rng_;
};

// What the CPUs share.
struct MachineState {
  EventLog& event_log;
  Rng& rng;
  LogSink& log;
  broker::SharedState& shared;
  unikernel::FlowSteering steering;
  std::uint64_t secret = 0;
  std::function<void(const Frame&)> transmit;
  std::function<void(ShardIndex)> wake;
  std::map<DetachedSocket, std::unique_ptr<net::MovingConnection>> moving;
  std::uint64_t moves = 0;
  std::set<std::uint16_t> moved_ports;  // The flows in the steering table.
};

class ShardHost final : public Machine, public net::StackHandler, public net::Nic {
 public:
  ShardHost(MachineState& machine, ShardIndex index);
  ~ShardHost() override;

  void take_turn(Now now, bool stops);
  // By the machine's clock. A shard runs only when it has an event or deadline, so a lost wake-up shows as a hang.
  [[nodiscard]] RunTime due() const { return is_woken || !arrived.empty() ? RunTime{} : deadline_; }

  [[nodiscard]] const broker::Shard& shard() const { return shard_; }
  [[nodiscard]] const net::Counters& network() const { return stack_.counters(); }

  std::vector<Frame> arrived;  // In its NIC receive queue.
  bool is_woken = true;

 private:
  static net::Handle handle_of(Socket socket) { return net::Handle{std::to_underlying(socket)}; }
  static Socket socket_of(net::Handle handle) { return Socket{std::to_underlying(handle)}; }
  static ConnectionId id_of(net::Tag tag) { return std::bit_cast<ConnectionId>(tag); }
  static Endpoint remote_of(const net::Flow& flow) { return {net::to_address(flow.remote), flow.remote_port}; }
  [[nodiscard]] ListenerIndex listener_of(const net::Flow& flow) const;

  net::Admission admit(const net::Flow& flow) override;
  std::optional<net::Tag> on_accepted(const net::Flow& flow, net::Handle handle) override;
  void on_received(net::Tag tag, Bytes bytes) override { shard_.on_received(id_of(tag), bytes); }
  void on_receiving_ended(net::Tag tag) override { shard_.on_receiving_ended(id_of(tag)); }
  void on_sent(net::Tag tag, bool succeeded) override { shard_.on_sent(id_of(tag), succeeded); }
  void on_detached(net::Tag tag, std::unique_ptr<net::MovingConnection> connection) override;
  void on_adopted_flow_gone(const net::Flow& flow) override;
  std::uint64_t keyed_digest(Bytes bytes) override { return digest_under(machine_.secret, bytes); }

  // No bridge is configured.
  void dial(DialId id, const std::string& host, std::uint16_t port, const std::string& source) override;
  bool may_begin(const net::Flow& /*flow*/) override { return false; }
  std::optional<net::Tag> on_dialed(net::DialTag /*dial*/, const net::Flow& /*flow*/, net::Handle /*handle*/) override {
    return std::nullopt;
  }
  void on_dial_failed(net::DialTag /*dial*/, std::string_view /*why*/) override {}

  void send(Socket socket, Buffer bytes) override { stack_.send(handle_of(socket), std::move(bytes)); }
  void finish_sending(Socket socket) override { stack_.finish_sending(handle_of(socket)); }
  void pause(Socket socket) override { stack_.pause(handle_of(socket)); }
  void resume(Socket socket) override { stack_.resume(handle_of(socket)); }
  void close(Socket socket) override { stack_.close(handle_of(socket)); }
  void detach(Socket socket) override { stack_.detach(handle_of(socket)); }
  Socket adopt(DetachedSocket socket, ConnectionId id) override;
  void wake(ShardIndex shard) override { machine_.wake(shard); }

  [[nodiscard]] Capabilities capabilities() const override { return {broker_mac}; }
  bool transmit(const net::OutgoingFrame& frame) override;

  MachineState& machine_;
  ShardIndex index_;
  RunTime deadline_ = never;
  RngCrypto crypto_;
  broker::Shard shard_;
  net::Stack stack_;
};

}  // namespace ternmq::simulation
