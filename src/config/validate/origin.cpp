#include "config/validate/origin.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/validate/bridge_rules.hpp"

namespace ternmq::config {

std::optional<std::string> parse_origin(std::string_view text) {
  constexpr std::string_view separator = "://";
  const std::string lower = to_lower(text.substr(0, text.size() - (text.ends_with('/') ? 1 : 0)));
  const std::size_t scheme_size = lower.find(separator);
  if (scheme_size == 0 || scheme_size == std::string::npos ||
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") != scheme_size) {
    return std::nullopt;
  }
  // Apps and extensions have their own schemes, so any passes, except ws and wss: those name the broker, never a page.
  const std::string scheme = lower.substr(0, scheme_size);
  const std::uint16_t usual_port = scheme == "https" ? 443 : 80;
  auto place = with_port(std::string_view(lower).substr(scheme_size + separator.size()), usual_port);
  if (!place || scheme == "ws" || scheme == "wss") {
    return std::nullopt;
  }
  if (port_in(*place) == usual_port) {
    place->erase(place->rfind(':'));
  }
  return fmt::format("{}{}{}", scheme, separator, *place);
}

std::string read_origin(std::string_view written, const Source& where, Report& report) {
  auto origin = written == any_origin ? std::string(any_origin) : parse_origin(written);
  if (!origin) {
    report.error(where, fmt::format("{} is not the origin of a web page", quote(written)),
                 "write the page's scheme and host without a path, as in https://dash.example.com, or * for any");
  }
  return std::move(origin).value_or("");
}

}  // namespace ternmq::config
