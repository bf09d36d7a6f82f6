// Why a message did not reach someone, and how often each reason applied.
#pragma once
#include <array>
#include <cstdint>
#include <string_view>

#include "base/log.hpp"

namespace ternmq::broker {

enum class DropReason : std::uint8_t {
  slow_subscriber,
  queue_full,
  refused_when_full,
  too_large_for_client,
  payload_too_large,
  publish_denied,
  receive_denied,
  retained_full,
  offline,
  expired,
  session_ended,
  not_stored,
  lost_in_storage,
  bridge_loop,
  not_bridged,
  bridge_refused,
  retained_refused,
};

struct DropFacts {
  std::string_view name;
  std::string_view explanation;
  LogLevel level;  // What MQTT itself prescribes is no warning.
};

inline constexpr auto drop_facts = std::to_array<DropFacts>({
    {"slow_subscriber", "it reads too slowly, so its QoS 0 messages are shed", LogLevel::warning},
    {"queue_full", "its queue is at its quota or its share", LogLevel::warning},
    {"refused_when_full", "a subscriber's queue is full, so the publish was refused", LogLevel::warning},
    {"too_large_for_client", "a packet would exceed its Maximum Packet Size", LogLevel::warning},
    {"payload_too_large", "the payload is larger than the limit", LogLevel::warning},
    {"publish_denied", "no rule lets it publish there", LogLevel::warning},
    {"receive_denied", "no rule lets it receive that topic", LogLevel::warning},
    {"retained_full", "the retained store is full, so it was delivered but not kept", LogLevel::warning},
    {"offline", "it is offline, and QoS 0 is not queued", LogLevel::debug},
    {"expired", "the expiry interval passed", LogLevel::info},
    {"session_ended", "it ended with messages undelivered", LogLevel::info},
    {"not_stored", "storage is full or failing, so what needs the disk is refused or not kept", LogLevel::warning},
    {"lost_in_storage", "storage is damaged, and no longer has the message", LogLevel::error},
    {"bridge_loop", "it has come back over a circle of bridges", LogLevel::warning},
    {"not_bridged", "the topic is none of the bridge's", LogLevel::warning},
    {"bridge_refused", "the other broker does not take it; QoS 1 and 2 are kept, and go again on the next link",
     LogLevel::warning},
    {"retained_refused", "the retained store is full, so the publish was refused", LogLevel::warning},
});

using DropCounts = std::array<std::uint64_t, drop_facts.size()>;

}  // namespace ternmq::broker
