// Where MQTT differs on a bridge's connection, on which this broker is the client.
#pragma once
#include <optional>

#include "broker/model/connection.hpp"
#include "broker/model/drop_reason.hpp"
#include "mqtt/encode.hpp"
#include "mqtt/frame.hpp"

namespace ternmq::broker {

class BridgeHooks : Pinned {
 public:
  virtual ~BridgeHooks() = default;

  // For all but messages and their acknowledgements.
  [[nodiscard]] virtual const mqtt::Violation* on_packet(Connection& connection, const mqtt::Frame& frame) = 0;
  // These two change the message, which is then valid until the next such call. A message with properties from any
  // client takes the first too, since it may have come round a loop.
  [[nodiscard]] virtual std::optional<DropReason> map_inbound(const Connection& connection, mqtt::Publish& publish) = 0;
  [[nodiscard]] virtual bool map_outbound(const Connection& connection, mqtt::OutgoingPublish& publish) = 0;
  [[nodiscard]] virtual mqtt::Qos qos_max(const Connection& connection) = 0;
  // Whether the link's largest packet is what the other broker asked for, and not what the user did.
  [[nodiscard]] virtual bool has_remote_packet_limit(const Connection& connection) = 0;
};

}  // namespace ternmq::broker
