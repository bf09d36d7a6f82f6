// Takes a connection from its CONNECT to its CONNACK: checks, login, and the move to its session's home.
#pragma once
#include <string>

#include "base/pinned.hpp"
#include "broker/ipc/shard_messages.hpp"

namespace ternmq::broker {

class Admission;
class Authenticator;
class Authorizer;
class ClientEvents;
class Disconnector;
class PacketReader;
class PublishHandler;
class JournalWriter;
class SessionManager;
class ShardChannel;
class Transport;
struct ShardContext;

class ConnectHandler : Pinned {
 public:
  ConnectHandler(ShardContext& context, JournalWriter& journal, ShardChannel& channel, Authenticator& authenticator,
                 Authorizer& authorizer, Admission& admission, Transport& transport, ClientEvents& client_events,
                 Disconnector& disconnector, PacketReader& packet_reader, PublishHandler& publish_handler,
                 SessionManager& sessions)
      : context_(context),
        journal_(journal),
        channel_(channel),
        authenticator_(authenticator),
        authorizer_(authorizer),
        admission_(admission),
        transport_(transport),
        client_events_(client_events),
        disconnector_(disconnector),
        packet_reader_(packet_reader),
        publish_handler_(publish_handler),
        sessions_(sessions) {}

  void on_connect(Connection& connection, const mqtt::Frame& frame);
  void on_detached(Connection& connection, DetachedSocket socket);
  void on_shard_message(ShardIndex from, msg::Handover& handover);

  void on_shard_message(ShardIndex from, const msg::ShardReady& ready);

  // Authenticates the client and continues towards CONNACK. `Authenticator::cost` says how much work this is.
  void log_in(Connection& connection);

 private:
  // Also puts the listener's mount point before the will's topic.
  [[nodiscard]] const mqtt::Violation* check(Connection& connection) const;
  [[nodiscard]] bool assign_session_key(Connection& connection);
  [[nodiscard]] bool authorize_will(Connection& connection);
  [[nodiscard]] mqtt::Connack negotiate(Connection& connection) const;
  void accept_connect(Connection& connection);

  ShardContext& context_;
  JournalWriter& journal_;
  ShardChannel& channel_;
  Authenticator& authenticator_;
  Authorizer& authorizer_;
  Admission& admission_;
  Transport& transport_;
  ClientEvents& client_events_;
  Disconnector& disconnector_;
  PacketReader& packet_reader_;
  PublishHandler& publish_handler_;
  SessionManager& sessions_;
};

}  // namespace ternmq::broker
