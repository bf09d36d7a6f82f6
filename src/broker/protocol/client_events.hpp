// What the protocol layer tells the layers above it.
#pragma once
#include <string>

#include "broker/model/connection.hpp"

namespace ternmq::broker {

class ClientEvents : Pinned {
 public:
  virtual ~ClientEvents() = default;

  virtual void on_connected(Connection& connection, bool had_session) = 0;
  // Called while the connection still has its session. Returns the event text for `on_disconnected`, which is called
  // after the will has been handled.
  [[nodiscard]] virtual std::string on_disconnecting(Connection& connection, std::string_view why) = 0;
  virtual void on_disconnected(const std::string& event) = 0;
  // These three are called for a PUBLISH on a reserved topic.
  virtual void on_telemetry_request(Connection& connection, std::string_view request) = 0;
  virtual void on_admin_request(Connection& connection, const mqtt::Publish& publish) = 0;
  // The handler must call `PublishHandler::acknowledge_request`, now or later.
  virtual void on_control_request(Connection& connection, const mqtt::Publish& publish) = 0;
};

}  // namespace ternmq::broker
