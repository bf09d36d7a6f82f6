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

// Mosquitto's.
inline constexpr std::string_view control_root = "$CONTROL/";
inline constexpr std::string_view dynamic_security_topic = "$CONTROL/dynamic-security/v1";
inline constexpr std::string_view dynamic_security_response_topic = "$CONTROL/dynamic-security/v1/response";
inline constexpr std::string_view sparkplug_certificates_root = "$sparkplug/certificates/";

// The start of a log line that `log_dest topic` publishes under $SYS/broker/log/M/.
inline constexpr std::string_view subscribe_log_start = "subscribe: ";
inline constexpr std::string_view unsubscribe_log_start = "unsubscribe: ";

}  // namespace ternmq::broker
