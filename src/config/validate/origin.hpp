// The origin of a web page, in the one spelling that browsers give it in the Origin header.
#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "config/model/diagnostic.hpp"

namespace ternmq::config {

inline constexpr std::string_view any_origin = "*";

// SCHEME://HOST or SCHEME://HOST:PORT, in lower case and without the scheme's usual port. One slash may end the text.
[[nodiscard]] std::optional<std::string> parse_origin(std::string_view text);

// An entry of a listener's `origins`, which may also be `any_origin`. A bad one is reported.
[[nodiscard]] std::string read_origin(std::string_view written, const Source& where, Report& report);

}  // namespace ternmq::config
