#include "broker/auth/authorizer.hpp"

#include <tuple>

#include "broker/model/reserved_topics.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::broker {
namespace {

using config::Effect;
using config::Rules;
using config::dynsec::Action;

bool is_under(std::string_view root, std::string_view name) {
  return name.starts_with(root) && (name.size() == root.size() || name[root.size()] == '/');
}

constinit const Rules no_rules;
constexpr Verdict for_each_message{true, "under a mosquitto.conf, the rules apply to each message"};

const Rules& own_rules(const config::Policy& policy, const Actor& actor) {
  if (actor.identity.empty()) {
    return policy.anonymous;
  }
  const auto found = policy.by_identity.find(actor.identity);
  return found == policy.by_identity.end() ? no_rules : found->second;
}

}  // namespace

Verdict Authorizer::check_publish(const Actor& actor, std::string_view topic) {
  // $SYS is reserved for the broker, except that Mosquitto's bridges report their state there.
  if (topic.starts_with('$') &&
      (is_under("$share", topic) || is_under("$ternmq", topic) ||
       (is_under("$SYS", topic) && !(is_mosquitto_ && mqtt::covers("$SYS/broker/connection/+/state", topic))))) {
    return {false, "the topic is reserved for the broker"};
  }
  return decide(actor, Action::send, topic);
}

Verdict Authorizer::check_subscribe(const Actor& actor, std::string_view filter, std::string_view as_sent) {
  if (is_under(reply_topic, filter)) {  // Some clients subscribe before they send a request.
    return {true, "a client receives only its own replies on this topic"};
  }
  if (listener_of(actor).has_dynamic_rules()) {
    return decide(actor, Action::subscribe, as_sent.empty() ? filter : as_sent);
  }
  return is_mosquitto_ ? for_each_message : check_reading(actor, filter);
}

bool Authorizer::may_unsubscribe(const Actor& actor, std::string_view as_sent) {
  return !listener_of(actor).has_dynamic_rules() || decide(actor, Action::unsubscribe, as_sent).allows;
}

Verdict Authorizer::check_receive(const Actor& actor, std::string_view topic) {
  // A session may have subscribed through another listener.
  if (const std::string& mount_point = listener_of(actor).mount_point;
      topic.size() <= mount_point.size() || !topic.starts_with(mount_point)) {
    return {false, "it is outside the listener's mount_point"};
  }
  return check_reading(actor, topic);
}

Verdict Authorizer::check_reading(const Actor& actor, std::string_view topic) {
  if (const config::Listener& listener = listener_of(actor); topic.starts_with('$') && !listener.has_dynamic_rules()) {
    if (!is_mosquitto_ && !actor.has_certificate && is_under("$SYS", topic)) {
      return {false, "$SYS needs a client certificate"};
    }
    // A Mosquitto configuration without an ACL must not start telling every client which others are connected.
    if (listener.policy == nullptr && actor.role == config::Role::device && is_under("$SYS/ternmq/events", topic)) {
      return {false, "events need an ACL that grants them, or the control socket"};
    }
    if (!listener.dynamic_security && !listener.is_control && topic == dynamic_security_response_topic &&
        config_.access.dynamic_security != nullptr) {
      return {false, "only dynamic security's own listeners get its responses"};
    }
  }
  return decide(actor, Action::receive, topic);
}

Verdict Authorizer::decide(const Actor& actor, Action action, std::string_view topic) {
  if (const config::Listener& listener = listener_of(actor); listener.has_dynamic_rules()) {
    Actor user = actor;
    user.identity = dynamic_user_of(listener, actor.identity);
    if (const auto verdict = dynamic_.check(*config_.access.dynamic_security, user, action, topic)) {
      return *verdict;
    }
    if (listener.policy == nullptr) {
      return {false, "no role and no default access allows it"};
    }
  }
  if (action >= Action::subscribe) {
    return for_each_message;
  }
  return apply_rules(actor, action == Action::send ? &config::Rule::publish : &config::Rule::subscribe, topic);
}

Verdict Authorizer::apply_rules(const Actor& actor, RuleMatcher::Direction direction, std::string_view topic) {
  const config::Policy* const policy = listener_of(actor).policy.get();
  if (policy == nullptr) {
    return {true, "the listener has no rules"};
  }
  Verdict verdict{false, "no rule allows it"};
  const auto decides = [&](const Rules& rules, Effect effect, std::string_view whose) {
    const config::Rule* const rule = rules.empty() ? nullptr : matcher_.find(rules, effect, actor, direction, topic);
    if (rule != nullptr) {
      verdict = {effect == Effect::allow, whose, rule};
    }
    return rule != nullptr;
  };
  const Rules& own = own_rules(*policy, actor);
  const Rules& of_role = policy->by_role[static_cast<std::size_t>(actor.role)];
  const auto by_own = [&](Effect effect) { return decides(own, effect, "its own rule"); };
  const auto by_role = [&](Effect effect) { return decides(of_role, effect, "a rule of its role"); };
  const auto by_common = [&](Effect effect) { return decides(policy->everyone, effect, "a rule for everyone"); };
  using enum Effect;
  if (is_mosquitto_) {  // A user's own lines decide before any pattern.
    const bool patterns_apply = !mqtt::has_wildcard(actor.identity) && !mqtt::has_wildcard(actor.client_id);
    std::ignore = by_own(deny) || by_own(allow) || (patterns_apply && (by_common(deny) || by_common(allow)));
  } else {
    std::ignore =
        by_own(deny) || by_role(deny) || by_common(deny) || by_role(allow) || by_own(allow) || by_common(allow);
  }
  return verdict;
}

}  // namespace ternmq::broker
