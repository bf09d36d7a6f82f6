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

struct DropReasonInfo {
  std::string_view name;
  std::string_view explanation;
  LogLevel level;  // Drops that MQTT itself prescribes are logged below `warning`.
};

inline constexpr auto drop_reason_info = std::to_array<DropReasonInfo>({
    {"slow_subscriber", "it reads too slowly, so its QoS 0 messages are dropped", LogLevel::warning},
    {"queue_full", "its queue has reached its quota, or its share of memory or disk", LogLevel::warning},
    {"refused_when_full", "a subscriber's queue is full, so the publish was refused", LogLevel::warning},
    {"too_large_for_client", "a packet would exceed its Maximum Packet Size", LogLevel::warning},
    {"payload_too_large", "the payload is larger than the limit", LogLevel::warning},
    {"publish_denied", "no access rule allows it to publish to that topic", LogLevel::warning},
    {"receive_denied", "no access rule allows it to receive that topic", LogLevel::warning},
    {"retained_full", "the retained store is full, so it was delivered but not kept", LogLevel::warning},
    {"offline", "it is offline, and QoS 0 is not queued", LogLevel::debug},
    {"expired", "the expiry interval passed", LogLevel::info},
    {"session_ended", "the session ended with messages undelivered", LogLevel::info},
    {"not_stored", "storage is full or failing, so the message was refused or not written to disk", LogLevel::warning},
    {"lost_in_storage", "storage is damaged, and no longer has the message", LogLevel::error},
    {"bridge_loop", "the message came back through a loop of bridges", LogLevel::warning},
    {"not_bridged", "the topic matches none of the bridge's topics", LogLevel::warning},
    {"bridge_refused", "the remote broker refused it; QoS 1 and 2 messages are kept and resent after reconnecting",
     LogLevel::warning},
    {"retained_refused", "the retained store is full, so the publish was refused", LogLevel::warning},
});

using DropCounts = std::array<std::uint64_t, drop_reason_info.size()>;

}  // namespace ternmq::broker
