// Pre-shared keys for TLS, and their file in Mosquitto's format: one "identity:hex" to a line.
#pragma once
#include <map>
#include <optional>

#include "config/model/files.hpp"

namespace ternmq::config {

using PreSharedKey = std::vector<std::uint8_t>;
using PreSharedKeys = std::map<std::string, PreSharedKey, std::less<>>;

// The limits are OpenSSL's.
inline constexpr std::size_t psk_identity_bytes_max = 255;
inline constexpr std::size_t psk_bytes_max = 512;
inline constexpr std::string_view psk_advice =
    "give an identity of up to 255 bytes, and a key of up to 1024 hex digits, as openssl rand -hex 32 makes one";

[[nodiscard]] bool is_psk_identity(std::string_view identity);
[[nodiscard]] std::optional<PreSharedKey> parse_psk(std::string_view hex);
[[nodiscard]] PreSharedKeys read_psk_file(const File& file, Report& report);

}  // namespace ternmq::config
