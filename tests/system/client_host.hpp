// The machine that all clients share, with a real network stack.
#pragma once
#include <deque>
#include <set>

#include "net/host.hpp"
#include "system/event_log.hpp"
#include "system/rng.hpp"

namespace ternmq::simulation {

using net::test::Frame;
using net::test::Path;

inline constexpr net::Mac broker_mac = net::test::gateway_mac;
inline constexpr net::Ipv4 broker_address = net::test::gateway_address;

[[nodiscard]] Frame flatten(const net::OutgoingFrame& frame);
[[nodiscard]] std::uint64_t digest_under(std::uint64_t secret, Bytes bytes);

class ClientHandler : Pinned {
 public:
  virtual ~ClientHandler() = default;
  virtual void on_connected() = 0;
  virtual void on_received(std::string_view bytes) = 0;
  // Also if it never connected. The connection is already closed.
  virtual void on_ended() = 0;
};

enum class CloseMode : std::uint8_t {
  close,   // What was not sent yet is lost.
  forget,  // The connection stays open, and takes whatever comes.
  vanish,  // No more frames pass.
};

class ClientHost final : public net::Nic, public net::StackHandler, public LogSink {
 public:
  using ConnectionIndex = std::size_t;

  ClientHost(EventLog& event_log, Rng& rng, Path& to_broker);

  ConnectionIndex dial(ClientHandler* handler, std::uint16_t port);
  // Connects, sends the bytes and closes, without reading.
  void connect_and_close(std::uint16_t port, std::string bytes);
  void write(ConnectionIndex connection, const std::string& bytes);
  void set_reading(ConnectionIndex connection, bool reads);
  // The connection's handler gets no more callbacks.
  void end_connection(ConnectionIndex connection, CloseMode how);

  void follow_clock() { stack_.begin_turn(event_log_.now); }
  void take_turn(const std::vector<Frame>& frames);
  [[nodiscard]] RunTime due() const { return due_; }

 private:
  using Ports = std::pair<std::uint16_t, std::uint16_t>;  // Ours, and the broker's.

  struct State {
    ClientHandler* handler = nullptr;
    std::optional<net::Handle> handle;
    Ports ports;
    std::string unsent;
    bool is_sending = false;
    bool closes_when_sent = false;
  };

  void send_some(State& connection);
  void close(State& connection);

  [[nodiscard]] Capabilities capabilities() const override { return {net::test::our_mac}; }
  bool transmit(const net::OutgoingFrame& frame) override;
  net::Admission admit(const net::Flow& /*flow*/) override { return net::Admission::reset; }
  std::optional<net::Tag> on_accepted(const net::Flow& /*flow*/, net::Handle /*handle*/) override { return {}; }
  std::optional<net::Tag> on_dialed(net::DialTag dial, const net::Flow& flow, net::Handle handle) override;
  void on_dial_failed(net::DialTag dial, std::string_view why) override;
  bool may_begin(const net::Flow& flow) override { return !vanished_.contains({flow.local_port, flow.remote_port}); }
  void on_received(net::Tag tag, Bytes bytes) override;
  void on_receiving_ended(net::Tag tag) override;
  void on_sent(net::Tag tag, bool /*succeeded*/) override { connections_[std::to_underlying(tag)].is_sending = false; }
  void on_detached(net::Tag /*tag*/, std::unique_ptr<net::MovingConnection> /*connection*/) override {}
  void on_adopted_flow_gone(const net::Flow& /*flow*/) override {}
  std::uint64_t keyed_digest(Bytes bytes) override { return digest_under(secret_, bytes); }
  [[nodiscard]] bool wants(LogLevel /*level*/) const override { return false; }
  void write(LogLevel /*level*/, std::string_view /*text*/) override {}

  EventLog& event_log_;
  Rng& rng_;
  Path& to_broker_;
  std::uint64_t secret_;
  std::deque<State> connections_;
  std::set<Ports> vanished_;
  RunTime due_;
  BlockPool pool_;
  net::Stack stack_;
};

}  // namespace ternmq::simulation
