#include "broker/transport/transport.hpp"

#include <algorithm>
#include <bit>

#include "base/prefetch.hpp"
#include "broker/auth/time_floor.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/admission.hpp"
#include "broker/transport/connection_handler.hpp"
#include "broker/transport/outgoing_handler.hpp"
#include "broker/transport/proxy_header.hpp"
#include "broker/transport/web_transport.hpp"
#include "platform/tls_record.hpp"

namespace ternmq::broker {
namespace {

using Status = TlsProgress::Status;

constexpr std::size_t stash_bytes_min = 16 * kib;
constexpr std::size_t stream_piece_bytes = 256 * kib;
// Closing at once could reset the stream, and the client would never read why it was closed.
constexpr auto linger = std::chrono::seconds{2};

// The plaintext for the next send.
Buffer take_output(IoBuffers& io_buffers, std::size_t piece_bytes) {
  if (!io_buffers.streamed) {
    return io_buffers.output.take();
  }
  const Bytes piece = io_buffers.stream_rest.first(std::min(io_buffers.stream_rest.size(), piece_bytes));
  Buffer plaintext(io_buffers.pool);
  plaintext.reserve(io_buffers.stream_at + piece.size());
  plaintext.append(io_buffers.output.bytes().first(io_buffers.stream_at));
  plaintext.append(piece);
  io_buffers.output.drop_front(std::exchange(io_buffers.stream_at, 0));
  io_buffers.stream_rest = io_buffers.stream_rest.subspan(piece.size());
  if (io_buffers.stream_rest.empty()) {
    io_buffers.streamed = {};
  }
  return plaintext;
}

// The bytes still needed to complete the TLS record that `start` begins. SIZE_MAX if its header is incomplete, or if
// nothing is missing.
std::size_t missing_bytes_of_record(Bytes start) {
  using tls_record::header_bytes;
  const std::size_t size = start.size() < header_bytes ? 0 : header_bytes + tls_record::body_size(start);
  return size > start.size() ? size - start.size() : SIZE_MAX;
}

constexpr mqtt::Violation no_memory_for_input{mqtt::Reason::quota_exceeded,
                                              "the machine has no memory left for a packet this large"};

}  // namespace

Transport::Transport(ShardContext& context, JournalWriter& journal, MemoryBudget& memory_budget, TimeFloor& time_floor,
                     Admission& admission, ConnectionHandler& connection_handler, WebTransport& web)
    : context_(context),
      journal_(journal),
      memory_budget_(memory_budget),
      time_floor_(time_floor),
      admission_(admission),
      connection_handler_(connection_handler),
      web_(web),
      sent_packets_(context.counters.sent_packets) {}

std::optional<ConnectionId> Transport::accept(ListenerIndex listener, const Endpoint& remote, Socket socket) {
  const config::Listener& settings = context_.config.listeners[listener];
  if (context_.is_stopping || !admission_.reserve_slot(listener, remote)) {
    return std::nullopt;
  }
  context_.counters.accepted_connections += 1;
  Connection& connection = create(listener, remote, socket);
  connection.is_web = settings.protocol != config::Protocol::mqtt;
  connection.awaits_proxy_header = settings.is_proxy(remote.address);
  admission_.enter(connection);
  std::ignore = connection.awaits_proxy_header || admission_.count_address(connection);
  return connection.id;
}

Connection& Transport::create(ListenerIndex listener, const Endpoint& remote, Socket socket) {
  Connection& connection = context_.connections.create(listener, remote);
  connection.socket = socket;
  const bool has_tls = context_.listener_of(connection).transport == config::Transport::tls;
  connection.phase = has_tls ? Phase::handshaking : Phase::awaiting_connect;
  context_.connection_timers.set(connection,
                                 context_.now.run + std::chrono::seconds{context_.limits.connect_timeout_s});
  return connection;
}

Connection& Transport::open_outgoing(OutgoingHandler& handler, ListenerIndex listener, const Endpoint& remote,
                                     Socket socket, std::unique_ptr<TlsChannel> tls) {
  context_.shared.connections.force(1);
  context_.shared.listener_connections[listener].force(1);
  Connection& connection = create(listener, remote, socket);
  connection.is_outbound_bridge = true;
  outgoing_[connection.id.slot] = &handler;
  connection.tls = std::move(tls);
  if (connection.tls != nullptr) {
    admission_.await_handshake(connection);
  }
  return connection;
}

OutgoingHandler& Transport::handler_of(const Connection& outgoing) const {
  return *outgoing_.find(outgoing.id.slot)->second;
}

void Transport::on_received(Connection& connection, Bytes bytes) {
  if (connection.phase == Phase::closing || connection.input_ended) {
    return;
  }
  connection.last_heard = context_.now.run;
  context_.counters.received_bytes += bytes.size();
  if (!memory_budget_.allows_input(connection, bytes.size())) [[unlikely]] {
    connection_handler_.close_for_memory(connection, no_memory_for_input);
  } else if (connection.awaits_proxy_header) [[unlikely]] {
    read_proxy_header(connection, bytes);
  } else {
    process_input(connection, bytes);
  }
}

void Transport::read_proxy_header(Connection& connection, Bytes fresh) {
  Buffer& tls_input = mark_dirty(connection).tls_input;
  tls_input.append(fresh);
  const auto header = parse_proxy_header(tls_input.bytes());
  if (!header) {
    connection_handler_.close_silently(connection, header.error());
  } else if (header->size != 0) {
    connection.awaits_proxy_header = false;
    connection.remote = header->client.value_or(connection.remote);
    const Buffer all = tls_input.take();
    if (!admission_.count_address(connection)) {
      return;
    }
    if (!context_.listener_of(connection).allows(connection.remote.address)) {
      connection_handler_.close_silently(connection, "it is not in the listener's allow_from");
    } else if (all.size() > header->size) {
      process_input(connection, all.bytes().subspan(header->size));
    }
  }
}

void Transport::deliver_plaintext(Connection& connection, Bytes plaintext) {
  if (connection.is_web) [[unlikely]] {
    web_.receive(connection, std::exchange(plaintext, {}));
  }
  connection_handler_.on_input(connection, plaintext);
}

void Transport::process_input(Connection& connection, Bytes bytes) {
  if (connection.phase == Phase::handshaking) {
    mark_dirty(connection).tls_input.append(bytes);
    if (!connection.awaits_handshake_turn) {
      admission_.await_handshake(connection);
    }
    regulate_reading(connection);
  } else if (connection.tls != nullptr) {
    open_records(connection, bytes);
  } else {
    deliver_plaintext(connection, bytes);
  }
}

void Transport::on_receiving_ended(Connection& connection) {
  connection.input_ended = connection.socket_ended = true;
  mark_dirty(connection);
  if (!connection.awaits_handshake_turn) {
    connection_handler_.on_input(connection, {});
  } else if (connection.tls == nullptr && admission_.has_handshake_backlog()) {
    // The handshake can never finish. Without a backlog its ClientHello is still read, so that the log can say what was
    // wrong.
    connection_handler_.on_peer_closed(connection);
  }
}

void Transport::on_sent(Connection& connection, bool succeeded) {
  // After a failure the connection lives until its input ends: a DISCONNECT may be waiting there.
  connection.is_sending = connection.is_stuck_sending = false;
  connection.send_failed = connection.send_failed || !succeeded;
  if (connection.io_buffers != nullptr || connection.phase == Phase::closing) {
    mark_dirty(connection);
  }
}

void Transport::add_to_flush_list(Connection& connection) {
  if (connection.io_buffers == nullptr) {
    connection.io_buffers = make_pooled<IoBuffers>(context_.pool);
  }
  connection.is_dirty = true;
  (connection.last_heard == context_.now.run ? dirty_senders_ : dirty_connections_).push_back(connection.id);
  if (dirty_count() % touches_per_fit == 0) {
    fit_outputs();
  }
}

void Transport::fit_outputs() {
  output_limit_ = std::min(output_bytes_max, memory_budget_.output_bytes_for(dirty_count() + touches_per_fit));
}

void Transport::advance_handshake(Connection& connection) {
  connection.awaits_handshake_turn = false;
  if (connection.tls == nullptr) {
    context_.crypto.note_connections(context_.shared.connections.used());
    connection.tls = context_.crypto.accept(connection.listener, time_floor_.certificate_time());
  }
  IoBuffers& io_buffers = mark_dirty(connection);
  TlsPeer peer;
  const TlsProgress progress = connection.tls == nullptr
                                   ? TlsProgress{.status = Status::failed, .failure = "out of memory"}
                                   : context_.crypto.advance_handshake(connection.tls, io_buffers.tls_input.bytes(),
                                                                       io_buffers.tls_output, peer);
  io_buffers.tls_input.drop_front(progress.consumed);
  if (progress.status == Status::established) {
    connection.phase = Phase::awaiting_connect;
    admission_.end_work(connection);
    context_.counters.tls_handshakes += 1;
    context_.counters.tls_resumptions += peer.resumed ? 1 : 0;
    connection.connect_info = std::make_unique<PendingConnect>(PendingConnect{.certificate = std::move(peer)});
    if (connection.is_outbound_bridge) {
      handler_of(connection).on_ready(connection);
    }
    open_records(connection, {});
  } else if (progress.status == Status::failed) {
    context_.counters.tls_failures += 1;
    connection_handler_.close_silently(connection, "the TLS handshake failed: " + progress.failure);
  } else {
    connection.input_ended = connection.input_ended || progress.status == Status::closed;
    connection_handler_.on_input(connection, {});
  }
}

void Transport::open_records(Connection& connection, Bytes fresh) {
  IoBuffers& io_buffers = mark_dirty(connection);
  TlsProgress progress;
  Buffer& plaintext = connection.is_web ? web_.state_of(connection).received : io_buffers.input;
  plaintext.reserve(io_buffers.tls_input.size() + fresh.size());
  if (!io_buffers.tls_input.empty()) {
    const Bytes copied = fresh.first(std::min(fresh.size(), missing_bytes_of_record(io_buffers.tls_input.bytes())));
    fresh = fresh.subspan(copied.size());
    io_buffers.tls_input.append(copied);
    progress = context_.crypto.open(*connection.tls, io_buffers.tls_input.bytes(), plaintext, io_buffers.tls_output);
    io_buffers.tls_input.drop_front(progress.consumed);
  }
  if (!fresh.empty() && progress.status == Status::open) {
    progress = context_.crypto.open(*connection.tls, fresh, plaintext, io_buffers.tls_output);
    io_buffers.tls_input.append(fresh.subspan(progress.consumed));
  }
  if (progress.status == Status::failed) {
    context_.warn([&] { return fmt::format("closing {}: {}", describe(connection), progress.failure); });
  }
  connection.input_ended = connection.input_ended || progress.status != Status::open;
  deliver_plaintext(connection, {});
}

void Transport::stream_payload(Connection& connection, const MessageRef& message) {
  IoBuffers& io_buffers = mark_dirty(connection);
  TERNMQ_ASSERT(!io_buffers.streamed);
  io_buffers.streamed = message;
  io_buffers.stream_rest = message.view().payload;
  io_buffers.stream_at = io_buffers.output.size();
}

void Transport::regulate_reading(Connection& connection) {
  const bool pauses = connection.phase != Phase::closing && is_blocked(connection) &&
                      connection.io_buffers->received_bytes() > std::max(output_limit_, stash_bytes_min);
  if (pauses == connection.is_paused) {
    return;
  }
  connection.is_paused = pauses;
  if (pauses) {
    context_.machine.pause(connection.socket);
  } else {
    connection.last_heard = context_.now.run;
    context_.machine.resume(connection.socket);
  }
}

[[gnu::always_inline]] inline void Transport::prefetch_for_flush(std::size_t index) {
  constexpr std::size_t step = 4;
  if (index + 2 * step < dirty_connections_.size()) {
    prefetch(context_.connections.at(dirty_connections_[index + 2 * step].slot));
    if (const Connection* const coming = context_.connections.at(dirty_connections_[index + step].slot)) {
      prefetch(coming->io_buffers.get());
      prefetch(coming->session);
    }
  }
}

void Transport::flush() {
  // Refilling one connection's output can mark another dirty, so the lists may grow.
  for (std::size_t i = 0; i < dirty_count(); ++i) {
    if (i == dirty_connections_.size()) {
      dirty_connections_.insert(dirty_connections_.end(), dirty_senders_.begin(), dirty_senders_.end());
      dirty_senders_.clear();
    }
    prefetch_for_flush(i);
    if (Connection* const connection = context_.connections.find(dirty_connections_[i])) {
      flush(*connection);
    }
  }
  dirty_connections_.clear();
}

void Transport::hold_output_until_commit(Connection& connection) {
  mark_dirty(connection).commit_seq = journal_.await();
}

bool Transport::is_output_committed(Connection& connection) {
  IoBuffers& io_buffers = *connection.io_buffers;
  const bool passes = journal_.is_durable(io_buffers.commit_seq);
  if (!passes && !io_buffers.awaits_commit) {
    awaiting_commit_.push_back(connection.id);
  }
  io_buffers.awaits_commit = !passes;
  return passes;
}

void Transport::on_durable() {
  std::erase_if(awaiting_commit_, [&](ConnectionId id) {
    Connection* const connection = context_.connections.find(id);
    return connection == nullptr || connection->io_buffers == nullptr || !mark_dirty(*connection).awaits_commit;
  });
}

void Transport::flush(Connection& connection) {
  IoBuffers& io_buffers = *connection.io_buffers;
  // The output limit varies with free memory, so messages may be waiting even though the output has room now.
  const Queues* const queues = connection.session != nullptr ? connection.session->queues.get() : nullptr;
  const bool was_full =
      !has_room(connection) || (!io_buffers.output.empty() && queues != nullptr && queues->has_waiting());
  if (!connection.is_sending && !connection.send_failed && connection.phase != Phase::moving &&
      is_output_committed(connection)) {
    send_next(connection);
    if (was_full && connection.session != nullptr) {
      connection_handler_.on_writable(*connection.session);
      if (!connection.is_sending && io_buffers.has_output() &&
          is_output_committed(connection)) {  // No `on_sent` would follow.
        send_next(connection);
      }
    }
  }
  connection.is_dirty = false;
  if (connection.phase == Phase::closing) {
    io_buffers.drop_input();
    const bool has_sent_all = !connection.is_sending && !io_buffers.awaits_commit;
    if (connection.send_failed || (has_sent_all && connection.socket_ended)) {
      destroy(connection);
    } else if (has_sent_all && !connection.has_finished_sending) {
      connection.has_finished_sending = true;
      context_.machine.finish_sending(connection.socket);
    }
  } else if (!io_buffers.has_output() && io_buffers.received_bytes() == 0 && io_buffers.suback.empty() &&
             io_buffers.pending.empty() && journal_.is_durable(io_buffers.commit_seq) &&
             (io_buffers.web == nullptr || io_buffers.web->is_idle())) {
    connection.io_buffers.reset();
  } else {
    io_buffers.tls_input.shrink();
    io_buffers.input.shrink();
  }
}

void Transport::send_next(Connection& connection) {
  IoBuffers& io_buffers = *connection.io_buffers;
  Buffer bytes = take_output(io_buffers, std::clamp(output_limit_, 4 * kib, stream_piece_bytes));
  if (!bytes.empty()) {
    connection.output_size_bits = std::bit_width(std::min(bytes.size(), output_bytes_max / 2)) & 31U;
  }
  const bool is_last = connection.phase == Phase::closing && io_buffers.output.empty() && !io_buffers.streamed;
  if (connection.is_web) [[unlikely]] {
    bytes = web_.wrap(connection, bytes.bytes(), is_last);
  }
  if (connection.tls != nullptr) {
    if (!bytes.empty() && !context_.crypto.seal(*connection.tls, bytes.bytes(), io_buffers.tls_output)) {
      connection_handler_.on_peer_closed(connection);
    }
    if (is_last) {
      context_.crypto.seal_close_notify(*connection.tls, io_buffers.tls_output);
      context_.crypto.release(*connection.tls);
      connection.tls.reset();
    }
    bytes = io_buffers.tls_output.take();
  }
  if (!bytes.empty()) {
    connection.is_sending = true;
    context_.counters.sent_bytes += bytes.size();
    context_.machine.send(connection.socket, std::move(bytes));
  }
}

void Transport::close(Connection& connection) {
  if (connection.phase == Phase::moving) {  // The machine has stopped receiving, so no end of input would come.
    connection.send_failed = true;
  }
  connection.phase = Phase::closing;
  admission_.end_work(connection);
  mark_dirty(connection);
  regulate_reading(connection);
  context_.connection_timers.set(connection, context_.now.run + linger);
}

void Transport::destroy(Connection& connection) {
  if (connection.is_outbound_bridge) {
    outgoing_.erase(connection.id.slot);
  }
  context_.machine.close(connection.socket);
  admission_.leave(connection);
  admission_.uncount_address(connection);
  context_.shared.connections.give_back(1);
  context_.shared.listener_connections[connection.listener].give_back(1);
  if (connection.tls != nullptr) {
    context_.crypto.release(*connection.tls);
  }
  context_.connections.destroy(connection.id);
}

void Transport::start_moving(Connection& connection) {
  connection.phase = Phase::moving;
  context_.machine.detach(connection.socket);
}

std::unique_ptr<msg::Handover::State> Transport::pack(Connection& connection, DetachedSocket socket) {
  IoBuffers& io_buffers = mark_dirty(connection);
  if (connection.tls != nullptr) {
    context_.crypto.release(*connection.tls);
  }
  auto state = std::make_unique<msg::Handover::State>(msg::Handover::State{
      .socket = socket,
      .listener = connection.listener,
      .remote = connection.remote,
      .tls = std::move(connection.tls),
      .connect_info = std::move(connection.connect_info),
      .tls_input = io_buffers.tls_input.take(),
      .input = io_buffers.input.take(),
      .tls_output = io_buffers.tls_output.take(),
      .web = std::move(io_buffers.web),
      .input_ended = connection.input_ended,
  });
  for (Buffer* const buffer : {&state->tls_input, &state->input, &state->tls_output}) {
    buffer->rebind(nullptr);
  }
  context_.connections.destroy(connection.id);
  return state;
}

Connection& Transport::unpack(msg::Handover::State& state) {
  Connection& connection = context_.connections.create(state.listener, state.remote);
  connection.socket = context_.machine.adopt(state.socket, connection.id);
  connection.phase = Phase::logging_in;
  connection.tls = std::move(state.tls);
  connection.connect_info = std::move(state.connect_info);
  connection.input_ended = state.input_ended;
  IoBuffers& io_buffers = mark_dirty(connection);
  connection.is_web = connection.is_upgraded = context_.listener_of(connection).protocol == config::Protocol::websocket;
  io_buffers.web = std::move(state.web);
  io_buffers.tls_input.append(state.tls_input.bytes());
  io_buffers.input.append(state.input.bytes());
  io_buffers.tls_output.append(state.tls_output.bytes());
  return connection;
}

}  // namespace ternmq::broker
