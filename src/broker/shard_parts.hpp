// A shard's parts, wired together. Only the shard includes this.
#pragma once
#include "broker/admin/admin_executor.hpp"
#include "broker/admin/admin_gateway.hpp"
#include "broker/admin/admin_task_runner.hpp"
#include "broker/admin/command_verifier.hpp"
#include "broker/admin/commands.hpp"
#include "broker/admin/config_manager.hpp"
#include "broker/admin/console.hpp"
#include "broker/admin/control_topics.hpp"
#include "broker/auth/authenticator.hpp"
#include "broker/auth/authorizer.hpp"
#include "broker/auth/stored_rules.hpp"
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
#include "broker/model/bridge_hooks.hpp"
#include "broker/monitor/device_registry.hpp"
#include "broker/monitor/metrics.hpp"
#include "broker/monitor/sys_topics.hpp"
#include "broker/monitor/telemetry_queries.hpp"
#include "broker/protocol/ack_queue.hpp"
#include "broker/protocol/client_events.hpp"
#include "broker/protocol/congestion.hpp"
#include "broker/protocol/connect_handler.hpp"
#include "broker/protocol/disconnector.hpp"
#include "broker/protocol/memory_reaper.hpp"
#include "broker/protocol/packet_reader.hpp"
#include "broker/protocol/publish_handler.hpp"
#include "broker/protocol/rate_limiter.hpp"
#include "broker/protocol/session_manager.hpp"
#include "broker/protocol/stored_wills.hpp"
#include "broker/protocol/subscribe_handler.hpp"
#include "broker/recovery.hpp"
#include "broker/routing/retained_store.hpp"
#include "broker/routing/router.hpp"
#include "broker/shutdown.hpp"
#include "broker/state/flow_control.hpp"
#include "broker/state/journal_writer.hpp"
#include "broker/state/session_table.hpp"
#include "broker/state/shard_context.hpp"
#include "broker/store/body_staging.hpp"
#include "broker/store/telemetry_writer.hpp"
#include "broker/transport/admission.hpp"
#include "broker/transport/connection_handler.hpp"
#include "broker/transport/transport.hpp"
#include "broker/transport/web_transport.hpp"

namespace ternmq::broker {

// A part may keep a reference to one that comes later here, but its constructor must not use it. The interfaces through
// which lower folders call higher ones are passed on from here.
struct ShardParts final : ConnectionHandler, HttpPages, BridgeHooks, ClientEvents {
  ShardParts(SharedState& shared, ShardIndex index, Machine& machine, Crypto& crypto, LogSink& log)
      : context(shared, index, machine, crypto, log) {}

  // ConnectionHandler
  void on_input(Connection& connection, Bytes bytes) override { packet_reader.receive(connection, bytes); }
  void on_writable(Session& session) override { outbound.pump(session); }
  void log_in(Connection& connection) override { connect_handler.log_in(connection); }
  void close_with_reason(Connection& connection, const mqtt::Violation& cause, std::string_view detail) override {
    disconnector.close_with_reason(connection, cause, detail);
  }
  void close_silently(Connection& connection, std::string_view why) override {
    disconnector.close_silently(connection, why);
  }
  void on_peer_closed(Connection& connection) override { disconnector.on_peer_closed(connection); }
  void close_for_memory(Connection& connection, const mqtt::Violation& cause) override {
    memory_reaper.close_for_memory(connection, cause);
  }

  // HttpPages
  std::string_view health_problem() override { return metrics.health_problem(); }
  std::string prometheus_text() override { return metrics.prometheus_text(); }

  // BridgeHooks
  const mqtt::Violation* on_packet(Connection& connection, const mqtt::Frame& frame) override {
    return bridges.on_packet(connection, frame);
  }
  std::optional<DropReason> map_inbound(const Connection& connection, mqtt::Publish& publish) override {
    return bridges.map_inbound(connection, publish);
  }
  bool map_outbound(const Connection& connection, mqtt::OutgoingPublish& publish) override {
    return bridges.map_outbound(connection, publish);
  }
  bool sets_aside(const Connection& connection, const Delivery& delivery) override {
    return bridges.sets_aside(connection, delivery);
  }
  void on_sent(Connection& connection, const Delivery& delivery) override { bridges.on_sent(connection, delivery); }
  void on_acknowledged(Connection& connection, const Delivery& delivery) override {
    bridges.on_acknowledged(connection, delivery);
  }
  mqtt::Qos qos_max(const Connection& connection) override { return bridges.qos_max(connection); }
  bool has_remote_packet_limit(const Connection& connection) override {
    return bridges.has_remote_packet_limit(connection);
  }

  // ClientEvents
  void on_connected(Connection& connection, bool had_session) override {
    device_registry.note_arrival(connection);
    sys_topics.note_arrival(connection, had_session);
  }
  std::string on_disconnecting(Connection& connection, std::string_view why) override {
    device_registry.note_departure(connection);
    return sys_topics.describe_departure(connection, why);
  }
  void on_disconnected(const std::string& event) override { sys_topics.note_departure(event); }
  void on_telemetry_request(Connection& connection, std::string_view request) override {
    telemetry_queries.on_request(connection, request);
  }
  void on_admin_request(Connection& connection, const mqtt::Publish& publish) override {
    admin_gateway.on_request(connection, publish);
  }
  void on_control_request(Connection& connection, const mqtt::Publish& publish) override {
    control_topics.on_request(connection, publish);
  }

