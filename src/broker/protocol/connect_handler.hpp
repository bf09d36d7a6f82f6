// Takes a connection from its CONNECT to its CONNACK: checks, login, and the move to its session's home.
#pragma once
#include <string>

#include "broker/ipc/shard_messages.hpp"
#include "broker/model/part.hpp"

namespace ternmq::broker {

class ConnectHandler : public Part {
 public:
  using Part::Part;

  void on_connect(Connection& connection, const mqtt::Frame& frame);
  void on_detached(Connection& connection, DetachedSocket socket);
  void on_shard_message(ShardIndex from, msg::Handover& handover);

  void on_shard_message(ShardIndex /*from*/, const msg::ShardReady& /*open*/) { ++doors_opened_; }
  [[nodiscard]] bool is_open() const;

  // Checks the password or the token, which takes `Authenticator::cost`.
  void log_in(Connection& connection);

 private:
  [[nodiscard]] const mqtt::Violation* check(const Connection& connection) const;
  [[nodiscard]] bool name_session(Connection& connection);
  [[nodiscard]] bool vet_will(Connection& connection);
  [[nodiscard]] mqtt::Connack negotiate(Connection& connection) const;
  void welcome(Connection& connection);

  std::uint32_t doors_opened_ = 0;
};

}  // namespace ternmq::broker
