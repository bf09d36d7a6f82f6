// MQTT clients on one thread, over TCP or TLS, with or without WebSocket. A failure is thrown out of Loop::run.
#pragma once
#include <functional>
#include <memory>
#include <string>

#include "loadgen/histogram.hpp"
#include "loadgen/packets.hpp"

struct ssl_session_st;

namespace ternmq::load {

using Ticket = std::shared_ptr<ssl_session_st>;

class Client : Pinned {
 public:
  virtual ~Client() = default;

  // Limits concurrent connection attempts, so that the broker's listen backlog does not overflow.
  virtual void connect() = 0;
  virtual void connect_now(const Ticket& ticket) = 0;

  // Packets appended here go out in one write, at the next `flush`.
  virtual Buffer& output() = 0;
  virtual void flush() = 0;
  // Sends DISCONNECT, and lets the broker close first, so that the ports in TIME_WAIT are not ours.
  virtual void disconnect() = 0;
  // Resets the connection. As after `disconnect`, no callback follows.
  virtual void reset_connection() = 0;

  // Null without TLS.
  [[nodiscard]] virtual Ticket ticket() const = 0;
  [[nodiscard]] virtual bool was_resumed() const = 0;

  ConnackLimits connack_limits;
  Clock::time_point dialled_at;
  Clock::time_point read_at;
  Clock::time_point reads_again_at;    // Until then, the socket is left unread.
  bool may_be_closed = false;          // If set, a close by the broker is not an error.
  std::function<void()> on_connected;  // At CONNACK.
  std::function<void(const mqtt::Frame&)> on_packet;
  std::function<void()> after_read;
  // If set, a connection that breaks before CONNACK calls this instead of throwing.
  std::function<void()> on_connect_failed;
};

// Only `post` and `stop` may be called from another thread while it runs.
class Loop : Pinned {
 public:
  Loop(const Target& target, std::uint32_t dials_max);
  ~Loop();

  // `name` is made unique to this run.
  std::shared_ptr<Client> make_client(const std::string& name);

  void run();
  void stop();
  void post(std::function<void()> task);
  void call_at(Clock::time_point time, std::function<void()> task);

  // The TLS version, cipher and group of its first handshake, or "plain". Empty before that.
  [[nodiscard]] const std::string& negotiated() const;

  Histogram latencies;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace ternmq::load
