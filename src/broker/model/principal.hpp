// Who a client is, as access rules see it.
#pragma once
#include <string>
#include <string_view>

#include "config/model/config.hpp"
#include "platform/machine.hpp"

namespace ternmq::broker {

// The subject of an access check. It borrows its strings.
struct Actor {
  std::string_view identity;
  std::string_view client_id;
  ListenerIndex listener;  // Whose rules apply.
  config::Role role;
  bool has_certificate;
};

// The identity and role that a client got by logging in.
struct Principal {
  std::string identity;  // Empty for Mosquitto's anonymous clients.
  ListenerIndex listener = 0;
  config::Role role = config::Role::device;
  bool has_certificate = false;

  bool operator==(const Principal&) const = default;
  [[nodiscard]] Actor as(std::string_view client_id) const {
    return {identity, client_id, listener, role, has_certificate};
  }
};

}  // namespace ternmq::broker