  ShardContext context;
  JournalWriter journal{context};
  ShardChannel channel{context.shared, context.machine, journal, context.pool, context.self};
  Authorizer authorizer{context.config};
  FlowControl flow_control{context};
  MemoryBudget memory_budget{context};
  Transport transport{context, journal, memory_budget, time_floor, admission, *this, web};
  Admission admission{context, flow_control, memory_budget, authenticator, *this, transport};
  RateLimiter rate_limiter{context, flow_control};
  TimeFloor time_floor{context, journal};
  ConnectHandler connect_handler{context,   journal, channel,      authenticator, authorizer,      admission,
                                 transport, *this,   disconnector, packet_reader, publish_handler, sessions};
  Authenticator authenticator{context, journal, time_floor};
  Disconnector disconnector{context, authenticator, transport, *this, packet_reader, sessions};
  MemoryReaper memory_reaper{context, memory_budget, transport, outbound, disconnector};
  SessionTable session_table{context};
  SessionManager sessions{context,          journal, session_table, drops,        memory_budget, authorizer,
                          transport,        router,  backpressure,  fanout,       members,       outbound,
                          refusals,         shares,  spill_reader,  disconnector, packet_reader, stored_wills,
                          subscribe_handler};
  PacketReader packet_reader{context,         *this,        flow_control,     memory_budget,   staging,
                             transport,       holds,        outbound,         connect_handler, disconnector,
                             publish_handler, rate_limiter, subscribe_handler};
  PublishHandler publish_handler{context,       *this,   flow_control, journal,    session_table, drops,
                                 memory_budget, staging, channel,      authorizer, transport,     retained,
                                 router,        fanout,  ack_queue,    *this,      congestion};
  AckQueue ack_queue{context, flow_control, journal, barriers, transport};
  Congestion congestion{context, flow_control, journal, channel};
  SubscribeHandler subscribe_handler{context,  flow_control, journal,        session_table, memory_budget,
                                     barriers, authorizer,   transport,      router,        members,
                                     outbound, refusals,     retained_replay};
  Router router{context, telemetry_writer, channel, authorizer};
  Fanout fanout{context, journal, staging, telemetry_writer, barriers,       channel, retained,
                router,  groups,  holds,   outbound,         retained_replay};
  Outbound outbound{context,      *this,   session_table, drops,           authorizer,  transport,
                    backpressure, members, queue_journal, retained_replay, spill_reader};
  Backpressure backpressure{context, journal,  session_table, drops,          memory_budget, router, groups,
                            holds,   outbound, queue_journal, queue_warnings, refusals,      shares, spill_reader};
  Holds holds{context, flow_control, channel, router};
  QueueShares shares{context, memory_budget};
  Refusals refusals{context, channel, router, backpressure};
  QueueWarnings queue_warnings{context, channel, backpressure};
  RetainedStore retained{context, journal, drops, channel};
  RetainedReplay retained_replay{context,    session_table, drops,        barriers, channel,
                                 authorizer, router,        backpressure, outbound, queue_journal};
  SharedGroups groups{context,      journal,       drops,    barriers, channel, authorizer,  router,
                      backpressure, queue_journal, refusals, shares,   members, spill_reader};
  SharedMembers members{context, journal, session_table, channel, authorizer, outbound, groups};
  Barriers barriers{context, journal, channel};
  QueueJournal queue_journal{context, journal, channel, transport, backpressure, compact_queues, members, spill_reader};
  SpillReader spill_reader{context,      journal,        session_table, drops,    authorizer,
                           backpressure, compact_queues, groups,        outbound, queue_journal};
  CompactQueues compact_queues{context, backpressure, shares};
  BodyStaging staging{context, flow_control, journal};
  TelemetryWriter telemetry_writer{context, journal, drops};
  TelemetryQueries telemetry_queries{context, flow_control, journal, authorizer, outbound};
  Recovery recovery{context,         journal,      session_table, drops,        barriers, channel, authenticator,
                    authorizer,      stored_rules, retained,      router,       fanout,   groups,  members,
                    retained_replay, spill_reader, sessions,      stored_wills, bridges};
  StoredRules stored_rules{context, journal, barriers};
  StoredWills stored_wills{context, session_table, channel, sessions};
  DropReporter drops{context};
  Shutdown shutdown{context, drops, channel, groups, disconnector, sessions};
  WebTransport web{context, authenticator, *this, *this, transport};
  Bridges bridges{context, journal,  session_table, channel,  time_floor,        transport,
                  router,  outbound, disconnector,  sessions, subscribe_handler, sys_topics};
  AdminGateway admin_gateway{context, flow_control, channel, outbound};
  ControlTopics control_topics{context,         flow_control, channel,    outbound,      disconnector,
                               publish_handler, sessions,     sys_topics, admin_executor};
  AdminTaskRunner admin_tasks{context, session_table, channel,  authenticator, retained,
                              router,  disconnector,  sessions, sys_topics,    bridges};
  DeviceRegistry device_registry{context, journal, channel};
  MetricsSource metrics{context, journal, memory_budget, queue_warnings};
  SysTopics sys_topics{context, router, fanout, metrics};

  // These work on the first shard alone.
  ConsoleDeps console_deps{context,        queue_warnings,   device_registry, metrics,
                           admin_executor, command_verifier, config_manager};
  CommandDeps command_deps{context, journal, time_floor, admin_executor, command_verifier, config_manager};
  AdminExecutor admin_executor{context,    journal,          channel,        time_floor,
                               sys_topics, command_verifier, config_manager, console_deps};
  CommandVerifier command_verifier{context, journal, channel, admin_executor, command_deps};
  ConfigManager config_manager{context, journal, stored_rules, sys_topics, admin_executor, command_verifier};
};

}  // namespace ternmq::broker
