// One stack's TCP connections. Each group of private methods has its own file.
#pragma once
#include "base/containers/hash_index.hpp"
#include "net/link/link.hpp"
#include "net/tcp/connection.hpp"
#include "net/tcp/refused_flows.hpp"
#include "net/tcp/tcp_secrets.hpp"

namespace ternmq::net {

// A connection's memory is freed only in `flush` and on detaching, so the handler may do anything during an event.
class Tcp : Pinned {
 public:
  static constexpr std::size_t half_open_max = 1024;
  static constexpr std::size_t time_wait_max = 8192;
  static constexpr std::size_t orphans_max = 8192;

  enum class Failure : std::uint8_t { refused, unreachable, address_lost };

  // Receives the result of each `connect`.
  class Caller : Pinned {
   public:
    virtual ~Caller() = default;
    // Nothing if the connection is no longer wanted.
    virtual std::optional<Tag> on_connected(const Flow& flow, Handle handle) = 0;
    virtual void on_not_connected(const Flow& flow, Failure failure) = 0;
  };

  Tcp(Context& context, Link& link, std::size_t buffer_bytes_max)
      : context_(context), link_(link), buffer_bytes_max_(buffer_bytes_max) {}

  void receive(const Flow& flow, const Segment& segment);
  // False unless it is about a segment in flight.
  [[nodiscard]] bool receive(const IcmpError& report);
  void advance();
  void flush();
  [[nodiscard]] RunTime next_deadline() const;
  // The address is gone, so the peers are not told.
  void end_all(Scope scope);

  void report_to(Caller& caller) { caller_ = &caller; }
  // Nothing if no port is free. It tries until it is answered or abandoned.
  [[nodiscard]] std::optional<Flow> connect(const Ip& remote, std::uint16_t port);
  void abandon(const Flow& flow);

  void send(Handle handle, Buffer bytes);
  void finish_sending(Handle handle);
  void pause(Handle handle);
  void resume(Handle handle);
  void close(Handle handle);
  void detach(Handle handle);
  Handle adopt(std::unique_ptr<MovingConnection> moving, Tag tag);

 private:
  struct TimeWait {
    Id<Connection> connection;
    RunTime ends_at;
  };
  enum class Outcome : std::uint8_t { finished, has_more, refused };

  // tcp.cpp: the table, the timers and the handler's events.
  [[nodiscard]] Connection* find(const Flow& flow);
  Connection& held(Handle handle);
  Connection& insert(ConnectionState state);
  void unlist(Connection& connection);
  void destroy(Connection& connection);
  Transfer& transfer_of(Connection& connection);
  void recount(Connection& connection);
  [[nodiscard]] bool is_short_of_memory() const;
  void end(Connection& connection);
  void reset(Connection& connection);
  void begin_time_wait(Connection& connection);
  void end_oldest_time_wait();
  void want_flush(Connection& connection);
  void settle(Connection& connection);
  void free_ended();
  void sweep_silent();
  void on_timer(Connection& connection);
  [[nodiscard]] bool send_is_done(const Connection& connection) const;
  void want_events(Connection& connection);
  void give_events(Connection& connection);
  void hand_over(Connection& connection);

  // tcp_handshake.cpp: segments that belong to no open connection.
  void receive_without_connection(const Flow& flow, const Segment& segment);
  void receive_half_open(Connection& connection, const Segment& segment);
  [[nodiscard]] bool admits(const Flow& flow, const Segment& segment);
  [[nodiscard]] bool has_time_for(const Flow& flow);
  Connection* answer_syn(const Flow& flow, const Segment& syn);
  void redeem_cookie(const Flow& flow, const Segment& segment);
  [[nodiscard]] ConnectionState begin(const Flow& flow);
  void agree(ConnectionState& state, Seq peer_start, const SynOptions& offer,
             const std::optional<Timestamps>& timestamps);
  void end_handshake(Connection& connection) const;
  void open(Connection& connection, const Segment& segment);
  void establish(Connection& connection, const Segment& segment);
  void reopen(Connection& old, const Segment& syn);
  void repeat_syn_ack(Connection& connection);

  // tcp_connect.cpp: the active open.
  void receive_syn_sent(Connection& connection, const Segment& segment);
  void fail(Connection& connection, Failure failure);
  void repeat_syn(Connection& connection);

  // tcp_input.cpp: segments of an open connection.
  void receive_open(Connection& connection, const Segment& segment);
  [[nodiscard]] bool lower_path_mtu(Connection& connection, const IcmpError& report);
  [[nodiscard]] bool screen(Connection& connection, const Segment& segment);
  void receive_reset(Connection& connection, const Segment& segment);
  void challenge(Connection& connection);
  void receive_ack(Connection& connection, const Segment& segment);
  void receive_data(Connection& connection, const Segment& segment);
  void receive_in_order(Connection& connection, Bytes bytes);
  [[nodiscard]] bool store(Connection& connection, Seq begin, Bytes bytes);
  void receive_fin(Connection& connection, Seq fin);
  void deliver_unread(Connection& connection);

  // tcp_output.cpp.
  [[nodiscard]] std::uint16_t link_mss(const Flow& flow) const;
  Outcome transmit_some(Connection& connection);
  Outcome transmit_data(Connection& connection);
  [[nodiscard]] bool send_data(Connection& connection, const Sender::Transmission& transmission);
  bool send_ack(Connection& connection, std::optional<SeqRange> duplicate = std::nullopt);
  bool send_syn(const ConnectionState& state, IfRingIsFull if_full);
  void send_reset(const Flow& flow, Seq seq, std::optional<Seq> ack);
  void refuse(const Flow& flow, const Segment& segment);
  [[nodiscard]] Segment segment_of(const ConnectionState& state, Seq seq, std::uint8_t flags) const;
  [[nodiscard]] bool send_segment(Connection& connection, Segment& segment, std::span<const Bytes> payload);
  bool emit(const Flow& flow, Segment& segment, std::span<const Bytes> payload, std::uint16_t mss,
            IfRingIsFull if_full);

  Context& context_;
  Link& link_;
  Caller* caller_ = nullptr;
  std::size_t buffer_bytes_max_;
  TcpSecrets secrets_{context_};
  TimerWheel timers_;
  Slab<Connection> connections_;
  HashIndex<Connection> index_;  // All but the closed ones.
  // Each holds a connection at most once.
  RingQueue<Id<Connection>> awaiting_flush_{&context_.pool};
  RingQueue<Id<Connection>> awaiting_events_{&context_.pool};
  RingQueue<TimeWait> time_waits_;
  RingQueue<Flow> gone_flows_;
  SendQueue::Pieces pieces_;  // Of the frame that is being sent.
  std::size_t ended_since_flush_ = 0;
  RunTime sweep_at_;
  std::uint32_t sweeps_ = 0;
  RunTime cookies_hold_until_ = RunTime::min();
  RefusedFlows refused_;
  ReplyLimit resets_{2000};
};

inline std::uint16_t wrapping_hour(RunTime now) {
  return static_cast<std::uint16_t>(now.time_since_epoch() / std::chrono::hours{1});
}

// The payload that a segment has room for, within a maximum segment size.
inline std::uint16_t payload_room(std::size_t mss, bool uses_timestamps) {
  return static_cast<std::uint16_t>(mss - (uses_timestamps ? timestamps_option_bytes : 0));
}

inline std::uint16_t mss_within(std::uint16_t mtu, const Ip& peer) {
  return static_cast<std::uint16_t>(mtu - (peer.is_v4() ? ip_header_bytes : ip6_header_bytes) - tcp_header_bytes);
}

}  // namespace ternmq::net
