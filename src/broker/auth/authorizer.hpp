// Decides what a client may publish, subscribe to and receive.
#pragma once
#include <string_view>

#include "broker/auth/dynamic_authorizer.hpp"

namespace ternmq::broker {

class Authorizer {
 public:
  // Keeps a reference to `config`, and so sees later changes to it.
  explicit Authorizer(const config::Config& config)
      : config_(config), is_mosquitto_(config.dialect == config::Dialect::mosquitto) {}

  [[nodiscard]] Verdict check_publish(const Actor& actor, std::string_view topic);
  // For a shared subscription, `filter` is the part after the group's name, and `as_sent` the whole.
  [[nodiscard]] Verdict check_subscribe(const Actor& actor, std::string_view filter, std::string_view as_sent = {});
  // A granted filter can still match a denied topic, so each delivery is checked too.
  [[nodiscard]] Verdict check_receive(const Actor& actor, std::string_view topic);

  [[nodiscard]] bool may_publish(const Actor& actor, std::string_view topic) {
    return check_publish(actor, topic).allows;
  }
  [[nodiscard]] bool may_subscribe(const Actor& actor, std::string_view filter, std::string_view as_sent = {}) {
    return check_subscribe(actor, filter, as_sent).allows;
  }
  [[nodiscard]] bool may_unsubscribe(const Actor& actor, std::string_view as_sent);
  [[nodiscard]] bool may_receive(const Actor& actor, std::string_view topic) {
    return check_receive(actor, topic).allows;
  }

 private:
  [[nodiscard]] const config::Listener& listener_of(const Actor& actor) const {
    return config_.listeners[actor.listener];
  }
  // For a topic or a filter.
  Verdict check_reading(const Actor& actor, std::string_view topic);
  // Asks dynamic security, if the listener has it, and then the listener's rules.
  Verdict decide(const Actor& actor, config::dynsec::Action action, std::string_view topic);
  Verdict apply_rules(const Actor& actor, RuleMatcher::Direction direction, std::string_view topic);

  const config::Config& config_;
  bool is_mosquitto_;
  RuleMatcher matcher_{!is_mosquitto_};
  DynamicAuthorizer dynamic_;
};

}  // namespace ternmq::broker
