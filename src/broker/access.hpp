// Decides what a client may publish, subscribe to and receive.
#pragma once
#include <string>
#include <string_view>

#include "config/config.hpp"

namespace ternmq::broker {

// Who acts. It borrows its names.
struct Actor {
  std::string_view identity;
  std::string_view client_id;
  const config::Policy* policy;
  config::Role role;
  bool has_certificate;
};

// Whom a login proved, or trusted, a client to be.
struct Principal {
  std::string identity;  // Empty for Mosquitto's anonymous clients.
  const config::Policy* policy = nullptr;
  config::Role role = config::Role::device;
  bool has_certificate = false;

  bool operator==(const Principal&) const = default;
  [[nodiscard]] Actor as(std::string_view client_id) const {
    return {identity, client_id, policy, role, has_certificate};
  }
};

class Access {
 public:
  explicit Access(config::Dialect dialect) : is_mosquitto_(dialect == config::Dialect::mosquitto) {}

  [[nodiscard]] bool may_publish(const Actor& actor, std::string_view topic);
  // For a shared subscription, pass the filter after the group's name.
  [[nodiscard]] bool may_subscribe(const Actor& actor, std::string_view filter);
  // A granted filter can still match a denied topic, so each delivery is checked too.
  [[nodiscard]] bool may_receive(const Actor& actor, std::string_view topic);

 private:
  using Direction = bool config::Rule::*;

  bool permits(const Actor& actor, Direction direction, std::string_view topic);
  bool any_covers(const config::Rules& rules, config::Effect effect, const Actor& actor, Direction direction,
                  std::string_view topic);
  bool covers(const config::Rule& rule, const Actor& actor, std::string_view topic);
  bool expand(const config::Rule& rule, const Actor& actor);

  bool is_mosquitto_;
  std::string expanded_;
};

}  // namespace ternmq::broker
