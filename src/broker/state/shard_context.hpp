// What every part of a shard may use: its settings, its clock, its log and its memory. It refers to none of the parts.
#pragma once
#include "base/containers/slab.hpp"
#include "base/log.hpp"
#include "broker/model/connection.hpp"
#include "broker/model/shard_set.hpp"
#include "broker/model/stall_detector.hpp"
#include "broker/state/shared_state.hpp"

namespace ternmq::broker {

struct ShardContext : Pinned {
  ShardContext(SharedState& its_shared, ShardIndex index, Machine& its_machine, Crypto& its_crypto, LogSink& its_log);

  // Switches to a new setup and returns the old one. They may differ only in what `align` allows.
  SharedSetup adopt(SharedSetup new_setup);

  // Whether clients may log in.
  [[nodiscard]] bool is_open() const { return is_recovered && awaited_notices == 0; }

  // For warnings that an unauthenticated client can provoke.
  template <typename MakeLine>
  void warn(MakeLine make_line) {
    warnings.warn(now.run, make_line);
  }

  // Each bridge has a placeholder listener, with no socket and no rules. One more serves the queues of removed bridges.
  [[nodiscard]] ListenerIndex listener_of_bridge(std::size_t bridge) const {
    return static_cast<ListenerIndex>(setup->config().listeners.size() + bridge);
  }
  [[nodiscard]] bool is_bridge_listener(ListenerIndex listener) const { return listener >= listener_of_bridge(0); }

  [[nodiscard]] const config::Listener& listener_of(const Connection& connection) const {
    return config.listeners[connection.listener];
  }

  // The reason code for an action that the access rules deny.
  [[nodiscard]] mqtt::Reason denial() const {
    return config.access.conceal_refusals ? mqtt::Reason::unspecified_error : mqtt::Reason::not_authorized;
  }

  SharedState& shared;
  const ShardIndex self;
  Machine& machine;
  Crypto& crypto;
  LogSink& log;
  SharedSetup setup = shared.first_setup;
  std::shared_ptr<const AuthSnapshot> auth_snapshot = shared.first_auth_snapshot;
  config::Config config;  // The setup's, with the bridges' listeners.
  const config::Limits& limits = config.limits;
  const ShardSet everyone = ShardSet::first(shared.shard_count);
  ShardSet others = everyone;
  Counters& counters = shared.counters[self];
  Now now;
  RunTime started_at = never;
  StallDetector stalls;
  ThrottledLog warnings{log};

  bool is_recovered = shared.store == nullptr;
  // The `msg::ShardReady` messages still needed before logins open: one from each shard if there are bridges, and one
  // for a command that the last run left unfinished.
  std::uint32_t awaited_notices =
      (config.bridges.empty() ? 0 : shared.shard_count) + (shared.has_unfinished_command ? 1 : 0);
  bool is_stopping = false;

  // These must outlive the connections and the parts.
  BlockPool pool;
  TimerWheel connection_timers;
  TimerWheel session_timers;
  TimerWheel backpressure_timers;
  TimerWheel retained_timers;

  Slab<Connection> connections;
};

}  // namespace ternmq::broker
