#include "system/client_host.hpp"

namespace ternmq::simulation {

Frame flatten(const net::OutgoingFrame& frame) {
  Frame bytes(frame.headers.begin(), frame.headers.end());
  for (const Bytes piece : frame.payload) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  }
  return bytes;
}

std::uint64_t digest_under(std::uint64_t secret, Bytes bytes) {
  return Rng(secret ^ std::hash<std::string_view>{}(to_text(bytes))).next();
}

ClientHost::ClientHost(EventLog& event_log, Rng& rng, Path& to_broker)
    : event_log_(event_log),
      rng_(rng),
      to_broker_(to_broker),
      secret_(rng.next()),
      stack_({.uses_dhcp = false,
              .fixed = net::Addressing{net::test::our_address, 24},
              .mtu = rng.pick<std::uint16_t>({576, 1500, 1500})},
             *this, *this, *this) {}

ClientHost::ConnectionIndex ClientHost::dial(ClientHandler* handler, std::uint16_t port) {
  connections_.push_back({.handler = handler});
  stack_.dial(net::DialTag{connections_.size() - 1}, to_string(net::to_address(broker_address)), port);
  due_ = event_log_.now;
  return connections_.size() - 1;
}

void ClientHost::connect_and_close(std::uint16_t port, std::string bytes) {
  State& connection = connections_[dial(nullptr, port)];
  connection.unsent = std::move(bytes);
  connection.closes_when_sent = true;
}

void ClientHost::write(ConnectionIndex connection, const std::string& bytes) {
  connections_[connection].unsent += bytes;
  due_ = event_log_.now;
}

void ClientHost::set_reading(ConnectionIndex connection, bool reads) {
  reads ? stack_.resume(*connections_[connection].handle) : stack_.pause(*connections_[connection].handle);
  due_ = event_log_.now;
}

void ClientHost::end_connection(ConnectionIndex connection, CloseMode how) {
  State& state = connections_[connection];
  state.handler = nullptr;
  if (how == CloseMode::vanish) {
    vanished_.insert(state.ports);
  }
  how == CloseMode::forget ? set_reading(connection, true) : close(state);
}

void ClientHost::close(State& connection) {
  stack_.close(*std::exchange(connection.handle, std::nullopt));
  due_ = event_log_.now;
}

void ClientHost::take_turn(const std::vector<Frame>& frames) {
  for (const Frame& frame : frames) {
    if (may_begin(net::destination_of(frame).flow)) {
      stack_.receive({frame});
    }
  }
  stack_.advance();
  for (State& connection : connections_) {
    if (connection.handle && !connection.is_sending) {
      send_some(connection);
    }
  }
  due_ = stack_.flush();
}

// Now and then a segment ends within a packet.
void ClientHost::send_some(State& connection) {
  if (connection.unsent.empty()) {
    if (connection.closes_when_sent) {
      close(connection);
    }
    return;
  }
  const std::size_t size = rng_.percent(10) ? 1 + rng_.below(connection.unsent.size()) : connection.unsent.size();
  Buffer bytes(&pool_);
  bytes.append(to_bytes(connection.unsent).first(size));
  connection.unsent.erase(0, size);
  connection.is_sending = true;
  stack_.send(*connection.handle, std::move(bytes));
}

bool ClientHost::transmit(const net::OutgoingFrame& frame) {
  const Frame bytes = flatten(frame);
  event_log_.absorb(to_text(bytes));
  if (const net::Flow seen = net::destination_of(bytes).flow;
      !vanished_.contains({seen.remote_port, seen.local_port})) {
    to_broker_.put(bytes, event_log_.now);
  }
  return true;
}

std::optional<net::Tag> ClientHost::on_dialed(net::DialTag dial, const net::Flow& flow, net::Handle handle) {
  State& connection = connections_[std::to_underlying(dial)];
  connection.handle = handle;
  connection.ports = {flow.local_port, flow.remote_port};
  if (connection.handler != nullptr) {
    connection.handler->on_connected();
  }
  return net::Tag{std::to_underlying(dial)};
}

void ClientHost::on_dial_failed(net::DialTag dial, std::string_view /*why*/) {
  if (ClientHandler* const handler = connections_[std::to_underlying(dial)].handler) {
    handler->on_ended();
  }
}

void ClientHost::on_received(net::Tag tag, Bytes bytes) {
  if (ClientHandler* const handler = connections_[std::to_underlying(tag)].handler) {
    handler->on_received(to_text(bytes));
  }
}

void ClientHost::on_receiving_ended(net::Tag tag) {
  State& connection = connections_[std::to_underlying(tag)];
  close(connection);
  if (connection.handler != nullptr) {
    connection.handler->on_ended();
  }
}

}  // namespace ternmq::simulation
