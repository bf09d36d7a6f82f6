// The password file: Mosquitto's format, one "name:hash" to a line.
#pragma once
#include <string>

#include "config/files.hpp"

namespace ternmq::config {

// A hash is checked on a shard's thread, so its cost has a limit.
inline constexpr std::uint32_t password_rounds_max = 1'000'000;

// "$6$salt$digest" or "$7$rounds$salt$digest". The caller bounds the rounds.
[[nodiscard]] std::optional<PasswordHash> parse_hash(std::string_view text);

// A bad line is an error under TOML. Under a mosquitto.conf it is skipped with a warning.
Accounts read_password_file(const File& file, Dialect dialect, Report& report);

std::string to_string(const PasswordHash& hash);

}  // namespace ternmq::config
