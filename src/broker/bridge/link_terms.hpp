// What a bridge asks of a remote broker in its CONNECT, and what it gives up when that is refused.
#pragma once
#include "config/model/config.hpp"
#include "mqtt/parse.hpp"

namespace ternmq::broker {

class LinkTerms {
 public:
  // The result borrows `bridge`.
  [[nodiscard]] mqtt::Connect connect_for(const config::Bridge& bridge, const config::Limits& limits) const;
  // After a CONNACK with this code. Returns how the next CONNECT differs, or nothing if it would be the same.
  [[nodiscard]] std::string_view adapt(const config::Bridge& bridge, std::uint8_t code);

 private:
  [[nodiscard]] mqtt::Protocol protocol_for(const config::Bridge& bridge) const;

  bool avoids_mqtt5_ = false;
  bool omits_bridge_flag_ = false;
  bool retains_will_ = true;
  mqtt::Qos will_qos_ = mqtt::Qos::at_least_once;
};

}  // namespace ternmq::broker
