// The bridges whose home is this shard. Each is a session here, and a client of another broker.
#pragma once
#include <map>
#include <optional>
#include <string>

#include "broker/bridge/link_terms.hpp"
#include "broker/bridge/rejection_finder.hpp"
#include "broker/bridge/topic_mapper.hpp"
#include "broker/model/session.hpp"
#include "broker/transport/outgoing_handler.hpp"

namespace ternmq::broker {

class Disconnector;
class JournalWriter;
class Outbound;
class Router;
class SessionManager;
class SessionTable;
class ShardChannel;
class SubscribeHandler;
class SysTopics;
class TimeFloor;
class Transport;
struct ShardContext;

class Bridges final : public OutgoingHandler {
 public:
  Bridges(ShardContext& context, JournalWriter& journal, SessionTable& session_table, ShardChannel& channel,
          TimeFloor& time_floor, Transport& transport, Router& router, Outbound& outbound, Disconnector& disconnector,
          SessionManager& sessions, SubscribeHandler& subscribe_handler, SysTopics& sys_topics);

  // Call this in each turn. Starts the connection attempts and sends the pings that are due.
  void advance();
  [[nodiscard]] RunTime next_deadline() const { return due_; }
  // Reconnects each bridge whose settings differ from those in `old`.
  void apply_config(const config::Config& old);

  // Call this after an admin command has deleted a session. Recreates the bridges' sessions at once, so that they queue
  // messages before the next connection attempt.
  void renew_sessions();

  // If this stored session belongs to a bridge, returns the listener index that stands for that bridge.
  [[nodiscard]] std::optional<ListenerIndex> claim_restored(std::string_view key) const;
  [[nodiscard]] bool is_removed_bridge(ListenerIndex listener) const;

  [[nodiscard]] std::optional<ConnectionId> on_dialed(DialId id, const Endpoint& remote, Socket socket);
  void on_dial_failed(DialId id, std::string_view why);
  // Sends CONNECT.
  void on_ready(Connection& connection) override;
  // Reads CONNACK.
  [[nodiscard]] std::size_t on_input(Connection& connection, Bytes bytes) override;
  // Handles every packet except PUBLISH and its acknowledgements.
  [[nodiscard]] const mqtt::Violation* on_packet(Connection& connection, const mqtt::Frame& frame);
  void on_closed(const Connection& connection, std::string_view why) override;

  // These rewrite the message, which then borrows this object's buffers until the next such call.
  [[nodiscard]] std::optional<DropReason> map_inbound(const Connection& connection, mqtt::Publish& publish);
  [[nodiscard]] bool map_outbound(const Connection& connection, mqtt::OutgoingPublish& publish);
  // These three are `BridgeHooks`' too.
  [[nodiscard]] bool sets_aside(const Connection& connection, const Delivery& delivery);
  void on_sent(Connection& connection, const Delivery& delivery);
  void on_acknowledged(Connection& connection, const Delivery& delivery);
  [[nodiscard]] mqtt::Qos qos_max(const Connection& connection) {
    return link_of(connection).remote_connack.maximum_qos;
  }
  // Whether the packet size limit comes from the remote broker's CONNACK rather than from the bridge's settings.
  [[nodiscard]] bool has_remote_packet_limit(const Connection& connection) {
    return connection.peer.packet_bytes_max < settings_of(link_of(connection)).packet_bytes_max;
  }

 private:
  struct Link {
    std::size_t index = 0;
    ConnectionId connection;
    RunTime due;              // When to connect next or, while connected, when to ping.
    std::size_t address = 0;  // 0 is the main address, and the fallbacks follow.
    std::uint32_t wait_s = 0;
    RunTime up_since = never;
    RunTime last_message_at;
    RunTime probe_at = never;  // When to try whether the main address answers again.
    std::uint32_t probe_wait_s = 0;
    bool is_dial_stale = false;
    bool is_leaving = false;  // We close the connection, and not for a failure.
    bool has_adapted = false;
    bool has_given_up = false;
    bool is_confirmed_by_ping = false;
    bool owes_ping = false;
    std::uint32_t unanswered_pings = 0;
    std::map<mqtt::PacketId, std::string> unanswered_filters;
    LinkTerms terms;
    RejectionFinder rejections;
    std::string unconfirmed_topic;
    mqtt::Connack remote_connack;
  };

  [[nodiscard]] const config::Bridge& settings_of(const Link& link) const;
  [[nodiscard]] Link& link_of(const Connection& connection);
  [[nodiscard]] const std::string& address_of(const Link& link) const;
  void start();
  Session& session_of(const Link& link);
  void dial_when_wanted(Link& link);
  void ping(Link& link, Connection& connection);
  void confirm_by_ping(Link& link, Connection& connection);
  void on_pingresp(Link& link, Connection& connection);
  void watch(Link& link, Connection& connection);
  void leave(Link& link, std::string_view why);
  void choose_next_attempt(Link& link, bool has_worked, bool is_for_message);
  [[nodiscard]] RejectionFinder::Sample sample_of(const Delivery& delivery) const;
  void on_up(Link& link, Connection& connection);
  void subscribe_remote(Link& link, Connection& connection, const Session& session);
  void on_down(Link& link, std::string_view why);
  void notify(const Link& link, std::string_view state);
  void set_due(Link& link, RunTime due);

  ShardContext& context_;
  JournalWriter& journal_;
  SessionTable& session_table_;
  ShardChannel& channel_;
  TimeFloor& time_floor_;
  Transport& transport_;
  Router& router_;
  Outbound& outbound_;
  Disconnector& disconnector_;
  SessionManager& sessions_;
  SubscribeHandler& subscribe_handler_;
  SysTopics& sys_topics_;
  std::map<std::size_t, Link> links_;
  bool has_started_ = false;
  RunTime due_ = never;
  TopicMapper topic_mapper_;
};

}  // namespace ternmq::broker
