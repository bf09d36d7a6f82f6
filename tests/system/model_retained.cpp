// Retained values: a topic is a register, whose writes overlap in time.
#include "system/model.hpp"

namespace ternmq::simulation {

// Whether `earlier` must have taken effect before `later`, if both did.
bool Model::precedes(const Message& earlier, const Message& later) {
  const bool share_a_path = earlier.client == later.client && !earlier.is_will && !later.is_will;
  return (share_a_path ? earlier.sent.back() : earlier.settled_at) < later.sent.front();
}

const Message* Model::find_replacement(const Message& message, Tick accepted_before) const {
  const std::vector<const Message*>& values = retained_.find(message.topic)->second;
  const auto found = std::ranges::find_if(values, [&](const Message* it) {
    return it->accepted_at < accepted_before && !it->is_will && precedes(message, *it);
  });
  return found != values.end() ? *found : nullptr;
}

bool Model::is_last_value(const Message& message) const {
  return message.accepted_at != not_yet && !message.is_will &&
         std::ranges::all_of(retained_.find(message.topic)->second,
                             [&](const Message* it) { return it == &message || precedes(*it, message); });
}

// Only live messages from different publishers may be reordered. A crash can undo a value, so check per connection.
void Model::check_retained(Client& client, const Message& message, const Subscription* scanned_for) {
  const bool is_stored = scanned_for != nullptr;
  const std::size_t number = client.session->client;
  if (const Message* const newer = is_stored ? find_replacement(message, scanned_for->asked_at) : nullptr) {
    event_log_.fail("client {} got the retained message {}, which {} had replaced", number, message.number,
                    newer->number);
  }
  for (const ConnectionRecord::Value& seen : client.connection.retained_values) {
    if (seen.message->topic == message.topic && (is_stored || seen.is_stored)) {
      event_log_.count("retained values compared");
      if (precedes(message, *seen.message)) {
        event_log_.fail("client {} got the retained value {} after the newer {}", number, message.number,
                        seen.message->number);
      }
    }
  }
  client.connection.retained_values.push_back({&message, is_stored});
}

// A value that did come has been through `check_retained`.
void Model::audit_retained(std::size_t client, std::string_view topic) {
  const auto found = retained_.find(topic);
  if (found == retained_.end()) {
    return;
  }
  if (std::ranges::any_of(clients_[client].connection.retained_values,
                          [&](const ConnectionRecord::Value& it) { return it.message->topic == topic; })) {
    event_log_.count("retained value audited");
    return;
  }
  const auto is_certain = [](const Message* it) { return it->accepted_at != not_yet && !it->is_will; };
  // Failing storage keeps neither a QoS 0 value nor the one before it.
  const auto may_have_cleared = [&](const Message* it) {
    return (it->payload.empty() || (it->qos == 0 && troubled_at_ > it->sent.front())) && !it->is_refused &&
           find_replacement(*it, not_yet) == nullptr;
  };
  if (std::ranges::any_of(found->second, may_have_cleared)) {
    event_log_.count("retained deletion audited");
  } else if (std::ranges::any_of(found->second, is_certain)) {
    event_log_.fail("the retained value of {} is lost", topic);
  }
}

}  // namespace ternmq::simulation
