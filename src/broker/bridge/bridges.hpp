// The bridges whose home is this shard. Each is a session here, and a client of another broker.
#pragma once
#include <map>
#include <optional>
#include <string>

#include "broker/bridge/topic_mapper.hpp"
#include "broker/model/session.hpp"
#include "broker/transport/outgoing_handler.hpp"

namespace ternmq::broker {

class Disconnector;
class JournalWriter;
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
          TimeFloor& time_floor, Transport& transport, Router& router, Disconnector& disconnector,
          SessionManager& sessions, SubscribeHandler& subscribe_handler, SysTopics& sys_topics);

  // In each turn: dials, and pings.
  void advance();
  [[nodiscard]] RunTime next_deadline() const { return due_; }
  // Links whose settings have changed start over.
  void follow(const config::Config& old);

  // After management has deleted a session. A bridge must queue from now on, and not only from its next dial.
  void renew_sessions();

  // The listener for a stored session, if it is a bridge's.
  [[nodiscard]] std::optional<ListenerIndex> claim_restored(std::string_view key) const;
  [[nodiscard]] bool is_former(ListenerIndex listener) const;

  [[nodiscard]] std::optional<ConnectionId> on_dialed(DialId id, const Endpoint& remote, Socket socket);
  void on_dial_failed(DialId id, std::string_view why);
  // Sends CONNECT.
  void on_ready(Connection& connection) override;
  // Reads CONNACK.
  [[nodiscard]] std::size_t on_input(Connection& connection, Bytes bytes) override;
  // For all but messages and their acknowledgements.
  [[nodiscard]] const mqtt::Violation* on_packet(Connection& connection, const mqtt::Frame& frame);
  void on_closed(const Connection& connection, std::string_view why) override;

  // These change the message, which then borrows from here until the next such call.
  [[nodiscard]] std::optional<DropReason> map_inbound(const Connection& connection, mqtt::Publish& publish);
  [[nodiscard]] bool map_outbound(const Connection& connection, mqtt::OutgoingPublish& publish);
  [[nodiscard]] mqtt::Qos qos_max(const Connection& connection) { return link_of(connection).offer.maximum_qos; }
  // Whether the link's largest packet is what the other broker asked for, and not what the user did.
  [[nodiscard]] bool has_remote_packet_limit(const Connection& connection) {
    return connection.peer.packet_bytes_max < settings_of(link_of(connection)).packet_bytes_max;
  }

 private:
  struct Link {
    std::size_t index = 0;
    ConnectionId connection;
    RunTime due;           // Of the next dial, or while it is up of the next ping.
    std::size_t turn = 0;  // Counts failed attempts, and so picks the address.
    std::uint32_t wait_s = 0;
    RunTime up_since = never;
    bool is_dial_stale = false;
    bool hides_that_it_is_a_bridge = false;
    mqtt::Connack offer;
  };

  [[nodiscard]] const config::Bridge& settings_of(const Link& link) const;
  [[nodiscard]] Link& link_of(const Connection& connection);
  [[nodiscard]] const std::string& address_of(const Link& link) const;
  void start();
  Session& session_of(const Link& link);
  void dial(Link& link);
  void on_up(Link& link, Connection& connection);
  void subscribe_abroad(const Link& link, Connection& connection, const Session& session);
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
  Disconnector& disconnector_;
  SessionManager& sessions_;
  SubscribeHandler& subscribe_handler_;
  SysTopics& sys_topics_;
  std::map<std::size_t, Link> links_;
  bool has_started_ = false;
  RunTime due_ = never;
  TopicMapper crossing_;
};

}  // namespace ternmq::broker
