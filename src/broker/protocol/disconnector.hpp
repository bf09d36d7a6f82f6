// The ways in which a connection ends: what the client is told, what is logged, and what becomes of its will.
#pragma once
#include <string>
#include <string_view>

#include "base/log.hpp"
#include "base/pinned.hpp"
#include "broker/model/connection.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

class Authenticator;
class ClientEvents;
class PacketReader;
class SessionManager;
class Transport;
struct ShardContext;

// Each call does nothing to a connection that is already closing.
class Disconnector : Pinned {
 public:
  Disconnector(ShardContext& context, Authenticator& authenticator, Transport& transport, ClientEvents& client_events,
               PacketReader& packet_reader, SessionManager& sessions)
      : context_(context),
        authenticator_(authenticator),
        transport_(transport),
        client_events_(client_events),
        packet_reader_(packet_reader),
        sessions_(sessions) {}

  // Sends the reason in a CONNACK, or in a DISCONNECT once connected. `detail` is only logged.
  void close_with_reason(Connection& connection, const mqtt::Violation& cause, std::string_view detail = {});
  // Sends the peer no reason, for example because it may not speak MQTT.
  void close_silently(Connection& connection, std::string_view why);
  // The stream ended without a DISCONNECT.
  void on_peer_closed(Connection& connection);
  void on_disconnect(Connection& connection, const mqtt::Disconnect& disconnect);
  // For a broker shutdown. A stored will is kept for the next start, when its client may reconnect.
  void shut_down(Connection& connection);

  void watch_keep_alive(Connection& connection);
  void on_timer(Connection& connection);

  // The log level for this client's connect and disconnect lines.
  [[nodiscard]] LogLevel level_of(const Connection& connection) const;

 private:
  [[nodiscard]] RunTime now() const;
  void send_reason(Connection& connection, const mqtt::Violation& cause);
  void close_normally(Connection& connection, WillFate fate, std::string_view how);
  void finish(Connection& connection, WillFate fate, std::string_view why);

  ShardContext& context_;
  Authenticator& authenticator_;
  Transport& transport_;
  ClientEvents& client_events_;
  PacketReader& packet_reader_;
  SessionManager& sessions_;
};

}  // namespace ternmq::broker
