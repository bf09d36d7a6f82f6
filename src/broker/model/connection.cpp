#include "broker/model/connection.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "broker/model/session.hpp"

namespace ternmq::broker {

std::string describe(const Connection& connection) {
  std::string_view client_id;
  if (connection.session != nullptr) {
    client_id = connection.session->client_id();
  } else if (connection.connect_info != nullptr) {
    client_id = connection.connect_info->connect.client_id;
  }
  const std::string remote = to_string(connection.remote);
  return client_id.empty() ? remote : fmt::format("client {} at {}", quote(client_id), remote);
}

bool is_blocked(const Connection& connection) {
  const IoBuffers* const io_buffers = connection.io_buffers.get();
  return connection.holds != 0 || connection.awaits_handshake_turn || connection.phase == Phase::logging_in ||
         connection.phase == Phase::moving ||
         (io_buffers != nullptr &&
          !(io_buffers->suback.empty() && io_buffers->deferred_input.empty() && io_buffers->pending.empty()));
}

}  // namespace ternmq::broker
