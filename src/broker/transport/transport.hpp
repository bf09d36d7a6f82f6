// Moves a connection's bytes: accepting, TLS, sending, pausing, closing, and changing shards.
#pragma once
#include <map>
#include <optional>
#include <vector>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"
#include "broker/model/counters.hpp"

namespace ternmq::broker {

class Admission;
class ConnectionHandler;
class JournalWriter;
class MemoryBudget;
class OutgoingHandler;
class TimeFloor;
class WebTransport;
struct ShardContext;

class Transport : Pinned {
 public:
  Transport(ShardContext& context, JournalWriter& journal, MemoryBudget& memory_budget, TimeFloor& time_floor,
            Admission& admission, ConnectionHandler& connection_handler, WebTransport& web);

  static constexpr std::size_t output_bytes_max = 512 * kib;

  [[nodiscard]] std::optional<ConnectionId> accept(ListenerIndex listener, const Endpoint& remote, Socket socket);
  // For a socket that was dialled. With `tls`, `on_ready` follows the handshake. Without it the caller may send now.
  Connection& open_outgoing(OutgoingHandler& handler, ListenerIndex listener, const Endpoint& remote, Socket socket,
                            std::unique_ptr<TlsChannel> tls);
  [[nodiscard]] OutgoingHandler& handler_of(const Connection& outgoing) const;
  void on_received(Connection& connection, Bytes bytes);
  void on_receiving_ended(Connection& connection);
  void on_sent(Connection& connection, bool succeeded);

  // Schedules the connection to be flushed at the end of the turn, and returns its buffers.
  IoBuffers& mark_dirty(Connection& connection) {
    if (!connection.is_dirty) {
      add_to_flush_list(connection);
    }
    return *connection.io_buffers;
  }

  // The buffer to write one packet to. Each call counts as a sent packet.
  Buffer& output(Connection& connection) {
    sent_packets_ += 1;
    Buffer& output = mark_dirty(connection).output;
    if (output.empty()) {
      output.reserve(std::min(std::size_t{1} << connection.output_size_bits, output_limit_));
    }
    return output;
  }

  // Whether another message may go to the output. One that may not waits in its session's queue.
  [[nodiscard]] bool has_room(const Connection& connection) const {
    const IoBuffers* const io_buffers = connection.io_buffers.get();
    if (connection.awaits_confirmation) [[unlikely]] {
      return false;
    }
    return io_buffers == nullptr
               ? output_limit_ != 0
               : io_buffers->output.size() < output_limit_ && !io_buffers->streamed && !io_buffers->awaits_commit;
  }

  // Delays the output until everything that this shard has written to the journal so far is durable.
  void hold_output_until_commit(Connection& connection);
  void on_durable();

  // Appends a large message's payload to the output, without copying it.
  void stream_payload(Connection& connection, const MessageRef& message);

  // Pauses reading while a blocked connection's input has piled up, and resumes it afterwards.
  void regulate_reading(Connection& connection);

  // Sends what is left, then closes. The connection stays valid until the end of the turn.
  void close(Connection& connection);
  void destroy(Connection& connection);

  void start_moving(Connection& connection);
  std::unique_ptr<msg::Handover::State> pack(Connection& connection, DetachedSocket socket);
  Connection& unpack(msg::Handover::State& state);

  // Runs one step of the TLS handshake.
  void advance_handshake(Connection& connection);
  // Sets the output limit by dividing the free memory among the connections to flush in this turn.
  void fit_outputs();
  void flush();
  [[nodiscard]] bool has_work() const { return dirty_count() != 0; }

 private:
  static constexpr std::size_t touches_per_fit = 4;

  [[nodiscard]] std::size_t dirty_count() const { return dirty_connections_.size() + dirty_senders_.size(); }
  Connection& create(ListenerIndex listener, const Endpoint& remote, Socket socket);
  void read_proxy_header(Connection& connection, Bytes fresh);
  void process_input(Connection& connection, Bytes bytes);
  void deliver_plaintext(Connection& connection, Bytes plaintext);
  void add_to_flush_list(Connection& connection);
  void open_records(Connection& connection, Bytes fresh);
  [[nodiscard]] bool is_output_committed(Connection& connection);
  void send_next(Connection& connection);
  void prefetch_for_flush(std::size_t index);
  void flush(Connection& connection);

  ShardContext& context_;
  JournalWriter& journal_;
  MemoryBudget& memory_budget_;
  TimeFloor& time_floor_;
  Admission& admission_;
  ConnectionHandler& connection_handler_;
  WebTransport& web_;
  Counter& sent_packets_;
  std::vector<ConnectionId> dirty_connections_;
  // Those that were heard from in this turn. They are flushed last, so that a delivery goes before its acknowledgement.
  std::vector<ConnectionId> dirty_senders_;
  std::vector<ConnectionId> awaiting_commit_;
  std::map<std::uint32_t, OutgoingHandler*> outgoing_;  // By connection slot.
  std::size_t output_limit_ = output_bytes_max;
};

}  // namespace ternmq::broker
