// Where MQTT differs on a bridge's connection, on which this broker is the client.
#pragma once
#include <optional>

#include "broker/model/connection.hpp"
#include "broker/model/delivery_queue.hpp"
#include "broker/model/drop_reason.hpp"
#include "mqtt/encode.hpp"
#include "mqtt/frame.hpp"

namespace ternmq::broker {

class BridgeHooks : Pinned {
 public:
  virtual ~BridgeHooks() = default;

  // For every packet except PUBLISH and its acknowledgements.
  [[nodiscard]] virtual const mqtt::Violation* on_packet(Connection& connection, const mqtt::Frame& frame) = 0;
  // These two rewrite the message, which stays valid until the next such call. `map_inbound` is also called for any
  // client's message that has properties, since it may have come back through a loop of bridges.
  [[nodiscard]] virtual std::optional<DropReason> map_inbound(const Connection& connection, mqtt::Publish& publish) = 0;
  [[nodiscard]] virtual bool map_outbound(const Connection& connection, mqtt::OutgoingPublish& publish) = 0;
  // Whether the remote broker closes the link for such a message. The next two calls are how that is found out.
  [[nodiscard]] virtual bool sets_aside(const Connection& connection, const Delivery& delivery) = 0;
  virtual void on_sent(Connection& connection, const Delivery& delivery) = 0;
  virtual void on_acknowledged(Connection& connection, const Delivery& delivery) = 0;
  [[nodiscard]] virtual mqtt::Qos qos_max(const Connection& connection) = 0;
  // Whether the connection's maximum packet size comes from the remote broker, and not from the configuration.
  [[nodiscard]] virtual bool has_remote_packet_limit(const Connection& connection) = 0;
};

}  // namespace ternmq::broker
