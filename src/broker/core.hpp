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
  Core(SharedState& its_shared, ShardIndex index, Machine& its_machine, Crypto& its_crypto, LogSink& its_log);

  // Only what `align` allows may differ from the last one.
  void adopt(SharedSetup new_setup);

  // Each bridge has a listener that listens nowhere and has no rules. One more is for the queues of former bridges.
  [[nodiscard]] ListenerIndex listener_of_bridge(std::size_t bridge) const {
    return static_cast<ListenerIndex>(setup->config().listeners.size() + bridge);
  }
  [[nodiscard]] bool is_bridge_listener(ListenerIndex listener) const { return listener >= listener_of_bridge(0); }

  [[nodiscard]] const config::Listener& listener_of(const Connection& connection) const {
    return config.listeners[connection.listener];
  }

  // The answer to what the access rules forbid.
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

  // These must outlive all that follows.
  BlockPool pool;
  TimerWheel connection_timers;
  TimerWheel session_timers;
  TimerWheel backpressure_timers;
  TimerWheel retained_timers;

  Slab<Connection> connections;
  JournalWriter journal{*this};
  ShardChannel channel{shared, machine, journal, pool, self};
  Authorizer authorizer{config};

  MemoryBudget memory_budget{*this};
  Transport transport{*this};
  Admission admission{*this};
  RateLimiter rate_limiter{*this};
  TimeFloor time_floor{*this};
  ConnectHandler connect_handler{*this};
  Authenticator authenticator{*this};
  Disconnector disconnector{*this};
  SessionManager sessions{*this};
  Inbound inbound{*this};
  SubscribeHandler subscribe_handler{*this};
  Router router{*this};
  Fanout fanout{*this};
  Outbound outbound{*this};
  Backpressure backpressure{*this};
  Holds holds{*this};
  QueueShares shares{*this};
  Refusals refusals{*this};
  QueueWarnings queue_warnings{*this};
  RetainedStore retained{*this};
  RetainedReplay retained_replay{*this};
  SharedGroups groups{*this};
  SharedMembers members{*this};
  Barriers barriers{*this};
  QueueJournal queue_journal{*this};
  SpillReader spill_reader{*this};
  CompactQueues compact_queues{*this};
  BodyStaging staging{*this};
  Telemetry telemetry{*this};
  Recovery recovery{*this};
  StoredRules stored_rules{*this};
  StoredWills stored_wills{*this};
  DropReporter drops{*this};
  Shutdown shutdown{*this};
  Web web{*this};
  Bridges bridges{*this};
  AdminGateway admin_gateway{*this};
  AdminTaskRunner admin_tasks{*this};
  DeviceRegistry device_registry{*this};
  SysTopics sys_topics{*this};

  // These work on the first shard alone.
  AdminExecutor admin_executor{*this};
  CommandVerifier command_verifier{*this};
  ConfigManager config_manager{*this};
};

}  // namespace ternmq::broker
