#include "config/validate/psk_file.hpp"

#include "base/text.hpp"

namespace ternmq::config {

bool is_psk_identity(std::string_view identity) {
  return !identity.empty() && identity.size() <= psk_identity_bytes_max && is_clean_utf8(identity);
}

// Mosquitto reads the digits as a number, so an odd count has a leading zero.
std::optional<PreSharedKey> parse_psk(std::string_view hex) {
  const std::string digits = std::string(trim(hex).size() % 2, '0').append(trim(hex));
  PreSharedKey key(digits.size() / 2);
  return !key.empty() && key.size() <= psk_bytes_max && parse_hex(digits, key) ? std::optional(key) : std::nullopt;
}

PreSharedKeys read_psk_file(const File& file, Report& report) {
  PreSharedKeys keys;
  for (const Line& line : lines_of(file)) {
    if (line.is_blank_or_comment()) {
      continue;
    }
    const std::size_t colon = line.text.find(':');
    const std::string_view identity = trim(line.text.substr(0, colon));
    const auto key = colon != std::string_view::npos ? parse_psk(line.text.substr(colon + 1)) : std::nullopt;
    if (key && is_psk_identity(identity)) {
      keys.insert_or_assign(std::string(identity), *key);
    } else {  // The line is never shown: it may be a key.
      report.error(line.source, "the line is not IDENTITY:HEX", std::string(psk_advice));
    }
  }
  return keys;
}

}  // namespace ternmq::config
