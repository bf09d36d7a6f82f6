// The machine that all clients share, with a real network stack.
#pragma once
#include <deque>
#include <set>

#include "net/host.hpp"
#include "system/chronicle.hpp"
#include "system/dice.hpp"

namespace ternmq::simulation {

using net::test::Frame;
using net::test::Path;

inline constexpr net::Mac broker_mac = net::test::gateway_mac;
inline constexpr net::Ipv4 broker_address = net::test::gateway_address;

[[nodiscard]] Frame flatten(const net::OutgoingFrame& frame);
[[nodiscard]] std::uint64_t digest_under(std::uint64_t secret, Bytes bytes);

class Caller : Pinned {
 public:
  virtual ~Caller() = default;
  virtual void on_connected() = 0;
  virtual void on_received(std::string_view bytes) = 0;
  // Also if it never connected. The connection is already closed.
  virtual void on_ended() = 0;
};

enum class Parting : std::uint8_t {
  close,   // What was not sent yet is lost.
  forget,  // The connection stays open, and takes whatever comes.
  vanish,  // No more frames pass.
};

class ClientHost final : public net::Nic, public net::Owner, public LogSink {
 public:
  using Line = std::size_t;

  ClientHost(Chronicle& chronicle, Dice& dice, Path& to_broker);

  Line dial(Caller* caller, std::uint16_t port);
  // Connects, sends the bytes and closes, without reading.
  void drop_in(std::uint16_t port, std::string bytes);
  void write(Line line, const std::string& bytes);
  void set_reading(Line line, bool reads);
  // The connection's handler gets no more callbacks.
  void part(Line line, Parting how);

  void follow_clock() { stack_.begin_turn(chronicle_.now); }
  void take_turn(const std::vector<Frame>& frames);
  [[nodiscard]] RunTime due() const { return due_; }

 private:
  using Ports = std::pair<std::uint16_t, std::uint16_t>;  // Ours, and the broker's.

  struct State {
    Caller* caller = nullptr;
    std::optional<net::Handle> handle;
    Ports ports;
    std::string unsent;
    bool is_sending = false;
    bool closes_when_sent = false;
  };

  void send_some(State& line);
  void close(State& line);

  [[nodiscard]] Facts facts() const override { return {net::test::our_mac}; }
  bool transmit(const net::OutgoingFrame& frame) override;
  net::Admission admit(const net::Flow& /*flow*/) override { return net::Admission::reset; }
  std::optional<net::Tag> on_accepted(const net::Flow& /*flow*/, net::Handle /*handle*/) override { return {}; }
  std::optional<net::Tag> on_dialed(net::DialTag dial, const net::Flow& flow, net::Handle handle) override;
  void on_dial_failed(net::DialTag dial, std::string_view why) override;
  bool may_begin(const net::Flow& flow) override { return !vanished_.contains({flow.local_port, flow.remote_port}); }
  void on_received(net::Tag tag, Bytes bytes) override;
  void on_receiving_ended(net::Tag tag) override;
  void on_sent(net::Tag tag, bool /*succeeded*/) override { lines_[std::to_underlying(tag)].is_sending = false; }
  void on_detached(net::Tag /*tag*/, std::unique_ptr<net::MovingConnection> /*connection*/) override {}
  void on_adopted_flow_gone(const net::Flow& /*flow*/) override {}
  std::uint64_t keyed_digest(Bytes bytes) override { return digest_under(secret_, bytes); }
  [[nodiscard]] bool wants(LogLevel /*level*/) const override { return false; }
  void write(LogLevel /*level*/, std::string_view /*text*/) override {}

  Chronicle& chronicle_;
  Dice& dice_;
  Path& to_broker_;
  std::uint64_t secret_;
  std::deque<State> lines_;
  std::set<Ports> vanished_;
  RunTime due_;
  BlockPool pool_;
  net::Stack stack_;
};

}  // namespace ternmq::simulation
