#include "system/shard_host.hpp"

#include "tls/openssl_setup.hpp"

namespace ternmq::simulation {

RngCrypto::RngCrypto(const Setup& setup, Rng& rng) : OpensslCrypto(tls::OpensslSetup::contexts_of(setup)), rng_(rng) {}

ShardHost::ShardHost(MachineState& machine, ShardIndex index)
    : machine_(machine),
      index_(index),
      crypto_(*machine.shared.first_setup, machine.rng),
      shard_(machine.shared, index, *this, crypto_, machine.log),
      stack_({.is_first = index == 0, .uses_dhcp = false, .fixed = net::Addressing{broker_address, 24}}, *this, *this,
             machine.log) {}

ShardHost::~ShardHost() {
  machine_.event_log.count("segment out of order", network().segments_out_of_order);
  machine_.event_log.count("segment sent again", network().retransmissions);
}

void ShardHost::take_turn(Now now, bool stops) {
  unikernel::FlowSteering& steering = machine_.steering;
  const std::vector<Frame> frames = std::exchange(arrived, {});
  is_woken = false;
  steering.end_sleep(index_);
  shard_.begin_turn(now);
  stack_.begin_turn(now.run);
  steering.read_inbox(index_, [&](const net::IncomingFrame& frame) {
    machine_.event_log.count("frame passed between shards");
    stack_.receive(frame);
  });
  for (const Frame& frame : frames) {
    if (steering.route(index_, {frame})) {
      stack_.receive({frame});
    }
  }
  for (std::uint64_t sleepers = steering.take_sleepers(index_); sleepers != 0; sleepers &= sleepers - 1) {
    wake(std::countr_zero(sleepers));
  }
  stack_.advance();
  if (stops) {
    shard_.stop();
  }
  deadline_ = shard_.end_turn();
  deadline_ = std::min(deadline_, stack_.flush());
  is_woken |= !shard_.may_sleep() || !steering.may_sleep(index_);
}

ListenerIndex ShardHost::listener_of(const net::Flow& flow) const {
  const std::vector<config::Listener>& listeners = machine_.shared.first_setup->config().listeners;
  return static_cast<ListenerIndex>(std::ranges::find(listeners, flow.local_port, &config::Listener::port) -
                                    listeners.begin());
}

net::Admission ShardHost::admit(const net::Flow& flow) {
  return shard_.admits(listener_of(flow), remote_of(flow)) ? net::Admission::accept : net::Admission::ignore;
}

std::optional<net::Tag> ShardHost::on_accepted(const net::Flow& flow, net::Handle handle) {
  const auto id = shard_.on_accepted(listener_of(flow), remote_of(flow), socket_of(handle));
  return id ? std::optional(std::bit_cast<net::Tag>(*id)) : std::nullopt;
}

void ShardHost::on_detached(net::Tag tag, std::unique_ptr<net::MovingConnection> connection) {
  machine_.steering.begin_move(connection->flow());
  machine_.moved_ports.insert(connection->flow().remote_port);
  const DetachedSocket socket{++machine_.moves};
  machine_.moving[socket] = std::move(connection);
  shard_.on_detached(id_of(tag), socket);
}

Socket ShardHost::adopt(DetachedSocket socket, ConnectionId id) {
  std::unique_ptr<net::MovingConnection> connection = std::move(machine_.moving.extract(socket).mapped());
  machine_.event_log.count("connection moved");
  machine_.steering.end_move(index_, connection->flow());
  return socket_of(stack_.adopt(std::move(connection), std::bit_cast<net::Tag>(id)));
}

void ShardHost::on_adopted_flow_gone(const net::Flow& flow) {
  machine_.steering.forget(flow);
  machine_.moved_ports.erase(flow.remote_port);
}

void ShardHost::dial(DialId /*id*/, const std::string& host, std::uint16_t /*port*/, const std::string& /*source*/) {
  machine_.event_log.fail("the broker dials {}", host);
}

bool ShardHost::transmit(const net::OutgoingFrame& frame) {
  machine_.transmit(flatten(frame));
  return true;
}

}  // namespace ternmq::simulation
