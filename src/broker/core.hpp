// A shard's parts, wired together. Only src/broker sees this.
#pragma once
#include "base/log.hpp"
#include "base/text.hpp"
#include "broker/admin/admin_executor.hpp"
#include "broker/admin/admin_gateway.hpp"
#include "broker/admin/admin_task_runner.hpp"
#include "broker/admin/command_verifier.hpp"
#include "broker/admin/config_manager.hpp"
#include "broker/auth/authenticator.hpp"
#include "broker/auth/authorizer.hpp"
#include "broker/auth/time_floor.hpp"
#include "broker/bridge/bridges.hpp"
#include "broker/delivery/backpressure.hpp"
#include "broker/delivery/compact_queues.hpp"
#include "broker/delivery/fanout.hpp"
#include "broker/delivery/holds.hpp"
#include "broker/delivery/outbound.hpp"
#include "broker/delivery/queue_journal.hpp"
#include "broker/delivery/queue_shares.hpp"
#include "broker/delivery/queue_warnings.hpp"
#include "broker/delivery/refusals.hpp"
#include "broker/delivery/retained_replay.hpp"
#include "broker/delivery/shared_groups.hpp"
#include "broker/delivery/shared_members.hpp"
#include "broker/delivery/spill_reader.hpp"
#include "broker/ipc/barriers.hpp"
#include "broker/ipc/shard_channel.hpp"
#include "broker/limits/drop_reporter.hpp"
#include "broker/limits/memory_budget.hpp"
#include "broker/model/stall_detector.hpp"
#include "broker/monitor/device_registry.hpp"
#include "broker/monitor/sys_topics.hpp"
#include "broker/monitor/telemetry.hpp"
#include "broker/protocol/connect_handler.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/protocol/inbound.hpp"
#include "broker/protocol/rate_limiter.hpp"
#include "broker/protocol/session_manager.hpp"
#include "broker/protocol/stored_wills.hpp"
#include "broker/protocol/subscribe_handler.hpp"
#include "broker/recovery.hpp"
#include "broker/routing/retained_store.hpp"
#include "broker/shutdown.hpp"
#include "broker/store/body_staging.hpp"
#include "broker/store/journal_writer.hpp"
#include "broker/store/stored_rules.hpp"
#include "broker/transport/admission.hpp"
#include "broker/transport/transport.hpp"
#include "broker/transport/web.hpp"

namespace ternmq::broker {

struct Core : Pinned {
  Core(Commons& its_commons, ShardIndex index, Machine& its_machine, Crypto& its_crypto, LogSink& its_log);

  // Only what `align` allows may differ from the last one.
  void adopt(SharedSetup new_setup);

  // Each bridge has a listener that listens nowhere and has no rules. One more is for the queues of former bridges.
  [[nodiscard]] ListenerIndex listener_of_bridge(std::size_t bridge) const {
    return static_cast<ListenerIndex>(setup->config().listeners.size() + bridge);
  }
  [[nodiscard]] bool is_bridges(ListenerIndex listener) const { return listener >= listener_of_bridge(0); }

  [[nodiscard]] const config::Listener& listener_of(const Connection& connection) const {
    return config.listeners[connection.listener];
  }

  // The answer to what the access rules forbid.
  [[nodiscard]] mqtt::Reason denial() const {
    return config.access.conceal_refusals ? mqtt::Reason::unspecified_error : mqtt::Reason::not_authorized;
  }

  Commons& commons;
  const ShardIndex self;
  Machine& machine;
  Crypto& crypto;
  LogSink& log;
  SharedSetup setup = commons.first_setup;
  std::shared_ptr<const Roster> roster = commons.first_roster;
  config::Config config;  // The setup's, with the bridges' listeners.
  const config::Limits& limits = config.limits;
  const ShardSet everyone = ShardSet::first(commons.shard_count);
  ShardSet others = everyone;
  Counters& counters = commons.counters[self];
  Now now;
  RunTime started_at = never;
  Stalls stalls;

  // These must outlive all that follows.
  BlockPool pool;
  TimerWheel connection_timers;
  TimerWheel session_timers;
  TimerWheel strain_timers;
  TimerWheel retained_timers;

  Slab<Connection> connections;
  Journal journal{*this};
  Post post{commons, machine, journal, pool, self};
  Access access{config};

  Budget budget{*this};
  Transport transport{*this};
  Lobby lobby{*this};
  Pacer pacer{*this};
  TimeFloor time_floor{*this};
  Reception reception{*this};
  Login login{*this};
  Endings endings{*this};
  Sessions sessions{*this};
  Inbound inbound{*this};
  Subscriptions subscriptions{*this};
  Router router{*this};
  Dispatcher dispatcher{*this};
  Outbound outbound{*this};
  Pressure pressure{*this};
  Holds holds{*this};
  Shares shares{*this};
  Refusals refusals{*this};
  QueueWarnings queue_warnings{*this};
  RetainedStore retained{*this};
  Scanner scanner{*this};
  Groups groups{*this};
  Members members{*this};
  Receipts receipts{*this};
  Entries entries{*this};
  Pager pager{*this};
  CompactQueues compact_queues{*this};
  Staging staging{*this};
  History history{*this};
  Restorer restorer{*this};
  StoredRules stored_rules{*this};
  StoredWills stored_wills{*this};
  Drops drops{*this};
  Shutdown shutdown{*this};
  Web web{*this};
  Bridges bridges{*this};
  Desk desk{*this};
  Errands errands{*this};
  Registry registry{*this};
  Bulletin bulletin{*this};

  // These work on the first shard alone.
  Office office{*this};
  Management management{*this};
  Configurations configurations{*this};
};

}  // namespace ternmq::broker
