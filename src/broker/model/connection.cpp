#include "broker/model/connection.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

std::string describe(const Connection& connection) {
  std::string_view client_id;
  if (connection.session != nullptr) {
    client_id = connection.session->client_id();
  } else if (connection.arrival != nullptr) {
    client_id = connection.arrival->connect.client_id;
  }
  const std::string remote = to_string(connection.remote);
  return client_id.empty() ? remote : fmt::format("client {} at {}", quote(client_id), remote);
}

bool is_blocked(const Connection& connection) {
  const IoBuffers* const traffic = connection.traffic.get();
  return connection.holds != 0 || connection.awaits_handshake_turn || connection.phase == Phase::logging_in ||
         connection.phase == Phase::moving ||
         (traffic != nullptr && !(traffic->suback.empty() && traffic->stash.empty() && traffic->pending.empty()));
}

}  // namespace ternmq::broker
