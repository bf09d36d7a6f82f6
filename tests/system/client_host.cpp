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
  return Dice(secret ^ std::hash<std::string_view>{}(to_text(bytes))).next();
}

ClientHost::ClientHost(Chronicle& chronicle, Dice& dice, Path& to_broker)
    : chronicle_(chronicle),
      dice_(dice),
      to_broker_(to_broker),
      secret_(dice.next()),
      stack_({.uses_dhcp = false,
              .fixed = net::Addressing{net::test::our_address, 24},
              .mtu = dice.pick<std::uint16_t>({576, 1500, 1500})},
             *this, *this, *this) {}

ClientHost::Line ClientHost::dial(Caller* caller, std::uint16_t port) {
  lines_.push_back({.caller = caller});
  stack_.dial(net::DialTag{lines_.size() - 1}, to_string(net::to_address(broker_address)), port);
  due_ = chronicle_.now;
  return lines_.size() - 1;
}

void ClientHost::drop_in(std::uint16_t port, std::string bytes) {
  State& line = lines_[dial(nullptr, port)];
  line.unsent = std::move(bytes);
  line.closes_when_sent = true;
}

void ClientHost::write(Line line, const std::string& bytes) {
  lines_[line].unsent += bytes;
  due_ = chronicle_.now;
}

void ClientHost::set_reading(Line line, bool reads) {
  reads ? stack_.resume(*lines_[line].handle) : stack_.pause(*lines_[line].handle);
  due_ = chronicle_.now;
}

void ClientHost::part(Line line, Parting how) {
  State& state = lines_[line];
  state.caller = nullptr;
  if (how == Parting::vanish) {
    vanished_.insert(state.ports);
  }
  how == Parting::forget ? set_reading(line, true) : close(state);
}

void ClientHost::close(State& line) {
  stack_.close(*std::exchange(line.handle, std::nullopt));
  due_ = chronicle_.now;
}

void ClientHost::take_turn(const std::vector<Frame>& frames) {
  for (const Frame& frame : frames) {
    if (may_begin(net::destination_of(frame).flow)) {
      stack_.receive({frame});
    }
  }
  stack_.advance();
  for (State& line : lines_) {
    if (line.handle && !line.is_sending) {
      send_some(line);
    }
  }
  due_ = stack_.flush();
}

// Now and then a segment ends within a packet.
void ClientHost::send_some(State& line) {
  if (line.unsent.empty()) {
    if (line.closes_when_sent) {
      close(line);
    }
    return;
  }
  const std::size_t size = dice_.percent(10) ? 1 + dice_.below(line.unsent.size()) : line.unsent.size();
  Buffer bytes(&pool_);
  bytes.append(to_bytes(line.unsent).first(size));
  line.unsent.erase(0, size);
  line.is_sending = true;
  stack_.send(*line.handle, std::move(bytes));
}

bool ClientHost::transmit(const net::OutgoingFrame& frame) {
  const Frame bytes = flatten(frame);
  chronicle_.absorb(to_text(bytes));
  if (const net::Flow seen = net::destination_of(bytes).flow;
      !vanished_.contains({seen.remote_port, seen.local_port})) {
    to_broker_.put(bytes, chronicle_.now);
  }
  return true;
}

std::optional<net::Tag> ClientHost::on_dialed(net::DialTag dial, const net::Flow& flow, net::Handle handle) {
  State& line = lines_[std::to_underlying(dial)];
  line.handle = handle;
  line.ports = {flow.local_port, flow.remote_port};
  if (line.caller != nullptr) {
    line.caller->on_connected();
  }
  return net::Tag{std::to_underlying(dial)};
}

void ClientHost::on_dial_failed(net::DialTag dial, std::string_view /*why*/) {
  if (Caller* const caller = lines_[std::to_underlying(dial)].caller) {
    caller->on_ended();
  }
}

void ClientHost::on_received(net::Tag tag, Bytes bytes) {
  if (Caller* const caller = lines_[std::to_underlying(tag)].caller) {
    caller->on_received(to_text(bytes));
  }
}

void ClientHost::on_receiving_ended(net::Tag tag) {
  State& line = lines_[std::to_underlying(tag)];
  close(line);
  if (line.caller != nullptr) {
    line.caller->on_ended();
  }
}

}  // namespace ternmq::simulation
