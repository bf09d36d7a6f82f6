// What the transport layer tells the layers above it. It calls at most a few times for each read, and never for a
// message.
#pragma once
#include <string>

#include "broker/model/connection.hpp"

namespace ternmq::broker {

class ConnectionHandler : Pinned {
 public:
  virtual ~ConnectionHandler() = default;

  // Plaintext has arrived. With no bytes, it means that the buffered input should be processed again.
  virtual void on_input(Connection& connection, Bytes bytes) = 0;
  // There is room in the output again.
  virtual void on_writable(Session& session) = 0;
  // It is the connection's turn to have its password or token checked.
  virtual void log_in(Connection& connection) = 0;
  // These four close the connection, as `Disconnector` and `MemoryReaper` describe.
  virtual void close_with_reason(Connection& connection, const mqtt::Violation& cause, std::string_view detail) = 0;
  virtual void close_silently(Connection& connection, std::string_view why) = 0;
  virtual void on_peer_closed(Connection& connection) = 0;
  virtual void close_for_memory(Connection& connection, const mqtt::Violation& cause) = 0;
};

class HttpPages : Pinned {
 public:
  virtual ~HttpPages() = default;

  // Empty if the broker is healthy.
  [[nodiscard]] virtual std::string_view health_problem() = 0;
  [[nodiscard]] virtual std::string prometheus_text() = 0;
};

}  // namespace ternmq::broker
