// Decides what a client may publish, subscribe to and receive.
#pragma once
#include <string>
#include <string_view>

#include "broker/model/principal.hpp"

namespace ternmq::broker {

struct Verdict {
  bool allows = false;
  std::string_view why;
  const config::Rule* rule = nullptr;  // The rule that decided, if any.
};

class Authorizer {
 public:
  // Keeps a reference to `config`, and so sees later changes to it.
  explicit Authorizer(const config::Config& config)
      : config_(config), is_mosquitto_(config.dialect == config::Dialect::mosquitto) {}

  [[nodiscard]] Verdict check_publish(const Actor& actor, std::string_view topic);
  // For a shared subscription, pass the filter after the group's name.
  [[nodiscard]] Verdict check_subscribe(const Actor& actor, std::string_view filter);
  // A granted filter can still match a denied topic, so each delivery is checked too.
  [[nodiscard]] Verdict check_receive(const Actor& actor, std::string_view topic);

  [[nodiscard]] bool may_publish(const Actor& actor, std::string_view topic) {
    return check_publish(actor, topic).allows;
  }
  [[nodiscard]] bool may_subscribe(const Actor& actor, std::string_view filter) {
    return check_subscribe(actor, filter).allows;
  }
  [[nodiscard]] bool may_receive(const Actor& actor, std::string_view topic) {
    return check_receive(actor, topic).allows;
  }

 private:
  using Direction = bool config::Rule::*;

  [[nodiscard]] const config::Policy* policy_of(const Actor& actor) const {
    return config_.listeners[actor.listener].policy.get();
  }
  Verdict apply_rules(const Actor& actor, Direction direction, std::string_view topic);
  const config::Rule* find_covering(const config::Rules& rules, config::Effect effect, const Actor& actor,
                                    Direction direction, std::string_view topic);
  bool covers(const config::Rule& rule, const Actor& actor, std::string_view topic);
  bool expand(const config::Rule& rule, const Actor& actor);

  const config::Config& config_;
  bool is_mosquitto_;
  std::string expanded_;
  config::RuleIndex::Steps steps_;
};

}  // namespace ternmq::broker
