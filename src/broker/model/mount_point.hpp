// Puts a listener's mount point before its clients' topics.
#pragma once
#include <string>

#include "config/model/config.hpp"
#include "mqtt/topic.hpp"

namespace ternmq::broker {

inline constexpr mqtt::Violation too_long_when_mounted{mqtt::Reason::topic_name_invalid,
                                                       "a topic name is too long with the listener's mount_point"};

// `topic` then borrows `storage`.
[[nodiscard]] inline const mqtt::Violation* mount_topic(const config::Listener& listener, std::string_view& topic,
                                                        std::string& storage) {
  if (topic.empty()) {
    return &mqtt::violation::empty_topic;
  }
  topic = storage.assign(listener.mount_point).append(topic);
  return topic.size() > UINT16_MAX ? &too_long_when_mounted : nullptr;
}

// In a shared subscription, the mount point follows the group's name. The result may not be a valid filter.
[[nodiscard]] inline std::string mount_filter(const config::Listener& listener, std::string_view filter) {
  const auto shared = mqtt::split_shared(filter);
  return std::string(filter).insert(shared ? filter.size() - shared->filter.size() : 0, listener.mount_point);
}

}  // namespace ternmq::broker
