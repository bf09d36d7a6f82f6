// The topics on which clients talk to the broker itself.
#pragma once
#include <string_view>

namespace ternmq::broker {

inline constexpr std::string_view console_topic = "$ternmq/console";
inline constexpr std::string_view management_topic = "$ternmq/manage";
inline constexpr std::string_view reply_topic = "$ternmq/reply";

inline constexpr std::string_view telemetry_request_topic = "$ternmq/telemetry";
inline constexpr std::string_view telemetry_page_topic = "$ternmq/telemetry/page";
inline constexpr std::string_view telemetry_error_topic = "$ternmq/telemetry/error";

}  // namespace ternmq::broker
