#include "broker/transport/transport.hpp"

#include <algorithm>
#include <bit>

#include "broker/auth/time_floor.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/transport/admission.hpp"
#include "broker/transport/connection_handler.hpp"
#include "broker/transport/outgoing_handler.hpp"
#include "broker/transport/proxy_header.hpp"
#include "broker/transport/web.hpp"
#include "platform/tls_record.hpp"

namespace ternmq::broker {
namespace {

using Status = TlsProgress::Status;

constexpr std::size_t stash_bytes_min = 16 * kib;
constexpr std::size_t stream_piece_bytes = 256 * kib;
// Closing at once could reset the stream, and the client would never read why it was closed.
constexpr auto linger = std::chrono::seconds{2};

// The plaintext for the next send.
Buffer take_output(IoBuffers& traffic, std::size_t piece_bytes) {
  if (!traffic.streamed) {
    return traffic.output.take();
  }
  const Bytes piece = traffic.stream_rest.first(std::min(traffic.stream_rest.size(), piece_bytes));
  Buffer plaintext(traffic.pool);
  plaintext.reserve(traffic.stream_at + piece.size());
  plaintext.append(traffic.output.bytes().first(traffic.stream_at));
  plaintext.append(piece);
  traffic.output.drop_front(std::exchange(traffic.stream_at, 0));
  traffic.stream_rest = traffic.stream_rest.subspan(piece.size());
  if (traffic.stream_rest.empty()) {
    traffic.streamed = {};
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
                     Admission& admission, ConnectionHandler& connection_handler, Web& web)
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
  if (context_.is_stopping || !admission_.take_place(listener, remote)) {
    return std::nullopt;
  }
  context_.counters.accepted_connections += 1;
  Connection& connection = create(listener, remote, socket);
  connection.is_web = settings.protocol != config::Protocol::mqtt;
  connection.awaits_proxy_header = settings.is_proxy(remote.address);
  admission_.enter(connection);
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
  connection.is_link = true;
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
    connection_handler_.shed(connection, no_memory_for_input);
  } else if (connection.awaits_proxy_header) [[unlikely]] {
    read_proxy_header(connection, bytes);
  } else {
    take_in(connection, bytes);
  }
}

void Transport::read_proxy_header(Connection& connection, Bytes fresh) {
  Buffer& wire = touch(connection).wire;
  wire.append(fresh);
  const auto header = parse_proxy_header(wire.bytes());
  if (!header) {
    connection_handler_.drop(connection, header.error());
  } else if (header->size != 0) {
    connection.awaits_proxy_header = false;
    connection.remote = header->client.value_or(connection.remote);
    const Buffer all = wire.take();
    if (!context_.listener_of(connection).allows(connection.remote.address)) {
      connection_handler_.drop(connection, "it is not in the listener's allow_from");
    } else if (all.size() > header->size) {
      take_in(connection, all.bytes().subspan(header->size));
    }
  }
}

void Transport::hand_on(Connection& connection, Bytes plaintext) {
  if (connection.is_web) [[unlikely]] {
    web_.receive(connection, std::exchange(plaintext, {}));
  }
  connection_handler_.on_input(connection, plaintext);
}

void Transport::take_in(Connection& connection, Bytes bytes) {
  if (connection.phase == Phase::handshaking) {
    touch(connection).wire.append(bytes);
    if (!connection.awaits_handshake_turn) {
      admission_.await_handshake(connection);
    }
    regulate(connection);
  } else if (connection.tls != nullptr) {
    open_records(connection, bytes);
  } else {
    hand_on(connection, bytes);
  }
}

void Transport::on_receiving_ended(Connection& connection) {
  connection.input_ended = connection.socket_ended = true;
  touch(connection);
  if (!connection.awaits_handshake_turn) {
    connection_handler_.on_input(connection, {});
  } else if (connection.tls == nullptr && admission_.has_line_of_handshakes()) {
    // The handshake can never finish. Without a backlog its ClientHello is still read, so that the log can say what was
    // wrong.
    connection_handler_.lose(connection);
  }
}

void Transport::on_sent(Connection& connection, bool succeeded) {
  // After a failure the connection lives until its input ends: a DISCONNECT may be waiting there.
  connection.is_sending = connection.is_stuck_sending = false;
  connection.send_failed = connection.send_failed || !succeeded;
  if (connection.traffic != nullptr || connection.phase == Phase::closing) {
    touch(connection);
  }
}

void Transport::begin_traffic(Connection& connection) {
  if (connection.traffic == nullptr) {
    connection.traffic = make_pooled<IoBuffers>(context_.pool);
  }
  connection.is_touched = true;
  touched_.push_back(connection.id);
  if (touched_.size() % touches_per_fit == 0) {
    fit_outputs();
  }
}

void Transport::fit_outputs() {
  output_limit_ = std::min(output_bytes_max, memory_budget_.output_bytes_for(touched_.size() + touches_per_fit));
}

void Transport::shake_hands(Connection& connection) {
  connection.awaits_handshake_turn = false;
  if (connection.tls == nullptr) {
    connection.tls = context_.crypto.accept(connection.listener, time_floor_.certificate_time());
  }
  IoBuffers& traffic = touch(connection);
  TlsPeer peer;
  const TlsProgress progress =
      connection.tls == nullptr
          ? TlsProgress{.status = Status::failed, .failure = "out of memory"}
          : context_.crypto.shake_hands(connection.tls, traffic.wire.bytes(), traffic.sealed, peer);
  traffic.wire.drop_front(progress.consumed);
  if (progress.status == Status::established) {
    connection.phase = Phase::awaiting_connect;
    admission_.end_work(connection);
    context_.counters.tls_handshakes += 1;
    context_.counters.tls_resumptions += peer.resumed ? 1 : 0;
    connection.arrival = std::make_unique<PendingConnect>(PendingConnect{.certificate = std::move(peer)});
    if (connection.is_link) {
      handler_of(connection).on_ready(connection);
    }
    open_records(connection, {});
  } else if (progress.status == Status::failed) {
    context_.counters.tls_failures += 1;
    connection_handler_.drop(connection, "the TLS handshake failed: " + progress.failure);
  } else {
    connection.input_ended = connection.input_ended || progress.status == Status::closed;
    connection_handler_.on_input(connection, {});
  }
}

void Transport::open_records(Connection& connection, Bytes fresh) {
  IoBuffers& traffic = touch(connection);
  TlsProgress progress;
  Buffer& plaintext = connection.is_web ? web_.state_of(connection).received : traffic.input;
  plaintext.reserve(traffic.wire.size() + fresh.size());
  if (!traffic.wire.empty()) {
    const Bytes copied = fresh.first(std::min(fresh.size(), missing_bytes_of_record(traffic.wire.bytes())));
    fresh = fresh.subspan(copied.size());
    traffic.wire.append(copied);
    progress = context_.crypto.open(*connection.tls, traffic.wire.bytes(), plaintext, traffic.sealed);
    traffic.wire.drop_front(progress.consumed);
  }
  if (!fresh.empty() && progress.status == Status::open) {
    progress = context_.crypto.open(*connection.tls, fresh, plaintext, traffic.sealed);
    traffic.wire.append(fresh.subspan(progress.consumed));
  }
  if (progress.status == Status::failed) {
    context_.warn([&] { return fmt::format("closing {}: {}", describe(connection), progress.failure); });
  }
  connection.input_ended = connection.input_ended || progress.status != Status::open;
  hand_on(connection, {});
}

void Transport::stream_payload(Connection& connection, const MessageRef& message) {
  IoBuffers& traffic = touch(connection);
  TERNMQ_ASSERT(!traffic.streamed);
  traffic.streamed = message;
  traffic.stream_rest = message.view().payload;
  traffic.stream_at = traffic.output.size();
}

void Transport::regulate(Connection& connection) {
  const bool pauses = connection.phase != Phase::closing && is_blocked(connection) &&
                      connection.traffic->received_bytes() > std::max(output_limit_, stash_bytes_min);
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

void Transport::flush() {
  // Refilling one connection's output can mark another dirty, so the list may grow.
  for (std::size_t i = 0; i < touched_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    if (Connection* const connection = context_.connections.find(touched_[i])) {
      flush(*connection);
    }
  }
  touched_.clear();
}

void Transport::await_disk(Connection& connection) { touch(connection).gate = journal_.await(); }

bool Transport::passes_gate(Connection& connection) {
  IoBuffers& traffic = *connection.traffic;
  const bool passes = journal_.is_durable(traffic.gate);
  if (!passes && !traffic.is_at_gate) {
    at_gate_.push_back(connection.id);
  }
  traffic.is_at_gate = !passes;
  return passes;
}

void Transport::on_durable() {
  std::erase_if(at_gate_, [&](ConnectionId id) {
    Connection* const connection = context_.connections.find(id);
    return connection == nullptr || connection->traffic == nullptr || !touch(*connection).is_at_gate;
  });
}

void Transport::flush(Connection& connection) {
  IoBuffers& traffic = *connection.traffic;
  // The output limit varies with free memory, so messages may be waiting even though the output has room now.
  const Queues* const queues = connection.session != nullptr ? connection.session->queues.get() : nullptr;
  const bool was_full =
      !has_room(connection) || (!traffic.output.empty() && queues != nullptr && queues->has_waiting());
  if (!connection.is_sending && !connection.send_failed && connection.phase != Phase::moving &&
      passes_gate(connection)) {
    send_next(connection);
    if (was_full && connection.session != nullptr) {
      connection_handler_.on_writable(*connection.session);
      if (!connection.is_sending && traffic.has_output() && passes_gate(connection)) {  // No `on_sent` would follow.
        send_next(connection);
      }
    }
  }
  connection.is_touched = false;
  if (connection.phase == Phase::closing) {
    traffic.drop_input();
    const bool has_sent_all = !connection.is_sending && !traffic.is_at_gate;
    if (connection.send_failed || (has_sent_all && connection.socket_ended)) {
      destroy(connection);
    } else if (has_sent_all && !connection.has_finished_sending) {
      connection.has_finished_sending = true;
      context_.machine.finish_sending(connection.socket);
    }
  } else if (!traffic.has_output() && traffic.received_bytes() == 0 && traffic.suback.empty() &&
             traffic.pending.empty() && journal_.is_durable(traffic.gate) &&
             (traffic.web == nullptr || traffic.web->is_idle())) {
    connection.traffic.reset();
  } else {
    traffic.wire.shrink();
    traffic.input.shrink();
  }
}

void Transport::send_next(Connection& connection) {
  IoBuffers& traffic = *connection.traffic;
  Buffer bytes = take_output(traffic, std::clamp(output_limit_, 4 * kib, stream_piece_bytes));
  if (!bytes.empty()) {
    connection.output_size_bits = std::bit_width(std::min(bytes.size(), output_bytes_max / 2)) & 31U;
  }
  const bool is_last = connection.phase == Phase::closing && traffic.output.empty() && !traffic.streamed;
  if (connection.is_web) [[unlikely]] {
    bytes = web_.wrap(connection, bytes.bytes(), is_last);
  }
  if (connection.tls != nullptr) {
    if (!bytes.empty() && !context_.crypto.seal(*connection.tls, bytes.bytes(), traffic.sealed)) {
      connection_handler_.lose(connection);
    }
    if (is_last) {
      context_.crypto.seal_close_notify(*connection.tls, traffic.sealed);
      context_.crypto.release(*connection.tls);
      connection.tls.reset();
    }
    bytes = traffic.sealed.take();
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
  touch(connection);
  regulate(connection);
  context_.connection_timers.set(connection, context_.now.run + linger);
}

void Transport::destroy(Connection& connection) {
  if (connection.is_link) {
    outgoing_.erase(connection.id.slot);
  }
  context_.machine.close(connection.socket);
  admission_.leave(connection);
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
  IoBuffers& traffic = touch(connection);
  if (connection.tls != nullptr) {
    context_.crypto.release(*connection.tls);
  }
  auto state = std::make_unique<msg::Handover::State>(msg::Handover::State{
      .socket = socket,
      .listener = connection.listener,
      .remote = connection.remote,
      .tls = std::move(connection.tls),
      .arrival = std::move(connection.arrival),
      .wire = traffic.wire.take(),
      .input = traffic.input.take(),
      .sealed = traffic.sealed.take(),
      .web = std::move(traffic.web),
      .input_ended = connection.input_ended,
  });
  for (Buffer* const buffer : {&state->wire, &state->input, &state->sealed}) {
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
  connection.arrival = std::move(state.arrival);
  connection.input_ended = state.input_ended;
  IoBuffers& traffic = touch(connection);
  connection.is_web = connection.is_upgraded = context_.listener_of(connection).protocol == config::Protocol::websocket;
  traffic.web = std::move(state.web);
  traffic.wire.append(state.wire.bytes());
  traffic.input.append(state.input.bytes());
  traffic.sealed.append(state.sealed.bytes());
  return connection;
}

}  // namespace ternmq::broker
