// The owner of a connection that this broker has dialled. Each protocol that dials out implements this.
#pragma once
#include "broker/model/connection.hpp"

namespace ternmq::broker {

class OutgoingHandler : Pinned {
 public:
  virtual ~OutgoingHandler() = default;

  // The TLS handshake is over.
  virtual void on_ready(Connection& connection) = 0;
  // Gets all input until the connection has an MQTT session. Returns the number of bytes consumed; the rest are offered
  // again.
  [[nodiscard]] virtual std::size_t on_input(Connection& connection, Bytes bytes) = 0;
  virtual void on_closed(const Connection& connection, std::string_view why) = 0;
};

}  // namespace ternmq::broker
